"""Distributions over whole numbers, which are the predictives of counts."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ..._data.arguments import check_size_limit
from ..._data.arrays import COUNT, POSITIVE
from ..._numerics import special as exact
from ..._numerics.adaptive import LADDER, Factors, stieltjes
from ..._numerics.beta import beta_cdf, beta_tail, log_odds_density
from ..._numerics.roots import first_integer
from ..._types import Array, Data, Numbers, Shape
from ..base import parameter
from .continuous import Beta
from .univariate import Univariate

#: Masses closer than this, relatively, count as equal, so rounding cannot move a quantile.
_TOLERANCE = 1e-12

#: Those of a beta distribution.
type Shapes = tuple[Numbers, Numbers]


class Discrete(Univariate):
    """A distribution over whole numbers. Intervals include both ends and hold at least ``prob``."""

    is_discrete = True
    logpmf = Univariate.logpdf
    pmf = Univariate.pdf

    def _log_mass(self, k: Numbers) -> Array:
        """The log probability of whole numbers in the support."""
        raise NotImplementedError

    def _tail_at(self, k: Numbers, upper: bool) -> Array:
        """``P(X > k)`` or ``P(X <= k)`` for whole numbers in the support."""
        raise NotImplementedError

    def _nearest(self, x: Numbers) -> Array:
        first, last = self._support()
        return np.clip(np.where(np.isfinite(x), np.floor(x), first), first, last)

    def _logpdf(self, x: Numbers) -> Array:
        k = self._nearest(x)
        return np.where(k == x, self._log_mass(k), np.where(np.isnan(x), np.nan, -np.inf))

    def _tail(self, x: Numbers, upper: bool) -> Array:
        first, last = self._support()
        tail = np.clip(self._tail_at(self._nearest(x), upper), 0, 1)
        return np.select([np.isnan(x), x < first, x >= last], [np.nan, upper, not upper], tail)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        first, last = self._support()
        is_last = q == (0 if upper else 1)

        def reached(k: Array) -> Array:
            if upper:
                return is_last | (self._sf(k) <= q * (1 + _TOLERANCE))
            return is_last | (self._cdf(k) >= q * (1 - _TOLERANCE))

        shape = np.broadcast_shapes(self.batch_shape, np.shape(q))
        return np.where(is_last, last, first_integer(reached, np.broadcast_to(first, shape), last))

    def _hdi(self, prob: float) -> tuple[Array, Array]:
        first, last = self._support()
        mode = self._mode()

        def best_window(width: Numbers) -> tuple[Array, Array]:
            def falling(k: Numbers) -> Array:
                return self._logpdf(k) >= self._logpdf(k + width + 1)

            start = first_integer(falling, np.maximum(first, mode - width), mode)
            start = np.maximum(np.minimum(start, last - width), first)
            return start, self._cdf(start + width) - self._cdf(start - 1)

        lower, upper = self._eti(prob)
        width = first_integer(
            lambda w: best_window(w)[1] >= prob * (1 - _TOLERANCE), 0, upper - lower
        )
        start = np.where(np.isinf(width), first, best_window(width)[0])
        return start, start + width

    def _entropy(self) -> Array:
        lower = self._ppf(np.float64(1e-15))
        upper = self._isf(np.float64(1e-15))
        count = min(float(np.max(upper - lower)) + 1, 1e18)
        fix = "The distribution is too wide or heavy-tailed to sum over."
        check_size_limit(int(count) * np.size(lower), "The entropy's sum", fix, 10_000_000)
        logs = self._logpdf(lower + np.arange(count).reshape(-1, *(1,) * np.ndim(lower)))
        return -np.where(logs > -np.inf, logs * np.exp(logs), 0).sum(axis=0)


def draw_poisson(rng: np.random.Generator, mean: Numbers) -> Array:
    """Poisson draws. Past 1e18, where NumPy refuses, the spread is below rounding: the mean."""
    draws = rng.poisson(np.minimum(mean, 1e18))
    huge = np.greater(mean, 1e18)
    return np.where(huge, np.minimum(mean, exact.HUGE), draws) if huge.any() else draws


def draw_failures(rng: np.random.Generator, n: Numbers, odds: Numbers) -> Array:
    """The failures before the ``n``-th success, given the odds of a failure."""
    return draw_poisson(rng, rng.standard_gamma(n, np.shape(odds)) * np.minimum(odds, 1e300))


def _log_negative_binomial(k: Numbers, n: Numbers, p: Numbers, q: Numbers) -> Array:
    return exact.log_binomial(n, k, p, q) - np.log1p(k / n)


class NegativeBinomial(Discrete):
    """Poisson counts whose mean is gamma with mean ``mu`` and shape ``alpha``.

    >>> NegativeBinomial(25, 5).var()
    150.0
    """

    mu: Array = parameter(POSITIVE)
    alpha: Array = parameter(POSITIVE)
    _ends = (0.0, np.inf)

    def __init__(self, mu: Data, alpha: Data) -> None:
        self._set(mu=mu, alpha=alpha)

    def width(self) -> None:
        """Its ``mu`` is a mean, for which six digits do."""

    def _shares(self) -> tuple[Array, Array]:
        return self.alpha / (self.alpha + self.mu), self.mu / (self.alpha + self.mu)

    def _log_mass(self, k: Numbers) -> Array:
        return _log_negative_binomial(k, self.alpha, *self._shares())

    def _tail_at(self, k: Numbers, upper: bool) -> Array:
        p, q = self._shares()
        from_p = beta_cdf(self.alpha, k + 1, p, upper)
        return np.where(p < q, from_p, beta_cdf(k + 1, self.alpha, q, not upper))

    def _mean(self) -> Array:
        return self.mu

    def _var(self) -> Array:
        return self.mu * (1 + self.mu / self.alpha)

    def _mode(self) -> Array:
        return np.floor(np.maximum(self.alpha - 1, 0) / self.alpha * self.mu)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return draw_failures(rng, self.alpha, np.broadcast_to(self.mu / self.alpha, shape))


class _BetaMixture(Discrete):
    """Counts whose success probability is ``Beta(alpha, beta)``."""

    n: Array = parameter(POSITIVE)
    alpha: Array = parameter(POSITIVE)
    beta: Array = parameter(POSITIVE)

    def _log_average(
        self, successes: Numbers, failures: Numbers, log_mass: Callable[[Array, Array], Array]
    ) -> Array:
        """Bayes' rule at one probability: likelihood × prior / posterior."""
        a = self.alpha + successes
        b = self.beta + failures
        p = a / (a + b)
        q = b / (a + b)
        prior = log_odds_density(self.alpha, self.beta, p, q)
        return log_mass(p, q) + prior - log_odds_density(a, b, p, q)

    def _order(self, k: Numbers) -> tuple[Shapes, Shapes]:
        """Two beta variables, of which the first is the larger just when ``X <= k``."""
        raise NotImplementedError

    def _tail_at(self, k: Numbers, upper: bool) -> Array:
        first, last = self._support()
        length = float(np.max((last if upper else k) - first, initial=0)) + 1
        shape = np.broadcast_shapes(np.shape(k), self.batch_shape)
        # One integral costs about as much as 500 terms of the sum.
        if length * math.prod(self.batch_shape) > 500 * max(math.prod(shape), 10):
            larger, smaller = self._order(k)
            return _exceedance(smaller, larger) if upper else _exceedance(larger, smaller)
        steps = np.arange(length + 1).reshape(-1, *(1,) * len(shape))
        masses = np.exp(self._logpdf(first + steps))
        sums = np.cumsum(masses[::-1], axis=0)[-2::-1] if upper else np.cumsum(masses, axis=0)
        places = np.broadcast_to(k - first, shape).astype(np.intp)[None]
        return np.take_along_axis(sums, places, axis=0)[0]


