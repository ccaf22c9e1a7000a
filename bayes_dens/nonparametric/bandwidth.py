"""Choosing a kernel's width."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._data.samples import Sample
from .._numerics.posdef import PosDef
from .estimate import covariance
from .ties import untie

if TYPE_CHECKING:
    from .kernel import KernelFit

#: Leave-one-out scores at most this many pairs, but never fewer points than this.
_PAIRS, _POINTS = 50_000_000, 1000


def by_rule(
    rows: np.ndarray, shares: np.ndarray, data: Sample, rule: str, weighted: bool
) -> PosDef:
    """The kernel's covariance by Silverman's rule, or else by Scott's."""
    spread, size, squares = covariance(rows, data), rows.shape[1], (shares * shares).sum()
    if weighted:
        if squares > 1 - 1e-9:
            raise ValueError("weights puts nearly everything on one row, which has no spread.")
        centred = rows - rows[shares.argmax()]
        centred -= shares @ centred
        spread = PosDef.from_roots(centred.T * np.sqrt(shares / (1 - squares)))
    effective = (size + 2) / 4 / squares if rule == "silverman" else 1 / squares
    return PosDef(spread.chol * effective ** (-1 / (size + 4)))


def leave_one_out_factor(fit: KernelFit) -> float:
    """The factor on the fit's kernel under which the other points best predict each one.

    A point's twin would drive the width to zero. So rounded values are spread over their rounding
    intervals, and any other repeated point counts once.
    """
    from scipy.optimize import minimize_scalar

    order = np.lexsort(fit.centres.T)
    rows, columns = fit.centres[order], untie(fit.centres[order])
    spread = [
        untied.values if untied.step else x for untied, x in zip(columns, rows.T, strict=True)
    ]
    rows = np.column_stack(spread).clip(*fit.bounds)
    weights = fit.weights[order] * np.min([untied.weights for untied in columns], axis=0)
    order = np.lexsort(rows.T[::-1])
    starts = np.flatnonzero(np.diff(rows[order], axis=0, prepend=-np.inf).any(axis=1))
    rows, weights = rows[order[starts]], np.add.reduceat(weights[order], starts) / weights.sum()

    held, shares = np.arange(len(rows)), weights
    if len(rows) > (scored := max(_PAIRS // len(rows), _POINTS)):  # evenly along the first column
        marks = weights.cumsum().searchsorted((np.arange(scored) + 0.5) / scored)
        held, shares = np.unique(marks, return_counts=True)

    def loss(log_factor: float) -> float:
        kernel = PosDef(fit.kernel.chol * math.exp(log_factor))
        trial = replace(fit, centres=rows, weights=weights, kernel=kernel)
        return -np.average(trial._logpdf(rows[held], held), weights=shares)

    # The score can have several peaks, so scan first: downwards, until it has long been falling.
    best, least = 1.5, np.inf
    for step in np.arange(1.5, -40, -0.5):
        if (value := loss(step)) < least:
            best, least = step, value
        elif step < best - 1.5:
            break
    around = (best - 0.5, best + (0.5 if best < 1.5 else 5))
    factor = math.exp(minimize_scalar(loss, bounds=around, options={"xatol": 1e-3}).x)
    # Kernels narrower than half a rounding step would show the steps.
    return max(factor, np.max([untied.step / 2 for untied in columns] / np.ravel(fit.bandwidth)))
