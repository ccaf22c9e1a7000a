"""Distributions that are tabulated by their normal score, ``Φ⁻¹(cdf(x))``.

A `ChebyshevTable` stands in for a smooth CDF whose every value is an integral, since a comparison
needs thousands. A `QuantileTable` interpolates quantiles that are given, and may be rough.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from ..._data.arrays import REAL
from ..._numerics.roots import increasing_root
from ..._numerics.special import LOG_2PI, quiet
from ..._types import Array, Numbers, Shape
from ..base import Distribution, parameter
from ..scalar.univariate import Univariate
from .gamma_mixtures import SkewStudentT
from .numerical import Numerical, count_below, entry_at, expectation
from .transformed import Exponentiated, ExpTransformed, Transformed

#: A table reaches at least this far into each tail: a mass of 1e-17, or 8.5 sd of a normal.
_TAIL = 1e-17
_SCORE = 8.5
#: The numbers of terms that are tried, until the last ones are below the tolerance.
_TERMS = (28, 56, 112, 224, 448)
#: `as_table` leaves out this mass of each tail, if that lies within so many interquartile ranges.
_LEFT_OUT = 1e-12
_RANGES = 1e4

#: The mass above (or else below) each ``x`` of a flat array, in the cell that goes with it.
type Tail = Callable[[Array, Array, bool], Array]


class TooVagueError(ValueError):
    """Some ``cells`` of a batch, by flat position, cannot be tabulated."""

    def __init__(self, cells: Array) -> None:
        super().__init__(
            "The posterior of the mean is too vague to tabulate. Add data, use a firmer prior, or "
            "name an unknown with var_name=."
        )
        self.cells = cells


class Tabulated(Numerical):
    """A distribution that is given by its normal score, ``Φ⁻¹(cdf(x))``."""

    def score(self, x: Numbers) -> Array:
        """The normal score, for a plain distribution."""
        raise NotImplementedError

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return special.ndtr(-self.score(x) if upper else self.score(x))


class ChebyshevTable(Tabulated):
    """The distribution whose normal score is a Chebyshev ``series``.

    The series is in ``t = asinh(asinh((x - centre) / spread))``, from ``first`` to ``last``. That
    keeps both a normal bulk and a power-law tail smooth. The moments are given; the variance
    may be NaN, and `Arms` then takes the width from the density.
    """

    centre: Array = parameter(REAL)
    spread: Array = parameter(REAL)
    first: Array = parameter(REAL)
    last: Array = parameter(REAL)
    expectation: Array = parameter(REAL)
    variance: Array = parameter(REAL)
    series: Array = parameter(REAL, 1)

    def _sum(self, series: Array, t: Array) -> Array:
        place = 2 * (t - self.first) / (self.last - self.first) - 1
        return chebyshev.chebval(place.clip(-1, 1), np.moveaxis(series, -1, 0), tensor=False)

    def score(self, x: Numbers) -> Array:
        t = _asinh_twice((x - self.centre) / self.spread)
        beyond = t - t.clip(self.first, self.last)
        return self._sum(self.series, t) + 100 * beyond  # the tails end soon after the table

    def _logpdf(self, x: Numbers) -> Array:
        z = (x - self.centre) / self.spread
        slope = self._sum(chebyshev.chebder(self.series, axis=-1), _asinh_twice(z))
        stretch = self.spread * np.hypot(1, z) * np.hypot(1, np.arcsinh(z))
        density = 2 * slope / (self.last - self.first) / stretch
        return np.log(density) - (self.score(x) ** 2 + LOG_2PI) / 2

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        score = -special.ndtri(q) if upper else special.ndtri(q)
        shape = np.broadcast_shapes(np.shape(score), self.batch_shape)
        flat = self.flattened(shape)
        scores = np.broadcast_to(score, shape).ravel()

        start = _asinh_twice(np.nan_to_num(scores).clip(-40, 40) / 4)  # the spread is about 4 sd

        def excess(step: Array, which: Array) -> Array:
            some = flat.map_batch(lambda values: values[which])
            x = some.centre + some.spread * _sinh_twice(start[which] + step)
            return (some.score(x) - scores[which]) / (4 * np.cosh(start[which]) ** 2)

        t = (start + increasing_root(excess, len(scores), bound=9, tolerance=1e-9)).reshape(shape)
        return np.where(np.isinf(score), score, self.centre + self.spread * _sinh_twice(t))

    def _mean(self) -> Array:
        return self.expectation

    def _var(self) -> Array:
        return self.variance

    def _anchor(self) -> Array:
        return self.centre


class _TransformedTable(Transformed, ChebyshevTable):
    """An increasing function of a `ChebyshevTable`. The moments that are given are its own."""

    inner_family = ChebyshevTable

    def score(self, x: Numbers) -> Array:
        return super().score(self._backward(x))


class LogitTable(_TransformedTable):
    """The share whose log odds are a `ChebyshevTable`."""

    def _forward(self, y: Numbers) -> Array:
        return special.expit(y)

    def _backward(self, x: Numbers) -> Array:
        return special.logit(np.clip(x, 0, 1))

    def _log_slope(self, x: Numbers) -> Array:
        return -np.log(x) - np.log1p(np.negative(x))

    def _support(self) -> tuple[Numbers, Numbers]:
        return 0.0, 1.0


class LogTable(_TransformedTable, ExpTransformed):
    """The exponential of a `ChebyshevTable` variable."""


class HeavyLogTable(Exponentiated, LogTable):
    """The same, where no moment is finite. Those that are given are the logarithm's."""


