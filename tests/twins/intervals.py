"""A plain twin of the intervals, for one series in blocks, with no exact or suspect outcome."""

from statistics import NormalDist

import numpy as np


def log_ratio(value, usual, least):
    return np.log(least + (1 - least) * value / usual) if usual > 0 else 0.0


class Tracker:
    def __init__(self, logs, densities, heaviest=1.0):
        self.logs, self.densities, self.heaviest = logs + 0 * densities, densities, heaviest
        self.evidence, self.round = 0.0, []

    def current(self):
        if arrived := sum(weight for weight, _ in self.round):
            share = min(self.heaviest / arrived, 1)
            self.evidence = 0.998 * self.evidence + share * arrived
            rate = share * np.minimum(1 / (self.densities * (self.evidence + 50)), 0.1)
            step = rate * sum(weight * excess for weight, excess in self.round)
            self.logs, self.round = self.logs + step.clip(-0.1, 0.1), []
        return self.logs


class Sizes:
    PRIOR = np.array([0, 0.5, 0.2, 0.2, 0, 0, 0, 1])

    def __init__(self, block):
        self.n = self.error = self.latest = self.spread = self.level = self.swing = self.lag = 0.0
        self.ratios, self.ratio = [[] for _ in range(block)], np.ones(block)
        self.last, self.habit = np.zeros(block), np.zeros(block)
        self.gram, self.moments, self.beta = np.zeros((8, 8)), np.zeros(8), self.PRIOR.copy()
        self.logs, self.per_spread, self.due = [], 1.0, False

    def refit(self):
        self.due, self.per_spread = False, np.exp(sum(self.logs) / (len(self.logs) + 1))
        matrix, right = self.gram + 20 * np.eye(8), self.moments + 20 * self.PRIOR
        for row in range(8):
            self.beta[row] += (right[row] - matrix[row] @ self.beta) / matrix[row, row]
        self.gram, self.moments = 0.9996 * self.gram, 0.9996 * self.moments

    def estimate(self, forecast, spread, place):
        if self.due:
            self.refit()
        n, here, everywhere = self.n, self.ratios[place], np.concatenate(self.ratios)
        typical = (self.spread * n + spread) / (n + 1)
        usual = (self.error * n + self.per_spread * typical) / (n + 1)
        warm, overall = len(everywhere) >= 50, (sum(everywhere) + 10) / (len(everywhere) + 10)
        own = [
            log_ratio(self.ratio[place], 1, 0.02),
            log_ratio(self.latest, usual, 0.2),
            log_ratio(spread, typical, 0.1),
            np.arcsinh((forecast - self.level) / (self.swing + 0.1 * usual)),
            warm * log_ratio(abs(forecast - self.last[place]), max(usual, self.latest), 0.5),
            warm * log_ratio(abs(forecast - self.habit[place]), max(usual, self.latest), 0.5),
        ]
        peers = log_ratio((sum(here) + 10 * overall) / (len(here) + 10), overall, 0.02)
        borrowed = warm * max(1 - len(here) / 30, 0) * peers
        clues = np.r_[1, n / (n + 10) * np.array(own), borrowed]
        return n, usual, usual * np.exp(np.clip(self.beta @ clues, -2.5, 1.5)), clues

    def learn(self, forecast, spread, place, outcome, seen, usual, size, clues):
        error, self.lag = abs(outcome - forecast), max(self.lag, self.n - seen)
        weight = seen / (seen + 10) / (1 + self.lag)
        if weight:
            self.due, here = True, self.ratios[place]
            self.gram += weight * np.outer(clues, clues)
            self.moments += weight * clues * (np.log(size / usual) + min(error / size, 4) - 1)
            here.append(min(error / usual, 4))
            self.ratio[place] += (here[-1] - self.ratio[place]) / min(len(here) + 3, 30)
            self.habit[place] += (forecast - self.habit[place]) / min(len(here), 10)
            self.last[place] = outcome
        if self.n >= 3:
            error = min(error, 10 * max(size, self.error, self.latest))
        self.n += 1
        self.error += (error - self.error) / min(self.n, 1000)
        self.latest += (error - self.latest) / min(self.n, 3)
        self.spread += (spread - self.spread) / min(self.n, 1000)
        self.level += (forecast - self.level) / min(self.n, 1000)
        self.swing += (abs(forecast - self.level) - self.swing) / min(self.n, 1000)
        self.logs.append(np.log(self.error / self.spread))
        return weight


def interval(experts, forecasts, outcomes, level, block):
    """The lower and upper end of each row's interval."""
    tail, sides = (100 - level) / 200, np.array([-1, 1])
    density = np.full(2, -1.3 * tail * np.log(2 * tail))
    shape = Tracker(np.log(NormalDist().inv_cdf(1 - tail) * np.sqrt(np.pi / 2)), density, np.inf)
    places, heights = ([Tracker(0.0, density) for _ in range(count)] for count in (block, 9))
    sizes, correction, ends = Sizes(block), 0.0, np.empty((len(outcomes), 2))
    for start in range(0, len(outcomes), block):
        issued = []
        for place, row in enumerate(range(start, start + block)):
            facts = forecasts[row], np.abs(experts[row] - forecasts[row]).mean(), place
            seen, _, size, clues = estimate = sizes.estimate(*facts)
            shares = np.maximum(1 - np.abs(np.clip(clues[4] / 0.4, -4, 4) - np.arange(-4, 5)), 0)
            logs = shape.current() + places[place].current() + correction
            logs += sum(
                s * tracker.current() for s, tracker in zip(shares, heights, strict=True) if s
            )
            reach = size * (1 + 1.5 / (1 + seen))
            ends[row] = forecasts[row] + sides * reach * np.exp(logs)
            issued.append((row, facts, estimate, shares, reach))
        warm = sum(map(len, sizes.ratios)) >= 50
        for row, facts, estimate, shares, reach in issued:
            if not (weight := sizes.learn(*facts, outcomes[row], *estimate)):
                continue
            beyond = sides * (outcomes[row] - forecasts[row]) / reach > np.exp(shape.logs)
            shape.round.append((weight, beyond - tail))
            excess = (sides * (outcomes[row] - ends[row]) > 0) - tail
            if warm:
                places[facts[2]].round.append((1.0, np.full(2, excess.mean())))
                for share, tracker in zip(shares, heights, strict=True):
                    tracker.round.append((weight * share, excess))
            correction += excess.sum() / (
                2 * density[0] * (150 / np.sqrt(2 * tail) + 4 * sizes.lag)
            )
    return ends
