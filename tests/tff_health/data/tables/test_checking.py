import numpy as np
import pandas as pd
import pytest

from tff_health.data.tables.checking import check_table
from tff_health.data.tables.schema import Schema
from tff_health.errors import UserError


def checked(cells, feature, *, training=True, **schema):
    raw = pd.DataFrame({"glucose": pd.array(cells, "string[pyarrow]"), "id": range(len(cells))})
    schema = Schema(id="id", features={"glucose": feature}, **schema)
    return check_table(raw, schema, source="a.csv", training=training)["glucose"]


@pytest.mark.parametrize(
    ("cell", "feature", "expected"),
    [
        ("1,5", {}, 1.5),
        ("1.234", {}, 1.234),
        ("1,234.5", {}, 1234.5),
        ("1.234,5", {}, 1234.5),
        ("1 234", {}, 1234),
        ("<5", {}, 5),
        ("> 89", {}, 89),
        ("≤ 0,5", {}, 0.5),
        ("12%", {}, 12),
        ("70 kg", {"unit": "kg"}, 70),
        ("99.0", {"missing": [99], "scale": 0.1}, np.nan),
        ("*", {"missing": ["*"]}, np.nan),
        ("9", {"recode": {9: 0}}, 0),
        ("212", {"scale": 5 / 9, "offset": -160 / 9}, 100),
        ("TRUE", {"range": [0, 1]}, 1),
    ],
)
@pytest.mark.parametrize("neighbour", ["1", "n/a", "0,5"])
def test_a_number_reads_the_same_beside_any_other(cell, feature, expected, neighbour):
    values = checked([cell, neighbour], {"range": [-20, 5000], **feature})
    np.testing.assert_allclose(values[0], expected, rtol=1e-6)


@pytest.mark.parametrize("cell", ["99,9", "99,90"])
@pytest.mark.parametrize("neighbour", ["1", "n/a", "7 kg"])
def test_a_missing_code_with_a_decimal_comma_is_missing_beside_any_other(cell, neighbour):
    feature = {"range": [0, 200], "missing": ["99,9"], "unit": "kg"}
    assert np.isnan(checked([cell, neighbour], feature, decimal=",")[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stored_numbers_ignore_the_decimal_mark(dtype):
    raw = pd.DataFrame({"glucose": np.array([1.125, 70.5, 99.9], dtype)})
    schema = Schema(features={"glucose": {"range": [0, 2000], "missing": ["99,9"]}}, decimal=",")
    np.testing.assert_array_equal(check_table(raw, schema, source="a.dta")["glucose"], [1.125, 70.5, np.nan])


def test_an_ambiguous_number_needs_the_decimal_mark():
    with pytest.raises(UserError, match=r"row 1.*'1,234' may be 1.234 or 1234"):
        checked(["1,234"], {"range": [0, 5000]})
    assert checked(["1,234"], {"range": [0, 5000]}, decimal=".")[0] == 1234
    assert checked(["1.234"], {"range": [0, 5000]}, decimal=",")[0] == 1234


def test_a_number_is_never_read_another_way_to_fit_its_range():
    with pytest.raises(UserError, match=r"'1,250' is 1250, outside the range.*schema.decimal"):
        checked(["1,250"], {"range": [0, 1000]})


def test_a_wrong_unit_is_caught_outside_the_range_and_within_it():
    with pytest.raises(UserError, match=r"mmol/L.*scale: 18.016"):
        checked(["5.4", "6.1"], {"range": [20, 700], "unit": "mg/dL"})
    with pytest.raises(UserError, match="pounds"):
        checked(["165"] * 30, {"range": [20, 350], "usual": [35, 130], "unit": "kg"})


def test_an_unseen_category_is_an_error_only_in_training():
    feature = {"categories": [1, 2], "required": True}
    with pytest.raises(UserError, match="row 2, column 'glucose': '3' is not one of: 1, 2"):
        checked(["2.0", "3"], feature)
    assert list(checked(["2.0", "3"], feature, training=False).cat.codes) == [1, -1]


def test_all_problems_come_at_once():
    raw = pd.DataFrame(
        {"id": ["a", "b", "a", "c"], "site": list("xxyx"), "age": [200, "old", 300, 5], "wieght": 1}
    )
    features = {"age": {"range": [0, 120]}, "weight": {"range": [0, 1]}}
    with pytest.raises(UserError) as error:
        check_table(raw, Schema(id="id", site="site", features=features), source="a.csv")
    for part in (
        "3 problems",
        "Also, 'old' is not a number",
        "row 1, column 'age': 200 is outside",
        "(3 such rows)",
        "no column 'weight'. If it is 'wieght'",
        "row 3, column 'id': patient 'a' is at two sites, x and y (see row 1)",
    ):
        assert part in str(error.value)


def visits(date_format=None, **columns):
    raw = pd.DataFrame(
        {"id": ["a", "a", "b"], "site": "x", "day": [1, 2, 1], "age": 50, "sex": "f", **columns}
    )
    features = {"age": {"range": [0, 120], "required": True}, "sex": {"categories": ["f", "m"]}}
    schema = Schema(id="id", site="site", time="day", date_format=date_format, features=features)
    return check_table(raw, schema, source="a.csv")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"day": [1, 1, 1]}, "row 2.*has this visit twice"),
        ({"age": [50, 51, 50]}, "row 2, column 'age'.*per_visit"),
        ({"sex": ["f", "m", None]}, "has m here but f"),
        ({"site": ["x", "y", "x"]}, "two sites"),
        ({"age": [50, 50, None]}, "row 3, column 'age': is empty"),
        ({"id": ["a", "a", None]}, "row 3, column 'id': is empty"),
        ({"day": ["01/02/2024", "02/02/2024", "03/02/2024"]}, "date_format"),
        ({"day": ["2024-01-01", "2", "3"]}, "a date and others a number"),
    ],
)
def test_visits_that_do_not_add_up(columns, message):
    with pytest.raises(UserError, match=message):
        visits(**columns)


def test_a_static_value_may_be_written_once():
    table = visits(age=[None, 50, 60], sex=["m", None, None], site=["x", None, "X"])
    assert list(table["age"]) == [50, 50, 60]
    assert list(table["sex"].cat.codes) == [1, 1, -1]
    assert list(table["site"]) == ["X", "X", "X"]


def test_dates_count_from_each_patients_own_first_visit():
    assert list(visits("%d/%m/%Y", day=["01/03/2024", "01/02/2024", "05/05/1999"])["day"]) == [29, 0, 0]


def test_an_empty_cell_that_is_recoded_to_nonsense_is_impossible():
    feature = {"categories": ["low", "high"], "recode": {"": "lwo"}}
    assert checked(["low"], feature).tolist() == ["low"]
    with pytest.raises(UserError, match=r"row 2.*'', recoded to 'lwo', is not one of: low, high"):
        checked(["low", None], feature)


def test_a_list_in_a_cell_is_impossible():
    raw = pd.DataFrame({"glucose": [np.array([5, 6]), [7]]})
    with pytest.raises(UserError, match=r"row 1.*'\[5 6\]' is not a number"):
        check_table(raw, Schema(features={"glucose": {"range": [0, 99]}}), source="a.parquet")
