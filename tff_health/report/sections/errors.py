"""Where the methods go wrong: confusion matrices, scores per class, ROC and calibration curves."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas

from tff_health.evaluation.metrics import ratio
from tff_health.report import charts
from tff_health.report.parts import Figure, Part, Section, Table
from tff_health.report.run import Run
from tff_health.report.wording import number, spoken

_PER_CLASS = {"recall": "Sensitivity", "specificity": "Specificity", "f1": "F1", "auc": "AUC"}
_MOST_NAMED_CLASSES = 12


def section(run: Run) -> Section:
    classes = list(run.data.get("classes") or run.methods[run.featured].get("per_class") or ())
    parts: list[Part] = []
    if classes and (matrices := run.having("confusion")):
        parts.append(confusion_figure(matrices, classes))
    parts.append(_per_class(run))
    if run.findings.get("curves"):
        parts += [_roc(run), _calibration(run)]
    return Section("Errors", parts)


def confusion_figure(matrices: Mapping[str, Any], classes: Sequence[str]) -> Figure:
    most = 4 if len(classes) <= 5 else 2
    down = math.ceil(len(matrices) / most)
    across = math.ceil(len(matrices) / down)
    names = [charts.short(spoken(each), 14) for each in classes] * (len(classes) <= _MOST_NAMED_CLASSES)

    def draw(canvas: Canvas) -> None:
        for at, (name, counts) in enumerate(matrices.items()):
            axes = canvas.add_subplot(down, max(across, 2), at + 1)
            counts = np.maximum(charts.floats(counts), 0)  # a noised count can be negative
            shares = 100 * ratio(counts, counts.sum(1, keepdims=True))
            places = np.arange(len(classes))
            axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=100)
            for row, column in np.argwhere(shares >= 0.5) if names else ():
                ink = "white" if shares[row, column] > 55 else "black"
                text = f"{shares[row, column]:.0f}"
                axes.text(column, row, text, ha="center", va="center", size=7, color=ink, in_layout=False)
            axes.set(title=charts.short(name, 24), xticks=[], yticks=[], ylim=(len(classes) - 0.5, -0.5))
            axes.spines[:].set(visible=True, color=charts.GREY)
            if at % across == 0:
                axes.set_yticks(range(len(names)), names)
                axes.set_ylabel("Actual")
            if at // across == down - 1:
                axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
                axes.set_xlabel("Predicted")

    note = "Each row adds up to 100%. A blank cell holds less than 0.5%."
    height = 0.7 + down * (1.55 if across > 2 else 2.4)
    return Figure("confusion", "Confusion matrices (% of each actual class)", draw, height, note)


def _per_class(run: Run) -> Table:
    rows = [
        {"Class": spoken(name)} | {title: number(scores.get(key)) for key, title in _PER_CLASS.items()}
        for name, scores in (run.methods[run.featured].get("per_class") or {}).items()
    ]
    return Table("classes", f"Scores of {run.featured} for each class against the rest", rows)


def _roc(run: Run) -> Figure:
    axes = {"xlabel": "False-positive rate", "ylabel": "True-positive rate"}
    note = "Each class against the rest, over the first seed's test patients."
    return _curves(run, "roc", "ROC curves", "Mean over the classes", axes, note, marker="")


def _calibration(run: Run) -> Figure:
    axes = {"xlabel": "Predicted probability", "ylabel": "Observed share"}
    note = (
        "A calibrated model follows the diagonal. The first seed's test patients are put in ten bins, "
        "and a bin with fewer than ten of them is left out."
    )
    return _curves(run, "calibration", "Calibration", "The predicted class", axes, note, marker="o")


def _curves(
    run: Run, kind: str, caption: str, title: str, labels: dict[str, Any], note: str, *, marker: str
) -> Figure:
    """Every method on the left, and every class of the featured method on the right."""
    found = run.findings["curves"]
    by_method = {name: curves[kind] for name, curves in found.items() if curves[kind]}
    by_class = {spoken(name): curve for name, curve in found[run.featured][f"{kind}_by_class"].items()}
    named = len(by_class) <= _MOST_NAMED_CLASSES

    def draw(canvas: Canvas) -> None:
        left, right = charts.panels(canvas, 2)
        charts.lines(left, by_method, charts.looks(run.methods), **({} if marker else {"marker": ""}))
        charts.lines(right, by_class, charts.shades(list(by_class)), marker=marker)
        for axes, heading in ((left, title), (right, f"Each class, by {charts.short(run.featured)}")):
            axes.plot([0, 1], [0, 1], ":", color=charts.GREY, zorder=1)
            axes.set(title=heading, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], **labels)
            if axes is left or named:
                charts.legend(axes, below=True)

    return Figure(kind, caption, draw, 3 + 0.09 * max(len(by_method), len(by_class) * named), note)
