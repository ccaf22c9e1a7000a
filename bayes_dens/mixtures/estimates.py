"""The parameters of a fitted mixture: as the kernels take them, and in the data's units."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import display
from .._data.arguments import check_size_limit
from .._data.axes import index_of
from .._numerics.threads import in_threads
from .._numerics.triangular import diagonal
from .._types import Array, Names
from .background import annotated, component_names
from .kernels.cells import expected_cells
from .kernels.layout import ScaledRows, outlier_weight, unpack
from .kernels.passes import BLOCK, log_densities, mean_log_terms, memberships
from .observations import MixtureData, Parameters, Scaling, distinct

if TYPE_CHECKING:
    import xarray as xr

VALUES_AT_ONCE = 2**20
#: So many independent draws give a probability to within 0.02.
_AVERAGED = 500
#: How far a draw of a mean may lie from its median, in interquartile ranges: 6.7 sds of a normal.
_REACH = 5


class PackedMixtures(NamedTuple):
    """S standardised mixtures, to be evaluated at (N, D) points in the data's units."""

    thetas: Array
    units: Scaling
    diagonal: bool
    #: Whether they have a background, which then comes after the K components.
    outliers: bool

    def thinned(self, most: int) -> PackedMixtures:
        return self._replace(thetas=self.thetas[:: math.ceil(len(self.thetas) / most)].copy())

    def rows(self, points: Array, labels: Array | None = None, named: int = 0) -> ScaledRows:
        return annotated(self.units.rows(points), self.outliers, labels, named)

    def log_densities(self, points: Array, labels: Array | None = None, named: int = 0) -> Array:
        """The (S, N) log densities under each mixture."""
        logs = log_densities(self.rows(points, labels, named), self.thetas, self.diagonal)
        return np.subtract(logs, self.units.log_volumes(points), out=logs)

    def memberships(self, points: Array) -> Iterator[Array]:
        """The (S, K, N) probabilities of the components and any background, a few S at a time."""
        rows = self.rows(points)
        count, k = self.thetas.shape[:2]
        step = max(VALUES_AT_ONCE // (k * max(len(points), 1)), 1)
        for first in range(0, count, step):
            yield memberships(rows, self.thetas[first : first + step], self.diagonal)

    def predictive(self, points: Array) -> tuple[Array, Array]:
        """The log of the mixtures' mean density, and each component's (N, K) share of it."""
        count = len(self.thetas)
        k = self.thetas.shape[1] + self.outliers
        if not len(points):
            return np.empty(0), np.empty((0, k))
        check_size_limit(len(points) * k, "The memberships of X", "Pass fewer rows at a time.")
        # Finding equal rows repays only where each is evaluated under many draws.
        values, places = distinct(points, self.units) if count > 1 else (points, ...)
        log_density = np.empty(len(values))
        shares = np.empty((len(values), k))
        size = BLOCK // 2

        def work(first: int, stop: int) -> None:
            piece = slice(first * size, stop * size)
            rows = self.rows(values[piece])
            logs = mean_log_terms(rows, self.thetas, self.diagonal)
            top = logs.max(axis=0)
            terms = np.exp(logs - top, out=logs)
            total = terms.sum(axis=0)
            np.divide(terms, total, out=shares[piece].T)
            # Rows without gaps all lose the same to the change of units.
            some = values[piece] if rows.has_gaps else values[piece][:1]
            log_density[piece] = top + np.log(total) - self.units.log_volumes(some)

        per_term = (1 + points.shape[1] ** 2 / 20) * (10 if self.units.resolution.any() else 1)
        in_threads(work, math.ceil(len(values) / size), size * k * (count * per_term + 10))
        return log_density[places], shares[places]

    def shares(self, points: Array) -> Array:
        """The (N, K) probabilities that a new point comes from each component."""
        return self.predictive(points)[1]

    def mean_shares(self, points: Array) -> Array:
        """The (N, K) mean of `memberships`.

        These are the probabilities of rows that were fitted. By `shares`, one draw with a component
        on a gross error would make an inlier of it.
        """
        some = self.thinned(_AVERAGED)
        total = np.zeros((len(points), self.thetas.shape[1] + self.outliers))
        for shares in some.memberships(points) if len(points) else ():
            total += shares.sum(axis=0).T
        return total / len(some.thetas)

    def imputed(self, points: Array, labels: Array | None, named: int) -> Array:
        """The points with each NaN at its mean given the rest of the row, over all mixtures."""
        # Where no row informs a component's mean it is Cauchy, and one draw could move the average.
        thetas = self.thetas.copy()
        mu = unpack(thetas)[1]
        low, median, high = np.quantile(mu, [0.25, 0.5, 0.75], axis=0)
        mu.clip(median - _REACH * (high - low), median + _REACH * (high - low), out=mu)

        means = np.zeros(points.shape)
        with_gaps = np.flatnonzero(np.isnan(points).any(axis=1))
        for some in np.array_split(with_gaps, len(with_gaps) // BLOCK + 1):
            rows = self.rows(points[some], None if labels is None else labels[some], named)
            # The background's share adds nothing, since its centre is 0.
            means[some] = expected_cells(rows, thetas, memberships(rows, thetas, self.diagonal)).T
        return np.where(np.isnan(points), self.units.centre + self.units.scale * means, points)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureEstimates(display.Displayed):
    """One set of a Gaussian mixture's parameters, or many draws of them."""

    data: MixtureData
    covariance: str
    #: The standardised mixtures, by chain and draw, as `kernels.layout` describes them.
    packed: Array

    _table_in_text = True

    @property
    def thetas(self) -> Array:
        """The packed mixtures of all chains, one after another."""
        return self.packed.reshape(-1, *self.packed.shape[2:])

    @property
    def mixtures(self) -> PackedMixtures:
        """`thetas`, with what it takes to evaluate them."""
        data = self.data
        return PackedMixtures(self.thetas, data.units, self.covariance == "diag", data.outliers)

    @property
    def n(self) -> int:
        """The number of rows fitted, each counted as often as its weight says."""
        return self.data.n

    @property
    def n_missing(self) -> int:
        """The number of wholly missing rows that were skipped."""
        return self.data.n_missing

    @property
    def n_components(self) -> int:
        """K."""
        return self.packed.shape[2]

    @property
    def names(self) -> Names | None:
        """The names of the data's columns, if it had any."""
        return self.data.names

    @property
    def components(self) -> Names:
        """The names of the components: those in ``labels=``, and otherwise numbers from 0."""
        return component_names(self.data, self.n_components)

    @property
    def resolution(self) -> dict[Hashable, float]:
        """The step to which each column is taken to be rounded, at its finest; 0 if it is exact."""
        return dict(zip(self.data.variables, self.data.units.resolution.tolist(), strict=True))

    @property
    def weights(self) -> Array:
        """The (K,) weights, which sum to 1; of a posterior, their mean."""
        weights = np.exp(unpack(self.thetas)[0])
        return (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)

    @property
    def outlier_weight(self) -> float:
        """The share of points that come from the background; 0 without ``outliers=True``."""
        return float(outlier_weight(self.thetas).mean()) if self.data.outliers else 0.0

    @property
    def mu(self) -> Array:
        """The (K, D) means; of a posterior, their mean."""
        units = self.data.units
        return units.centre + units.scale * unpack(self.thetas)[1].mean(axis=0)

    @property
    def cov(self) -> Array:
        """The (K, D, D) covariances before rounding; of a posterior, their mean."""
        draws = self.data.units.parameters(self.thetas).cov
        return np.divide(draws, len(draws), out=draws).sum(axis=0)

    @property
    def estimates(self) -> xr.Dataset:
        """`weights`, `mu` and `cov`, labelled by ``component`` and ``feature``."""
        return self._labelled(Parameters(self.weights, self.mu, self.cov))

    def _labelled(self, values: Parameters, *leading: str) -> xr.Dataset:
        import xarray as xr

        features = index_of(self.data.variables)
        dims = *leading, "component", "feature", "feature_bis"
        indexes = *map(np.arange, values.weights.shape[:-1]), index_of(self.components)
        arrays = {name: (dims[: v.ndim], v) for name, v in values._asdict().items()}
        return xr.Dataset(arrays, dict(zip(dims, (*indexes, features, features), strict=True)))

    def _status(self) -> list[str]:
        return [f"Posterior predictive distribution, averaged over {len(self.thetas):,} draws"]

    def _headlines(self) -> list[str]:
        missing = f", {self.n_missing:,} missing" if self.n_missing else ""
        kind = f"n_components={self.n_components}, covariance={self.covariance!r}"
        if self.data.outliers:
            kind += ", outliers=True"
        if self.data.labels is not None:
            missing += f", {self.data.counts[self.data.labels >= 0].sum():,} labelled"
        lines = [f"GaussianMixture({kind}) fitted to {self.n:,} rows{missing}", *self._status()]
        if steps := [f"{name} to {step:.3g}" for name, step in self.resolution.items() if step]:
            lines.append(f"Rounded: {', '.join(steps[:6])}{', ...' if len(steps) > 6 else ''}")
        if len(self.data.units.wide):
            uneven = itertools.compress(self.data.variables, self.data.units.wide[:, 1, 0])
            lines.append(
                f"Some repeated values stand for wider intervals in {display.listing(uneven)}"
            )
        if self.data.outliers:
            lines.append(f"Outliers: {self.outlier_weight:.1%} of the points")
        elif tiny := self._tiny_components():
            lines.append(
                f"Component {display.listing(tiny)} holds only a row or two. If those are gross "
                "errors, fit with outliers=True."
            )
        return lines + self.data.point_masses

    def _tiny_components(self) -> list[Hashable]:
        """Those that are the most probable component of one or two of the fitted rows."""
        data = self.data
        if self.n_components == 1 or self.weights.min() * self.n > 20:  # spares a pass over rows
            return []
        owners = self.mixtures.thinned(50).shares(data.points).argmax(axis=1)
        if data.labels is not None:
            owners = np.where(data.labels < 0, owners, data.labels)
        sizes = np.bincount(owners, data.counts, self.n_components)
        return list(itertools.compress(self.components, (sizes > 0) & (sizes <= 2)))

    def _table(self) -> display.Cells:
        names = self.data.variables[:4]
        more = ["..."] if len(names) < self.data.d else []
        header = [f"{part}[{name}]" for name in names for part in ("mu", "sd")]
        weights, means, sds = self.weights, self.mu, np.sqrt(diagonal(self.cov))

        def row(k: int) -> list[object]:
            pairs = zip(means[k, :4], sds[k, :4], strict=True)
            cells = [cell for mu, sd in pairs for cell in (display.number(mu, sd), float(sd))]
            return [self.components[k], float(weights[k]), *cells, *more]

        return ["component", "weight", *header, *more], map(row, range(self.n_components))
