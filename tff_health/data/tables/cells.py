"""Reads cells as numbers, categories, times or text.

What a cell means follows from the cell, the schema and the file's delimiter, never from other patients.
"""

import contextlib
import dataclasses
import datetime
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tff_health.data.tables.batches import TEXT
from tff_health.data.tables.schema import Feature
from tff_health.spelling import code_of, folded

BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "<na>", "null", "\\n", ".", "-", "?"])
BLANKS |= {"#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # a spreadsheet's errors
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([ '{mark}]\d{{3}})+([^\de{mark}]\d*)?") for mark in ".,"}
_CLEAR_DATES = (
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d%b%Y:%H:%M:%S",
    "%m/%Y",
    "%b %Y",
)


class BadCell(ValueError):
    """`what` continues a sentence that begins with the cell, and `hint` says what to do about it."""

    def __init__(self, what: str, hint: str) -> None:
        self.what, self.hint = what, hint


class AmbiguousCell(BadCell):
    """The schema must settle it, however rare it is."""


@dataclasses.dataclass(frozen=True)
class Parsed:
    values: Any
    errors: np.ndarray | None = None  # a BadCell or None for each cell, if any could not be read


class _Stored(str):
    """The text of what the file stores as a number."""


def text_of(cell: Any) -> str:
    """A cell as text: a stored 7.0 is 7, and the quote that `write_csv` puts before a formula goes."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, float | np.floating):
        return _Stored(cell)
    return re.sub(r"^'(?='*\s*[=+\-@])", "", str(cell).strip()).strip()


def _lookup(values: Mapping[str, Any]) -> Callable[[str], Any]:
    """Finds a key by its exact spelling or else by any other, and gives `None` for the rest."""
    loose = {code_of(key): value for key, value in values.items()}
    return lambda text: values[text] if text in values else loose.get(code_of(text))


def _each_distinct(
    raw: pd.Series,
    parse: Callable[[str], Any],
    empty: Any,
    recode: Mapping[str, str],
    missing: Iterable[str] = (),
) -> Parsed:
    """Applies `parse` once to each distinct cell, after `recode` and `missing`."""
    replacement = _lookup({**dict.fromkeys(missing, ""), **recode})
    if raw.dtype == object and pd.api.types.infer_dtype(raw).startswith("mixed"):
        # True would pass for 1, and a list cannot be hashed.
        as_text = raw.map(lambda cell: pd.api.types.is_bool(cell) or pd.api.types.is_list_like(cell))
        raw = raw.mask(as_text, raw.map(str))
    codes, distinct = pd.factorize(raw)
    values, errors = [], np.full(len(distinct) + 1, None)
    for code, cell in enumerate([*distinct.tolist(), ""]):  # an empty cell has the code -1
        text = text_of(cell)
        new = replacement(text)
        try:
            values.append(parse(text if new is None else new))
        except BadCell as error:
            values.append(empty)
            shown = f"{text[:40]!r}, recoded to {new!r}," if new else repr(text[:40])
            errors[code] = type(error)(f"{shown} {error.what}", error.hint)
    result = np.array(values, dtype=object if empty is None else None)[codes]
    return Parsed(result, errors[codes] if errors.any() else None)


def readings(text: str, marks: str) -> list[float]:
    """The numbers that `text` can stand for, with each of `marks` as the decimal mark."""
    found = []
    for mark in marks:
        other = "," if mark == "." else "."
        digits = folded(text)
        if _GROUPED[other].fullmatch(digits):
            digits = re.sub(f"[ '{other}]", "", digits)
        if other not in digits and _NUMBER.fullmatch(digits := digits.replace(mark, ".")):
            found.append(float(digits))
    return list(dict.fromkeys(found))


def bare(text: str, *, percent: bool = True) -> str:
    """A number without its percent sign. One beyond a limit of detection, such as <5, is that limit."""
    text = re.sub(r"^([<>]=?|[≤≥])", "", text)
    return text.removesuffix("%") if percent else text


def _plain_numbers(
    raw: pd.Series, missing: Iterable[str], decimal: str | None, semicolons: bool
) -> np.ndarray | None:
    """The fast path, for a column in which every cell is a number or empty."""
    if pd.api.types.is_numeric_dtype(raw):
        return raw.to_numpy(np.float64, na_value=np.nan)
    if raw.dtype != TEXT or any("," in code for code in missing):  # such a code goes by its spelling
        return None
    cells = pa.array(raw)
    if (plain := _cast(cells, decimal, semicolons)) is not None:
        return plain
    cells = pc.utf8_trim_whitespace(cells)
    is_blank = pc.is_in(pc.ascii_lower(cells), pa.array([*BLANKS, *map(str.lower, missing)], cells.type))
    return _cast(pc.if_else(is_blank, None, cells), decimal, semicolons)


def _cast(cells: pa.Array, decimal: str | None, semicolons: bool) -> np.ndarray | None:
    if decimal == "," or (semicolons and decimal is None):
        doubtful = r"\." if decimal else r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
        if pc.any(pc.match_substring_regex(cells, doubtful)).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        pc.cast(cells[:100], pa.float64())  # Arrow is slow to fail on a whole column
        return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def numbers(
    raw: pd.Series, feature: Feature, *, decimal: str | None, semicolons: bool, is_sheet: bool = False
) -> Parsed:
    """Numbers in the feature's unit. Their range is not checked here."""
    low, high = feature.range or (-math.inf, math.inf)
    codes = [number for code in feature.missing for number in readings(code, ".") or readings(code, ",")]
    unit = folded(feature.unit or "") if feature.scale == 1 else ""
    takes_percents = high > 1 or feature.scale != 1

    def parse(text: str) -> float:
        if isinstance(text, _Stored):
            return math.nan if float(text) in codes else float(text)
        text = folded(text)
        if text in BLANKS:
            return math.nan
        if (low, high) == (0, 1):
            text = _TRUTHS.get(text, text)
        customary, other = (",", ".") if semicolons else (".", ",")
        marks = decimal or (customary + other if other in text or is_sheet else customary)
        found = readings(bare(text.removesuffix(unit), percent=takes_percents), marks)
        if not found and text.endswith("%"):
            raise AmbiguousCell("is a percentage", "Give the feature `unit: '%'` or `scale: 0.01`.")
        if not found:
            raise BadCell("is not a number", "If it is a code, list it under `missing` or `recode`.")
        possible = [number for number in found if low <= number * feature.scale + feature.offset <= high]
        hint = "Set `schema.decimal` to '.' or ','."
        if len(possible) > 1:
            raise AmbiguousCell(f"may be {min(found):g} or {max(found):g}", hint)
        if found[0] in codes:
            return math.nan
        if possible and possible[0] != found[0]:
            raise BadCell(
                f"is {found[0]:g}, outside the range {low:g} to {high:g}", f"Is it {found[1]:g}? {hint}"
            )
        return found[0]

    plain = None if feature.recode else _plain_numbers(raw, feature.missing, decimal, semicolons)
    if plain is None:
        parsed = _each_distinct(raw, parse, math.nan, feature.recode, feature.missing)
    else:
        stored = np.array(codes, np.float32 if raw.dtype == np.float32 else np.float64)
        parsed = Parsed(np.where(np.isin(plain, stored), np.nan, plain) if codes else plain)
    with np.errstate(over="ignore"):  # the range check reports what overflows
        values = (parsed.values * feature.scale + feature.offset).astype(np.float32)
    return dataclasses.replace(parsed, values=values)


def categories(raw: pd.Series, feature: Feature) -> Parsed:
    known = feature.categories or ()
    indices = {name: index for index, name in enumerate(known)}
    codes = [code_of(name) for name in known]
    for flag, synonyms in itertools.permutations([("0", "1"), ("no", "yes")]):  # it may be written either way
        if sorted(codes) == list(flag):
            indices |= {synonym: codes.index(code) for code, synonym in zip(flag, synonyms, strict=True)}
    index_of = _lookup(indices)

    def parse(text: str) -> int:
        index = index_of(text)
        if index is None and folded(text) not in BLANKS:
            listed = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
            raise BadCell(f"is not one of: {listed}", "Add it, or list it under `missing` or `recode`.")
        return -1 if index is None else index

    parsed = _each_distinct(raw, parse, -1, feature.recode, feature.missing)
    return dataclasses.replace(parsed, values=pd.Categorical.from_codes(parsed.values, list(known)))


def texts(raw: pd.Series, recode: Mapping[str, str]) -> pd.Series:
    """Without the spaces around them. A word for an empty cell, such as R's NA, stays as it is."""
    if pd.api.types.is_float_dtype(raw) and (raw.dropna() % 1 == 0).all() and raw.abs().max() < 2**53:
        raw = raw.astype("Int64")
    if recode or not (raw.dtype == TEXT or pd.api.types.is_integer_dtype(raw)):
        return pd.Series(
            _each_distinct(raw, lambda text: str(text) or None, None, recode).values, raw.index, TEXT
        )
    cells = raw.astype(TEXT).str.strip()
    if cells.str.startswith("'").any():
        cells = cells.str.replace(r"^'('*\s*[=+\-@])", r"\1", regex=True)
    return cells.mask(cells == "")


def names(raw: pd.Series, recode: Mapping[str, str]) -> Parsed:
    """Ids or sites. A word for an empty cell names nobody, unless `recode` gives it."""
    cells = texts(raw, recode)
    blanks = {spelling for word in BLANKS for spelling in (word, word.upper(), "NaN")} - {*recode.values()}
    return Parsed(cells.mask(cells.isin(blanks)).array)


def is_among(raw: pd.Series, values: Iterable[str]) -> Parsed:
    """In any spelling. Among `values`, "" stands for an empty cell."""
    listed = _lookup(dict.fromkeys(values, True))

    def parse(text: str) -> bool:
        return bool(listed(text) or (folded(text) in BLANKS and listed("")))

    return _each_distinct(raw, parse, False, {})


def date_of(text: str, date_format: str | None = None) -> datetime.datetime | None:
    for pattern in [date_format] if date_format else _CLEAR_DATES:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(text, pattern)
    with contextlib.suppress(ValueError):
        if re.match(r"\d{4}-\d\d?-\d\d?|(19|20)\d{6}$|\d{4}-\d\d$", text):
            return pd.Timestamp(text).to_pydatetime(warn=False)
    return None


def times(raw: pd.Series, recode: Mapping[str, str], *, date_format: str | None) -> tuple[Parsed, set[str]]:
    """Visit numbers as they are and dates in days, and which kinds there were.

    The kinds are "dates", "numbers" and "months", which are numbers such as 12.2023.
    """
    kinds = set()

    def parse(text: str) -> float:
        if folded(text) in BLANKS:
            return math.nan
        if date := date_of(text, date_format):
            kinds.add("dates")
            return date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp() / 86_400
        if (found := readings(text, ".,")) and math.isfinite(found[0]):
            kinds.add("months" if re.fullmatch(r"(0?[1-9]|1[0-2])\.(19|20)\d\d?", text) else "numbers")
            return min(found, key=abs)
        raise AmbiguousCell(
            "is not a number or a date that reads one way only",
            "Set `schema.date_format`, such as '%d/%m/%Y', or number named visits under `schema.recode`.",
        )

    return _each_distinct(raw, parse, math.nan, recode), kinds
