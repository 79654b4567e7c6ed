"""From finished trials to the rows of the results."""

import collections
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from tff_health.config import Config
from tff_health.data.cohort import Cohort
from tff_health.data.patients import Patients
from tff_health.data.splits import EVERYONE, OWN_SITE, fold_without
from tff_health.evaluation.results import Pair, results_of
from tff_health.evaluation.scoring import Predictions, Scored, Tested
from tff_health.methods import registry
from tff_health.methods.method import Method
from tff_health.methods.result import Finished, TrialResult
from tff_health.release.statement import statement


def score(rows: Mapping[str, Method], patients: Patients, finished: Finished) -> dict[str, Scored]:
    return {
        name: Scored(
            method.outcome,
            patients.labels,
            _tested(patients, _of(name, finished)),
            private=method.adds_noise,
        )
        for name, method in rows.items()
    }


def results(
    config: Config,
    cohort: Cohort,
    rows: Mapping[str, Method],
    finished: Finished,
    scored: Mapping[str, Scored],
    release: str | None,
) -> dict[str, Any]:
    """The contents of results.json."""
    featured = registry.featured(config) if registry.featured(config) in rows else next(iter(rows))
    about = {
        name: training_summary(method, list(_of(name, finished).values()))
        | {"other_sites_models": any(trial.fold == OWN_SITE for trial in _of(name, finished))}
        for name, method in rows.items()
    }
    return results_of(
        cohort,
        scored,
        about=about,
        task=config.task,
        protocol=config.protocol,
        release=release,
        featured=featured,
        baseline=config.compared_with,
        privacy_cost=_privacy_cost(rows, featured, config.compared_with),
        joining=None if config.protocol == "leave-one-site-out" else _joining(rows, featured),
        groups=config.groups,
        thresholds=config.thresholds,
    )


def _of(name: str, finished: Finished) -> Finished:
    return {trial: result for trial, result in finished.items() if trial.variant == name}


def _privacy_cost(rows: Mapping[str, Method], featured: str, baseline: str) -> Pair | None:
    """Against one model without privacy: a pooled one if there is any, and of those the baseline."""
    exact = [name for name, method in rows.items() if method.has_one_model and not method.policy.unit]
    if not (exact and rows[featured].policy.unit):
        return None
    return featured, min(exact, key=lambda name: (rows[name].is_federated, name != baseline))


def _joining(rows: Mapping[str, Method], featured: str) -> Pair | None:
    """The best that a site gets by joining, which is a model adapted to it, against training alone."""
    own = {name: method for name, method in rows.items() if not method.has_one_model}
    alone = next((name for name, method in own.items() if not method.base), None)
    joined = next((name for name, method in own.items() if method.base is rows[featured]), featured)
    return (joined, alone) if alone and rows[featured].is_federated else None


def _tested(patients: Patients, finished: Finished) -> Tested:
    groups = collections.defaultdict(list)
    for trial, result in finished.items():
        if trial.fold == OWN_SITE:
            sites = patients.sites[result.rows]
            for site in np.unique(sites):
                own = Predictions(result.rows[sites == site], result.predictions[sites == site])
                groups[trial.seed, fold_without(patients.roster, site)].append(own)
        elif trial.fold != EVERYONE:
            groups[trial.seed, trial.fold].append(Predictions(result.rows, result.predictions))
    if any(trial.fold == OWN_SITE for trial in finished):
        return groups
    # Under `local`, each site's model answers for that site's test patients.
    return {
        key: [Predictions(*map(np.concatenate, zip(*parts, strict=True)))] for key, parts in groups.items()
    }


def training_summary(method: Method, trained: list[TrialResult]) -> dict[str, Any]:
    plan, policy = method.plan_for(trained[-1].statistics.patients), method.policy
    privacy = statement(method, plan)
    rounds = [record for result in trained for record in result.history]

    def total(key: str) -> float:
        return sum(record[key] for record in rounds)

    return {
        "method": method.config.method_of(method.name),
        "description": (inspect.getdoc(method) or "").partition("\n")[0],
        "epsilon": privacy["epsilon"] if privacy and not policy.no_guarantee else None,
        "nominal_epsilon": privacy["epsilon"] if privacy and policy.no_guarantee else None,
        "no_guarantee": policy.no_guarantee,
        "privacy": privacy and {key: value for key, value in privacy.items() if key != "epsilon"},
        "train_seconds": sum(result.seconds for result in trained),
        "patient_gradients": sum(result.patient_gradients for result in trained),
        "models": len(trained),
        "rounds": len(rounds) / len(trained),
        "lost_rounds": sum(result.lost_rounds for result in trained),
        "parameters": method.parameters(trained[-1].statistics.patients),
        "seconds_per_round": total("seconds") / max(len(rounds), 1),
        "update_bytes": total("bytes_up") / max(total("sites"), 1) if method.is_federated else None,
        "total_bytes": (total("bytes_up") + total("bytes_down")) / len(trained)
        if method.is_federated
        else None,
        "curve": _mean_curve(rounds, ["loss", *method.outcome.scores]),
        "settings": registry.settings_in_use(method, plan),
    }


def _mean_curve(rounds: list[dict[str, float]], keys: list[str]) -> list[dict[str, Any]]:
    """Validation scores by round, over the trials that were validated in that round."""
    by_round: dict[float, dict[str, list[float]]] = collections.defaultdict(dict)
    for record in rounds:
        for key in filter(record.__contains__, keys):
            by_round[record["round"]].setdefault(key, []).append(record[key])
    return [
        {"round": round} | {key: np.mean(values) for key, values in scores.items()}
        for round, scores in sorted(by_round.items())
    ]
