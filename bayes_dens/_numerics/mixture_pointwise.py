"""A Gaussian mixture's log density and gradient, on arrays as a PyMC model holds them.

``points`` is (N, D), ``w`` is (K,), ``mu`` is (K, D), and ``root`` is the (K, D, D) lower
triangular root of each precision. They may have any memory order.
"""

import math

import numpy as np

from .jit import jit
from .mixture import gradient, log_densities, sweep


@jit
def _arrange(
    points: np.ndarray, w: np.ndarray, mu: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns, and the packed mixture as a stack of one."""
    (n, d), count = points.shape, len(w)
    if mu.shape != (count, d) or root.shape != (count, d, d):
        raise ValueError("NormalMixture needs a mean and a spread for each weight and column.")
    columns, theta = np.empty((d, n)), np.zeros((1, count, d + 1, d + 1))
    for i in range(d):
        for row in range(n):
            columns[i, row] = points[row, i]
        for k in range(count):
            theta[0, k, d, d], theta[0, k, d, i] = math.log(w[k]), mu[k, i]
            for j in range(i + 1):
                theta[0, k, i, j] = root[k, i, j]
    return columns, theta


@jit
def pointwise(points: np.ndarray, w: np.ndarray, mu: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The log density of each point."""
    columns, theta = _arrange(points, w, mu, root)
    return log_densities(columns, theta, np.bool_(False))[0]


@jit
def pointwise_gradient(
    points: np.ndarray, w: np.ndarray, mu: np.ndarray, root: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """The gradient of ``scale @ pointwise(...)``, packed, with log weights for weights."""
    columns, theta = _arrange(points, w, mu, root)
    factors = np.empty(len(points))
    for row in range(len(points)):
        factors[row] = scale[row]
    return gradient(theta[0], sweep(columns, theta[0], np.bool_(False), np.int64(0), factors)[1])
