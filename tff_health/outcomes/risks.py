"""How well predicted risks rank patients, and how true they are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tff_health.outcomes.estimate import Estimate, ratio
from tff_health.outcomes.outcome import Score

FEWEST_EVENTS = 5  # below this, a variance that is estimated from the events is too often far too small
MOST_NOISED_LOSS = 8.0  # where a patient's log loss is cut off, so that it can be noised
SMALLEST_RISK = 1e-7  # float32 cannot tell a risk any nearer to 1 from 1
Z = 1.959964  # of a 95% interval

_OF_RISKS: dict[str, Any] = {"lead": True, "of_risks": True}
LOG_LOSS = Score(
    "Log loss",
    "lower",
    "Minus the logarithm of the probability that was given to what happened.",
    (0, np.inf),
    by_group=True,
    widest=None,
    **_OF_RISKS,
)
BRIER = Score("Brier score", "lower", "The mean squared error of the risks.", widest=None, **_OF_RISKS)
SLOPE = Score(
    "Calibration slope",
    "one",
    "Below 1, the predictions are too extreme; above 1, too cautious.",
    (-np.inf, np.inf),
    by_group=True,
    **_OF_RISKS,
)
OBSERVED_OVER_EXPECTED = Score(
    "Observed/expected",
    "one",
    "Above 1, the risks are too low; below 1, too high.",
    (0, np.inf),
    by_group=True,
    widest=1,
    **_OF_RISKS,
)

_BINS = 10
_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5)
# Closest near zero, where a good model's curve bends.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 61) ** 3


def surprise(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(probabilities.astype(np.float64).clip(1e-12))


def auc(happened: np.ndarray, risks: np.ndarray) -> Estimate:
    """Its variance is DeLong's."""
    ranks, positives, negatives = _by_rank(happened, risks)
    events, others = positives.sum(), negatives.sum()
    if not (events and others):
        return Estimate.without_variance(np.nan, len(risks))
    outscored, outscoring = _below(negatives) / others, 1 - _below(positives) / events
    value = float((positives * outscored).sum() / events)
    if min(events, others) < FEWEST_EVENTS:
        return Estimate.without_variance(value, len(risks))
    return Estimate(
        value, np.where(happened, (outscored[ranks] - value) / events, (outscoring[ranks] - value) / others)
    )


