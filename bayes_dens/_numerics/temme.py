"""Temme's uniform expansion of the incomplete beta function, for large shapes (DLMF 8.18).

Let ``u`` be the distance of ``x`` from ``a / (a + b)`` in standard deviations, and ``r`` the signed
root of twice the deviance. The density of ``r`` is proportional to ``φ(r) r / u``, and ``r / u`` is
a power series in ``w r``, where ``w² = 1 / a + 1 / b``. Integrating it by parts gives the CDF.
"""

import functools

import numpy as np
from scipy import special

from .special import quiet
from .types import Array, Numbers

#: The expansion is good to 1e-12 where both shapes reach this, and ``|w r|`` is below `_REACH`.
SMALLEST_SHAPE = 30
_REACH = 1.0
_TERMS = 20
#: No float holds a tail beyond this ``u``.
_EDGE = 60.0


@functools.cache
def _ratio_series() -> Array:
    """``[j, k]`` is the coefficient of ``skew^j (w r)^k`` in ``r / u``.

    The skew is ``(b - a) / (a + b)``.
    With ``U = w u`` and ``R = w r``, ``U dU/dR = R (1 + skew U - (1 - skew²) U² / 4)``.
    """

    def times(first: Array, second: Array) -> Array:
        return np.convolve(first, second)[:_TERMS]

    # Each row is a polynomial in the skew: the coefficient of R^k in U, U² and R / U.
    u, square, ratio = np.zeros((3, _TERMS + 2, _TERMS))
    u[1, 0] = square[2, 0] = ratio[0, 0] = 1
    for k in range(1, _TERMS):
        bend = times(u[k], np.array([0, 1])) - times(square[k], np.array([0.25, 0, -0.25]))
        square[k + 2] = 2 * bend / (k + 2)
        u[k + 1] = (square[k + 2] - sum(times(u[i], u[k + 2 - i]) for i in range(2, k + 1))) / 2
        ratio[k] = -sum(times(u[i + 1], ratio[k - i]) for i in range(1, k + 1))
    return ratio[:_TERMS].T


@quiet
def temme(a: Numbers, b: Numbers, x: Numbers, y: Numbers, upper: Array | np.bool | bool) -> Array:
    """The mass below ``x = 1 - y``, or above it; NaN where the expansion does not hold."""
    w = np.sqrt(1 / a + 1 / b)
    share = b / (a + b)
    skew = np.asarray((b - a) / (a + b))
    powers = np.vander(skew.ravel(), _TERMS, increasing=True)
    ratio = (powers @ _ratio_series()).T.reshape(_TERMS, *skew.shape)
    # The CDF is Φ(r) - w φ(r) Q(w r) / total, where total + R Q - w² Q' is the ratio.
    series = ratio[1:].copy()
    for k in range(_TERMS - 4, -1, -1):
        series[k] += (k + 2) * w * w * series[k + 2]
    total = 1 + w * w * series[1]

    gap = np.clip((b * x - a * y) * w, -_EDGE, _EDGE) * w
    deviance = a * _excess(gap * share) + b * _excess(gap * (-a / (a + b)))
    root = np.copysign(np.sqrt(2 * deviance), gap)
    scaled = w * root
    correction = series[-1] * scaled
    for term in series[-2:0:-1]:
        correction += term
        correction *= scaled
    correction += series[0]
    correction *= np.exp(-deviance) * (w / total / np.sqrt(2 * np.pi))
    sign = np.where(upper, -1.0, 1.0)
    mass = np.maximum(special.ndtr(sign * root) - sign * correction, 0)
    holds = (np.abs(scaled) < _REACH) & ((np.abs(gap) < _EDGE * w) | (deviance > 750))
    return np.where(holds & (np.minimum(a, b) >= SMALLEST_SHAPE), mass, np.nan)


def _excess(t: Array) -> Array:
    """``t - log(1 + t)``. Near 0, where that cancels, it is a series."""
    excess = np.asarray(t - np.log1p(t))
    near = np.abs(t) < 1e-3
    s = np.asarray(t)[near]
    excess[near] = s * s * (1 / 2 + s * (-1 / 3 + s * (1 / 4 + s * (-1 / 5 + s / 6))))
    return excess
