"""What every fitted mixture does, from one set of parameters or from many draws."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import display
from .._data.arguments import CI_PROB, Seed, check_size_limit, generator, sample_shape
from .._data.axes import index_of
from .._data.labels import Labels
from .._data.points import Points, read_points
from .._numerics.threads import in_threads
from .._numerics.triangular import diagonal, invert
from .._types import Array, Data, Names, Values
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.scalar.continuous import Normal
from .kernels.layout import unpack
from .kernels.passes import BLOCK, mean_log_terms, memberships
from .observations import MixtureData, distinct

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: So many independent draws give a probability to within 0.016.
_COCLUSTERING_DRAWS = 1000
_VALUES_AT_ONCE = 2**20
#: The most Gauss-Legendre nodes over a rounding step, which a very narrow component would exceed.
_MOST_NODES = 32


@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity(display.Displayed):
    """The distribution of a new point: a Gaussian mixture, or an average over posterior draws.

    Attributes
    ----------
    covariance : str
        ``"full"``, ``"diag"`` or ``"tied"``.
    """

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
    def resolution(self) -> dict[Hashable, float]:
        """The step to which each column is taken to be rounded; 0 if it is exact."""
        return dict(zip(self.data.variables, self.data.units.resolution.tolist(), strict=True))

    @property
    def weights(self) -> Array:
        """The (K,) weights; of a posterior, their mean."""
        return np.exp(unpack(self.thetas)[0]).mean(axis=0)

    @property
    def mu(self) -> Array:
        """The (K, D) means; of a posterior, their mean."""
        units = self.data.units
        return units.centre + units.scale * unpack(self.thetas)[1].mean(axis=0)

    @property
    def cov(self) -> Array:
        """The (K, D, D) covariances before rounding; of a posterior, their mean."""
        return (self.data.units.parameters(self.thetas).cov / len(self.thetas)).sum(axis=0)

    def _read(self, X: Data) -> Points:
        return read_points(X, dim=self.data.d, names=self.names, gaps=True)

    def _log_terms(self, X: Data) -> tuple[Points, Array, Array]:
        """The points, each one's largest log E[wₖ Nₖ(x)], and all (N, K) terms over that one."""
        points = self._read(X)
        thetas = self.thetas
        units = self.data.units
        k = self.n_components
        check_size_limit(
            len(points.values) * k, "The memberships of X", "Pass fewer rows at a time."
        )
        # Finding equal rows repays only where each is evaluated under many draws.
        values, places = distinct(points.values, units) if len(thetas) > 1 else (points.values, ...)
        top = np.empty(len(values))
        terms = np.empty((len(values), k))
        size = BLOCK // 2

        def work(first: int, stop: int) -> None:
            piece = slice(first * size, stop * size)
            rows = units.rows(values[piece])
            logs = mean_log_terms(rows, thetas, self.covariance == "diag")
            top[piece] = logs.max(axis=0)
            terms[piece] = np.exp(logs - top[piece]).T
            top[piece] -= (
                units.log_volumes(values[piece]) if rows.has_gaps else np.log(units.scale).sum()
            )

        per_term = (1 + self.data.d**2 / 20) * (10 if units.resolution.any() else 1)
        in_threads(work, math.ceil(len(values) / size), size * k * (len(thetas) * per_term + 10))
        return points, top[places], terms[places]

    def logpdf(self, X: Data) -> Values:
        """The log density of each row; of a posterior, the posterior predictive one.

        In a rounded column it is the mean density over one step around the value. Missing cells
        are integrated out.

        Parameters
        ----------
        X
            Points, with the columns that were fitted.

        Returns
        -------
        float, ndarray or DataArray
            One value a row, labelled if the rows are.
        """
        points, top, terms = self._log_terms(X)
        return points.per_row(top + np.log(terms.sum(axis=1)))

    def pdf(self, X: Data) -> Values:
        """The density of each row.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        float, ndarray or DataArray
        """
        points, top, terms = self._log_terms(X)
        with np.errstate(over="ignore"):
            return points.per_row(np.exp(top) * terms.sum(axis=1))

    def mean(self) -> Array:
        """The mean of `pdf`: of the points, not of a component.

        Where a component is sometimes empty under a heavy-tailed prior, the posterior predictive
        has no mean, and this average of the draws does not settle. Use ``ppf(0.5)`` there.

        Returns
        -------
        float or ndarray
            Of shape (D,), or one number if a vector was fitted.
        """
        log_weights, mu, _ = unpack(self.thetas)
        centre, scale, *_ = self.data.units
        mean = centre + scale * np.tensordot(np.exp(log_weights), mu) / len(mu)
        return mean[0] if self.data.is_vector else mean

    def _univariate(self, method: str) -> Mixture:
        """The same distribution as a mixture of normals, over a rounding step by quadrature."""
        if self.data.d > 1:
            raise ValueError(
                f"{method} is for one column, but this fit has {self.data.d}. Fit one."
            )
        weights, mu, cov = (part.reshape(-1, 1) for part in self.data.units.parameters(self.thetas))
        sigma = np.sqrt(cov)
        step = self.data.units.resolution[0]
        count = math.ceil(min(3 + 2 * step / sigma.min(), _MOST_NODES)) if step else 1
        nodes, shares = np.polynomial.legendre.leggauss(count)
        components = Normal((mu + step / 2 * nodes).ravel(), sigma.repeat(count))
        return mixture_of((weights * shares).ravel() / (2 * len(self.thetas)), components)

    def cdf(self, x: Data) -> Values:
        """The mass of `pdf` at or below ``x``, in one dimension.

        Parameters
        ----------
        x
            Points, as for `logpdf`.

        Returns
        -------
        float, ndarray or DataArray
        """
        mixture = self._univariate("cdf")
        points = self._read(x)
        return points.per_row(np.asarray(mixture.raw.cdf(points.values[:, 0])))

    def ppf(self, q: Data) -> Values:
        """The quantile function, in one dimension.

        Parameters
        ----------
        q
            The mass below each quantile.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._univariate("ppf").ppf(q)

    def predict_proba(self, X: Data) -> Values:
        """The probability that each row, as a new point, comes from each component.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        ndarray or DataArray
            K probabilities a row.
        """
        points, _, terms = self._log_terms(X)
        event = points.labels and Labels(("component",), (index_of(range(self.n_components)),))
        return points.per_row(terms / terms.sum(axis=1, keepdims=True), event)

    def predict(self, X: Data) -> Values:
        """The most probable component of each row.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        int, ndarray or DataArray
            -1 for a row that is wholly missing.
        """
        points, _, terms = self._log_terms(X)
        return points.per_row(terms.argmax(axis=1), fill=-1)

    def coclustering(self, X: Data) -> Values:
        """The probability that two rows share a component, which does not depend on labels.

        Parameters
        ----------
        X
            N points, as in `logpdf`.

        Returns
        -------
        ndarray or DataArray
            (N, N), from at most 1,000 draws; NaN for a row that is wholly missing.
        """
        points = self._read(X)
        if len(points.shape) != 1:
            raise ValueError(f"X must be a table with a row a point, not of shape {points.shape}.")
        n = points.shape[0]
        check_size_limit(n * n, "The co-clustering matrix", "Pass fewer rows.")
        rows = self.data.units.rows(points.values)
        thetas = self.thetas[:: math.ceil(len(self.thetas) / _COCLUSTERING_DRAWS)].copy()
        step = max(_VALUES_AT_ONCE // (self.n_components * max(n, 1)), 1)
        together = np.zeros((len(points.values),) * 2)
        for first in range(0, len(thetas), step):
            shares = memberships(rows, thetas[first : first + step], self.covariance == "diag")
            flat = np.concatenate(shares)
            together += flat.T @ flat / len(thetas)
        np.fill_diagonal(together, 1)
        if points.kept is not None:
            whole = np.full((len(together), n), np.nan)
            whole[:, points.kept] = together
            together = whole
        labels = points.labels
        return points.per_row(together, labels and Labels((f"{labels.dims[0]}_bis",), labels.axes))

    def sample(self, size: int | tuple[int, ...] | None = None, random_seed: Seed = None) -> Array:
        """New points from `pdf`; they are not rounded.

        Parameters
        ----------
        size
            How many, or their shape.
        random_seed
            An integer or a NumPy Generator.

        Returns
        -------
        ndarray
            Of shape ``size + (D,)``, or ``size`` if a vector was fitted.
        """
        shape = sample_shape(size)
        rng = generator(random_seed)
        d = self.data.d
        centre, scale, resolution, _ = self.data.units
        check_size_limit(count := math.prod(shape) * d, "The sample", "Ask for fewer points.")
        log_weights, mu, root = unpack(self.packed.reshape(-1, d + 1, d + 1))
        chol = invert(root)
        odds = np.exp(log_weights).cumsum()
        points = rng.standard_normal((count // d, d))
        step = _VALUES_AT_ONCE // d**2
        for start in range(0, len(points), step):
            z = points[start : start + step]
            chosen = odds.searchsorted(odds[-1] * rng.random(len(z)))
            z[:] = centre + scale * (mu[chosen] + np.einsum("nij,nj->ni", chol[chosen], z))
            if resolution.any():
                z += resolution * rng.uniform(-0.5, 0.5, z.shape)
        return points.reshape(shape if self.data.is_vector else (*shape, d))[()]

    def plot(
        self,
        ax: Axes | None = None,
        *,
        variables: Hashable | Sequence[Hashable] = None,
        kind: str = "contour",
        ci_prob: float = CI_PROB,
    ) -> Axes:
        """Draw the data and the fitted density.

        Parameters
        ----------
        ax
            Where to draw; by default, in a new figure.
        variables
            One or two columns, by name or position; by default the first two.
        kind
            For two columns: ``"contour"``, with the points and each component's ellipse, or
            ``"surface"``.
        ci_prob
            The mass of the credible band in one dimension, and of the ellipses in two.

        Returns
        -------
        Axes
        """
        from .plots import plot_mixture

        return plot_mixture(self.thetas, self.data, self.data, ax, variables, kind, ci_prob)

    def _status(self) -> list[str]:
        return [f"Posterior predictive distribution, averaged over {len(self.thetas):,} draws"]

    def _headlines(self) -> list[str]:
        missing = f", {self.n_missing:,} missing" if self.n_missing else ""
        kind = f"n_components={self.n_components}, covariance={self.covariance!r}"
        lines = [f"GaussianMixture({kind}) fitted to {self.n:,} rows{missing}", *self._status()]
        if steps := [f"{name} to {step:.3g}" for name, step in self.resolution.items() if step]:
            lines.append(f"Rounded: {', '.join(steps[:6])}{', ...' if len(steps) > 6 else ''}")
        return lines

    def _table(self) -> display.Cells:
        names = self.data.variables[:4]
        more = ["..."] if len(names) < self.data.d else []
        header = [f"{part}[{name}]" for name in names for part in ("mu", "sd")]
        weights, means, sds = self.weights, self.mu, np.sqrt(diagonal(self.cov))

        def row(k: int) -> list[object]:
            pairs = zip(means[k, :4], sds[k, :4], strict=True)
            cells = [cell for mu, sd in pairs for cell in (display.number(mu, sd), float(sd))]
            return [k, float(weights[k]), *cells, *more]

        return ["component", "weight", *header, *more], map(row, range(self.n_components))
