"""The posteriors of a normal's spread, and of its mean with it, written as a standard deviation."""

from typing import ClassVar

import numpy as np
from scipy.special import digamma

from .._data.arrays import POSITIVE
from .._data.types import Data
from .._numerics.special import log_rising
from .._numerics.types import Array, Numbers, Shape
from .base import Distribution, Parameter
from .continuous import InverseGamma
from .joint import NormalInverseGamma
from .mvjoint import MvNormalInverseGamma
from .univariate import Univariate, inside


class SqrtInverseGamma(Univariate):
    """The square root of ``InverseGamma(alpha, beta)``: ∝ ``x^(-2 alpha - 1) e^(-beta / x²)``.

    >>> SqrtInverseGamma(3, 4).cdf(2) == InverseGamma(3, 4).cdf(4)
    True
    """

    parameters: ClassVar = {"alpha": Parameter(POSITIVE), "beta": Parameter(POSITIVE)}
    alpha: Array
    beta: Array

    def __init__(self, alpha: Data, beta: Data) -> None:
        self._set(alpha=alpha, beta=beta)

    def _square(self) -> InverseGamma:
        return InverseGamma.from_arrays(alpha=self.alpha, beta=self.beta)

    def _support(self) -> tuple[Numbers, Numbers]:
        return 0.0, np.inf

    def _logpdf(self, x: Numbers) -> Array:
        return inside(x, 5e-324, np.inf, self._square().raw.logpdf(x * x) + np.log(2 * x))

    def _cdf(self, x: Numbers) -> Array:
        return self._square().raw.cdf(x * np.abs(x))

    def _sf(self, x: Numbers) -> Array:
        return self._square().raw.sf(x * np.abs(x))

    def _ppf(self, q: Numbers) -> Array:
        return np.sqrt(self._square().raw.ppf(q))

    def _isf(self, q: Numbers) -> Array:
        return np.sqrt(self._square().raw.isf(q))

    def _mean(self) -> Array:
        mean = np.sqrt(self.beta) * np.exp(-log_rising(self.alpha - 0.5, 0.5))
        return np.where(self.alpha > 0.5, mean, np.inf)

    def _var(self) -> Array:
        return np.where(self.alpha > 1, self._square().raw.mean() - self._mean() ** 2, np.inf)

    def _mode(self) -> Array:
        return np.sqrt(self.beta / (self.alpha + 0.5))

    _anchor = _mode

    def _entropy(self) -> Array:
        return self._square().raw.entropy() - _mean_log_slope(self.alpha, self.beta)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.sqrt(self._square().raw.sample(rng, shape))


class NormalSqrtInverseGamma(NormalInverseGamma):
    """`NormalInverseGamma` in terms of ``mu`` and the standard deviation ``sigma``."""

    variables: ClassVar = {"mu": 0, "sigma": 0}
    spread_family = SqrtInverseGamma  # type: ignore[assignment]
    power = 2


class MvNormalSqrtInverseGamma(MvNormalInverseGamma):
    """`MvNormalInverseGamma` in terms of ``coef`` and the standard deviation ``sigma``."""

    variables: ClassVar = {"coef": 1, "sigma": 0}

    def _marginal(self, variable: str) -> Distribution:
        if variable == "sigma":
            return SqrtInverseGamma.from_arrays(**super()._marginal("sigma2").arrays)
        return super()._marginal(variable)

    def _logpdf(self, coef: Array, sigma: Array) -> Array:  # type: ignore[override]
        return inside(sigma, 5e-324, np.inf, super()._logpdf(coef, sigma**2) + np.log(2 * sigma))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> dict[str, Array]:
        coef, sigma2 = super()._sample(rng, shape).values()
        return {"coef": coef, "sigma": np.sqrt(sigma2)}

    def _mode(self) -> dict[str, Array]:
        return {"coef": self.mu, "sigma": np.sqrt(self.beta / (self.alpha + (1 + self.size) / 2))}

    def _entropy(self) -> Array:
        return super()._entropy() - _mean_log_slope(self.alpha, self.beta)


def _mean_log_slope(alpha: Array, beta: Array) -> Array:
    """``E[log 2σ]``: by how much the variance's entropy exceeds the standard deviation's."""
    return np.log(2) + (np.log(beta) - digamma(alpha)) / 2
