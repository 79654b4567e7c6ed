"""Obesity risk in four classes, after Rajeswari, Janarthanam and Shanthakumar. See docs/cohorts.md."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tasks.obesity import nfhs5, nhanes, synthetic
from tasks.obesity.columns import BLOOD_TESTS, CLASSES, SCHEMA, customised
from tasks.obesity.derived import DERIVED, PARTS, bmi, contradictions, with_derived
from tasks.obesity.options import Options
from tasks.obesity.sites import plan_sites
from tff_health.audit.terms import NHANES_TERMS
from tff_health.data.patients import UNLABELLED, Layout, Patients
from tff_health.data.tables.account import Account
from tff_health.data.tables.assembly import to_patients
from tff_health.data.tables.checking import check_table
from tff_health.data.tables.impossible import Impossible
from tff_health.data.tables.reading import Data, name_of, read_table
from tff_health.data.tables.schema import Schema
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.outcomes import Classes

_SURVEYS = {"nhanes": "the folder of one cycle's files", "nfhs5": "the women's recode"}


class ObesityTask(Task):
    def __init__(self, options: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
        self.options = Options.parse(options, under="options")
        self.rule = self.options.label_rule()
        self._is_nfhs5 = self.options.source == "nfhs5"
        self.schema = customised(nfhs5.NFHS5_SCHEMA if self._is_nfhs5 else SCHEMA, schema)

        features = self.schema.features | DERIVED
        unused = {name for name in features if self.options.screening and features[name].group == BLOOD_TESTS}
        if self._is_nfhs5:
            # Few women had fasted, so non-fasting glucose takes the place of the index that needs fasting.
            unused |= {"tyg_index"} if self.options.fill_absent else {*nfhs5.ABSENT, *nfhs5.LIPID_INDICES}
        self.layout = Layout(
            {name: features[name] for name in features if name not in unused}, Classes(CLASSES)
        )

    def site_sizes(self) -> dict[str, int]:
        """The synthetic cohort's sites, without generating it."""
        return {} if self._is_nfhs5 else self._synthetic_sites()["size"].to_dict()

    def synthesize(self) -> pd.DataFrame:
        if files := _SURVEYS.get(self.options.source):
            raise UserError(
                f"`source: {self.options.source}` has no synthetic cohort: name {files} with --data"
            )
        table = synthetic.synthesize(self._synthetic_sites(), self.options.seed)
        return self._with_users_names(table)

    def public_roster(self, path: Data | None) -> tuple[str, ...] | None:
        return nhanes.published_strata(path) if nhanes.is_nhanes(path) else super().public_roster(path)

    def read(self, path: Data, *, training: bool = True) -> pd.DataFrame:
        schema = self.schema if training else self._schema_for_prediction()
        account = Account()
        if self._is_nfhs5:
            survey = nfhs5.read_nfhs5(path, self.options.state, account)
        elif nhanes.is_nhanes(path):
            survey = nhanes.read_nhanes(path, account)
        else:
            return read_table(path, schema, training=training, contradictions=self._contradictions)
        table = check_table(
            self._with_users_names(survey),
            schema,
            source=name_of(path),
            training=training,
            contradictions=self._contradictions,
            account=account,
        )
        if not self._is_nfhs5:
            account.caveats += self._unlabelled_overweight(table)
        return nfhs5.fill_absent(table, table[schema.id]) if self.options.fill_absent else table

    def patients(self, table: pd.DataFrame, *, roster: Sequence[str] | None = None) -> Patients:
        labels = self.rule.classify(table)
        return to_patients(with_derived(table), self.schema, self.layout, labels=labels, roster=roster)

    def extra_predictions(self, table: pd.DataFrame) -> dict[str, Any]:
        labels = self.rule.classify(table)
        return {"rule_class": np.where(labels == UNLABELLED, "", np.take(CLASSES, labels))}

    def forbids_attacks(self, path: Path) -> str | None:
        return NHANES_TERMS if nhanes.is_nhanes(path) else None

    def caveats(self) -> list[str]:
        caveats = []
        if not self.options.screening:
            caveats.append(
                "The label is a rule applied to the model's own inputs, so that rule itself scores 100%. "
                "The scores say how well the rule was learnt, not how well illness is foreseen."
            )
        if self.options.fill_absent:
            caveats.append(
                f"These columns are synthetic, since NFHS-5 lacks them: {', '.join(nfhs5.ABSENT)}."
                + (" The label counts the synthetic lipids." if self.rule.lipids else "")
            )
        elif not self.rule.lipids:
            caveats.append(
                "The label counts waist, blood pressure and glucose but no lipids, "
                "so its classes are not comparable with those from all five criteria."
            )
        return caveats

    def _synthetic_sites(self) -> pd.DataFrame:
        return plan_sites(self.options.patients, self.options.sites)

    def _with_users_names(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(
            columns={SCHEMA.id: self.schema.id, SCHEMA.site: self.schema.site_column}, copy=False
        )

    def _schema_for_prediction(self) -> Schema:
        """Columns that only the label needs, such as the blood tests when screening, may be absent."""
        unused = {
            name: {"optional": True} for name in self.schema.features if name not in self.layout.features
        }
        return customised(self.schema, {"features": unused})

    def _contradictions(self, table: pd.DataFrame) -> Iterator[Impossible]:
        """Indices that are impossible although their parts are not, as with swapped pressures."""

        def describe(name: str, values: np.ndarray, row: int) -> str:
            patient, unit = table[self.schema.id].iloc[row], DERIVED[name].unit
            return f"patient '{patient}' has an impossible {name} of {values[row]:.4g} {unit}"

        for name, wrong in contradictions(table).items():
            if wrong.any():
                what = partial(describe, name, with_derived(table)[name].to_numpy())
                hint = "Check for swapped columns or a wrong unit."
                yield Impossible(name, PARTS[name], np.flatnonzero(wrong), what, hint)

    def _unlabelled_overweight(self, table: pd.DataFrame) -> list[str]:
        overweight = bmi(table).between(self.rule.overweight_bmi, self.rule.obese_bmi, inclusive="left")
        unlabelled = self.rule.classify(table[overweight]) == UNLABELLED
        if not unlabelled.any():
            return []
        return [
            f"The rule leaves {unlabelled.mean():.0%} of the overweight adults unlabelled, mostly "
            "for want of fasting tests. The scores describe those whose class the measurements settle."
        ]
