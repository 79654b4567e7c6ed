"""Any table, described by the config's `schema`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tasks.table.change import Change
from tasks.table.dealing import Deal
from tff_health.data.patients import Layout, Patients
from tff_health.data.tables.account import Account
from tff_health.data.tables.assembly import first_rows, patient_numbers, to_patients
from tff_health.data.tables.conventions import likely_follow_up
from tff_health.data.tables.reading import Data, name_of, read_table
from tff_health.data.tables.schema import Schema
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.outcomes import Classes, Continuous, Outcome, TimeToEvent
from tff_health.strict import Strict


class Options(Strict):
    change: Change | None = None  # in place of a label column
    deal: Deal | None = None  # in place of the table's own sites
    only_sites: tuple[str, ...] | None = None  # leaves out the rows of all others


class TableTask(Task):
    def __init__(self, options: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
        self.options = Options.parse(options, under="options")
        self.schema = Schema.parse(schema, under="schema")
        if problem := self._schema_problem():
            raise UserError(f"config: schema: {problem}")
        if self.options.change:
            self.options.change.check(self.schema)
        visits = self.schema.max_visits or self.schema.wide_visits
        self.layout = Layout(self.schema.features, self._outcome(), visits)

    def _schema_problem(self) -> str | None:
        schema, change, deal = self.schema, self.options.change, self.options.deal
        per_visit = any(feature.per_visit for feature in schema.features.values())
        if not schema.features:
            return "list the `features`. `tff-health schema FILE` drafts them."
        if bool(schema.label) == bool(change):
            return "name the `label` column or give `options.change`, but not both."
        if schema.follow_up and change:
            return "`follow_up` goes with a `label` that marks the event, not with `options.change`."
        is_continuous = schema.label_range or (change and not change.cuts and not schema.classes)
        if len(schema.classes) < 2 and not (is_continuous or schema.follow_up):
            return "list at least two `classes`, or give `label_range`, or `follow_up` and `horizons`."
        if deal and deal.alpha and not schema.classes:
            return "`options.deal.alpha` skews the sites by class, so it needs `classes`."
        if per_visit and not schema.time_column:
            return "a per-visit feature needs `time` or, in a wide file, `columns`."
        if schema.max_visits and not per_visit:
            return "with `max_visits`, mark at least one feature `per_visit: true`."
        if per_visit and not (schema.max_visits or schema.wide_visits):
            return "with `time`, give `max_visits`: how many of each patient's visits the model sees."
        return None

    def _outcome(self) -> Outcome:
        schema, change = self.schema, self.options.change
        if schema.follow_up:
            return TimeToEvent(schema.horizons)
        if schema.classes:
            return Classes(schema.classes)
        return Continuous(*(change.bounds(schema) if change else schema.label_range or ()))

    def public_roster(self, path: Data | None) -> tuple[str, ...] | None:
        if self.options.deal:
            return self.options.deal.roster
        return tuple(sorted(self.options.only_sites or ())) or super().public_roster(path)

    def read(self, path: Data, *, training: bool = True) -> pd.DataFrame:
        change, deal, source = self.options.change, self.options.deal, name_of(path)
        schema = change.extended(self.schema, training=training) if change else self.schema
        if not training:
            return read_table(path, schema, training=False)
        table = read_table(path, schema, only_sites=self.options.only_sites or ())
        account = Account.of(table)
        if schema.site_column not in table and (self.options.only_sites or not deal):
            raise UserError(
                f"{source}: which site is each patient at? Name the column as `schema.site`, "
                "give a folder with a file per site, or simulate sites with `options.deal.sites`."
            )
        if (
            deal
            and source.lower().endswith(".zip")
            and len(account.files) > 1
            and not (schema.id or schema.member)
        ):
            raise UserError(
                f"{account.files[0]} and {account.files[1]} both have the columns, and may hold the same "
                "patients. Name one as `schema.member`, or give `member: '*'` for all."
            )
        if change and schema.label_range:
            change.check_bounds(table, schema, source)
        if len(schema.classes) == 2 and schema.label:
            names = [name for name in account.header if name != schema.time]
            if follow_up := likely_follow_up(names, schema.label):
                account.caveats.append(
                    f"'{follow_up}' looks like a follow-up time, but '{schema.label}' is trained as two "
                    "classes. That counts a patient who left early as free of the event. If follow-up "
                    "differs, give `schema.follow_up` and `horizons` in place of `classes`."
                )
        return table

    def patients(self, table: pd.DataFrame, *, roster: Sequence[str] | None = None) -> Patients:
        change, deal = self.options.change, self.options.deal
        if deal and roster is not None and tuple(roster) != deal.roster:
            raise UserError("config: `options.deal` makes its own sites, so leave out `sites`.")
        patients = to_patients(
            table,
            self.schema,
            self.layout,
            labels=self._labels(table),
            roster=None if deal else roster,
            seen=change.seen(table, self.schema) if change else None,
        )
        return self.dealt(patients)

    def dealt(self, patients: Patients) -> Patients:
        deal = self.options.deal
        return deal.apply(patients, len(self.layout.classes)) if deal else patients

    def _labels(self, table: pd.DataFrame) -> np.ndarray | None:
        schema = self.schema
        if self.options.change:
            return self.options.change.labels(table, schema)
        first = first_rows(patient_numbers(table, schema))
        if schema.label_range:
            return table[schema.label].to_numpy()[first]
        codes = table[schema.label].cat.codes.to_numpy()[first]  # an empty cell has the code of UNLABELLED
        if not schema.follow_up:
            return codes
        times = table[schema.follow_up].to_numpy()[first] - np.float32(schema.landmark or 0)
        # Whoever died or left before the landmark is not at risk there.
        return np.where(((times >= 0) & (codes >= 0))[:, None], np.column_stack([times, codes]), np.nan)

    def released_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A release names no site."""
        return {key: value for key, value in options.items() if key != "only_sites"}

    def caveats(self) -> list[str]:
        caveats = self.options.change.caveats() if self.options.change else []
        if self.schema.follow_up and self.schema.landmark:
            caveats.append(
                f"Risks count from the landmark at {self.schema.landmark:g}, "
                "and are for patients who were still followed then."
            )
        if self.options.deal:
            caveats.append(f"The sites are simulated: one table was dealt out to {self.options.deal.sites}.")
        return caveats
