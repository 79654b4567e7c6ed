"""TensorFlow operations that draw from the current party's cryptographic stream.

A part draws all its noise here. TensorFlow's own generators are not cryptographic, and their seeds are baked
into a graph. Each call gives new values every time the graph runs, at the site or server that runs it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from privacy import PrivacyError, party
from privacy.graphs import nodes_of

_HIGHEST_RATE = 1e10  # NumPy's sampler compares logarithms of about this size, in float64


def gaussian_like(value: tf.Tensor) -> tf.Tensor:
    """Standard normal draws in float64.

    Args:
      value: Gives the shape, and nothing else.
    """
    return _draw(_gaussian, [tf.shape(value)], tf.float64, value.shape)


def uniform_like(value: tf.Tensor) -> tf.Tensor:
    """Uniform draws from 0 up to, but not including, 1, in float64.

    Args:
      value: Gives the shape, and nothing else.
    """
    return _draw(_uniform, [tf.shape(value)], tf.float64, value.shape)


def poisson_like(value: tf.Tensor, rate: tf.Tensor | float) -> tf.Tensor:
    """Poisson draws, as whole numbers in float64.

    Args:
      value: Gives the shape, and nothing else.
      rate: Their mean, up to 1e10: one number, or one for each entry.
    """
    rate = tf.cast(tf.convert_to_tensor(rate, dtype_hint=tf.float64), tf.float64)
    return _draw(_poisson, [tf.shape(value), rate], tf.float64, value.shape)


def noise_share(colluders: int) -> tf.Tensor:
    """This site's share of the variance, 1 / (sites - colluders), in float64.

    Args:
      colluders: How many sites may take their shares back out.
    """
    return _draw(_noise_share, [colluders], tf.float64, [])


def roster_share() -> tf.Tensor:
    """How much of the roster the acting party is: 1 / sites, or more where a simulation merges sites."""
    return _draw(_roster_share, [], tf.float64, [])


def roster_size() -> tf.Tensor:
    """The number of sites in this round, in float64."""
    return _draw(_roster_size, [], tf.float64, [])


def poisson_sample(count: tf.Tensor, rate: tf.Tensor | float) -> tf.Tensor:
    """Row numbers below `count`, each taken independently with probability `rate`."""
    return _draw(_poisson_sample, [count, tf.convert_to_tensor(rate, tf.float64)], tf.int64, [None])


def shuffled_epochs(count: tf.Tensor, epochs: int) -> tf.Tensor:
    """Row numbers below `count`, in a new order for each epoch."""
    return _draw(_shuffled_epochs, [count, epochs], tf.int64, [None])


def dropout_draws(count: tf.Tensor, units: int) -> tf.Tensor:
    """A uniform 16-bit integer for each of `count` patients and each unit that can be dropped."""
    if units == 0:
        return tf.zeros([count, 0], tf.int16)
    return _draw(_dropout_draws, [count, units], tf.int16, [None, units])


def remove_seeds(graph: tf.compat.v1.GraphDef) -> None:
    """Makes TensorFlow's own random operations draw from the party's stream, or else from the system's.

    Keras bakes a seed into each of them. Draws would then follow a patient's position in the batch, so
    that one more patient changes everyone else's.
    """
    replacements = {"RandomUniform": _uniform_float32, "RandomStandardNormal": _gaussian_float32}
    for node in nodes_of(graph):
        if node.op in replacements and node.attr["dtype"].type == tf.float32:
            with tf.Graph().as_default():
                shape = tf.zeros([1], tf.as_dtype(node.attr["T"].type))
                call = tf.numpy_function(replacements[node.op], [shape], tf.float32).op.node_def
            node.op = call.op
            node.attr.clear()
            node.attr.MergeFrom(call.attr)
        elif "seed2" in node.attr:
            node.attr["seed"].i = node.attr["seed2"].i = 0


def _draw(function: Callable[..., Any], arguments: list[Any], dtype: tf.DType, shape: Any) -> tf.Tensor:
    # Unless it is stateful, the call is folded into a constant. Only module-level functions outlive
    # TFF's serialisation of the graph.
    drawn = tf.numpy_function(function, arguments, dtype, stateful=True)
    drawn.set_shape(shape)
    return tf.ensure_shape(drawn, shape)


def _gaussian(shape: np.ndarray) -> np.ndarray:
    return party.current().stream("noise").standard_normal(shape)


def _uniform(shape: np.ndarray) -> np.ndarray:
    return party.current().stream("uniform noise").random(tuple(shape))


def _poisson(shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
    if np.any(rate > _HIGHEST_RATE):
        raise PrivacyError(f"Poisson draws are accurate only up to a rate of {_HIGHEST_RATE:g}")
    return party.current().stream("poisson noise").poisson(rate, tuple(shape)).astype(np.float64)


def _gaussian_float32(shape: np.ndarray) -> np.ndarray:
    return party.current().stream("noise").standard_normal(tuple(shape), np.float32)


def _uniform_float32(shape: np.ndarray) -> np.ndarray:
    return party.current().stream("dropout").random(tuple(shape), np.float32)


def _noise_share(colluders: int) -> np.float64:
    return np.float64(party.current().noise_share(colluders))


def _roster_share() -> np.float64:
    return np.float64(party.current().stands_for / party.current().roster_size)


def _roster_size() -> np.float64:
    return np.float64(party.current().roster_size)


def _poisson_sample(count: int, rate: float) -> np.ndarray:
    # A binomial number of distinct rows is the same as a coin for each, and costs only the sample's size.
    # In random order, one more patient changes only two chunks of the clipped sum, and their rounding.
    stream = party.current().stream("sample")
    return stream.choice(int(count), stream.binomial(count, rate), replace=False)


def _shuffled_epochs(count: int, epochs: int) -> np.ndarray:
    stream = party.current().stream("sample")
    return np.concatenate([stream.permutation(int(count)) for _ in range(epochs)])


def _dropout_draws(count: int, units: int) -> np.ndarray:
    drawn = party.current().random_bytes(2 * int(count) * int(units))
    return np.frombuffer(drawn, np.int16).reshape(count, units)
