"""Predictive distributions of positive data."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._data.arrays import POSITIVE
from .._numerics import special as exact
from .._numerics.beta import beta_cdf, beta_quantile
from .base import Parameter
from .continuous import Beta, Gamma, StudentT
from .univariate import Univariate, inside


class BetaPrime(Univariate):
    """``scale × (B / (1 - B))^(1 / power)`` for ``B ~ Beta(alpha, beta)``.

    The predictive of gamma and inverse gamma data. With ``alpha = 1`` it is the Lomax distribution
    (exponential data) or, with a ``power``, Burr's (Weibull data).

    >>> BetaPrime(1, 11, 101).mean()
    10.1
    """

    parameters: ClassVar = dict.fromkeys(("alpha", "beta", "scale", "power"), Parameter(POSITIVE))
    alpha: Any
    beta: Any
    scale: Any
    power: Any

    def __init__(self, alpha: Any, beta: Any, scale: Any = 1, power: Any = 1) -> None:
        self._set(alpha=alpha, beta=beta, scale=scale, power=power)

    def _support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def _log_odds(self, x: Any) -> Any:
        return self.power * np.log(np.maximum(x, 0) / self.scale)

    def _logpdf(self, x: Any) -> Any:
        a, b, t = self.alpha, self.beta, self._log_odds(x)
        powers = exact.xlogy(a * self.power - 1, x / self.scale) - (a + b) * np.logaddexp(0, t)
        result = powers + exact.log_rising(b, a) - special.gammaln(a) - np.log(self.scale)
        if not exact.moderate(a):
            share = exact.log_binomial(a, b, special.expit(t), special.expit(-t))
            result = np.where(x > 0, share + np.log(a * (b / (a + b)) / x), result)
        return inside(x, 0, np.inf, result + np.log(self.power))

    def _cdf(self, x: Any) -> Any:
        return _odds_cdf(self.alpha, self.beta, self._log_odds(x))

    def _sf(self, x: Any) -> Any:
        return _odds_cdf(self.beta, self.alpha, -self._log_odds(x))

    def _ppf(self, q: Any) -> Any:
        return self.scale * np.exp(_odds_ppf(self.alpha, self.beta, q) / self.power)

    def _isf(self, q: Any) -> Any:
        return self.scale * np.exp(-_odds_ppf(self.beta, self.alpha, q) / self.power)

    def _log_moment(self, order: int) -> Any:
        k = order / self.power
        finite = exact.log_rising(self.alpha, k) - exact.log_rising(self.beta - k, k)
        return np.where(self.beta > k, finite, np.inf)

    def _mean(self) -> Any:
        return self.scale * np.exp(self._log_moment(1))

    def _var(self) -> Any:
        a, b = self.alpha, self.beta
        general = np.expm1(self._log_moment(2) - 2 * self._log_moment(1))
        relative = np.where(self.power == 1, (a + b - 1) / (a * (b - 2)), general)
        return np.where(b * self.power > 2, self._mean() ** 2 * relative, np.inf)

    def _mode(self) -> Any:
        odds = np.maximum(self.alpha * self.power - 1, 0) / (self.beta * self.power + 1)
        return self.scale * odds ** (1 / self.power)

    def _entropy(self) -> Any:
        a, b, psi = self.alpha, self.beta, special.digamma
        jacobian = (psi(a) - psi(b)) / self.power + 2 * psi(a + b) - psi(a) - psi(b)
        entropy = Beta.from_arrays(alpha=a, beta=b).raw.entropy()
        return entropy + jacobian + np.log(self.scale / self.power)

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        top, bottom = (exact.log_gamma_draws(rng, a, shape) for a in (self.alpha, self.beta))
        return np.minimum(self.scale * np.exp((top - bottom) / self.power), exact.HUGE)


def _odds_cdf(a: Any, b: Any, t: Any) -> Any:
    """The CDF of the log odds of ``Beta(a, b)``, from whichever of ``B`` and ``1 - B`` is small."""
    small = special.expit(-np.abs(t))
    return np.where(t < 0, beta_cdf(a, b, small), beta_cdf(b, a, small, upper=True))


def _odds_ppf(a: Any, b: Any, q: Any) -> Any:
    x, rest = beta_quantile(a, b, q), beta_quantile(b, a, q, upper=True)
    # Past the range of floats, the tails are exact power laws.
    log_x = np.where(x > 1e-300, np.log(x), (np.log(q * a) + special.betaln(a, b)) / a)
    log_rest = np.where(
        rest > 1e-300, np.log(rest), (np.log((1 - q) * b) + special.betaln(a, b)) / b
    )
    return log_x - log_rest


class _Exponentiated(Univariate):
    """``unit × exp(Y)`` for a ``Y`` with power-law tails, so that no moment is finite."""

    def _inner(self) -> Univariate:
        raise NotImplementedError

    def _unit(self) -> Any:
        return 1.0

    def _log(self, x: Any) -> Any:
        return np.log(np.maximum(x, 0) / self._unit())

    def _support(self) -> tuple[Any, Any]:
        return self._unit() * np.exp(self._inner().raw.support()[0]), np.inf

    def _logpdf(self, x: Any) -> Any:
        return inside(x, 5e-324, np.inf, self._inner().raw.logpdf(self._log(x)) - np.log(x))

    def _cdf(self, x: Any) -> Any:
        return self._inner().raw.cdf(self._log(x))

    def _sf(self, x: Any) -> Any:
        return self._inner().raw.sf(self._log(x))

    def _ppf(self, q: Any) -> Any:
        return self._unit() * np.exp(self._inner().raw.ppf(q))

    def _isf(self, q: Any) -> Any:
        return self._unit() * np.exp(self._inner().raw.isf(q))

    def _mean(self) -> Any:
        return np.inf

    _var = _mean

    def _entropy(self) -> Any:
        return self._inner().raw.entropy() + self._inner().raw.mean() + np.log(self._unit())

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        draws = self._unit() * np.exp(self._inner().raw.sample(rng, shape))
        return np.clip(draws, exact.TINY, exact.HUGE)


class LogStudentT(_Exponentiated):
    """``exp(StudentT(nu, mu, sigma))``: the predictive of log-normal data. Its mean is infinite."""

    parameters = StudentT.parameters
    nu: Any
    mu: Any
    sigma: Any

    def __init__(self, nu: Any, mu: Any, sigma: Any) -> None:
        self._set(nu=nu, mu=mu, sigma=sigma)

    def _inner(self) -> Univariate:
        return StudentT.from_arrays(**self.arrays)

    def _mode(self) -> Any:
        """The peak of the bulk, if there is one. The density also has a pole at 0."""
        half, product = (self.nu + 1) / 2, self.nu * self.sigma**2
        step = product / (half + np.sqrt(half**2 - product))
        return np.where(half**2 > product, np.exp(self.mu - step), 0.0)


class LogLomax(_Exponentiated):
    """``P(X > x) = (1 + log(x / m) / beta)^-alpha``: the predictive of Pareto data."""

    parameters: ClassVar = Gamma.parameters | {"m": Parameter(POSITIVE)}
    alpha: Any
    beta: Any
    m: Any

    def __init__(self, alpha: Any, beta: Any, m: Any) -> None:
        self._set(alpha=alpha, beta=beta, m=m)

    def _inner(self) -> Univariate:
        return BetaPrime.from_arrays(alpha=1, beta=self.alpha, scale=self.beta, power=1)

    def _unit(self) -> Any:
        return self.m

    _mode = _unit
