"""The outcome of chronic pain rehabilitation in four classes, after Chanda et al. See docs/cohorts.md."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pydantic

from tasks.pain import synthetic
from tasks.pain.clinics import clinic_sizes
from tasks.pain.columns import CLASSES, MAX_VISITS, SCHEMA, customised
from tasks.pain.derived import DERIVED, with_derived
from tasks.pain.rule import INSTRUMENTS, Rule
from tff_health.data.patients import UNLABELLED, Layout, Patients
from tff_health.data.tables.assembly import first_rows, patient_numbers, to_patients
from tff_health.data.tables.reading import Data, read_table
from tff_health.data.task import Rule as Baseline
from tff_health.data.task import Task
from tff_health.outcomes import Classes
from tff_health.strict import Strict

_EXTRAPOLATION = 1.35


class Options(Strict):
    visits: int = pydantic.Field(4, ge=1, le=MAX_VISITS)  # how many the model sees, or "all"
    rule: Rule = Rule()

    # The synthetic cohort.
    patients: int = pydantic.Field(5000, ge=10)
    seed: pydantic.NonNegativeInt = 0

    @pydantic.field_validator("visits", mode="before")
    @classmethod
    def _all_is_the_most(cls, visits: Any) -> Any:
        return MAX_VISITS if visits == "all" else visits


class PainTask(Task):
    def __init__(self, options: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
        self.options = Options.parse(options, under="options")
        self.schema = customised(schema)
        self.layout = Layout(self.schema.features | DERIVED, Classes(CLASSES), self.options.visits)
        self._sees_outcome = self.options.visits == MAX_VISITS

    def site_sizes(self) -> dict[str, int]:
        """The synthetic cohort's clinics, without generating it."""
        return clinic_sizes(self.options.patients)

    def synthesize(self) -> pd.DataFrame:
        names = {
            SCHEMA.id: self.schema.id,
            SCHEMA.site: self.schema.site_column,
            SCHEMA.time: self.schema.time,
        }
        return synthetic.synthesize(self.site_sizes(), self.options.seed).rename(columns=names)

    def read(self, path: Data, *, training: bool = True) -> pd.DataFrame:
        return read_table(path, self.schema, training=training)

    def patients(self, table: pd.DataFrame, *, roster: Sequence[str] | None = None) -> Patients:
        patient = patient_numbers(table, self.schema)
        order = np.lexsort((table[self.schema.time], patient))
        table, patient = table.iloc[order].reset_index(drop=True), patient[order]

        # Later visits give the label and are then dropped, so that no feature can see them.
        labels = self._labels(table, patient)
        early = table.groupby(patient).cumcount() < self.layout.visits
        features = with_derived(table[early], patient[early])
        return to_patients(features, self.schema, self.layout, labels=labels, roster=roster)

    def rules(self, patients: Patients) -> dict[str, Baseline]:
        if self._sees_outcome:
            return {}
        scores = patients.visits[..., [list(self.layout.per_visit).index(name) for name in INSTRUMENTS]]
        courses = [pd.DataFrame(course) for course in scores.transpose(2, 0, 1)]
        first = np.column_stack([course.bfill(axis=1).iloc[:, 0] for course in courses])
        last = np.column_stack([course.ffill(axis=1).iloc[:, -1] for course in courses])
        change = np.nan_to_num(_EXTRAPOLATION * (last - first))  # never measured counts as unchanged
        labels = self.options.rule.classify(
            pd.DataFrame(np.zeros_like(change), columns=INSTRUMENTS),
            pd.DataFrame(change, columns=INSTRUMENTS),
        )
        description = (
            f"The label's rule, applied to {_EXTRAPOLATION} times the change over the visible visits."
        )
        return {"extrapolated-change": Baseline(description, np.eye(len(CLASSES))[labels])}

    def caveats(self) -> list[str]:
        if not self._sees_outcome:
            return []
        return [
            "The model sees every visit, including the last one, which defines the label. "
            "Its scores say how well it recognises an outcome, not how well it predicts one."
        ]

    def _labels(self, table: pd.DataFrame, patient: np.ndarray) -> np.ndarray:
        """Rows are in time order. Those without a time come last, and do not count."""
        lengths = np.bincount(patient, table[self.schema.time].notna()).astype(int)
        first = first_rows(patient)
        last = first + np.maximum(lengths, 1) - 1
        labels = self.options.rule.classify(first=table.iloc[first], last=table.iloc[last])
        # An outcome needs a second visit, and a prediction needs one that the model has not seen.
        fewest = 2 if self._sees_outcome else self.layout.visits + 1
        return np.where(lengths >= fewest, labels, UNLABELLED)
