"""The exact posterior of a small mixture under a conjugate prior, summed over every assignment.

It shares no code with the sampler that it checks.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, multigammaln

from .._numerics.types import Array
from .problem import Problem

MAX_ASSIGNMENTS = 2**20
_CHUNK = 2**17


class Exact(NamedTuple):
    """The log evidence, and the log predictive density at some places, in standardised units."""

    log_evidence: float
    log_predictive: Array


def require_small(n: int, d: int, k: int) -> None:
    """Refuse data whose Kᴺ assignments are too many to sum."""
    limit = MAX_ASSIGNMENTS // math.ceil(d * d / 16)
    if k > 1 and n > (most := int(math.log(limit + 0.5, k))):
        raise ValueError(
            f"The exact posterior sums over all {k}^{n} assignments of rows to components, "
            f"and the limit is {limit:,}. Check with at most {most} rows, such as X[:{most}]."
        )


def enumerate_posterior(problem: Problem, places: Array) -> Exact:
    """Sum over the assignments of exact, complete rows. ``places`` is standardised and (M, D)."""
    k, n = problem.k, problem.data.n
    # Labels are exchangeable, so the last row may as well stay in the first component.
    total = k ** (n - 1)
    step = max(_CHUNK // (k * problem.d * len(places)), 1)
    masses, densities = [], []
    for start in range(0, total, step):
        codes = np.arange(start, min(start + step, total))
        labels = codes[:, None] // k ** np.arange(n) % k
        log_mass, density = _given(problem, labels[:, None] == np.arange(k)[:, None], places)
        masses.append(logsumexp(log_mass))
        densities.append(np.exp(log_mass - masses[-1]) @ density)
    predictive = np.exp(masses - logsumexp(masses)) @ np.array(densities)
    return Exact(logsumexp(masses) + math.log(k), np.log(predictive))


def _given(problem: Problem, members: Array, places: Array) -> tuple[Array, Array]:
    """For (A, K, N) memberships: each one's log mass, and its Student t mixture at the places.

    A diagonal covariance is D independent blocks of size 1, and a full one is a single block.
    Axes are assignment, component, block, and then the block's own.
    """
    alpha, mu0, kappa0, nu0, psi0 = (field[0] for field in problem.prior.fixed)
    k, d, n = problem.k, problem.d, problem.data.n
    size = 1 if problem.form.diagonal else d
    x, places, mu0 = (
        v.reshape(len(v), -1, size) for v in (problem.rows.columns.T, places, mu0[None])
    )
    psi0 = np.diag(psi0)[:, None, None] if problem.form.diagonal else psi0[None]

    counts = members.sum(axis=2)
    kappa = (kappa0 + counts)[..., None]
    mean = (np.tensordot(members, x, 1) + kappa0 * mu0) / kappa[..., None]
    scatter = np.tensordot(members, _outer(x), 1) + kappa0 * _outer(mu0)
    scatter -= kappa[..., None, None] * _outer(mean)
    nu = nu0 + counts[..., None]
    if problem.form.tied:
        scatter = scatter.sum(axis=1, keepdims=True)
        nu = np.full((1, 1, 1), nu0 + n)
    values, vectors = np.linalg.eigh(psi0 + scatter)
    log_det = np.log(values).sum(axis=-1)

    before = multigammaln(nu0 / 2, size) - nu0 / 2 * np.linalg.slogdet(psi0)[1]
    log_mass = (multigammaln(nu / 2, size) - nu / 2 * log_det - before).sum(axis=(1, 2))
    log_mass += d / 2 * (np.log(kappa0 / kappa).sum(axis=(1, 2)) - n * math.log(math.pi))
    log_mass += (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=1)
    log_mass += gammaln(k * alpha) - gammaln(k * alpha + n)

    offsets = (places.swapaxes(0, 1) - mean[..., None, :]) @ vectors
    distance = (offsets**2 / values[..., None, :]).sum(axis=-1)
    shrink = kappa / (kappa + 1)
    constant = gammaln((nu + 1) / 2) - gammaln((nu + 1 - size) / 2)
    constant = constant + (size * np.log(shrink / np.pi) - log_det) / 2
    log_t = constant[..., None] - (nu[..., None] + 1) / 2 * np.log1p(shrink[..., None] * distance)
    weights = (alpha + counts) / (k * alpha + n)
    return log_mass, np.einsum("ak,akm->am", weights, np.exp(log_t.sum(axis=2)))


def _outer(vectors: Array) -> Array:
    return vectors[..., None] * vectors[..., None, :]
