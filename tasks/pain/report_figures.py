"""The six figures of the pain paper's Results. They describe the cohort, not a model."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from tasks.pain import report_published as paper
from tasks.pain.columns import CLASSES
from tff_health.report import charts, published
from tff_health.report.parts import OURS, PUBLISHED, Figure
from tff_health.report.run import Values
from tff_health.report.wording import spoken

_CLASSES = [spoken(name) for name in CLASSES]
_MOST_CLINICS = 30
_GAPS = "A published bar is missing where the paper's text gives no value."


def rise(means: Sequence[float | None]) -> float | None:
    before, after = means
    return None if before is None or after is None else after - before


def classes(found: Values) -> Figure:
    ours = np.array([each["patients"] for each in found["classes"].values()])
    theirs = np.array([patients for patients, *_ in paper.OUTCOMES.values()])

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        _beside(axes, _CLASSES, 100 * ours / ours.sum(), 100 * theirs / theirs.sum(), "Share of patients (%)")
        axes.set_ylabel("Improvement")
        charts.legend(axes)

    return Figure("pain-figure-1", "Figure 1. Outcome classes", draw, 2)


def classes_by_clinic(found: Values) -> Figure:
    clinics = dict(list(found["clinics"].items())[:_MOST_CLINICS])
    counts = np.array(list(clinics.values()))

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        charts.stacks(axes, list(clinics), dict(zip(_CLASSES, 100 * counts.T / counts.sum(1), strict=True)))
        axes.set_ylabel("Clinic")

    note = "In the paper, on other data, 21.0% to 22.1% of each clinic's patients improve significantly."
    if len(clinics) < len(found["clinics"]):
        note += f" Only the first {_MOST_CLINICS} clinics are shown."
    caption = "Figure 2. Outcome classes at each clinic"
    return Figure("pain-figure-2", caption, draw, max(1.5, 0.7 + 0.26 * len(clinics)), note)


def before_and_after(found: Values) -> Figure:
    titles = {
        "vas": "Pain (VAS, 0 to 10)",
        "odi": "Disability (ODI, %)",
        "sf36_physical": "SF-36 physical (points)",
    }

    def draw(canvas: Canvas) -> None:
        panels = charts.panels(canvas, len(titles), sharey=True)
        for axes, (name, title) in zip(panels, titles.items(), strict=True):
            ours, theirs = found["before_and_after"][name], paper.BEFORE_AND_AFTER[name]
            _beside(axes, ["First visit", "Last visit"], ours, theirs, title)
        charts.shared_legend(canvas)

    return Figure("pain-figure-3", "Figure 3. Mean scores before and after treatment", draw, 1.9)


def performance_gains(found: Values) -> Figure:
    gains = {
        "walk_m": ("Gain in six-minute walk (m)", [walk for *_, walk in paper.OUTCOMES.values()]),
        "grip_kg": ("Gain in grip strength (kg)", [paper.GRIP_GAIN.get(name, np.nan) for name in CLASSES]),
    }

    def draw(canvas: Canvas) -> None:
        panels = charts.panels(canvas, 2, sharey=True)
        for axes, (name, (title, theirs)) in zip(panels, gains.items(), strict=True):
            _beside(axes, _CLASSES, [rise(each[name]) for each in found["classes"].values()], theirs, title)
        panels[0].set_ylabel("Improvement")
        charts.shared_legend(canvas)

    return Figure("pain-figure-4", "Figure 4. Physical performance by class", draw, 2.2, _GAPS)


def treatments(found: Values) -> Figure:
    ours = dict(sorted(found["significant_by_treatment"].items(), key=lambda each: -each[1]))
    names = list(dict.fromkeys([*ours, *paper.SIGNIFICANT_BY_TREATMENT]))

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        _beside(
            axes,
            ["TENS" if name == "tens" else spoken(name) for name in names],
            100 * charts.floats([ours.get(name) for name in names]),
            [paper.SIGNIFICANT_BY_TREATMENT.get(name) for name in names],
            "Patients who improved significantly (%)",
        )
        charts.legend(axes)

    note = (
        f"{_GAPS} The published rates all lie below the paper's own overall rate of 21.5%. "
        "Nothing here adjusts for who got which treatment."
    )
    return Figure("pain-figure-5", "Figure 5. Outcomes by treatment", draw, 0.7 + 0.3 * len(names), note)


def burden(found: Values) -> Figure:
    def draw(canvas: Canvas) -> None:
        panels = charts.panels(canvas, 2, sharex=True, sharey=True)
        for at, (axes, visit) in enumerate(zip(panels, ("First visit", "Last visit"), strict=True)):
            ours = [each["burden"][at] for each in found["classes"].values()]
            theirs = [paper.BURDEN.get(name, (None, None))[at] for name in CLASSES]
            _beside(axes, _CLASSES, ours, theirs, "GAD-7 + PHQ-9 (points)")
            axes.set_title(visit)
        panels[0].set_ylabel("Improvement")
        charts.shared_legend(canvas)

    return Figure("pain-figure-6", "Figure 6. Psychological burden by class", draw, 2.4, _GAPS)


def _beside(
    axes: Axes, labels: Sequence[str], ours: charts.Values, theirs: charts.Values, title: str
) -> None:
    charts.bars(axes, labels, {OURS: ours, PUBLISHED: theirs}, published.LOOKS, "{:z.1f}")
    axes.set_xlabel(title)


ALL = (classes, classes_by_clinic, before_and_after, performance_gains, treatments, burden)
