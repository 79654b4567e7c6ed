"""Score a model on a labelled table, without training."""

from tff_health.commands import scored

add_arguments = scored.add_arguments


def main(folder: str, *, data: str, out: str, trust: list[str] | None) -> None:
    release, cohort, target = scored.opened(folder, data, out, trust)

    from tff_health.evaluation.closing import closing_table
    from tff_health.runs.model import evaluated

    print(closing_table(evaluated(release, cohort, target), target))
