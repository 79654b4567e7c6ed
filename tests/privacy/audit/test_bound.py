import numpy as np
import pytest
from scipy import special, stats

from privacy.accounting import gaussian_multiplier
from privacy.audit.bound import bound_from_guesses, epsilon_lower_bound, gaussian_estimate


def test_without_delta_the_bound_is_clopper_and_pearsons():
    lowest_accuracy = stats.beta.ppf(0.05, 75, 26)
    assert bound_from_guesses(100, 100, 75, 0, 0.05) == pytest.approx(
        special.logit(lowest_accuracy), abs=1e-3
    )


def test_delta_costs_more_the_more_canaries_there_are():
    exact, few, many = (
        bound_from_guesses(m, 100, 75, d, 0.05) for m, d in [(100, 0), (100, 1e-4), (1000, 1e-4)]
    )
    assert exact > few > many > 0


def test_guessing_shows_nothing():
    assert bound_from_guesses(1000, 100, 50, 1e-5, 0.05) == bound_from_guesses(1000, 100, 0, 1e-5, 0.05) == 0


def test_the_bound_is_valid_and_close_for_randomised_response():
    """The mechanism for which a bound is hardest to keep: every guess is as good as epsilon allows."""
    generator, bounds = np.random.default_rng(0), []
    for _ in range(200):
        included = generator.random(2000) < 0.5
        answers = included ^ (generator.random(2000) > special.expit(1.0))
        bounds.append(epsilon_lower_bound(answers + generator.random(2000) / 2, included, 0, 0.9))
    assert np.mean(np.array(bounds) > 1) <= 0.1
    assert np.median(bounds) > 0.75


def test_constant_scores_show_nothing():
    included = np.arange(2000) % 2 == 0
    assert epsilon_lower_bound(np.zeros(2000), included, 1e-5, 0.95) == 0
    assert gaussian_estimate(np.zeros(2000), included, 1e-5) == 0


def test_the_estimate_recovers_a_gaussian_mechanisms_epsilon():
    generator = np.random.default_rng(0)
    included = generator.random(100_000) < 0.5
    scores = included + generator.normal(0, gaussian_multiplier(3, 1e-5), 100_000)
    assert gaussian_estimate(scores, included, 1e-5) == pytest.approx(3, rel=0.03)
    assert 2.6 < gaussian_estimate(scores, included, 1e-5, errors_below=6) < 3
