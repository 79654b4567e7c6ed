"""Reports of sweeps, audits and a coordinator's results, and of folders that are none of these."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.tff_health.report.pages import Page
from tff_health import cli, storage
from tff_health.evaluation import schema
from tff_health.outcomes import Classes
from tff_health.report import write_report
from tff_health.report.wording import ABSENT

ATTACK = {"accuracy": 0.641, "auc": 0.7, "tpr_at_0.1%_fpr": 0.0125, "tpr_at_1%_fpr": 0.05}
AUDIT = {
    "methods": {
        "fedavg": {"claimed_epsilon": None, "canary": None, "attacks": {"loss_threshold": ATTACK}},
        "sound": {"claimed_epsilon": 3.2, "canary": {"epsilon_lower_bound": 1.0, "confidence": 0.95}},
        "broken": {
            "contradictions": ["its bound is higher"],
            "claimed_epsilon": 1.5,
            "canary": {"epsilon_lower_bound": 4.1, "confidence": 0.95},
        },
        "leaky": {
            "contradictions": ["an attack beats its epsilon"],
            "claimed_epsilon": 1.5,
            "canary": {"epsilon_lower_bound": 0.2, "confidence": 0.95},
        },
    }
}


def write_results(folder, methods, data=(), **others):
    folder.mkdir(parents=True, exist_ok=True)
    first, classes = next(iter(methods)), {"well": 50, "ill": 3}
    results = {
        **schema.described(Classes(tuple(classes))),
        **{"task": "table", "protocol": "hold-out", "seeds": 1},
        **{"release": None, "featured": first, "baseline": first},
        "data": {"synthetic": True, "source": None, "caveats": [], "classes": classes, **dict(data)},
        "methods": {name: {"method": name, **each} for name, each in methods.items()},
    }
    schema.write(folder / "results.json", results | others)


def write_sweep(folder, grid, *, unfinished=0):
    points = [{"folder": f"points/{at:02}", "values": values} for at, values in enumerate(grid)]
    storage.write_json(folder / "sweep.json", {"keys": list(grid[0]), "points": points})
    for at, point in enumerate(points[: len(points) - unfinished]):
        private = {"macro_auc": 0.5 + at / 10, "epsilon": point["values"].get("privacy.epsilon", 1)}
        write_results(folder / point["folder"], {"private": private, "pooled": {"macro_auc": 0.9}})


def test_a_sweep_over_epsilon_gives_the_privacy_utility_curve(tmp_path):
    write_sweep(tmp_path, [{"privacy.epsilon": each} for each in (0.5, 2, 8, 16)], unfinished=1)
    write_report(tmp_path)
    page = Page.of(tmp_path)
    assert [list(row.values()) for row in page.tables["sweep"][2:4]] == [
        ["2", "private", "2", "0.600"],
        ["2", "pooled", "not private", "0.900"],
    ]
    assert "from 0.500 (epsilon 0.5) to 0.700 (epsilon 8)" in page.text
    assert "Only 3 of the 4 points" in page.text
    assert (tmp_path / "figures/privacy-utility.pdf").exists()


def test_a_sweep_has_a_curve_for_each_key_of_any_type(tmp_path):
    write_sweep(tmp_path, [{"mu": mu, "model.hidden": units} for mu in (0, 0.1) for units in ([8], [8, 4])])
    write_report(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("figures/*.png")) == ["sweep-1.png", "sweep-2.png"]
    assert Page.of(tmp_path).tables["sweep"][2]["model.hidden"] == "[8, 4]"


@pytest.mark.parametrize("with_results", [False, True])
def test_an_audit_is_shown_and_says_which_claim_it_refutes(tmp_path, with_results):
    storage.write_json(tmp_path / "audit.json", AUDIT)
    if with_results:
        write_results(tmp_path, {"fedavg": {"accuracy": 0.8}})
    write_report(tmp_path)
    tables = Page.of(tmp_path).tables
    opening = Page.of(tmp_path).text.partition("no privacy guarantee covers")[0]
    assert "leaky FAILS its audit: an attack beats its epsilon." in opening
    assert with_results or "Nothing contradicts the epsilon of sound." in opening
    assert {row["Method"]: row["Claim refuted"] for row in tables["audit-canaries"]} == {
        "sound": "no",
        "broken": "YES",
        "leaky": "YES",
    }
    assert list(tables["audit-attacks"][0].values()) == [
        *("fedavg", "Loss threshold"),
        *("64.1%", "0.700", "1.25%", "5.0%"),
    ]


@pytest.mark.parametrize("task", ["table", "obesity", "pain"])
@pytest.mark.parametrize("auc", [0.8, None])
def test_a_coordinators_report_gives_the_noise_or_no_score(tmp_path, task, auc):
    method = {"macro_auc": auc, "log_loss": 0.5, "epsilon": 1.5, "interval_covers": "noise"}
    if auc:
        method |= {"interval": {"macro_auc": [0.7, 0.9]}}
    if auc and task == "table":
        method |= {"confusion": [[40.2, -3.1], [-0.5, -2]], "curve": [{"round": 1, "accuracy": 0.7}]}
    write_results(tmp_path, {"distributed-dp": method}, {"roster": ["a", "b"]}, task=task, noised=True)
    write_report(tmp_path)
    page = Page.of(tmp_path)
    assert ("its AUC is 0.800 (95% interval 0.700 to 0.900)" if auc else "noise drowns its AUC") in page.text
    assert page.tables["scores"][0]["AUC"] == ("0.800 [0.700, 0.900]" if auc else ABSENT)
    assert not {"sites", "differences", "shap"} & set(page.tables)
    assert not any(word in page.text for word in ("None", "nan ", "exact statistics", "Sites and groups"))


def test_a_run_of_format_1_keeps_all_its_tables_and_curves(tmp_path):
    stored = Path(__file__).parents[2] / "stored/format-1/finished"
    for path in stored.glob("*.json"):
        shutil.copy(path, tmp_path)
    write_report(tmp_path)
    page = Page.of(tmp_path)
    assert page.tables["scores"][0]["Accuracy"] == "0.857 [0.755, 0.959]"
    assert page.tables["groups"][1]["Weighted F1"] == "0.886"
    assert page.tables["sites"][0]["Weighted F1"] == "0.772"
    assert page.tables["methods"][3]["What it is"].startswith("An additive model")
    assert "The scores are of the very model in release/." in page.text
    assert {"roc", "calibration", "confusion", "learning-curves"} < {
        each.stem for each in tmp_path.glob("figures/*")
    }


def test_a_nominal_epsilon_is_never_shown_as_a_guarantee(tmp_path):
    method = {"accuracy": 0.8, "epsilon": None, "nominal_epsilon": 41.06, "no_guarantee": "it uses MICE"}
    write_results(tmp_path, {"fedprox-dp": method})
    write_report(tmp_path)
    page = Page.of(tmp_path)
    assert page.tables["scores"][0]["Epsilon"] == "41.1 (nominal)"
    assert "with no privacy guarantee" in page.text
    assert "fedprox-dp has no guarantee: it uses MICE." in page.text


def test_a_researchers_task_adds_sections_only_once_it_is_trusted(tmp_path, monkeypatch):
    package = tmp_path / "own_study"
    package.mkdir()
    (package / "__init__.py").write_text("class Task: ...")
    (package / "report.py").write_text(
        "from tff_health.report.parts import Section\n"
        "def sections(run): return [Section('Our own', [f'About {run.featured}'])]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    write_results(tmp_path / "run", {"fedavg": {"accuracy": 0.8}}, task="own_study:Task")

    assert cli.main(["report", f"{tmp_path}/run"]) == 0
    assert "own_study" not in sys.modules
    assert cli.main(["report", f"{tmp_path}/run", "--trust=own_study:Task"]) == 0
    assert "About fedavg" in Page.of(tmp_path / "run").text


def test_a_folder_without_results_is_the_users_mistake(tmp_path, capsys):
    assert cli.main(["report", str(tmp_path)]) == 2
    assert "holds no finished run" in capsys.readouterr().err
    write_sweep(tmp_path, [{"mu": 0}], unfinished=1)
    assert cli.main(["report", str(tmp_path)]) == 2
    assert "no point of the sweep" in capsys.readouterr().err
