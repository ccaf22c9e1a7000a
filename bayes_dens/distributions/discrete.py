"""Distributions over whole numbers: quantiles and intervals by search."""

from typing import Any

import numpy as np

from .._data.arguments import check_size_limit
from .._numerics.roots import first_integer
from .univariate import Univariate

#: Masses closer than this, relatively, count as equal, so rounding cannot move a quantile.
_FUZZ = 1e-12


class Discrete(Univariate):
    """A distribution over whole numbers. Intervals include both ends and hold at least ``prob``."""

    def logpmf(self, x: Any) -> Any:
        """The log probability of ``x``."""
        return self.logpdf(x)

    def pmf(self, x: Any) -> Any:
        """The probability of ``x``."""
        return self.pdf(x)

    def _log_mass(self, k: Any) -> Any:
        """The log probability of whole numbers in the support."""
        raise NotImplementedError

    def _tail(self, k: Any, upper: bool) -> Any:
        """``P(X > k)`` or ``P(X <= k)`` for whole numbers in the support."""
        raise NotImplementedError

    def _nearest(self, x: Any) -> Any:
        first, last = self._support()
        return np.clip(np.where(np.isfinite(x), np.floor(x), first), first, last)

    def _logpdf(self, x: Any) -> Any:
        k = self._nearest(x)
        return np.where(k == x, self._log_mass(k), np.where(np.isnan(x), np.nan, -np.inf))

    def _clipped_tail(self, x: Any, upper: bool) -> Any:
        first, last = self._support()
        tail = np.clip(self._tail(self._nearest(x), upper), 0, 1)
        return np.select([np.isnan(x), x < first, x >= last], [np.nan, upper, not upper], tail)

    def _cdf(self, x: Any) -> Any:
        return self._clipped_tail(x, False)

    def _sf(self, x: Any) -> Any:
        return self._clipped_tail(x, True)

    def _search(self, holds: Any, *others: Any) -> Any:
        shape = np.broadcast_shapes(self.batch_shape, *map(np.shape, others))
        first, last = self._support()
        return first_integer(holds, np.broadcast_to(first, shape), last)

    def _ppf(self, q: Any) -> Any:
        found = self._search(lambda k: (self._cdf(k) >= q * (1 - _FUZZ)) | (q == 1), q)
        return np.where(q == 1, self._support()[1], found)

    def _isf(self, q: Any) -> Any:
        found = self._search(lambda k: (self._sf(k) <= q * (1 + _FUZZ)) | (q == 0), q)
        return np.where(q == 0, self._support()[1], found)

    def _hdi(self, prob: float) -> tuple[Any, Any]:
        (first, last), mode = self._support(), self._mode()

        def best_window(width: Any) -> tuple[Any, Any]:
            def falling(k: Any) -> Any:
                return self._logpdf(k) >= self._logpdf(k + width + 1)

            start = first_integer(falling, np.maximum(first, mode - width), mode)
            start = np.maximum(np.minimum(start, last - width), first)
            return start, self._cdf(start + width) - self._cdf(start - 1)

        lower, upper = self._eti(prob)
        width = first_integer(lambda w: best_window(w)[1] >= prob * (1 - _FUZZ), 0, upper - lower)
        start = np.where(np.isinf(width), first, best_window(width)[0])
        return start, start + width

    def _entropy(self) -> Any:
        lower, upper = self._ppf(np.float64(1e-15)), self._isf(np.float64(1e-15))
        count = min(float(np.max(upper - lower)) + 1, 1e18)
        fix = "The distribution is too wide or heavy-tailed to sum over."
        check_size_limit(int(count) * np.size(lower), "The entropy's sum", fix, 10_000_000)
        logs = self._logpdf(lower + np.arange(count).reshape(-1, *(1,) * np.ndim(lower)))
        return -np.where(logs > -np.inf, logs * np.exp(logs), 0).sum(axis=0)
