"""The parameters of a fitted mixture, in the data's units, and their display."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import display
from .._data.axes import index_of
from .._numerics.triangular import diagonal
from .._types import Array, Names
from .background import annotated, component_names
from .kernels.layout import outlier_weight, unpack
from .kernels.passes import mean_log_terms
from .observations import MixtureData, Parameters

if TYPE_CHECKING:
    import xarray as xr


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

    def _thinned(self, most: int) -> Array:
        return self.thetas[:: math.ceil(len(self.thetas) / most)].copy()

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
        coords = {dim: np.arange(n) for dim, n in zip(leading, values.mu.shape, strict=False)}
        axes = {
            "component": index_of(self.components),
            "feature": features,
            "feature_bis": features,
        }
        dims = *leading, *axes
        arrays = {name: (dims[: v.ndim], v) for name, v in values._asdict().items()}
        return xr.Dataset(arrays, coords | axes)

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
        rows = annotated(data.units.rows(data.points), False, data.labels)
        owners = mean_log_terms(rows, self._thinned(50), self.covariance == "diag").argmax(axis=0)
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
