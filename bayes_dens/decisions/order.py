"""Which of several independent variables is the largest, and by how much.

All functions take plain, continuous distributions. Results are good to about 1e-10 of their size.
`JointDraws` are the exception: they need not be independent, and are compared draw by draw.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from .._numerics.adaptive import Factors, stieltjes
from .._numerics.roots import increasing_root
from .._numerics.special import quiet
from .._types import Array, Numbers, Shape
from .._waiting import with_progress
from ..distributions.derived.draws import JointDraws
from ..distributions.derived.mixture import mixture_of
from ..distributions.derived.numerical import count_below
from ..distributions.derived.transformed import Exponentiated
from ..distributions.scalar.continuous import Normal
from ..distributions.scalar.univariate import Univariate
from .common_scale import Arms, CommonScale

#: Arms integrated at a time, which bounds the memory.
_BLOCK = 4096
#: Quantiles count as infinite past this log ratio, or past a difference of this many widths.
#: Both leave room below the largest float for the arms' own tails.
_LOG_RATIO = 300.0
_WIDTHS = 1e50
#: See `prob_best_and_loss`. A simulation of up to a million draws would not see further either.
_CAPPED = 1e-6
#: Where an arm's density is read for its cumulants, in widths from its anchor.
_GRID = np.linspace(-9, 9, 25)
#: The error of `stieltjes`, as a share of its result.
_RELATIVE_ERROR = 1e-10
#: The same for the tail of a lift that is a mixture, whose nodes are no more accurate than this.
_MIXTURE_ERROR = 1e-4
#: The draws from which the search for a mixture's quantile starts. They reach a score of 2.5.
_PILOT = 1000


def exceedance(a: Univariate, b: Univariate) -> Array:
    """``P(A > B) = ∫ F_B dF_A``, for batches that broadcast.

    >>> from bayes_dens import Gamma
    >>> float(exceedance(Gamma(219, 112), Gamma(68, 45)))
    0.97256
    """
    if isinstance(a, Normal) and isinstance(b, Normal):
        return special.ndtr((a.mu - b.mu) / np.hypot(a.sigma, b.sigma))
    if isinstance(a, JointDraws) and isinstance(b, JointDraws):
        return (1 + np.sign(a.values - b.values).mean(axis=-1)) / 2
    shape, pair = _pair(a, b, logs=True)
    return _prob_largest(pair)[:, 0].reshape(shape)


@quiet
def shortfall(a: Univariate, b: Univariate) -> Array:
    """``E max(B - A, 0) = ∫ F_A (1 - F_B) dx``, for batches that broadcast."""
    if isinstance(a, Normal) and isinstance(b, Normal):
        gap = b.mu - a.mu
        spread = np.hypot(a.sigma, b.sigma)
        z = np.minimum(np.abs(gap) / spread, 40)
        beyond = 1 / np.sqrt(2 * np.pi) - z * special.erfcx(z / np.sqrt(2)) / 2
        return np.maximum(gap, 0) + spread * np.exp(-z * z / 2) * beyond
    shape, pair = _pair(a, b)
    return _expected_losses(pair)[:, 0].reshape(shape)


class Lifts(NamedTuple):
    """``A - B`` or, if ``relative``, ``A / B - 1``, for a batch of shape ``(pairs, nodes)``.

    The nodes are those of a mixture with these ``weights``, given each of which the two are
    independent. A relative lift is of variables that are almost surely positive: for ``r > 0``,
    ``P(A / B ≤ r) = P(A ≤ r B) + P(B < 0)``, to within ``2 P(A < 0) P(B < 0)``.
    """

    a: Univariate
    b: Univariate
    weights: Array
    relative: bool

    @quiet
    def quantile(self, q: Array) -> Array:
        """Each pair's quantiles, for a column of levels."""
        a, b, weights, relative = self
        if not relative and isinstance(a, Normal) and isinstance(b, Normal):
            gap = Normal.from_arrays(mu=a.mu - b.mu, sigma=np.hypot(a.sigma, b.sigma))
            if weights.shape[-1] == 1:
                return gap.raw.ppf(q[..., None])[..., 0]
            return mixture_of(weights, gap).raw.ppf(q)
        if drawn := self._drawn():
            return drawn.raw.ppf(q)
        shape, pair = _pair(a, b, (*q.shape, 1), logs=relative)
        level = q - np.vecdot(b.raw.cdf(0.0), weights) if relative else q
        found = _gap_quantile(pair, level, np.broadcast_to(weights, shape), self._is_log_ratio)
        return np.expm1(found) if relative else found

    @quiet
    def between(self, low: float, high: float) -> Array:
        """Each pair's probability of a lift between these ends."""
        if drawn := self._drawn():
            return drawn.raw.cdf(high) - drawn.raw.cdf(low)
        shape, (first, second) = _pair(self.a, self.b, logs=self.relative)
        ones = np.ones_like(first.anchor)

        def tails(end: float) -> Array:
            gap = np.log1p(max(end, -1)) if self.relative else end
            if np.isinf(gap):
                return np.array([gap < 0, gap > 0], dtype=float)
            return _gap_tails(first, second, gap * ones, self._is_log_ratio)

        above_low, below_low = tails(low)
        above_high, below_high = tails(high)
        mass = np.where(above_low < below_high, above_low - above_high, below_high - below_low)
        return np.vecdot((np.maximum(mass, 0) * ones[:, 0]).reshape(shape), self.weights)

    def _drawn(self) -> JointDraws | None:
        """The lifts of arms that are `JointDraws`, which have one node."""
        if not (isinstance(self.a, JointDraws) and isinstance(self.b, JointDraws)):
            return None
        a, b = self.a.values[:, 0], self.b.values[:, 0]
        return JointDraws.from_arrays(
            values=a / b - 1 if self.relative else a - b, expectation=np.nan
        )

    @property
    def _is_log_ratio(self) -> bool:
        """For `Exponentiated` arms, `_pair` gives logarithms, whose difference is wanted."""
        on_logs = isinstance(self.a, Exponentiated) and isinstance(self.b, Exponentiated)
        return self.relative and not on_logs


