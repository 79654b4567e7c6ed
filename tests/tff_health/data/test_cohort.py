from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tff_health.audit.terms import refuse_forbidden
from tff_health.config import load_config
from tff_health.data.cohort import load_cohort, load_new_patients, load_scored, task_for, with_data
from tff_health.errors import UserError
from tff_health.outcomes import Continuous

STUDY = {
    "extends": "table",
    "schema": {
        "id": "id",
        "site": "site",
        "label": "died",
        "classes": [0, 1],
        "features": {"age": {"range": [0, 120]}, "smoker": {"categories": ["no", "yes"]}},
    },
}
TABLE = pd.DataFrame(
    {"id": [7, 8, 9], "site": list("ABA"), "died": [0, 1, 1], "age": [50, None, 70.5], "smoker": [True] * 3}
)


def test_a_dataframe_gives_the_same_cohort_as_its_file(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    from_file = load_cohort(load_config({**STUDY, "data": str(tmp_path / "table.csv")}))
    for table in (TABLE, TABLE.set_index("id"), TABLE.astype("category")):
        assert load_cohort(load_config(STUDY), table=table).digest == from_file.digest


def test_a_dataframe_is_checked_like_a_file():
    with pytest.raises(UserError, match="the DataFrame, row 1, column 'age': 500 is outside"):
        load_cohort(load_config(STUDY), table=TABLE.assign(age=500))


def test_what_is_no_table_never_falls_back_on_the_synthetic_cohort():
    with pytest.raises(UserError, match="a pandas DataFrame or a path, not a dict"):
        with_data(load_config("pain"), TABLE.to_dict())


def study(options=None, **schema):
    return load_config({"extends": "table", "options": options or {}, "schema": STUDY["schema"] | schema})


def ward(count=400, **columns):
    number = np.arange(count)
    table = {
        "id": number,
        "site": np.take(["A", "B"], number % 2),
        "died": number // 2 % 2,
        "age": 20 + number % 70,
    }
    return pd.DataFrame(table | {"smoker": "no"} | columns).astype(object)


def test_under_one_percent_of_a_column_may_be_impossible():
    table = ward()
    table.loc[[3, 4, 5], "age"] = 500, "old", -1
    table.loc[6, ["smoker", "died"]] = "maybe", 7
    cohort = load_cohort(study(), table=table)
    blanked = ward()
    blanked.loc[[3, 4, 5], "age"] = blanked.loc[6, ["smoker", "died"]] = None
    assert cohort.digest == load_cohort(study(), table=blanked).digest
    assert cohort.counts()["impossible"] == {"age": 3, "smoker": 1, "died": 1}
    assert "row 4, where 500 is outside" in cohort.describe()
    table.loc[7, "age"] = 500
    with pytest.raises(UserError, match="4 such rows"):
        load_cohort(study(), table=table)


def test_a_small_site_that_codes_a_column_differently_is_refused():
    table = ward(1000)
    table.loc[:5, ["site", "age"]] = "C", 600
    with pytest.raises(UserError, match="values at site C are impossible"):
        load_cohort(study(), table=table)


def test_a_patient_whose_required_value_is_impossible_is_left_out():
    table = ward()
    table.loc[9, "age"] = 500
    cohort = load_cohort(study(features={"age": {"range": [0, 120], "required": True}}), table=table)
    assert "9" not in cohort.patients.ids
    assert cohort.counts()["left_out"] == {"a required value is impossible": 1}


def test_prediction_has_a_line_for_each_row_and_says_what_it_ignored():
    features = STUDY["schema"]["features"] | {"kg": {"range": [1, 300], "required": True}}
    table = pd.DataFrame(
        {
            "id": ["mean", "b", "c", "c", None],
            "age": [50, 500, 50, 50, 50],
            "smoker": ["no", "no", "pipe", "no", "no"],
            "kg": [70, 70, 70, 7000, 70],
        }
    )
    new = load_new_patients(task_for(study(features=features)), table)
    assert new.lost.tolist() == [False, False, False, True, False]
    for note, part in zip(
        new.notes[1:], ["age: 500", "smoker: 'pipe'", "without kg", "id is empty"], strict=True
    ):
        assert part in note
    assert new.notes[0] == "" and np.isnan(new.patients.static[1, 0])


def test_without_an_id_an_empty_row_keeps_its_place(tmp_path):
    (tmp_path / "new.csv").write_text("name,age,smoker\na,50,no\nb,,\n\nc,70,no\n,,\n\n")
    new = load_new_patients(task_for(study(id=None)), tmp_path / "new.csv")
    np.testing.assert_array_equal(new.patients.static[:, 0], [50, np.nan, 70, np.nan])


VISITS = {
    "time": "week",
    "max_visits": 2,
    "features": {"age": {"range": [0, 120]}, "pain": {"range": [0, 10], "per_visit": True}},
}


def test_prediction_notes_visits_that_do_not_add_up():
    table = pd.DataFrame(
        {"id": list("aaabbc"), "week": [1, 1, 2, 1, None, 1], "age": [5, 5, 6, 7, 7, 8], "pain": range(6)}
    )
    new = load_new_patients(task_for(study(**VISITS)), table)
    np.testing.assert_array_equal(new.patients.visits[..., 0], [[0, 2], [3, np.nan], [5, np.nan]])
    assert "repeats a visit" in new.notes[0] and "second value of age" in new.notes[0]
    assert list(new.notes[1:]) == ["ignored a visit without week", ""] and not new.lost.any()


STAYS = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 3],
        "site": ["A", "B", "A", "B", None],
        "kind": ["01", "2", "2.0", "2", "2"],
        "age": [500, 61, 62, 70, 80],
        "smoker": "no",
        "died": [0, 0, 1, 1, 0],
    }
)


