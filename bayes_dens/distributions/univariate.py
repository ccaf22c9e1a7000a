"""Distributions over one number: CDF, quantiles and intervals."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from .._data.arguments import CI_PROB, probability
from .._data.arrays import UNIT, floats
from .._numerics.roots import increasing_root
from .._numerics.special import quiet
from .base import Distribution
from .formulas import ScalarFormulas


class Univariate(Distribution):
    """A continuous distribution over one number."""

    symmetric: ClassVar[bool] = False

    @property
    def raw(self) -> ScalarFormulas:
        """The formulas on plain arrays, for code that has aligned and checked its input."""
        return ScalarFormulas(*self._formulas())

    def _formulas(self) -> tuple[Any, ...]:
        plain = self.plain
        tails = plain._cdf, plain._sf, plain._ppf, plain._isf
        return *super()._formulas(), *tails, plain._eti, plain._hdi, plain._support, plain._unwrap

    def cdf(self, x: Any) -> Any:
        """``P(X <= x)``."""
        return self._apply("_cdf", x=(x, 0))

    def sf(self, x: Any) -> Any:
        """``P(X > x)``, accurate where it is small."""
        return self._apply("_sf", x=(x, 0))

    def ppf(self, q: Any) -> Any:
        """The quantile with mass ``q`` below it."""
        UNIT.require(floats(q, "q"), "q")
        return self._apply("_ppf", q=(q, 0))

    def isf(self, q: Any) -> Any:
        """The quantile with mass ``q`` above it."""
        UNIT.require(floats(q, "q"), "q")
        return self._apply("_isf", q=(q, 0))

    @quiet
    def median(self) -> Any:
        """The median."""
        return self._wrap(self.raw.ppf(np.float64(0.5)))

    @quiet
    def eti(self, prob: float = CI_PROB) -> tuple[Any, Any]:
        """The equal-tailed interval with mass ``prob``, as ``lower, upper``."""
        lower, upper = self.raw.eti(probability(prob, "prob"))
        return self._wrap(lower), self._wrap(upper)

    @quiet
    def hdi(self, prob: float = CI_PROB) -> tuple[Any, Any]:
        """The shortest single interval with mass ``prob``, as ``lower, upper``."""
        lower, upper = self.raw.hdi(probability(prob, "prob"))
        return self._wrap(lower), self._wrap(upper)

    def support(self) -> tuple[Any, Any]:
        """The ends of the range of values."""
        lower, upper = self.raw.support()
        return self._wrap(lower), self._wrap(upper)

    def entries(self) -> dict[tuple[int, ...], "Univariate"]:
        return {(): self.plain}

    def _support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _cdf(self, x: Any) -> Any:
        raise NotImplementedError

    def _sf(self, x: Any) -> Any:
        raise NotImplementedError

    def _ppf(self, q: Any) -> Any:
        raise NotImplementedError

    def _isf(self, q: Any) -> Any:
        raise NotImplementedError

    def _unwrap(self, x: Any) -> Any:
        """The value that ``x`` stands for; only angles have several spellings."""
        return x

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        return self._ppf(rng.random(shape))

    def _eti(self, prob: float) -> tuple[Any, Any]:
        tail = np.float64((1 - prob) / 2)
        return self._ppf(tail), self._isf(tail)

    def _hdi(self, prob: float) -> tuple[Any, Any]:
        """The shortest of the interval with equal density at its ends and those at either edge."""
        if self.symmetric:
            return self._eti(prob)
        shape, rest = self.batch_shape, np.float64(1 - prob)
        flat = self.map_batch(lambda values: values.reshape(-1, *values.shape[len(shape) :]))
        (first, last), mode = flat.raw.support(), flat.raw.mode()
        inner = np.flatnonzero((mode > first) & (mode < last))

        def ends(s: np.ndarray, cells: np.ndarray) -> tuple[Any, Any, Any]:
            some = flat.map_batch(lambda values: values[cells]) if shape else self
            return some, some.raw.ppf(rest * expit(s)), some.raw.isf(rest * expit(-s))

        def imbalance(s: np.ndarray, which: np.ndarray) -> np.ndarray:
            some, lower, upper = ends(s, inner[which])
            return some.raw.logpdf(lower) - some.raw.logpdf(upper)

        options = np.full((3, 2, math.prod(shape)), np.nan)
        if len(inner):
            split = increasing_root(imbalance, len(inner), bound=700.0, tolerance=1e-8)
            options[0][:, inner] = ends(split, inner)[1:]
        # An edge can win only where the density does not vanish at it.
        if np.any(flat.raw.logpdf(first + 0 * mode) > -np.inf) or len(inner) < len(mode):
            options[1] = np.broadcast_arrays(first, flat.raw.isf(rest))
        if np.any(np.isfinite(last)) and len(inner) < len(mode):
            options[2] = np.broadcast_arrays(flat.raw.ppf(rest), last)
        widths = np.nan_to_num(options[:, 1] - options[:, 0], nan=np.inf)
        lower, upper = np.take_along_axis(options, widths.argmin(axis=0)[None, None], axis=0)[0]
        return lower.reshape(shape), upper.reshape(shape)


def inside(x: Any, lower: Any, upper: Any, log_density: Any) -> Any:
    """``log_density`` in ``[lower, upper]``; ``-inf`` outside it and at infinity."""
    outside = (x < lower) | (x > upper) | (x == np.inf)
    return np.where(outside, -np.inf, log_density) if outside.any() else log_density
