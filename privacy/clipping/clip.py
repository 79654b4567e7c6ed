"""How much of each patient's gradient is kept.

The usual clip divides a gradient by its own norm. A patient with a rare outcome has a long gradient, so that
weighs them down and biases the model. The label-free clip divides it by the largest norm that it could have
under any label. A patient's weight then follows from their inputs alone.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import tensorflow as tf

Switch: TypeAlias = bool | tf.Tensor  # public
SMALLEST_CLIP, LARGEST_CLIP = 1e-6, 1e6


class Loss(Protocol):
    """A named tuple of float32 constants. No patient's result may depend on another patient's row."""

    def each(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """[patients]"""

    def extremes(self, logits: tf.Tensor) -> tf.Tensor:
        """[count, patients, outputs]: the gradients of `each` at the logits, under the most extreme labels.

        The gradient under any label lies in the convex hull of these and zero. If there are only two, they
        lie on one line through zero. A label that is an integer is the position of its own extreme.
        Wrong extremes bias the model, but cannot break the clip.
        """


def other_extremes(extremes: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Without each patient's own class, which needs no backward pass beside the real one."""
    if not labels.dtype.is_integer:
        return extremes
    earlier, later = extremes[:-1], extremes[1:]
    is_before_own = tf.range(earlier.shape[0], dtype=labels.dtype)[:, None] < labels
    return tf.where(is_before_own[..., None], earlier, later)


def largest_norms(
    norms: tf.Tensor, extremes: tf.Tensor, norms_under: Callable[[tf.Tensor], tf.Tensor], label_free: Switch
) -> tf.Tensor:
    """The real `norms` or, if `label_free`, the largest of them and those under each extreme."""

    def include(index: tf.Tensor, largest: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        other = norms_under(tf.gather(extremes, index))
        return index + 1, tf.ensure_shape(tf.maximum(largest, other), norms.shape)  # it keeps a NaN

    count = tf.where(label_free, tf.shape(extremes)[0], 0)
    return tf.while_loop(lambda index, _: index < count, include, (0, norms), parallel_iterations=1)[1]


def clip_scales(norms: tf.Tensor, clip: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What to multiply each gradient by, which is 0 where it is not finite, and who is within the clip."""
    norms += 1e-15  # a norm that underflows must not pass a tiny clip
    within = norms <= clip
    scales = 1 / tf.where(within, clip, norms)
    return tf.where(tf.math.is_finite(scales), scales, 0.0), within
