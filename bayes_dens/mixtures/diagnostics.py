"""ArviZ's rank-normalised R-hat and bulk ESS, for many parameters at once.

Every fit needs them to decide whether to go on. ArviZ takes longer to import than a fit takes, and
loops over parameters.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._numerics.mixture import log_densities, pack, unpack
from .._numerics.threads import in_threads
from .._numerics.triangular import invert
from .problem import Problem

MAX_RHAT = 1.01
MIN_ESS_A_CHAIN = 100
_SCORING_RHAT, _SCORING_ESS, _PROBED_ROWS = 1.05, 100, 500


class Diagnosis(NamedTuple):
    """The worst R-hat and bulk ESS of any weight, mean or covariance.

    ``stuck`` chains each mix well, but around different values.
    """

    rhat: float
    ess: float
    converged: bool
    stuck: bool


def diagnose(draws: np.ndarray, free: np.ndarray) -> Diagnosis:
    """Judge aligned, packed draws of shape (chain, draw, ...) by their ``free`` entries."""
    log_weights, mu, root = unpack(draws)
    chol = invert(root)
    entries = np.moveaxis(pack(np.exp(log_weights), mu, chol @ chol.mT), (0, 1), (-2, -1))
    values = entries[*free.T]
    if len(entries) > 1:
        values = np.concatenate([values, entries[:1, -1, -1]])
    rhats, sizes = rhat_and_ess(values)
    rhat, ess = float(rhats.max()), float(sizes.min())
    ranks = values[rhats.argmax()].argsort().argsort().astype(float)
    stuck = rhat > 1.3 and autocorrelation_time(ranks[None])[0] < draws.shape[1] / 25
    converged = rhat <= MAX_RHAT and ess >= MIN_ESS_A_CHAIN * len(draws)
    return Diagnosis(rhat, ess, converged, bool(stuck))


def densities_agree(draws: np.ndarray, problem: Problem) -> bool:
    """Whether the rows' log densities, which are all that a score needs, have mixed well enough.

    At this ESS, the Monte Carlo error of the worst row's score is a tenth of its posterior spread.
    """
    probe = np.ascontiguousarray(problem.columns[:, :: math.ceil(problem.n / _PROBED_ROWS)])
    values = log_densities(probe, draws.reshape(-1, *draws.shape[2:]), problem.prior.diagonal)
    rhat, ess = rhat_and_ess(values.T.reshape(-1, *draws.shape[:2]))
    return bool(rhat.max() <= _SCORING_RHAT and ess.min() >= _SCORING_ESS)


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and bulk ESS of each parameter, from draws of shape (parameter, chain, draw)."""
    half = draws.shape[2] // 2
    size = 2 * half * draws.shape[1]
    scores = ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4))

    def work(start: int, stop: int) -> np.ndarray:
        part = draws[start:stop]
        split = np.concatenate([part[..., :half], part[..., -half:]], axis=1)
        flat = split.reshape(len(split), -1)
        bulk = _by_rank(flat, scores).reshape(split.shape)
        folded = np.abs(flat - np.median(flat, axis=1, keepdims=True))
        tails = _by_rank(folded, scores).reshape(split.shape)
        return np.stack([np.maximum(_rhat(bulk), _rhat(tails)), size / autocorrelation_time(bulk)])

    rhat, ess = np.hstack(in_threads(work, len(draws), 20 * size))
    return rhat, ess


def _by_rank(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The score of each value's rank in its row. Tied values share the lowest of their scores."""
    order, out = values.argsort(axis=1), np.empty(values.shape)
    new = np.diff(np.take_along_axis(values, order, axis=1), prepend=-np.inf) > 0
    if not new.all():
        scores = np.maximum.accumulate(np.where(new, scores, -np.inf), axis=1)
    np.put_along_axis(out, order, scores, axis=1)
    return out


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean variance within chains, and the estimate of the posterior's; never zero."""
    within, n = draws.var(axis=2, ddof=1).mean(axis=1) + 1e-20, draws.shape[2]
    return within, within * (n - 1) / n + draws.mean(axis=2).var(
        axis=1, ddof=int(draws.shape[1] > 1)
    )


def _rhat(draws: np.ndarray) -> np.ndarray:
    within, overall = _variances(draws)
    return np.sqrt(overall / within)


def autocorrelation_time(draws: np.ndarray) -> np.ndarray:
    """Draws per effective draw, by Geyer's initial monotone sequence."""
    _, chains, n = draws.shape
    spectrum = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * n)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    within, overall = _variances(draws)
    rho = 1 - (within[:, None] - np.fft.irfft(power)[:, :n] / n) / overall[:, None]
    rho[:, 0] = 1
    pairs = np.minimum.accumulate(rho[:, : n - 1 : 2] + rho[:, 1::2], axis=1)
    return np.maximum(2 * pairs.clip(0).sum(axis=1) - 1, 1 / np.log10(chains * n))
