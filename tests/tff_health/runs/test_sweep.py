import json
import subprocess
import sys
import textwrap

import pytest

from benchmarks.timing import ISOLATED
from tests.tff_health import toys
from tff_health.cli import main
from tff_health.config.grid import grid_points
from tff_health.runs import sweep

TINY = [
    "pain",
    "--methods=fedprox-dp",
    "--set=options.patients=300",
    "--set=rounds=2",
    "--set=seeds=1",
    "--set=model={lstm_units: 0, hidden: []}",
]


def methods(folder):
    return json.loads((folder / "results.json").read_text())["methods"]


def test_a_sweep_runs_each_point_once_and_releases_nothing(tmp_path, capsys):
    command = ["sweep", *TINY, "--grid=privacy.epsilon=1,4", "--grid=mu=0", f"--out={tmp_path}"]
    assert main(command) == 0
    first, second = tmp_path / "points/01", tmp_path / "points/02"
    spent = [methods(point)["fedprox-dp"]["epsilon"] for point in (first, second)]
    assert spent == pytest.approx([1, 4], rel=2e-3)
    assert not list(tmp_path.rglob("release"))
    assert len(list(tmp_path.glob("points/*/tensorboard/*/test"))) == 4  # a method and guessing, twice
    assert (tmp_path / "report.html").exists()

    assert main(command) == 2
    assert "never overwritten" in capsys.readouterr().err

    # As if it had been killed just before the second point's results.
    trained = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("result.npz")}
    before = methods(second)
    (second / "results.json").unlink()
    assert main([*command, "--resume"]) == 0
    assert methods(second) == before
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("result.npz")} == trained


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([], "needs --grid"),
        (["--grid=mu"], "KEY=A,B"),
        (["--grid=muu=1"], "'mu'"),
        (["--grid=mu=0,-1"], "mu"),
    ],
)
def test_a_bad_grid_is_refused_before_any_point_runs(tmp_path, capsys, grid, message):
    assert main(["sweep", *TINY, *grid, f"--out={tmp_path / 'sweep'}"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_a_row_that_the_keys_do_not_change_is_trained_once(tmp_path):
    methods_used = "--methods=distributed-dp,centralized,centralized-personalized,personalized"
    assert main(["sweep", *TINY, methods_used, "--grid=privacy.epsilon=1,4", f"--out={tmp_path}"]) == 0
    first, second = tmp_path / "points/01", tmp_path / "points/02"
    assert {each.name for each in (second / "trials").iterdir()} == {"distributed-dp", "personalized"}
    assert methods(first)["centralized"] == methods(second)["centralized"]


def test_points_whose_noise_differs_share_no_trials(tmp_path):
    config = toys.write(tmp_path, toys.table())
    points = grid_points(config, [], ["drafted_sites=true,false"])
    homes = [each.trained_in["distributed-dp"] for each in sweep._experiments(points, tmp_path)]
    assert homes == [tmp_path / point.folder for point in points]


def test_a_forecast_comes_before_training(tmp_path, capsys):
    assert main(["run", *TINY, "--set=estimate=true", "--set=explain=false", f"--out={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert (
        printed.index("at delta 1e-05")
        < printed.index("Estimated training time")
        < printed.index("Macro AUC")
    )


ON_TWO_NODES = """
    import os, sys
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster
    from tff_health.cli import main

    cluster = Cluster()
    for node in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    status = main([*sys.argv[1:], f"--ray={cluster.address}"])
    cluster.shutdown()
    sys.exit(status)
"""


def test_a_two_node_ray_cluster_gives_the_results_of_one_process(tmp_path):
    pytest.importorskip("ray")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    command = ["sweep", *TINY, "--set=seeds=2", "--set=privacy.seeded_noise=true", "--grid=mu=0,1"]
    with (tmp_path / "log").open("w") as log:
        script = [sys.executable, "-c", textwrap.dedent(ON_TWO_NODES), *command, f"--out={tmp_path / 'ray'}"]
        status = subprocess.run([*ISOLATED, *script], stdout=log, stderr=log, timeout=400).returncode
    assert status == 0, (tmp_path / "log").read_text()

    assert main([*command, f"--out={tmp_path / 'here'}"]) == 0
    for point in ("points/01", "points/02"):
        on_ray, here = (methods(tmp_path / place / point)["fedprox-dp"] for place in ("ray", "here"))
        assert on_ray["trials"] == here["trials"]
        assert on_ray["curve"] == here["curve"]
