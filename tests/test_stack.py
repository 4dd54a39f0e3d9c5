"""Stacks that users compose, and their recipes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from worlds import as_table, panel, seasonal, with_sleepers

import hedgerow as hr
from hedgerow._job.catalogue import from_plain, to_plain
from hedgerow.stack import InverseLoss, Mean, Member, Regression, RobustMean, Tilt


def test_a_stack_of_one_member_is_that_rule_when_losses_need_no_scaling():
    random = np.random.default_rng(0)
    forecasts, outcomes = with_sleepers(random.random((300, 4))), random.integers(2, size=300)
    stack = hr.Stack(members=[Member(rule=hr.AdaHedge())])
    alone = hr.combine(forecasts, outcomes, loss="brier", rule="adahedge", delay=2)
    stacked = hr.combine(forecasts, outcomes, loss="brier", rule=stack, delay=2)
    np.testing.assert_allclose(stacked.forecast, alone.forecast, atol=1e-9)


def test_a_mixed_stack_follows_its_best_member_and_resumes_exactly(tmp_path):
    members = [Mean(), Member(rule=hr.BOA(), scope="series"), Member(rule=hr.OGD()), RobustMean()]
    stack = hr.Stack(members=members, top=hr.MLPoly(), scope="pool", corrections=[Tilt()])
    forecasts, outcomes = panel(2, steps=200, noise=(0.1, 3, 5))
    forecasts[:, 1] = forecasts[:, 1, ::-1]
    table = as_table(forecasts, outcomes)
    whole = hr.combine(table, rule=stack, delay=1)
    account = hr.stack.account(whole)
    assert account.shares[0].argmax() == 1
    assert account.bound is None
    hr.combine(table[:200], rule=stack, delay=1).save(tmp_path / "state")
    rest = hr.combine(table[200:], resume=tmp_path / "state")
    np.testing.assert_array_equal(rest.forecast, whole.forecast[200:])


@pytest.mark.parametrize("scope", ["pool", "position", "series", "cell"])
def test_the_guarantee_holds_in_every_scope(scope):
    table = as_table(*panel(3, steps=60))
    account = hr.stack.account(hr.combine(table, rule=hr.Auto(scope=scope), block=4))
    assert account.shares.sum() == pytest.approx(1)
    assert account.regret.shape == (1, len(account.members))
    assert (account.regret <= account.bound).all()


def test_without_a_screen_a_wild_expert_gets_through():
    forecasts, outcomes = seasonal(steps=100)
    forecasts[-1, 0] *= 1000
    assert hr.combine(forecasts, outcomes).weights[-1, 0] == 0
    assert hr.combine(forecasts, outcomes, rule=hr.Auto(screen=None)).weights[-1, 0] > 0.1


def test_the_saved_recipe_spells_out_every_part():
    plain = json.loads(json.dumps(to_plain(hr.Auto())))
    assert from_plain(plain) == hr.Auto()
    plain["parameters"]["members"][2]["parameters"]["discount"] = 0.5
    members = list(hr.Auto().members)
    members[2] = replace(members[2], discount=0.5)
    assert from_plain(plain) == hr.Auto(members=members) != hr.Auto()


def test_its_name_shows_only_what_was_changed():
    assert repr(hr.Auto()) == "Auto()"
    assert repr(hr.Auto(convex=True)) == "Auto(convex=True)"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: hr.Stack(members=[]), "at least one member"),
        (lambda: hr.Stack(members=[hr.MLPoly()]), "list of parts like"),
        (lambda: hr.Stack(members=Mean()), "list of parts like"),
        (lambda: hr.Stack(corrections=[Mean()]), "list of parts like"),
        (lambda: hr.Stack(top=hr.Ridge()), "a rule on losses"),
        (lambda: hr.Auto(convex="no"), "True or False"),
        (lambda: hr.Auto(screen=0.5), "above 1"),
        (lambda: Member(rule=hr.Halving()), "losses of any size"),
        (lambda: Member(rule=hr.MLPoly(loss_range=1)), "losses of any size"),
        (lambda: Member(rule=hr.CBMS(), discount=0.9), "cannot forget"),
        (lambda: InverseLoss(scope="serie"), "series"),
        (lambda: Mean(prior=0), "above 0"),
        (lambda: Regression(experts=-1), "whole number"),
        (lambda: Mean(only="points"), "quantiles"),
        (lambda: hr.stack.RobustRegression(crowding=-1), "crowding"),
        (lambda: hr.Stack(members=[Mean(fallback=True)] * 2), "one member only"),
        (
            lambda: hr.combine(*seasonal(), rule=hr.Stack(members=[Mean(only="blocks")])),
            "takes part",
        ),
        (lambda: Tilt(persistence=2), "at most 1"),
        (lambda: hr.combine(*seasonal(), rule=hr.Auto(top=hr.MLPoly())), "prior"),
        (lambda: hr.combine(*seasonal(), rule="auto", loss="log_wealth"), "portfolio"),
        (lambda: hr.allocate(np.ones((3, 2)), hr.Auto()), "combine"),
        (lambda: hr.stack.account(hr.combine(*seasonal(), rule="mlpoly")), "no members"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(make, cause):
    with pytest.raises(hr.HedgerowError, match=cause):
        make()
