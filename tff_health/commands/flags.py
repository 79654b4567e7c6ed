"""The flags that several commands share."""

import argparse
import os
from typing import Any


def path(text: str) -> str:
    """A shell leaves the ~ of `--out=~/runs` as it is, and makes `--data=` of a variable that is not set."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return os.path.expanduser(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_REPEATED = {"action": "append", "default": []}
_FLAGS: dict[str, dict[str, Any]] = {
    "data": {"type": path, "metavar": "PATH", "help": "a table, or a folder of them"},
    "out": {"type": path, "metavar": "PATH", "help": "where to write"},
    "methods": {"type": _names, "metavar": "A,B", "help": "only these methods or variants"},
    "set": {**_REPEATED, "metavar": "KEY=VALUE", "help": "change a key, such as privacy.epsilon=3"},
    "grid": {**_REPEATED, "metavar": "KEY=A,B", "help": "a key and its values, such as mu=0,0.01,0.1"},
    "resume": {"action": "store_true", "help": "continue an unfinished run"},
    "ray": {"metavar": "local|ADDRESS", "help": "spread the trials over a Ray cluster"},
    "explain": {"action": "store_true", "help": "add each patient's main reasons"},
    "trust": {
        "type": _names,
        "metavar": "MODULE:NAME",
        "help": "your own task or layers, which may then load",
    },
    "key": {"type": path, "metavar": "FILE", "help": "this party's private key"},
    "overwrite": {"action": "store_true", "help": "replace --out, even if this command did not write it"},
}


def add_flags(parser: argparse.ArgumentParser, *names: str, required: bool = False) -> None:
    for name in names:
        parser.add_argument(f"--{name}", required=required, **_FLAGS[name])
