"""Whether a mixture's chains have converged, by ArviZ's R-hat and effective sample size."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._numerics.threads import in_threads
from .._numerics.triangular import invert
from .._numerics.types import Array
from .kernels.layout import pack, unpack
from .kernels.passes import log_densities
from .problem import Problem
from .search import some_rows

MAX_RHAT = 1.01
MIN_ESS_A_CHAIN = 100
_SCORING_RHAT, _SCORING_ESS, _PROBED_ROWS = 1.05, 100, 100
#: Chains are stuck apart if R-hat is above this while each alone has so many effective draws.
_APART_RHAT, _APART_ESS = 1.3, 25


class Diagnosis(NamedTuple):
    """The worst R-hat and bulk ESS of any weight, mean or covariance.

    ``stuck`` chains each mix well, but around different values.
    """

    rhat: float
    ess: float
    converged: bool
    stuck: bool


def diagnose(thetas: Array, free: Array) -> Diagnosis:
    """Judge aligned mixtures of shape (chain, draw, ...) by their ``free`` entries."""
    log_weights, mu, root = unpack(thetas)
    chol = invert(root)
    values = pack(log_weights, mu, chol @ chol.mT)[:, :, *free.T]
    if thetas.shape[2] > 1:
        values = np.dstack([values, log_weights[..., 0]])
    rhats, sizes = rhat_and_ess(values)
    rhat = float(rhats.max())
    ess = float(sizes.min())
    ranks = values[..., [rhats.argmax()]].argsort(axis=1).argsort(axis=1)
    stuck = rhat > _APART_RHAT and autocorrelation_times(ranks)[0] < thetas.shape[1] / _APART_ESS
    converged = rhat <= MAX_RHAT and ess >= MIN_ESS_A_CHAIN * len(thetas)
    return Diagnosis(rhat, ess, converged, bool(stuck))


def densities_agree(thetas: Array, problem: Problem) -> bool:
    """Whether the rows' log densities, which are all that a score needs, have mixed well enough.

    At this ESS, the Monte Carlo error of the worst row's score is a tenth of its posterior spread.
    """
    probe = some_rows(problem.counted, _PROBED_ROWS)
    values = log_densities(probe, thetas.reshape(-1, *thetas.shape[2:]), problem.form.diagonal)
    rhat, ess = rhat_and_ess(values.reshape(*thetas.shape[:2], -1))
    return bool(rhat.max() <= _SCORING_RHAT and ess.min() >= _SCORING_ESS)


def rhat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Rank-normalised R-hat and bulk ESS of each parameter, from (chain, draw, parameter).

    ArviZ would rank each parameter three times over, which takes longer than sampling it. So the
    normal scores are made here, for all at once, and ArviZ is given those.
    """
    from arviz_stats.base import array_stats

    chains, length, count = draws.shape
    half = length // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    size = 2 * chains * half
    scores = ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4))

    def normalised(first: int, stop: int) -> Array:
        flat = np.ascontiguousarray(halves[..., first:stop].reshape(size, -1).T)
        folded = np.abs(flat - np.median(flat, axis=1, keepdims=True))
        return np.stack([_by_rank(flat, scores), _by_rank(folded, scores)])

    both = np.hstack(in_threads(normalised, count, 10 * size)).reshape(2, count, 2 * chains, half)
    with np.errstate(invalid="ignore", divide="ignore"):  # floats may be too coarse to vary
        rhat = np.nan_to_num(array_stats.rhat(both, method="identity"), nan=1.0).max(axis=0)
    return rhat, array_stats.ess(both[0], method="identity")


def _by_rank(values: Array, scores: Array) -> Array:
    """The score of each value's rank in its row. Tied values share the lowest of their scores."""
    order = values.argsort(axis=1)
    new = np.diff(np.take_along_axis(values, order, axis=1), prepend=-np.inf) > 0
    if not new.all():
        scores = np.maximum.accumulate(np.where(new, scores, scores[0]), axis=1)
    out = np.empty(values.shape)
    np.put_along_axis(out, order, scores, axis=1)
    return out


def autocorrelation_times(draws: Array) -> Array:
    """Draws per effective draw of each parameter's mean, from (chain, draw, parameter)."""
    from arviz_stats.base import array_stats

    # ArviZ takes draws that differ by less than 1e-15 to be constant.
    centred = draws - draws.mean(axis=(0, 1))
    scaled = centred / (np.abs(centred).max(axis=(0, 1)) + 1e-300)
    return 1 / array_stats.ess(scaled, chain_axis=0, draw_axis=1, method="mean", relative=True)
