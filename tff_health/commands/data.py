"""Write a synthetic cohort, which is also a template."""

import argparse
from pathlib import Path

from tff_health.commands import config_from
from tff_health.commands.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="TASK")
    add_flags(parser, "out", required=True)
    add_flags(parser, "set", "overwrite")


def main(source: str, *, out: str, set: list[str], overwrite: bool) -> None:
    config, target = config_from(source, set), Path(out)

    from tff_health.data.cohort import task_for
    from tff_health.data.tables.writing import Output

    inputs = [Path(name) for name in (source, config.data) if name]
    output = Output(target, command="data", inputs=inputs, overwrite=overwrite)
    table = task_for(config).synthesize()
    output.write(table)
    print(f"{len(table):,} synthetic rows are in {target}")
