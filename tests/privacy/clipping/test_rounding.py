"""No patient changes how another is rounded, and rounding adds nothing to a patient."""

import numpy as np
import pytest
import tensorflow as tf

from privacy import PrivacyError
from privacy.clipping import Batch, FactoredNetwork, LoopedNetwork, chunks, guards, network_for, rules
from privacy.clipping.factors import Factors, LayerInputs, scaled_sum
from tests.privacy.clipping.networks import (
    LABELS,
    LOSS,
    builder,
    example,
    layers,
    network_of,
    rows_of,
    traced,
)
from tff_health.audit.rounding import largest_influence
from tff_health.models.layers import Ramps
from tff_health.models.trained import TrainedModel, compiled_logits
from tff_health.outcomes import Classes, Link
from tff_health.outcomes.classes import CrossEntropy
from tff_health.runtime.graph_function import compiled


@pytest.mark.parametrize(
    ("name", "classes"), [("tanh", 2), ("curves", 4), ("layer norm", 3), ("each visit", 4), ("custom", 4)]
)
def test_no_hostile_weights_let_a_patient_move_the_sum_by_more_than_a_clip(name, classes):
    loss = CrossEntropy(np.ones(classes, "f"), np.zeros(classes, "f"))
    found = largest_influence(
        network_of(name, classes), loss, LABELS % classes, 2 if name == "custom" else 16
    )
    assert 0.9 < found < 1 + 1e-4


@pytest.mark.parametrize("name", ["layer norm", "curves", "mixing layer"])
def test_a_prediction_is_the_same_among_any_other_patients(name):
    network, random = network_of(name), np.random.default_rng(0)
    weights, inputs = example(network)[0], Batch.made_up(network, LABELS, 400, random).inputs
    logits, link = compiled_logits(network), Link("softmax", np.float32([1, 2, 1]), LOSS.offset)
    model = TrainedModel(
        network=network,
        weights=weights,
        moments=network.initial_moments,
        loss=LOSS,
        link=link,
        logits=logits,
        outcome=Classes(("a", "b", "c")),
        encoding=None,
        labels=None,
    )
    everyone = model.predict(inputs)
    np.testing.assert_allclose(everyone[399:], model.to_keras()(rows_of(inputs, [399])), atol=1e-5)
    for count in (0, 1, 7, 15, 100):
        rows = random.permutation(400)[:count]
        np.testing.assert_array_equal(model.predict([each[rows] for each in inputs]), everyone[rows])


def test_cancelling_visits_cannot_add_more_than_their_norm_or_shake_the_others():
    random = np.random.default_rng(0)
    for remainder in np.logspace(-9, 0, 19):
        left = np.tile(random.normal(size=(1, 48, 40)), (12, 1, 1))
        right = (-1) ** np.arange(12)[:, None, None] * random.normal(size=(48, 500))
        right += remainder * random.normal(size=right.shape)
        factors = Factors(LayerInputs(tf.constant(left, "float32"), 500), tf.constant(right, "float32"))
        scales = tf.math.rsqrt(factors.squared_norms())
        everyone, others = (scaled_sum([factors], scales * (np.arange(48) >= first)) for first in (0, 1))
        assert np.linalg.norm(np.float64(everyone - others)) < 1 + 1e-5


def test_a_large_total_does_not_round_many_small_chunks_up():
    network = network_of("dense")
    weights, batch = example(network)
    clipped_sum = traced(lambda batch: network.clipped_sum(weights, batch, LOSS, 1e-3, expected=1).gradient)
    one, many = (np.float64(clipped_sum(rows_of(batch, [0] * 48 * count))) for count in (1, 600))
    assert np.linalg.norm(many - 600 * one) < 48 * 600 * 2.0**-24


def test_no_operation_depends_on_the_values():
    """The only branches are the loops over chunks and over extreme labels."""
    network = network_of("layer norm")
    weights, batch = example(network)
    function = traced(lambda batch: network.clipped_sum(weights, batch, LOSS, 1.0, None, True))
    graph = function.get_concrete_function(batch).graph.as_graph_def()
    kinds = [
        node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes
    ]
    branches = {"If", "StatelessIf", "Case", "StatelessCase", "Switch", "Where", "While", "StatelessWhile"}
    assert [kind.removeprefix("Stateless") for kind in kinds if kind in branches] == ["While", "While"]


def test_a_chunk_in_which_nobody_is_finite_adds_zeros():
    network = network_of("dense")
    weights, batch = example(network)
    total = network.clipped_sum(weights * np.nan, batch, LOSS, 1.0)
    assert not np.any(total.gradient)
    assert total.unclipped == -3


@pytest.mark.parametrize("expected", [0, 1, 32, 500, 563, 564, 10**6, -5, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("work", [0, 10**3, 10**6, 10**12])
def test_any_expected_sample_gives_a_size_that_was_checked(expected, work):
    assert chunks.size_for(expected, work) in chunks.SIZES
    assert int(chunks.size_for(tf.constant(expected), work)) in chunks.SIZES


def test_a_heavy_model_takes_short_chunks_and_a_large_sample_pads_little():
    assert chunks.size_for(380, work=12 * 10**5) < 192 < chunks.size_for(380, work=10**4)
    for expected in range(5000, 9000, 111):
        size = chunks.size_for(expected, work=10**5)
        assert -(-expected // size) * size < 1.12 * expected


def test_steps_over_visits_take_the_slow_path():
    """Their rule would pick a patient where it means to pick an input."""
    network = network_for(builder(lambda s, v: layers.Flatten()(Ramps([0], 2)(layers.Dense(1)(v))), visits=1))
    assert type(network) is LoopedNetwork


@pytest.mark.parametrize("name", ["layer norm", "curves", "gates", "wide lstm"])
def test_the_runtimes_kernels_round_every_place_alike(name):
    guards.require_even_rounding(network_of(name), LOSS, LABELS, compiled)


def test_a_machine_passes_the_check_unless_a_rows_place_changes_its_last_bit(monkeypatch):
    network = FactoredNetwork(builder(lambda s, v: layers.Activation("tanh")(layers.Dense(5)(s))))
    guards.require_even_rounding(network, LOSS, LABELS, compiled)

    def uneven(run, layer, inputs):
        is_leftover = tf.cast(tf.range(tf.shape(inputs.values)[0]) >= 570, tf.float32)
        return rules.Signal(tf.tanh(inputs.values) * (1 + 2**-23 * is_leftover[:, None]))

    monkeypatch.setitem(rules.RULES, layers.Activation, uneven)
    with pytest.raises(PrivacyError, match="place in a batch"):
        guards.require_even_rounding(network, LOSS, LABELS, compiled)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        *[({"weights": np.float32([0, value])}, "weights") for value in (-1e12, np.nan)],
        *[({"clip": value}, "clip") for value in (0, -1, 1e-7, 1e7, np.nan)],
        ({"loss": LOSS._replace(offset=np.float32([0, 0, np.inf]))}, "loss"),
    ],
)
def test_values_outside_the_public_bounds_are_refused(change, named):
    fine = {"weights": np.float32([-1e4, 1e-20]), "clip": np.float32(1e-6), "loss": LOSS}
    guards.require_bounded(**fine)
    with pytest.raises(PrivacyError, match=named):
        guards.require_bounded(**fine | change)
