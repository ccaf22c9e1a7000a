"""Our distributions as priors in a PyMC model.

The distributions import this module, so it knows their families by name only. PyMC has no inverse
Wishart, and its Wishart cuts ``nu`` to a whole number, so both are stated here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.transforms import Interval
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from .._numerics.special import LOG_2PI, TINY
from .._types import Array, Shape
from .batch import Batch

#: Creates a family's variables, given the length of its vectors or the side of its matrices.
type Form = Callable[[Site, int], Sequence[Tensor]]


@dataclass(frozen=True)
class Site:
    """Where a prior goes.

    Attributes
    ----------
    names : sequence of str
        The name of each of the family's variables.
    p : namespace
        The parameters as tensors, each with the whole batch shape.
    batch, event : tuple of str
        The dimensions of the batch, and the two of a matrix (of which a vector has the first).
    improper : bool
        Whether the parameters are the family's improper limit.
    options : dict
        What a model's ``twin_options`` gives.
    """

    names: Sequence[str]
    p: SimpleNamespace
    batch: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    improper: bool = False
    options: dict[str, Tensor] = field(default_factory=dict)

    def dims(self, ndim: int = 0) -> tuple[str, ...] | None:
        """The dimensions of a variable with ``ndim`` event axes."""
        return self.batch + self.event[:ndim] or None


def build(prior: Batch, site: Site) -> Sequence[Tensor]:
    """Create the variables of ``prior``'s family in the model in context.

    Numbers come only from ``site.p``, so that a compiled model can be given others.
    """
    if amount := getattr(prior, "amount", None):  # a hurdle's, which has a Beta before that
        rest = vars(site.p).copy()
        chance = pm.Beta(site.names[0], rest.pop("p_alpha"), rest.pop("p_beta"), dims=site.dims())
        amount_site = replace(site, names=site.names[1:], p=SimpleNamespace(**rest))
        return [chance, *build(amount, amount_site)]
    for family in type(prior).__mro__:
        if family.__name__ in _FORMS:
            return _FORMS[family.__name__](site, prior.size)
    raise TypeError(f"{type(prior).__name__} has no form as a PyMC prior.")


def _direct(family: Callable[..., Tensor], site: Site, ndim: int = 0) -> Tensor:
    """A family whose parameters have the same names in PyMC."""
    return family(site.names[0], **vars(site.p), dims=site.dims(ndim))


def _normal(site: Site, sigma: Tensor) -> Tensor:
    """The first variable: normal with this sd or, if improper, flat."""
    if site.improper:
        return pm.Flat(site.names[0], dims=site.dims())
    return pm.Normal(site.names[0], site.p.mu, sigma, dims=site.dims())


def _vector(site: Site, chol: Tensor) -> Tensor:
    """The first variable: normal with this Cholesky factor or, if improper, flat."""
    if site.improper:
        return pm.Flat(site.names[0], dims=site.dims(1))
    return pm.MvNormal(site.names[0], site.p.mu, chol=chol, dims=site.dims(1))


def _spread(site: Site, precision: bool, means: int = 0) -> Tensor:
    """The last variable: a precision with a gamma prior, or a variance with an inverse gamma one.

    If improper, each of the flat ``means`` adds the 1/2 to the shape that its normaliser would.
    """
    name = site.names[-1]
    if not site.improper:
        family = pm.Gamma if precision else pm.InverseGamma
        return family(name, alpha=site.p.alpha, beta=site.p.beta, dims=site.dims())
    shape = site.p.alpha + means / 2
    value = pm.HalfFlat(name, dims=site.dims())
    pm.Potential(f"{name}_prior", ((shape if precision else -shape) - 1) * pt.log(value))
    return value


def _matrix(site: Site, side: int, inverted: bool) -> Tensor:
    """A Wishart or inverse Wishart variable; if improper, one with density ``|X|^(-(d+1)/2)``."""
    options: dict[str, object] = {
        "signature": "(),(p,p)->(p,p)",
        "default_transform": Regressions(side, scaled=not site.improper),
    }
    if site.improper:
        options["logp"] = lambda x, nu, chol: -(side + 1) / 2 * _log_det(pt.linalg.cholesky(x))
        options["support_point"] = lambda x, size, nu, chol: pt.zeros_like(chol) + np.eye(side)
    else:
        power = -1 if inverted else 1
        options["dist"] = functools.partial(_bartlett, side=side, inverted=inverted)
        options["logp"] = functools.partial(_wishart_logp, side=side, inverted=inverted)
        options["support_point"] = lambda x, size, nu, chol: (
            nu[..., None, None] ** power * (chol @ chol.mT)
        )
    return pm.CustomDist(site.names[-1], site.p.nu, site.p.chol, dims=site.dims(2), **options)


def _with_spread(site: Site, size: int, precision: bool) -> Sequence[Tensor]:
    """A mean or a vector of coefficients that is normal given the spread, and that spread."""
    spread = _spread(site, precision, means=size)
    variance = 1 / spread if precision else spread
    if "kappa" in vars(site.p):
        return _normal(site, pt.sqrt(variance / site.p.kappa)), spread
    return _vector(site, pt.sqrt(variance)[..., None, None] * site.p.chol), spread


def _mean_and_covariance(site: Site, size: int) -> Sequence[Tensor]:
    cov = _matrix(site, size, inverted=True)
    return _vector(site, pt.linalg.cholesky(cov) / pt.sqrt(site.p.kappa)[..., None, None]), cov


def _von_mises(site: Site) -> Tensor:
    kappa = pt.maximum(site.p.kappa, TINY)  # PyMC refuses the uniform case, kappa = 0
    return pm.VonMises(site.names[0], site.p.mu, kappa, dims=site.dims())


def _pareto(site: Site) -> Tensor:
    """With the option ``floor``, the sampler keeps above that. The density is the same."""
    if "floor" not in site.options:
        return _direct(pm.Pareto, site)

    def logp(value: Tensor, alpha: Tensor, m: Tensor, lower: Tensor) -> Tensor:
        return -pt.log(value) if site.improper else pm.logp(pm.Pareto.dist(alpha, m), value)

    def random(
        alpha: Array, m: Array, lower: Array, rng: np.random.Generator, size: Shape
    ) -> Array:
        return m * (1 + rng.pareto(alpha, size))

    return pm.CustomDist(
        site.names[0],
        site.p.alpha,
        site.p.m,
        pt.maximum(site.p.m, site.options["floor"]),
        logp=logp,
        random=None if site.improper else random,
        support_point=lambda rv, size, alpha, m, lower: 2 * lower,
        default_transform=Interval(bounds_fn=lambda *inputs: (inputs[-1], None)),
        dims=site.dims(),
    )


_FORMS: dict[str, Form] = {
    "Beta": lambda site, size: [_direct(pm.Beta, site)],
    "Dirichlet": lambda site, size: [_direct(pm.Dirichlet, site, 1)],
    "Gamma": lambda site, size: [_spread(site, precision=True)],
    "InverseGamma": lambda site, size: [_spread(site, precision=False)],
    "InverseWishart": lambda site, size: [_matrix(site, size, inverted=True)],
    "MvNormal": lambda site, size: [_vector(site, site.p.chol)],
    "MvNormalGamma": functools.partial(_with_spread, precision=True),
    "MvNormalInverseGamma": functools.partial(_with_spread, precision=False),
    "MvStudentT": lambda site, size: [_direct(pm.MvStudentT, site, 1)],
    "Normal": lambda site, size: [_normal(site, site.p.sigma)],
    "NormalGamma": functools.partial(_with_spread, precision=True),
    "NormalInverseGamma": functools.partial(_with_spread, precision=False),
    "NormalInverseWishart": _mean_and_covariance,
    "Pareto": lambda site, size: [_pareto(site)],
    "StudentT": lambda site, size: [_direct(pm.StudentT, site)],
    "VonMises": lambda site, size: [_von_mises(site)],
    "Wishart": lambda site, size: [_matrix(site, size, inverted=False)],
}


def add_dims(
    distribution: Batch, taken: Sequence[str] = (), prefix: str = ""
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Add the batch and event dimensions to the model in context, avoiding the names ``taken``."""
    model = pm.modelcontext(None)
    labels = distribution.labels
    unlabelled = {f"{prefix}dim_{i}": range(n) for i, n in enumerate(distribution.batch_shape)}
    ndim = max(parameter.ndim for parameter in distribution.parameters.values())
    event = {
        dim if distribution.names else f"{prefix}{dim}": index
        for dim, index in distribution.event_labels(ndim).coords.items()
    }

    def add(coords: Mapping[Any, Iterable[Hashable]], reserved: set[str]) -> tuple[str, ...]:
        names = [f"{dim}_" if str(dim) in reserved else str(dim) for dim in coords]
        model.add_coords({n: list(index) for n, index in zip(names, coords.values(), strict=True)})
        return tuple(names)

    reserved = {"chain", "draw", "__sample__", *taken}
    batch = add(unlabelled if labels is None else labels.coords, reserved | set(map(str, event)))
    return batch, add(event, reserved)


