"""Wishart and inverse Wishart variables for PyMC.

PyMC has no inverse Wishart, and its Wishart cuts ``nu`` to a whole number, so both are stated here.
"""

import functools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from .._numerics.special import LOG_2PI


class Regressions(Transform):
    """A positive-definite matrix as the log of its factor's diagonal, and each column over that.

    These ratios are regression slopes, which stay apart from the diagonal however strong the
    correlations; the factor's own entries would lie along a curved ridge. If ``scaled``, they are
    in the units of the prior's matrix.
    """

    name = "regressions"
    ndim_supp = 2

    def __init__(self, size: int, scaled: bool) -> None:
        self.size = size
        self.scaled = scaled
        self.below = np.tril_indices(size, -1)

    def _units(self, inputs: tuple[Tensor, ...]) -> Tensor:
        if not self.scaled:
            return pt.ones(len(self.below[0]))
        chol = max(inputs, key=lambda each: getattr(each, "ndim", 0))
        sd = pt.sqrt(pt.square(chol).sum(axis=-1))
        return sd[..., self.below[0]] / sd[..., self.below[1]]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        chol = pt.linalg.cholesky(value)
        diagonal = _diagonal(chol)
        slopes = (chol / diagonal[..., None, :])[..., *self.below] / self._units(inputs)
        return pt.concatenate([pt.log(diagonal), slopes], axis=-1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        # One gather builds the unit triangle: place 0 holds a zero and place 1 a one.
        places = np.eye(self.size, dtype=int)
        places[self.below] = 2 + np.arange(len(self.below[0]))
        zero = pt.zeros_like(value[..., :1])
        slopes = value[..., self.size :] * self._units(inputs)
        entries = pt.concatenate([zero, zero + 1, slopes], axis=-1)
        chol = pt.exp(value[..., None, : self.size]) * entries[..., places]
        chol.tag.lower_triangular = True
        return chol @ chol.mT

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        powers = 2.0 * np.arange(self.size, 0, -1)
        diagonal = (np.log(2) + powers * value[..., : self.size]).sum(axis=-1)
        return diagonal + pt.log(self._units(inputs)).sum(axis=-1)


def _diagonal(matrix: Tensor) -> Tensor:
    return pt.diagonal(matrix, axis1=-2, axis2=-1)


def _log_det(chol: Tensor) -> Tensor:
    return 2 * pt.log(_diagonal(chol)).sum(axis=-1)


def _logp(value: Tensor, nu: Tensor, chol: Tensor, *, side: int, inverted: bool) -> Tensor:
    factor = pt.linalg.cholesky(value)
    top, bottom = (chol, factor) if inverted else (factor, chol)
    trace = pt.square(pt.linalg.solve_triangular(bottom, top, lower=True)).sum(axis=(-2, -1))
    log_gamma = pt.gammaln((nu[..., None] - np.arange(side)) / 2).sum(axis=-1)
    powers = nu * (_log_det(top) - _log_det(bottom) - side * np.log(2))
    constant = log_gamma + side * (side - 1) / 4 * np.log(np.pi)
    logp = (powers - (side + 1) * _log_det(factor) - trace) / 2 - constant
    return check_parameters(logp, nu > side - 1, msg="nu > d - 1")


def _bartlett(nu: Tensor, chol: Tensor, size: Tensor, *, side: int, inverted: bool) -> Tensor:
    """A random matrix; the parameters have the whole batch shape."""
    lost = np.arange(side)[:: -1 if inverted else 1]
    pivots = pt.sqrt(pm.ChiSquared.dist(nu[..., None] - lost))
    triangle = pt.tril(pm.Normal.dist(shape=chol.shape), -1) + pivots[..., None] * np.eye(side)
    if inverted:
        root = pt.linalg.solve_triangular(triangle.mT, chol.mT, lower=False).mT
    else:
        root = chol @ triangle
    return root @ root.mT


def matrix(
    name: str, nu: Tensor, chol: Tensor, side: int, inverted: bool, improper: bool, dims: object
) -> Tensor:
    """A Wishart or inverse Wishart variable; if improper, one with density ``|X|^(-(d+1)/2)``."""
    options: dict[str, object] = {
        "signature": "(),(p,p)->(p,p)",
        "default_transform": Regressions(side, scaled=not improper),
        "dims": dims,
    }
    if improper:
        options["logp"] = lambda x, nu, chol: -(side + 1) / 2 * _log_det(pt.linalg.cholesky(x))
        options["support_point"] = lambda x, size, nu, chol: pt.zeros_like(chol) + np.eye(side)
    else:
        power = -1 if inverted else 1
        options["dist"] = functools.partial(_bartlett, side=side, inverted=inverted)
        options["logp"] = functools.partial(_logp, side=side, inverted=inverted)
        options["support_point"] = lambda x, size, nu, chol: (
            nu[..., None, None] ** power * (chol @ chol.mT)
        )
    return pm.CustomDist(name, nu, chol, **options)


def normal_by_precision(name: str, mu: Tensor, tau: Tensor, **options: object) -> Tensor:
    """``pm.MvNormal(name, mu, tau=tau)``, whose own density fails for more than one vector."""

    def logp(value: Tensor, mu: Tensor, tau: Tensor) -> Tensor:
        chol = pt.linalg.cholesky(tau)
        white = ((value - mu)[..., None] * chol).sum(axis=-2)
        return (_log_det(chol) - (white**2 + LOG_2PI).sum(axis=-1)) / 2

    def dist(mu: Tensor, tau: Tensor, size: Tensor) -> Tensor:
        return pm.MvNormal.dist(mu, tau=tau, size=size)

    signature = "(p),(p,p)->(p)"
    return pm.CustomDist(name, mu, tau, dist=dist, logp=logp, signature=signature, **options)
