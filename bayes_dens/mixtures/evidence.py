"""The log evidence of a mixture, from its posterior draws."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from .._numerics.types import Array
from .chains import anchors_at, each_draw, pick
from .diagnostics import autocorrelation_times
from .kernels.chain import Draws
from .kernels.hierarchy import LEAST_DF, Hyper
from .kernels.jumps import log_prior_over_anchors, propose
from .kernels.passes import memberships
from .problem import Problem

_ANCHORS, _BRIDGED_DRAWS = 200, 1000
#: A component that is expected to hold more rows than this has no chance of being empty.
_NEVER_EMPTY = 40
#: A mean with a larger relative error rests on too few draws for that error to be known.
_TOO_ROUGH = 0.6


class Estimate(NamedTuple):
    """A logarithm and its Monte Carlo standard error."""

    value: float
    error: float


def pooled(first: Estimate, second: Estimate) -> Estimate:
    """Two estimates of one number, weighted by their precisions."""
    values, errors = np.transpose([first, second])
    weights = errors**-2.0
    return Estimate(float(weights @ values / weights.sum()), float(weights.sum() ** -0.5))


def by_bridge(problem: Problem, draws: Draws, rng: np.random.Generator) -> Estimate:
    """Bridge sampling (Meng and Wong 1996) between the posterior and a mixture of anchors.

    The anchors come from the first half of each chain, and the bridge uses the second.
    """
    chains, length = draws.df.shape[:2]

    def spaced(first: int, stop: int, count: int) -> Draws:
        return pick(
            draws, slice(None), slice(first, stop, math.ceil((stop - first) * chains / count))
        )

    anchors = anchors_at(problem, each_draw(spaced(0, length // 2, _ANCHORS)))
    late = spaced(length // 2, length, _BRIDGED_DRAWS)
    logs = np.log(np.dstack([draws.df - LEAST_DF, draws.scale])).reshape(chains * length, -1)
    spread = np.cov(logs, rowvar=False) + 1e-6 * np.eye(logs.shape[1])
    hypers = stats.multivariate_normal(logs.mean(axis=0), spread)

    def log_ratios(places: list[tuple[Array, Hyper]]) -> Array:
        ratios = np.array([problem.expect(theta)[0] for theta, _ in places])
        ratios += [log_prior_over_anchors(*place, problem.prior, anchors) for place in places]
        if problem.prior.learned:
            ratios -= hypers.logpdf(np.log([[*(h.df - LEAST_DF), *h.scale] for _, h in places]))
        return np.nan_to_num(ratios, nan=-1e100).clip(-1e100, 1e100)

    at_posterior = log_ratios(each_draw(late))
    thetas, in_order = zip(
        *(propose(anchors, problem.form, rng) for _ in at_posterior), strict=True
    )
    drawn = np.exp(hypers.rvs(len(thetas), rng))
    places = [
        (theta, Hyper(LEAST_DF + h[:2], h[2:])) for theta, h in zip(thetas, drawn, strict=True)
    ]
    at_anchors = np.where(in_order, log_ratios(places), -1e100)
    value, error = _bridge(at_posterior.reshape(chains, -1), at_anchors)
    return Estimate(value - problem.data.log_volume, error)


def _bridge(at_posterior: Array, at_anchors: Array) -> Estimate:
    """Bennett's (1976) estimate, from equally many log ratios at draws of either density."""

    def log_overlaps(value: float) -> tuple[float, float]:
        sides = value - at_posterior, at_anchors - value
        one, other = (special.logsumexp(special.log_expit(side), b=1 / side.size) for side in sides)
        return one, other

    high = np.median(at_posterior)
    low = max(at_anchors.max(), high - 1e6)
    value = optimize.brentq(
        lambda v: np.subtract(*log_overlaps(v)), min(low, high) - 50, max(low, high) + 50
    )
    overlap = 2 * math.exp(max(log_overlaps(value)[0], -100))
    slowness = max(autocorrelation_times(special.expit(value - at_posterior)[..., None])[0], 1)
    error = math.sqrt(max(1 / overlap - 1, 1e-9) * (1 + slowness) / at_anchors.size)
    # Without overlap, the truth still lies between what either set of draws gives alone.
    return Estimate(value, min(error, max(high - low, 2) / 2))


def gain_over_one_fewer(problem: Problem, thetas: Array) -> Estimate | None:
    """The log Bayes factor of K components over K − 1, if components are empty often enough.

    A mixture with one component empty is a mixture of K − 1. So the factor is the prior chance that
    a component is empty over its posterior chance (Nobile 2004).
    """
    rows = problem.counted
    n = problem.data.n
    empty = np.zeros(thetas.shape[:2])
    for chain, draw in np.argwhere(n * np.exp(thetas[..., -1, -1].min(axis=2)) < _NEVER_EMPTY):
        shares = memberships(rows, thetas[chain, draw][None], problem.form.diagonal)[0]
        elsewhere = np.maximum(1 - shares, 1e-300)
        empty[chain, draw] = np.exp(np.log(elsewhere) @ rows.counts).mean()
    if not empty.mean() > 1e-100:
        return None
    error = (
        empty.std()
        / empty.mean()
        * math.sqrt(autocorrelation_times(empty[..., None])[0] / empty.size)
    )
    alpha = problem.prior.fixed.alpha[0]
    rest = (problem.k - 1) * alpha
    log_prior = special.betaln(alpha, rest + n) - special.betaln(alpha, rest)
    return Estimate(log_prior - math.log(empty.mean()), error) if error < _TOO_ROUGH else None
