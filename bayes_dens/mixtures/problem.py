"""A mixture to be fitted, in the standardised coordinates that all computation uses."""

from dataclasses import dataclass

import numpy as np

from .._numerics.mixture import pack, pass_cost, sweep, unpack
from .._numerics.mixture_updates import Prior
from .._numerics.triangular import invert

# Far enough for any log density to be below -1e250, and near enough for its square to be finite.
_FARTHEST = 1e140


@dataclass(frozen=True, eq=False)
class Units:
    """The map z = (x - centre) / scale, column by column."""

    centre: np.ndarray
    scale: np.ndarray

    @property
    def log_volume(self) -> float:
        """What a log density loses on going from z to x."""
        return float(np.log(self.scale).sum())

    def columns(self, points: np.ndarray) -> np.ndarray:
        """Standardise (N, D) points into the (D, N) array that the kernels take."""
        with np.errstate(over="ignore"):
            z = np.subtract(points.T, self.centre[:, None], order="C")
            z /= self.scale[:, None]
        return z.clip(-_FARTHEST, _FARTHEST, out=z)

    def parameters(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """The weights, means and covariances of packed mixtures, in the data's units."""
        log_weights, mu, root = unpack(theta)
        chol = self.scale[:, None] * invert(root)
        cov = chol @ chol.mT
        return {"weights": np.exp(log_weights), "mu": self.centre + self.scale * mu, "cov": cov}


@dataclass(frozen=True, eq=False)
class Problem:
    """Standardised data as (D, N) columns, the number of components, and the prior."""

    columns: np.ndarray
    k: int
    prior: Prior

    @property
    def d(self) -> int:
        return self.columns.shape[0]

    @property
    def n(self) -> int:
        return self.columns.shape[1]

    @property
    def block(self) -> int:
        """The D of the prior's formulas: a diagonal covariance is made of one-dimensional ones."""
        return 1 if self.prior.diagonal else self.d

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one EM step or Gibbs sweep."""
        return pass_cost(self.n, self.k, self.d)

    def expect(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood, and the moments weighted by the responsibilities."""
        return sweep(self.columns, theta, self.prior.diagonal, 0, np.empty(0))

    def free(self) -> np.ndarray:
        """A row (k, i, j) for each entry of a packed mixture that is not fixed by the others."""
        root = np.eye(self.d) if self.prior.diagonal else np.tri(self.d)
        mask = pack(np.arange(self.k), np.ones((self.k, self.d)), root)
        if self.prior.tied:
            mask[1:, :-1] = 0
        return np.ascontiguousarray(np.argwhere(mask))


def symmetric(lower: np.ndarray) -> np.ndarray:
    """Matrices from their lower halves."""
    return lower + np.tril(lower, -1).mT
