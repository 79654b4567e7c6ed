"""Per-site top-k sparsification."""

import dataclasses
import math
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from privacy import PrivacyError
from privacy.aggregators.part import Role, Wrapper, stateless_process


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopKFactory(Wrapper):
    """Keeps the largest `fraction` of each site's vector.

    Over a plain sum a site sends only positions and values. Any other `inner` gets a dense vector and
    saves no bytes: masks have to cover the positions that any site might choose.
    """

    fraction: float
    inner: Any

    def __post_init__(self) -> None:
        if not 0 < self.fraction <= 1:
            raise PrivacyError(f"top-k keeps a fraction above 0 and up to 1, not {self.fraction}")

    def declare(self) -> Role:
        return Role.NONLINEAR

    def at_site(self, vector: tf.Tensor) -> tf.Tensor:
        return tf.tensor_scatter_nd_add(tf.zeros_like(vector), *self._largest(vector))

    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess:
        # The sparse path skips `at_site` and `at_server`, which a subclass may have changed.
        if type(self) is not TopKFactory or type(self.inner) is not tff.aggregators.SumFactory:
            return super().create_for_vector(vector_type)
        computation = tff.tensorflow.computation
        largest = computation(lambda vector: self._largest(vector), vector_type)
        zeros = computation(lambda: tf.zeros(vector_type.shape, vector_type.dtype))
        add_sparse = computation(
            lambda total, sparse: tf.tensor_scatter_nd_add(total, *sparse),
            vector_type,
            largest.type_signature.result,
        )
        add = computation(lambda one, other: one + other, vector_type, vector_type)
        report = computation(lambda total: total, vector_type)

        def total(vectors: Any) -> Any:
            return tff.federated_aggregate(
                tff.federated_map(largest, vectors), zeros(), add_sparse, add, report
            )

        return stateless_process(vector_type, total)

    def _largest(self, vector: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sizes = tf.where(tf.math.is_nan(vector), tf.cast(math.inf, vector.dtype), tf.abs(vector))
        positions = tf.math.top_k(sizes, math.ceil(self.fraction * vector.shape[0])).indices
        return positions[:, None], tf.gather(vector, positions)
