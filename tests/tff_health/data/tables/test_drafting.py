import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

from tests.tff_health import toys
from tff_health.commands.schema import checked_draft
from tff_health.config.loading import load_config, parse_yaml
from tff_health.data.cohort import load_cohort, load_new_patients
from tff_health.data.tables.drafting import draft_schema
from tff_health.data.tables.reading import read_table
from tff_health.data.tables.schema import Schema

LONG = "Patient ID;clinic;week;sex;pain;outcome\n01;a;1;F;2,5;no\n01;a;2;F;7;no\n02;b;1;M;NA;yes\n"
WIDE = "smoker,vas_wk1,vas_wk4,seen,result\n0,8,3,2024-01-01,good\n1,6,,2024-01-02,poor\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            LONG,
            {
                **{"id": "Patient ID", "site": "clinic", "time": "week", "max_visits": 2},
                **{"label": "outcome", "classes": ["no", "yes"]},
                "features": {"sex": {"categories": ["F", "M"]}, "pain": {"range": [2, 7], "per_visit": True}},
            },
        ),
        (
            WIDE,
            {
                **{"label": "result", "classes": ["good", "poor"], "visit_times": [1, 4]},
                "features": {
                    "smoker": {"categories": [0, 1]},
                    "vas": {"range": [3, 8], "per_visit": True, "columns": ["vas_wk1", "vas_wk4"]},
                },
            },
        ),
    ],
)
def test_a_draft_is_not_public_and_reads_its_file(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    draft = draft_schema(tmp_path / "a.csv")
    assert draft.startswith("extends: table\n")
    schema = yaml.safe_load(draft)["schema"]
    assert schema == {"public": False, **expected}
    assert len(read_table(tmp_path / "a.csv", Schema.parse(schema))) == 3


def drafted(tmp_path, table, name="a.csv", **given):
    """The draft's text, its schema and its cohort."""
    if table is not None:
        pd.DataFrame(table).to_csv(tmp_path / name, index=False)
    text = checked_draft(tmp_path / name, **given)
    assert "Still needed" not in text, text
    config = load_config(parse_yaml(text, "draft") | {"data": str(tmp_path / name)})
    return text, config.schema_, load_cohort(config)


COUNT = 40
BASE = {"age": np.arange(COUNT) + 30, "died": np.arange(COUNT) % 2}


def test_text_that_points_to_patients_is_never_listed(tmp_path):
    private = {
        "surname": ["Aaa", "Bbb"] * 20,
        "contact": ["p@example.org", "q@example.org"] * 20,
        "nom": [f"Zz{chr(97 + i % 26)}" for i in range(25)] + [None] * 15,
        "remark": ["lives at the mill", "sister of the mayor"] + [None] * 38,
    }
    _, schema, _ = drafted(tmp_path, private | BASE)
    assert list(schema["features"]) == ["age"]


@pytest.mark.parametrize("visits", [False, True])
def test_a_draft_leaves_out_those_without_a_site_but_no_site_that_it_has_not_seen(tmp_path, visits):
    rows = toys.table({"north": 40, "south": 40, "east": 40}, visits=visits).astype({"hospital": object})
    early, is_nowhere = rows["hospital"] != "east", rows["patient"] == rows["patient"].iloc[0]
    rows.loc[is_nowhere | rows["patient"].duplicated(), "hospital"] = None  # written at one visit only
    text, _, _ = drafted(tmp_path, rows[early], label="outcome", site="hospital", id="patient")
    config = load_config(parse_yaml(text, "draft"))
    cohort = load_cohort(config, table=rows)
    assert (len(cohort.patients), len(cohort.table)) == (119, (~is_nowhere).sum())
    assert cohort.patients.roster == ("east", "north", "south")
    assert len(load_new_patients(cohort.task, rows.drop(columns="hospital")).patients) == 120


def test_a_redcap_export_has_visits_and_sites(tmp_path):
    table = {
        "record_id": np.repeat(range(6), 2),
        "redcap_event_name": ["enrolment_arm_1", "day_9_arm_1"] * 6,
        "redcap_data_access_group": np.repeat(["east", "west"], 6),
        "pain": np.arange(12) % 7,
        "visit_complete": [2, 0] * 6,
        "outcome": [None, 0, None, 1] * 3,
    }
    text, schema, cohort = drafted(tmp_path, table)
    assert list(schema["features"]) == ["pain"] and cohort.patients.roster == ("east", "west")
    assert cohort.patients.visits[:2, :, 0].tolist() == [[0, 1], [2, 3]]
    assert all(
        "a guess" in line for line in text.splitlines() if line.startswith(("  id", "  site", "  time"))
    )


@pytest.mark.parametrize("name", ["USUBJID", "patient_number", "pseudonym"])
def test_the_id_is_what_tells_patients_apart(tmp_path, name):
    ids = {"STUDYID": "S1", "SUBJID": list(range(20)) * 2, name: [f"S1-{i:03}" for i in range(COUNT)]}
    _, schema, cohort = drafted(
        tmp_path, ids | BASE | {"SITEID": np.repeat([1, 2], 20), "DTHFL": ["Y", None] * 20}, label="dthfl"
    )
    assert (schema["id"], schema["site"], schema["classes"]) == (name, "SITEID", ["N", "Y"])
    assert cohort.patients.labels.tolist() == [1, 0] * 20


def test_the_number_of_a_stay_is_not_taken_for_the_patient(tmp_path):
    _, schema, _ = drafted(tmp_path, {"encounter_id": np.arange(COUNT) + 100} | BASE)
    assert "id" not in schema and "one_row_per_patient" not in schema


def test_limits_codes_and_signs(tmp_path):
    table = {
        "crp": ["<5", "> 200", *range(10, 48)],
        "sodium": [-1, 999, *range(120, 158)],
        "smoker": [0, 1, 1, 9] * 10,
        "trend": [-1, 0, 1, 1] * 10,
        "swab": ["+", "-"] * 20,
    }
    text, schema, cohort = drafted(tmp_path, table | BASE)
    np.testing.assert_array_equal(
        cohort.patients.static[:2, :5], [[5, np.nan, 0, -1, 0], [200, np.nan, 1, 0, 1]]
    )
    assert schema["features"]["smoker"] == {"categories": [0, 1], "missing": [9]}
    assert "is -1 a code" in text


def test_labels_of_the_file_become_categories_and_titles(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"limb": [1, 2, 7, 8] * 10} | BASE),
        tmp_path / "a.sav",
        column_labels={"limb": "Limb affected"},
        variable_value_labels={
            "limb": {1: "arm", 2: "leg", 7: "Refused", 8: "lost"},
            "died": {0: "no", 1: "yes"},
        },
        missing_ranges={"limb": [8]},
    )
    _, schema, cohort = drafted(tmp_path, None, "a.sav")
    limb = cohort.task.layout.features["limb"]
    assert (limb.categories, limb.title, schema["classes"]) == (
        ("arm", "leg"),
        "Limb affected",
        ["no", "yes"],
    )
    np.testing.assert_array_equal(cohort.patients.static[:4, 0], [0, 1, np.nan, np.nan])


