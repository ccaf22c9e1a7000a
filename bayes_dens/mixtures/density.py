"""What every fitted mixture does, from one set of parameters or from many draws."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._data.arguments import CI_PROB, Seed, check_size_limit, generator, sample_shape
from .._data.axes import index_of
from .._data.labels import Labels
from .._data.points import Points, read_points
from .._numerics.special import quiet
from .._numerics.triangular import invert
from .._types import Array, Data, Values
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.scalar.continuous import Normal
from .background import BACKGROUND_SCALE
from .containers import as_column, like
from .estimates import VALUES_AT_ONCE, MixtureEstimates
from .kernels.layout import TINY, unpack

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: So many independent draws give a probability to within 0.016.
_ENOUGH_DRAWS = 1000
#: A smaller chance of being an outlier is left out of memberships, which it changes by less.
_SUSPECT = 0.01
#: The most Gauss-Legendre nodes over a rounding step, which a very narrow component would exceed.
_MOST_NODES = 32
#: A Cauchy is a normal whose precision is χ²(1). The trapezoid rule in its log is good to 1e-12.
_LOG_PRECISIONS = np.arange(-60, 5, 0.25)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity(MixtureEstimates):
    """The distribution of a new point: a Gaussian mixture, or an average over posterior draws.

    Attributes
    ----------
    covariance : str
        ``"full"``, ``"diag"`` or ``"tied"``.
    """

    def _read(self, X: Data) -> Points:
        return read_points(X, dim=self.data.d, names=self.names, gaps=True)

    def _memberships(self, points: Points) -> Array:
        """The shares of the components alone. An outlier is taken to have one wrong cell.

        If that is cell j, component k explains the other cells and the background explains it. Up
        to a factor, that has the odds of k against the background for the row without cell j.
        """
        values, mixtures = points.values, self.mixtures
        shares = mixtures._replace(outliers=False).shares(values)
        if not self.data.outliers:
            return shares
        chance = mixtures.mean_shares(values)[:, -1:]
        suspects = (np.isfinite(values).sum(axis=1) > 1) & (chance[:, 0] > _SUSPECT)
        rows = values[suspects]
        odds = TINY * shares[suspects]  # where no one cell can be blamed
        for cell in np.eye(self.data.d, dtype=bool):
            rest = mixtures.mean_shares(np.where(cell, np.nan, rows))
            odds += np.isfinite(rows[:, cell]) * rest[:, :-1] / np.maximum(rest[:, -1:], TINY)
        shares[suspects] += chance[suspects] * (
            odds / odds.sum(1, keepdims=True) - shares[suspects]
        )
        return shares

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
        points = self._read(X)
        return points.per_row(self.mixtures.predictive(points.values)[0])

    @quiet  # a narrow density in many dimensions overflows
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
        points = self._read(X)
        return points.per_row(np.exp(self.mixtures.predictive(points.values)[0]))

    def mean(self) -> Array:
        """The mean of `pdf`: of the points, not of a component.

        Where a component is sometimes empty under a heavy-tailed prior, the posterior predictive
        has no mean, and this average of the draws does not settle. Use ``ppf(0.5)`` there.
        Nor has the background of outliers, which counts as its centre.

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
        if (d := self.data.d) > 1:
            raise ValueError(f"{method} is for one column, but this fit has {d}. Fit one.")
        units = self.data.units
        _, mu, cov = units.parameters(self.thetas)
        normals = np.c_[np.exp(unpack(self.thetas)[0]).ravel(), mu.ravel(), np.sqrt(cov).ravel()]
        if self.data.outliers:
            odds = np.exp((_LOG_PRECISIONS - np.exp(_LOG_PRECISIONS)) / 2)
            odds *= self.outlier_weight * len(self.thetas) / odds.sum()
            sds = BACKGROUND_SCALE * units.scale * np.exp(-_LOG_PRECISIONS / 2)
            normals = np.r_[normals, np.c_[odds, units.centre.repeat(len(odds)), sds]]
        weights, mu, sigma = normals.T[..., None]
        step = units.resolution[0]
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

        Fitted ``labels`` play no part. With ``outliers=True``, a row is judged by all of its cells
        or, with its probability of being an outlier, by all but one wrong cell.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        ndarray or DataArray
            K probabilities a row.
        """
        points = self._read(X)
        event = points.labels and Labels(("component",), (index_of(self.components),))
        return points.per_row(self._memberships(points), event)

    def predict(self, X: Data) -> Values:
        """The most probable component of each row.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        label, ndarray, Series or DataArray
            One of `components` a row. For a wholly missing row, -1, or NaN if they are no integers.
        """
        points = self._read(X)
        is_numbered = all(type(name) is int for name in self.components)
        names = np.fromiter(self.components, int if is_numbered else object)
        likeliest = names[self._memberships(points).argmax(axis=1)]
        fill = -1 if is_numbered else np.nan
        return as_column(X, points.per_row(likeliest, fill=fill), "component")

    def outlier_probability(self, X: Data) -> Values:
        """The probability that each row comes from the background; of a posterior, its mean.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        float, ndarray, Series or DataArray
        """
        if not self.data.outliers:
            raise ValueError(
                "This mixture has no outliers. Fit GaussianMixture(..., outliers=True)."
            )
        points = self._read(X)
        shares = points.per_row(self.mixtures.mean_shares(points.values)[:, -1])
        return as_column(X, shares, "outlier_probability")

    def impute(self, X: Data) -> Data:
        """``X`` with each missing cell at its posterior mean, given the rest of its row.

        If ``X`` is the table that was fitted, that includes the row's label.

        Parameters
        ----------
        X
            As in `logpdf`.

        Returns
        -------
        array or table
            A copy in the same container, with the same labels; an array for a list.
        """
        points = self._read(X)
        rows = np.full((math.prod(points.shape), self.data.d), np.nan)
        kept = ... if points.kept is None else points.kept
        rows[kept] = points.values
        labels = None
        if self.data.labels is not None and np.array_equal(points.values, self.data.points, True):
            labels = np.full(len(rows), -1)
            labels[kept] = self.data.labels
        mixtures = self.mixtures.thinned(_ENOUGH_DRAWS)
        values = mixtures.imputed(rows, labels, len(self.data.label_names))
        return like(X, values, np.isnan(rows).any(axis=0), self.names)

    def coclustering(self, X: Data) -> Values:
        """The probability that two rows share a component, which does not depend on labels.

        An outlier shares none.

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
        mixtures = self.mixtures.thinned(_ENOUGH_DRAWS)
        together = np.zeros((len(points.values),) * 2)
        for block in mixtures.memberships(points.values):
            shares = np.concatenate(block[:, : self.n_components])
            together += shares.T @ shares / len(mixtures.thetas)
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
        step = VALUES_AT_ONCE // d**2
        for start in range(0, len(points), step):
            z = points[start : start + step]
            chosen = odds.searchsorted(odds[-1] * rng.random(len(z)))
            z[:] = centre + scale * (mu[chosen] + np.einsum("nij,nj->ni", chol[chosen], z))
            if self.data.outliers:
                far = np.flatnonzero(rng.random(len(z)) < self.outlier_weight)
                z[far] = centre + scale * BACKGROUND_SCALE * rng.standard_cauchy((len(far), d))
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

        return plot_mixture(self, None, ax, variables, kind, ci_prob)
