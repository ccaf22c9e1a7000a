"""The compiled parts of Laplace HMC. `approximation` says what they compute.

Given the hyperparameters, a Gaussian approximation writes the latent variables ``x`` as an affine
function of a standard normal ``z``. The log posterior of both is then the hyperparameters' log
prior, plus the log of the Gaussian's integral, minus ``z² / 2``, plus a small *residual*.

The kernels only fill arrays that they are given: allocating would make them slow to compile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._numerics.fastexp import any_exp
from ..._numerics.jit import jit
from ..._numerics.special import LOG_2PI
from ..._types import Array
from ...ppl.c_functions import borrowing, inner, reference
from ...ppl.row_function import call_rows
from ...ppl.sparse_gaussian import System, factorise, product_of, room_for


class DistinctRows(NamedTuple):
    """The distinct rows, each of which stands for ``weights`` like it.

    The C function at ``address`` reads a term's rows between two ``edges``, with their ``data`` and
    the parameters at the positions ``gather``.
    """

    address: int
    edges: Array
    weights: Array
    data: Array
    gather: Array


class SparseDesign(NamedTuple):
    """The rows' predictors, as a matrix times ``x[unknowns]`` times products of ``factors``.

    Its first columns are the rows of ``dense``. The others have ``values`` at ``rows, columns``.
    """

    unknowns: Array
    factors: Array
    dense: Array
    rows: Array
    columns: Array
    values: Array


class Sites(NamedTuple):
    """The quadratic ``shift η - precision η² / 2`` that stands in for each row's log density."""

    precision: Array
    shift: Array


class Approximation(NamedTuple):
    """A model with its ``sites``. The ``system`` is that of the Gaussian terms and the sites.

    In the system's standard coordinates, the Gaussian has the mean ``scores @ drift`` and the log
    sds ``scores @ stretch``. The scores, which end the parameters, measure the hyperparameters.
    """

    rows: DistinctRows
    design: SparseDesign
    sites: Sites
    system: System
    drift: Array
    stretch: Array


class _Factored(NamedTuple):
    """What depends on the hyperparameters alone. ``roots`` are the pivots to the power -1/2."""

    factor: tuple[Array, Array, Array]
    roots: Array
    means: Array
    sds: Array
    scales: Array
    gathered: Array


class _Work(NamedTuple):
    """Room for three numbers a row, and for one number a column of the design."""

    predictors: Array
    densities: Array
    slopes: Array
    by_column: Array


#: A `reference` to these three.
type _Pointer = Sequence[tuple[Approximation, _Factored, _Work]]


@inner
@jit
def _given(state: _Pointer, parameters: Array) -> tuple[float, float]:
    """Fill the `_Factored`. Returns the log integral and the precision's log determinant."""
    model, given, _ = state[0]
    starts, factors, gather = model.system.starts, model.design.factors, model.rows.gather
    drift, stretch = model.drift, model.stretch
    factor, roots, means, sds, scales, gathered = given
    log_integral, log_det, _ = factorise(model.system, parameters, factor)
    lower = factor[0]
    for j in range(len(roots)):
        roots[j] = 1 / math.sqrt(lower[starts[j]])
        means[j] = sds[j] = 0.0
    for k in range(len(drift)):
        score = parameters[k - len(drift)]
        for j in range(len(roots)):
            means[j] += score * drift[k, j]
            sds[j] += score * stretch[k, j]
    volume = 0.0
    for j in range(len(sds)):
        volume += sds[j]
    for j in range(len(sds)):
        sds[j] = any_exp(sds[j])
    for j in range(len(scales)):
        scales[j] = product_of(parameters, factors[j], -1)
    for e in range(len(gather)):
        gathered[e] = parameters[gather[e]]
    return log_integral + volume, log_det - 2 * volume


@borrowing
@jit
def row_densities(
    rows: DistinctRows, gathered: Array, predictors: Array, densities: Array, slopes: Array
) -> None:
    """From the ``predictors``, fill in each row's log density and its slope."""
    given = (rows.edges.ctypes.data, predictors.ctypes.data, rows.data.ctypes.data)
    call_rows(
        rows.address, (*given, gathered.ctypes.data, densities.ctypes.data, slopes.ctypes.data)
    )


