"""What a run will spend and about how long it will take, before it starts."""

import time

import numpy as np

from tff_health.data.splits import split_for
from tff_health.methods.method import Method
from tff_health.methods.processes import SiteData
from tff_health.release.statement import describe
from tff_health.report.wording import duration
from tff_health.runs.experiment import Experiment
from tff_health.runtime import Simulation, values
from tff_health.runtime.simulation import CORES

_PROBE_GRADIENTS = 10_000


def forecast(experiment: Experiment) -> list[str]:
    lines = [line for method in experiment.methods.values() if method.budget for line in describe(method)]
    seconds = {name: _seconds(experiment, method) for name, method in experiment.methods.items()}
    parts = ", ".join(f"{name} {duration(each)}" for name, each in seconds.items())
    return [*lines, f"Estimated training time: {duration(sum(seconds.values()))} ({parts})."]


def _seconds(experiment: Experiment, method: Method) -> float:
    """Scales up the time of one round on made-up patients, which spends nothing."""
    patients, trials = experiment.cohort.patients, experiment.unfinished(method.name)
    splits = [split_for(trial, experiment.config, patients, method.outcome) for trial in trials]
    if not splits or method.base:
        return 0.0
    statistics = method.survey.exact(patients[splits[0].train])  # only to choose the plan
    settings, sites = method.settings(statistics), max(method.policy.minimum_roster, 2)
    count = int(np.clip(_PROBE_GRADIENTS / method.passes_per_round(settings), 64, 100_000))
    network, random = method.network(method.plan_for(statistics.patients)), np.random.default_rng(0)
    inputs = tuple(random.normal(size=(count, *spec.shape[1:])) for spec in network.input_specs)
    lowered, state = method.round(statistics, sites), method.initialize(statistics, sites, seed=0)
    site = values.flatten(
        [SiteData(inputs, method.outcome.made_up_labels(random, count), count)], lowered.site_type
    )
    simulation = Simulation(list(map(str, range(sites))), threads=False)
    for round_number in range(2):  # the first one warms up
        started = time.thread_time()
        simulation.run(lowered, [state], [site] * sites, round=round_number)
    each = (time.thread_time() - started) / (sites * count)
    cores = min(CORES, len(trials) * (len(patients.roster) if method.is_federated else 1))
    return each * sum(len(split.train) for split in splits) * method.course(statistics).rounds / cores
