"""One row's scores over its folds and seeds, and its differences from another row."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tff_health.data.splits import EVERYONE
from tff_health.evaluation.groups import Grouping
from tff_health.evaluation.uncertainty import Cells, Estimates, wilcoxon
from tff_health.outcomes import Outcome
from tff_health.outcomes.estimate import Estimate, defined_mean, ratio
from tff_health.outcomes.risks import FEWEST_EVENTS

_MOST_MODELS_IN_A_GROUP = 24
_FEWEST_FOR_AN_INTERVAL = 10


class Predictions(NamedTuple):
    rows: np.ndarray  # of the cohort's patients
    predictions: np.ndarray


# For each (seed, fold), the predictions of its model. Where several models each predict the whole fold, as
# other sites' own models do, their scores are averaged.
Tested = Mapping[tuple[int, str], Sequence[Predictions]]


class Scored:
    """A seed's folds are pooled before they are scored, and the seeds' scores are then averaged.

    Args:
        outcome: what is predicted.
        labels: those of the whole cohort.
        tested: the predictions.
        private: the training adds noise, so that one training says too little for an interval.
        fixed: the model or rule is a given, so that only the patients vary.
    """

    def __init__(
        self,
        outcome: Outcome,
        labels: np.ndarray,
        tested: Tested,
        *,
        private: bool = False,
        fixed: bool = False,
    ) -> None:
        self.outcome, self.labels = outcome.for_cohort(labels), labels
        self.private, self.fixed = private, fixed
        self.tested = {key: tested[key] for key in sorted(tested) if len(tested[key][0].rows)}
        parts = [each for models in self.tested.values() for each in models]
        self._rows, self._predictions = map(np.concatenate, zip(*parts, strict=True))
        origins = [
            (seed, training, model)
            for training, ((seed, _), models) in enumerate(self.tested.items())
            for model in range(len(models))
        ]
        sizes = [len(each.rows) for each in parts]
        self._seeds, self._trainings, self._models = np.repeat(origins, sizes, axis=0).T
        self._first_seed = (self._seeds == self._seeds[0]) & (self._models == 0)

    @classmethod
    def once(cls, outcome: Outcome, labels: np.ndarray, predictions: np.ndarray) -> "Scored":
        """A given model, on all of these patients."""
        tested = {(0, EVERYONE): [Predictions(np.arange(len(labels)), predictions)]}
        return cls(outcome, labels, tested, fixed=True)

    def with_fixed(self, predictions: np.ndarray) -> "Scored":
        """Predictions for the whole cohort, which no training made, on the same test patients."""
        tested = {key: [Predictions(rows, predictions[rows])] for key, [(rows, _), *_] in self.tested.items()}
        return Scored(self.outcome, self.labels, tested, fixed=True)

    @property
    def estimates(self) -> Estimates:
        return self._whole[0]

    @property
    def values(self) -> dict[str, float]:
        return self.estimates.by_key()

    @property
    def first_seed(self) -> Predictions:
        """Each test patient once, from whichever fold held them out."""
        return Predictions(self._rows[self._first_seed], self._predictions[self._first_seed])

    @property
    def first_seed_estimates(self) -> Estimates:
        if self._first_seed.all():
            return self.estimates
        return self._within(np.flatnonzero(self._first_seed), list(self.outcome.scores))

    @functools.cached_property
    def by_trial(self) -> dict[str, np.ndarray]:
        if len(self.tested) == 1:
            return {key: np.array([value]) for key, value in self.values.items()}
        trials = [self._within(places, list(self.outcome.scores)) for places in _places(self._trainings)]
        return dict(zip(self.outcome.scores, np.array([each.values for each in trials]).T, strict=True))

    def summary(self) -> dict[str, Any]:
        estimates, details = self._whole
        return {
            **self.values,
            "sd": {key: _deviation(values) for key, values in self.by_trial.items()},
            "interval": self._intervals(estimates),
            "interval_covers": self._covers(estimates),
            "trainings": len(self.tested),
            "trials": [
                {"seed": seed, "fold": fold, **{key: values[at] for key, values in self.by_trial.items()}}
                for at, (seed, fold) in enumerate(self.tested)
            ],
            **details,
        }

    def by_group(self, grouping: Grouping) -> dict[str, dict[str, Any]]:
        """For each group that has test patients, over all folds and seeds pooled."""
        groups = {}
        for name, places in self._groups(grouping).items():
            estimates, size = self._within(places, self._group_keys), self._size(places)
            intervals = self._intervals(estimates) if _is_enough(**size) else dict.fromkeys(estimates.keys)
            groups[name] = size | estimates.by_key() | {"interval": intervals}
        return groups

    def shares_splits(self, other: "Scored") -> bool:
        return self.tested.keys() == other.tested.keys() and all(
            np.array_equal(np.sort(models[0].rows), np.sort(other.tested[key][0].rows))
            for key, models in self.tested.items()
        )

    def against(self, other: "Scored") -> dict[str, dict[str, Any]]:
        """Paired differences, this less `other`. `p` is not corrected for the number of comparisons."""
        if not self.shares_splits(other):
            raise ValueError("only rows that were tested on the same splits can be paired")
        differences = self._differences(other, self.estimates - other.estimates)
        return {
            key: each | _ranked(self.by_trial[key] - other.by_trial[key]) for key, each in differences.items()
        }

    def against_by_group(self, other: "Scored", grouping: Grouping) -> dict[str, dict[str, Any]]:
        groups, theirs, keys = {}, other._groups(grouping), self._group_keys
        for name, places in self._groups(grouping).items():
            size, differences = (
                self._size(places),
                self._within(places, keys) - other._within(theirs[name], keys),
            )
            groups[name] = size | {"scores": self._differences(other, differences, _is_enough(**size))}
        return groups

    @functools.cached_property
    def _whole(self) -> tuple[Estimates, dict[str, Any]]:
        passes = _places(self._seeds * (self._models.max() + 1) + self._models)
        estimates, details = self._averaged(passes, list(self.outcome.scores))
        return estimates, _mean_of_each(details)

    @functools.cached_property
    def _group_keys(self) -> list[str]:
        return [key for key, score in self.outcome.scores.items() if score.by_group]

    def _groups(self, grouping: Grouping) -> dict[str, np.ndarray]:
        groups = grouping.groups[self._rows]
        return {grouping.names[groups[places[0]]]: places for places in _places(groups)}

    def _size(self, places: np.ndarray) -> dict[str, Any]:
        rows = np.unique(self._rows[places])
        return {"patients": len(rows), "events": self.outcome.events(self.labels[rows])}

    def _within(self, places: np.ndarray, keys: list[str]) -> Estimates:
        by_model = _places(self._models[places])
        by_model = by_model[:: math.ceil(len(by_model) / _MOST_MODELS_IN_A_GROUP)]
        return self._averaged([places[each] for each in by_model], keys)[0]

    def _averaged(self, passes: list[np.ndarray], keys: list[str]) -> tuple[Estimates, list[dict[str, Any]]]:
        """Each pass is some places among the predictions, which are scored together."""
        places = np.concatenate(passes)
        cells, cell_of = Cells.of(self._trainings[places], self._rows[places])
        ends = np.cumsum([len(each) for each in passes])
        details = []

        def measure(own: np.ndarray) -> dict[str, Estimate]:
            measured = self.outcome.measure(self.labels[self._rows[own]], self._predictions[own])
            details.append(measured.details)
            return measured.scores

        scored = zip(np.split(cell_of, ends[:-1]), map(measure, passes), strict=True)
        return Estimates.mean_of(keys, cells, scored), details

    def _covers(self, estimates: Estimates) -> str | None:
        if estimates.trainings > 1 and not self.fixed:
            return "patients and trainings"
        return None if self.private and not self.fixed else "patients"

    def _intervals(self, estimates: Estimates) -> dict[str, list[float] | None]:
        if not self._covers(estimates):
            return dict.fromkeys(estimates.keys)
        return estimates.intervals(self.outcome.scores, fixed=self.fixed)

    def _differences(self, other: "Scored", differences: Estimates, enough: bool = True) -> dict[str, Any]:
        fixed = self.fixed and other.fixed
        testable = enough and (fixed or differences.trainings > 1)
        intervals = differences.intervals(None, fixed=fixed) if testable else {}
        p_values = differences.p_values(fixed=fixed) if testable else {}
        return {
            key: {"difference": value, "interval": intervals.get(key), "p": p_values.get(key, np.nan)}
            for key, value in differences.by_key().items()
        }


def validation_scores(outcome: Outcome, labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """The mean loss and the main scores, as far as they are defined."""
    if not len(labels):
        return {}
    outcome = outcome.for_cohort(labels)
    measured = outcome.measure(labels, predictions).scores
    values = {
        key: measured[key].value for key, score in outcome.scores.items() if score.lead or score.by_group
    }
    values["loss"] = outcome.losses(labels, predictions).mean()
    return {key: float(value) for key, value in values.items() if np.isfinite(value)}


def _is_enough(patients: int, events: int | None) -> bool:
    return patients >= _FEWEST_FOR_AN_INTERVAL and (events is None or events >= FEWEST_EVENTS)


def _places(numbers: np.ndarray) -> list[np.ndarray]:
    """Where each distinct number stands, by rising number."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _mean_of_each(nested: Sequence[Any]) -> Any:
    if isinstance(nested[0], Mapping):
        return {key: _mean_of_each([each[key] for each in nested]) for key in nested[0]}
    return defined_mean(np.array(nested, np.float64))


def _deviation(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


def _ranked(pairs: np.ndarray) -> dict[str, Any]:
    """What the papers report. It takes the trials to be independent, so no conclusion rests on it."""
    pairs = pairs[~np.isnan(pairs)]
    if len(pairs) < 2:
        return {}
    return {
        "wilcoxon_p": wilcoxon(pairs),
        "wilcoxon_smallest_p": 2.0 ** (1 - len(pairs)),
        "cohens_d": ratio(pairs.mean(), _deviation(pairs)),
    }