def _gap_tails(first: Arms, second: Arms, gap: Array, log_ratio: bool) -> Array:
    """The chances that the difference, or the log of the ratio, is above and below ``gap``."""
    if log_ratio:
        return _prob_largest([first, second._replace(scale=np.exp(gap))]).T
    return _prob_largest([first, second._replace(shift=second.shift + gap)]).T


@quiet
def _gap_quantile(pair: Sequence[Arms], q: Numbers, weights: Array, log_ratio: bool) -> Array:
    """The quantile of the difference, or of the log of the ratio, by a search on its CDF."""
    first, second = pair
    *shape, nodes = weights.shape
    weights = weights.reshape(-1, nodes)
    score = special.ndtri(np.broadcast_to(q, shape)).reshape(-1, 1)
    if log_ratio:
        centre = np.log(first.anchor) - np.log(second.anchor)
        width = np.hypot(first.width / first.anchor, second.width / second.anchor)
    else:
        centre = first.placed(first.anchor) - second.placed(second.anchor)
        width = np.hypot(first.width, second.width)
    heaviest = np.arange(len(score)) * nodes + weights.argmax(axis=1)
    centre = centre[heaviest]
    width = width[heaviest]
    limit = np.full_like(width, _LOG_RATIO) if log_ratio else np.abs(centre) + _WIDTHS * width
    guides = [arms.take(heaviest) for arms in pair]
    start, slope = _cornish_fisher(guides, score, log_ratio, centre, width)
    if nodes > 1:
        start, slope = _simulated_start(pair, weights, score, log_ratio, start, slope)
        # Each node gets an equal part of the error, so the light ones cost little.
        error = _MIXTURE_ERROR * special.ndtr(-np.abs(score)) / (nodes * weights)
        first = first._replace(error=np.minimum(error, 0.01).reshape(-1, 1))
    missed = np.zeros(len(score))

    def solve(gap: Callable[[Array, Array], Array], cells: Array, bound: float) -> Array:
        def excess(s: Array, which: Array) -> Array:
            some = cells[which]
            value = np.clip(gap(s[:, None], some), -limit[some], limit[some])
            rows = (some[:, None] * nodes + np.arange(nodes)).ravel()
            gaps = value.repeat(nodes, axis=0)
            by_node = _gap_tails(first.take(rows), second.take(rows), gaps, log_ratio)
            above, below = np.vecdot(by_node.reshape(2, -1, nodes), weights[some])
            found = np.where(below < above, special.ndtri(below), -special.ndtri(above))
            missed[some] = found - score[some, 0]
            return missed[some]

        return gap(increasing_root(excess, len(cells), bound, tolerance=1e-5)[:, None], cells)

    def near_normal(s: Array, cells: Array) -> Array:
        return start[cells] + slope[cells] * 10 * np.sinh(s / 10)

    def by_decades(s: Array, cells: Array) -> Array:
        return np.where(np.abs(s) < 1, 0, width[cells] / _WIDTHS * np.sinh(s))

    found = solve(near_normal, np.arange(len(score)), bound=1200.0)
    # Under vague priors most of the difference lies very near 0, where its sign must be right.
    piled = np.flatnonzero((np.abs(missed) > 1e-4) & (np.abs(found) < 1e-3 * width)[:, 0])
    if len(piled):
        found[piled] = solve(by_decades, piled, bound=120.0)
    return np.where(np.abs(found) < limit, found, found * np.inf).reshape(shape)


