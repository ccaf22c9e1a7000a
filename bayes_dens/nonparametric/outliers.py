"""Far outliers, which must not decide the size of bins, kernels or views."""

import math

import numpy as np

from .._numerics.types import Array

#: A value is far once it lies this many widths of the central 90% beyond it: 11.5 sd, if normal.
_FENCE = 3.0


def fences(x: Array) -> tuple[float, float]:
    """The limits beyond which the sorted values ``x`` are far outliers."""
    cut = min(math.ceil(0.05 * len(x)), (len(x) - 1) // 4)
    low = x[cut]
    high = x[-1 - cut]
    margin = _FENCE * (high - low) if high > low else np.inf
    return low - margin, high + margin


def bulk_range(column: Array) -> tuple[float, float]:
    """The least and the greatest value that is not a far outlier."""
    x = np.sort(column)
    least, most = fences(x)
    return x[x.searchsorted(least)], x[x.searchsorted(most, side="right") - 1]


def distorting_rows(rows: Array) -> Array:
    """The rows with a far outlier, if they more than double a column's sd; otherwise none."""
    count, size = rows.shape
    far = np.zeros(count, dtype=bool)
    for column in rows.T:
        least, most = fences(x := np.sort(column))
        if x[0] < least or x[-1] > most:
            far |= (column < least) | (column > most)
    if not 0 < np.count_nonzero(far) < min(count / 2, count - size):
        return np.zeros_like(far)
    spread = rows[~far].std(axis=0)
    return far & spread.all() & (rows.std(axis=0) > 2 * spread).any()
