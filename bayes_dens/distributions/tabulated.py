"""Distributions whose CDF is tabulated, such as the posterior of the mean of log-normal data.

Each value of such a CDF is an integral, and a comparison needs thousands.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from .._data.arrays import REAL
from .._numerics.roots import increasing_root
from .._numerics.special import LOG_2PI, quiet
from .._numerics.types import Array, Numbers
from .base import Parameter
from .gamma_mixtures import SkewStudentT
from .transformed import Exponentiated, ExpTransformed
from .univariate import Univariate

if TYPE_CHECKING:
    from .joint import NormalGamma, NormalInverseGamma

#: A table reaches at least this far into each tail: a mass of 1e-17, or 8.5 sd of a normal.
_TAIL = 1e-17
_SCORE = 8.5
#: The numbers of terms that are tried, until the last ones are below the tolerance.
_TERMS = (28, 56, 112, 224, 448)
#: The most terms do if their last ones are below this.
_ROUGH = 1e-4


class TooVagueError(ValueError):
    """Some ``cells`` of a batch, by flat position, cannot be tabulated."""

    def __init__(self, cells: Array) -> None:
        super().__init__(
            "The posterior of the mean is too vague to tabulate. Add data, use a firmer prior, or "
            "name an unknown with var_name=."
        )
        self.cells = cells


class Tabulated(Univariate):
    """The distribution whose normal score, ``Φ⁻¹(cdf(x))``, is a Chebyshev ``series``.

    The series is in ``t = asinh(asinh((x - centre) / spread))``, from ``first`` to ``last``. That
    keeps both a normal bulk and a power-law tail smooth. The moments are given; the variance
    may be NaN, and `Arms` then takes the width from the density.
    """

    parameters: ClassVar = {
        **dict.fromkeys(("centre", "spread", "first", "last"), Parameter(REAL)),
        **dict.fromkeys(("expectation", "variance"), Parameter(REAL)),
        "series": Parameter(REAL, 1),
    }
    centre: Array
    spread: Array
    first: Array
    last: Array
    expectation: Array
    variance: Array
    series: Array

    def _sum(self, series: Array, t: Array) -> Array:
        place = 2 * (t - self.first) / (self.last - self.first) - 1
        return chebyshev.chebval(place.clip(-1, 1), np.moveaxis(series, -1, 0), tensor=False)

    def score(self, x: Numbers) -> Array:
        """``Φ⁻¹(cdf(x))``, for a plain distribution."""
        t = _squeeze((x - self.centre) / self.spread)
        beyond = t - t.clip(self.first, self.last)
        return self._sum(self.series, t) + 100 * beyond  # the tails end soon after the table

    def _cdf(self, x: Numbers) -> Array:
        return special.ndtr(self.score(x))

    def _sf(self, x: Numbers) -> Array:
        return special.ndtr(-self.score(x))

    def _logpdf(self, x: Numbers) -> Array:
        z = (x - self.centre) / self.spread
        slope = self._sum(chebyshev.chebder(self.series, axis=-1), _squeeze(z))
        stretch = self.spread * np.hypot(1, z) * np.hypot(1, np.arcsinh(z))
        density = 2 * slope / (self.last - self.first) / stretch
        return np.log(density) - (self.score(x) ** 2 + LOG_2PI) / 2

    def _ppf(self, q: Numbers) -> Array:
        return self._at_score(special.ndtri(q))

    def _isf(self, q: Numbers) -> Array:
        return self._at_score(-special.ndtri(q))

    def _at_score(self, score: Array) -> Array:
        shape = np.broadcast_shapes(np.shape(score), self.batch_shape)
        flat = self.flattened(shape)
        scores = np.broadcast_to(score, shape).ravel()

        start = _squeeze(np.nan_to_num(scores).clip(-40, 40) / 4)  # the spread is about 4 sd

        def excess(step: Array, which: Array) -> Array:
            some = flat.map_batch(lambda values: values[which])
            x = some.centre + some.spread * _widen(start[which] + step)
            return (some.score(x) - scores[which]) / (4 * np.cosh(start[which]) ** 2)

        t = (start + increasing_root(excess, len(scores), bound=9, tolerance=1e-9)).reshape(shape)
        return np.where(np.isinf(score), score, self.centre + self.spread * _widen(t))

    def _mean(self) -> Array:
        return self.expectation

    def _var(self) -> Array:
        return self.variance

    def _mode(self) -> Array:
        return self.peak(tilt=0)

    def peak(self, tilt: float) -> Array:
        """Where ``pdf(x) exp(tilt x)`` is highest, of 401 places around the centre."""
        steps = np.linspace(-1, 1, 401).reshape(-1, *(1,) * len(self.batch_shape))
        x = self.centre + self.spread * steps
        heights = np.nan_to_num(self._logpdf(x) + tilt * x, nan=-np.inf)
        return np.take_along_axis(x, heights.argmax(axis=0)[None], axis=0)[0]

    def _anchor(self) -> Array:
        return self.centre


class PositiveTabulated(ExpTransformed):
    """The exponential of a `Tabulated` variable. The moments that are given are its own."""

    parameters = Tabulated.parameters

    def inner(self) -> Tabulated:
        return Tabulated.from_arrays(**self.arrays)

    def score(self, x: Numbers) -> Array:
        """As `Tabulated.score`."""
        return self.inner().score(self._backward(x))

    def _mean(self) -> Array:
        return self.arrays["expectation"]

    def _var(self) -> Array:
        return self.arrays["variance"]

    def _mode(self) -> Array:
        return np.exp(self.inner().peak(tilt=-1))


class ExpTabulated(Exponentiated, PositiveTabulated):
    """The same, where no moment is finite. Those that are given are the logarithm's."""


