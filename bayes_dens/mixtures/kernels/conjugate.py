"""The conjugate distribution of a mixture's parameters: its update, draws and density, and EM.

The update is that of `MvNormalMeanCovariance`, in a form that compiled loops can call.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .layout import (
    HALF_LOG_2PI,
    TINY,
    ScaledRows,
    copy_into,
    factor,
    log_det_root,
    log_outlier_weight,
    log_total_weight,
    normalise_weights,
    precisions,
    set_covariance,
)
from .passes import expect

# Keeps draws from a vague prior finite. A component this wide explains no point either way.
_SMALLEST_CHI2 = 1e-100
#: Overrelaxation needs nearly normal conditionals, which a component with fewer points lacks.
_FEW_POINTS = 10
#: The share of Gamma draws that are independent. More leave a tail sooner, and overrelax less.
_INDEPENDENT_SHARE = 0.05


class CovForm(NamedTuple):
    """Whether the covariances are diagonal, and whether all components share one."""

    diagonal: bool
    tied: bool


class Conjugate(NamedTuple):
    """w ~ Dirichlet(alpha), Σₖ ~ InverseWishart(nuₖ, psiₖ) and μₖ ~ N(muₖ, Σₖ / kappaₖ).

    Each field has a leading axis of components, and only the lower half of ``psi`` is read. A
    diagonal covariance is D one-dimensional inverse Wisharts, each with ``nu`` degrees of freedom.
    A tied one has the same ``nu`` and ``psi`` in every component.

    With a background, its weight ε is Beta(*outliers) and component k has the weight (1 − ε) wₖ.
    Without one, ``outliers`` is empty.
    """

    alpha: Array
    mu: Array
    kappa: Array
    nu: Array
    psi: Array
    outliers: Array


@jit(inline=True)
def block_size(d: int, form: CovForm) -> int:
    """The size of the matrices that are inverse Wishart."""
    return 1 if form.diagonal else d


@jit(inline=True)
def degrees(nu: float, i: int, d: int, form: CovForm) -> float:
    """The degrees of freedom of the i-th pivot of a Wishart precision."""
    return nu if form.diagonal else nu - (d - 1 - i)


@jit
def log_wishart_divisor(nu: float, d: int, form: CovForm) -> float:
    """The log of what normalises an inverse Wishart density whose ``psi`` is the identity."""
    total = nu * d / 2 * math.log(2) + d * (block_size(d, form) - 1) / 4 * math.log(math.pi)
    for i in range(d):
        total += math.lgamma(degrees(nu, i, d, form) / 2)
    return total


@jit
def update(prior: Conjugate, theta: Array, moments: Array, form: CovForm) -> Conjugate:
    """The posterior, given the ``moments`` of each component's points about ``theta``'s means."""
    d = prior.mu.shape[1]
    alpha, kappa, nu = prior.alpha.copy(), prior.kappa.copy(), prior.nu.copy()
    mu, psi = prior.mu.copy(), prior.psi.copy()
    offset = np.empty(d)
    for k in range(len(theta)):
        count = moments[k, d, d]
        if count < TINY:
            continue
        owner = 0 if form.tied else k
        alpha[k] += count
        kappa[k] += count
        nu[owner] += count
        pull = prior.kappa[k] / kappa[k]
        for i in range(d):
            shift = moments[k, d, i] / count
            offset[i] = theta[k, d, i] + shift - prior.mu[k, i]
            mu[k, i] = theta[k, d, i] + shift - pull * offset[i]
            for j in range(i if form.diagonal else 0, i + 1):
                scatter = moments[k, i, j] - shift * moments[k, d, j]
                if i == j:
                    scatter = max(scatter, 0.0)  # equal rows may round below zero
                psi[owner, i, j] += scatter + pull * count * offset[i] * offset[j]
    for k in range(1, len(theta) if form.tied else 0):
        nu[k] = nu[0]
        copy_into(psi[0], psi[k])
    outliers = prior.outliers.copy()
    for k in range(len(moments) if len(outliers) else 0):
        outliers[1 if k < len(theta) else 0] += moments[k, d, d]
    return Conjugate(alpha, mu, kappa, nu, psi, outliers)


@jit
def log_gamma_draw(shape: float, rng: np.random.Generator) -> float:
    """The log of a Gamma(shape, 1) draw, which itself underflows for small shapes."""
    if shape > 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + math.log(1 - rng.random()) / shape


@jit(inline=True)
def correlation_for(count: float, correlation: float) -> float:
    """The ``correlation`` of a component's successive draws, or 0 if it has few points."""
    return correlation if count >= _FEW_POINTS else 0.0


