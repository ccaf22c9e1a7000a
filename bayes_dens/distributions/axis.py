"""Several distributions along one coordinate in which all their CDFs are smooth.

The coordinate is a logit between two bounds, a logarithm above one, and an inverse hyperbolic sine
on the whole line. Some 87 decades beyond the bulk it leaves floating-point numbers behind, and the
tails go on as power laws. That is where half the mass of a vague prior lies.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._numerics.beta import incomplete_beta
from .continuous import Beta, Normal, StudentT
from .univariate import Univariate

#: How far the edges lie from the bulk, and how far past them the power laws are followed.
_REACH, _BEYOND = 200.0, 40.0
#: The first panels' ends, in widths of the region where the two leading arms overlap.
_LADDER = np.array([-20, -7.5, -2.5, 2.5, 7.5, 20])


class Arms(NamedTuple):
    """``shift + scale * X`` for a batch of shape ``(cells, arms)``, with a rough place and size."""

    distribution: Univariate
    anchor: np.ndarray
    width: np.ndarray
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, distribution: Univariate, shape: tuple[int, ...], arms: int = 1) -> Arms:
        """Broadcast a plain distribution to ``shape``, and flatten it to rows of ``arms``."""
        flat = distribution.map_batch(lambda v: np.broadcast_to(v, shape).reshape(-1, arms))
        anchor = flat.raw.anchor()
        if not np.isfinite(anchor).all():
            anchor = np.where(np.isfinite(anchor), anchor, flat.raw.ppf(np.float64(0.5)))
        width = np.fmin(flat.raw.std(), 0.5 * np.exp(-flat.raw.logpdf(anchor)))
        width = np.clip(width, 1e-300, 1e300)
        return cls(flat, anchor, width, np.zeros_like(width), np.ones_like(width))

    def take(self, cells: Any) -> Arms:
        return Arms(self.distribution.map_batch(lambda v: v[cells]), *(v[cells] for v in self[1:]))

    def placed(self, x: Any) -> np.ndarray:
        return self.shift + self.scale * x


class Axis:
    """The coordinate ``t`` for each cell, over the arms' common support or else over all of it."""

    def __init__(self, groups: Sequence[Arms], common: bool) -> None:
        self.groups = groups
        supports = [[g.placed(end) for end in g.distribution.raw.support()] for g in groups]
        lows, highs = (np.hstack(ends) for ends in zip(*supports, strict=True))
        low = (np.max if common else np.min)(lows, axis=1, keepdims=True)
        self.high = np.maximum((np.min if common else np.max)(highs, axis=1, keepdims=True), low)
        self.open_below, self.open_above = np.isinf(low).any(), np.isinf(self.high).any()
        centres = np.hstack([g.placed(g.anchor) for g in groups])
        widths = np.hstack([g.scale * g.width for g in groups])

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
        ladder = middle + np.minimum(spread, 2) * _LADDER
        if ((kink := lows.max(axis=1, keepdims=True)) > low).any():
            ladder = np.sort(np.hstack([ladder, self._locate(kink, width)[0]]))
        ladder = np.clip(ladder, self.edges[:, :1], last)
        self.breaks = np.hstack([self.edges[:, :1], ladder, last])

    @property
    def all_breaks(self) -> np.ndarray:
        """`breaks`, with a panel for the power law at each end."""
        return np.hstack([self.edges[:, :1] - _BEYOND, self.breaks, self.edges[:, 1:] + _BEYOND])

    def _locate(self, x: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly, a place and a width in terms of ``t``."""
        offset = x - self.origin
        if self.open_below:
            return np.arcsinh(offset / self.unit), width / self.unit
        offset = np.where(offset > 0, offset, width)
        if self.open_above:
            return np.log(offset), width / offset
        rest = np.where(x < self.high, self.high - x, width)
        return np.log(offset) - np.log(rest), width / offset + width / rest

    def offset(self, cells: np.ndarray, t: np.ndarray) -> np.ndarray:
        """``x - origin`` at ``t``."""
        if self.open_below:
            return self.unit[cells] * np.sinh(t)
        return np.exp(t) if self.open_above else self.unit[cells] * special.expit(t)

    def ruler(self, cells: np.ndarray, t: np.ndarray) -> np.ndarray:
        """``x`` at each row of ``t``, measured from the nearer bound to keep the steps exact."""
        if self.open_above:
            return self.offset(cells, t)
        side = np.where(t.min(axis=1, keepdims=True) > 0, -1, 1)
        return side * self.offset(cells, side * t)

    def tails(self, cells: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    def powers(self) -> np.ndarray:
        """The rate in ``t`` at which each arm's tail falls at either edge: ``(cells, arms, 2)``."""
        step = 20.0
        t = self.edges.repeat(2, axis=1) + np.array([0, step, 0, -step])
        below, above = self._tails(np.arange(len(t)), t)
        ratios = np.stack([below[..., 1] / below[..., 0], above[..., 3] / above[..., 2]], axis=-1)
        powers = np.where(ratios > 1 + 1e-13, np.log(ratios) / step, 0.0)
        return np.where(np.isfinite(ratios), powers, 2.0)  # any will do for a tail with no mass

    def _tails(self, cells: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = self.offset(cells, t)[:, None]
        origin, high = self.origin[cells, None], self.high[cells, None]
        parts = []
        for group in self.groups:
            family = type(group.distribution)
            anchor, shift, scale = (v[cells, :, None] for v in (group.anchor, *group[3:]))
            own = {key: v[cells, :, None] for key, v in group.distribution.arrays.items()}
            if family in (Normal, StudentT):  # subtract first, so that a far origin costs no digits
                x = ((origin - anchor) - shift + offset) / own["sigma"]
                own.update(mu=0, sigma=1)
                small, lower = family.from_arrays(**own).raw.cdf(-np.abs(x)), x < 0
            elif family is Beta:
                x = (origin - shift + offset) / scale
                y = 1 - x
                if not self.open_above:
                    y = (shift + scale - high + self.offset(cells, -t)[:, None]) / scale
                lower = np.where(anchor < 0.5, x < anchor, y > 1 - anchor)
                small = _beta_tail(own["alpha"], own["beta"], x, y, lower)
            else:
                x = (origin - shift + offset) / scale
                small, lower = np.empty(x.shape), x < anchor
                for side, formula in (lower, family._cdf), (~lower, family._sf):
                    some = {key: np.broadcast_to(v, x.shape)[side] for key, v in own.items()}
                    small[side] = formula(family.from_arrays(**some), x[side])
            large = 1 - small
            parts.append((np.where(lower, small, large), np.where(lower, large, small)))
        below, above = zip(*parts, strict=True)
        return np.concatenate(below, axis=1), np.concatenate(above, axis=1)


def _beta_tail(a: Any, b: Any, x: np.ndarray, y: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The mass below ``x`` where ``lower``, and above it elsewhere, given ``y = 1 - x`` exactly."""
    a, b, x, y = (np.where(lower, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
    mass = incomplete_beta(a, b, np.clip(x, 0, 1))
    rounded = y < 1e-3
    mass[rounded] = incomplete_beta(b[rounded], a[rounded], np.maximum(y[rounded], 0), upper=True)
    return mass
