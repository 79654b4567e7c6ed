"""What a reader must be told before any table: that a model is of no use, or that its risks are wrong."""

from collections.abc import Mapping, Sequence

import numpy as np

from tff_health.evaluation.scoring import Scored
from tff_health.outcomes import Outcome
from tff_health.outcomes.estimate import mean_of
from tff_health.outcomes.outcome import Alert
from tff_health.outcomes.risks import Z

_WELL_CALIBRATED = (0.8, 1.25)


def alerts_of(scored: Scored, subject: str) -> list[Alert]:
    """From the first seed's models, since a release is trained with that seed."""
    (rows, predictions), outcome = scored.first_seed, scored.outcome
    labels = scored.labels[rows]
    guesses = np.broadcast_to(outcome.guess(scored.labels), predictions.shape)
    gain, influence = mean_of(outcome.losses(labels, guesses) - outcome.losses(labels, predictions))
    alerts = []
    if not gain > 0:
        text = f"{subject} is no better than guessing: one prediction for everyone has a loss as low."
        alerts.append(Alert("no-better-than-guessing", True, text))
    elif gain < Z * np.linalg.norm(influence):
        text = f"{subject} may be no better than guessing: {len(labels):,} test patients are too few to tell."
        alerts.append(Alert("no-better-than-guessing", True, text))
    alerts += outcome.alerts(labels, predictions, subject)
    own = scored.first_seed_estimates
    return alerts + miscalibration(outcome, own.by_key(), own.intervals(outcome.scores, fixed=True), subject)


def miscalibration(
    outcome: Outcome,
    values: Mapping[str, float],
    intervals: Mapping[str, Sequence[float] | None],
    subject: str,
) -> list[Alert]:
    """Only where a whole interval is well away from 1."""
    low, high = _WELL_CALIBRATED
    faults = [
        f"{score.title.lower()} is {values[key]:,.2f}"
        for key, score in outcome.scores.items()
        if score.better == "one" and (ends := intervals.get(key)) and (ends[1] < low or ends[0] > high)
    ]
    text = f"{subject} is not calibrated: its {' and its '.join(faults)}, where 1 is right."
    return [Alert("miscalibrated", True, text)] if faults else []
