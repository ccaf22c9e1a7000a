"""What every fitted mixture does, from one set of parameters or from many draws."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import display
from .._data.arguments import CI_PROB, Seed, check_size_limit, generator, sample_shape
from .._data.labels import Labels, Names, index_of
from .._data.points import Points, read_points
from .._numerics.mixture import BLOCK, mean_log_terms, unpack
from .._numerics.threads import in_threads
from .._numerics.triangular import diagonal, invert
from .preparation import Setup


@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity:
    """The average of the Gaussian mixtures in ``packed``, whose axes start with chain and draw."""

    setup: Setup
    packed: np.ndarray

    @property
    def thetas(self) -> np.ndarray:
        """The packed mixtures of all chains, one after another."""
        return self.packed.reshape(-1, *self.packed.shape[2:])

    @property
    def n(self) -> int:
        """The number of rows fitted."""
        return self.setup.problem.n

    @property
    def n_missing(self) -> int:
        """The number of wholly missing rows that were skipped."""
        return self.setup.n_missing

    @property
    def n_components(self) -> int:
        return self.setup.problem.k

    @property
    def covariance(self) -> str:
        """``"full"``, ``"diag"`` or ``"tied"``."""
        prior = self.setup.problem.prior
        return "diag" if prior.diagonal else "tied" if prior.tied else "full"

    @property
    def names(self) -> Names | None:
        """The names of the data's columns, if it had any."""
        return self.setup.names

    @property
    def weights(self) -> np.ndarray:
        """The (K,) weights; of a posterior, their mean."""
        return np.exp(unpack(self.thetas)[0]).mean(axis=0)

    @property
    def mu(self) -> np.ndarray:
        """The (K, D) means; of a posterior, their mean."""
        units = self.setup.units
        return units.centre + units.scale * unpack(self.thetas)[1].mean(axis=0)

    @property
    def cov(self) -> np.ndarray:
        """The (K, D, D) covariances; of a posterior, their mean."""
        return (self.setup.units.parameters(self.thetas)["cov"] / len(self.thetas)).sum(axis=0)

    def _log_terms(self, X: Any) -> tuple[Points, np.ndarray, np.ndarray]:
        """The points, each one's largest log E[wₖ Nₖ(x)], and all (N, K) terms over that one."""
        problem, thetas = self.setup.problem, self.thetas
        points = read_points(X, dim=problem.d, names=self.names)
        n = len(points.values)
        check_size_limit(n * problem.k, "The memberships of X", "Pass fewer rows at a time.")
        top, terms = np.empty(n), np.empty((n, problem.k))

        def work(start: int, stop: int) -> None:
            rows = slice(start * BLOCK // 4, stop * BLOCK // 4)
            columns = self.setup.units.columns(points.values[rows])
            logs = mean_log_terms(columns, thetas, problem.prior.diagonal)
            top[rows] = logs.max(axis=0)
            terms[rows] = np.exp(logs - top[rows]).T

        cost = problem.k * (len(thetas) * (1 + problem.d**2 / 20) + 10) * BLOCK / 4
        in_threads(work, math.ceil(4 * n / BLOCK), cost)
        return points, top - self.setup.units.log_volume, terms

    def logpdf(self, X: Any) -> Any:
        """The log density of each row of ``X``; of a posterior, the posterior predictive one."""
        points, top, terms = self._log_terms(X)
        return points.per_row(top + np.log(terms.sum(axis=1)))

    def pdf(self, X: Any) -> Any:
        """The density of each row of ``X``; see `logpdf`."""
        points, top, terms = self._log_terms(X)
        with np.errstate(over="ignore"):
            return points.per_row(np.exp(top) * terms.sum(axis=1))

    def predict_proba(self, X: Any) -> Any:
        """The probability that each row of ``X``, as a new point, comes from each component."""
        points, _, terms = self._log_terms(X)
        event = points.labels and Labels(("component",), (index_of(range(self.n_components)),))
        return points.per_row(terms / terms.sum(axis=1, keepdims=True), event)

    def predict(self, X: Any) -> Any:
        """The most probable component of each row of ``X``; -1 for a missing row."""
        points, _, terms = self._log_terms(X)
        return points.per_row(terms.argmax(axis=1), fill=-1)

    def sample(self, size: int | tuple[int, ...] | None = None, random_seed: Seed = None) -> Any:
        """New points, of shape ``size + (D,)``, or ``size`` if a vector was fitted."""
        shape, rng, d = sample_shape(size), generator(random_seed), self.setup.problem.d
        check_size_limit(count := math.prod(shape) * d, "The sample", "Ask for fewer points.")
        log_weights, mu, root = unpack(self.packed.reshape(-1, d + 1, d + 1))
        chol, odds = invert(root), np.exp(log_weights).cumsum()
        points, step = rng.standard_normal((count // d, d)), 2**20 // d**2
        for start in range(0, len(points), step):
            z = points[start : start + step]
            chosen = odds.searchsorted(odds[-1] * rng.random(len(z)))
            z[:] = mu[chosen] + np.einsum("nij,nj->ni", chol[chosen], z)
        points *= self.setup.units.scale
        points += self.setup.units.centre
        return points.reshape(shape if self.setup.is_vector else (*shape, d))[()]

    def plot(
        self,
        ax: Any = None,
        *,
        variables: Any = None,
        kind: str = "contour",
        ci_prob: float = CI_PROB,
    ) -> Any:
        """Draw the data and the fitted density, and return the axes.

        Parameters
        ----------
        variables
            One or two columns, by name or position; by default the first two.
        kind
            For two columns: ``"contour"``, with the points and each component's ellipse, or
            ``"surface"``.
        ci_prob
            The mass of the credible band in one dimension, and of the ellipses in two.
        """
        from .plots import plot_mixture

        return plot_mixture(self, ax, variables, kind, ci_prob)

    def _status(self) -> str:
        raise NotImplementedError

    def _heading(self) -> list[str]:
        missing = f", {self.n_missing:,} missing" if self.n_missing else ""
        kind = f"n_components={self.n_components}, covariance={self.covariance!r}"
        return [f"GaussianMixture({kind}) fitted to {self.n:,} rows{missing}", self._status()]

    def _table(self) -> tuple[list[str], Iterator[list[Any]]]:
        names, sd = self.setup.variables[:4], np.sqrt(diagonal(self.cov))
        header = [f"{part}[{name}]" for name in names for part in ("mu", "sd")]
        more = ["..."] * (len(names) < self.setup.problem.d)
        pairs = (
            zip(mu[:4], spread[:4], strict=True) for mu, spread in zip(self.mu, sd, strict=True)
        )
        cells = ([c for mu, s in row for c in (display.number(mu, s), float(s))] for row in pairs)
        rows = (
            [k, float(w), *row, *more]
            for k, (w, row) in enumerate(zip(self.weights, cells, strict=True))
        )
        return ["component", "weight", *header, *more], rows

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), display.text_table(*self._table())])

    def _repr_html_(self) -> str:
        title, status = self._heading()
        return display.html_card(title, [status], display.html_table(*self._table()))
