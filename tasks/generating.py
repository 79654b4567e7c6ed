"""What the generators of the two synthetic cohorts share."""

import numpy as np
from numpy.typing import ArrayLike


def apportioned(total: int, weights: ArrayLike) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    return np.diff(np.rint(total * np.cumsum(weights) / np.sum(weights)), prepend=0).astype(int)


def rounded(values: np.ndarray, low: float, high: float, decimals: int = 0) -> np.ndarray:
    # Adding zero turns the -0.0 that rounding can leave into 0.0.
    return np.round(np.clip(values, low, high), decimals) + 0
