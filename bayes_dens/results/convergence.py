"""The one rule for whether MCMC draws can be trusted.

The statistics and their thresholds are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner
(2021), "Rank-normalization, folding, and localization: an improved R-hat".
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import ndtri

from .._numerics.threads import in_threads
from .._types import Array

MAX_RHAT = 1.01
#: The paper asks for an ESS of 400 from four chains; with less, R-hat itself is unreliable.
MIN_ESS_PER_CHAIN = 100


def failure(
    names: Sequence[str],
    rhat: ArrayLike,
    ess: ArrayLike,
    *,
    stuck: ArrayLike = False,
    divergences: int = 0,
    chains: int = 4,
) -> str | None:
    """Why draws with these diagnostics cannot be trusted, or None if they can.

    ``rhat``, ``ess`` and ``stuck`` have an entry for each of the parameters in ``names``. A
    diagnostic that is NaN fails.

    >>> failure(["a", "b"], rhat=[1.0, 1.2], ess=[900, 12])
    'the chains have not mixed: R-hat of b is 1.2'
    """
    rhat, ess = np.atleast_1d(rhat, ess)
    least = MIN_ESS_PER_CHAIN * chains
    if np.any(stuck):
        return f"a chain is stuck in {names[int(np.argmax(stuck))]}"
    if not np.all(rhat <= MAX_RHAT):
        worst = int(rhat.argmax())
        return f"the chains have not mixed: R-hat of {names[worst]} is {rhat[worst]:.3g}"
    if not np.all(ess >= least):
        worst = int(ess.argmin())
        return f"{names[worst]} has {ess[worst]:.0f} effective draws, fewer than {least}"
    if divergences:
        return f"the sampler diverged {divergences:,} {'time' if divergences == 1 else 'times'}"
    return None


def failure_of_draws(draws: Mapping[str, Array], diverging: ArrayLike = False) -> str | None:
    """`failure` for the draws of continuous variables, each of shape (chain, draw, ...)."""
    chains, length = next(iter(draws.values())).shape[:2]
    if length < 4:
        return "the chains are too short to judge"
    values = np.dstack([part.reshape(chains, length, -1) for part in draws.values()])
    names = [name for name, part in draws.items() for _ in range(part[0, 0].size)]
    rhat, ess = rhat_and_ess(values)
    # A chain that never moves has a full ESS. An entry that is the same in all chains is
    # fixed by the model, like the diagonal of a correlation matrix.
    stuck = (np.ptp(values, axis=1) == 0).any(axis=0) & (np.ptp(values, axis=(0, 1)) > 0)
    divergences = int(np.count_nonzero(diverging))
    return failure(names, rhat, ess, stuck=stuck, divergences=divergences, chains=chains)


def rhat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk ESS of each parameter, from (chain, draw, parameter).

    They are ArviZ's, for all parameters at once. One by one, they can take longer than sampling.
    """
    halves = _split(draws)
    size = halves.shape[1] * halves.shape[2]
    scores = ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4))

    def judge(first: int, stop: int) -> Array:
        shape = halves[first:stop].shape
        flat = halves[first:stop].reshape(stop - first, size)
        bulk = _by_rank(flat, scores).reshape(shape)
        tails = _by_rank(np.abs(flat - np.median(flat, axis=1, keepdims=True)), scores)
        rhat = np.maximum(_rhat(bulk), _rhat(tails.reshape(shape)))
        return np.stack([rhat, size / _autocorrelation_time(bulk)])

    rhat, ess = np.hstack(in_threads(judge, len(halves), 50 * size))
    return rhat, ess


def _split(draws: Array) -> Array:
    """(chain, draw, parameter) as (parameter, half of a chain, draw)."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return np.ascontiguousarray(np.moveaxis(halves, 2, 0), float)


@np.errstate(invalid="ignore", divide="ignore")  # floats may be too coarse to vary
def _rhat(chains: Array) -> Array:
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    between = chains.mean(axis=2).var(axis=1, ddof=1)
    rhat = np.sqrt(np.nan_to_num(between / within) + 1 - 1 / chains.shape[2])
    return np.where(np.ptp(chains, axis=(1, 2)) > 0, rhat, 1.0)


@np.errstate(invalid="ignore", divide="ignore")  # a constant counts as independent draws
def _autocorrelation_time(chains: Array) -> Array:
    """By Geyer's (1992) initial monotone sequence, from (parameter, chain, draw)."""
    length = chains.shape[2]
    means = chains.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    power = (np.abs(fft.rfft(chains - means, padded)) ** 2).mean(axis=1)
    covariances = fft.irfft(power, padded)[:, :length] / length
    within = covariances[:, :1] * length / (length - 1)
    rho = 1 - (within - covariances) / (covariances[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    end = 2 * max((length - 3) // 2, 0)
    pairs = np.minimum.accumulate(rho[:, :end:2] + rho[:, 1:end:2], axis=1)
    next_even = rho[np.arange(len(rho)), 2 * (pairs > 0).sum(axis=1)]
    tau = -1 + 2 * pairs.clip(0).sum(axis=1) + next_even.clip(0)
    tau = np.maximum(tau, 1 / np.log10(chains.shape[1] * length))
    return np.where(np.ptp(chains, axis=(1, 2)) == 0, 1.0, tau)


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
    centred = draws - draws.mean(axis=(0, 1))
    return _autocorrelation_time(_split(centred / (np.abs(centred).max(axis=(0, 1)) + 1e-300)))
