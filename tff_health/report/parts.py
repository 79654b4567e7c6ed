"""What a report is made of. All text is plain: each format escapes it for itself."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tff_health.evaluation.closing import aligned
from tff_health.report.wording import ABSENT

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Row = dict[str, str]  # by heading

OURS, PUBLISHED = "This run", "Published (other data)"
WIDEST_CELL, _GAP = 28, 2  # characters


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    rows: Sequence[Row]
    note: str = ""
    labels: int = 1  # how many columns, from the left, hold words rather than numbers
    keeps_empty: bool = False  # or else a column with nothing in it is left out

    @property
    def headings(self) -> list[str]:
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        filled = {heading for row in self.rows for heading, cell in row.items() if cell != ABSENT}
        return [each for each in every if self.keeps_empty or each in filled]

    @property
    def cells(self) -> list[list[str]]:
        headings = self.headings
        return [[row.get(each, ABSENT) for each in headings] for row in self.rows]

    def lines(self) -> list[str]:
        """For a terminal."""
        return [self.caption, *aligned(zip(self.headings, *self.cells, strict=True))]

    def split(self, room: int, width: Callable[[str], int] = len) -> list["Table"]:
        """As tables of at most `room` characters across, each of which repeats the first columns.

        `width` measures a cell. A heading wraps between its words, and a long cell wraps anywhere.
        """
        widths = {
            heading: _GAP + min(max(*map(len, heading_words(heading)), *map(width, cells)), WIDEST_CELL)
            for heading, *cells in zip(self.headings, *self.cells, strict=True)
        }
        repeated = self.headings[: min(max(self.labels, 1), 2)]
        blocks = [list(repeated)]
        for heading in self.headings[len(repeated) :]:
            if blocks[-1] != repeated and sum(map(widths.__getitem__, [*blocks[-1], heading])) > room:
                blocks.append(list(repeated))
            blocks[-1].append(heading)
        labels = set(self.headings[: self.labels])
        return [
            dataclasses.replace(
                self,
                rows=[{heading: row.get(heading, ABSENT) for heading in block} for row in self.rows],
                labels=len(labels.intersection(block)),
            )
            for block in blocks
        ]


def heading_words(heading: str) -> list[str]:
    return re.split(r"\s+|(?<=\w-)", heading)


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    draw: Callable[["Canvas"], None]
    height: float = 2.8  # inches; all figures are as wide as a page's text
    note: str = ""


Part = str | Table | Figure  # text is a paragraph


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part | None]
    details: Sequence[Table | Figure | None] = ()  # each folded away under its caption

    @property
    def shown(self) -> list[Part]:
        return _filled(self.parts)

    @property
    def folded(self) -> list[Part]:
        return _filled(self.details)


def _filled(parts: Sequence[Part | None]) -> list[Part]:
    return [part for part in parts if part and (not isinstance(part, Table) or part.headings)]


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    answer: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]
    config: str = ""
    alarms: Sequence[str] = ()  # faults of the released model, which come before all else
