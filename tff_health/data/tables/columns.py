"""Turns the raw columns of one file into the typed columns that the schema describes."""

import dataclasses
import difflib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from tff_health.data.tables import cells
from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import TEXT, Batch
from tff_health.data.tables.headers import count_matches, locate
from tff_health.data.tables.problems import Problems
from tff_health.data.tables.schema import Feature, Schema
from tff_health.data.tables.strays import without_strays
from tff_health.data.tables.units import hidden_percents, wrong_unit
from tff_health.spelling import folded

_LONGEST_FOLLOW_UP = 1e9
SPLITS = ("train", "test")


@dataclasses.dataclass(frozen=True)
class Column:
    header: str  # in the file
    feature: Feature | None = None  # for a number or a category
    role: Literal["name", "time", "condition", "input", "outcome"] = "name"
    needed: bool = True  # the file must have it
    required: bool = False  # no cell may be empty


def wide_name(name: str, visit: int) -> str:
    return f"{name}@{visit}"


def errors_name(name: str) -> str:
    """Until the table is checked, this column says why cells of `name` could not be read."""
    return f"_errors of {name}"


def condition_name(header: str) -> str:
    """Until rows are chosen, this column says whether a cell is among the values of `where`."""
    return f"_where {header}"


def plan_columns(schema: Schema, *, training: bool) -> dict[str, Column]:
    """The columns to read, by their name in the table."""
    columns = {}
    if schema.id:
        columns[schema.id] = Column(schema.id, required=True)
    if schema.site:
        columns[schema.site] = Column(schema.site, needed=training, required=training)
    if schema.time and schema.rows_are_visits:
        columns[schema.time] = Column(schema.time, role="time", required=True)
    for visit, header in enumerate(schema.time_columns):
        columns[wide_name("_time", visit)] = Column(header, role="time")
    for name, feature in schema.features.items():
        feature = feature.model_copy(update={"missing": feature.missing + schema.missing})
        headers = {wide_name(name, visit): header for visit, header in enumerate(feature.columns) if header}
        required = feature.required or name == schema.time
        for key, header in (headers or {name: feature.column or name}).items():
            columns[key] = Column(header, feature, "input", needed=not feature.optional, required=required)
    for name, feature in _outcome_features(schema).items():
        codes = {"missing": schema.missing, "recode": schema.recode.get(name, {})}
        columns[name] = Column(name, feature.model_copy(update=codes), "outcome", needed=training)
    if schema.split:
        split = Feature(categories=SPLITS, recode=schema.recode.get(schema.split, {}))
        columns[schema.split] = Column(schema.split, split, "outcome", needed=training, required=training)
    for header in schema.where:
        columns[condition_name(header)] = Column(header, role="condition", needed=training)
    return columns


def _outcome_features(schema: Schema) -> dict[str, Feature]:
    if schema.label and schema.follow_up:
        times = Feature(range=(0, _LONGEST_FOLLOW_UP))
        return {schema.label: Feature(categories=("0", "1")), schema.follow_up: times}
    if schema.label and (schema.classes or schema.label_range):
        return {schema.label: Feature(categories=schema.classes or None, range=schema.label_range)}
    return {}


