"""Two layers that let a small network learn a table from little signal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from privacy.clipping import rules
from privacy.clipping.factors import Factors
from tff_health.encoding import Block

_STEPS_REACH = 2.5  # standard deviations on either side of the mean
_STEP_HEIGHT = 0.6


def soft_steps(inputs: Any, block: Block, count: int) -> tuple[Any, tuple[str | None, ...]]:
    """Adds `count` ramps to each continuous input, on one grid of z-scores. Names each output's feature.

    They let a network bend anywhere along a scale, and know nothing of where it should. Each rises away
    from the mean, so a typical or missing value leaves most of them at zero.
    """
    a_side = count // 2
    if not a_side or not block.continuous:
        return inputs, block.sources
    slopes = np.repeat([1, -1], a_side) * a_side / _STEPS_REACH
    kernel = np.kron(np.eye(max(block.continuous) + 1)[:, block.continuous], slopes)
    starts = np.tile(np.arange(a_side), 2 * len(block.continuous))
    ramps = tf.keras.layers.Dense(len(starts), trainable=False, name="soft_steps")
    steps = tf.keras.layers.ReLU(max_value=_STEP_HEIGHT)(ramps(inputs))
    ramps.kernel.assign(np.pad(kernel, [(0, block.width - len(kernel)), (0, 0)]).astype("f") * _STEP_HEIGHT)
    ramps.bias.assign(starts.astype("f") * -_STEP_HEIGHT)
    sources = tuple(block.sources[at] for at in block.continuous for _ in slopes)
    return tf.keras.layers.Concatenate()([inputs, steps]), block.sources + sources


class Gates(tf.keras.layers.Layer):
    """Multiplies all the inputs that come from one feature by one learnt number.

    Features that do not help fade out. Then they take up none of a patient's clip, and the noise in their
    weights does no harm. `sources` names each input's feature; an input without one passes unchanged.
    """

    PACE = 3.0  # gates move this many times as fast as other weights

    def __init__(self, sources: Sequence[str | None], **keywords: Any) -> None:
        super().__init__(**keywords)
        self.sources = tuple(sources)

    def build(self, shape: tf.TensorShape) -> None:
        features = list(dict.fromkeys(filter(None, self.sources)))
        self.gates = self.add_weight(
            "gates", [len(features)], initializer=tf.constant_initializer(1 / self.PACE)
        )
        self.spread = self.PACE * np.array(
            [[each == feature for feature in features] for each in self.sources], "f"
        )

    def factors(self, gates: tf.Tensor) -> tf.Tensor:
        """One for each input."""
        return tf.linalg.matvec(self.spread, gates) + np.array([each is None for each in self.sources], "f")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs * self.factors(tf.convert_to_tensor(self.gates))

    def as_stock_layer(self) -> tf.keras.layers.Layer:
        return tf.keras.layers.Rescaling(self.factors(self.gates).numpy().tolist())


@rules.rule(Gates)
def _gates(run: rules.Pass, layer: Gates, inputs: rules.Signal) -> rules.Signal:
    output = inputs.values * layer.factors(run.read(layer.gates))

    def factors(gradient: tf.Tensor) -> Factors:
        return Factors(None, tf.matmul(rules.over_visits(gradient * inputs.values), layer.spread))

    run.tap(layer.gates, rules.Tap(output, factors))
    return rules.Signal(output, inputs.attended)


def gate_positions(model: tf.keras.Model) -> np.ndarray:
    """For each trainable weight, what a unit of a gate's value is in it, or 0 if it is no gate."""
    gates = {id(layer.gates) for layer in model.layers if isinstance(layer, Gates)}
    return np.concatenate(
        [
            np.full(each.shape.num_elements(), (id(each) in gates) / Gates.PACE, "f")
            for each in model.trainable_weights
        ]
    )


def with_stock_layers(model: tf.keras.Model) -> tf.keras.Model:
    """The same function, which plain Keras can load."""
    if not any(isinstance(layer, Gates) for layer in model.layers):
        return model
    return tf.keras.models.clone_model(
        model, clone_function=lambda layer: layer.as_stock_layer() if isinstance(layer, Gates) else layer
    )
