"""Slow, plain NumPy twins of every rule and wrapper. They share no code with the product."""

from twins.base import TWINS
from twins.descent import ridge
from twins.exponential import hazan_kale_hindsight_rate
from twins.regret_driven import MLPoly
from twins.votes import halving, weighted_majority
from twins.wrappers import LOSSES, allocate, combine

__all__ = [
    "LOSSES",
    "TWINS",
    "MLPoly",
    "allocate",
    "combine",
    "halving",
    "hazan_kale_hindsight_rate",
    "ridge",
    "weighted_majority",
]
