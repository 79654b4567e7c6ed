"""What a site checks before it computes on weights that someone else has chosen."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from privacy import PrivacyError
from privacy.clipping import chunks
from privacy.clipping.clip import LARGEST_CLIP, SMALLEST_CLIP, Loss
from privacy.clipping.factored import FactoredNetwork
from privacy.clipping.network import Batch, Network

LARGEST_WEIGHT = 1e4
LARGEST_LOSS_CONSTANT = 1e9


def require_bounded(weights: np.ndarray, clip: float | None = None, loss: Loss | None = None) -> None:
    """Refuses values that no honest training arrives at.

    Args:
        weights: The flat weights that a coordinator sent.
        clip: The clip that came with them, if any.
        loss: The loss that came with them, if any.
    """
    if not np.all(np.abs(weights) <= LARGEST_WEIGHT):
        raise PrivacyError(
            f"a site accepts only weights within {LARGEST_WEIGHT:g} of zero. If training has diverged, "
            "lower the learning rate."
        )
    if clip is not None and not np.float32(SMALLEST_CLIP) <= np.float32(clip) <= LARGEST_CLIP:
        raise PrivacyError(f"a site accepts a clip from {SMALLEST_CLIP:g} to {LARGEST_CLIP:g}, not {clip:g}")
    if not all(np.all(np.abs(each) <= LARGEST_LOSS_CONSTANT) for each in tf.nest.flatten(loss or ())):
        raise PrivacyError(f"a site accepts only a loss whose constants are within {LARGEST_LOSS_CONSTANT:g}")


def require_even_rounding(
    network: Network, loss: Loss, labels: np.ndarray, compiled: Callable[..., Any]
) -> None:
    """Refuses a machine on which a patient's place in a chunk changes a single bit of their results.

    That depends on the processor and on TensorFlow's kernels. No patient takes part.

    Args:
        network: The one that the site will train.
        loss: One of the kind that it will train on.
        labels: Some made-up labels.
        compiled: Puts a function, with its `tf.TensorSpec`s, on the kernels that will train.
    """
    if not isinstance(network, FactoredNetwork):  # each patient is alone there
        return
    random = np.random.default_rng(0)
    weights = np.float32(network.initial_weights + random.normal(0, 0.1, network.size))
    patients = Batch.made_up(network, labels, chunks.SIZES[-1], random)
    results = compiled(lambda chunk: network.patient_results(weights, chunk, loss), patients.specs())

    def results_of(rows: np.ndarray) -> list[np.ndarray]:
        return results(tf.nest.map_structure(lambda each: each[rows], patients))

    for size in chunks.SIZES:
        rows, moved = random.permutation(len(patients.labels))[:size], np.roll(np.arange(size), 1)
        for one, other in zip(results_of(rows), results_of(rows[moved]), strict=True):
            if not np.array_equal(one[moved], other, equal_nan=True):
                raise PrivacyError(
                    "on this machine a patient's place in a batch changes how their gradient is rounded, "
                    "which a coordinator could exploit. Try again with TF_ENABLE_ONEDNN_OPTS=0 in the "
                    "environment, or on another machine."
                )
