"""The best weights under a loss made of two straight pieces: absolute, percentage, pinball.

This is a linear programme, but a dense one, on which SciPy's sparse solver takes minutes at a
thousand experts. Mehrotra's interior-point method needs some twenty Gram matrices instead.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from hedgerow._util.arrays import Floats

_MOST_STEPS = 100
_TOLERANCE = 1e-9


class _Point(NamedTuple):
    """An iterate, or a step. The optimum has `slack * price == 0`, element by element."""

    weights: Floats
    slack: Floats  # Each row's overshoot, then its undershoot, then the weights if convex.
    price: Floats
    level: float  # The multiplier of `sum(weights) == 1`.


def kinked_convex_mix(errors: Floats, over: Floats, under: Floats) -> Floats:
    """The convex weights of least loss, where a unit of error costs `over` or `under` by sign."""
    sizes = (over + under) @ np.abs(errors)
    if sizes.min() == 0:
        return np.asarray((sizes == 0) / np.count_nonzero(sizes == 0))
    # Every column is scaled to a mean loss near one, whatever the units and however bad it is.
    shares = sizes.min() / sizes
    design = errors * (over + under)[:, None]
    design *= len(errors) / sizes
    weights = (
        shares * _Programme(design, np.zeros(len(errors)), over / (over + under), shares).run()
    )
    return np.asarray(weights / weights.sum())


def kinked_linear_mix(forecasts: Floats, outcomes: Floats, over: Floats, under: Floats) -> Floats:
    """The unconstrained weights of least loss; `forecasts` must have orthonormal columns."""
    start = forecasts.T @ outcomes
    missed = (outcomes - forecasts @ start) * (over + under)
    unit = np.abs(missed).mean()
    if unit == 0 or not len(start):
        return start
    design = forecasts * ((over + under) / unit)[:, None]
    return start + _Programme(design, missed / unit, over / (over + under), None).run()


class _Programme:
    """Minimise `over @ max(e, 0) + (1 - over) @ max(-e, 0)`, where `e = design @ w - target`.

    With `shares`, subject to `w >= 0` and `shares @ w == 1`.
    """

    def __init__(self, design: Floats, target: Floats, over: Floats, shares: Floats | None):
        self.design, self.target, self.over, self.shares = design, target, over, shares
        self.cuts = [len(target), 2 * len(target)]

    def run(self) -> Floats:
        point = self._start()
        for _ in range(_MOST_STEPS):
            products = point.slack * point.price
            if products.sum() <= _TOLERANCE * self._loss(point.weights) + 1e-13 * len(self.target):
                break
            factor = self._factor(point)
            probe = self._direction(point, factor, -products)
            reached = _advance(point, probe)
            centre = products.mean() * (reached.slack @ reached.price / products.sum()) ** 3
            wanted = centre - products - probe.slack * probe.price
            point = _advance(point, self._direction(point, factor, wanted))
        return point.weights

    def _loss(self, weights: Floats) -> float:
        error = self.design @ weights - self.target
        return float(error @ (self.over - (error < 0)))

    def _start(self) -> _Point:
        rows, size = self.design.shape
        weights = np.zeros(size) if self.shares is None else np.full(size, 1 / self.shares.sum())
        error = self.design @ weights - self.target
        margin = np.abs(error).mean() + 1e-3
        slack = [np.maximum(error, 0) + margin, np.maximum(-error, 0) + margin]
        price = [np.full(rows, 0.5), np.full(rows, 0.5)]
        if self.shares is not None:
            slack.append(weights)
            price.append(margin * max(1, rows / size) / weights)
        return _Point(weights, np.concatenate(slack), np.concatenate(price), 0.0)

    def _factor(self, point: _Point) -> tuple[Floats, bool]:
        above, below, held = np.split(point.slack / point.price, self.cuts)
        scaled = self.design / np.sqrt(above + below)[:, None]
        normal = scaled.T @ scaled
        if self.shares is not None:
            normal += np.diag(1 / held)
        # Identical experts make the matrix singular to rounding.
        normal += np.diag(1e-12 * np.diag(normal))
        return linalg.cho_factor(normal, check_finite=False)

    def _direction(self, point: _Point, factor: tuple[Floats, bool], wanted: Floats) -> _Point:
        """The Newton step that changes `slack * price` by `wanted`."""
        above, below, _ = np.split(point.slack, self.cuts)
        price_above, price_below, price_held = np.split(point.price, self.cuts)
        want_above, want_below, want_held = np.split(wanted, self.cuts)
        give = above / price_above + below / price_below
        unmet = self.target + above - below - self.design @ point.weights
        pull = unmet + want_above / price_above - want_below / price_below
        right = self.design.T @ (pull / give - (self.over - price_above))
        if self.shares is None:
            weights, level = linalg.cho_solve(factor, right), 0.0
        else:
            right += want_held / point.weights + price_held + point.level * self.shares
            weights, along = linalg.cho_solve(factor, np.column_stack([right, self.shares])).T
            level = (1 - self.shares @ (point.weights + weights)) / (self.shares @ along)
            weights = weights + level * along
        slope = (self.design @ weights - pull) / give
        slack = [
            (want_above + above * slope) / price_above,
            (want_below - below * slope) / price_below,
        ]
        price = [-slope, slope]
        if self.shares is not None:
            slack.append(weights)
            price.append((want_held - price_held * weights) / point.weights)
        return _Point(weights, np.concatenate(slack), np.concatenate(price), level)


def _advance(point: _Point, step: _Point) -> _Point:
    """Go as far along `step` as keeps slacks and prices positive."""
    primal, dual = (
        1 / max(1.0, float(np.max(-change / now)) / 0.995)
        for now, change in ((point.slack, step.slack), (point.price, step.price))
    )
    return _Point(
        point.weights + primal * step.weights,
        point.slack + primal * step.slack,
        point.price + dual * step.price,
        point.level + dual * step.level,
    )
