"""What `status` and `explain` share in showing their findings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.report.summary import printable


def plain(value: Any) -> Any:
    """JSON data, with lists for arrays and tuples, and None for NaN."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of a table: a name, then figures aligned on the right, then a remark."""
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *figures, remark in rows:
        cells = [text.rjust(width) for text, width in zip(figures, widths[1:], strict=False)]
        lines.append("  ".join(["", name.ljust(widths[0]), *cells, remark]).rstrip())
    return lines
