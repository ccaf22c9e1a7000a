"""The posterior of the mean of log-normal data, ``exp(mu + sigma2 / 2)``.

Each value of its CDF is an integral, and a comparison needs thousands. So the CDF is tabulated.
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
from .transformed import Exponentiated
from .univariate import Univariate

if TYPE_CHECKING:
    from .joint import NormalGamma, NormalInverseGamma

#: A table reaches at least this far into each tail: a mass of 1e-17, or 8.5 sd of a normal.
_TAIL = 1e-17
_SCORE = 8.5
#: The numbers of terms that are tried, until the last ones are below the tolerance.
_TERMS = (28, 56, 112, 224, 448)
_TOLERANCE = 1e-8


class Tabulated(Univariate):
    """The distribution whose normal score, ``Φ⁻¹(cdf(x))``, is a Chebyshev ``series``.

    The series is in ``t = asinh(asinh((x - centre) / spread))``, from ``first`` to ``last``. That
    keeps both a normal bulk and a power-law tail smooth. The mean is given, as ``expectation``.
    """

    parameters: ClassVar = {
        **dict.fromkeys(("centre", "spread", "first", "last", "expectation"), Parameter(REAL)),
        "series": Parameter(REAL, 1),
    }
    centre: Array
    spread: Array
    first: Array
    last: Array
    expectation: Array
    series: Array

    def _sum(self, series: Array, t: Array) -> Array:
        place = 2 * (t - self.first) / (self.last - self.first) - 1
        return chebyshev.chebval(place.clip(-1, 1), np.moveaxis(series, -1, 0), tensor=False)

    def _score(self, x: Numbers) -> Array:
        t = _squeeze((x - self.centre) / self.spread)
        beyond = t - t.clip(self.first, self.last)
        return self._sum(self.series, t) + 100 * beyond  # the tails end soon after the table

    def _cdf(self, x: Numbers) -> Array:
        return special.ndtr(self._score(x))

    def _sf(self, x: Numbers) -> Array:
        return special.ndtr(-self._score(x))

    def _logpdf(self, x: Numbers) -> Array:
        z = (x - self.centre) / self.spread
        slope = self._sum(chebyshev.chebder(self.series, axis=-1), _squeeze(z))
        stretch = self.spread * np.hypot(1, z) * np.hypot(1, np.arcsinh(z))
        density = 2 * slope / (self.last - self.first) / stretch
        return np.log(density) - (self._score(x) ** 2 + LOG_2PI) / 2

    def _ppf(self, q: Numbers) -> Array:
        shape = np.broadcast_shapes(np.shape(q), self.batch_shape, (1,))
        scores = np.broadcast_to(special.ndtri(q), shape).ravel()

        def excess(t: Array, which: Array) -> Array:
            some = self.at_cells(shape, which)
            return (
                special.ndtri(some.raw.cdf(some.centre + some.spread * _widen(t))) - scores[which]
            )

        t = increasing_root(excess, len(scores), bound=7.5).reshape(shape)
        return self.centre + self.spread * _widen(t)

    def _mean(self) -> Array:
        return self.expectation

    def _var(self) -> Array:
        """Not tabulated: `Arms` then takes the width from the density."""
        return np.full(self.batch_shape, np.nan)

    def _anchor(self) -> Array:
        return self.centre


class ExpTabulated(Exponentiated):
    """The exponential of a `Tabulated` variable."""

    parameters = Tabulated.parameters

    def inner(self) -> Tabulated:
        return Tabulated.from_arrays(**self.arrays)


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
    first = _squeeze((lowest * (lowest / 2 - reach) - drift) / spread)
    last = _squeeze((most * (most / 2 + reach) - drift) / spread)

    def scores(nodes: Array, cells: Array) -> Array:
        t = first[cells] + (last - first)[cells] * (nodes[:, None] + 1) / 2
        x = drift[cells] + spread[cells] * _widen(t)
        sign = np.where(t > 0, -1, 1)  # the upper tail is the lower tail of the mirror image
        exact = SkewStudentT.from_arrays(
            a=flat.alpha[cells], scale=1, rho=sign * drift[cells], slack=noise[cells]
        )
        return sign * special.ndtri(exact.raw.cdf(sign * x))

    table = ExpTabulated.from_arrays(
        centre=flat.mu + drift,
        spread=spread,
        first=first,
        last=last,
        expectation=flat.mu + flat.beta / np.maximum(flat.alpha - 1, 0) / 2,
        series=_interpolate(scores, len(drift)),
    )
    return table.map_batch(lambda values: values.reshape(shape + values.shape[1:]))


def _interpolate(functions: Callable[[Array, Array], Array], count: int) -> Array:
    """A row of Chebyshev coefficients for each of ``count`` functions on [-1, 1]."""
    series = np.zeros((count, 0))
    cells = np.arange(count)
    for terms in _TERMS:
        nodes = chebyshev.chebpts1(terms)
        found = functions(nodes, cells).T @ chebyshev.chebvander(nodes, terms - 1) * (2 / terms)
        found[:, 0] /= 2
        series = np.pad(series, ((0, 0), (0, terms - series.shape[1])))
        series[cells] = found
        cells = cells[~(np.abs(found[:, -2:]).sum(axis=1) < _TOLERANCE)]
        if not len(cells):
            return series
    raise ValueError(
        "The posterior of the mean is too vague to tabulate. Add data, or pass var_name='mu'."
    )
