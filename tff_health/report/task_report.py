"""Finds what a task adds to its report: a module `report` in the package that defines the task's class.

That module may define `findings(cohort, predictions)`, whose result is kept as `run.findings["task"]`,
and `sections(run)`.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from tff_health import plugins


def hook(task: str, function: str) -> Callable[..., Any] | None:
    """A folder may come from anyone, so a task that is not built in must have been imported already."""
    home = plugins.TASKS.get(task, task).partition(":")[0]
    module = importlib.import_module(home) if task in plugins.TASKS else sys.modules.get(home)
    package = getattr(module, "__package__", None)
    if not package or not importlib.util.find_spec(f"{package}.report"):
        return None
    return getattr(importlib.import_module(f"{package}.report"), function, None)
