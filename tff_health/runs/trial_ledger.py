"""The ledger of one private model."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from privacy import PrivacyError
from privacy.accounting import Event
from privacy.ledger import Ledger, terms_in
from tff_health.methods.method import Method

LEDGER = "ledger.jsonl"


def open_ledger(method: Method, folder: Path | None, **more_terms: Any) -> Ledger:
    """It opens only under the terms that it was started with. Without a `folder`, it is kept in memory."""
    path, budget = folder / LEDGER if folder else None, method.budget
    terms = {
        **method.privacy.model_dump(),
        "unit": method.policy.unit,
        "doubt": method.policy.no_guarantee,
        "plans": [event.as_json() for event in budget.choices] if budget else [],
        **more_terms,
    }
    if budget and method.earlier:  # the folder that it names may hold another release by now
        weights = hashlib.sha256(method.network(0).initial_weights.tobytes()).hexdigest()
        terms["start_from"] = [weights, *budget.earlier]
    if budget and path and (stored := terms_in(path)):
        charged = budget.continuing([Event(**each) for each in stored["plans"]])
        if np.allclose(charged.allowances, budget.allowances, rtol=1e-6, atol=0):
            terms["plans"] = stored["plans"]
        if terms["doubt"] and stored.get("doubt"):  # its wording may change
            terms["doubt"] = stored["doubt"]
    return Ledger(path, terms)


def keep_noise(method: Method, folder: Path) -> None:
    """A run goes on with the noise that its ledgers under `folder` were started with.

    Another processor or version may calibrate it to other last digits.
    """
    stored = next(filter(None, map(terms_in, folder.rglob(LEDGER))), None)
    if stored and method.budget:
        method.spend_as(method.budget.continuing([Event(**each) for each in stored["plans"]]))


def check_ledger(method: Method, folder: Path) -> None:
    """A finished trial gets this method's epsilon only if it was charged under the same terms."""
    if method.budget and not open_ledger(method, folder).entries("statistics"):
        raise PrivacyError(f"{folder} has lost its ledger, so what it spent is unknown")
