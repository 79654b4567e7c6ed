"""Effect curves and odds ratios, of models whose coefficients are known."""

import dataclasses

import numpy as np
import pytest
from scipy import special

from tests.tff_health.report.studies import cohort_of, probe
from tff_health.report import importance
from tff_health.report.odds import odds_ratios

EVERYONE = np.arange(3000)


def test_effect_curves_are_in_clinical_units_and_leave_the_patients_alone():
    patients = cohort_of("continuous").patients
    before = patients.static.copy()
    age, *others = importance.measure(probe("continuous"), patients, EVERYONE, EVERYONE)["effects"]
    assert (age["title"], age["unit"]) == ("age", "years")
    assert np.diff(age["predicted"]) / np.diff(age["values"]) == pytest.approx(1.2 / 20, abs=1e-4)
    ward = next(each for each in others if each["title"] == "ward")
    assert ward["categories"] == ["A", "B", "C"]
    assert ward["predicted"] - ward["predicted"][0] == pytest.approx([0, 0, -0.7], abs=1e-4)
    assert np.array_equal(patients.static, before)


def test_a_constant_model_gets_no_ranking():
    constant = dataclasses.replace(probe("two"), predict=lambda inputs: np.full((len(inputs[0]), 2), 0.5))
    assert importance.measure(constant, cohort_of("two").patients, EVERYONE, EVERYONE) == {}


def test_odds_ratios_are_the_coefficients_in_clinical_units():
    patients = cohort_of("several").patients
    found = odds_ratios(probe("several"), patients, EVERYONE)
    low, high = np.quantile(patients.static[:, 0], [0.25, 0.75], method="nearest")
    expected = {
        f"{high:g} against {low:g}": 1.2 * (high - low) / 20,
        "Male against Female": 0.5,
        "B against A": 0,
        "C against A": -0.7,
    }
    for name, multiple in (("middle", 1), ("high", 2)):
        logs = {each["comparison"]: np.log(each["ratios"][name][0]) / multiple for each in found["contrasts"]}
        assert logs == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["two", "several"])
def test_the_interval_of_a_saturated_model_is_woolfs(kind):
    patients = cohort_of(kind).patients
    wards = patients.static[:, 2].astype(int)
    counts = np.array([np.bincount(patients.labels[wards == each]) for each in range(3)])
    saturated = dataclasses.replace(
        probe(kind),
        encode=lambda some: [np.eye(3)[some.static[:, 2].astype(int)]],
        predict=lambda inputs: special.softmax(inputs[0] @ np.log(counts), 1),
    )
    last = odds_ratios(saturated, patients, EVERYONE)["contrasts"][-1]
    (a, b), (c, d) = cells = counts[[0, 2]][:, [0, -1]]
    reach = special.ndtri(0.975) * np.sqrt((1 / cells).sum())
    assert list(last["ratios"].values())[-1] == pytest.approx(a * d / (b * c) * np.exp([0, -reach, reach]))
