import importlib.util
import io
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tff_health import toys
from tff_health import cli

ROOT = Path(__file__).parents[2]


def refusal(capsys, *arguments):
    assert cli.main(list(map(str, arguments))) == 2
    message = capsys.readouterr().err
    assert message.startswith("tff-health: ") and message.count("tff-health: ") == 1
    return message


def printed_epsilons(capsys, *arguments):
    assert cli.main(["epsilon", *arguments]) == 0
    text = capsys.readouterr().out
    return text, float(text.splitlines()[-1].removeprefix("epsilon="))


@pytest.mark.parametrize(("changes", "renyi", "pld"), [([], 41.0, 38.5), (["--set=rounds=100"], 42.7, 40.2)])
def test_the_pain_papers_recipe_spends_far_more_than_it_claims(changes, renyi, pld, capsys):
    text, epsilon = printed_epsilons(capsys, "pain-paper", *changes)
    assert epsilon == pytest.approx(renyi, abs=0.1)
    assert float(re.search(r"PLD\) accountant, epsilon is ([\d.]+\d)", text)[1]) == pytest.approx(
        pld, abs=0.1
    )
    assert "no guarantee" in text
    assert changes or "noise multiplier of 7.06." in text


@pytest.mark.parametrize("survey", ["nhanes", "obesity-nfhs5"])
def test_epsilon_needs_none_of_a_surveys_files(survey, capsys):
    _, epsilon = printed_epsilons(capsys, survey, "--methods=distributed-dp", "--set=privacy.epsilon=2")
    assert epsilon == pytest.approx(2, abs=0.02)


