"""Every way of saving one table gives the same result."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from tff_health.data.tables import delimited, limits
from tff_health.data.tables.account import Account
from tff_health.data.tables.files import read_columns
from tff_health.data.tables.reading import read_table
from tff_health.data.tables.schema import Schema
from tff_health.data.tables.writing import Output, write_csv
from tff_health.errors import UserError

SCHEMA = Schema(
    id="patient",
    site="site",
    label="outcome",
    classes=["worse", "better"],
    features={"weight": {"range": [20, 300]}, "sex": {"categories": ["male", "female"]}},
)
CSV = """\
patient,site,weight,sex,outcome,note
007,Zürich,71.5,female,better,a
012,Málaga,,male,worse,b
130,Málaga,102.25,,better,c
"""
FRAME = pd.DataFrame([line.split(",") for line in CSV.split()[1:]], columns=CSV.split()[0].split(","))
FRAME["weight"] = [71.5, np.nan, 102.25]


def assert_is_the_table(table):
    expected = {
        "patient": pd.array(["007", "012", "130"], "string[pyarrow]"),
        "site": pd.Categorical(["Zürich", "Málaga", "Málaga"]),
        "weight": np.array([71.5, np.nan, 102.25], np.float32),
        "sex": pd.Categorical(["female", "male", None], ["male", "female"]),
        "outcome": pd.Categorical(["better", "worse", "better"], ["worse", "better"]),
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


TEXTS = {
    "clean": CSV.encode(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "decimal commas": CSV.replace(",", ";").replace(".", ",").encode(),
    "letter case": CSV.replace("weight", "WEIGHT").replace("female", "Female").encode(),
    "spaces": CSV.replace(",", " , ").encode(),
    "empty rows": CSV.replace("\n", "\n\n,,,,,\n  \n").encode(),
    "title": f"Patient export, by site\n\n{CSV}".encode(),
    "words for empty": CSV.replace(",,", ",NA,").encode(),
    "line break in a cell": CSV.replace(",b\n", ',"b\nb"\n').encode(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TEXTS[name])
    assert_is_the_table(read_table(tmp_path / "a.csv", SCHEMA))


WRITERS = {
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": FRAME.to_parquet,
    "a.dta": lambda path: FRAME.to_stata(path, version=118),
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "a.csv": lambda path: write_csv(FRAME, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_plain_and_packed(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / name, name)
        archive.writestr(f"__MACOSX/._{name}", b"\0")
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
    for path in tmp_path.iterdir():
        assert_is_the_table(read_table(path, SCHEMA))
        assert list(read_columns(path, ["Weight", "absent"])) == ["Weight"]


@pytest.mark.parametrize("name", [*WRITERS, "a.zip", "a.csv.gz", "a.sas7bdat"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)), None])
def test_an_empty_broken_or_absent_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        read_table(tmp_path / name, SCHEMA)


def test_a_folder_has_a_file_per_site_even_without_rows(tmp_path):
    FRAME[:1].drop(columns="site").to_csv(tmp_path / "north.csv")
    FRAME[1:].drop(columns="site").to_parquet(tmp_path / "south.parquet")
    (tmp_path / "east.csv").write_text("patient,weight,sex,outcome")
    (tmp_path / "README.txt").write_text("Exported in May.")
    sites = read_table(tmp_path, SCHEMA)["site"]
    assert list(sites) == ["north", "south", "south"]
    assert list(sites.cat.categories) == ["east", "north", "south"]


def test_two_sheets_with_the_columns_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="old")
        FRAME.to_excel(book, sheet_name="new")
    with pytest.raises(UserError, match=r"schema\.sheet"):
        read_table(tmp_path / "a.xlsx", SCHEMA)
    assert_is_the_table(read_table(tmp_path / "a.xlsx", SCHEMA.model_copy(update={"sheet": "new"})))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("x,a,5,male,worse,", ", column 'weight'"),
        ("x,a", ": 2 cells"),
        ('x,a,70,male,worse,"open\ny,a,70,male,worse,', ": a quote"),
    ],
)
def test_row_numbers_count_titles_and_empty_rows_across_batches(tmp_path, monkeypatch, last, message):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    rows = [f'{i},Zürich,70,male,worse,"two\nlines"' for i in range(50)]
    (tmp_path / "a.csv").write_bytes("\n".join(["Title", "", CSV.split()[0], "", *rows, last]).encode())
    with pytest.raises(UserError, match=f"a.csv, row 55{message}"):
        read_table(tmp_path / "a.csv", SCHEMA)


@pytest.mark.parametrize("what", ["rows", "columns", "sites", "values", "unpacked bytes"])
def test_limits(tmp_path, monkeypatch, what):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
    monkeypatch.setitem(limits.LIMITS, what, 1)
    with pytest.raises(UserError, match=f"too many {what}"):
        read_table(tmp_path / "a.zip", SCHEMA)


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    ids = ["=1+1", "+a", "-a", "@a", "'=a", "'a", "-7"]
    frame = pd.DataFrame({"=id": ids, "site": pd.Categorical(["=s"] * 7), "x": np.float32(-0.1)})
    write_csv(frame, tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert list(written["'=id"]) == ["'=1+1", "'+a", "'-a", "'@a", "''=a", "'a", "-7"]
    assert list(written.iloc[0, 1:]) == ["'=s", "-0.1"]
    table = read_table(tmp_path / "a.csv", Schema(id="'=id", site="site", features={"x": {"range": [-1, 1]}}))
    assert table.to_numpy().tolist() == frame.to_numpy().tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def account_text(table):
    return "\n".join(Account.of(table).lines())


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_come_back_from_every_format(tmp_path, seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 40)
    words = ["a b", "Zoë", 'x,"y"', "=1", "10.50", "semi;colon"]
    frame = pd.DataFrame(
        {
            "patient": [f"0{number}" for number in random.permutation(count)],
            "site": random.choice(words, count),
            "weight": np.where(random.random(count) < 0.2, np.nan, random.uniform(20, 300, count).round(2)),
            "sex": random.choice(["male", "female", ""], count),
            "outcome": random.choice(["worse", "better"], count),
        }
    )
    shuffled = frame[random.permutation(frame.columns)]
    for suffix in ("csv", "tsv", "csv.gz", "xlsx", "parquet"):
        Output(tmp_path / f"a.{suffix}", command="data").write(shuffled)
    shuffled.to_csv(tmp_path / "b.csv", sep=";", decimal=",", encoding="utf-16")
    shuffled.to_stata(tmp_path / "a.dta", version=118)
    pyreadstat.write_sav(shuffled, tmp_path / "a.sav")
    pyreadstat.write_xport(shuffled, tmp_path / "a.xpt")
    for path in [*tmp_path.iterdir(), shuffled]:
        table = read_table(path, SCHEMA)
        np.testing.assert_array_equal(table.pop("weight"), frame["weight"].astype(np.float32))
        assert table.astype(object).fillna("").equals(frame.drop(columns="weight")), path


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",Zürich", ', "Zürich"').replace(",b\n", ', "b, c"\n'),
        CSV.replace("\n0", "\n1,0", 1).replace("\n012", "\n2,012").replace("\n130", "\n3,130"),
        CSV.replace(",a\n", ",a,\n").replace(",b\n", ",b,\n").replace(",c\n", ",c,\n"),
        f"{CSV}Total,,173.75,,,\n,,,,,\n* weighed in clothes,,,,,\n",
        CSV.replace("weight,sex", "Body,", 1).replace("note\n", "note\n,,weight,sex,,\n"),
    ],
    ids=["space before a quote", "row names", "trailing delimiter", "total and footnote", "two header rows"],
)
def test_what_stands_around_the_patients(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    table = read_table(tmp_path / "a.csv", SCHEMA)
    assert_is_the_table(table)
    account = Account.of(table)
    assert account.rows - account.left_out.total() == 3


@pytest.mark.parametrize(
    "notes", [('"', "b", '"'), ('"about', 'b 5"', "c"), ('"', "b", "c"), ('"fell, hurt', "b", '"c"')]
)
def test_a_stray_quote_swallows_no_patient(tmp_path, notes):
    lines = [line[:-1] + note for line, note in zip(CSV.splitlines()[1:], notes, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join([CSV.split()[0], *lines]))
    with pytest.raises(UserError, match=r"row 2: a (stray )?quote opens"):
        read_table(tmp_path / "a.csv", SCHEMA)


def test_one_patients_cell_does_not_change_how_the_others_are_read(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        "".join(CSV.splitlines(True)[:2]).encode() + "99,Bern,80,male,worse,café\n".encode("cp1252")
    )
    with pytest.raises(UserError, match="mix UTF-8 with another encoding"):
        read_table(tmp_path / "a.csv", SCHEMA)
    schema = Schema(features={"grade": {"categories": [0, 1, 2]}})
    grades = pd.DataFrame({"grade": pd.Series([True, 1, 2], dtype=object)})
    assert list(read_table(grades, schema, training=False)["grade"][1:]) == ["1", "2"]


def test_another_encoding_is_named_in_the_schema(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.replace("Zürich", "Омск").replace("Málaga", "Тула").encode("cp1251"))
    assert "schema.encoding" in account_text(read_table(tmp_path / "a.csv", SCHEMA))
    table = read_table(tmp_path / "a.csv", SCHEMA.model_copy(update={"encoding": "cp1251"}))
    assert list(table["site"]) == ["Омск", "Тула", "Тула"]


@pytest.mark.parametrize("packed", [True, False])
def test_files_of_one_name_are_sites_by_their_folders(tmp_path, packed):
    for folder, rows in (("north", FRAME[:1]), ("south", FRAME[1:])):
        (tmp_path / "all" / folder).mkdir(parents=True)
        rows.drop(columns="site").to_csv(tmp_path / "all" / folder / "export.csv")
    path = Path(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "all")) if packed else tmp_path / "all"
    assert list(read_table(path, SCHEMA)["site"]) == ["north", "south", "south"]


def test_whatever_is_skipped_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Ward 1")
        FRAME.rename(columns={"weight": "kg"}).to_excel(book, sheet_name="Ward 2")
    (tmp_path / "older").mkdir()
    (tmp_path / "b.dat").write_text(CSV)
    (tmp_path / "codes.csv").write_text("sex,meaning\nmale,a man\n")
    (tmp_path / "memo.txt").write_text("Exported in May.")
    table = read_table(tmp_path, SCHEMA)
    assert_is_the_table(table)
    assert all(name in account_text(table) for name in ("Ward 2", "older", "b.dat", "codes.csv", "memo.txt"))


def test_a_file_with_none_of_the_columns_shows_its_header(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(UserError, match=r"none of the columns.*begins: a, b"):
        read_table(tmp_path / "a.csv", SCHEMA)


def test_a_member_is_chosen_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("x/new.csv", CSV)
        archive.writestr("x/old.csv", CSV.replace("71.5", "70"))
    assert_is_the_table(read_table(tmp_path / "a.zip", SCHEMA.model_copy(update={"member": "new.csv"})))
    with pytest.raises(UserError, match=r"Did you mean 'x/new\.csv'"):
        read_table(tmp_path / "a.zip", SCHEMA.model_copy(update={"member": "x/nev.csv"}))
    with pytest.raises(UserError, match="no member"):
        read_table(tmp_path / "a.zip", SCHEMA.model_copy(update={"member": "."}))


def test_a_percentage_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active["B2"] = "ef"
    for row, (value, shown) in enumerate([(0.07, "0%"), (0.555, "0.0%"), (40, '0"%"'), (0.5, "General")], 3):
        book.active.cell(row, 2, value).number_format = shown
    book.save(tmp_path / "a.xlsx")
    schema = Schema(features={"ef": {"range": [0, 100], "unit": "%"}})
    assert list(read_table(tmp_path / "a.xlsx", schema)["ef"]) == [7, 55.5, 40, 0.5]


def test_in_a_sheet_the_decimal_mark_applies_only_to_text(tmp_path):
    pd.DataFrame({"x": [1.125, "12.000"], "y": [1.125, 70.5]}).to_excel(tmp_path / "a.xlsx")
    features = {name: {"range": [0, 20_000]} for name in "xy"}
    with pytest.raises(UserError, match=r"'12\.000' may be 12 or 12000"):
        read_table(tmp_path / "a.xlsx", Schema(features=features))
    table = read_table(tmp_path / "a.xlsx", Schema(features=features, decimal=","))
    assert table.to_numpy().tolist() == [[1.125, 1.125], [12_000, 70.5]]


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", "weight\n" + "70\n" * 20_000_001)
    monkeypatch.setattr(delimited, "_parse", None)
    with pytest.raises(UserError, match="too many rows"):
        read_table(tmp_path / "a.zip", SCHEMA)
