"""A move for a component whose rows mostly lack one column.

A sweep draws the missing cells given the component, and the component given those cells. If few
cells are seen, that is a random walk with steps of sd / √n, which never crosses a Cauchy prior.
Here the missing cells are integrated out instead (Liu 1994).
"""

import math

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import block_size
from .hierarchy import MEAN_SCALE, KernelPrior, State, log_prior
from .layout import ScaledRows, copy_into, covariance, precision, set_covariance

#: Where a component sees more than this share of its cells in a column, sweeps mix well enough.
_FEW_SEEN = 0.2


@jit
def move_unseen(
    rows: ScaledRows, state: State, allocations: Array, prior: KernelPrior, rng: np.random.Generator
) -> None:
    """Metropolis steps on each component's regression of one such column on the others.

    The missing cells are then stale, and become NaN so that the next sweep draws them afresh.
    """
    theta, hyper, values = state
    d, n = values.shape
    sizes, seen = np.zeros(len(theta) + 1), np.zeros((len(theta) + 1, d))
    for i in range(n):
        sizes[allocations[i]] += 1
        for j in range(d):
            seen[allocations[i], j] += not math.isnan(rows.columns[j, i])
    for k in range(len(theta)):
        j, candidates = -1, 0
        for c in range(d):
            if seen[k, c] < _FEW_SEEN * sizes[k]:
                candidates += 1
                j = c if rng.random() * candidates < 1 else j
        if j < 0:
            continue
        informative = np.flatnonzero((allocations == k) & ~np.isnan(rows.columns[j]))
        current = log_prior(theta, hyper, prior) + _log_regression(values, informative, theta[k], j)
        for attempt in range(3 if prior.form.tied else 6):
            candidate = theta.copy()
            kind = 0 if prior.form.tied else attempt % (2 if prior.form.diagonal else 3)
            log_jacobian = _propose(candidate[k], j, kind, seen[k, j], prior, rng)
            proposed = log_prior(candidate, hyper, prior)
            proposed += _log_regression(values, informative, candidate[k], j)
            if proposed - current + log_jacobian > -rng.standard_exponential():
                copy_into(candidate, theta)
                current = proposed
    for j in range(d):
        for i in range(n):
            if math.isnan(rows.columns[j, i]):
                values[j, i] = np.nan


@jit(inline=True)
def _log_regression(values: Array, chosen: Array, part: Array, j: int) -> float:
    """The log density of the chosen rows' column j given their others, less a constant."""
    d = len(values)
    taus = np.empty(d)
    for c in range(d):
        taus[c] = precision(part, j, c)
    total = len(chosen) * math.log(taus[j]) / 2
    for i in chosen:
        residual = 0.0
        for c in range(d):
            residual += taus[c] * (values[c, i] - part[d, c])
        total -= residual**2 / taus[j] / 2
    return total


@jit(inline=True)
def _propose(
    part: Array, j: int, kind: int, seen: float, prior: KernelPrior, rng: np.random.Generator
) -> float:
    """Shift (0), stretch (1) or shear (2) a component in column j. Return the log Jacobian."""
    d = len(part) - 1
    size = 2 * rng.standard_normal() / math.sqrt(1 + seen)
    sd = 1 / math.sqrt(precision(part, j, j))
    if kind == 0 and seen == 0 and prior.learned:  # in this angle, the mean's prior is uniform
        before = math.atan(part[d, j] / MEAN_SCALE)
        part[d, j] = MEAN_SCALE * math.tan(before + size)
        return 2 * math.log(abs(math.cos(before) / math.cos(before + size)))
    if kind == 0:
        part[d, j] += size * sd
        return 0.0
    cov = covariance(part)
    other = j if kind == 1 else (j + 1 + int(rng.random() * (d - 1))) % d
    slope = math.expm1(size / 2) if other == j else size * sd / math.sqrt(cov[other, other])
    for c in range(d):
        cov[j, c] += slope * cov[other, c]
    for c in range(d):
        cov[c, j] += slope * cov[c, other]
    set_covariance(part, cov, np.zeros(d))
    return (block_size(d, prior.form) + 1) * size / 2 if other == j else 0.0
