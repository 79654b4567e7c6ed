"""What an aggregator must do to deserve its `Guarantee`.

Two rounds under one seed have the same noise, so their difference is exactly what the data changed.
"""

import itertools
import math

import numpy as np
from scipy import linalg, stats

from privacy.accounting import Event
from privacy.aggregators.stack import opened
from privacy.party import minimum_roster
from privacy.renyi import RenyiCurve
from tff_health.methods.checks.bench import SIZE, Bench, Noise, Round, Subject, numbers

_ROUNDING = 1e-3
_DRAWS = 600
_DEVIATIONS = 6.5  # chance strays this far once in ten billion times


def noise_source(subject: Subject) -> tuple[bool, str]:
    one, same, other = (subject.noise.rounds(subject.sites, [seed]) for seed in (0, 0, 1))
    if not np.array_equal(one, same):
        return False, "it draws from a generator that is not cryptographic: use `privacy.randomness`"
    if np.array_equal(one, other):
        return False, "the party that is declared to add the noise draws none from `privacy.randomness`"
    return True, "the cryptographic stream of the party that adds it"


def sensitivity(subject: Subject) -> tuple[bool, str]:
    guarantee = subject.noise.guarantee
    largest = np.linalg.norm(subject.noise.moves(subject.sites), axis=1).max()
    passed = largest <= guarantee.sensitivity * (1 + _ROUNDING)
    return passed, f"one {guarantee.unit} moves it by up to {largest:.3f}; declared {guarantee.sensitivity:g}"


def keeps_norm(subject: Subject) -> tuple[bool, str]:
    """Noise would be added to what the sites hand on, before any `at_server` can shrink it again."""

    def handed_on(round: Round) -> np.ndarray:
        return numbers(round.uploads[-1].plain)

    bench = Bench(opened(subject.stack))
    largest = np.linalg.norm(bench.moves(subject.sites, "patient", handed_on), axis=1).max()
    return largest <= 1 + _ROUNDING, f"a vector of length 1 comes out with a length of up to {largest:.3f}"


def amount_of_noise(subject: Subject) -> tuple[bool, str]:
    """At two rosters and two multipliers, which shows up a fixed share or a variance taken for a stddev."""
    smallest = minimum_roster(subject.noise.guarantee.colluders)
    cases = [(subject.noise, subject.sites), (Noise(subject.build(subject.noise_multiplier / 6)), smallest)]
    if isinstance(subject.noise.guarantee.event, RenyiCurve):  # which says little about a small noise
        cases.append((subject.noise, smallest))
    passed, details = zip(*itertools.starmap(_amount_of_noise, cases), strict=True)
    return all(passed), "; ".join(details)


def independence(subject: Subject) -> tuple[bool, str]:
    """With the operating system's entropy, as in a run."""
    rounds, copies = 128, (subject.noise, Noise(subject.build(subject.noise_multiplier)))
    one, other = (each.rounds(subject.sites, [None] * rounds) for each in copies)
    pairs = {
        "rounds": [(one[:-lag], one[lag:]) for lag in range(1, rounds // 2 + 1)],
        "sites": list(itertools.combinations(one.swapaxes(0, 1), 2)),
        "runs": [(one, other)],
    }
    found = {name: max(itertools.starmap(_dependence, each)) for name, each in pairs.items() if each}
    if repeats := [name for name, deviations in found.items() if deviations > _DEVIATIONS]:
        return False, f"the noise is correlated across {' and '.join(repeats)}"
    return True, f"no correlation across {', '.join(found)}"


def leaks(subject: Subject) -> tuple[bool, str]:
    """Looks for values that follow the data, though no noise reaches them."""
    bench, noise = subject.bench, subject.noise.guarantee.noise
    before = np.zeros((subject.sites, SIZE))
    after = before + np.outer(np.eye(subject.sites)[-1], np.full(SIZE, SIZE**-0.5))
    rounds = [[bench.round(vectors, seed) for seed in range(40)] for vectors in (before, after)]
    clear = np.array([[numbers(each.uploads[-1].plain) for each in side] for side in rounds])
    kept = np.array([list(map(bench.kept, side)) for side in rounds])

    def is_exact(seen: np.ndarray) -> bool:
        return bool(((seen == seen[:, :1]).all((0, 1)) & (seen[0, 0] != seen[1, 0])).any())

    if noise == "shared" and not np.array_equal(*clear):
        return False, "a site sends the server something about its data outside the secure sum"
    if is_exact(kept) or (noise == "local" and is_exact(clear)):
        return False, "a measurement, the state or an upload follows the data without noise"
    return True, "the state, the measurements and the uploads show nothing exact"


def _amount_of_noise(noise: Noise, sites: int) -> tuple[bool, str]:
    guarantee, event = noise.guarantee, Event.declared("", noise.guarantee.event)
    law, needed = stats.norm(), event.noise_multiplier * guarantee.sensitivity
    if event.mechanism == "laplace":  # its multiplier is per unit of L1 sensitivity
        law, needed = stats.laplace(scale=0.5**0.5), needed * math.sqrt(2 * SIZE)
    if event.curve:
        # Any noise that hides a move this well varies this much (the Hammersley-Chapman-Robbins bound).
        largest = np.linalg.norm(noise.moves(sites), axis=1).max()
        needed = largest / math.sqrt(math.expm1(min(event.curve[0][1], 700)))
    honest = slice(guarantee.colluders, None) if guarantee.noise == "shared" else slice(1)
    left = noise.rounds(sites, range(_DRAWS))[:, honest].sum(1)

    # Only the directions in which a patient can move the sum need noise, but each of them does.
    directions = linalg.orth(noise.moves(sites).T, rcond=1e-4)
    exposed = (left - left.mean(0)) @ directions / needed
    ratio, weakest = exposed.std(), linalg.svdvals(exposed)[-1] / math.sqrt(_DRAWS)
    measured = f"{ratio * needed:.3g} of {needed:.3g} at {sites} sites"
    if guarantee.noise == "shared":
        measured += f" with {guarantee.colluders} colluding"
    if not ratio >= 1 - _DEVIATIONS / math.sqrt(2 * exposed.size):
        return False, f"only {measured}"
    if weakest < 1 - (math.sqrt(directions.shape[1]) + _DEVIATIONS) / math.sqrt(_DRAWS):
        return False, f"{measured}, but only {weakest * needed:.2g} in one direction"
    noisy = left[:, np.ptp(left, 0) > 0]
    if not event.curve and stats.kstest(stats.zscore(noisy).ravel(), law.cdf).pvalue < 1e-10:
        return False, f"{measured}, but it is not {event.mechanism.title()}"
    return True, measured


def _dependence(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation, in standard errors."""
    return abs(np.vdot(one, other)) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-300) * one.size**0.5
