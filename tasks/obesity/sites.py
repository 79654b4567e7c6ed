"""The sites of the synthetic cohort. They follow from the options alone, so they are public."""

import numpy as np
import pandas as pd

from tasks.generating import apportioned

# Of each kind, the paper's number of sites (Methods) and of patients (Table 1).
_KINDS = pd.DataFrame(
    {"urbanicity": [2, 1, 0], "sites": [5, 8, 12], "patients": [324_652, 289_876, 109_587]},
    index=["urban", "semi-urban", "rural"],
)
_LARGEST_TO_SMALLEST = 3  # within a kind


def plan_sites(patients: int, sites: int) -> pd.DataFrame:
    """The `size` and `urbanicity` of each site, indexed by its name."""
    kinds = _KINDS.assign(sites=apportioned(sites, _KINDS["sites"])).query("sites > 0")
    kinds = kinds.assign(patients=apportioned(patients, kinds["patients"]))
    digits = len(str(sites))
    rows = {
        f"{kind.Index}-{rank:0{digits}}": (size, kind.urbanicity)
        for kind in kinds.itertuples()
        for rank, size in enumerate(
            apportioned(kind.patients, np.geomspace(_LARGEST_TO_SMALLEST, 1, kind.sites)), 1
        )
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["size", "urbanicity"]).sort_index()
