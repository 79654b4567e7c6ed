"""A run at the coordinator, which holds no patients."""

import contextlib
import math
import secrets
import time
from pathlib import Path
from typing import Any

import numpy as np

from privacy.ledger import BudgetSpent, Ledger
from tff_health import report
from tff_health.config import Config
from tff_health.data.statistics import Statistics, Total
from tff_health.deployment import outputs, say, wire
from tff_health.deployment.certificates import Identity
from tff_health.deployment.federation import Federation
from tff_health.deployment.hub import Hub
from tff_health.deployment.terms import Terms
from tff_health.evaluation import schema
from tff_health.methods.processes import State
from tff_health.runs import run_folder
from tff_health.runs.trial_ledger import keep_noise, open_ledger
from tff_health.runs.watching import board_for, progress_text
from tff_health.runtime.rounds import Progress, Record, RoundLost, statistics_round, train
from tff_health.runtime.simulation import RoundResult


def serve(
    config: Config, terms: Terms, identity: Identity, folder: Path, *, resume: bool = False
) -> dict[str, Any]:
    """Returns the contents of results.json. Resuming a finished run hands its model to sites that lack it."""
    terms.build()
    with run_folder.locked(folder):
        run_folder.begin(folder, config, None, resume=resume)
        keep_noise(terms.method, folder)
        ledger = open_ledger(terms.method, folder, run=terms.digest)
        if not ledger.entries("run"):
            ledger.charge("run", allowed=1, name=secrets.token_hex(16))
        run, address = ledger.entries("run")[0]["name"], terms.settings.address
        welcome = wire.encode(wire.Welcome(run=run, digests=terms.digests))
        with Hub(address, identity, terms.pins, welcome=welcome, largest=terms.largest_message) as hub:
            say(f"Run {run} is listening on {address}.")
            _Coordinator(terms, hub, Federation(terms, hub, run), ledger, folder).run()
        report.write_report(folder)
    return schema.read(folder / "results.json")


