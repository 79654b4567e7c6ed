"""Checks that rows add up to patients: each once, at one site, and the same person at every visit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import Batch
from tff_health.data.tables.choosing import choose
from tff_health.data.tables.columns import Converter, wide_name
from tff_health.data.tables.headers import locate
from tff_health.data.tables.impossible import Impossible, impossible_cells, set_aside
from tff_health.data.tables.rows import LOST, NOTE, UNCHOSEN, Rows
from tff_health.data.tables.schema import Schema
from tff_health.errors import UserError

# Finds values that are impossible together, though each is possible.
Contradictions = Callable[[pd.DataFrame], Iterable[Impossible]]


def check_table(
    raw: pd.DataFrame,
    schema: Schema,
    *,
    source: str,
    training: bool = True,
    only_sites: Sequence[str] = (),
    contradictions: Contradictions | None = None,
    account: Account | None = None,
) -> pd.DataFrame:
    """The checked table for a frame that a task has put together. See `reading.read_table`.

    Messages count rows from 1, unless the frame still has the row numbers that `read_columns` gave it.
    `account` has what the task left out before.
    """
    converter = Converter(schema, training=training, account=account)
    converter.account.rows = converter.account.left_out.total()
    if named := [name for name in raw.index.names if name not in (None, "row", *raw.columns)]:
        raw = raw.reset_index(named)  # pandas users often keep the id there
    header = [str(name) for name in raw.columns]
    found = locate(header, converter.headers, source)
    rows = raw.index if raw.index.name == "row" else pd.RangeIndex(1, len(raw) + 1)
    cells = pd.DataFrame({name: raw.iloc[:, i].array for name, i in found.items()}, rows, copy=False)
    parts = {source: converter.convert([Batch(cells, header)], source)}
    return combine(parts, converter, source=source, only_sites=only_sites, contradictions=contradictions)


def combine(
    parts: Mapping[str, pd.DataFrame],
    converter: Converter,
    *,
    source: str,
    sites: Mapping[str, str] | None = None,
    only_sites: Sequence[str] = (),
    contradictions: Contradictions | None = None,
) -> pd.DataFrame:
    """Joins converted files into one checked table, or raises everything that is wrong with them.

    Where there is a file per site, `sites` has the name of each of `parts`.
    """
    schema, problems = converter.schema, converter.problems
    for name, part in parts.items():
        converter.give_site(part, sites[name] if sites else None, name)
    empty_sites = [site for name, site in (sites or {}).items() if not len(parts[name])]
    filled = {name: part for name, part in parts.items() if len(part)}
    if not filled:
        problems.raise_any()
        raise UserError(f"{source}: there is a header but no rows.")
    if converter.time_kinds == {"months"}:
        problems.add(
            source, "the times look like months, such as 12.2023. Set `schema.date_format: '%m.%Y'`."
        )
    elif {"dates"} < converter.time_kinds:
        problems.add(source, "some visits have a date and others a number. Use one or the other.")

    rows = Rows(pd.concat(filled, copy=False), converter)
    choose(rows, source, empty_sites=empty_sites, only_sites=only_sites)
    spoilt: dict[str, np.ndarray] = {}  # by column, the rows of its impossible cells
    for found in _impossible(rows, contradictions):
        set_aside(rows, found)
        spoilt |= {name: np.append(spoilt.get(name, found.rows[:0]), found.rows) for name in found.columns}
    if schema.id:
        _check_unique(rows)
    if schema.rows_are_visits:
        _check_constant_between_visits(rows)
    _check_complete(rows, spoilt)
    problems.raise_any()
    if rows.table.empty:
        raise UserError("\n".join([f"{source}: every row is left out.", *converter.account.lines()]))

    table = _lengthened(rows.finished(), schema) if schema.wide_visits else rows.finished()
    if "dates" in converter.time_kinds:
        time = schema.time_column
        table[time] -= table.groupby(schema.patient_column)[time].transform("min")
    return converter.account.attach(table)


def _impossible(rows: Rows, contradictions: Contradictions | None) -> Iterator[Impossible]:
    """Lazily, so that a cell that has been set aside contradicts nothing."""
    yield from impossible_cells(rows)
    if contradictions:
        yield from contradictions(rows.table)


def _check_unique(rows: Rows) -> None:
    schema, repeats = rows.schema, np.flatnonzero(rows.repeats())
    if len(repeats) and rows.training:
        keys = rows.keys()
        first = int((keys == keys.iloc[repeats[0]]).all(axis=1).argmax())
        what = "has this visit twice" if schema.rows_are_visits else "appears twice"
        hint = "Choose one row with `schema.keep: first` or `last`, or with `schema.where`."
        _refuse_pair(rows, repeats, first, str(schema.id), what, hint)
    elif len(repeats) and schema.rows_are_visits:
        rows.note(repeats, lambda row: f"ignored row {rows.table.index[row][1]}: it repeats a visit")
        rows.leave_out(rows.repeats(), "repeats a visit")


def _check_constant_between_visits(rows: Rows) -> None:
    """Also copies a value that was written at one visit to the patient's other visits."""
    schema, patients = rows.schema, rows.patients
    for name in rows.table.columns.difference([schema.id, schema.time, NOTE, LOST, UNCHOSEN], sort=False):
        feature = schema.features.get(name)
        if feature and feature.per_visit:
            continue
        values = rows.table[name]
        known = values.notna().to_numpy() & (patients >= 0)
        filled = np.flatnonzero(known)
        first = np.full(patients.max(initial=-1) + 2, len(values))
        np.minimum.at(first, patients[filled], filled)
        origin = np.where(first < len(values), first, -1)[patients]
        constant = values.array.take(origin, allow_fill=True)
        changes = np.flatnonzero(known & np.asarray(values.array != constant))
        if len(changes) and rows.training:
            what = f"has {values.iloc[changes[0]]!s} here but {constant[changes[0]]!s} at another visit"
            hint = "If it may change, give it `per_visit: true`." if feature else ""
            _refuse_pair(rows, changes, origin[changes[0]], name, what, hint)
        elif feature:
            rows.note(changes, f"ignored a second value of {rows.header(name)}")
        rows.table[name] = constant


