"""The arrays that the kernels share, and small matrix operations on them.

A mixture ``theta`` and the ``moments`` of the data are each one (K, D + 1, D + 1) array, of which
``theta[k]`` is called a ``part``:

               ``theta[k]``                                ``moments[k]``
``[:D, :D]``   lower triangular R, with precision RᵀR      Σ r (x − μ)(x − μ)ᵀ, lower half
``[D, :D]``    the mean μ                                  Σ r (x − μ)
``[D, D]``     the log weight                              Σ r

where r is the responsibility of component k for each point: its ``share`` of that point.
Moments about μ do not cancel.

If the rows have a ``background``, the weights sum to less than 1, and the rest is its weight. The
moments then have one more part, which holds only the background's Σ r.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics import triangular
from ..._numerics.jit import jit
from ..._types import Array

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
#: Stands in for a zero that would be divided by.
TINY = 1e-280
#: The numbers in a piece of work that stays in the processor's cache.
_VALUES_AT_ONCE = 2**17
#: `ScaledRows.wide` where each column has one step.
NONE_WIDE = np.empty((0, 2, 0))


class ScaledRows(NamedTuple):
    """Standardised data.

    Attributes
    ----------
    columns
        The rows transposed, as a C-ordered (D, N) array with NaN in missing cells.
    steps
        The step to which each column is rounded; 0 if it is exact.
    counts
        How often each row occurs; empty if each occurs once.
    has_gaps
        Whether any cell is missing.
    background
        Each row's log likelihood as an outlier; empty if the model has no outliers.
    labels
        Each row's component, or -1 if that is unknown; empty if none is known.
    wide
        The values that stand for more than a step, as (D, 2, M): for each column, such values in
        order and then infinities, over their widths and then zeros.
    """

    columns: Array
    steps: Array
    counts: Array
    has_gaps: bool | np.bool_
    background: Array = np.empty(0)
    labels: Array = np.empty(0, np.int64)
    wide: Array = NONE_WIDE

    @property
    def plain(self) -> "ScaledRows":
        """The same rows without a background or labels."""
        return ScaledRows(self.columns, self.steps, self.counts, self.has_gaps, wide=self.wide)


@jit(inline=True)
def exact_rows(columns: Array, counts: Array) -> ScaledRows:
    """Plain, complete rows that are not rounded."""
    steps = np.zeros(len(columns))
    labels, wide = np.empty(0, np.int64), np.empty((0, 2, 0))
    return ScaledRows(columns, steps, counts, np.bool_(False), steps[:0], labels, wide)


def pack(log_weights: Array, mu: Array, root: Array) -> Array:
    """Mixtures ``theta`` from their log weights, means and roots, with any leading axes."""
    d = mu.shape[-1]
    theta = np.zeros((*mu.shape[:-1], d + 1, d + 1))
    theta[..., :d, :d] = root
    theta[..., d, :d] = mu
    theta[..., d, d] = log_weights
    return theta


def unpack(theta: Array) -> tuple[Array, Array, Array]:
    """Views of the scalar, vector and matrix parts of mixtures or of moments."""
    return theta[..., -1, -1], theta[..., -1, :-1], theta[..., :-1, :-1]


def outlier_weight(thetas: Array) -> Array:
    """The weight that mixtures, with any leading axes, leave to the background."""
    return np.maximum(1 - np.exp(thetas[..., -1, -1]).sum(axis=-1), TINY)


@jit
def copy_into(source: Array, target: Array) -> None:
    """``target[...] = source`` for contiguous arrays, which Numba takes seconds to compile."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@jit
def invert(matrix: Array, size: int) -> None:
    """Invert the leading lower triangle of ``matrix`` in place."""
    for i in range(size):
        pivot = 1.0 / matrix[i, i]
        for j in range(i):
            total = 0.0
            for c in range(j, i):
                total += matrix[i, c] * matrix[c, j]
            matrix[i, j] = -total * pivot
        matrix[i, i] = pivot


@jit
def factor(matrix: Array, floor: Array) -> None:
    """Replace the leading lower half by its Cholesky factor, with no squared pivot below floor."""
    for i in range(len(floor)):
        for j in range(i + 1):
            total = matrix[i, j]
            for c in range(j):
                total -= matrix[i, c] * matrix[j, c]
            if j < i:
                matrix[i, j] = total / matrix[j, j]
            else:
                matrix[i, i] = math.sqrt(max(total, floor[i], 1e-15 * matrix[i, i], TINY))


@jit
def set_covariance(part: Array, cov: Array, floor: Array) -> None:
    """Give a component the covariance whose lower half is in ``cov``; see `factor`."""
    for i in range(len(floor)):
        for j in range(i + 1):
            part[i, j] = cov[i, j]
    factor(part, floor)
    invert(part, len(floor))


@jit
def covariance(part: Array) -> Array:
    """A component's covariance matrix."""
    d = len(part) - 1
    chol = part.copy()
    invert(chol, d)
    cov = np.empty((d, d))
    for i in range(d):
        for j in range(i + 1):
            total = 0.0
            for c in range(j + 1):
                total += chol[i, c] * chol[j, c]
            cov[i, j] = cov[j, i] = total
    return cov


def covariances(thetas: Array) -> Array:
    """The covariance matrices of components with any leading axes."""
    parts = thetas.reshape(-1, *thetas.shape[-2:])
    d = parts.shape[1] - 1
    out = np.empty((len(parts), d, d))
    step = 1 + _VALUES_AT_ONCE // d**2
    for start in range(0, len(parts), step):
        chol = triangular.invert(parts[start : start + step, :d, :d])
        out[start : start + step] = chol @ chol.mT
    return out.reshape(*thetas.shape[:-2], d, d)


@jit(inline=True)
def precision(part: Array, i: int, j: int) -> float:
    """One entry of a component's precision matrix."""
    total = 0.0
    for c in range(max(i, j), len(part) - 1):
        total += part[c, i] * part[c, j]
    return total


@jit
def precisions(theta: Array) -> Array:
    """The (K, D, D) precision matrices."""
    d = theta.shape[1] - 1
    out = np.empty((len(theta), d, d))
    for k in range(len(theta)):
        for i in range(d):
            for j in range(i + 1):
                out[k, i, j] = out[k, j, i] = precision(theta[k], i, j)
    return out


@jit(inline=True)
def log_det_root(part: Array) -> float:
    """Half the log determinant of a component's precision."""
    total = 0.0
    for i in range(len(part) - 1):
        total += math.log(part[i, i])
    return total


@jit
def log_total_weight(theta: Array) -> float:
    """The log of the sum of the components' weights."""
    top = -np.inf
    for k in range(len(theta)):
        top = max(top, theta[k, -1, -1])
    total = 0.0
    for k in range(len(theta)):
        total += math.exp(theta[k, -1, -1] - top)
    return top + math.log(total)


@jit
def log_outlier_weight(theta: Array) -> float:
    """The log of `outlier_weight`."""
    return math.log(max(-math.expm1(log_total_weight(theta)), TINY))


@jit
def normalise_weights(theta: Array, log_total: float = 0.0) -> None:
    """Scale the weights so that the log of their sum is ``log_total``."""
    excess = log_total_weight(theta) - log_total
    for k in range(len(theta)):
        theta[k, -1, -1] -= excess
