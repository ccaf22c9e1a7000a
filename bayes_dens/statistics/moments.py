"""Statistics of numbers: their mean and spread, and their maximum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.groups import Rows
from .._numerics.types import Array, Numbers
from .base import Statistic, ratio


@dataclass(frozen=True, eq=False)
class Moments(Statistic):
    """Count, mean and sum of squared deviations.

    The mean is kept as one of the data (``origin``) plus an ``offset``, so that data far from zero
    loses no digits.
    """

    n: Array
    origin: Array
    offset: Array
    squares: Array

    @classmethod
    def of(cls, rows: Rows, x: Array) -> Self:
        origin = rows.member(x)
        deviations = x - rows.spread(origin)
        offset = ratio(rows.sum(deviations), rows.count)
        squares = rows.sum_of_products(deviations, deviations) - rows.count * offset**2
        return cls(rows.count, origin, offset, np.maximum(squares, 0))

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    def gap(self, point: Numbers) -> Array:
        """The mean minus ``point``."""
        return (self.origin - point) + self.offset

    def squares_about(self, point: Numbers) -> Array:
        """The sum of squared distances from ``point``."""
        return self.squares + self.n * self.gap(point) ** 2

    def merge(self, other: Self) -> Self:
        origin = np.where(self.n > 0, self.origin, other.origin)
        gap, n = other.gap(origin) - self.offset, self.n + other.n
        share = ratio(other.n, n)
        squares = self.squares + other.squares + self.n * share * gap**2
        return type(self)(n, origin, self.offset + share * gap, squares)

    def discounted(self, factor: float) -> Self:
        return replace(self, n=factor * self.n, squares=factor * self.squares)


@dataclass(frozen=True, eq=False)
class Maximum(Statistic):
    """The largest of non-negative values."""

    value: Array

    def merge(self, other: Self) -> Self:
        return type(self)(np.maximum(self.value, other.value))

    def discounted(self, factor: float) -> Self:
        """A value that was seen stays possible, however little it counts."""
        return self
