"""Scores by which mixtures are compared: the log marginal likelihood (evidence), and PSIS-LOO."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from scipy import special, stats

from .._types import Array
from ..ppl.importance import bridge_root
from ..results.convergence import autocorrelation_times
from .chains import proposal_at
from .kernels.hierarchy import LEAST_DF, Hyper
from .kernels.jumps import log_prior_over_proposal, propose
from .kernels.passes import memberships
from .problem import MixtureProblem

#: The terms of the proposal, and the posterior draws in the bridge. The time grows as their
#: product; tests/mixtures/test_checking.py holds the error against an exact sum.
_PROPOSAL_TERMS, _BRIDGED_DRAWS = 200, 1000
#: A component that is expected to hold more rows than this is empty with a chance of about e⁻⁴⁰.
_NEVER_EMPTY = 40
#: A mean with a larger relative error rests on too few draws for that error to be known.
_TOO_ROUGH = 0.6
#: The log likelihoods that PSIS takes at a time: 8 MB.
_VALUES_AT_ONCE = 2**20
#: How many rows and parameters the mean relative efficiency is taken over; each costs an FFT.
_ROWS_FOR_EFFICIENCY, _PARAMETERS_FOR_EFFICIENCY = 20, 50


class LogEstimate(NamedTuple):
    """A logarithm and its Monte Carlo standard error."""

    value: float
    error: float


def pooled(first: LogEstimate, second: LogEstimate) -> LogEstimate:
    """Two estimates of one number, weighted by their precisions."""
    values, errors = np.transpose([first, second])
    weights = errors**-2.0
    return LogEstimate(float(weights @ values / weights.sum()), float(weights.sum() ** -0.5))


def by_bridge(
    problem: MixtureProblem, thetas: Array, log_hyper: Array, rng: np.random.Generator
) -> LogEstimate:
    """Bridge sampling (Meng and Wong 1996), from draws by chain and draw as a fit holds them.

    The proposal is a `JumpProposal` from the first half of each chain, times a normal distribution
    of ``log_hyper``. The bridge uses the second half.
    """
    chains, length, size = log_hyper.shape

    def spaced(first: int, stop: int, count: int) -> tuple[Array, Array]:
        some = slice(first, stop, math.ceil((stop - first) * chains / count))
        return np.concatenate(thetas[:, some]), np.concatenate(log_hyper[:, some])

    early, at = spaced(0, length // 2, _PROPOSAL_TERMS)
    proposal = proposal_at(problem, list(zip(early, map(_hyper, at), strict=True)))
    flat = np.concatenate(log_hyper)
    normal = stats.multivariate_normal(flat.mean(axis=0), np.cov(flat.T) + 1e-6 * np.eye(size))

    def log_ratios(mixtures: Iterable[Array], logs: Array) -> Array:
        ratios = -normal.logpdf(logs) if problem.prior.learned else np.zeros(len(logs))
        for i, theta in enumerate(mixtures):
            ratios[i] += problem.expect(theta)[0]
            ratios[i] += log_prior_over_proposal(theta, _hyper(logs[i]), problem.prior, proposal)
        return np.nan_to_num(ratios, nan=-1e100).clip(-1e100, 1e100)

    at_posterior = log_ratios(*spaced(length // 2, length, _BRIDGED_DRAWS))
    drawn, in_order = zip(
        *(propose(proposal, problem.prior, rng) for _ in at_posterior), strict=True
    )
    at_proposal = np.where(in_order, log_ratios(drawn, normal.rvs(len(drawn), rng)), -1e100)
    value, error = _bridge(at_posterior.reshape(chains, -1), at_proposal)
    return LogEstimate(value - problem.data.log_volume, error)


def _hyper(logs: Array) -> Hyper:
    return Hyper(LEAST_DF + np.exp(logs[:2]), np.exp(logs[2:]))


def _bridge(at_posterior: Array, at_proposal: Array) -> LogEstimate:
    """Bennett's (1976) estimate, from equally many log ratios at draws of either density."""
    value, log_overlap = bridge_root(at_posterior, at_proposal)
    overlap = 2 * math.exp(max(log_overlap, -100))
    tau = max(autocorrelation_times(special.expit(value - at_posterior)[..., None])[0], 1)
    error = math.sqrt(max(1 / overlap - 1, 1e-9) * (1 + tau) / at_proposal.size)
    # Without overlap, the truth still lies between what either set of draws gives alone.
    high = np.median(at_posterior)
    low = max(at_proposal.max(), high - 1e6)
    return LogEstimate(value, min(error, max(high - low, 2) / 2))


