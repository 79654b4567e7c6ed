"""What a site makes of the final model for itself. All of it is exact, so it stays there."""

import dataclasses
from pathlib import Path
from typing import Any, cast

from tff_health import report
from tff_health.config import Config, Settings
from tff_health.deployment import say
from tff_health.deployment.local import Local
from tff_health.errors import UserError
from tff_health.evaluation import schema
from tff_health.methods.derived import DerivedMethod
from tff_health.methods.method import Method, Roster
from tff_health.methods.result import TrialResult
from tff_health.release import personal, writing
from tff_health.report.findings import write_findings
from tff_health.runs import results
from tff_health.runs.simulated_trial import run_trial
from tff_health.runs.variants import method_for

_ADAPTED, _ALONE = "personalized", "local"


def write_personalized(folder: Path, local: Local, result: TrialResult) -> None:
    """Adapted to the training patients alone, so that the site's test scores are this model's."""
    method, patients = local.terms.method, local.cohort.patients[local.split.train]
    if len(patients) and not method.policy.uses_exact_data:
        own = personal.personalized(writing.model_of(method, result), patients)
        writing.save(folder / _ADAPTED, own)
        say(f"This site's own model is in {folder / _ADAPTED}. {personal.NOT_PRIVATE}")
        say(personal.described(own.adaptation or {}))


def write_results(folder: Path, local: Local, result: TrialResult) -> dict[str, Any] | None:
    """Scores the shared model, the site's own and training alone, on its test patients if it has any."""
    terms, cohort, rows = local.terms, local.cohort, local.split.test
    if not len(rows):
        return None
    predictions = local.predictions([result.weights, result.moments], rows)
    shared = dataclasses.replace(result, rows=rows, predictions=predictions)
    methods, finished = {terms.method.name: terms.method}, {terms.trial: shared}
    for name in (_ADAPTED, _ALONE) if len(local.split.train) else ():
        try:
            method = _on_its_own(name, local)
            trial = method.trials(cohort.patients)[0]
            if method.base:
                finished[trial] = cast(DerivedMethod, method).derive(trial, cohort.patients, shared, 1)
            else:
                finished[trial] = run_trial(trial, method, cohort.patients)
            methods[name] = method
        except UserError as problem:  # which must not cost the site its other scores
            say(f"The results have no row for {name}: {problem}")

    config = terms.config.model_copy(update={"baseline": _ALONE, "methods": list(methods)})
    scored = results.score(methods, cohort.patients, finished)
    release = terms.method.name if terms.policy.may_release else None
    contents = results.results(config, cohort, methods, finished, scored, release)
    contents["data"]["synthetic"] = terms.settings.synthetic
    write_findings(folder, config, cohort, methods, finished, scored, contents["featured"])
    schema.write(folder / "results.json", contents)
    report.write_report(folder)
    return contents


def _on_its_own(name: str, local: Local) -> Method:
    """Under its own plans. The run's settings were chosen for the shared method, and could handicap it."""
    terms = local.terms
    kept = {key: value for key, value in terms.config.resolved().items() if key not in Settings.model_fields}
    method = method_for(name, Config.parse(kept), terms.task, Roster(local.cohort.patients.roster))
    method.base = terms.method if name == _ADAPTED else None
    return method
