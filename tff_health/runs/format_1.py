"""Continues a run whose folder is in format 1, as it was started."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tff_health import storage
from tff_health.config import Config
from tff_health.data.cohort import Cohort
from tff_health.data.tables.assembly import patient_numbers
from tff_health.errors import UserError
from tff_health.strict import merged

# Its clip followed the label, its predictions kept the class weights, and `logistic` was today's `additive`.
_AS_IT_TRAINED = {"unbiased_share": 0, "calibrated": False}


def is_in(folder: Path) -> bool:
    provenance = folder / "provenance.json"
    return provenance.exists() and "folder_format" not in storage.read_json(provenance)


def upgraded_config(stored: dict[str, Any]) -> dict[str, Any]:
    variants = {"logistic": {"method": "logistic"}} | stored.get("variants", {})
    plans = stored.get("plans", {})
    for variant in variants.values():
        variant["method"] = "additive" if variant["method"] == "logistic" else variant["method"]
    plans |= {"additive": plans["logistic"]} if "logistic" in plans else {}
    return merged(_AS_IT_TRAINED, stored | {"variants": variants, "plans": plans})


def continued(folder: Path, stored: Config, given: Config, cohort: Cohort) -> tuple[Cohort, Config]:
    """The folder's own config holds, since the defaults behind the `given` one are no longer the same."""
    # The default share of the statistics is among those that have changed.
    privacy = given.privacy.model_copy(update={"statistics_share": stored.privacy.statistics_share})
    for key, value in {"task": given.task, "privacy": privacy}.items():
        if getattr(stored, key) != value:
            raise UserError(f"cannot resume {folder}: it was started with another `{key}`")
    # It was started on the stated terms that the names of the sites in its data are public.
    sites = stored.sites or (list(cohort.patients.roster) if stored.data else None)
    config = stored.model_copy(update={"data": given.data, "schema_": given.schema_, "sites": sites})
    return cohort if cohort.task.schema.id else _with_keys_of_whole_rows(cohort), config


def _with_keys_of_whole_rows(cohort: Cohort) -> Cohort:
    """Without an id, its split followed a hash of each patient's rows, label included."""
    table, schema = cohort.table, cohort.task.schema
    names = [name for name in (*sorted(schema.features), schema.label, schema.time_column) if name in table]
    hashes = pd.util.hash_pandas_object(table[list(dict.fromkeys(names))], index=False).to_numpy()
    numbers = patient_numbers(table, schema)
    keys = np.zeros(numbers.max(initial=-1) + 1, np.uint64)
    np.add.at(keys, numbers, hashes)
    labelled = cohort.patients.ids.astype(int) - 1  # without an id, patients are numbered from 1
    patients = dataclasses.replace(cohort.patients, keys=keys[labelled])
    return dataclasses.replace(cohort, patients=cohort.task.dealt(patients))
