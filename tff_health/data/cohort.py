"""The patients of a run: read, checked and labelled, before anything is trained."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tff_health import plugins
from tff_health.config import Config
from tff_health.data.patients import Patients
from tff_health.data.tables.account import Account
from tff_health.data.tables.assembly import patient_numbers
from tff_health.data.tables.impossible import TOLERATED
from tff_health.data.tables.reading import Data, as_data, name_of
from tff_health.data.tables.rows import LOST, NOTE, UNCHOSEN
from tff_health.data.tables.summary import missing_values
from tff_health.data.task import Task
from tff_health.errors import UserError


@dataclasses.dataclass(frozen=True)
class Cohort:
    task: Task
    table: pd.DataFrame
    patients: Patients  # those with a label
    unlabelled: int
    source: str | None  # None for the synthetic cohort
    public_roster: tuple[str, ...] | None = None  # the patients' roster, unless it was read from the data

    @functools.cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.patients.roster).encode())
        for name, array in vars(self.patients).items():
            if name not in ("roster", "ids"):
                digest.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return digest.hexdigest()

    def public_sizes(self, config: Config) -> dict[str, int] | None:
        return public_sizes(config.model_copy(update={"data": self.source}), self.task)

    def describe(self) -> str:
        """What became of every row. The counts are exact, so they are for whoever holds the data."""
        account = Account.of(self.table)
        unlabelled = f" Left out for want of a label: {self.unlabelled:,} more." if self.unlabelled else ""
        origin = f"from {self.source}" if self.source else "synthetic"
        sites = "1 site" if len(self.patients.roster) == 1 else f"{len(self.patients.roster):,} sites"
        patients = f"{len(self.patients):,} patients ({origin}) at {sites}.{unlabelled}"
        return "\n".join([*(account.lines() if self.source else ()), patients, *account.caveats])

    def counts(self) -> dict[str, Any]:
        """The same for results.json, without any patient's values."""
        account, missing = Account.of(self.table), missing_values(self.patients, self.task.layout)
        return {
            "rows": account.rows,
            "left_out": dict(account.left_out),
            "skipped": account.skipped,
            "impossible": dict(account.impossible),
            "patients": len(self.patients),
            "unlabelled": self.unlabelled,
            "missing": {name: count / max(among, 1) for name, (count, among) in missing.items()},
        }

    def caveats(self) -> list[str]:
        """The task's, and those that follow from the data, which no release may carry."""
        return self.task.caveats() + Account.of(self.table).caveats


class NewPatients(NamedTuple):
    """Everyone in a table, for prediction."""

    table: pd.DataFrame
    patients: Patients
    notes: np.ndarray  # what was ignored of each patient, or ""
    lost: np.ndarray  # who lacks a required value, and so gets no prediction
    account: Account


def task_for(config: Config) -> Task:
    return plugins.call("task", config.task, plugins.TASKS, config.options, config.schema_)


def with_data(config: Config, data: pd.DataFrame | str | Path) -> tuple[Config, pd.DataFrame | None]:
    """The `config` and `table` for `load_cohort`. A path goes into the config, so that a run records it."""
    data = as_data(data)
    if isinstance(data, Path):
        return config.model_copy(update={"data": str(data)}), None
    return config, data


def load_cohort(config: Config, task: Task | None = None, table: pd.DataFrame | None = None) -> Cohort:
    """From `table` if it is given, else from the config's `data`, else the task's synthetic cohort."""
    task = task or task_for(config)
    data = Path(config.data) if table is None and config.data else table
    table = task.synthesize() if data is None else task.read(data)
    listed = tuple(config.sites) if config.sites else task.public_roster(data)
    roster = None if config.drafted_sites else listed
    cohort = _labelled(task, table, task.patients(table, roster=roster), data, roster)
    # One hospital of a deployment may well have seen a single class.
    if config.network is None or cohort.unlabelled > len(cohort.patients):
        _refuse_flag_or_blank(cohort)
    return cohort


