"""The fast path: one forward and one backward pass for a whole batch."""

from collections.abc import Callable

import tensorflow as tf

from privacy.clipping import rules
from privacy.clipping.factors import Factors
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


class FactoredNetwork(Network):
    """Raises `rules.NoRule` unless every layer has a rule."""

    def __init__(self, build: Callable[[], tf.keras.Model]) -> None:
        super().__init__(build)
        if self.model.losses:
            raise rules.NoRule
        with tf.Graph().as_default():
            unknown = tf.compat.v1.placeholder
            inputs = tuple(unknown(spec.dtype, spec.shape) for spec in self.input_specs)
            weights, draws = unknown(tf.float32, [self.size]), unknown(tf.int16, [None, None])
            _, run = self._forward(weights, self.initial_moments, inputs, draws)
        if any(id(variable) not in run.taps for variable in self.model.trainable_weights):
            raise rules.NoRule
        self.dropout_units = run.dropout_used

    def logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        return self._forward(weights, moments, inputs, None)[0]

    def gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        factors, run = self._factors(weights, moments, batch, loss, tf.reduce_mean)
        moved = [run.updates.get(id(moment), run.read(moment)) for moment in moments_of(self.model)]
        return tf.concat([each.total() for each in factors], 0), joined(moved)

    def _clipped_sum(
        self, weights: tf.Tensor, batch: Batch, loss: Loss, clip: tf.Tensor, masks: UnitMasks
    ) -> ClippedSum:
        factors, _ = self._factors(weights, self.initial_moments, batch, loss, tf.reduce_sum)
        if masks is not None:
            factors = [
                Factors(left, right * mask) for (left, right), mask in zip(factors, masks, strict=True)
            ]
        scales, unclipped = clip_scales(tf.add_n([each.squared_norms() for each in factors]), clip)

        def total(factors: list[Factors]) -> tf.Tensor:
            return tf.concat([each.total(scales) for each in factors], 0)

        # A scale of zero does not remove a NaN, so a batch that has one takes an extra pass.
        finite = scales > 0
        gradient = tf.cond(
            tf.reduce_all(finite), lambda: total(factors), lambda: total([f.only(finite) for f in factors])
        )
        return ClippedSum(gradient, unclipped)

    def _forward(
        self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs, dropout_draws: tf.Tensor | None
    ) -> tuple[tf.Tensor, rules.Pass]:
        values = dict(zip(map(id, self.model.weights), self._all_values(weights, moments), strict=True))
        run = rules.Pass(values, dropout_draws)
        visit_major = [tf.transpose(each, [1, 0, 2]) if each.shape.rank == 3 else each for each in inputs]
        return rules.forward(run, self.model, map(rules.Signal, visit_major)).values, run

    def _factors(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss, reduce: Callable
    ) -> tuple[list[Factors], rules.Pass]:
        weights = tf.convert_to_tensor(weights)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            logits, run = self._forward(weights, moments, batch.inputs, batch.dropout_draws)
            total = reduce(loss.each(logits, batch.labels))
        taps = [run.taps[id(variable)] for variable in self.model.trainable_weights]
        gradients = tape.gradient(total, [tap.output for tap in taps])
        return [tap.factors(gradient) for tap, gradient in zip(taps, gradients, strict=True)], run
