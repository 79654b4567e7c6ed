"""The synthetic cohort, as clinics would record it: courses of unequal length, with empty cells."""

import numpy as np
import pandas as pd

from tasks.pain import recovery
from tasks.pain.clinics import CLINICS, Clinic
from tasks.pain.columns import MAX_VISITS, SCHEMA
from tasks.pain.rule import INSTRUMENTS
from tff_health.data.tables.batches import TEXT

_SHORTEST_COURSE = 7
_NEVER_MISSING = ("age", "sex", "condition", "treatment", "sessions_per_week", "exercises_prescribed")


def synthesize(sizes: dict[str, int], seed: int) -> pd.DataFrame:
    """A checked table with a row per visit, for clinics of these `sizes`."""
    rngs = np.random.default_rng(seed).spawn(len(sizes))
    clinics = [
        _records(CLINICS[name], size, rng) for (name, size), rng in zip(sizes.items(), rngs, strict=True)
    ]
    table = pd.concat(clinics, ignore_index=True)
    patient = np.cumsum(table["visit"] == 1)
    site = np.repeat(list(sizes), [len(clinic) for clinic in clinics])
    table.insert(0, "patient_id", patient.map("P{:05}".format).astype(TEXT))
    table.insert(1, "site", pd.Categorical(site))
    return table


def _records(clinic: Clinic, patients: int, rng: np.random.Generator) -> pd.DataFrame:
    intake, visits = recovery.simulate(clinic, patients, rng)
    lengths = rng.integers(_SHORTEST_COURSE, MAX_VISITS, patients, endpoint=True)
    patient, visit = np.nonzero(np.arange(MAX_VISITS) < lengths[:, None])
    first_or_last = (visit == 0) | (visit == lengths[patient] - 1)

    columns = {"visit": visit + 1.0}
    for name, feature in SCHEMA.features.items():
        if feature.per_visit:
            values, empty = visits[name][patient, visit], rng.random(len(visit)) < clinic.missing
            empty &= ~(first_or_last & (name in INSTRUMENTS))  # always taken at intake and at discharge
        else:
            values, empty = intake[name][patient], (rng.random(patients) < clinic.missing)[patient]
            empty &= name not in _NEVER_MISSING
        if feature.categories:
            columns[name] = pd.Categorical.from_codes(np.where(empty, -1, values), feature.categories)
        else:
            columns[name] = np.where(empty, np.nan, values).astype(np.float32)
    return pd.DataFrame(columns)
