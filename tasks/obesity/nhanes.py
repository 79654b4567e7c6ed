"""NHANES 2017 to March 2020 as an obesity table: adults who were measured and not pregnant."""

from pathlib import Path

import numpy as np
import pandas as pd

from tasks.obesity.surveys import read_codes
from tff_health.errors import UserError

_SURVEY = "NHANES 2017 to March 2020"
_SYSTOLIC, _DIASTOLIC, _PULSE = ([f"BPXO{kind}{n}" for n in "123"] for kind in ("SY", "DI", "PLS"))
_CARDIOVASCULAR = [f"MCQ160{letter}" for letter in "BCDEF"]

# The files that feed the label, and those that only add features.
_NEEDED = {
    "P_DEMO": ["RIDAGEYR", "RIAGENDR", "DMDEDUC2", "INDFMPIR", "RIDEXPRG", "SDMVSTRA"],
    "P_BMX": ["BMXHT", "BMXWT", "BMXWAIST", "BMXHIP", "BMXARMC"],
    "P_BPXO": [*_SYSTOLIC, *_DIASTOLIC, *_PULSE],
    "P_GLU": ["LBXGLU"],
    "P_HDL": ["LBDHDD"],
    "P_TRIGLY": ["LBXTR", "LBDLDL"],
    "P_DIQ": ["DIQ010"],
    "P_MCQ": [*_CARDIOVASCULAR, "MCQ160M", "MCQ300A", "MCQ300C"],
}
_OPTIONAL = {
    "P_GHB": ["LBXGH"],
    "P_TCHOL": ["LBXTC"],
    "P_BPQ": ["BPQ020", "BPQ040A", "BPQ050A", "BPQ060", "BPQ090D", "BPQ100D"],
    "P_SMQ": ["SMQ020", "SMQ040"],
    "P_ALQ": ["ALQ111", "ALQ121"],
    "P_PAQ": ["PAQ605", "PAQ635", "PAQ640", "PAQ650", "PAQ655", "PAQ665", "PAQ670", "PAD680"],
    "P_DBQ": ["DBQ700", "DBD895", "DBD900"],
    "P_OCQ": ["OCD150"],
    "P_SLQ": ["SLD012", "SLQ030"],
}

_YES, _NO = 1, 2
# ALQ121 runs from "never" through "every day" down to "once or twice in the last year".
_DRINKING_DAYS = dict(enumerate([0, 7, 6, 3.5, 2, 1, 0.6, 0.25, 0.2, 0.1, 0.03]))


def is_nhanes(path: Path) -> bool:
    """Whether `path` is a folder with any of the NHANES files."""
    return path.is_dir() and bool(_transport_files(path).keys() & (_NEEDED | _OPTIONAL).keys())


def read_nhanes(folder: Path) -> pd.DataFrame:
    """The obesity columns, not yet checked. The survey's strata stand in for sites."""
    survey = _join(folder)
    measured = survey[["BMXHT", "BMXWT"]].notna().all(axis=1)
    return _translate(survey[measured & (survey["RIDAGEYR"] >= 18) & (survey["RIDEXPRG"] != _YES)])


def _transport_files(folder: Path) -> dict[str, Path]:
    return {file.stem.upper(): file for file in folder.iterdir() if file.suffix.lower() == ".xpt"}


def _join(folder: Path) -> pd.DataFrame:
    files = _transport_files(folder)
    if absent := [f"{name}.xpt" for name in _NEEDED if name not in files]:
        raise UserError(f"{folder}: these files of {_SURVEY} are missing: {', '.join(absent)}")
    wanted = _NEEDED | _OPTIONAL
    parts = [_read(files[name], columns) for name, columns in wanted.items() if name in files]
    return pd.concat(parts, axis=1).reindex(columns=[name for names in wanted.values() for name in names])


