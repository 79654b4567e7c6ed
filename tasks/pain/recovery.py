"""How synthetic patients arrive and recover. Every coefficient is a setting, not a finding.

Each patient has a response between 0 and 1, which the intake only partly foretells. An instrument
moves by that response, plus a part of its own, along a curve that levels off at the patient's own pace.
"""

import dataclasses

import numpy as np

from tasks.generating import rounded
from tasks.pain.clinics import Clinic
from tasks.pain.columns import CONDITIONS, MAX_VISITS, TREATMENTS

Columns = dict[str, np.ndarray]  # categories as their index

# Scales all visit-to-visit noise. It was set once, to make a pooled network without privacy as accurate
# from the early visits as the paper's. A test pins the cohort: never retune this to help a result.
_NOISE = 0.8

_TREATMENT_EFFECTS = np.array([0.34, 0.27, 0.06, -0.08, -0.18, -0.38])  # in the order of `TREATMENTS`
_CONDITION_EFFECTS = np.array([0.0, 0.05, 0.1, 0.1, -0.4])  # in the order of `CONDITIONS`


@dataclasses.dataclass(frozen=True)
class _Traits:
    """What lies behind the records, per patient and in SDs."""

    age: np.ndarray
    severity: np.ndarray
    distress: np.ndarray
    diligence: np.ndarray


def simulate(clinic: Clinic, patients: int, rng: np.random.Generator) -> tuple[Columns, Columns]:
    """Intake columns of shape [patients], and visit columns of shape [patients, MAX_VISITS]."""
    age, severity, distress, diligence = rng.standard_normal((4, patients))
    severity = clinic.severity + 0.93 * severity
    distress = 0.4 * severity + 0.92 * distress
    age = (clinic.age + clinic.age_sd * age - 50) / 15
    traits = _Traits(age, severity, distress, diligence)
    intake = _intake(clinic, traits, rng)
    return intake, _visits(intake, traits, _response(clinic, intake, traits, rng), rng)


def _intake(clinic: Clinic, traits: _Traits, rng: np.random.Generator) -> Columns:
    age, severity, distress = traits.age, traits.severity, traits.distress

    def noise() -> np.ndarray:
        return rng.standard_normal(len(age))

    affluence = clinic.affluence + 0.9 * noise()
    condition = rng.choice(len(CONDITIONS), len(age), p=np.divide(clinic.conditions, 100))
    spinal = np.isin(condition, [CONDITIONS.index("low_back"), CONDITIONS.index("neck")])
    return {
        "age": rounded(50 + 15 * age, 18, 90),
        "sex": rng.random(len(age)) > clinic.female,
        "bmi": rounded(27.5 * np.exp(0.02 * (age + severity - affluence) + 0.16 * noise()), 16, 55, 1),
        "education": rounded(2 + 0.5 * affluence - 0.15 * age + 0.6 * noise(), 0, 3),
        "employed": 0.3 * (affluence - severity) - 1.5 * np.maximum(age, 0) ** 2 + noise() > -0.8,
        "condition": condition,
        "pain_months": rounded(20 * np.exp(0.2 * (age + severity) + 0.75 * noise()), 3, 360),
        "radiating_pain": spinal & (0.3 * severity + noise() > 0.2),
        "comorbidities": rng.poisson(np.exp(0.4 * age + 0.15 * (severity - affluence))).clip(max=10),
        "previous_surgery": 0.25 * (age + severity) + noise() > 1.1,
        "opioids": 0.5 * severity + 0.2 * distress + noise() > 1,
        "smoker": -0.35 * affluence + 0.15 * distress + noise() > 0.9,
        "treatment": rng.choice(len(TREATMENTS), len(age), p=np.divide(clinic.treatments, 100)),
        "sessions_per_week": rounded(1.8 + 0.3 * severity + 0.6 * noise(), 1, 3),
        "session_minutes": 5 * rounded(clinic.session_minutes / 5 + 1.5 * noise(), 4, 18),
        "exercises_prescribed": rounded(5 + 1.3 * noise(), 2, 7),
        "therapist_years": rounded(8 * np.exp(0.3 * clinic.affluence + 0.6 * noise()), 1, 40),
        "catastrophising": rounded(23 + 6.5 * distress + 2 * severity + 7 * noise(), 0, 52),
        "fear_of_movement": rounded(40 + 3 * distress + 2 * severity + 6 * noise(), 17, 68),
        "self_efficacy": rounded(31 - 4 * (distress + severity) + 4 * traits.diligence + 8 * noise(), 0, 60),
        "expectation": rounded(6.3 - 0.4 * distress + 0.5 * traits.diligence + 1.7 * noise(), 0, 10),
    }


