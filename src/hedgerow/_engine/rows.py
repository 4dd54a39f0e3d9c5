"""What a row brings to the engine besides the experts' values, and what it takes away.

Each input is a `Source` of shape (rows, components, entries), which a step reads with
`read_row(call.NAME, row, component, vector)`. NaN is a missing cell, and an address of 0 a missing
input. Settling sees none of them, so a step keeps what it needs in `issued` fields.

- `degrees`: how awake each expert is, from 0 to 1.
- `bands`: the experts' own interval ends. They are the values of a learner of their own.
- `context`: an entry for each context column. A cell is a number in the component `NUMBER` (true
  and false are 1 and 0), or a category in `CATEGORY`, as a positive hash of its text.
- `limits`: two entries, `FLOOR` and `CAP`.
- `clock`: one entry, the row's local time in microseconds since 1970. Only dated rows have it.
"""

from hedgerow._jit.steps import step
from hedgerow._jit.vectors import int8s

NUMBER, CATEGORY = 0, 1
FLOOR, CAP = 0, 1

CAUSES = ("recent errors", "level", "experts", "calendar", "floor or cap")
"""A row of `Call.causes` splits its offset among these and the context columns. It starts as 0."""
CAUSE_COUNT, LIMITED = len(CAUSES), CAUSES.index("floor or cap")

# `Call.outcome_marks`, `expert_marks` and `context_marks` hold a byte for each row's outcome,
# experts and context columns. They start as 0, and a step writes why it doubts a value.
MARKS = ("outcome_marks", "expert_marks", "context_marks")
# A positive mark means that the value was set aside, and a negative one that it was used.
PLACEHOLDER, TOO_LARGE, TOO_SMALL, ZERO, NEGATIVE = range(1, 6)
BOLD, JUMPED = -1, -2
REASONS = {
    PLACEHOLDER: "looks like a placeholder for a missing value",
    TOO_LARGE: "is of far too large a magnitude for this series",
    TOO_SMALL: "is far too small for this series",
    ZERO: "looks like a dead feed, as this series does not come near zero",
    NEGATIVE: "is far below zero, where this series has never been",
    BOLD: "is far from the other experts and from the series' past",
    JUMPED: "is far from the series' past, like those of most experts",
}
"""What each mark says of a value, in words that follow it in a sentence."""


@step
def mark(marks: int, cell: int, reason: int) -> None:
    """Write one cell of the `MARKS` array at an address, if there is one."""
    if marks:
        int8s(marks)[cell] = reason
