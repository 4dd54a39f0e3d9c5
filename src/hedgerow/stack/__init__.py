"""`Auto`, the default rule, and the parts that it is stacked from."""

from hedgerow.stack.accounts import Account, account
from hedgerow.stack.corrections import Regression, Tilt
from hedgerow.stack.members import InverseLoss, Mean, Member, RobustMean
from hedgerow.stack.recipes import Auto, Stack, WarmAdaHedge
from hedgerow.stack.robust import RobustRegression

__all__ = [
    "Account",
    "Auto",
    "InverseLoss",
    "Mean",
    "Member",
    "Regression",
    "RobustMean",
    "RobustRegression",
    "Stack",
    "Tilt",
    "WarmAdaHedge",
    "account",
]
