"""Undoing label switching, by matching each draw's components to those of a reference.

The iteration between matching and averaging is that of Stephens (2000), with another loss.
The first ``named`` components are those that rows are labelled with. They keep their places.
"""

import math

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .layout import copy_into, invert

#: The most rounds of matching and averaging. Each is a pass over all draws.
_ROUNDS = 5


@jit
def cheapest_assignment(cost: Array, named: int = 0) -> Array:
    """The column for each row of a square, finite ``cost`` that gives the least total.

    The Hungarian method (Kuhn 1955). SciPy's cannot be called from compiled code.
    """
    n = len(cost)
    row_price, price, slack = np.zeros((3, n + 1))
    owner, came_from, seen = np.empty((3, n + 1), np.int64)
    for j in range(n):
        owner[j] = j if j < named else -1
    for new in range(named, n):
        at = n
        owner[n] = new
        for j in range(n + 1):
            slack[j] = np.inf
            seen[j] = 0
        while owner[at] >= 0:
            seen[at] = 1
            row = owner[at]
            nearest = -1
            for j in range(named, n):
                if not seen[j]:
                    reduced = cost[row, j] - row_price[row] - price[j]
                    if not reduced >= slack[j]:
                        slack[j] = reduced
                        came_from[j] = at
                    if nearest < 0 or slack[j] < slack[nearest]:
                        nearest = j
            gap = slack[nearest]
            for j in range(n + 1):
                if seen[j]:
                    row_price[owner[j]] += gap
                    price[j] -= gap
                else:
                    slack[j] -= gap
            at = nearest
        while at != n:
            owner[at] = owner[came_from[at]]
            at = came_from[at]
    for j in range(n):
        came_from[owner[j]] = j
    return came_from[:n]


@jit
def match(theta: Array, reference: Array, named: int) -> Array:
    """The order in which ``theta``'s components best match those of ``reference``.

    It maximises the sum of √(wⱼ wₖ) / (1 + KL(j ‖ k)). That is bounded, so an empty component,
    which may lie anywhere, cannot displace a full one.
    """
    n = len(theta)
    d = theta.shape[1] - 1
    cost = np.empty((n, n))
    chol = reference.copy()
    for j in range(n):
        invert(chol[j], d)
        for k in range(n):
            divergence = -0.5 * d
            for a in range(d):
                divergence -= math.log(theta[k, a, a] * chol[j, a, a])
                shift = 0.0
                for b in range(a + 1):
                    shift += theta[k, a, b] * (theta[k, d, b] - chol[j, d, b])
                    entry = 0.0
                    for c in range(b, a + 1):
                        entry += theta[k, a, c] * chol[j, c, b]
                    divergence += 0.5 * entry**2
                divergence += 0.5 * shift**2
            weight = math.exp(0.5 * (theta[k, d, d] + chol[j, d, d]))
            cost[j, k] = -weight / (1.0 + divergence)
    return cheapest_assignment(cost, named)


@jit
def match_all(thetas: Array, reference: Array, named: int = 0) -> Array:
    """`match` for each of S mixtures, as (S, K)."""
    orders = np.empty((len(thetas), len(reference)), np.int64)
    for s in range(len(thetas)):
        copy_into(match(thetas[s], reference, named), orders[s])
    return orders


def align(draws: Array, reference: Array, named: int = 0) -> tuple[Array, Array]:
    """Match packed draws to ``reference``, then to their own average until nothing changes.

    Returns the draws and that average, with unnamed components ordered by median first mean.
    """
    flat = draws.reshape(-1, *reference.shape).copy()
    unchanged = np.arange(len(reference))
    for attempt in range(_ROUNDS):
        orders = match_all(flat, reference, named)
        if attempt and (orders == unchanged).all():
            break
        _reorder(flat, orders)
        reference = average(flat)
        if (orders == orders[0]).all():
            break
    order = order_by(np.median(flat[:, :, -1, 0], axis=0), named)
    _reorder(flat, np.broadcast_to(order, flat.shape[:2]))
    return flat.reshape(draws.shape), reference[order]


def _reorder(draws: Array, orders: Array) -> None:
    """Permute each draw's components in place, in pieces, since the draws may fill the memory."""
    step = 1 + 2**20 // draws[0].size
    for start in range(0, len(draws), step):
        piece = draws[start : start + step]
        piece[:] = piece[np.arange(len(piece))[:, None], orders[start : start + step]]


def order_by(keys: Array, named: int) -> Array:
    """The named components, and then the others by rising ``keys``."""
    return np.append(np.arange(named), named + np.argsort(keys[named:], kind="stable"))


def average(draws: Array) -> Array:
    """The mean of (S, K, ...) packed draws. A component counts for as much as its weight."""
    weights = np.exp(draws[..., -1, -1]) + 1e-300
    mean = np.einsum("sk,skij->kij", weights / weights.sum(axis=0), draws)
    mean[:, -1, -1] = np.log(weights.mean(axis=0))
    return mean
