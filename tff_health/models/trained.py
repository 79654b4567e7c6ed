"""A network with its trained weights, from a patient's inputs to their prediction."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from privacy.clipping import Loss, Network
from privacy.party import Party
from tff_health.data.encoding import Encoding
from tff_health.models.layers import with_stock_layers
from tff_health.outcomes import LabelTotals, Link, Outcome
from tff_health.runtime.graph_function import compiled

Logits = Callable[[np.ndarray, np.ndarray, Sequence[np.ndarray]], np.ndarray]
LINK_LAYER = "link"
# TensorFlow's own would round a row according to its place.
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "softmax": functools.partial(special.softmax, axis=1),
    "linear": np.asarray,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedModel:
    network: Network
    weights: np.ndarray
    moments: np.ndarray
    encoding: Encoding
    outcome: Outcome
    labels: LabelTotals  # what the loss and the link were made from
    loss: Loss
    link: Link
    logits: Logits

    def predict(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.linked(self.logits_of(inputs))

    def logits_of(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.logits(self.weights, self.moments, inputs)

    def linked(self, logits: np.ndarray) -> np.ndarray:
        activation = _ACTIVATIONS[self.link.activation]
        return self.outcome.predictions(activation(logits * self.link.scale + self.link.offset))

    def with_weights(self, weights: np.ndarray, moments: np.ndarray) -> "TrainedModel":
        return dataclasses.replace(self, weights=weights, moments=moments)

    def to_keras(self, adapt: Callable[[Any, Any], Any] = lambda logits, inputs: logits) -> tf.keras.Model:
        """Of stock layers, other than a researcher's own. For classes, it gives probabilities."""
        logits = with_stock_layers(self.network.to_keras(self.weights, self.moments))
        scale, offset = self.link.scale.tolist(), self.link.offset.tolist()
        linked = tf.keras.layers.Rescaling(scale, offset, name=LINK_LAYER)(
            adapt(logits.output, logits.inputs)
        )
        return tf.keras.Model(
            logits.inputs, tf.keras.layers.Activation(self.link.activation, name="output")(linked)
        )


def compiled_logits(network: Network, *, apart: bool = True) -> Logits:
    """A function of the weights, the moments and the inputs.

    Noised scores need the patients kept `apart`, which is slow only for a model without layer rules.
    """
    vectors = (tf.TensorSpec([size]) for size in (network.size, len(network.initial_moments)))
    function = compiled(functools.partial(network.chunked_logits, apart=apart), *vectors, network.input_specs)

    def logits(weights: np.ndarray, moments: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
        with Party(1).acting():  # a researcher's model may draw at random outside training too
            return function(weights, moments, inputs)[0]

    return logits
