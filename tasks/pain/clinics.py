"""The five clinics of the synthetic cohort. Their sizes are the paper's; the rest are settings."""

import dataclasses

from tasks.generating import apportioned


@dataclasses.dataclass(frozen=True)
class Clinic:
    patients: int  # of 5,000
    age: float  # mean
    age_sd: float
    female: float  # share
    affluence: float  # mean, in SDs
    severity: float  # mean, in SDs
    session_minutes: float
    missing: float  # share of cells left empty
    care: float  # offsets the case mix, so that each clinic has about 21.5% significant improvement
    conditions: tuple[int, ...]  # percentages, in the order of `CONDITIONS`
    treatments: tuple[int, ...]  # percentages, in the order of `TREATMENTS`


# fmt: off
CLINICS = {
    "A": Clinic(1256, 43, 12, 0.52,  0.6, -0.35, 40, 0.03, -0.14,
                conditions=(38, 28, 12, 16,  6), treatments=(24, 12, 22, 20, 14,  8)),
    "B": Clinic(1001, 55, 13, 0.60, -0.3,  0.15, 30, 0.08,  0.23,
                conditions=(52, 12, 20, 10,  6), treatments=( 8,  8, 10, 22, 22, 30)),
    "C": Clinic( 781, 65,  7, 0.70, -0.1,  0.10, 45, 0.05,  0.23,
                conditions=(34,  8, 42, 12,  4), treatments=(10, 30,  6, 14, 14, 26)),
    "D": Clinic(1114, 50, 14, 0.58,  0.1,  0.50, 60, 0.04,  0.11,
                conditions=(42, 16, 10, 10, 22), treatments=(22, 18, 16, 14, 16, 14)),
    "E": Clinic( 848, 41, 12, 0.40, -0.6, -0.40, 35, 0.10, -0.12,
                conditions=(56, 12, 10, 19,  3), treatments=(12, 14, 26, 16, 22, 10)),
}
# fmt: on


def clinic_sizes(patients: int) -> dict[str, int]:
    """The paper's sizes, scaled to add up to `patients`."""
    sizes = apportioned(patients, [clinic.patients for clinic in CLINICS.values()])
    return dict(zip(CLINICS, sizes.tolist(), strict=True))
