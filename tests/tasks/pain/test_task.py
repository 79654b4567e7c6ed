import numpy as np
import pandas as pd
import pytest

from tasks.pain import PainTask
from tff_health.data.cohort import load_scored
from tff_health.data.patients import UNLABELLED
from tff_health.errors import UserError

TASK = PainTask({"patients": 60}, {})
EXPORT = """\
patient_id,site,visit,vas,odi,psfs,gad7,phq9,exercises_prescribed,exercises_done
b,north,2024-03-01,3,20,6,2,3,4,4
a,south,2024-01-05,7,50,3,,,,
b,north,2024-01-01,8,44,3,9,11,4,2
b,north,2024-01-15,5,36,4.5,6,,4,4
b,north,2024-01-08,,40,4,8,9,4,
a,south,2024-01-12,6,49,3,,,,
c,south,2024-01-12,6,49,3,,,,
"""


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export.csv").write_text(EXPORT)
    return tmp_path / "export.csv"


def assert_same_features(first, second):
    for name in ("static", "visits", "visit_counts"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_there_are_25_static_and_18_per_visit_features():
    assert (len(TASK.layout.static), len(TASK.layout.per_visit)) == (25, 18)
    for feature in TASK.layout.features.values():
        assert feature.title and feature.unit and feature.group and (feature.usual or feature.categories)


def test_engineered_features_by_hand(export):
    task = PainTask({"visits": 3}, {})
    patients = task.patients(task.read(export))
    assert (list(patients.ids), list(patients.visit_counts)) == (["b", "a", "c"], [3, 2, 1])
    static = dict(zip(task.layout.static, patients.static[0], strict=True))
    assert [static[f"baseline_{name}"] for name in ("vas", "odi", "psfs", "burden")] == [8, 44, 3, 20]
    visits = dict(zip(task.layout.per_visit, patients.visits[0].T, strict=True))
    for name, expected in {
        "pain_reduction_rate": [0, np.nan, 1.5],
        "adherence_ratio": [0.5, 0.5, 0.75],
        "psychological_burden": [20, 17, np.nan],
        "odi_change": [0, -4, -8],
        "psfs_change": [0, 1, 1.5],
    }.items():
        np.testing.assert_array_equal(visits[name], expected, name)


@pytest.mark.parametrize(
    ("visits", "labels"),
    [
        (1, [3, 1, UNLABELLED]),
        (3, [3, UNLABELLED, UNLABELLED]),
        (4, [UNLABELLED] * 3),
        ("all", [3, 1, UNLABELLED]),
    ],
)
def test_a_label_needs_a_visit_that_the_model_does_not_see_unless_it_sees_all(export, visits, labels):
    task = PainTask({"visits": visits}, {})
    assert list(task.patients(task.read(export)).labels) == labels
    assert bool(task.caveats()) == (visits == "all")


def test_later_visits_change_no_feature():
    table = TASK.synthesize()
    later, changed = table["visit"] > 4, table.copy()
    for name in TASK.schema.features:
        changed.loc[later, name] = table.loc[later, name].array[::-1]
    assert_same_features(TASK.patients(table), TASK.patients(changed))
    assert_same_features(TASK.patients(table), TASK.patients(table[~later]))
    assert (TASK.patients(table).labels != TASK.patients(changed).labels).any()


def test_a_visits_features_come_from_it_and_earlier_ones():
    table = TASK.synthesize()
    everything = PainTask({"visits": "all"}, {}).patients(table)
    np.testing.assert_array_equal(everything.static, TASK.patients(table).static)
    np.testing.assert_array_equal(everything.visits[:, :4], TASK.patients(table).visits)


def test_a_patient_alone_gets_the_same_features_and_label():
    table = TASK.synthesize()
    together, alone = TASK.patients(table)[[17]], TASK.patients(table[table["patient_id"] == "P00018"][::-1])
    assert_same_features(together, alone)
    assert together.labels == alone.labels


def test_the_cohort_survives_a_file_under_other_names(tmp_path):
    table = TASK.synthesize()
    table.to_csv(tmp_path / "ours.csv", index=False)
    pd.testing.assert_frame_equal(TASK.read(tmp_path / "ours.csv"), table)

    theirs = table.assign(vas=10 * table["vas"]).rename(columns={"vas": "pain_mm", "visit": "session"})
    theirs.to_csv(tmp_path / "theirs.csv", index=False)
    task = PainTask({}, {"time": "session", "features": {"vas": {"column": "pain_mm", "scale": 0.1}}})
    patients = task.patients(task.read(tmp_path / "theirs.csv"))
    np.testing.assert_allclose(patients.visits, TASK.patients(table).visits, atol=1e-5)
    np.testing.assert_array_equal(patients.labels, TASK.patients(table).labels)


@pytest.mark.parametrize(
    ("options", "schema", "message"),
    [
        ({"visits": 13}, {}, "options.visits"),
        ({"visits": "many"}, {}, "options.visits"),
        ({"rule": {"vas": 0}}, {}, "options.rule.vas"),
        ({}, {"features": {"psf": {"column": "function"}}}, "Did you mean 'psfs'"),
    ],
)
def test_mistakes_in_a_config(options, schema, message):
    with pytest.raises(UserError, match=message):
        PainTask(options, schema)


def test_the_extrapolated_change_needs_hidden_visits():
    task = PainTask({"patients": 10}, {})
    table = task.synthesize().assign(odi=np.float32(40), psfs=np.float32(5))
    for fall, expected in ((0.7, 0), (0.8, 1), (1.5, 2)):  # times 1.35: just under 1, over 1 and over 2
        patients = task.patients(table.assign(vas=np.where(table["visit"] == 1, 8, 8 - fall)))
        assert (task.rules(patients)["extrapolated-change"].predictions.argmax(1) == expected).all()
    assert not PainTask({"visits": "all"}, {}).rules(patients)


def test_a_visit_without_a_time_decides_no_label_in_an_evaluation(export):
    task = PainTask({"visits": 2}, {})
    export.write_text(EXPORT + "b,north,,8,44,3,,,,\na,south,,1,5,9,,,,\n")
    scored = load_scored(task, export).patients
    assert (list(scored.ids), list(scored.labels)) == (["b"], [3])
