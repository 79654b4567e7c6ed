"""Two layers that let a small network learn a table from little signal."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from privacy.clipping import rules
from privacy.clipping.factors import Factors
from tff_health.data.encoding import Block
from tff_health.models.curves import Curves, frozen_dense

Sources = Sequence[str | None]  # the feature that each input comes from


def soft_steps(inputs: Any, block: Block, count: int) -> tuple[Any, Sources]:
    """Appends `count` steps for each continuous input, and names each output's feature.

    They let a network bend anywhere along a scale, and know nothing of where it should. Each rises away
    from the mean, so a typical or missing value leaves most of them at zero.
    """
    a_side = count // 2
    if not a_side or not block.continuous:
        return inputs, block.sources
    steps = tf.keras.layers.ReLU(max_value=Ramps.HEIGHT)(Ramps(block.continuous, a_side)(inputs))
    sources = [block.sources[at] for at in block.continuous for _ in range(2 * a_side)]
    return tf.keras.layers.Concatenate()([inputs, steps]), (*block.sources, *sources)


class Ramps(tf.keras.layers.Layer):
    """Fixed lines in each of the `continuous` inputs, which cross zero on one uniform grid of z-scores."""

    REACH = 2.5  # standard deviations on either side of the mean
    HEIGHT = 0.6  # where the next one crosses zero

    def __init__(self, continuous: Sequence[int], a_side: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.continuous = tuple(continuous)
        self.slopes = (np.repeat([[1, -1]], a_side, 1) * a_side / self.REACH * self.HEIGHT).astype("f")
        self.offsets = (np.tile(np.arange(a_side), 2) * -self.HEIGHT).astype("f")

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: tf.Tensor, **_: Any) -> tf.Tensor:
        scores = tf.reshape(tf.gather(inputs, self.continuous, axis=1), [-1, 1])
        ramps = tf.nn.bias_add(tf.matmul(scores, self.slopes), self.offsets)
        return tf.reshape(ramps, [-1, len(self.continuous) * len(self.offsets)])

    def as_stock_layer(self) -> tf.keras.layers.Layer:
        kernel = np.kron(np.eye(self.input_shape[1])[:, self.continuous], self.slopes)
        return frozen_dense(kernel, np.tile(self.offsets, len(self.continuous)))


class Gates(tf.keras.layers.Layer):
    """Multiplies all the inputs that come from one feature by one learnt number.

    Features that do not help fade out. Then they take up none of a patient's clip, and the noise in their
    weights does no harm. An input without a source passes unchanged.
    """

    PACE = 3.0  # gates move this many times as fast as other weights

    def __init__(self, sources: Sources, **keywords: Any) -> None:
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

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: tf.Tensor, **_: Any) -> tf.Tensor:
        return inputs * self.factors(tf.convert_to_tensor(self.gates))

    def by_gate(self, values: tf.Tensor) -> tf.Tensor:
        """`values @ spread`. Soft steps end the inputs in equal runs, which are quicker to sum first."""
        runs = [len(list(run)) for _, run in itertools.groupby(reversed(self.sources))]
        length, count = next((length, len(list(same))) for length, same in itertools.groupby(runs))
        if length == 1:
            return values @ self.spread
        start = len(self.sources) - length * count
        summed = tf.reduce_sum(tf.reshape(values[:, start:], [-1, count, length]), 2)
        return values[:, :start] @ self.spread[:start] + summed @ self.spread[start::length]

    def as_stock_layer(self) -> tf.keras.layers.Layer:
        return tf.keras.layers.Rescaling(self.factors(self.gates).numpy().tolist())


@rules.rule(Ramps)
def _ramps(run: rules.Pass, layer: Ramps, inputs: rules.Signal) -> rules.Signal:
    if inputs.values.shape.rank != 2:
        raise rules.NoRule
    return rules.Signal(layer.call(inputs.values))


@rules.rule(Gates)
def _gates(run: rules.Pass, layer: Gates, inputs: rules.Signal) -> rules.Signal:
    output = inputs.values * layer.factors(run.read(layer.gates))

    def factors(gradient: tf.Tensor) -> Factors:
        return Factors(None, layer.by_gate(rules.over_visits(gradient * inputs.values)))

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
    own = (Curves, Gates, Ramps)
    if not any(isinstance(layer, own) for layer in model.layers):
        return model
    inputs = [
        tf.keras.Input(each.shape[1:], dtype=each.dtype, name=name)
        for each, name in zip(model.inputs, model.input_names, strict=True)
    ]
    copies = dict(zip(map(id, model.inputs), inputs, strict=True))

    # Keras's own `clone_model` never ends if a layer is replaced by several.
    def copy(value: Any) -> Any:
        if hasattr(value, "_keras_history") and id(value) not in copies:
            node, layer = value.node, value.node.layer
            arguments, keywords = tf.nest.map_structure(copy, (node.call_args, node.call_kwargs))
            outputs = (layer.as_stock_layer() if isinstance(layer, own) else layer)(*arguments, **keywords)
            copies.update(zip(map(id, tf.nest.flatten(node.outputs)), tf.nest.flatten(outputs), strict=True))
        return copies.get(id(value), value)

    return tf.keras.Model(inputs, copy(model.output))
