"""One module for each command. Each checks what it can before it imports TensorFlow."""

import json
from collections.abc import Sequence

from tff_health.config import Config, load_config
from tff_health.errors import UserError


def config_from(
    source: str, set: Sequence[str], data: str | None = None, methods: Sequence[str] | None = None
) -> Config:
    """The flags are short for `--set`s."""
    given = {"data": data, "methods": methods}
    return load_config(
        source,
        [
            *set,
            *(
                f"{key}={json.dumps(value, ensure_ascii=False)}"
                for key, value in given.items()
                if value is not None
            ),
        ],
    )


def required(flag: str, value: str | None) -> str:
    if not value:
        raise UserError(f"this command needs --{flag}=PATH")
    return value
