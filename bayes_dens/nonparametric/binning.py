"""Choosing a histogram's bins by their evidence (Knuth 2006, "Optimal data-based binning")."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from .._numerics.special import EPS
from .ties import Untied

MAX_CELLS = 10_000_000
#: The most equal bins that the evidence may choose along one axis, and in all.
_MOST_BINS, _MOST_CELLS = 4000, 1_000_000
#: Values this many times the width of the central 90% beyond it get at most so many widening bins.
_FENCE, _OUTER_BINS = 3.0, 10
#: The search stops once this many finer grids in a row have been clearly worse.
_PATIENCE = 8


def log_evidence(counts: np.ndarray, cells: int, concentration: float) -> float:
    """The log probability of a sequence of cells, given the ``counts`` of those that occur."""
    each = gammaln(concentration + counts).sum() - len(counts) * math.lgamma(concentration)
    return (
        each
        + math.lgamma(cells * concentration)
        - math.lgamma(cells * concentration + counts.sum())
    )


def locate(edges: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Each value's bin, or the nearest one. Bins hold their lower edge; the last holds both."""
    return edges[1:-1].searchsorted(x, side="right")


def slack(edges: np.ndarray, precision: float) -> np.ndarray:
    """How far from each edge rounding may have put a value that lies on it."""
    widths = np.pad(np.diff(edges), 1, mode="edge")
    width, sizes = np.minimum(widths[:-1], widths[1:]), np.abs(edges)
    # An edge near 0 has the rounding of the ends that it was computed from.
    size = np.minimum(sizes.max(), sizes + 1000 * width)
    return np.minimum(max(precision, 2 * EPS) * size + 1e-10 * width, width / 100)


def fences(x: np.ndarray, fence: float = _FENCE) -> tuple[float, float]:
    """The limits beyond which sorted values are far outliers."""
    cut = min(math.ceil(0.05 * len(x)), (len(x) - 1) // 4)
    margin = (x[-1 - cut] - x[cut]) * fence if x[-1 - cut] > x[cut] else np.inf
    return x[cut] - margin, x[-1 - cut] + margin


class _Axis:
    """The grids to choose from for one column: equal bins over its bulk, and wider ones beyond."""

    def __init__(self, column: Untied, low: float, high: float, fence: float) -> None:
        self.values = column.values
        ascending = (self.values[1:] >= self.values[:-1]).all()
        self.order = slice(None) if ascending else self.values.argsort()
        self.sorted = x = self.values[self.order]
        first, last = x.searchsorted(fences(x, fence))
        self.low = low if first == 0 else max(x[first] - column.step / 2, low)
        self.high = high if last == len(x) else min(x[last - 1] + column.step / 2, high)
        span = self.high - self.low
        self.below = np.append(low, self.low - _widening(span, self.low - low)[::-1])
        self.above = np.append(self.high + _widening(span, high - self.high), high)
        self.below, self.above = (
            self.below[self.below < self.low],
            self.above[self.above > self.high],
        )
        steps = round(span / column.step) if column.step else math.inf
        resolution = span / np.spacing(max(abs(self.low), abs(self.high))) / 8
        most = max(int(min(_MOST_BINS, column.weights.sum(), steps, resolution)), 1)
        self.choices = np.unique(np.append(np.round(1.06 ** np.arange(150)).clip(max=most), most))

    def edges(self, bins: float) -> np.ndarray:
        equal = np.linspace(self.low, self.high, int(bins) + 1)
        return np.concatenate([self.below, equal, self.above])


def _widening(span: float, distance: float) -> np.ndarray:
    """Distances of the inner edges of bins that at least double in width out to ``distance``."""
    count = int(min(np.log2(1 + 8 * distance / span), _OUTER_BINS))
    return np.geomspace(span / 8, distance, count)[:-1] if count > 1 else np.empty(0)


def best_edges(
    columns: Sequence[Untied], limits: np.ndarray, concentration: float
) -> list[np.ndarray]:
    """The grid with the highest evidence, found one axis at a time."""
    for fence in _FENCE, np.inf:  # in many columns, the outer bins alone can be too many cells
        axes = [_Axis(c, low, high, fence) for c, (low, high) in zip(columns, limits, strict=True)]
        if math.prod(len(axis.edges(1)) - 1 for axis in axes) <= _MOST_CELLS / 100:
            break
    weights = np.min([column.weights for column in columns], axis=0)
    start = min(2 * weights.sum() ** (1 / (len(axes) + 2)), weights.sum() ** (1 / len(axes)))
    edges = [axis.edges(min(start, axis.choices[-1])) for axis in axes]
    for _ in range(min(len(axes), 3)):
        for k, axis in enumerate(axes):
            others = [(axes[j].values, edges[j]) for j in range(len(axes)) if j != k]
            edges[k] = _best_along(axis, weights, others, concentration)
    return edges


def _best_along(
    axis: _Axis,
    weights: np.ndarray,
    others: Sequence[tuple[np.ndarray, np.ndarray]],
    concentration: float,
) -> np.ndarray:
    code, slabs = np.zeros(len(weights), dtype=np.intp), 1
    for values, edges in others:
        code, slabs = code * (len(edges) - 1) + locate(edges, values), slabs * (len(edges) - 1)
        if slabs > _MOST_CELLS:
            return axis.edges(1)
    code, weights = code[axis.order], weights[axis.order]
    running = np.append(0, weights.cumsum())
    best, chosen, worse = -np.inf, axis.edges(1), 0
    for bins in axis.choices:
        edges = axis.edges(bins)
        size = len(edges) - 1
        # Rounded data may be best at its own resolution, the last choice, after any dip.
        if size * slabs > _MOST_CELLS or (worse >= _PATIENCE and bins < axis.choices[-1]):
            continue
        cuts = np.concatenate([[0], axis.sorted.searchsorted(edges[1:-1]), [len(weights)]])
        counts = along = np.diff(running[cuts])
        if others:
            counts = np.bincount(code + (slabs * np.arange(size)).repeat(np.diff(cuts)), weights)
        score = log_evidence(counts[counts > 0], size * slabs, concentration)
        score -= along @ np.log(np.diff(edges) / (axis.high - axis.low))
        worse = worse + 1 if score < best - 20 else 0
        if score > best + 1e-6:
            best, chosen = score, edges
    return chosen
