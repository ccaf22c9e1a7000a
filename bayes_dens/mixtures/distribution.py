"""The compiled mixture likelihood as a distribution for any PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from .._numerics.mixture_pointwise import pointwise, pointwise_gradient


class _Kernel(Op):
    """Calls a compiled function of the points, weights, means and roots of the precisions."""

    __props__ = ()
    kernel: Any

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[Any]) -> None:
        outputs[0][0] = type(self).kernel(*inputs)


class _Gradient(_Kernel):
    kernel = pointwise_gradient

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dtensor3()])


class _LogDensity(_Kernel):
    kernel = pointwise

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=inputs[0].type.shape[:1])])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0][:1]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        reason = "NormalMixture is for observed data; use pm.Mixture for a latent variable."
        packed = _Gradient()(*inputs, *cotangents)
        parts = packed[:, -1, -1] / inputs[1], packed[:, -1, :-1], packed[:, :-1, :-1]
        shaped = (pt.specify_shape(g, x.type.shape) for g, x in zip(parts, inputs[1:], strict=True))
        return [grad_not_implemented(self, 0, inputs[0], reason), *shaped]


@register_funcify_and_cache_key(_Kernel)
def _compiled(op: _Kernel, **context: Any) -> tuple[Any, str]:
    from .. import __version__

    kernel = type(op).kernel
    return kernel, f"{__version__} {kernel.__module__} {kernel.__name__}"


def _unbatched(value: Any, ndim: int) -> Any:
    """Drop the axes of length 1 that PyMC puts before parameters."""
    return value[(0,) * (value.ndim - ndim)].astype("float64")


def _logp(points: Any, w: Any, mu: Any, root: Any) -> Any:
    w, mu, root = _unbatched(w, 1), _unbatched(mu, 2), _unbatched(root, 3)
    rows = points.reshape((-1, points.shape[-1])).astype("float64")
    return check_parameters(
        _LogDensity()(rows, w, mu, root).reshape(tuple(points.shape)[:-1]),
        w >= 0,
        pt.isclose(w.sum(), 1),
        pt.diagonal(root, axis1=1, axis2=2) > 0,
        msg="w >= 0, sum(w) = 1, and positive definite covariances",
    )


def _random(w: Any, mu: Any, root: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    mu, root = mu.reshape(mu.shape[-2:]), root.reshape(root.shape[-3:])
    chosen = rng.choice(len(mu), size, p=w.ravel())
    noise = rng.standard_normal((*np.shape(chosen), mu.shape[1], 1))
    return mu[chosen] + np.linalg.solve(root[chosen], noise)[..., 0]


def _scalar_logp(x: Any, *parameters: Any) -> Any:
    return _logp(x[..., None], *parameters)


def _scalar_random(w: Any, mu: Any, root: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    return _random(w, mu, root, rng, size)[..., 0]


def NormalMixture(
    name: str,
    w: Any,
    mu: Any,
    sigma: Any = None,
    *,
    cov: Any = None,
    chol: Any = None,
    **kwargs: Any,
) -> Any:
    """Add observations with density Σₖ wₖ N(μₖ, Σₖ) to the PyMC model in context.

    It has the log density and gradient of ``pm.NormalMixture``, or of ``pm.Mixture`` of
    ``pm.MvNormal``. All observations share the parameters.

    Parameters
    ----------
    w
        K weights that sum to 1.
    mu
        K means, or (K, D) for observations of shape (N, D).
    sigma, cov, chol
        One of: standard deviations that broadcast to ``mu``; covariances, (K, D, D) or (D, D);
        or their lower Cholesky factors.
    **kwargs
        ``observed``, ``dims`` and whatever else a PyMC distribution takes.
    """
    w, mu = pt.as_tensor(w), pt.as_tensor(mu)
    given = [pt.as_tensor(value) for value in (sigma, cov, chol) if value is not None]
    if len(given) != 1:
        raise TypeError(f"NormalMixture takes one of sigma, cov and chol, not {len(given)}.")
    spread, scalar = given[0].astype("float64"), mu.ndim == 1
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


def observe(name: str, w: Any, mu: Any, root: Any, scalar: bool = False, **kwargs: Any) -> Any:
    """`NormalMixture` with (K, D) means, and lower triangular R for the precisions RᵀR."""
    return pm.CustomDist(
        name,
        w,
        mu,
        root,
        logp=_scalar_logp if scalar else _logp,
        random=_scalar_random if scalar else _random,
        signature="(k),(k,d),(k,d,d)->" + ("()" if scalar else "(d)"),
        class_name="NormalMixture",
        **kwargs,
    )
