"""Parts give sums, while the factories of `tff.learning` give means. These turn one into the other."""

import collections
import dataclasses
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from privacy import randomness
from privacy.aggregators.part import Part

_AS_SUM = "as_sum"


def as_sum(factory: Any) -> tff.aggregators.UnweightedAggregationFactory:
    return SumFromMean(factory) if _averages(factory) else factory


def as_mean(factory: Any) -> tff.aggregators.WeightedAggregationFactory:
    """An unweighted mean stays one: it ignores the weights."""
    if not _averages(factory):
        # The weights add up to zero where no site has a patient.
        return tff.aggregators.MeanFactory(value_sum_factory=factory, no_nan_division=True)
    return factory if _weighted(factory) else tff.aggregators.as_weighted_aggregator(factory)


@dataclasses.dataclass(frozen=True)
class SumFromMean(Part):
    """The mean with equal weights, times the number of sites."""

    inner: Any

    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess:
        # Noised vectors are float64, which TFF's means do not take.
        narrowed = tff.tensorflow.computation(lambda vector: tf.cast(vector, tf.float32), vector_type)
        inner = as_mean(self.inner).create(narrowed.type_signature.result, tff.TensorType(np.float32))

        @tff.tensorflow.computation(narrowed.type_signature.result)
        def times_sites(mean: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.cast(mean, tf.float64) * randomness.roster_size(), vector_type.dtype)

        @tff.federated_computation(inner.state_type, tff.FederatedType(vector_type, tff.CLIENTS))
        def next_round(state: Any, vectors: Any) -> tff.templates.MeasuredProcessOutput:
            weights = tff.federated_value(np.float32(1), tff.CLIENTS)
            mean = inner.next(state, tff.federated_map(narrowed, vectors), weights)
            measurements = tff.federated_zip(collections.OrderedDict([(_AS_SUM, mean.measurements)]))
            return tff.templates.MeasuredProcessOutput(
                mean.state, tff.federated_map(times_sites, mean.result), measurements
            )

        return tff.templates.AggregationProcess(inner.initialize, next_round)


def measurement_names(factory: Any, *, not_under: Collection[str] = ()) -> set[str]:
    """TFF's wrappers hide what they hold, but each layer of one reports under names of its own."""

    def names(spec: tff.Type) -> Iterator[str]:
        for name, child in tff.structure.iter_elements(spec) if isinstance(spec, tff.StructType) else ():
            if name not in not_under:
                yield from (name, *names(child))

    weight = [tff.TensorType(np.float32)] if _weighted(factory) else []
    process = factory.create(tff.TensorType(np.float32, [2]), *weight)
    return set(names(process.next.type_signature.result.measurements.member))


def _averages(factory: Any) -> bool:
    """A weighted factory does. An unweighted one sums, unless it is built on TFF's mean or DP factory."""
    if isinstance(factory, Part | tff.aggregators.SumFactory):
        return False
    if _weighted(factory) or isinstance(factory, tff.aggregators.DifferentiallyPrivateFactory):
        return True
    return bool(measurement_names(factory, not_under=[_AS_SUM]) & {"mean_value", "dp_query_metrics"})


def _weighted(factory: Any) -> bool:
    return isinstance(factory, tff.aggregators.WeightedAggregationFactory)
