"""Opacus on pooled data, in its best mode and batch size. Takes the inputs' shapes as JSON."""

import json
import sys
import time
import warnings

from torch_models import network, patients, private_step

MODES = ("ghost", "hooks", "functorch", "ew")
BATCHES = (64, 256, 1024, 2048, 4096, 8192)


def speed(shapes: list[list[int]], mode: str, batch: int, seconds: float) -> float:
    step = private_step(network(shapes), patients(50_000, shapes), mode, batch)
    step()
    started, gradients = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        gradients += step()
    return gradients / (time.perf_counter() - started)


def main(shapes: list[list[int]]) -> None:
    speeds: dict[tuple[str, int], float] = {}
    for mode in MODES:
        for batch in BATCHES:
            try:
                speeds[mode, batch] = speed(shapes, mode, batch, 0.4)
            except Exception as error:  # not every mode takes every layer
                print(f"{mode} does not run: {error!r}", file=sys.stderr)
                break
            if speeds[mode, batch] < 0.7 * max(
                found for (other, _), found in speeds.items() if other == mode
            ):
                break
    finalists = sorted(speeds, key=lambda each: -speeds[each])[:2]
    best, (mode, batch) = max((speed(shapes, *each, 4), each) for each in finalists)
    print(json.dumps({"per_second": best, "mode": f"{mode} mode, batch {batch}"}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(json.loads(sys.argv[1]))
