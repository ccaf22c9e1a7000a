"""The prior of a mixture: either a fixed conjugate one, or the hierarchy of `MixturePrior`.

In standardised units, for component k and column j, the hierarchy is

    df − LEAST_DF ~ Exponential(mean D),   scaleⱼ ~ Gamma(SCALE_SHAPE, mean 1),
    psiₖⱼ ~ Gamma(df₀ / 2, mean df₁ scaleⱼ),   Σₖ ~ InverseWishart(df₁ + D − 1, diag psiₖ),
    μₖⱼ ~ Cauchy(0, MEAN_SCALE).

A Cauchy is a normal with a Gamma precision. Those precisions and ``psi`` have Gamma conditionals,
and can be integrated out; they are drawn only when a Gibbs sweep needs them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import (
    Conjugate,
    CovForm,
    block_size,
    correlation_for,
    kernel_costs,
    log_constant,
    log_gamma_draw,
    log_outlier_density,
    log_wishart_divisor,
    redraw,
)
from .layout import factor, log_det_root, log_total_weight, precision, precisions

# These three define the default prior. benchmarks/calibrate_mixtures.py measures its coverage.
LEAST_DF = (0.5, 3.0)
MEAN_SCALE = 2.5
SCALE_SHAPE = 0.25
# Keeps precisions finite if equal values are declared exact, which makes the posterior improper.
_SMALLEST_PSI = 1e-200
#: The Metropolis steps of one stretch, which together give a nearly independent draw.
_STRETCHES = 8


class KernelPrior(NamedTuple):
    """The hierarchy if ``learned``, with the weights' prior from ``fixed``; else ``fixed``.

    Rows are labelled with the first ``named`` components, so only the others are exchangeable.
    """

    fixed: Conjugate
    form: CovForm
    learned: bool
    named: int


class Hyper(NamedTuple):
    """The two degrees of freedom and the D scales that the components share."""

    df: Array
    scale: Array


class State(NamedTuple):
    """One chain's position, which the kernels change in place.

    ``values`` is the (D, N) data before it was rounded, with NaN in missing cells.
    """

    theta: Array
    hyper: Hyper
    values: Array


@jit(inline=True)
def wishart_nu(hyper: Hyper, form: CovForm) -> float:
    return hyper.df[1] + block_size(len(hyper.scale), form) - 1


@jit(inline=True)
def _psi_prior(hyper: Hyper, j: int) -> tuple[float, float]:
    """The shape and rate of psi in column j."""
    return hyper.df[0] / 2, hyper.df[0] / (2 * hyper.df[1] * hyper.scale[j])


@jit
def _log_column(taus: Array, j: int, hyper: Hyper, form: CovForm) -> float:
    """The terms of `_log_covariances` that hold the scale of column j."""
    shape, rate = _psi_prior(hyper, j)
    total = len(taus) * shape * math.log(rate)
    for k in range(len(taus)):
        total -= (shape + wishart_nu(hyper, form) / 2) * math.log(rate + taus[k, j] / 2)
    return total


@jit
def _log_covariances(taus: Array, half_log_det: float, hyper: Hyper, form: CovForm) -> float:
    """The log density of covariances given ``hyper``, from what `_summarise` returns."""
    count, d = taus.shape
    nu = wishart_nu(hyper, form)
    gammas = math.lgamma((hyper.df[0] + nu) / 2) - math.lgamma(hyper.df[0] / 2)
    total = count * (d * gammas - log_wishart_divisor(nu, d, form))
    for j in range(d):
        total += _log_column(taus, j, hyper, form)
    return total + (nu + block_size(d, form) + 1) * half_log_det


@jit
def _summarise(theta: Array, counts: Array, form: CovForm) -> tuple[Array, float]:
    """The diagonals and summed log |R| of the distinct precisions of components with ``counts``."""
    d = theta.shape[1] - 1
    taus = np.empty((len(theta), d))
    used = 0
    half_log_det = 0.0
    for k in range(1 if form.tied else len(theta)):
        if form.tied or counts[k] > 0:
            for j in range(d):
                taus[used, j] = precision(theta[k], j, j)
            half_log_det += log_det_root(theta[k])
            used += 1
    return taus[:used], half_log_det


@jit(inline=True)
def _log_df_prior(hyper: Hyper) -> float:
    total = 0.0
    for which in range(2):
        excess = (hyper.df[which] - LEAST_DF[which]) / len(hyper.scale)
        total += math.log(excess) - excess
    return total


@jit(inline=True)
def _log_scale_prior(scale: float) -> float:
    return SCALE_SHAPE * (math.log(SCALE_SHAPE * scale) - scale) - math.lgamma(SCALE_SHAPE)


@jit
def log_prior(theta: Array, hyper: Hyper, prior: KernelPrior) -> float:
    """The log density of the weights, means, covariances, log(df − LEAST_DF) and log scales."""
    count = len(theta)
    d = len(hyper.scale)
    total = log_outlier_density(prior.fixed.outliers, theta)
    if not prior.learned:
        costs = kernel_costs(prior.fixed, theta, prior.form)
        total += log_constant(prior.fixed, prior.form)
        for k in range(count):
            total -= costs[k, k]
        return total
    alpha = prior.fixed.alpha[0]
    taus, half_log_det = _summarise(theta, np.ones(count), prior.form)
    log_total = log_total_weight(theta) if len(prior.fixed.outliers) else 0.0
    total += _log_covariances(taus, half_log_det, hyper, prior.form)
    total += _log_df_prior(hyper)
    total += math.lgamma(count * alpha) - count * math.lgamma(alpha)
    for k in range(count):
        total += (alpha - 1) * (theta[k, d, d] - log_total)
        for j in range(d):
            total -= math.log(math.pi * (MEAN_SCALE + theta[k, d, j] ** 2 / MEAN_SCALE))
    for j in range(d):
        total += _log_scale_prior(hyper.scale[j])
    return total


@jit
def move_hyper(
    hyper: Hyper, theta: Array, counts: Array, form: CovForm, repeats: int, rng: np.random.Generator
) -> None:
    """Metropolis steps on the log scale, given the covariances of components with ``counts``."""
    df, scale = hyper
    taus, half_log_det = _summarise(theta, counts, form)
    for _ in range(repeats):
        step = 2 * math.sqrt((2 / df[0] + 2 / df[1]) / len(taus))
        for j in range(len(scale)):
            old = scale[j]
            log_ratio = -_log_column(taus, j, hyper, form) - _log_scale_prior(old)
            scale[j] *= math.exp(step * rng.standard_normal())
            log_ratio += _log_column(taus, j, hyper, form) + _log_scale_prior(scale[j])
            if not (log_ratio > -rng.standard_exponential() and scale[j] > _SMALLEST_PSI):
                scale[j] = old
        current = _log_covariances(taus, half_log_det, hyper, form) + _log_df_prior(hyper)
        for which in range(2):
            old = df[which]
            step = 3 * (1 + taus.size) ** -(0.25 + 0.75 * rng.random())
            excess = (old - LEAST_DF[which]) * math.exp(step * rng.standard_normal())
            df[which] = LEAST_DF[which] + excess
            proposed = _log_covariances(taus, half_log_det, hyper, form) + _log_df_prior(hyper)
            if proposed - current > -rng.standard_exponential():
                current = proposed
            else:
                df[which] = old


@jit
def stretch_columns(
    theta: Array, moments: Array, hyper: Hyper, form: CovForm, rng: np.random.Generator
) -> None:
    """Rescale each column: in each component alone, and then in all with their common scale.

    Where df₁ exceeds a component's rows, as it does in many uncorrelated columns, psi and the
    variances pin each other down. These steps have psi integrated out, and keep the correlations.
    """
    count = len(theta)
    d = len(hyper.scale)
    nu = wishart_nu(hyper, form)
    taus = precisions(theta)
    for j in range(d):
        shape, rate = _psi_prior(hyper, j)
        for own in range(count if form.tied else 0, count + 1):
            together = own == count
            first, stop = (0, count) if together else (own, own + 1)
            rows = square = cross = 0.0
            for k in range(first, stop):
                rows += moments[k, d, d]
                square += taus[k, j, j] * moments[k, j, j]
                for i in range(d):
                    cross += taus[k, i, j] * moments[k, max(i, j), min(i, j)] if i != j else 0.0
            # The log posterior, with its Jacobian, once column j of R is multiplied by c.
            log_c, current = 0.0, -np.inf
            for attempt in range(_STRETCHES + 1):
                new = log_c + (rng.standard_normal() / math.sqrt(1 + rows) if attempt else 0.0)
                c = math.exp(new)
                logp = rows * new - c * c * square / 2 - c * cross
                if together:
                    logp += _log_scale_prior(hyper.scale[j] / c**2)
                else:
                    spread = rate + c * c * taus[own, j, j] / 2
                    logp += nu * new - (shape + nu / 2) * math.log(spread)
                if logp - current > -rng.standard_exponential():
                    log_c, current = new, logp
            c = math.exp(log_c)
            hyper.scale[j] /= c * c if together else 1.0
            for k in range(first, stop):
                for i in range(d):
                    theta[k, i, j] *= c
                    taus[k, i, j] *= c
                    taus[k, j, i] *= c


@jit
def expected_prior(theta: Array, hyper: Hyper, prior: KernelPrior) -> tuple[Conjugate, Array]:
    """The prior given psi and the (K, D) precisions of the means, at their conditional means."""
    count, d = prior.fixed.mu.shape
    mean_taus = np.zeros((count, d))
    if not prior.learned:
        return prior.fixed, mean_taus
    nu = wishart_nu(hyper, prior.form)
    psi = np.zeros((count, d, d))
    for k in range(count):
        for j in range(d):
            shape, rate = _psi_prior(hyper, j)
            psi[k, j, j] = (shape + nu / 2) / (rate + precision(theta[k], j, j) / 2)
            mean_taus[k, j] = 2 / (MEAN_SCALE**2 + theta[k, d, j] ** 2)
    alpha, mu, _, _, _, outliers = prior.fixed
    return Conjugate(alpha, mu, np.zeros(count), np.full(count, nu), psi, outliers), mean_taus


@jit
def draw_prior(
    theta: Array, counts: Array, hyper: Hyper, prior: KernelPrior, rng: np.random.Generator
) -> tuple[Conjugate, Array]:
    """A draw of what `expected_prior` averages. A component without ``counts`` is forgotten."""
    given, mean_taus = expected_prior(theta, hyper, prior)
    for k in range(len(theta)):
        for j in range(len(hyper.scale)):
            shape, rate = _psi_prior(hyper, j)
            if counts[k] > 0 or prior.form.tied:
                shape += given.nu[k] / 2
                rate = shape / given.psi[k, j, j]
            given.psi[k, j, j] = max(math.exp(log_gamma_draw(shape, rng)) / rate, _SMALLEST_PSI)
            if counts[k] > 0:
                mean_taus[k, j] *= rng.standard_exponential()
            else:
                mean_taus[k, j] = (rng.standard_normal() / MEAN_SCALE) ** 2
    return given, mean_taus


@jit
def _draw_mean(
    part: Array, count: float, centre: Array, mean_taus: Array, normals: Array, correlation: float
) -> float:
    """Draw a component's mean, given ``count`` points about ``centre`` and a normal prior about 0.

    The draw is made of ``normals``, which are first given this ``correlation`` with those behind
    the present mean. Returns the terms of the log density of ``centre`` that hold the covariance.
    """
    d = len(centre)
    chol = np.empty((d, d))
    for i in range(d):
        for j in range(i + 1):
            chol[i, j] = count * precision(part, i, j)
        chol[i, i] += mean_taus[i]
    solved = np.zeros(d)
    factor(chol, solved)
    logp = log_det_root(part) if count > 0 else 0.0
    for i in range(d):
        total = mean_taus[i] * centre[i]
        for j in range(i):
            total -= chol[i, j] * solved[j]
        solved[i] = total / chol[i, i]
        logp += solved[i] ** 2 / 2 - math.log(chol[i, i])
    for i in range(d if correlation else 0):
        before = solved[i]
        for j in range(i, d):
            before += chol[j, i] * (part[d, j] - centre[j])
        normals[i] = correlation * before + math.sqrt(1 - correlation**2) * normals[i]
    for i in range(d - 1, -1, -1):
        total = normals[i] - solved[i]
        for j in range(i + 1, d):
            total -= chol[j, i] * solved[j]
        solved[i] = total / chol[i, i]
        part[d, i] = centre[i] + solved[i]
    return logp


@jit
def draw_with_normal_means(
    theta: Array,
    flat: Conjugate,
    mean_taus: Array,
    correlation: float,
    form: CovForm,
    rng: np.random.Generator,
) -> Array:
    """The mixture that follows ``theta``, when the means have independent normal priors.

    ``flat`` is the posterior under flat priors on the means. It proposes the covariances, which a
    Metropolis test nearly always accepts, and the means are then drawn exactly. ``correlation`` is
    as in `redraw`.
    """
    count, d = flat.mu.shape
    for k in range(count):
        for other in range(count):
            if flat.kappa[other] > 0 and (form.tied or other == k):
                flat.nu[k] -= 1  # a mean that is integrated out takes one degree of freedom
    new = redraw(flat, theta, correlation, form, rng)
    normals = np.empty(d)
    log_ratio = 0.0
    for k in range(count):
        for j in range(d):
            normals[j] = rng.standard_normal()
        own = correlation_for(flat.kappa[k], correlation)
        log_ratio -= _draw_mean(theta[k], flat.kappa[k], flat.mu[k], mean_taus[k], normals, own)
        log_ratio += _draw_mean(new[k], flat.kappa[k], flat.mu[k], mean_taus[k], normals, 0.0)
        if form.tied and k < count - 1:
            continue
        if not log_ratio > -rng.standard_exponential():
            for kept in range(0 if form.tied else k, k + 1):
                for i in range(d + 1):
                    for j in range(d):
                        new[kept, i, j] = theta[kept, i, j]
        log_ratio = 0.0
    return new
