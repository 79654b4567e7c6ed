"""A module for each command, with `add_arguments` and `main`. None imports TensorFlow until it has to."""

import json
from collections.abc import Sequence

from tff_health.config import Config


def changes_from(
    set: Sequence[str], data: str | None = None, methods: Sequence[str] | None = None
) -> list[str]:
    """The other flags are short for `--set`s."""
    given = {key: value for key, value in {"data": data, "methods": methods}.items() if value is not None}
    return [*set, *(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items())]


def config_from(
    source: str, set: Sequence[str], data: str | None = None, methods: Sequence[str] | None = None
) -> Config:
    from tff_health.runs.variants import checked_config

    return checked_config(source, changes_from(set, data, methods))
