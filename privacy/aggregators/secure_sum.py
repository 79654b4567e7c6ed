"""The secure sum: fixed-point words, which the runtime masks pairwise."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from privacy import PrivacyError, randomness
from privacy.aggregators.part import Part, Role, stateless_process


@dataclasses.dataclass(frozen=True, kw_only=True)
class SecureSumFactory(Part):
    """Sums up to `sites` vectors whose entries lie within `bound`, on a grid no coarser than `resolution`.

    The total never wraps and nothing is clamped: a value past the bound stops the round. Words have 32
    bits where that is enough, and 62 otherwise.
    """

    bound: float
    sites: int
    resolution: float

    def __post_init__(self) -> None:
        if not (0 < self.bound < math.inf and self.resolution > 0 and self.sites > 0):
            raise PrivacyError("the secure sum needs a bound, a resolution and a number of sites above zero")
        if self.grid > self.resolution:
            raise PrivacyError(f"62 bits cannot hold sums of {self.bound:g} in steps of {self.resolution:g}")

    def declare(self) -> Role:
        return Role.SECURE_SUM

    @property
    def modulus(self) -> int:
        return 2**32 if self._span / 2**32 <= self.resolution else 2**62

    @property
    def grid(self) -> float:
        return self._span / self.modulus

    @property
    def _span(self) -> float:
        """A power of two, with room for both signs and for each site's rounding."""
        return 2.0 ** math.ceil(math.log2(2.001 * self.bound * self.sites))

    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess:
        low_bits, half = np.int64(self.modulus - 1), np.int64(self.modulus // 2)

        @tff.tensorflow.computation(vector_type)
        def encode(vector: tf.Tensor) -> tf.Tensor:
            vector = tf.cast(vector, tf.float64)
            fits = tf.reduce_all(tf.abs(vector) <= self.bound) & (randomness.roster_size() <= self.sites)
            problem = f"the secure sum holds finite values up to {self.bound:g} from {self.sites} sites"
            with tf.control_dependencies([tf.raw_ops.Assert(condition=fits, data=[problem])]):
                steps = tf.cast(tf.math.rint(vector * (1 / self.grid)), tf.int64)
            return tf.bitwise.bitwise_and(steps, low_bits)

        @tff.tensorflow.computation(encode.type_signature.result)
        def decode(words: tf.Tensor) -> tf.Tensor:
            signed = tf.bitwise.bitwise_and(words + half, low_bits) - half
            return tf.cast(tf.cast(signed, tf.float64) * self.grid, vector_type.dtype)

        def total(vectors: Any) -> Any:
            words = tff.federated_map(encode, vectors)
            summed = tff.backends.mapreduce.federated_secure_modular_sum(words, np.int64(self.modulus))
            return tff.federated_map(decode, summed)

        return stateless_process(vector_type, total)
