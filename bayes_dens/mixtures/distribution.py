"""The compiled mixture likelihood as a distribution for any PyMC model."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable as Tensor

from .._numerics.jit import jit
from .._types import Array, Data, Shape
from .kernels.layout import ScaledRows, exact_rows
from .kernels.passes import expect, gradient, log_densities


@jit
def _arrange(points: Array, w: Array, mu: Array, root: Array) -> tuple[ScaledRows, Array]:
    """The rows, with room for their counts, and the packed mixture as a stack of one.

    ``points`` is (N, D), ``w`` is (K,), ``mu`` is (K, D), and ``root`` is the (K, D, D) lower
    triangular root of each precision. They may have any memory order.
    """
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
    return exact_rows(columns, np.empty(n)), theta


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


class _Kernel(Op):
    """Calls a compiled function of the points, weights, means and roots of the precisions."""

    __props__ = ()
    kernel: Callable[..., Array]

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = type(self).kernel(*inputs)


class _Gradient(_Kernel):
    kernel = pointwise_gradient

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.dtensor3()])


class _LogDensity(_Kernel):
    kernel = pointwise

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=inputs[0].type.shape[:1])])

    def infer_shape(self, *arguments: Any) -> list[tuple[Tensor]]:
        return [arguments[-1][0][:1]]

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]
    ) -> list[Tensor]:
        reason = "NormalMixture is for observed data; use pm.Mixture for a latent variable."
        packed = _Gradient()(*inputs, *cotangents)
        parts = packed[:, -1, -1] / inputs[1], packed[:, -1, :-1], packed[:, :-1, :-1]
        shaped = (pt.specify_shape(g, x.type.shape) for g, x in zip(parts, inputs[1:], strict=True))
        return [grad_not_implemented(self, 0, inputs[0], reason), *shaped]


@register_funcify_and_cache_key(_Kernel)
def _compiled(op: _Kernel, **context: object) -> tuple[Callable[..., Array], str]:
    from .. import __version__

    kernel = type(op).kernel
    return kernel, f"{__version__} {kernel.__module__} {kernel.__name__}"


def unbatched(value: Tensor, ndim: int) -> Tensor:
    """Drop the axes of length 1 that PyMC puts before parameters."""
    return value[(0,) * (value.ndim - ndim)].astype("float64")


def _logp(points: Tensor, w: Tensor, mu: Tensor, root: Tensor) -> Tensor:
    w, mu, root = unbatched(w, 1), unbatched(mu, 2), unbatched(root, 3)
    rows = points.reshape((-1, points.shape[-1])).astype("float64")
    return check_parameters(
        _LogDensity()(rows, w, mu, root).reshape(tuple(points.shape)[:-1]),
        w >= 0,
        pt.isclose(w.sum(), 1),
        pt.diagonal(root, axis1=1, axis2=2) > 0,
        msg="w >= 0, sum(w) = 1, and positive definite covariances",
    )


def draw_points(w: Array, mu: Array, root: Array, rng: np.random.Generator, size: Shape) -> Array:
    """Points from one mixture, whose parameters may have leading axes of length 1."""
    mu = mu.reshape(mu.shape[-2:])
    root = root.reshape(root.shape[-3:])
    chosen = rng.choice(len(mu), size, p=w.ravel())
    noise = rng.standard_normal(mu[chosen].shape)[..., None]
    return mu[chosen] + np.linalg.solve(root[chosen], noise)[..., 0]


def _scalar_logp(x: Tensor, *parameters: Tensor) -> Tensor:
    return _logp(x[..., None], *parameters)


def _scalar_random(
    w: Array, mu: Array, root: Array, rng: np.random.Generator, size: Shape
) -> Array:
    return draw_points(w, mu, root, rng, size)[..., 0]


def NormalMixture(
    name: str,
    w: Data,
    mu: Data,
    sigma: Data = None,
    *,
    cov: Data = None,
    chol: Data = None,
    **kwargs: object,
) -> Tensor:
    """Add observations with density Σₖ wₖ N(μₖ, Σₖ) to the PyMC model in context.

    It has the log density and gradient of ``pm.NormalMixture``, or of ``pm.Mixture`` of
    ``pm.MvNormal``. All observations share the parameters.

    Parameters
    ----------
    name
        The name of the variable in the model.
    w
        K weights that sum to 1.
    mu
        K means, or (K, D) for observations of shape (N, D).
    sigma, cov, chol
        One of: standard deviations that broadcast to ``mu``; covariances, (K, D, D) or (D, D);
        or their lower Cholesky factors.
    **kwargs
        ``observed``, ``dims`` and whatever else a PyMC distribution takes.

    Returns
    -------
    TensorVariable
    """
    w, mu = pt.as_tensor(w), pt.as_tensor(mu)
    given = [pt.as_tensor(value) for value in (sigma, cov, chol) if value is not None]
    if len(given) != 1:
        raise TypeError(f"NormalMixture takes one of sigma, cov and chol, not {len(given)}.")
    spread = given[0].astype("float64")
    scalar = mu.ndim == 1
    allowed = range(mu.ndim + 1) if sigma is not None else () if scalar else (2, 3)
    if w.ndim != 1 or mu.ndim not in (1, 2) or spread.ndim not in allowed:
        raise ValueError(
            "NormalMixture needs w of shape (K,), and mu of shape (K,) with sigma or of shape "
            f"(K, D) with sigma, cov or chol. They have {w.ndim}, {mu.ndim} and {spread.ndim} axes."
        )
    if scalar:
        mu, spread = mu[:, None], spread[..., None]
    k, d = mu.shape
    if sigma is not None:
        root = pt.eye(d) / pt.broadcast_to(spread, (k, d))[..., None]
    else:
        chol = spread if cov is None else pt.linalg.cholesky(spread)
        root = pt.broadcast_to(pt.linalg.solve_triangular(chol, pt.eye(d), lower=True), (k, d, d))
    return observe(name, w, mu, root, scalar, **kwargs)


def observe(
    name: str, w: Tensor, mu: Tensor, root: Tensor, scalar: bool = False, **kwargs: object
) -> Tensor:
    """`NormalMixture` with (K, D) means, and lower triangular R for the precisions RᵀR."""
    return pm.CustomDist(
        name,
        w,
        mu,
        root,
        logp=_scalar_logp if scalar else _logp,
        random=_scalar_random if scalar else draw_points,
        signature="(k),(k,d),(k,d,d)->" + ("()" if scalar else "(d)"),
        class_name="NormalMixture",
        **kwargs,
    )
