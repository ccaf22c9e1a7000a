"""The scalar families that serve as priors and posteriors."""

import numpy as np
from scipy import special

from ..._data.arrays import POSITIVE, REAL
from ..._numerics import special as exact
from ..._numerics.beta import (
    beta_cdf,
    beta_quantile,
    log_odds_density,
    student_cdf,
    student_quantile,
)
from ..._numerics.special import EPS, HUGE, LOG_2PI, TINY, moderate, xlogy
from ..._types import Array, Data, Numbers, Shape
from ..base import parameter
from .univariate import Univariate, both_tails, inside


class Normal(Univariate):
    """Normal distribution with mean ``mu`` and standard deviation ``sigma``.

    >>> Normal(0, 2).cdf(2)
    0.8413
    """

    mu: Array = parameter(REAL)
    sigma: Array = parameter(POSITIVE)
    symmetric = True

    def __init__(self, mu: Data, sigma: Data) -> None:
        self._set(mu=mu, sigma=sigma)

    def _logpdf(self, x: Numbers) -> Array:
        z = (x - self.mu) / self.sigma
        z *= z
        z *= -0.5
        z -= np.log(self.sigma) + LOG_2PI / 2
        return z

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return special.ndtr((self.mu - x if upper else x - self.mu) / self.sigma)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        return self.mu + (-self.sigma if upper else self.sigma) * special.ndtri(q)

    def _mean(self) -> Array:
        return self.mu

    _mode = _mean

    def _std(self) -> Array:
        return self.sigma

    def _entropy(self) -> Array:
        return np.log(self.sigma) + (1 + LOG_2PI) / 2

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.normal(self.mu, self.sigma, shape)


class StudentT(Univariate):
    """Student's t with ``nu`` degrees of freedom, centre ``mu`` and scale ``sigma``.

    >>> StudentT(4, 0, 1).var()
    2.0
    """

    nu: Array = parameter(POSITIVE)
    mu: Array = parameter(REAL)
    sigma: Array = parameter(POSITIVE)
    symmetric = True

    def __init__(self, nu: Data, mu: Data, sigma: Data) -> None:
        self._set(nu=nu, mu=mu, sigma=sigma)

    def _log_peak(self) -> Array:
        spread = np.log(self.sigma) + np.log(np.pi * self.nu) / 2
        return exact.log_rising(self.nu / 2, 0.5) - spread

    def _logpdf(self, x: Numbers) -> Array:
        z = (x - self.mu) / (self.sigma * np.sqrt(self.nu))
        decay = np.log1p(z * z)
        if np.isinf(decay).any():
            decay = np.where(np.isinf(decay), 2 * np.log(np.abs(z)), decay)
        return self._log_peak() - (self.nu + 1) / 2 * decay

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return student_cdf(self.nu, (self.mu - x if upper else x - self.mu) / self.sigma)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        return self.mu + (-self.sigma if upper else self.sigma) * student_quantile(self.nu, q)

    def _eti(self, prob: float) -> tuple[Array, Array]:
        """One quantile serves both ends, and all groups that have the same number of rows."""
        nu, places = np.unique(self.nu, return_inverse=True) if self.nu.ndim else (self.nu, ())
        reach = self.sigma * student_quantile(nu, (1 - prob) / 2)[places]
        return self.mu + reach, self.mu - reach

    def _mean(self) -> Array:
        return np.where(self.nu > 1, self.mu, np.inf)

    def _mode(self) -> Array:
        return self.mu

    _anchor = _mode

    def _std(self) -> Array:
        return np.where(self.nu > 2, self.sigma * np.sqrt(self.nu / (self.nu - 2)), np.inf)

    def _entropy(self) -> Array:
        half = self.nu / 2
        step = np.log1p(1 / self.nu) + exact.digamma_gap(half) - exact.digamma_gap(half + 0.5)
        return (half + 0.5) * step - self._log_peak()

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.clip(self.mu + self.sigma * rng.standard_t(self.nu, shape), -HUGE, HUGE)


class _TwoShapes(Univariate):
    alpha: Array = parameter(POSITIVE)
    beta: Array = parameter(POSITIVE)
    _ends = (0.0, np.inf)

    def __init__(self, alpha: Data, beta: Data) -> None:
        self._set(alpha=alpha, beta=beta)


