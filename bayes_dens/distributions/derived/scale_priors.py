"""Families that are conjugate to nothing here, and serve as priors of a scale hyperparameter."""

import numpy as np

from ..._data.arrays import POSITIVE, REAL
from ..._types import Array, Data, Numbers
from ..base import parameter
from ..scalar.continuous import Normal
from ..scalar.univariate import Univariate, inside
from .transformed import ExpTransformed


class LogNormal(ExpTransformed):
    """``exp(Normal(mu, sigma))``."""

    mu: Array = parameter(REAL)
    sigma: Array = parameter(POSITIVE)
    inner_family = Normal

    def __init__(self, mu: Data, sigma: Data) -> None:
        self._set(mu=mu, sigma=sigma)

    def _mean(self) -> Array:
        return np.exp(self.mu + self.sigma**2 / 2)

    def _var(self) -> Array:
        return np.expm1(self.sigma**2) * self._mean() ** 2


class Uniform(Univariate):
    """Flat between ``lower`` and ``upper``."""

    lower: Array = parameter(REAL)
    upper: Array = parameter(REAL)

    def __init__(self, lower: Data, upper: Data) -> None:
        self._set(lower=lower, upper=upper)
        if np.any(self.lower >= self.upper):
            raise ValueError(f"A uniform's lower end must be below its upper one, not {self!r}.")

    def _support(self) -> tuple[Numbers, Numbers]:
        return self.lower, self.upper

    def _logpdf(self, x: Numbers) -> Array:
        return inside(x, self.lower, self.upper, 0 * x - np.log(self.upper - self.lower))

    def _tail(self, x: Numbers, upper: bool) -> Array:
        part = self.upper - x if upper else x - self.lower
        return np.clip(part / (self.upper - self.lower), 0, 1)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        part = q * (self.upper - self.lower)
        return self.upper - part if upper else self.lower + part

    def _mean(self) -> Array:
        return (self.lower + self.upper) / 2

    def _var(self) -> Array:
        return (self.upper - self.lower) ** 2 / 12
