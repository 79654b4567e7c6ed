import functools

import pytest

from privacy import PrivacyError
from privacy.account import UNLIMITED, PrivacyFilter, Spend, runs_in
from privacy.ledger import BudgetSpent


@pytest.fixture
def account(tmp_path):
    defaults = {"terms": {"data": "x"}, "cost": Spend(1, 1e-5), "limit": Spend(3, 3e-5)}
    return functools.partial(PrivacyFilter, tmp_path / "ledger", **defaults)


def test_runs_add_up_to_the_limit_and_no_further(account, tmp_path):
    for run in "abc":
        account(run).statistics(0, lambda: [0.0])
    assert account("a").spent == pytest.approx((3, 3e-5))
    assert (tmp_path / "ledger").stat().st_mode & 0o077 == 0
    for limit in (Spend(3.9, 1), Spend(100, 3e-5)):
        with pytest.raises(BudgetSpent):
            account("d", limit=limit)


def test_counting_another_ledgers_runs_spares_a_line_that_is_being_written(account, tmp_path):
    account("a").statistics(0, lambda: [0.0])
    path = tmp_path / "ledger"
    path.write_bytes(half_written := path.read_bytes() + b'{"purpose": "run", "ru')
    assert [entry["run"] for entry in runs_in(path)] == ["a"]
    assert path.read_bytes() == half_written


def test_a_run_that_never_touches_the_data_is_free(account):
    assert account("a").spent == account("b").spent == (0, 0)


def test_after_a_run_without_a_guarantee_no_budget_holds(account):
    account("a", cost=UNLIMITED, limit=UNLIMITED).statistics(0, lambda: [0.0])
    with pytest.raises(BudgetSpent, match="no guarantee"):
        account("b", limit=Spend(1e9, 0.5))
    assert account("b", limit=UNLIMITED).spent == UNLIMITED


def test_nothing_runs_before_the_run_is_charged(account):
    with pytest.raises(PrivacyError, match="no record"):
        account("a").charge("training", 0, allowed=1)


def test_a_restart_forgets_nothing(account):
    first = account("a")
    first.statistics(0, lambda: [0.1])
    first.settle([[0.3]])
    first.statistics(1, lambda: [0.5])
    first.settle([[0.3], [0.7]])
    first.charge("training", 4, allowed=2)

    again = account("a")
    assert [again.statistics(stage, lambda: [0.2]) for stage in (0, 1)] == [[0.1], [0.5]]
    for totals in ([[0.4]], [[0.3], [0.8]]):
        with pytest.raises(PrivacyError, match="not the one"):
            again.settle(totals)
    for round in (3, 4):
        with pytest.raises(PrivacyError, match="replay"):
            again.charge("training", round, allowed=2)
    again.charge("training", 5, allowed=2)
    with pytest.raises(BudgetSpent):
        again.charge("training", 6, allowed=2)
    with pytest.raises(PrivacyError, match="the data has changed"):
        account("a", terms={"data": "y"})


def test_a_stage_waits_for_the_total_before_it(account):
    run = account("a")
    run.statistics(0, lambda: [0.1])
    with pytest.raises(PrivacyError, match="needs the totals"):
        run.statistics(1, lambda: [0.2])


def test_one_charge_covers_one_request_and_one_answer(account):
    account("a").statistics(0, lambda: [0.1])
    for _ in range(2):
        account("a").charge("training", 0, allowed=1, request="x")
        account("a").fix_answer(0, "y")
    with pytest.raises(PrivacyError, match="replay"):
        account("a").charge("training", 0, allowed=1, request="other")
    with pytest.raises(PrivacyError, match="replay"):
        account("a").fix_answer(0, "other")
