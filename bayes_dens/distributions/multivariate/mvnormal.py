"""The multivariate normal distribution, its algebra, and its singular form."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from scipy import special

from ..._data.arguments import choice
from ..._data.arrays import REAL
from ..._data.axes import leading
from ..._data.containers import columns_of, is_a
from ..._data.labels import Labels, as_labelled, as_output
from ..._data.points import Points, read_points
from ..._numerics.posdef import ROUNDING, PosDef, least_squares
from ..._numerics.special import LOG_2PI, quiet
from ..._numerics.triangular import BLOCK, beside, diagonal, normal_rows, squares, times
from ..._types import Array, Data, Names, Shape, Values
from ...display import listing
from ..base import Distribution, parameter
from ..convert import as_distribution, convert
from ..scalar.continuous import Normal
from ..scalar.univariate import Univariate
from .elliptical import Elliptical
from .factored import MATRIX, VECTOR, matrix_property, read_map
from .spread import mean_and_covariance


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
    scalar_family = Normal
    matrix_name = "cov"
    __array_ufunc__ = None  # so that ``array + gaussian`` comes here

    def __init__(
        self, mu: Data, cov: Data = None, *, tau: Data = None, chol: Data = None, names: Data = None
    ) -> None:
        self._set_factored(names, {"cov": cov, "tau": tau, "chol": chol}, mu=mu)

    cov = matrix_property("The covariance matrix.")
    tau = matrix_property("The precision matrix.", inverse=True)

    @classmethod
    def fit(cls, X: Data, unbiased: bool = False) -> MvNormal:
        """The maximum-likelihood Gaussian of a sample.

        Parameters
        ----------
        X
            A table with a row a point. Missing rows are skipped.
        unbiased
            Divide the scatter by ``N - 1``, not by ``N``.

        Returns
        -------
        MvNormal
        """
        if not isinstance(unbiased, int | np.bool_) or unbiased not in (0, 1):
            raise TypeError(f"unbiased must be True or False, not {unbiased!r}.")
        points = X if isinstance(X, Points) else read_points(X)
        mean, cov = mean_and_covariance(points.values, points.names, points.precision, unbiased)
        return cls.from_arrays(None, points.names, mu=mean, chol=cov.chol)

    # Algebra

    def condition(self, values: Data) -> MvNormal:
        """The distribution of the other variables, given some.

        Parameters
        ----------
        values
            ``{key: value}``. Arrays of values, or a table with a column for each key, give a batch.

        Returns
        -------
        MvNormal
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
        rest = [i for i in range(self.size) if i not in given]
        count = len(given)
        if not rest:
            raise ValueError("values fixes every variable; leave at least one free.")
        parts = {}
        for key, value in table.items():
            name = f"the value of {listing([key])}"
            parts[name] = as_labelled(value, name)
            REAL.require(parts[name].values, name)
        plain, arrays, labels = self._aligned(parts)
        chol = plain.posdef.take(given + rest).chol
        offsets = beside(*(arrays[name][..., None] for name in parts)) - plain.mu[..., given]
        white = PosDef(chol[..., :count, :count]).whiten(offsets)
        mu = plain.mu[..., rest] + times(chol[..., count:, :count], white)
        return self.from_arrays(labels, self._names_at(rest), mu=mu, chol=chol[..., count:, count:])

    def affine(self, A: Data, b: Data = None) -> MvNormal:
        """The distribution of ``A x + b``: mean ``A mu + b`` and covariance ``A Σ Aᵀ``.

        Parameters
        ----------
        A
            A row for each output. Named columns are matched by name.
        b
            The offset; 0 by default.

        Returns
        -------
        MvNormal
        """
        parts, names = read_map(self, A, b)
        plain, arrays, labels = self._aligned(parts)
        A = arrays["A"]
        cov = PosDef.from_roots(A @ plain.chol)
        noise = ROUNDING * self.size * np.sqrt(squares(np.abs(A) @ np.abs(plain.chol)))
        if (dependent := cov.dependent(noise)).any():
            rows = [names[i] if names else i for i in np.unique(np.nonzero(dependent)[-1])]
            raise ValueError(
                f"A x has a singular covariance, because rows {listing(rows)} of A are zero or "
                "linearly dependent. Drop one, or add noise with LinearGaussian."
            )
        return self.from_arrays(labels, names, mu=times(A, plain.mu) + arrays["b"], chol=cov.chol)

    @quiet
    def product(self, other: Data) -> tuple[MvNormal, Values]:
        """The Gaussian ``g`` and the ``log c`` for which ``self.pdf * other.pdf = c * g.pdf``.

        Parameters
        ----------
        other
            A Gaussian over the same variables.

        Returns
        -------
        g : MvNormal
        log_c : float, ndarray or DataArray
        """
        first, second, labels, names = self._paired(other)
        cov, gain = observe(first.posdef, np.eye(self.size), second.posdef)
        mu = first.mu + times(gain, second.mu - first.mu)
        both = PosDef.from_roots(first.chol, second.chol)
        log_scale = self.from_arrays(mu=first.mu, chol=both.chol).raw.logpdf(second.mu)
        return self.from_arrays(labels, names, mu=mu, chol=cov.chol), as_output(log_scale, labels)

    def __add__(self, other: Data) -> MvNormal:
        """The sum with an independent Gaussian, or with a constant."""
        return self._sum(other, 1)

    __radd__ = __add__

    def __sub__(self, other: Data) -> MvNormal:
        return self._sum(other, -1)

    def _sum(self, other: Data, sign: int) -> MvNormal:
        if not hasattr(other, "logpdf"):
            shift = [other] * self.size if np.isscalar(other) else other
            plain, [shift], labels = self._against(other=(shift, 1))
            REAL.require(shift, "other")
            return self.from_arrays(labels, self.names, mu=plain.mu + sign * shift, chol=plain.chol)
        first, second, labels, names = self._paired(other)
        cov = PosDef.from_roots(first.chol, second.chol)
        return self.from_arrays(labels, names, mu=first.mu + sign * second.mu, chol=cov.chol)

    @quiet
    def kl(self, other: Data) -> Values:
        """The divergence ``KL(self ‖ other) = E_self[log self.pdf - log other.pdf]``, in nats.

        Parameters
        ----------
        other
            A Gaussian over the same variables.

        Returns
        -------
        float, ndarray or DataArray
        """
        first, second, labels, _ = self._paired(other)
        # No terms cancel, so a small divergence keeps its digits.
        excess = second.posdef.whitener() @ (first.chol - second.chol)
        step = diagonal(excess)
        ratio = diagonal(first.chol) / diagonal(second.chol)
        stretch = step - np.where(ratio > 0.5, np.log1p(step), np.log(ratio))
        total = squares(excess).sum(axis=-1) + second.posdef.squared_distance(first.mu, second.mu)
        return as_output(total / 2 + stretch.sum(axis=-1), labels)

    @quiet
    def whiten(self, x: Data, method: str = "cholesky") -> Values:
        """``W (x - mu)``, which is standard normal if ``x`` is a draw.

        Parameters
        ----------
        x
            Points, with the variables along the last axis or as named columns.
        method : {"cholesky", "pca", "zca"}
            ``W`` is the inverse Cholesky factor, which does not depend on units; or it measures
            along the principal axes; or it is the symmetric ``Σ^(-1/2)``.

        Returns
        -------
        ndarray or DataArray
        """
        plain, [x], labels = self._against(x=(x, 1))
        matrix = _rotation(plain.posdef, method) @ plain.posdef.whitener()
        return self._vectors(times(matrix, x - plain.mu), labels)

    @quiet
    def unwhiten(self, z: Data, method: str = "cholesky") -> Values:
        """The inverse of `whiten`.

        Parameters
        ----------
        z, method
            As for `whiten`.

        Returns
        -------
        ndarray or DataArray
        """
        plain, [z], labels = self._against(z=(z, 1))
        matrix = plain.chol @ _rotation(plain.posdef, method).mT
        return self._vectors(plain.mu + times(matrix, z), labels)

    def _vectors(self, values: Array, labels: Labels | None) -> Values:
        return values if labels is None else labels.wrap(values, self.event_labels(1))

    def _paired(self, other: Data) -> tuple[MvNormal, MvNormal, Labels | None, Names | None]:
        """This Gaussian and another, plain, over the same variables in the same order."""
        other = as_gaussian(other, "other")
        if other.size != self.size:
            raise ValueError(f"other must have {self.size} variables, not {other.size}.")
        plain, arrays, labels = self._aligned(other.parts("other"))
        names = leading(self.variables_axis, other.variables_axis).names
        return plain, other.from_parts(arrays, names, "other"), labels, names

    # Formulas

    def _logpdf(self, x: Array) -> Array:
        result = self.posdef.squared_distance(x, self.mu)
        result += self.posdef.log_det() + self.size * LOG_2PI
        result *= -0.5
        return result

    def mass_beyond(self, squared_distance: Array) -> Array:
        return special.chdtrc(self.size, squared_distance)

    def _radius(self, prob: float) -> Array:
        return np.sqrt(-2 * np.log1p(-prob))

    def _mean(self) -> Array:
        return self.mu

    def _var(self) -> Array:
        return self.posdef.diagonal()

    def _entropy(self) -> Array:
        return (self.size * (1 + LOG_2PI) + self.posdef.log_det()) / 2

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        if self.mu.ndim == 1 and self.chol.ndim == 2 and math.prod(shape) * self.size > BLOCK:
            return normal_rows(rng, self.mu, self.chol, math.prod(shape)).reshape(*shape, -1)
        return self.mu + self.posdef.unwhiten(rng.standard_normal((*shape, self.size)))


