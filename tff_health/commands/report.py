"""Write the report of a run or sweep again, without training."""

import argparse
from pathlib import Path

from tff_health import plugins
from tff_health.commands.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    add_flags(parser, "trust")


def main(folder: str, *, trust: list[str] | None) -> None:
    from tff_health.report import write_report

    for name in trust or ():  # a task that is loaded may add its sections
        plugins.find("task", name, plugins.TASKS)
    print(f"The report is {write_report(Path(folder))}")
