"""Passes over the data of a Gaussian mixture, in blocks that stay in the processor's cache."""

import numpy as np

from ..._numerics.fastexp import exp, log
from ..._numerics.jit import jit
from ..._types import Array
from .cells import draw_missing, expect_hidden, hidden_terms, unround_moments, widen
from .layout import HALF_LOG_2PI, ScaledRows, log_det_root, log_outlier_weight, outlier_weight

#: Rows at a time: 2 kB for each column and component, so that a block fits the first-level cache.
BLOCK = 256
_LOWEST = -1.7e308


@jit
def _centre(columns: Array, start: int, m: int, part: Array, work: Array) -> None:
    d = len(columns)
    for j in range(d):
        x = columns[j, start : start + m]
        mu = part[d, j]
        for i in range(m):
            work[j, i] = x[i] - mu


@jit
def _log_term(part: Array, diagonal: bool, m: int, work: Array, out: Array) -> None:
    """log(w N(x)) of one component, from the centred block in ``work``."""
    d = len(part) - 1
    constant = part[d, d] - d * HALF_LOG_2PI + log_det_root(part)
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


@jit(inline=True)
def _block_terms(
    rows: ScaledRows,
    start: int,
    k: int,
    theta: Array,
    coarse: Array,
    diagonal: bool,
    work: Array,
    out: Array,
) -> None:
    """log(w N(x)) of widened component k, for the block of rows that begins at ``start``.

    The background comes after the last component. A row's label rules out the other components.
    """
    m = min(BLOCK, rows.columns.shape[1] - start)
    if k == len(theta):
        log_weight = log_outlier_weight(theta)
        for i in range(m):
            out[i] = log_weight + rows.background[start + i]
        return
    part = theta[k]
    _centre(rows.columns, start, m, part, work)
    _log_term(part, diagonal, m, work, out)
    if rows.has_gaps or coarse[k].any():
        hidden_terms(rows, start, part, coarse[k], out[:m])
    for i in range(m if len(rows.labels) else 0):
        if 0 <= rows.labels[start + i] != k:
            out[i] = -np.inf


@jit(inline=True)
def _term_count(rows: ScaledRows, theta: Array) -> int:
    """The number of components, the background included."""
    return len(theta) + (len(rows.background) > 0)


@jit
def _exponentiate(shares: Array, m: int, total: Array, top: Array) -> None:
    """Turn log terms into shares of ``total``, relative to the largest, whose log is ``top``."""
    for i in range(m):
        top[i] = _LOWEST
        total[i] = 0.0
    for k in range(len(shares)):
        for i in range(m):
            top[i] = max(top[i], shares[k, i])
    for k in range(len(shares)):
        for i in range(m):
            shares[k, i] = exp(shares[k, i] - top[i])
        for i in range(m):
            total[i] += shares[k, i]


@jit(inline=True)
def _log_total(total: float, top: float) -> float:
    return top + log(total) if total > 0 else -np.inf


@jit
def _draw_allocations(shares: Array, m: int, total: Array, counter: int) -> None:
    """Give each point wholly to one component, drawn by SplitMix64 (Steele et al. 2014)."""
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
def _add_moments(r: Array, diagonal: bool, m: int, work: Array, out: Array) -> None:
    d = len(out) - 1
    y = work[d]
    for j in range(d):
        count = first = second = 0.0
        for i in range(m):
            x = work[j, i]
            rx = r[i] * x
            count += r[i]
            first += rx
            second += rx * x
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


@jit(reorder=True)
def _weigh(shares: Array, m: int, total: Array, top: Array, counts: Array) -> float:
    """Scale each row's shares to sum to its count, and return the block's log likelihood."""
    result = 0.0
    for i in range(m):
        result += counts[i] * _log_total(total[i], top[i])
        total[i] = counts[i] / total[i]
    for k in range(len(shares)):
        for i in range(m):
            shares[k, i] *= total[i]
    return result


@jit
def expect(rows: ScaledRows, theta: Array, diagonal: bool) -> tuple[float, Array]:
    """The log likelihood, and the expected moments of the exact and complete values."""
    d, n = rows.columns.shape
    widened, coarse = widen(theta, rows)
    moments = np.zeros((_term_count(rows, theta), d + 1, d + 1))
    work = np.empty((d + 1, BLOCK))
    shares = np.empty((len(moments), BLOCK))
    total, top, ones = np.empty(BLOCK), np.empty(BLOCK), np.ones(BLOCK)
    result = 0.0
    for start in range(0, n, BLOCK):
        m = min(BLOCK, n - start)
        for k in range(len(shares)):
            _block_terms(rows, start, k, widened, coarse, diagonal, work, shares[k])
        _exponentiate(shares, m, total, top)
        result += _weigh(shares, m, total, top, rows.counts[start:] if len(rows.counts) else ones)
        for k in range(len(theta)):
            _centre(rows.columns, start, m, widened[k], work)
            if rows.has_gaps or coarse[k].any():
                own = shares[k, :m]
                expect_hidden(rows, start, widened[k], coarse[k], own, work, moments[k])
            _add_moments(shares[k], diagonal, m, work, moments[k])
        for i in range(m if len(rows.background) else 0):
            moments[-1, d, d] += shares[-1, i]
    for k in range(len(theta) if rows.steps.any() else 0):
        unround_moments(moments[k], widened[k], rows.steps, coarse[k])
    return result, moments


