"""Small networks with every kind of layer, and a batch for them."""

import functools

import numpy as np
import tensorflow as tf

from privacy.clipping import Batch, network_for
from tff_health.models.curves import Curves
from tff_health.models.layers import Gates, Ramps
from tff_health.outcomes.classes import CrossEntropy

layers = tf.keras.layers
traced = functools.partial(tf.function, autograph=False)
VISITS = np.array([1, 5, 12, 3, 12, 2])
LABELS = np.array([0, 1, 2, 2, 0, 1], np.int32)
LOSS = CrossEntropy(np.float32([1, 0.5, 5.4]), np.float32([0.3, 0, -1]))


class Gate(layers.Layer):
    def build(self, shape):
        self.gate = self.add_weight("gate", shape[-1:])

    def call(self, values):
        return values * tf.sigmoid(self.gate)


class Remembers(layers.Layer):
    """Passes something of each call on to the next."""

    def build(self, shape):
        self.last = self.add_weight("last", [], initializer="zeros", trainable=False)

    def call(self, values):
        values += self.last
        self.last.assign(tf.reduce_sum(values))
        return values


def centred(values):
    """Mixes the patients of a batch."""
    return values - 0.5 * tf.reduce_mean(values, 0)


def nested(*inner):
    inputs = tf.keras.Input([4])
    return tf.keras.Model(inputs, tf.keras.Sequential([layers.Dense(5, "tanh"), *inner])(inputs))


def twice(layer, values):
    return layer(layer(values))


# From the static and the per-visit input to the features under the last layer.
FAST = {
    "dense": lambda s, v: layers.Dense(5, "relu", use_bias=False)(layers.Dense(6, "tanh")(s)),
    "tanh": lambda s, v: layers.Dense(16, "tanh")(s),
    "layer norm": lambda s, v: layers.LayerNormalization()(layers.LeakyReLU()(layers.Dense(6)(s))),
    "frozen": lambda s, v: layers.Dense(5, "elu")(
        layers.Rescaling([1, 2, 3], 0.5)(layers.Dense(3, trainable=False)(s))
    ),
    "nested": lambda s, v: nested(layers.LayerNormalization())(s),
    "each visit": lambda s, v: layers.Flatten()(layers.LayerNormalization()(layers.Dense(3, "tanh")(v))),
    "lstm": lambda s, v: layers.Concatenate()([s, layers.LSTM(4)(layers.Masking()(v))]),
    "wide lstm": lambda s, v: layers.LSTM(128)(layers.Masking()(v)),
    "gates": lambda s, v: layers.Concatenate()(
        [Gates("abba")(s), layers.LSTM(2)(layers.Masking()(Gates(["c", "c", None])(v)))]
    ),
    "soft steps": lambda s, v: Gates("abbcaaaacccc")(layers.Concatenate()([s, Ramps([0, 3], 2)(s)])),
    "curves": lambda s, v: Curves([1], 2)(layers.Dense(3)(Gates("abbc")(Curves([0, 3], 3)(s)))),
    "residual": lambda s, v: layers.Add()([s, layers.Dense(4, "tanh")(s)]),
    "stacked lstm": lambda s, v: layers.LSTM(3)(layers.LSTM(4, return_sequences=True)(v)),
}
SLOW = {
    "gru": lambda s, v: layers.GRU(4)(layers.Masking()(v)),
    "conv1d": lambda s, v: layers.GlobalMaxPool1D()(layers.Conv1D(4, 3, activation="tanh")(v)),
    "embedding": lambda s, v: layers.Flatten()(layers.Embedding(2, 3)(tf.cast(s > 0, tf.int32))),
    "custom": lambda s, v: Gate()(s),
    "mixing layer": lambda s, v: layers.Lambda(centred)(layers.Dense(5)(s)),
    "mixing activation": lambda s, v: layers.Dense(5, centred)(s),
    "shared layer": lambda s, v: twice(layers.Dense(4, "tanh"), s),
    "regularised": lambda s, v: layers.Dense(5, kernel_regularizer="l2")(s),
}


def builder(body, visits=12, outputs=3):
    def build():
        inputs = [tf.keras.Input([4]), tf.keras.Input([visits, 3])]
        return tf.keras.Model(inputs, layers.Dense(outputs)(body(*inputs)))

    return build


@functools.cache
def network_of(name, outputs=3):
    return network_for(builder((FAST | SLOW)[name], outputs=outputs))


def example(network):
    """Weights, and a batch with ragged visits."""
    random = np.random.default_rng(0)
    attended = (np.arange(12) < VISITS[:, None])[..., None]
    inputs = np.float32(random.normal(size=(6, 4))), np.float32(random.normal(size=(6, 12, 3)) * attended)
    spread = 0.5 if network.size < 10_000 else 0.1  # a wide LSTM with large weights is chaotic
    weights = np.float32(random.normal(0, spread, network.size))
    draws = random.integers(-(2**15), 2**15, (6, network.dropout_units), np.int16)
    return weights, tf.nest.map_structure(tf.constant, Batch(inputs, LABELS, draws))


def rows_of(batch, rows):
    return tf.nest.map_structure(lambda each: tf.constant(np.asarray(each)[rows]), batch)


def as_arrays(batch):
    return tf.nest.map_structure(np.array, batch)


def flat(gradients):
    return np.concatenate([np.ravel(tf.convert_to_tensor(each)) for each in gradients])