@inner
@jit(reorder=True)
def _residual(state: _Pointer, z: Array, x: Array) -> float:
    """The residual at ``z``. It fills ``x``, and the `_Work` with the slopes in the predictors."""
    model, given, work = state[0]
    starts, below = model.system.starts, model.system.rows
    unknowns, _, dense, rows, columns, values = model.design
    (lower, _, _), roots, means, sds, scales, gathered = given
    predictors, densities, slopes, coefficients = work
    x[-1] = 1.0
    residual = 0.0
    for j in range(len(z) - 1, -1, -1):
        total = 0.0
        for p in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
            total += lower[p] * x[np.uint64(below[p])]
        standard = means[j] + sds[j] * z[j]
        residual += (z[j] * z[j] - standard * standard) / 2
        x[j] = (standard - total * roots[j]) * roots[j]

    for k in range(len(unknowns)):
        coefficients[k] = scales[k] * x[unknowns[k]]
    for i in range(len(predictors)):
        predictors[i] = 0.0
    for k in range(len(dense)):
        coefficient = coefficients[k]
        for i in range(len(predictors)):
            predictors[i] += dense[k, i] * coefficient
    for e in range(len(values)):
        predictors[rows[e]] += values[e] * coefficients[columns[e]]

    row_densities(model.rows, gathered, predictors, densities, slopes)
    weights = model.rows.weights
    precision, shift = model.sites
    for i in range(len(predictors)):
        pull = precision[i] * predictors[i]
        residual += weights[i] * densities[i] - predictors[i] * (shift[i] - pull / 2)
        slopes[i] = weights[i] * slopes[i] - (shift[i] - pull)
    return residual if abs(residual) < np.inf else -np.inf


@inner
@jit(reorder=True)
def _gradient(state: _Pointer, z: Array, gradient: Array) -> None:
    """Of the last `_residual` in ``z``. The ``gradient`` has one more entry, of no meaning."""
    model, given, work = state[0]
    starts, below = model.system.starts, model.system.rows
    unknowns, _, dense, rows, columns, values = model.design
    (lower, _, _), roots, means, sds, scales, _ = given
    _, _, slopes, by_column = work
    for k in range(len(by_column)):
        by_column[k] = 0.0
    for k in range(len(dense)):
        total = 0.0
        for i in range(len(slopes)):
            total += dense[k, i] * slopes[i]
        by_column[k] = total
    for e in range(len(values)):
        by_column[columns[e]] += values[e] * slopes[rows[e]]
    for j in range(len(gradient)):
        gradient[j] = 0.0
    for k in range(len(unknowns)):
        gradient[unknowns[k]] += scales[k] * by_column[k]
    for j in range(len(z)):
        passed = gradient[j] * (roots[j] * roots[j])
        standard = means[j] + sds[j] * z[j]
        gradient[j] = z[j] + sds[j] * (gradient[j] * roots[j] - standard)
        for p in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
            gradient[np.uint64(below[p])] -= lower[p] * passed


@inner
@jit(reorder=True)
def _squares(z: Array) -> float:
    total = 0.0
    for j in range(len(z)):
        total += z[j] * z[j]
    return total


@inner
@jit
def _rotate(z: Array, momentum: Array, angle: float) -> None:
    """The exact Hamiltonian flow of a standard normal."""
    cos, sin = math.cos(angle), math.sin(angle)
    for j in range(len(z)):
        z[j], momentum[j] = cos * z[j] + sin * momentum[j], cos * momentum[j] - sin * z[j]


class Moves(NamedTuple):
    """The random numbers of a chain's iterations, a row for each.

    An iteration is a Hamiltonian move of ``z``, whose ``leapfrogs`` turn it by the ``angles`` and
    kick it by the residual, and then Metropolis-Hastings moves of the hyperparameters, with the
    ``log_weights`` of prior over proposal. ``thresholds`` has a standard exponential for each move.
    """

    log_weights: Array
    leapfrogs: Array
    angles: Array
    momenta: Array
    thresholds: Array


class _Chain(NamedTuple):
    """By iteration, the row of parameters that it ends at, and its ``x``.

    Its log densities are in ``z`` and in ``x``, without the log prior. ``accepted`` has each move's
    chance of acceptance.
    """

    chosen: Array
    x: Array
    log_densities: Array
    accepted: Array


_NO_MOVES = Moves(np.empty(0), np.empty(0, np.int64), np.empty(0), *np.empty((2, 0, 0)))


