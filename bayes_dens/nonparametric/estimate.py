"""What the non-parametric estimates share: reading the data, and the verbs of a fitted density."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import display
from .._data.arguments import Seed, check_size_limit, generator, sample_shape
from .._data.arrays import floats
from .._data.labels import Names
from .._data.points import Points, read_points
from .._data.samples import Sample
from .._numerics.posdef import PosDef
from .._numerics.scatter import blame
from .._numerics.special import quiet
from ..distributions.spread import scatter_of


def read_sample(X: Any) -> Sample:
    """The data to fit, as a copy that the caller's later edits cannot reach."""
    points = Sample.read(X)
    if not len(points.values):
        raise ValueError("X has no rows that are not missing; a density estimate needs data.")
    return replace(points, values=points.values.copy())


def covariance(rows: np.ndarray, data: Sample) -> PosDef:
    """The unbiased covariance of rows of ``data``; constant or collinear columns are an error."""
    count, size = rows.shape
    if count <= size:
        raise ValueError(
            f"X has {count} rows, too few to show the spread of {size} columns. "
            f"Give at least {size + 1} rows, one an observation."
        )
    _, root, tied = scatter_of(rows, names := data.names, data.precision)
    if tied.any():
        raise (
            constant(rows)
            if size == 1
            else ValueError(f"X has no density in {size} dimensions: {blame(tied, root, names)}")
        )
    return PosDef(root / math.sqrt(count - 1))


def constant(rows: np.ndarray) -> ValueError:
    return ValueError(
        f"X is constant: every value is {rows[0, 0]:g}, so it has no spread to estimate a density "
        "from. Give at least two different values."
    )


def read_limits(value: Any, name: str) -> np.ndarray:
    """``(low, high)`` pairs as rows, in which None has become infinite."""
    limits = np.atleast_2d(floats(value, name))
    if limits.ndim == 2 and limits.shape[1] == 2:
        limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
        if (limits[:, 0] < limits[:, 1]).all():
            return limits
    raise ValueError(f"{name} must be (low, high) with low below high, not {value!r}.")


def require_within(points: Points, limits: np.ndarray, name: str, slack: Any = 0.0) -> None:
    """Refuse data that an estimate with these limits would give no density."""
    outside = (points.values < limits[:, 0] - slack) | (points.values > limits[:, 1] + slack)
    if outside.any():
        found = display.listing(np.unique(points.values[outside]), most=5)
        raise ValueError(
            f"X has values outside {name} {display.array(limits.squeeze())}: {found}. "
            f"Widen {name}, or remove those rows."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A density estimated from ``data``."""

    data: Sample

    @property
    def n(self) -> int:
        """The number of rows fitted."""
        return len(self.data.values)

    @property
    def n_missing(self) -> int:
        """The number of wholly missing rows that were skipped."""
        return self.data.n_missing

    @property
    def names(self) -> Names | None:
        """The names of the data's columns, if it had any."""
        return self.data.names

    @quiet
    def logpdf(self, X: Any) -> Any:
        """The log density at each row of ``X``; NaN for a missing row."""
        places = self._places(X)
        return places.per_row(self._logpdf(places.values))

    @quiet
    def pdf(self, X: Any) -> Any:
        """The density at each row of ``X``."""
        places = self._places(X)
        return places.per_row(np.exp(self._logpdf(places.values)))

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimate with its data, in one or two dimensions, and return the axes."""
        from .plots import plot_estimate

        return plot_estimate(self, ax)

    def _places(self, X: Any) -> Points:
        return read_points(X, dim=self.data.values.shape[1], names=self.names)

    def _logpdf(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        missing = f", {self.n_missing:,} missing" if self.n_missing else ""
        return f"{self._title()} fitted to {self.n:,} rows{missing}"

    def _repr_html_(self) -> str:
        return display.html_card(repr(self))


class ProperEstimate(Estimate):
    """An estimate that integrates to 1."""

    def sample(self, size: int | tuple[int, ...] | None = None, random_seed: Seed = None) -> Any:
        """New points from the density, of shape ``size + (D,)``, or just ``size`` in 1-D."""
        shape, columns = sample_shape(size), self.data.values.shape[1]
        check_size_limit(math.prod(shape) * columns, "The sample", "Ask for fewer points.")
        rows = self._sample(generator(random_seed), math.prod(shape))
        return rows.reshape(shape if columns == 1 else (*shape, columns))[()]

    def _sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        raise NotImplementedError
