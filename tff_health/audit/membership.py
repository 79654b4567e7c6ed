"""Trains a method's models as a run would, and asks of each which patients it has seen."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from privacy.audit.membership import attack_metrics, reference_scores
from tff_health.data.patients import Patients
from tff_health.data.preprocessing import Preprocessing
from tff_health.data.splits import Trial, split_for, uniform
from tff_health.methods.method import Method
from tff_health.runs.simulated_trial import run_trial
from tff_health.runtime.simulation import CORES

_MOST_ATTACKED = 50_000


def attack(
    method: Method, patients: Patients, models: int, advance: Callable[[], object]
) -> dict[str, dict[str, float]]:
    """Each seed holds out other patients, so each model's references come with it for free.

    The method's config must hold patients out without stratifying, which would tie them to each other.
    """
    config, outcome = method.config, method.outcome
    rows = np.flatnonzero(uniform(patients.keys, "attacked") < _MOST_ATTACKED / len(patients))

    def observe(seed: int) -> tuple[np.ndarray, np.ndarray]:
        trial = Trial(method.name, config.protocol, config.first_seed + seed)
        result = run_trial(trial, method, patients, threads=False)
        model, trained_on = result.model(method), split_for(trial, config, patients, outcome).train
        preprocessing = Preprocessing(
            model.encoding, method.settings(result.statistics), [patients[trained_on]]
        )
        fit = outcome.closeness(patients.labels[rows], model.predict(preprocessing.inputs(patients[rows])))
        advance()
        return fit, np.isin(rows, trained_on)

    with ThreadPoolExecutor(CORES) as pool:
        fits, members = map(np.array, zip(*pool.map(observe, range(models)), strict=True))
    return {
        "loss_threshold": attack_metrics(fits, members),
        "reference_models": attack_metrics(reference_scores(fits, members), members),
    }
