"""The engine's own arithmetic, and its compilation."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hedgerow
from hedgerow._engine import workers
from hedgerow._jit.addresses import aligned
from hedgerow._jit.lanes import exp, exp_excess, first
from hedgerow._job.codes import look_up, ranks, sort_by


@numba.njit
def exponentials(values):
    return [(first(exp(value)), first(exp_excess(value))) for value in values]


def test_the_vectorised_exponential_is_as_good_as_the_systems():
    sizes = np.geomspace(1e-12, 700, 4000)
    values = np.concatenate([-sizes, [0], sizes])
    plain, excess = np.array(exponentials(values)).T
    assert_allclose(plain, np.exp(values), rtol=5e-16)
    series = [sum(x**n / math.factorial(n) for n in range(25, 1, -1)) for x in values]
    assert_allclose(
        excess, np.where(abs(values) < 1, series, np.expm1(values) - values), rtol=1e-14
    )
    assert exponentials(np.array([-np.inf]))[0][0] == 0


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("spread", [1, 300, 2**62])
def test_hashing_ranks_values_as_sorting_does(spread, threads):
    values = np.random.default_rng(0).integers(-spread, spread, 800_000)
    with workers.using_threads(threads):
        found = ranks(values)
    for ours, expected in zip(found, np.unique(values, return_inverse=True), strict=True):
        assert_array_equal(ours, expected)


def test_values_that_ascend_but_for_one_pair_are_not_taken_as_ranked():
    for place in (1, 49_999, 50_000, 50_001, 99_999):
        values = np.arange(100_000)
        values[place] = values[place - 1]
        assert len(ranks(values)[0]) == 99_999


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("keys", [2, 5000, 700_000])
def test_threads_sort_and_look_up_as_numpy_does(keys, threads):
    random = np.random.default_rng(keys)
    major, minor = random.integers(keys, size=(2, 800_000), dtype=np.int32)
    order = random.permutation(800_000).astype(np.int32)
    with workers.using_threads(threads):
        found, looked_up = sort_by(order, major, minor), look_up(major, order)
        assert_array_equal(workers.mapped(np.subtract, major, minor), major - minor)
    assert_array_equal(found, order[np.lexsort((minor[order], major[order]))])
    assert_array_equal(looked_up, major[order])


def test_memory_starts_on_a_cache_line():
    assert [aligned((count, 4)).ctypes.data % 64 for count in range(1, 20)] == [0] * 19


def test_a_long_run_reports_its_progress():
    seen = []
    with workers.reporting(lambda done, total: seen.append((done, total))):
        hedgerow.allocate(np.zeros((1_000_000, 2)), keep_weights=False)
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == (1_000_000, 1_000_000)
