"""The Python API's model, and the commands that take one."""

import asyncio
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from sklearn import metrics

from tff_health import api, cli

SCHEMA = {
    "public": True,
    "id": "id",
    "site": "site",
    "label": "died",
    "classes": ["no", "yes"],
    "features": {"age": {"range": [18, 100], "required": True}, "pressure": {"range": [60, 260]}},
}
CONFIG = {"extends": "table", "schema": SCHEMA, "privacy": {"epsilon": 2}}


def patients(count, *, seed, shift=0.0, bend=0.0):
    random = np.random.default_rng(seed)
    age, pressure = random.uniform(30, 90, count), random.normal(140, 15, count)
    risk = expit((age - 60) / 15 - 1 + shift + bend * (np.abs(age - 60) / 12 - 1))
    died = np.where(random.random(count) < risk, "yes", "no")
    site = random.choice(["a", "b", "c"], count)
    return pd.DataFrame({"id": range(count), "site": site, "age": age, "pressure": pressure, "died": died})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    async def notebook_cell():
        return api.fit(patients(6000, seed=0), CONFIG)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("empty"))
        fitted = asyncio.run(notebook_cell())
    assert not list(folder.iterdir())
    return fitted


@pytest.fixture
def saved(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("release")


def test_a_saved_model_loads_whole_and_predicts_as_the_command_does(model, saved):
    new, loaded = patients(50, seed=1).drop(columns=["site", "died"]), api.load("release")
    assert loaded.privacy == model.privacy and 1.99 < model.privacy["epsilon"] <= 2
    assert loaded.cohort["value"][0] == pytest.approx(6000, rel=0.05)
    new.to_csv("new.csv", index=False)
    assert cli.main(["predict", "release", "--data=new.csv", "--out=out.csv", "--threshold=0.2"]) == 0
    written, ours = pd.read_csv("out.csv"), model.predict(new)
    assert list(written) == list(ours) == ["id", "predicted", "p_no", "p_yes", "note"]
    np.testing.assert_allclose(written["p_yes"], ours["p_yes"], atol=1e-6)
    assert list(written["predicted"] == "yes") == list(ours["p_yes"] >= 0.2)
    assert list(ours["predicted"] == "yes") == list(ours["p_yes"] > 0.5)
    with pytest.raises(api.UserError, match="never overwritten"):
        model.save("release")


def test_an_empty_folder_keeps_its_permissions_and_whoever_works_in_it(model, tmp_path, monkeypatch):
    (folder := tmp_path / "own").mkdir(mode=0o700)
    monkeypatch.chdir(folder)
    model.save(".")
    assert "model.keras" in os.listdir() and folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("name", ["privacy.json", "cohort.json"])
def test_a_statement_or_table_that_has_lost_its_keys_is_damaged(saved, name):
    Path("release", name).write_text('{"format": 1}')
    with pytest.raises(api.UserError, match=f"{name} is damaged"):
        api.load("release")


def test_a_model_that_has_predicted_can_go_to_another_process(model):
    new = patients(5, seed=1)
    predicted = model.predict(new)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(new), predicted)


def test_everyone_gets_a_row_and_only_a_lost_required_value_costs_the_risk(model):
    new = pd.DataFrame({"id": [1, 2, 3, 4], "age": [70, 70, 70, 700], "pressure": [140, 1400, None, 140]})
    predicted = model.predict(new, explain=True)
    assert (
        list(predicted["p_yes"].notna()) == list(predicted["predicted"].notna()) == [True, True, True, False]
    )
    assert predicted["p_yes"][1] == predicted["p_yes"][2]
    assert predicted["note"][0] == "" and "pressure" in predicted["note"][1] and "age" in predicted["note"][3]


def test_reasons_are_for_the_class_that_a_threshold_predicts(model):
    new = pd.DataFrame({"id": [1, 2], "age": [70, 35], "pressure": 140})
    predicted = model.predict(new, threshold=0.25, explain=True)
    assert list(predicted["predicted"]) == ["yes", "no"] and list(predicted["reason_1"]) == ["age", "age"]
    assert (predicted["reason_1_shap"] > 0.05).all()


