"""The coordinator's side of the protocol: for real sites, what `runtime.Simulation` is for its own."""

import collections
import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from privacy.roster import has_signed
from tff_health.deployment import say, wire
from tff_health.deployment.expected import upload_specs
from tff_health.deployment.hub import Hub, Link, Silent
from tff_health.deployment.terms import Terms
from tff_health.errors import UserError
from tff_health.runtime import MapReduceRound, Upload, values
from tff_health.runtime.rounds import RoundLost
from tff_health.runtime.simulation import SERVER, RoundResult, SiteState, party

Kind = TypeVar("Kind", bound=wire.Message)
_MOST_FAULTS = 3  # each can cost everyone a round of the budget


class _Agreed(NamedTuple):
    purpose: wire.Purpose
    totals: wire.Totals
    links: list[Link]


class Federation:
    def __init__(self, terms: Terms, hub: Hub, run: str) -> None:
        self._terms, self._hub, self._run = terms, hub, run
        self.totals: wire.Totals = []
        self._agreed: _Agreed | None = None
        self._faults: collections.Counter[str] = collections.Counter()

    def agree_keys(self, purpose: wire.Purpose) -> list[Link]:
        """The sites that are here, once they have all signed one roster. That spends no budget."""
        while (wanted := _Agreed(purpose, list(self.totals), self._quorum(purpose))) != self._agreed:
            self._agreed = None
            with contextlib.suppress(RoundLost):
                self._exchange_keys(*wanted)
                self._agreed = wanted
        return wanted.links

    def run(
        self,
        purpose: wire.Purpose,
        lowered: MapReduceRound,
        server: Sequence[Any],
        *,
        round: int,
        model: Sequence[np.ndarray] = (),
        site_state: SiteState | None = None,
    ) -> RoundResult:
        """One sum. Raises `RoundLost` unless every site of the roster answers.

        Args:
            purpose: What the sum is for.
            lowered: The computation.
            server: Its arguments that are placed at the server.
            round: A number that no other round of this purpose has.
            model: Goes with the broadcast, to be scored.
            site_state: From the last complete round. A site's state stays with it, so all that this holds
                is the round that left it.
        """
        links, leaves = self.agree_keys(purpose), values.flatten(tuple(server), lowered.server_type)
        plain, before = len(lowered.plain_types), site_state or {}
        after = {site: int(state["round"]) for site, state in before.items()}

        def is_current(site: str, answer: wire.Sum) -> bool:
            return answer.round == round

        with party(SERVER, len(links), self._terms.seed, round).acting():
            sent = [*lowered.broadcast(leaves), *model]
            requests = {
                link: wire.encode(wire.Work(round=round, after=after.get(link.site)), sent) for link in links
            }
            answers = self._ask(requests, wire.Sum, upload_specs(lowered), is_current)
            uploads = [Upload(tensors[:plain], tensors[plain:]) for _, tensors in answers.values()]
            result = lowered.finish(leaves, uploads)
        kept = {
            site: {"round": np.array(round)} for site, (answer, _) in answers.items() if answer.keeps_state
        }
        bytes_up, bytes_down = sum(each.nbytes for each in uploads), sum(map(len, requests.values()))
        return RoundResult(result, len(links), bytes_up, bytes_down, {**before, **kept})

    def deliver(self, link: Link, finish: wire.Finish, model: Sequence[np.ndarray]) -> None:
        """Raises `RoundLost` unless the site confirms that it has the final model."""
        self._ask({link: wire.encode(finish, [*self.totals, *model])}, wire.Ready)
        link.close()

    def _quorum(self, purpose: wire.Purpose) -> list[Link]:
        sites, needed = self._terms.sites, self._terms.minimum(purpose)
        patience, links = self._terms.settings.patience, self._hub.present(sites)
        if len(links) < needed:
            say(f"Waiting up to {patience:g} s for {self._absent(links)}: {needed} sites are needed.")
            links = self._hub.present(sites, at_least=needed, within=patience)
        if len(links) < needed:
            raise UserError(
                f"after {patience:g} s, {len(links)} of the {needed} sites needed for {purpose} are here. "
                f"Once {self._absent(links)} can join, run this command again with --resume."
            )
        return links

    def _absent(self, links: list[Link]) -> str:
        here = {link.site for link in links}
        return ", ".join(site for site in self._terms.sites if site not in here)

    def _exchange_keys(self, purpose: wire.Purpose, totals: wire.Totals, links: list[Link]) -> None:
        context = self._terms.context(self._run, purpose, totals)

        def to_all(message: wire.Message, tensors: wire.Totals | None = None) -> dict[Link, bytes]:
            return dict.fromkeys(links, wire.encode(message, tensors or ()))

        offered = self._ask(to_all(wire.KeyRequest(purpose=purpose), totals), wire.Key)
        keys, pinned = {site: answer.key for site, (answer, _) in offered.items()}, self._terms.pins.site_keys

        # Sites check the signatures too, but one that is bad would make all the others leave.
        def is_signed(site: str, answer: wire.Signature) -> bool:
            return has_signed(pinned[site], answer.signature, context, keys)

        signed = self._ask(to_all(wire.Roster(keys=keys)), wire.Signature, fits=is_signed)
        signatures = {site: answer.signature for site, (answer, _) in signed.items()}
        self._ask(to_all(wire.Signatures(signatures=signatures)), wire.Ready)

    def _ask(
        self,
        requests: Mapping[Link, bytes],
        kind: type[Kind],
        specs: Sequence[wire.Spec] = (),
        fits: Callable[[str, Kind], bool] = lambda site, answer: True,
    ) -> dict[str, tuple[Kind, wire.Tensors]]:
        for link, request in requests.items():
            link.send(request)
        deadline, answers = time.monotonic() + self._terms.settings.timeout, {}
        for link in requests:
            try:
                answer, tensors = wire.decode(link.receive(deadline))
                if not isinstance(answer, kind) or not fits(link.site, answer):
                    raise wire.Malformed("an answer that does not fit the request")
                wire.check(tensors, specs)
                answers[link.site] = answer, tensors
            except Silent as reason:
                self._drop(link, str(reason))
            except wire.Malformed as reason:
                self._drop(link, f"it sent {reason}")
        if len(answers) < len(requests):
            self._agreed = None  # some masks are used
            raise RoundLost
        return answers

    def _drop(self, link: Link, reason: str) -> None:
        say(f"{link.site} is dropped: {reason}.")
        self._faults[link.site] += 1
        if self._faults[link.site] == _MOST_FAULTS:
            say(
                f"{link.site} has failed {_MOST_FAULTS} times, and stays out until this command is "
                "restarted with --resume."
            )
            self._hub.barred.add(link.site)
        link.close()
