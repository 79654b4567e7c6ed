"""A made-up problem for the examples: eight measurements, whose sum decides the outcome."""

import numpy as np
import tensorflow as tf

from tff_health import api

PATIENTS = 400  # at each site
_MEASUREMENTS = 8


def site(seed: int) -> api.SiteData:
    measurements = np.random.default_rng(seed).standard_normal((PATIENTS, _MEASUREMENTS), np.float32)
    return api.SiteData((measurements,), np.int32(measurements.sum(1) > 0), PATIENTS)


def model() -> tf.keras.Model:
    return tf.keras.Sequential(
        [tf.keras.Input([_MEASUREMENTS]), tf.keras.layers.Dense(2, kernel_initializer="zeros")]
    )


def accuracy(trained: tf.keras.Model) -> float:
    unseen = site(seed=99)
    return float(np.mean(np.argmax(trained(unseen.inputs[0]), 1) == unseen.labels))