def add_prior(distribution: Batch, name: str | None) -> Tensor | dict[str, Tensor]:
    """The variable, or a dict of those of a joint distribution (``name`` is then their prefix)."""
    if pm.Model.get_context(error_if_none=False) is None:
        raise TypeError("to_pymc adds a prior to a model: call it inside `with pm.Model():`.")
    joint = list(getattr(distribution, "variables", ()))
    if not (isinstance(name, str) or (joint and name is None)):
        raise TypeError(f"name must be the variable's name in the PyMC model, not {name!r}.")
    names = [f"{name}_{v}" if name else v for v in joint] if joint else [str(name)]
    arrays = distribution.broadcast(distribution.batch_shape).arrays
    parameters = SimpleNamespace(**{key: pt.constant(np.array(v)) for key, v in arrays.items()})
    dims = add_dims(distribution, names, f"{names[0]}_")
    if joint[-1:] == ["sigma"]:  # the family's form has the variance
        site = Site([names[0], f"{names[1]}2"], parameters, *dims)
        location, variance = build(distribution, site)
        sigma = pm.Deterministic(names[1], pt.sqrt(variance), dims=site.dims())
        return dict(zip(joint, (location, sigma), strict=True))
    variables = build(distribution, Site(names, parameters, *dims))
    return dict(zip(joint, variables, strict=True)) if joint else variables[0]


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


def _wishart_logp(value: Tensor, nu: Tensor, chol: Tensor, *, side: int, inverted: bool) -> Tensor:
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
