"""What the pain paper's tables and figures need from the patients."""

from typing import Any

import numpy as np
import pandas as pd

from tasks.pain.columns import CLASSES
from tasks.pain.rule import SIGNIFICANT
from tff_health.data.cohort import Cohort
from tff_health.evaluation.scoring import Predictions

_MEASURES = ("vas", "odi", "sf36_physical", "walk_m", "grip_kg", "burden")


def findings(cohort: Cohort, predictions: Predictions) -> dict[str, Any]:
    """They describe the labelled patients, so they need no predictions."""
    patients, schema, layout = cohort.patients, cohort.task.schema, cohort.task.layout
    visits = cohort.table.dropna(subset=schema.time).sort_values(schema.time)
    visits = visits.assign(burden=visits["gad7"] + visits["phq9"])
    visits = visits.set_index(visits[schema.id].astype(str))[list(_MEASURES)].astype(float)
    first, last = (visits[~visits.index.duplicated(keep)].loc[patients.ids] for keep in ("first", "last"))
    # A change is only known for a patient who was measured both times.
    first, last = first.where(last.notna()), last.where(first.notna())

    def means(rows: np.ndarray | slice) -> dict[str, list[float]]:
        return {name: [first[name][rows].mean(), last[name][rows].mean()] for name in _MEASURES}

    treatments = pd.Series(patients.static[:, list(layout.static).index("treatment")])
    improved = pd.Series(patients.labels == SIGNIFICANT).groupby(treatments).mean()
    names = layout.features["treatment"].categories or ()
    return {
        "before_and_after": means(slice(None)),
        "classes": {
            name: {"patients": (patients.labels == at).sum(), **means(patients.labels == at)}
            for at, name in enumerate(CLASSES)
        },
        "clinics": {
            patients.roster[site]: np.bincount(
                patients.labels[patients.sites == site], minlength=len(CLASSES)
            )
            for site in np.unique(patients.sites)
        },
        "significant_by_treatment": {names[int(code)]: share for code, share in improved.items()},
    }
