"""A coordinator's scores, from one noised sum over the sites' held-out patients."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from privacy.statistics import clipped_sum
from tff_health.evaluation import schema
from tff_health.evaluation.alerts import miscalibration
from tff_health.outcomes import Outcome
from tff_health.outcomes.outcome import Alert

_DRAWS = 1000
_CHUNK = 1024  # patients


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """`stddev` is that of the noise in each entry of a `total` over all sites."""

    outcome: Outcome

    @functools.cached_property
    def size(self) -> int:
        labels = self.outcome.made_up_labels(np.random.default_rng(0), 1)
        return self.outcome.held_out(labels, self.outcome.guess(labels)[None]).shape[1]

    def total(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """One site's part. One patient moves it by at most 1, whatever `predictions` holds."""
        total = np.zeros(self.size)
        for start in range(0, len(labels), _CHUNK):
            with np.errstate(all="ignore"):
                rows = self.outcome.held_out(labels[start:][:_CHUNK], predictions[start:][:_CHUNK])
                total += clipped_sum(rows)
        return total

    def patients(self, total: np.ndarray) -> float:
        return max(float(self.outcome.held_out_scores(total[None])["patients"][0]), 0)

    def scores(self, total: np.ndarray, stddev: float) -> dict[str, Any]:
        """The scores of a row of the results. One that the noise drowns is None.

        An interval shows how far the same noise, added once more, would move the score.
        """
        outcome, noise = (
            self.outcome.for_held_out(total),
            np.random.default_rng(0).normal(size=(_DRAWS, self.size)),
        )
        drawn = outcome.held_out_scores(np.vstack([total, total + stddev * noise]))
        values, intervals = dict.fromkeys(outcome.scores), dict.fromkeys(outcome.scores)
        for key, score in outcome.scores.items():
            if key not in drawn or np.isnan(drawn[key][0]) or np.isnan(drawn[key]).mean() > 0.01:
                continue
            value, ends = drawn[key][0], np.nanquantile(drawn[key][1:], [0.025, 0.975])
            is_possible = ends[0] <= score.bounds[1] and ends[1] >= score.bounds[0]
            if not stddev or (is_possible and np.ptp(ends) <= (score.widest or abs(value))):
                values[key] = float(np.clip(value, *score.bounds))
                intervals[key] = ends.clip(*score.bounds).tolist() if stddev else None
        covers = "noise" if stddev else None
        return values | {"interval": intervals, "interval_covers": covers} | outcome.held_out_details(total)

    def validation_scores(self, total: np.ndarray, stddev: float) -> dict[str, float]:
        row = self.scores(total, stddev)
        main = (key for key, score in self.outcome.scores.items() if score.lead or score.by_group)
        return {key: row[key] for key in main if row[key] is not None}

    def results(
        self, total: np.ndarray | None, stddev: float, name: str, about: Mapping[str, Any], **rest: Any
    ) -> dict[str, Any]:
        """The contents of results.json.

        Args:
            total: over the test patients, or None where the sites never completed it.
            stddev: of its noise.
            name: of the one row.
            about: the keys of `schema.Method` that are not scores.
            **rest: the keys `task`, `data`, `protocol` and `release`.
        """
        outcome = self.outcome if total is None else self.outcome.for_held_out(total)
        row = {} if total is None else self.scores(total, stddev)
        subject = "The release" if rest["release"] else f"The {name} model"
        note = (
            "Intervals cover the noise that was added to the scores, and not the choice of test patients or "
            "the training. A dash is a score that this noise drowns, or that a coordinator cannot compute."
        )
        return schema.checked(
            {
                **schema.described(outcome),
                "alerts": [each._asdict() for each in _alerts(outcome, row, subject)] if row else [],
                "notes": [note] if row and stddev else [],
                "noised": bool(stddev),
                "seeds": 1,
                "featured": name,
                "baseline": name,
                "methods": {name: row | dict(about)},
                **rest,
            }
        )


def _alerts(outcome: Outcome, row: Mapping[str, Any], subject: str) -> list[Alert]:
    intervals = {
        key: row["interval"][key] or [row[key]] * 2 for key in outcome.scores if row[key] is not None
    }
    alerts = []
    for key, score in outcome.scores.items():
        if key in intervals and score.chance is not None and (low := intervals[key][0]) <= score.chance:
            text = f"{subject} may be no better than guessing: its {score.title} may be as low as {low:.2f}."
            alerts.append(Alert("no-better-than-guessing", True, text))
    return alerts + miscalibration(outcome, row, intervals, subject)
