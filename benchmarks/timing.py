"""Runs one command by itself and measures it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# Only loopback, since some peers listen on every interface, and nothing outlives the command.
ISOLATED = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
ISOLATED += ("sh", "-c", 'ip link set lo up && "$@"', "sh")


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # the most that any one of its processes held
    output: str


def timed(command: Sequence[Any], environment: Mapping[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{text[-3000:]}")
    return Measured(seconds, usage.ru_maxrss * 1024 / 1e9, text)


def tff_health(*arguments: str | Path) -> Measured:
    return timed([sys.executable, "-m", "tff_health", *arguments])
