"""Deals one table out to simulated sites."""

import dataclasses
from typing import Annotated

import numpy as np
import pydantic

from tff_health.data.patients import UNLABELLED, Patients
from tff_health.data.splits import hashed_fractions
from tff_health.data.tables.limits import LIMITS
from tff_health.strict import Strict


class Deal(Strict):
    """Evenly or, with `alpha`, with each class spread by its own Dirichlet draw (Hsu et al., 2019)."""

    sites: Annotated[int, pydantic.Field(gt=0, le=LIMITS["sites"])]
    alpha: Annotated[float, pydantic.Field(ge=0.01)] | None = None  # the smaller, the more the sites differ
    seed: pydantic.NonNegativeInt = 0

    @property
    def roster(self) -> tuple[str, ...]:
        return tuple(f"site-{number:0{len(str(self.sites))}}" for number in range(1, self.sites + 1))

    def apply(self, patients: Patients, classes: int) -> Patients:
        """A patient's site follows from their own key and class, so adding a patient moves no other."""
        random = np.random.default_rng(self.seed)
        draws = hashed_fractions(patients.keys ^ random.integers(2**64, dtype=np.uint64))
        shares = np.full((classes + 1, self.sites), 1 / self.sites)  # the last row is for the unlabelled
        if self.alpha:
            shares[:classes] = random.dirichlet(np.full(self.sites, self.alpha), classes)
        sites = np.empty(len(patients), np.int32)
        labels = patients.labels if self.alpha else np.full(len(patients), UNLABELLED)
        for label in np.unique(labels):
            members = labels == label
            sites[members] = np.digitize(draws[members], np.cumsum(shares[label])[:-1])
        return dataclasses.replace(patients, roster=self.roster, sites=sites)
