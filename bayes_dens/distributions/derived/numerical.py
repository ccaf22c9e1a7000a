"""What distributions without a closed form share: costly formulas, and a search for the mode."""

import functools
import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from ... import display
from ..._numerics.roots import increasing_root
from ..._numerics.special import TINY
from ..._numerics.threads import in_blocks
from ..._types import Array, Numbers
from ..scalar.univariate import Univariate

#: A moment counts as infinite if the outermost `_FAR` of the mass makes up this share of it.
#: That share is a choice: less calls more moments infinite that only converge slowly.
_FAR = 1e-7
_SHARE = 0.1
#: Terms evaluated at a time, which stay in the cache, and about how many nanoseconds each takes.
_BLOCK = 2**16
_COST = 200
#: `_interpolated` reads each run of this many points off 12, and pays from `_MANY` points a cell.
_RUN = 128
_MANY = 8 * _RUN
_KNOTS = chebyshev.chebpts1(12)
_TO_SERIES = np.linalg.pinv(chebyshev.chebvander(_KNOTS, 11))
#: Where `_mode` first looks, as shares of its window. The pair at each end shows the slope there.
_MODE_GRID = np.r_[0, np.linspace(1e-6, 1 - 1e-6, 17), 1]
#: The step of its differences. A log density with ten digits leaves five to the slope.
_STEP = 1e-5


