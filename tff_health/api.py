"""The public Python API, which docs/python.md describes. Other modules may change without notice.

Importing it makes TFF run its computations in this process. An aggregator's own building blocks are in
`privacy.aggregators`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from privacy import PrivacyError
from privacy.accounting import Event, epsilon
from privacy.clipping import network_for
from tff_health.audit.whole import audit
from tff_health.config import Config
from tff_health.data.cohort import with_data
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.methods.checks import check_aggregator
from tff_health.methods.client_update import ClientUpdate, LocalRound, Report
from tff_health.methods.distributed_dp import DistributedDP
from tff_health.methods.fedavg import FedAvg
from tff_health.methods.fedavg_dp import FedAvgDP
from tff_health.methods.method import Method
from tff_health.methods.processes import (
    Epochs,
    PrivateSteps,
    Server,
    SiteData,
    build_distributed_dp,
    build_fedavg,
)
from tff_health.runs import running
from tff_health.runs.model import Model, fit, load
from tff_health.runs.variants import as_config
from tff_health.runs.variants import checked_config as load_config

__all__ = [
    "ClientUpdate",
    "DistributedDP",
    "Epochs",
    "Event",
    "FedAvg",
    "FedAvgDP",
    "LocalRound",
    "Method",
    "Model",
    "PrivacyError",
    "PrivateSteps",
    "Report",
    "Server",
    "SiteData",
    "Task",
    "UserError",
    "audit",
    "build_distributed_dp",
    "build_fedavg",
    "check_aggregator",
    "epsilon",
    "fit",
    "load",
    "load_config",
    "network_for",
    "run",
]


def run(
    config: Config | Mapping[str, Any] | str | Path,
    out: str | Path,
    *,
    data: pd.DataFrame | str | Path | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """As `tff-health run`. Returns the contents of results.json.

    Args:
        config: What a config file would hold, its name, or the result of `load_config`.
        out: The run's folder.
        data: A DataFrame or a path, in place of the config's `data`.
        resume: Continues the unfinished run in `out`.
    """
    config, folder = as_config(config), Path(out).expanduser()
    config, table = (config, None) if data is None else with_data(config, data)
    cohort, config = running.cohort_and_config(config, folder, resume=resume, table=table)
    return running.run(config, cohort, folder, resume=resume)
