"""The one noised release of counts, means and spreads that comes before training."""

import dataclasses
import math

import numpy as np

from privacy.aggregators import SecureSumFactory
from privacy.party import Party

MOST_PATIENTS = 2**30  # at one site; the public bound that sizes the secure sum


@dataclasses.dataclass(frozen=True)
class Statistics:
    """Totals over patients. They carry noise of the given standard deviation, unless that is zero."""

    class_counts: np.ndarray
    present: np.ndarray  # for each column, the patients who have a value
    sums: np.ndarray
    sums_of_squares: np.ndarray
    stddev: float  # of an entry of `sums`

    @property
    def patients(self) -> float:
        return max(float(self.class_counts.sum()), 1.0)


@dataclasses.dataclass(frozen=True)
class StatisticsQuery:
    """Packs the statistics into one vector that one patient moves by at most 1 in L2.

    A patient adds to one class count. For each column they add either (sqrt 2, 0, 0), where the value is
    missing, or (0, u, 2u^2 - 1) with u clipped to [-1, 1]. Either way its squared length is at most 2.
    """

    classes: int
    columns: int

    @property
    def size(self) -> int:
        return self.classes + 3 * self.columns

    def total(self, labels: np.ndarray, *blocks: np.ndarray) -> np.ndarray:
        """Each block is [patients, visits, columns], NaN where missing. A patient's visits are averaged."""
        present, sums, squares = np.concatenate([_moments(block) for block in blocks], 1)
        counts = np.bincount(labels, minlength=self.classes) * self._count_weight
        missing = math.sqrt(2) * (len(labels) - present)
        return np.concatenate([counts, missing, sums, 2 * squares - present]) / self._sensitivity

    def read(self, total: np.ndarray, noise_stddev: float = 0.0) -> Statistics:
        """Unpacks a total, each entry of which has noise of `noise_stddev`."""
        total = np.asarray(total) * self._sensitivity
        counts = total[: self.classes] / self._count_weight
        missing, sums, centred_squares = total[self.classes :].reshape(3, self.columns)
        present = counts.sum() - missing / math.sqrt(2)
        return Statistics(
            counts, present, sums, (centred_squares + present) / 2, noise_stddev * self._sensitivity
        )

    def secure_sum(self, sites: int) -> SecureSumFactory:
        return SecureSumFactory(bound=MOST_PATIENTS, sites=sites, resolution=2**-16)

    @property
    def _count_weight(self) -> float:
        return math.sqrt(max(self.columns / 2, 1))

    @property
    def _sensitivity(self) -> float:
        return math.sqrt(self._count_weight**2 + 2 * self.columns)


def noised(total: np.ndarray, stddev: float, site: Party) -> np.ndarray:
    """Rounded to a grid far below the noise, which hides the gaps between floating-point numbers."""
    grid = 2.0 ** math.floor(math.log2(stddev) - 12)
    return np.rint((total + stddev * site.stream("statistics").standard_normal(total.shape)) / grid) * grid


def _moments(values: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(values)
    clipped = np.where(seen, values.clip(-1, 1), 0)
    visits = seen.sum(1, dtype=np.float32)
    each = (visits, clipped.sum(1), np.square(clipped).sum(1))
    return np.stack([(total / np.maximum(visits, 1)).sum(0, dtype=np.float64) for total in each])
