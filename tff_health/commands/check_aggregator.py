"""Test an aggregator against what it declares."""

import argparse

from tff_health.commands.flags import add_flags
from tff_health.config.loading import parse_change, parse_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_flags(parser, "set")


def main(name: str, *, set: list[str]) -> int:
    arguments = dict(map(parse_change, set))
    # A list of entries, as a config's `aggregator` may be.
    aggregator = parse_yaml(name, name) if name.startswith("[") else name

    from tff_health.methods.checks import check_aggregator

    report = check_aggregator(aggregator, **arguments)
    print(report)
    print("Passed." if report else f"Failed: {', '.join(report.failed)}.")
    return 0 if report else 1
