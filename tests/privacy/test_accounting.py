import math

import dp_accounting
import numpy as np
import pytest
from dp_accounting import pld, rdp
from scipy import optimize, stats

from privacy import PrivacyError, accounting
from privacy.accounting import Event
from privacy.budget import Budget, Schedule, Steps

DELTA = 1e-5
MENU = (Schedule(20, (Steps(0.5),)), Schedule(300, (Steps(0.02),)))


def composed(accountant, events):
    for event in events:
        sampled = dp_accounting.PoissonSampledDpEvent(
            event.sampling_rate, dp_accounting.GaussianDpEvent(event.noise_multiplier)
        )
        accountant.compose(sampled, event.count)
    return accountant


def on_a_fine_grid(events):
    return composed(pld.PLDAccountant(value_discretization_interval=2e-4), events)


def gaussian_epsilon(multiplier):
    def delta(e):
        return stats.norm.cdf(0.5 / multiplier - e * multiplier) - math.exp(e) * stats.norm.cdf(
            -0.5 / multiplier - e * multiplier
        )

    return optimize.brentq(lambda e: delta(e) - DELTA, 0, 200)


@pytest.mark.parametrize(("multiplier", "count"), [(0.7, 1), (4, 1), (30, 100), (200, 1)])
def test_unsampled_gaussians_follow_the_closed_form(multiplier, count):
    exact = gaussian_epsilon(multiplier / math.sqrt(count))
    assert exact <= accounting.epsilon([Event("", multiplier, count=count)], DELTA) <= 1.005 * exact
    assert accounting.gaussian_multiplier(exact, DELTA) == pytest.approx(multiplier / math.sqrt(count))


@pytest.mark.parametrize("training", [(2.12, 0.04, 320), (9, 0.25, 100), (1.1, 0.01, 3000)])
def test_the_coarse_grid_is_safe_and_tight(training):
    events = [Event("statistics", 11.6), Event("training", *training)]
    fine = on_a_fine_grid(events).get_epsilon(DELTA)
    assert 0.9999 * fine <= accounting.epsilon(events, DELTA) <= 1.01 * fine


def test_renyi_agrees_with_the_known_answer():
    events = [Event("training", 3, 0.2, 50)]
    spent = accounting.epsilon(events, 1 / 48000, "renyi")
    assert spent == pytest.approx(2.17, abs=0.01)
    assert spent == pytest.approx(composed(rdp.RdpAccountant(), events).get_epsilon(1 / 48000), rel=1e-3)
    assert accounting.epsilon(events, 1 / 48000) < spent


def test_gaussians_on_one_sample_are_merged_into_one():
    both = dp_accounting.ComposedDpEvent([dp_accounting.GaussianDpEvent(z) for z in (3, 4)])
    assert Event.declared("", both).noise_multiplier == pytest.approx(12 / 5)
    four = dp_accounting.SelfComposedDpEvent(dp_accounting.GaussianDpEvent(3), 4)
    assert Event.declared("", four).noise_multiplier == pytest.approx(1.5)
    with pytest.raises(PrivacyError, match="cannot account"):
        Event.declared("", dp_accounting.UnsupportedDpEvent())


def test_laplace_noise_needs_the_pld_accountant():
    event = Event.declared("", dp_accounting.LaplaceDpEvent(2))
    assert accounting.epsilon([event], 1e-9) == pytest.approx(1 / 2, abs=0.01)
    with pytest.raises(PrivacyError, match="pld"):
        accounting.epsilon([event], DELTA, "renyi")


def test_a_choice_of_plan_is_charged_at_the_envelope_of_the_privacy_curves():
    """An adversary picks the worse plan for each outcome of the first release."""
    first, choices = Event("statistics", 3), [Event("", 9, 1.0, 10), Event("", 0.8, 0.01, 100)]
    spent = accounting.epsilon_of_choice(first, choices, DELTA)
    normal = np.linspace(7, -7, 1401)
    losses = 1 / (2 * 3**2) + normal / 3
    worst = np.max([on_a_fine_grid([each]).get_delta(spent - losses) for each in choices], 0)
    assert 0.9 * DELTA < np.average(worst, weights=stats.norm.pdf(normal)) <= DELTA
    assert spent > max(on_a_fine_grid([first, each]).get_epsilon(DELTA) for each in choices)


