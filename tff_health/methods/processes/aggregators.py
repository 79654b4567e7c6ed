"""From the `aggregator` of a config to a stack of factories."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from privacy.aggregators import Guarantee, ModularSumFactory, SecureSumFactory, SkellamFactory
from privacy.aggregators.conventions import as_sum
from privacy.aggregators.secure_sum import check_bits
from privacy.aggregators.stack import declarations, hides
from privacy.statistics import MOST_PATIENTS
from tff_health import plugins
from tff_health.config.settings import Entry, Settings
from tff_health.errors import UserError

AGGREGATORS = {
    "gaussian": "privacy.aggregators:GaussianFactory",
    "skellam": "tff_health.methods.processes.aggregators:_sized_skellam",
    "top-k": "privacy.aggregators:TopKFactory",
    "secure-sum": "tff_health.methods.processes.aggregators:_sized_secure_sum",
    "sum": "tensorflow_federated:aggregators.SumFactory",
    "mean": "tensorflow_federated:aggregators.MeanFactory",
    "robust": "tensorflow_federated:learning.robust_aggregator",
    "compression": "tensorflow_federated:learning.compression_aggregator",
    "secure": "tensorflow_federated:learning.secure_aggregator",
    "dp": "tff_health.methods.processes.aggregators:stock_dp",
}
_FACTORIES = (tff.aggregators.UnweightedAggregationFactory, tff.aggregators.WeightedAggregationFactory)

# TFF's `secure` factory leaves assertions unused, and TensorFlow logs a traceback for each of them.
tf.get_logger().addFilter(lambda record: "mark_used()" not in record.getMessage())


def entries_of(settings: Settings, default: str | None = None) -> list[Entry]:
    """The stack that the settings name, outermost first."""
    named = settings.aggregator or default or []
    top_k = {"name": "top-k", "fraction": settings.top_k, "error_feedback": settings.error_feedback}
    return [*([top_k] if settings.top_k else []), *(named if isinstance(named, list) else [named])]


def stack_for(
    settings: Settings,
    *,
    secure_sum: SecureSumFactory,
    sites: int,
    default: str | None = None,
    innermost: Any = None,
    noise_multiplier: float = 1.0,
    colluders: int = 1,
) -> Any:
    """The aggregator of a run. It ends in `innermost`, or else in a plain sum."""
    return build_stack(
        entries_of(settings, default),
        innermost=innermost or tff.aggregators.SumFactory(),
        secure_sum=secure_sum,
        noise_multiplier=noise_multiplier,
        colluders=colluders,
        clients_per_round=sites,
    )


def build_stack(entries: Sequence[Entry], *, innermost: Any, **offered: Any) -> Any:
    """Builds `entries`, outermost first. Each gets its arguments, and those of `offered` that it names.

    An entry that takes `inner` gets the next one there, and the last gets `innermost`. Under a server's
    noise it gets a plain sum instead, since any rounding would come before the noise.
    """
    stack = _wrapped(innermost, entries, offered)
    if any(isinstance(each, Guarantee) and each.noise == "server" for each in declarations(stack)):
        return _wrapped(tff.aggregators.SumFactory(), entries, offered)
    return stack


def _wrapped(stack: Any, entries: Sequence[Entry], offered: Mapping[str, Any]) -> Any:
    for depth, entry in enumerate(reversed(entries)):
        arguments = {"name": entry} if isinstance(entry, str) else dict(entry)
        name, make = _maker(arguments.pop("name", None))
        takes = inspect.signature(make).parameters
        if "inner" in arguments:
            raise UserError(f"the aggregator '{name}': list its `inner` after it, as the next entry")
        if depth and "inner" not in takes:
            raise UserError(f"the aggregator '{name}' takes no `inner`, so it must come last")
        given = {key: value for key, value in offered.items() if key in takes}
        inner = {"inner": as_sum(stack)} if "inner" in takes else {}
        try:
            stack = make(**given | inner | arguments)
        except (TypeError, ValueError) as error:
            raise UserError(f"the aggregator '{name}': {error}") from error
        if not isinstance(stack, _FACTORIES):
            raise UserError(f"'{name}' is not a tff.aggregators factory")
        if inner and hides(stack, inner["inner"]):
            raise UserError(f"the aggregator '{name}' must keep the factory that it wraps as `self.inner`")
        _check_against_the_config(name, stack, arguments, offered)
    return stack


def secure_sum_of_gradients(noise_multiplier: float, sites: int, largest_batch: float) -> SecureSumFactory:
    """A grid over 100 times finer than a noise share. Batches of similar sizes get the same factory."""
    resolution = 2.0 ** math.floor(math.log2(max(noise_multiplier / math.sqrt(sites), 1e-3) / 128))
    in_32_bits = resolution * 2**31 / (1.001 * sites)
    needed = largest_batch + 20 * noise_multiplier
    total = largest_batch + 8 * noise_multiplier * math.sqrt(sites)  # even with the full noise at each site
    return SecureSumFactory(
        bound=in_32_bits if needed <= in_32_bits else MOST_PATIENTS,
        sites=sites,
        resolution=resolution,
        largest_total=2.0 ** math.ceil(math.log2(max(total, 1))),
    )


def secure_sum_of_updates(sites: int) -> SecureSumFactory:
    """A weight that moves by more than the bound in one round has diverged."""
    return SecureSumFactory(bound=60, sites=sites, resolution=2**-18)


def _sized_secure_sum(
    secure_sum: SecureSumFactory, bits: int | None = None, bound: float | None = None
) -> SecureSumFactory | ModularSumFactory:
    if bits is None and bound is None:
        return secure_sum
    check_bits(bits := 32 if bits is None else bits)
    if secure_sum.largest_total is None:  # of updates
        return SecureSumFactory(
            bound=2 if bound is None else bound, sites=secure_sum.sites, resolution=2**-7, bits=bits
        )
    grid = (secure_sum.largest_total if bound is None else bound) / 2 ** (bits - 1)
    # Rounded shares add up as Gaussians do only on a grid well below each share. This is a quarter of one.
    if grid > (coarsest := 32 * secure_sum.resolution):
        raise ValueError(
            f"{bits} bits would round away a site's share of the noise. It takes "
            f"{bits + math.ceil(math.log2(grid / coarsest))}, or `skellam`, whose noise is made for few bits."
        )
    return ModularSumFactory(bits=bits, grid=grid)


def _sized_skellam(
    inner: Any, secure_sum: SecureSumFactory, noise_multiplier: float, colluders: int, bits: int | None = None
) -> SkellamFactory:
    # The largest total is over twice a batch, and clipped gradients seldom add up to half their number.
    return SkellamFactory(
        noise_multiplier=noise_multiplier,
        inner=inner,
        expected_norm=(secure_sum.largest_total or 0) / 4,
        bits=(getattr(inner, "bits", None) or 16) if bits is None else bits,
        colluders=colluders,
    )


def stock_dp(
    noise_multiplier: float, clients_per_round: int, clip: float = 0.1, quantile: float | None = 0.5
) -> tff.aggregators.DifferentiallyPrivateFactory:
    """TFF's own clip and noise on whole updates. Without a `quantile`, the clip is fixed."""
    factory = tff.aggregators.DifferentiallyPrivateFactory
    arguments = (float(noise_multiplier), clients_per_round, float(clip))
    if quantile is None:
        return factory.gaussian_fixed(*arguments)
    # TFF's default noise on the count, sites / 20, is more than the whole budget allows at a few sites.
    return factory.gaussian_adaptive(*arguments, quantile, clipped_count_stddev=2.0 * noise_multiplier)


