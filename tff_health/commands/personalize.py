"""Adapt a release to one site's own patients."""

from tff_health.commands import scored

add_arguments = scored.add_arguments


def main(folder: str, *, data: str, out: str, trust: list[str] | None) -> None:
    release, cohort, target = scored.opened(folder, data, out, trust)

    from tff_health.release import personal
    from tff_health.runs.model import Model

    own = personal.personalized(release, cohort.patients)
    Model(own).save(target)
    print(personal.described(own.adaptation or {}))
    print(f"This site's model is in {target}. {personal.NOT_PRIVATE}")
