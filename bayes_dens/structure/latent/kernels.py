"""The compiled parts of Laplace HMC. `approximation` says what they compute.

Given the hyperparameters, a Gaussian approximation writes the latent variables ``x`` as an affine
function of a standard normal ``z``. The log posterior of both is then the hyperparameters' log
prior, plus the log of the Gaussian's integral, minus ``z² / 2``, plus a small *residual*.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.fastexp import any_exp
from ..._numerics.jit import jit
from ..._numerics.special import LOG_2PI
from ..._types import Array
from ...ppl.row_function import call_rows
from ...ppl.sparse_gaussian import System, factorise, product_of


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

    log_integral: float
    log_det: float
    lower: Array
    roots: Array
    means: Array
    sds: Array
    scales: Array
    gathered: Array


@jit
def _given(model: Approximation, parameters: Array) -> _Factored:
    starts, factors, gather = model.system.starts, model.design.factors, model.rows.gather
    lower = np.empty(starts[-1])
    log_integral, log_det, _ = factorise(model.system, parameters, lower)
    size = len(starts) - 2
    roots, means, sds = np.empty(size), np.zeros(size), np.zeros(size)
    for k in range(len(model.drift)):
        score = parameters[k - len(model.drift)]
        for j in range(size):
            means[j] += score * model.drift[k, j]
            sds[j] += score * model.stretch[k, j]
    volume = 0.0
    for j in range(size):
        volume += sds[j]
        roots[j] = 1 / math.sqrt(lower[starts[j]])
    for j in range(size):
        sds[j] = any_exp(sds[j])
    scales = np.empty(len(factors))
    for j in range(len(scales)):
        scales[j] = product_of(parameters, factors[j], -1)
    gathered = np.empty(len(gather))
    for e in range(len(gather)):
        gathered[e] = parameters[gather[e]]
    return _Factored(
        log_integral + volume, log_det - 2 * volume, lower, roots, means, sds, scales, gathered
    )


@jit
def row_densities(rows: DistinctRows, gathered: Array, work: Array) -> None:
    """From the predictors in ``work[0]``, each row's log density and its slope, in the next two."""
    given = (rows.edges.ctypes.data, work[0].ctypes.data, rows.data.ctypes.data)
    call_rows(
        rows.address, (*given, gathered.ctypes.data, work[1].ctypes.data, work[2].ctypes.data)
    )


@jit(reorder=True)
def _residual(model: Approximation, given: _Factored, z: Array, x: Array, work: Array) -> float:
    """The residual at ``z``. It fills ``x``, and ``work[2]`` with the slopes in the predictors."""
    starts, below = model.system.starts, model.system.rows
    unknowns, _, dense, rows, columns, values = model.design
    lower, roots = given.lower, given.roots
    x[-1] = 1.0
    residual = 0.0
    for j in range(len(z) - 1, -1, -1):
        total = 0.0
        for p in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
            total += lower[p] * x[np.uint64(below[p])]
        standard = given.means[j] + given.sds[j] * z[j]
        residual += (z[j] ** 2 - standard**2) / 2
        x[j] = (standard - total * roots[j]) * roots[j]

    coefficients = np.empty(len(unknowns))
    for k in range(len(unknowns)):
        coefficients[k] = given.scales[k] * x[unknowns[k]]
    predictors, densities, slopes = work[0], work[1], work[2]
    for i in range(len(predictors)):
        predictors[i] = 0.0
    for k in range(len(dense)):
        coefficient = coefficients[k]
        for i in range(len(predictors)):
            predictors[i] += dense[k, i] * coefficient
    for e in range(len(values)):
        predictors[rows[e]] += values[e] * coefficients[columns[e]]

    row_densities(model.rows, given.gathered, work)
    weights = model.rows.weights
    precision, shift = model.sites
    for i in range(len(predictors)):
        pull = precision[i] * predictors[i]
        residual += weights[i] * densities[i] - predictors[i] * (shift[i] - pull / 2)
        slopes[i] = weights[i] * slopes[i] - (shift[i] - pull)
    return residual if abs(residual) < np.inf and given.log_integral > -np.inf else -np.inf


@jit(reorder=True)
def _gradient(
    model: Approximation, given: _Factored, z: Array, work: Array, gradient: Array
) -> None:
    """Of the last `_residual` in ``z``. The ``gradient`` has one more entry, of no meaning."""
    starts, below = model.system.starts, model.system.rows
    unknowns, _, dense, rows, columns, values = model.design
    lower, roots, slopes = given.lower, given.roots, work[2]
    by_column = np.zeros(len(unknowns))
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
        gradient[unknowns[k]] += given.scales[k] * by_column[k]
    for j in range(len(z)):
        passed = gradient[j] * roots[j] ** 2
        standard = given.means[j] + given.sds[j] * z[j]
        gradient[j] = z[j] + given.sds[j] * (gradient[j] * roots[j] - standard)
        for p in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
            gradient[np.uint64(below[p])] -= lower[p] * passed


