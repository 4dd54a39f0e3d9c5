"""The screen's tests of magnitude in plain NumPy, as docs/bad-feeds.md states them.

It covers one positive series of points whose median stays sound, once it has had 50 outcomes, and
shares no code with the library.
"""

import numpy as np

PLACEHOLDERS = (-99, -999, -9999, 999, 9999, 99999)


class Screen:
    def __init__(self):
        self.count, self.low, self.high = 0, np.inf, -np.inf
        self.level = self.error = self.size = 0.0
        self.surge = 1.0

    def median(self, forecasts):
        ranked = np.sort([x for x in forecasts if x not in PLACEHOLDERS])
        pair = ranked[[(len(ranked) - 1) // 2, len(ranked) // 2]]
        return pair[np.abs(pair - self.level).argmin()]

    def is_suspect(self, value, median):
        error = self.error * max(median / self.size, 1) + 2 * median / (self.count + 1) ** 2
        is_steady = self.low > self.high / 4
        error = min(error, median / 10) if is_steady else error
        is_clear = is_steady or self.low > max(self.high / 30, 4 * self.error)
        outside = not self.low <= value <= self.high
        if value in PLACEHOLDERS and outside and abs(value - median) > 3 * error:
            return True
        limit = max(5 * median, 2 * self.high * self.surge**2, median + 30 * error)
        limit = min(limit, 30 * max(median, error))
        too_small = is_clear and value < min(median / 5, self.low / 2) and median > 4 * error
        wrong = abs(value) > limit or too_small or value < -self.high / 2
        return wrong and abs(value - median) > 8 * error

    def learn(self, median, outcome):
        miss, centre = abs(outcome - median), median
        if self.count >= 10 and miss > 5 * self.error:
            miss, centre = min(miss, 5 * self.error * max(median / self.size, 1)), outcome
        if self.count:
            self.low += 0.0003 * (centre - self.low)
            self.high += 0.0003 * (centre - self.high)
        self.count, self.level = self.count + 1, median
        rate = max(0.02, 1 / self.count)
        self.error += rate * (miss - self.error)
        self.size += rate * (median - self.size)
        self.surge = np.clip(outcome / self.high, 1, 2) if self.count > 10 else 1.0
        self.low, self.high = min(self.low, centre, outcome), max(self.high, centre, outcome)


def suspects(forecasts, outcomes, start=50):
    """Which forecasts and which outcomes are set aside. Rows before `start` must be sound."""
    screen = Screen()
    asleep, unheard = np.zeros(forecasts.shape, bool), np.zeros(len(outcomes), bool)
    for row, (values, outcome) in enumerate(zip(forecasts, outcomes, strict=True)):
        median = screen.median(values)
        if row >= start:
            asleep[row] = [screen.is_suspect(value, median) for value in values]
            unheard[row] = screen.is_suspect(outcome, median)
        if not unheard[row]:
            screen.learn(median, outcome)
    return asleep, unheard
