"""Coordinate a run across hospitals."""

import argparse
from pathlib import Path

from tff_health.commands import config_from
from tff_health.commands.flags import add_flags
from tff_health.deployment.certificates import Identity, Pins
from tff_health.evaluation.closing import closing_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="CONFIG")
    add_flags(parser, "key", required=True)
    add_flags(parser, "out", "methods", "set", "resume")


def main(
    source: str, *, key: str, out: str | None, methods: list[str] | None, set: list[str], resume: bool
) -> None:
    config = config_from(source, set, methods=methods)
    pins = Pins.load(config, Path(source).parent)
    identity = Identity.load(Path(key), pins.coordinator, of="the coordinator")

    from tff_health.deployment import folders
    from tff_health.runs import format_1

    command = folders.command_for(
        ["serve", source], {"key": key, "methods": ",".join(methods or ()), "set": set}
    )
    folder = folders.chosen(Path(source).stem, out, resume=resume, continuing=command)
    if format_1.is_in(folder):
        print(folders.earlier_summary(folder))
        return

    from tff_health.deployment.coordinator import serve
    from tff_health.deployment.terms import Terms

    print(closing_table(serve(config, Terms(config, pins), identity, folder, resume=resume), folder))
