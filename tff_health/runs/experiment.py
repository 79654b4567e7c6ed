"""A run: every trial of every method, then the release and the results."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import filelock

from tff_health.config import Config
from tff_health.data.cohort import Cohort
from tff_health.data.splits import Trial, check_protocol, released_trial
from tff_health.evaluation import schema
from tff_health.evaluation.groups import cuts_by_feature
from tff_health.methods import registry
from tff_health.methods.derived import DerivedMethod
from tff_health.methods.method import Method
from tff_health.methods.result import RESULT, TrialResult
from tff_health.release import writing
from tff_health.report.findings import write_findings
from tff_health.runs import results, run_folder
from tff_health.runs.simulated_trial import run_trial
from tff_health.runs.trial_ledger import check_ledger, keep_noise
from tff_health.runs.variants import methods_for, roster_of
from tff_health.runs.watching import board_for
from tff_health.runtime.rounds import Record
from tff_health.runtime.simulation import CORES


@dataclasses.dataclass
class Experiment:
    """Making one refuses all that the config and the patients show to be wrong."""

    config: Config
    cohort: Cohort
    folder: Path
    scores_only: bool = False  # no release and no report, as at each point of a sweep
    trained_in: dict[str, Path] = dataclasses.field(default_factory=dict)  # the run that holds a row's trials

    def __post_init__(self) -> None:
        patients, task = self.cohort.patients, self.cohort.task
        self.config = config = registry.with_bases(self.config).for_cohort(len(patients))
        check_protocol(config, patients, task.layout.outcome)
        cuts_by_feature(task.layout, config.groups)
        self.methods = methods_for(config, task, roster_of(config, self.cohort))
        self._training_sites = len(patients.roster) - (config.protocol == "leave-one-site-out")
        for name, method in self.methods.items():
            for_release = name == registry.released(config) and not self.scores_only
            method.policy.preflight(self._training_sites, for_release=for_release)
            method.allowance(plan=0)

    @functools.cached_property
    def released(self) -> Trial | None:
        """The trial whose model goes into release/."""
        name = registry.released(self.config)
        if name is None or self.scores_only or not self.methods[name].policy.may_release:
            return None
        return released_trial(name, self.config, self.cohort.task)

    def begin(self, *, resume: bool) -> None:
        run_folder.begin(self.folder, self.config, self.cohort.digest, resume=resume)
        self.keep_noise()

    def keep_noise(self) -> None:
        for name, method in self.methods.items():
            keep_noise(method, self.trained_in.get(name, self.folder) / "trials" / name)

    def build(self) -> None:
        """Builds and type-checks every method, so that a mistake in one shows before any trains."""
        for method in self.methods.values():
            if self.unfinished(method.name):
                method.build(
                    len(self.cohort.patients) * (1 - self.config.test_fraction), self._training_sites
                )

    def trials(self, name: str) -> list[Trial]:
        for_release = [self.released] if self.released and self.released.variant == name else []
        return list(dict.fromkeys(self.methods[name].trials(self.cohort.patients) + for_release))

    def waves(self) -> list[list[Trial]]:
        """The unfinished trials. Those of the second wave start from results of the first."""
        waves: list[list[Trial]] = [[], []]
        for name, method in self.methods.items():
            waves[method.base is not None] += self.unfinished(name)
        return waves

    def trial_folder(self, trial: Trial) -> Path:
        return (
            self.trained_in.get(trial.variant, self.folder)
            / "trials"
            / trial.name(self.cohort.patients.roster)
        )

    def unfinished(self, name: str) -> list[Trial]:
        if (self.folder / "results.json").exists():
            return []
        return [trial for trial in self.trials(name) if not (self.trial_folder(trial) / RESULT).exists()]

    def run_trial(self, trial: Trial, watch: Callable[[Record, int], None], *, threads: bool) -> TrialResult:
        method, folder, patients = self.methods[trial.variant], self.trial_folder(trial), self.cohort.patients
        curves = self.folder / "tensorboard" / trial.name(patients.roster)
        board = functools.cache(lambda: board_for(method, curves))  # only a trial with rounds gets one

        def record_round(record: Record, rounds: int) -> None:
            board().round(record)
            watch(record, rounds)

        folder.mkdir(parents=True, exist_ok=True)
        # A Ray task can outlive a run that was killed, and must not share a ledger with its successor.
        with filelock.FileLock(folder / ".lock"):
            if not isinstance(method, DerivedMethod):
                return run_trial(trial, method, patients, folder, watch=record_round, threads=threads)
            shared = self._result(dataclasses.replace(trial, variant=method.base.name))
            result = method.derive(trial, patients, shared, CORES if threads else 1)
            result.save(folder / RESULT)
            return result

    def finish(self) -> None:
        """Once every trial has its result. results.json comes last, and marks the run as finished."""
        if (self.folder / "results.json").exists():
            return
        config, cohort = self.config, self.cohort
        finished = {trial: self._result(trial) for name in self.methods for trial in self.trials(name)}
        scored = results.score(self.methods, cohort.patients, finished)
        release = self.released.variant if self.released else None
        measured = results.results(config, cohort, self.methods, finished, scored, release)
        if not self.scores_only:
            for method in self.methods.values():
                self._write_model(method, finished)
            write_findings(self.folder, config, cohort, self.methods, finished, scored, measured["featured"])
        schema.write(self.folder / "results.json", measured)

    def _result(self, trial: Trial) -> TrialResult:
        method, folder = self.methods[trial.variant], self.trial_folder(trial)
        check_ledger(method, folder)
        return TrialResult.load(folder / RESULT, method)

    def _write_model(self, method: Method, finished: dict[Trial, TrialResult]) -> None:
        is_synthetic = self.cohort.source is None
        if self.released and self.released.variant == method.name:
            writing.write_release(self.folder / "release", method, finished[self.released], is_synthetic)
        elif method.has_one_model:
            first = finished[self.trials(method.name)[0]]
            writing.write_model(self.folder / "models" / method.name, method, first)
