"""Per-patient gradients in factored form, so that they never have to be built.

After Goodfellow, "Efficient Per-Example Gradient Computations", and Li et al., "Large Language Models
Can Be Strong Differentially Private Learners".
"""

import functools
from typing import NamedTuple, Protocol

import tensorflow as tf

# Rounding must never make a norm look smaller than it is.
UNDERFLOW = 1e-30
_ROUNDING = 2.0**-24  # of one operation, at worst
_MOST_CANCELLATION = 16  # the lengths of a patient's visits add up to at most this many norms


class Left(Protocol):
    """What turns the gradient at a layer's output, `right`, into the gradient of one of its variables."""

    def masked(self, right: tf.Tensor, mask: tf.Tensor) -> "Factors":
        """With the gradient multiplied by `mask` along the variable's last axis."""

    def squared_norms(self, right: tf.Tensor) -> tf.Tensor:
        """[patients]: never below the real ones, and not finite if any of a patient's values is not."""

    def total(self, right: tf.Tensor, patients: tf.Tensor | None) -> tf.Tensor:
        """The sum over the rows of `right`. `patients` says whose values go with each, if not its own."""


class LayerInputs:
    """What a matrix was applied to: [patients, units] or [visits, patients, units].

    A patient's gradient is its outer product with `right`, summed over their visits. Any columns of
    `right` beyond the matrix's own `columns` are zero.
    """

    def __init__(self, values: tf.Tensor, columns: int) -> None:
        self.values, self.columns = values, columns

    def masked(self, right: tf.Tensor, mask: tf.Tensor) -> "Factors":
        return Factors(self, right * widened(mask, right.shape[-1]))

    def squared_norms(self, right: tf.Tensor) -> tf.Tensor:
        products = self._gram * _gram(right)
        if right.shape.rank == 2:
            return products
        # Visits may cancel. Rounding, here and in the sum, follows their lengths and not what is left.
        uncancelled = tf.square(tf.reduce_sum(tf.sqrt(tf.linalg.diag_part(products)), 1))
        operations = self.values.shape[-1] + right.shape[-1] + right.shape[0] ** 2
        at_most = tf.reduce_sum(products, [1, 2]) + operations * _ROUNDING * uncancelled
        return tf.maximum(at_most, uncancelled / _MOST_CANCELLATION**2)

    def total(self, right: tf.Tensor, patients: tf.Tensor | None) -> tf.Tensor:
        product = tf.matmul(_as_matrix(rows_of(self.values, patients)), _as_matrix(right), transpose_a=True)
        return narrowed(product, self.columns)

    @functools.cached_property
    def _gram(self) -> tf.Tensor:
        """Kept, because it is the same under every label."""
        return _gram(self.values)


class Factors(NamedTuple):
    """Each patient's gradient of one variable. Without a `left`, it is their row of `right`."""

    left: Left | None
    right: tf.Tensor

    def masked(self, mask: tf.Tensor) -> "Factors":
        return Factors(None, self.right * mask) if self.left is None else self.left.masked(self.right, mask)

    def squared_norms(self) -> tf.Tensor:
        return _gram(self.right) if self.left is None else self.left.squared_norms(self.right)

    def total(self) -> tf.Tensor:
        """The sum over patients, flat."""
        if self.left is None:
            return tf.raw_ops.BiasAddGrad(out_backprop=self.right)  # the quickest sum of rows
        return tf.reshape(self.left.total(self.right, None), [-1])


def scaled_sum(factors: list[Factors], scales: tf.Tensor) -> tf.Tensor:
    """The sum of each patient's gradient times their scale, flat. The work is the same for all values."""
    # Zero times NaN is NaN, so a row without a scale borrows the values of a patient who has one.
    counts = tf.not_equal(scales, 0)
    patients = tf.where(counts, tf.range(tf.size(scales)), tf.argmax(counts, output_type=tf.int32))
    places = tf.pad(tf.cast(patients, tf.int64)[:, None], [[0, 0], [1, 0]])
    weighing = tf.SparseTensor(places, scales, tf.shape(scales[None], tf.int64))  # reads each row just once

    def total(left: Left | None, right: tf.Tensor) -> tf.Tensor:
        if left is None:
            return tf.sparse.sparse_dense_matmul(weighing, right)
        return left.total(tf.math.multiply_no_nan(right, scales[:, None]), patients)

    flat = tf.concat([tf.reshape(total(*each), [-1]) for each in factors], 0)
    return tf.compat.v1.where(tf.reduce_any(counts), flat, tf.zeros_like(flat))


def rows_of(values: tf.Tensor, patients: tf.Tensor | None) -> tf.Tensor:
    return values if patients is None else tf.gather(values, patients, axis=values.shape.rank - 2)


def widened(values: tf.Tensor, width: int) -> tf.Tensor:
    """With columns of zeros up to `width`."""
    *rows, columns = values.shape
    return values if columns == width else tf.concat([values, tf.zeros([*rows, width - columns])], -1)


def narrowed(values: tf.Tensor, width: int) -> tf.Tensor:
    return values if values.shape[1] == width else values[:, :width]


def by_patient(values: tf.Tensor) -> tf.Tensor:
    return values if values.shape.rank == 2 else tf.transpose(values, [1, 0, 2])


def _as_matrix(values: tf.Tensor) -> tf.Tensor:
    return values if values.shape.rank == 2 else tf.reshape(values, [-1, values.shape[-1]])


def _gram(values: tf.Tensor) -> tf.Tensor:
    """[patients] squared lengths or, with visits, [patients, visits, visits] inner products."""
    if values.shape.rank == 2:
        return tf.square(tf.math.reduce_euclidean_norm(values, 1)) + UNDERFLOW  # one pass over `values`
    visits = by_patient(values)
    if visits.shape[1] ** 2 * visits.shape[2] < 2**14:  # a product's kernel is slow to start on each patient
        return tf.einsum("pau,pbu->pab", visits, visits) + UNDERFLOW
    return tf.matmul(visits, visits, transpose_b=True) + UNDERFLOW
