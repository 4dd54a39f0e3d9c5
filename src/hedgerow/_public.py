"""The names that `hedgerow` offers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow._api.allocate import allocate
from hedgerow._api.allocation import Allocation
from hedgerow._api.allocator import Allocator
from hedgerow._api.combine import combine
from hedgerow._api.combiner import Combiner, load
from hedgerow._api.compare import compare
from hedgerow._api.comparison import Comparison
from hedgerow._api.result import Result
from hedgerow._engine.mixer import Round, RuleState
from hedgerow._health.explanation import Explanation
from hedgerow._health.status import Status, status
from hedgerow._jit.records import kept, setting
from hedgerow._jit.vectors import Vector
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError, StateError
from hedgerow.losses import Loss
from hedgerow.oracles.hindsight import Hindsight, Oracle, hindsight
from hedgerow.rules.ada_normal_hedge import AdaNormalHedge
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Rule
from hedgerow.rules.boa import BOA
from hedgerow.rules.cbms import CBMS
from hedgerow.rules.fixed_share import FixedShare
from hedgerow.rules.flipflop import FlipFlop
from hedgerow.rules.follow_the_leader import FollowTheLeader
from hedgerow.rules.ftrl import FTRL
from hedgerow.rules.hazan_kale import HazanKale
from hedgerow.rules.hedge import WMC, Hedge
from hedgerow.rules.mlewa import MLEWA
from hedgerow.rules.mlpoly import MLPoly
from hedgerow.rules.mlprod import MLProd
from hedgerow.rules.normal_hedge import NormalHedge
from hedgerow.rules.ogd import OGD
from hedgerow.rules.rate_grid import RateGrid
from hedgerow.rules.ridge import Ridge
from hedgerow.rules.small_loss import SmallLoss
from hedgerow.rules.squint import Squint
from hedgerow.rules.votes import Halving, WeightedMajority
from hedgerow.stack import Auto, Stack

if TYPE_CHECKING:
    from hedgerow._api.ensemble import Ensemble, ensemble

# These modules import polars, which a program that only has arrays should not wait for.
_ON_DEMAND = dict.fromkeys(["Ensemble", "ensemble"], "hedgerow._api.ensemble")


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(import_module(_ON_DEMAND[name]), name)


__all__ = [
    "BOA",
    "CBMS",
    "FTRL",
    "MLEWA",
    "OGD",
    "WMC",
    "AdaHedge",
    "AdaNormalHedge",
    "Alert",
    "Allocation",
    "Allocator",
    "Auto",
    "Combiner",
    "Comparison",
    "Ensemble",
    "Explanation",
    "FixedShare",
    "FlipFlop",
    "FollowTheLeader",
    "Halving",
    "HazanKale",
    "Hedge",
    "HedgerowError",
    "Hindsight",
    "Loss",
    "MLPoly",
    "MLProd",
    "NormalHedge",
    "Oracle",
    "RateGrid",
    "Result",
    "Ridge",
    "Round",
    "Rule",
    "RuleState",
    "SmallLoss",
    "Squint",
    "Stack",
    "StateError",
    "Status",
    "Vector",
    "WeightedMajority",
    "allocate",
    "combine",
    "compare",
    "ensemble",
    "hindsight",
    "kept",
    "load",
    "setting",
    "status",
]