def _simulated_start(
    pair: Sequence[Arms], weights: Array, score: Array, log_ratio: bool, start: Array, slope: Array
) -> tuple[Array, Array]:
    """A better ``start`` and ``slope`` for a mixture, which may be unlike any one of its nodes."""
    rng = np.random.default_rng(0)
    cells, nodes = weights.shape
    node = count_below(weights.cumsum(axis=1)[:, None], (np.arange(_PILOT) + 0.5) / _PILOT)
    some = (arms.take(nodes * np.arange(cells)[:, None] + node) for arms in pair)
    a, b = (g.placed(g.distribution.raw.sample(rng, g.anchor.shape))[..., 0] for g in some)
    gaps = JointDraws.from_arrays(values=np.log(a / b) if log_ratio else a - b, expectation=np.nan)
    levels = special.ndtr(score + np.array([-0.25, 0, 0.25]))
    low, middle, high = gaps.raw.ppf(levels.T)[..., None]
    holds = (high > low) & np.isfinite(high - low) & (np.abs(score) < 2.5)
    return np.where(holds, middle, start), np.where(holds, (high - low) / 0.5, slope)


def _cornish_fisher(
    pair: Sequence[Arms], score: Array, log_ratio: bool, centre: Array, width: Array
) -> tuple[Array, Array]:
    """Where to start the search for the quantile at ``score``, and its slope in the score.

    Where both arms are near normal, the Cornish-Fisher expansion (Abramowitz and Stegun 26.2.49)
    leaves one step to take. Elsewhere, a normal at ``centre`` and ``width`` has to do.
    """
    first, second = (_cumulants(arm, log_ratio, width) for arm in pair)
    mean, variance, *higher = (first[k] - (-1) ** k * second[k] for k in range(5))
    g1, g2, g3 = (value / variance ** (1.5 + k / 2) for k, value in enumerate(higher))
    # The coefficients of Hermite's polynomials He_0 to He_4.
    terms = np.array(
        [
            0 * g1,
            1 - g1**2 / 36,
            g1 / 6 - g1 * g2 / 24 + 19 * g1**3 / 324,
            g2 / 24 - g1**2 / 18,
            g3 / 120 - g1 * g2 / 24 + g1**3 / 27,
        ]
    )
    sd = width * np.sqrt(variance)
    start = centre + width * mean + sd * hermite_e.hermeval(score, terms, tensor=False)
    slope = sd * hermite_e.hermeval(score, hermite_e.hermeder(terms), tensor=False)
    holds = (slope > sd / 3) & (slope < 3 * sd)
    return np.where(holds, start, centre + width * score), np.where(holds, slope, width)


def _cumulants(arm: Arms, of_log: bool, unit: Array) -> list[Array]:
    """The first five of ``(X - anchor) / unit``, or the same of logarithms, by the trapezoid rule.

    They are NaN unless `_GRID` holds the arm's mass.
    """
    steps = arm.width * _GRID
    weights = arm.distribution.raw.pdf(arm.anchor + steps) * arm.width * (_GRID[1] - _GRID[0])
    mass = weights.sum(axis=1, keepdims=True)
    weights = weights / np.where(np.abs(mass - 1) < 0.01, mass, np.nan)
    z = np.where(weights > 0, np.log1p(steps / arm.anchor) if of_log else steps, 0) / unit
    mean = np.vecdot(weights, z)[:, None]
    _, m2, m3, m4, m5 = np.vecdot(weights, np.cumprod([z - mean] * 5, axis=0))[..., None]
    return [mean, m2, m3, m4 - 3 * m2**2, m5 - 10 * m3 * m2]


def prob_best_and_loss(arms: Univariate, sign: int) -> tuple[Array, Array]:
    """For a batch of shape ``(cells, arms)``: each arm's probability of being best, and loss.

    An `Exponentiated` variable has no mean, and so no finite loss. Its values are capped at the
    highest that any arm exceeds with a chance of `_CAPPED`.
    """
    if isinstance(arms, JointDraws):
        values = sign * arms.values
        shortfalls = values.max(axis=1, keepdims=True) - values
        leads = shortfalls == 0
        return np.mean(leads / leads.sum(axis=1, keepdims=True), axis=-1), shortfalls.mean(axis=-1)
    group = _as_one_group(arms)
    of_logs = isinstance(arms, Exponentiated)
    return _prob_largest(group, sign), _expected_losses(group, sign, of_logs)


def prob_best(arms: Univariate, sign: int) -> Array:
    """The first result of `prob_best_and_loss` alone."""
    return _prob_largest(_as_one_group(arms), sign)


def _as_one_group(arms: Univariate) -> list[Arms]:
    shape = arms.batch_shape
    if isinstance(arms, Exponentiated):
        return [_logarithms(arms, shape, shape[1])]
    return [Arms.of(arms, shape, shape[1])]