def _response(clinic: Clinic, intake: Columns, traits: _Traits, rng: np.random.Generator) -> np.ndarray:
    prognosis = (
        clinic.care
        + _TREATMENT_EFFECTS[intake["treatment"]]
        + _CONDITION_EFFECTS[intake["condition"]]
        + 0.35 * traits.diligence
        + 0.1 * (intake["expectation"] - 6.3)
        + 0.1 * (traits.severity - traits.age)
        - 0.25 * np.log(intake["pain_months"] / 20)
        - 0.1 * (intake["comorbidities"] - 1)
        - 0.2 * (intake["opioids"] - 0.2)
        + 0.78 * rng.standard_normal(len(traits.age))
    )
    return 1 / (1 + np.exp(-1.05 - 1.62 * prognosis))


def _visits(intake: Columns, traits: _Traits, response: np.ndarray, rng: np.random.Generator) -> Columns:
    age, severity, distress, male = traits.age, traits.severity, traits.distress, intake["sex"]

    def own(sd: float) -> np.ndarray:
        return sd * rng.standard_normal(len(age))

    pace = 0.45 * np.exp(own(0.1 * _NOISE))
    progress = 1 - np.exp(-np.outer(pace, np.arange(MAX_VISITS)))

    def course(start: np.ndarray, change: np.ndarray, noise_sd: float) -> np.ndarray:
        return start[:, None] + change[:, None] * progress + rng.normal(0, noise_sd * _NOISE, progress.shape)

    # Fitted to the paper's class shares, Table 1 and pre/post means.
    relief = -0.27 + 3.46 * response + own(1.35)
    ability = 17.3 * response + own(2.1)
    function = -0.07 + 2.4 * response + own(0.67)
    # What the other measures follow: the mean gain, in units of the usual minimal important changes.
    gain = (relief / 2 + ability / 10 + function / 2) / 3

    keenness = 0.72 + 0.17 * traits.diligence[:, None] - 0.01 * np.arange(MAX_VISITS)
    prescribed = intake["exercises_prescribed"].astype(int)[:, None]
    walk = 385 - 35 * (age + severity) + 25 * male + own(50)
    grip = 23 + 14 * male - 2.5 * age - severity + own(4.5)
    up_and_go = 11 * np.exp(0.12 * (age + severity) + own(0.15))
    return {
        "vas": rounded(course(6.78 + 0.85 * severity + own(0.75), -relief, 0.2), 0, 10, 1),
        "odi": rounded(course(44 + 8.5 * severity + age + own(6.5), -ability, 0.8), 0, 100),
        "psfs": rounded(course(3.9 - 0.8 * severity + own(0.9), function, 0.13), 0, 10, 1),
        "gad7": rounded(course(6.8 + 2.9 * distress + own(1.8), -0.7 - 0.8 * gain + own(1), 0.8), 0, 21),
        "phq9": rounded(course(8.2 + 3.2 * distress + own(1.9), -0.95 - gain + own(1), 0.8), 0, 27),
        "sf36_physical": rounded(
            course(38 - 4 * severity - age + own(5), 1 + 4.6 * gain + own(2), 1.5), 5, 70, 1
        ),
        "sf36_mental": rounded(course(43 - 6.5 * distress + own(6), 1 + 2.5 * gain + own(2.5), 2), 5, 75, 1),
        "psqi": rounded(course(9.5 + 1.4 * distress + severity + own(2.5), -2 * gain + own(1), 0.9), 0, 21),
        "walk_m": rounded(course(walk, -7 + 43 * gain + own(14), 10), 40, 800),
        "grip_kg": rounded(course(grip, -0.2 + 2.7 * gain + own(1.2), 1), 4, 70, 1),
        "up_and_go_s": rounded(course(up_and_go, up_and_go * (-0.13 * gain + own(0.05)), 0.5), 4, 60, 1),
        "range_of_motion": rounded(
            course(62 - 7 * severity - 3 * age + own(9), 10 * gain + own(4), 3), 10, 100
        ),
        "exercises_done": rng.binomial(prescribed, keenness.clip(0.05, 0.98)),
    }
