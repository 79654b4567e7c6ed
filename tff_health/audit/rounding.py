"""Looks for weights under which one more patient changes how the others are rounded."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from privacy.clipping import Batch, Loss, Network
from tff_health.runtime.graph_function import compiled

_CLIP = 1e-3
_SAMPLE_SIZES = (*range(1, 19), 31, 32, 33, 47, 48, 49, 50)  # around the widths of vectors, tiles and chunks


def hostile_weights(network: Network, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Weights whose gradients are mostly rounding error.

    The last matrix is huge, and the same for every output. The gradients at the logits cancel in it, and
    what is left of them dwarfs the rest. The first weights have tiny activations below it, so that the
    logits stay small. Later ones mix such parts at random.
    """
    last = max((at for at, shape in enumerate(network.shapes) if len(shape) == 2), default=0)
    initial = np.split(network.initial_weights, np.cumsum([int(np.prod(each)) for each in network.shapes]))

    def part(at: int, shape: tuple[int, ...], kind: int) -> np.ndarray:
        if at == last:
            return np.full(shape, 10 ** random.uniform(11, 13))
        if at > last:
            return random.normal(size=shape)
        tiny = np.full(shape, 1e-20 if len(shape) == 1 else 0)
        return (tiny, initial[at], initial[at] * 10 ** random.uniform(-20, 4))[kind]

    kinds = np.zeros(len(network.shapes), int)
    while True:
        parts = (part(at, shape, kinds[at]) for at, shape in enumerate(network.shapes))
        yield np.concatenate([each.ravel() for each in parts], dtype=np.float32)
        kinds = random.choice(3, len(kinds), p=[0.6, 0.2, 0.2])


def largest_influence(network: Network, loss: Loss, labels: np.ndarray, attempts: int = 8) -> float:
    """The most that one patient moved the clipped sum of a sample, in clips, under either clip.

    Args:
        network: It must draw nothing at random beyond the dropout that a batch brings.
        loss: Any of the network's outcome.
        labels: Made-up ones. An attempt gives all its patients one of them, so that their errors agree.
        attempts: How many sets of hostile weights to try.
    """
    random, largest = np.random.default_rng(0), 0.0
    patients = Batch.made_up(network, labels, max(_SAMPLE_SIZES), random)

    def gradient(weights: tf.Tensor, sample: Batch, label_free: tf.Tensor) -> tf.Tensor:
        return network.clipped_sum(weights, sample, loss, _CLIP, label_free=label_free, expected=1).gradient

    clipped_sum = compiled(
        gradient, tf.TensorSpec([network.size]), patients.specs(), tf.TensorSpec([], tf.bool)
    )

    for attempt, weights in zip(range(attempts), hostile_weights(network, random), strict=False):
        batch = patients._replace(labels=labels[np.full(len(patients.labels), attempt % len(labels))])
        label_free = np.asarray(attempt % 2 == 1)
        sums = np.array([clipped_sum(weights, _last(batch, n), label_free)[0] for n in _SAMPLE_SIZES], float)
        moves = np.linalg.norm(np.diff(sums, axis=0), axis=1)[np.diff(_SAMPLE_SIZES) == 1]
        largest = max(largest, float(np.nan_to_num(moves, nan=np.inf).max()))
    return largest


def _last(batch: Batch, count: int) -> Batch:
    """So a further patient comes first, and moves all the others along."""
    return tf.nest.map_structure(lambda each: each[-count:], batch)
