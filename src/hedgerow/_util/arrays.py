"""The arrays that modules hand to each other."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Ticks: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def has_nan(values: Floats) -> bool:
    """`argmin` finds a NaN first, and has the least overhead of any reduction."""
    return math.isnan(values[values.argmin()])
