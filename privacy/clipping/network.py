"""A Keras model as pure functions of one flat vector of weights."""

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from privacy import PrivacyError
from privacy.clipping.chunks import Count, fold_chunks, size_for
from privacy.clipping.clip import Loss, Switch

_SCORED = 64  # patients that a chunk of predictions is sized for: many sites are small

Inputs = tuple[tf.Tensor, ...]
Values = dict[int, tf.Tensor]  # of each of a model's variables, by its `id`
UnitMasks = Sequence[tf.Tensor] | None  # for each trainable variable, 0 or 1 along its last axis


class Batch(NamedTuple):
    inputs: Inputs
    labels: tf.Tensor
    dropout_draws: tf.Tensor  # [patients, Network.dropout_units]

    @classmethod
    def made_up(
        cls, network: "Network", labels: np.ndarray, count: int, random: np.random.Generator
    ) -> "Batch":
        """Random inputs and dropout, each with one of `labels`."""
        inputs = (
            random.standard_normal((count, *each.shape[1:]), np.float32) for each in network.input_specs
        )
        draws = random.integers(-(2**15), 2**15, (count, network.dropout_units), np.int16)
        return cls(tuple(inputs), random.choice(labels, count), draws)

    def specs(self) -> "Batch":
        """Of any number of such patients."""
        return tf.nest.map_structure(lambda each: tf.TensorSpec([None, *each.shape[1:]], each.dtype), self)


class ClippedSum(NamedTuple):
    gradient: tf.Tensor  # in units of the clip: one patient adds a norm of at most 1
    unclipped: tf.Tensor  # each patient adds 1/2 if within the clip, and -1/2 if not


# From a chunk, and which of its rows are real, to their clipped sum and who is within the clip.
ClipChunk = Callable[[Batch, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class Network(abc.ABC):
    """`build` returns a new Keras model that gives logits.

    `weights` are its trainable variables and `moments` are BatchNorm's moving statistics, each as one
    vector. Other frozen variables keep the values that they have in `model`.
    """

    dropout_units = 0

    def __init__(self, build: Callable[[], tf.keras.Model]) -> None:
        self.build = build
        self.model = build()
        self.shapes = [tuple(variable.shape) for variable in self.model.trainable_weights]
        self.size = sum(int(np.prod(shape)) for shape in self.shapes)
        self.input_specs = tuple(tf.TensorSpec(each.shape, each.dtype) for each in self.model.inputs)
        self.initial_weights = flattened(self.model.trainable_weights)
        self.initial_moments = flattened(moments_of(self.model))
        self._initial_values = self.model.get_weights()

    @abc.abstractmethod
    def logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        """Outside training."""

    @abc.abstractmethod
    def gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The gradient of the batch's mean loss, and the new moments. Not private."""

    @abc.abstractmethod
    def _chunk_size(self, expected: Count | None) -> Count: ...

    @abc.abstractmethod
    def _clipper(
        self, weights: tf.Tensor, loss: Loss, clip: tf.Tensor, masks: UnitMasks, label_free: Switch
    ) -> ClipChunk: ...

    def chunked_logits(
        self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs, *, apart: bool = True
    ) -> tf.Tensor:
        """`logits` of any number of patients. If `apart`, nobody's depend on the others, by a single bit."""
        size, outputs = self._chunk_size(_SCORED) if apart else size_for(_SCORED), self.model.output_shape[-1]

        def append(done: tf.TensorArray, chunk: Inputs, _: tf.Tensor) -> tf.TensorArray:
            return done.write(done.size(), self.logits(weights, moments, chunk))

        none = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[size, outputs])
        padded = fold_chunks(append, none, tuple(inputs), size).stack()
        return tf.reshape(padded, [-1, outputs])[: tf.shape(inputs[0])[0]]

    def clipped_sum(
        self,
        weights: tf.Tensor,
        batch: Batch,
        loss: Loss,
        clip: tf.Tensor,
        masks: UnitMasks = None,
        label_free: Switch = False,
        expected: Count | None = None,
    ) -> ClippedSum:
        """Each patient's gradient, masked, clipped and divided by `clip`, then summed.

        A patient whose gradient is not finite adds nothing, and counts as clipped.

        Args:
            weights: Where to take the gradients.
            batch: Any number of patients.
            loss: Of each patient.
            clip: The norm up to which a gradient keeps its length.
            masks: The units to keep, or None for all.
            label_free: Whether to clip by the largest norm that the gradient could have under any label.
            expected: About how many patients a batch has, which saves padding. It must be public: it
                decides how every patient is rounded.
        """
        self.require_separate_patients()
        clip_chunk = self._clipper(weights, loss, clip, masks, label_free)

        def add(total: ClippedSum, chunk: Batch, is_real: tf.Tensor) -> ClippedSum:
            gradient, within = clip_chunk(chunk, is_real)
            unclipped = tf.reduce_sum(tf.cast(is_real, tf.float32) * (tf.cast(within, tf.float32) - 0.5))
            # In float32, a large total could round one patient's share up to a multiple of it.
            gradient = tf.cast(tf.ensure_shape(gradient, [self.size]), tf.float64)
            return ClippedSum(total.gradient + gradient, total.unclipped + unclipped)

        nothing = ClippedSum(tf.zeros([self.size], tf.float64), tf.zeros([]))
        total = fold_chunks(add, nothing, batch, self._chunk_size(expected))
        return ClippedSum(tf.cast(total.gradient, tf.float32), total.unclipped)

    def require_separate_patients(self) -> None:
        for layer in _batch_norms(self.model):
            raise PrivacyError(
                f"the BatchNormalization layer '{layer.name}' mixes patients, so no clip can bound one "
                "patient's influence. Use LayerNormalization in its place (model.normalization: layer)."
            )

    def to_keras(self, weights: np.ndarray, moments: np.ndarray) -> tf.keras.Model:
        model = self.build()
        model.set_weights([value.numpy() for value in self._values_at(weights, moments).values()])
        return model

    def _values_at(self, weights: tf.Tensor, moments: tf.Tensor) -> Values:
        given = _split(weights, self.model.trainable_weights) | _split(moments, moments_of(self.model))
        initial = zip(map(id, self.model.weights), self._initial_values, strict=True)
        return {key: given[key] if key in given else tf.constant(value) for key, value in initial}


def moments_of(model: tf.keras.Model) -> list[tf.Variable]:
    return [moment for layer in _batch_norms(model) for moment in (layer.moving_mean, layer.moving_variance)]


def flattened(variables: Sequence[tf.Variable]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *(each.numpy().ravel() for each in variables)])


def joined(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.zeros([0]), *(tf.reshape(each, [-1]) for each in tensors)], 0)


def _batch_norms(model: tf.keras.Model) -> list[tf.keras.layers.Layer]:
    nested = model._flatten_layers()
    return [layer for layer in nested if "BatchNormalization" in str(type(layer).__mro__)]


def _split(vector: tf.Tensor, variables: Sequence[tf.Variable]) -> dict[int, tf.Tensor]:
    # Slices share the vector's memory where they can, while `tf.split` would copy it.
    vector, ends = (
        tf.convert_to_tensor(vector),
        np.cumsum([0, *(each.shape.num_elements() for each in variables)]),
    )
    spans = zip(variables, itertools.pairwise(ends), strict=True)
    return {id(each): tf.reshape(vector[start:end], each.shape) for each, (start, end) in spans}
