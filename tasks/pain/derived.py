"""Engineered features. Each comes from one patient at that visit and earlier ones, never a later one."""

import numpy as np
import pandas as pd

from tasks.columns import number
from tasks.pain.columns import grouped

_AT_INTAKE = {
    "pain": {"baseline_vas": number("Pain at intake", "0 to 10", (0, 10))},
    "disability": {"baseline_odi": number("Disability at intake", "%", (0, 100), (0, 80))},
    "function": {"baseline_psfs": number("Function at intake", "0 to 10", (0, 10))},
    "psychology": {"baseline_burden": number("Psychological burden at intake", "points", (0, 48))},
}
_AT_EACH_VISIT = {
    "pain": {"pain_reduction_rate": number("Pain reduction rate", "VAS/visit", (-10, 10), (-2, 3))},
    "disability": {"odi_change": number("Disability since intake", "points", (-100, 100), (-40, 20))},
    "function": {"psfs_change": number("Function since intake", "points", (-10, 10), (-3, 7))},
    "treatment": {"adherence_ratio": number("Adherence so far", "share", (0, 1))},
    "psychology": {"psychological_burden": number("Psychological burden", "points", (0, 48))},
}
DERIVED = grouped(_AT_INTAKE, per_visit=False) | grouped(_AT_EACH_VISIT, per_visit=True)


def with_derived(visits: pd.DataFrame, patient: np.ndarray) -> pd.DataFrame:
    """`visits` and the columns of `DERIVED`. `patient` says whose each row is; rows are in time order."""
    visits = visits.assign(psychological_burden=visits["gad7"] + visits["phq9"])
    courses = visits.groupby(patient)
    measures = ["vas", "odi", "psfs", "psychological_burden", "exercises_prescribed"]
    intake = courses[measures].transform("first", skipna=False)
    elapsed = courses.cumcount().clip(lower=1)

    done = visits["exercises_done"]
    weekly = done.fillna(0).groupby(patient).cumsum() / done.notna().groupby(patient).cumsum()
    prescribed = intake["exercises_prescribed"]
    derived = {
        "baseline_vas": intake["vas"],
        "baseline_odi": intake["odi"],
        "baseline_psfs": intake["psfs"],
        "baseline_burden": intake["psychological_burden"],
        "pain_reduction_rate": (intake["vas"] - visits["vas"]) / elapsed,
        "odi_change": visits["odi"] - intake["odi"],
        "psfs_change": visits["psfs"] - intake["psfs"],
        "adherence_ratio": (weekly / prescribed.where(prescribed > 0)).clip(upper=1),
    }
    return visits.assign(**{name: values.astype(np.float32) for name, values in derived.items()})
