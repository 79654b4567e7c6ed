"""A whole audit: both kinds of attack on each method of a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tff_health import report, storage
from tff_health.audit import canary_audit, membership
from tff_health.audit.terms import refuse_forbidden
from tff_health.config import Config
from tff_health.data.cohort import load_cohort, task_for
from tff_health.data.patients import Patients
from tff_health.errors import UserError
from tff_health.methods import registry
from tff_health.methods.method import Method
from tff_health.progress import progress_bar
from tff_health.runs import run_folder
from tff_health.runs.experiment import Experiment
from tff_health.runs.variants import as_config

MODELS, FEWEST_MODELS = 16, 4


def audit(config: Config | Mapping[str, Any] | str | Path, out: str | Path) -> dict[str, Any]:
    """Writes audit.json in the folder `out`, which may be a finished run's, and returns its contents."""
    config = as_config(config)
    folder, task = Path(out).expanduser(), task_for(config)
    if config.data:
        refuse_forbidden(task, Path(config.data))
    names = [name for name in config.methods if registry.class_of(config, name).has_one_model]
    if not names:
        raise UserError(
            f"under `{config.methods[0]}` no model leaves its site, so there is nothing to attack"
        )
    models = config.seeds if config.seeds and config.seeds >= FEWEST_MODELS else MODELS
    held_out = config.model_copy(update={"protocol": "hold-out", "stratify": False, "methods": names})
    experiment = Experiment(held_out, load_cohort(config, task), folder, scores_only=True)
    with run_folder.locked(folder):
        _check_same_run(experiment)
        patients = experiment.cohort.patients
        methods = {
            name: _audit_method(method, patients, models) for name, method in experiment.methods.items()
        }
        storage.write_json(folder / "audit.json", {"methods": methods})
        report.write_report(folder)
    return storage.read_json(folder / "audit.json")


def _check_same_run(experiment: Experiment) -> None:
    """A run's report shows the audit in its folder, so that must be of the run's own models."""
    folder, config = experiment.folder, experiment.config
    if not (folder / "results.json").exists():
        if (folder / "config.yaml").exists():
            raise UserError(f"{folder} holds an unfinished run: finish it, or choose another --out")
        if (folder / "report.html").exists() and not (folder / "audit.json").exists():
            raise UserError(
                f"{folder} holds another report, which is never overwritten: choose another --out"
            )
        return
    run = run_folder.stored_config(folder)
    if storage.read_json(folder / "provenance.json")["data_sha256"] != experiment.cohort.digest:
        raise UserError(f"the run in {folder} was on other patients: choose another --out")
    for name in experiment.methods:
        if name in run.methods and _training_of(run, name) != _training_of(config, name):
            raise UserError(
                f"the run in {folder} trained {name} with other settings. "
                f"Audit {folder / 'config.yaml'}, or choose another --out."
            )


def _training_of(config: Config, name: str) -> object:
    return (
        config.method_of(name),
        registry.class_of(config, name).plans_in(config, name),
        config.privacy_of(name),
    )


def _audit_method(method: Method, patients: Patients, models: int) -> dict[str, Any]:
    budget, canary = method.budget, None
    claimed = budget.spent if budget and not method.policy.no_guarantee else None
    with progress_bar(method.name, models + (canary_audit.RUNS if budget else 0)) as bar:
        if budget:  # the statistics only choose the plan here
            canary = canary_audit.audit_canaries(method, method.survey.exact(patients), advance=bar.update)
        found = canary_audit.contradictions(canary, claimed) if canary and claimed else []
        attacks = membership.attack(method, patients, models, bar.update)
    return {
        "claimed_epsilon": claimed,
        "unit": method.policy.unit,
        "canary": canary,
        "contradictions": found,
        "attacks": attacks,
        "models": models,
    }
