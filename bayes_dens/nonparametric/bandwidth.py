"""Choosing a kernel's width."""

import math

import numpy as np

from .._data.points import Points
from .._numerics.posdef import PosDef
from .._numerics.types import Array
from .estimate import covariance
from .kernels import Kernels
from .ties import untie

#: Leave-one-out scores at most this many pairs of points,
_MOST_PAIRS = 50_000_000
#: but never fewer points than this.
_FEWEST_POINTS = 1000


def by_rule(rows: Array, weights: Array, data: Points, rule: str) -> PosDef:
    """The kernel's covariance by Silverman's rule, or else by Scott's."""
    spread = covariance(rows, data)
    shares = weights / weights.sum()
    squares = (shares * shares).sum()
    if weights.min() < weights.max():
        if squares > 1 - 1e-9:
            raise ValueError("weights puts nearly everything on one row, which has no spread.")
        centred = rows - rows[shares.argmax()]
        centred -= shares @ centred
        spread = PosDef.from_roots(centred.T * np.sqrt(shares / (1 - squares)))
    size = rows.shape[1]
    effective_rows = (size + 2) / 4 / squares if rule == "silverman" else 1 / squares
    return PosDef(spread.chol * effective_rows ** (-1 / (size + 4)))


def for_outliers(rows: Array) -> PosDef:
    """Scott's rule for each column of all the rows, far outliers included."""
    count, size = rows.shape
    return PosDef(np.diag(rows.std(axis=0, ddof=1) * count ** (-1 / (size + 4))))


def by_leave_one_out(kernels: Kernels) -> PosDef:
    """The multiple of the kernels' covariance under which the other points best predict each one.

    A repeated point would drive the width to zero. So rounded values are spread over their
    rounding intervals, and any other repeated point counts once.
    """
    from scipy.optimize import minimize_scalar

    order = np.lexsort(kernels.centres.T)
    rows = kernels.centres[order]
    columns = untie(rows)
    spread = [c.values if c.step else x for c, x in zip(columns, rows.T, strict=True)]
    rows = np.column_stack(spread).clip(*kernels.bounds.T)
    weights = kernels.weights[order] * np.min([column.weights for column in columns], axis=0)
    order = np.lexsort(rows.T[::-1])
    starts = np.flatnonzero(np.diff(rows[order], axis=0, prepend=-np.inf).any(axis=1))
    rows = rows[order[starts]]
    weights = np.add.reduceat(weights[order], starts) / weights.sum()

    held_out = np.arange(len(rows))
    shares = weights
    scored = max(_MOST_PAIRS // len(rows), _FEWEST_POINTS)
    if len(rows) > scored:  # evenly along the first column
        marks = weights.cumsum().searchsorted((np.arange(scored) + 0.5) / scored)
        held_out, shares = np.unique(marks, return_counts=True)

    def loss(log_factor: float) -> float:
        cov = PosDef(kernels.cov.chol * math.exp(log_factor))
        trial = Kernels(rows, weights, cov, kernels.bounds)
        return -np.average(trial.logpdf(rows[held_out], held_out), weights=shares)

    # The score can have several peaks, so scan first: downwards, until it has long been falling.
    best = 1.5
    least = np.inf
    for step in np.arange(1.5, -40, -0.5):
        if (value := loss(step)) < least:
            best, least = step, value
        elif step < best - 1.5:
            break
    around = (best - 0.5, best + (0.5 if best < 1.5 else 5))
    factor = math.exp(minimize_scalar(loss, bounds=around, options={"xatol": 1e-3}).x)
    # Kernels narrower than half a rounding step would show the steps.
    narrowest = np.max([column.step / 2 for column in columns] / kernels.widths)
    return PosDef(kernels.cov.chol * max(factor, narrowest))
