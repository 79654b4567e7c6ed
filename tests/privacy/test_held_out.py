import numpy as np
import pytest

from privacy import accounting
from privacy.held_out import HeldOutQuery, releases


@pytest.mark.parametrize("scores", [[0.2, 0.3, 0.5], [1, 0, 0], [np.nan] * 3, [np.inf, -np.inf, 7]])
def test_one_patient_moves_the_counts_by_one_whatever_the_model_says(scores):
    query, random = HeldOutQuery(3), np.random.default_rng(0)
    labels, probabilities = random.integers(3, size=20), np.vstack([scores, random.dirichlet([1] * 3, 19)])
    moved = query.total(labels, probabilities) - query.total(labels[1:], probabilities[1:])
    assert moved.shape == (query.size,) and np.linalg.norm(moved) == pytest.approx(1)


def test_counts_are_read_back():
    query = HeldOutQuery(2)
    counts = query.read(query.total(np.array([0, 0, 1]), np.array([[1, 0], [0, 1], [0, 1.0]])))
    assert np.allclose(counts.confusion, [[1, 1], [0, 1]])
    assert np.allclose(counts.members[:, [0, -1]], [[1, 1], [0, 1]])
    assert np.allclose(counts.others[:, [0, -1]], [[1, 0], [1, 1]])


def test_a_site_without_held_out_patients_has_zeros():
    assert not HeldOutQuery(2).total(np.zeros(0, int), np.zeros((0, 2))).any()


@pytest.mark.parametrize("count", [1, 5])
def test_the_releases_together_spend_the_budget(count):
    assert accounting.epsilon([releases("test", count, 2.0, 1e-5)], 1e-5) == pytest.approx(2, rel=2e-3)
