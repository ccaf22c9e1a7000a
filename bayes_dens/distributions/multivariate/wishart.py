"""The Wishart and inverse Wishart distributions.

Both are written with the Bartlett decomposition (Bartlett 1933): a triangle of independent standard
normals below a diagonal of independent chi variables.
"""

from collections.abc import Hashable
from typing import ClassVar

import numpy as np
from scipy import special

from ..._data.arrays import POSITIVE
from ..._numerics.posdef import PosDef, asymmetric
from ..._numerics.special import HUGE, LOG_2PI, TINY, quiet
from ..._numerics.triangular import cholesky, diagonal, invert, squares
from ..._types import Array, Data, Shape
from ..base import Parameter
from ..derived.gamma_mixtures import InverseWishartEntry, WishartEntry
from ..scalar.continuous import Gamma, InverseGamma
from ..scalar.univariate import Univariate
from .factored import MATRIX, Factored, matrix_property


class WithWishart(Factored):
    """A distribution whose degrees of freedom ``nu`` must suffice for the size of its matrix."""

    nu: Array

    def _set_factored(self, names: Data, forms: dict[str, Data], **values: Data) -> None:
        super()._set_factored(names, forms, **values)
        if (nu := self.arrays["nu"].min(initial=np.inf)) <= self.size - 1:
            raise ValueError(
                f"nu of {type(self).__name__} must be above {self.size - 1} for {self.size} "
                f"variables, not {nu:g}."
            )

    def _proper(self) -> Array:
        return super()._proper() & (self.nu > self.size - 1)