class _Coordinator:
    def __init__(self, terms: Terms, hub: Hub, federation: Federation, ledger: Ledger, folder: Path) -> None:
        self._terms, self._hub, self._federation = terms, hub, federation
        self._ledger, self._folder, self._checkpoint = ledger, folder, folder / "checkpoint.npz"

    def run(self) -> None:
        terms, statistics = self._terms, self._statistics()
        first_state = terms.method.initialize(statistics, len(terms.sites), terms.trial.seed)
        if (self._folder / "results.json").exists():
            done = Progress(first_state).restored(self._checkpoint)
        else:
            done = self._train(statistics, first_state)
            done.save(self._checkpoint)
            lost = self._lost_rounds(done)
            result = outputs.result_of(terms, statistics, _model(done.state), done.history, lost_rounds=lost)
            outputs.write_model(self._folder, terms, result)
            outputs.write_noised_results(self._folder, terms, result, self._test(done.state))
        self._deliver(done)

    def _statistics(self) -> Statistics:
        """Asking again costs nothing: each site answers with the same noised vector, under fresh masks."""
        terms, federation, ledger = self._terms, self._federation, self._ledger
        federation.totals = [entry["total"] for entry in ledger.entries("statistics")]
        while (stage := len(federation.totals)) < terms.stages:
            federation.agree_keys("statistics")
            if not ledger.entries("start"):  # from here on, the sites have paid for this run
                ledger.charge("start", allowed=1)
            with contextlib.suppress(RoundLost):
                done = federation.run(
                    "statistics", terms.statistics_sum(stage), [()], round=statistics_round(stage)
                )
                total = done.result.result.tolist()
                ledger.charge("statistics", allowed=terms.stages, total=total)
                federation.totals.append(total)
        return terms.statistics(federation.totals)

    def _train(self, statistics: Statistics, first_state: State) -> Progress:
        terms, federation, method = self._terms, self._federation, self._terms.method
        lowered = method.round(statistics, len(terms.sites))
        board = board_for(method, self._folder / "tensorboard" / method.name)
        if self._checkpoint.exists() or self._ledger.entries("training"):
            self._say_where_it_resumes(Progress(first_state))
        # After a restart, the quickest sites should not go on without the others.
        self._hub.present(terms.sites, at_least=len(terms.sites), within=terms.settings.timeout)
        federation.agree_keys("training")

        def roster(progress: Progress) -> list[str]:
            if len(self._hub.present(terms.sites)) < terms.minimum("training"):
                progress.save(self._checkpoint)  # since the wait for more may end this process
            return [link.site for link in federation.agree_keys("training")]

        def run_round(progress: Progress, round: int) -> RoundResult:
            """The same sites can finish a round that broke off, since each then sends the same answer."""
            asked = roster(progress)
            for _ in range(2):
                with contextlib.suppress(RoundLost):
                    return federation.run(
                        "training", lowered, [progress.state], round=round, site_state=progress.site_state
                    )
                if roster(progress) != asked:
                    break
            say("A round is lost. Nothing is unmasked, and what it spent stays charged.")
            raise RoundLost

        def validate(state: State) -> Record:
            total = self._held_out("validation", state) if terms.config.validation_fraction else None
            return terms.held_out.validation_scores(np.array(total.values), total.stddev) if total else {}

        def watch(record: Record, rounds: int) -> None:
            board.round(record)
            if record["round"] % math.ceil(rounds / 10) == 0:
                say(f"Round {progress_text(method, record, rounds)}.")

        return train(
            method.course(statistics),
            first_state,
            run_round=run_round,
            ledger=self._ledger if method.budget else None,
            checkpoint=self._checkpoint,
            validate=validate,
            watch=watch,
            validations=terms.settings.validations,
        )

    def _say_where_it_resumes(self, first: Progress) -> None:
        done = first.restored(self._checkpoint) if self._checkpoint.exists() else first
        lost = self._lost_rounds(done)
        say(f"Resuming after round {len(done.history)}. Rounds lost so far, which stay charged: {lost}.")

    def _lost_rounds(self, done: Progress) -> int:
        return max(len(self._ledger.entries("training")) - len(done.history), 0)

    def _test(self, state: State) -> Total | None:
        """The total is kept, so that a crash after it does not use up a try."""
        for _ in range(self._terms.releases("test")):
            if not self._ledger.entries("test total") and (total := self._held_out("test", state)):
                self._ledger.charge("test total", allowed=1, total=total)
        return next((Total(*entry["total"]) for entry in self._ledger.entries("test total")), None)

    def _held_out(self, purpose: wire.Purpose, state: State) -> Total | None:
        """None if the sum is lost, or the held-out patients' budget is spent."""
        terms = self._terms
        self._federation.agree_keys(purpose)
        with contextlib.suppress(RoundLost, BudgetSpent):
            number = self._ledger.charge(purpose, allowed=terms.releases(purpose))
            done = self._federation.run(
                purpose, terms.held_out_sum(), [()], round=number, model=_model(state)
            )
            stddev = terms.policy.stddev_of_total(done.sites, terms.held_out_multiplier(purpose))
            return Total(done.result.result.tolist(), stddev)
        return None

    def _deliver(self, done: Progress) -> None:
        finish = wire.Finish(rounds=len(done.history), lost_rounds=self._lost_rounds(done))
        sites, patience = self._terms.sites, self._terms.settings.patience
        deadline = time.monotonic() + patience

        def lacking() -> list[str]:
            served = {entry["site"] for entry in self._ledger.entries("delivery")}
            return [site for site in sites if site not in served]

        while waiting := lacking():
            if not self._hub.present(waiting):
                say(f"Finished. Waiting up to {patience:g} s to give {', '.join(waiting)} the model.")
            if not (links := self._hub.present(waiting, at_least=1, within=deadline - time.monotonic())):
                say(f"Still without the model: {', '.join(waiting)}. To offer it again, add --resume.")
                return
            for link in links:
                with contextlib.suppress(RoundLost):
                    self._federation.deliver(link, finish, _model(done.state))
                    self._ledger.charge("delivery", allowed=len(sites), site=link.site)


def _model(state: State) -> wire.Tensors:
    return [state.model.average, state.model.moments]
