"""One rule per Keras layer: its forward pass, and the factors of its per-patient gradients.

Sequences are [visits, patients, units] throughout, so that a visit is one contiguous block.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from privacy.clipping.factors import Factors, LayerInputs, narrowed, widened

layers = tf.keras.layers


class NoRule(Exception):
    """The model needs the slow path."""


class Signal(NamedTuple):
    values: tf.Tensor
    attended: tf.Tensor | None = None  # [visits, patients, 1], after a Masking layer


class Tap(NamedTuple):
    """Turns the loss's gradient at `output` into the factors of one variable."""

    output: tf.Tensor
    factors: Callable[[tf.Tensor], Factors]


@dataclasses.dataclass
class Pass:
    """One forward pass. Variables are looked up by `id`."""

    values: dict[int, tf.Tensor]
    dropout_draws: tf.Tensor | None  # [patients, units]; None outside training
    dropout_used: int = 0
    taps: dict[int, Tap] = dataclasses.field(default_factory=dict)
    updates: dict[int, tf.Tensor] = dataclasses.field(default_factory=dict)

    def read(self, variable: tf.Variable) -> tf.Tensor:
        return self.values[id(variable)]

    def tap_matrix(self, variable: tf.Variable, inputs: tf.Tensor, output: tf.Tensor) -> None:
        left = LayerInputs(inputs, variable.shape[1])
        self.tap(variable, Tap(output, lambda gradient: Factors(left, gradient)))

    def tap_vector(self, variable: tf.Variable, output: tf.Tensor, times: tf.Tensor | None = None) -> None:
        def factors(gradient: tf.Tensor) -> Factors:
            summed = over_visits(gradient if times is None else gradient * times)
            return Factors(None, narrowed(summed, variable.shape[0]))

        self.tap(variable, Tap(output, factors))

    def drop(self, values: tf.Tensor, rate: float, *, each_visit: bool = True) -> tf.Tensor:
        if self.dropout_draws is None or rate == 0:
            return values
        visits = values.shape[0] if values.shape.rank == 3 and each_visit else 1
        start, self.dropout_used = self.dropout_used, self.dropout_used + visits * values.shape[-1]
        draws = self.dropout_draws[:, start : self.dropout_used]
        kept = tf.cast(draws >= min(round(rate * 2**16), 2**16 - 1) - 2**15, tf.float32) * (1 / (1 - rate))
        if visits > 1:
            kept = tf.transpose(tf.reshape(kept, [-1, visits, values.shape[-1]]), [1, 0, 2])
        return self.with_gradient(values * kept, values, lambda above: above * kept)

    def with_gradient(
        self, result: tf.Tensor, source: tf.Tensor, backward: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """`result`, whose gradient reaches `source` by a quicker way than TensorFlow's own, in training.

        None of it reaches a weight, since the taps give those.
        """
        if self.dropout_draws is None:
            return result
        with record.stop_recording():
            result = tf.identity(result)
        record.record_operation("Shortcut", [result], [source], lambda above: [backward(above)])
        return result

    def tap(self, variable: tf.Variable, tap: Tap) -> None:
        _require(id(variable) not in self.taps)  # a shared layer
        self.taps[id(variable)] = tap


def over_visits(values: tf.Tensor) -> tf.Tensor:
    return values if values.shape.rank == 2 else tf.reduce_sum(values, 0)


Rule = Callable[..., Signal]
RULES: dict[type, Rule] = {}  # by exact type, since a subclass may compute anything


def rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


@rule(layers.Dense)
def _dense(run: Pass, layer: Any, inputs: Signal) -> Signal:
    output = _project(run, inputs.values, layer.kernel, layer.bias, layer.units)
    return Signal(_stock(layer.activation)(output), inputs.attended)


@rule(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.ELU)
def _activation(run: Pass, layer: Any, inputs: Signal) -> Signal:
    function = _stock(layer.activation) if isinstance(layer, layers.Activation) else layer.call
    return Signal(function(inputs.values), inputs.attended)


@rule(layers.Rescaling)
def _rescaling(run: Pass, layer: Any, inputs: Signal) -> Signal:
    scale, offset = np.float32(layer.scale), np.float32(layer.offset)
    _require(scale.ndim <= 1 and offset.ndim <= 1)
    return Signal(inputs.values * scale + offset, inputs.attended)


@rule(layers.Dropout)
def _dropout(run: Pass, layer: Any, inputs: Signal) -> Signal:
    _require(layer.noise_shape is None)
    return Signal(run.drop(inputs.values, layer.rate), inputs.attended)


@rule(layers.Masking)
def _masking(run: Pass, layer: Any, inputs: Signal) -> Signal:
    attended = tf.reduce_any(tf.not_equal(inputs.values, layer.mask_value), -1, keepdims=True)
    return Signal(tf.where(attended, inputs.values, 0.0), attended)


@rule(layers.Flatten)
def _flatten(run: Pass, layer: Any, inputs: Signal) -> Signal:
    if inputs.values.shape.rank == 2:
        return Signal(inputs.values)
    return Signal(tf.concat(tf.unstack(inputs.values), -1))


@rule(layers.Concatenate)
def _concatenate(run: Pass, layer: Any, *inputs: Signal) -> Signal:
    _require(layer.axis == -1 and len({id(each.attended) for each in inputs}) == 1)
    return Signal(tf.concat([each.values for each in inputs], -1), inputs[0].attended)


@rule(layers.Add)
def _add(run: Pass, layer: Any, *inputs: Signal) -> Signal:
    _require(len({(id(each.attended), each.values.shape.rank) for each in inputs}) == 1)
    return Signal(functools.reduce(tf.add, [each.values for each in inputs]), inputs[0].attended)


@rule(layers.LayerNormalization)
def _layer_norm(run: Pass, layer: Any, inputs: Signal) -> Signal:
    _require(list(layer.axis) == [inputs.values.shape.rank - 1])
    centred = inputs.values - tf.reduce_mean(inputs.values, -1, keepdims=True)
    length = tf.math.reduce_euclidean_norm(centred, -1, keepdims=True)
    scale = tf.math.rsqrt(tf.square(length) / centred.shape[-1] + layer.epsilon)
    standard = centred * scale

    def backward(above: tf.Tensor) -> tf.Tensor:
        """The closed form halves the passes over memory."""
        gamma = run.read(layer.gamma)
        mean, slope = (tf.matmul(each, gamma[:, None] / each.shape[-1]) for each in (above, above * standard))
        return (above * gamma - mean - standard * slope) * scale

    output = run.with_gradient(_rescale(run, layer, standard), inputs.values, backward)
    return Signal(_tap_rescaled(run, layer, standard, output), inputs.attended)


@rule(layers.BatchNormalization)
def _batch_norm(run: Pass, layer: Any, inputs: Signal) -> Signal:
    """Right for a batch's total gradient only: `Network` refuses to clip it."""
    _require(inputs.values.shape.rank == 2 and list(layer.axis) == [1] and not layer.renorm)
    mean, variance = run.read(layer.moving_mean), run.read(layer.moving_variance)
    if run.dropout_draws is not None and layer.trainable:
        mean, variance = tf.nn.moments(inputs.values, [0])
        for moving, seen in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            run.updates[id(moving)] = layer.momentum * run.read(moving) + (1 - layer.momentum) * seen
    standard = (inputs.values - mean) * tf.math.rsqrt(variance + layer.epsilon)
    return Signal(_tap_rescaled(run, layer, standard, _rescale(run, layer, standard)))


@rule(layers.LSTM)
def _lstm(run: Pass, layer: Any, inputs: Signal) -> Signal:
    unusual = (layer.stateful, layer.go_backwards, layer.return_state, layer.time_major)
    _require(not any(unusual) and layer.recurrent_dropout == 0 and inputs.values.shape[0] is not None)
    _require(not (layer.return_sequences and inputs.attended is not None))
    cell, squash, gate = layer.cell, _stock(layer.activation), _stock(layer.recurrent_activation)
    dropped = run.drop(inputs.values, layer.dropout, each_visit=False)
    # Rows whose length is a large power of two evict each other from the cache, so those get spare columns.
    widths = [layer.units] * 4 + ([16] if layer.units % 128 == 0 else [])
    from_inputs = _project(run, dropped, cell.kernel, cell.bias, sum(widths))
    recurrent_kernel = widened(run.read(cell.recurrent_kernel), sum(widths))

    hidden = memory = tf.zeros([tf.shape(dropped)[1], layer.units])
    history = [hidden]
    for visit, gates in enumerate(tf.unstack(from_inputs)):
        if visit > 0:
            gates += tf.matmul(hidden, recurrent_kernel)
        admit, keep, candidate, reveal, *_ = tf.split(gates, widths, 1)
        memory_now = gate(keep) * memory + gate(admit) * squash(candidate)
        hidden_now = gate(reveal) * squash(memory_now)
        if inputs.attended is not None:
            attended = inputs.attended[visit, :, 0]
            memory_now = tf.compat.v1.where(attended, memory_now, memory)
            hidden_now = tf.compat.v1.where(attended, hidden_now, hidden)
        hidden, memory = hidden_now, memory_now
        history.append(hidden)

    # Both kernels add into the same gates, so they share one output gradient.
    run.tap_matrix(cell.recurrent_kernel, tf.stack(history[:-1]), from_inputs)
    return Signal(tf.stack(history[1:]) if layer.return_sequences else hidden)


def forward(run: Pass, model: tf.keras.Model, inputs: Iterable[Signal]) -> Signal:
    """Runs a functional or sequential model by the rules."""
    _require(bool(model.inputs) and len(model.outputs) == 1)
    known = {id(tensor): signal for tensor, signal in zip(model.inputs, inputs, strict=True)}

    def evaluate(tensor: Any) -> Signal:
        if id(tensor) not in known:
            layer, index, _ = tensor._keras_history
            node = layer.inbound_nodes[index]
            _require(not node.call_kwargs and len(node.call_args) == 1)
            known[id(tensor)] = _apply(run, layer, [evaluate(source) for source in node.keras_inputs])
        return known[id(tensor)]

    return evaluate(model.outputs[0])


def _apply(run: Pass, layer: Any, inputs: list[Signal]) -> Signal:
    if type(layer).__name__ in ("Functional", "Sequential"):
        return forward(run, layer, inputs)
    _require(type(layer) in RULES and layer.activity_regularizer is None)
    _require(layer.compute_dtype == "float32" and all(each.values.shape.rank in (2, 3) for each in inputs))
    return RULES[type(layer)](run, layer, *inputs)


def _project(
    run: Pass, inputs: tf.Tensor, kernel: tf.Variable, bias: tf.Variable | None, width: int
) -> tf.Tensor:
    output = tf.matmul(tf.reshape(inputs, [-1, inputs.shape[-1]]), widened(run.read(kernel), width))
    if bias is not None:
        output = tf.nn.bias_add(output, widened(run.read(bias), width))
    if inputs.shape.rank == 3:
        _require(inputs.shape[0] is not None)
        output = tf.reshape(output, [inputs.shape[0], -1, width])
    run.tap_matrix(kernel, inputs, output)
    if bias is not None:
        run.tap_vector(bias, output)
    return output


def _rescale(run: Pass, layer: Any, standard: tf.Tensor) -> tf.Tensor:
    _require(layer.scale and layer.center)
    return tf.nn.bias_add(standard * run.read(layer.gamma), run.read(layer.beta))


def _tap_rescaled(run: Pass, layer: Any, standard: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    run.tap_vector(layer.gamma, output, times=standard)
    run.tap_vector(layer.beta, output)
    return output


def _stock(activation: Any) -> Any:
    """A researcher's own function might mix patients, so it takes the slow path."""
    _require(getattr(tf.keras.activations, getattr(activation, "__name__", ""), None) is activation)
    return activation


def _require(condition: bool) -> None:
    if not condition:
        raise NoRule
