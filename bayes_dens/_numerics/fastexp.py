"""``exp``, ``log`` and their kin as plain arithmetic, so that compiled loops are vectorised."""

import math

import numpy as np

from .jit import jit

_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding this leaves a number's nearest integer, plus the exponent bias, in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@jit(inline=True)
def exp(x: float) -> float:
    """``e**x`` to 1e-15 relative for ``x <= 709``. Below -708, and at -inf, it is 0."""
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600)
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return 0.0 if x < -708.0 else series * power


@jit(inline=True)
def log(x: float) -> float:
    """``ln x`` to 1e-15 relative, for finite ``x >= 2.3e-308`` only."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low = (1 / 3 + s2 * (1 / 5)) + s4 * (1 / 7 + s2 * (1 / 9))
    high = (1 / 11 + s2 * (1 / 13)) + s4 * (1 / 15 + s2 * (1 / 17)) + s8 * (1 / 19)
    exponent = np.float64(np.int32(k))
    return exponent * _LN2_HIGH + (2.0 * (s + s * s2 * (low + s8 * high)) + exponent * _LN2_LOW)


@jit(inline=True)
def any_exp(x: float) -> float:
    """`exp` of any number."""
    return np.inf if x > 709.0 else exp(x)


@jit(inline=True)
def any_log(x: float) -> float:
    """`log` of any number. One that is not a normal float counts as 0."""
    if x < 2.3e-308:
        return -np.inf if x >= 0 else np.nan
    return log(x) if x < np.inf else x


@jit(inline=True)
def log1p(x: float) -> float:
    """``ln(1 + x)``, corrected for the rounding of the sum."""
    total = 1.0 + x
    return any_log(total) + ((x - (total - 1.0)) / total if abs(x) < 0.5 else 0.0)


@jit(inline=True)
def expm1(x: float) -> float:
    """``e**x - 1`` to 1e-12 relative."""
    return x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))) if abs(x) < 1e-3 else any_exp(x) - 1.0


@jit(inline=True)
def sigmoid(x: float) -> float:
    """The inverse logit."""
    small = exp(-abs(x))
    return (1.0 if x > 0 else small) / (1.0 + small)


@jit(inline=True)
def erfcx(x: float) -> float:
    """``exp(x²) erfc(x)`` to 1e-12 relative; past 25 by its asymptotic series (DLMF 7.12.1)."""
    if x < 25.0:
        return any_exp(x * x) * math.erfc(x)
    t = 0.5 / (x * x)
    return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / (x * math.sqrt(math.pi))


@jit(inline=True)
def rough_digamma(x: float) -> float:
    """To 2e-5 for ``x > 0``: three steps of the recurrence, then the series (DLMF 5.11.2)."""
    t = 1 / (x + 3)
    series = any_log(x + 3) - t * (1 / 2 + t * (1 / 12 - t * t / 120))
    return series - 1 / x - 1 / (x + 1) - 1 / (x + 2)
