"""Divides a budget between the statistics and training, and finds the noise that spends it."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import dp_accounting
import numpy as np

from privacy import PrivacyError, accounting
from privacy.accounting import Event


class Steps(NamedTuple):
    """What one round does to a patient: this many noised sums, each at this sampling rate."""

    sampling_rate: float
    per_round: int = 1


class Schedule(NamedTuple):
    """One way to train. Where sites sample differently, `steps` has an entry for each way."""

    rounds: int
    steps: tuple[Steps, ...]
    # The event that one noised sum is, at a given noise multiplier.
    declare: Callable[[float], dp_accounting.DpEvent] = dp_accounting.GaussianDpEvent

    def events(self, multiplier: float, rounds: int) -> list[Event]:
        """One for each kind of site, the most exposed first."""
        event = Event.declared("training", self.declare(multiplier))
        steps = sorted(set(self.steps), key=lambda each: -(each.sampling_rate**2) * each.per_round)
        return [dataclasses.replace(event, sampling_rate=rate, count=count * rounds) for rate, count in steps]


class Allowance(NamedTuple):
    noise_multiplier: float
    rounds: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """Covers the statistics and any one schedule of `menu`, which may be chosen by the noised statistics.

    Without a `noise_multiplier`, the noise is calibrated to `epsilon`. With one, training halts at the
    last round within `epsilon`, unless `halt` is off.
    """

    epsilon: float
    delta: float
    menu: tuple[Schedule, ...]
    statistics_share: float = 0.0  # of the budget, measured as a Gaussian's inverse variance
    accountant: accounting.Accountant = "pld"
    noise_multiplier: float | None = None
    halt: bool = True

    @functools.cached_property
    def statistics(self) -> Event | None:
        if self.statistics_share == 0:
            return None
        whole = accounting.gaussian_multiplier(self.epsilon, self.delta)
        return Event("statistics", whole / math.sqrt(self.statistics_share))

    @functools.cached_property
    def allowances(self) -> tuple[Allowance, ...]:
        """One for each schedule of the menu."""
        if self.noise_multiplier is None:
            return self._calibrated()
        return self._halted(self.noise_multiplier)

    @functools.cached_property
    def choices(self) -> list[Event]:
        """Every way in which training can touch a patient."""
        return self._events(self.allowances)

    @functools.cached_property
    def spent(self) -> float:
        """Epsilon once every allowed round has run."""
        return self._epsilon(self.choices)

    def spent_after(self, share: float) -> float:
        """A quick upper bound on epsilon after this share of the allowed rounds, for showing progress."""
        if self._renyi_curves is None or share >= 1:
            return self.spent
        statistics, training = self._renyi_curves
        by_renyi = accounting.renyi_epsilon(statistics + share * training, self.delta)
        return min(by_renyi, self._by_tenths[math.ceil(10 * share)])

    @functools.cached_property
    def _by_tenths(self) -> list[float]:
        """Upper bounds. Worked out only where Renyi's is so loose that it would pass the whole by halfway."""
        statistics, training = self._renyi_curves or (0.0, 0.0)
        if accounting.renyi_epsilon(np.add(statistics, training / 2), self.delta) < self.spent:
            return [self.spent] * 11
        shortened = (
            [Allowance(z, math.ceil(rounds * tenth / 10)) for z, rounds in self.allowances]
            for tenth in range(1, 10)
        )
        first, *later = (min(self._epsilon(self._events(each)), self.spent) for each in shortened)
        return [first, first, *later, self.spent]

    @functools.cached_property
    def _renyi_curves(self) -> tuple[np.ndarray | float, np.ndarray] | None:
        if any(event.mechanism != "gaussian" for event in self.choices):
            return None
        statistics = accounting.renyi_curve(self.statistics) if self.statistics else 0.0
        return statistics, np.max([accounting.renyi_curve(event) for event in self.choices], 0)

    def _calibrated(self) -> tuple[Allowance, ...]:
        multipliers = [self._multiplier_alone(schedule) for schedule in self.menu]

        def scaled(factor: float) -> tuple[Allowance, ...]:
            return tuple(Allowance(z * factor, s.rounds) for z, s in zip(multipliers, self.menu, strict=True))

        return scaled(self._smallest(lambda factor: self._epsilon(self._events(scaled(factor))), start=1.0))

    def _multiplier_alone(self, schedule: Schedule) -> float:
        # The start is the central limit of Bu et al., "Deep Learning with Gaussian Differential Privacy".
        exposure = max(rate**2 * count for rate, count in schedule.steps) * schedule.rounds
        whole = accounting.gaussian_multiplier(self.epsilon, self.delta) * math.sqrt(exposure)
        start = max(whole, math.log1p((1 - self.statistics_share) / whole**2) ** -0.5)
        return self._smallest(lambda z: self._epsilon(schedule.events(z, schedule.rounds)[:1]), start=start)

    def _smallest(self, spends: Callable[[float], float], *, start: float) -> float:
        """The noise that `spends` within 0.1% below the budget, by the secant method on log scales."""
        noise, slope, safe = start, -1.0, math.inf
        spent = spends(noise)
        for _ in range(40):
            if spent <= self.epsilon:
                safe = min(safe, noise)
                if spent >= 0.999 * self.epsilon:
                    break
            miss = math.log(0.9995 * self.epsilon / np.clip(spent, 1e-9, 1e9))
            step = float(np.clip(miss / slope, -0.7, 0.7))
            noise *= math.exp(step)
            before, spent = spent, spends(noise)
            if min(before, spent) > 0 and max(before, spent) < math.inf:
                slope = min(math.log(spent / before) / step, -0.1)
        if safe == math.inf:
            raise PrivacyError(f"no amount of noise keeps epsilon within {self.epsilon:g}")
        return safe

    def _halted(self, multiplier: float) -> tuple[Allowance, ...]:
        def capped(rounds: int) -> tuple[Allowance, ...]:
            return tuple(Allowance(multiplier, min(rounds, schedule.rounds)) for schedule in self.menu)

        def overspends(rounds: int) -> bool:
            return self._epsilon(self._events(capped(rounds))) > self.epsilon

        longest = max(schedule.rounds for schedule in self.menu)
        if not self.halt or not overspends(longest):
            return capped(longest)
        affordable = bisect.bisect_left(range(1, longest), True, key=overspends)
        if affordable == 0:
            raise PrivacyError(
                f"at noise multiplier {multiplier:g}, one round spends more than epsilon {self.epsilon:g}"
            )
        return capped(affordable)

    def _events(self, allowances: Sequence[Allowance]) -> list[Event]:
        return [
            event for s, allowed in zip(self.menu, allowances, strict=True) for event in s.events(*allowed)
        ]

    def _epsilon(self, choices: Sequence[Event]) -> float:
        return accounting.epsilon_of_choice(self.statistics, choices, self.delta, self.accountant)
