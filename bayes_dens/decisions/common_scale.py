"""Several distributions along one coordinate in which all their CDFs are smooth.

The coordinate is a logit between two bounds, a logarithm above one, and an inverse hyperbolic sine
on the whole line. Its edges lie a factor of e²⁰⁰ from the bulk. Past them the tails continue as
power laws, since half the mass of a vague prior lies beyond the range of floats.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._numerics.adaptive import LADDER
from .._numerics.beta import beta_tail
from .._numerics.special import quiet
from .._types import Array, Numbers, Shape
from ..distributions.derived.tabulated import QuantileTable, Tabulated
from ..distributions.scalar.continuous import Beta, Normal, StudentT
from ..distributions.scalar.univariate import ScalarFormulas, Univariate

#: How far the edges lie from the bulk: far enough for a power law to be exact, short of overflow.
_REACH = 200.0
#: How far past the edges the power laws are followed. There, the decay is itself exponential in
#: ``t``, so this exhausts powers down to about 1e-15.
_BEYOND = 40.0
#: A `QuantileTable` has a kink at every entry, and is no more accurate than this.
_TABLE_ERROR = 1e-6


class Arms(NamedTuple):
    """``shift + scale * X`` for a batch of shape ``(cells, arms)``, with a rough place and size."""

    distribution: Univariate
    anchor: Array
    width: Array
    shift: Array
    scale: Array
    #: The absolute error that will do for a probability, where it need not keep all its digits.
    error: Array

    @classmethod
    @quiet
    def of(cls, distribution: Univariate, shape: Shape, arms: int = 1) -> Arms:
        """Broadcast a plain distribution to ``shape``, and flatten it to rows of ``arms``."""
        full = distribution.broadcast(shape)
        flat = full.map_batch(lambda v: v.reshape(-1, arms, *v.shape[len(shape) :]))
        anchor = flat.raw.anchor()
        if not np.isfinite(anchor).all():
            anchor = np.where(np.isfinite(anchor), anchor, flat.raw.ppf(np.float64(0.5)))
        width = np.fmin(flat.raw.std(), 0.5 * np.exp(-flat.raw.logpdf(anchor)))
        width = np.clip(width, 1e-300, 1e300)
        error = np.full_like(width, _TABLE_ERROR if isinstance(flat, QuantileTable) else 0)
        return cls(flat, anchor, width, np.zeros_like(width), np.ones_like(width), error)

    def take(self, cells: Array | slice) -> Arms:
        return Arms(self.distribution.map_batch(lambda v: v[cells]), *(v[cells] for v in self[1:]))

    def placed(self, x: Numbers) -> Array:
        """A value of ``X``, shifted and scaled."""
        return self.shift + self.scale * x


class CommonScale:
    """The coordinate ``t`` for each cell, over the arms' common support or else over all of it."""

    def __init__(self, groups: Sequence[Arms], common: bool) -> None:
        self.groups = groups
        supports = [[g.placed(end) for end in g.distribution.raw.support()] for g in groups]
        lows, highs = (np.hstack(ends) for ends in zip(*supports, strict=True))
        low = (np.max if common else np.min)(lows, axis=1, keepdims=True)
        self.high = np.maximum((np.min if common else np.max)(highs, axis=1, keepdims=True), low)
        self.open_below = np.isinf(low).any()
        self.open_above = np.isinf(self.high).any()
        centres = np.hstack([g.placed(g.anchor) for g in groups])
        widths = np.hstack([g.scale * g.width for g in groups])

        # The integrands peak where the two leading arms overlap: their precision-weighted centre.
        leaders = np.argsort(centres + widths, axis=1)[:, -2:]
        centre, width = (np.take_along_axis(v, leaders, axis=1) for v in (centres, widths))
        narrow = width.min(axis=1, keepdims=True)
        weights = (narrow / width) ** 2
        precision = weights.sum(axis=1, keepdims=True)
        centre = (centre * (weights / precision)).sum(axis=1, keepdims=True)
        width = narrow / np.sqrt(precision)

        self.origin = centre if self.open_below else low
        self.unit = 20 * width if self.open_below else self.high - low
        middle, spread = self._locate(centre, width)
        bulk = self._locate(centres, widths)[0]
        first = np.maximum(np.minimum(bulk.min(axis=1, keepdims=True), middle) - _REACH, -700)
        last = np.maximum(bulk.max(axis=1, keepdims=True), middle) + _REACH
        last = np.minimum(last, 700 - np.log(np.maximum(self.unit, 1)) if self.open_below else 700)
        self.edges = np.hstack([np.maximum(first, -last) if self.open_below else first, last])

        ladder = middle + np.minimum(spread, 2) * LADDER[1:-1]
        if ((kink := lows.max(axis=1, keepdims=True)) > low).any():
            ladder = np.sort(np.hstack([ladder, self._locate(kink, width)[0]]))
        ladder = np.clip(ladder, self.edges[:, :1], last)
        self.breaks = np.hstack([self.edges[:, :1], ladder, last])

    @property
    def all_breaks(self) -> Array:
        """`breaks`, with a panel for the power law at each end."""
        return np.hstack([self.edges[:, :1] - _BEYOND, self.breaks, self.edges[:, 1:] + _BEYOND])

    def _locate(self, x: Array, width: Array) -> tuple[Array, Array]:
        """Roughly, a place and a width in terms of ``t``."""
        offset = x - self.origin
        if self.open_below:
            return np.arcsinh(offset / self.unit), width / self.unit
        offset = np.where(offset > 0, offset, width)
        if self.open_above:
            return np.log(offset), width / offset
        rest = np.where(x < self.high, self.high - x, width)
        return np.log(offset) - np.log(rest), width / offset + width / rest

    def place(self, x: Array) -> Array:
        """``t`` at a value within the support."""
        return self._locate(x, x)[0]

    def offset(self, cells: Array, t: Array) -> Array:
        """``x - origin`` at ``t``."""
        if self.open_below:
            return self.unit[cells] * np.sinh(t)
        return np.exp(t) if self.open_above else self.unit[cells] * special.expit(t)

    def position(self, cells: Array, t: Array) -> Array:
        """``x`` at each row of ``t``, measured from the nearer bound to keep the steps exact."""
        if self.open_above:
            return self.offset(cells, t)
        side = np.where(t.min(axis=1, keepdims=True) > 0, -1, 1)
        return side * self.offset(cells, side * t)

    def tails(self, cells: Array, t: Array) -> tuple[Array, Array]:
        """Each arm's mass below and above ``t``: ``(P, arms, n)`` for ``t`` of shape ``(P, n)``."""
        within = np.clip(t, self.edges[cells, :1], self.edges[cells, 1:])
        below, above = self._tails(cells, within)
        for side, (mass, rest) in enumerate([(below, above), (above, below)]):
            excess = (t - within) * (2 * side - 1)
            row, node = np.nonzero((excess > 0) & mass.any(axis=1))
            if len(row):
                decay = self.powers[cells[row], :, side] * np.expm1(excess[row, node, None])
                lost = -mass[row, :, node] * np.expm1(-decay)
                mass[row, :, node] *= np.exp(-decay)
                rest[row, :, node] += lost
        return below, above

    @cached_property
    def powers(self) -> Array:
        """The rate in ``t`` at which each arm's tail falls at either edge: ``(cells, arms, 2)``."""
        step = 20.0
        t = self.edges.repeat(2, axis=1) + np.array([0, step, 0, -step])
        below, above = self._tails(np.arange(len(t)), t)
        ratios = np.stack([below[..., 1] / below[..., 0], above[..., 3] / above[..., 2]], axis=-1)
        powers = np.where(ratios > 1 + 1e-13, np.log(ratios) / step, 0.0)
        return np.where(np.isfinite(ratios), powers, 2.0)  # any will do for a tail with no mass

    def _tails(self, cells: Array, t: Array) -> tuple[Array, Array]:
        """`tails` between the edges. The smaller tail is computed, and the other is the rest."""
        below = []
        above = []
        for group in self.groups:
            small, is_lower = self._smaller_tail(group, cells, t)
            large = 1 - small
            below.append(np.where(is_lower, small, large))
            above.append(np.where(is_lower, large, small))
        return np.concatenate(below, axis=1), np.concatenate(above, axis=1)

    def _smaller_tail(self, group: Arms, cells: Array, t: Array) -> tuple[Array, Array]:
        """The mass on the side of ``t`` away from the anchor, and whether that is the lower one."""
        family = type(group.distribution)
        own = {key: v[cells, :, None] for key, v in group.distribution.arrays.items()}
        anchor, shift, scale = (v[cells, :, None] for v in (group.anchor, group.shift, group.scale))
        origin = self.origin[cells, None]
        offset = self.offset(cells, t)[:, None]
        if family in (Normal, StudentT):  # subtract first, so that a far origin costs no digits
            z = ((origin - scale * anchor) - shift + offset) / (scale * own["sigma"])
            standard = family.from_arrays(None, None, **own | {"mu": 0, "sigma": 1})
            return standard.raw.cdf(-np.abs(z)), z < 0
        x = (origin - shift + offset) / scale
        if issubclass(family, Tabulated):
            score = family.from_arrays(**own).score(x)
            return special.ndtr(-np.abs(score)), score < 0
        if family is Beta:
            y = 1 - x
            if not self.open_above:
                below_high = self.offset(cells, -t)[:, None]
                y = (shift + scale - self.high[cells, None] + below_high) / scale
            lower = np.where(anchor < 0.5, x < anchor, y > 1 - anchor)
            return beta_tail(own["alpha"], own["beta"], x, y, lower), lower
        lower = x < anchor
        if any(p.ndim for p in family.parameters.values()):  # tables: too large to copy
            table = family.from_arrays(**own).raw
            return np.where(lower, table.cdf(x), table.sf(x)), lower

        def formulas(side: Array) -> ScalarFormulas:
            some = {key: np.broadcast_to(v, x.shape)[side] for key, v in own.items()}
            return family.from_arrays(None, None, **some).raw

        small = np.empty(x.shape)
        small[lower] = formulas(lower).cdf(x[lower])
        small[~lower] = formulas(~lower).sf(x[~lower])
        return small, lower