def _squeeze(z: Array) -> Array:
    return np.arcsinh(np.arcsinh(z))


def _widen(t: Array) -> Array:
    return np.sinh(np.sinh(t))


@quiet
def log_normal_mean(posterior: NormalGamma | NormalInverseGamma) -> ExpTabulated:
    """The distribution of ``exp(mu + sigma2 / 2)`` under a plain ``posterior``."""
    shape = posterior.batch_shape
    flat = posterior.map_batch(np.ravel)
    variance = flat.beta / flat.alpha
    drift = variance / 2
    noise = np.sqrt(variance / flat.kappa)
    spread = 4 * np.hypot(noise, drift / np.sqrt(flat.alpha + 1))

    # Given sigma, the variable is normal. These are its extremes over all but the tails of sigma.
    least = np.sqrt(flat.beta / special.gammainccinv(flat.alpha, _TAIL))
    most = np.sqrt(flat.beta / special.gammaincinv(flat.alpha, _TAIL)).clip(max=1e60)
    reach = _SCORE / np.sqrt(flat.kappa)
    lowest = reach.clip(least, most)

    def scores(x: Array, cells: Array) -> Array:
        sign = np.where(x > drift[cells], -1, 1)  # the upper tail is the mirror image's lower one
        exact = SkewStudentT.from_arrays(
            a=flat.alpha[cells], scale=1, rho=sign * drift[cells], slack=noise[cells]
        )
        return sign * special.ndtri(exact.raw.cdf(sign * x))

    low = lowest * (lowest / 2 - reach)
    arrays = tabulate(scores, drift, spread, low, most * (most / 2 + reach), 1e-8)
    arrays["centre"] = flat.mu + drift
    mean = flat.mu + flat.beta / np.maximum(flat.alpha - 1, 0) / 2
    table = ExpTabulated.from_arrays(None, None, **arrays, expectation=mean, variance=np.nan)
    return table.map_batch(lambda values: values.reshape(shape + values.shape[1:]))


def tabulate(
    scores: Callable[[Array, Array], Array],
    centre: Array,
    spread: Array,
    low: Array,
    high: Array,
    tolerance: float,
) -> dict[str, Array]:
    """The parameters of `Tabulated` but the moments, for a flat batch from ``low`` to ``high``.

    ``scores(x, cells)`` gives the normal scores of ``x``, which has a column for each of ``cells``.
    """
    first = _squeeze((low - centre) / spread)
    last = _squeeze((high - centre) / spread)
    series = np.zeros((len(centre), 0))
    cells = np.arange(len(centre))
    if not (finite := np.isfinite(last - first)).all():
        raise TooVagueError(cells[~finite])
    for terms in _TERMS:
        nodes = chebyshev.chebpts1(terms)
        t = first[cells] + (last - first)[cells] * (nodes[:, None] + 1) / 2
        values = scores(centre[cells] + spread[cells] * _widen(t), cells)
        found = values.T @ chebyshev.chebvander(nodes, terms - 1) * (2 / terms)
        found[:, 0] /= 2
        series = np.pad(series, ((0, 0), (0, terms - series.shape[1])))
        series[cells] = found
        error = np.abs(found[:, -2:]).sum(axis=1)
        cells = cells[~(error < (tolerance if terms < _TERMS[-1] else _ROUGH))]
        if not len(cells):
            return {
                "centre": centre,
                "spread": spread,
                "first": first,
                "last": last,
                "series": series,
            }
    raise TooVagueError(cells)