def as_gaussian(value: object, name: str) -> MvNormal:
    """Ours, SciPy's or PreliZ's Gaussian as an `MvNormal`; a `Normal` has a single variable."""
    if not isinstance(normal := convert(value), Normal):
        return as_distribution(value, name, MvNormal)
    mu, sigma = (np.asarray(normal.arrays[key])[..., None] for key in ("mu", "sigma"))
    return MvNormal.from_arrays(normal.labels, mu=mu, chol=sigma[..., None])


def observe(prior: PosDef, A: Array, noise: PosDef) -> tuple[PosDef, Array]:
    """The covariance of ``x`` after seeing ``A x`` with noise, and the Kalman gain."""
    white = noise.whitener()
    design = beside((white @ A).mT, prior.whitener().mT)
    targets = beside(white.mT, np.zeros((noise.size, prior.size)))
    cov, gain, _ = least_squares(design, targets)
    return cov, gain.mT


def _rotation(cov: PosDef, method: str) -> Array:
    """The orthogonal matrix that turns the Cholesky whitening into that of ``method``."""
    if choice(method, "method", ("cholesky", "pca", "zca")) == "cholesky":
        return np.eye(cov.size)
    vectors = cov.eigen()[1]
    turn, triangle = np.linalg.qr(cov.chol.mT @ vectors)
    turn = (turn * np.sign(diagonal(triangle))[..., None, :]).mT
    return turn if method == "pca" else vectors @ turn


