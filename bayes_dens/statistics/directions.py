"""The sufficient statistic of angles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.groups import Rows
from .._numerics.types import Array, Numbers
from .base import Statistic


@dataclass(frozen=True, eq=False)
class Directions(Statistic):
    """``Σ (1 - cos d)`` and ``Σ sin d`` over the angles ``d`` from one of the data, the origin."""

    n: Array
    origin: Array
    versine: Array
    sine: Array

    @classmethod
    def of(cls, rows: Rows, x: Array) -> Self:
        origin = rows.member(x)
        angles = x - rows.spread(origin)
        return cls(
            rows.count, origin, 2 * rows.sum(np.sin(angles / 2) ** 2), rows.sum(np.sin(angles))
        )

    def about(self, origin: Numbers) -> tuple[Array, Array]:
        """Both sums for another origin."""
        turn = origin - self.origin
        cos, sin = np.cos(turn), np.sin(turn)
        versine = 2 * self.n * np.sin(turn / 2) ** 2 + self.versine * cos - self.sine * sin
        return versine, self.sine * cos - (self.n - self.versine) * sin

    def merge(self, other: Self) -> Self:
        origin = np.where(self.n > 0, self.origin, other.origin)
        versine, sine = other.about(origin)
        return type(self)(self.n + other.n, origin, self.versine + versine, self.sine + sine)

    def discounted(self, factor: float) -> Self:
        return type(self)(factor * self.n, self.origin, factor * self.versine, factor * self.sine)
