"""Spreads the unfinished trials of runs over this machine's cores, or hands them to Ray."""

import collections
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tff_health.data.splits import Trial
from tff_health.progress import progress_bar
from tff_health.runs import cluster
from tff_health.runs.experiment import Experiment
from tff_health.runs.watching import progress_text
from tff_health.runtime.rounds import Record
from tff_health.runtime.simulation import CORES


def train(experiments: Sequence[Experiment], *, ray: str | None = None) -> None:
    if ray:
        return cluster.train(experiments, ray)
    for experiment in experiments:
        for wave in experiment.waves():
            # With few trials of a method, its sites keep the cores busier than its trials would.
            counts = collections.Counter(trial.variant for trial in wave)
            few = {
                name
                for name, method in experiment.methods.items()
                if (method.is_federated or method.base) and counts[name] < 2 * CORES
            }
            _train(experiment, [trial for trial in wave if trial.variant in few], side_by_side=False)
            rest = [trial for trial in wave if trial.variant not in few]
            _train(experiment, sorted(rest, key=lambda trial: trial.site is not None), side_by_side=True)


def _train(experiment: Experiment, trials: list[Trial], *, side_by_side: bool) -> None:
    """Either the trials run side by side, or they take turns and their sites do."""
    if not trials:
        return
    stopping, done = threading.Event(), dict.fromkeys(trials, 0.0)

    def advance(trial: Trial, share: float) -> None:
        bar.n, done[trial] = min(bar.n + share - done[trial], len(trials)), share
        bar.update(0)

    def one(trial: Trial) -> None:
        method = experiment.methods[trial.variant]
        bar.set_description_str(trial.variant, refresh=False)

        def watch(record: Record, rounds: int) -> None:
            if stopping.is_set():
                raise KeyboardInterrupt
            bar.set_postfix_str(f"round {progress_text(method, record, rounds)}", refresh=False)
            advance(trial, record["round"] / rounds)

        experiment.run_trial(trial, watch, threads=not side_by_side)
        advance(trial, 1.0)

    with progress_bar(trials[0].variant, len(trials)) as bar:
        pool = ThreadPoolExecutor(CORES if side_by_side else 1)
        try:
            list(pool.map(one, trials))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
