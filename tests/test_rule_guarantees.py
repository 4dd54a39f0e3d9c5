"""No adversary pushes a regret past its certificate, or past the bound known beforehand."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from adversaries import forecast_game, greedy_attack, loss_game, random_attack, random_moves
from numpy import log, sqrt
from rule_forms import FORMS, each, label, modes_of

import hedgerow as hr
from hedgerow.oracles.switching import best_sequence

UNPROVED = ("BOA", "NormalHedge", "HazanKale", "MLEWA")
CERTIFIED = [rule for rule in FORMS if label(rule) not in UNPROVED]


@each(CERTIFIED)
def test_certificates_on_losses_hold_in_every_mode(rule):
    rng = np.random.default_rng(0)
    for modes in modes_of(rule):
        game = loss_game(rule, modes)
        if modes >= {"discount", "delay"}:
            assert game(random_moves(rng, 20, 3)).size == 0
        else:
            assert -np.inf < random_attack(game, rng) <= 0, modes
            assert -np.inf < greedy_attack(game, rng) <= 0, modes


@each(CERTIFIED)
def test_certificates_on_forecasts_hold_in_every_mode(rule):
    rng = np.random.default_rng(0)
    scale = getattr(rule, "loss_range", None) or 500.0
    for modes in modes_of(rule, ("gradient", "sleeping", "discount", "delay")):
        if not modes >= {"discount", "delay"}:
            game = forecast_game(rule, modes, scale)
            assert random_attack(game, rng, runs=3) <= 0, modes
            assert greedy_attack(game, rng, rounds=6, choices=3) <= 0, modes


@each(CERTIFIED)
@pytest.mark.parametrize("attack", [random_attack, greedy_attack])
def test_adversaries_catch_a_certificate_cut_to_a_tenth(rule, attack):
    honest = loss_game(rule, {"sleeping"})
    rng = np.random.default_rng(0)
    assert max(attack(lambda moves: honest(moves) * [[1], [0.1]], rng) for _ in range(5)) > 0


@dataclass(frozen=True, kw_only=True)
class BoastfulHedge(hr.Hedge):
    def certificate(self, state):
        return 0.9 * super().certificate(state)


@dataclass(frozen=True, kw_only=True)
class ForgetsItsDrift(hr.FlipFlop):
    absorbs_delay = True


@pytest.mark.parametrize(
    ("rule", "modes"), [(BoastfulHedge(eta=3.0), set()), (ForgetsItsDrift(), {"delay"})]
)
@pytest.mark.parametrize("attack", [random_attack, greedy_attack])
def test_adversaries_catch_a_slightly_wrong_proof(rule, modes, attack):
    rng = np.random.default_rng(0)
    assert max(attack(loss_game(rule, modes), rng) for _ in range(10)) > 0


@pytest.mark.parametrize("rule", [hr.Squint, hr.MLProd, hr.AdaNormalHedge])
def test_a_proof_that_needs_one_range_lapses_when_the_range_grows(rule):
    forecasts, outcomes = np.array([[0.0, 900.0], [0.0, 300.0], [0.0, 2000.0]]), np.zeros(3)
    options = {"rule": rule(), "loss": "absolute"}
    assert hr.combine(forecasts[:2], outcomes[:2], **options).bound > 0
    assert hr.combine(forecasts, outcomes, **options).bound is None


def hostile_losses(rule, experts, rounds, seed):
    """Losses in [0, 1] that fall on whoever holds the weight, at a steadiness set by the seed."""
    rng, live, losses = np.random.default_rng(seed), hr.Allocator(rule, experts), []
    spite, luck = rng.choice([0, 0.5, 1]), rng.random(experts)
    for _ in range(rounds):
        weights = live.weights
        heavy = weights > np.median(weights) if np.ptp(weights) else np.arange(experts) == 0
        losses.append(1.0 * (heavy if rng.random() < spite else rng.random(experts) < luck))
        live.update(losses[-1])
    return np.array(losses)


class Facts:
    """The quantities in which the bounds are stated."""

    def __init__(self, losses, run):
        instant = run.loss[:, None] - losses
        self.losses, self.T, self.K = losses, *losses.shape
        self.c, self.best = log(self.K), losses.sum(axis=0).min()
        self.S, self.spreads = np.ptp(losses, axis=1).max(), (np.ptp(losses, axis=1) ** 2).sum()
        self.U = (run.weights * instant**2).sum()
        self.V = (instant**2).sum(axis=0)[losses.sum(axis=0).argmin()]

    @property
    def leader(self):
        return hr.allocate(self.losses, hr.FollowTheLeader()).regret[-1]


ROUNDS = 200
BOUNDS = [
    (hr.Hedge(eta=0.3), lambda f: f.c / 0.3 + 0.3 * f.spreads / 8),
    (hr.Hedge(horizon=ROUNDS), lambda f: sqrt(f.T * f.c / 2)),
    (hr.Hedge(), lambda f: sqrt(f.T * f.c)),
    (hr.WMC(), lambda f: (f.best + f.c) / (1 - np.exp(-1)) - f.best),
    (hr.SmallLoss(budget=ROUNDS), lambda f: sqrt(2 * ROUNDS * f.c) + f.c),
    (hr.CBMS(loss_range=1), lambda f: 4 * sqrt(f.U * f.c) + 2 * f.c + 0.5),
    (hr.CBMS(), lambda f: 4 * sqrt(f.U * f.c) + f.S * (4 * f.c + 6)),
    (hr.AdaHedge(), lambda f: 2 * sqrt(f.U * f.c) + f.S * (4 * f.c / 3 + 2)),
    (hr.AdaHedge(), lambda f: 2 * sqrt(f.c * f.best * (f.T - f.best) / f.T) + 16 * f.c / 3 + 2),
    (hr.FlipFlop(), lambda f: 5.64 * f.leader + 3.73 * f.S),
    (hr.FlipFlop(), lambda f: 5.64 * (sqrt(f.U * f.c) + f.S * (2 * f.c / 3 + 1)) + f.S),
    (hr.MLPoly(loss_range=1), lambda f: sqrt(f.K * (1 + log(1 + f.T)) * (1 + f.V))),
]


@pytest.mark.parametrize(("rule", "bound"), BOUNDS, ids=[label(rule) for rule, _ in BOUNDS])
def test_bounds_known_beforehand(rule, bound):
    for seed in range(12):
        losses = hostile_losses(rule, (2, 3, 10)[seed % 3], ROUNDS, seed)
        run = hr.allocate(losses, rule)
        assert run.regret[-1] <= bound(Facts(losses, run))


def test_follow_the_leader_can_lose_linearly():
    losses = np.tile(np.eye(2), (ROUNDS // 2, 1))
    assert hr.allocate(losses, hr.FollowTheLeader()).regret[-1] >= ROUNDS / 4


@pytest.mark.parametrize("delay", [1, 5, 30])
def test_adahedge_keeps_a_bound_under_delay(delay):
    for seed in range(6):
        losses = np.repeat(hostile_losses(hr.AdaHedge(), 3, 40, seed), delay, axis=0)
        run = hr.allocate(losses, hr.AdaHedge(), delay=delay)
        assert run.regret[-1] <= run.bound <= sqrt(log(3) * len(losses) * (1 + 10 * delay)) + 2


def test_fixed_share_keeps_up_with_a_switching_expert():
    losses = 1.0 * (np.random.default_rng(0).random((600, 5)) < 0.7)
    for expert, (start, stop) in enumerate(pairwise([0, 150, 400, 600])):
        losses[start:stop, expert] = 0
    run, path = hr.allocate(losses, hr.FixedShare(eta=2, alpha=0.01)), best_sequence(losses, 2)
    regret = run.loss.sum() - losses[np.arange(600), path].sum()
    assert 0 < regret <= run.bound + 2 * (log(5) + log(100)) / 2


def test_rate_grid_keeps_up_with_every_rate_on_its_grid():
    rule = hr.RateGrid(top="adahedge")
    for seed in range(4):
        losses = hostile_losses(rule, 3, ROUNDS, seed)
        copies = np.array([hr.allocate(losses, hr.Hedge(eta=eta)).loss for eta in rule.rates]).T
        on_top = hr.allocate(copies, hr.AdaHedge()).bound
        assert hr.allocate(losses, rule).loss.sum() <= copies.sum(axis=0).min() + on_top + 1e-9
