"""Finds tasks, models and aggregators by the names in a config."""

import hashlib
import importlib.machinery
import importlib.util
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tff_health.errors import UserError
from tff_health.strict import suggestion

_BUNDLED = ("tasks", "examples")
TASKS = {
    "obesity": "tasks.obesity:ObesityTask",
    "pain": "tasks.pain:PainTask",
    "table": "tasks.table:TableTask",
    "heart": "tasks.table.heart:HeartTask",
}


def find(kind: str, name: str, known: Mapping[str, str]) -> Any:
    """`name` is one of `known`, or `package.module:Name`, which may lie in the working folder."""
    if name not in known and ":" not in name:
        hint = suggestion(name, known) if known else "Name it as package.module:Name."
        raise UserError(f"unknown {kind} '{name}'. {hint}")
    if name not in known and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    target = known.get(name, name)
    if (package := target.partition(".")[0]) in _BUNDLED:
        _look_in_ours_first(package)
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot load the {kind} '{name}': {error}") from None


def call(kind: str, name: str, known: Mapping[str, str], /, *arguments: Any, **keywords: Any) -> Any:
    """Arguments that do not fit are the config's mistake."""
    function = find(kind, name, known)
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(f"the {kind} '{name}': {error}") from None
    return function(*arguments, **keywords)


def own_code_in(entries: Any) -> list[str]:
    """The names of a researcher's code, in a name, a `{name: ...}` or any nesting of lists of them.

    From Python, a class or function may stand for its name.
    """
    if isinstance(entries, list | tuple):
        return list(dict.fromkeys(name for entry in entries for name in own_code_in(entry)))
    name = entries.get("name") if isinstance(entries, Mapping) else entries
    if callable(name):
        return [f"{name.__module__}:{name.__qualname__}"]
    return [name] if isinstance(name, str) and ":" in name else []


def source_digests(values: Any) -> dict[str, str]:
    """Of each loaded module, or whole package, that a config's `values` name as `package.module:Name`."""
    named = re.findall(r'"(\w+)[\w.]*:[\w.]+"', json.dumps(values))
    return {name: _digest(sys.modules[name]) for name in named if name in sys.modules}


def _look_in_ours_first(package: str) -> None:
    """A user's folder may have a `tasks` of its own, whose modules can then still be named."""
    ours = str(Path(__file__).parents[1] / package)
    spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
    module = sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    folders = [ours, *getattr(module, "__path__", ()), str(Path.cwd() / package)]
    module.__path__ = list(dict.fromkeys(folders))


def _digest(module: Any) -> str:
    files = {file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")}
    if own_file := getattr(module, "__file__", None):
        files.add(Path(own_file))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()
