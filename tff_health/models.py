"""The Keras models: an MLP, which gains an LSTM branch where patients have visits."""

import random
import threading
from typing import Any

import numpy as np
import tensorflow as tf

from tff_health import plugins
from tff_health.config import ModelSettings
from tff_health.encoding import Block, Shape
from tff_health.errors import UserError

layers = tf.keras.layers
_STEPS_REACH = 2.5  # standard deviations on either side of the mean
_building = threading.RLock()


def build_model(shape: Shape, settings: ModelSettings, seed: int = 0) -> tf.keras.Model:
    """A model that gives logits, with initial weights that follow from `seed`."""
    # Keras seeds its initialisers from Python's generator. TensorFlow's own seed stays unset.
    with _building:
        before = random.getstate()
        random.seed(seed)
        try:
            return _own_model(shape, settings) if settings.name else dual_branch(shape, settings)
        finally:
            random.setstate(before)


def keras_inputs(shape: Shape) -> list[Any]:
    static = tf.keras.Input([shape.static.width], name="static")
    visits = tf.keras.Input([shape.visits, shape.per_visit.width], name="visits")
    return [static, visits] if shape.visits else [static]


def dual_branch(shape: Shape, settings: ModelSettings) -> tf.keras.Model:
    inputs = keras_inputs(shape)
    features = soft_steps(inputs[0], shape.static, settings.soft_steps)
    if shape.visits:
        if settings.lstm_units:
            recovery = layers.LSTM(settings.lstm_units, dropout=settings.lstm_dropout)(
                layers.Masking()(inputs[1])
            )
        else:
            recovery = layers.Flatten()(inputs[1])
        if shape.static.width and settings.static_units:
            features = _hidden(features, settings.static_units, settings)
        features = layers.Concatenate()([features, recovery])
    for units in settings.hidden:
        features = _hidden(features, units, settings)
        features = layers.Dropout(settings.dropout)(features) if settings.dropout else features
    return tf.keras.Model(inputs, layers.Dense(shape.classes, name="logits")(features))


def soft_steps(inputs: Any, block: Block, count: int) -> Any:
    """Adds `count` ramps to each continuous input, on one uniform grid of z-scores.

    They let a small network bend anywhere along a scale, and know nothing of where it should. Each rises
    away from the mean, so a typical or missing value leaves most of them at zero.
    """
    if not count or not block.continuous:
        return inputs
    a_side = max(count // 2, 1)
    slopes = np.repeat([1, -1], a_side) * a_side / _STEPS_REACH
    kernel = np.kron(np.eye(block.width)[:, block.continuous], slopes)
    ramps = layers.Dense(kernel.shape[1], trainable=False, name="soft_steps")
    steps = layers.ReLU(max_value=1.0)(ramps(inputs))
    ramps.kernel.assign(kernel.astype(np.float32))
    ramps.bias.assign(-np.tile(np.arange(a_side, dtype=np.float32), 2 * len(block.continuous)))
    return layers.Concatenate()([inputs, steps])


def _hidden(features: Any, units: int, settings: ModelSettings) -> Any:
    features = layers.Dense(units, settings.activation)(features)
    if settings.normalization == "batch":
        return layers.BatchNormalization(momentum=0.9)(features)
    return layers.LayerNormalization()(features) if settings.normalization == "layer" else features


def _own_model(shape: Shape, settings: ModelSettings) -> tf.keras.Model:
    inputs = keras_inputs(shape)
    logits = plugins.call("model", settings.name or "", {}, inputs, shape.classes, **settings.args)
    if tuple(getattr(logits, "shape", ())) != (None, shape.classes):
        raise UserError(f"the model '{settings.name}' must return a Keras tensor of {shape.classes} logits")
    return tf.keras.Model(inputs, logits)
