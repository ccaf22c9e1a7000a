"""Which of several independent variables is the largest, and by how much.

All functions take plain, continuous distributions. Results are good to about 1e-10 of their size.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from .._numerics.roots import increasing_root
from .._numerics.special import quiet
from .._numerics.stieltjes import Factors, stieltjes
from .axis import Arms, Axis
from .continuous import Normal
from .positive import LogStudentT
from .univariate import Univariate

#: Arms integrated at a time, which bounds the memory.
_BLOCK = 4096
#: Quantiles are infinite past this log ratio, or past a difference of this many widths.
_LOG_RATIO, _WIDTHS = 300.0, 1e50


@quiet
def exceedance(a: Univariate, b: Univariate) -> np.ndarray:
    """``P(A > B) = ∫ F_B dF_A``, for batches that broadcast.

    >>> from bayes_dens import Gamma
    >>> float(exceedance(Gamma(219, 112), Gamma(68, 45)))
    0.97256
    """
    if isinstance(a, Normal) and isinstance(b, Normal):
        return special.ndtr((a.mu - b.mu) / np.hypot(a.sigma, b.sigma))
    if isinstance(a, LogStudentT) and isinstance(b, LogStudentT):  # heavier than any power law
        return exceedance(a._inner(), b._inner())
    shape, pair = _pair(a, b)
    return chances(pair)[:, 0].reshape(shape)


@quiet
def shortfall(a: Univariate, b: Univariate) -> np.ndarray:
    """``E max(B - A, 0) = ∫ F_A (1 - F_B) dx``, for batches that broadcast."""
    if isinstance(a, Normal) and isinstance(b, Normal):
        gap, spread = b.mu - a.mu, np.hypot(a.sigma, b.sigma)
        z = np.minimum(np.abs(gap) / spread, 40)
        beyond = 1 / np.sqrt(2 * np.pi) - z * special.erfcx(z / np.sqrt(2)) / 2
        return np.maximum(gap, 0) + spread * np.exp(-z * z / 2) * beyond
    shape, pair = _pair(a, b)
    return regrets(pair)[:, 0].reshape(shape)


@quiet
def gap_quantile(a: Univariate, b: Univariate, q: Any, ratio: bool = False) -> np.ndarray:
    """The quantile ``q`` of ``A - B``, or of ``A / B`` for positive variables."""
    if isinstance(a, Normal) and isinstance(b, Normal):
        return a.mu - b.mu + np.hypot(a.sigma, b.sigma) * special.ndtri(q)
    shape, (first, second) = _pair(a, b, np.shape(q))
    score = special.ndtri(np.broadcast_to(q, shape)).reshape(-1, 1)
    if ratio:
        centre = np.log(first.anchor) - np.log(second.anchor)
        width = np.hypot(first.width / first.anchor, second.width / second.anchor)
    else:
        centre, width = first.anchor - second.anchor, np.hypot(first.width, second.width)
    limit = np.full_like(width, _LOG_RATIO) if ratio else np.abs(centre) + _WIDTHS * width
    missed = np.zeros(len(score))

    def solve(gap: Callable[..., np.ndarray], cells: np.ndarray, bound: float) -> np.ndarray:
        def miss(s: np.ndarray, which: np.ndarray) -> np.ndarray:
            some = cells[which]
            value, other = (
                np.clip(gap(s[:, None], some), -limit[some], limit[some]),
                second.take(some),
            )
            other = other._replace(scale=np.exp(value)) if ratio else other._replace(shift=value)
            above, below = chances([first.take(some), other]).T
            found = np.where(below < above, special.ndtri(below), -special.ndtri(above))
            missed[some] = found - score[some, 0]
            return missed[some]

        return gap(increasing_root(miss, len(cells), bound, tolerance=1e-6)[:, None], cells)

    def near_normal(s: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return centre[cells] + width[cells] * 10 * np.sinh((score[cells] + s) / 10)

    def by_decades(s: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return np.where(np.abs(s) < 1, 0, width[cells] / _WIDTHS * np.sinh(s))

    found = solve(near_normal, np.arange(len(score)), bound=1200.0)
    # Vague priors pile the difference up within a hair of 0, where its sign must still be right.
    piled = np.flatnonzero((np.abs(missed) > 1e-5) & (np.abs(found) < 1e-3 * width)[:, 0])
    if len(piled):
        found[piled] = solve(by_decades, piled, bound=120.0)
    found = np.where(np.abs(found) < limit, found, found * np.inf)
    return (np.exp(found) if ratio else found).reshape(shape)


def chances(groups: Sequence[Arms], sign: int = 1) -> np.ndarray:
    """``P(X_k is the largest) = ∫ ∏_{j≠k} F_j dF_k``, or the smallest if ``sign`` is -1."""

    def block(some: Sequence[Arms]) -> np.ndarray:
        axis = Axis(some, common=sum(group.anchor.shape[1] for group in some) == 2)

        def curves(cells: np.ndarray, t: np.ndarray) -> Factors:
            below, above = axis.tails(cells, sign * t)[::sign]
            return _of_others(below, np.multiply), np.ones(t.shape[1]), -above

        breaks = sign * axis.all_breaks[:, ::sign]
        below, above = axis.tails(np.arange(len(breaks)), sign * breaks[:, -1:])[::sign]
        past_the_others = (above * _of_others(below, np.multiply))[..., 0]
        return np.clip(stieltjes(curves, breaks, past_the_others), 0, 1)

    return _in_blocks(block, groups)


def regrets(groups: Sequence[Arms], sign: int = 1) -> np.ndarray:
    """``E[max_j X_j - X_k] = ∫ F_k (1 - ∏_{j≠k} F_j) dx``; for ``sign`` -1, ``E[X_k - min X]``."""

    def block(some: Sequence[Arms]) -> np.ndarray:
        axis = Axis(some, common=False)

        def curves(cells: np.ndarray, t: np.ndarray) -> Factors:
            below, above = axis.tails(cells, sign * t)[::sign]
            beaten = -np.expm1(_of_others(np.log1p(-above), np.add))
            return below, beaten, sign * axis.ruler(cells, sign * t)[:, None]

        under, over = _mean_beyond_edges(axis)[::sign]
        return stieltjes(curves, sign * axis.breaks[:, ::sign], under + _of_others(over, np.add))

    return _in_blocks(block, groups)


def _mean_beyond_edges(axis: Axis) -> list[np.ndarray]:
    """The area under each arm's lower and upper tail, past the axis's edges."""
    cells = np.arange(len(axis.edges))
    below, above = axis.tails(cells, axis.edges)
    mass = np.stack([below[..., 0], above[..., 1]], axis=-1)
    area = mass * np.abs(axis.offset(cells, axis.edges))[:, None] / (axis.powers - 1)
    sides = []
    for side in 0, 1:
        unbounded = [np.isinf(g.placed(g.distribution.raw.support()[side])) for g in axis.groups]
        endless = np.hstack([np.isinf(g.distribution.raw.mean()) for g in axis.groups])
        sides.append(np.where(np.hstack(unbounded), np.where(endless, np.inf, area[..., side]), 0))
    return sides


def _of_others(values: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """For each arm (axis 1), the sum or product over all others, without dividing it out."""
    if values.shape[1] == 2:
        return values[:, ::-1]
    result = np.full_like(values, combine.identity)
    result[:, 1:] = combine.accumulate(values[:, :-1], axis=1)
    result[:, :-1] = combine(result[:, :-1], combine.accumulate(values[:, :0:-1], axis=1)[:, ::-1])
    return result


def _pair(
    a: Univariate, b: Univariate, also: tuple[int, ...] = ()
) -> tuple[tuple[int, ...], list[Arms]]:
    shape = np.broadcast_shapes(a.batch_shape, b.batch_shape, also)
    return shape, [Arms.of(a, shape), Arms.of(b, shape)]


def _in_blocks(work: Callable[[Sequence[Arms]], np.ndarray], groups: Sequence[Arms]) -> np.ndarray:
    cells, arms = len(groups[0].anchor), sum(group.anchor.shape[1] for group in groups)
    result, step = np.empty((cells, arms)), max(_BLOCK // arms, 1)
    for start in range(0, cells, step):
        rows = slice(start, start + step)
        result[rows] = work(groups if step >= cells else [group.take(rows) for group in groups])
    return result
