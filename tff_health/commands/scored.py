"""What `evaluate` and `personalize` share: a model, a labelled table and a new folder."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tff_health.commands.flags import add_flags

if TYPE_CHECKING:
    from tff_health.data.cohort import Cohort
    from tff_health.release.loading import Release


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="MODEL")
    add_flags(parser, "data", "out", required=True)
    add_flags(parser, "trust")


def opened(folder: str, data: str, out: str, trust: list[str] | None) -> tuple["Release", "Cohort", Path]:
    source, target = Path(data), Path(out)

    from tff_health.data.cohort import load_scored
    from tff_health.runs.model import load, new_folder

    new_folder(target)
    release = load(folder, trust or ()).release
    cohort = load_scored(release.task, source)
    print(cohort.describe(), flush=True)
    return release, cohort, target
