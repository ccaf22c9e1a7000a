"""Adaptive quadrature of ``∫ rising · falling d(measure)`` for many monotone curves at once.

Only values of the three monotone factors are needed, never a density. A narrow peak is a step in
them, which no set of nodes can miss, and their values at a panel's ends bound its integral.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from .types import Array

type Factors = tuple[Array, Array, Array]
type Curves = Callable[[Array, Array], Factors]

_NODES = 28
_TOLERANCE = 2e-11
_NEGLIGIBLE = 1e-290
#: Values evaluated at a time, so that the temporary arrays stay in the cache.
_SLICE = 60_000
_CUTS = np.linspace(0, 1, 4)
_ROUNDS = 60
#: A row with this many open panels has reached the rounding errors of its curves.
_CROWD = 2000


@functools.cache
def _lobatto() -> tuple[Array, Array, Array]:
    """Nodes on [0, 1], their differentiation matrix, and the weights beside four null rules."""
    last = legendre.Legendre.basis(_NODES - 1)
    x = np.concatenate([[-1], last.deriv().roots().real, [1]])
    height = last(x)
    slope = height[:, None] / height / (x[:, None] - x + np.eye(_NODES))
    slope -= np.diag(slope.sum(axis=1))
    weights = 2 / (_NODES * (_NODES - 1) * height**2)
    rules = weights[:, None] * legendre.legvander(x, _NODES - 1)[:, [0, -4, -3, -2, -1]]
    return (x + 1) / 2, slope.T, rules * [1, 2, 2, 5, 5]


def stieltjes(curves: Curves, breaks: Array, start: Array) -> Array:
    """``start``, of shape ``(rows, width)``, plus the integrals, each to 1e-10 of that sum.

    Parameters
    ----------
    curves
        Maps rows ``(P,)`` and increasing places ``(P, n)`` to ``rising``, ``falling`` and
        ``measure``, which broadcast to ``(P, width, n)``. The first two are never negative.
    breaks
        The ends of each row's first panels, in increasing order.
    """
    total = start.copy()
    width = start.shape[1]
    scale = np.full_like(total, _NEGLIGIBLE)
    rows = np.arange(len(breaks))
    for remaining in reversed(range(_ROUNDS)):
        ends = np.stack([breaks[:, :-1].ravel(), breaks[:, 1:].ravel()], axis=1)
        rows = rows.repeat(breaks.shape[1] - 1)
        for rule, nodes in (_bounds, np.array([0.0, 1.0])), (_gauss, _lobatto()[0]):
            places = ends[:, :1] * (1 - nodes) + ends[:, 1:] * nodes
            step = max(_SLICE // (width * len(nodes)), 1)
            parts = [
                rule(*curves(rows[i : i + step], places[i : i + step]))
                for i in range(0, len(rows), step)
            ]
            value, error, least = np.concatenate(parts, axis=1)
            known = total.copy()
            np.add.at(known, rows, least)
            scale = np.maximum(scale, known)
            rough = (error > _TOLERANCE * scale[rows]).any(axis=1)
            rough &= (np.bincount(rows)[rows] < _CROWD) & (remaining > 0)
            np.add.at(total, rows[~rough], value[~rough])
            rows = rows[rough]
            ends = ends[rough]
            if not len(rows):
                return total
        breaks = ends[:, :1] * (1 - _CUTS) + ends[:, 1:] * _CUTS
    return total


def _bounds(rising: Array, falling: Array, measure: Array) -> Array:
    """The integral, its error and a lower bound, from monotonicity alone."""
    steps = np.abs(np.diff(measure))
    least = np.vecdot(rising[..., :-1] * falling[..., 1:], steps)
    most = np.vecdot(rising[..., 1:] * falling[..., :-1], steps)
    return np.array([(least + most) / 2, np.abs(most - least), least])


def _gauss(rising: Array, falling: Array, measure: Array) -> Array:
    """The same by the Gauss-Lobatto rule, with the error scaled as in QUADPACK."""
    _, slope, rules = _lobatto()
    height = rising * falling
    climb = measure - measure[..., :1]
    base = np.minimum(height[..., :1], height[..., -1:])
    terms = (height - base) * (climb @ slope)
    sums = terms @ rules
    value = sums[..., 0] + base[..., 0] * climb[..., -1]
    null = np.abs(sums[..., 1:]).sum(axis=-1)
    roughness = np.fmin(null / np.vecdot(np.abs(terms), rules[:, 0]), 1)
    error = null * np.maximum(np.sqrt(roughness), 0.01)
    middle, gap, least = _bounds(rising, falling, measure)
    # Where the factors cross between two nodes, the rule sees nothing and only the bounds hold.
    blind = (gap > 100 * value) | (gap <= error)
    return np.array([np.where(blind, middle, value), np.where(blind, gap, error), least])
