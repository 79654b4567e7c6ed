"""The base of this project's aggregation factories, and what each declares about privacy."""

import abc
import dataclasses
import enum
import math
from typing import Any, get_args

import dp_accounting
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from privacy import PrivacyError, site_state
from privacy.policy import Noise, Unit
from privacy.renyi import RenyiCurve


class Role(enum.Enum):
    """What a part that adds no noise does to one patient's influence."""

    KEEPS_NORM = "a linear map, the same at each site, that lengthens no vector"
    NONLINEAR = "may move by more than the patient did"
    SECURE_SUM = "an exact sum that reveals only the total"
    PLAIN_SUM = "an exact sum that shows the server each site's value"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Guarantee:
    """What a part that adds noise claims. A patient moves the part's input by at most 1 in L2.

    Args:
      unit: Whom the noise protects.
      sensitivity: The most that one unit moves what gets the noise by, in L2.
      event: What one call is, without sampling: a `GaussianDpEvent`, a composition of them or one
        `LaplaceDpEvent`, with multipliers in units of `sensitivity`; or a `RenyiCurve` for any other noise.
      noise: Who adds it: the sites in shares that add up under the secure sum ("shared"), each site in
        full ("local"), or a trusted server ("server").
      colluders: How many sites may take their shares back out. `event` describes what is then left.
    """

    unit: Unit
    sensitivity: float
    event: dp_accounting.DpEvent | RenyiCurve
    noise: Noise
    colluders: int = 0

    def __post_init__(self) -> None:
        if self.unit not in get_args(Unit):
            raise PrivacyError(f"`unit` is patient or site, not '{self.unit}'")
        if self.noise not in get_args(Noise):
            raise PrivacyError(f"`noise` is shared, local or server, not '{self.noise}'")
        if not (0 < self.sensitivity < math.inf and self.colluders >= 0):
            raise PrivacyError("a guarantee needs a sensitivity above zero, and no fewer than 0 colluders")


class Part(tff.aggregators.UnweightedAggregationFactory, abc.ABC):
    """A factory that sums one vector from each site. Other values are joined into a vector first."""

    inner: Any  # the factory that it wraps, if any. A default here would become that of a dataclass.

    def declare(self) -> Guarantee | Role | None:
        """What this part claims. With None, a stack that holds it gets no epsilon.

        A subclass that adds or overrides a method must declare anew.
        """
        return None

    def create(self, value_type: tff.Type) -> tff.templates.AggregationProcess:
        if isinstance(value_type, tff.TensorType) and len(value_type.shape) == 1:
            return self.create_for_vector(value_type)
        return tff.aggregators.concat_factory(self).create(value_type)

    @abc.abstractmethod
    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess: ...


class Wrapper(Part):
    """A part that changes each site's vector, lets `inner` sum them, and changes the total.

    `inner` gets the type that this part got, even if `at_site` widens it to float64. `at_server` gets the
    type that `at_site` returned, and its result is cast back.
    """

    def at_site(self, vector: tf.Tensor) -> tf.Tensor:
        return vector

    def at_server(self, total: tf.Tensor) -> tf.Tensor:
        return total

    def create_for_vector(self, vector_type: tff.TensorType) -> tff.templates.AggregationProcess:
        if not hasattr(self, "inner"):
            raise PrivacyError(f"{type(self).__name__} wraps another factory, so it must take an `inner`")
        at_site = tff.tensorflow.computation(lambda vector: self.at_site(vector), vector_type)
        changed_type = at_site.type_signature.result
        sent_type = self._sent_type(vector_type, changed_type)
        to_inner = tff.tensorflow.computation(lambda changed: _as_type(changed, sent_type), changed_type)
        declared = self.declare()
        with site_state.after_noise(isinstance(declared, Guarantee) and declared.noise == "local"):
            inner = self.inner.create(sent_type)

        @tff.tensorflow.computation(sent_type)
        def at_server(total: tf.Tensor) -> tf.Tensor:
            changed = self.at_server(_as_type(total, changed_type))
            return tf.ensure_shape(_as_type(changed, vector_type), vector_type.shape)

        @tff.federated_computation(inner.state_type, tff.FederatedType(vector_type, tff.CLIENTS))
        def next_round(state: Any, vectors: Any) -> tff.templates.MeasuredProcessOutput:
            summed = inner.next(state, tff.federated_map(to_inner, tff.federated_map(at_site, vectors)))
            result = tff.federated_map(at_server, summed.result)
            return tff.templates.MeasuredProcessOutput(summed.state, result, summed.measurements)

        return tff.templates.AggregationProcess(inner.initialize, next_round)

    def _sent_type(self, vector_type: tff.TensorType, changed_type: tff.Type) -> tff.Type:
        """Noise is added in float64, and `inner` gets the type that this part got.

        Only a secure sum reads the float64 itself: rounding first could swallow a site's share of the noise.
        Rounding after the whole noise is post-processing.
        """
        is_widened = isinstance(changed_type, tff.TensorType) and changed_type.dtype == np.float64
        goes_to_secure_sum = isinstance(self.inner, Part) and self.inner.declare() is Role.SECURE_SUM
        if is_widened and not goes_to_secure_sum:
            return tff.TensorType(vector_type.dtype, changed_type.shape)
        return changed_type


def stateless_process(vector_type: tff.TensorType, total: Any) -> tff.templates.AggregationProcess:
    """An aggregation process without state or measurements.

    Args:
      vector_type: The type of one site's vector.
      total: From the vectors, placed at the sites, to the result, placed at the server.
    """

    @tff.federated_computation
    def initialize() -> Any:
        return tff.federated_value((), tff.SERVER)

    @tff.federated_computation(initialize.type_signature.result, tff.FederatedType(vector_type, tff.CLIENTS))
    def next_round(state: Any, vectors: Any) -> tff.templates.MeasuredProcessOutput:
        return tff.templates.MeasuredProcessOutput(state, total(vectors), tff.federated_value((), tff.SERVER))

    return tff.templates.AggregationProcess(initialize, next_round)


def _as_type(value: Any, spec: tff.Type) -> Any:
    return tf.cast(value, spec.dtype) if isinstance(spec, tff.TensorType) else value
