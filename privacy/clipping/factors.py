"""Per-patient gradients in factored form, so that they never have to be built.

After Goodfellow, "Efficient Per-Example Gradient Computations", and Li et al., "Large Language Models
Can Be Strong Differentially Private Learners".
"""

from typing import NamedTuple

import tensorflow as tf

# Rounding must never make a norm look smaller than it is.
_UNDERFLOW = 1e-30
_CANCELLATION = 1e-6


class Factors(NamedTuple):
    """Each patient's gradient of one variable: the outer product of `left` and `right`, summed over visits.

    Both are [patients, units] or [visits, patients, units]. A vector variable has no `left` and no visits.
    """

    left: tf.Tensor | None
    right: tf.Tensor

    def squared_norms(self) -> tf.Tensor:
        if self.left is None:
            return _squared_rows(self.right)
        if self.right.shape.rank == 2:
            return _squared_rows(self.left) * _squared_rows(self.right)
        visits = self.right.shape[0]
        margin = 1 + _CANCELLATION * visits * tf.eye(visits)
        return tf.reduce_sum(_gram(self.left) * _gram(self.right) * margin, [1, 2])

    def only(self, patients: tf.Tensor) -> "Factors":
        """Zeroes everyone else, whatever their values are."""
        return Factors(*(None if side is None else tf.where(patients[:, None], side, 0.0) for side in self))

    def total(self, scales: tf.Tensor | None = None) -> tf.Tensor:
        """The sum over patients, flat, with each patient's gradient times their scale."""
        left, right = self
        if left is None:
            return tf.reduce_sum(right, 0) if scales is None else tf.matmul(scales[None], right)[0]
        if scales is not None and left.shape[-1] < right.shape[-1]:
            left *= scales[:, None]
        elif scales is not None:
            right *= scales[:, None]
        left, right = (tf.reshape(side, [-1, side.shape[-1]]) for side in (left, right))
        return tf.reshape(tf.matmul(left, right, transpose_a=True), [-1])


def _squared_rows(values: tf.Tensor) -> tf.Tensor:
    return tf.square(tf.math.reduce_euclidean_norm(values, 1)) + _UNDERFLOW  # one pass over `values`


def _gram(values: tf.Tensor) -> tf.Tensor:
    by_patient = tf.transpose(values, [1, 0, 2])
    return tf.matmul(by_patient, by_patient, transpose_b=True) + _UNDERFLOW
