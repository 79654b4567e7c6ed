"""Patients go through a network in chunks of one shape, so that nobody changes how another is rounded.

TensorFlow rounds a row differently according to the size of the batch and the row's place in it. Hostile
weights can make a gradient that is all rounding error, which the clip then scales to full length. One
more patient would turn everyone else's gradient around.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

Count: TypeAlias = int | tf.Tensor

_TILE = 48  # the tiles of a matrix product and the vector registers divide it, so no row is a leftover
SIZES = range(_TILE, 12 * _TILE + 1, _TILE)
_MOST_WORK = 2 * 10**8  # multiplications in a chunk, beyond which it falls out of the cache


def size_for(expected: Count | None, work: int = 0) -> Count:
    """The one of `SIZES` under which a sample takes the least time, with its padding.

    Args:
        expected: About how many patients a sample has, which must be public.
        work: About how many multiplications a patient takes.
    """
    if expected is None:
        return 4 * _TILE
    sizes = np.array([size for size in SIZES if size <= 2 * _TILE or size * work <= _MOST_WORK], np.int32)
    overhead = 8 + 2_000_000 // (work + 10_000)  # what starting a chunk costs, in patients
    counts = (expected, expected + expected // 32 + 6, expected + expected // 16 + 12)  # samples vary
    costs = sum((count // sizes + 1) * (sizes + overhead) for count in counts)
    return tf.gather(sizes, tf.argmin(costs)) if tf.is_tensor(costs) else int(sizes[np.argmin(costs)])


def fold_chunks(step: Callable[[Any, Any, tf.Tensor], Any], start: Any, patients: Any, size: Count) -> Any:
    """Calls `step(so_far, chunk, is_real)` on `size` rows at a time of each tensor in `patients`.

    The last patient is repeated to fill the last chunk.
    """
    count = tf.shape(tf.nest.flatten(patients)[0])[0]

    def next_chunk(first: tf.Tensor, so_far: Any) -> tuple[tf.Tensor, Any]:
        places = first + tf.range(size)
        rows = tf.minimum(places, count - 1)
        chunk = tf.nest.map_structure(lambda each: tf.gather(each, rows), patients)
        return first + size, step(so_far, chunk, places < count)

    return tf.while_loop(lambda first, _: first < count, next_chunk, (0, start), parallel_iterations=1)[1]
