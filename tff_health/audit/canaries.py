"""Made-up patients whose gradients are easy to tell apart."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import linalg

from privacy.clipping import FactoredNetwork, Loss, Network
from privacy.clipping.sampled import sampled_clipped_sum
from privacy.party import Party
from tff_health.audit import rounding
from tff_health.methods.processes import SiteData
from tff_health.outcomes import Outcome
from tff_health.runtime.graph_function import compiled

CLIP = 0.1  # so low that every canary reaches it
_WEIGHT = 5.0  # of the loss: it changes nothing, unless it gets past the clip
_INPUTS = np.array([-6, 0, 0, 0, 0, 6], np.float32)  # as far out as the encoding allows
_CANDIDATES = 3  # for each canary
_LABELS = 4  # that each candidate tries
_DROPOUT_DRAWS = 4

# From one patient's inputs and label, and whether the clip is label-free, to what they add to the sum.
Influence = Callable[[list[np.ndarray], np.ndarray, bool], np.ndarray]


def loss_for(outcome: Outcome, sign: int) -> Loss:
    loss = outcome.loss()
    return loss._replace(weights=np.full_like(loss.weights, sign * _WEIGHT))


@dataclasses.dataclass(frozen=True)
class Canaries:
    inputs: tuple[np.ndarray, ...]
    labels: np.ndarray
    gradients: np.ndarray  # [canaries, weights]: clipped, and averaged over dropout
    largest_influence: float  # the most that a made-up patient moved a site's sum, in clips

    @classmethod
    def craft(cls, network: Network, outcome: Outcome, weights: np.ndarray, count: int) -> "Canaries":
        """Of many random rows of extreme inputs, those whose gradients are nearest to orthogonal.

        Each takes the label under which the label-free clip keeps most of it, so it is as loud under both.
        """
        random, candidates = np.random.default_rng(0), _CANDIDATES * count
        inputs = [random.choice(_INPUTS, (candidates, *spec.shape[1:])) for spec in network.input_specs]
        labels = outcome.made_up_labels(random, candidates)
        kinds, influence = np.unique(labels, axis=0), _influence(network, outcome, weights)

        gradients, norms = np.zeros((candidates, network.size), np.float32), []
        for row in range(candidates):
            alone, tried = [each[row] for each in inputs], random.permutation(kinds)[:_LABELS]
            kept = [np.linalg.norm(influence(alone, label, True).astype(float)) for label in tried]
            labels[row] = tried[np.argmax(kept)]
            draws = [influence(alone, labels[row], False) for _ in range(_draws_for(network))]
            gradients[row] = np.mean(draws, 0)
            norms += [*kept, *np.linalg.norm(np.array(draws, float), axis=1)]
        if isinstance(network, FactoredNetwork):  # on the slow path each patient is alone
            norms.append(rounding.largest_influence(network, outcome.loss(), kinds))
        best = linalg.lapack.dpstrf(np.float64(gradients @ gradients.T))[1][:count] - 1  # pivoted Cholesky
        return cls(tuple(each[best] for each in inputs), labels[best], gradients[best], float(max(norms)))

    def __len__(self) -> int:
        return len(self.labels)

    def site(self, rows: np.ndarray, size: int) -> SiteData:
        return SiteData(tuple(each[rows] for each in self.inputs), self.labels[rows], size)


def _draws_for(network: Network) -> int:
    return 1 if isinstance(network, FactoredNetwork) and not network.dropout_units else _DROPOUT_DRAWS


def _influence(network: Network, outcome: Outcome, weights: np.ndarray) -> Influence:
    def clipped_sum(inputs: tuple[tf.Tensor, ...], labels: tf.Tensor, label_free: tf.Tensor) -> tf.Tensor:
        return sampled_clipped_sum(
            network,
            tf.constant(weights),
            inputs,
            labels,
            rate=1.0,
            loss=tf.nest.map_structure(tf.constant, loss_for(outcome, 1)),
            clip=tf.constant(CLIP),
            label_free=label_free,
            expected=1,
        ).gradient

    labels = tf.TensorSpec([None, *outcome.label_shape], outcome.label_dtype)
    function, site = compiled(clipped_sum, network.input_specs, labels, tf.TensorSpec([], tf.bool)), Party(1)

    def influence(inputs: list[np.ndarray], label: np.ndarray, label_free: bool) -> np.ndarray:
        with site.acting():
            return function(*(each[None] for each in (*inputs, label)), np.bool_(label_free))[0]

    return influence