@jit
def evaluate(model: Approximation, parameters: Array, z: Array) -> tuple[Array, Array, Array]:
    """At each point, the log integral plus the residual; its gradient in ``z``; and ``x``."""
    count, size = z.shape
    values = np.empty(count)
    gradients = np.empty((count, size + 1))
    x = np.empty((count, size + 1))
    work = np.empty((3, len(model.rows.weights)))
    for k in range(count):
        given = _given(model, parameters[k])
        values[k] = given.log_integral + _residual(model, given, z[k], x[k], work)
        _gradient(model, given, z[k], work, gradients[k])
    return values, gradients, x


@jit(reorder=True)
def _squares(z: Array) -> float:
    total = 0.0
    for j in range(len(z)):
        total += z[j] * z[j]
    return total


@jit(inline=True)
def _rotate(z: Array, momentum: Array, angle: float) -> None:
    """The exact Hamiltonian flow of a standard normal."""
    cos, sin = math.cos(angle), math.sin(angle)
    for j in range(len(z)):
        z[j], momentum[j] = cos * z[j] + sin * momentum[j], cos * momentum[j] - sin * z[j]


@jit
def advance(
    model: Approximation,
    parameters: Array,
    log_weights: Array,
    z: Array,
    leapfrogs: Array,
    angles: Array,
    momenta: Array,
    thresholds: Array,
) -> tuple[Array, Array, Array, Array]:
    """An iteration for each row of ``momenta``, which is overwritten by the chain's ``z``.

    Each is a Hamiltonian move of ``z``, whose ``leapfrogs`` turn it by the ``angles`` and kick it
    by the residual, and then Metropolis-Hastings moves of the hyperparameters. Their ``parameters``
    are the chain's own and then the proposals', with the ``log_weights`` of prior over proposal.
    ``thresholds`` has a standard exponential for each move.

    Returned for each iteration are the row of ``parameters`` that it ends at, its ``x``, its log
    densities (in ``z`` and in ``x``, without the log prior), and each move's chance of acceptance.
    """
    count, size = momenta.shape
    chosen = np.empty(count, np.int64)
    draws = np.empty((count, size + 1))
    log_densities = np.empty((count, 2))
    accepted = np.zeros(thresholds.shape)
    work = np.empty((3, len(model.rows.weights)))
    x, new_x, gradient = np.empty(size + 1), np.empty(size + 1), np.empty(size + 1)
    z = z.copy()
    current = offered = 0
    given = _given(model, parameters[0])
    height = given.log_integral + _residual(model, given, z, x, work) - _squares(z) / 2
    for t in range(count):
        for move in range(thresholds.shape[1]):
            new_z = z
            if move == 0:
                new_z = z.copy()
                new_given, proposed, momentum = given, current, momenta[t]
                log_ratio = _squares(momentum) / 2
                angle = angles[t]
                for _ in range(leapfrogs[t]):
                    _rotate(new_z, momentum, angle / 2)
                    _residual(model, given, new_z, new_x, work)
                    _gradient(model, given, new_z, work, gradient)
                    for j in range(size):
                        momentum[j] += angle * gradient[j]
                    _rotate(new_z, momentum, angle / 2)
                log_ratio -= _squares(momentum) / 2
            else:
                proposed = offered = offered + 1
                log_ratio = log_weights[proposed] - log_weights[current]
                if not log_ratio > -np.inf:
                    continue
                new_given = _given(model, parameters[proposed])
            residual = _residual(model, new_given, new_z, new_x, work)
            new_height = new_given.log_integral + residual - _squares(new_z) / 2
            log_ratio += new_height - height
            accepted[t, move] = math.exp(min(log_ratio, 0.0)) if log_ratio > -np.inf else 0.0
            if log_ratio > -thresholds[t, move]:
                given, current, height, z = new_given, proposed, new_height, new_z
                x, new_x = new_x, x
        chosen[t] = current
        log_densities[t, 0] = height
        log_densities[t, 1] = height + (given.log_det - size * LOG_2PI) / 2
        for j in range(size):
            draws[t, j] = x[j]
            momenta[t, j] = z[j]
    return chosen, draws, log_densities, accepted
