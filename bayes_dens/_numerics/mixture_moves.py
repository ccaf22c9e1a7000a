"""The Markov transition for a Gaussian mixture: Gibbs sweeps, and a Hamiltonian move.

Gibbs sweeps give nearly independent draws when components are apart, and crawl when they overlap.
The Hamiltonian move works on the posterior with the memberships summed out, and does not.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import jit
from .mixture import gradient, sweep
from .mixture_labels import match
from .mixture_updates import Prior, degrees, gibbs, kind_constant, normalise_weights

# A vague prior lets an empty component widen without end; its covariance must stay finite.
_SMALLEST_PIVOT = 1e-70


class Leapfrog(NamedTuple):
    """The settings of the Hamiltonian move.

    Attributes
    ----------
    steps, step_size
        The mean number and length of leapfrog steps.
    odds
        The chance that a transition includes the move.
    reference
        The mixture whose labels the metric refers to.
    free
        A row of (k, i, j) for each free entry of ``theta``. The move changes pivots on the log
        scale, and leaves out the first log weight, which the others determine.
    metric
        The inverse mass matrix.
    momentum
        A square root of the mass matrix.
    """

    steps: int
    step_size: float
    odds: float
    reference: np.ndarray
    free: np.ndarray
    metric: np.ndarray
    momentum: np.ndarray


@jit
def _kind_shares(part: np.ndarray, prior: Prior, constants: np.ndarray, out: np.ndarray) -> float:
    """Write the chance of each kind given a component; return their mean constant plus entropy.

    That and the exponent of their mean kappa and psi add up to the log of the sum over kinds.
    """
    d, top, total, result = len(prior.mu), -np.inf, 0.0, 0.0
    for kind in range(len(out)):
        out[kind] = constants[kind]
        for i in range(d):
            white = 0.0
            for j in range(i + 1):
                white += part[i, j] * (part[d, j] - prior.mu[j])
                for c in range(i + 1):
                    out[kind] -= 0.5 * part[i, j] * prior.psi[kind, j, c] * part[i, c]
            out[kind] -= 0.5 * prior.kappa[kind] * white**2
        top = max(top, out[kind])
    for kind in range(len(out)):
        total += math.exp(out[kind] - top)
    for kind in range(len(out)):
        log_share = out[kind] - top - math.log(total)
        out[kind] = math.exp(log_share)
        result += out[kind] * (constants[kind] - log_share)
    return result


@jit
def log_posterior(
    columns: np.ndarray, theta: np.ndarray, prior: Prior, free: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log density of the free entries, up to a constant, and its gradient."""
    d = len(prior.mu)
    logp, moments = sweep(columns, theta, prior.diagonal, np.int64(0), np.empty(0))
    # The prior's exponent has the form of the likelihood's, so it joins the moments.
    pseudo = np.zeros(theta.shape)
    kinds = len(prior.kappa)
    shares, constants = np.ones(kinds), np.zeros(kinds)
    for kind in range(kinds if kinds > 1 else 0):
        constants[kind] = kind_constant(prior, kind)
    for k in range(len(theta)):
        logp += prior.alpha * theta[k, d, d]
        if kinds > 1:
            logp += _kind_shares(theta[k], prior, constants, shares)
        for kind in range(kinds):
            for i in range(d):
                pull = shares[kind] * prior.kappa[kind] * (prior.mu[i] - theta[k, d, i])
                pseudo[k, d, i] += pull
                moments[k, d, i] += pull
                for j in range(i + 1):
                    term = pull * (prior.mu[j] - theta[k, d, j])
                    term += 0.0 if prior.tied and k else shares[kind] * prior.psi[kind, i, j]
                    pseudo[k, i, j] += term
                    moments[k, i, j] += term
    slope, exponent = gradient(theta, moments), gradient(theta, pseudo)
    for k in range(len(theta)):
        slope[k, d, d] += prior.alpha - math.exp(theta[k, d, d]) * (
            columns.shape[1] + len(theta) * prior.alpha
        )
        for i in range(d):
            power = 1.0 if prior.tied and k else 1.0 + degrees(prior, 0.0, i)
            logp += (
                power * math.log(theta[k, i, i]) if theta[k, i, i] > _SMALLEST_PIVOT else -np.inf
            )
            slope[k, i, i] = slope[k, i, i] * theta[k, i, i] + power
            for j in range(i + 1):
                logp += 0.5 * exponent[k, i, j] * theta[k, i, j]
                if prior.tied and k:
                    slope[0, i, j] += slope[k, i, j]
    out = np.empty(len(free))
    for p in range(len(free)):
        out[p] = slope[free[p, 0], free[p, 1], free[p, 2]]
    return logp, out


