"""A layer that learns the shape of each measurement's effect."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from privacy.clipping import rules
from privacy.clipping.factors import UNDERFLOW, Factors, rows_of

layers = tf.keras.layers


class Curves(tf.keras.layers.Layer):
    """Bends each of the `continuous` inputs along a learnt piecewise-linear curve, which starts straight.

    The pieces lie on one uniform grid of z-scores, `a_side` on either side of the mean, so a typical or
    missing value touches few of them. All later units share a curve, and so far fewer weights take noise
    than if each unit had its own.
    """

    REACH = 2.5  # standard deviations on either side of the mean
    PACE = 1.5  # what a weight of 1 adds to the rise of its piece

    def __init__(self, continuous: Sequence[int], a_side: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.continuous, self.a_side = tuple(continuous), a_side
        self.earlier = np.triu(np.ones((a_side, a_side), "f"), 1)  # of two pieces on one side

    def build(self, shape: tf.TensorShape) -> None:
        # For each curve, the pieces above the mean and then those below, from the mean outwards.
        self.rises = self.add_weight("rises", [len(self.continuous) * 2 * self.a_side], initializer="zeros")
        self.places = np.eye(shape[-1], dtype="f")[list(self.continuous)]

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: tf.Tensor, **_: Any) -> tf.Tensor:
        return inputs + tf.matmul(self.climb(inputs).bends(tf.convert_to_tensor(self.rises)), self.places)

    def climb(self, inputs: tf.Tensor) -> "_Climb":
        position = tf.matmul(inputs, self.places.T * np.float32(self.a_side / self.REACH))
        distance = tf.minimum(tf.abs(position), self.a_side)
        passed = tf.clip_by_value(tf.cast(distance, tf.int32), 0, self.a_side - 1)  # a NaN gets a piece too
        side = 2 * np.arange(len(self.continuous), dtype=np.int32) + tf.cast(position < 0, tf.int32)
        return _Climb(self, side * self.a_side + passed, passed, distance - tf.cast(passed, tf.float32))

    def as_stock_layer(self) -> Callable[[Any], Any]:
        """It takes six. They are frozen, since their matrices are wide and nearly all zero."""
        each_curve = np.eye(len(self.continuous))
        slopes = np.repeat([[1, -1]], self.a_side, 1) * self.a_side / self.REACH * self.PACE
        offsets = np.tile(np.arange(self.a_side), 2 * len(self.continuous)) * -self.PACE
        steps = (
            frozen_dense(self.places.T),
            frozen_dense(np.kron(each_curve, slopes), offsets),
            layers.ReLU(max_value=self.PACE),
            frozen_dense(np.repeat(each_curve, 2 * self.a_side, 0) * self.rises.numpy()[:, None]),
            frozen_dense(self.places),
        )

        def bent(inputs: Any) -> Any:
            bends = inputs
            for step in steps:
                bends = step(bends)
            return layers.Add()([inputs, bends])

        return bent


def frozen_dense(kernel: np.ndarray, bias: np.ndarray | None = None) -> tf.keras.layers.Dense:
    dense = layers.Dense(kernel.shape[1], use_bias=bias is not None, trainable=False)
    dense.build([None, len(kernel)])
    dense.set_weights([kernel] if bias is None else [kernel, bias])
    return dense


@dataclasses.dataclass
class _Climb:
    """The way from the mean to each value: all the earlier pieces on its side, and a share of its own.

    It stands in for an array of [patients, curves, pieces], as the left factor of the rises' gradient.
    """

    layer: Curves
    pieces: tf.Tensor  # [patients, curves]: indices into the rises
    passed: tf.Tensor  # how many lie before each
    shares: tf.Tensor
    mask: tf.Tensor | None = None

    def bends(self, rises: tf.Tensor) -> tf.Tensor:
        return self._along(self.layer.PACE * rises, self.shares)

    def masked(self, right: tf.Tensor, mask: tf.Tensor) -> Factors:
        return Factors(dataclasses.replace(self, mask=mask), right)

    def squared_norms(self, right: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(right) * self._squared_lengths, 1) * self.layer.PACE**2

    def total(self, right: tf.Tensor, patients: tf.Tensor | None) -> tf.Tensor:
        def by_piece(values: tf.Tensor) -> tf.Tensor:
            sums = tf.raw_ops.Bincount(arr=self.pieces, size=self.layer.rises.shape[0], weights=values)
            return tf.reshape(sums, [-1, self.layer.a_side])

        passed = tf.matmul(by_piece(right), self.layer.earlier.T)
        total = tf.reshape(passed + by_piece(right * rows_of(self.shares, patients)), [-1]) * self.layer.PACE
        return total if self.mask is None else total * self.mask

    @functools.cached_property
    def _squared_lengths(self) -> tf.Tensor:
        if self.mask is None:
            return tf.cast(self.passed, tf.float32) + tf.square(self.shares) + UNDERFLOW
        return self._along(self.mask, tf.square(self.shares)) + UNDERFLOW

    def _along(self, values: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
        """The sum of the earlier pieces' `values`, and `shares` of the last one's."""
        before = tf.matmul(tf.reshape(values, [-1, self.layer.a_side]), self.layer.earlier)
        pairs = tf.stack([tf.reshape(before, [-1]), values], 1)
        before, last = tf.unstack(tf.gather_nd(pairs, self.pieces[..., None]), axis=-1)
        return before + shares * last


@rules.rule(Curves)
def _curves(run: rules.Pass, layer: Curves, inputs: rules.Signal) -> rules.Signal:
    if inputs.values.shape.rank != 2:
        raise rules.NoRule
    climb = layer.climb(inputs.values)
    bends = climb.bends(run.read(layer.rises))
    run.tap(layer.rises, rules.Tap(bends, lambda gradient: Factors(climb, gradient)))
    return rules.Signal(inputs.values + tf.matmul(bends, layer.places))