@jit
def assign(
    rows: ScaledRows, theta: Array, diagonal: bool, allocations: Array, rng: np.random.Generator
) -> Array:
    """Draw each exact row's component and then its missing cells, and return the moments.

    The components are written to ``allocations``, unless that is empty; K stands for an outlier.
    """
    d, n = rows.columns.shape
    counter = np.int64(rng.random() * 2.0**53) << 9
    moments = np.zeros((_term_count(rows, theta), d + 1, d + 1))
    work = np.empty((d + 1, BLOCK))
    shares = np.empty((len(moments), BLOCK))
    total, top = np.empty(BLOCK), np.empty(BLOCK)
    none_coarse = np.zeros((len(theta), d))
    for start in range(0, n, BLOCK):
        m = min(BLOCK, n - start)
        for k in range(len(shares)):
            _block_terms(rows, start, k, theta, none_coarse, diagonal, work, shares[k])
        _exponentiate(shares, m, total, top)
        _draw_allocations(shares, m, total, counter + start)
        for k in range(len(theta) if rows.has_gaps else 0):
            draw_missing(rows.columns, start, theta[k], shares[k, :m], rng)
        for i in range(m if len(rows.background) else 0):
            moments[-1, d, d] += shares[-1, i]
            for j in range(d if rows.has_gaps else 0):
                if np.isnan(rows.columns[j, start + i]):  # an outlier's gap: any number will do
                    rows.columns[j, start + i] = 0.0
        in_block = allocations[start : start + m]
        for k in range(len(shares)):
            for i in range(len(in_block)):
                in_block[i] = k if shares[k, i] > 0 else in_block[i]
        for k in range(len(theta)):
            _centre(rows.columns, start, m, theta[k], work)
            _add_moments(shares[k], diagonal, m, work, moments[k])
    return moments


@jit
def log_densities(rows: ScaledRows, thetas: Array, diagonal: bool) -> Array:
    """The log density of every row under each of S mixtures, as (S, N).

    The sum over components is a running one, so that any number of them stays in the cache.
    """
    d, n = rows.columns.shape
    out = np.empty((len(thetas), n))
    work = np.empty((d + 1, BLOCK))
    term, total = np.empty(BLOCK), np.empty(BLOCK)
    for s in range(len(thetas)):
        widened, coarse = widen(thetas[s], rows)
        for start in range(0, n, BLOCK):
            top = out[s, start : start + BLOCK]
            for k in range(_term_count(rows, widened)):
                _block_terms(rows, start, k, widened, coarse, diagonal, work, term)
                if k == 0:  # the first term needs no exponential
                    for i in range(len(top)):
                        top[i] = max(term[i], _LOWEST)
                        total[i] = 1.0 if term[i] > _LOWEST else 0.0
                    continue
                for i in range(len(top)):
                    new, old, so_far = term[i], top[i], total[i]
                    ratio = exp(-abs(new - old))
                    total[i] = so_far * ratio + 1.0 if new > old else so_far + ratio
                    top[i] = max(new, old)
            for i in range(len(top)):
                top[i] = _log_total(total[i], top[i])
    return out


def log_terms(rows: ScaledRows, thetas: Array, diagonal: bool) -> Array:
    """log(wₖ Nₖ(x)) under each of S mixtures, as (S, K, N), and then any background's term."""
    alone = thetas.reshape(-1, 1, *thetas.shape[2:])
    logs = log_densities(rows.plain, alone, diagonal)
    logs = logs.reshape(*thetas.shape[:2], rows.columns.shape[1])
    return _with_labels_and_background(rows, logs, outlier_weight(thetas))


def _with_labels_and_background(rows: ScaledRows, logs: Array, weight: Array) -> Array:
    """(..., K, N) log terms less those that labels rule out, and a background of this weight."""
    if len(rows.labels):
        others = rows.labels != np.arange(logs.shape[-2])[:, None]
        logs[..., others & (rows.labels >= 0)] = -np.inf
    if not len(rows.background):
        return logs
    return np.concatenate([logs, np.log(weight)[..., None, None] + rows.background], axis=-2)


def memberships(rows: ScaledRows, thetas: Array, diagonal: bool) -> Array:
    """Each row's chance of coming from each component under each of S mixtures, as (S, K, N)."""
    terms = log_terms(rows, thetas, diagonal)
    terms -= terms.max(axis=1, keepdims=True)
    shares = np.exp(terms, out=terms)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares)


def mean_log_terms(rows: ScaledRows, thetas: Array, diagonal: bool) -> Array:
    """The log of the mean over S mixtures of each of `log_terms`.

    The S draws of one component are themselves a mixture.
    """
    by_component = thetas.swapaxes(0, 1).copy()
    by_component[..., -1, -1] -= np.log(len(thetas))
    logs = log_densities(rows.plain, by_component, diagonal)
    weight = outlier_weight(thetas).mean() if len(rows.background) else 0.0
    return _with_labels_and_background(rows, logs, np.asarray(weight))


@jit
def gradient(theta: Array, moments: Array) -> Array:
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