@pytest.mark.parametrize(
    ("options", "schema", "ages"),
    [
        ({}, {"keep": "first", "where": {"kind": 2, "site": {"not": [None]}}}, [61, 70]),
        ({"only_sites": ["a", "B"]}, {"keep": "last"}, [62, 70]),
        ({"only_sites": ["A"]}, {"where": {"kind": {"not": [1]}}}, [62]),
    ],
)
def test_rows_are_chosen_before_they_are_checked(options, schema, ages):
    cohort = load_cohort(study(options, **schema), table=STAYS)
    assert cohort.patients.static[:, 0].tolist() == ages
    assert sum(cohort.counts()["left_out"].values()) == len(STAYS) - len(ages)


def test_scoring_chooses_rows_as_training_does_and_prediction_takes_all():
    task = task_for(study(keep="first", where={"kind": 2}))
    assert load_scored(task, STAYS.drop(columns="site")).patients.static[:, 0].tolist() == [61, 70, 80]
    assert len(load_new_patients(task, STAYS).patients) == 5
    with pytest.raises(UserError, match="'1' appears twice"):
        load_scored(task_for(study()), STAYS)
    with pytest.raises(UserError, match="too many cells of 'died'"):
        load_scored(task, STAYS.assign(died=[0, 0, 0, 1, 2]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [7, 7, 9], "site": list("ABA")}, "at two sites.*schema.keep"),
        ({"id": ["7", "7.0", "9"]}, "'7' and '7.0' may be one patient"),
        ({"id": ["007", "7", "9"]}, "may be one patient"),
        ({"id": ["p1", "P1", "9"]}, "may be one patient"),
        ({"site": ["A", "NA", "A"]}, "row 2, column 'site': is empty.*where"),
        ({"died": [None, 1, None]}, r"recode: \{died: \{'': 0\}\}"),
    ],
)
def test_what_would_miscount_patients_is_refused(columns, message):
    with pytest.raises(UserError, match=message):
        load_cohort(study(), table=TABLE.assign(**columns))


def test_codes_mean_in_a_config_what_they_mean_in_the_file(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "extends: table\nsites: [001, 010]\nrounds: 010\nschema: {site: site, label: died, "
        "classes: [No, Yes], features: {age: {range: [0, 99.50], missing: [077]}, "
        "icd: {categories: [250.1, 250.10, 0x1F, 1:30]}}}"
    )
    table = {
        "site": ["1", "1.0", "10"],
        "died": ["0", "TRUE", "no"],
        "age": ["077", "63", "77"],
        "icd": ["250.10", "0x1F", "1:30"],
    }
    config = load_config(tmp_path / "a.yaml")
    patients = load_cohort(config, table=pd.DataFrame(table)).patients
    assert (config.rounds, patients.sites.tolist(), patients.labels.tolist()) == (10, [0, 0, 1], [0, 1, 0])
    np.testing.assert_array_equal(patients.static, [[np.nan, 1], [63, 2], [np.nan, 3]])


def few_patterns(random, count):
    table = {"site": random.choice(["A", "B"], count), "died": random.integers(2, size=count)}
    return pd.DataFrame(table | {"age": random.choice([30, 60], count), "smoker": "no"})


@pytest.mark.parametrize("options", [{"only_sites": ["A", "B"]}, {"deal": {"sites": 3, "alpha": 1}}])
def test_one_more_patient_anywhere_moves_no_other(options):
    def records(table):
        patients = load_cohort(study(options, id=None), table=table).patients
        return Counter(
            zip(patients.keys, patients.labels, patients.sites, patients.static[:, 0], strict=True)
        )

    random = np.random.default_rng(0)
    table = few_patterns(random, 60)
    before = records(table)
    assert len(before) == 60
    for _ in range(5):
        after = records(pd.concat([table, few_patterns(random, 1)]).sample(frac=1, random_state=random))
        assert not before - after and (after - before).total() == 1