class Polya(_BetaMixture):
    """The beta-binomial: successes in ``n`` trials whose probability is ``Beta(alpha, beta)``.

    >>> Polya(1, 4, 1).pmf(1)
    0.8
    """

    n: Array = parameter(COUNT)

    def __init__(self, n: Data, alpha: Data, beta: Data) -> None:
        self._set(n=n, alpha=alpha, beta=beta)

    def _support(self) -> tuple[Numbers, Numbers]:
        return 0.0, self.n

    def _log_mass(self, k: Numbers) -> Array:
        rest = self.n - k
        return self._log_average(k, rest, lambda p, q: exact.log_binomial(k, rest, p, q))

    def _order(self, k: Numbers) -> tuple[Shapes, Shapes]:
        return (k + 1, np.maximum(self.n - k, 1)), (self.alpha, self.beta)

    def _mean(self) -> Array:
        return self.n * self.alpha / (self.alpha + self.beta)

    def _var(self) -> Array:
        spread = Beta.from_arrays(alpha=self.alpha, beta=self.beta).raw.var()
        return self.n * (self.alpha + self.beta + self.n) * spread

    def _mode(self) -> Array:
        a, b = self.alpha, self.beta
        inner = np.minimum(np.floor((self.n + 1) * (a - 1) / (a + b - 2)), self.n)
        return np.where((a > 1) & (b > 1), inner, self.n * (a > b))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.binomial(self.n.astype(np.int64), rng.beta(self.alpha, self.beta, shape))