class SingularNormal(Distribution):
    """``mu + root @ z`` for a standard normal ``z``, where ``root`` has fewer columns than rows.

    The density is per unit of volume within the subspace, as that of ``pm.ZeroSumNormal`` is.
    ``root`` is kept square, with columns of zeros.

    >>> SingularNormal([1, -1], [[2], [-2]]).cov.tolist()
    [[4.0, -4.0], [-4.0, 4.0]]
    """

    mu: Array = parameter(REAL, 1)
    root: Array = parameter(REAL, 2)
    event_ndim = 1

    def __init__(self, mu: Data, root: Data, names: Data = None) -> None:
        rows, columns = np.shape(root)
        self._set(names, mu=mu, root=np.pad(root, [(0, 0), (0, rows - columns)]))

    @property
    def cov(self) -> Array:
        """The covariance matrix."""
        return self.root @ self.root.T

    def shown(self) -> dict[str, Array]:
        return {"mu": self.mu, "cov": self.cov}

    def _entry(self, *place: int) -> Univariate:
        return Normal.from_arrays(mu=self.mu[place], sigma=np.linalg.norm(self.root[place]))

    def _logpdf(self, x: Array) -> Array:
        basis, triangle = np.linalg.qr(self.root[:, self.root.any(axis=0)])
        within = (x - self.mu) @ basis
        z = within @ np.linalg.inv(triangle).T
        outside = np.abs(x - self.mu - within @ basis.T).max(axis=-1)
        scale = np.abs(x).max(axis=-1) + np.abs(self.mu).max() + np.abs(self.root).max()
        density = -(z**2 + LOG_2PI).sum(axis=-1) / 2 - np.log(np.abs(triangle.diagonal())).sum()
        return np.where(outside > 1e-9 * scale, -np.inf, density)

    def _mean(self) -> Array:
        return self.mu

    _mode = _mean

    def _var(self) -> Array:
        return (self.root**2).sum(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.mu + rng.standard_normal((*shape, self.size)) @ self.root.T
