"""The odds ratios of a logistic regression, in clinical units whatever its inputs' encoding."""

from typing import Any

import numpy as np
from scipy import linalg

from tff_health.data.patients import Patients
from tff_health.evaluation.explanation import flat
from tff_health.outcomes.risks import Z
from tff_health.report.features import category_names, column, commonest, described, recorded
from tff_health.report.probing import Probe
from tff_health.report.wording import significant

_MOST_PATIENTS = 20_000  # whose information stands for that of all
_MOST_COEFFICIENTS = 1500


def odds_ratios(probe: Probe, patients: Patients, training: np.ndarray) -> dict[str, Any] | None:
    """Of each class against the first, for each static feature, with Wald intervals."""
    sample = patients[np.random.default_rng(0).permutation(training)[:_MOST_PATIENTS]]
    inputs, classes = probe.encode(sample), probe.layout.classes
    design = _with_intercept(flat(inputs))
    if design.shape[1] * (len(classes) - 1) > _MOST_COEFFICIENTS:
        return None
    risks = np.asarray(probe.predict(inputs), np.float64)
    covariances = _covariances(design, risks[:, 1:]) * len(sample) / len(training)
    typical = sample[risks.min(1).argmax(keepdims=True)]  # whose log-odds are furthest from rounding

    contrasts = []
    for name in probe.layout.static:
        values, comparisons = _compared(probe, name, recorded(column(probe.layout, sample, name)))
        if not comparisons:
            continue
        changed = probe.inputs_with(typical, name, values)
        log_risks = np.log(np.asarray(probe.predict(changed), np.float64).clip(1e-38))
        log_odds, rows = log_risks[:, 1:] - log_risks[:, :1], _with_intercept(flat(changed))
        for comparison, change, step in zip(
            comparisons, log_odds[1:] - log_odds[0], rows[1:] - rows[0], strict=True
        ):
            errors = np.sqrt((covariances @ step @ step).clip(0))
            ratios = np.exp((change[:, None] + errors[:, None] * [0, -Z, Z]).clip(-50, 50))
            contrasts.append(
                described(probe.layout, name)
                | {"comparison": comparison, "ratios": dict(zip(classes[1:], ratios, strict=True))}
            )
    return {"reference": classes[0], "contrasts": contrasts}


def _compared(probe: Probe, name: str, known: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The reference value and the others, and what each of those others is called."""
    if len(np.unique(known)) < 2:
        return known, []
    if probe.layout.features[name].categories:
        first, *others = commonest(known)
        values = np.array([first, *sorted(others)])
        names = category_names(probe.layout, name, values)
    else:
        values = np.quantile(known, [0.25, 0.75], method="nearest")
        if values[0] == values[1]:
            values = np.array([known.min(), known.max()])
        names = [significant(each, 5) for each in values]
    return values, [f"{each} against {names[0]}" for each in names[1:]]


def _with_intercept(inputs: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(inputs)), inputs])


def _covariances(design: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """[classes, inputs, inputs]: the diagonal blocks of the inverse of Fisher's information."""
    classes, width = range(risks.shape[1]), design.shape[1]
    information = np.block(
        [[design.T * (risks[:, a] * ((a == b) - risks[:, b])) @ design for b in classes] for a in classes]
    )
    # One-hots add up to the intercept, so the matrix is singular. No contrast lies in that direction.
    inverse = linalg.pinvh(information, rtol=1e-10).reshape(len(classes), width, len(classes), width)
    return np.einsum("aiaj->aij", inverse)
