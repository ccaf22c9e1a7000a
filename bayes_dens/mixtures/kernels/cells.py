"""A component's likelihood of rows with missing or rounded cells.

A rounded value stands for an interval, and its likelihood is the mean density over that interval.
A column that is *fine* for a component, with a step of at most half its standard deviation given
the other columns, has that mean within 1e-4 if step² / 12 is added to its variance (Sheppard 1898).
The cells of other, *coarse* columns (as all with uneven widths are), and missing cells, are
*hidden*: they are normal given the rest of the row, and the intervals are imposed on that normal
one by one (Mendell and Elston 1974). That is
exact for one coarse cell a row, and for independent ones. For two with correlation 0.7, the log
density is off by under 0.005 if their step is one standard deviation, and under 0.05 if three.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .layout import (
    HALF_LOG_2PI,
    ScaledRows,
    covariance,
    invert,
    log_det_root,
    precision,
    set_covariance,
)

#: The largest step of a fine column, in sds. tests/mixtures/test_kernels.py holds the errors above.
_FINE = 0.5
#: Beyond this many standard deviations, erfc is near underflow and the tail is exponential.
_FAR = 30.0


class Hidden(NamedTuple):
    """Room for the normal distribution of one row's hidden cells, about the component's mean.

    ``root`` is a lower triangular M with ``cov`` = MᵀM. ``basis`` is scratch.
    """

    columns: Array
    mean: Array
    cov: Array
    root: Array
    basis: Array


@jit
def _workspace(d: int) -> Hidden:
    columns = np.empty(d, np.int64)
    return Hidden(
        columns, np.empty(d), np.empty((d, d)), np.empty((d + 1, d)), np.empty((d + 1, d))
    )


@jit
def cell_width(wide: Array, j: int, value: float, step: float) -> float:
    """The width of the interval that ``value`` stands for in column j."""
    place = min(np.searchsorted(wide[j, 0], value), wide.shape[2] - 1)
    return wide[j, 1, place] if wide[j, 0, place] == value else step


@jit
def cell_widths(rows: ScaledRows) -> Array:
    """The (D, N) widths of all cells."""
    widths = np.empty(rows.columns.shape)
    for j, step in enumerate(rows.steps):
        for i, value in enumerate(rows.columns[j]):
            widths[j, i] = cell_width(rows.wide, j, value, step) if len(rows.wide) else step
    return widths


@jit
def widest(rows: ScaledRows, j: int) -> float:
    """The largest width in column j."""
    width = rows.steps[j]
    for place in range(rows.wide.shape[2]):
        width = max(width, rows.wide[j, 1, place])
    return width


@jit
def widen(theta: Array, rows: ScaledRows) -> tuple[Array, Array]:
    """The mixture with its fine columns widened, and the (K, D) steps of its coarse ones."""
    steps = rows.steps
    d = len(steps)
    coarse = np.zeros((len(theta), d))
    if not steps.any():
        return theta, coarse
    widened = theta.copy()
    for k in range(len(theta)):
        cov = covariance(theta[k])
        for j in range(d):
            is_uneven = len(rows.wide) > 0 and rows.wide[j, 1, 0] > 0
            if is_uneven or steps[j] ** 2 * precision(theta[k], j, j) > _FINE**2:
                coarse[k, j] = steps[j]
            else:
                cov[j, j] += steps[j] ** 2 / 12
        set_covariance(widened[k], cov, np.zeros(d))
    return widened, coarse


@jit
def unround_moments(moments: Array, part: Array, steps: Array, coarse: Array) -> None:
    """Turn moments under a widened component into the expected moments of the unrounded values.

    With added variances H and widened precision P, the unrounded offset from the mean has mean A
    times the rounded one and covariance AH, where A = I − HP.
    """
    d = len(steps)
    gain = np.zeros((d, d))
    half = np.zeros((d, d + 1))
    for i in range(d):
        for j in range(d):
            gain[i, j] = (i == j) - (steps[i] - coarse[i]) ** 2 / 12 * precision(part, i, j)
            for c in range(d + 1):
                half[i, c] += gain[i, j] * moments[max(j, c), min(j, c)]
    for i in range(d):
        moments[d, i] = half[i, d]
        for j in range(i + 1):
            moments[i, j] = moments[d, d] * gain[i, j] * (steps[j] - coarse[j]) ** 2 / 12
            for c in range(d):
                moments[i, j] += half[i, c] * gain[j, c]


@jit(inline=True)
def _standard_interval(centre: float, width: float) -> tuple[float, float, float]:
    """A standard normal's log probability of an interval, and its mean and variance there."""
    low = abs(centre) - width / 2
    high = abs(centre) + width / 2
    if width * max(high, 1.0) < 1e-3:
        return math.log(width) - centre**2 / 2 - HALF_LOG_2PI, centre, width**2 / 12
    if low > _FAR:
        log_mass = math.log(-math.expm1(-abs(centre) * width) / (low + 1 / low)) - low**2 / 2
        depth = min(1 / low, width / 2)
        return log_mass - HALF_LOG_2PI, math.copysign(low + depth, centre), depth**2
    mass = (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2
    at_low = math.exp(-(low**2) / 2 - HALF_LOG_2PI) / mass
    at_high = math.exp(-(high**2) / 2 - HALF_LOG_2PI) / mass
    mean = at_low - at_high
    variance = 1 + low * at_low - high * at_high - mean**2
    return math.log(mass), math.copysign(mean, centre), min(max(variance, 0.0), width**2 / 12)


@jit
def _condition(
    columns: Array, row: int, part: Array, coarse: Array, wide: Array, hidden: Hidden
) -> tuple[int, float]:
    """Fill ``hidden``. Return the number of hidden cells, and the row's log density over |R|."""
    index, mean, cov, root, basis = hidden
    d = len(columns)
    m = 0
    for r in range(d):
        basis[d, r] = 0.0
    for j in range(d):
        if coarse[j] > 0 or math.isnan(columns[j, row]):
            index[m] = j
            for r in range(d):
                basis[m, r] = part[r, j]
            m += 1
        else:
            for r in range(j, d):
                basis[d, r] += part[r, j] * (columns[j, row] - part[d, j])

    # Gram-Schmidt takes the hidden columns of R out of the whitened row, which is basis[d].
    logp = (m - d) * HALF_LOG_2PI
    for a in range(m):
        for b in range(a, m + 1):
            other = b if b < m else d
            total = 0.0
            for r in range(d):
                total += basis[a, r] * basis[other, r]
            root[b, a] = math.sqrt(total) if b == a else total / root[a, a]
            for r in range(d if b > a else 0):
                basis[other, r] -= root[b, a] / root[a, a] * basis[a, r]
        logp -= math.log(root[a, a])
    for r in range(d):
        logp -= basis[d, r] ** 2 / 2
    invert(root, m)
    for a in range(m):
        mean[a] = 0.0
        for c in range(a, m):
            mean[a] -= root[c, a] * root[m, c]
        for b in range(a + 1):
            total = 0.0
            for c in range(a, m):
                total += root[c, a] * root[c, b]
            cov[a, b] = cov[b, a] = total

    for a in range(m):
        j = index[a]
        if math.isnan(columns[j, row]):
            continue
        sd = math.sqrt(max(cov[a, a], 1e-280))
        centre = (columns[j, row] - part[d, j] - mean[a]) / sd
        width = cell_width(wide, j, columns[j, row], coarse[j]) if len(wide) else coarse[j]
        log_mass, shift, variance = _standard_interval(centre, width / sd)
        logp += log_mass - math.log(width)
        for b in range(m):
            basis[0, b] = cov[a, b] / sd
        for b in range(m):
            mean[b] += basis[0, b] * shift
            for c in range(m):
                cov[b, c] -= basis[0, b] * basis[0, c] * (1 - variance)
    return m, logp


@jit(inline=True)
def _has_gap(columns: Array, row: int) -> bool:
    total = 0.0
    for j in range(len(columns)):
        total += columns[j, row]
    return math.isnan(total)


@jit
def hidden_terms(rows: ScaledRows, start: int, part: Array, coarse: Array, terms: Array) -> None:
    """Overwrite log(w N(x)) for those rows from ``start`` on that have hidden cells."""
    columns, wide = rows.columns, rows.wide
    hidden = _workspace(len(columns))
    constant = part[-1, -1] + log_det_root(part)
    in_every_row = coarse.any()
    for i in range(len(terms)):
        if in_every_row or _has_gap(columns, start + i):
            terms[i] = constant + _condition(columns, start + i, part, coarse, wide, hidden)[1]


@jit
def expect_hidden(
    rows: ScaledRows,
    start: int,
    part: Array,
    coarse: Array,
    shares: Array,
    offsets: Array,
    moments: Array,
) -> None:
    """Put the hidden cells' means in ``offsets``, and add their covariances to ``moments``."""
    columns, wide = rows.columns, rows.wide
    hidden = _workspace(len(columns))
    in_every_row = coarse.any()
    for i in range(len(shares)):
        if shares[i] == 0:
            for j in range(len(columns)):
                offsets[j, i] = 0.0
        elif in_every_row or _has_gap(columns, start + i):
            for a in range(_condition(columns, start + i, part, coarse, wide, hidden)[0]):
                offsets[hidden.columns[a], i] = hidden.mean[a]
                for b in range(a + 1):
                    moments[hidden.columns[a], hidden.columns[b]] += shares[i] * hidden.cov[a, b]


@jit
def draw_missing(
    values: Array, start: int, part: Array, shares: Array, rng: np.random.Generator
) -> None:
    """Fill the missing cells of the rows that belong to this component."""
    d = len(values)
    hidden = _workspace(d)
    none_coarse, wide = np.zeros(d), np.empty((0, 2, 0))
    for i in range(len(shares)):
        if shares[i] > 0 and _has_gap(values, start + i):
            m = _condition(values, start + i, part, none_coarse, wide, hidden)[0]
            for a in range(m):
                normal = rng.standard_normal()
                for b in range(a + 1):
                    hidden.mean[b] += hidden.root[a, b] * normal
            for a in range(m):
                values[hidden.columns[a], start + i] = part[d, hidden.columns[a]] + hidden.mean[a]


@jit
def expected_cells(rows: ScaledRows, thetas: Array, shares: Array) -> Array:
    """The (D, N) means of the missing cells, over S mixtures with (S, K, N) memberships."""
    columns, wide = rows.columns, rows.wide
    d, n = columns.shape
    hidden = _workspace(d)
    means = np.zeros((d, n))
    for s in range(len(thetas)):
        widened, coarse = widen(thetas[s], rows)
        for k, part in enumerate(widened):
            for i in range(n):
                for a in range(_condition(columns, i, part, coarse[k], wide, hidden)[0]):
                    j = hidden.columns[a]
                    means[j, i] += shares[s, k, i] * (part[d, j] + hidden.mean[a]) / len(thetas)
    return means
