"""The rules, one to a file. Listing a rule here gives it a name and the shared tests."""

from hedgerow.rules.ada_normal_hedge import AdaNormalHedge
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Method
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

RULES: tuple[type[Method], ...] = (
    Halving, WeightedMajority, WMC, FollowTheLeader, Hedge, SmallLoss, CBMS, HazanKale, AdaHedge,
    FlipFlop, RateGrid, FixedShare, MLPoly, BOA, MLProd, MLEWA, Squint, AdaNormalHedge,
    NormalHedge, OGD, FTRL, Ridge,
)  # fmt: skip
