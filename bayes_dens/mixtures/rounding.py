"""How wide an interval each value of a column stands for.

A component that sits on a value which occurs c times gains c log(1 / width). So that it gains
nothing, a repeated value is as wide as the distance to the next value. A *heap* (Heitjan and Rubin
1990), which is far more frequent than the values beside it, is as wide as the distance to the next
heap if heaps are evenly spaced, and otherwise as the median distance to the c nearest rows.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._types import Array
from .kernels.layout import NONE_WIDE

#: A gap this much smaller than the larger gaps is floating-point error, and no gap at all.
_NOISE = 1e-9
#: Up to so many values or rows in one place may be strays. More are a cluster.
_STRAYS = 4
#: About twice what a component costs in log evidence. A column in which no value would gain more
#: than this has one step for all, which is faster.
_HARMLESS_GAIN = 20
#: A heap is looked at with this many rows for each of its own, so it may hold 2% of its interval.
_NEARBY = 50


def quantile(values: Array, counts: Array, share: float) -> float:
    """The middle of the interval of ``share`` quantiles, which a change of sign does not move."""
    order = values.argsort()
    totals = counts[order].cumsum()
    ends = [totals.searchsorted(share * totals[-1], side) for side in ("left", "right")]
    return float(values[order[ends]].mean())


def find_steps(points: Array, counts: Array, given: Array) -> tuple[Array, Array]:
    """The ``given`` steps with each NaN found from the data; and the wider values, (D, 2, M)."""
    steps, wider = given.copy(), {}
    for j in np.flatnonzero(np.isnan(given)):
        steps[j], wider[j] = find_widths(points[:, j], counts)
    most = max((table.shape[1] for table in wider.values()), default=0)
    wide = np.tile([[np.inf], [0.0]], (len(steps), 1, most))
    for j, table in wider.items():
        wide[j, :, : table.shape[1]] = table
    return steps, wide if most else NONE_WIDE


def find_widths(column: Array, weights: Array) -> tuple[float, Array]:
    """The column's step, or 0 if it has no ties; and its wider values over their widths, (2, M)."""
    none = np.empty((2, 0))
    present = ~np.isnan(column)
    gaps = np.diff(np.sort(column[present]))
    if not gaps.any():
        return 0.0, none
    noise = _NOISE * np.quantile(gaps[gaps > 0], 0.9, method="lower")
    if gaps.min() > noise and weights.max() == 1:
        return 0.0, none

    recorded, places = np.unique(column[present], return_inverse=True)
    is_new = np.append(True, np.diff(recorded) > noise)
    is_new[is_new] = ~_is_twin(recorded[is_new])
    merged = is_new.cumsum() - 1
    counts = np.bincount(merged[places], weights[present])
    widths = _widths(recorded[is_new], counts)
    step = quantile(widths, counts**2, 0.1)
    if len(gaps := np.diff(recorded[is_new])) >= _STRAYS:  # a small cluster may be finer still
        finest = float(sliding_window_view(gaps, _STRAYS).max(axis=1).min())
        step = finest if finest < 0.6 * step else step
    if ((counts - 1) * np.log(widths / step)).max() < _HARMLESS_GAIN:
        return step, none
    wider = (counts > 1) & (widths > 1.001 * step)
    return step, np.array([recorded, widths[merged]])[:, wider[merged]]


def _is_twin(values: Array) -> Array:
    """Which of the sorted values are the one before, but for having been held in float32."""
    gaps = np.diff(values)
    padded = np.pad(gaps, 1, "reflect")
    beside = np.minimum(padded[:-2], padded[2:])
    in_last_place = gaps < np.finfo(np.float32).eps * np.abs(values[1:])
    return np.append(False, gaps < beside * np.where(in_last_place, 0.05, 1e-4))


def _widths(values: Array, counts: Array) -> Array:
    """The width of each of the sorted, distinct values."""
    gaps = np.pad(np.diff(values), 1, "edge")
    below, above = gaps[:-1], gaps[1:]
    widths = np.minimum(below, above)
    # The count to expect from the values beside it: interpolated, with a normal peak's curvature.
    padded = np.pad(counts, 2, "reflect")
    beside = (padded[1:-3] * above + padded[3:-1] * below) / (below + above)
    expected = beside * np.maximum(2 * beside / (padded[:-4] + padded[4:]), 1) ** (1 / 3)
    # The log likelihood ratio of Poisson counts. One clear heap vouches for the lesser ones.
    evidence = counts * np.log(counts / expected) - counts + expected
    is_clear = (counts > 2 * expected) & (evidence > 6 + math.log(len(values)))
    is_clear &= counts > counts.sum() / 1000
    if not is_clear.any() or _are_peaks(values, counts, is_clear, widths[is_clear].min()):
        return widths
    is_heap = (counts > 1.5 * expected) & (evidence > 1)
    for i in np.flatnonzero(is_heap).tolist():
        widths[i] = _heap_width(values, counts, is_heap, i, expected[i])
    return widths


def _are_peaks(values: Array, counts: Array, chosen: Array, step: float) -> bool:
    """Whether the rows around the chosen values thin out at once, as a narrow cluster's do."""
    totals = np.append(0, counts.cumsum())
    edges = values[chosen, None] + step * np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
    bins = np.diff(totals[values.searchsorted(edges)]).sum(axis=0)
    return bool(bins[1] + bins[3] >= _STRAYS + 2 * (bins[0] + bins[4]))


def _heap_width(values: Array, counts: Array, is_heap: Array, i: int, expected: float) -> float:
    """The width of the i-th value, where the values beside it have the count ``expected``."""
    most = int(_NEARBY * counts[i])
    near = np.r_[max(i - most, 0) : i, i + 1 : min(i + 1 + most, len(values))]
    near = near[np.abs(values[near] - values[i]).argsort()]
    distances, rows = np.abs(values[near] - values[i]), counts[near].cumsum()
    # Rows beyond an empty stretch are another cluster's.
    is_last = (distances[1:] > 2.5 * distances[:-1]) & (rows[:-1] >= 2 * _STRAYS)
    end = np.append(is_last, True).argmax() + 1
    is_peer = is_heap[near] & (counts[near] ** 2 >= counts[i] * expected)
    peers = distances[:end][is_peer[:end]]
    multiples = peers[1:] / peers[:1]
    if (np.minimum(abs(multiples - 1), abs(multiples - 2)) < 0.02).any():
        return peers[0]
    median = distances[rows.searchsorted(min(counts[i], rows[end - 1]) / 2)]
    return median if median > 2.5 * distances[0] else distances[0]