def concordant_pairs(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """From counts in bins of rising risk, on the last axis. Densities are taken as linear within a bin."""
    rise_of_positives, rise_of_negatives = np.gradient(positives, axis=-1), np.gradient(negatives, axis=-1)
    within_bins = (rise_of_positives * negatives - rise_of_negatives * positives) / 12
    return (positives * _below(negatives) + within_bins).sum(-1)


def risk_bins(risks: np.ndarray, count: int) -> np.ndarray:
    """One-hot, in public bins that are even in log-odds, so that a rare outcome is resolved too."""
    return np.eye(count)[np.searchsorted(special.expit(np.linspace(-4.5, 3, count - 1)), risks)]


def calibration_slope(happened: np.ndarray, risks: np.ndarray) -> Estimate:
    """Of a logistic regression of what happened on the predicted log-odds."""
    log_odds = special.logit(risks.clip(SMALLEST_RISK, 1 - SMALLEST_RISK))
    events, others = log_odds[happened], log_odds[~happened]
    enough = min(len(events), len(others)) >= FEWEST_EVENTS
    if enough and events.min() < others.max() and others.min() < events.max():  # or else it is infinite
        centre = log_odds.mean()
        inputs = np.stack([np.ones(len(risks)), log_odds - centre])
        # Newton's method is quick from a slope of 1, but can overshoot where the risks are far off.
        for start in ([centre, 1], [special.logit(happened.mean()), 0]):
            if fitted := _logistic_slope(inputs, happened, np.array(start)):
                return fitted
    return Estimate.without_variance(np.nan, len(risks))


def equal_bins(predicted: np.ndarray, count: int = _BINS) -> list[np.ndarray]:
    """The rows in each bin, by rising prediction. Equal predictions share a bin, so there may be fewer."""
    order = np.argsort(predicted)
    rising = predicted[order]
    starts = np.unique(np.searchsorted(rising, rising[np.arange(count) * len(order) // count]))
    return np.split(order, starts[1:])


def calibration_bins(
    predicted: np.ndarray, observe: Callable[[np.ndarray], tuple[float, list[float]]]
) -> list[dict[str, Any]]:
    """`observe` takes a bin's rows, and gives what was observed in them with its interval."""
    bins = []
    for rows in equal_bins(predicted):
        observed, interval = observe(rows)
        mean = predicted[rows].mean()
        bins.append({"patients": len(rows), "predicted": mean, "observed": observed, "interval": interval})
    return bins


def calibration_of_risks(happened: np.ndarray, risks: np.ndarray) -> list[dict[str, Any]]:
    return calibration_bins(risks, lambda rows: proportion(happened[rows]))


def proportion(happened: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, list[float]]:
    """With Wilson's interval. Unequal weights count as fewer patients."""
    weights = np.ones(len(happened)) if weights is None else weights
    if not weights.sum() > 0:
        return np.nan, [np.nan, np.nan]
    share, size = float(np.average(happened, weights=weights)), weights.sum() ** 2 / (weights**2).sum()
    centre, reach = share * size + Z**2 / 2, Z * np.sqrt(size * share * (1 - share) + Z**2 / 4)
    return share, [max((centre - reach) / (size + Z**2), 0), min((centre + reach) / (size + Z**2), 1)]


def roc(happened: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """[false-positive rates, true-positive rates]"""
    _, positives, negatives = _by_rank(happened, risks)
    true, false = (np.append(0, each[::-1].cumsum()) / each.sum() for each in (positives, negatives))
    rates = np.array([_FALSE_POSITIVE_RATES, np.interp(_FALSE_POSITIVE_RATES, false, true)])
    return np.insert(rates, 0, 0, axis=1).round(5)


def at_thresholds(happened: np.ndarray, risks: np.ndarray, chosen: list[float]) -> list[dict[str, Any]]:
    """Without `chosen` ones: some round ones, and the share of patients with the outcome."""
    rows = []
    for threshold in sorted(chosen or {*_THRESHOLDS, float(f"{happened.mean():.2g}")} - {0, 1}):
        flagged = risks >= threshold
        shares = {
            "sensitivity": proportion(flagged[happened]),
            "specificity": proportion(~flagged[~happened]),
            "ppv": proportion(happened[flagged]),
            "npv": proportion(~happened[~flagged]),
        }
        rows.append(
            {"threshold": threshold, "flagged": flagged.mean()}
            | {name: share for name, (share, _) in shares.items()}
            | {"interval": {name: interval for name, (_, interval) in shares.items()}}
        )
    return rows


def decision_curve(happened: np.ndarray, risks: np.ndarray) -> dict[str, np.ndarray]:
    """Net benefit, up to a threshold of five times the outcome's share."""
    share = happened.mean()
    thresholds = np.linspace(0, np.clip(5 * share, 0.05, 0.95), 51)[1:]
    odds = thresholds / (1 - thresholds)
    true, false = (
        (len(each) - np.searchsorted(np.sort(each), thresholds)) / len(risks)
        for each in (risks[happened], risks[~happened])
    )
    return {"thresholds": thresholds, "model": true - false * odds, "treat_all": share - (1 - share) * odds}


def _by_rank(happened: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patient's rank among the distinct risks, and the events and the others at each rank."""
    ranks = np.unique(risks, return_inverse=True)[1]
    return ranks, np.bincount(ranks, happened), np.bincount(ranks, ~happened)


def _below(counts: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return counts.cumsum(-1) - counts / 2


def _logistic_slope(inputs: np.ndarray, happened: np.ndarray, coefficients: np.ndarray) -> Estimate | None:
    for _ in range(40):
        fitted = special.expit(coefficients @ inputs)
        residuals = happened - fitted
        (a, b), (_, d) = (inputs * (fitted * (1 - fitted))) @ inputs.T
        inverse = ratio(np.array([[d, -b], [-b, a]]), a * d - b * b)
        step = inverse @ (inputs @ residuals)
        if not np.abs(step).max() < 1e6:
            break
        coefficients = coefficients + step
        if np.abs(step).max() < 1e-3:  # what remains is about the square of this
            influence = inverse[1] @ inputs * residuals
            return Estimate(float(coefficients[1]), influence - influence.mean())
    return None