@jit
def _next_normal(before: float, correlation: float, rng: np.random.Generator) -> float:
    """Overrelaxation (Adler 1981): a reversible move of a standard normal variable."""
    noise = math.sqrt(1 - correlation**2) * rng.standard_normal()
    return correlation * before + noise if correlation else noise


@jit
def _next_log_gamma(
    before: float, shape: float, correlation: float, rng: np.random.Generator
) -> float:
    """A reversible move of the log of a Gamma(shape, 1) variable, whose value was ``before``.

    Its cube root is nearly normal (Wilson and Hilferty 1931), and a Metropolis test makes up the
    difference. That test can hold a value far in the tail, so some draws are independent.
    """
    if correlation == 0 or shape < _FEW_POINTS / 2 or rng.random() < _INDEPENDENT_SHARE:
        return log_gamma_draw(shape, rng)
    mode = shape - 1 / 3
    sd = 1 / math.sqrt(9 * mode)
    old = ((before / mode) ** (1 / 3) - 1) / sd
    new = _next_normal(old, correlation, rng)
    after = mode * (1 + sd * new) ** 3
    log_ratio = mode * math.log(after / before) + before - after + (new**2 - old**2) / 2
    return math.log(after if log_ratio > -rng.standard_exponential() else before)


@jit
def redraw(
    source: Conjugate, before: Array, correlation: float, form: CovForm, rng: np.random.Generator
) -> Array:
    """A reversible move from the mixture ``before``, which leaves ``source`` as it is.

    The independent normal and Gamma variables behind a draw each have about this ``correlation``
    with those behind ``before``. At 0 the result is an independent draw.
    """
    count, d = source.mu.shape
    theta = np.zeros((count, d + 1, d + 1))
    no_floor, noise, old = np.zeros(d), np.empty(d), np.empty(d)
    total_gamma = rng.standard_gamma(source.alpha.sum()) if correlation else 1.0
    log_total = 0.0
    if len(source.outliers):
        total_gamma /= math.exp(log_total_weight(before))
        log_odds = log_gamma_draw(source.outliers[0], rng) - log_gamma_draw(source.outliers[1], rng)
        log_total = -math.log1p(math.exp(log_odds))
    for k in range(count):
        part = theta[k]
        own = correlation_for(source.kappa[k], correlation)
        if form.tied and k:
            copy_into(theta[0, :d], part[:d])
        else:
            # Bartlett: R = B chol(psi)⁻¹, with chi pivots and normals below them in B.
            set_covariance(part, source.psi[k], no_floor)
            for i in range(d - 1, -1, -1):
                for c in range(i, -1, -1):  # row i of the B behind ``before``
                    total = before[k, i, c]
                    for j in range(c + 1, i + 1):
                        total -= old[j] * part[j, c]
                    old[c] = total / part[c, c]
                shape = degrees(source.nu[k], i, d, form) / 2
                chi2 = 2 * math.exp(_next_log_gamma(old[i] ** 2 / 2, shape, own, rng))
                pivot = math.sqrt(max(chi2, _SMALLEST_CHI2))
                for j in range(i + 1):
                    part[i, j] *= pivot
                for c in range(0 if form.diagonal else i):
                    normal = _next_normal(old[c], own, rng)
                    for j in range(c + 1):
                        part[i, j] += normal * part[c, j]
        root_kappa = math.sqrt(max(source.kappa[k], TINY))
        for i in range(d):
            white = 0.0
            for j in range(i + 1):
                white += before[k, i, j] * (before[k, d, j] - source.mu[k, j])
            total = _next_normal(root_kappa * white, own, rng) / root_kappa
            for j in range(i):
                total -= part[i, j] * noise[j]
            noise[i] = total / part[i, i]
            part[d, i] = source.mu[k, i] + noise[i]
        gamma = total_gamma * math.exp(before[k, d, d])
        part[d, d] = _next_log_gamma(gamma, source.alpha[k], own, rng)
    normalise_weights(theta, log_total)
    return theta