def test_a_key_does_not_follow_the_name_of_a_site_that_was_not_stated():
    table = few_patterns(np.random.default_rng(0), 60)
    renamed = table.assign(site="2023/" + table["site"])
    np.testing.assert_array_equal(
        *(load_cohort(study(id=None), table=t).patients.keys for t in (table, renamed))
    )


def test_a_key_does_not_follow_the_label():
    table = ward(70).drop(columns="id")
    keys = load_cohort(study(id=None), table=table).patients.keys
    other = load_cohort(study(id=None), table=table.assign(died=np.arange(70) % 3 // 2)).patients.keys
    np.testing.assert_array_equal(keys, other)


def test_a_roster_is_public_only_if_it_was_stated():
    assert load_cohort(study(), table=TABLE).public_roster is None
    for options, roster in (
        ({"only_sites": ["b", "a"]}, ("a", "b")),
        ({"deal": {"sites": 2}}, ("site-1", "site-2")),
    ):
        cohort = load_cohort(study(options), table=TABLE)
        assert cohort.public_roster == cohort.patients.roster == roster


def test_a_time_to_event_and_its_impossible_times():
    table = ward(days=np.arange(400) - 1)
    cohort = load_cohort(study(classes=[], follow_up="days", horizons=[30]), table=table)
    assert cohort.patients.labels[:3].tolist() == [[0, 0], [1, 1], [2, 1]]
    assert (cohort.unlabelled, cohort.counts()["impossible"], cohort.caveats()) == (1, {"days": 1}, [])
    assert "'days' looks like a follow-up time" in load_cohort(study(), table=table).caveats()[0]


def test_a_landmark_hides_later_visits_and_those_who_did_not_reach_it():
    table = pd.DataFrame(
        {"id": list("aaab"), "week": [0, 4, 8, 0], "pain": range(4), "weeks": [10, 10, 10, 3]}
    )
    survival = VISITS | {"classes": [], "follow_up": "weeks", "horizons": [9], "max_visits": 3}
    cohort = load_cohort(study(**survival, landmark=8), table=table.assign(site="A", age=50, died=1))
    assert (cohort.patients.labels.tolist(), cohort.patients.visit_counts.tolist()) == ([[2, 1]], [2])
    with pytest.raises(UserError, match="landmark"):
        task_for(study(**survival))


def test_a_continuous_label_from_a_column_or_a_change():
    table = TABLE.assign(score=[4.5, 60, None])
    cohort = load_cohort(study(label="score", classes=[], label_range=[0, 60]), table=table)
    assert cohort.patients.labels.tolist() == [4.5, 60]
    change = {"change": {"of": "age", "after": "score"}, "deal": {"sites": 2}}
    cohort = load_cohort(study(change, label=None, classes=[]), table=table)
    assert (cohort.patients.labels.tolist(), cohort.task.layout.outcome) == ([-45.5], Continuous(-120, 120))
    with pytest.raises(UserError, match="outside `label_range`"):
        load_cohort(study(change, label=None, classes=[], label_range=[-9, 9]), table=table)


def test_the_audit_refuses_tcga_by_its_barcodes(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv")
    refuse_forbidden(task_for(study()), tmp_path / "a.csv")
    TABLE.assign(barcode="TCGA-00-0000").to_csv(tmp_path / "a.csv")
    with pytest.raises(UserError, match="Cancer Genome Atlas"):
        refuse_forbidden(task_for(study()), tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("options", "schema"),
    [
        ({}, {"features": {"Died": {"categories": [0, 1]}}}),
        ({}, {"features": {"flag": {"categories": [0, 1], "column": "died"}}}),
        (
            {"change": {"of": "age", "after": "DIED", "cuts": [0]}},
            {"label": None, "features": {"age": {"range": [0, 120]}, "died": {"range": [0, 1]}}},
        ),
    ],
)
def test_the_outcome_is_no_feature_under_another_spelling(options, schema):
    with pytest.raises(UserError, match="is the same column as its feature"):
        load_cohort(study(options, **schema), table=TABLE)


def test_two_columns_may_differ_only_in_letter_case():
    config = study(features={"Died": {"range": [0, 9]}})
    patients = load_cohort(config, table=TABLE.assign(Died=[4, 5, 6])).patients
    assert patients.static[:, 0].tolist() == [4, 5, 6] and patients.labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("options", "schema", "message"),
    [
        ({}, {"label": ""}, "name the `label`"),
        ({}, {"date_format": "%Y-%m-%d %H:%m"}, "date_format: it has a part twice"),
        ({}, {"time": "smoker"}, "'smoker' is the time"),
        ({"change": {"of": "age", "after": "later"}}, {"label": None, "classes": ["a"]}, "two `classes`"),
    ],
)
def test_a_slip_in_the_schema_is_named(options, schema, message):
    with pytest.raises(UserError, match=message):
        task_for(study(options, **schema))
