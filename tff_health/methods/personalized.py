"""Another row's model, adapted at each site. That is post-processing for every other site."""

import dataclasses
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tff_health.config import Config, Settings
from tff_health.data import splits
from tff_health.data.patients import Patients
from tff_health.data.preprocessing import Preprocessing
from tff_health.methods.derived import DerivedMethod
from tff_health.methods.result import TrialResult

_FOLDS_AT_A_NEW_SITE = 5


class Personalized(DerivedMethod):
    """A shared model, adapted to each site's own patients. It is not private, and stays at that site."""

    @classmethod
    def uses(cls, settings: Settings) -> set[str]:
        return {"adapts"}

    @classmethod
    def builds_on(cls, config: Config, name: str, featured: str) -> str:
        return cls.plans_in(config, name)[0].adapts or featured

    def derive(self, trial: splits.Trial, patients: Patients, shared: TrialResult, cores: int) -> TrialResult:
        from tff_health.methods.adaptation import Adapter

        started, model = time.perf_counter(), shared.model(self.base)
        adapter = self.base.once(("adapter", model.network), lambda: Adapter(model.network, self.outcome))
        split = splits.split_for(trial, self.config, patients, self.outcome)
        training = (patients[rows] for rows in [split.train])  # copied only if it is read
        preprocessing = Preprocessing(model.encoding, self.base.settings(shared.statistics), training)

        def at_one_site(rows: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            own, tested = patients[splits.shuffled(rows[0], patients.keys)], patients[rows[1]]
            adapted = adapter.adapt(model, preprocessing.inputs(own), own.labels)
            return adapted.predict(preprocessing.inputs(tested))

        work = sorted(_trained_and_tested(split, patients, trial.seed), key=lambda rows: -len(rows[0]))
        predictions = np.array(shared.predictions)
        with ThreadPoolExecutor(cores) as pool:
            for (_, tested), own in zip(work, pool.map(at_one_site, work), strict=True):
                predictions[np.searchsorted(split.test, tested)] = own
        seconds = time.perf_counter() - started
        return dataclasses.replace(
            shared, predictions=predictions, seconds=seconds, history=[], lost_rounds=0, patient_gradients=0
        )


def _trained_and_tested(
    split: splits.Split, patients: Patients, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows behind each site's model, and those that it is scored on."""
    trains, tests = (
        splits.grouped(rows, patients.sites[rows], len(patients.roster)) for rows in (split.train, split.test)
    )
    for site, (train, test) in enumerate(zip(trains, tests, strict=True)):
        if site in split.sites:
            yield from [(train, test)] if len(test) else []
            continue
        # It was left out of training, so it adapts as a hospital that joins later would.
        folds = (splits.uniform(patients.keys[test], f"new site {seed}") * _FOLDS_AT_A_NEW_SITE).astype(int)
        yield from ((test[folds != fold], test[folds == fold]) for fold in np.unique(folds))
