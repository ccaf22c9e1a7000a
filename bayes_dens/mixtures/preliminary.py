"""The preliminary EM fit, from which the default prior takes the width of a component."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._numerics.mixture import mean_log_terms, pack, unpack
from .._numerics.posdef import PosDef
from .._numerics.triangular import invert, squares
from .problem import Problem
from .search import divided, relocations, restarts, settle, without_weakest
from .splitting import splits
from .widths import covariances, harmonic_mean, kinds

_MOST_ROWS = 20_000
_ROUNDS = 4


class Clustering(NamedTuple):
    """A mixture, the problem whose form of covariance it has, and its score by `_scored`."""

    score: float
    problem: Problem
    theta: np.ndarray


def preliminary(
    flat: Problem, total: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, list[PosDef]]:
    """A mixture of the components that the data supports, and the covariance of each kind of them.

    Covariances simpler than the model's are tried too: they can see clusters of few rows in many
    dimensions. Each round regularises EM by the widths that the last one found, so that ever
    narrower clusters come apart. Nothing here depends on a seed.
    """
    psi = total[None] / flat.k ** (2 / flat.d)
    broad = flat.prior._replace(alpha=1.0, kappa=np.array([1e-12]), nu=1.0, psi=psi)
    rough, rng = Problem(_representative(flat.columns), flat.k, broad), np.random.default_rng(0)
    simple = _with(rough, diagonal=True)
    starts = []
    for problem in (rough, simple) if flat.d > 1 and not broad.diagonal else (rough,):
        runs = [*restarts(problem, floor, 4, rng), divided(problem, floor)]
        starts.append(max(runs, key=partial(_log_likelihood, problem)))
    best = max((_best_form(rough, theta, floor) for theta in starts), key=_score)
    for _ in range(_ROUNDS):
        before = best.score
        rough = _with(
            rough, psi=harmonic_mean(*covariances(rough, best.theta, floor)).matrix()[None]
        )
        form = _with(best.problem, psi=rough.prior.psi)
        runs = [settle(form, best.theta, floor)]
        merit = partial(_log_likelihood, form)
        runs += relocations(form, runs[0], floor, merit)
        best = _best_form(rough, max(runs, key=merit), floor)
        if best.score < before + 5:
            break
    # A component that only splits a cluster would shrink W, which favours the split.
    fewer = best
    while len(fewer.theta) > 1:
        fewer = _best_form(rough, without_weakest(fewer.problem, fewer.theta), floor)
        if fewer.score < best.score - 10 or any(c.clear for c in splits(rough, fewer.theta)):
            break
        best = max(fewer, best, key=_score)
    while len(best.theta) < flat.k:
        cuts = [cut for cut in splits(rough, best.theta) if cut.clear]
        if not cuts:
            break
        best = _best_form(rough, max(cuts, key=lambda cut: cut.gain).theta, floor)
    each, counts = covariances(rough, best.theta, floor)
    if best.problem.prior.tied:
        return best.theta, [harmonic_mean(each, counts)]
    return best.theta, kinds(each, counts, 2 * rough.block + 1)


def _log_likelihood(problem: Problem, theta: np.ndarray) -> float:
    """The log likelihood, if a component with too few rows for a width takes its neighbour's.

    Otherwise any stray row would gain as much as the narrowest cluster does by its width.
    """
    few = problem.n * np.exp(theta[:, -1, -1]) < problem.block + 4
    if few.any() and not few.all():
        others, theta = theta[~few], theta.copy()
        centres = np.ascontiguousarray(theta[few, -1, :-1].T)
        nearest = mean_log_terms(centres, others[None], problem.prior.diagonal).argmax(axis=0)
        theta[few, :-1] = others[nearest, :-1]
    return problem.expect(theta)[0]


def _score(clustering: Clustering) -> float:
    return clustering.score


def _with(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, prior=problem.prior._replace(**changes))


def _best_form(rough: Problem, theta: np.ndarray, floor: np.ndarray) -> Clustering:
    """The best of EM from ``theta`` with the model's covariances and with each simpler kind."""
    log_weights, mu, root = unpack(theta)
    unrelated = pack(log_weights, mu, np.eye(rough.d) / np.sqrt(squares(invert(root)))[..., None])
    found = []
    for diagonal in sorted({rough.prior.diagonal, rough.prior.diagonal or rough.d > 1}):
        for tied in sorted({rough.prior.tied, True}):
            form = _with(rough, diagonal=diagonal, tied=tied)
            found.append(_scored(form, settle(form, unrelated if diagonal else theta, floor)))
    return max(found, key=_score)


def _scored(problem: Problem, theta: np.ndarray) -> Clustering:
    """Schwarz's log evidence, which needs no scale."""
    price = math.log(problem.n) / 2 * len(replace(problem, k=len(theta)).free())
    return Clustering(_log_likelihood(problem, theta) - price, problem, theta)


def _representative(columns: np.ndarray) -> np.ndarray:
    """Evenly spaced sorted rows, with at most √N copies of any, so that ties cannot shrink W."""
    order = np.lexsort(columns)[:: math.ceil(columns.shape[1] / _MOST_ROWS)]
    rows, most = columns[:, order], math.isqrt(len(order))
    spare = (rows[:, most:] == rows[:, :-most]).all(axis=0)
    return np.ascontiguousarray(np.delete(rows, np.flatnonzero(spare), axis=1))