@jit(reorder=True)
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> float:
    """Write ``matrix @ vector`` to ``out``; return half the quadratic form."""
    form = 0.0
    for i in range(len(out)):
        total = 0.0
        for j in range(len(out)):
            total += matrix[i, j] * vector[j]
        out[i] = total
        form += 0.5 * total * vector[i]
    return form


@jit
def _drift(
    theta: np.ndarray, velocity: np.ndarray, time: float, free: np.ndarray, tied: bool
) -> None:
    d = theta.shape[1] - 1
    for p in range(len(free)):
        k, i, j = free[p, 0], free[p, 1], free[p, 2]
        for owner in range(k, len(theta) if tied and i < d else k + 1):
            if i == j < d:
                theta[owner, i, j] *= math.exp(time * velocity[p])
            else:
                theta[owner, i, j] += time * velocity[p]
    normalise_weights(theta)


@jit
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]


@jit
def _hamiltonian(
    columns: np.ndarray,
    theta: np.ndarray,
    prior: Prior,
    leapfrog: Leapfrog,
    rng: np.random.Generator,
) -> float:
    """Move ``theta`` in place; return the acceptance probability that the energy error gives.

    The metric holds for the reference's labels, so the move relabels first and back afterwards.
    It is reversible because a proposal that would be labelled differently is rejected.
    """
    order, moved = match(theta, leapfrog.reference), np.empty(theta.shape)
    for k in range(len(theta)):
        _copy(theta[order[k]], moved[k])
    size = len(leapfrog.free)
    momentum, velocity = np.empty(size), np.empty(size)
    for p in range(size):
        velocity[p] = rng.standard_normal()
    _multiply(leapfrog.momentum, velocity, momentum)
    logp, slope = log_posterior(columns, moved, prior, leapfrog.free)
    before = _multiply(leapfrog.metric, momentum, velocity) - logp
    step = leapfrog.step_size * (0.5 + rng.random())
    for _ in range(int(leapfrog.steps * (0.6 + 0.8 * rng.random()) + 0.5)):
        for p in range(size):
            momentum[p] += 0.5 * step * slope[p]
        _multiply(leapfrog.metric, momentum, velocity)
        _drift(moved, velocity, step, leapfrog.free, prior.tied)
        logp, slope = log_posterior(columns, moved, prior, leapfrog.free)
        if not abs(logp) < np.inf:
            return 0.0
        for p in range(size):
            momentum[p] += 0.5 * step * slope[p]
    gain = before - (_multiply(leapfrog.metric, momentum, velocity) - logp)
    acceptance = math.exp(min(gain, 0.0)) if gain > -700 else 0.0
    if rng.random() < acceptance:
        relabelled = match(moved, leapfrog.reference)
        for k in range(len(theta)):
            if relabelled[k] != k:
                return acceptance
        for k in range(len(theta)):
            _copy(moved[k], theta[order[k]])
    return acceptance


@jit
def advance(
    columns: np.ndarray,
    theta: np.ndarray,
    prior: Prior,
    sweeps: int,
    leapfrog: Leapfrog | None,
    thin: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> float:
    """Fill ``out`` with every ``thin``-th state after ``theta``; sum their mean acceptances."""
    accepted = 0.0
    for s in range(len(out)):
        for _ in range(thin):
            for _ in range(sweeps):
                theta = gibbs(columns, theta, prior, rng)
            # Numba compiles this branch only for a run that has the move.
            if leapfrog is not None and rng.random() < leapfrog.odds:
                accepted += _hamiltonian(columns, theta, prior, leapfrog, rng) / thin
        for k in range(len(theta)):
            _copy(theta[k], out[s, k])
    return accepted
