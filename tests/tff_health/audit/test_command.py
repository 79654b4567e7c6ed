import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

from privacy import randomness
from tff_health import api, cli
from tff_health.audit.terms import refuse_forbidden
from tff_health.data.cohort import task_for

SCORES = {"accuracy", "auc", "tpr_at_0.1%_fpr", "tpr_at_1%_fpr"}


@pytest.fixture
def config(tmp_path):
    """The labels are random, so all that a model can do is to remember them."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.random((600, 30))).add_prefix("x")
    features = {name: {"range": [0, 1]} for name in table}
    table = table.assign(site=generator.choice(["a", "b", "c"], 600), y=generator.choice(["u", "v"], 600))
    table.to_csv(tmp_path / "table.csv", index=False)
    values = {
        "extends": "table",
        "data": str(tmp_path / "table.csv"),
        "schema": {
            "public": True,
            "site": "site",
            "label": "y",
            "classes": ["u", "v"],
            "features": features,
            "one_row_per_patient": True,
        },
        "privacy": {"epsilon": 1, "delta": 1e-12},
        "methods": ["centralized", "distributed-dp", "local"],
        "seeds": 6,
        "explain": False,
        "test_fraction": 0.4,
        "plans": {
            "centralized": [
                {
                    "rounds": 2,
                    "local_epochs": 30,
                    "batch_size": 128,
                    "optimizer": "adam",
                    "learning_rate": 0.02,
                }
            ],
            "distributed-dp": [{"rounds": 2, "sampling_rate": 1, "model": {"hidden": [4]}}],
        },
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(values))
    return tmp_path / "config.yaml"


def test_the_attacks_work_on_a_model_that_overfits_and_not_on_a_private_one(config, tmp_path, capsys):
    assert cli.main(["audit", str(config), f"--out={tmp_path / 'out'}"]) == 0
    assert "No claim is contradicted" in capsys.readouterr().out
    found = json.loads((tmp_path / "out" / "audit.json").read_text())
    assert (found["format"], list(found["methods"])) == (1, ["centralized", "distributed-dp"])

    overfitted, private = found["methods"].values()
    assert overfitted["claimed_epsilon"] is overfitted["canary"] is None
    assert private["canary"]["epsilon_lower_bound"] < private["claimed_epsilon"] <= 1
    for attack in ("loss_threshold", "reference_models"):
        assert set(private["attacks"][attack]) == SCORES
        assert overfitted["attacks"][attack]["auc"] > 0.75
        assert private["attacks"][attack]["auc"] < 0.6
    loss, references = (overfitted["attacks"][each] for each in ("loss_threshold", "reference_models"))
    assert references["tpr_at_1%_fpr"] > max(2 * loss["tpr_at_1%_fpr"], 0.05)


def test_a_refuted_claim_fails_the_command_and_shows_in_the_runs_report(
    config, tmp_path, capsys, monkeypatch
):
    changes, out = ["methods=[distributed-dp]", "seeds=4"], tmp_path / "run"
    api.run(api.load_config(config, [*changes, "seeds=1"]), out)
    audit = ["audit", str(config), f"--out={out}", *(f"--set={each}" for each in changes)]
    assert cli.main([*audit, "--set=rounds=3"]) == 2
    assert "with other settings" in capsys.readouterr().err

    monkeypatch.setattr(randomness, "gaussian_like", lambda value: np.zeros(value.shape))
    assert cli.main(audit) == 1
    assert "distributed-dp FAILS: epsilon is at least" in capsys.readouterr().out
    assert "distributed-dp FAILS" in (out / "report.html").read_text()

    table = pd.read_csv(tmp_path / "table.csv")
    table[1:].to_csv(tmp_path / "table.csv", index=False)
    assert cli.main(audit) == 2
    assert "on other patients" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["obesity", "table"])
@pytest.mark.parametrize("how", ["--data=", "--set=data="])
@pytest.mark.parametrize("name", ["survey", "survey/P_DEMO.xpt", "survey.zip", "merged.csv", "merged.csv.gz"])
def test_nhanes_is_refused_however_it_is_passed(task, how, name, config, tmp_path, capsys):
    survey = pd.DataFrame({"SEQN": [1.0, 2.0], "RIDAGEYR": [40.0, 50.0]})
    (tmp_path / "survey").mkdir()
    pyreadstat.write_xport(survey, tmp_path / "survey" / "P_DEMO.xpt")
    with zipfile.ZipFile(tmp_path / "survey.zip", "w") as archive:
        archive.write(tmp_path / "survey" / "P_DEMO.xpt", "P_DEMO.xpt")
    survey.rename(columns=str.lower).to_csv(tmp_path / "merged.csv", index=False)
    (tmp_path / "merged.csv.gz").write_bytes(gzip.compress((tmp_path / "merged.csv").read_bytes()))

    source = str(config) if task == "table" else task
    assert cli.main(["audit", source, f"{how}{tmp_path / name}", f"--out={tmp_path / 'out'}"]) == 2
    assert "terms of NHANES" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_python_takes_a_config_as_a_dict(config, tmp_path):
    with pytest.raises(api.UserError, match="nothing to attack"):
        api.audit(yaml.safe_load(config.read_text()) | {"methods": ["local"]}, tmp_path / "out")


def test_a_folder_that_only_its_task_can_read_is_not_refused(tmp_path):
    (tmp_path / "processed.va.data").write_text("63,1,4")
    refuse_forbidden(task_for(api.load_config("heart")), tmp_path)