def _maker(name: Any) -> tuple[str, Callable[..., Any]]:
    """From Python, the class or function itself may stand for its name."""
    if callable(name):
        return getattr(name, "__name__", repr(name)), name
    if not isinstance(name, str):
        raise UserError("an aggregator with arguments needs a `name`, as in {name: top-k, fraction: 0.1}")
    found = plugins.find("aggregator", name, AGGREGATORS)
    if not callable(found):
        raise UserError(f"the aggregator '{name}' must be a class or function that makes a factory")
    return name, found


def _check_against_the_config(
    name: str, stack: Any, arguments: Mapping[str, Any], offered: Mapping[str, Any]
) -> None:
    """The budget, the statistics and the smallest roster all follow `privacy`, so a part must too."""
    guarantees = [each for each in declarations(stack) if isinstance(each, Guarantee)]
    if guarantees and "noise_multiplier" in arguments:
        raise UserError(
            f"the aggregator '{name}' gets its noise multiplier from the budget. "
            "To fix one, set `privacy.noise_multiplier`."
        )
    for each in guarantees:
        if each.noise == "shared" and each.colluders != offered.get("colluders", each.colluders):
            raise UserError(
                f"the aggregator '{name}' allows for {each.colluders} colluding sites, but "
                f"`privacy.colluders` is {offered['colluders']}. Set that key, and let it take `colluders`."
            )