def evaluate(model: Approximation, parameters: Array, z: Array) -> tuple[Array, Array, Array]:
    """At each point, the log integral plus the residual; its gradient in ``z``; and ``x``."""
    return _results(model, parameters, z, _NO_MOVES)[0]


def advance(model: Approximation, parameters: Array, z: Array, moves: Moves) -> _Chain:
    """Make the ``moves`` from ``z``. Their momenta are overwritten by the chain's ``z``.

    The ``parameters`` are the chain's own and then the proposals'.
    """
    return _results(model, parameters, z[None].copy(), moves)[1]


def _results(
    model: Approximation, parameters: Array, starts: Array, moves: Moves
) -> tuple[tuple[Array, Array, Array], _Chain]:
    """Give `_run` the arrays that it fills."""
    points, size = starts.shape
    count, columns = len(moves.angles), len(model.design.unknowns)
    lengths = size, size, size, columns, len(model.rows.gather)
    given, spare = (_Factored(room_for(model.system), *map(np.empty, lengths)) for _ in range(2))
    work = _Work._make([*np.empty((3, len(model.rows.weights))), np.empty(columns)])
    room = given, spare, work, np.empty(size), np.empty(size + 1)
    at_starts = np.empty(points), np.empty((points, size + 1)), np.empty((points, size + 1))
    tables = np.empty((count, size + 1)), np.empty((count, 2)), np.zeros(moves.thresholds.shape)
    chain = _Chain(np.empty(count, np.int64), *tables)
    _run(model, parameters, starts, moves, room, at_starts, chain)
    return at_starts, chain


@borrowing
@jit
def _run(
    model: Approximation,
    parameters: Array,
    starts: Array,
    moves: Moves,
    room: tuple[_Factored, _Factored, _Work, Array, Array],
    at_starts: tuple[Array, Array, Array],
    chain: _Chain,
) -> None:
    """Evaluate the ``starts``, then make the ``moves`` from the last of them.

    One kernel does both, because Numba compiles all that a kernel calls once more for each.
    """
    first, second, work, new_z, new_x = room
    given, spare = reference((model, first, work)), reference((model, second, work))
    values, gradients, latent = at_starts
    log_integral = log_det = 0.0
    for k in range(len(starts)):
        log_integral, log_det = _given(given, parameters[k])
        values[k] = log_integral + _residual(given, starts[k], latent[k])
        _gradient(given, starts[k], gradients[k])

    log_weights, leapfrogs, angles, momenta, thresholds = moves
    chosen, draws, log_densities, accepted = chain
    count, size = momenta.shape
    if count == 0:
        return
    current = offered = len(starts) - 1
    z, x, gradient = starts[current], latent[current], gradients[current]
    height = values[current] - _squares(z) / 2
    for t in range(count):
        for move in range(thresholds.shape[1]):
            for j in range(size):
                new_z[j] = z[j]
            if move == 0:
                new_integral, new_log_det = log_integral, log_det
                new_given, proposed, momentum = given, current, momenta[t]
                log_ratio = _squares(momentum) / 2
                angle = angles[t]
                for _ in range(leapfrogs[t]):
                    _rotate(new_z, momentum, angle / 2)
                    _residual(given, new_z, new_x)
                    _gradient(given, new_z, gradient)
                    for j in range(size):
                        momentum[j] += angle * gradient[j]
                    _rotate(new_z, momentum, angle / 2)
                log_ratio -= _squares(momentum) / 2
            else:
                proposed = offered = offered + 1
                log_ratio = log_weights[proposed] - log_weights[current]
                if not log_ratio > -np.inf:
                    continue
                new_given = spare
                new_integral, new_log_det = _given(new_given, parameters[proposed])
            residual = _residual(new_given, new_z, new_x)
            new_height = new_integral + residual - _squares(new_z) / 2
            log_ratio += new_height - height
            if log_ratio > -np.inf:
                accepted[t, move] = math.exp(log_ratio) if log_ratio < 0 else 1.0
            if log_ratio > -thresholds[t, move]:
                current, height = proposed, new_height
                log_integral, log_det = new_integral, new_log_det
                z, new_z, x, new_x = new_z, z, new_x, x
                if move > 0:
                    given, spare = spare, given
        chosen[t] = current
        log_densities[t, 0] = height
        log_densities[t, 1] = height + (log_det - size * LOG_2PI) / 2
        for j in range(size):
            draws[t, j] = x[j]
            momenta[t, j] = z[j]
