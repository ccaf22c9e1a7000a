"""Sufficient statistics: float64, centred, and mergeable without loss of digits."""

from .base import Statistic, Statistics, merged_along, ratio
from .counts import Counts, Tally
from .moments import Maximum, Moments

__all__ = [
    "Counts",
    "Maximum",
    "Moments",
    "Statistic",
    "Statistics",
    "Tally",
    "merged_along",
    "ratio",
]
