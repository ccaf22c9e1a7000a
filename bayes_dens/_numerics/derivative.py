"""Numerical derivatives whose step needs no knowledge of the function's scale."""

from collections.abc import Callable

import numpy as np

from .special import EPS, quiet
from .types import Array


@quiet
def jacobian(function: Callable[[Array], Array], points: Array) -> Array:
    """The ``(N, D, D)`` derivatives of a map of ``(N, D)`` points, to about ten digits.

    >>> jacobian(np.log, np.array([[1e-9]]))
    array([[[1.e+09]]])
    """
    return np.stack([_slopes(function, points, unit) for unit in np.eye(points.shape[1])], axis=-1)


def _slopes(function: Callable[[Array], Array], points: Array, unit: Array) -> Array:
    """Extrapolated central differences, with steps that grow until the error does too."""
    along = points @ unit
    step = np.spacing(np.where(along == 0, 1e-20, np.abs(along)))[:, None] * 64
    best = np.zeros(points.shape)
    least = np.full(len(points), np.inf)
    active = np.arange(len(points))
    plain = best + np.nan
    extrapolated = best + np.nan
    for _ in range(100):
        above, below = (function(points[active] + sign * step * unit) for sign in (1, -1))
        wide = (above - below) / (2 * step)
        slope = plain + (plain - wide) / 15
        error = np.abs(slope - extrapolated) + 4 * EPS * np.abs(above) / step
        error = error.max(axis=-1) / np.abs(slope).max(axis=-1)
        better = error < least[active]
        best[active[better]] = extrapolated[better]
        least[active[better]] = error[better]
        passed = (least[active] < 1e-3) & ~(error < 100 * least[active])
        going = ~passed & (least[active] > 1e-12) & np.isfinite(wide).all(axis=-1)
        if not going.any():
            break
        active = active[going]
        step = 4 * step[going]
        plain = wide[going]
        extrapolated = slope[going]
    return best
