"""Giving each component the same label in every draw of every chain."""

import numpy as np

from .._numerics.types import Array
from .kernels.labels import match_all

_ROUNDS = 5


def align(draws: Array, reference: Array) -> tuple[Array, Array]:
    """Match packed draws to ``reference``, then to their own average until nothing changes.

    Returns the draws and that average, with components in the order of their median first mean.
    """
    flat = draws.reshape(-1, *reference.shape)
    rows = np.arange(len(flat))[:, None]
    unchanged = np.arange(len(reference))
    for attempt in range(_ROUNDS):
        orders = match_all(flat, reference)
        if attempt and (orders == unchanged).all():
            break
        flat = flat[rows, orders]
        reference = average(flat)
        if (orders == orders[0]).all():
            break
    order = np.argsort(np.median(flat[:, :, -1, 0], axis=0), kind="stable")
    return flat.take(order, axis=1).reshape(draws.shape), reference[order]


def average(draws: Array) -> Array:
    """The mean of (S, K, ...) packed draws. A component counts for as much as its weight."""
    weights = np.exp(draws[..., -1, -1]) + 1e-300
    mean = np.einsum("sk,skij->kij", weights / weights.sum(axis=0), draws)
    mean[:, -1, -1] = np.log(weights.mean(axis=0))
    return mean
