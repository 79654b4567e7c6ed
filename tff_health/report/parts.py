"""What a report is made of. All text is plain: each format escapes it for itself."""

import dataclasses
from collections.abc import Callable, Sequence

from matplotlib.figure import Figure as Canvas

from tff_health.report.wording import ABSENT

Row = dict[str, str]  # by heading

OURS, PUBLISHED = "This run", "Published (other data)"


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    rows: Sequence[Row]
    note: str = ""
    labels: int = 1  # how many columns, from the left, hold words rather than numbers

    @property
    def headings(self) -> list[str]:
        """A column with nothing in it is left out."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [each for each in every if any(row.get(each, ABSENT) != ABSENT for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        headings = self.headings
        return [[row.get(each, ABSENT) for each in headings] for row in self.rows]


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    draw: Callable[[Canvas], None]
    height: float = 2.8  # inches; all figures are as wide as a page's text
    note: str = ""


Part = str | Table | Figure  # text is a paragraph


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]

    @property
    def shown(self) -> list[Part]:
        return [part for part in self.parts if (part.rows if isinstance(part, Table) else part)]


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    answer: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]
    config: str = ""
