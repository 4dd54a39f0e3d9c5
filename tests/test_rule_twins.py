"""Every rule plays and certifies what its naive twin does, in every mode that it takes."""

from dataclasses import replace

import numpy as np
import pytest
import twins
from hypothesis import given as for_all
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from rule_forms import FORMS, VOTERS, each, given, keywords, modes_of

import hedgerow as hr

# Sixteenths add up exactly, so that both sides see the same ties.
TABLES = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=13),
    elements=st.integers(0, 16).map(lambda sixteenths: sixteenths / 16),
)


def assert_same_run(run, twin, note):
    assert_allclose(run.weights, twin.weights, atol=1e-9, err_msg=note)
    woke = ~np.isnan(run.regrets[0])
    assert_allclose(run.discounted_regrets[0, woke], twin.regrets[-1, woke], atol=1e-8)
    if twin.certificates is None:
        assert run.bound is None, note
    else:
        actual, expected = run.discounted_bounds[0, woke], twin.certificates[-1, woke]
        assert_allclose(actual, expected, atol=1e-8, err_msg=note)


@each(FORMS)
def test_losses_in_every_mode(rule):
    rng = np.random.default_rng(1)
    for modes in modes_of(rule):
        experts = rng.integers(2, 10)
        losses = rng.random((30, experts)) * rng.uniform(0.5, 1, experts)
        degrees, options = np.ones_like(losses), keywords(modes, experts)
        if "sleeping" in modes:
            degrees[1:] = rng.choice([0, 0.3, 1, 1], degrees[1:].shape)
            losses[7], losses[20:, 0] = np.nan, np.nan
        twin = twins.allocate(rule.name, given(rule), losses, degrees, **options)
        assert_same_run(hr.allocate(losses, rule, awake=degrees, **options), twin, str(modes))


@each(FORMS)
@for_all(losses=TABLES)
def test_losses_with_ties(rule, losses):
    twin = twins.allocate(rule.name, given(rule), losses)
    assert_same_run(hr.allocate(losses, rule), twin, "")


@each(FORMS)
def test_losses_that_arrive_in_any_order(rule):
    rng = np.random.default_rng(2)
    losses, delays = rng.random((40, 5)), rng.integers(0, 7, 40)
    delays = np.minimum(delays, np.arange(40)[::-1])
    live, weights = hr.Allocator(rule, 5), []
    for now in range(40):
        weights.append(live.issue(now))
        for arrived in np.flatnonzero(np.arange(40) + delays == now):
            live.update(losses[arrived], key=arrived)
    twin = twins.allocate(rule.name, given(rule), losses, delay=delays)
    assert_allclose(weights, twin.weights, atol=1e-9)
    if twin.certificates is not None:
        assert live.bound == pytest.approx(twin.certificates[-1, twin.regrets[-1].argmax()])


@each(FORMS)
def test_forecasts_in_every_mode(rule):
    # Without a range, `combine` would learn one, which the twins do not.
    parameters = given(rule)
    if getattr(rule, "loss_range", 1) is None and rule.name not in ("MLPoly", "BOA", "CBMS"):
        rule = replace(rule, loss_range=1.0)
    rng = np.random.default_rng(3)
    for modes in modes_of(rule, ("gradient", "sleeping", "discount", "delay")):
        loss = rng.choice(list(twins.LOSSES))
        outcomes = rng.uniform(1.1, 1.5, 25)
        forecasts = rng.uniform(1, 1.6, (25, 5))
        if "sleeping" in modes:
            forecasts[1:][rng.random((24, 5)) < 0.3] = np.nan
        options = keywords(modes, 5) | {"loss": str(loss), "gradient": "gradient" in modes}
        twin = twins.combine(rule.name, parameters, forecasts, outcomes, **options)
        run = hr.combine(forecasts, outcomes, rule=rule, **options)
        assert_same_run(run, twin, str(options))
        assert_allclose(run.forecast, twin.forecast, atol=1e-9)


@each(VOTERS)
@pytest.mark.parametrize("experts", [2, 7, 16])
def test_votes(rule, experts):
    rng = np.random.default_rng(experts)
    outcomes = rng.choice([-1, 1], 80)
    advice = outcomes[:, None] * np.where(rng.random((80, experts)) < rng.random(experts), 1, -1)
    twin = {"Halving": twins.halving, "WeightedMajority": twins.weighted_majority}[rule.name]
    weights, votes, most_mistakes = twin(advice, outcomes, **given(rule))
    run = hr.combine(advice, outcomes, rule=rule)
    best = (advice != outcomes[:, None]).sum(axis=0).min()
    assert_allclose(run.weights, weights, atol=1e-12)
    assert_array_equal(run.forecast, votes)
    assert run.bound + best == pytest.approx(most_mistakes)
    assert run.regret[-1] + best == (votes != outcomes).sum() <= most_mistakes


def test_ridge_in_every_mode():
    rng = np.random.default_rng(4)
    outcomes = rng.normal(size=60)
    forecasts = 2 * outcomes[:, None] + rng.normal(size=(60, 5))
    for modes in modes_of(hr.Ridge()):
        options = keywords(modes, 5)
        weights, certificate = twins.ridge(forecasts, outcomes, lam=0.7, **options)
        run = hr.combine(forecasts, outcomes, rule=hr.Ridge(lam=0.7), **options)
        assert_allclose(run.weights, weights, atol=1e-9, err_msg=str(modes))
        if modes <= {"prior"}:
            assert_allclose(run.bounds[0], certificate)
            assert (run.regrets <= run.bounds).all()
        else:
            assert run.bound is None


def test_the_trace_of_an_exponential_rule_follows_its_definition():
    losses = np.random.default_rng(5).random((50, 4))
    run = hr.allocate(losses, hr.AdaHedge())
    mix = -np.log((run.weights * np.exp(-run.rate[:, None] * losses))[1:].sum(axis=1))
    assert_allclose(run.mix_loss[1:], mix / run.rate[1:])
    assert_allclose(run.mixability_gap, run.loss - run.mix_loss, atol=1e-15)
    assert_allclose(run.rate, [np.inf, *np.log(4) / run.mixability_gap.cumsum()[:-1]])