def _read(file: Path, columns: list[str]) -> pd.DataFrame:
    part = read_codes(file, ["SEQN", *columns], survey=_SURVEY).set_index("SEQN")
    if part.index.has_duplicates:
        raise UserError(f"{file}: SEQN {part.index[part.index.duplicated()][0]:.0f} appears twice")
    return part


def _translate(survey: pd.DataFrame) -> pd.DataFrame:
    def answer(name: str) -> pd.Series:
        return survey[name].map({_YES: 1, _NO: 0})

    def up_to(name: str, largest: float) -> pd.Series:
        """Larger codes mean "refused" or "don't know"."""
        return survey[name].where(survey[name] <= largest)

    def unless_no(values: pd.Series, *questions: str) -> pd.Series:
        """Whoever says no to an opening question skips the rest, whose answer is then zero."""
        return values.mask(values.isna() & (survey[list(questions)] == _NO).any(axis=1), 0)

    def reported(*questions: str) -> pd.Series:
        return (survey[list(questions)] == _YES).any(axis=1).astype(int)

    columns = {
        "patient_id": survey.index.astype(int).astype(str),
        "site": survey["SDMVSTRA"].map("stratum-{:.0f}".format),
        "age": survey["RIDAGEYR"],
        "sex": survey["RIAGENDR"].map({1: "male", 2: "female"}),
        "education": survey["DMDEDUC2"].map({1: 1, 2: 2, 3: 2, 4: 3, 5: 3}),
        "wealth": np.minimum(np.floor(survey["INDFMPIR"]) + 1, 5),
        "employed": survey["OCD150"].map({1: 1, 2: 1, 3: 0, 4: 0}),
        "height_cm": survey["BMXHT"],
        "weight_kg": survey["BMXWT"],
        "waist_cm": survey["BMXWAIST"],
        "hip_cm": survey["BMXHIP"],
        "arm_cm": survey["BMXARMC"],
        "systolic_bp": survey[_SYSTOLIC].mean(axis=1),
        "diastolic_bp": survey[_DIASTOLIC].mean(axis=1),
        "heart_rate": survey[_PULSE].mean(axis=1),
        "fasting_glucose": survey["LBXGLU"],
        "hba1c": survey["LBXGH"],
        "total_cholesterol": survey["LBXTC"],
        "hdl": survey["LBDHDD"],
        "ldl": survey["LBDLDL"],
        "triglycerides": survey["LBXTR"],
        "diabetes": reported("DIQ010"),
        "cardiovascular_disease": reported(*_CARDIOVASCULAR),
        "hypertension": answer("BPQ020"),
        "thyroid_disease": answer("MCQ160M"),
        "bp_medication": unless_no(answer("BPQ050A"), "BPQ020", "BPQ040A"),
        "cholesterol_medication": unless_no(answer("BPQ100D"), "BPQ060", "BPQ090D"),
        "family_diabetes": answer("MCQ300C"),
        "family_heart_disease": answer("MCQ300A"),
        "tobacco": unless_no(survey["SMQ040"].map({1: 1, 2: 1, 3: 0}), "SMQ020"),
        "alcohol_days": unless_no(survey["ALQ121"].map(_DRINKING_DAYS), "ALQ111"),
        "vigorous_days": unless_no(up_to("PAQ655", 7), "PAQ650"),
        "moderate_days": unless_no(up_to("PAQ670", 7), "PAQ665"),
        "walking_days": unless_no(up_to("PAQ640", 7), "PAQ635"),
        "manual_work": answer("PAQ605"),
        "sitting_hours": up_to("PAD680", 24 * 60) / 60,
        "sleep_hours": survey["SLD012"],
        "snoring": up_to("SLQ030", 3),
        "diet_quality": 6 - up_to("DBQ700", 5),
        # 5555 stands for "more than 21", and whoever ate no meal out was not asked.
        "fast_food_meals": up_to("DBD900", 5555).clip(upper=22).mask(survey["DBD895"] == 0, 0),
    }
    return pd.DataFrame(columns, index=survey.index).reset_index(drop=True)
