import numpy as np
import pytest
import tensorflow as tf

from privacy.shared_mask import SharedMask

SHAPES = [(3, 20), (20,), (20, 2), ()]
VECTOR = np.arange(1, 122, dtype=np.float32)


def kept(mask, round):
    return np.array(mask.unpack(mask.pack(VECTOR, tf.constant(round)), tf.constant(round)))


def test_packing_keeps_exactly_the_units_that_the_clip_saw():
    mask = SharedMask(SHAPES, 0.25)
    units = zip(mask.units(tf.constant(3)), SHAPES, strict=True)
    flat = np.concatenate([np.broadcast_to(each, shape or (1,)).ravel() for each, shape in units])
    np.testing.assert_array_equal(kept(mask, 3), VECTOR * flat)
    assert mask.size == flat.sum() == 3 * 5 + 5 + 20 * 1 + 1


def test_sites_agree_on_a_rounds_mask_and_every_weight_gets_its_turn():
    rounds = [kept(SharedMask(SHAPES, 0.25), round) for round in range(40)]
    np.testing.assert_array_equal(rounds[7], kept(SharedMask(SHAPES, 0.25), 7))
    np.testing.assert_array_equal(np.max(rounds, 0), VECTOR)


@pytest.mark.parametrize("fraction", [None, 1.0])
def test_a_full_mask_changes_nothing(fraction):
    np.testing.assert_array_equal(kept(SharedMask(SHAPES, fraction), 0), VECTOR)
