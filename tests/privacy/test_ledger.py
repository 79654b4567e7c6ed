import os

import pytest

from privacy import PrivacyError
from privacy.ledger import BudgetSpent, Ledger

TERMS = {"epsilon": 1.5, "plans": (1, 2)}


@pytest.fixture
def path(tmp_path):
    ledger = Ledger(tmp_path / "ledger.jsonl", TERMS)
    assert [ledger.charge("training", allowed=3) for _ in range(2)] == [0, 1]
    return tmp_path / "ledger.jsonl"


def test_charges_outlive_the_process_and_stop_at_the_allowance(path):
    assert Ledger(path, TERMS).charge("training", allowed=3) == 2
    with pytest.raises(BudgetSpent):
        Ledger(path, TERMS).charge("training", allowed=3)
    assert Ledger(path, TERMS).charge("statistics", allowed=1, total=[4.5]) == 0
    assert Ledger(path, TERMS).entries("statistics") == [{"purpose": "statistics", "total": [4.5]}]


def test_a_charge_is_on_the_disk_before_it_returns(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fdatasync", lambda _: synced.append(path.read_text().count("training")))
    Ledger(path, TERMS).charge("training", allowed=3)
    assert synced == [3]


def test_other_terms_are_refused(path):
    with pytest.raises(PrivacyError, match="other privacy settings"):
        Ledger(path, TERMS | {"epsilon": 3})


def test_a_file_cut_at_any_byte_keeps_its_whole_charges(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        kept = max(whole[:length].count(b"\n") - 1, 0)
        assert Ledger(path, TERMS).charge("training", allowed=3) == kept
        assert len(Ledger(path, TERMS).entries("training")) == kept + 1


def test_a_damaged_line_is_not_forgiven(path):
    path.write_text(path.read_text().replace('"training"}', '"trai', 1))
    with pytest.raises(PrivacyError, match="damaged"):
        Ledger(path, TERMS)
