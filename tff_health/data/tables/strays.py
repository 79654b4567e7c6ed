"""Rows of a file that are no patient's: empty ones, totals and footnotes."""

import numpy as np
import pandas as pd

from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import TEXT, Batch
from tff_health.data.tables.schema import Schema
from tff_health.spelling import folded

_TOTAL = r"(?:grand |sub ?)?totals?\s*(?:[:(].*)?"
_SUMMARY = rf"{_TOTAL}|(?:sum|mean|average|median|sd):?"  # a hospital may be called SUM
_NOTE = r"^\s*[*#†]|:\s|\S+\s+\S+\s+\S"


def without_strays(
    batch: Batch, schema: Schema, account: Account, source: str, *, training: bool
) -> pd.DataFrame:
    """Without an id, a prediction is known only by its place, so an empty row is a patient too."""
    raw = batch.cells
    filled = _filled_up_to_two(raw)
    strays = {
        "a total": _matches(raw, schema.id, _SUMMARY if training else _TOTAL)
        | _matches(raw, schema.site, _TOTAL)
    }
    if training or schema.id:
        strays["empty in all the schema's columns"] = filled == 0
    if (filled == 1).any():
        strays["a note"] = _notes(raw, filled == 1, schema)

    kept = np.ones(len(raw), bool)
    for reason, rows in strays.items():
        if (rows := rows & kept).any():
            account.leave_out(reason, rows.sum(), f"{source}, row {raw.index[rows][0]}")
            kept &= ~rows
    return raw if kept.all() else raw[kept]


def _notes(raw: pd.DataFrame, has_one_cell: np.ndarray, schema: Schema) -> np.ndarray:
    categories = {
        folded(category)
        for feature in schema.features.values()
        for category in (*(feature.categories or ()), *feature.recode)
    }
    found = np.zeros(len(raw), bool)
    for name in raw:
        alone = raw[name][has_one_cell].astype(TEXT)
        notes = alone.str.contains(_NOTE).to_numpy(bool, na_value=False)
        notes[notes] = [len(text) > 1 and folded(text) not in categories for text in alone[notes]]
        found[has_one_cell] |= notes
    return found


def _matches(raw: pd.DataFrame, name: str | None, pattern: str) -> np.ndarray:
    if name not in raw or pd.api.types.is_numeric_dtype(raw[name]):
        return np.zeros(len(raw), bool)
    return raw[name].astype(TEXT).str.contains(rf"(?i)^\s*(?:{pattern})\s*$").to_numpy(bool, na_value=False)


def _filled_up_to_two(raw: pd.DataFrame) -> np.ndarray:
    """How many cells of each row are filled. Counting stops at two, which is soon for most rows."""
    filled = np.zeros(len(raw), int)
    for name in raw:
        rows = np.flatnonzero(filled < 2)
        if not len(rows):
            break
        column = raw[name] if len(rows) == len(raw) else raw[name].iloc[rows]
        if pd.api.types.is_numeric_dtype(column):
            filled[rows] += column.notna().to_numpy()
        else:
            filled[rows] += (column.astype(TEXT).str.strip() != "").to_numpy(bool, na_value=False)
    return filled