def test_a_folder_may_be_named_from_home(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    model.save("~/model")
    assert (tmp_path / "home/model/model.keras").exists() and api.load("~/model").privacy == model.privacy


def test_no_command_replaces_an_input_or_writes_into_a_release(saved, capsys):
    patients(30, seed=1).to_csv("A.csv", index=False)
    Path("study.yaml").write_text(yaml.safe_dump(CONFIG | {"data": "A.csv"}))
    Path("report.html").write_text("my own")
    for arguments, message in (
        (["run", "study.yaml", "--out=release/run"], "inside the release"),
        (["sweep", "study.yaml", "--grid=rounds=1", "--out=release/sweep"], "inside the release"),
        (["audit", "study.yaml", "--out=release"], "inside the release"),
        (["audit", "study.yaml", "--out=."], "never overwritten"),
        (["predict", "release", "--data=.", "--out=A.csv", "--overwrite"], "never overwritten"),
        (["predict", "release", "--data=A.csv", "--out=release/p.csv"], "inside the release"),
        (["personalize", "release", "--data=A.csv", "--out=release/own"], "inside the release"),
        (["personalize", "release", "--data=A.csv", "--out=release"], "never overwritten"),
        (["evaluate", "release", "--data=A.csv", "--out=."], "never overwritten"),
    ):
        assert cli.main(arguments) == 2 and message in capsys.readouterr().err


def test_evaluate_agrees_with_scikit_learn_and_finds_the_feature_that_differs(model, saved, tmp_path):
    new = patients(800, seed=2).eval("pressure = pressure + 30")
    new.to_csv("new.csv", index=False)
    assert cli.main(["evaluate", "release", "--data=new.csv", "--out=scores"]) == 0
    [row] = json.loads((tmp_path / "scores/results.json").read_text())["methods"].values()
    died, risks = new["died"] == "yes", model.predict(new)["p_yes"]
    assert row["macro_auc"] == pytest.approx(metrics.roc_auc_score(died, risks), abs=1e-5)
    assert row["log_loss"] == pytest.approx(metrics.log_loss(died, risks), abs=1e-5)
    assert row["brier"] == pytest.approx(metrics.brier_score_loss(died, risks), abs=1e-5)
    assert row["observed_over_expected"] == pytest.approx(died.sum() / risks.sum(), abs=1e-4)
    assert (
        json.loads((tmp_path / "scores/findings.json").read_text())["shifts"][0]["feature"].lower()
        == "pressure"
    )


@pytest.mark.parametrize(
    ("count", "unlike", "steps"),
    [
        (600, {"shift": 1.5}, ("intercept and slope", "linear terms")),
        (12_000, {"bend": 1.5}, ("fine-tuning",)),
    ],
)
def test_a_site_that_differs_gets_a_better_model_that_is_not_private(
    count, unlike, steps, model, saved, capsys
):
    patients(count, seed=3, **unlike).to_csv("own.csv", index=False)
    assert cli.main(["personalize", "release", "--data=own.csv", "--out=own"]) == 0
    assert "not private" in capsys.readouterr().out
    own, later = api.load("own"), patients(3000, seed=4, **unlike)
    assert own.privacy is None and own.adaptation["step"] in steps
    with pytest.raises(api.UserError, match="stays at that site"):
        api.fit(later, CONFIG | {"start_from": "own", "start_from_other_patients": True})
    before, after = (next(iter(each.evaluate(later)["methods"].values())) for each in (model, own))
    assert after["log_loss"] < before["log_loss"] - 0.03
    assert after["observed_over_expected"] == pytest.approx(1, abs=0.15)


def test_a_site_of_five_patients_or_of_one_class_keeps_the_shared_model(model):
    rows = patients(400, seed=5, shift=2)
    for own in (rows[:5], rows[rows["died"] == "yes"]):
        np.testing.assert_allclose(
            model.personalize(own).predict(rows)["p_yes"], model.predict(rows)["p_yes"], atol=1e-5
        )


def test_run_takes_a_dict_and_a_data_frame(tmp_path):
    config = CONFIG | {"methods": ["personalized"], "seeds": 1, "rounds": 3, "explain": False}
    results = api.run(config, tmp_path, data=patients(500, seed=0))
    assert list(results["methods"]) == ["distributed-dp", "personalized"] and not results["data"]["synthetic"]
    assert results["methods"]["personalized"]["epsilon"] is None
    assert "synthetic" not in (tmp_path / "release/README.md").read_text()