def load_new_patients(task: Task, data: Data) -> NewPatients:
    table = task.read(data, training=False)
    patients, account = task.patients(table), Account.of(table)
    notes, lost = np.full(len(patients), "", object), np.zeros(len(patients), bool)
    if NOTE in table:  # a task's own reader need not take notes
        whose = patient_numbers(table, task.schema)
        lost[whose[table[LOST].to_numpy(bool)]] = True
        noted = pd.DataFrame({"patient": whose, "note": table[NOTE].to_numpy()})
        for patient, note in noted[noted["note"] != ""].drop_duplicates().itertuples(index=False):
            notes[patient] = f"{notes[patient]}; {note}" if notes[patient] else note
    nothing = np.isnan(patients.static).all(axis=1) & np.isnan(patients.visits).all(axis=(1, 2))
    notes[nothing & (notes == "")] = "every value is missing"
    return NewPatients(table, patients, notes, lost, account)


def load_scored(task: Task, data: Data) -> Cohort:
    """To score a model on: the rows that training would choose, with the inputs that `predict` would use."""
    table, schema = task.read(data, training=False), task.schema
    account = Account.of(table)
    for name in filter(None, (schema.label, schema.follow_up)):
        if account.impossible[name] >= TOLERATED * len(table):
            raise UserError(f"too many cells of '{name}' are impossible. First: {account.examples[name]}.")
    if NOTE in table:
        whose, chosen = patient_numbers(table, schema), table[UNCHOSEN].isna().to_numpy()
        if not schema.rows_are_visits:  # the reader has counted the visits that it emptied
            for reason, count in table[UNCHOSEN].value_counts().items():
                account.leave_out(reason, count)
        lost = chosen & np.isin(whose, whose[table[LOST].to_numpy(bool)])
        account.leave_out("a required value is missing", lost.sum())
        table = table[chosen & ~lost].drop(columns=[NOTE, LOST, UNCHOSEN]).reset_index(drop=True)
    patients = task.patients(table)
    if len(twice := patients.ids[pd.Index(patients.ids).duplicated()]):
        raise UserError(f"{name_of(data)}: patient '{twice[0]}' appears twice. Keep one row for each.")
    return _labelled(task, table, patients, data, None)


def _labelled(
    task: Task, table: pd.DataFrame, patients: Patients, data: Data | None, roster: tuple[str, ...] | None
) -> Cohort:
    source = None if data is None else name_of(data)
    labelled = task.layout.outcome.is_known(patients.labels)
    if not labelled.any():
        raise UserError(f"{source}: no patient has a label, or the measurements that it needs")
    kept = patients if labelled.all() else patients[labelled]
    return Cohort(task, table, kept, len(patients) - len(kept), source, roster)


def _refuse_flag_or_blank(cohort: Cohort) -> None:
    """An outcome that is written only where it happened would train with one class, and score 100%."""
    label = cohort.task.schema.label
    column = cohort.table.get(label)
    if column is None or column.dtype != "category" or column.nunique() != 1 or not column.hasnans:
        return
    if cohort.unlabelled:
        only = column.dropna().iloc[0]
        other = next(name for name in column.cat.categories if name != only)
        raise UserError(
            f"{cohort.source}: '{label}' is {only} or empty, so every labelled patient is of one class. "
            f"If empty means {other}, add to the schema: recode: {{{label}: {{'': {other}}}}}"
        )


def public_sizes(config: Config, task: Task) -> dict[str, int] | None:
    """About how many patients each site trains on, where that is stated rather than counted."""
    stated = config.sites if isinstance(config.sites, dict) else None if config.data else task.site_sizes()
    held_out = {"hold-out": config.test_fraction, "k-fold": 1 / config.folds}.get(config.protocol, 0)
    return {site: max(round(size * (1 - held_out)), 1) for site, size in stated.items()} if stated else None
