"""Names for the arrays that modules hand to each other."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Ticks: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
