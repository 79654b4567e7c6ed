"""A run at a site: dial, answer, log what was sent, and keep the model."""

import functools
import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

from privacy import PrivacyError
from privacy.account import UNLIMITED, Spend
from privacy.clipping.guards import require_even_rounding
from privacy.ledger import drop_a_cut_off_line
from privacy.ledger import read as read_lines
from tff_health.config import Config
from tff_health.data.statistics import Statistics
from tff_health.deployment import dialling, outputs, own_results, say, wire
from tff_health.deployment.certificates import Identity
from tff_health.deployment.folders import SENT
from tff_health.deployment.ledgers import SiteLedger
from tff_health.deployment.local import Local, own_cohort
from tff_health.deployment.pace import Pace
from tff_health.deployment.site import Site
from tff_health.deployment.terms import Terms
from tff_health.evaluation import schema
from tff_health.methods.result import RESULT, TrialResult
from tff_health.runs import run_folder
from tff_health.runtime.graph_function import compiled
from tff_health.runtime.rounds import Record


def join(
    config: Config,
    terms: Terms,
    identity: Identity,
    folder: Path,
    *,
    name: str,
    data: Path,
    ledger: Path | None = None,
    budget: Spend | None = None,
    not_private: bool = False,
    resume: bool = False,
) -> dict[str, Any] | None:
    """Returns the contents of this site's own results.json, which needs it to have test patients."""
    method, exposure = terms.method, terms.policy.exposure
    if exposure and not not_private:
        raise PrivacyError(
            f"{method.name} does not protect this site's patients: {exposure}. "
            "To take part all the same, add --not_private."
        )
    limit = budget or (UNLIMITED if exposure else Spend(method.privacy.epsilon, method.privacy.delta))
    cohort, final, log = own_cohort(terms, name, data), folder / RESULT, folder / SENT
    site_ledger, checkpoints = SiteLedger(name, identity, data, ledger), folder / "checkpoints"

    def keep(finish: wire.Finish, statistics: Statistics, model: wire.Tensors) -> None:
        history = _history(log)[: finish.rounds]
        outputs.result_of(terms, statistics, model, history, lost_rounds=finish.lost_rounds).save(final)

    with run_folder.locked(folder):
        with site_ledger.held():
            run_folder.begin(folder, config, cohort.digest, resume=resume)
            if log.exists():
                drop_a_cut_off_line(log)
            if not final.exists():
                _check_this_machine(terms)
                lasting = {"config": terms.digest, "data": cohort.digest}
                filter_for = functools.partial(
                    site_ledger.filter_for, terms=lasting, cost=terms.cost, limit=limit
                )
                site = Site(
                    terms, identity, cohort, filter_for=filter_for, checkpoints=checkpoints, keep=keep
                )
                _attend(terms, identity, site, folder)
                if site.filter:
                    say(
                        f"The model is here. Over all runs, {site_ledger.path} stands at {site.filter.spent}."
                    )
        shutil.rmtree(checkpoints, ignore_errors=True)
        if (folder / "report.html").exists():
            return schema.read(folder / "results.json")
        result = TrialResult.load(final, method)
        local = Local(terms, cohort, result.statistics)
        outputs.write_model(folder, terms, result)
        own_results.write_personalized(folder, local, result)
        return own_results.write_results(folder, local, result)


def _check_this_machine(terms: Terms) -> None:
    method, outcome = terms.method, terms.method.outcome
    labels = outcome.made_up_labels(np.random.default_rng(0), 64)
    for plan in range(len(method.plans)) if terms.policy.unit == "patient" else ():
        check = functools.partial(
            require_even_rounding, method.network(plan), outcome.loss(), labels, compiled
        )
        method.once(("even rounding", plan), check)


def _attend(terms: Terms, identity: Identity, site: Site, folder: Path) -> None:
    settings, pinned = terms.settings, terms.pins.coordinator
    dialling.attend(
        functools.partial(dialling.stream, settings.address, identity, pinned, largest=terms.largest_message),
        functools.partial(_answer, site, folder / SENT, Pace(settings.pace)),
        finished=(folder / RESULT).exists,
        # The coordinator may wait for another site's answer, and then for that site to return.
        silence=settings.patience + 2 * settings.timeout,
    )


def _answer(site: Site, log: Path, pace: Pace, request: bytes) -> bytes:
    """A refusal is raised here, at the site. The coordinator sees only that the connection ends."""
    started = time.monotonic()
    try:
        message, tensors = site.answer(*wire.decode(request))
    except wire.Malformed as problem:
        raise PrivacyError(f"refused the coordinator, which sent {problem}") from None
    packet = wire.encode(message, tensors)
    entry = {"format": 1, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    entry |= message.model_dump(mode="json") | {"bytes": len(packet)}
    if isinstance(message, wire.Sum) and site.agreement:
        entry |= {
            "purpose": site.purpose,
            "roster": list(site.agreement.roster),
            "sha256": hashlib.sha256(packet).hexdigest(),
            "bytes_received": len(request),
            "seconds": (seconds := time.monotonic() - started),
        }
        time.sleep(max(started + pace.leaving_time(site.purpose, seconds) - time.monotonic(), 0))
    with log.open("a") as file:
        file.write(json.dumps(entry) + "\n")
    return packet


def _history(log: Path) -> list[Record]:
    """The rounds as this site saw them. One that it answered twice counts once."""
    rounds = {entry["round"]: entry for entry in read_lines(log) if entry.get("purpose") == "training"}
    return [
        {
            "round": at,
            "sites": 1,
            "seconds": each["seconds"],
            "bytes_up": each["bytes"],
            "bytes_down": each["bytes_received"],
        }
        for at, each in enumerate(rounds.values(), 1)
    ]
