"""The fast path: one forward and one backward pass for a whole batch."""

from collections.abc import Callable

import tensorflow as tf

from privacy.clipping import rules
from privacy.clipping.chunks import Count, size_for
from privacy.clipping.clip import SMALLEST_CLIP, Loss, Switch, clip_scales, largest_norms, other_extremes
from privacy.clipping.factors import Factors, by_patient, scaled_sum
from privacy.clipping.network import Batch, ClipChunk, Inputs, Network, UnitMasks, Values, joined, moments_of

# From gradients at the logits to the factors of each trainable variable.
Backward = Callable[[tf.Tensor], list[Factors]]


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
            _, run = self._forward(self._values_at(weights, self.initial_moments), inputs, draws)
        if any(id(variable) not in run.taps for variable in self.model.trainable_weights):
            raise rules.NoRule
        self.dropout_units = run.dropout_used

    def logits(self, weights: tf.Tensor, moments: tf.Tensor, inputs: Inputs) -> tf.Tensor:
        return self._forward(self._values_at(weights, moments), inputs, None)[0]

    def gradient(
        self, weights: tf.Tensor, moments: tf.Tensor, batch: Batch, loss: Loss
    ) -> tuple[tf.Tensor, tf.Tensor]:
        logits, backward, run = self._recorded(self._values_at(weights, moments), batch)
        factors = backward(_at_logits(loss, logits, batch.labels) / tf.cast(tf.shape(logits)[0], tf.float32))
        moved = [run.updates.get(id(moment), run.read(moment)) for moment in moments_of(self.model)]
        return tf.concat([each.total() for each in factors], 0), joined(moved)

    def patient_results(self, weights: tf.Tensor, chunk: Batch, loss: Loss) -> list[tf.Tensor]:
        """All that is computed for single patients, under both clips and outside training: a row for each."""
        values = self._values_at(weights, self.initial_moments)
        results = [self._forward(values, chunk.inputs, None)[0]]
        for label_free in (False, True):
            factors, scales, _ = self._each_patient(values, chunk, loss, SMALLEST_CLIP, None, label_free)
            results += [scales, *(by_patient(each.right) for each in factors)]
        return results

    def _chunk_size(self, expected: Count | None) -> Count:
        visits = max((spec.shape[1] or 1) if spec.shape.rank == 3 else 1 for spec in self.input_specs)
        return size_for(expected, work=self.size * visits)

    def _clipper(
        self, weights: tf.Tensor, loss: Loss, clip: tf.Tensor, masks: UnitMasks, label_free: Switch
    ) -> ClipChunk:
        values = self._values_at(weights, self.initial_moments)

        def clip_chunk(chunk: Batch, is_real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            factors, scales, within = self._each_patient(values, chunk, loss, clip, masks, label_free)
            return scaled_sum(factors, scales * tf.cast(is_real, tf.float32)), within

        return clip_chunk

    def _each_patient(
        self, values: Values, chunk: Batch, loss: Loss, clip: tf.Tensor, masks: UnitMasks, label_free: Switch
    ) -> tuple[list[Factors], tf.Tensor, tf.Tensor]:
        """Their factors, what to multiply those by, and whether they are within the clip."""
        logits, backward, _ = self._recorded(values, chunk, masks)
        real, extremes = _at_logits(loss, logits, chunk.labels), loss.extremes(logits)
        if label_free is False:
            factors = backward(real)
            return factors, *clip_scales(_norms(factors), clip)
        if extremes.shape[0] != 2 and logits.shape[-1] > 1:
            factors = backward(real)
            others = other_extremes(extremes, chunk.labels)
            norms = largest_norms(_norms(factors), others, lambda each: _norms(backward(each)), label_free)
            return factors, *clip_scales(norms, clip)
        # Every label gives a multiple of one gradient, so one pass is enough.
        direction, reach = _line_through(extremes)
        factors, length = backward(direction), tf.reduce_sum(real * direction, 1)
        longest = tf.maximum(tf.abs(length), reach * tf.cast(label_free, tf.float32))
        scales, within = clip_scales(longest * _norms(factors), clip)
        return factors, tf.math.multiply_no_nan(length, scales), within

    def _forward(
        self, values: Values, inputs: Inputs, dropout_draws: tf.Tensor | None
    ) -> tuple[tf.Tensor, rules.Pass]:
        run = rules.Pass(values, dropout_draws)
        visit_major = [tf.transpose(each, [1, 0, 2]) if each.shape.rank == 3 else each for each in inputs]
        return rules.forward(run, self.model, map(rules.Signal, visit_major)).values, run

    def _recorded(
        self, values: Values, batch: Batch, masks: UnitMasks = None
    ) -> tuple[tf.Tensor, Backward, rules.Pass]:
        """One forward pass, with one dropout mask, from which any number of backward passes can start."""
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([*batch.inputs, *(values[id(variable)] for variable in self.model.trainable_weights)])
            logits, run = self._forward(values, batch.inputs, batch.dropout_draws)
        taps = [run.taps[id(variable)] for variable in self.model.trainable_weights]

        def backward(at_logits: tf.Tensor) -> list[Factors]:
            gradients = tape.gradient(logits, [tap.output for tap in taps], at_logits)
            factors = [tap.factors(gradient) for tap, gradient in zip(taps, gradients, strict=True)]
            if masks is None:
                return factors
            return [each.masked(mask) for each, mask in zip(factors, masks, strict=True)]

        return logits, backward, run


def _at_logits(loss: Loss, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        tape.watch(logits)
        each = loss.each(logits, labels)
    return tape.gradient(each, logits)


def _line_through(extremes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each patient, the unit vector along the longest of their extremes, and that one's length."""
    lengths = tf.math.reduce_euclidean_norm(extremes, 2, keepdims=True)
    longest, reach = extremes[0], lengths[0]
    for extreme, length in zip(tf.unstack(extremes)[1:], tf.unstack(lengths)[1:], strict=True):
        longest, reach = tf.where(length > reach, extreme, longest), tf.maximum(length, reach)
    return tf.math.divide_no_nan(longest, reach), reach[:, 0]


def _norms(factors: list[Factors]) -> tf.Tensor:
    return tf.sqrt(tf.add_n([each.squared_norms() for each in factors]))
