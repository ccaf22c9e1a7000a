"""Distributions over one number: CDF, quantiles and intervals."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from ..._data.arguments import CI_PROB, probability
from ..._data.arrays import UNIT, floats
from ..._numerics.roots import increasing_root
from ..._types import Array, Data, Numbers, Shape, Values
from ..base import Distribution, Formulas

type Function = Callable[[Numbers], Array]


class ScalarFormulas(Formulas):
    """The further formulas of a distribution over one number."""

    cdf: Function
    sf: Function
    ppf: Function
    isf: Function
    eti: Callable[[float], tuple[Array, Array]]
    hdi: Callable[[float], tuple[Array, Array]]
    support: Callable[[], tuple[Array, Array]]
    #: The value that a number stands for; an angle is moved to within π of the mean.
    unwrap: Function

    def tail(self, x: Numbers, upper: bool) -> Array:
        """The mass above ``x`` if ``upper``, and else the mass up to it."""
        return self.sf(x) if upper else self.cdf(x)


class Univariate(Distribution):
    """A continuous distribution over one number."""

    symmetric: ClassVar[bool] = False
    #: Whether the values are whole numbers.
    is_discrete = False
    #: Whether they are angles.
    is_circular = False
    #: The ends of the support. Where they depend on the parameters, a family writes `_support`.
    _ends: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    #: The bound and the tolerance of the search in `_hdi`. `expit` underflows past this bound.
    _hdi_search: ClassVar = (700.0, 1e-8)
    #: The vector or matrix that this is an entry of, and which entry.
    entry_of: tuple[Distribution, Hashable] | None = None

    def as_entry(self, whole: Distribution, place: Hashable) -> Self:
        """This plain marginal with the labels of ``whole``, and the knowledge of its origin."""
        entry = copy.copy(
            self.relabel(whole.labels if whole.labels and whole.labels.dims else None)
        )
        object.__setattr__(entry, "entry_of", (whole, place))
        return entry

    def depends_on(self, other: Univariate) -> bool:
        """Whether the two are known to be different marginals of one joint distribution."""
        if self.entry_of is None or other.entry_of is None:
            return False
        return self.entry_of[1] != other.entry_of[1] and self.entry_of[0] == other.entry_of[0]

    @property
    def raw(self) -> ScalarFormulas:
        """The formulas on plain arrays, for code that has aligned and checked its input."""
        return ScalarFormulas(self.plain)

    @property
    def size(self) -> int:
        return 1

    def cdf(self, x: Data) -> Values:
        """``P(X <= x)``.

        Parameters
        ----------
        x
            Values, which broadcast against the batch or are matched to it by label.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._apply("cdf", x=(x, 0))

    def sf(self, x: Data) -> Values:
        """``P(X > x)``, accurate where it is small.

        Parameters
        ----------
        x
            Values, as for `cdf`.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._apply("sf", x=(x, 0))

    def ppf(self, q: Data) -> Values:
        """The quantile function.

        Parameters
        ----------
        q
            The mass below each quantile.

        Returns
        -------
        float, ndarray or DataArray
        """
        UNIT.require(floats(q, "q"), "q")
        return self._apply("ppf", q=(q, 0))

    def isf(self, q: Data) -> Values:
        """The inverse of `sf`.

        Parameters
        ----------
        q
            The mass above each quantile.

        Returns
        -------
        float, ndarray or DataArray
        """
        UNIT.require(floats(q, "q"), "q")
        return self._apply("isf", q=(q, 0))

    def median(self) -> Values:
        """The median.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._wrap(self.raw.ppf(np.float64(0.5)))

    def eti(self, prob: float = CI_PROB) -> tuple[Values, Values]:
        """The equal-tailed interval.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        lower, upper : float, ndarray or DataArray
        """
        return self._wrap_ends(*self.raw.eti(probability(prob, "prob")))

    def hdi(self, prob: float = CI_PROB) -> tuple[Values, Values]:
        """The shortest single interval.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        lower, upper : float, ndarray or DataArray
        """
        return self._wrap_ends(*self.raw.hdi(probability(prob, "prob")))

    def support(self) -> tuple[Values, Values]:
        """The ends of the range of values.

        Returns
        -------
        lower, upper : float, ndarray or DataArray
        """
        return self._wrap_ends(*self.raw.support())

    def _wrap_ends(self, lower: Array, upper: Array) -> tuple[Values, Values]:
        first = self._wrap(lower)
        if hasattr(first, "dims") and np.shape(upper) == first.shape:
            return first, first.copy(deep=False, data=upper)  # five times as fast as labelling it
        return first, self._wrap(upper)

    def _entry(self, *place: int) -> Univariate:
        return self.plain

    def _support(self) -> tuple[Numbers, Numbers]:
        return self._ends

    def _tail(self, x: Numbers, upper: bool) -> Array:
        """The mass above ``x`` if ``upper``, or else up to it; accurate where it is small."""
        raise NotImplementedError

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        """The inverse of `_tail`."""
        raise NotImplementedError

    def _cdf(self, x: Numbers) -> Array:
        return self._tail(x, False)

    def _sf(self, x: Numbers) -> Array:
        return self._tail(x, True)

    def _ppf(self, q: Numbers) -> Array:
        return self._quantile(q, False)

    def _isf(self, q: Numbers) -> Array:
        return self._quantile(q, True)

    def _unwrap(self, x: Numbers) -> Array:
        """The value that ``x`` stands for; an angle is moved to within π of the mean."""
        return np.asarray(x)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._ppf(rng.random(shape))

    def _eti(self, prob: float) -> tuple[Array, Array]:
        tail = np.float64((1 - prob) / 2)
        return self._ppf(tail), self._isf(tail)

    def _may_peak_inside(self) -> Array:
        """False where the mode is known to be an edge of the support."""
        first, last = self._support()
        mode = self._mode()
        return (mode > first) & (mode < last)

    def _hdi(self, prob: float) -> tuple[Array, Array]:
        """The shortest of the interval with equal density at its ends and those at either edge.

        The search is over ``split``, the log odds of the masses left out below and above.
        """
        if self.symmetric:
            return self._eti(prob)
        shape = self.batch_shape
        rest = np.float64(1 - prob)
        split = np.full(math.prod(shape), np.nan)
        inner = np.flatnonzero(np.broadcast_to(self._may_peak_inside(), shape))
        first, last = (np.broadcast_to(end, shape).ravel() for end in self._support())

        def at(cells: Array) -> ScalarFormulas:
            return (self.at_cells(shape, cells) if shape else self).raw

        def ends(some: ScalarFormulas, split: Array) -> Array:
            return np.array([some.ppf(rest * expit(split)), some.isf(rest * expit(-split))])

        def imbalance(split: Array, which: Array) -> Array:
            some = at(inner[which])
            return np.subtract(*some.logpdf(ends(some, split)))

        options = np.full((3, 2, len(split)), np.nan)
        if len(inner):
            split[inner] = increasing_root(imbalance, len(inner), *self._hdi_search)
            options[0][:, inner] = ends(at(inner), split[inner])
        # An edge is tried unless the search left a good share of the rest (12%) on that side.
        if len(cells := np.flatnonzero(~(split > -2) & np.isfinite(first))):
            options[1][:, cells] = np.broadcast_arrays(first[cells], at(cells).isf(rest))
        if len(cells := np.flatnonzero(~(split < 2) & np.isfinite(last))):
            options[2][:, cells] = np.broadcast_arrays(at(cells).ppf(rest), last[cells])
        widths = np.nan_to_num(options[:, 1] - options[:, 0], nan=np.inf)
        lower, upper = np.take_along_axis(options, widths.argmin(axis=0)[None, None], axis=0)[0]
        return lower.reshape(shape), upper.reshape(shape)


def inside(x: Numbers, lower: Numbers, upper: Numbers, log_density: Array) -> Array:
    """``log_density`` in ``[lower, upper]``; ``-inf`` outside it and at infinity."""
    outside = np.less(x, lower) | (x > upper) | (x == np.inf)
    return np.where(outside, -np.inf, log_density) if outside.any() else log_density


def both_tails(q: Numbers, upper: bool) -> tuple[Numbers, Numbers]:
    """The masses below and above a quantile that has ``q`` on one side."""
    return (1 - q, q) if upper else (q, 1 - q)
