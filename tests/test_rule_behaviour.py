"""What every rule does at the edges: one round at a time, odd experts, units, and refusals."""

import copy
import re
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rule_forms import FORMS, VOTERS, each, keywords, modes_of

import hedgerow as hr
from hedgerow._job.catalogue import as_rule
from hedgerow.rules import RULES

RNG = np.random.default_rng(0)
MISTAKES = 1.0 * (RNG.random((60, 5)) < 0.4)
DYADIC = RNG.integers(0, 65, (200, 5)) / 64
OUTCOMES = 10 + RNG.normal(size=80)
FORECASTS = OUTCOMES[:, None] + RNG.normal([0, 1, -1, 0.5], [1, 1, 2, 0.5], (80, 4))


@each(FORMS + VOTERS)
def test_round_by_round_equals_the_batch_to_the_last_bit(rule):
    for modes in modes_of(rule, ("prior", "discount")):
        losses, options = MISTAKES if rule.votes else DYADIC[:60], keywords(modes, 5)
        batch, live = hr.allocate(losses, rule, **options), hr.Allocator(rule, 5, **options)
        for weights, row, paid in zip(batch.weights, losses, batch.loss, strict=True):
            assert_array_equal(live.weights, weights)
            assert live.update(row) == paid
        assert (live.regret, live.bound) == (batch.regret[-1], batch.bound)


@each(FORMS + VOTERS)
def test_one_expert_gets_all_the_weight(rule):
    run = hr.allocate(MISTAKES[:, :1], rule)
    assert (run.weights == 1).all()
    assert (run.regret == 0).all()
    assert run.bound in (0, None)


@each(FORMS + VOTERS)
def test_identical_experts_share_equally(rule):
    run = hr.allocate(np.repeat(MISTAKES[:, :1], 3, axis=1), rule)
    assert_allclose(run.weights, 1 / 3)
    assert_allclose(run.regret, 0, atol=1e-12)


@each(FORMS + VOTERS)
@pytest.mark.long
def test_a_perfect_expert_is_found(rule):
    losses = np.tile(MISTAKES, (200, 1)) * [1, 1, 0, 1, 1]
    run = hr.allocate(losses, rule)
    assert_allclose(run.weights.sum(axis=1), 1)
    assert run.weights[-1].argmax() == 2
    assert run.bound is None or run.regret[-1] <= run.bound


@each(FORMS)
def test_the_order_of_the_experts_does_not_matter(rule):
    order = [3, 0, 4, 2, 1]
    expected = hr.allocate(DYADIC, rule).weights[:, order]
    assert_allclose(hr.allocate(DYADIC[:, order], rule).weights, expected, atol=1e-10)


@each(FORMS)
@pytest.mark.long
def test_a_sleeping_leader_leaves_the_weight_to_the_best_awake(rule):
    losses = np.tile([0, 0.9, 1], (20_000, 1))
    losses[-1, 0] = np.nan
    weights = hr.allocate(losses, rule).weights[-1]
    assert weights[0] == 0
    assert weights[1] >= 0.5 - 1e-12
    assert weights.sum() == pytest.approx(1)


@each(FORMS)
def test_a_newcomer_resets_nobody_and_keeps_only_a_bound_that_is_proved(rule):
    losses, live = DYADIC[:60, :4].copy(), hr.Allocator(rule, ["a", "b", "c"])
    losses[:30, 3] = np.nan
    for row in losses[:30]:
        live.update(row[:3])
    favourite = live.weights.argmax()
    live.update(dict.fromkeys("abcd", 0.5))
    assert live.weights[:3].argmax() == favourite
    for row in losses[30:]:
        live.update(row)
    assert live.weights.sum() == pytest.approx(1)
    if isinstance(rule, hr.MLPoly):
        assert live.regret == pytest.approx(hr.allocate(losses, rule).regret[-1])
        assert live.regret <= live.bound
    else:
        assert live.bound is None


@pytest.mark.parametrize("rule", [hr.Hedge, hr.RateGrid, hr.Squint, hr.MLProd, hr.AdaNormalHedge])
def test_a_range_left_out_is_the_largest_spread_so_far(rule):
    forecasts = 700 * np.vstack([[0, 1, 0, 1, 0], DYADIC[:50]])
    outcomes, options = np.zeros(len(forecasts)), {"loss": "absolute", "gradient": False}
    learned = hr.combine(forecasts, outcomes, rule=rule(), **options)
    promised = hr.combine(forecasts, outcomes, rule=rule(loss_range=700), **options)
    assert_allclose(learned.weights, promised.weights, atol=1e-12)


@each([rule for rule in FORMS if rule.takes("discount")])
@pytest.mark.long
def test_forgetting_through_a_long_calm_leaves_a_working_rule(rule):
    # The state shrinks through every magnitude that a float can hold.
    for calm in range(100, 1300, 20):
        losses = np.vstack([DYADIC[:9, :3], np.zeros((calm, 3)), np.tile([1, 1, 0], (4, 1))])
        run = hr.allocate(losses, rule, discount=0.5)
        assert_allclose(run.weights.sum(axis=1), 1)
        assert run.weights[-1, 2] > 1 / 3, calm
        assert run.bound is None or run.regret[-1] <= run.bound


