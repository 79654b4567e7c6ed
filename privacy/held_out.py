"""Noised sums that show how a model does on held-out patients.

A patient is in the training set or in one held-out set, by their own key alone. So each set can spend the
whole budget, and no patient spends more.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from privacy import accounting
from privacy.accounting import Event
from privacy.statistics import MOST_PATIENTS

if TYPE_CHECKING:
    from privacy.aggregators import SecureSumFactory


def secure_sum(sites: int) -> SecureSumFactory:
    from privacy.aggregators import SecureSumFactory

    return SecureSumFactory(bound=MOST_PATIENTS, sites=sites, resolution=2**-16)


def releases(purpose: str, count: int, epsilon: float, delta: float) -> Event:
    """`count` releases that together spend the budget: they compose to one Gaussian."""
    return Event(purpose, accounting.gaussian_multiplier(epsilon, delta) * math.sqrt(count), count=count)
