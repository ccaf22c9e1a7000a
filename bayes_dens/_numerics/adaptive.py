"""Adaptive quadrature of many integrals at once.

`integrate` takes positive integrands. `stieltjes` takes ``∫ rising · falling d(measure)``, and
needs only values of the three monotone factors, never a density. A narrow peak is a step in them,
which no set of nodes can miss, and their values at a panel's ends bound its integral.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from .._types import Array

_NODES, _WEIGHTS = legendre.leggauss(16)
#: The two highest Legendre coefficients. The rule's own error is about their square.
_ROUGHNESS = legendre.legvander(_NODES, 15)[:, -2:] * _WEIGHTS[:, None] * 15


def integrate(function: Callable[[Array, Array], Array], edges: Array) -> Array:
    """For each row of sorted ``edges``, the integral from its first to its last.

    ``function(u, which)`` gets a row of points for each problem in ``which``. Panels are halved
    until Gauss's rule resolves them, so the edges need only bracket each narrow feature.

    >>> integrate(lambda u, which: np.exp(-u), np.array([[0.0, 1.0, 50.0]]))
    array([1.])
    """
    count = len(edges)
    which, panel = np.nonzero(edges[:, 1:] > edges[:, :-1])
    half = (edges[which, panel + 1] - edges[which, panel]) / 2
    middle = edges[which, panel] + half
    total = np.zeros(count)
    for remaining in range(40, -1, -1):
        values = function(middle[:, None] + half[:, None] * _NODES, which) * half[:, None]
        areas = values @ _WEIGHTS
        error = np.abs(values @ _ROUGHNESS).sum(axis=-1)
        estimate = total + np.bincount(which, areas, count)
        rough = (error > 1e-7 * estimate[which] + 1e-300) & (remaining > 0)
        rough &= np.bincount(which, minlength=count)[which] < 64  # more is rounding noise
        total += np.bincount(which[~rough], areas[~rough], count)
        if not rough.any():
            break
        which = np.tile(which[rough], 2)
        half = half[rough] / 2
        middle = np.r_[middle[rough] - half, middle[rough] + half]
        half = np.tile(half, 2)
    return total


type Factors = tuple[Array, Array, Array]
type Curves = Callable[[Array, Array], Factors]

#: First breaks for a peak, in its standard deviations: one panel holds a normal's bulk.
LADDER = np.array([-np.inf, -20, -7.5, -2.5, 2.5, 7.5, 20, np.inf])
#: More nodes cost more for each panel, and fewer need more rounds of splitting.
_LOBATTO_NODES = 28
#: The error allowed to each panel, so that a handful of them add up to 1e-10.
_TOLERANCE = 2e-11
_NEGLIGIBLE = 1e-290
#: Values evaluated at a time, so that the temporary arrays stay in the cache.
_SLICE = 20_000
_CUTS = np.linspace(0, 1, 4)
_ROUNDS = 60
#: A row with this many open panels has reached the rounding errors of its curves.
_CROWD = 2000


@functools.cache
def _lobatto() -> tuple[Array, Array, Array]:
    """Nodes on [0, 1], their differentiation matrix, and the weights beside four null rules."""
    last = legendre.Legendre.basis(_LOBATTO_NODES - 1)
    x = np.concatenate([[-1], last.deriv().roots().real, [1]])
    height = last(x)
    slope = height[:, None] / height / (x[:, None] - x + np.eye(_LOBATTO_NODES))
    slope -= np.diag(slope.sum(axis=1))
    weights = 2 / (_LOBATTO_NODES * (_LOBATTO_NODES - 1) * height**2)
    rules = weights[:, None] * legendre.legvander(x, _LOBATTO_NODES - 1)[:, [0, -4, -3, -2, -1]]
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

    def apply(rule: Callable[..., Array], places: Array) -> Array:
        """``rule`` on each row of places: its three results, each with a row a panel."""
        step = max(_SLICE // (width * places.shape[1]), 1)
        parts = (slice(i, i + step) for i in range(0, len(rows), step))
        return np.concatenate([rule(*curves(rows[part], places[part])) for part in parts], axis=1)

    def settle(value: Array, error: Array, least: Array) -> Array:
        """Add the panels that are good enough to the total, and say which are not."""
        known = total.copy()
        np.add.at(known, rows, least)
        np.maximum(scale, known, out=scale)
        rough = (error > _TOLERANCE * scale[rows]).any(axis=1)
        rough &= (np.bincount(rows)[rows] < _CROWD) & (remaining > 0)
        np.add.at(total, rows[~rough], value[~rough])
        return rough

    for remaining in reversed(range(_ROUNDS)):  # noqa: B007 (`settle` reads it)
        bounds = apply(_panel_bounds, breaks)
        rows = rows.repeat(breaks.shape[1] - 1)
        rough = settle(*bounds)
        rows = rows[rough]
        if not len(rows):
            break
        low, high = (ends.reshape(-1, 1)[rough] for ends in (breaks[:, :-1], breaks[:, 1:]))
        nodes = _lobatto()[0]
        rough = settle(*apply(_gauss, low * (1 - nodes) + high * nodes))
        rows = rows[rough]
        if not len(rows):
            break
        breaks = low[rough] * (1 - _CUTS) + high[rough] * _CUTS
    return total


def _panel_bounds(*factors: Array) -> Array:
    """`_bounds` of each panel between consecutive places, one a row."""
    ends = (np.stack([each[..., :-1], each[..., 1:]], axis=-1) for each in factors)
    found = _bounds(*ends)
    return found.swapaxes(2, 3).reshape(3, -1, found.shape[2])


def _bounds(rising: Array, falling: Array, measure: Array) -> Array:
    """The integral, its error and a lower bound, from monotonicity alone."""
    steps = np.abs(np.diff(measure))
    least = np.vecdot(rising[..., :-1] * falling[..., 1:], steps)
    most = np.vecdot(rising[..., 1:] * falling[..., :-1], steps)
    return np.array([(least + most) / 2, np.abs(most - least), least])


def _gauss(rising: Array, falling: Array, measure: Array) -> Array:
    """The same by the Gauss-Lobatto rule, with the error scaled as in QUADPACK.

    See Piessens and others (1983). The null rules are the highest Legendre coefficients.
    """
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
