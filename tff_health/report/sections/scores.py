"""The methods' scores, and their differences from the baseline."""

from matplotlib.figure import Figure as Canvas

from tff_health.report import charts, wording
from tff_health.report.parts import Figure, Section, Table
from tff_health.report.run import Run, Values
from tff_health.report.wording import SCORES, number

_DRAWN = ("accuracy", "weighted_f1", "macro_auc")
_OTHERS = {"macro_f1": "Macro F1", "sensitivity": "Sensitivity", "specificity": "Specificity"}


def section(run: Run) -> Section:
    figure = [_figure(run)] if run.having("interval") else []
    return Section("Scores", [_table(run), *figure, _differences(run), _spread(run), _methods(run)])


def _table(run: Run) -> Table:
    rows = [
        {"Method": name, "Epsilon": wording.epsilon(method)}
        | {title: wording.with_interval(method, score) for score, title in SCORES.items()}
        for name, method in run.methods.items()
    ]
    note = (
        "Brackets hold 95% bootstrap intervals over the test patients. "
        "They leave out the variation from one training to the next."
    )
    return Table("scores", "Test scores of each method", rows, note if run.having("interval") else "")


def _figure(run: Run) -> Figure:
    names = list(run.methods)

    def draw(canvas: Canvas) -> None:
        for axes, score in zip(charts.panels(canvas, len(_DRAWN), sharey=True), _DRAWN, strict=True):
            for row, (name, style) in enumerate(charts.looks(names).items()):
                ends = (run.methods[name].get("interval") or {}).get(score) or [None, None]
                axes.plot(charts.floats(ends), [row, row], color=style["color"])
                axes.plot(charts.floats([run.methods[name].get(score)]), [row], markersize=4.5, **style)
            axes.set_xlabel(SCORES[score])
            axes.locator_params("x", nbins=4)
            axes.grid()
            charts.rows(axes, names)

    return Figure("scores", "Test scores, with 95% intervals", draw, 0.7 + 0.2 * len(names))


def _differences(run: Run) -> Table:
    compared: dict[tuple[str, str], Values] = {
        (name, SCORES[score]): scores[score]
        for name, scores in (run.results.get("comparisons") or {}).items()
        for score in ("accuracy", "weighted_f1")
    }
    # With a single fold and seed there is nothing to rank.
    smallest = min((each["wilcoxon_smallest_p"] for each in compared.values()), default=1)
    rows = [
        {
            "Method": name,
            "Score": score,
            "Difference": number(each["difference"]),
            "95% interval": wording.interval(each["interval"]),
            "Bootstrap p": "≤0.002" if each["bootstrap_p"] <= 0.002 else number(each["bootstrap_p"]),
        }
        | (_ranked(each) if smallest < 1 else {})
        for (name, score), each in compared.items()
    ]
    note = (
        "The bootstrap is paired over patients, with 1,000 replicates, and its p is not corrected for the "
        "number of comparisons."
    )
    if smallest < 1:
        note += (
            " Rest conclusions on it: Wilcoxon's test takes folds and seeds to be independent, which they "
            f"are not, and with this many its p cannot fall below {wording.significant(smallest, 2)}."
        )
    return Table("differences", f"Differences from {run.results.get('baseline')}", rows, note, labels=2)


def _ranked(difference: Values) -> dict[str, str]:
    return {
        "Wilcoxon p": wording.p_value(difference["wilcoxon_p"]),
        "With Bonferroni": wording.p_value(difference["bonferroni_p"]),
        "Cohen's d": number(difference["cohens_d"], 1),
    }


def _spread(run: Run) -> Table:
    repeated = any(len(trials) > 1 for trials in run.having("trials").values())
    shown = (SCORES if repeated else {}) | _OTHERS
    rows = [
        {"Method": name}
        | {title: wording.with_sd(run.methods[name], score) for score, title in shown.items()}
        for name in run.having("macro_f1")
    ]
    caption = "Mean ± SD over folds and seeds" if repeated else "Further scores"
    return Table("more-scores", caption, rows, "Sensitivity and specificity are means over the classes.")


def _methods(run: Run) -> Table:
    rows = [
        {
            "Method": name,
            "How it trains": wording.METHODS.get(method.get("method", name), wording.ABSENT),
            "Trained weights": number(method.get("parameters"), 0),
        }
        for name, method in run.methods.items()
    ]
    return Table("methods", "The methods", rows, labels=2)
