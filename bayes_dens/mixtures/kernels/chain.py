"""The Markov chain of a Gaussian mixture: Gibbs sweeps, Hamiltonian moves and jumps.

A sweep is data augmentation (Diebolt and Robert 1994): it draws each row's component into
``allocations``, and the exact ``values`` that lie within the intervals of rounded ``rows``.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .cells import cell_width, widest
from .conjugate import block_size, redraw, update
from .gaps import move_unseen
from .hamiltonian import Leapfrog, hamiltonian
from .hierarchy import (
    KernelPrior,
    State,
    draw_prior,
    draw_with_normal_means,
    log_prior,
    move_hyper,
    stretch_columns,
)
from .jumps import JumpProposal, jump
from .layout import ScaledRows, copy_into, covariance, exact_rows, precisions, set_covariance
from .passes import assign, expect

#: A column with a larger standardised step has few values, which leaves components much freedom.
#: It then gets more calls of `reshape_column`, which trades time a sweep for fewer sweeps.
FEW_VALUES = 0.4
#: Below this df₁, or half the rows of a component, `stretch_columns` does not repay its time.
_TIGHT_DF = 30.0
#: The sweeps for which rows whose component is hardly in doubt keep their allocations.
HELD_SWEEPS = 16


class ChainDraws(NamedTuple):
    """States along leading axes. ``psi`` is (..., K, D), and ``values`` may be left empty."""

    theta: Array
    df: Array
    scale: Array
    psi: Array
    values: Array


class Schedule(NamedTuple):
    """The sweeps in a transition, and the chances that each further kind of move follows them.

    A negative ``correlation`` overrelaxes the sweeps, as in `redraw`.
    """

    sweeps: int = 1
    hamiltonian: float = 0.0
    jump: float = 0.0
    correlation: float = 0.0


class Held(NamedTuple):
    """The ``moments`` of rows that keep their allocations for now, about the means of ``theta``."""

    moments: Array
    theta: Array


@jit(inline=True)
def unrounded(rows: ScaledRows, state: State) -> ScaledRows:
    """The rows as the chain now takes them to have been before rounding."""
    steps, wide = np.zeros(len(rows.steps)), np.empty((0, 2, 0))
    return ScaledRows(
        state.values, steps, rows.counts, rows.has_gaps, rows.background, rows.labels, wide
    )


@jit(inline=True)
def _sweep(
    rows: ScaledRows,
    state: State,
    prior: KernelPrior,
    correlation: float,
    allocations: Array,
    held: Held,
    rng: np.random.Generator,
) -> None:
    """Draw the allocations, the hyperparameters, the mixture, and the values before rounding."""
    theta, hyper, values = state
    d, n = values.shape
    moments = assign(unrounded(rows, state), theta, prior.form.diagonal, allocations, rng)
    _add_held(held, theta, moments)
    if prior.learned:
        counts = np.empty(len(theta))
        for k in range(len(theta)):
            counts[k] = moments[k, d, d]
        if hyper.df[1] > max(_TIGHT_DF, counts.sum() / len(theta) / 2):
            stretch_columns(theta, moments, hyper, prior.form, rng)
        move_hyper(hyper, theta, counts, prior.form, 1 + d // 10, rng)
        given, mean_taus = draw_prior(theta, counts, hyper, prior, rng)
        flat = update(given, theta, moments, prior.form)
        new = draw_with_normal_means(theta, flat, mean_taus, correlation, prior.form, rng)
    else:
        posterior = update(prior.fixed, theta, moments, prior.form)
        new = redraw(posterior, theta, correlation, prior.form, rng)
    copy_into(new, theta)
    if rows.steps.any():
        redraw_values(rows, values, allocations, theta, rng)
        for j in range(d):
            tries = 0 if rows.steps[j] == 0 else 1 if widest(rows, j) < FEW_VALUES else 6
            for _ in range(tries * len(theta)):
                reshape_column(rows, state, allocations, prior, j, rng)
    if rows.has_gaps:
        move_unseen(rows, state, allocations, prior, rng)
    for j in range(d if rows.has_gaps else 0):
        for i in range(n):
            if math.isnan(rows.columns[j, i]):
                values[j, i] = np.nan


@jit
def _add_held(held: Held, theta: Array, moments: Array) -> None:
    """Add to ``moments`` those of the held rows, as moments about the means of ``theta``."""
    d = theta.shape[1] - 1
    for k in range(len(held.moments)):
        own = held.moments[k]
        moments[k, d, d] += own[d, d]
        for i in range(d):
            shift = held.theta[k, d, i] - theta[k, d, i]
            first = own[d, i] + own[d, d] * shift
            moments[k, d, i] += first
            for j in range(i + 1):
                other = held.theta[k, d, j] - theta[k, d, j]
                moments[k, i, j] += own[i, j] + shift * own[d, j] + first * other


@jit
def advance(
    rows: ScaledRows,
    sure: Array,
    state: State,
    prior: KernelPrior,
    schedule: Schedule,
    leapfrog: Leapfrog | None,
    proposal: JumpProposal | None,
    thin: int,
    rng: np.random.Generator,
    out: ChainDraws,
) -> tuple[float, float]:
    """Record every ``thin``-th state in ``out``. Return the accepted Hamiltonian moves and jumps.

    ``sure`` is the columns of further exact rows, whose allocations are drawn only once in
    `HELD_SWEEPS` sweeps. Only sweeps see them, so a chain that has any may make no other move.

    Numba compiles a kind of move only if its settings are not None.
    """
    theta, hyper, values = state
    exact = unrounded(rows, state)
    allocations = np.zeros(values.shape[1] if rows.steps.any() or rows.has_gaps else 0, np.int64)
    held, swept = Held(theta[:0], theta), 0
    moves = jumps = 0.0
    for s in range(len(out.theta)):
        for _ in range(thin):
            for _ in range(schedule.sweeps):
                if sure.size and swept % HELD_SWEEPS == 0:
                    plain = exact_rows(sure, rows.counts)
                    moments = assign(plain, theta, prior.form.diagonal, allocations, rng)
                    held = Held(moments, theta.copy())
                _sweep(rows, state, prior, schedule.correlation, allocations, held, rng)
                swept += 1
            if prior.named and len(theta) > 1:
                swap_names(exact, theta, prior, rng)
            if leapfrog is not None and rng.random() < schedule.hamiltonian:
                moves += hamiltonian(exact, state, prior, leapfrog, rng)
            if proposal is not None and rng.random() < schedule.jump:
                jumps += jump(exact, state, prior, proposal, rng)
        copy_into(theta, out.theta[s])
        copy_into(hyper.df, out.df[s])
        copy_into(hyper.scale, out.scale[s])
        if out.values.size:
            copy_into(values, out.values[s])
        if prior.learned:
            psi = draw_prior(theta, np.ones(len(theta)), hyper, prior, rng)[0].psi
            for k in range(len(theta)):
                for j in range(len(hyper.scale)):
                    out.psi[s, k, j] = psi[k, j, j]
    return moves, jumps


@jit(inline=True)
def swap_names(
    rows: ScaledRows, theta: Array, prior: KernelPrior, rng: np.random.Generator
) -> None:
    """A Metropolis step that exchanges a named component with another.

    Where a few labelled rows lie between clusters, either cluster may bear their name, and no
    sweep leads from one to the other.
    """
    one = int(rng.random() * prior.named)
    other = (one + 1 + int(rng.random() * (len(theta) - 1))) % len(theta)
    swapped = theta.copy()
    copy_into(theta[one], swapped[other])
    copy_into(theta[other], swapped[one])
    log_ratio = expect(rows, swapped, prior.form.diagonal)[0]
    log_ratio -= expect(rows, theta, prior.form.diagonal)[0]
    if log_ratio > -rng.standard_exponential():
        copy_into(swapped, theta)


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
