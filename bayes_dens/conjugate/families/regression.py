"""Linear regression with normal noise of unknown variance."""

import dataclasses
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ..._data.arrays import BINARY, MEASUREMENT
from ..._data.groups import Rows
from ..._data.labels import Names, Split
from ..._data.observations import Column, Observations
from ..._data.reading import Expected
from ..._numerics.posdef import PosDef, least_squares
from ..._numerics.special import LOG_2PI
from ..._numerics.triangular import beside, squares, times
from ...display import listing
from ...distributions.base import Parameter
from ...distributions.continuous import StudentT
from ...distributions.mvjoint import MvNormalInverseGamma
from ..model import ConjugateModel
from ..rule import Rule
from ..scatter import Scatter
from ..statistics import Statistics
from .mvnormal import limit_factor

INTERCEPT = "Intercept"
#: Columns that the others explain to this share of their spread are collinear.
_COLLINEAR = 1e-13


class LinearRegression(ConjugateModel):
    """``y ~ Normal(X @ coef, variance sigma2)`` with ``(coef, sigma2) ~ MvNormalInverseGamma``.

    The update is one QR decomposition. With the reference prior, ``1 / sigma2``, intervals are
    those of least squares.

    Parameters
    ----------
    prior : MvNormalInverseGamma or "reference"
    intercept : bool
        Whether to put a column of ones before ``X``, in ``fit`` and ``predictive`` alike. The
        prior's first coefficient is then the intercept. By default ``X`` is the whole design.

    Examples
    --------
    >>> fit = LinearRegression("reference", intercept=True).fit([1, 3, 4, 8], X=[0, 1, 2, 3])
    >>> fit.posterior.mu
    array([0.7, 2.2])
    """

    family, unknowns = MvNormalInverseGamma, ("coef", "sigma2")
    known: ClassVar = {"intercept": Parameter(BINARY)}
    data = Column(MEASUREMENT)
    extras: ClassVar = {"X": Column(MEASUREMENT, ndim=1)}
    future: ClassVar = extras
    reference: ClassVar = {}
    rule = Rule(
        "Normal(X @ coef, sqrt(sigma2))",
        (
            "cov_n = inv(inv(cov_0) + XtX)",
            "mu_n = cov_n @ (inv(cov_0) @ mu_0 + Xty)",
            "alpha_n = alpha_0 + n / 2",
            "beta_n = beta_0 + (R + (mu_n - mu_0).T @ inv(cov_0) @ (mu_n - mu_0)) / 2",
        ),
        worth="2 * alpha_0",
        unit="observations of the noise",
    )
    intercept: Any

    def __init__(self, prior: Any, intercept: bool = False) -> None:
        flag = intercept[()] if isinstance(intercept, np.ndarray) else intercept
        if not isinstance(flag, Real | np.bool_) or flag not in (0, 1):
            raise TypeError(f"intercept must be True or False, not {intercept!r}.")
        super().__init__(prior, intercept=intercept)
        if intercept and self.size == 1:
            raise ValueError(
                "With intercept=True the prior needs one coefficient for the intercept, first, "
                "and one for each column of X, but it has only one."
            )

    def default_prior(self, size: int, names: Names | None) -> Any:
        flat = {"mu": np.zeros(size), "chol": limit_factor(size, np.inf)}
        return self.family.from_arrays(None, names, **flat, alpha=-size / 2, beta=0.0)

    # The closed form

    def statistics(self, rows: Rows, x: Any, X: Any) -> dict[str, Any]:
        return {"table": Scatter.of(rows, X, x[..., None])}

    def update(self, s: Statistics) -> Any:
        prior, data = self.prior, s.table.root_about(0.0)
        # The prior is as good as one more observation for each coefficient.
        white = prior.posdef.whitener()
        design = beside(data[..., :-1, :], white.mT)
        targets = beside(data[..., -1:, :], times(white, prior.mu)[..., None, :])
        cov, mu, residual = least_squares(design, targets)
        beta, seen = prior.beta + residual.chol[..., 0, 0] ** 2 / 2, np.asarray(s.n > 0)
        if self.improper:
            beta = np.where(s.table.tied(0.0, _COLLINEAR).any(axis=-1), np.nan, beta)
        return self.family.from_arrays(
            mu=np.where(seen[..., None], mu[..., 0, :], prior.mu),
            chol=np.where(seen[..., None, None], cov.chol, prior.chol),
            alpha=prior.alpha + s.n / 2,
            beta=np.where(seen, beta, prior.beta),
        )

    def _squared_error(self, s: Statistics, coef: Any) -> Any:
        data = s.table.root_about(0.0)
        return squares(data[..., -1, :] - times(data[..., :-1, :].mT, coef))

    def log_likelihood(self, s: Statistics, coef: Any, sigma2: Any) -> Any:
        return -0.5 * (s.n * (LOG_2PI + np.log(sigma2)) + self._squared_error(s, coef) / sigma2)

    def maximum_likelihood(self, s: Statistics) -> Any:
        data = s.table.root_about(0.0)
        _, coef, residual = least_squares(data[..., :-1, :], data[..., -1:, :])
        tied = _design(s).tied(0.0, _COLLINEAR).any(axis=-1)
        sigma2 = np.where(tied, np.nan, residual.chol[..., 0, 0] ** 2 / s.n)
        return np.where(tied[..., None], np.nan, coef[..., 0, :]), sigma2

    def predict(self, posterior: Any, X: Any) -> StudentT:
        leverage = squares(times(posterior.chol.mT, X))
        scale = np.sqrt(posterior.beta / posterior.alpha * (1 + leverage))
        mu = np.vecdot(X, posterior.mu)
        return StudentT.from_arrays(nu=2 * posterior.alpha, mu=mu, sigma=scale)

    def simulate(self, rng: np.random.Generator, coef: Any, sigma2: Any, X: Any) -> Any:
        return rng.normal(np.vecdot(X, coef), np.sqrt(sigma2))

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        products = PosDef.from_roots(s.table.root_about(0.0)).matrix()
        return {
            "XtX": (products[..., :-1, :-1], "the products of the columns of X"),
            "Xty": (products[..., -1, :-1], "the products of each column with the data"),
            "R": (self._squared_error(s, self.update(s).mu), "squared residuals at mu_n, summed"),
        }

    def remark(self, s: Statistics) -> str:
        design, size = _design(s), s.table.mean.size - 1
        if s.n <= size:
            return ""
        if (tied := design.tied(0.0, _COLLINEAR)).any():
            columns = listing(self.names[i] if self.names else i for i in np.flatnonzero(tied))
            if tied.sum() == 1:
                return f"Column {columns} of the design is all zeros."
            return f"Columns {columns} of the design are collinear."
        if self.improper and s.table.tied(0.0, _COLLINEAR).any():
            return "X explains the data exactly, which leaves no noise to estimate."
        if not design.tied(None, _COLLINEAR).any():
            return "There is no intercept: X has no constant column. intercept=True adds one."
        return ""

    @staticmethod
    def twin(x: Any, coef: Any, sigma2: Any, X: Any, intercept: Any) -> None:
        import pymc as pm

        pm.Normal("x", (X * coef).sum(axis=-1), pm.math.sqrt(sigma2), observed=x, dims="obs")

    # The intercept's column

    def _read(self, data: Any, by: Any, dim: Any, extras: Any, expected: Expected) -> Observations:
        if not self.intercept:
            return super()._read(data, by, dim, extras, expected)
        names, size = expected.names, expected.size
        given = expected._replace(names=names and names[1:], size=size and size - 1)
        read = super()._read(data, by, dim, extras, given)
        X = self.completed(Split(read.columns["X"], None, read.names, 1), names)
        columns = read.columns | {"X": X.values}
        return dataclasses.replace(read, columns=columns, names=X.names, size=read.size + 1)

    @property
    def added_columns(self) -> int:
        return int(self.intercept)

    def completed(self, part: Split, names: Names | None) -> Split:
        if not self.intercept:
            return part
        first = names[0] if names else INTERCEPT
        if first in (part.names or ()):
            raise ValueError(f"X has a column {first!r}; drop it, or leave out intercept=True.")
        values = beside(np.ones(1), part.values)
        return part._replace(values=values, names=part.names and (first, *part.names))


def _design(s: Statistics) -> Scatter:
    """The statistic of ``X`` without the data."""
    table = s.table
    return Scatter(s.n, table.origin[..., :-1], table.offset[..., :-1], table.root[..., :-1, :-1])
