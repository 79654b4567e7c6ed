"""The slow path, for any Keras model: one patient at a time, so that no layer can mix them."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.context import anonymous_name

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
        self._traced_logits = self._stateless(self._keras_logits, self.input_specs)
        self._traced_gradient = self._stateless(
            self._keras_gradient, self.input_specs, tf.TensorSpec([None], tf.int32), Loss(vector, vector)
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

    def _stateless(self, function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
        """`function` of the model's variables, as a function of the weights and the moments.

        Each call gets new variables in their place, so that no layer can carry anything over to the next.
        """
        traced = tf.function(function).get_concrete_function(*specs)
        initial = {id(variable): variable.numpy() for variable in traced.variables}

        def on_new_variables(weights: tf.Tensor, moments: tf.Tensor, *arguments: Any) -> Any:
            given = zip(map(id, self.model.weights), self._all_values(weights, moments), strict=True)
            values = initial | dict(given)
            new = {id(old.handle): _new_variable(values[id(old)]) for old in traced.variables}
            captured = [new.get(id(each), each) for each in traced.captured_inputs]
            return traced._call_flat(tf.nest.flatten(arguments), captured)

        vectors = tf.TensorSpec([self.size]), tf.TensorSpec(self.initial_moments.shape)
        return tf.function(on_new_variables, autograph=False).get_concrete_function(*vectors, *specs)

    def _keras_logits(self, inputs: Inputs) -> tf.Tensor:
        return self.model(_unwrapped(inputs), training=False)

    def _keras_gradient(self, inputs: Inputs, labels: tf.Tensor, loss: Loss) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            logits = self.model(_unwrapped(inputs), training=True)
            total = tf.reduce_mean(loss.each(logits, labels)) + sum(self.model.losses)
        gradients = tape.gradient(total, self.model.trainable_weights, unconnected_gradients="zero")
        return joined(gradients), joined(moments_of(self.model))


def _new_variable(value: tf.Tensor) -> tf.Tensor:
    """An anonymous handle makes a new variable each time that it runs."""
    value = tf.convert_to_tensor(value)
    handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=anonymous_name())
    tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return handle


def _unwrapped(inputs: Inputs) -> tf.Tensor | list[tf.Tensor]:
    return inputs[0] if len(inputs) == 1 else list(inputs)
