"""From the `aggregator` of a config to a stack of factories."""

import inspect
import math
from typing import Any

import tensorflow_federated as tff

from privacy.aggregators import SecureSumFactory
from privacy.aggregators.conventions import as_sum
from privacy.statistics import MOST_PATIENTS
from tff_health import plugins
from tff_health.config.settings import Entry
from tff_health.errors import UserError

AGGREGATORS = {
    "gaussian": "privacy.aggregators:GaussianFactory",
    "top-k": "privacy.aggregators:TopKFactory",
    "secure-sum": "tff_health.aggregators:_sized_secure_sum",
    "sum": "tensorflow_federated:aggregators.SumFactory",
    "mean": "tensorflow_federated:aggregators.MeanFactory",
    "robust": "tensorflow_federated:learning.robust_aggregator",
    "compression": "tensorflow_federated:learning.compression_aggregator",
    "secure": "tensorflow_federated:learning.secure_aggregator",
    "dp": "tensorflow_federated:learning.dp_aggregator",
}


def build_stack(entries: list[Entry], *, innermost: Any, **offered: Any) -> Any:
    """Builds `entries`, outermost first. Each gets its arguments, and those of `offered` that it names.

    An entry that takes `inner` gets the next one there, and the last gets `innermost`.
    """
    stack = innermost
    for depth, entry in enumerate(reversed(entries)):
        arguments = {"name": entry} if isinstance(entry, str) else dict(entry)
        name = str(arguments.pop("name", ""))
        takes = inspect.signature(plugins.find("aggregator", name, AGGREGATORS)).parameters
        if depth and "inner" not in takes:
            raise UserError(f"the aggregator '{name}' takes no `inner`, so it must come last")
        given = {key: value for key, value in {**offered, "inner": as_sum(stack)}.items() if key in takes}
        stack = plugins.call("aggregator", name, AGGREGATORS, **given | arguments)
        if not isinstance(
            stack, tff.aggregators.UnweightedAggregationFactory | tff.aggregators.WeightedAggregationFactory
        ):
            raise UserError(f"'{name}' is not a tff.aggregators factory")
    return stack


def secure_sum_of_gradients(noise_multiplier: float, sites: int, largest_batch: float) -> SecureSumFactory:
    """A grid over 100 times finer than a noise share. Batches of similar sizes get the same factory."""
    resolution = 2.0 ** math.floor(math.log2(max(noise_multiplier / math.sqrt(sites), 1e-3) / 128))
    in_32_bits = resolution * 2**31 / (1.001 * sites)
    needed = largest_batch + 20 * noise_multiplier
    return SecureSumFactory(
        bound=in_32_bits if needed <= in_32_bits else MOST_PATIENTS, sites=sites, resolution=resolution
    )


def secure_sum_of_updates(sites: int) -> SecureSumFactory:
    """A weight that moves by more than the bound in one round has diverged."""
    return SecureSumFactory(bound=60, sites=sites, resolution=2**-18)


def _sized_secure_sum(secure_sum: SecureSumFactory) -> SecureSumFactory:
    return secure_sum
