import collections
import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from scipy import stats

from privacy import PrivacyError
from privacy.aggregators import SecureSumFactory
from privacy.masking import maskers_for
from privacy.party import Party
from tff_health.runtime import MapReduceRound, values
from tff_health.runtime.graph_function import compiled

VECTOR = tff.TensorType(np.float32, [4])
VECTORS = np.float32([[0.1, -0.2, 0.3, 0], [0.3, 0.2, -0.1, 0], [-0.1, 0.3, 0.1, 0]])
ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def can_isolate():
    with contextlib.suppress(OSError):
        return subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True).returncode == 0
    return False


def stock_fedavg(runtime, folder):
    script, log = Path(__file__).with_name("stock_fedavg.py"), folder / "log"
    command = [*ONLY_LOOPBACK * can_isolate(), sys.executable, script, runtime, folder / "result.json"]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        assert process.wait(300) == 0, log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return stock_fedavg("ours", tmp_path_factory.mktemp("ours"))


def test_no_port_is_opened_and_no_child_is_started(ours):
    assert (ours["sockets"], ours["children"]) == ([], [])


def test_a_stock_process_gives_the_stock_runtimes_result(ours, tmp_path):
    if not can_isolate():
        pytest.skip("TFF's worker listens on every interface, so it needs a network namespace")
    stock = stock_fedavg("stock", tmp_path)
    assert stock["sockets"] and stock["children"]  # so the test above can see them
    np.testing.assert_allclose(ours["weights"], stock["weights"], atol=1e-5)
    assert (ours["loss"], ours["rows"]) == (pytest.approx(stock["loss"], abs=1e-5), 47)


@pytest.mark.parametrize(
    ("factory", "tolerance"),
    [
        (tff.aggregators.MeanFactory, 1e-6),
        (tff.learning.robust_aggregator, 1e-6),
        (tff.learning.secure_aggregator, 1e-4),
        (tff.learning.compression_aggregator, 1e-2),
    ],
)
def test_stock_aggregators_give_the_weighted_mean(factory, tolerance):
    process = factory().create(tff.to_type([VECTOR]), tff.TensorType(np.float32))
    output = process.next(process.initialize(), [[each] for each in VECTORS], [1.0, 2.0, 5.0])
    np.testing.assert_allclose(output.result[0], np.average(VECTORS, 0, [1, 2, 5]), atol=tolerance)


def test_the_stock_dp_aggregator_clips_and_draws_new_noise_each_round():
    factory = tff.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(
        0.01, clients_per_round=2, clip=100.0
    )
    process = factory.create(tff.TensorType(np.float32, [10_000]))
    state, sites = process.initialize(), [np.full(10_000, value, np.float32) for value in (50, 0)]
    first, second = (process.next(state, sites).result for _ in range(2))
    assert (first.mean(), first.std()) == (pytest.approx(0.5, abs=0.03), pytest.approx(0.5, abs=0.025))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def summing(secure_sum):
    return tff.federated_computation(
        lambda words: secure_sum(words), tff.FederatedType(tff.TensorType(np.int32, [2]), tff.CLIENTS)
    )


@pytest.mark.parametrize("modulus", [7, 8, 2**31 - 1])
def test_tffs_modular_sum_is_exact(modulus):
    total = summing(lambda words: tff.backends.mapreduce.federated_secure_modular_sum(words, modulus))
    assert total([[modulus - 1, -3]] * 5).tolist() == [-5 % modulus, -15 % modulus]


@pytest.mark.parametrize(
    "secure_sum",
    [
        lambda words: tff.federated_secure_sum(words, 7),
        lambda words: tff.federated_secure_sum_bitwidth(words, 3),
    ],
)
def test_tffs_bounded_sums_are_exact_and_refuse_what_is_out_of_bounds(secure_sum):
    total = summing(secure_sum)
    assert total([[7, 0]] * 5).tolist() == [35, 0]
    for wrong in (8, -1):
        with pytest.raises(ValueError, match="from 0 to 7"):
            total([[wrong, 0], [0, 0]])


