"""A Gaussian mixture's log density and gradient, on arrays as a PyMC model holds them.

``points`` is (N, D), ``w`` is (K,), ``mu`` is (K, D), and ``root`` is the (K, D, D) lower
triangular root of each precision. They may have any memory order.
"""

import math

import numpy as np

from ..._numerics.jit import jit
from ..._numerics.types import Array
from .layout import Rows
from .passes import expect, gradient, log_densities


@jit
def _arrange(points: Array, w: Array, mu: Array, root: Array) -> tuple[Rows, Array]:
    """The rows, with room for their counts, and the packed mixture as a stack of one."""
    n, d = points.shape
    if mu.shape != (len(w), d) or root.shape != (len(w), d, d):
        raise ValueError("NormalMixture needs a mean and a spread for each weight and column.")
    columns = np.empty((d, n))
    theta = np.zeros((1, len(w), d + 1, d + 1))
    for i in range(d):
        for row in range(n):
            columns[i, row] = points[row, i]
        for k in range(len(w)):
            theta[0, k, d, d] = math.log(w[k])
            theta[0, k, d, i] = mu[k, i]
            for j in range(i + 1):
                theta[0, k, i, j] = root[k, i, j]
    return Rows(columns, np.zeros(d), np.empty(n), np.bool_(False)), theta


@jit
def pointwise(points: Array, w: Array, mu: Array, root: Array) -> Array:
    """The log density of each point."""
    rows, theta = _arrange(points, w, mu, root)
    return log_densities(rows, theta, np.bool_(False))[0]


@jit
def pointwise_gradient(points: Array, w: Array, mu: Array, root: Array, scale: Array) -> Array:
    """The gradient of ``scale @ pointwise(...)``, packed, with log weights for weights."""
    rows, theta = _arrange(points, w, mu, root)
    for row in range(len(points)):
        rows.counts[row] = scale[row]
    return gradient(theta[0], expect(rows, theta[0], np.bool_(False))[1])
