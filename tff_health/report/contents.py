"""Which sections a folder's report has, and in what order."""

from pathlib import Path

from tff_health.report import opening, sweep, task_report
from tff_health.report.parts import Report
from tff_health.report.run import Run, optional
from tff_health.report.sections import (
    audit,
    errors,
    groups,
    importance,
    privacy,
    provenance,
    scores,
    training,
)


def report_of(folder: Path) -> Report:
    config = folder / "config.yaml"
    config_text = config.read_text(encoding="utf-8") if config.is_file() else ""
    audited = optional(folder / "audit.json")
    if (folder / "sweep.json").is_file():
        swept = sweep.Sweep.read(folder)
        first = swept.points[0].run
        sections = [sweep.section(swept), audit.section(audited), provenance.section(swept.provenance)]
        title = f"{opening.title(first)}: a sweep"
        return Report(title, sweep.answer(swept), opening.warnings(first), sections, config_text)
    if audited and not (folder / "results.json").is_file():
        sections = [audit.section(audited), provenance.section(optional(folder / "provenance.json"))]
        return Report("Privacy audit", [], [opening.EXACT], sections, config_text)

    run = Run.read(folder)
    of_task = task_report.hook(run.results.get("task", ""), "sections")
    sections = [
        scores.section(run),
        training.section(run),
        errors.section(run),
        groups.section(run),
        importance.section(run),
        privacy.section(run),
        audit.section(audited),
        *(of_task(run) if of_task else ()),
        provenance.section(run.provenance),
    ]
    return Report(opening.title(run), opening.answer(run), opening.warnings(run), sections, config_text)
