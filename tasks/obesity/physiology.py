"""How the synthetic cohort's columns depend on one another. Every coefficient is a setting, not a finding.

A column is a function of the same patient's earlier columns and of that column's own noise. So the
same equations can complete a survey that recorded only some of them.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from tasks.generating import rounded

Columns = dict[str, np.ndarray]  # categories as 0 or 1, with 1 for male
Noise = Callable[[str], np.ndarray]  # a standard normal value per patient, for the named column

_SCORES = (-3.5, -1.645, -0.674, 0, 0.674, 1.645, 3.5)


@dataclasses.dataclass(frozen=True)
class Marginal:
    """A distribution, by its values at `_SCORES`: minimum, 5%, the quartiles, 95%, maximum."""

    knots: tuple[float, ...]

    def value(self, score: np.ndarray, decimals: int = 0) -> np.ndarray:
        return np.interp(score, _SCORES, self.knots).round(decimals).astype(np.float32)

    def score(self, value: np.ndarray) -> np.ndarray:
        """The inverse of `value`. A missing value counts as the median."""
        return np.nan_to_num(np.interp(value, self.knots, _SCORES)).astype(np.float32)


# Extremes and quartiles are the paper's Table 1. The tails are set to give its means and SDs.
AGE = Marginal((18, 19.5, 32, 41, 52, 69, 85))
BMI = Marginal((16.2, 19.3, 23.4, 27.1, 31.2, 35.7, 48.5))
WAIST = Marginal((58, 69.4, 81, 89, 98, 110.4, 142))
SYSTOLIC = Marginal((88, 97.4, 113, 124, 136, 153.4, 180))
GLUCOSE = Marginal((70, 73.6, 93, 104, 122, 145, 280))


def _rounded(values: np.ndarray, low: float, high: float, decimals: int = 0) -> np.ndarray:
    return rounded(values, low, high, decimals).astype(np.float32)


def examine(urbanicity: np.ndarray, noise: Noise) -> Columns:
    """What a household survey measures. Scores are weighted so as to keep a variance near one."""
    town = (urbanicity - 1.297) / 0.714
    male = noise("sex") > -0.046
    maleness = np.where(male, 0.964, -1.037).astype(np.float32)

    age = -0.1 * town + 0.995 * noise("age")
    wealth = 0.45 * town + 0.89 * noise("wealth")
    bmi = 0.25 * age + 0.16 * town + 0.15 * wealth + 0.03 * maleness + 0.935 * noise("bmi")
    waist = 0.8 * bmi + 0.1 * age + 0.24 * maleness + 0.49 * noise("waist_cm")
    pressure = 0.36 * age + 0.26 * waist + 0.08 * maleness + 0.85 * noise("systolic_bp")
    glucose = 0.26 * age + 0.32 * waist + 0.88 * noise("fasting_glucose")

    height = _rounded(153 + 12.5 * male - 0.9 * age + 0.8 * wealth + 6 * noise("height_cm"), 130, 200, 1)
    systolic = SYSTOLIC.value(pressure)
    diastolic = 79.5 + 6.6 * pressure - 1.2 * age + 1.0 * bmi + 6.3 * noise("diastolic_bp")
    hip = 100 + 7.6 * bmi + 1.2 * waist - 1.8 * maleness + 3.6 * noise("hip_cm")
    return {
        "age": AGE.value(age),
        "sex": male,
        "education": _rounded(1.7 + 0.4 * wealth - 0.3 * age + 0.75 * noise("education"), 0, 3),
        "wealth": _rounded(3 + 1.5 * wealth, 1, 5),
        "urbanicity": urbanicity,
        "height_cm": height,
        "weight_kg": _rounded(BMI.value(bmi, 3) * (height / 100) ** 2, 25, 200, 1),
        "waist_cm": WAIST.value(waist, 1),
        "hip_cm": _rounded(hip, 65, 160, 1),
        "systolic_bp": systolic,
        "diastolic_bp": _rounded(np.minimum(diastolic, systolic - 15), 45, 125),
        "fasting_glucose": GLUCOSE.value(glucose),
        "diabetes": 0.7 * glucose + 0.2 * age + 0.6 * noise("diabetes") > 1.2,
        "hypertension": 0.55 * pressure + 0.3 * age + 0.65 * noise("hypertension") > 0.9,
        "cardiovascular_disease": 0.4 * age + 0.15 * (pressure + glucose) + 0.8 * noise("heart") > 1.7,
        "tobacco": 0.55 * maleness - 0.2 * wealth + 0.1 * age + 0.8 * noise("tobacco") > 0.85,
        "alcohol_days": _rounded(-1.6 + 1.5 * maleness + 2.2 * noise("alcohol_days"), 0, 7),
    }


def follow_up(known: Columns, noise: Noise) -> Columns:
    """Everything else, given what `examine` gives. Known values may be missing."""
    age, waist = AGE.score(known["age"]), WAIST.score(known["waist_cm"])
    bmi = BMI.score(1e4 * known["weight_kg"] / known["height_cm"] ** 2)
    glucose, pressure = GLUCOSE.score(known["fasting_glucose"]), SYSTOLIC.score(known["systolic_bp"])
    wealth, town = np.nan_to_num(known["wealth"] - 3) / 1.5, np.nan_to_num(known["urbanicity"] - 1)
    male, diabetes, hypertension, heart_disease, tobacco = (
        (known[name] == 1).astype(np.float32)
        for name in ("sex", "diabetes", "hypertension", "cardiovascular_disease", "tobacco")
    )

    active = -0.25 * bmi - 0.2 * age - 0.15 * town + 0.9 * noise("activity")
    diet = -0.18 * bmi + 0.12 * age + 0.15 * active + 0.95 * noise("diet_quality")
    fats = 0.3 * waist + 0.22 * glucose - 0.08 * (active + diet) + 0.86 * noise("triglycerides")
    good = -0.35 * fats - 0.15 * waist + 0.1 * active - 0.2 * tobacco + 0.87 * noise("hdl")
    bad = 0.18 * age + 0.12 * bmi - 0.1 * diet + 0.95 * noise("ldl")
    statin = 0.3 * (age + bad) + diabetes + 1.5 * heart_disease + noise("cholesterol_medication") > 1.9

    triglycerides = _rounded(128 * np.exp(0.48 * fats), 25, 1200)
    hdl = _rounded((50 - 7 * male) * np.exp(0.23 * good), 15, 130)
    ldl = _rounded(112 * np.exp(0.26 * bad - 0.3 * statin), 25, 330)
    sugar = GLUCOSE.value(glucose)
    employed = 0.1 + 1.1 * male - 0.35 * np.maximum(age, 0) ** 2 + noise("employed") > 0.2
    return {
        "employed": employed,
        "arm_cm": _rounded(29.5 + 3.3 * bmi + 1.2 * male + 1.6 * noise("arm_cm"), 16, 55, 1),
        "heart_rate": _rounded(
            78 + 1.5 * pressure - 2 * active - 3 * male + 10 * noise("heart_rate"), 40, 140
        ),
        "hba1c": _rounded(2.9 + 0.026 * sugar + 0.5 * diabetes + 0.35 * noise("hba1c"), 3.5, 16, 1),
        "total_cholesterol": _rounded(
            ldl + hdl + triglycerides / 5 + 2 * noise("total_cholesterol"), 60, 700
        ),
        "hdl": hdl,
        "ldl": ldl,
        "triglycerides": triglycerides,
        "thyroid_disease": 0.15 * (age + bmi) - 0.55 * male + noise("thyroid_disease") > 1.3,
        "bp_medication": hypertension * (0.3 * wealth + noise("bp_medication") > -0.3),
        "cholesterol_medication": statin,
        "family_diabetes": 0.2 * glucose + 0.5 * diabetes + noise("family_diabetes") > 0.65,
        "family_heart_disease": 0.1 * bad + 0.5 * heart_disease + noise("family_heart_disease") > 1.1,
        "vigorous_days": _rounded(-1 + 1.7 * active + 0.7 * male + 1.7 * noise("vigorous_days"), 0, 7),
        "moderate_days": _rounded(1.5 + 1.8 * active + 1.7 * noise("moderate_days"), 0, 7),
        "walking_days": _rounded(3 + active - 0.7 * (town + wealth) + 2.4 * noise("walking_days"), 0, 7),
        "manual_work": employed & (0.3 * active - 0.4 * (town + wealth) + noise("manual_work") > 0.4),
        "sitting_hours": _rounded(5.5 - active + 0.6 * wealth + 2 * noise("sitting_hours"), 0, 16),
        "sleep_hours": _rounded(2 * (7.2 - 0.15 * (age + bmi) + 1.1 * noise("sleep_hours")), 6, 24) / 2,
        "snoring": _rounded(0.7 + 0.45 * bmi + 0.2 * age + 0.4 * male + noise("snoring"), 0, 3),
        "diet_quality": _rounded(3 + diet, 1, 5),
        "fast_food_meals": _rounded(
            1.2 * np.exp(0.25 * (town - age) - 0.3 * diet + 0.7 * noise("fast_food")) - 0.5, 0, 21
        ),
    }
