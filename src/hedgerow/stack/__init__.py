"""`Auto`, the default rule, and the parts that it is stacked from."""

from hedgerow.stack.accounts import Account, account
from hedgerow.stack.blend import WarmAdaHedge
from hedgerow.stack.calibration import ErrorQuantile, Recalibration
from hedgerow.stack.corrections import Regression, Tilt
from hedgerow.stack.level_weights import LevelWeights
from hedgerow.stack.linear_pool import LinearPool
from hedgerow.stack.members import InverseLoss, Mean, Member, RobustMean
from hedgerow.stack.recipes import Auto, Stack
from hedgerow.stack.robust import RobustRegression

__all__ = [
    "Account",
    "Auto",
    "ErrorQuantile",
    "InverseLoss",
    "LevelWeights",
    "LinearPool",
    "Mean",
    "Member",
    "Recalibration",
    "Regression",
    "RobustMean",
    "RobustRegression",
    "Stack",
    "Tilt",
    "WarmAdaHedge",
    "account",
]
