"""Numerical derivatives whose step needs no knowledge of the function's scale."""

from collections.abc import Callable

import numpy as np

from .special import EPS, quiet


@quiet
def jacobian(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """The ``(N, D, D)`` derivatives of a map of ``(N, D)`` points, to about ten digits.

    >>> jacobian(np.log, np.array([[1e-9]]))
    array([[[1.e+09]]])
    """
    return np.stack([_slopes(function, points, unit) for unit in np.eye(points.shape[1])], axis=-1)


def _slopes(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Extrapolated central differences, with steps that grow until the error does too."""
    along = points @ unit
    step = np.spacing(np.where(along == 0, 1e-20, np.abs(along)))[:, None] * 64
    best, least = np.zeros(points.shape), np.full(len(points), np.inf)
    active, plain, extrapolated = np.arange(len(points)), best + np.nan, best + np.nan
    for _ in range(100):
        above, below = (function(points[active] + sign * step * unit) for sign in (1, -1))
        wide = (above - below) / (2 * step)
        slope = plain + (plain - wide) / 15
        error = np.abs(slope - extrapolated) + 4 * EPS * np.abs(above) / step
        error = error.max(axis=-1) / np.abs(slope).max(axis=-1)
        better = error < least[active]
        best[active[better]], least[active[better]] = extrapolated[better], error[better]
        passed = (least[active] < 1e-3) & ~(error < 100 * least[active])
        going = ~passed & (least[active] > 1e-12) & np.isfinite(wide).all(axis=-1)
        if not going.any():
            break
        active, step, plain, extrapolated = (
            active[going],
            4 * step[going],
            wide[going],
            slope[going],
        )
    return best