def _asinh_twice(z: Array) -> Array:
    return np.arcsinh(np.arcsinh(z))


def _sinh_twice(t: Array) -> Array:
    return np.sinh(np.sinh(t))


@quiet
def log_normal_mean(posterior: Distribution) -> HeavyLogTable:
    """The distribution of ``exp(mu + sigma2 / 2)`` under a plain normal-(inverse-)gamma."""
    mu, kappa, alpha, beta = posterior.map_batch(np.ravel).arrays.values()
    drift = beta / alpha / 2
    noise = np.sqrt(beta / alpha / kappa)
    spread = 4 * np.hypot(noise, drift / np.sqrt(alpha + 1))

    # Given sigma, the variable is normal. These are its extremes over all but the tails of sigma.
    least = np.sqrt(beta / special.gammainccinv(alpha, _TAIL))
    most = np.sqrt(beta / special.gammaincinv(alpha, _TAIL)).clip(max=1e60)
    reach = _SCORE / np.sqrt(kappa)
    lowest = reach.clip(least, most)
    exact = SkewStudentT.from_arrays(a=alpha, scale=1, rho=drift, slack=noise)

    def tail(x: Array, cells: Array, upper: bool) -> Array:
        return exact.at_cells(alpha.shape, cells).raw.tail(x, upper)

    low = lowest * (lowest / 2 - reach)
    arrays = tabulate(tail, drift, spread, low, most * (most / 2 + reach), 1e-8)
    arrays["centre"] = mu + drift
    mean = mu + beta / np.maximum(alpha - 1, 0) / 2
    return table_of(HeavyLogTable, posterior.batch_shape, arrays, mean, np.nan)


@quiet
def as_table(costly: Univariate) -> Univariate:
    """A plain batch as tables; or as it is, if they would not hold it to about eight digits."""
    flat = costly.flattened(costly.batch_shape)
    lower, upper = flat.raw.support()
    family: type[Univariate]
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    if np.any(lower < 0):
        family, forward, backward = ChebyshevTable, np.asarray, np.asarray
    elif np.all(upper == 1):
        family, forward, backward = LogitTable, special.expit, special.logit
    else:
        family, forward, backward = LogTable, np.exp, np.log

    def tail(y: Array, cells: Array, upper: bool) -> Array:
        return flat.at_cells(flat.batch_shape, cells).raw.tail(forward(y), upper)

    low, first, median, third = flat.raw.ppf(np.array([[_LEFT_OUT], [0.25], [0.5], [0.75]]))
    high = flat.raw.isf(np.float64(_LEFT_OUT))
    if not np.all(high - low < _RANGES * (third - first)):
        return costly
    spread = 3 * (backward(third) - backward(first))
    try:
        arrays = tabulate(tail, backward(median), spread, backward(low), backward(high), 1e-8, 1e-8)
    except TooVagueError:
        return costly
    return table_of(family, costly.batch_shape, arrays, flat.raw.mean(), flat.raw.var())


def table_of[U: Univariate](
    family: type[U], shape: Shape, arrays: dict[str, Array], mean: Numbers, variance: Numbers
) -> U:
    """What `tabulate` found, with its moments, as a batch of this shape."""
    table = family.from_arrays(None, None, **arrays, expectation=mean, variance=variance)
    return table.map_batch(lambda values: values.reshape(shape + values.shape[1:]))


def _scores(tail: Tail, x: Array, cells: Array, upper: Array) -> Array:
    """The normal scores of ``x``, with a column for each of ``cells``, from the nearer tail."""
    each = np.broadcast_to(cells, x.shape)
    scores = np.empty(x.shape)
    scores[upper] = -special.ndtri(tail(x[upper], each[upper], True))
    scores[~upper] = special.ndtri(tail(x[~upper], each[~upper], False))
    return scores


