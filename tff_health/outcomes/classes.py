"""One of several classes."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tff_health.config.settings import Settings
from tff_health.outcomes import confusion, risks
from tff_health.outcomes.estimate import Estimate, average, mean_of, ratio
from tff_health.outcomes.outcome import Alert, LabelTotals, Link, Measured, Outcome, Score, refuse_threshold
from tff_health.outcomes.packing import Packing

_NOISED_BINS = 12  # more would each bring their own noise


class CrossEntropy(NamedTuple):
    weights: Any  # of the classes
    offset: Any  # added to the logits

    def each(self, logits: Any, labels: Any) -> Any:
        import tensorflow as tf

        weighted_labels = tf.one_hot(labels, logits.shape[-1]) * self.weights
        return -tf.reduce_sum(weighted_labels * tf.nn.log_softmax(logits + self.offset), -1)

    def extremes(self, logits: Any) -> Any:
        import tensorflow as tf

        residuals = tf.nn.softmax(logits + self.offset) - tf.eye(logits.shape[-1])[:, None]
        return residuals * tf.reshape(self.weights, [-1, 1, 1])


@dataclasses.dataclass(frozen=True)
class Classes(Outcome):
    """A label is an index into `names`, or -1 where there is none. Predictions are probabilities."""

    names: tuple[str, ...]
    rarest: int = dataclasses.field(default=-1, compare=False)  # set only for scoring
    kind = "classes"
    label_dtype = np.int32

    @property
    def outputs(self) -> int:
        return len(self.names)

    def is_known(self, labels: np.ndarray) -> np.ndarray:
        return labels >= 0

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def made_up_labels(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.integers(self.outputs, size=count, dtype=np.int32)

    def flipped(self, labels: np.ndarray) -> np.ndarray:
        return self.outputs - 1 - labels

    def counts(self, labels: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, np.bincount(labels, minlength=self.outputs).tolist(), strict=True))

    def events(self, labels: np.ndarray) -> int:
        return int((labels == self._positive).sum())

    def actual(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {"actual": np.array(self.names, object)[labels]}

    def summary(self, labels: np.ndarray) -> np.ndarray:
        return np.eye(self.outputs)[labels]

    def loss(self, totals: LabelTotals | None = None, settings: Settings | None = None) -> CrossEntropy:
        if totals is None or settings is None:
            return CrossEntropy(np.ones(self.outputs, np.float32), np.zeros(self.outputs, np.float32))
        counts = np.maximum(totals.totals, max(0.005 * totals.patients, 1))
        shares = counts / counts.sum()
        weights = shares**-settings.class_weighting
        weights /= weights @ shares
        offset = settings.logit_adjustment * np.log(shares * self.outputs)
        if settings.calibrated:  # so that logits of zero already give the shares
            offset += np.log(weights * shares)
        return CrossEntropy(weights.astype(np.float32), offset.astype(np.float32))

    def link(self, totals: LabelTotals, settings: Settings) -> Link:
        weights, offset = self.loss(totals, settings)
        # A class's weight multiplies the odds that training arrives at.
        undone = offset - np.log(weights) if settings.calibrated else np.zeros_like(offset)
        return Link("softmax", np.ones_like(offset), undone)

    def columns(self, predictions: np.ndarray, threshold: float | None = None) -> dict[str, np.ndarray]:
        if self.outputs != 2:
            refuse_threshold(threshold, f"one of {self.outputs}")
        chosen = predictions.argmax(1) if threshold is None else (predictions[:, 1] >= threshold).astype(int)
        probabilities = {f"p_{name}": column for name, column in zip(self.names, predictions.T, strict=True)}
        return {"predicted": np.array(self.names, object)[chosen], **probabilities}

    @property
    def targets(self) -> tuple[str, ...]:
        return self.names

    def explained(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.argmax(1)

    def guess(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=self.outputs) / len(labels)

    @property
    def scores(self) -> dict[str, Score]:
        two, positive = self.outputs == 2, f"'{self.names[self._positive]}'"
        whose = f"For {positive}." if two else "The mean over the classes, each against the rest."
        shown: dict[str, Any] = {"lead": True, "by_group": True}
        return {
            "macro_auc": Score(
                "AUC" if two else "Macro AUC",
                "higher",
                f"The chance that a patient of a class gets a higher risk than one outside it. {whose}",
                of_risks=True,
                chance=0.5,
                **shown,
            ),
            "accuracy": Score("Accuracy", "higher", "How often the likeliest class is right.", **shown),
            "weighted_f1": Score(
                "Weighted F1", "higher", "F1, weighted by each class's size.", lead=not two, by_group=True
            ),
            "log_loss": risks.LOG_LOSS,
            "brier": risks.BRIER._replace(
                meaning=f"{risks.BRIER.meaning} {whose if two else 'The sum over the classes.'}",
                bounds=(0, 1 if two else 2),
            ),
            "calibration_slope": risks.SLOPE._replace(meaning=f"{risks.SLOPE.meaning} {whose}"),
            "observed_over_expected": risks.OBSERVED_OVER_EXPECTED._replace(
                meaning=f"{risks.OBSERVED_OVER_EXPECTED.meaning} For {positive}."
            ),
            "calibration_error": Score(
                "Calibration error",
                "lower",
                "The mean gap between predicted and observed, in ten bins of equal size. "
                + (whose if two else "For the likeliest class."),
                of_risks=True,
            ),
            "kappa": Score("Cohen's kappa", "higher", "Accuracy beyond chance.", (-1, 1), by_group=True),
            "macro_f1": Score("Macro F1", "higher", "The mean of the classes' F1."),
            "sensitivity": Score("Sensitivity", "higher", f"Of the likeliest class. {whose}"),
            "specificity": Score("Specificity", "higher", f"Of the likeliest class. {whose}"),
        }

    def for_cohort(self, labels: np.ndarray) -> "Classes":
        counts = np.bincount(labels, minlength=self.outputs)
        rarest = int(np.where(counts > 0, counts, np.inf).argmin())
        return dataclasses.replace(self, rarest=rarest) if self.rarest < 0 else self

    def losses(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return risks.surprise(predictions[np.arange(len(labels)), labels])

    def closeness(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The log-odds of the true class, which do not saturate as the loss does."""
        members = self.summary(labels)
        true, others = (np.log((side * predictions).sum(1) + 1e-30) for side in (members, 1 - members))
        return true - others

    def measure(self, labels: np.ndarray, predictions: np.ndarray) -> Measured:
        chosen, members = predictions.argmax(1), self._members(labels, predictions)
        counts = confusion.confusion(labels, chosen, self.outputs)
        each_class = {
            "auc": self._each_class(risks.auc, members),
            "calibration_slope": self._each_class(risks.calibration_slope, members),
            "observed_over_expected": [mean_of(member).over(mean_of(risk)) for member, risk in members],
        }
        happened, risk = members[1] if self.outputs == 2 else (chosen == labels, predictions.max(1))
        gaps = [abs((happened[rows] - risk[rows]).sum()) for rows in risks.equal_bins(risk)]
        scores = confusion.estimates(labels, chosen, counts) | {
            "macro_auc": average(each_class["auc"]),
            "log_loss": mean_of(self.losses(labels, predictions)),
            "brier": mean_of(self._squared_errors(labels, predictions)),
            "calibration_slope": average(each_class["calibration_slope"]),
            "observed_over_expected": each_class["observed_over_expected"][self._positive],
            "calibration_error": Estimate.without_variance(sum(gaps) / len(labels), len(labels)),
        }
        values = {key: [each.value for each in estimates] for key, estimates in each_class.items()}
        return Measured(scores, self._details(counts, values))

    def figures(self, labels: np.ndarray, predictions: np.ndarray, thresholds: list[float]) -> dict[str, Any]:
        members = dict(zip(self.names, self._members(labels, predictions), strict=True))
        members = {name: members[name] for name in self.names[self._shown]}
        rocs = {name: risks.roc(*each) for name, each in members.items() if 0 < each[0].sum() < len(labels)}
        figures: dict[str, Any] = {
            "calibration": {name: risks.calibration_of_risks(*each) for name, each in members.items()}
        }
        if rocs:
            figures |= {"roc": np.mean(list(rocs.values()), 0).round(5), "roc_by_class": rocs}
        if self.outputs == 2:
            figures["thresholds"] = risks.at_thresholds(*members[self.names[1]], thresholds)
            figures["decision_curve"] = risks.decision_curve(*members[self.names[1]])
        return figures

    def alerts(self, labels: np.ndarray, predictions: np.ndarray, subject: str) -> list[Alert]:
        alerts = []
        for index in np.setdiff1d(labels, predictions.argmax(1)):
            name, observed, expected = self.names[index], (labels == index).sum(), predictions[:, index].sum()
            totals = f"expect {expected:,.0f} such test patients, where there are {observed:,}"
            # Off by more than a quarter, and by more than chance explains.
            serious = not abs(observed - expected) <= max(0.25 * expected, 3 * np.sqrt(expected + 1))
            text = (
                f"{subject} never predicts '{name}', and its risks {totals}."
                if serious
                else f"{subject} never predicts '{name}' as the likeliest class, which is usual for a rare "
                f"outcome. Its risks {totals}, so act on `p_{name}` and not on `predicted`."
            )
            alerts.append(Alert("never-predicts", bool(serious), text))
        return alerts

    def held_out(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        members, chosen = self.summary(labels), self.summary(predictions.argmax(1))
        sides = np.stack([members, 1 - members], -1)[:, self._shown]
        bins = sides[..., None] * risks.risk_bins(predictions[:, self._shown], _NOISED_BINS)[:, :, None]
        parts = {
            "confusion": members[:, :, None] * chosen[:, None],
            "bins": bins / np.sqrt(bins.shape[1]),
            "expected": predictions,
            "log_loss": np.minimum(self.losses(labels, predictions) / risks.MOST_NOISED_LOSS, 1),
            "brier": self._squared_errors(labels, predictions) / self.scores["brier"].bounds[1],
        }
        return self._packing.pack(parts)

    def held_out_scores(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        parts = self._packing.unpack(totals)
        margins = confusion.Margins.of(parts["confusion"])
        members, others = np.moveaxis(parts["bins"], 2, 0)
        patients, pairs = margins.actual.sum(-1), members.sum(-1).clip(0) * others.sum(-1)
        return margins.scores() | {
            "patients": patients,
            "macro_auc": ratio(risks.concordant_pairs(members, others), pairs).mean(-1),
            "log_loss": ratio(parts["log_loss"] * risks.MOST_NOISED_LOSS, patients),
            "brier": ratio(parts["brier"] * self.scores["brier"].bounds[1], patients),
            "observed_over_expected": ratio(margins.actual, parts["expected"])[:, self._positive],
        }

    def for_held_out(self, total: np.ndarray) -> "Classes":
        counts = self.held_out_details(total)["confusion"].sum(1)
        return dataclasses.replace(self, rarest=int(counts.argmin()))

    def held_out_details(self, total: np.ndarray) -> dict[str, Any]:
        return {"confusion": self._packing.unpack(total[None])["confusion"][0]}

    def describe(self, totals: LabelTotals) -> list[tuple[str, float, float]]:
        counts = totals.totals.clip(0).tolist()
        return [(name, count, totals.stddev) for name, count in zip(self.names, counts, strict=True)]

    def sentence(self, quote: Callable[[str], str]) -> str:
        return f"The probability of each of {', '.join(map(quote, self.names))}."

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "classes": list(self.names)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Classes":
        return cls(tuple(saved["classes"]))

    @property
    def _positive(self) -> int:
        """The class whose patients count as events."""
        return 1 if self.outputs == 2 else self.rarest % self.outputs

    @property
    def _shown(self) -> slice:
        """Of two classes, the first only mirrors the second."""
        return slice(1, None) if self.outputs == 2 else slice(None)

    @property
    def _packing(self) -> Packing:
        return Packing(
            confusion=(0.35, (self.outputs, self.outputs)),
            bins=(0.4, (len(self.names[self._shown]), 2, _NOISED_BINS)),
            expected=(0.1, (self.outputs,)),
            log_loss=(0.1, ()),
            brier=(0.05, ()),
        )

    def _members(self, labels: np.ndarray, predictions: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class, who is in it and their risk of it."""
        return [(labels == index, each.astype(np.float64)) for index, each in enumerate(predictions.T)]

    def _each_class(
        self, score: Callable[..., Estimate], members: list[tuple[np.ndarray, np.ndarray]]
    ) -> list[Estimate]:
        return [score(*members[1])] * 2 if self.outputs == 2 else [score(*each) for each in members]

    def _squared_errors(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return ((self.summary(labels) - predictions)[:, self._shown] ** 2).sum(1)

    def _details(self, counts: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        values = {"patients": counts.sum(1)} | confusion.Margins.of(counts).per_class() | values
        per_class = {name: {key: values[key][at] for key in values} for at, name in enumerate(self.names)}
        return {"per_class": per_class, "confusion": counts}