class OverMatrices(WithWishart):
    """A distribution over positive-definite matrices, with ``nu`` degrees of freedom."""

    parameters: ClassVar = {"nu": Parameter(POSITIVE), "chol": MATRIX}
    event_ndim = 2
    inverted: ClassVar[bool]

    def __getitem__(self, entry: tuple[Hashable, Hashable]) -> Univariate:
        """The marginal distribution of the entry ``[row, column]``, by names or positions."""
        if not isinstance(entry, tuple) or len(entry) != 2:
            raise TypeError(f"Give a row and a column, as in [0, 1], not {entry!r}.")
        i, j = (self._positions([key])[0] for key in entry)
        return self._entry(i, j).as_entry(self, (max(i, j), min(i, j)))

    @quiet
    def _entry(self, *place: int) -> Univariate:
        i, j = place
        # The shape of the diagonal entries' gamma or inverse gamma distribution.
        a = (self.arrays["nu"] - (self.size - 1) * self.inverted) / 2
        if i == j:
            variance = squares(self.posdef.chol[..., i, :])
            if self.inverted:
                return InverseGamma.from_arrays(alpha=a, beta=variance / 2)
            return Gamma.from_arrays(alpha=a, beta=0.5 / variance)
        pair = self.posdef.take([j, i]).chol
        first = pair[..., 0, 0]
        along = pair[..., 1, 0]
        across = pair[..., 1, 1]
        second = np.hypot(along, across)
        family = InverseWishartEntry if self.inverted else WishartEntry
        scale = first * second * (0.5 / a if self.inverted else 2 * a)
        return family.from_arrays(a=a, scale=scale, rho=along / second, slack=across / second)

    def pivots(self) -> tuple[Gamma, Array]:
        """The law of the triangle's squared diagonal, and its powers in the Jacobian."""
        rank = np.arange(self.size)[:: 1 if self.inverted else -1]
        shapes = (self.nu[..., None] - (self.size - 1 - rank)) / 2
        return Gamma.from_arrays(alpha=shapes, beta=0.5), rank / 2 - (self.size + 1) * self.inverted

    def _log_volume(self) -> Array:
        size = self.size
        return (size + 1) / 2 * self.posdef.log_det() + size * (size - 1) / 4 * LOG_2PI

    def logpdf_at_factor(self, chol: Array) -> Array:
        """The log density at ``chol @ chol.T``."""
        triangle = invert(chol) @ self.chol if self.inverted else invert(self.chol) @ chol
        law, powers = self.pivots()
        pivots = diagonal(triangle) ** 2
        below = squares(np.tril(triangle, -1))
        terms = law.raw.logpdf(pivots) - powers * np.log(pivots) - below / 2
        return terms.sum(axis=-1) - self._log_volume()

    def _logpdf(self, x: Array) -> Array:
        return supported(x, self.logpdf_at_factor(cholesky(x)))

    def sample_factor(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Cholesky factors of draws."""
        size = self.size
        triangle = np.zeros((*shape, size, size))
        rows, columns = np.tril_indices(size, -1)
        triangle[..., rows, columns] = rng.standard_normal((*shape, len(rows)))
        pivots = self.pivots()[0].raw.sample(rng, (*shape, size))
        triangle[..., range(size), range(size)] = np.sqrt(np.maximum(pivots, TINY))
        return self.chol @ (invert(triangle) if self.inverted else triangle)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return squared(self.sample_factor(rng, shape))

    def _entropy(self) -> Array:
        law, powers = self.pivots()
        terms = law.raw.entropy() + powers * (special.digamma(law.alpha) + np.log(2))
        return terms.sum(axis=-1) + self._log_volume() + self.size * (self.size - 1) / 4

    def anchor_factor(self) -> Array:
        """The Cholesky factor of a matrix in the bulk."""
        return self.posdef.scaled(1 / self.nu if self.inverted else self.nu).chol

    def _anchor(self) -> Array:
        return squared(self.anchor_factor())

    def _times(self, factor: Array) -> Array:
        return np.asarray(factor)[..., None, None] * self.posdef.matrix()

    def _products(self) -> tuple[Array, Array]:
        """``S_ij²`` and ``S_ii S_jj`` of the scale matrix."""
        variances = self.posdef.diagonal()
        return self.posdef.matrix() ** 2, variances[..., :, None] * variances[..., None, :]


class Wishart(OverMatrices):
    """Wishart distribution: density ∝ ``|X|^((nu - d - 1) / 2) exp(-tr(V⁻¹ X) / 2)``.

    ``nu`` is any real number above ``d - 1``.

    >>> Wishart(4.5, [[2, 0], [0, 1]]).mean()
    array([[9. , 0. ],
           [0. , 4.5]])
    """

    matrix_name = "V"
    inverted = False

    def __init__(self, nu: Data, V: Data, names: Data = None) -> None:
        self._set_factored(names, {"V": V}, nu=nu)

    V = matrix_property("The scale matrix.")

    def _mean(self) -> Array:
        return self._times(self.nu)

    def _mode(self) -> Array:
        return self._times(np.maximum(self.nu - self.size - 1, 0))

    def _var(self) -> Array:
        return self.nu[..., None, None] * sum(self._products())


class InverseWishart(OverMatrices):
    """The inverse of ``Wishart(nu, psi⁻¹)``: ∝ ``|X|^(-(nu + d + 1) / 2) exp(-tr(psi X⁻¹) / 2)``.

    >>> InverseWishart(5, [[2, 1], [1, 4]])[1, 1]
    InverseGamma(alpha=2, beta=2)
    """

    matrix_name = "psi"
    inverted = True

    def __init__(self, nu: Data, psi: Data, names: Data = None) -> None:
        self._set_factored(names, {"psi": psi}, nu=nu)

    psi = matrix_property("The scale matrix.")

    def _mean(self) -> Array:
        excess = self.nu - self.size - 1
        return np.where(excess[..., None, None] > 0, self._times(1 / excess), np.inf)

    def _mode(self) -> Array:
        return self._times(1 / (self.nu + self.size + 1))

    def _var(self) -> Array:
        m = (self.nu - self.size)[..., None, None]
        entries, diagonals = self._products()
        spread = ((m + 1) * entries + (m - 1) * diagonals) / (m * (m - 1) ** 2 * (m - 3))
        return np.where(m > 3, spread, np.inf)


def supported(x: Array, log_density: Array) -> Array:
    """``log_density``, or ``-inf`` where ``x`` is there but is not symmetric positive definite."""
    outside = asymmetric(x).any(axis=(-2, -1)) | ~PosDef(cholesky(x)).proper()
    missing = np.isnan(x).any(axis=(-2, -1))
    return np.where(missing, np.nan, np.where(outside, -np.inf, log_density))


def squared(chol: Array) -> Array:
    """The matrices of drawn factors, which vague priors can make too large for a float."""
    return np.clip(chol @ chol.mT, -HUGE, HUGE)
