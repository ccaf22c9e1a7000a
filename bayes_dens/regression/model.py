"""Linear regression with normal noise of unknown variance."""

from collections.abc import Mapping
from numbers import Real
from typing import ClassVar

import numpy as np

from .._data.arrays import BINARY, MEASUREMENT
from .._data.axes import Axis, positions
from .._numerics.posdef import PosDef, least_squares
from .._numerics.special import LOG_2PI
from .._numerics.triangular import beside, squares, times
from .._types import Array, Data, Names, Numbers
from ..conjugate import Column, ConjugateModel, Parameter, Rows, Rule, Statistics, derivations
from ..conjugate.families.mvnormal import limit_factor
from ..conjugate.family import Parts, Symbols, Tensor
from ..display import listing
from ..distributions.multivariate.mvjoint import MvNormalInverseGamma
from ..distributions.scalar.continuous import StudentT
from ..statistics.scatter import Scatter
from .aliasing import COLLINEAR
from .fit import RegressionFit, student

INTERCEPT = "Intercept"


class LinearRegression(ConjugateModel[MvNormalInverseGamma]):
    """``y ~ Normal(X @ coef, variance sigma2)`` with ``(coef, sigma2) ~ MvNormalInverseGamma``.

    The update is one QR decomposition. With the reference prior, ``1 / sigma2``, intervals are
    those of least squares (Gelman et al., Bayesian Data Analysis, 3rd ed., 2013, chapter 14).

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

    family = MvNormalInverseGamma
    fit_class = RegressionFit
    unknowns = ("coef", "sigma2")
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
        observed="y",
        derivation=derivations.REGRESSION,
    )
    intercept: Array

    def __init__(self, prior: Data, intercept: bool = False) -> None:
        flag = intercept[()] if isinstance(intercept, np.ndarray) else intercept
        if not isinstance(flag, Real | np.bool_) or flag not in (0, 1):
            raise TypeError(f"intercept must be True or False, not {intercept!r}.")
        super().__init__(prior, intercept=intercept)
        if intercept and self.size == 1:
            raise ValueError(
                "With intercept=True the prior needs one coefficient for the intercept, first, "
                "and one for each column of X, but it has only one."
            )

    def fit_formula(
        self, formula: str, data: Data, *, by: Data = None, weights: Data = None
    ) -> RegressionFit:
        """Fit a model formula to a table.

        Parameters
        ----------
        formula : str
            Such as ``"log(y) ~ x * group"``, in formulaic's notation. It has an intercept unless
            it says ``0 +``. With the reference prior, aliased columns are dropped.
        data : table
            Of pandas, Polars or Arrow, or a dict of columns. Rows that lack a value in one of the
            formula's columns are skipped and counted.
        by, weights : optional
            As in `fit`, or the names of columns.

        Returns
        -------
        RegressionFit
        """
        from .formula import Formula, digest_table
        from .tables import row_arguments

        arguments = row_arguments(data, by, weights)
        learned, table = Formula.learn(formula, data, arguments["weights"])
        names = table[1].encoding.names
        if self.intercept and INTERCEPT not in names:
            raise ValueError(f"The model has intercept=True, but {formula!r} has no intercept.")
        if not self.improper:
            _require_match(self.prior, names, bool(learned.levels))
        model = type(self)(self.prior) if self.intercept else self
        digest = digest_table(model, table, arguments)
        if model.names:  # the prior's order holds
            order = Axis.of_names(model.names, 0)
            places = np.argsort(positions(names, order, "the columns of X"))
            digest = digest.with_variables(order, places)
        return RegressionFit(model, digest, learned)

    def _added(self, known: Mapping[str, Data]) -> Names:
        return (INTERCEPT,) if known["intercept"] else ()

    def _with_intercept(self, X: Array) -> Array:
        return beside(np.ones(1), X) if self.intercept else X

    def default_prior(self, size: int, names: Names | None) -> MvNormalInverseGamma:
        flat = {"mu": np.zeros(size), "chol": limit_factor(size, np.inf)}
        return MvNormalInverseGamma.from_arrays(None, names, **flat, alpha=-size / 2, beta=0.0)

    def statistics(self, rows: Rows, x: Array, X: Array) -> Parts:
        ones = {"intercept": np.broadcast_to(1.0, (*x.shape, 1))} if self.intercept else {}
        return {"table": Scatter.of(rows, **ones, X=X, x=x[..., None])}

    def update(self, s: Statistics) -> MvNormalInverseGamma:
        prior, data = self.prior, s.table.root_about(0.0)
        # The prior enters as one pseudo-observation for each coefficient.
        white = prior.posdef.whitener()
        design = beside(data[..., :-1, :], white.mT)
        targets = beside(data[..., -1:, :], times(white, prior.mu)[..., None, :])
        cov, mu, residual = least_squares(design, targets)
        beta, seen = prior.beta + residual.chol[..., 0, 0] ** 2 / 2, np.asarray(s.n > 0)
        if self.improper:
            beta = np.where(s.table.dependent(0.0, COLLINEAR).any(axis=-1), np.nan, beta)
        return MvNormalInverseGamma.from_arrays(
            mu=np.where(seen[..., None], mu[..., 0, :], prior.mu),
            chol=np.where(seen[..., None, None], cov.chol, prior.chol),
            alpha=prior.alpha + s.n / 2,
            beta=np.where(seen, beta, prior.beta),
        )

    def _squared_error(self, s: Statistics, coef: Array) -> Array:
        data = s.table.root_about(0.0)
        return squares(data[..., -1, :] - times(data[..., :-1, :].mT, coef))

    def log_likelihood(self, s: Statistics, coef: Array, sigma2: Array) -> Array:
        return -0.5 * (s.n * (LOG_2PI + np.log(sigma2)) + self._squared_error(s, coef) / sigma2)

    def maximum_likelihood(self, s: Statistics) -> tuple[Array, Array]:
        data = s.table.root_about(0.0)
        _, coef, residual = least_squares(data[..., :-1, :], data[..., -1:, :])
        collinear = _design(s).dependent(0.0, COLLINEAR).any(axis=-1)
        sigma2 = np.where(collinear, np.nan, residual.chol[..., 0, 0] ** 2 / s.n)
        return np.where(collinear[..., None], np.nan, coef[..., 0, :]), sigma2

    def predict(self, posterior: MvNormalInverseGamma, X: Array) -> StudentT:
        return student(posterior, self._with_intercept(X), noise=1)

    def simulate(self, rng: np.random.Generator, coef: Array, sigma2: Array, X: Array) -> Numbers:
        return rng.normal(np.vecdot(self._with_intercept(X), coef), np.sqrt(sigma2))

    def symbols(self, s: Statistics) -> Symbols:
        products = PosDef.from_roots(s.table.root_about(0.0)).matrix()
        return {
            "XtX": (products[..., :-1, :-1], "the products of the columns of X"),
            "Xty": (products[..., -1, :-1], "the products of each column with the data"),
            "R": (self._squared_error(s, self.update(s).mu), "squared residuals at mu_n, summed"),
        }

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        response = s.table.root_about(0.0)[..., -1, :]
        return {"x": s.n * s.table.mean[..., -1], "x²": squares(response)}

    def remark(self, s: Statistics) -> str:
        design, size = _design(s), s.table.mean.size - 1
        if s.n <= size:
            return ""
        if (collinear := design.dependent(0.0, COLLINEAR)).any():
            columns = listing(self.names[i] if self.names else i for i in np.flatnonzero(collinear))
            if collinear.sum() == 1:
                return f"Column {columns} of the design is all zeros."
            return f"Columns {columns} of the design are collinear."
        if self.improper and s.table.dependent(0.0, COLLINEAR).any():
            return "X explains the data exactly, which leaves no noise to estimate."
        if not design.dependent(None, COLLINEAR).any():
            return "There is no intercept: X has no constant column. intercept=True adds one."
        return ""

    @staticmethod
    def twin(x: Tensor, coef: Tensor, sigma2: Tensor, X: Tensor, intercept: Tensor) -> None:
        import pymc as pm

        slopes = coef[..., -X.type.shape[-1] :]
        mean = intercept * coef[..., 0] + (X * slopes).sum(axis=-1)
        pm.Normal("x", mean, pm.math.sqrt(sigma2), observed=x, dims="obs")


def _require_match(prior: MvNormalInverseGamma, names: Names, has_levels: bool) -> None:
    """A prior without names must not tell apart coefficients whose order we made."""
    if prior.size != len(names):
        raise ValueError(
            f"The prior has {prior.size} coefficients, but the formula has {len(names)}: "
            f"{listing(names, 30)}."
        )
    if prior.names or not has_levels:
        return
    first = int(names[0] == INTERCEPT)
    mu = prior.plain.mu
    cov = prior.plain.cov
    slopes = np.arange(first, len(names))
    # A rotation and one swap generate every order of the slopes.
    for shuffled in np.roll(slopes, 1), np.r_[slopes[1::-1], slopes[2:]]:
        order = np.r_[:first, shuffled]
        moved = cov[..., order[:, None], order]
        noise = 1e-12 * np.abs(cov[..., first:, first:]).max(initial=0)
        if not (np.array_equal(mu[..., order], mu) and np.allclose(moved, cov, 1e-9, noise)):
            raise ValueError(
                "The prior differs between coefficients, so it must name them, with "
                f"names=[{listing(names, 30)}]."
            )


def _design(s: Statistics) -> Scatter:
    """The statistic of the design without the data."""
    return s.table.take(np.arange(s.table.mean.shape[-1] - 1))
