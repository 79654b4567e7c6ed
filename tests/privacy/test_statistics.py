import numpy as np
import pytest
from scipy import stats

from privacy.party import Party
from privacy.statistics import Moments, Noised, Part, Query, clipped_sum, histogram, moments, noised


def test_without_noise_the_moments_are_numpys():
    random = np.random.default_rng(0)
    values = np.where(random.random(200) < 0.2, np.nan, random.uniform(-1, 1, 200))
    [total] = moments(values[:, None, None], np.ones((200, 1)))
    read = Moments.read(Noised(total, 0), present=200 - total[0], present_noise=0)
    np.testing.assert_allclose([read.mean, read.variance], [np.nanmean(values), np.nanvar(values)])


def test_the_noise_is_gaussian():
    noise = noised(np.zeros(15000), 3.0, Party(2, "seed"))
    assert stats.kstest(noise, stats.norm(0, 3).cdf).pvalue > 0.001


def test_noised_values_lie_on_a_grid_that_does_not_depend_on_the_data():
    steps = noised(np.random.default_rng(0).random(100), 1.0, Party(2)) * 2**12
    np.testing.assert_array_equal(steps, np.rint(steps))


def test_one_patient_moves_each_part_by_at_most_one():
    random, edges = np.random.default_rng(0), np.array([-1, 0, 0.5, np.inf])
    for visits in random.integers(1, 5, 300):
        values = random.choice([np.nan, np.inf, -np.inf, 1e38, 0, 1, -1, 0.7, -0.3], (1, visits))
        weights = random.dirichlet(np.ones(visits), 1)
        parts = clipped_sum(values), histogram(values, weights, edges), moments(values[..., None], weights)
        assert max(map(np.linalg.norm, parts)) <= 1 + 1e-12


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("row", [[0.6, 0.6, 0.6], [np.nan] * 3, [np.inf, -np.inf, 7], [1e300, 1e300, 0]])
def test_one_patient_moves_the_sum_by_at_most_one_whatever_their_row(row):
    others = np.array([[0.1, -0.2, 0.3], [0, 1, 0]])
    assert clipped_sum(others) == pytest.approx(others.sum(0))
    assert np.linalg.norm(clipped_sum(np.vstack([others, row])) - others.sum(0)) <= 1 + 1e-12


def test_a_query_shares_a_bound_of_one_among_its_parts():
    query = Query([Part(size=2, weight=1), Part(size=1, weight=3)])
    packed = query.pack([np.array([0.6, 0.8]), np.array([-1.0])])
    assert np.linalg.norm(packed) == pytest.approx(1)
    first, second = query.unpack(packed, 3)
    np.testing.assert_allclose([*first.values, *second.values], [0.6, 0.8, -1])
    np.testing.assert_allclose([first.stddev, second.stddev], [6, 12**0.5])
