"""Weighted Gaussian kernels of one shape, reflected at any bounds."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy import special

from .._numerics.posdef import PosDef
from .._numerics.special import LOG_2PI, quiet
from .._numerics.threads import in_blocks
from .._types import Array

#: Up to this many pairs of a point and a centre, NumPy finishes before Numba has loaded.
_FEW_PAIRS = 3_000_000
#: A kernel is flat between two bounds once it is this many times as wide as they are apart: the
#: first term of its cosine series is then ``2 exp(-(3π)² / 2)``, or 1e-19.
_FLAT = 3.0
#: The most reflections of a kernel, each of which costs a sum over the centres.
MAX_IMAGES = 2000
#: The terms of `NormalSums`' series. With offsets of at most 1/2, the next is below 1e-15.
_TERMS = 20
#: A centre this many widths from a point counts wholly or not at all, as Φ(-8.5) is 1e-17.
_REACH = 9
#: The points whose series are summed at a time, which keeps them in the processor's cache.
_POINTS = 512


class NormalSums:
    """``Σ_i weights_i Φ(x - centres_i)`` for sorted centres, to 1e-15 of the total weight.

    This is Greengard and Strain's fast Gauss transform (1991): the centres are gathered in bins of
    width 1, and each bin's sum is a Hermite series.

    >>> NormalSums(np.array([-1.0, 1.0]), np.array([0.5, 0.5])).below(np.array([0.0, 1.0]))
    array([0.5    , 0.73862])
    """

    def __init__(self, centres: Array, weights: Array) -> None:
        nearest = np.round(centres)
        starts = np.flatnonzero(np.diff(nearest, prepend=-np.inf))
        offsets = centres - nearest
        # Row k holds each bin's Σ weight × offset^k / k!. A last bin, far away, is empty.
        self._moments = np.zeros((_TERMS, len(starts) + 1))
        terms = weights.copy()
        for k, row in enumerate(self._moments):
            row[:-1] = np.add.reduceat(terms, starts) / special.factorial(k)
            terms *= offsets
        self._bins = np.append(nearest[starts], 1e308)
        self._before = np.append(0, self._moments[0].cumsum())

    def below(self, x: Array) -> Array:
        """The sum at each of a flat array of points."""
        return in_blocks(lambda some: self._below(x[some].clip(-1e307, 1e307)), len(x), _POINTS, 0)

    def _below(self, x: Array) -> Array:
        """By Taylor's series, ``Φ(z - d) = Φ(z) - φ(z) Σ_k He_{k-1}(z) d^k / k!``."""
        first = self._bins[:-1].searchsorted(x - _REACH)
        window = np.arange(min(2 * _REACH + 1, len(self._bins)))
        near = np.minimum(first[:, None] + window, len(self._bins) - 1)
        z = np.clip(x[:, None] - self._bins[near], -40, 40)
        series = hermeval(z, self._moments[1:].take(near, axis=1), tensor=False)
        density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        each = self._moments[0, near] * special.ndtr(z) - density * series
        return self._before[first] + np.maximum(each, 0).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Kernels:
    """``Σ_i weights_i Normal(centres_i, cov)``, with the centres sorted by their first column."""

    centres: Array
    weights: Array
    cov: PosDef
    #: A row ``(low, high)`` for each column.
    bounds: Array

    @property
    def widths(self) -> Array:
        """The kernel's standard deviation in each column."""
        return np.sqrt(self.cov.diagonal())

    @quiet  # far from the centres, squared distances overflow and sums are 0
    def logpdf(self, rows: Array, skip: Array | None = None) -> Array:
        """The log of the sum at each row, without the centre that ``skip`` names for that row."""
        skip = np.full(len(rows), -1) if skip is None else skip
        inside = ((rows >= self.bounds[:, 0]) & (rows <= self.bounds[:, 1])).all(axis=1)
        if self._is_flat:
            return np.where(inside, np.log(self.weights.sum() / np.ptp(self.bounds)), -np.inf)
        logs = np.full(len(rows), -np.inf)
        for image in itertools.product(*self._reflections):
            signs, shifts = np.transpose(image)
            points = np.ascontiguousarray(self.cov.whiten(signs * (rows - self._middle) + shifts))
            logs = np.logaddexp(logs, _log_sums(*self._columns_and_log_weights, points, skip))
        constant = -(self.cov.log_det() + rows.shape[1] * LOG_2PI) / 2
        return np.where(inside, logs + constant, -np.inf)

    def cdf(self, x: Array) -> Array:
        """The weight at or below each ``x``, in one dimension."""
        [(low, high)], [width] = self.bounds, self.widths
        x = x.clip(low, high)
        if self._is_flat:
            return self.weights.sum() * (x - low) / (high - low)
        ends = np.append(x, low) - self._middle
        below = self._cumulative.below
        images = [sign * below((sign * ends + by) / width) for sign, by in self._reflections[0]]
        found = np.sum(images, axis=0)
        return found[:-1] - found[-1]

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """``count`` draws, one a row."""
        noise = self.cov.unwhiten(rng.standard_normal((count, self.cov.size)))
        chosen = rng.choice(len(self.centres), count, p=self.weights / self.weights.sum())
        rows = self.centres[chosen] + noise
        for x, (low, high) in zip(rows.T, self.bounds, strict=True):
            if np.isfinite(high - low):
                x[:] = low + (x - low) % (2 * (high - low))
            x[:] = np.clip(2 * x.clip(low, high) - x, low, high)
        return rows

    @property
    def _middle(self) -> Array:
        """A centre to measure from, so that data far from zero loses no digits."""
        return self.centres[len(self.centres) // 2]

    @property
    def _is_flat(self) -> bool:
        return len(self.bounds) == 1 and self.widths[0] > _FLAT * np.ptp(self.bounds)

    @functools.cached_property
    def _reflections(self) -> list[list[tuple[int, float]]]:
        """For each column, the ``(sign, shift)`` of each image of ``x - _middle``."""
        reflections = []
        for ends, width in zip(self.bounds - self._middle[:, None], self.widths, strict=True):
            images = [(1, 0.0), *((-1, 2 * end) for end in ends[np.isfinite(ends)][:1])]
            span = ends[1] - ends[0]
            periods = min(np.ceil(5 * width / span), MAX_IMAGES)  # two bounds repeat them for ever
            shifts = 2 * span * np.arange(-periods, periods + 1) if periods else [0.0]
            reflections.append([(sign, shift + by) for sign, shift in images for by in shifts])
        if math.prod(map(len, reflections)) > MAX_IMAGES:
            raise ValueError(
                f"These bounds reflect each kernel more than {MAX_IMAGES:,} times. Bound fewer "
                "columns, or use a narrower bandwidth."
            )
        return reflections

    @functools.cached_property
    def _cumulative(self) -> NormalSums:
        return NormalSums(self._columns_and_log_weights[0][0], self.weights)

    @functools.cached_property
    def _columns_and_log_weights(self) -> tuple[Array, Array]:
        white = self.cov.whiten(self.centres - self._middle)
        return np.ascontiguousarray(white.T), np.log(self.weights)


def _log_sums(columns: Array, log_weights: Array, points: Array, skip: Array) -> Array:
    """`log_kernel_sums`, by NumPy if the job is small."""
    if columns.size * len(points) > _FEW_PAIRS:
        from .kernel_sums import log_kernel_sums

        return log_kernel_sums(columns, log_weights, points, skip)
    columns = columns * 0.5**0.5

    def sums(some: slice) -> Array:
        terms = log_weights
        for column, point in zip(columns, points[some].T * 0.5**0.5, strict=True):
            gaps = column - point[:, None]
            terms = np.subtract(terms, np.square(gaps, out=gaps), out=gaps)
        skipping = np.flatnonzero(skip[some] >= 0)
        terms[skipping, skip[some][skipping]] = -np.inf
        top = terms.max(axis=1)
        terms -= np.maximum(top, -1e308)[:, None]
        # The floor avoids NumPy's slow path for underflow, and changes no sum that has a 1 in it.
        return top + np.log(np.exp(np.maximum(terms, -700, out=terms), out=terms).sum(axis=1))

    return in_blocks(sums, len(points), max(30_000 // len(log_weights), 1), 0)
