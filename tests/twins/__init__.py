"""Slow, plain NumPy twins of every rule and wrapper. They share no code with the product."""

from twins import regret_driven  # noqa: F401  (registers its twins)
from twins.descent import ridge
from twins.exponential import hazan_kale_hindsight_rate
from twins.votes import halving, weighted_majority
from twins.wrappers import LOSSES, allocate, combine

__all__ = [
    "LOSSES",
    "allocate",
    "combine",
    "halving",
    "hazan_kale_hindsight_rate",
    "ridge",
    "weighted_majority",
]
