"""The test of whether a gain is more than luck."""

import numpy as np
import pytest
from scipy import fft, signal, stats

from hedgerow._scores.significance import GainTest, p_value, student_tails


@pytest.mark.parametrize("freedom", range(1, 14))
def test_the_tails_are_students(freedom):
    for t in (0.0, -0.3, 2.0, 11.0):
        assert student_tails(t, freedom) == pytest.approx(
            2 * stats.t.sf(abs(t), freedom), abs=1e-13
        )


def test_it_is_the_equal_weighted_cosine_test():
    differences = np.random.default_rng(0).normal(0.1, 1, 512)
    variance = np.mean(fft.dct(differences, norm="ortho")[1:13] ** 2)
    t = differences.mean() * np.sqrt(512 / variance)
    assert p_value(differences) == pytest.approx(2 * stats.t.sf(abs(t), 12))


def test_too_few_rounds_give_no_answer():
    differences = np.random.default_rng(0).normal(5, 1, 96)
    assert p_value(differences) < 0.001
    assert np.isnan(p_value(differences, overlap=23))


def share_significant(times, series, memory, gain=0.0, trials=400):
    """Two forecasters whose errors persist, and are mostly shared by series of very unlike size."""
    rng, found = np.random.default_rng(1), 0
    time, name = np.divmod(np.arange(times * series), series)
    for _ in range(trials):
        shocks = rng.normal(size=(2, times + 50, 1)) + 0.5 * rng.normal(
            size=(2, times + 50, series)
        )
        errors = signal.lfilter([1], [1, -memory], shocks, axis=1)[:, 50:] * 3.0 ** np.arange(
            series
        )
        ours, theirs = errors.reshape(2, -1)
        scales = (name, ((ours + theirs) / 2) ** 2) if series > 1 else None
        found += GainTest(time, scales=scales)((1 - gain) * ours**2, theirs**2).p_value < 0.05
    return found / trials


@pytest.mark.parametrize(
    ("times", "series", "memory"), [(30, 1, 0), (200, 1, 0.8), (2000, 1, 0.97), (100, 20, 0.7)]
)
def test_false_alarms_are_as_rare_as_stated(times, series, memory):
    assert 0.015 <= share_significant(times, series, memory) <= 0.08


def test_a_real_gain_is_found():
    assert share_significant(1000, 1, 0.5, gain=0.3, trials=100) > 0.8
    assert share_significant(400, 10, 0.5, gain=0.4, trials=100) > 0.8


def test_only_rows_that_both_answered_count():
    ours, theirs = np.ones(100), np.where(np.arange(100) < 50, 2.0, np.nan)
    ours[50:] = 1000
    assert GainTest(np.arange(100))(ours, theirs).ratio == 0.5