@pytest.mark.parametrize(("bound", "resolution", "bits"), [(60, 2**-18, 32), (2**30, 2**-16, 62)])
def test_25_sites_at_the_bound_give_the_exact_sum(bound, resolution, bits):
    factory = SecureSumFactory(bound=bound, sites=25, resolution=resolution)
    assert factory.modulus == 2**bits
    process = factory.create(tff.TensorType(np.float64, [3]))
    vector = np.array([bound, -bound, -resolution])
    np.testing.assert_array_equal(process.next((), [vector] * 25).result, 25 * vector)
    for sites in ([vector * 1.01] * 25, [vector * np.nan] * 25, [vector] * 26):
        with pytest.raises(Exception, match="the secure sum holds"):
            process.next((), sites)


@pytest.mark.parametrize("bound", [0, -1, np.inf, np.nan])
def test_a_secure_sum_needs_a_positive_range(bound):
    with pytest.raises(PrivacyError, match="above zero"):
        SecureSumFactory(bound=bound, sites=25, resolution=1)


@pytest.mark.parametrize("bound", [1, 2**30])
def test_all_that_leaves_a_site_looks_uniform(bound):
    factory = SecureSumFactory(bound=bound, sites=2, resolution=2**-16)
    lowered = MapReduceRound(factory.create(tff.TensorType(np.float32, [5000])).next)
    with Party(2).acting():
        vector, broadcast = np.ones(5000, np.float32), lowered.broadcast([])
        upload = lowered.work([vector], broadcast, maskers_for("ab", "")[0], round=0, attempt=0)
    assert upload.plain == []
    assert stats.kstest(upload.masked[0] / factory.modulus, "uniform").pvalue > 1e-8


def test_values_are_matched_by_name_and_checked():
    spec = tff.to_type(collections.OrderedDict(first=VECTOR, second=(np.int32, np.str_)))
    leaves = values.flatten({"second": (3, "text"), "first": [1, 2, 3, 4]}, spec)
    again = values.unflatten(leaves, spec)
    assert (again["first"].tolist(), again["second"]) == ([1, 2, 3, 4], (3, "text"))
    for wrong in (
        {"first": [1], "second": (3, "")},
        {"first": [1] * 4},
        {"first": [1] * 4, "third": (3, "")},
    ):
        with pytest.raises(TypeError, match="expected"):
            values.flatten(wrong, spec)


def test_aligning_keeps_the_values():
    array = np.arange(6000, dtype=np.float32).reshape(100, 60)
    for view in (array, array[1:], array[:, ::2], array.T):
        aligned = values.aligned(view)
        np.testing.assert_array_equal(aligned, view)
        assert aligned.flags.c_contiguous and aligned.ctypes.data % 64 == 0


@pytest.mark.parametrize("transposed", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("sizes", [(5, 7, 3), (300, 200, 100), (0, 4, 2), (3, 0, 2)])
def test_products_are_numpys(sizes, transposed):
    random, matrix = np.random.default_rng(0), tf.TensorSpec([None, None])
    left, right = (random.standard_normal(shape, np.float32) for shape in (sizes[:2], sizes[1:]))
    stored = [each.T if flag else each for each, flag in zip((left, right), transposed, strict=True)]
    product = compiled(lambda a, b: tf.matmul(a, b, *transposed), matrix, matrix)
    np.testing.assert_allclose(product(*stored)[0], np.float64(left) @ right, atol=1e-4)


def test_a_computation_without_sites_runs():
    double = tff.tensorflow.computation(lambda vector: tf.multiply(vector, 2), VECTOR)
    np.testing.assert_array_equal(double(VECTORS[0]), 2 * VECTORS[0])


def test_each_argument_at_the_sites_needs_a_value_from_each():
    process = tff.aggregators.MeanFactory().create(VECTOR, tff.TensorType(np.float32))
    with pytest.raises(ValueError):
        process.next(process.initialize(), list(VECTORS), [1.0, 2.0])