@quiet
def _prob_largest(groups: Sequence[Arms], sign: int = 1) -> Array:
    """``P(X_k is the largest) = ∫ ∏_{j≠k} F_j dF_k``, or the smallest if ``sign`` is -1."""

    def block(some: Sequence[Arms]) -> Array:
        axis = CommonScale(some, common=sum(group.anchor.shape[1] for group in some) == 2)

        def curves(cells: Array, t: Array) -> Factors:
            below, above = axis.tails(cells, sign * t)[::sign]
            return _of_others(below, np.multiply), np.ones(t.shape[1]), -above

        breaks = sign * axis.all_breaks[:, ::sign]
        below, above = axis.tails(np.arange(len(breaks)), sign * breaks[:, -1:])[::sign]
        past_the_others = (above * _of_others(below, np.multiply))[..., 0]
        # The error is relative to the sum, so a constant in it allows an absolute one.
        slack = np.hstack([g.error for g in some]).max(axis=1, keepdims=True) / _RELATIVE_ERROR
        return np.clip(stieltjes(curves, breaks, past_the_others + slack) - slack, 0, 1)

    return _in_blocks(block, groups)


@quiet
def _expected_losses(groups: Sequence[Arms], sign: int = 1, of_logs: bool = False) -> Array:
    """``E[max_j X_j - X_k] = ∫ F_k (1 - ∏_{j≠k} F_j) dx``; for ``sign`` -1, ``E[X_k - min X]``.

    With ``of_logs``, the arms are the logarithms of ``X``, which is capped (see `_CAPPED`).
    """

    def block(some: Sequence[Arms]) -> Array:
        axis = CommonScale(some, common=False)

        def curves(cells: Array, t: Array) -> Factors:
            t = sign * t
            below, above = axis.tails(cells, t)[::sign]
            beaten = -np.expm1(_of_others(np.log1p(-above), np.add))
            x = np.expm1(axis.offset(cells, t)) if of_logs else axis.position(cells, t)
            return below, beaten, sign * x[:, None]

        if of_logs:
            tops = np.hstack([g.placed(g.distribution.raw.isf(np.float64(_CAPPED))) for g in some])
            top = np.minimum(tops.max(axis=1, keepdims=True), axis.origin + _LOG_RATIO)
            breaks = np.minimum(axis.breaks, axis.place(top))
            area = stieltjes(curves, sign * breaks[:, ::sign], np.zeros_like(tops))
            return np.exp(axis.origin) * np.where(area > 1e100, np.inf, area)
        under, over = _mean_beyond_edges(axis)[::sign]
        return stieltjes(curves, sign * axis.breaks[:, ::sign], under + _of_others(over, np.add))

    return _in_blocks(block, groups)


def _mean_beyond_edges(axis: CommonScale) -> list[Array]:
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


def _of_others(values: Array, combine: np.ufunc) -> Array:
    """For each arm (axis 1), the sum or product over all others, without dividing it out."""
    if values.shape[1] == 2:
        return values[:, ::-1]
    result = np.full_like(values, combine.identity)
    result[:, 1:] = combine.accumulate(values[:, :-1], axis=1)
    result[:, :-1] = combine(result[:, :-1], combine.accumulate(values[:, :0:-1], axis=1)[:, ::-1])
    return result


def _pair(
    a: Univariate, b: Univariate, also: Shape = (), logs: bool = False
) -> tuple[Shape, list[Arms]]:
    """Both as `Arms`; with ``logs``, their logarithms if both are `Exponentiated`."""
    shape = np.broadcast_shapes(a.batch_shape, b.batch_shape, also)
    if logs and isinstance(a, Exponentiated) and isinstance(b, Exponentiated):
        return shape, [_logarithms(a, shape), _logarithms(b, shape)]
    return shape, [Arms.of(a, shape), Arms.of(b, shape)]


def _logarithms(variable: Exponentiated, shape: Shape, arms: int = 1) -> Arms:
    """The log of the variable, whose tail is a power law, as `CommonScale` assumes."""
    shift = np.broadcast_to(np.log(variable.unit), shape).reshape(-1, arms)
    return Arms.of(variable.inner(), shape, arms)._replace(shift=shift)


def _in_blocks(work: Callable[[Sequence[Arms]], Array], groups: Sequence[Arms]) -> Array:
    cells = len(groups[0].anchor)
    arms = sum(group.anchor.shape[1] for group in groups)
    result = np.empty((cells, arms))
    step = max(_BLOCK // arms, 1)
    for start in with_progress(range(0, cells, step), "comparing"):
        rows = slice(start, start + step)
        result[rows] = work(groups if step >= cells else [group.take(rows) for group in groups])
    return result