class Converter:
    """Converts the files of one table. It notes in `problems` what is wrong with a whole file or column."""

    def __init__(self, schema: Schema, *, training: bool, account: Account | None = None) -> None:
        self.schema = schema
        self.training = training
        self.columns = plan_columns(schema, training=training)
        self.headers = list(dict.fromkeys(column.header for column in self.columns.values()))
        self.account = account or Account()
        self.problems = Problems()
        self.time_kinds: set[str] = set()
        self.absent: set[str] = set()  # columns that some file lacks

    def recognises(self, batch: Batch) -> bool:
        """Whether it has over half of the columns, which a lookup table beside the patients does not."""
        needed = {column.header for column in self.columns.values() if column.needed} - {self.schema.site}
        return 2 * len(needed.intersection(batch.cells)) > len(needed)

    def convert(self, batches: Iterable[Batch], source: str) -> pd.DataFrame:
        """One file's rows, indexed by row number. It has a site column only if the file does."""
        parts = []
        for batch in batches:
            self.account.rows += len(batch.cells)
            raw = without_strays(batch, self.schema, self.account, source, training=self.training)
            parsed = {name: self._parse(raw, column, batch) for name, column in self.columns.items()}
            values = {name: result.values for name, result in parsed.items()}
            errors = {
                errors_name(name): each.errors for name, each in parsed.items() if each.errors is not None
            }
            parts.append(pd.DataFrame(values | errors, raw.index, copy=False))
        table = pd.concat([part for part in parts if len(part)] or parts[:1])
        del parts

        self.account.files.append(source)
        self.account.header = list(dict.fromkeys([*self.account.header, *batch.header]))
        self.account.skipped += [f"{source}: {remark}" for remark in batch.remarks]
        if self.schema.site and self.schema.site not in batch.cells:
            del table[self.schema.site]
        absent = [name for name, column in self.columns.items() if column.header not in batch.cells]
        if batch.cells.columns.empty:
            self.problems.add(
                source,
                f"has none of the columns {', '.join(self.headers[:8])}. "
                f"Its header begins: {', '.join(name[:30] for name in batch.header[:8])}.",
            )
        self._report_absent([name for name in absent if name != self.schema.site], batch.header, source)
        self._report_units(table, batch, source)
        if self.training:
            self._report_read_twice(batch.header, source)
        return table

    def _parse(self, raw: pd.DataFrame, column: Column, batch: Batch) -> cells.Parsed:
        schema, feature = self.schema, column.feature
        if column.header in raw:
            values = raw[column.header]
        elif column.role == "condition":
            return cells.Parsed(np.ones(len(raw), bool))
        else:
            values = pd.Series(np.nan, raw.index)
            feature = feature and feature.model_copy(update={"recode": {}})
        if feature and feature.range:
            return cells.numbers(
                values, feature, decimal=schema.decimal, semicolons=batch.semicolons, is_sheet=batch.is_sheet
            )
        if feature:
            return cells.categories(values, feature)
        if column.role == "condition":
            condition = schema.where[column.header]
            if isinstance(condition, dict):
                return cells.Parsed(~cells.is_among(values, condition.get("not", ())).values)
            return cells.is_among(values, condition)
        recode = schema.recode.get(column.header, {})
        if column.role == "name":
            return cells.names(values, recode)
        parsed, kinds = cells.times(values, recode, date_format=schema.date_format)
        self.time_kinds |= kinds
        return parsed

    def give_site(self, table: pd.DataFrame, site: str | None, source: str) -> None:
        """A converted file's rows belong to `site`, unless they name their own."""
        if self.schema.site_column in table:
            return
        if site:
            table[self.schema.site_column] = pd.Series(site, table.index, TEXT)
        elif self.schema.site:
            self._report_absent([self.schema.site], self.account.header, source)

    def _report_units(self, table: pd.DataFrame, batch: Batch, source: str) -> None:
        for name, column in self.columns.items():
            if column.feature and column.feature.range:
                numbers = table[name].to_numpy()
                doubt = wrong_unit(numbers, column.feature, name)
                if batch.hides_percents and not doubt:
                    doubt = hidden_percents(numbers, column.feature)
                if doubt:
                    self.problems.add(source, f"column '{column.header}' {doubt}")

    def _report_read_twice(self, header: Sequence[str], source: str) -> None:
        """Names match in any spelling, so a feature called `Died` would give the label `died` away."""
        positions, firsts = locate(header, self.headers, source), dict[int, tuple[str, str]]()
        for name, column in self.columns.items():
            if column.feature and column.header in positions:
                first, spelling = firsts.setdefault(positions[column.header], (name, column.header))
                if first != name and (column.role == "outcome" or spelling != column.header):
                    self.problems.add(
                        source,
                        f"the config's '{column.header}' is the same column as its feature '{first}'. "
                        "Leave that feature out, or name another column.",
                    )

    def _report_absent(self, names: list[str], header: Sequence[str], source: str) -> None:
        self.absent |= set(names)
        if not count_matches(header, self.headers):
            return  # one message has said it all
        taken = set(map(folded, self.headers))
        spare = {folded(name): name.strip() for name in header if folded(name) not in taken}
        for name in dict.fromkeys(self.columns[name].header for name in names if self.columns[name].needed):
            nearest = difflib.get_close_matches(folded(name), spare, n=1)
            hint = f" If it is '{spare[nearest[0]]}', say so in the schema." if nearest else ""
            self.problems.add(source, f"there is no column '{name}'.{hint}")
