"""Every site in this process, on a pool of threads."""

import os
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from privacy.masking import maskers_for
from privacy.party import Party
from tff_health.runtime import values
from tff_health.runtime.lowered import Lowered, Upload, size_of
from tff_health.runtime.values import Leaves

CORES = len(os.sched_getaffinity(0))
_POOL = ThreadPoolExecutor(CORES, thread_name_prefix="site")
SERVER = ""  # no site has this name


class Outcome(NamedTuple):
    result: Any
    bytes_up: int
    bytes_down: int


def party(name: str, roster_size: int, seed: str | None, round: int) -> Party:
    """The same in a simulation and across a network, so that seeded runs agree."""
    return Party(roster_size, None if seed is None else repr((seed, name, round)))


class Simulation:
    """The sites mask their sums as they would across a network, though here that protects nothing.

    A `seed` makes all randomness repeat, which voids any privacy guarantee.
    """

    def __init__(self, sites: Sequence[str], *, seed: str | None = None, threads: bool = True) -> None:
        self._sites = list(sites)
        self._seed = seed
        self._map: Callable[..., Any] = _POOL.map if threads and len(sites) > 1 else map
        self._maskers = maskers_for(self._sites, run=secrets.token_hex())
        self._attempts = 0
        self._parties = {name: Party(len(sites)) for name in (*sites, SERVER)}

    def run(self, lowered: Lowered, server: Sequence[Any], data: Sequence[Leaves], *, round: int) -> Outcome:
        """`server` holds the arguments that are placed at the server, and `data` each site's, flattened."""
        leaves = values.flatten(tuple(server), lowered.server_type)
        self._attempts += 1

        def work(index: int) -> Upload:
            with self._party(self._sites[index], round).acting():
                return lowered.work(
                    data[index], broadcast, self._maskers[index], round=round, attempt=self._attempts
                )

        with self._party(SERVER, round).acting():
            broadcast = lowered.broadcast(leaves)
            # The largest sites go first, so that no core waits for one at the end.
            order = sorted(range(len(data)), key=lambda index: -size_of(data[index]))
            done = dict(zip(order, self._map(work, order), strict=True))
            uploads = [done[index] for index in range(len(data))]
            result = lowered.finish(leaves, uploads)
        return Outcome(result, sum(each.nbytes for each in uploads), size_of(broadcast) * len(uploads))

    def _party(self, name: str, round: int) -> Party:
        """Without a seed, a party's streams go on from round to round."""
        return self._parties[name] if self._seed is None else party(name, len(self._sites), self._seed, round)
