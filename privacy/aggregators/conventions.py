"""Parts give sums, while the factories of `tff.learning` give means. These turn one into the other."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from privacy import randomness
from privacy.aggregators.part import Part

_SUMS = (
    Part,
    tff.aggregators.SumFactory,
    tff.aggregators.SecureSumFactory,
    tff.aggregators.SecureModularSumFactory,
)


def as_sum(factory: Any) -> tff.aggregators.UnweightedAggregationFactory:
    return factory if isinstance(factory, _SUMS) else SumFromMean(factory)


def as_mean(factory: Any) -> tff.aggregators.WeightedAggregationFactory:
    """An unweighted mean stays one: it ignores the weights."""
    if isinstance(factory, _SUMS):
        return tff.aggregators.MeanFactory(value_sum_factory=factory)
    return factory if _weighted(factory) else tff.aggregators.as_weighted_aggregator(factory)


@dataclasses.dataclass(frozen=True)
class SumFromMean(Part):
    """The mean with equal weights, times the number of sites."""

    inner: Any

    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess:
        inner = as_mean(self.inner).create(vector_type, tff.TensorType(np.float32))

        @tff.tensorflow.computation(vector_type)
        def times_sites(mean: tf.Tensor) -> tf.Tensor:
            return mean * tf.cast(randomness.roster_size(), mean.dtype)

        @tff.federated_computation(inner.state_type, tff.FederatedType(vector_type, tff.CLIENTS))
        def next_round(state: Any, vectors: Any) -> tff.templates.MeasuredProcessOutput:
            mean = inner.next(state, vectors, tff.federated_value(np.float32(1), tff.CLIENTS))
            total = tff.federated_map(times_sites, mean.result)
            return tff.templates.MeasuredProcessOutput(mean.state, total, mean.measurements)

        return tff.templates.AggregationProcess(inner.initialize, next_round)


def _weighted(factory: Any) -> bool:
    return isinstance(factory, tff.aggregators.WeightedAggregationFactory)
