"""Finding a mixture's modes from many starts. Only where chains or EM begin depends on this.

Starts come from k-means++ (Arthur and Vassilvitskii 2007), and then from splitting and removing
components, in the manner of split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton 2000). The
constants trade time for the chance of finding a mode; tests/mixtures/test_modes.py and
test_defaults.py hold the hard cases.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from .._numerics.threads import in_threads
from .._numerics.triangular import cholesky, invert, squares
from .._types import Array
from .kernels.conjugate import CovForm, em
from .kernels.layout import ScaledRows, covariance, normalise_weights, pack, set_covariance
from .kernels.passes import expect, log_terms, memberships
from .problem import MixtureProblem

#: The most rows for choosing a move, a k-means++ start and the split of one component.
_SUBSAMPLE_ROWS, _SEEDING_ROWS, _SPLITTING_ROWS = 10_000, 2000, 1000
#: A smaller range has a square too near the smallest float.
_SMALLEST_RANGE = 1e-140
#: How many splits a relocation tries after removing a component; and how many removals or merges.
_SPLITS, _REMOVALS = 2, 4
#: A precision at which every point belongs wholly to its nearest centre.
_SHARP = 1e12
#: The log weight of an emptied component.
_EMPTY = -100.0
#: The rise in log score that justifies another round of relocations.
_PROGRESS = 3.0
#: The gap in log score from the best mode to a poor one: at least, and for each row.
_POOR, _POOR_A_ROW = 10.0, 0.03


class LocalMode[T](NamedTuple):
    """A mixture near a mode.

    For EM, ``score`` is the log likelihood and ``extra`` says whether it converged. For a chain,
    they are the mode's approximate log mass and the hyperparameters.
    """

    theta: Array
    score: float
    extra: T


type Improver[T] = Callable[[Array, np.random.Generator], LocalMode[T]]


def multistart[T](
    problem: MixtureProblem,
    improve: Improver[T],
    cost: float,
    count: int,
    rng: np.random.Generator,
    more: int = 0,
    rivals: float = 0.0,
) -> list[LocalMode[T]]:
    """What ``improve``, which takes ``cost`` nanoseconds, makes of many starts; the best first.

    There are ``count`` k-means++ starts, and ``more`` if they often end in poor modes, since a
    better one may then be hard to hit. Even the best may put two components on one cluster and one
    on two. Components are therefore moved to a split or an outlier, while that helps.

    A posterior also needs its ``rivals``: the modes that score at most so much below the best.
    These merge other clusters, or leave components empty, which no k-means++ start does. So
    components are also removed after a split, and pairs are merged until that gives no rival.
    """

    def improved(starts: list[Array]) -> list[LocalMode[T]]:
        starts = [problem.as_start(start) for start in starts]
        rngs = rng.spawn(len(starts))

        def work(first: int, stop: int) -> list[LocalMode[T]]:
            return list(map(improve, starts[first:stop], rngs[first:stop]))

        # Threads repay only where the kernels outlast the Python around them.
        return list(itertools.chain(*in_threads(work, len(starts), cost if cost > 5e5 else 0)))

    subsample = _subsample(problem, rng)
    found = improved(_seeds(problem, subsample, count if problem.k > 1 else 1, rng))
    scores = np.array([each.score for each in found])
    if more and np.mean(scores < scores.max() - max(_POOR, _POOR_A_ROW * problem.data.n)) > 1 / 4:
        found += improved(_seeds(problem, subsample, more, rng))
    best = max(found, key=lambda each: each.score)
    for _ in range(2 * (problem.k - 1)):
        rest = _without_one(subsample, best.theta, problem.form)[0]
        starts = _splits(subsample, rest, problem.form.diagonal)[:_SPLITS]
        starts.append(_with_outlier(problem.counted.plain, rest, problem.form.diagonal))
        if rivals:
            finer = _splits(subsample, best.theta, problem.form.diagonal)[0]
            starts += _without_one(subsample, finer, problem.form)[:_REMOVALS]
        moved = improved(starts)
        found += moved
        challenger = max(moved, key=lambda each: each.score)
        if not challenger.score > best.score + _PROGRESS:
            break
        best = challenger
    fewer = best
    for _ in range(problem.k - 1 if rivals else 0):
        merged = improved(_merges(subsample, fewer.theta, problem.form.diagonal))
        found += merged
        if all(each.score < best.score - rivals for each in merged):
            break
        fewer = max(merged, key=lambda each: each.score)
    return sorted(found, key=lambda each: -each.score)


def _subsample(problem: MixtureProblem, rng: np.random.Generator) -> ScaledRows:
    """Some inliers in random order, spread over their intervals, with the centre in their gaps."""
    rows = problem.counted
    ends = (rows.counts * problem.inliers).cumsum()
    chosen = rng.choice(int(ends[-1]), int(min(ends[-1], _SUBSAMPLE_ROWS)), replace=False)
    columns = np.nan_to_num(rows.columns.take(ends.searchsorted(chosen + 1), 1))
    columns += rows.steps[:, None] * rng.uniform(-0.5, 0.5, columns.shape)
    return ScaledRows(columns, np.zeros(problem.d), np.empty(0), False)


def _seeds(
    problem: MixtureProblem, subsample: ScaledRows, count: int, rng: np.random.Generator
) -> list[Array]:
    """k-means++ centres, after a few EM steps with one shared covariance, which cannot collapse.

    That covariance is diagonal unless the centres were chosen in whitened coordinates. A full one
    would fit itself to a wrong partition of few rows in many columns. In a third of the starts,
    named components begin at the means of their labelled rows.
    """
    sample = subsample._replace(columns=subsample.columns[:, :_SEEDING_ROWS].copy())
    rows, floor = problem.counted, np.full(problem.d, 1e-16)
    metrics = itertools.cycle(_metrics(sample.columns, problem, rng))
    seeds = []
    for index, root in zip(range(count), metrics, strict=False):
        chosen = _kmeans_plus_plus(
            (root @ sample.columns).T, problem.k, rng, greedy=index % 2 == 0
        )[0]
        centres = sample.columns.T[chosen]
        for k in range(problem.named if index % 3 == 2 else 0):
            centres[k] = np.nan_to_num(rows.columns[:, rows.labels == k]).mean(axis=1)
        theta = pack(np.zeros(problem.k), centres, _SHARP * root)
        form = CovForm(diagonal=not np.tril(root, -1).any(), tied=True)
        steps = 30 if not form.diagonal else 1 if index % 3 == 2 else 8
        seeds.append(em(sample, theta, form, floor, steps, 0.01)[0])
    return seeds


def _metrics(sample: Array, problem: MixtureProblem, rng: np.random.Generator) -> list[Array]:
    """Notions of distance for the starts to take in turn, as roots of a precision.

    Standardised columns find most clusters. Whitening finds long, parallel ones. One column alone,
    the most clustered, finds those that many columns of noise would hide.
    """
    plain = np.eye(problem.d)
    if problem.d == 1:
        return [plain]
    spread = sample @ sample.T / sample.shape[1]
    spread += np.diag(1e-6 * (1 + spread.diagonal()))
    white = plain if problem.form.diagonal else invert(cholesky(spread))
    standard = sample / (sample.std(axis=1, keepdims=True) + 1e-100)
    errors = [_kmeans_plus_plus(column[:, None], problem.k, rng, True)[1] for column in standard]
    first, second = (np.diag(plain[j] + 1e-6) for j in np.argsort(errors)[:2])
    return [plain, white, first, white, plain, second, white, plain]


def _kmeans_plus_plus(
    points: Array, k: int, rng: np.random.Generator, greedy: bool
) -> tuple[list[int], float]:
    """k-means++ centres, each drawn by its squared distance from those before, and their error."""
    chosen: list[int] = []
    norms = squares(points)
    nearest = np.full(len(points), 4 * norms.max() + 1e-300)
    for _ in range(k):
        total = nearest.cumsum()
        tried = total.searchsorted(total[-1] * rng.random(6 if greedy and chosen else 1))
        distance = norms[tried, None] + norms - 2 * points[tried] @ points.T
        distance = np.minimum(np.abs(distance), nearest)
        best = distance.sum(axis=1).argmin()
        chosen.append(tried[best])
        nearest = distance[best]
    return chosen, nearest.sum()


def _without_one(rows: ScaledRows, theta: Array, form: CovForm) -> list[Array]:
    """``theta`` less each component in turn, first the one that the likelihood misses least."""
    rests = [np.delete(theta, k, axis=0) for k in range(len(theta))]
    for rest in rests:
        normalise_weights(rest)
    return sorted(rests, key=lambda rest: -expect(rows, rest, form.diagonal)[0])


def _merges(rows: ScaledRows, theta: Array, diagonal: bool) -> list[Array]:
    """``theta`` with one component taking all of another, for the pairs that share most rows."""
    shares = memberships(rows, theta[None], diagonal)[0]
    sizes = shares.sum(axis=1)
    pairs = itertools.combinations(np.flatnonzero(sizes > 1), 2)
    overlap = shares @ shares.T / np.sqrt(np.outer(sizes, sizes) + 1)
    starts = []
    for i, j in sorted(pairs, key=lambda pair: -overlap[pair])[:_REMOVALS]:
        start = theta.copy()
        share = sizes[j] / (sizes[i] + sizes[j])
        gap = theta[j, -1, :-1] - theta[i, -1, :-1]
        cov = (1 - share) * (covariance(theta[i]) + share * np.outer(gap, gap))
        cov += share * covariance(theta[j])
        set_covariance(start[i], np.diag(cov.diagonal()) if diagonal else cov, np.zeros(len(gap)))
        start[i, -1, :-1] += share * gap
        start[[i, j], -1, -1] = np.logaddexp(*theta[[i, j], -1, -1]), _EMPTY
        starts.append(start)
    return starts


def _splits(subsample: ScaledRows, theta: Array, diagonal: bool) -> list[Array]:
    """``theta`` with each component split in turn, the most promising first.

    A component is split by its own rows alone, so that its width does not matter.
    """
    owner = log_terms(subsample, theta[None], diagonal)[0].argmax(axis=0)
    found = []
    for k, part in enumerate(theta):
        members = np.flatnonzero(owner == k)
        rows = subsample.columns[:, members[:: max(math.ceil(len(members) / _SPLITTING_ROWS), 1)]]
        gain = -np.inf
        halves = np.stack([part, part])
        halves[:, -1, -1] -= math.log(2)
        if len(members) > 2 and np.ptp(rows, axis=1).max() > _SMALLEST_RANGE:
            gain, left = _best_split(rows)
            halves = _halves(rows, left, diagonal)
            halves[:, -1, -1] += part[-1, -1]
        split = np.concatenate([np.delete(theta, k, axis=0), halves])
        found.append((gain * max(len(members), 1), split))
    return [split for _, split in sorted(found, key=lambda pair: -pair[0])]


def _with_outlier(rows: ScaledRows, theta: Array, diagonal: bool) -> Array:
    """``theta`` and one more component, on the row that it explains worst."""
    terms = log_terms(rows, theta[None], diagonal)[0]
    row = terms.max(axis=0).argmin()
    extra = theta[[terms[:, row].argmax()]]
    extra[0, -1] = *np.nan_to_num(rows.columns[:, row]), -math.log(terms.shape[1])
    return np.concatenate([theta, extra])


def _best_split(rows: Array) -> tuple[float, Array]:
    """The best threshold on any column or on the main axis: its gain a row, and the rows below."""
    n = rows.shape[1]
    z = rows[np.ptp(rows, axis=1) > _SMALLEST_RANGE]
    z -= z.mean(axis=1, keepdims=True)
    z /= z.std(axis=1, keepdims=True)
    if len(z) > 1:
        axis = np.linalg.eigh(z @ z.T)[1][:, -1]
        along = np.sign(axis.sum() + 0.1) * axis @ z
        z = np.vstack([z, along / along.std()])
    share = np.arange(1, n) / n
    between = (np.sort(z).cumsum(axis=1)[:, :-1] / n) ** 2 / (share * (1 - share))
    gains = -np.log(np.maximum(1 - between, 1e-12)) / 2 - entr(share) - entr(1 - share)
    # Splitting off one end costs and gains next to nothing, so count from a Gaussian's gain.
    gains += 0.75 * share * (1 - share)
    j, last = np.unravel_index(gains.argmax(), gains.shape)
    left = np.zeros(n, bool)
    left[z[j].argsort(kind="stable")[: last + 1]] = True
    return float(gains[j, last]), left


def _halves(rows: Array, left: Array, diagonal: bool) -> Array:
    """Two components on the two sets of rows, with their pooled covariance."""
    means = np.stack([rows[:, side].mean(axis=1) for side in (left, ~left)])
    residuals = rows - means.T[:, (~left).astype(int)]
    pooled = residuals @ residuals.T / len(left)
    variances = np.diag(np.diag(pooled) + 1e-12 * rows.var(axis=1) + 1e-30)
    weight = 0 if diagonal else len(left) / (len(left) + len(rows))
    root = invert(cholesky(weight * pooled + (1 - weight) * variances))
    return pack(np.log([left.mean(), 1 - left.mean()]), means, root)
