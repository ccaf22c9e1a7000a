"""The conjugate update of a Gaussian mixture, and the EM and Gibbs steps made from it.

Arrays are laid out as in :mod:`.mixture`.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import jit
from .mixture import sweep

# Keeps draws from a vague prior finite. A component this wide explains no point either way.
_SMALLEST_CHI2 = 1e-100


class Prior(NamedTuple):
    """w ~ Dirichlet(alpha), Σₖ ~ InverseWishart(nu, psi), μₖ ~ N(mu, Σₖ / kappa).

    ``kappa`` is (S,) and ``psi`` (S, D, D): each component is of one of S kinds, with equal odds.
    A ``tied`` covariance is of the first kind.

    If ``diagonal``, each variance is a one-dimensional inverse Wishart with ``nu`` degrees of
    freedom. With ``alpha``, ``kappa``, ``nu`` and ``psi`` at zero, EM is maximum likelihood.
    """

    alpha: float
    mu: np.ndarray
    kappa: np.ndarray
    nu: float
    psi: np.ndarray
    diagonal: bool
    tied: bool


@jit(inline=True)
def degrees(prior: Prior, count: float, i: int) -> float:
    """Degrees of freedom of the i-th pivot of the precision, after ``count`` points."""
    return prior.nu + count - (0 if prior.diagonal else len(prior.mu) - 1 - i)


@jit
def invert(part: np.ndarray) -> None:
    """Invert the lower triangular matrix of one component in place."""
    for i in range(len(part) - 1):
        pivot = 1.0 / part[i, i]
        for j in range(i):
            total = 0.0
            for c in range(j, i):
                total += part[i, c] * part[c, j]
            part[i, j] = -total * pivot
        part[i, i] = pivot


@jit
def _factor(part: np.ndarray, floor: np.ndarray) -> None:
    """Replace one component's matrix by its Cholesky factor, with no squared pivot below floor."""
    for i in range(len(part) - 1):
        for j in range(i + 1):
            total = part[i, j]
            for c in range(j):
                total -= part[i, c] * part[j, c]
            if j < i:
                part[i, j] = total / part[j, j]
            else:
                part[i, i] = math.sqrt(max(total, floor[i], 1e-15 * part[i, i]))


@jit
def update(theta: np.ndarray, moments: np.ndarray, prior: Prior, kinds: np.ndarray) -> np.ndarray:
    """Each component's posterior psi (lower half), its posterior mu, and the points behind psi."""
    d = len(prior.mu)
    out, offset = np.zeros(theta.shape), np.empty(d)
    for k in range(len(theta)):
        home, count = 0 if prior.tied else k, max(moments[k, d, d], 1e-300)
        kind = kinds[k]
        kappa = prior.kappa[kind]
        share = count / (kappa + count)
        out[home, d, d] += moments[k, d, d]
        for i in range(d):
            shift = moments[k, d, i] / count
            offset[i] = theta[k, d, i] + shift - prior.mu[i]
            out[k, d, i] = prior.mu[i] + share * offset[i]
            for j in range(i if prior.diagonal else 0, i + 1):
                scatter = moments[k, i, j] - shift * moments[k, d, j]
                out[home, i, j] += (
                    (max(scatter, 0.0) if i == j else scatter)  # tied rows may round below zero
                    + kappa * share * offset[i] * offset[j]
                    + (prior.psi[kind, i, j] if k == home else 0.0)
                )
    return out


@jit
def _log_normaliser(part: np.ndarray, kappa: float, nu: float) -> float:
    """log(kappa^(D/2) |psi|^(nu/2)), for the psi in ``part``, which is overwritten."""
    d = len(part) - 1
    _factor(part, np.zeros(d))
    total = d / 2 * math.log(kappa)
    for i in range(d):
        total += nu * math.log(part[i, i])
    return total


@jit
def kind_constant(prior: Prior, kind: int) -> float:
    """The part of the prior's log normalising constant that depends on the kind."""
    d = len(prior.mu)
    part = np.empty((d + 1, d + 1))
    for i in range(d):
        for j in range(i + 1):
            part[i, j] = prior.psi[kind, i, j]
    return _log_normaliser(part, prior.kappa[kind], prior.nu)


@jit
def kind_odds(theta: np.ndarray, moments: np.ndarray, prior: Prior) -> np.ndarray:
    """(K, S) log odds of each component's kind, given its points alone."""
    odds = np.zeros((len(theta), 1 if prior.tied else len(prior.kappa)))
    if odds.shape[1] > 1:
        kinds = np.zeros(len(theta), np.int64)
        for kind in range(odds.shape[1]):
            for k in range(len(theta)):
                kinds[k] = kind
            after, constant = update(theta, moments, prior, kinds), kind_constant(prior, kind)
            for k in range(len(theta)):
                count = moments[k, -1, -1]
                kappa, nu = prior.kappa[kind] + count, prior.nu + count
                odds[k, kind] = constant - _log_normaliser(after[k], kappa, nu)
    return odds


