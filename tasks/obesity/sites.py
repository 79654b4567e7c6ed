"""The sites of the synthetic cohort. They follow from the options alone, so they are public."""

import numpy as np
import pandas as pd

# Of each kind, the paper's number of sites (Methods) and of patients (Table 1).
_KINDS = pd.DataFrame(
    {"urbanicity": [2, 1, 0], "sites": [5, 8, 12], "patients": [324_652, 289_876, 109_587]},
    index=["urban", "semi-urban", "rural"],
)
_LARGEST_TO_SMALLEST = 3  # within a kind


def _apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    return np.diff(np.rint(total * np.cumsum(weights) / np.sum(weights)), prepend=0).astype(int)


def plan_sites(patients: int, sites: int) -> pd.DataFrame:
    """The `size` and `urbanicity` of each site, indexed by its name."""
    kinds = _KINDS.assign(sites=_apportion(sites, _KINDS["sites"].to_numpy())).query("sites > 0")
    kinds = kinds.assign(patients=_apportion(patients, kinds["patients"].to_numpy()))
    digits = len(str(sites))
    rows = {
        f"{kind.Index}-{rank:0{digits}}": (size, kind.urbanicity)
        for kind in kinds.itertuples()
        for rank, size in enumerate(
            _apportion(kind.patients, np.geomspace(_LARGEST_TO_SMALLEST, 1, kind.sites)), 1
        )
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["size", "urbanicity"]).sort_index()
