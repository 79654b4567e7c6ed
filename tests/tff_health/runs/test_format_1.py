"""What users stored with version 0.1.0 still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privacy import ledger
from tests.tff_health import toys
from tff_health import api, cli
from tff_health.runs.trial_ledger import open_ledger

STORED = Path(__file__).parents[2] / "stored/format-1"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def risks(model):
    assert cli.main(["predict", model, "--data=patients.csv", "--out=predictions.csv"]) == 0
    return pd.read_csv("predictions.csv")["p_worse"]


@pytest.mark.parametrize(("model", "then"), [("release", "release"), ("models/centralized", "model")])
def test_a_model_predicts_what_it_did(model, then):
    np.testing.assert_allclose(
        risks(f"finished/{model}"), pd.read_csv(f"{then}-predictions.csv")["p_worse"], atol=1e-5
    )


def test_a_finished_run_gets_its_report_and_keeps_its_results(capsys):
    before = Path("finished/results.json").read_bytes()
    assert cli.main(["run", "study.yaml", "--out=finished", "--resume"]) == 0
    assert "0.925" in capsys.readouterr().out and "0.925" in Path("finished/report.html").read_text()
    assert Path("finished/results.json").read_bytes() == before


def test_an_interrupted_run_finishes_as_it_was_started():
    resume = ["run", "study.yaml", "--out=interrupted", "--resume"]
    assert cli.main([*resume, "--set=privacy.epsilon=5"]) == 2
    assert cli.main([*resume, "--set=privacy.statistics_share=0.1"]) == 0  # as a newer default would be
    now, then = (
        json.loads(Path(run, "results.json").read_text())["methods"] for run in ("interrupted", "finished")
    )
    assert list(now) == list(then) and all(row["rounds"] == 12 for row in now.values())
    # Its logistic model had finished, and the others went on from their checkpoints.
    assert now["logistic"]["macro_auc"] == pytest.approx(then["logistic"]["macro_auc"])
    np.testing.assert_allclose(
        risks("interrupted/models/logistic"), risks("finished/models/logistic"), atol=1e-5
    )
    terms, _, *rounds = ledger.read(Path("interrupted/trials/distributed-dp/hold-out/seed-0/ledger.jsonl"))
    stated = json.loads(Path("interrupted/release/privacy.json").read_text())
    assert stated["events"][1]["noise_multiplier"] == terms["terms"]["plans"][0]["noise_multiplier"]
    assert terms["terms"]["statistics_share"] == 0.05
    assert stated["events"][1]["count"] == len(rounds) == 12 and stated["epsilon"] <= 4.001


@pytest.mark.parametrize(("other_patients", "epsilon"), [(False, 8), (True, 4)])
def test_a_run_starts_from_a_release_and_adds_its_epsilon(other_patients, epsilon):
    still = ["methods=[distributed-dp]", "seeds=1", "rounds=1", "server_learning_rate=1e-9"]
    start = "finished/release"
    for run in ("second", "third"):  # from format 1, and then from today's
        changes = [f"start_from={start}", f"start_from_other_patients={other_patients}"]
        api.run(api.load_config("study.yaml", [*still, *changes]), run)
        start = f"{run}/release"
    np.testing.assert_allclose(risks(start), risks("finished/release"), atol=1e-4)
    second, third = (json.loads(Path(run, "release/privacy.json").read_text()) for run in ("second", "third"))
    assert second["epsilon"] == pytest.approx(epsilon, rel=0.01)
    assert third["epsilon"] == pytest.approx(2 * epsilon - 4, rel=0.01)


def test_a_run_does_not_resume_from_another_release_in_the_same_place():
    config = api.load_config("study.yaml", ["methods=[distributed-dp]", "start_from=finished/release"])
    open_ledger(toys.method_of(config), Path())
    stated = Path("finished/release/privacy.json")
    stated.write_text(json.dumps(json.loads(stated.read_text()) | {"epsilon": 0.1}))
    with pytest.raises(api.PrivacyError, match="other privacy settings"):
        open_ledger(toys.method_of(config), Path())


def test_a_ledger_opens_under_another_wording_of_its_doubt_but_not_without_one():
    config = api.load_config("study.yaml", ["methods=[fedavg-dp]"])
    nominal = toys.method_of(config, is_public=False)
    open_ledger(nominal, Path())
    ledger = Path("ledger.jsonl")
    ledger.write_text(ledger.read_text().replace("its noise follows", "the noise follows"))
    open_ledger(nominal, Path())
    with pytest.raises(api.PrivacyError, match="other privacy settings"):
        open_ledger(toys.method_of(config), Path())


def test_a_start_without_a_guarantee_or_with_other_features_gives_no_release(capsys):
    arguments = ["epsilon", "study.yaml", "--set=start_from=finished/models/centralized"]
    arguments.append("--set=start_from_other_patients=true")  # who would then have no protection
    assert cli.main(arguments) == 0 and "trained without a guarantee" in capsys.readouterr().out
    assert cli.main([*arguments, "--set=schema.features.ward.categories=[c, b, a]"]) == 2
    assert "other features" in capsys.readouterr().err
