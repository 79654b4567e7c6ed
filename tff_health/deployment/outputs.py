"""The model that every party writes, and the coordinator's noised results."""

from pathlib import Path

import numpy as np

from tff_health.data.statistics import Statistics, Total
from tff_health.deployment.terms import Terms
from tff_health.deployment.wire import Tensors
from tff_health.evaluation import schema
from tff_health.methods.result import TrialResult
from tff_health.release import writing
from tff_health.runs import results
from tff_health.runtime.rounds import Record


def result_of(
    terms: Terms, statistics: Statistics, model: Tensors, history: list[Record], *, lost_rounds: int
) -> TrialResult:
    """It holds no patient's prediction."""
    passes = terms.method.passes_per_round(terms.method.settings(statistics)) * len(history)
    return TrialResult(
        rows=np.zeros(0, int),
        predictions=np.zeros(0),
        weights=model[0],
        moments=model[1],
        statistics=statistics,
        history=history,
        lost_rounds=lost_rounds,
        seconds=sum(record["seconds"] for record in history),
        patient_gradients=statistics.patients * passes,
    )


def write_model(folder: Path, terms: Terms, result: TrialResult) -> None:
    if terms.policy.may_release:
        writing.write_release(folder / "release", terms.method, result, terms.settings.synthetic)
    else:
        writing.write_model(folder / "models" / terms.method.name, terms.method, result)


def write_noised_results(folder: Path, terms: Terms, result: TrialResult, test: Total | None) -> None:
    method, statistics = terms.method, result.statistics
    events = list(filter(None, [terms.held_out_event("validation"), terms.held_out_event("test")]))
    about = results.training_summary(method, [result]) | {
        "held_out_events": [event.as_json() for event in events],
    }
    labels = {name: value for name, value, _ in method.outcome.describe(statistics.labels)}
    contents = terms.held_out.results(
        np.array(test.values) if test else None,
        test.stddev if test else terms.held_out_multiplier("test"),
        method.name,
        about,
        task=terms.config.task,
        protocol=terms.config.protocol,
        release=method.name if terms.policy.may_release else None,
        data={
            "synthetic": terms.settings.synthetic,
            "source": terms.config.data,
            "training_patients": round(statistics.patients),
            "labels": labels,
            "classes": {name: round(labels[name]) for name in terms.task.layout.classes},
            "roster": terms.sites,
            "caveats": [_caveat(terms, test), *terms.task.caveats()],
        },
    )
    schema.write(folder / "results.json", contents)


def _caveat(terms: Terms, test: Total | None) -> str:
    if test is None:
        return "There are no test scores: a site dropped out of each try that the budget covers."
    patients = terms.held_out.patients(np.array(test.values))
    noise = "with noise" if test.stddev else "without noise"
    return f"These scores come from binned sums over about {patients:,.0f} test patients, {noise}."
