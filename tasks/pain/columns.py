"""The columns of a pain table, which has a row per visit. Ranges are those of the instruments."""

from collections.abc import Mapping
from typing import Any

from tasks.columns import SEX, adapted, flag, number
from tasks.pain.rule import INSTRUMENTS
from tff_health.data.tables.schema import Feature, Schema
from tff_health.errors import UserError

CLASSES = ("none", "minimal", "moderate", "significant")
MAX_VISITS = 12
CONDITIONS = ("low_back", "neck", "knee", "shoulder", "widespread")
TREATMENTS = ("multimodal", "acupuncture", "dry_needling", "exercise", "manual_therapy", "tens")


def grouped(groups: dict[str, dict[str, Feature]], *, per_visit: bool) -> dict[str, Feature]:
    """The features of all `groups`, each marked with its own. Only the label's columns must be there."""
    return {
        name: feature.model_copy(
            update={"group": group, "per_visit": per_visit, "optional": name not in INSTRUMENTS}
        )
        for group, features in groups.items()
        for name, feature in features.items()
    }


_AT_INTAKE = {
    "demographics": {
        "age": number("Age", "years", (15, 120), (18, 90)),
        "sex": SEX,
        "bmi": number("Body mass index", "kg/m²", (8, 150), (15, 55)),
        "education": number("Education", "0 none to 3 higher", (0, 3)),
        "employed": flag("In work"),
    },
    "clinical history": {
        "condition": Feature(title="Site of pain", unit="category", categories=CONDITIONS),
        "pain_months": number("Duration of pain", "months", (0, 1200), (0, 180)),
        "radiating_pain": flag("Radiating pain"),
        "comorbidities": number("Other conditions", "count", (0, 30), (0, 6)),
        "previous_surgery": flag("Previous surgery"),
        "opioids": flag("Takes opioids"),
        "smoker": flag("Smokes"),
    },
    "treatment": {
        "treatment": Feature(title="Treatment", unit="category", categories=TREATMENTS),
        "sessions_per_week": number("Planned sessions", "per week", (0, 14), (0, 5)),
        "session_minutes": number("Planned session length", "minutes", (5, 480), (15, 90)),
        "exercises_prescribed": number("Home exercise prescribed", "sessions/week", (0, 50), (0, 14)),
        "therapist_years": number("Therapist's experience", "years", (0, 70), (0, 40)),
    },
    "psychology": {
        "catastrophising": number("Pain Catastrophizing Scale", "points", (0, 52)),
        "fear_of_movement": number("Tampa Scale of Kinesiophobia", "points", (17, 68)),
        "self_efficacy": number("Pain Self-Efficacy Questionnaire", "points", (0, 60)),
        "expectation": number("Expectation of recovery", "0 to 10", (0, 10)),
    },
}
_AT_EACH_VISIT = {
    "pain": {"vas": number("Pain (VAS)", "0 to 10", (0, 10))},
    "disability": {"odi": number("Disability (ODI)", "%", (0, 100), (0, 80))},
    "function": {"psfs": number("Function (PSFS)", "0 to 10", (0, 10))},
    "psychology": {
        "gad7": number("Anxiety (GAD-7)", "points", (0, 21)),
        "phq9": number("Depression (PHQ-9)", "points", (0, 27)),
    },
    "quality of life": {
        "sf36_physical": number("SF-36 physical component", "points", (0, 100), (15, 65)),
        "sf36_mental": number("SF-36 mental component", "points", (0, 100), (15, 70)),
        "psqi": number("Sleep problems (PSQI)", "points", (0, 21)),
    },
    "physical performance": {
        "walk_m": number("Six-minute walk", "m", (0, 1200), (100, 700)),
        "grip_kg": number("Grip strength", "kg", (0, 120), (5, 60)),
        "up_and_go_s": number("Timed up and go", "s", (2, 300), (4, 30)),
        "range_of_motion": number("Range of motion", "% of normal", (0, 150), (20, 100)),
    },
    "treatment": {"exercises_done": number("Home exercise done", "sessions/week", (0, 50), (0, 14))},
}

SCHEMA = Schema(
    public=True,
    id="patient_id",
    site="site",
    time="visit",
    max_visits=MAX_VISITS,
    features=grouped(_AT_INTAKE, per_visit=False) | grouped(_AT_EACH_VISIT, per_visit=True),
)


def customised(changes: Mapping[str, Any]) -> Schema:
    """`SCHEMA` with a user's names, codes, units and categories."""
    schema = adapted(SCHEMA, changes)
    if schema.id is None or schema.time is None:
        raise UserError("config: schema: this task needs both an `id` and a `time` column")
    return schema
