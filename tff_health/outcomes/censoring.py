"""Estimates from times that are censored. At equal times, events come before censorings."""

from typing import NamedTuple

import numpy as np

from tff_health.outcomes.estimate import Estimate, ratio
from tff_health.outcomes.risks import FEWEST_EVENTS, SMALLEST_RISK, equal_bins

_FEWEST_IN_A_STRATUM = 50
_MOST_LOST = 0.02  # the share of patients for whom nobody who was followed can stand in


class KaplanMeier(NamedTuple):
    """Steps: entry `i` holds after `i` of the distinct `times`."""

    times: np.ndarray
    survival: np.ndarray
    at_risk: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, events: np.ndarray) -> "KaplanMeier":
        distinct, ranks, leaving = np.unique(times, return_inverse=True, return_counts=True)
        at_risk = len(times) - np.append(0, leaving.cumsum())
        return cls(distinct, np.append(1, np.cumprod(1 - np.bincount(ranks, events) / at_risk[:-1])), at_risk)

    def survival_at(self, times: np.ndarray) -> np.ndarray:
        return self.survival[np.searchsorted(self.times, times, "right")]

    def at_risk_at(self, times: np.ndarray) -> np.ndarray:
        return self.at_risk[np.searchsorted(self.times, times)]


def censoring_weights(
    times: np.ndarray, events: np.ndarray, horizon: float, risks: np.ndarray | None = None
) -> np.ndarray:
    """Those whose state at `horizon` is known stand in for those censored before it, who get no weight.

    With `risks`, they stand in for patients of a similar risk, which allows for censoring that depends on
    the inputs. The weights are NaN where nobody was followed for long enough.
    """
    most = 1 if risks is None else max(len(times) // _FEWEST_IN_A_STRATUM, 1)
    known = events | (times >= horizon)
    for count in (each for each in (10, 6, 4, 3, 2, 1) if each <= most):
        weights = np.zeros(len(times))
        for rows in [np.arange(len(times))] if risks is None else equal_bins(risks, count):
            curve = KaplanMeier.of(times[rows], events[rows])
            step = np.searchsorted(curve.times, np.minimum(times[rows], horizon))
            weights[rows] = known[rows] * len(rows) * curve.survival[step] / curve.at_risk[step]
        if weights.mean() >= 1 - _MOST_LOST:
            return weights
    return np.full(len(times), np.nan)


def cox_slope(times: np.ndarray, events: np.ndarray, risks: np.ndarray) -> Estimate:
    """Of Cox's regression on the logarithm of the predicted cumulative hazard, with Breslow's rule for ties.

    Unlike a weighted regression, it needs no model of the censoring.
    """
    predicted = np.log(-np.log1p(-risks.clip(SMALLEST_RISK, 1 - SMALLEST_RISK)))
    if not (events.sum() >= FEWEST_EVENTS and np.ptp(predicted) > 0):
        return Estimate.without_variance(np.nan, len(times))
    ranks, centred, slope = np.unique(times, return_inverse=True)[1], predicted - predicted.mean(), 0.0
    deaths = np.bincount(ranks, events)
    for _ in range(30):
        hazards = np.exp(slope * centred - np.max(slope * centred))
        at_risk, first, second = (
            np.bincount(ranks, hazards * centred**power)[::-1].cumsum()[::-1] for power in range(3)
        )
        means, jumps = ratio(first, at_risk), ratio(deaths, at_risk)
        information = deaths @ (ratio(second, at_risk) - means**2)
        expected = hazards * (centred * jumps.cumsum()[ranks] - (jumps * means).cumsum()[ranks])
        influence = ratio(events * (centred - means[ranks]) - expected, information)
        step = influence.sum()
        if abs(step) < 1e-4:
            return Estimate(slope + step, influence - influence.mean())
        reach = 1 / predicted.std()  # a longer step can overshoot
        slope += np.clip(step, -reach, reach)
    return Estimate.without_variance(np.nan, len(times))


def concordance(times: np.ndarray, events: np.ndarray, risks: np.ndarray) -> Estimate:
    """Harrell's c-index, counted as in a merge sort: a pair is met at the highest bit in which it differs."""
    steps = 2 * np.unique(times, return_inverse=True)[1] + ~events
    ranks, size = np.unique(risks, return_inverse=True)[1], len(times)
    order, concordant, pairs = np.argsort(steps), np.zeros(size), np.zeros(size)
    for bit in range(int(steps.max()).bit_length()):
        keys = (steps >> (bit + 1)) * size + ranks
        order = order[np.argsort(keys[order], kind="stable")]
        keys, late = keys[order], (steps[order] >> bit & 1).astype(bool)
        early, block = events[order] & ~late, keys - ranks[order]
        start, first_tie, past_ties, end = np.searchsorted(keys, [block, keys, keys + 1, block + size])
        lates, earlies = np.append(0, late.cumsum()), np.append(0, early.cumsum())
        lower_and_later = (lates[first_tie] + lates[past_ties]) / 2 - lates[start]
        higher_and_earlier = earlies[end] - (earlies[first_tie] + earlies[past_ties]) / 2
        concordant[order] += early * lower_and_later + late * higher_and_earlier
        pairs[order] += early * (lates[end] - lates[start]) + late * (earlies[end] - earlies[start])
    value = concordant.sum() / pairs.sum() if pairs.any() else np.nan
    if not pairs.any() or events.sum() < FEWEST_EVENTS:
        return Estimate.without_variance(value, size)
    return Estimate(value, (concordant - value * pairs) / (pairs.sum() / 2))
