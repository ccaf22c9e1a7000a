"""The multivariate normal distribution and its algebra."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._data.arguments import choice
from .._data.arrays import REAL
from .._data.axes import leading
from .._data.containers import columns_of, is_a
from .._data.labels import Labels, Names, align, finish, split
from .._data.samples import Sample
from .._numerics.draws import normal_rows
from .._numerics.posdef import ROUNDING, PosDef, least_squares
from .._numerics.scatter import blame
from .._numerics.special import LOG_2PI, quiet
from .._numerics.triangular import BLOCK, beside, diagonal, squares, times
from ..display import listing
from .continuous import Normal
from .convert import as_distribution, convert
from .elliptical import Elliptical
from .factored import MATRIX, VECTOR, Factored
from .maps import read_map
from .spread import scatter_of


class MvNormal(Elliptical):
    """Multivariate normal: density ``(2π)^(-d/2) |Σ|^(-1/2) exp(-(x - mu)ᵀ Σ⁻¹ (x - mu) / 2)``.

    Parameters
    ----------
    mu : array_like
        The mean. Leading axes, here or on the matrix, make a batch.
    cov, tau, chol : array_like
        One of: the covariance Σ, its inverse, or its lower Cholesky factor.
    names : sequence, optional
        The variables' names; by default those of a Series or DataFrame among the arguments.

    Examples
    --------
    >>> g = MvNormal([0, 0], [[1, 0.8], [0.8, 1]], names=["x", "y"])
    >>> g.condition({"x": 1})
    MvNormal(mu=[0.8], cov=[[0.36]], names=['y'])
    """

    parameters: ClassVar = {"mu": VECTOR, "chol": MATRIX}
    matrix_name = "cov"
    __array_ufunc__ = None  # so that ``array + gaussian`` comes here

    def __init__(
        self, mu: Any, cov: Any = None, *, tau: Any = None, chol: Any = None, names: Any = None
    ) -> None:
        self._set_factored(names, {"cov": cov, "tau": tau, "chol": chol}, mu=mu)

    cov = property(Factored._matrix, doc="The covariance matrix.")
    tau = property(Factored._inverse_matrix, doc="The precision matrix.")

    @classmethod
    def fit(cls, X: Any, unbiased: bool = False) -> MvNormal:
        """The maximum-likelihood Gaussian of the rows of ``X``; missing rows are skipped.

        The scatter is divided by ``N`` or, if ``unbiased``, by ``N - 1``.
        """
        if not isinstance(unbiased, int | np.bool_) or unbiased not in (0, 1):
            raise TypeError(f"unbiased must be True or False, not {unbiased!r}.")
        return cls._fit(Sample.read(X), unbiased)

    @classmethod
    def _fit(cls, points: Sample, unbiased: bool = False) -> MvNormal:
        count, size = points.values.shape
        if count <= size:
            raise ValueError(
                f"X has {count} rows, so the covariance of its {size} columns is singular. "
                f"Give at least {size + 1} rows, one an observation."
            )
        mean, root, tied = scatter_of(points.values, points.names, points.precision)
        if tied.any():
            raise ValueError(f"The covariance of X is singular: {blame(tied, root, points.names)}")
        return cls.from_arrays(None, points.names, mu=mean, chol=root / (count - unbiased) ** 0.5)

    # Algebra

    def condition(self, values: Any) -> MvNormal:
        """The distribution of the other variables, given ``{key: value}``.

        Arrays of values, or a table with a column for each key, give a batch.
        """
        if is_a(values, "pandas", "Series"):
            values = dict(values.items())
        table = values if np.isscalar(values) or values is None else columns_of(values, "values")
        if not isinstance(table, dict):
            raise TypeError(
                "values must map variables to their values, as in {0: 1.5} or {'x': 1.5}, "
                f"not be {type(values).__name__}."
            )
        given = self._positions(table)
        rest, count = [i for i in range(self.size) if i not in given], len(given)
        if not rest:
            raise ValueError("values fixes every variable; leave at least one free.")
        parts = {}
        for key, value in table.items():
            name = f"the value of {listing([key])}"
            parts[name] = split(value, name)
            REAL.require(parts[name].values, name)
        plain, arrays, labels = self._aligned(parts)
        chol = plain.posdef.take(given + rest).chol
        offsets = beside(*(arrays[name][..., None] for name in parts)) - plain.mu[..., given]
        white = PosDef(chol[..., :count, :count]).whiten(offsets)
        mu = plain.mu[..., rest] + times(chol[..., count:, :count], white)
        return self.from_arrays(labels, self._names_at(rest), mu=mu, chol=chol[..., count:, count:])

    def affine(self, A: Any, b: Any = None) -> MvNormal:
        """The distribution of ``A x + b``: mean ``A mu + b`` and covariance ``A Σ Aᵀ``."""
        parts, names = read_map(self, A, b)
        plain, arrays, labels = self._aligned(parts)
        A = arrays["A"]
        cov = PosDef.from_roots(A @ plain.chol)
        noise = ROUNDING * self.size * np.sqrt(squares(np.abs(A) @ np.abs(plain.chol)))
        if (tied := cov.dependent(noise)).any():
            rows = [names[i] if names else i for i in np.unique(np.nonzero(tied)[-1])]
            raise ValueError(
                f"A x has a singular covariance, because rows {listing(rows)} of A are zero or "
                "linearly dependent. Drop one, or add noise with LinearGaussian."
            )
        return self.from_arrays(labels, names, mu=times(A, plain.mu) + arrays["b"], chol=cov.chol)

    @quiet
    def product(self, other: Any) -> tuple[MvNormal, Any]:
        """The Gaussian ``g`` and the ``log c`` for which ``self.pdf * other.pdf = c * g.pdf``."""
        first, second, labels, names = self._paired(other)
        cov, gain = first._observed(np.eye(self.size), second.posdef)
        mu = first.mu + times(gain, second.mu - first.mu)
        both = PosDef.from_roots(first.chol, second.chol)
        log_scale = self.from_arrays(mu=first.mu, chol=both.chol).raw.logpdf(second.mu)
        return self.from_arrays(labels, names, mu=mu, chol=cov.chol), finish(log_scale, labels)

    def __add__(self, other: Any) -> MvNormal:
        """The sum with an independent Gaussian, or with a constant."""
        return self._sum(other, 1)

    __radd__ = __add__

    def __sub__(self, other: Any) -> MvNormal:
        return self._sum(other, -1)

    def _sum(self, other: Any, sign: int) -> MvNormal:
        if not hasattr(other, "logpdf"):
            shift = [other] * self.size if np.isscalar(other) else other
            plain, [shift], labels = self._against(other=(shift, 1))
            REAL.require(shift, "other")
            return self.from_arrays(labels, self.names, mu=plain.mu + sign * shift, chol=plain.chol)
        first, second, labels, names = self._paired(other)
        cov = PosDef.from_roots(first.chol, second.chol)
        return self.from_arrays(labels, names, mu=first.mu + sign * second.mu, chol=cov.chol)

    @quiet
    def kl(self, other: Any) -> Any:
        """The divergence ``KL(self ‖ other) = E_self[log self.pdf - log other.pdf]``, in nats."""
        first, second, labels, _ = self._paired(other)
        # Every term is a square, or like one, so that a small divergence keeps its digits.
        excess = second.posdef.whitener() @ (first.chol - second.chol)
        step, ratio = diagonal(excess), diagonal(first.chol) / diagonal(second.chol)
        stretch = step - np.where(ratio > 0.5, np.log1p(step), np.log(ratio))
        total = squares(excess).sum(axis=-1) + second._squared_distance(first.mu)
        return finish(total / 2 + stretch.sum(axis=-1), labels)

    @quiet
    def whiten(self, x: Any, method: str = "cholesky") -> Any:
        """``W (x - mu)``, which is standard normal if ``x`` is a draw.

        ``W`` is the inverse Cholesky factor, which does not depend on units. With ``"pca"`` it
        measures along the principal axes, and with ``"zca"`` it is the symmetric ``Σ^(-1/2)``.
        """
        plain, [x], labels = self._against(x=(x, 1))
        matrix = plain._rotation(method) @ plain.posdef.whitener()
        return self._vectors(times(matrix, x - plain.mu), labels)

    @quiet
    def unwhiten(self, z: Any, method: str = "cholesky") -> Any:
        """The inverse of `whiten`."""
        plain, [z], labels = self._against(z=(z, 1))
        return self._vectors(plain.mu + times(plain.chol @ plain._rotation(method).mT, z), labels)

    def _rotation(self, method: str) -> np.ndarray:
        """What turns the Cholesky whitening into another."""
        if choice(method, "method", ("cholesky", "pca", "zca")) == "cholesky":
            return np.eye(self.size)
        vectors = self.posdef.eigen()[1]
        turn, triangle = np.linalg.qr(self.chol.mT @ vectors)
        turn = (turn * np.sign(diagonal(triangle))[..., None, :]).mT
        return turn if method == "pca" else vectors @ turn

    def _vectors(self, values: np.ndarray, labels: Labels | None) -> Any:
        return values if labels is None else labels.wrap(values, self.event_labels(1))

    def _aligned(self, parts: dict[str, Any]) -> tuple[MvNormal, dict[str, Any], Labels | None]:
        arrays, labels, _ = align(self.parts() | parts)
        return self.from_parts(arrays, self.names, "the distribution"), arrays, labels

    def _paired(self, other: Any) -> tuple[MvNormal, MvNormal, Labels | None, Names | None]:
        """This Gaussian and another, plain, over the same variables in the same order."""
        other = as_gaussian(other, "other")
        if other.size != self.size:
            raise ValueError(f"other must have {self.size} variables, not {other.size}.")
        plain, arrays, labels = self._aligned(other.parts("other"))
        names = leading(self.variables_axis, other.variables_axis).names
        return plain, other.from_parts(arrays, names, "other"), labels, names

    def _observed(self, A: np.ndarray, noise: PosDef) -> tuple[PosDef, np.ndarray]:
        """The covariance after seeing ``A x`` with noise, and the gain on the surprise."""
        white = noise.whitener()
        design = beside((white @ A).mT, self.posdef.whitener().mT)
        targets = beside(white.mT, np.zeros((noise.size, self.size)))
        cov, gain, _ = least_squares(design, targets)
        return cov, gain.mT

    # Formulas

    def _entry(self, i: int) -> Normal:
        return Normal.from_arrays(mu=self.mu[..., i], sigma=self._scales()[..., i])

    def _logpdf(self, x: Any) -> Any:
        result = self._squared_distance(x)
        result += self.posdef.log_det() + self.size * LOG_2PI
        result *= -0.5
        return result

    def _tail(self, x: Any) -> Any:
        return special.chdtrc(self.size, self._squared_distance(x))

    def _radius(self, prob: float) -> Any:
        return np.sqrt(-2 * np.log1p(-prob))

    def _mean(self) -> Any:
        return self.mu

    def _var(self) -> Any:
        return self.posdef.diagonal()

    def _entropy(self) -> Any:
        return (self.size * (1 + LOG_2PI) + self.posdef.log_det()) / 2

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        if self.mu.ndim == 1 and self.chol.ndim == 2 and math.prod(shape) * self.size > BLOCK:
            return normal_rows(rng, self.mu, self.chol, math.prod(shape)).reshape(*shape, -1)
        return self.mu + self.posdef.unwhiten(rng.standard_normal((*shape, self.size)))


def as_gaussian(value: Any, name: str) -> MvNormal:
    """``value`` as an `MvNormal`; a `Normal` is one with a single variable."""
    if isinstance(found := convert(value), Normal):
        mu, sigma = (np.asarray(found.arrays[key])[..., None] for key in ("mu", "sigma"))
        return MvNormal.from_arrays(found.labels, mu=mu, chol=sigma[..., None])
    return as_distribution(value, name, MvNormal)