class Numerical(Univariate):
    """A distribution over one number that is a sum, an integral or a table."""

    def _terms(self) -> int:
        """About how many terms one value of a formula takes."""
        return 1

    def _each(self, formula: Callable[[Self, Array], Array], x: Numbers = 0.0) -> Array:
        """``formula`` of a few cells of the batch at a time, each with its own ``x``."""
        own = self.batch_shape or (1,)
        cells, points = np.broadcast_arrays(np.arange(math.prod(own)).reshape(self.batch_shape), x)
        shape = cells.shape
        cells = cells.ravel()
        points = points.ravel()
        step = max(_BLOCK // self._terms(), 1)
        cost = _COST * self._terms() if len(cells) > step else 0

        def of_block(block: slice) -> Array:
            return formula(self.at_cells(own, cells[block]), points[block])

        return in_blocks(of_block, len(cells), step, cost).reshape(shape)

    def _smoothly(self, formula: Callable[[Self, Array], Array], x: Numbers) -> Array:
        """`_each` for a positive, smooth ``formula``. Of many points, most are interpolated."""
        count = math.prod(self.batch_shape)
        shape = np.broadcast_shapes(np.shape(x), self.batch_shape)
        by_cell = shape[len(shape) - len(self.batch_shape) :] == self.batch_shape
        if not (by_cell and 0 < _MANY * count <= math.prod(shape)):
            return self._each(formula, x)
        points = np.broadcast_to(x, shape).reshape(-1, count)
        result = np.empty(points.shape)
        for cell in range(count):
            one = self.at_cells(self.batch_shape, cell)
            exact = functools.partial(Numerical._each, one, formula)
            result[:, cell] = _interpolated(exact, points[:, cell])
        return result.reshape(shape)

    def _may_peak_inside(self) -> Array:
        return np.array(True)

    def _mode_window(self) -> Array:
        """A centre and a width, and the ends of the bulk in ``asinh((x - centre) / width)``."""
        levels = np.reshape([1e-3, 0.25, 0.5, 0.75, 0.999], (-1, *(1,) * len(self.batch_shape)))
        first, left, median, right, last = self._ppf(levels)
        width = np.maximum(np.fmin(median - left, right - median), TINY)
        ends = np.arcsinh((np.array([first, last]) - median) / width).clip(-40, 40)
        return np.array([median, width, *ends])

    def _mode(self) -> Array:
        """The peak of the bulk, or the edge of the support if the density rises all the way.

        A grid finds the highest peak, and a root of the slope refines it. Both are on an asinh
        scale, so that heavy tails leave enough points to the bulk.
        """
        shape = self.batch_shape
        centre, width, start, end = self._mode_window().reshape(4, -1)

        def height(t: Array, cells: Array) -> Array:
            some = self.at_cells(shape or (1,), cells)
            return some.raw.logpdf(centre[cells] + width[cells] * np.sinh(t))

        grid = start + (end - start) * _MODE_GRID[:, None]
        best = np.fmax(height(grid, np.arange(len(centre))), -np.inf).argmax(axis=0)
        low, high = np.take_along_axis(grid, np.clip([best - 1, best + 1], 0, len(grid) - 1), 0)
        t = (low + high) / 2
        half = (high - low) / 2
        inner = np.flatnonzero((best > 0) & (best < len(grid) - 1))

        def fall(s: Array, which: Array) -> Array:
            cells = inner[which]
            left, right = height(t[cells] + half[cells] * s + [[-_STEP], [_STEP]], cells)
            return (left - right) / (2 * _STEP * half[cells])

        t[inner] += half[inner] * increasing_root(fall, len(inner), bound=1.0, tolerance=1e-6)
        lower, upper = self._support()
        best = best.reshape(shape)
        edge = np.select([best == 0, best == len(grid) - 1], [lower, upper], np.nan)
        return np.where(np.isfinite(edge), edge, (centre + width * np.sinh(t)).reshape(shape))

    def shown(self) -> dict[str, Array]:
        return {"mean": self.raw.mean(), "sd": self.raw.std()}

    def __repr__(self) -> str:
        mean, sd = self.shown().values()
        spread = float(np.min(sd, initial=np.inf))
        fields = f"mean={display.array(mean, spread, 4)}, sd={display.array(sd, digits=4)}"
        return f"{type(self).__name__}({fields}){self._over()}"


def expectation(weights: Array, terms: Array) -> Array:
    """The weighted sum of non-negative ``terms`` along the last axis; ``inf`` if it diverges.

    A finite grid cannot show that a sum diverges. It is taken to, if the points with the least
    weight still make up a good part of it.
    """
    parts = np.where(weights > 0, weights * terms, 0.0)
    total = parts.sum(axis=-1)
    far = np.where(weights < _FAR, parts, 0.0).sum(axis=-1)
    return np.where(far <= _SHARE * total, total, np.inf)


def count_below(table: Array, x: Numbers) -> Array:
    """How many entries along the last axis of a sorted ``table`` are at most ``x``."""
    shape = np.broadcast_shapes(np.shape(x), table.shape[:-1])
    length = table.shape[-1]
    table = np.broadcast_to(table, (*shape, length))
    count = np.zeros(shape, dtype=np.intp)
    for power in reversed(range(length.bit_length())):
        more = np.minimum(count + 2**power, length)
        count = np.where(entry_at(table, more - 1) <= x, more, count)
    return count


def entry_at(table: Array, places: Array) -> Array:
    """For each of ``places``, that entry along the last axis of the broadcast ``table``."""
    table = np.broadcast_to(table, (*np.shape(places), table.shape[-1]))
    return np.take_along_axis(table, np.asarray(places)[..., None], axis=-1)[..., 0]


def _interpolated(function: Callable[[Array], Array], x: Array) -> Array:
    """A positive ``function`` at the many points ``x``, to ten digits, from fewer calls.

    Each run of neighbouring points gets a Chebyshev series of the logarithm. Where that does not
    converge, the function is called.
    """
    order = np.argsort(x)
    order = np.pad(order, (0, -len(x) % _RUN), mode="edge").reshape(-1, _RUN)
    runs = x[order]
    middle = (runs[:, -1:] + runs[:, :1]) / 2
    half = (runs[:, -1:] - runs[:, :1]) / 2
    logs = np.log(function((middle + half * _KNOTS).ravel())).reshape(len(runs), -1)
    series = _TO_SERIES @ logs.T
    values = np.exp(chebyshev.chebval((runs - middle) / half, series[..., None], tensor=False))
    rough = ~(np.abs(series[-2:]).sum(axis=0) < 1e-10) | np.isnan(values).any(axis=-1)
    values[rough] = function(runs[rough].ravel()).reshape(-1, _RUN)
    result = np.empty(len(x))
    result[order] = values
    return result
