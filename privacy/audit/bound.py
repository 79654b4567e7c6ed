"""What an attack on canaries shows about epsilon.

After Steinke, Nasr and Jagielski, "Privacy Auditing with One (1) Training Run".
"""

import math

import numpy as np
from dp_accounting.pld import privacy_loss_mechanism
from scipy import optimize, special, stats

# How many of the canaries to guess at. Few sure guesses suit a sound method, and many a broken one.
_GUESSED_SHARES = (0.03, 0.12, 0.5)
_MOST = 30.0


def epsilon_lower_bound(scores: np.ndarray, included: np.ndarray, delta: float, confidence: float) -> float:
    """An (epsilon, delta)-private method gives more than epsilon with a chance of at most 1 - `confidence`.

    A fair coin must have decided each of `included`, and `scores` may depend on the coins only through the
    method's output. Nothing is assumed about the noise.
    """
    ranked = np.ravel(included)[np.argsort(np.ravel(scores), kind="stable")]
    risk = (1 - confidence) / len(_GUESSED_SHARES)

    def bound(a_side: int) -> float:
        right = int((~ranked[:a_side]).sum() + ranked[-a_side:].sum())
        return bound_from_guesses(len(ranked), 2 * a_side, right, delta, risk)

    return max(bound(math.ceil(share * len(ranked) / 2)) for share in _GUESSED_SHARES)


def bound_from_guesses(canaries: int, guesses: int, right: int, delta: float, risk: float) -> float:
    """The largest epsilon under which so many right guesses have a chance below `risk`."""

    def excess(epsilon: float) -> float:
        at_least = stats.binom.sf(np.arange(right, -1, -1) - 1, guesses, special.expit(epsilon))
        slope = np.max((at_least[1:] - at_least[0]) / np.arange(1, right + 1), initial=0)
        return at_least[0] + 2 * canaries * delta * slope - risk

    return optimize.brentq(excess, 0, _MOST, xtol=1e-4) if excess(0) < 0 else 0.0


def gaussian_estimate(
    scores: np.ndarray, included: np.ndarray, delta: float, *, errors_below: float = 0
) -> float:
    """The epsilon of a Gaussian mechanism that separates the scores as well. Sharper, but no bound.

    After Andrew et al., "One-shot Empirical Privacy Estimation for Federated Learning". With
    `errors_below`, the separation is first lowered by so many standard errors.
    """
    inside, outside = scores[included], scores[~included]
    spread = math.sqrt((inside.var() + outside.var()) / 2) + 1e-300
    separation = min((inside.mean() - outside.mean()) / spread, _MOST)
    separation -= errors_below * math.sqrt((4 + separation**2 / 2) / scores.size)
    if separation <= 0:
        return 0.0
    delta_at = privacy_loss_mechanism.GaussianPrivacyLoss(1 / separation).get_delta_for_epsilon
    return optimize.brentq(lambda e: delta_at(e) - delta, 0, _MOST**2) if delta_at(0) > delta else 0.0
