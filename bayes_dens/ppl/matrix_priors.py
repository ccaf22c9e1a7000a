"""Our distributions of vectors and matrices as priors in a PyMC model.

PyMC has no inverse Wishart, and its Wishart cuts ``nu`` to a whole number, so both are stated here.
"""

import functools
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform

from .._numerics.special import LOG_2PI
from ..distributions.mvjoint import MvNormalInverseGamma, NormalInverseWishart
from ..distributions.mvnormal import MvNormal
from ..distributions.mvstudent import MvStudentT
from ..distributions.wishart import OverMatrices
from .priors import Site, build, spread


class Regressions(Transform):
    """A positive-definite matrix as the log of its factor's diagonal, and each column over that.

    These ratios are regression slopes, which stay apart from the diagonal however strong the
    correlations; the factor's own entries would lie along a curved ridge. If ``scaled``, they are
    in the units of the prior's matrix.
    """

    name, ndim_supp = "regressions", 2

    def __init__(self, size: int, scaled: bool) -> None:
        self.size, self.scaled, self.below = size, scaled, np.tril_indices(size, -1)

    def _units(self, inputs: tuple[Any, ...]) -> Any:
        if not self.scaled:
            return pt.ones(len(self.below[0]))
        chol = max(inputs, key=lambda each: getattr(each, "ndim", 0))
        sd = pt.sqrt(pt.square(chol).sum(axis=-1))
        return sd[..., self.below[0]] / sd[..., self.below[1]]

    def forward(self, value: Any, *inputs: Any) -> Any:
        chol = pt.linalg.cholesky(value)
        diagonal = _diagonal(chol)
        slopes = (chol / diagonal[..., None, :])[..., *self.below] / self._units(inputs)
        return pt.concatenate([pt.log(diagonal), slopes], axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        # One gather builds the unit triangle: place 0 holds a zero and place 1 a one.
        places = np.eye(self.size, dtype=int)
        places[self.below] = 2 + np.arange(len(self.below[0]))
        zero, slopes = pt.zeros_like(value[..., :1]), value[..., self.size :] * self._units(inputs)
        entries = pt.concatenate([zero, zero + 1, slopes], axis=-1)
        chol = pt.exp(value[..., None, : self.size]) * entries[..., places]
        chol.tag.lower_triangular = True
        return chol @ chol.mT

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        powers = 2.0 * np.arange(self.size, 0, -1)
        diagonal = (np.log(2) + powers * value[..., : self.size]).sum(axis=-1)
        return diagonal + pt.log(self._units(inputs)).sum(axis=-1)


def _diagonal(matrix: Any) -> Any:
    return pt.diagonal(matrix, axis1=-2, axis2=-1)


def _log_det(chol: Any) -> Any:
    return 2 * pt.log(_diagonal(chol)).sum(axis=-1)


def _logp(value: Any, nu: Any, chol: Any, *, side: int, inverted: bool) -> Any:
    factor = pt.linalg.cholesky(value)
    top, bottom = (chol, factor) if inverted else (factor, chol)
    trace = pt.square(pt.linalg.solve_triangular(bottom, top, lower=True)).sum(axis=(-2, -1))
    log_gamma = pt.gammaln((nu[..., None] - np.arange(side)) / 2).sum(axis=-1)
    powers = nu * (_log_det(top) - _log_det(bottom) - side * np.log(2))
    constant = log_gamma + side * (side - 1) / 4 * np.log(np.pi)
    logp = (powers - (side + 1) * _log_det(factor) - trace) / 2 - constant
    return check_parameters(logp, nu > side - 1, msg="nu > d - 1")


def _bartlett(nu: Any, chol: Any, size: Any, *, side: int, inverted: bool) -> Any:
    """A random matrix; the parameters have the whole batch shape."""
    lost = np.arange(side)[:: -1 if inverted else 1]
    pivots = pt.sqrt(pm.ChiSquared.dist(nu[..., None] - lost))
    triangle = pt.tril(pm.Normal.dist(shape=chol.shape), -1) + pivots[..., None] * np.eye(side)
    if inverted:
        root = pt.linalg.solve_triangular(triangle.mT, chol.mT, lower=False).mT
    else:
        root = chol @ triangle
    return root @ root.mT


def matrix(name: str, side: int, inverted: bool, site: Site) -> Any:
    """A Wishart or inverse Wishart variable; if improper, one with density ``|X|^(-(d+1)/2)``."""
    options: dict[str, Any] = {
        "signature": "(),(p,p)->(p,p)",
        "default_transform": Regressions(side, scaled=not site.improper),
        "dims": site.dims(2),
    }
    if site.improper:
        options["logp"] = lambda x, nu, chol: -(side + 1) / 2 * _log_det(pt.linalg.cholesky(x))
        options["support_point"] = lambda x, size, nu, chol: pt.zeros_like(chol) + np.eye(side)
    else:
        power = -1 if inverted else 1
        options["dist"] = functools.partial(_bartlett, side=side, inverted=inverted)
        options["logp"] = functools.partial(_logp, side=side, inverted=inverted)
        options["support_point"] = lambda x, size, nu, chol: (
            nu[..., None, None] ** power * (chol @ chol.mT)
        )
    return pm.CustomDist(name, site.p.nu, site.p.chol, **options)


def normal_by_precision(name: str, mu: Any, tau: Any, **options: Any) -> Any:
    """``pm.MvNormal(name, mu, tau=tau)``, whose own density fails for more than one vector."""

    def logp(value: Any, mu: Any, tau: Any) -> Any:
        chol = pt.linalg.cholesky(tau)
        white = ((value - mu)[..., None] * chol).sum(axis=-2)
        return (_log_det(chol) - (white**2 + LOG_2PI).sum(axis=-1)) / 2

    def dist(mu: Any, tau: Any, size: Any) -> Any:
        return pm.MvNormal.dist(mu, tau=tau, size=size)

    signature = "(p),(p,p)->(p)"
    return pm.CustomDist(name, mu, tau, dist=dist, logp=logp, signature=signature, **options)


def _vector(site: Site, chol: Any) -> Any:
    """The first variable: normal with this factor or, if improper, flat."""
    if site.improper:
        return pm.Flat(site.names[0], dims=site.dims(1))
    return pm.MvNormal(site.names[0], site.p.mu, chol=chol, dims=site.dims(1))


@build.register
def _normal(prior: MvNormal, site: Site) -> tuple[Any, ...]:
    return (_vector(site, site.p.chol),)


@build.register
def _student(prior: MvStudentT, site: Site) -> tuple[Any, ...]:
    return (pm.MvStudentT(site.names[0], **vars(site.p), dims=site.dims(1)),)


@build.register
def _wishart(prior: OverMatrices, site: Site) -> tuple[Any, ...]:
    return (matrix(site.names[0], prior.size, prior.inverted, site),)


@build.register
def _mean_and_covariance(prior: NormalInverseWishart, site: Site) -> tuple[Any, ...]:
    cov = matrix(site.names[1], prior.size, True, site)
    return _vector(site, pt.linalg.cholesky(cov) / pt.sqrt(site.p.kappa)[..., None, None]), cov


@build.register
def _coefficients(prior: MvNormalInverseGamma, site: Site) -> tuple[Any, ...]:
    sigma2 = spread(site.names[1], False, site, extra_shape=prior.size / 2)
    return _vector(site, pt.sqrt(sigma2)[..., None, None] * site.p.chol), sigma2
