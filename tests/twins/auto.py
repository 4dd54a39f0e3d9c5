"""`Auto` in plain NumPy, as docs/auto.md describes it, for point forecasts in one pool.

It shares no code with the library, and keeps what is needed to check the guarantee.
"""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np

LOSSES = {
    "square": (lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)),
    "absolute": (lambda p, y: abs(p - y), lambda p, y: np.sign(p - y)),
}
MEMBER_PRIOR = np.array([1, 1, 1, 1, 1, 1, 1, 0.5])
# Scope, discount and whether it uses the gradient.
POLY_MEMBERS = [
    ("position", 1, True),
    ("cell", 0.97, True),
    ("series", 1, False),
    ("position", 0.8, False),
]


def normalised(weights, among):
    weights = np.where(among, weights, 0.0)
    return weights / weights.sum() if weights.sum() > 0 else among / among.sum()


class Size:
    def __init__(self, rate):
        self.rate, self.count, self.value = rate, 0, 0.0

    def add(self, value, foreseen=False):
        self.count += 1
        if self.count <= 6:
            self.value = min(self.value, 1000 * value)
        value = min(value, 25 * self.value) if self.value and not foreseen else value
        self.value += (value - self.value) * max(self.rate, 1 / self.count)
        return self.value


class Trend:
    def __init__(self, *rates):
        self.rates, self.count, self.values = np.array(rates), 0, np.zeros(2)

    def add(self, value):
        self.count += 1
        self.values += (value - self.values) * np.maximum(self.rates, 1 / self.count)


class Poly:
    def __init__(self, experts, discount):
        self.discount, self.largest, self.round = discount, 0.0, []
        self.regret, self.variance = np.zeros(experts), np.zeros(experts)

    def weights(self):
        regret, self.round = np.sum(self.round, axis=0), []
        if np.abs(regret).max() > 1e-11:
            self.regret = self.discount * (self.regret + regret)
            self.variance = self.discount**2 * (self.variance + regret**2)
            self.largest = self.discount**2 * max(self.largest, (regret**2).max())
        return np.maximum(self.regret, 0) / np.maximum(self.largest + self.variance, 1e-300)


class Inverse:
    """Keeps every round, and discounts them afresh each time."""

    def __init__(self):
        self.rounds, self.round = [], []

    def weights(self):
        if self.round:
            self.rounds.append([sum(column) for column in zip(*self.round, strict=True)])
            self.round = []
        if not self.rounds:
            return 1.0
        fade = 0.97 ** np.arange(len(self.rounds), 0, -1)
        paid, usual, every = (fade @ np.array(part) for part in zip(*self.rounds, strict=True))
        doubt = 1e-9 + 3 * every / fade.sum()
        return ((usual + doubt) / (paid + doubt)) ** 4


class Blend:
    def __init__(self, prior):
        self.prior, self.gap, self.round = prior / prior.sum(), 1.0, []
        self.regret = np.zeros(len(prior))

    def tilted(self):
        rate = -np.log(self.prior.min()) / self.gap
        return rate, self.prior * np.exp(rate * (self.regret - self.regret.max()))

    def shares(self):
        if self.round:
            regret, self.round = np.sum(self.round, axis=0), []
            rate, weights = self.tilted()
            self.gap += max(0, np.log(weights @ np.exp(rate * regret) / weights.sum()) / rate)
            self.regret += regret
        weights = self.tilted()[1]
        return weights / weights.sum()


class Kalman:
    """The information form, solved once a round."""

    def __init__(self, size, penalty, persistence):
        self.prior, self.keep, self.round = np.eye(size) / penalty, persistence, []
        self.mean, self.covariance = np.zeros(size), self.prior

    def coefficients(self):
        if self.round:
            features, targets = map(np.array, zip(*self.round, strict=True))
            before, self.round = np.linalg.inv(self.covariance), []
            covariance = np.linalg.inv(before + features.T @ features)
            self.mean = self.keep * covariance @ (before @ self.mean + features.T @ targets)
            self.covariance = self.keep**2 * covariance + (1 - self.keep**2) * self.prior
        return self.mean


class Tilt:
    def __init__(self, size):
        self.mean, self.curvature, self.round = np.zeros(size), np.zeros(size), []

    def coefficients(self):
        if self.round:
            features, targets = map(np.array, zip(*self.round, strict=True))
            row_sums = np.abs(features).T @ np.abs(features).sum(axis=1)
            pull, self.round = features.T @ (targets - features @ self.mean), []
            self.mean = 0.999 * (self.mean + pull / (100 + self.curvature + row_sums))
            self.curvature = 0.999**2 * (self.curvature + (features**2).sum(axis=0))
        return self.mean


class Series:
    def __init__(self):
        self.count, self.last, self.reach, self.negative = 0, 0.0, 0.0, False
        self.slow, self.quick, self.error, self.slope = map(Size, (0.002, 0.1, 0.02, 0.02))
        self.trend = Trend(1, 0.1)


def middle_expert(x, towards):
    ranked = np.sort(x[~np.isnan(x)])
    low, high = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    return high if towards > (low + high) / 2 else low


