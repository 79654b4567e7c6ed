"""A run: every trial of every method, then the release and the results."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from privacy import PrivacyError
from tff_health import release, results, run_folder, storage
from tff_health.board import Board
from tff_health.cohort import Cohort, public_sizes
from tff_health.config import Config
from tff_health.errors import UserError
from tff_health.recipe import Recipe
from tff_health.runtime.simulation import CORES
from tff_health.simulated_trial import TrialResult, run_trial
from tff_health.task import Task
from tff_health.training import Record
from tff_health.trials import Trial, check_protocol, released_trial, trials_of

_BAR = "{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}"


def recipes_for(config: Config, task: Task, sites: int) -> dict[str, Recipe]:
    sizes = public_sizes(config, task)
    return {name: Recipe(config.variant(name), task.layout, sites, sizes) for name in config.methods}


@dataclasses.dataclass
class Experiment:
    """Making one checks everything that can be checked before training."""

    config: Config
    cohort: Cohort
    folder: Path

    def __post_init__(self) -> None:
        config, patients = self.config, self.cohort.patients
        check_protocol(config, patients)
        self.recipes = recipes_for(config, self.cohort.task, len(patients.roster))
        training_sites = len(patients.roster) - (config.protocol == "leave-one-site-out")
        for name, recipe in self.recipes.items():
            if recipe.unit and not self.cohort.task.schema.public:
                raise UserError(
                    f"{name} is private, but the schema may have been drafted from the patients. "
                    "Check that its ranges and categories come from a codebook, then set `public: true`."
                )
            if training_sites < recipe.minimum_roster:
                raise PrivacyError(
                    f"{name} shares its noise among at least {recipe.minimum_roster} sites, but "
                    f"{training_sites} would train. Use fedavg-dp, which adds the full noise at each site."
                )
            for plan in range(len(recipe.plans)):
                recipe.allowance(plan)
                if recipe.unit and recipe.plans[plan].model.name:
                    recipe.network(plan).require_separate_patients()

    def trials(self, name: str) -> list[Trial]:
        scored = trials_of(name, self.config, self.cohort.patients)
        for_release = [released_trial(name, self.config)] if self._releases(name) else []
        return list(dict.fromkeys(scored + for_release))

    def run(self, *, resume: bool = False) -> dict[str, Any]:
        """Returns the contents of results.json."""
        with run_folder.locked(self.folder):
            run_folder.begin(self.folder, self.config, self.cohort.digest, resume=resume)
            if not (self.folder / "results.json").exists():
                self._finish(
                    {trial: result for name in self.recipes for trial, result in self._train(name).items()}
                )
        return storage.read_json(self.folder / "results.json")

    def run_trial(self, trial: Trial, watch: Callable[[Record, int], None], *, threads: bool) -> TrialResult:
        name, recipe = trial.name(self.cohort.patients.roster), self.recipes[trial.variant]
        boards: list[Board] = []

        def record_round(record: Record, rounds: int) -> None:
            if not boards:
                boards.append(Board(self.folder / "tensorboard" / name, nominal=bool(recipe.doubt)))
            boards[0].round(record)
            watch(record, rounds)

        folder = self.folder / "trials" / name
        return run_trial(
            trial, recipe, self.config, self.cohort.patients, folder, watch=record_round, threads=threads
        )

    def _train(self, name: str) -> dict[Trial, TrialResult]:
        """Many trials run side by side. A few take turns, and their sites run side by side."""
        trials, stopping = self.trials(name), threading.Event()
        side_by_side = len(trials) >= 2 * CORES or self.recipes[name].method.sites != "federated"
        done = dict.fromkeys(trials, 0.0)
        nominal = " (nominal)" if self.recipes[name].doubt else ""

        def one(trial: Trial) -> TrialResult:
            def watch(record: Record, rounds: int) -> None:
                if stopping.is_set():
                    raise KeyboardInterrupt
                spent = f", epsilon {record['epsilon']:.2f}{nominal}" if "epsilon" in record else ""
                bar.set_postfix_str(f"round {record['round']}/{rounds}{spent}", refresh=False)
                advance(record["round"] / rounds)

            def advance(share: float) -> None:
                bar.update(0.999999 * (share - done[trial]))
                done[trial] = share

            result = self.run_trial(trial, watch, threads=not side_by_side)
            advance(1.0)
            return result

        label = name.ljust(max(map(len, self.recipes)))
        with tqdm(total=len(trials), desc=label, bar_format=_BAR, mininterval=0.5, miniters=0) as bar:
            pool = ThreadPoolExecutor(CORES if side_by_side else 1)
            try:
                return dict(zip(trials, pool.map(one, trials), strict=True))
            finally:
                stopping.set()
                pool.shutdown(cancel_futures=True)

    def _finish(self, finished: dict[Trial, TrialResult]) -> None:
        for name, recipe in self.recipes.items():
            if self._releases(name):
                result = finished[released_trial(name, self.config)]
                release.write_release(
                    self.folder / "release", self.config, result.setup(recipe), result.weights, result.moments
                )
            elif recipe.method.sites != "alone":
                result = finished[self.trials(name)[0]]
                release.write_model(
                    self.folder / "models" / name,
                    self.config,
                    result.setup(recipe),
                    result.weights,
                    result.moments,
                )
        scored = results.score(self.config, self.cohort.patients, finished)
        storage.write_json(
            self.folder / "results.json",
            results.results(self.config, self.cohort, self.recipes, finished, scored),
        )

    def _releases(self, name: str) -> bool:
        return name == self.config.released and not self.recipes[name].doubt
