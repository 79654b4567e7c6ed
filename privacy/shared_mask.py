"""Sparsification by one public mask, which keeps its saving under the secure sum."""

import math
from collections.abc import Sequence

import tensorflow as tf


class SharedMask:
    """Keeps `fraction` of each variable's output units, drawn anew from the number of the round.

    Whole units, because a patient's masked norm then still factors. Without a `fraction`, keeps all.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]], fraction: float | None) -> None:
        self._shapes = [shape or (1,) for shape in shapes]
        self._keeps_all = fraction is None
        self._kept_units = [max(1, round(shape[-1] * (fraction or 1))) for shape in self._shapes]
        self._full_size = sum(map(math.prod, self._shapes))
        self.size = sum(math.prod(s[:-1]) * k for s, k in zip(self._shapes, self._kept_units, strict=True))

    def units(self, round: tf.Tensor) -> list[tf.Tensor] | None:
        """For each variable, 0 or 1 along its last axis."""
        if self._keeps_all:
            return None
        masks = []
        for index, (shape, kept) in enumerate(zip(self._shapes, self._kept_units, strict=True)):
            order = tf.argsort(tf.random.stateless_uniform([shape[-1]], seed=[round, index]))
            masks.append(tf.cast(order < kept, tf.float32))
        return masks

    def pack(self, vector: tf.Tensor, round: tf.Tensor) -> tf.Tensor:
        """The kept coordinates."""
        return vector if self._keeps_all else tf.gather_nd(vector, self._positions(round))

    def unpack(self, packed: tf.Tensor, round: tf.Tensor) -> tf.Tensor:
        """A full vector, with zeros elsewhere."""
        return packed if self._keeps_all else tf.scatter_nd(self._positions(round), packed, [self._full_size])

    def _positions(self, round: tf.Tensor) -> tf.Tensor:
        masks = zip(self.units(round) or [], self._shapes, strict=True)
        flat = tf.concat([tf.reshape(tf.broadcast_to(mask, shape), [-1]) for mask, shape in masks], 0)
        return tf.ensure_shape(tf.where(flat > 0), [self.size, 1])
