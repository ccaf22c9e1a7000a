"""The sufficient statistic of normal vectors."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.arguments import MAX_VALUES, check_size_limit
from .._data.groups import Rows
from .._numerics.posdef import PosDef
from .._numerics.scatter import centred_root, column_noise, grouped_root, stacked_root
from .._numerics.triangular import beside
from .statistics import Statistic, ratio


@dataclass(frozen=True, eq=False)
class Scatter(Statistic):
    """Count, mean, and the Cholesky factor ``root`` of ``Σ (x - mean)(x - mean)ᵀ``.

    This is `Moments` for vectors. Keeping the factor, and never its square, keeps the accuracy of
    a QR decomposition of all rows through any number of merges.
    """

    n: Any
    origin: Any
    offset: Any
    root: Any

    @classmethod
    def of(cls, rows: Rows, *tables: np.ndarray) -> Self:
        """The statistic of the vectors that the ``tables`` make side by side."""
        if not rows.shape:
            return cls(rows.count, *centred_root(*tables))
        x = beside(*tables)
        numbers = math.prod(rows.shape) * x.shape[-1] ** 2
        check_size_limit(
            numbers, "The groups' scatter matrices", "Use fewer groups.", MAX_VALUES // 4
        )
        if rows.codes is None:
            return cls(rows.count, *stacked_root(np.moveaxis(x, 0, -2)))
        parts = grouped_root(x, rows.codes, rows.count.ravel().astype(np.intp))
        return cls(rows.count, *(part.reshape(rows.shape + part.shape[1:]) for part in parts))

    @property
    def mean(self) -> Any:
        return self.origin + self.offset

    def gap(self, point: Any) -> Any:
        """The mean minus ``point``."""
        return (self.origin - point) + self.offset

    def root_about(self, point: Any, weight: Any = None) -> np.ndarray:
        """A root of the scatter about ``point``; the mean counts ``n`` or ``weight`` times."""
        weight = self.n if weight is None else weight
        return beside((np.sqrt(weight)[..., None] * self.gap(point))[..., None], self.root)

    def tied(self, point: Any = None, share: float | None = None) -> np.ndarray:
        """The columns that are constant or collinear, about the mean or about ``point``."""
        scatter = PosDef(self.root) if point is None else PosDef.from_roots(self.root_about(point))
        return scatter.dependent(column_noise(self.n, self.mean, self.root, share))

    def merge(self, other: Self) -> Self:
        origin = np.where(np.asarray(self.n > 0)[..., None], self.origin, other.origin)
        gap, n = other.gap(origin) - self.offset, self.n + other.n
        share = ratio(other.n, n)
        between = np.sqrt(self.n * share)[..., None] * gap
        root = PosDef.from_roots(self.root, other.root, between[..., None]).chol
        return type(self)(n, origin, self.offset + np.asarray(share)[..., None] * gap, root)
