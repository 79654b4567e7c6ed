"""TFF's own adaptive-clip Gaussian factory on whole updates, for comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from privacy.budget import Schedule, Steps
from tff_health.config import Settings
from tff_health.data.patients import Patients
from tff_health.data.statistics import Total
from tff_health.errors import UserError
from tff_health.methods.fedavg import FedAvg

if TYPE_CHECKING:
    from privacy.aggregators import SecureSumFactory


class SiteDP(FedAvg):
    """FedAvg, with noise from the server that hides a whole site."""

    follows = "site-dp"
    fixed = {"participation": 1.0}
    unit, noise = "site", "server"
    plain_steps = {"learning_rate": 1.0, "local_epochs": 1}  # one step, long enough to reach the clip

    @classmethod
    def uses(cls, settings: Settings) -> set[str]:
        replaced = {"aggregator", "top_k", "error_feedback", "client_update"}
        return super().uses(settings) - replaced | {"clip", "clip_quantile"}

    def validate(self, settings: Settings) -> None:
        super().validate(settings)
        if settings.aggregator or settings.top_k or settings.client_update:
            raise UserError(
                f"{self.name} is TFF's own adaptive-clip factory, "
                "so it takes no `aggregator`, `top_k` or `client_update`"
            )

    def schedule(self, settings: Settings) -> Schedule:
        return Schedule(settings.rounds, (Steps(1.0),))

    def statistics_at_site(self, patients: Patients, earlier: Sequence[Total]) -> np.ndarray:
        """Nothing is charged for statistics, so none are used."""
        return np.zeros(self.survey.size(len(earlier)))

    def public_size(self, site: str, own_statistics: Sequence[Total]) -> int:
        return 1

    def aggregators(self, plan: int, secure_sum: SecureSumFactory, sites: int) -> tuple[Any, Any]:
        from tff_health.methods.processes.aggregators import stock_dp

        settings, multiplier = self.plans[plan], self.allowance(plan).noise_multiplier
        return stock_dp(multiplier, sites, settings.clip, settings.clip_quantile), None
