"""Passes over the data of a Gaussian mixture, in blocks that stay in the processor's cache.

``columns`` is the data transposed, a C-ordered (D, N) array. A mixture ``theta`` and the
``moments`` of the data are each one (K, D + 1, D + 1) array:

=============  ==========================================  ==================================
               ``theta[k]``                                ``moments[k]``
=============  ==========================================  ==================================
``[:D, :D]``   lower triangular R, with precision RᵀR      Σ r (x − μ)(x − μ)ᵀ, lower half
``[D, :D]``    the mean μ                                  Σ r (x − μ)
``[D, D]``     the log weight                              Σ r
=============  ==========================================  ==================================

where r is each point's share in component k. Moments about μ do not cancel.
"""

import math

import numpy as np

from .fastexp import exp, log
from .jit import jit

BLOCK = 256
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_LOWEST = -1.7e308


def pack(log_weights: np.ndarray, mu: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Mixtures ``theta`` from their parts, with any leading axes."""
    d = mu.shape[-1]
    theta = np.zeros((*mu.shape[:-1], d + 1, d + 1))
    theta[..., :d, :d], theta[..., d, :d], theta[..., d, d] = root, mu, log_weights
    return theta


def unpack(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Views of the scalar, vector and matrix parts of mixtures or of moments."""
    return theta[..., -1, -1], theta[..., -1, :-1], theta[..., :-1, :-1]


def pass_cost(n: int, k: int, d: int) -> float:
    """Rough nanoseconds for one pass over ``n`` points and one update of the parameters."""
    return 1000 + k * (n * (1.0 + 0.3 * d + 0.1 * d * d) + 100 * d + d**3)


@jit
def _centre(columns: np.ndarray, start: int, m: int, part: np.ndarray, work: np.ndarray) -> None:
    d = len(columns)
    for j in range(d):
        x, mu = columns[j, start : start + m], part[d, j]
        for i in range(m):
            work[j, i] = x[i] - mu


@jit
def _log_term(part: np.ndarray, diagonal: bool, m: int, work: np.ndarray, out: np.ndarray) -> None:
    """log(w N(x)) of one component, from the centred block in ``work``."""
    d = len(part) - 1
    constant = part[d, d] - d * _HALF_LOG_2PI
    for j in range(d):
        constant += math.log(part[j, j])
    r = part[0, 0]
    for i in range(m):
        out[i] = constant - 0.5 * (r * work[0, i]) ** 2
    y = work[d]
    for j in range(1, d):
        r = part[j, j]
        if diagonal:
            for i in range(m):
                out[i] -= 0.5 * (r * work[j, i]) ** 2
            continue
        for i in range(m):
            y[i] = r * work[j, i]
        # Four columns at a time: the loops are bound by stores, not by arithmetic.
        for c in range(0, j - 3, 4):
            x0, x1, x2, x3 = work[c], work[c + 1], work[c + 2], work[c + 3]
            r0, r1, r2, r3 = part[j, c], part[j, c + 1], part[j, c + 2], part[j, c + 3]
            for i in range(m):
                y[i] += r0 * x0[i] + r1 * x1[i] + r2 * x2[i] + r3 * x3[i]
        for c in range(j - j % 4, j):
            x0, r0 = work[c], part[j, c]
            for i in range(m):
                y[i] += r0 * x0[i]
        for i in range(m):
            out[i] -= 0.5 * y[i] ** 2


@jit(reorder=True)
def _normalise(shares: np.ndarray, m: int, total: np.ndarray, logp: np.ndarray) -> float:
    """Turn log terms into shares of ``total``; write each point's log density, return the sum."""
    for i in range(m):
        logp[i], total[i] = _LOWEST, 0.0
    for k in range(len(shares)):
        for i in range(m):
            logp[i] = max(logp[i], shares[k, i])
    for k in range(len(shares)):
        for i in range(m):
            shares[k, i] = exp(shares[k, i] - logp[i])
            total[i] += shares[k, i]
    result = 0.0
    for i in range(m):
        logp[i] += log(total[i]) if total[i] > 0 else -np.inf
        result += logp[i]
    return result


@jit
def _assign(shares: np.ndarray, m: int, total: np.ndarray, counter: int) -> None:
    """Give each point wholly to one component, drawn by the SplitMix64 generator."""
    for i in range(m):
        z = np.uint64(counter + i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits = (z ^ (z >> np.uint64(31))) >> np.uint64(12) | np.uint64(0x3FF0000000000000)
        total[i] *= np.uint64(bits).view(np.float64) - 1.0
    last = len(shares) - 1
    for k in range(last):
        for i in range(m):
            before = total[i]
            total[i] = before - shares[k, i]
            shares[k, i] = 1.0 if (before >= 0) & (total[i] < 0) else 0.0
    for i in range(m):
        shares[last, i] = 1.0 if total[i] >= 0 else 0.0


@jit(reorder=True)
def _add_moments(r: np.ndarray, diagonal: bool, m: int, work: np.ndarray, out: np.ndarray) -> None:
    d = len(out) - 1
    y = work[d]
    for j in range(d):
        count = first = second = 0.0
        for i in range(m):
            x = work[j, i]
            rx = r[i] * x
            count, first, second = count + r[i], first + rx, second + rx * x
            y[i] = rx
        out[d, j] += first
        out[j, j] += second
        if j == 0:
            out[d, d] += count
        if diagonal:
            continue
        for c in range(0, j - 3, 4):
            x0, x1, x2, x3 = work[c], work[c + 1], work[c + 2], work[c + 3]
            s0 = s1 = s2 = s3 = 0.0
            for i in range(m):
                s0, s1 = s0 + y[i] * x0[i], s1 + y[i] * x1[i]
                s2, s3 = s2 + y[i] * x2[i], s3 + y[i] * x3[i]
            out[j, c] += s0
            out[j, c + 1] += s1
            out[j, c + 2] += s2
            out[j, c + 3] += s3
        for c in range(j - j % 4, j):
            x0, s0 = work[c], 0.0
            for i in range(m):
                s0 += y[i] * x0[i]
            out[j, c] += s0


@jit
def sweep(
    columns: np.ndarray, theta: np.ndarray, diagonal: bool, seed: int, scale: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log likelihood and the moments.

    With ``seed`` 0 the shares are the responsibilities, times ``scale`` unless that is empty.
    Any other seed draws each point's component from them.
    """
    d, n = columns.shape
    moments = np.zeros(theta.shape)
    work, shares = np.empty((d + 1, BLOCK)), np.empty((len(theta), BLOCK))
    total, logp = np.empty(BLOCK), np.empty(BLOCK)
    result = 0.0
    for start in range(0, n, BLOCK):
        m = min(BLOCK, n - start)
        for k in range(len(theta)):
            _centre(columns, start, m, theta[k], work)
            _log_term(theta[k], diagonal, m, work, shares[k])
        result += _normalise(shares, m, total, logp)
        if seed:
            _assign(shares, m, total, seed + start)
        else:
            factor = scale[start : start + m]
            for i in range(m):
                total[i] = 1.0 / total[i]
            for i in range(len(factor)):
                total[i] *= factor[i]
            for k in range(len(theta)):
                for i in range(m):
                    shares[k, i] *= total[i]
        for k in range(len(theta)):
            _centre(columns, start, m, theta[k], work)
            _add_moments(shares[k], diagonal, m, work, moments[k])
    return result, moments


@jit
def log_densities(columns: np.ndarray, thetas: np.ndarray, diagonal: bool) -> np.ndarray:
    """The log density of every point under each of S mixtures, as (S, N)."""
    d, n = columns.shape
    out = np.empty((len(thetas), n))
    work, shares = np.empty((d + 1, BLOCK)), np.empty((thetas.shape[1], BLOCK))
    for start in range(0, n, BLOCK):
        m = min(BLOCK, n - start)
        for s in range(len(thetas)):
            for k in range(len(shares)):
                _centre(columns, start, m, thetas[s, k], work)
                _log_term(thetas[s, k], diagonal, m, work, shares[k])
            _normalise(shares, m, work[d], out[s, start : start + m])
    return out


@jit
def mean_log_terms(columns: np.ndarray, thetas: np.ndarray, diagonal: bool) -> np.ndarray:
    """The log of the mean over S mixtures of wₖ Nₖ(x), as (K, N)."""
    d, n = columns.shape
    out = np.empty((thetas.shape[1], n))
    work, term = np.empty((d + 1, BLOCK)), np.empty(BLOCK)
    top, total = np.empty(BLOCK), np.empty(BLOCK)
    for start in range(0, n, BLOCK):
        m = min(BLOCK, n - start)
        for k in range(len(out)):
            for i in range(m):
                top[i], total[i] = _LOWEST, 0.0
            for s in range(len(thetas)):
                _centre(columns, start, m, thetas[s, k], work)
                _log_term(thetas[s, k], diagonal, m, work, term)
                for i in range(m):
                    new, old, so_far = term[i], top[i], total[i]
                    ratio = exp(-abs(new - old))
                    total[i] = so_far * ratio + 1.0 if new > old else so_far + ratio
                    top[i] = max(new, old)
            for i in range(m):
                out[k, start + i] = top[i] + math.log(total[i] / len(thetas))
    return out


@jit
def gradient(theta: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The log likelihood's gradient in every entry of ``theta``, from the moments about it."""
    d = theta.shape[1] - 1
    out = np.zeros(theta.shape)
    for k in range(len(theta)):
        out[k, d, d] = moments[k, d, d]
        for i in range(d):
            whitened = 0.0
            for j in range(i + 1):
                whitened += theta[k, i, j] * moments[k, d, j]
            for j in range(i + 1):
                out[k, d, j] += theta[k, i, j] * whitened
                for c in range(i + 1):
                    out[k, i, j] -= theta[k, i, c] * moments[k, max(c, j), min(c, j)]
            out[k, i, i] += moments[k, d, d] / theta[k, i, i]
    return out
