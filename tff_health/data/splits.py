"""Which models a run trains, and on which patients."""

import dataclasses
import hashlib
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from tff_health.config import Config
from tff_health.data.patients import Patients
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.outcomes import Outcome

EVERYONE = "all-patients"  # the fold of a released model that no evaluation fold can stand for
OWN_SITE = "own-site"  # a site's own model is the same whichever other site is left out


@dataclasses.dataclass(frozen=True)
class Trial:
    """One model."""

    variant: str
    fold: str
    seed: int
    site: int | None = None  # under `local`, the site that trains it

    @property
    def identity(self) -> str:
        return repr(dataclasses.astuple(self))

    def name(self, roster: tuple[str, ...]) -> str:
        site = [] if self.site is None else [f"site-{_folder_name(roster, self.site)}"]
        return "/".join([self.variant, self.fold, f"seed-{self.seed}", *site])


class Split(NamedTuple):
    """Row numbers, and the sites that take part in training."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    sites: list[int]


def folds(config: Config, patients: Patients) -> list[str]:
    if config.protocol == "k-fold":
        return [f"fold-{number + 1}" for number in range(config.folds)]
    if config.protocol == "leave-one-site-out":
        return [fold_without(patients.roster, site) for site in np.unique(patients.sites)]
    return [config.protocol]


def fold_without(roster: tuple[str, ...], site: int) -> str:
    return f"without-{_folder_name(roster, site)}"


def released_trial(variant: str, config: Config, task: Task) -> Trial:
    """Its split must not let one patient move another, as stratification does."""
    is_by_own_key = config.protocol == "given" or (config.protocol == "hold-out" and not config.stratify)
    is_stable = is_by_own_key and task.split_is_stable
    return Trial(variant, config.protocol if is_stable else EVERYONE, config.first_seed)


def shuffled(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """In an order that follows from each patient's own key."""
    return rows[np.argsort(uniform(keys[rows], "order"), kind="stable")]


def grouped(rows: np.ndarray, groups: np.ndarray, count: int) -> list[np.ndarray]:
    """The `rows` in each of `count` groups."""
    order = np.argsort(groups, kind="stable")
    return np.split(rows[order], np.searchsorted(groups[order], np.arange(1, count)))


def split_for(trial: Trial, config: Config, patients: Patients, outcome: Outcome) -> Split:
    sites = list(range(len(patients.roster)))
    if trial.fold == EVERYONE:
        return Split(np.arange(len(patients)), np.arange(0), np.arange(0), sites)
    here = np.full(len(patients), True) if trial.site is None else patients.sites == trial.site
    rows = np.flatnonzero(here)
    if trial.fold == OWN_SITE:
        is_test, test = np.full(len(rows), False), np.flatnonzero(~here)
    else:
        is_test = _is_test(trial, config, patients, rows, outcome)
        test = rows[is_test]
    rest = rows[~is_test]
    # Of all patients, so that the fraction means the same under each protocol.
    share = config.validation_fraction / (1 - config.test_fraction if config.protocol == "hold-out" else 1)
    is_validation = uniform(patients.keys[rest], f"validation {trial.seed}") < share
    if trial.site is not None:
        sites = [trial.site]
    elif config.protocol == "leave-one-site-out":
        sites = [site for site in sites if fold_without(patients.roster, site) != trial.fold]
    return Split(rest[~is_validation], rest[is_validation], test, sites)


def check_protocol(config: Config, patients: Patients, outcome: Outcome) -> None:
    if config.protocol == "leave-one-site-out" and len(np.unique(patients.sites)) < 2:
        raise UserError("leave-one-site-out needs patients at two sites or more")
    if config.protocol == "k-fold" and np.bincount(outcome.strata(patients.labels)).max() < config.folds:
        raise UserError(f"no class has enough patients for {config.folds} folds")
    if config.protocol not in ("hold-out", "given"):
        return
    for seed in config.seed_numbers:
        split = split_for(Trial("", config.protocol, seed), config, patients, outcome)
        if not len(split.test):
            raise UserError(f"none of the {len(patients)} labelled patients falls in the test split")
        if not len(split.train):
            raise UserError(f"the split leaves none of the {len(patients)} labelled patients to train on")


def uniform(keys: np.ndarray, purpose: str) -> np.ndarray:
    """A number in [0, 1) for each patient, from their key alone."""
    salt = np.frombuffer(hashlib.sha256(purpose.encode()).digest()[:8], np.uint64)
    return hashed_fractions(keys ^ salt)


def hashed_fractions(keys: np.ndarray) -> np.ndarray:
    return (pd.util.hash_array(keys) >> np.uint64(11)) / 2.0**53


def _is_test(
    trial: Trial, config: Config, patients: Patients, rows: np.ndarray, outcome: Outcome
) -> np.ndarray:
    if config.protocol == "given":
        return patients.held_out[rows]
    if config.protocol == "leave-one-site-out":
        by_site = [fold_without(patients.roster, site) for site in range(len(patients.roster))]
        return patients.sites[rows] == by_site.index(trial.fold)
    if config.protocol == "hold-out" and not config.stratify:
        return uniform(patients.keys[rows], f"test {trial.seed}") < config.test_fraction
    return _stratified(trial, config, patients, outcome.strata(patients.labels))[rows]


def _stratified(trial: Trial, config: Config, patients: Patients, strata: np.ndarray) -> np.ndarray:
    draws = uniform(patients.keys, f"test {trial.seed}")
    if config.protocol == "hold-out":
        return (
            pd.Series(draws).groupby([patients.sites, strata]).rank(pct=True).to_numpy()
            <= config.test_fraction
        )
    from sklearn.model_selection import StratifiedKFold

    order = np.argsort(draws)
    tests = [test for _, test in StratifiedKFold(config.folds).split(order, strata[order])]
    return np.isin(np.arange(len(patients)), order[tests[folds(config, patients).index(trial.fold)]])


def _folder_name(roster: tuple[str, ...], site: int) -> str:
    """The site's name where that is safe in a path, and otherwise its number too."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", roster[site])[:40]
    return safe if safe == roster[site] else f"{safe}.{site + 1}"
