"""Monotone functions of a variable: predictives on a log scale, means, and forms of a spread."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from ..._data.arrays import POSITIVE, REAL
from ..._numerics.special import HUGE, TINY, log_gamma_draws, log_rising
from ..._types import Array, Data, Numbers, Shape
from ..base import Distribution, Parameter, parameter
from ..scalar.continuous import Beta, Gamma, InverseGamma, StudentT
from ..scalar.positive import BetaPrime
from ..scalar.univariate import ScalarFormulas, Univariate, inside


class Transformed(Univariate):
    """A positive, increasing function of the variable `inner`."""

    #: The family of `inner`, unless a subclass writes that method.
    inner_family: ClassVar[type[Univariate]]

    def inner(self) -> Univariate:
        """The plain distribution that is transformed."""
        return self.inner_family.from_arrays(**self.arrays)

    def _forward(self, y: Numbers) -> Array:
        raise NotImplementedError

    def _backward(self, x: Numbers) -> Array:
        raise NotImplementedError

    def _log_slope(self, x: Numbers) -> Numbers:
        """The log of the derivative of `_backward`."""
        raise NotImplementedError

    def _support(self) -> tuple[Numbers, Numbers]:
        return self._forward(self.inner().raw.support()[0]), np.inf

    def _logpdf(self, x: Numbers) -> Array:
        log_density = self.inner().raw.logpdf(self._backward(x)) + self._log_slope(x)
        return inside(x, 5e-324, np.inf, log_density)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return self.inner().raw.tail(self._backward(x), upper)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        inner = self.inner().raw
        return self._forward(inner.isf(q) if upper else inner.ppf(q))

    def _anchor(self) -> Array:
        return np.minimum(self._forward(self.inner().raw.anchor()), 1e300)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.clip(self._forward(self.inner().raw.sample(rng, shape)), TINY, HUGE)


class ExpTransformed(Transformed):
    """``unit × exp(Y)``."""

    @property
    def unit(self) -> Numbers:
        return self.arrays.get("m", 1.0)

    def _forward(self, y: Numbers) -> Array:
        return self.unit * np.exp(y)

    def _backward(self, x: Numbers) -> Array:
        return np.log(np.maximum(x, 0) / self.unit)

    def _log_slope(self, x: Numbers) -> Array:
        return -np.log(x)


class Exponentiated(ExpTransformed):
    """The same for a ``Y`` with a power-law tail, so that no moment is finite."""

    def _mean(self) -> Array:
        return np.full(self.batch_shape, np.inf)

    _var = _mean

    def _entropy(self) -> Array:
        return self.inner().raw.entropy() + self.inner().raw.mean() + np.log(self.unit)


class LogStudentT(Exponentiated):
    """``exp(StudentT(nu, mu, sigma))``: the predictive of log-normal data. Its mean is infinite."""

    nu: Array = parameter(POSITIVE)
    mu: Array = parameter(REAL)
    sigma: Array = parameter(POSITIVE)
    inner_family = StudentT

    def __init__(self, nu: Data, mu: Data, sigma: Data) -> None:
        self._set(nu=nu, mu=mu, sigma=sigma)

    def _mode(self) -> Array:
        """The peak of the bulk, if there is one. The density also has a pole at 0."""
        half = (self.nu + 1) / 2
        product = self.nu * self.sigma**2
        step = product / (half + np.sqrt(half**2 - product))
        return np.where(half**2 > product, np.exp(self.mu - step), 0.0)


class LogLomax(Exponentiated):
    """``P(X > x) = (1 + log(x / m) / beta)^-alpha``: the predictive of Pareto data."""

    parameters: ClassVar = Gamma.parameters | {"m": Parameter(POSITIVE)}
    m: Array

    def __init__(self, alpha: Data, beta: Data, m: Data) -> None:
        self._set(alpha=alpha, beta=beta, m=m)

    def inner(self) -> BetaPrime:
        own = self.arrays
        return BetaPrime.from_arrays(alpha=1, beta=own["alpha"], scale=own["beta"], power=1)

    def _mode(self) -> Array:
        return self.m


class LogInverseGamma(Exponentiated):
    """``m × exp(InverseGamma(alpha, beta))``: the posterior of the median of Pareto data."""

    parameters = LogLomax.parameters
    inner_family = InverseGamma


class InverseBeta(Transformed):
    """``1 / Beta(alpha, beta)``: the posterior of the mean of geometric data."""

    parameters = Beta.parameters

    def inner(self) -> BetaPrime:
        own = self.arrays
        return BetaPrime.from_arrays(alpha=own["beta"], beta=own["alpha"], scale=1, power=1)

    def _forward(self, y: Numbers) -> Array:
        return np.add(y, 1)

    def _backward(self, x: Numbers) -> Array:
        return np.subtract(x, 1)

    def _log_slope(self, x: Numbers) -> float:
        return 0.0

    def _mean(self) -> Array:
        return 1 + self.inner().raw.mean()

    def _var(self) -> Array:
        return self.inner().raw.var()


class InverseGammaRoot(Transformed):
    """``scale × InverseGamma(alpha, 1)^(1 / power)``: the posterior of an sd or a Weibull mean."""

    alpha: Array = parameter(POSITIVE)
    scale: Array = parameter(POSITIVE)
    power: Array = parameter(POSITIVE)

    def inner(self) -> InverseGamma:
        return InverseGamma.from_arrays(alpha=self.arrays["alpha"], beta=1)

    def _forward(self, y: Numbers) -> Array:
        return self.scale * y ** (1 / self.power)

    def _backward(self, x: Numbers) -> Array:
        return (np.maximum(x, 0) / self.scale) ** self.power

    def _log_slope(self, x: Numbers) -> Array:
        return np.log(self.power / x) + self.power * np.log(x / self.scale)

    def _sf(self, x: Numbers) -> Array:
        # Where the power of x overflows, the tail is an exact power law.
        log_inner = self.power * np.log(x / self.scale)
        far = np.exp(-self.alpha * log_inner - gammaln(self.alpha + 1))
        return np.where(log_inner > 100, far, super()._sf(x))

    def _mode(self) -> Array:
        return self._forward(1 / (self.alpha + 1 / self.power))

    def _entropy(self) -> Array:
        stretch = np.log(self.scale / self.power) + (1 - 1 / self.power) * digamma(self.alpha)
        return self.inner().raw.entropy() + stretch

    def _log_moment(self, order: int) -> Array:
        k = order / self.power
        return np.where(self.alpha > k, -log_rising(self.alpha - k, k), np.inf)

    def _mean(self) -> Array:
        return self.scale * np.exp(self._log_moment(1))

    def _var(self) -> Array:
        k = 1 / self.power
        spread = self._log_moment(2) - 2 * self._log_moment(1)
        # That second difference of log Γ cancels for a small step, where its limit is as good.
        limit = k**2 * polygamma(1, np.maximum(self.alpha - k, self.alpha / 2))
        relative = np.expm1(np.where(k < 1e-5 * self.alpha, limit, spread))
        return np.where(self.alpha * self.power > 2, self._mean() ** 2 * relative, np.inf)


class SqrtInverseGamma(InverseGammaRoot):
    """The square root of ``InverseGamma(alpha, beta)``: ∝ ``x^(-2 alpha - 1) e^(-beta / x²)``.

    >>> SqrtInverseGamma(1.5, 6).mode()
    1.732
    """

    parameters: ClassVar = dict.fromkeys(["alpha", "beta"], Parameter(POSITIVE))
    power = np.array(2.0)

    def __init__(self, alpha: Data, beta: Data) -> None:
        self._set(alpha=alpha, beta=beta)

    @property
    def scale(self) -> Array:  # type: ignore[override]
        """The square root of ``beta``."""
        return np.sqrt(self.arrays["beta"])


class LogOfGamma(Univariate):
    """``x`` where ``exp(power x) ~ Gamma(alpha, beta)``; for a log standard deviation, power is -2.

    >>> LogOfGamma(3, 3, power=1).mode()
    0.0
    """

    alpha: Array = parameter(POSITIVE)
    beta: Array = parameter(POSITIVE)
    power: Array = parameter(REAL)

    def __init__(self, alpha: Data, beta: Data, power: Data) -> None:
        self._set(alpha=alpha, beta=beta, power=power)

    def _gamma(self) -> ScalarFormulas:
        return Gamma.from_arrays(alpha=self.alpha, beta=self.beta).raw

    def _logpdf(self, x: Numbers) -> Array:
        y = np.exp(self.power * x)
        density = self._gamma().logpdf(y) + np.log(np.abs(self.power) * y)
        return np.where((y == 0) | (y == np.inf), -np.inf, density)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        y = np.exp(self.power * x)
        return np.where((self.power > 0) == upper, self._gamma().sf(y), self._gamma().cdf(y))

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        y = np.where((self.power > 0) == upper, self._gamma().isf(q), self._gamma().ppf(q))
        return np.log(y) / self.power

    def _mean(self) -> Array:
        return (digamma(self.alpha) - np.log(self.beta)) / self.power

    def _var(self) -> Array:
        return polygamma(1, self.alpha) / self.power**2

    def _mode(self) -> Array:
        return np.log(self.alpha / self.beta) / self.power

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return (log_gamma_draws(rng, self.alpha, shape) - np.log(self.beta)) / self.power


def standard_deviation(variables: Mapping[str, Distribution]) -> InverseGammaRoot | None:
    """The distribution of ``sigma``, if there is a variance ``sigma2`` or a precision ``tau``."""
    for name, family in ("sigma2", InverseGamma), ("tau", Gamma):
        if isinstance(spread := variables.get(name), family):
            alpha, beta = spread.arrays.values()
            root = np.sqrt(beta)
            return InverseGammaRoot.from_arrays(spread.labels, alpha=alpha, scale=root, power=2)
    return None
