"""The Markov chain of a Gaussian mixture: Gibbs sweeps, Hamiltonian moves and jumps."""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._numerics.types import Array
from .conjugate import redraw, update
from .hamiltonian import Leapfrog, hamiltonian
from .hierarchy import Hyper, Prior, draw_prior, draw_with_normal_means, move_hyper
from .jumps import Anchors, jump
from .layout import Rows, copy_into
from .passes import assign
from .rounded import redraw_values, reshape_column

#: The proposals in one round of jumps, which share the density of the current state.
JUMP_TRIES = 3
#: A column with a larger standardised step has few values, which leaves components much freedom.
FEW_VALUES = 0.4


class State(NamedTuple):
    """One chain's position, which the kernels change in place.

    ``values`` is the (D, N) data before it was rounded, with NaN in missing cells.
    """

    theta: Array
    hyper: Hyper
    values: Array


class Draws(NamedTuple):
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


@jit(inline=True)
def unrounded(rows: Rows, state: State) -> Rows:
    """The rows as the chain now takes them to have been before rounding."""
    return Rows(state.values, np.zeros(len(rows.steps)), rows.counts, rows.has_gaps)


@jit(inline=True)
def _sweep(
    rows: Rows,
    state: State,
    prior: Prior,
    correlation: float,
    owners: Array,
    rng: np.random.Generator,
) -> None:
    """Draw the memberships, the hyperparameters, the mixture, and the values before rounding."""
    theta, hyper, values = state
    d, n = values.shape
    moments = assign(unrounded(rows, state), theta, prior.form.diagonal, owners, rng)
    if prior.learned:
        counts = np.empty(len(theta))
        for k in range(len(theta)):
            counts[k] = moments[k, d, d]
        move_hyper(hyper, theta, counts, prior.form, np.int64(1), rng)
        given, mean_taus = draw_prior(theta, counts, hyper, prior, rng)
        flat = update(given, theta, moments, prior.form)
        new = draw_with_normal_means(theta, flat, mean_taus, correlation, prior.form, rng)
    else:
        posterior = update(prior.fixed, theta, moments, prior.form)
        new = redraw(posterior, theta, correlation, prior.form, rng)
    copy_into(new, theta)
    if len(owners):
        redraw_values(rows, values, owners, theta, rng)
        for j in range(d):
            tries = 0 if rows.steps[j] == 0 else 1 if rows.steps[j] < FEW_VALUES else 6
            for _ in range(tries * len(theta)):
                reshape_column(rows, values, owners, theta, hyper, prior, j, rng)
    for j in range(d if rows.has_gaps else 0):
        for i in range(n):
            if math.isnan(rows.columns[j, i]):
                values[j, i] = np.nan


@jit
def advance(
    rows: Rows,
    state: State,
    prior: Prior,
    schedule: Schedule,
    leapfrog: Leapfrog | None,
    anchors: Anchors | None,
    thin: int,
    rng: np.random.Generator,
    out: Draws,
) -> tuple[float, float]:
    """Record every ``thin``-th state in ``out``. Return the accepted Hamiltonian moves and jumps.

    Numba compiles a kind of move only if its settings are not None.
    """
    theta, hyper, values = state
    exact = unrounded(rows, state)
    owners = np.zeros(values.shape[1] if rows.steps.any() else 0, np.int64)
    moves = jumps = 0.0
    for s in range(len(out.theta)):
        for _ in range(thin):
            for _ in range(schedule.sweeps):
                _sweep(rows, state, prior, schedule.correlation, owners, rng)
            if leapfrog is not None and rng.random() < schedule.hamiltonian:
                moves += hamiltonian(exact, theta, hyper, prior, leapfrog, rng)
            if anchors is not None and rng.random() < schedule.jump:
                jumps += jump(exact, theta, hyper, prior, anchors, np.int64(JUMP_TRIES), rng)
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