@pytest.mark.parametrize("epsilon", [0.05, 1.5, 30])
def test_calibration_spends_the_budget_and_no_more(epsilon):
    budget = Budget(epsilon=epsilon, delta=DELTA, menu=MENU[:1], statistics_share=0.05)
    events = [budget.statistics, *budget.choices]
    grid = epsilon / 5000
    exact = composed(pld.PLDAccountant(value_discretization_interval=grid), events).get_epsilon(DELTA)
    assert 0.98 * epsilon < exact <= epsilon
    assert 0.998 * epsilon < budget.spent <= epsilon


@pytest.mark.parametrize("accountant", ["pld", "renyi"])
def test_every_plan_of_a_menu_is_within_the_budget(accountant):
    budget = Budget(epsilon=1.5, delta=DELTA, menu=MENU, statistics_share=0.05, accountant=accountant)
    assert [allowed.rounds for allowed in budget.allowances] == [20, 300]
    for choice in budget.choices:
        assert 1.2 < on_a_fine_grid([budget.statistics, choice]).get_epsilon(DELTA) <= budget.spent <= 1.5


def test_every_kind_of_site_is_within_the_budget():
    """At 10 patients a batch is everyone, and at 10,000 it is one of 313."""
    budget = Budget(epsilon=3, delta=DELTA, menu=(Schedule(5, (Steps(1.0, 1), Steps(32 / 10_000, 313))),))
    spent = [on_a_fine_grid([choice]).get_epsilon(DELTA) for choice in budget.choices]
    assert len(spent) == 2 and 2.95 < max(spent) <= 3


def test_a_fixed_multiplier_halts_at_the_last_affordable_round():
    terms = {"epsilon": 2, "delta": DELTA, "menu": (Schedule(500, (Steps(0.1),)),), "noise_multiplier": 2}
    [(_, rounds)] = Budget(**terms).allowances
    last, one_more = (on_a_fine_grid([Event("", 2, 0.1, n)]).get_epsilon(DELTA) for n in (rounds, rounds + 2))
    assert last <= 2 < one_more
    assert Budget(**terms, halt=False).allowances == ((2, 500),)
    assert Budget(**terms, halt=False).spent > 5


def test_a_multiplier_too_small_for_one_round_is_refused():
    with pytest.raises(PrivacyError, match="one round spends more"):
        _ = Budget(epsilon=0.5, delta=DELTA, menu=MENU[:1], noise_multiplier=0.8).allowances


def test_progress_rises_and_never_understates():
    budget = Budget(epsilon=1.5, delta=DELTA, menu=MENU[:1], statistics_share=0.05)
    shown = [budget.spent_after(done / 20) for done in range(1, 21)]
    assert shown == sorted(shown) and shown[0] < shown[-1] == budget.spent
    for done in (1, 7, 19):
        so_far = Event("", budget.allowances[0].noise_multiplier, 0.5, done)
        assert shown[done - 1] >= on_a_fine_grid([budget.statistics, so_far]).get_epsilon(DELTA)


def test_progress_stays_informative_where_renyi_is_loose():
    budget = Budget(epsilon=1.5, delta=1e-5, menu=(Schedule(1000, (Steps(0.005),)),), statistics_share=0.05)
    shown = [budget.spent_after(rounds / 1000) for rounds in range(1, 1001)]
    assert shown == sorted(shown) and shown[499] < 0.9 * shown[-1]
    for rounds in (1, 250, 500, 999):
        events = [budget.statistics, *budget.menu[0].events(budget.allowances[0].noise_multiplier, rounds)]
        assert accounting.epsilon(events, 1e-5) <= shown[rounds - 1] * 1.001
