"""The label-free clip, against plain Keras run on one patient and one label at a time."""

from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from privacy.clipping import Batch, network_for
from privacy.shared_mask import SharedMask
from tests.privacy.clipping.networks import (
    LABELS,
    builder,
    example,
    flat,
    layers,
    network_of,
    rows_of,
    traced,
)
from tff_health.outcomes.classes import CrossEntropy


class Squared(NamedTuple):
    """Of labels between -1 and 2."""

    weights: Any

    def each(self, logits, labels):
        return self.weights * tf.square(logits[:, 0] - labels) / 2

    def extremes(self, logits):
        return self.weights * tf.stack([logits + 1, logits - 2])


class Understated(CrossEntropy):
    def extremes(self, logits):
        return 0.01 * super().extremes(logits)


def cross_entropy(classes, kind=CrossEntropy):
    return kind(np.float32([1, 5.4, 0.5][:classes]), np.float32([0.3, 0, -1][:classes]))


def task_with(outputs):
    """A loss, the patients' labels, and the most extreme ones."""
    if outputs == 1:
        return Squared(np.float32(2)), np.float32([0.3, -1, 2, 1, 0, 1.5]), np.float32([-1, 2])
    return cross_entropy(outputs), LABELS % outputs, np.arange(outputs, dtype=np.int32)


def gradients_under(labels, model, batch, loss):
    gradients = []
    for row, label in enumerate(labels):
        with tf.GradientTape() as tape:
            total = loss.each(model(list(rows_of(batch, [row]).inputs)), label[None]) + sum(model.losses)
        gradients.append(flat(tape.gradient(total, model.trainable_weights)))
    return np.array(gradients)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        *[("layer norm", outputs) for outputs in (1, 2, 3)],
        *[("curves", outputs) for outputs in (2, 3)],
        ("each visit", 3),
        ("wide lstm", 3),
        ("custom", 1),
        ("regularised", 2),
        ("conv1d", 3),
    ],
)
def test_each_gradient_is_divided_by_its_largest_norm_under_any_label(name, outputs):
    network, (loss, labels, extremes) = network_of(name, outputs), task_with(outputs)
    weights, batch = example(network)
    batch, model = batch._replace(labels=labels), network.to_keras(weights, network.initial_moments)
    mask = SharedMask(network.shapes, 0.6)
    kept = mask.unpack(tf.ones(mask.size), 1).numpy()
    real = gradients_under(labels, model, batch, loss) * kept
    others = [gradients_under(np.full(6, label), model, batch, loss) * kept for label in extremes]

    @traced
    def clipped_sum(clip, label_free):
        return network.clipped_sum(weights, batch, loss, clip, mask.units(1), label_free)

    for label_free, possible in ((True, others), (False, [real])):
        bounds = np.linalg.norm(possible, axis=2).max(0)
        clip = np.sort(bounds)[1:3].mean()
        total = clipped_sum(tf.constant(clip), tf.constant(label_free))
        np.testing.assert_allclose(total.gradient, (1 / np.maximum(bounds, clip)) @ real, atol=1e-4)
        assert total.unclipped == (2 - 4) / 2


@pytest.mark.parametrize(("name", "classes"), [("dense", 2), ("dense", 3), ("custom", 3)])
def test_at_the_true_risks_the_expected_step_is_zero_only_without_the_label(name, classes):
    network, loss = network_of(name, classes), cross_entropy(classes)
    weights, batch = example(network)
    alone = rows_of(batch, [0])
    odds = (
        np.exp(network.logits(weights, network.initial_moments, alone.inputs)[0] + loss.offset) / loss.weights
    )

    def expected_step(label_free):
        batches = (alone._replace(labels=np.int32([label])) for label in range(classes))
        steps = [
            network.clipped_sum(weights, each, loss, 0.01, None, label_free).gradient for each in batches
        ]
        return np.linalg.norm(odds / odds.sum() @ np.array(steps))

    assert expected_step(True) < 1e-5
    assert expected_step(False) > 0.05


@pytest.mark.parametrize(("name", "classes"), [("dense", 2), ("dense", 3), ("custom", 3)])
def test_a_loss_that_understates_its_extremes_is_still_clipped(name, classes):
    network = network_of(name, classes)
    weights, batch = example(network)
    loss = cross_entropy(classes, Understated)
    total = network.clipped_sum(weights, rows_of(batch, [1]), loss, 1e-3, None, True)
    assert np.linalg.norm(total.gradient) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("label", [np.nan, np.inf, 3e38, -1e15])
def test_a_label_outside_its_range_adds_at_most_the_clip_and_spoils_nobody_else(label):
    network, (loss, labels, _) = network_of("layer norm", 1), task_with(1)
    weights, batch = example(network)
    batch = batch._replace(labels=np.float32([label, *labels[1:]]))
    with_them, without = (
        network.clipped_sum(weights, rows_of(batch, slice(first, 6)), loss, 1.0, None, True)
        for first in (0, 1)
    )
    assert np.any(without.gradient)
    assert np.linalg.norm(with_them.gradient - without.gradient) <= 1 + 1e-5


@pytest.mark.parametrize("slow", [False, True])
def test_all_labels_see_one_dropout_mask(slow):
    """With no input, only the bias has a gradient, and a mask that drops every logit leaves none."""

    def body(static, visits):
        return layers.Lambda(lambda each: each)(static) if slow else static

    def build():
        model = builder(body)()
        return tf.keras.Model(model.inputs, layers.Dropout(0.5)(model.output))

    network, loss = network_for(build), CrossEntropy(np.ones(3, "f"), np.zeros(3, "f"))
    clipped_sum = traced(lambda batch: network.clipped_sum(tf.zeros(15), batch, loss, 1e-3, None, True))
    random, residuals = np.random.default_rng(0), 1 / 3 - np.eye(3)
    for _ in range(20):
        draws = random.integers(-(2**15), 2**15, (1, network.dropout_units), np.int16)
        inputs = np.zeros((1, 4), "f"), np.zeros((1, 12, 3), "f")
        step = clipped_sum(Batch(inputs, np.int32([0]), draws)).gradient.numpy()[-3:]
        masked = residuals * (step != 0)
        np.testing.assert_allclose(step * np.linalg.norm(masked, axis=1).max(), masked[0], atol=1e-5)
