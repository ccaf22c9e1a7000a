"""Columns with tied values, on which a Gaussian's likelihood has no bound."""

import numpy as np

#: Standardised values closer than this differ only by floating-point error.
_SAME = 1e-12


def _grid(column: np.ndarray) -> tuple[np.ndarray, float]:
    """How often each distinct value occurs, and the usual gap, or that at the ties if smaller."""
    gaps = np.diff(np.sort(column), prepend=-np.inf, append=np.inf)
    edges = np.flatnonzero(gaps > _SAME)
    counts, gaps = np.diff(edges), gaps[edges]
    if counts.max() == 1:
        return counts, 0.0
    at_ties = np.repeat(np.minimum(gaps[:-1], gaps[1:]), counts - 1)
    return counts, float(min(np.median(at_ties), np.median(gaps[1:-1])))


def rounding_variance(columns: np.ndarray) -> np.ndarray:
    """(h t)² / 12 for each column, where h is its step and t its share of ties.

    For rounded data this is the variance that rounding hides; without ties it is next to nothing.
    """
    floor = np.full(len(columns), 1e-20)
    for j, column in enumerate(columns):
        counts, step = _grid(column)
        floor[j] += (step * (len(column) - len(counts)) / (len(column) - 1)) ** 2 / 12
    return floor


def _coarse_step(column: np.ndarray) -> float:
    """The step of the column's grid if a component would gain by sitting on one value, or else 0.

    That takes about q² / 2 rows on the value, where q is the effective number of values in a
    cluster. Here q is that of the whole column, which may hold several clusters.
    """
    counts, step = _grid(column)
    effective = len(column) ** 2 / (counts @ counts)
    # One repeated value among continuous ones is a cluster, not a sign of rounding.
    on_grid = len(counts) <= 3 or np.sort(counts)[-2] >= 3
    return step if on_grid and counts.max() >= max(effective**2 / 16, 5) else 0.0


def dither(columns: np.ndarray, k: int, blend: bool) -> np.ndarray | None:
    """(D, N) offsets that spread the ties of coarse columns evenly over their rounding intervals.

    A density of the spread values cannot exceed the probability of the rounded ones on average, so
    a spike gains nothing. The offsets depend on the rows, but not on their order or on any seed.
    There are none for one component, or if each distinct row can have a component to itself.

    Two values spread evenly make a box, which two Gaussians still fit much better than one. To
    ``blend`` them, their offsets are triangular and twice as wide.
    """
    steps = np.array([_coarse_step(column) for column in columns])
    if k == 1 or not steps.any():
        return None
    order = np.lexsort(columns)
    if (np.abs(np.diff(columns[:, order])) > _SAME).any(axis=0).sum() < k:
        return None
    offsets, rng = np.zeros(columns.shape), np.random.default_rng(0)
    for j in np.flatnonzero(steps):
        rows = rng.permutation(order)
        rows = rows[columns[j, rows].argsort(kind="stable")]
        counts = _grid(columns[j])[0]
        from_end = np.repeat(counts.cumsum(), counts) - np.arange(len(rows))
        even = 0.5 - (from_end - 0.5) / np.repeat(counts, counts)
        triangular = np.sign(even) * (1 - np.sqrt(1 - 2 * np.abs(even)))
        offsets[j, rows] = steps[j] * (triangular if blend and len(counts) == 2 else even)
    return offsets