def tabulate(
    tail: Tail,
    centre: Array,
    spread: Array,
    low: Array,
    high: Array,
    tolerance: float,
    rough: float = 1e-4,
) -> dict[str, Array]:
    """A `ChebyshevTable`'s parameters but the moments, for a flat batch from ``low`` to ``high``.

    Terms are added until the last are below ``tolerance``; of the most terms, below ``rough``.
    """
    first = _asinh_twice((low - centre) / spread)
    last = _asinh_twice((high - centre) / spread)
    layout = {"centre": centre, "spread": spread, "first": first, "last": last}
    series = np.zeros((len(centre), 0))
    cells = np.arange(len(centre))
    if not (finite := np.isfinite(last - first)).all():
        raise TooVagueError(cells[~finite])
    for terms in _TERMS:
        nodes = chebyshev.chebpts1(terms)
        t = first[cells] + (last - first)[cells] * (nodes[:, None] + 1) / 2
        values = _scores(tail, centre[cells] + spread[cells] * _sinh_twice(t), cells, upper=t > 0)
        found = values.T @ chebyshev.chebvander(nodes, terms - 1) * (2 / terms)
        found[:, 0] /= 2
        series = np.pad(series, ((0, 0), (0, terms - series.shape[1])))
        series[cells] = found
        error = np.abs(found[:, -2:]).sum(axis=1)
        cells = cells[~(error < (tolerance if terms < _TERMS[-1] else rough))]
        if not len(cells):
            return layout | {"series": series}
    raise TooVagueError(cells)


#: The normal scores at which the quantiles are kept. They leave out 1e-9 of each tail.
SCORES = np.linspace(-6, 6, 1501)
_STEP = SCORES[1] - SCORES[0]
_WEIGHTS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
#: `expectation` finds the far tails by their weights, so it sums over few points.
_SPARSE = slice(None, None, 25)


class QuantileTable(Tabulated):
    """The distribution between ``lower`` and ``upper`` with these ``quantiles`` at `SCORES`."""

    quantiles: Array = parameter(REAL, 1)
    lower: Array = parameter(REAL)
    upper: Array = parameter(REAL)
    #: The table ends at a mass of 1e-9, and is linear between its scores.
    _hdi_search: ClassVar = (9.0, 1e-4)

    def _support(self) -> tuple[Numbers, Numbers]:
        return self.lower, self.upper

    def score(self, x: Numbers) -> Array:
        segment = np.clip(count_below(self.quantiles, x) - 1, 0, len(SCORES) - 2)
        start = entry_at(self.quantiles, segment)
        share = (x - start) / (entry_at(self.quantiles, segment + 1) - start)
        outside = [x <= self.quantiles[..., 0], x >= self.quantiles[..., -1]]
        return np.select(outside, [-np.inf, np.inf], SCORES[segment] + _STEP * share)

    def _logpdf(self, x: Numbers) -> Array:
        score = self.score(x)
        slope = _interpolate(np.gradient(self.quantiles, _STEP, axis=-1), score)
        return np.where(np.isinf(score), -np.inf, -(score**2 + LOG_2PI) / 2 - np.log(slope))

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        score = -special.ndtri(q) if upper else special.ndtri(q)
        outside = [score == -np.inf, score == np.inf]
        return np.select(outside, [self.lower, self.upper], _interpolate(self.quantiles, score))

    def _anchor(self) -> Array:
        return self.quantiles[..., len(SCORES) // 2]

    def _mean(self) -> Array:
        gaps = self.quantiles - self._anchor()[..., None]
        return np.where(_diverges(np.abs(gaps)), np.inf, self._anchor() + gaps @ _WEIGHTS)

    def _var(self) -> Array:
        squares = (self.quantiles - self._mean()[..., None]) ** 2
        return np.where(_diverges(squares), np.inf, squares @ _WEIGHTS)


def _diverges(terms: Array) -> Array:
    weights = _WEIGHTS[_SPARSE] / _WEIGHTS[_SPARSE].sum()
    return np.isinf(expectation(weights, terms[..., _SPARSE]))


def _interpolate(table: Array, score: Array) -> Array:
    """A table over `SCORES`, read linearly between them."""
    shape = np.broadcast_shapes(np.shape(score), table.shape[:-1])
    place = np.broadcast_to(np.clip((score - SCORES[0]) / _STEP, 0, len(SCORES) - 1), shape)
    segment = np.minimum(np.nan_to_num(place).astype(np.intp), len(SCORES) - 2)
    start = entry_at(table, segment)
    end = entry_at(table, segment + 1)
    return np.where(np.isinf(end), end, start + (place - segment) * (end - start))
