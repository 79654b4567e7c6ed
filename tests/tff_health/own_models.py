"""A researcher's own models, which configs in the tests name."""

import tensorflow as tf

layers = tf.keras.layers


class Doubled(layers.Layer):
    def call(self, values):
        return 2 * values


def custom(inputs, classes):
    return layers.Dense(classes)(Doubled()(inputs[0]))


def recurrent(inputs, classes, dropout=0.0):
    static, visits = inputs
    recovery = layers.GRU(3)(layers.Conv1D(3, 2)(visits))
    return layers.Dense(classes)(layers.Dropout(dropout, seed=1)(layers.Concatenate()([static, recovery])))


def always_dropping(inputs, classes):
    return layers.Dense(classes)(layers.Dropout(0.5, seed=1)(inputs[0], training=True))


def nested_batch_norm(inputs, classes):
    inner = tf.keras.Sequential([layers.Dense(3), layers.BatchNormalization(name="inner_norm")])
    return layers.Dense(classes)(inner(inputs[0]))