@pytest.mark.parametrize(
    "top", [[[1, 2, 3], ["age", "k", "died"]], [["age", "Labs", "died"], [None, "k", None]]]
)
def test_the_lower_of_two_header_rows_names_the_columns(tmp_path, top):
    top = [[*row, extra] for row, extra in zip(top, (4 if top[0][0] == 1 else None, "na+"), strict=True)]
    rows = [[30 + i, 3 + i / 10, i % 2, 130 + i] for i in range(8)]
    pd.DataFrame(top + rows).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    _, schema, cohort = drafted(tmp_path, None, "a.xlsx")
    assert list(schema["features"]) == ["age", "k", "na+"] and len(cohort.patients) == 8


def test_a_follow_up_time_and_a_score_are_drafted_as_such(tmp_path):
    _, schema, _ = drafted(tmp_path, BASE | {"futime": np.arange(COUNT) * 9})
    assert schema["follow_up"] == "futime" and list(schema["features"]) == ["age"]
    _, schema, _ = drafted(tmp_path, BASE, label="age")
    assert schema["label_range"] == [30, 70]


def test_a_draft_says_what_it_still_needs(tmp_path):
    (tmp_path / "a.csv").write_text("id,date,x,y\n1,01/02/2024,3,0\n1,02/03/2024,4,0\n2,01/02/2024,5,1\n")
    assert "schema.date_format" in checked_draft(tmp_path / "a.csv").partition("Still needed")[2]
