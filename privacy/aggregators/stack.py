"""Decides whether a stack of factories keeps the guarantee that one of them declares."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow_federated as tff

from privacy import PrivacyError
from privacy.aggregators.conventions import SumFromMean
from privacy.aggregators.part import Guarantee, Part, Role

_IN_THE_CLEAR = (
    tff.aggregators.SumFactory,
    tff.aggregators.MeanFactory,
    tff.aggregators.UnweightedMeanFactory,
)


class Verdict(NamedTuple):
    guarantee: Guarantee | None
    doubt: str | None = None  # why there is none
    claimed_by: tuple[str, ...] = ()  # researchers' own parts, on whose word it rests


def judge(stack: Any) -> Verdict:
    """For a stack that sums the sites' clipped gradients. Raises PrivacyError if it is unsound."""
    parts = list(_parts(stack))
    declared = [_declaration(part) for part in parts]
    _refuse_zeroing(stack)
    noise = next((at for at, each in enumerate(declared) if isinstance(each, Guarantee)), len(parts))
    guarantee = declared[noise] if noise < len(parts) else None
    if not isinstance(guarantee, Guarantee):
        return Verdict(None, "no part of the aggregator declares a guarantee")

    if Role.NONLINEAR in declared[:noise]:
        raise PrivacyError(
            f"{_name(parts[declared.index(Role.NONLINEAR)])} comes before the noise, where one patient can "
            "change what a site keeps and so move the sum by more than the clip. Use `shared_mask`, "
            "or put it after the full local noise."
        )
    if guarantee.sensitivity < 1:
        raise PrivacyError(f"{_name(parts[noise])} allows for a sensitivity below the clip, which is 1")
    # After the full local noise, anything is post-processing.
    end = noise + 1 if guarantee.noise == "local" else len(parts)
    for part, role in zip(parts[noise + 1 : end], declared[noise + 1 : end], strict=True):
        _check_under_the_noise(part, role, guarantee)

    for part, role in zip(parts[:end], declared[:end], strict=True):
        if role is None:
            return Verdict(None, f"{_name(part)} does not declare what it does to one patient's influence")
    if guarantee.noise == "shared" and declared[-1] is not Role.SECURE_SUM:
        raise _needs_secure_sum()
    own = [part for part in parts[:end] if isinstance(part, Part)]
    return Verdict(
        guarantee, None, tuple(_name(p) for p in own if not type(p).__module__.startswith("privacy."))
    )


def refuse_noise_shares(stack: Any) -> None:
    """For a stack that averages updates made of several local steps."""
    for part in _parts(stack):
        if isinstance(_declaration(part), Guarantee):
            raise PrivacyError(
                f"{_name(part)} noises a sum of clipped gradients, but this method takes several local steps, "
                "and each step passes a patient's influence on to the next. Use distributed-dp, or "
                "fedavg-dp, which adds the full noise to each step."
            )


def _check_under_the_noise(part: Any, role: Guarantee | Role | None, guarantee: Guarantee) -> None:
    if guarantee.noise == "shared" and (role is Role.PLAIN_SUM or type(part) in _IN_THE_CLEAR):
        raise _needs_secure_sum()
    harmless = (None, Role.SECURE_SUM, Role.PLAIN_SUM, *([Role.KEEPS_NORM] * (guarantee.noise == "server")))
    if role not in harmless:
        raise PrivacyError(
            f"{_name(part)} comes between the clip and the sum, before the noise is complete. "
            "Only an exact sum may stand there."
        )


def _needs_secure_sum() -> PrivacyError:
    return PrivacyError(
        "noise shares need the secure sum: without it the server sees each site's sum with only a share of "
        "the noise. Use `secure-sum`, or `noise: local` or `noise: server`."
    )


def _refuse_zeroing(stack: Any) -> None:
    # TFF's zeroing has no class of its own, but it reports itself in the measurements.
    if any(not isinstance(part, Part) and type(part) not in _IN_THE_CLEAR for part in _parts(stack)):
        output = stack.create(tff.TensorType(np.float32, [2])).next.type_signature.result
        if "zeroing" in str(output.measurements):
            raise PrivacyError(
                "zeroing drops a site's whole sum at a threshold that is learnt without noise, so one "
                "patient can move the total by more than the clip. Turn it off with `zeroing: false`."
            )


def _parts(factory: Any) -> Iterator[Any]:
    while factory is not None:
        if not isinstance(factory, SumFromMean):
            yield factory
        factory = factory.inner if isinstance(factory, Part) else None


def _declaration(part: Any) -> Guarantee | Role | None:
    if isinstance(part, Part):
        return part.declare()
    return Role.PLAIN_SUM if type(part) is tff.aggregators.SumFactory else None


def _name(part: Any) -> str:
    return type(part).__name__