@pytest.mark.parametrize("rule", [hr.FollowTheLeader, hr.AdaHedge, hr.FlipFlop])
@pytest.mark.parametrize("scale", [2.0**-150, 2.0**-20, 2.0**30, 2.0**150])
def test_rules_without_a_scale_ignore_rescaling_and_shifts(rule, scale):
    shifts = np.random.default_rng(1).integers(-(10**6), 10**6, (len(DYADIC), 1))
    plain, moved = hr.allocate(DYADIC, rule), hr.allocate(scale * (DYADIC + shifts), rule)
    assert_array_equal(moved.weights, plain.weights)
    assert_array_equal(moved.regret, scale * plain.regret)
    assert moved.bound == scale * plain.bound


SELF_TUNED = [r() for r in RULES if r not in (hr.WMC, hr.FixedShare) and r() not in VOTERS]


@each(SELF_TUNED)
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30, 1e-9, 1e9])
def test_the_units_of_forecasts_do_not_matter(rule, scale):
    if isinstance(rule, hr.CBMS):  # It rounds its range up to a power of two.
        scale = 2.0 ** np.round(np.log2(scale))
    plain = hr.combine(FORECASTS, OUTCOMES, rule=rule)
    scaled = hr.combine(scale * FORECASTS, scale * OUTCOMES, rule=rule)
    assert_allclose(scaled.forecast / scale, plain.forecast, rtol=1e-8)
    assert plain.bound is None or scaled.bound / scale**2 == pytest.approx(plain.bound)


@each([rule for rule in SELF_TUNED if not isinstance(rule, hr.Ridge)])
def test_the_origin_of_forecasts_does_not_matter(rule):
    plain = hr.combine(FORECASTS, OUTCOMES, rule=rule)
    shifted = hr.combine(FORECASTS + 1000, OUTCOMES + 1000, rule=rule)
    assert_allclose(shifted.forecast - 1000, plain.forecast, rtol=1e-7)


@pytest.mark.parametrize(
    ("rule", "name"), [(rule, field.name) for rule in RULES for field in fields(rule)]
)
@pytest.mark.parametrize("value", [0, -1.0, np.nan, "much", True])
def test_a_parameter_out_of_range_is_refused(rule, name, value):
    if rule is hr.FTRL and name in ("lower", "upper") and value == 0:
        value = 1.5  # a limit may be 0
    with pytest.raises(hr.HedgerowError, match=f"{rule.__name__}.*{name}"):
        rule(**{name: value})


@pytest.mark.parametrize(
    "spec",
    [
        "flipflop:phi=1",
        "fixedshare:alpha=1",
        "fixedshare:eta=inf",
        "hedge:horizon=2.5",
        "hedge:eta=1,horizon=10",
        "squint:loss_range=inf",
        "squint:loss_range=1e300",
        "mlpoly:loss_range=1e-300",
        "rategrid:top=hedge",
        "adahedge:eta=1",
    ],
)
def test_parameters_that_make_no_sense_are_refused(spec):
    with pytest.raises(hr.HedgerowError):
        hr.allocate(DYADIC, spec)


MODES = ["plain", "gradient", "sleeping", "discount", "delay", "prior"]


def documented_modes():
    """The manual's table: for each rule, whether each mode has a bound, has none or is refused."""
    page = (Path(__file__).parents[1] / "docs/rules.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*`) \|((?: [✓○✗] \|){6})$", page, re.MULTILINE)
    return {
        spec: dict(zip(MODES, re.findall("[✓○✗]", marks), strict=True))
        for specs, marks in rows
        for spec in re.findall("`(.*?)`", specs)
    }


def test_the_table_of_modes_has_every_rule():
    assert {rule.__name__ for rule in RULES} <= documented_modes().keys()


@pytest.mark.parametrize(("spec", "marks"), documented_modes().items(), ids=documented_modes())
def test_each_mode_runs_or_is_refused_as_documented(spec, marks):
    rule = as_rule(spec)
    # Under square loss, a half keeps the gradients within a range of 1.
    size = 1 if rule in VOTERS else 0.5
    if isinstance(rule, hr.Squint | hr.MLProd | hr.AdaNormalHedge):
        rule = replace(rule, loss_range=1)
    for mode, mark in marks.items():
        forecasts, outcomes = size * MISTAKES, size * MISTAKES[::-1, 0]
        if mode == "sleeping":
            forecasts[3, 1] = np.nan
        options = keywords({mode}, 5) | {"rule": rule, "gradient": mode == "gradient"}
        if mark == "✗":
            with pytest.raises(hr.HedgerowError, match=f"{rule.name}|{mode}"):
                hr.combine(forecasts, outcomes, **options)
        else:
            run = hr.combine(forecasts, outcomes, **options)
            assert np.isfinite(run.forecast).all(), mode
            assert (run.bound is not None) == (mark == "✓"), mode


@pytest.mark.parametrize(
    "spec", ["squint", "mlprod", "adanormalhedge", "boa:loss_range=1", "smallloss", "halving"]
)
def test_losses_outside_the_promised_range_are_refused(spec):
    with pytest.raises(hr.HedgerowError, match="Row 2"):
        hr.allocate([[0, 1], [0, 1.5]], spec)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_states_its_guarantee_and_its_use(rule):
    assert "Guarantee:" in rule.__doc__
    assert "Pick it:" in rule.__doc__
    assert "Paper:" in rule.__doc__


def test_a_copy_of_an_allocator_learns_alone():
    original = hr.Allocator(hr.AdaHedge(), experts=2)
    twin = copy.copy(original)
    twin.update([0.0, 1.0])
    assert original.weights.tolist() == [0.5, 0.5]
    assert twin.weights[0] > 0.5
