"""Finds the header row of a sheet, and the wanted columns in it, however they are typed."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from tff_health.data.tables.limits import enforce
from tff_health.errors import UserError
from tff_health.spelling import folded

SEARCHED_ROWS = 50  # how far down a title may push the header

Row = Sequence[str]


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", folded(name))


def count_matches(row: Row, wanted: Collection[str] | None) -> int:
    return len({_plain(cell) for cell in row} & {_plain(name) for name in wanted}) if wanted else 0


def width(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?\d+([.,]\d*)?", cell.strip()))


def _completed(row: Row, above: Row) -> list[str]:
    """The lower row of a header of two, in which a name that spans both stands in the upper."""
    return [
        cell if cell.strip() else upper for cell, upper in itertools.zip_longest(row, above, fillvalue="")
    ]


def find_header(rows: Sequence[Row], wanted: Collection[str] | None) -> tuple[int, list[str]]:
    """The position and names of the first row that has the most wanted columns, or else looks like one."""
    candidates = [(at, list(row)) for at, row in enumerate(rows)]
    candidates += [(at, _completed(rows[at], rows[at - 1])) for at in range(1, len(rows))]
    plain, sought = functools.cache(_plain), set(map(_plain, wanted or ()))  # most cells recur
    matches = [len(sought.intersection(map(plain, names))) for _, names in candidates] if sought else []
    if any(matches):
        return candidates[matches.index(max(matches))]
    widths = [width(row) for row in rows]
    at = next((at for at, filled in enumerate(widths) if 2 * filled > max(widths)), 0)
    upper, lower, below = [*rows[at : at + 3], (), ()][:3]
    if width(lower) and not any(map(_is_number, lower)):
        if sum(map(_is_number, upper)) == width(upper):
            return at + 1, list(lower)
        columns = list(zip(upper, lower, below, strict=False))[1:]
        if any(name.strip() and not over.strip() and _is_number(value) for over, name, value in columns):
            return at + 1, _completed(lower, upper)
    return at, list(upper)


def above_header(rows: Sequence[Row], at: int) -> list[str]:
    """A remark, if anything stands there."""
    return [f"skipped what stands above the header in row {at + 1}."] if any(map(width, rows[:at])) else []


def locate(header: Row, wanted: Collection[str] | None, source: str) -> dict[str, int]:
    """The position of each wanted column that is there. `None` wants them all.

    Columns that share the name AC are called `AC (1)`, `AC (2)` and so on.
    """
    enforce("columns", len(header), source)
    names = [name.strip() for name in header]
    positions, totals, seen = defaultdict(list), Counter(names), Counter[str]()
    for position, name in enumerate(names):
        positions[_plain(name)].append(position)
        if name and totals[name] > 1:
            seen[name] += 1
            names[position] = f"{name} ({seen[name]})"
            positions[_plain(names[position])].append(position)
    found = {}
    for name in filter(None, names) if wanted is None else wanted:
        alike = positions[_plain(name)]
        best = [position for position in alike if names[position] == name] or alike
        if len(best) > 1:
            raise UserError(
                f"{source}: columns {best[0] + 1} and {best[1] + 1} are both called '{name}'. "
                f"Rename one, or name the second in the schema as '{names[best[1]]}'."
            )
        if best:
            found[name] = best[0]
    return found