@jit
def _likeliest(odds: np.ndarray) -> np.ndarray:
    kinds = np.zeros(len(odds), np.int64)
    for k in range(len(odds)):
        for kind in range(1, odds.shape[1]):
            if odds[k, kind] > odds[k, kinds[k]]:
                kinds[k] = kind
    return kinds


@jit
def _share(theta: np.ndarray, k: int) -> None:
    for i in range(theta.shape[1] - 1):
        for j in range(i + 1):
            theta[k, i, j] = theta[0, i, j]


@jit
def normalise_weights(theta: np.ndarray) -> None:
    """Make the weights sum to 1."""
    top, total = -np.inf, 0.0
    for k in range(len(theta)):
        top = max(top, theta[k, -1, -1])
    for k in range(len(theta)):
        total += math.exp(theta[k, -1, -1] - top)
    for k in range(len(theta)):
        theta[k, -1, -1] -= top + math.log(total)


@jit
def em(
    columns: np.ndarray,
    theta: np.ndarray,
    prior: Prior,
    floor: np.ndarray,
    steps: int,
    tolerance: float,
) -> tuple[np.ndarray, int]:
    """Up to ``steps`` EM steps, until the log likelihood changes by less than ``tolerance``.

    No variance, given the columns before it, falls below ``floor``. Also returns the steps left.
    """
    d = len(prior.mu)
    previous, unscaled = -np.inf, np.empty(0)
    for step in range(steps):
        log_likelihood, moments = sweep(columns, theta, prior.diagonal, np.int64(0), unscaled)
        if abs(log_likelihood - previous) < tolerance:
            return theta, steps - step
        previous = log_likelihood
        theta = update(theta, moments, prior, _likeliest(kind_odds(theta, moments, prior)))
        for k in range(len(theta)):
            if prior.tied and k:
                _share(theta, k)
            else:
                count = max(prior.nu + theta[k, d, d], 1e-300)
                for i in range(d):
                    for j in range(i + 1):
                        theta[k, i, j] /= count
                _factor(theta[k], floor)
                invert(theta[k])
            theta[k, d, d] = math.log(max(prior.alpha + moments[k, d, d], 1e-300))
        normalise_weights(theta)
    return theta, 0


@jit
def _log_gamma_draw(shape: float, rng: np.random.Generator) -> float:
    """The log of a Gamma(shape, 1) draw, which itself underflows for small shapes."""
    if shape > 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + math.log(1 - rng.random()) / shape


@jit
def gibbs(
    columns: np.ndarray, theta: np.ndarray, prior: Prior, rng: np.random.Generator
) -> np.ndarray:
    """Draw every point's component, then the kinds, weights, covariances and means."""
    d = len(prior.mu)
    seed = (np.int64(rng.random() * 2.0**53) << 9) + 1
    row = np.zeros(d)
    moments = sweep(columns, theta, prior.diagonal, seed, np.empty(0))[1]
    odds = kind_odds(theta, moments, prior)
    for k in range(len(theta) if odds.shape[1] > 1 else 0):
        for kind in range(odds.shape[1]):
            odds[k, kind] -= math.log(-math.log(rng.random()))  # Gumbel noise makes the best a draw
    kinds = _likeliest(odds)
    theta = update(theta, moments, prior, kinds)
    for k in range(len(theta)):
        part, count = theta[k], moments[k, d, d]
        if prior.tied and k:
            _share(theta, k)
        else:
            for i in range(d):
                row[i] = 0.0
            _factor(part, row)
            invert(part)
            # Bartlett: R = B chol(psi)⁻¹, with chi pivots and normals below them in B.
            for i in range(d - 1, -1, -1):
                chi2 = 2 * math.exp(_log_gamma_draw(degrees(prior, part[d, d], i) / 2, rng))
                pivot = math.sqrt(max(chi2, _SMALLEST_CHI2))
                for j in range(i + 1):
                    part[i, j] *= pivot
                for c in range(0 if prior.diagonal else i):
                    normal = rng.standard_normal()
                    for j in range(c + 1):
                        part[i, j] += normal * part[c, j]
        for i in range(d):
            total = rng.standard_normal() / math.sqrt(prior.kappa[kinds[k]] + count)
            for j in range(i):
                total -= part[i, j] * row[j]
            row[i] = total / part[i, i]
            part[d, i] += row[i]
        part[d, d] = _log_gamma_draw(prior.alpha + count, rng)
    normalise_weights(theta)
    return theta
