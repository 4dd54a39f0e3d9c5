"""`Auto(screen=None)` in plain NumPy, as docs/auto.md describes it, for points in one pool.

It shares no code with the library, and keeps what is needed to check the guarantee.
"""

from collections import defaultdict
from datetime import datetime
from types import SimpleNamespace

import numpy as np

from twins import context as with_context

LOSSES = {
    "square": (lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)),
    "absolute": (lambda p, y: abs(p - y), lambda p, y: np.sign(p - y)),
}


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


class Patient:
    """Holds back rows of regrets until they are due."""

    def __init__(self, patience):
        self.patience, self.waiting, self.sizes, self.due = patience, [], [], False

    def add(self, regret, size):
        self.waiting.append(regret)
        self.sizes.append(size)
        self.due |= len(self.waiting) >= min(self.patience, len(self.sizes) / 64)
        self.due |= size > 8 * np.mean(self.sizes)

    def take(self):
        if not self.due:
            return []
        rows, self.waiting, self.due = self.waiting, [], False
        return rows


class Poly(Patient):
    def __init__(self, experts, discount, patience):
        super().__init__(patience)
        self.discount, self.largest = discount, 0.0
        self.regret, self.variance = np.zeros(experts), np.zeros(experts)

    def weights(self):
        regret = np.sum(self.take(), axis=0)
        if np.abs(regret).max() > 1e-11:
            self.regret = self.discount * (self.regret + regret)
            self.variance = self.discount**2 * (self.variance + regret**2)
            self.largest = self.discount**2 * max(self.largest, (regret**2).max())
        return np.maximum(self.regret, 0) / np.maximum(self.largest + self.variance, 1e-300)


class Inverse:
    """Keeps every round, and discounts them afresh each time."""

    def __init__(self, discount):
        self.discount, self.rounds, self.round = discount, [], []

    def weights(self):
        if self.round:
            self.rounds.append([sum(column) for column in zip(*self.round, strict=True)])
            self.round = []
        if not self.rounds:
            return 1.0
        fade = self.discount ** np.arange(len(self.rounds), 0, -1)
        paid, usual, every = (fade @ np.array(part) for part in zip(*self.rounds, strict=True))
        doubt = 1e-9 + 3 * every / fade.sum()
        return ((usual + doubt) / (paid + doubt)) ** 4


class Blend(Patient):
    def __init__(self, prior, gap=1.0, steadiness=0.0, patience=32):
        super().__init__(patience)
        self.prior, self.gap, self.steadiness = np.array(prior) / sum(prior), gap, steadiness
        self.regret, self.seen = np.zeros(len(prior)), 0

    def tilted(self):
        rate = -np.log(self.prior.min()) / self.gap
        return rate, self.prior * np.exp(rate * (self.regret - self.regret.max()))

    def shares(self):
        crowd, self.seen = len(self.sizes) - self.seen, len(self.sizes)
        if rows := self.take():
            regret, (rate, weights) = np.sum(rows, axis=0), self.tilted()
            self.gap += max(0, np.log(weights @ np.exp(rate * regret) / weights.sum()) / rate)
            self.gap = max(self.gap, self.steadiness * (crowd - 1))
            self.regret += regret
        weights = self.tilted()[1]
        return weights / weights.sum()


class Regression:
    """A Kalman filter in information form, solved once a round."""

    def __init__(self, size, penalty, keep, crowding, limit, level):
        self.prior, self.keep, self.crowding = np.eye(size) / penalty, keep, crowding
        self.limit, self.level, self.noise, self.rounds, self.round = limit, level, 1.0, 0, []
        self.mean, self.covariance = np.zeros(size), self.prior

    def move(self, features):
        if self.round:
            rows, targets, noises = map(np.array, zip(*self.round, strict=True))
            turn, attention = self.rounds * (5**0.5 - 1) / 2 % 1, (40 / len(features)) ** 2
            weighted = rows.T / (self.noise * noises) * (self.rounds <= 1000 or turn < attention)
            before = np.linalg.inv(self.covariance)
            covariance = np.linalg.inv(before + weighted @ rows)
            self.mean = self.keep * covariance @ (before @ self.mean + weighted @ targets)
            self.covariance = self.keep**2 * covariance + (1 - self.keep**2) * self.prior
            self.noise, self.rounds, self.round = len(rows) ** self.crowding, self.rounds + 1, []
        return np.clip(self.mean @ features, -self.limit, self.limit)


class Tilt:
    def __init__(self, size):
        self.mean, self.curvature, self.round = np.zeros(size), np.zeros(size), []

    def move(self, distances):
        if self.round:
            features, targets = map(np.array, zip(*self.round, strict=True))
            row_sums = np.abs(features).T @ np.abs(features).sum(axis=1)
            pull, self.round = features.T @ (targets - features @ self.mean), []
            self.mean = 0.999 * (self.mean + pull / (100 + self.curvature + row_sums))
            self.curvature = 0.999**2 * (self.curvature + (features**2).sum(axis=0))
        return np.clip(self.mean @ distances, -2, 2)


