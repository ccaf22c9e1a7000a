"""Adaptive integration of many positive functions at once, and interpolation of a costly one."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .types import Array

_NODES, _WEIGHTS = legendre.leggauss(16)
#: The two highest Legendre coefficients. The rule's own error is about their square.
_ROUGHNESS = legendre.legvander(_NODES, 15)[:, -2:] * _WEIGHTS[:, None] * 15
_KNOTS = chebyshev.chebpts1(12)
_TO_SERIES = np.linalg.pinv(chebyshev.chebvander(_KNOTS, 11))
_RUN = 128


def integrate(function: Callable[[Array, Array], Array], edges: Array) -> Array:
    """For each row of sorted ``edges``, the integral from its first to its last.

    ``function(u, which)`` gets a row of points for each problem in ``which``. Panels are halved
    until Gauss's rule resolves them, so the edges need only bracket each narrow feature.

    >>> integrate(lambda u, which: np.exp(-u), np.array([[0.0, 1.0, 50.0]]))
    array([1.])
    """
    count = len(edges)
    which, panel = np.nonzero(edges[:, 1:] > edges[:, :-1])
    half = (edges[which, panel + 1] - edges[which, panel]) / 2
    middle = edges[which, panel] + half
    total = np.zeros(count)
    for remaining in range(40, -1, -1):
        values = function(middle[:, None] + half[:, None] * _NODES, which) * half[:, None]
        areas = values @ _WEIGHTS
        error = np.abs(values @ _ROUGHNESS).sum(axis=-1)
        estimate = total + np.bincount(which, areas, count)
        rough = (error > 1e-7 * estimate[which] + 1e-300) & (remaining > 0)
        rough &= np.bincount(which, minlength=count)[which] < 64  # more is rounding noise
        total += np.bincount(which[~rough], areas[~rough], count)
        if not rough.any():
            break
        which = which[rough]
        middle = middle[rough]
        half = half[rough] / 2
        which = np.tile(which, 2)
        middle = np.r_[middle - half, middle + half]
        half = np.tile(half, 2)
    return total


def interpolated(function: Callable[[Array], Array], x: Array) -> Array:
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
