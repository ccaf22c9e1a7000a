"""Finding a mixture's modes from many starts. Only where chains or EM begin depends on this."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._numerics.threads import in_threads
from .._numerics.triangular import cholesky, invert, squares
from .._numerics.types import Array
from .kernels.conjugate import Form, em
from .kernels.layout import Rows, normalise_weights, pack
from .kernels.passes import expect
from .problem import Problem
from .splitting import splits, with_outlier

_SKETCHED_ROWS, _SEEDING_ROWS = 10_000, 2000
#: How many cuts a relocation tries after removing a component, and removals after a cut.
_CUTS, _REMOVALS = 2, 4
#: A precision at which every point belongs wholly to its nearest centre.
_SHARP = 1e12
#: The rise in merit that justifies another round of relocations.
_PROGRESS = 3.0
#: The shortfall in merit of a poor mode: at least, and for each row.
_POOR, _POOR_A_ROW = 10.0, 0.03


class Found[T](NamedTuple):
    """A mixture near a mode, the log of how good that is, and what else its finder keeps."""

    theta: Array
    merit: float
    extra: T


type Improver[T] = Callable[[Array, np.random.Generator], Found[T]]


def explore[T](
    problem: Problem,
    improve: Improver[T],
    cost: float,
    count: int,
    rng: np.random.Generator,
    more: int = 0,
    rivals: bool = False,
) -> list[Found[T]]:
    """What ``improve``, which takes ``cost`` nanoseconds, makes of many starts; the best first.

    There are ``count`` k-means++ starts, and ``more`` if they often end in poor modes, since a
    better one may then be hard to hit. Even the best may put two components on one cluster and one
    on two. Components are therefore moved to a cut or an outlier, while that helps. To find
    ``rivals`` that merge other clusters than the best does, each is also removed after a cut.
    """

    def improved(starts: list[Array]) -> list[Found[T]]:
        rngs = rng.spawn(len(starts))

        def work(first: int, stop: int) -> list[Found[T]]:
            return list(map(improve, starts[first:stop], rngs[first:stop]))

        # Threads repay only where the kernels outlast the Python around them.
        return list(itertools.chain(*in_threads(work, len(starts), cost * (cost > 5e5))))

    sketch = _sketch(problem, rng)
    found = improved(_seeds(problem, sketch, count if problem.k > 1 else 1, rng))
    merits = np.array([each.merit for each in found])
    if more and np.mean(merits < merits.max() - max(_POOR, _POOR_A_ROW * problem.data.n)) > 1 / 4:
        found += improved(_seeds(problem, sketch, more, rng))
    best = max(found, key=lambda each: each.merit)
    for _ in range(2 * (problem.k - 1)):
        rest = _without_one(sketch, best.theta, problem.form)[0]
        starts = _cut(sketch, rest, problem.form)[:_CUTS]
        starts.append(with_outlier(problem.counted, rest, problem.form.diagonal))
        if rivals:
            finer = _cut(sketch, best.theta, problem.form)[0]
            starts += _without_one(sketch, finer, problem.form)[:_REMOVALS]
        moved = improved(starts)
        found += moved
        challenger = max(moved, key=lambda each: each.merit)
        if not challenger.merit > best.merit + _PROGRESS:
            break
        best = challenger
    return sorted(found, key=lambda each: -each.merit)


def _sketch(problem: Problem, rng: np.random.Generator) -> Rows:
    """Some rows in random order, spread over their intervals and with the centre in their gaps."""
    rows = problem.counted
    chosen = rng.choice(problem.data.n, min(problem.data.n, _SKETCHED_ROWS), replace=False)
    columns = np.nan_to_num(rows.columns.take(rows.counts.cumsum().searchsorted(chosen + 1), 1))
    columns += rows.steps[:, None] * rng.uniform(-0.5, 0.5, columns.shape)
    return Rows(columns, np.zeros(problem.d), np.empty(0), False)


def _seeds(problem: Problem, sketch: Rows, count: int, rng: np.random.Generator) -> list[Array]:
    """k-means++ centres, after a few EM steps with one shared covariance, which cannot collapse.

    That covariance is diagonal unless the centres were chosen in whitened coordinates. A full one
    would fit itself to a wrong partition of few rows in many columns.
    """
    sample = sketch._replace(columns=sketch.columns[:, :_SEEDING_ROWS].copy())
    floor = np.full(problem.d, 1e-16)
    metrics = itertools.cycle(_metrics(sample.columns, problem, rng))
    seeds = []
    for index, root in zip(range(count), metrics, strict=False):
        chosen = _spread_out((root @ sample.columns).T, problem.k, rng, greedy=index % 2 == 0)[0]
        theta = pack(np.zeros(problem.k), sample.columns.T[chosen], _SHARP * root)
        form = Form(diagonal=not np.tril(root, -1).any(), tied=True)
        steps = 30 if not form.diagonal else 1 if index % 3 == 2 else 8
        seeds.append(em(sample, theta, form, floor, steps, 0.01)[0])
    return seeds


def _metrics(sample: Array, problem: Problem, rng: np.random.Generator) -> list[Array]:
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
    errors = [_spread_out(column[:, None], problem.k, rng, True)[1] for column in standard]
    first, second = (np.diag(plain[j] + 1e-6) for j in np.argsort(errors)[:2])
    return [plain, white, first, white, plain, second, white, plain]


def _spread_out(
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


def _cut(rows: Rows, theta: Array, form: Form) -> list[Array]:
    """``theta`` with each component cut in two in turn, the most promising first."""
    cuts = sorted(splits(rows, theta, form.diagonal), key=lambda cut: -cut.gain)
    return [cut.theta for cut in cuts]


def _without_one(rows: Rows, theta: Array, form: Form) -> list[Array]:
    """``theta`` less each component in turn, first the one that the likelihood misses least."""
    rests = [np.delete(theta, k, axis=0) for k in range(len(theta))]
    for rest in rests:
        normalise_weights(rest)
    return sorted(rests, key=lambda rest: -expect(rows, rest, form.diagonal)[0])


def some_rows(rows: Rows, count: int) -> Rows:
    """At most ``count`` evenly spaced rows, without their counts."""
    stride = math.ceil(rows.columns.shape[1] / count)
    return rows._replace(columns=rows.columns[:, ::stride].copy(), counts=np.empty(0))
