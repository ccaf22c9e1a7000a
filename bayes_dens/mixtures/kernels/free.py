"""A mixture as a point in unconstrained coordinates, and a Metropolis move in them.

What is learnt in warm-up holds for the labels of a ``reference`` mixture, so a move relabels first
and back afterwards. It is reversible because a proposal that would be labelled differently is
rejected. The weight of a background stays as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import block_size, degrees
from .hierarchy import Hyper, KernelPrior, State, log_prior
from .labels import match
from .layout import ScaledRows, copy_into, log_total_weight, normalise_weights
from .passes import log_densities

# A vague prior lets an empty component widen without end; its covariance must stay finite.
_SMALLEST_PIVOT = 1e-70
#: The degrees of freedom of the proposal. With more, a chain stays longer in a skewed tail.
_DF = 30.0


class NormalFit(NamedTuple):
    """Normal(mean, root rootᵀ), fitted to the `coordinates` of draws; ``whitening`` is root⁻¹."""

    reference: Array
    free: Array
    mean: Array
    root: Array
    whitening: Array


@jit
def coordinates(thetas: Array, free: Array) -> Array:
    """The entries of S mixtures that have a row (k, i, j) in ``free``.

    Pivots are on the log scale, and log weights are relative to the first, which is not free.
    """
    d = thetas.shape[2] - 1
    values = np.empty((len(thetas), len(free)))
    for s in range(len(thetas)):
        for p in range(len(free)):
            k, i, j = free[p, 0], free[p, 1], free[p, 2]
            values[s, p] = thetas[s, k, i, j]
            if j == d:
                values[s, p] -= thetas[s, 0, d, d]
            elif i == j:
                values[s, p] = math.log(values[s, p])
    return values


@jit
def log_free_prior(theta: Array, hyper: Hyper, prior: KernelPrior) -> float:
    """The prior's log density in `coordinates`, up to a constant."""
    d = len(hyper.scale)
    logp = log_prior(theta, hyper, prior) - len(theta) * log_total_weight(theta)
    for k in range(len(theta)):
        logp += theta[k, d, d]
        for i in range(0 if prior.form.tied and k else d):
            if not theta[k, i, i] > _SMALLEST_PIVOT:
                return -np.inf
            power = degrees(-block_size(d, prior.form) - 1.0, i, d, prior.form)
            logp += power * math.log(theta[k, i, i])
    return logp


@jit(reorder=True)
def multiply(matrix: Array, vector: Array, out: Array) -> float:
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
def drift(theta: Array, velocity: Array, time: float, free: Array, tied: bool) -> None:
    """Add ``time * velocity`` to the `coordinates` of ``theta``."""
    d = theta.shape[1] - 1
    log_total = log_total_weight(theta)
    for p in range(len(free)):
        k, i, j = free[p, 0], free[p, 1], free[p, 2]
        for owner in range(k, len(theta) if tied and i < d else k + 1):
            if i == j < d:
                theta[owner, i, j] *= math.exp(time * velocity[p])
            else:
                theta[owner, i, j] += time * velocity[p]
    normalise_weights(theta, log_total)


@jit
def relabelled(theta: Array, reference: Array, named: int) -> tuple[Array, Array]:
    """The order that matches ``theta`` to the reference, and a copy of ``theta`` in that order."""
    order = match(theta, reference, named)
    moved = np.empty(theta.shape)
    for k in range(len(theta)):
        copy_into(theta[order[k]], moved[k])
    return order, moved


@jit
def accept(moved: Array, theta: Array, order: Array, reference: Array, named: int) -> bool:
    """Undo `relabelled`, and so move ``theta``, unless ``moved`` has changed its labels."""
    new_order = match(moved, reference, named)
    for k in range(len(theta)):
        if new_order[k] != k:
            return False
    for k in range(len(theta)):
        copy_into(moved[k], theta[order[k]])
    return True


@jit
def crank_nicolson(
    rows: ScaledRows,
    state: State,
    prior: KernelPrior,
    normal: NormalFit,
    correlation: float,
    log_likelihood: float,
    rng: np.random.Generator,
) -> tuple[bool, float]:
    """A Metropolis step whose proposal is reversible under ``normal``, given Student tails.

    It is the preconditioned Crank-Nicolson step (Cotter et al. 2013), with a random variance.
    It takes one pass over the rows if the state's ``log_likelihood`` is known, and two if that is
    NaN. Returns whether it moved, and the log likelihood afterwards.
    """
    theta, hyper, _ = state
    order, moved = relabelled(theta, normal.reference, prior.named)
    stack = moved.reshape((1, *moved.shape))
    if math.isnan(log_likelihood):
        log_likelihood = log_densities(rows, stack, prior.form.diagonal).sum()
    log_ratio = -log_likelihood - log_free_prior(moved, hyper, prior)
    offset = coordinates(stack, normal.free)[0]
    for p in range(len(offset)):
        offset[p] -= normal.mean[p]
    step = np.empty(len(offset))
    multiply(normal.whitening, offset, step)
    before = _DF
    for p in range(len(step)):
        before += step[p] ** 2
    sd = math.sqrt((1 - correlation**2) * before / 2 / rng.standard_gamma((_DF + len(step)) / 2))
    after = _DF
    for p in range(len(step)):
        new = correlation * step[p] + sd * rng.standard_normal()
        after += new**2
        step[p] = new - step[p]
    log_ratio += (_DF + len(step)) / 2 * math.log(after / before)
    multiply(normal.root, step, offset)
    drift(moved, offset, 1.0, normal.free, prior.form.tied)
    proposed = log_densities(rows, stack, prior.form.diagonal).sum()
    log_ratio += proposed + log_free_prior(moved, hyper, prior)
    if log_ratio > -rng.standard_exponential() and accept(
        moved, theta, order, normal.reference, prior.named
    ):
        return True, proposed
    return False, log_likelihood