@jit
def log_constant(source: Conjugate, form: CovForm) -> float:
    """The log of the factor that normalises the density of all but the background's weight."""
    count, d = source.mu.shape
    chol = source.psi.copy()
    total = alpha = 0.0
    for k in range(count):
        alpha += source.alpha[k]
        total += d * (math.log(source.kappa[k]) / 2 - HALF_LOG_2PI) - math.lgamma(source.alpha[k])
        if not (form.tied and k):
            factor(chol[k], np.zeros(d))
            total -= log_wishart_divisor(source.nu[k], d, form)
            for i in range(d):
                total += source.nu[k] * math.log(chol[k, i, i])
    return total + math.lgamma(alpha)


@jit
def log_outlier_density(outliers: Array, theta: Array) -> float:
    """The log Beta(*outliers) density of the background's weight; 0 if there is no background."""
    if not len(outliers):
        return 0.0
    a, b = outliers[0], outliers[1]
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return (a - 1) * log_outlier_weight(theta) + (b - 1) * log_total_weight(theta) - log_beta


@jit
def kernel_costs(source: Conjugate, theta: Array, form: CovForm) -> Array:
    """Minus the unnormalised log density of each part of ``theta`` under each one of ``source``.

    The density is that of the weights, means and covariances, and a tied covariance's is shared out
    among the components. Costs are capped, since `cheapest_assignment` needs finite ones.
    """
    d = source.mu.shape[1]
    taus = precisions(theta)
    share = 1 / len(theta) if form.tied else 1.0
    out = np.empty((len(source.mu), len(theta)))
    offset = np.empty(d)
    log_total = log_total_weight(theta) if len(source.outliers) else 0.0
    for k in range(len(theta)):
        half_log_det = log_det_root(theta[k])
        log_weight = theta[k, d, d] - log_total
        for s in range(len(out)):
            exponent = 0.0
            for i in range(d):
                offset[i] = theta[k, d, i] - source.mu[s, i]
                for j in range(i + 1):
                    spread = share * source.psi[s, i, j] + source.kappa[s] * offset[i] * offset[j]
                    exponent += taus[k, i, j] * spread * (0.5 if i == j else 1.0)
            power = 1 + share * (source.nu[s] + block_size(d, form) + 1)
            cost = exponent - (source.alpha[s] - 1) * log_weight - power * half_log_det
            out[s, k] = min(cost, 1e100)
    return out


@jit
def em(
    rows: ScaledRows, theta: Array, form: CovForm, floor: Array, steps: int, tolerance: float
) -> tuple[Array, bool]:
    """Up to ``steps`` of EM (Dempster, Laird and Rubin 1977), and whether it converged.

    It has if the log likelihood rose by under ``tolerance``. No variance, given the columns before
    it, falls below ``floor``.
    """
    count = len(theta)
    d = len(floor)
    zeros = np.zeros(count)
    outliers = np.zeros(2 if len(rows.background) else 0)
    flat = Conjugate(zeros, np.zeros((count, d)), zeros, zeros, np.zeros((count, d, d)), outliers)
    previous = -np.inf
    for _ in range(steps):
        log_likelihood, moments = expect(rows, theta, form.diagonal)
        if abs(log_likelihood - previous) < tolerance:
            return theta, True
        previous = log_likelihood
        sums = update(flat, theta, moments, form)
        theta = np.zeros(theta.shape)
        for k in range(count):
            for i in range(d):
                theta[k, d, i] = sums.mu[k, i]
                for j in range(i + 1):
                    sums.psi[k, i, j] /= max(sums.nu[k], TINY)
            set_covariance(theta[k], sums.psi[k], floor)
            theta[k, d, d] = math.log(max(sums.alpha[k], TINY))
        odds = sums.outliers[0] / max(sums.outliers[1], TINY) if len(outliers) else 0.0
        normalise_weights(theta, -math.log1p(odds))
    return theta, False