def test_epsilon_names_the_accountant_the_unit_and_the_adjacency_and_reads_no_patients(tmp_path, capsys):
    privacy = {
        "accountant": "renyi",
        "noise_multiplier": 3,
        "delta": 1 / 48000,
        "statistics_share": 0.001,
        "epsilon": 3,
    }
    config = toys.write(tmp_path, toys.table(), privacy=privacy, sampling_rate=0.2, rounds=50)
    (tmp_path / "table.csv").unlink()
    text, epsilon = printed_epsilons(capsys, config)
    assert epsilon == pytest.approx(2.17, abs=0.01)
    assert "adding or removing one patient" in text and "Renyi accountant" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu", "pain"], "Did you mean 'run'?"),
        (["run"], "required: CONFIG. See `tff-health run --help`"),
        (["run", "pian"], "Did you mean 'pain'?"),
        (["run", "pain", "--outt=x"], "outt"),
        (["run", "pain", "--set=rounds"], "KEY=VALUE"),
        (["run", "pain", "--set=privacy.epsilom=1"], "Did you mean 'epsilon'?"),
        (["run", "pain", "--set=options.visit=1"], "Did you mean 'visits'?"),
        (["run", "pain", "--methods=fedavgg"], "Did you mean 'fedavg'?"),
        (["run", "pain", "--data=absent.csv"], "absent.csv"),
        (["run", "pain", "--data="], "--data: the path is empty"),
        (["run", "pain", "--resume"], "no run of pain to resume"),
        (["run", "table"], "schema"),
        (["run", "nhanes"], "files with --data"),
        (["run", "obesity-nfhs5"], "recode with --data"),
        (["check", "table", "--set=task=math:pi"], "the task 'math:pi'"),
        (["epsilon", "pain", "--out=x"], "unrecognized arguments: --out"),
        (["epsilon", "pain", "--methods=fedavg"], "none of the methods is private"),
        (["data", "pain"], "--out"),
        (["predict", "absent", "--data=a.csv", "--out=b.csv"], "not a release"),
    ],
)
def test_a_mistaken_command_gets_one_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert message in refusal(capsys, *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda rows: rows.drop(columns="age"), ["table.csv", "age"]),
        (
            lambda rows: rows.assign(age=rows["age"].mask(rows.index % 50 == 6, 700)),
            ["table.csv", "row 8", "700"],
        ),
        (lambda rows: rows.replace({"0-00599": "0-00003"}), ["table.csv", "0-00003"]),
        (lambda rows: rows[:0], ["table.csv"]),
        (lambda rows: rows.loc[[], []], ["table.csv", "empty"]),
        (lambda rows: rows.assign(hospital="north"), ["at least 2 sites", "fedavg-dp"]),
    ],
    ids=[
        "missing column",
        "many impossible values",
        "duplicate patient",
        "no rows",
        "empty file",
        "one site",
    ],
)
def test_bad_data_is_refused_before_anything_is_written(spoil, named, tmp_path, capsys):
    message = refusal(capsys, "run", toys.write(tmp_path, spoil(toys.table())), f"--out={tmp_path / 'run'}")
    assert all(each in message for each in named), message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": {"public": False}}, "public: true"),
        ({"sites": ["north", "south"]}, "west"),
        ({"privacy": {"colluders": 3}}, "at least 4 sites"),
        ({"privacy": {"noise_multiplier": 0.1}}, "one round spends more"),
        ({"model": {"name": "tests.tff_health.own_models:nested_batch_norm"}}, "'inner_norm'"),
        ({"model": {"name": "tests.tff_health.own_models:absent"}}, "cannot load the model"),
        (
            {"model": {"name": "tests.tff_health.own_models:absent"}, "methods": ["fedavg"]},
            "cannot load the model",
        ),
        ({"model": {"name": "tests.tff_health.own_models:custom", "args": {"depth": 1}}}, "depth"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(change, message, tmp_path, capsys):
    config = toys.write(tmp_path, toys.table(), **change)
    assert message in refusal(capsys, "run", config, f"--out={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_a_tilde_in_a_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert cli.main(["data", "pain", "--set=options.patients=10", "--out=~/a.csv"]) == 0
    assert [each.name for each in tmp_path.iterdir()] == ["home"]
    assert cli.main(["check", "pain", "--set=data=~/a.csv"]) == 0


def test_a_draft_is_utf_8_in_any_locale_and_may_go_into_a_new_folder(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("Größe,y\n170,0\n181,1\n165,0\n")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    for flags in ([], [f"--out={tmp_path}/new/a.yaml"]):
        assert cli.main(["schema", f"{tmp_path}/a.csv", *flags]) == 0
    assert "Größe".encode() in sys.stdout.buffer.getvalue() == (tmp_path / "new/a.yaml").read_bytes()


@pytest.mark.parametrize("command", [["schema", "a.csv"], ["compare", "one", "another"]])
def test_nothing_exact_is_written_into_a_release(command, tmp_path, capsys):
    for name in ("privacy.json", "model.keras"):
        (tmp_path / name).touch()
    assert "inside the release" in refusal(capsys, *command, f"--out={tmp_path / 'exact'}")


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    config = toys.write(tmp_path, toys.table())
    assert "holds other files" in refusal(capsys, "run", config, f"--out={tmp_path}")
    assert "is a file" in refusal(capsys, "run", config, f"--out={config}")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["table.csv", "toy.yaml"]


def test_help_and_config_errors_import_no_tensorflow(tmp_path):
    script = """
import sys
from tff_health.cli import main
statuses = [main(["--help"]), main(["run", "-h"])]
for command in ("run", "epsilon"):
    statuses += [main([command, "pain", f"--set={change}"]) for change in ("round=1", "options.visit=1")]
print(statuses, "tensorflow" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 2, 2, 2, 2] False"
    assert "check-aggregator" in done.stdout and "--resume" in done.stdout


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (sys, "version_info", (3, 12, 0)),
        (platform, "system", lambda: "Darwin"),
        (platform, "machine", lambda: "aarch64"),
    ],
)
def test_an_unsupported_platform_is_told_what_it_needs(owner, name, value, monkeypatch):
    assert cli.installation_problem() is None
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        problem = cli.installation_problem()
    assert "Linux on x86-64 with Python 3.11" in problem and "uv python install 3.11" in problem


def test_a_missing_tff_names_the_step_that_is_left(monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "pip install --no-deps tensorflow-federated==0.87.0" in refusal(capsys, "run", "pain")


@pytest.mark.parametrize(
    ("programs", "status", "said"),
    [
        ({"python3": f'exec {sys.executable} "$@"'}, 0, "python3"),
        ({"python3": "exit 1", "uv": '[ "$2" = install ] || echo /from/uv'}, 0, "/from/uv"),
        ({"python3": "exit 1"}, 2, "needs Python 3.11"),
        ({"uname": "echo Darwin arm64"}, 2, "container or WSL"),
        ({"uname": "echo Linux aarch64"}, 2, "only for Linux on x86-64"),
    ],
)
def test_the_makefile_finds_a_python_or_says_how_to_get_one(programs, status, said, tmp_path):
    for name, body in ({"uname": "echo Linux x86_64"} | programs).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        os.chmod(tmp_path / name, 0o755)
    command = [shutil.which("sh"), ROOT / "scripts/find-python.sh"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    [line] = (done.stderr if status else done.stdout).splitlines()
    assert done.returncode == status and said in line
