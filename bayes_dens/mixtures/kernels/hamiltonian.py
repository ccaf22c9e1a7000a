"""Hamiltonian Monte Carlo (Neal 2011) on a mixture's posterior, with the allocations summed out.

Gibbs sweeps give nearly independent draws when components are apart, and crawl when they overlap.
This move does not. It leaves the weight of a background as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import degrees
from .free import accept, drift, log_free_prior, multiply, relabelled
from .hierarchy import Hyper, KernelPrior, State, expected_prior
from .layout import ScaledRows, log_total_weight
from .passes import expect, gradient

#: An energy error beyond this, of either sign, shows that the trajectory has diverged.
#: Such a path would have next to no chance in one direction, so the exact value matters little.
_DIVERGED = 100.0


class Leapfrog(NamedTuple):
    """The settings of the Hamiltonian move.

    Attributes
    ----------
    steps, step_size
        The mean number and length of leapfrog steps.
    reference
        The mixture whose labels the metric refers to.
    free
        As in `coordinates`.
    metric
        The inverse mass matrix.
    momentum
        A square root of the mass matrix.
    """

    steps: int
    step_size: float
    reference: Array
    free: Array
    metric: Array
    momentum: Array


@jit
def log_posterior(
    rows: ScaledRows, theta: Array, hyper: Hyper, prior: KernelPrior, free: Array
) -> tuple[float, Array]:
    """The log density of the free entries, up to a constant, and its gradient."""
    d = len(hyper.scale)
    form = prior.form
    logp, moments = expect(rows, theta, form.diagonal)
    logp += log_free_prior(theta, hyper, prior)
    # By Fisher's identity the prior has the gradient of `expected_prior`, whose exponent has the
    # form of the likelihood's and so joins the moments.
    given, mean_taus = expected_prior(theta, hyper, prior)
    total_count = 0.0
    for k in range(len(theta)):
        total_count += moments[k, d, d] + given.alpha[k]
        for i in range(d):
            pull = given.kappa[k] * (given.mu[k, i] - theta[k, d, i])
            moments[k, d, i] += pull
            for j in range(i + 1):
                moments[k, i, j] += pull * (given.mu[k, j] - theta[k, d, j])
                moments[k, i, j] += 0.0 if form.tied and k else given.psi[k, i, j]
    slope = gradient(theta, moments)
    log_total = log_total_weight(theta)
    for k in range(len(theta)):
        slope[k, d, d] += given.alpha[k] - math.exp(theta[k, d, d] - log_total) * total_count
        for i in range(d):
            slope[k, d, i] -= mean_taus[k, i] * theta[k, d, i]
            slope[k, i, i] = slope[k, i, i] * theta[k, i, i] + (given.kappa[k] > 0)
            if form.tied and k:
                for j in range(i + 1):
                    slope[0, i, j] += slope[k, i, j]
            else:
                slope[k, i, i] += degrees(given.nu[k], i, d, form)
    out = np.empty(len(free))
    for p in range(len(free)):
        out[p] = slope[free[p, 0], free[p, 1], free[p, 2]]
    return logp, out


@jit
def hamiltonian(
    rows: ScaledRows, state: State, prior: KernelPrior, leapfrog: Leapfrog, rng: np.random.Generator
) -> float:
    """Move the mixture in place; return the acceptance probability that the energy error gives."""
    theta, hyper, _ = state
    order, moved = relabelled(theta, leapfrog.reference, prior.named)
    size = len(leapfrog.free)
    momentum, velocity = np.empty(size), np.empty(size)
    for p in range(size):
        velocity[p] = rng.standard_normal()
    multiply(leapfrog.momentum, velocity, momentum)
    logp, slope = log_posterior(rows, moved, hyper, prior, leapfrog.free)
    before = multiply(leapfrog.metric, momentum, velocity) - logp
    step = leapfrog.step_size * (0.5 + rng.random())
    for _ in range(int(leapfrog.steps * (0.6 + 0.8 * rng.random()) + 0.5)):
        for p in range(size):
            momentum[p] += 0.5 * step * slope[p]
        multiply(leapfrog.metric, momentum, velocity)
        drift(moved, velocity, step, leapfrog.free, prior.form.tied)
        logp, slope = log_posterior(rows, moved, hyper, prior, leapfrog.free)
        if not abs(logp) < np.inf:
            return 0.0
        for p in range(size):
            momentum[p] += 0.5 * step * slope[p]
    log_ratio = before - (multiply(leapfrog.metric, momentum, velocity) - logp)
    acceptance = math.exp(min(log_ratio, 0.0)) if abs(log_ratio) < _DIVERGED else 0.0
    if rng.random() < acceptance:
        accept(moved, theta, order, leapfrog.reference, prior.named)
    return acceptance