class Beta(_TwoShapes):
    """Beta distribution: density ∝ ``x^(alpha-1) (1-x)^(beta-1)``.

    >>> Beta(5, 4997).hdi(0.9)
    (0.000301874, 0.00167014)
    """

    _ends = (0.0, 1.0)

    def _logpdf(self, x: Numbers) -> Array:
        a, b = self.alpha, self.beta
        result = xlogy(a - 1, x) + xlogy(b - 1, 1 - x) - special.betaln(a, b)
        if not moderate(a, b):
            stable = log_odds_density(a, b, x, 1 - x) - np.log(x) - np.log1p(-x)
            result = np.where((x > 0) & (x < 1), stable, result)
        return inside(x, 0, 1, result)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return beta_cdf(self.alpha, self.beta, np.clip(x, 0, 1), upper)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        return beta_quantile(self.alpha, self.beta, q, upper)

    def _mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def _anchor(self) -> Array:
        return np.clip(self._mean(), TINY, 1 - EPS)

    def _var(self) -> Array:
        total = self.alpha + self.beta
        return self.alpha / total * (self.beta / total) / (total + 1)

    def _mode(self) -> Array:
        a, b = self.alpha, self.beta
        edge = np.where((a == 1) & (b == 1), 0.5, a > b)
        return np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), edge)

    def _entropy(self) -> Array:
        a, b, h = self.alpha, self.beta, exact.gamma_entropy
        return h(a) + h(b) - h(a + b) - special.digamma(a + b)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.clip(rng.beta(self.alpha, self.beta, shape), TINY, 1 - EPS / 2)


class Gamma(_TwoShapes):
    """Gamma distribution with shape ``alpha`` and rate ``beta``: ∝ ``x^(alpha-1) e^(-beta x)``.

    >>> Gamma(6, 7).sf(1)
    0.3007
    """

    def _logpdf(self, x: Numbers) -> Array:
        a = self.alpha
        y = self.beta * x
        result = xlogy(a - 1, x) - y + (a * np.log(self.beta) - special.gammaln(a))
        if not moderate(a):
            result = np.where(y > 0, exact.log_poisson(a, y) + np.log(a) - np.log(x), result)
        return inside(x, 0, np.inf, result)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return exact.gamma_cdf(self.alpha, self.beta * np.maximum(x, 0), upper)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        return exact.gamma_quantile(self.alpha, *both_tails(q, upper)) / self.beta

    def _mean(self) -> Array:
        return self.alpha / self.beta

    def _std(self) -> Array:
        return np.sqrt(self.alpha) / self.beta

    def _var(self) -> Array:
        return self.alpha / self.beta / self.beta

    def _mode(self) -> Array:
        return np.maximum(self.alpha - 1, 0) / self.beta

    def _entropy(self) -> Array:
        return exact.gamma_entropy(self.alpha) - np.log(self.beta)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.maximum(rng.standard_gamma(self.alpha, shape) / self.beta, TINY)


class InverseGamma(_TwoShapes):
    """The reciprocal of ``Gamma(alpha, beta)``: density ∝ ``x^(-alpha-1) e^(-beta/x)``.

    >>> InverseGamma(3, 4).mean()
    2.0
    """

    def _scaled(self, x: Numbers) -> Array:
        return self.beta / np.abs(np.maximum(x, 0))

    def _logpdf(self, x: Numbers) -> Array:
        a = self.alpha
        y = self._scaled(x)
        log_x = np.log(x)
        result = a * np.log(self.beta) - special.gammaln(a) - (a + 1) * log_x - y
        if not moderate(a):
            result = np.where(y > 0, exact.log_poisson(a, y) + np.log(a) - log_x, result)
        return inside(x, 5e-324, np.inf, result)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return exact.gamma_cdf(self.alpha, self._scaled(x), not upper)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        return self.beta / exact.gamma_quantile(self.alpha, *both_tails(q, not upper))

    def _mean(self) -> Array:
        return self.beta / np.maximum(self.alpha - 1, 0)

    def _anchor(self) -> Array:
        return self.beta / self.alpha

    def _std(self) -> Array:
        return self._mean() / np.sqrt(np.maximum(self.alpha - 2, 0))

    def _mode(self) -> Array:
        return self.beta / (self.alpha + 1)

    def _entropy(self) -> Array:
        a = self.alpha
        return exact.gamma_entropy(a) + np.log(self.beta) - 2 * special.digamma(a)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.minimum(self.beta / rng.standard_gamma(self.alpha, shape), HUGE)
