"""Runs each point of a grid, into one table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tff_health import report, storage
from tff_health.config.grid import Point
from tff_health.data.cohort import load_cohort, task_for
from tff_health.errors import UserError
from tff_health.evaluation import schema
from tff_health.methods import registry
from tff_health.methods.method import Method
from tff_health.runs import format_1, run_folder, scheduling
from tff_health.runs.experiment import Experiment

_COSTS = ("epsilon", "update_bytes", "train_seconds")


def validate_points(points: Sequence[Point], changes: Sequence[str]) -> None:
    """A key is refused if it does nothing at any point, since its curve would be pure noise."""
    configs = [point.config for point in points]
    has_visits = bool(task_for(configs[0]).layout.visits)
    for config in configs:
        registry.validate(config, has_visits=has_visits)
    registry.refuse_unused([*changes, *points[0].values], configs, has_visits=has_visits)


def run_sweep(
    points: Sequence[Point], folder: Path, *, resume: bool, ray: str | None = None
) -> list[dict[str, Any]]:
    """Returns a row for each point and method. No point writes a release, since their costs add up."""
    experiments = _experiments(points, folder)
    with run_folder.locked(folder):
        _begin(folder, points, resume=resume)
        for experiment in experiments:
            experiment.begin(resume=resume)
        experiments[0].build()
        if ray:
            scheduling.train(experiments, ray=ray)
        rows = []
        for point in points:
            experiment = experiments.pop(0)  # and with it go its compiled graphs
            print(_label(point.values), flush=True)
            scheduling.train([experiment])
            experiment.finish()
            results = schema.read(experiment.folder / "results.json")
            shown = [*(key for key, score in results["scores"].items() if score["lead"]), *_COSTS]
            for name, scores in results["methods"].items():
                rows.append({**point.values, "method": name, **{key: scores[key] for key in shown}})
        report.write_report(folder)
    return rows


def _experiments(points: Sequence[Point], folder: Path) -> list[Experiment]:
    """A row that the keys do not change is trained once, at the first point."""
    cohorts, experiments, homes = {}, [], dict[str, Path]()
    for point in points:
        config, own = point.config, folder / point.folder
        data = config.model_dump_json(
            include={"task", "options", "schema_", "data", "sites", "drafted_sites"}
        )
        if data not in cohorts:
            cohorts[data] = load_cohort(config)
        cohort = cohorts[data]
        if is_old := format_1.is_in(own):
            cohort, config = format_1.continued(own, run_folder.stored_config(own), config, cohort)
        experiment = Experiment(config, cohort, own, scores_only=True)
        for name, method in () if is_old else experiment.methods.items():
            experiment.trained_in[name] = homes.setdefault(repr((data, _training_of(method))), own)
        experiments.append(experiment)
    return experiments


def _training_of(method: Method) -> object:
    """All that its trials follow from, other than the patients and the seed."""
    config, plans = method.config, enumerate(method.plans)
    return (
        method.name,
        config.method_of(method.name),
        [(plan.from_patients, registry.settings_in_use(method, index)) for index, plan in plans],
        method.unit and (method.privacy, method.policy, config.merge_sites),
        (config.protocol, config.stratify, config.folds, config.test_fraction, config.validation_fraction),
        method.base and _training_of(method.base),
    )


def _begin(folder: Path, points: Sequence[Point], *, resume: bool) -> None:
    described = {
        "keys": list(points[0].values),
        "points": [{"folder": each.folder, "values": each.values} for each in points],
    }
    if not (folder / "sweep.json").exists():
        run_folder.refuse_other_files(folder)
        storage.write_json(folder / "sweep.json", described)
    elif not resume:
        raise UserError(
            f"{folder} holds a sweep, which is never overwritten: add --resume, or choose another --out"
        )
    elif storage.read_json(folder / "sweep.json") != described:
        raise UserError(f"cannot resume {folder}: it was started with another grid")


def _label(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
