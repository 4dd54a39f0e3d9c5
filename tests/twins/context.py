"""What context adds to the twin of `Auto`, as docs/context.md describes it. No value is wild."""

from collections import defaultdict

import numpy as np


def curve(score):
    return np.array([score, *np.maximum([-score - 1, score, score - 1, score - 2], 0)])


class Scale:
    def __init__(self):
        self.count, self.mean, self.deviation = 0, 0.0, 0.0

    def add(self, number):
        self.count += 1
        step, rate = number - self.mean, 2 / (self.count + 1)
        self.mean += rate * step
        self.deviation += rate * (abs(step) * (self.count > 1) - self.deviation)

    def score(self, number):
        return np.clip((number - self.mean) / max(self.deviation, 1e-150), -4, 4)


class Filter:
    """A Kalman filter over named terms. A category's terms ignore their covariances."""

    def __init__(self):
        self.mean, self.covariance = defaultdict(float), {}
        self.explained = self.claimed = 0.0

    def gate(self):
        return np.clip(2 * (self.explained + 1) / (self.claimed + 2), 0, 1)

    def fit(self, terms):
        return sum(self.mean[name] * value for name, value in terms.items())

    def gains(self, terms):
        def covariance(a, b):
            return self.covariance.get((a, b), (a == b) / 30)

        return {a: sum(covariance(a, b) * value for b, value in terms.items()) for a in terms}

    def variance(self, terms):
        return sum(gain * terms[name] for name, gain in self.gains(terms).items())

    def update(self, terms, surprise, variance):
        gains = self.gains(terms)
        for a, gain in gains.items():
            self.mean[a] += gain * surprise / variance
            for b in gains if isinstance(a, int) else [a]:
                before = self.covariance.get((a, b), (a == b) / 30)
                self.covariance[a, b] = before - gain * gains[b] / variance


class Position:
    def __init__(self, columns):
        self.core, self.columns = Filter(), [Filter() for _ in range(columns)]
        self.rows, self.noise = 0, 1.0


class Context:
    def __init__(self, experts, columns):
        self.scales, self.categories, self.last = defaultdict(Scale), set(), {}
        self.positions, self.columns = defaultdict(lambda: Position(columns)), columns
        self.paid, self.usual = np.zeros(experts), np.zeros(experts)
        self.bins, self.rounds, self.due, self.usuals = {}, 0, False, []

    def read(self, row):
        """Each cell as a score and a bin. A missing cell has no bin."""
        for column, cell in enumerate(row.cells):
            scale = self.scales[row.name, column]
            if isinstance(cell, str):
                yield 0.0, cell if (column, cell) in self.categories else None
            elif cell is None or not scale.count:
                yield 0.0, None
            else:
                yield (
                    scale.score(cell),
                    np.digitize(scale.score(cell), [-1.501, 0.001, 1.501, 3.001]),
                )

    def weights(self, row):
        if self.due:
            self.due, self.rounds = False, self.rounds + 1
            self.paid, self.usual = 0.9995 * self.paid, 0.9995 * self.usual
        ratios = self.ratios = (self.paid + 1) / (self.usual + 1)
        doubt = 5 * np.mean(self.usuals or 1)
        losses = ratios.copy()
        for column, (_, bin) in enumerate(self.read(row)):
            paid, usual, _ = self.bins.get((column, bin), (0, 0, 0))
            losses *= (paid + doubt * ratios) / ((usual + doubt) * ratios)
        return losses**-4

    def teach_weights(self, row, paid, usual):
        for column, cell in enumerate(row.cells):
            if isinstance(cell, str):
                self.categories.add((column, cell))
            elif cell is not None:
                self.scales[row.name, column].add(cell)
        paid, usual, ratios = paid + 0.02, usual + 0.02, self.ratios
        self.usuals.append(usual)
        self.paid, self.usual = self.paid + row.awake * paid, self.usual + row.awake * usual
        self.due, losses = True, np.where(row.awake, paid, usual * ratios)
        for column, (_, bin) in enumerate(self.read(row)):
            if bin is not None:
                before, usual_before, then = self.bins.get((column, bin), (0, 0, 0))
                keep = 1 / (1 + 0.0005 * (self.rounds - then))
                self.bins[column, bin] = (
                    keep * before + losses,
                    keep * usual_before + usual,
                    self.rounds,
                )

    def terms(self, row):
        size = row.signals[10]
        for cell, (score, bin), (before, last) in zip(
            row.cells, self.read(row), row.last, strict=True
        ):
            if isinstance(cell, str):
                ways = {("plain", bin): 1, ("level", bin): row.level, ("last", last): 1}
                yield {name: 5 * size * value for name, value in ways.items() if name[1]}
            else:
                terms = np.r_[curve(score), row.level * curve(score), curve(score) - curve(before)]
                yield {} if bin is None else dict(enumerate(size * terms))

    def move(self, row):
        position = self.positions[row.position]
        if position.rows:
            position.noise, position.rows = position.rows**0.5, 0
        last = self.last.get(row.cell, [(0.0, None)] * self.columns)
        row.last = [
            (now if was is None or bin is None else then, was)
            for (now, bin), (then, was) in zip(self.read(row), last, strict=True)
        ]
        return np.clip(self.fit(row, position), -200, 200)

    def fit(self, row, position):
        pairs = zip(position.columns, self.terms(row), strict=True)
        core = position.core.fit(dict(enumerate(row.signals)))
        return core + sum(column.gate() * column.fit(terms) for column, terms in pairs)

    def teach_correction(self, row, target, noise):
        position = self.positions[row.position]
        position.rows += 1
        if row.size:
            noise, surprise = noise * position.noise, target - self.fit(row, position)
            signals = dict(enumerate(row.signals))
            pairs = list(zip(position.columns, self.terms(row), strict=True))
            variance = noise + position.core.variance(signals)
            variance += sum(column.gate() * column.variance(terms) for column, terms in pairs)
            position.core.update(signals, surprise, variance)
            for column, terms in pairs:
                fitted, gate = column.fit(terms), column.gate()
                column.explained += fitted * (surprise + gate * fitted) / noise
                column.claimed += fitted**2 / noise
                own = variance + (1 - gate) * column.variance(terms)
                column.update(terms, surprise - (1 - gate) * fitted, own)
        self.last[row.cell] = list(self.read(row))
