"""Plays a hostile server against a private method's own process, and bounds its epsilon from below.

A coin decides whether each canary takes part in a run. The server broadcasts the same weights in every
round, adds up the steps that come back, and looks for each canary's gradient in the total.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from privacy.audit.bound import epsilon_lower_bound, gaussian_estimate
from tff_health.audit.canaries import CLIP, Canaries, loss_for
from tff_health.data.statistics import Statistics
from tff_health.methods.checks.bench import unmasked
from tff_health.methods.method import Method
from tff_health.methods.processes import State
from tff_health.runtime import simulation, values
from tff_health.runtime.values import Leaves

RUNS = 20
_ROUNDING = 1e-3


def audit_canaries(
    method: Method,
    statistics: Statistics,
    *,
    canaries: int = 400,
    runs: int = RUNS,
    confidence: float = 0.95,
    advance: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """The `statistics` choose the plan. No patient takes part."""
    server = _HostileServer(_easy_to_read(method), statistics)
    count = min(canaries, max(server.network.size // 2, 1))
    planted = Canaries.craft(server.network, method.outcome, server.state.model.weights, count)
    # The runs have separate coins, so together they are one run with that many more canaries.
    included = np.random.default_rng().random((runs, len(planted))) < 0.5

    def observe(coins: np.ndarray) -> np.ndarray:
        seen = server.run(planted, np.flatnonzero(coins))
        advance()
        return seen

    with ThreadPoolExecutor(simulation.CORES) as pool:
        totals, colluders = np.swapaxes(list(pool.map(observe, included)), 0, 1)
    rehearsal = server.run(planted, np.arange(0))[0]
    scores = _scores(planted, totals, known=[colluders, np.broadcast_to(rehearsal, totals.shape)])

    delta = method.privacy.delta
    return {
        "epsilon_lower_bound": epsilon_lower_bound(scores, included, delta, confidence),
        "confidence": confidence,
        "epsilon_estimate": gaussian_estimate(scores, included, delta),
        "epsilon_estimate_low": gaussian_estimate(scores, included, delta, errors_below=6),
        "largest_influence": planted.largest_influence if method.unit == "patient" else None,
        "canaries": len(planted),
        "runs": runs,
    }


def contradictions(canary: dict[str, Any], claimed: float) -> list[str]:
    """The ways in which the result of `audit_canaries` speaks against the claim."""
    found = []
    if canary["epsilon_lower_bound"] > claimed:
        found.append(f"epsilon is at least {canary['epsilon_lower_bound']:.2f}, not {claimed:.2f}")
    elif canary["epsilon_estimate_low"] > claimed:
        found.append(f"the canaries stand out as they would at epsilon {canary['epsilon_estimate']:.1f}")
    if (canary["largest_influence"] or 0) > 1 + _ROUNDING:
        found.append(f"one patient can move a site's sum by {canary['largest_influence']:.3g} clips")
    return found


def _easy_to_read(method: Method) -> Method:
    """Changes only what the guarantee does not depend on, so that a step is the noised sum, scaled."""
    changes = {"server_optimizer": "sgd", "server_learning_rate": 1.0, "decay": False, "gate_shrinkage": 0.0}
    return method.changed({**changes, "optimizer": "sgd", "clip": CLIP, **method.plain_steps})


class _HostileServer:
    """It has all the help that the guarantee allows: that of the colluders, or of every other site."""

    def __init__(self, method: Method, statistics: Statistics) -> None:
        self.method, policy = method, method.policy
        self.sites = policy.roster_size(len(method.roster.names))
        self.network = method.network(method.plan_for(statistics.patients))
        self._lowered, self._rounds = method.round(statistics, self.sites), method.course(statistics).rounds
        self._honest = self.sites - policy.colluders if "shared" in policy.training_noises else 1
        self._has_colluder = "server" not in policy.training_noises and self._honest < self.sites
        # Where batches have one size everywhere, the smallest site samples at the highest rate.
        stated = method.roster.sizes if not method.settings(statistics).sampling_rate else None
        self._size = min(stated.values()) if stated else 1
        self.state = method.initialize(statistics, self.sites, seed=0)

    def run(self, canaries: Canaries, included: np.ndarray) -> np.ndarray:
        """The total step from the honest sites, and the one from a colluder, who has no patients."""
        if self.method.unit == "site":
            groups = [*included[:, None], included[:0]]
        else:
            groups = np.array_split(included, self._honest)
        honest = [self._data(canaries, rows) for rows in groups]
        colluder = [self._data(canaries, included[:0])] * self._has_colluder

        state, totals = self.state, np.zeros((2, self.network.size))
        for round in range(self._rounds):
            # Turning the loss over in every other round cancels any noise that repeats.
            sign = (-1) ** round
            state = self.method.replayed(self.state, state, self._size)
            state = state._replace(loss=loss_for(self.method.outcome, sign))
            after = self._round(state, round, honest, colluder)
            totals[: len(after)] += [sign * (state.model.weights - each.model.weights) for each in after]
            state = after[0]
        return totals

    def _data(self, canaries: Canaries, rows: np.ndarray) -> Leaves:
        return values.flatten([canaries.site(rows, self._size)], self._lowered.site_type)

    def _round(self, state: State, round: int, *groups: Sequence[Leaves]) -> list[State]:
        """The next state as it would be if only one group of sites had answered, for each group."""
        lowered = self._lowered
        seed = self.method.policy.seed("audit")
        server, after = values.flatten((state,), lowered.server_type), []
        with simulation.party(simulation.SERVER, self.sites, seed, round).acting():
            broadcast = lowered.broadcast(server)
            for group, sites in enumerate(filter(None, groups)):
                names = (f"{group}-{site}" for site in range(len(sites)))
                parties = (simulation.party(name, self.sites, seed, round) for name in names)
                uploads = (
                    unmasked(lowered, data, broadcast, who) for data, who in zip(sites, parties, strict=True)
                )
                after.append(lowered.finish(server, uploads).state)
        return after


def _scores(canaries: Canaries, totals: np.ndarray, known: Sequence[np.ndarray]) -> np.ndarray:
    """[runs, canaries]. `known` is noise that the server can come by, and is taken out wherever it recurs."""
    side = np.stack([each.ravel() for each in known], 1)
    left = totals - (side @ np.linalg.lstsq(side, totals.ravel(), rcond=None)[0]).reshape(totals.shape)
    # Regression keeps one canary from being mistaken for another with a similar gradient.
    gradients = np.float64(canaries.gradients.T) / (np.linalg.norm(canaries.gradients, axis=1).mean() + 1e-30)
    fit = RidgeCV(np.logspace(-3, 3, 13), fit_intercept=False).fit(gradients, (left - left.mean(0)).T)
    return fit.coef_
