"""Write a model's prediction for each patient."""

import argparse
from pathlib import Path

from tff_health.commands.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="MODEL")
    add_flags(parser, "data", "out", required=True)
    add_flags(parser, "overwrite", "explain", "trust")
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="for two classes, predict the second from this risk up"
    )


def main(
    folder: str,
    *,
    data: str,
    out: str,
    overwrite: bool,
    explain: bool,
    trust: list[str] | None,
    threshold: float | None,
) -> None:
    from tff_health.data.cohort import load_new_patients
    from tff_health.data.tables.writing import Output
    from tff_health.runs.run_folder import refuse_inside_release

    source, target = Path(data), Path(out)
    output = Output(target, command="predict", inputs=[source, Path(folder)], overwrite=overwrite)
    refuse_inside_release(target)

    from tff_health.runs.model import load, predictions_for

    release = load(folder, trust or ()).release
    new = load_new_patients(release.task, source)
    output.write(predictions_for(release, new, threshold=threshold, explain=explain))
    print(*new.account.lines(), sep="\n")
    print(f"{len(new.patients):,} predictions are in {target}")
    if noted := int((new.notes != "").sum()):
        print(f"{noted:,} have a `note`. Of those, {new.lost.sum():,} lack a required value, and so a risk.")