def _check_complete(rows: Rows, spoilt: Mapping[str, np.ndarray]) -> None:
    """A patient whose required value was impossible is left out. One who never had it is refused."""
    schema, table = rows.schema, rows.table
    empty = {
        name: table[name].isna().to_numpy() & (rows.chosen if schema.rows_are_visits else True)
        for name, column in rows.converter.columns.items()
        if column.required and name not in rows.converter.absent
    }
    for visit in range(len(schema.time_columns)):
        if (time := wide_name("_time", visit)) not in rows.converter.absent:
            empty[time] = (table[time].isna() & _took_place(table, schema, visit)).to_numpy()
    if not rows.training:
        _note_gaps(rows, empty)
        return
    lost = np.zeros(len(table), bool)
    for name, gaps in empty.items():
        unexplained = np.flatnonzero(gaps)
        if name in spoilt:
            unexplained = unexplained[~np.isin(rows.patients[unexplained], rows.patients[spoilt[name]])]
        if len(unexplained):
            hint = f" To leave such rows out, give `where: {{{rows.header(name)}: {{not: [null]}}}}`."
            rows.refuse(unexplained, rows.header(name), f"is empty, but needs a value.{hint}", kind="empty")
        lost |= gaps
    if lost.any():
        rows.leave_out(np.isin(rows.patients, rows.patients[lost]), "a required value is impossible")


def _note_gaps(rows: Rows, empty: Mapping[str, np.ndarray]) -> None:
    schema, table = rows.schema, rows.table
    for name, gaps in empty.items():
        header, positions = rows.header(name), np.flatnonzero(gaps)
        if name == schema.time or rows.converter.columns[name].role == "time":
            rows.note(positions, f"ignored a visit without {header}")
        elif name == schema.id and not schema.rows_are_visits:
            rows.note(positions, f"{header} is empty")
        else:
            rows.note(positions, f"no prediction without {header}")
            table[LOST] |= gaps
    if schema.id and len(nameless := np.flatnonzero(rows.patients < 0)):
        table.iloc[nameless, table.columns.get_loc(schema.id)] = [f"({rows.place(row)})" for row in nameless]


def _refuse_pair(rows: Rows, positions: np.ndarray, other: int, name: str, what: str, hint: str) -> None:
    """The first of `positions` disagrees with `other`, a row of the same patient."""
    table, site, first = rows.table, rows.schema.site_column, positions[0]
    sites = table[site].iloc[[other, first]].dropna().unique() if site in table else []
    if len(sites) == 2 and name in (rows.schema.id, site):
        what = f"is at two sites, {sites[0]} and {sites[1]}"
        hint = f"A patient belongs to one site. If these are two people, give them different ids. {hint}"
    source, row = table.index[other]
    place = f"row {row}" if source == table.index[first][0] else rows.place(other)
    message = f"patient '{table[rows.schema.id].iloc[first]}' {what} (see {place}). {hint}".strip()
    rows.refuse(positions, rows.header(name), message, kind="patient")


def _took_place(table: pd.DataFrame, schema: Schema, visit: int) -> pd.Series:
    names = [wide_name(name, visit) for name in schema.features]
    return table[table.columns.intersection(names)].notna().any(axis=1)


def _lengthened(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A wide table as a row per visit. A patient without visits keeps one row, which has no time."""
    visits = range(schema.wide_visits)
    per_visit = [name for name, feature in schema.features.items() if feature.per_visit]
    wide = [wide_name(name, visit) for name in (*per_visit, "_time") for visit in visits]
    static = table.drop(columns=wide, errors="ignore")
    if not schema.id:
        static[schema.patient_column] = np.arange(len(table))
    took_place = np.column_stack([_took_place(table, schema, visit) for visit in visits])
    kept = took_place.copy()
    kept[:, 0] |= ~took_place.any(axis=1)

    parts = []
    for visit, planned in enumerate(schema.visit_times or range(1, len(visits) + 1)):
        time = np.where(took_place[:, visit], table.get(wide_name("_time", visit), planned), np.nan)
        measured = {name: table[key] for name in per_visit if (key := wide_name(name, visit)) in table}
        parts.append(static.assign(**{str(schema.time_column): time}, **measured)[kept[:, visit]])
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
