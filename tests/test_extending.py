"""Users' own losses and rules run through the same engine as the built-in ones."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rule_forms import keywords, modes_of

import hedgerow as hr
from hedgerow._jit.target import PLAIN

compiled_only = pytest.mark.skipif(PLAIN, reason="nothing is compiled")

RNG = np.random.default_rng(0)
OUTCOMES = RNG.normal(size=200)
FORECASTS = OUTCOMES[:, None] + RNG.normal([0, 1, -1], 1, (200, 3))


def squared(forecast, outcome):
    return (forecast - outcome) ** 2


def squared_slope(forecast, outcome):
    return 2 * (forecast - outcome)


class SoftmaxState(hr.RuleState):
    eta: float = hr.setting()
    regret: hr.Vector = hr.kept(decay=1)

    def weigh(self, awake, out):
        for k in range(len(out)):
            out[k] = self.prior[k] * math.exp(self.eta * self.regret[k])

    def update(self, round):
        for k in range(len(round.regrets)):
            self.regret[k] += round.regrets[k]


@dataclass(frozen=True, kw_only=True)
class Softmax(hr.Rule):
    eta: float = 1.0

    State = SoftmaxState
    rejects = frozenset()


def test_an_own_rule_gets_every_mode_from_the_engine():
    for modes in modes_of(Softmax()):
        losses, options = np.abs(FORECASTS), keywords(modes, 3)
        if "sleeping" in modes:
            losses[::3, 1] = np.nan
        own = hr.allocate(losses, Softmax(eta=0.3), **options)
        assert_allclose(own.weights, hr.allocate(losses, hr.Hedge(eta=0.3), **options).weights)
        assert own.bound is None


def test_an_own_rule_combines_and_resumes(tmp_path):
    whole = hr.combine(FORECASTS, OUTCOMES, rule=hr.Hedge(eta=0.2))
    hr.combine(FORECASTS[:120], OUTCOMES[:120], rule=Softmax(eta=0.2)).save(tmp_path / "own.state")
    rest = hr.combine(FORECASTS[120:], OUTCOMES[120:], resume=tmp_path / "own.state")
    assert_allclose(rest.forecast, whole.forecast[120:])


@pytest.mark.parametrize("gradient", [True, False])
def test_an_own_loss_matches_the_built_in_one(gradient):
    options = {"rule": hr.MLPoly(), "gradient": gradient}
    own = hr.combine(FORECASTS, OUTCOMES, loss=hr.Loss(squared, squared_slope), **options)
    built_in = hr.combine(FORECASTS, OUTCOMES, loss="square", **options)
    assert_allclose(own.forecast, built_in.forecast)
    assert own.bound == pytest.approx(built_in.bound)


@pytest.mark.parametrize(
    ("gradient", "convex", "bounded"),
    [(None, None, False), (None, True, True), (squared_slope, False, False)],
)
def test_only_a_loss_declared_convex_gets_a_bound(gradient, convex, bounded):
    loss = hr.Loss(squared, gradient, convex=convex)
    run = hr.combine(FORECASTS, OUTCOMES, rule=hr.AdaHedge(), loss=loss)
    direct = hr.combine(FORECASTS, OUTCOMES, rule=hr.AdaHedge(), gradient=False)
    assert_allclose(run.forecast, direct.forecast)
    assert (run.bound is not None) == bounded


@compiled_only
def test_a_loss_that_cannot_compile_is_refused():
    with pytest.raises(hr.HedgerowError, match="Numba can compile"):
        hr.Loss(lambda forecast, outcome: str(forecast))


def test_a_loss_that_is_not_finite_names_the_row():
    loss = hr.Loss(lambda forecast, outcome: math.log(forecast / outcome) ** 2)
    with pytest.raises(hr.HedgerowError, match="Row 2"):
        hr.combine([[1, 2], [-1, 5]], [1, 1], rule=hr.AdaHedge(), loss=loss)


@pytest.mark.parametrize("rule", [hr.OGD, hr.AdaHedge, hr.FlipFlop])
def test_gradients_minimise_convex_functions_over_the_simplex(rule):
    targets = RNG.dirichlet([6, 3, 1], 2000)
    live, paid = hr.Allocator(rule, 3), 0.0
    for target in targets:
        paid += ((live.weights - target) ** 2).sum()
        live.update(2 * (live.weights - target))
    assert paid - ((targets - targets.mean(axis=0)) ** 2).sum() <= live.bound < 0.03 * len(targets)


def run_with(**members):
    """Allocate by the rule above, with some members of its state replaced."""
    state = type("Mistaken", (SoftmaxState,), members)
    hr.allocate([[0, 1], [1, 0]], type("Faulty", (Softmax,), {"State": state})())


def before_the_start(self, awake, out):
    out[-1] = 0


def past_the_end(self, awake, out):
    out[0] = self.regret[len(out)]


@pytest.mark.parametrize("weigh", [before_the_start, past_the_end])
def test_an_index_outside_a_vector_is_an_error(weigh):
    with pytest.raises(IndexError, match="outside 0 to"):
        run_with(weigh=weigh)


def misspelt(self, awake, out):
    out[0] = self.regrit[0]


def whole_vectors(self, awake, out):
    out[0] = np.exp(self.regret)


def assigns_a_setting(self, awake, out):
    self.eta = 2.0


def too_few_arguments(self, out):
    pass


@compiled_only
@pytest.mark.parametrize(
    ("weigh", "words"),
    [
        (misspelt, ["Mistaken has no field or method 'regrit'", "out[0] = self.regrit[0]"]),
        (whole_vectors, ["exp(vector) is not supported", "np.exp(self.regret)"]),
        (assigns_a_setting, ["self.eta cannot be assigned"]),
        (too_few_arguments, ["must take 3 arguments"]),
    ],
)
def test_a_step_that_cannot_compile_gets_a_short_message(weigh, words):
    with pytest.raises(hr.HedgerowError) as caught:
        run_with(weigh=weigh)
    message = str(caught.value)
    assert all(word in message for word in [weigh.__name__, __file__, *words]), message
    assert len(message.splitlines()) <= 4


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"weigh": hr.RuleState.weigh}, "needs a method `weigh`"),
        ({"total": hr.kept()}, "total must be annotated"),
        ({"pace": hr.setting(), "__annotations__": {"pace": float}}, "pace is a setting"),
    ],
)
def test_a_state_that_is_declared_wrongly_says_how(members, words):
    with pytest.raises((hr.HedgerowError, TypeError), match=words):
        run_with(**members)
