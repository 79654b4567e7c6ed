"""The one reader of every task: from a path to a checked table."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from tff_health.data.tables.checking import Contradictions, check_table, combine
from tff_health.data.tables.columns import Converter
from tff_health.data.tables.files import File, find_files, site_names, skip
from tff_health.data.tables.limits import enforce
from tff_health.data.tables.schema import Schema
from tff_health.errors import UserError

Data: TypeAlias = Path | pd.DataFrame


def as_data(table: object) -> Data:
    """What a caller in Python gave as a table."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, str | Path):
        return Path(table).expanduser()
    raise UserError(f"a table is a pandas DataFrame or a path, not a {type(table).__name__}")


def name_of(data: Data) -> str:
    """What messages call it."""
    return "the DataFrame" if isinstance(data, pd.DataFrame) else str(data)


def read_table(
    path: Data,
    schema: Schema,
    *,
    training: bool = True,
    only_sites: Sequence[str] = (),
    contradictions: Contradictions | None = None,
) -> pd.DataFrame:
    """A row per patient or per visit. `Account.of` the table says what was left out.

    Columns have the schema's names. Numbers are float32, categories and sites are categorical, ids are
    text, and times are float64, with dates as days since the patient's first visit. An optional column
    that the file lacks is all missing.

    Args:
        path: A DataFrame, a file, or a folder or archive with a file per site.
        schema: Its columns.
        training: If false, the site and the label may be absent and no row is refused: see `rows`.
        only_sites: Leaves out the rows of all other sites, and those of none.
        contradictions: Finds values that are impossible together.

    Raises:
        UserError: One that lists all that is wrong.
    """
    if isinstance(path, pd.DataFrame):
        return check_table(
            path,
            schema,
            source=name_of(path),
            training=training,
            only_sites=only_sites,
            contradictions=contradictions,
        )
    converter = Converter(schema, training=training)
    files = find_files(path, member=schema.member, account=converter.account)
    parts = _converted(files, converter, path, skipping=len(files) > 1)
    if parts:
        others = [file.source.removeprefix(f"{path}/") for file in files if file.source not in parts]
        skip(converter.account, path, others, "lacks most of the schema's columns")
        files = [file for file in files if file.source in parts]
    else:
        parts = _converted(files, converter, path, skipping=False)  # to say what each one lacks
    sites = dict(zip(parts, site_names(files), strict=True)) if path.is_dir() or len(files) > 1 else None
    return combine(
        parts, converter, source=str(path), sites=sites, only_sites=only_sites, contradictions=contradictions
    )


def _converted(
    files: list[File], converter: Converter, path: Path, *, skipping: bool
) -> dict[str, pd.DataFrame]:
    """By source. With `skipping`, tables of something else than patients are not among them."""
    schema, parts, rows = converter.schema, {}, 0
    for file in files:
        batches = file.batches(converter.headers, sheet=schema.sheet, encoding=schema.encoding)
        first = next(batches)
        if not skipping or converter.recognises(first):
            part = parts[file.source] = converter.convert(itertools.chain([first], batches), file.source)
            rows += len(part)
            enforce("rows", rows, str(path))
            enforce("values", rows * part.shape[1], str(path))
    return parts
