"""Scores at each site, and by sex and age."""

from collections.abc import Mapping

from matplotlib.figure import Figure as Canvas

from tff_health.report import charts
from tff_health.report.parts import Figure, Part, Row, Section, Table
from tff_health.report.run import Run, Values
from tff_health.report.wording import number, significant

_MOST_DRAWN_SITES = 40
_NOTE = "Test patients are counted per fold and seed. A score over few patients is uncertain."


def section(run: Run) -> Section:
    by_site = run.having("per_site")
    sites = _rows(by_site, "Site")
    parts: list[Part] = [_figure(run, by_site)] if 1 < len(sites) <= _MOST_DRAWN_SITES else []
    if len(sites) > 1:
        variances = {name: significant(run.methods[name].get("site_f1_variance"), 2) for name in by_site}
        rows = [*sites, {"Site": "Variance between sites", **variances}]
        parts.append(Table("sites", "Weighted F1 at each site", rows, _NOTE))
    groups = [
        {"By": title} | row
        for title, methods in (run.findings.get("groups") or {}).items()
        for row in _rows(methods, "Group")
    ]
    parts.append(Table("groups", "Weighted F1 by sex and age", groups, _NOTE, labels=2))
    return Section("Sites and groups", parts)


def _rows(methods: Mapping[str, Values], heading: str) -> list[Row]:
    return [
        {heading: group, "Test patients": number(scores.get("patients"), 0)}
        | {name: number(each.get(group, {}).get("weighted_f1")) for name, each in methods.items()}
        for group, scores in next(iter(methods.values()), {}).items()
    ]


def _figure(run: Run, methods: Mapping[str, Values]) -> Figure:
    sites = list(next(iter(methods.values())))
    scores = {
        name: [each.get(site, {}).get("weighted_f1") for site in sites] for name, each in methods.items()
    }

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        charts.dots(axes, sites, scores, charts.looks(run.methods))
        axes.set_xlabel("Weighted F1")
        charts.legend(axes)

    return Figure("sites", "Weighted F1 at each site", draw, 0.8 + 0.16 * max(len(sites), len(methods)))