class Auto:
    def __init__(self, experts, loss):
        self.loss, self.slope = LOSSES[loss]
        self.started, self.series = False, defaultdict(Series)
        self.cells = defaultdict(lambda: Trend(0.3, 0.03))
        self.inverses = [defaultdict(Inverse), defaultdict(Inverse)]
        self.polys = [defaultdict(lambda d=d: Poly(experts, d)) for _, d, _ in POLY_MEMBERS]
        self.blends = defaultdict(lambda: Blend(MEMBER_PRIOR))
        self.final = Blend(np.array([3.0, 1, 1, 1]))
        self.pooled, self.tilt = Kalman(7, 50, 1), Tilt(experts)
        self.read = experts if experts <= 96 else 0
        self.by_position = defaultdict(lambda: Kalman(7 + self.read, 30, 0.999))
        self.member_regret = np.zeros(len(MEMBER_PRIOR))

    def issue(self, x, name, position):
        series, trusted = self.series[name], ~np.isnan(x)
        keys = {"series": name, "position": position, "cell": (name, position)}
        if series.count >= 3:
            pivot = middle_expert(x, series.last)
            trusted &= abs(x - pivot) <= 20 * max(series.reach, abs(pivot - series.last))
        row = SimpleNamespace(raw=x, x=np.where(trusted, x, 0), trusted=trusted, series=series)
        row.inverses = [self.inverses[0][name], self.inverses[1][keys["cell"]]]
        row.polys = [self.polys[i][keys[member[0]]] for i, member in enumerate(POLY_MEMBERS)]
        row.cell, row.blender = self.cells[keys["cell"]], self.blends[position]

        distance = abs(x - np.nanmedian(x))
        typical = distance[trusted].mean()
        robust = (1 + (distance / typical) ** 2) ** -2 if self.started and typical else 1.0
        proposals = [1.0, robust, *(member.weights() for member in row.inverses + row.polys)]
        row.proposals = np.array([normalised(weights, trusted) for weights in proposals])
        row.members = row.proposals @ row.x
        row.weights = row.blender.shares() @ row.proposals
        row.blend = row.weights @ row.x

        row.size = series.error.value
        unit = 1 / row.size if row.size else 0
        middles = np.array([x[trusted].mean(), np.nanmedian(x)]) - row.blend
        signals = np.r_[
            np.clip(unit * np.r_[series.trend.values, row.cell.values, middles], -3, 3),
            np.clip(unit * (series.last - row.blend), -6, 6),
        ]
        distances = np.clip(unit * (row.x - row.blend), -3, 3) * trusted
        row.fits = [
            (self.pooled, signals),
            (self.by_position[position], np.r_[signals, distances[: self.read]]),
            (self.tilt, distances),
        ]
        moves = [0, *(fit.coefficients() @ features for fit, features in row.fits)]
        row.options = row.blend + row.size * np.clip(moves, -2, 2)
        if not series.negative and np.nanmin(x) >= 0:
            row.options = np.maximum(row.options, 0)
        row.forecast = self.final.shares() @ row.options
        return row

    def settle(self, row, y):
        self.started, series = True, row.series
        middle = middle_expert(row.raw, y)
        miss = max(abs(y - middle), abs(y - series.last) if series.count else 0)
        series.count, series.last = series.count + 1, y
        usual = self.loss(middle, y)
        foreseen = 25 * np.nanmin(self.loss(row.raw, y)) < usual
        reach = min(series.reach, 25 * miss) if series.count <= 6 else series.reach
        most = max(5 * reach, foreseen * abs(y - middle)) if reach else np.inf
        series.reach = max(0.999 * reach, min(miss, most))
        series.negative |= min(y, np.nanmin(row.raw)) < 0
        scale = max(
            series.slow.add(usual, foreseen), series.quick.add(usual, foreseen) / 3, usual / 25
        )
        self.teach_members(row, y, usual, scale)
        self.teach_corrections(row, y)

        first = self.slope(row.blend, y) * (row.blend - row.members)
        second = self.slope(row.forecast, y) * (row.forecast - row.options)
        weight = 1 / max(scale, abs(first).max() / 25, abs(second).max() / 25)
        row.blender.round.append(weight * first)
        self.final.round.append(weight * second)
        self.member_regret += weight * (self.loss(row.forecast, y) - self.loss(row.members, y))

    def teach_members(self, row, y, usual, scale):
        losses, trusted = self.loss(row.x, y), row.trusted
        paid = np.minimum(losses / scale, usual / scale + 25)
        for inverse in row.inverses:
            inverse.round.append((trusted * paid, trusted * usual / scale, usual / scale))
        for index, poly in enumerate(row.polys):
            own, weights = row.members[4 + index], row.proposals[4 + index]
            fed = self.slope(own, y) * row.x if POLY_MEMBERS[index][2] else losses
            regret = trusted * (weights @ fed - fed)
            poly.round.append(regret / max(scale, abs(regret).max() / 25))

    def teach_corrections(self, row, y):
        series, error, pull = row.series, abs(y - row.blend), -self.slope(row.blend, y)
        size, limit = series.error.add(error), 3 * min(1, error / series.error.value)
        residual = np.clip(pull / series.slope.add(abs(pull)), -limit, limit)
        series.trend.add(residual * size)
        row.cell.add(residual * size)
        for fit, features in row.fits:
            fit.round.append((features * row.size / size, residual))


def run(forecasts, outcomes, loss, block, delay):
    """Combine (steps, series, experts); return forecasts, weights, and the regret to members."""
    steps, count, experts = forecasts.shape
    auto, rows = Auto(experts, loss), {}
    for turn in range(steps // block + delay + 1):
        for step in range((turn - delay - 1) * block, (turn - delay) * block):
            for series in range(count if step >= 0 else 0):
                auto.settle(rows[step, series], outcomes[step, series])
        for step in range(turn * block, min((turn + 1) * block, steps)):
            for series in range(count):
                rows[step, series] = auto.issue(forecasts[step, series], series, step % block)
    combined, weights = zip(*((row.forecast, row.weights) for row in rows.values()), strict=True)
    return np.array(combined), np.array(weights), auto.member_regret
