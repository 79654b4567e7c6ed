"""A config at each point of a grid."""

import dataclasses
import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from tff_health.config.experiment import Config
from tff_health.config.loading import load_config, parse_yaml
from tff_health.errors import UserError

MOST_POINTS = 1000


@dataclasses.dataclass(frozen=True)
class Point:
    folder: str
    values: dict[str, Any]
    config: Config


def grid_points(source: str, changes: Sequence[str], grid: Sequence[str]) -> list[Point]:
    """Each entry of `grid` is `KEY=A,B,...`. Every point's config is checked here, before any is run."""
    axes: dict[str, list[Any]] = {}
    for entry in grid:
        key, _, text = entry.partition("=")
        values = parse_yaml(f"[{text}]", f"--grid={entry}", under=key.strip())
        if not values or key in axes:
            raise UserError(f"--grid takes KEY=A,B once for each key, not '{entry}'")
        axes[key] = values
    if not axes or math.prod(map(len, axes.values())) > MOST_POINTS:
        raise UserError(f"a sweep needs --grid=KEY=A,B with 1 to {MOST_POINTS} points in all")
    points = []
    for number, combination in enumerate(itertools.product(*axes.values()), 1):
        chosen = dict(zip(axes, combination, strict=True))
        config = load_config(
            source, [*changes, *(f"{key}={json.dumps(value)}" for key, value in chosen.items())]
        )
        points.append(Point(f"points/{number:02}", chosen, config))
    return points
