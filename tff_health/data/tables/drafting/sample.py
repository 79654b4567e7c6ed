"""The rows that a draft is made from."""

import dataclasses
from pathlib import Path

import pandas as pd

from tff_health.data.tables import cells
from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import Batch, Labels
from tff_health.data.tables.files import File, find_files, site_names, skip
from tff_health.data.tables.schema import Schema
from tff_health.errors import UserError
from tff_health.spelling import folded

_SAMPLED_CELLS = 20_000_000


@dataclasses.dataclass
class Sample:
    table: pd.DataFrame  # text, and missing where a cell is empty or says so
    labels: dict[str, Labels]
    sheet: str | None  # where there were several
    semicolons: bool
    sites: list[str]  # where there is a file per site
    remarks: list[str]


def sample_of(path: Path, given: Schema) -> Sample:
    """The first rows of the largest table, and of those that share most of its columns."""
    account = Account()
    files = find_files(path, member=given.member, account=account)
    read = {file: _first_rows(file, given, _SAMPLED_CELLS // len(files), account) for file in files}
    largest = max(read.values(), key=lambda batch: batch.cells.size)
    names = {folded(name): name for name in largest.cells}
    alike = [file for file in files if 2 * len(names.keys() & map(folded, read[file].cells)) > len(names)]
    skip(account, path, [file.name.name for file in files if file not in alike], "has other columns")

    names |= {name: name for name in largest.cells}  # two may differ only in letter case
    parts = [
        rows.rename(columns=lambda name: names.get(name) or names.get(folded(name), name))
        for rows in (read[file].cells for file in alike)
        if len(rows)
    ]
    parts = [part.loc[:, ~part.columns.duplicated()] for part in parts]
    shared = [name for name in largest.cells if all(name in part for part in parts)]
    if others := [name for name in largest.cells if name not in shared]:
        account.skipped.append(f"Left out, since some file lacks them: {', '.join(others)}.")
    table = pd.concat(parts, ignore_index=True)[shared].dropna(how="all") if parts else pd.DataFrame()
    if table.empty:
        raise UserError(f"{path}: there are no rows to draft a schema from.")
    return Sample(
        table.apply(_without_blanks),
        dict(largest.labels),
        largest.sheet,
        largest.semicolons,
        site_names(alike) if path.is_dir() or len(alike) > 1 else [],
        account.skipped,
    )


def _first_rows(file: File, given: Schema, most_cells: int, account: Account) -> Batch:
    parts: list[pd.DataFrame] = []
    for batch in file.batches(None, sheet=given.sheet, encoding=given.encoding):
        if sum(part.size for part in parts) > most_cells:
            account.skipped.append(f"{file.source}: only the first rows were looked at.")
            break
        parts.append(pd.DataFrame({name: cells.texts(column, {}) for name, column in batch.cells.items()}))
    account.skipped += [f"{file.source}: {remark}" for remark in batch.remarks]
    return dataclasses.replace(batch, cells=pd.concat(parts))


def _without_blanks(column: pd.Series) -> pd.Series:
    blanks = cells.BLANKS - {"-"} if column.isin(["+"]).any() else cells.BLANKS  # a test's result
    return column.mask(column.str.lower().isin(blanks))
