"""The Markov chain of a Gaussian mixture: Gibbs sweeps, Metropolis moves and jumps.

A sweep is data augmentation (Diebolt and Robert 1994): it draws each row's component into
``allocations``, and the exact ``values`` that lie within the intervals of rounded ``rows``.
"""

from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import redraw, update
from .free import NormalFit, crank_nicolson
from .gaps import move_unseen
from .hamiltonian import Leapfrog, hamiltonian
from .hierarchy import (
    KernelPrior,
    State,
    draw_prior,
    draw_with_normal_means,
    move_hyper,
    stretch_columns,
)
from .jumps import JumpProposal, jump
from .layout import ScaledRows, copy_into, exact_rows
from .passes import assign, expect
from .rounded import move_rounded

#: Below this df₁, or half the rows of a component, `stretch_columns` does not repay its time.
_TIGHT_DF = 30.0
#: The sweeps for which rows whose component is hardly in doubt keep their allocations.
HELD_SWEEPS = 16
#: The share of rounds with sweeps, beside `crank_nicolson`. They move the hyperparameters, and
#: leave tails where the posterior is heavier than a normal.
SWEEP_SHARE = 0.25
#: The hyperparameters move once in so many sweeps of a transition; more often would cost more.
_HYPER_SWEEPS = 3


class ChainDraws(NamedTuple):
    """States along leading axes. ``psi`` is (..., K, D), and ``values`` may be left empty."""

    theta: Array
    df: Array
    scale: Array
    psi: Array
    values: Array


class Schedule(NamedTuple):
    """The sweeps in a transition, and the chances that each further kind of move follows them.

    A negative ``correlation`` overrelaxes the sweeps, as in `redraw`, or else `crank_nicolson`.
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


@jit
def draw_parameters(
    moments: Array,
    state: State,
    prior: KernelPrior,
    correlation: float,
    with_hyper: bool,
    rng: np.random.Generator,
) -> None:
    """Draw the mixture, given the ``moments`` of each component's rows."""
    theta, hyper, _ = state
    d = len(hyper.scale)
    if prior.learned:
        counts = np.empty(len(theta))
        for k in range(len(theta)):
            counts[k] = moments[k, d, d]
        if hyper.df[1] > max(_TIGHT_DF, counts.sum() / len(theta) / 2):
            stretch_columns(theta, moments, hyper, prior.form, rng)
        if with_hyper:
            move_hyper(hyper, theta, counts, prior.form, 1 + d // 10, rng)
        given, mean_taus = draw_prior(theta, counts, hyper, prior, rng)
        flat = update(given, theta, moments, prior.form)
        new = draw_with_normal_means(theta, flat, mean_taus, correlation, prior.form, rng)
    else:
        posterior = update(prior.fixed, theta, moments, prior.form)
        new = redraw(posterior, theta, correlation, prior.form, rng)
    copy_into(new, theta)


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
    normal: NormalFit | None,
    thin: int,
    gaps: bool | None,
    named: int | None,
    rng: np.random.Generator,
    out: ChainDraws,
) -> tuple[float, float]:
    """Record every ``thin``-th state in ``out``. Return the accepted Metropolis moves and jumps.

    ``sure`` is the columns of further exact rows, whose allocations are drawn only once in
    `HELD_SWEEPS` sweeps. Only sweeps see them, so a chain that has any may make no other move.
    Nor may one with a ``normal``, which takes the place of most sweeps.

    Numba compiles a kind of move only if its settings are not None. So ``gaps`` is None unless the
    rows have some, and ``named`` unless there are names to exchange.
    """
    theta, hyper, values = state
    exact = unrounded(rows, state)
    allocations = np.zeros(values.shape[1] if rows.steps.any() or rows.has_gaps else 0, np.int64)
    held, swept = Held(theta[:0], theta), 0
    moves = jumps = 0.0
    log_likelihood = np.nan
    correlation = schedule.correlation if normal is None else 0.0
    for s in range(len(out.theta)):
        for _ in range(thin):
            sweeping = normal is None or rng.random() < SWEEP_SHARE
            for sweep in range(schedule.sweeps if sweeping else 0):
                if sure.size and swept % HELD_SWEEPS == 0:
                    plain = exact_rows(sure, rows.counts)
                    moments = assign(plain, theta, prior.form.diagonal, allocations, rng)
                    held = Held(moments, theta.copy())
                moments = assign(exact, theta, prior.form.diagonal, allocations, rng)
                _add_held(held, theta, moments)
                with_hyper = sweep % _HYPER_SWEEPS == 0
                draw_parameters(moments, state, prior, correlation, with_hyper, rng)
                if rows.steps.any():
                    move_rounded(rows, state, allocations, prior, rng)
                if gaps is not None:
                    move_unseen(rows, state, allocations, prior, rng)
                swept += 1
            if named is not None and sweeping:
                swap_names(exact, theta, prior, rng)
            if normal is not None:
                known = np.nan if sweeping else log_likelihood
                moved, log_likelihood = crank_nicolson(
                    exact, state, prior, normal, schedule.correlation, known, rng
                )
                moves += moved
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