class Series:
    def __init__(self):
        self.count, self.last, self.step, self.blend, self.negative = 0, 0.0, 0.0, 0.0, False
        self.slow, self.quick, self.error, self.slope = map(Size, (0.002, 0.1, 0.02, 0.02))
        self.usual_error, self.trend, self.distance = Size(0.002), Trend(1, 0.1), Trend(0.02, 0.02)
        self.level, self.spread = Trend(0.002, 0.002), Trend(0.002, 0.002)

    def score_of(self, blend):
        spread = self.spread.values[0]
        return np.clip((blend - self.level.values[0]) / spread, -4, 4) if spread else 0.0


def calendar(time):
    if time is None:
        return np.zeros(9)
    angle = 2 * np.pi * (time - datetime(1970, 1, 1)).total_seconds() / 86400 / 365.2425
    return np.r_[np.sin(angle), np.cos(angle), np.eye(7)[time.weekday()] - 1 / 7]


def middle_expert(x, towards):
    ranked = np.sort(x[~np.isnan(x)])
    low, high = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    return high if towards > (low + high) / 2 else low


class Auto:
    def __init__(self, experts, loss, blocked, columns):
        self.loss, self.slope = LOSSES[loss]
        self.started, self.blocked, self.series = False, blocked, defaultdict(Series)
        self.cells, self.cell_outcomes = defaultdict(lambda: Trend(0.3, 0.03)), {}
        self.inverses = defaultdict(lambda: Inverse(0.9)), defaultdict(lambda: Inverse(0.99))
        self.steady = defaultdict(lambda: Poly(experts, 1, 8))
        self.drifting = defaultdict(lambda: Poly(experts, 0.97, 1))
        self.context = with_context.Context(experts, columns) if columns else None
        priors = [4, 1, 1, 1, 1, 1] + [2] * bool(columns)
        self.first = Blend(priors)
        self.second = Blend([1, 1, 2, 0.5] + [1, 2] * blocked + [1] * bool(columns))
        self.fallback = Blend([1, 0.08], gap=0.5, steadiness=5.0, patience=16)
        self.read, self.few = experts * (experts <= 96), experts * (experts <= 16)
        self.pooled = Regression(22, 20, 1, 0.65, 25, level=True)
        self.by_position = defaultdict(lambda: Regression(10 + self.read, 20, 0.999, 0, 2, False))
        self.tilt, self.block_tilt = Tilt(experts), Tilt(experts)
        self.forgetful = Regression(22 + self.few, 30, 0.997, 0.25, 12, level=True)
        self.member_regret = np.zeros(len(priors))

    def issue(self, x, name, position, time, cells):
        awake, series = ~np.isnan(x), self.series[name]
        row = SimpleNamespace(raw=x, x=np.nan_to_num(x), awake=awake, series=series, cells=cells)
        row.name, row.position, row.cell = name, position, (name, position)
        self.blend_members(row)
        self.correct(row, time)
        share = self.fallback.shares()[1]
        row.forecast = row.corrected + share * (row.members[0] - row.corrected)
        row.weights += share * (row.proposals[0] - row.weights)
        return row

    def blend_members(self, row):
        row.inverses = [self.inverses[0][row.name], self.inverses[1][row.cell]]
        row.polys = [self.steady[row.position], self.drifting[row.cell]]
        distance = abs(row.raw - np.nanmedian(row.raw))
        typical = np.nanmean(distance)
        robust = (1 + (distance / typical) ** 2) ** -2 if self.started and typical else 1.0
        learners = [row.inverses[0], *row.polys, *row.inverses[1:]]
        proposals = [1.0, robust, *(member.weights() for member in learners)]
        if self.context:
            proposals.append(self.context.weights(row))
        row.proposals = np.array([normalised(weights, row.awake) for weights in proposals])
        row.members = row.proposals @ row.x
        row.weights = self.first.shares() @ row.proposals
        row.blend = row.weights @ row.x

    def correct(self, row, time):
        series, blend = row.series, row.blend
        row.size, row.level = series.error.value, series.score_of(blend)
        row.unit = unit = 1 / row.size if row.size else 0
        reach = max(3, 3 * unit * series.distance.values[0])
        middles = np.array([np.nanmean(row.raw), np.nanmedian(row.raw)]) - blend
        signals = np.r_[
            unit * np.r_[series.trend.values, self.cells[row.cell].values],
            np.clip(unit * middles, -reach, reach),
            unit * np.r_[series.last - blend, series.step, blend - series.blend],
            unit * (self.cell_outcomes.get(row.cell, blend) - blend),
            unit * series.usual_error.value * np.r_[1, row.level, abs(row.level), calendar(time)],
        ]
        row.signals = signals = np.clip(signals, -25, 25)
        distances = np.clip(unit * (row.x - blend), -reach, reach) * row.awake
        row.fits = [
            (self.pooled, signals),
            (self.by_position[row.position], np.r_[signals[:10], distances[: self.read]]),
            (self.tilt, np.clip(distances, -3, 3) * (not self.read)),
            (self.forgetful, np.r_[signals, distances[: self.few]]),
            (self.block_tilt, np.clip(distances, -3, 3)),
        ][: 5 if self.blocked else 3]
        moves = [0, *(fit.move(features) for fit, features in row.fits)]
        if self.context:
            moves.append(self.context.move(row))
        row.options = blend + row.size * np.array(moves)
        if not series.negative and np.nanmin(row.raw) >= 0:
            row.options = np.maximum(row.options, 0)
        row.corrected = self.second.shares() @ row.options

    def settle(self, row, y):
        self.started, series = True, row.series
        usual = self.loss(middle_expert(row.raw, y), y)
        foreseen = 25 * np.nanmin(self.loss(row.raw, y)) < usual
        series.negative |= min(y, np.nanmin(row.raw)) < 0
        scale = max(
            series.slow.add(usual, foreseen), series.quick.add(usual, foreseen) / 3, usual / 25
        )
        self.teach_members(row, y, usual, scale)
        self.teach_corrections(row, y)

        first = self.slope(row.blend, y) * (row.blend - row.members)
        second = self.slope(row.corrected, y) * (row.corrected - row.options)
        paid = self.loss(row.forecast, y)
        third = paid - self.loss(np.array([row.corrected, row.members[0]]), y)
        widest = abs(np.r_[first, second, third]).max()
        weight = 1 / max(scale, widest / 25)
        self.first.add(weight * first, weight * widest)
        self.second.add(weight * second, weight * widest)
        self.fallback.add(weight * third, weight * abs(third).max())
        self.member_regret += weight * (paid - self.loss(row.members, y))

    def teach_members(self, row, y, usual, scale):
        losses, awake = self.loss(row.x, y), row.awake
        paid = np.minimum(losses / scale, usual / scale + 25)
        for inverse in row.inverses:
            inverse.round.append((awake * paid, awake * usual / scale, usual / scale))
        for poly, own in zip(row.polys, row.members[3:5], strict=True):
            regret = awake * self.slope(own, y) * (own - row.x)
            regret /= max(scale, abs(regret).max() / 25)
            poly.add(regret, abs(regret).max())
        if self.context:
            self.context.teach_weights(row, paid, usual / scale)

    def teach_corrections(self, row, y):
        series, error = row.series, abs(y - row.blend)
        size, usual = series.error.add(error), series.usual_error.add(error)
        series.slope.add(abs(self.slope(row.blend, y)))
        limits = 3 * np.minimum(1, abs(y - row.options) / size)
        steps = size * np.clip(-self.slope(row.options, y) / series.slope.value, -limits, limits)
        targets = row.unit * (row.options - row.blend + steps)

        def noise(level):
            return (row.unit * (usual if level else size)) ** 2 if row.size else np.inf

        for index, (fit, features) in enumerate(row.fits, 1):
            if isinstance(fit, Tilt):
                fit.round.append((features * row.size / size, steps[0] / size))
            else:
                fit.round.append((features, targets[index], noise(fit.level)))
        if self.context:
            stretch = max(1, abs(y - row.options[-1]) / max(size, abs(steps[-1])))
            target = row.unit * (row.options[-1] - row.blend + stretch * steps[-1])
            self.context.teach_correction(row, target, stretch * noise(True))

        series.trend.add(steps[0])
        self.cells[row.cell].add(steps[0])
        series.distance.add(np.nanmean(abs(row.raw - row.blend)))
        series.spread.add(abs(row.blend - series.level.values[0]) if series.count else 0)
        series.level.add(row.blend)
        series.step = y - series.last if series.count else 0
        series.count, series.last, series.blend = series.count + 1, y, row.blend
        self.cell_outcomes[row.cell] = y


def run(forecasts, outcomes, loss, block, delay, times=None, context=None):
    """Combine (steps, series, experts); return forecasts, weights, and the regret to members.

    `times` has a datetime for each step, and `context` is (steps, series, columns) of objects.
    """
    steps, count, experts = forecasts.shape
    context = np.empty((steps, count, 0)) if context is None else context
    auto, rows = Auto(experts, loss, block > 1, context.shape[2]), {}
    for turn in range(steps // block + delay + 1):
        for step in range((turn - delay - 1) * block, (turn - delay) * block):
            for series in range(count if step >= 0 else 0):
                auto.settle(rows[step, series], outcomes[step, series])
        for step in range(turn * block, min((turn + 1) * block, steps)):
            for series in range(count):
                known = times and times[step], context[step, series]
                rows[step, series] = auto.issue(
                    forecasts[step, series], series, step % block, *known
                )
    combined, weights = zip(*((row.forecast, row.weights) for row in rows.values()), strict=True)
    return np.array(combined), np.array(weights), auto.member_regret
