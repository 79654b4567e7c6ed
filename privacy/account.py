"""What one data set has spent, over every run that it has joined.

A run may be designed after seeing earlier ones, and may split the patients differently. So each is charged
in full when it first touches the data, and epsilons and deltas simply add. That rule holds under adaptive
choice, where tighter ones need not: Rogers et al., "Privacy Odometers and Filters".
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from privacy import PrivacyError
from privacy.ledger import BudgetSpent, Ledger


class Spend(NamedTuple):
    epsilon: float
    delta: float

    def __str__(self) -> str:
        return "no guarantee" if self == UNLIMITED else f"epsilon {self.epsilon:.4g} at delta {self.delta:g}"


UNLIMITED = Spend(math.inf, math.inf)


class Account:
    """One run's view of a data set's ledger. Making it refuses a run that `limit` does not cover.

    `terms` are whatever must not change while the run lasts. The caller keeps other processes out.
    """

    def __init__(self, path: Path, run: str, *, terms: dict[str, str], cost: Spend, limit: Spend) -> None:
        path.touch(mode=0o600)  # the statistics in it carry only this site's share of the noise
        self._ledger = Ledger(path, {"composition": "basic"})
        self.run, self._terms, self._cost = run, terms, cost
        if self._opening is None:
            after = _sum([self.spent, cost])
            if any(total > most * (1 + 1e-9) for total, most in zip(after, limit, strict=True)):
                raise BudgetSpent(f"this run would take {path} to {after}, past its budget of {limit}")
        elif changed := [key for key in terms if terms[key] != self._opening["terms"].get(key)]:
            raise PrivacyError(f"the {changed[0]} has changed since this site joined run {run}")

    @property
    def spent(self) -> Spend:
        costs = [entry["cost"] for entry in self._ledger.entries("run")]
        return _sum([Spend(*cost) if cost else UNLIMITED for cost in costs])

    def statistics(self, release: Callable[[], list[float]] | None = None) -> list[float]:
        """Charges the run. `release` is called once ever, so asking again cannot average its noise away."""
        if release and self._opening is None:
            cost = None if self._cost == UNLIMITED else self._cost
            self._ledger.charge(
                "run", allowed=sys.maxsize, run=self.run, cost=cost, terms=self._terms, statistics=release()
            )
        return self._opened()["statistics"]

    def settle(self, total: list[float]) -> None:
        """The total of the statistics selects the plan, and the budget covers only one plan."""
        self._opened()
        if not (settled := self._ledger.entries(self._own("total"))):
            self._ledger.charge(self._own("total"), allowed=1, total=total)
        elif settled[0]["total"] != total:
            raise PrivacyError("the total of the statistics is not the one that this run began with")

    def charge(self, purpose: str, round: int, *, allowed: int) -> None:
        self._opened()
        earlier = self._ledger.entries(self._own(purpose))
        if earlier and round <= earlier[-1]["round"]:
            raise PrivacyError(f"{purpose} round {round} is a replay: round {earlier[-1]['round']} has run")
        self._ledger.charge(self._own(purpose), allowed=allowed, round=round)

    @property
    def _opening(self) -> dict[str, Any] | None:
        return next((entry for entry in self._ledger.entries("run") if entry["run"] == self.run), None)

    def _opened(self) -> dict[str, Any]:
        if (opening := self._opening) is None:
            raise PrivacyError(f"this ledger has no record of the start of run {self.run}")
        return opening

    def _own(self, purpose: str) -> str:
        return f"{purpose} in run {self.run}"


def _sum(spends: list[Spend]) -> Spend:
    return Spend(sum(each.epsilon for each in spends), sum(each.delta for each in spends))
