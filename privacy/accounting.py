"""Epsilon from noised uses of the data, by dp-accounting, for adding or removing one record."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Literal

import dp_accounting
import numpy as np
from dp_accounting import pld, rdp
from scipy import optimize, stats

from privacy import PrivacyError

Accountant = Literal["pld", "renyi"]

_ORDERS = (*(1 + tenth / 10 for tenth in range(1, 100, 2)), *range(11, 64), 96, 128, 256, 512, 1024)
_MECHANISMS = {"gaussian": dp_accounting.GaussianDpEvent, "laplace": dp_accounting.LaplaceDpEvent}


@dataclasses.dataclass(frozen=True)
class Event:
    """`count` noised sums, each over a Poisson sample."""

    purpose: str
    noise_multiplier: float
    sampling_rate: float = 1.0
    count: int = 1
    mechanism: str = "gaussian"

    @classmethod
    def declared(cls, purpose: str, event: dp_accounting.DpEvent) -> "Event":
        """Gaussians on one sample are one Gaussian. As separate events they would under-report epsilon."""
        if isinstance(event, dp_accounting.LaplaceDpEvent):
            return cls(purpose, event.noise_multiplier, mechanism="laplace")
        return cls(purpose, _merged_multiplier(event))

    def dp_event(self) -> dp_accounting.DpEvent:
        if self.count == 0:
            return dp_accounting.NoOpDpEvent()
        event = _MECHANISMS[self.mechanism](self.noise_multiplier)
        if self.sampling_rate < 1:
            event = dp_accounting.PoissonSampledDpEvent(self.sampling_rate, event)
        return dp_accounting.SelfComposedDpEvent(event, self.count)


def epsilon(events: Sequence[Event], delta: float, accountant: Accountant = "pld") -> float:
    """Of all of `events`, each fixed in advance."""
    if accountant == "renyi":
        return renyi_epsilon(np.sum(list(map(renyi_curve, events)), 0), delta)
    return _composed(tuple(events)).get_epsilon(delta)


def epsilon_of_choice(
    first: Event | None, choices: Sequence[Event], delta: float, accountant: Accountant = "pld"
) -> float:
    """Of one Gaussian release, followed by whichever of `choices` its outcome selects.

    The choice may follow the outcome in the worst way, so this composes with the upper envelope of the
    choices' privacy curves. That is above the epsilon of any one of them.
    """
    if first is None or len(set(choices)) == 1:
        return max(epsilon([first, each] if first else [each], delta, accountant) for each in set(choices))
    if accountant == "renyi":
        return renyi_epsilon(renyi_curve(first) + np.max(list(map(renyi_curve, choices)), 0), delta)
    return _envelope_epsilon(first, choices, delta)


@functools.lru_cache(maxsize=256)
def renyi_curve(event: Event) -> np.ndarray:
    if event.mechanism != "gaussian":
        raise PrivacyError("the Renyi accountant takes only Gaussian noise: use privacy.accountant: pld")
    return rdp.RdpAccountant(_ORDERS).compose(event.dp_event()).rdp


def renyi_epsilon(curve: np.ndarray, delta: float) -> float:
    return float(rdp.compute_epsilon(_ORDERS, curve, delta)[0])


def gaussian_multiplier(epsilon: float, delta: float) -> float:
    """The noise at which one Gaussian release spends the whole budget (Balle and Wang's closed form)."""

    def excess(z: float) -> float:
        tail = math.exp(epsilon + stats.norm.logcdf(-0.5 / z - epsilon * z))
        return stats.norm.cdf(0.5 / z - epsilon * z) - tail - delta

    return optimize.brentq(excess, 1e-3, 1e7)


def _envelope_epsilon(first: Event, choices: Sequence[Event], delta: float) -> float:
    """delta(e) = E[max over choices of delta_choice(e - L)], where L is the first release's privacy loss.

    Each loss is rounded up, and the envelope is convex in exp(e), so the result is an upper bound.
    """
    spread = math.sqrt(first.count) / first.noise_multiplier
    quantiles = np.linspace(-8, 8, 8001)
    losses, chances = spread**2 / 2 + spread * quantiles, np.diff(stats.norm.cdf(quantiles), prepend=0)
    alone = [_composed((each,)) for each in set(choices)]
    highest = max(each.get_epsilon(delta / 2) for each in alone) + losses[-1]
    if not highest < 300:
        return math.inf
    grid = np.linspace(-losses[-1], highest - losses[0], 4000)
    envelope = np.max([each.get_delta(grid) for each in alone], 0)

    def excess(epsilon: float) -> float:
        deltas = np.interp(np.exp(epsilon - losses), np.exp(grid), envelope)
        return chances @ deltas + stats.norm.sf(quantiles[-1]) - delta

    return optimize.brentq(excess, 0, highest, xtol=1e-9) + 1e-8 if excess(0) > 0 else 0.0


@functools.lru_cache(maxsize=64)
def _composed(events: tuple[Event, ...]) -> pld.PLDAccountant:
    accountant = pld.PLDAccountant(value_discretization_interval=_grid(events))
    for event in events:
        accountant.compose(event.dp_event())
    return accountant


def _grid(events: Sequence[Event]) -> float:
    """Fine against one step's loss, with a bounded number of points. Any grid gives an upper bound."""
    noisy = [event for event in events if event.noise_multiplier > 0 and event.count] or [Event("", 1.0)]
    steps = [event.sampling_rate / event.noise_multiplier for event in noisy]
    total = math.hypot(*(step * math.sqrt(event.count) for step, event in zip(steps, noisy, strict=True)))
    widest = max((1 / (2 * event.noise_multiplier) + 10) / event.noise_multiplier for event in noisy)
    return max(min(min(steps) / 15, total / 100), total / 2e4, widest / 2e4)


def _merged_multiplier(event: dp_accounting.DpEvent) -> float:
    if isinstance(event, dp_accounting.GaussianDpEvent):
        return event.noise_multiplier
    if isinstance(event, dp_accounting.SelfComposedDpEvent):
        return _merged_multiplier(event.event) / math.sqrt(event.count)
    if isinstance(event, dp_accounting.ComposedDpEvent) and event.events:
        multipliers = [_merged_multiplier(each) for each in event.events]
        return sum(z**-2 for z in multipliers) ** -0.5 if all(multipliers) else 0.0
    raise PrivacyError(f"cannot account for {event}: declare Gaussian events, or one Laplace event")
