"""results.json, as a simulation, a site and a coordinator all write it. docs/outcomes.md gives each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import pydantic

from tff_health import storage
from tff_health.errors import UserError
from tff_health.outcomes import Classes, Outcome

Number = float | None  # null where it is undefined
Interval = tuple[Number, Number] | None


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")


class _WithScores(pydantic.BaseModel):
    """Its further keys are those of `Results.scores`."""

    model_config = pydantic.ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number]


class ScoreKind(_Part):
    title: str
    better: Literal["higher", "lower", "one", "zero"]
    meaning: str
    lead: bool
    by_group: bool


class Alert(_Part):
    kind: Literal["no-better-than-guessing", "never-predicts", "miscalibrated"]
    serious: bool
    text: str


class Data(_Part):
    synthetic: bool
    source: str | None
    caveats: list[str]
    labels: dict[str, int | Number] = {}
    classes: dict[str, int] = {}
    patients: int | None = None
    unlabelled: int | None = None
    sites: dict[str, int] = {}
    rows: int | None = None
    left_out: dict[str, int] = {}
    skipped: list[str] = []
    impossible: dict[str, int] = {}
    missing: dict[str, float] = {}
    # A coordinator knows only these.
    training_patients: int | None = None
    roster: list[str] = []


class Trial(_WithScores):
    seed: int
    fold: str


class Group(_WithScores):
    patients: int | float
    events: int | None = None
    interval: dict[str, Interval] = {}


class Row(_WithScores):
    sd: dict[str, Number] = {}
    interval: dict[str, Interval] = {}
    interval_covers: Literal["patients and trainings", "patients", "noise"] | None = None
    trainings: int = 1
    trials: list[Trial] = []
    per_site: dict[str, Group] = {}
    per_group: dict[str, dict[str, Group]] = {}
    per_class: dict[str, dict[str, Number]] = {}
    confusion: list[list[float]] | None = None
    site_f1_variance: Number = None
    figures: dict[str, Any] = {}


class Rule(Row):
    description: str


class Method(Row):
    """A model that is only evaluated has none of the figures of training."""

    method: str
    description: str | None = None
    epsilon: Number = None
    nominal_epsilon: Number = None
    no_guarantee: str | None = None
    privacy: dict[str, Any] | None = None
    other_sites_models: bool = False
    train_seconds: Number = None
    patient_gradients: Number = None
    models: int | None = None
    rounds: Number = None
    parameters: int | None = None
    seconds_per_round: Number = None
    update_bytes: Number = None
    total_bytes: Number = None
    curve: list[dict[str, int | Number]] = []
    settings: dict[str, Any] = {}
    lost_rounds: int = 0
    held_out_events: list[dict[str, Any]] = []


class Difference(_Part):
    difference: Number
    interval: Interval
    p: Number = None


class Comparison(Difference):
    uncorrected_p: Number = None
    wilcoxon_p: Number = None
    bonferroni_p: Number = None
    wilcoxon_smallest_p: Number = None
    cohens_d: Number = None
    bootstrap_p: Number = None  # only in format 1


class SiteDifferences(_Part):
    patients: int
    events: int | None
    scores: dict[str, Difference]


class Contrast(_Part):
    method: str
    against: str
    scores: dict[str, Difference]
    per_site: dict[str, SiteDifferences] = {}


class Results(_Part):
    task: str
    outcome: dict[str, Any]
    alerts: list[Alert] = []
    notes: list[str] = []
    noised: bool = False
    data: Data
    protocol: str
    seeds: int
    release: str | None
    featured: str
    baseline: str
    scores: dict[str, ScoreKind]
    guessing: dict[str, Number] = {}
    methods: dict[str, Method]
    rules: dict[str, Rule] = {}
    comparisons: dict[str, dict[str, Comparison]] = {}
    privacy_cost: Contrast | None = None
    joining: Contrast | None = None


def checked(results: Mapping[str, Any]) -> dict[str, Any]:
    """As plain values with every key, and with each row's scores first."""
    whole = Results.model_validate(storage.plain(results)).model_dump(mode="json")
    for rows in (whole["methods"], whole["rules"]):
        rows.update({name: dict.fromkeys(whole["scores"]) | row for name, row in rows.items()})
    return whole


def write(path: Path, results: Mapping[str, Any]) -> None:
    storage.write_json(path, checked(results), format=2)


def read(path: Path) -> dict[str, Any]:
    try:
        return checked(storage.read_json(path, [_from_format_1]))
    except (pydantic.ValidationError, KeyError):
        raise UserError(f"{path} is damaged") from None


def described(outcome: Outcome) -> dict[str, Any]:
    """The keys `outcome` and `scores`."""
    kinds = {
        key: {field: getattr(score, field) for field in ScoreKind.model_fields}
        for key, score in outcome.scores.items()
    }
    return {"outcome": outcome.to_json(), "scores": kinds}


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Every value stays as it was."""
    methods, classes = saved["methods"], saved["data"]["classes"]
    added, first = described(Classes(tuple(classes))), next(iter(methods))
    scores = {key: kind for key, kind in added["scores"].items() if key in methods[first]}
    for key in ("sensitivity", "specificity"):
        scores[key] |= {"title": f"Mean {key}", "meaning": "The mean over the classes."}
    for key in ("weighted_f1", "kappa"):
        scores[key]["lead"] = True
    scores["macro_auc"]["by_group"] = False
    note = (
        "These results are from an earlier version, whose intervals and tests leave out the variation "
        "between trainings. Run it again before you conclude that two methods differ."
    )
    return saved | {
        "outcome": added["outcome"],
        "scores": scores,
        "notes": [note] if any("interval" in each for each in methods.values()) else [],
        "featured": saved["release"] or first,
        "data": saved["data"] | {"labels": classes},
        "methods": {
            name: row
            | {
                "interval_covers": "patients" if "interval" in row else None,
                "trainings": len(row.get("trials", [row])),
                "other_sites_models": (row["method"], saved["protocol"]) == ("local", "leave-one-site-out"),
            }
            for name, row in methods.items()
        },
    }