def log_bayes_factor(problem: MixtureProblem, thetas: Array) -> LogEstimate | None:
    """The log Bayes factor of K components over K − 1, if components are empty often enough.

    A mixture with one component empty is a mixture of K − 1. So the factor is the prior chance that
    a component is empty over its posterior chance (Nobile 2004). With a background or labels
    that prior chance is another, and the bridge stands alone.
    """
    if problem.data.outliers or problem.named:
        return None
    rows = problem.counted
    n = problem.data.n
    empty = np.zeros(thetas.shape[:2])
    for chain, draw in np.argwhere(n * np.exp(thetas[..., -1, -1].min(axis=2)) < _NEVER_EMPTY):
        shares = memberships(rows, thetas[chain, draw][None], problem.form.diagonal)[0]
        elsewhere = np.maximum(1 - shares, 1e-300)
        empty[chain, draw] = np.exp(np.log(elsewhere) @ rows.counts).mean()
    if not empty.mean() > 1e-100:
        return None
    ess = empty.size / autocorrelation_times(empty[..., None])[0]
    error = empty.std() / empty.mean() / math.sqrt(ess)
    alpha = problem.concentration
    rest = (problem.k - 1) * alpha
    log_prior = special.betaln(alpha, rest + n) - special.betaln(alpha, rest)
    return LogEstimate(log_prior - math.log(empty.mean()), error) if error < _TOO_ROUGH else None


def loo(
    log_likelihood: Callable[[Array], Array], points: Array, places: Array, parameters: Array
) -> ELPDDataLOO:
    """What ``az.loo(..., pointwise=True)`` gives for the rows ``points[places]``.

    This is PSIS-LOO (Vehtari, Gelman and Gabry 2017), a few rows at a time.
    ``log_likelihood`` turns points into an array of shape (chain, draw, point), and ``parameters``
    has the shape (chain, draw, parameter).
    """
    # ArviZ takes the efficiency of the parameters. Where they mix slowly the likelihood, which has
    # no labels, may do better. Its tails, which PSIS smooths, do not gain from overrelaxation.
    probe = log_likelihood(points[places[:: max(len(places) // _ROWS_FOR_EFFICIENCY, 1)]])
    of_likelihood = _efficiency(np.exp(probe - probe.max(axis=(0, 1))))
    efficiency = max(_efficiency(parameters), min(of_likelihood, 1.0))
    size = probe[..., 0].size
    results = np.empty((3, len(points)))
    step = max(_VALUES_AT_ONCE // size, 1)
    for start in range(0, len(points), step):
        piece = slice(start, start + step)
        values = np.ascontiguousarray(log_likelihood(points[piece]).reshape(size, -1).T)
        log_weights, pareto_k = array_stats.psislw(values, r_eff=efficiency)
        lppd = _log_sum(values) - np.log(size)
        results[:, piece] = _log_sum(values + log_weights), pareto_k, lppd
    elpd, pareto_k, lppd = results[:, places]
    n = len(places)
    good_k = min(1 - 1 / np.log10(size), 0.7)
    coords = {"row": np.arange(n)}
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(n * elpd.var(ddof=int(n > 1)))),
        p=float((lppd - elpd).sum()),
        n_samples=size,
        n_data_points=n,
        scale="log",
        warning=bool((pareto_k > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, coords),
        pareto_k=xr.DataArray(pareto_k, coords),
    )


def _efficiency(draws: Array) -> float:
    """Effective draws a draw, on average over some of the quantities that vary."""
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0)
    some = varying[:: len(varying) // _PARAMETERS_FOR_EFFICIENCY + 1]
    return float(np.mean(1 / autocorrelation_times(draws[..., some]))) if len(some) else 1.0


def _log_sum(values: Array) -> Array:
    """Several times faster than SciPy's ``logsumexp``, which allows for signs and infinities."""
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))
