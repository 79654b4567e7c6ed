"""The slow path, for any Keras model: one patient at a time, so that no layer can mix them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.context import anonymous_name

from privacy.clipping.chunks import Count
from privacy.clipping.clip import Loss, Switch, clip_scales, largest_norms, other_extremes
from privacy.clipping.network import Batch, ClipChunk, Inputs, Network, UnitMasks, joined, moments_of


class LoopedNetwork(Network):
    """Keras draws the dropout here. The runtime removes its seeds."""

    def __init__(self, build: Callable[[], tf.keras.Model]) -> None:
        super().__init__(build)
        self._traced: dict[str, Callable[..., Any]] = {}

    def logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        return self._call(self._keras_logits, weights, moments, tuple(inputs))

    def gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return self._call(self._keras_gradient, weights, moments, tuple(batch.inputs), batch.labels, loss)

    def _chunk_size(self, expected: Count | None) -> Count:
        return 1

    def _clipper(
        self, weights: tf.Tensor, loss: Loss, clip: tf.Tensor, masks: UnitMasks, label_free: Switch
    ) -> ClipChunk:
        mask = joined(list(map(tf.broadcast_to, masks or [1.0] * len(self.shapes), self.shapes)))

        def clip_patient(alone: Batch, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            arguments = tuple(alone.inputs), alone.labels, loss, mask, label_free
            gradient, norm = self._call(
                self._keras_gradient_and_norm, weights, self.initial_moments, *arguments
            )
            scale, within = clip_scales(norm, clip)
            return tf.math.multiply_no_nan(gradient, scale), within

        return clip_patient

    def _call(
        self, method: Callable[..., Any], weights: tf.Tensor, moments: tf.Tensor, *arguments: Any
    ) -> Any:
        weights, moments, arguments = tf.nest.map_structure(
            tf.convert_to_tensor, (weights, moments, arguments)
        )
        specs = tf.nest.map_structure(lambda each: tf.TensorSpec(each.shape, each.dtype), arguments)
        key = f"{method.__name__}{specs}"
        if key not in self._traced:
            # Keras behaves differently inside TFF's graphs, and a new thread is outside them.
            with ThreadPoolExecutor(1) as outside:
                self._traced[key] = outside.submit(self._stateless, method, *specs).result()
        return self._traced[key](weights, moments, *arguments)

    def _stateless(self, function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
        """`function` of the model's variables, as a function of the weights and the moments.

        Each call gets new variables in their place, so that no layer can carry anything over to the next.
        """
        traced = tf.function(function).get_concrete_function(*specs)
        initial = {id(variable): variable.numpy() for variable in traced.variables}

        def on_new_variables(weights: tf.Tensor, moments: tf.Tensor, *arguments: Any) -> Any:
            values = initial | self._values_at(weights, moments)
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
        return self._flat_gradient(tape, total), joined(moments_of(self.model))

    def _keras_gradient_and_norm(
        self, inputs: Inputs, labels: tf.Tensor, loss: Loss, mask: tf.Tensor, label_free: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Of one patient. All labels share one forward pass, and so one dropout mask."""
        with tf.GradientTape(persistent=True) as tape:
            logits = self.model(_unwrapped(inputs), training=True)
            penalty = tf.add_n([tf.zeros([]), *self.model.losses])
            total = tf.reduce_sum(loss.each(logits, labels)) + penalty

        def norm(gradient: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.norm(tf.cast(gradient, tf.float64)), tf.float32)

        def norm_under(extreme: tf.Tensor) -> tf.Tensor:
            return norm(self._flat_gradient(tape, [logits, penalty], [extreme, tf.ones([])]) * mask)

        gradient = self._flat_gradient(tape, total) * mask
        extremes = other_extremes(loss.extremes(logits), labels)
        if self.model.losses:  # the penalty's gradient is there under a label that leaves no other
            extremes = tf.pad(extremes, [[0, 1], [0, 0], [0, 0]])
        return gradient, largest_norms(norm(gradient), extremes, norm_under, label_free)

    def _flat_gradient(self, tape: tf.GradientTape, outputs: Any, at_outputs: Any = None) -> tf.Tensor:
        return joined(tape.gradient(outputs, self.model.trainable_weights, at_outputs, "zero"))


def _new_variable(value: tf.Tensor) -> tf.Tensor:
    """An anonymous handle makes a new variable each time that it runs."""
    value = tf.convert_to_tensor(value)
    handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=anonymous_name())
    tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return handle


def _unwrapped(inputs: Inputs) -> tf.Tensor | list[tf.Tensor]:
    return inputs[0] if len(inputs) == 1 else list(inputs)
