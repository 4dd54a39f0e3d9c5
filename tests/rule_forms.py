"""Every registered rule in each of its forms, and the modes that each form runs in."""

from dataclasses import fields
from itertools import product

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.rules import RULES

VARIANTS = [
    hr.Hedge(eta=3.0),
    hr.Hedge(horizon=50),
    hr.SmallLoss(budget=5.0),
    hr.CBMS(loss_range=1.0),
    hr.FlipFlop(phi=6.0, alpha=0.4),
    hr.RateGrid(rates=(0.3, 4.0, np.inf), top="adahedge"),
    hr.FixedShare(eta=4.0, alpha=0.2),
    hr.MLPoly(loss_range=1.0),
    hr.BOA(loss_range=1.0),
    hr.FTRL(regulariser="square"),
    hr.FTRL(eta=2.0, lower=0.02, upper=0.6),
    hr.FTRL(regulariser="square", lower=0.02, upper=0.6),
]
ALL_FORMS = [rule() for rule in RULES] + VARIANTS
VOTERS = [rule for rule in ALL_FORMS if getattr(rule, "votes", False)]
# These turn any losses in [0, 1] into weights.
FORMS = [rule for rule in ALL_FORMS if isinstance(rule, hr.Rule) and not rule.votes]


def given(rule):
    """The parameters that differ from the defaults, as a twin takes them."""
    values = {f.name: getattr(rule, f.name) for f in fields(rule)}
    changed = {f.name: values[f.name] for f in fields(rule) if values[f.name] != f.default}
    return {k: v.name.lower() if isinstance(v, hr.Rule) else v for k, v in changed.items()}


def label(rule):
    return "-".join([rule.name, *given(rule)])


def each(rules):
    return pytest.mark.parametrize("rule", rules, ids=label)


def modes_of(rule, modes=("prior", "sleeping", "discount", "delay")):
    """Every combination of `modes` that the rule takes."""
    taken = [mode for mode in modes if rule.takes(mode)]
    for chosen in product([False, True], repeat=len(taken)):
        yield frozenset(mode for mode, on in zip(taken, chosen, strict=True) if on)


def keywords(modes, experts):
    """The arguments of `allocate` or `combine` that switch on a prior, a discount and a delay."""
    values = {"prior": 3.0 ** -np.arange(experts), "discount": 0.8, "delay": 2}
    return {mode: value for mode, value in values.items() if mode in modes}
