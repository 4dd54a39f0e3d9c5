"""Why the compiled loop refused a row. The caller knows the names that make it a message."""

# Squares of squared errors, summed over any run, stay finite below this.
LARGEST = 1e60

BAD_VALUE = 1  # an input is infinite, too large, or outside what the loss allows
BAD_OUTCOME = 2
BAD_PROBABILITIES = 3  # an expert's classes are incomplete, or far from summing to 1
BAD_LOSS = 4  # a loss came out infinite or NaN
ASLEEP = 5  # the rule takes no sleeping experts
LATE = 6  # the rule takes no late outcomes
OUT_OF_RANGE = 7  # the losses break what the rule assumes


class Fault(Exception):
    """A refused row, on its way to the layer that can name it."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.row, self.kind = divmod(status, 256)
