"""Which context values go with outcomes that the screen doubts.

A shop's zero on a holiday looks like a dead feed. What tells them apart is that the zero comes back
whenever the holiday's flag does, and that no ordinary outcome comes with that flag.
"""

import math

from hedgerow._engine.foresight import bears_out
from hedgerow._jit.lanes import maximum, where
from hedgerow._jit.records import Record, issued, kept
from hedgerow._jit.steps import rare, step
from hedgerow._jit.vectors import Vector, blocks

# So many events must go with a value first. With fewer, one of many idle columns would by chance.
EVENTS = 3.0


@step
def _is_raised(value: float, number: float, text: float, mean: float) -> bool:
    """Whether a cell is the flag's category, or a number nearer to the flag than to the mean."""
    return (text == value) | (abs(number - value) < abs(number - mean))


class ContextFlags(Record):
    """For each column of a series, one value that may flag such outcomes."""

    value: Vector = kept("context", start=math.nan)
    ratio: Vector = kept("context")
    """The outcome over the experts' median, when that value came."""
    events: Vector = kept("context")
    vouched: bool = issued()

    @rare
    def vouches(
        self, numbers: Vector, texts: Vector, mean: Vector, ratio: float, is_new: bool
    ) -> bool:
        """Count a doubted outcome; return whether a proven flag accounts for it.

        Doubted outcomes in a row are one event, of which only the first `is_new`.
        """
        for column in range(len(numbers)):
            number, text = numbers[column], texts[column]
            value, events = self.value[column], self.events[column]
            raised = _is_raised(value, number, text, mean[column])
            if raised and bears_out(ratio, self.ratio[column], 1.0):
                self.vouched = self.vouched or (events >= EVENTS + (0 if is_new else 1))
                self.events[column] = min(events + (1 if is_new else 0), 3 * EVENTS)
            elif is_new and events < EVENTS:
                self.value[column] = text if text > 0 else number
                self.ratio[column], self.events[column] = ratio, 1
            elif is_new and raised:
                self.events[column] = events - 1
        return self.vouched

    def learn(self, numbers: Vector, texts: Vector, mean: Vector) -> None:
        """An ordinary outcome counts against every flag that is raised on its row."""
        if not self.vouched:
            for k in blocks(numbers):
                raised = _is_raised(self.value[k], numbers[k], texts[k], mean[k])
                events = self.events[k]
                self.events[k] = where(raised, maximum(events - EVENTS, 0), events)
