"""The slow path, for any Keras model: one patient at a time, so that no layer can mix them."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow_federated.python.core.environments.tensorflow_frontend.variable_utils import (
    create_tensor_variable,
)

from privacy.clipping.network import (
    Batch,
    ClippedSum,
    Inputs,
    Loss,
    Network,
    UnitMasks,
    clip_scales,
    joined,
    moments_of,
)


class LoopedNetwork(Network):
    """Keras draws the dropout here. The runtime removes its seeds."""

    def __init__(self, build: Callable[[], tf.keras.Model]) -> None:
        super().__init__(build)
        # Traced now, because Keras behaves differently inside TFF's graphs.
        vector = tf.TensorSpec([None])
        model = (tf.TensorSpec([self.size]), tf.TensorSpec(self.initial_moments.shape), self.input_specs)
        self._traced_logits = tf.function(self._keras_logits).get_concrete_function(*model)
        self._traced_gradient = tf.function(self._keras_gradient).get_concrete_function(
            *model, tf.TensorSpec([None], tf.int32), Loss(vector, vector)
        )

    def logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        return self._traced_logits(weights, moments, tuple(inputs))

    def gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return self._traced_gradient(weights, moments, tuple(batch.inputs), batch.labels, Loss(*loss))

    def _clipped_sum(
        self, weights: tf.Tensor, batch: Batch, loss: Loss, clip: tf.Tensor, masks: UnitMasks
    ) -> ClippedSum:
        mask = 1.0 if masks is None else joined(list(map(tf.broadcast_to, masks, self.shapes)))

        def add_patient(row: tf.Tensor, total: ClippedSum) -> tuple[tf.Tensor, ClippedSum]:
            alone = tf.nest.map_structure(lambda each: each[row : row + 1], batch)
            gradient = self.gradient(weights, tf.constant(self.initial_moments), alone, loss)[0] * mask
            squared_norm = tf.reduce_sum(tf.square(gradient)) + self.size * 1e-37  # what may underflow
            scale, unclipped = clip_scales(squared_norm, clip)
            clipped = tf.math.multiply_no_nan(gradient, scale)
            return row + 1, ClippedSum(total.gradient + clipped, total.unclipped + unclipped)

        start = (0, ClippedSum(tf.zeros([self.size]), tf.zeros([])))
        return tf.while_loop(lambda row, _: row < tf.size(batch.labels), add_patient, start)[1]

    def _stateless_copy(self, values: list[tf.Tensor]) -> tf.keras.Model:
        """A model whose variables are plain tensors, so that nothing carries over between calls."""
        with tf.init_scope(), tf.variable_creator_scope(create_tensor_variable):
            model = self.build()
        for variable, value in zip(model.weights, values, strict=True):
            variable.assign(value)
        return model

    def _keras_logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        return self._stateless_copy(self._all_values(weights, moments))(_unwrapped(inputs), training=False)

    def _keras_gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs, labels: tf.Tensor, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            model = self._stateless_copy(self._all_values(weights, moments))
            logits = model(_unwrapped(inputs), training=True)
            total = tf.reduce_mean(loss.each(logits, labels)) + sum(model.losses)
        moved = [tf.convert_to_tensor(moment) for moment in moments_of(model)]
        return tf.convert_to_tensor(tape.gradient(total, weights)), joined(moved)


def _unwrapped(inputs: Inputs) -> tf.Tensor | list[tf.Tensor]:
    return inputs[0] if len(inputs) == 1 else list(inputs)
