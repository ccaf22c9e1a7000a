"""The exact posterior predictive of a small mixture, by summing over every assignment.

It shares no code with the sampler that it checks.
"""

import math

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from .problem import Problem

MAX_ASSIGNMENTS = 2**20
_CHUNK = 2**17


def require_small(n: int, k: int, d: int) -> None:
    """Refuse data whose Kᴺ assignments are too many to sum."""
    limit = MAX_ASSIGNMENTS // math.ceil(d * d / 16)
    if k > 1 and n > (most := int(math.log(limit + 0.5, k))):
        raise ValueError(
            f"The exact posterior sums over all {k}^{n} assignments of rows to components, "
            f"and the limit is {limit:,}. Check with at most {most} rows, such as X[:{most}]."
        )


def log_predictive(problem: Problem, places: np.ndarray) -> np.ndarray:
    """The log posterior predictive density at standardised (M, D) ``places``."""
    # Labels are exchangeable, so the last row may as well stay in the first component.
    total, k = problem.k ** (problem.n - 1), problem.k
    step = max(_CHUNK // (k * problem.d * len(places) * len(problem.prior.kappa)), 1)
    masses, densities = [], []
    for start in range(0, total, step):
        codes = np.arange(start, min(start + step, total))
        labels = codes[:, None] // k ** np.arange(problem.n) % k
        log_mass, density = _given(problem, labels[:, None] == np.arange(k)[:, None], places)
        masses.append(logsumexp(log_mass))
        densities.append(np.exp(log_mass - masses[-1]) @ density)
    return np.log(np.exp(masses - logsumexp(masses)) @ np.array(densities))


def _given(problem: Problem, members: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """For (A, K, N) memberships: each one's log mass, and its Student t mixture at the places."""
    prior, counts = problem.prior, members.sum(axis=2)
    kinds = zip(prior.kappa, prior.psi, strict=True)
    evidence, density = zip(*(_of_kind(problem, members, places, *k) for k in kinds), strict=True)
    log_mass = (logsumexp(evidence, axis=0) + gammaln(prior.alpha + counts)).sum(axis=1)
    weights = (prior.alpha + counts) / (problem.k * prior.alpha + problem.n)
    return log_mass, np.einsum("sak,sakm->am", weights * softmax(evidence, axis=0), density)


def _of_kind(
    problem: Problem, members: np.ndarray, places: np.ndarray, strength: float, psi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's log evidence and Student t density, if its prior has this kappa and psi.

    A diagonal covariance is D independent blocks of size 1, and a full one is a single block.
    Axes are assignment, component, block, and then the block's own.
    """
    prior = problem.prior
    size = 1 if prior.diagonal else problem.d
    x, places, mu = (
        v.reshape(len(v), -1, size) for v in (problem.columns.T, places, prior.mu[None])
    )
    psi = np.diag(psi)[:, None, None] if prior.diagonal else psi
    counts = members.sum(axis=2)
    kappa = (strength + counts)[..., None]
    mean = (np.tensordot(members, x, 1) + strength * mu) / kappa[..., None]
    scatter = np.tensordot(members, _outer(x), 1) + strength * _outer(mu)
    scatter -= kappa[..., None, None] * _outer(mean)
    nu = prior.nu + counts[..., None]
    if prior.tied:
        scatter, nu = scatter.sum(axis=1, keepdims=True), np.full((1, 1, 1), prior.nu + problem.n)
    values, vectors = np.linalg.eigh(psi + scatter)
    log_det = np.log(values).sum(axis=-1)
    gammas = gammaln((nu[..., None] - np.arange(size)) / 2).sum(axis=-1)
    evidence = (gammas - nu / 2 * log_det).sum(axis=2) / (problem.k if prior.tied else 1)
    evidence = evidence + problem.d / 2 * np.log(strength / kappa[..., 0])
    evidence += prior.nu / 2 * np.linalg.slogdet(psi)[1].sum()
    offsets = (places.swapaxes(0, 1) - mean[..., None, :]) @ vectors
    distance = (offsets**2 / values[..., None, :]).sum(axis=-1)
    shrink = kappa / (kappa + 1)
    constant = gammaln((nu + 1) / 2) - gammaln((nu + 1 - size) / 2)
    constant = constant + (size * np.log(shrink / np.pi) - log_det) / 2
    log_t = constant[..., None] - (nu[..., None] + 1) / 2 * np.log1p(shrink[..., None] * distance)
    return evidence, np.exp(log_t.sum(axis=2))


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * vectors[..., None, :]
