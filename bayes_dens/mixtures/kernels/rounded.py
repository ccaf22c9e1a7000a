"""Moves of the exact values that lie within the intervals of rounded cells."""

import math

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .cells import cell_width, widest
from .conjugate import block_size
from .hierarchy import KernelPrior, State, log_prior
from .layout import ScaledRows, copy_into, covariance, precisions, set_covariance

#: A column with a larger standardised step has few values, which leaves components much freedom.
#: It then gets more calls of `reshape_column`, which trades time a sweep for fewer sweeps.
FEW_VALUES = 0.4


@jit
def move_rounded(
    rows: ScaledRows, state: State, allocations: Array, prior: KernelPrior, rng: np.random.Generator
) -> None:
    """Move the values before rounding: alone, and then with their components."""
    redraw_values(rows, state.values, allocations, state.theta, rng)
    for j in range(len(rows.steps)):
        tries = 0 if rows.steps[j] == 0 else 1 if widest(rows, j) < FEW_VALUES else 6
        for _ in range(tries * len(state.theta)):
            reshape_column(rows, state, allocations, prior, j, rng)


@jit
def redraw_values(
    rows: ScaledRows, values: Array, allocations: Array, theta: Array, rng: np.random.Generator
) -> None:
    """Move each value by a slice step on its truncated normal (Damien and Walker 2001).

    A column is visited as often as its step matters to the narrowest component.
    """
    d, n = values.shape
    taus = precisions(theta)
    sds = np.empty(len(theta))
    for j in range(d):
        step = widest(rows, j)
        is_uneven = step > rows.steps[j]
        odds = 0.0
        for k in range(len(theta)):
            sds[k] = 1 / math.sqrt(taus[k, j, j])
            odds = max(odds, 1 / 64 + 2 * (step / sds[k]) ** 2)
        if step == 0 or rng.random() > odds:
            continue
        for i in range(n):
            to_centre = rows.columns[j, i] - values[j, i]
            if math.isnan(to_centre):
                continue
            if is_uneven:
                step = cell_width(rows.wide, j, rows.columns[j, i], rows.steps[j])
            k = allocations[i]
            if k == len(theta):  # an outlier is as likely anywhere in its interval
                values[j, i] += to_centre + step * (rng.random() - 0.5)
                continue
            z = 0.0
            for c in range(d):
                z += taus[k, j, c] * (values[c, i] - theta[k, d, c])
            z *= sds[k]
            reach = math.sqrt(z * z + 2 * rng.standard_exponential())
            low = max(sds[k] * (-reach - z), to_centre - step / 2)
            high = min(sds[k] * (reach - z), to_centre + step / 2)
            values[j, i] += low + (high - low) * rng.random()


@jit
def reshape_column(
    rows: ScaledRows,
    state: State,
    allocations: Array,
    prior: KernelPrior,
    j: int,
    rng: np.random.Generator,
) -> None:
    """Try to shift, stretch or shear one component in column j, together with its values.

    Where a component covers only one or two intervals, the data leaves it much freedom, but the
    values pin it down. Moving both frees it (Yu and Meng 2011). Sometimes all components move, and
    their common scale with them.
    """
    theta, hyper, values = state
    d, n = values.shape
    row = int(rng.random() * n)
    other = int(rng.random() * d)
    own = allocations[row]
    step = rows.steps[j]
    if len(rows.wide):
        step = cell_width(rows.wide, j, rows.columns[j, row], step)
    size = 1.5 * rng.standard_normal() * math.exp(-3 * rng.random())
    edge = rows.columns[j, row] + math.copysign(step / 2, rng.random() - 0.5)
    if math.isnan(edge) or own == len(theta):
        return
    with_scale = prior.learned and rng.random() < 0.4
    everyone = with_scale or prior.form.tied
    shift = stretch = stretch_of_mean = slope = 0.0
    kind = rng.random()
    if kind < 0.15:
        shift = size * step / 3
    elif kind < 0.6 or other == j or prior.form.diagonal:
        stretch = math.expm1(size)
        stretch_of_mean = stretch if rng.random() < 0.6 else 0.0  # about the edge or the mean
    else:
        slope = size * step / 3

    moved = np.empty(n)
    for i in range(n):
        k = allocations[i]
        moved[i] = values[j, i]
        if k == own or (everyone and k < len(theta)):
            moved[i] += (shift if k == own else 0.0) + stretch_of_mean * (theta[k, d, j] - edge)
            moved[i] += stretch * (values[j, i] - theta[k, d, j])
            moved[i] += slope * (values[other, i] - theta[k, d, other])
            width = 2 * abs(moved[i] - rows.columns[j, i])
            if width > rows.steps[j] and (
                not len(rows.wide) or width > cell_width(rows.wide, j, rows.columns[j, i], 0.0)
            ):
                return

    # The Jacobian of the values cancels their density. That of the parameters remains.
    log_ratio = -log_prior(theta, hyper, prior)
    candidate = theta.copy()
    for k in range(len(theta)):
        if k == own or everyone:
            cov = covariance(theta[k])
            for c in range(d):
                cov[j, c] += stretch * cov[j, c] + slope * cov[other, c]
            for c in range(d):
                cov[c, j] += stretch * cov[c, j] + slope * cov[c, other]
            set_covariance(candidate[k], cov, np.zeros(d))
            candidate[k, d, j] += (shift if k == own else 0.0) + stretch_of_mean * (
                theta[k, d, j] - edge
            )
            log_ratio += math.log1p(stretch_of_mean)
            if not (prior.form.tied and k):
                log_ratio += (block_size(d, prior.form) + 1) * math.log1p(stretch)
    old_scale = hyper.scale[j]
    hyper.scale[j] *= (1 + stretch) ** 2 if with_scale else 1.0
    if log_ratio + log_prior(candidate, hyper, prior) > -rng.standard_exponential():
        copy_into(candidate, theta)
        copy_into(moved, values[j])
    else:
        hyper.scale[j] = old_scale