class Waring(_BetaMixture):
    """The beta negative binomial: ``shift`` plus the failures before the ``n``-th success.

    >>> Waring(1, 3, 1, shift=1).pmf(1)
    0.75
    """

    shift: Array = parameter(COUNT)

    def __init__(self, n: Data, alpha: Data, beta: Data, shift: Data = 0) -> None:
        self._set(n=n, alpha=alpha, beta=beta, shift=shift)

    def _support(self) -> tuple[Numbers, Numbers]:
        return self.shift, np.inf

    def _log_mass(self, k: Numbers) -> Array:
        k = k - self.shift
        return self._log_average(self.n, k, lambda p, q: _log_negative_binomial(k, self.n, p, q))

    def _order(self, k: Numbers) -> tuple[Shapes, Shapes]:
        return (self.alpha, self.beta), (self.n, k - self.shift + 1)

    def _mean(self) -> Array:
        return self.shift + self.n * self.beta / np.maximum(self.alpha - 1, 0)

    def _var(self) -> Array:
        n = self.n
        a = self.alpha - 1
        b = self.beta
        return np.where(a > 1, n * b * (n + a) * (b + a) / (a * a * (a - 1)), np.inf)

    def _mode(self) -> Array:
        peak = np.maximum(self.n - 1, 0) * np.maximum(self.beta - 1, 0) / (self.alpha + 1)
        return self.shift + np.floor(peak)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        top, bottom = (exact.log_gamma_draws(rng, a, shape) for a in (self.beta, self.alpha))
        return self.shift.astype(np.int64) + draw_failures(rng, self.n, np.exp(top - bottom))


def _exceedance(first: Shapes, second: Shapes) -> Array:
    """``P(first > second) = ∫ F_second dF_first``, integrated over the log odds."""
    shapes = np.stack(np.broadcast_arrays(*first, *second), axis=-1)
    a, b = shapes.reshape(-1, 2, 2, 1).transpose(2, 0, 1, 3)  # each by cell, variable and node

    def curves(rows: Array, t: Array) -> Factors:
        x, y = (np.repeat(expit(side * t)[:, None], 2, axis=1) for side in (1, -1))
        tails = beta_tail(a[rows], b[rows], x, y, lower=np.array([[False], [True]]))
        return tails[:, 1:], np.ones(t.shape[1]), -tails[:, :1]

    # The integrand peaks where the two overlap: at their precision-weighted centre.
    precisions = 1 / (1 / a + 1 / b)
    precision = precisions.sum(axis=1)
    centre = (precisions * np.log(a / b)).sum(axis=1) / precision
    breaks = np.clip(centre + LADDER / np.sqrt(precision), -700, 700)
    # Below the first break both CDFs are power laws. Above the last, at most one has any mass.
    below, _, measure = curves(np.arange(len(a)), breaks[:, [0, -1]])
    under = below[..., 0] * (1 + measure[..., 0]) * a[:, 0] / a.sum(axis=1)
    beyond = under - below[..., 1] * measure[..., 1]
    return stieltjes(curves, breaks, beyond).reshape(shapes.shape[:-1])
