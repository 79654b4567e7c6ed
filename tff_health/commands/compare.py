"""Put finished runs in one table, paired where they share splits."""

import argparse
import textwrap
from pathlib import Path

from tff_health.commands.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="DIR", help="the run that the others are set against")
    parser.add_argument("others", metavar="DIR", nargs="+")
    add_flags(parser, "out")


def main(first: str, others: list[str], *, out: str | None) -> None:
    from tff_health.report import comparison
    from tff_health.runs import run_folder

    folder = Path(out) if out else None
    if folder:
        run_folder.refuse_inside_release(folder)
        if not (folder / "tables/comparison.csv").is_file():
            run_folder.refuse_other_files(folder)
    tables = comparison.tables([Path(each) for each in (first, *others)])
    for table in tables:
        print("\n".join([*table.lines(), textwrap.fill(table.note, 110), ""]))
    if folder:
        from tff_health.report import document, opening
        from tff_health.report.parts import Report, Section

        report = Report("A comparison of runs", [], [opening.EXACT], [Section("Scores", tables)])
        print(f"The report is {document.write(folder, report)}")
