"""Wall time and memory of each interface, from a cold start, on small, large and unusual inputs."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.timing import Measured, tff_health, timed


def measure() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, measured in _measurements(Path(folder)):
            yield {"what": name, "seconds": round(measured.seconds, 1), "GB": round(measured.gigabytes, 1)}


def _measurements(folder: Path) -> Iterator[tuple[str, Measured]]:
    yield "--help", tff_health("--help")
    yield "epsilon obesity", tff_health("epsilon", "obesity")
    yield "run obesity", tff_health("run", "obesity", f"--out={folder}/obesity")
    yield "run pain-loco", tff_health("run", "pain-loco", f"--out={folder}/pain")
    yield "report, obesity", tff_health("report", folder / "obesity")
    for patients in (5000, 724_115):
        table = folder / f"{patients}.csv"
        yield (
            f"data, {patients:,} patients",
            tff_health("data", "obesity", f"--set=options.patients={patients}", f"--out={table}"),
        )
        yield f"check (reading), {patients:,} patients", tff_health("check", "obesity", f"--data={table}")
        yield (
            f"predict, {patients:,} patients",
            tff_health("predict", folder / "obesity/release", f"--data={table}", f"--out={folder}/p.csv"),
        )

    private = "--methods=distributed-dp"
    for sites in (7, 200):
        size = f"--set=options={{patients: 20000, sites: {sites}}}"
        yield (
            f"run, 20,000 patients at {sites} sites",
            tff_health("run", "obesity", private, size, f"--out={folder}/{sites}"),
        )
    for name, shape in {"300 features": (20_000, 1, 300), "40 visits": (3000, 40, 8)}.items():
        yield (
            f"run, {name}",
            tff_health("run", _random_table(folder / name, *shape), private, f"--out={folder / name}/run"),
        )
    yield (
        "sweep, 4 epsilons on pain",
        tff_health("sweep", "pain", private, "--grid=privacy.epsilon=1,2,4,8", f"--out={folder}/sweep"),
    )
    yield (
        "Python API, examples/by_hand.py",
        timed([sys.executable, "-m", "examples.by_hand"]),
    )


def _random_table(folder: Path, patients: int, visits: int, features: int) -> Path:
    """Writes a table whose label follows its first feature, and returns its config."""
    random, names = np.random.default_rng(0), [f"x{index}" for index in range(features)]
    patient = np.repeat(np.arange(patients), visits)
    table = pd.DataFrame(random.uniform(0, 100, (len(patient), features)).round(1), columns=names)
    label = np.where(table["x0"].to_numpy()[::visits] > 50, "high", "low")[patient]
    folder.mkdir()
    table.assign(id=patient, site=patient % 10, visit=np.tile(range(visits), patients), label=label).to_csv(
        folder / "table.csv", index=False
    )
    schema = {
        **{"public": True, "id": "id", "site": "site", "label": "label", "classes": ["low", "high"]},
        **({"time": "visit", "max_visits": visits} if visits > 1 else {}),
        "features": {name: {"range": [0, 100], "per_visit": visits > 1} for name in names},
    }
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"extends": "table", "data": str(folder / "table.csv"), "schema": schema})
    )
    return folder / "config.yaml"
