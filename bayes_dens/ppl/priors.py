"""Our distributions as priors in a PyMC model."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from .._numerics.special import TINY
from ..distributions.base import Distribution
from ..distributions.circular import VonMises
from ..distributions.continuous import Beta, Gamma, InverseGamma, Normal, StudentT
from ..distributions.dirichlet import Dirichlet
from ..distributions.joint import Joint, NormalGamma, NormalInverseGamma
from ..distributions.pareto import Pareto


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
    """

    names: Sequence[str]
    p: SimpleNamespace
    batch: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    improper: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def dims(self, ndim: int = 0) -> tuple[str, ...] | None:
        """The dimensions of a variable with ``ndim`` event axes."""
        return self.batch + self.event[:ndim] or None


@functools.singledispatch
def build(prior: Distribution, site: Site) -> tuple[Any, ...]:
    """Create the variables of ``prior``'s family in the model in context.

    Only the family, ``size`` and ``batch_shape`` of ``prior`` may be used; numbers come from
    ``site.p``, so that a compiled model can be given others.
    """
    raise TypeError(f"{type(prior).__name__} has no form as a PyMC prior.")


def _same_names(family: type[Distribution], make: Callable[..., Any]) -> None:
    build.register(
        family, lambda prior, s: (make(s.names[0], **vars(s.p), dims=s.dims(prior.event_ndim)),)
    )


_same_names(Beta, pm.Beta)
_same_names(Dirichlet, pm.Dirichlet)
_same_names(StudentT, pm.StudentT)


def power_law(name: str, power: Any, dims: Any) -> Any:
    """A positive variable with the improper density ``value ** power``."""
    value = pm.HalfFlat(name, dims=dims)
    pm.Potential(f"{name}_prior", power * pt.log(value))
    return value


@build.register
def _normal(prior: Normal, site: Site) -> tuple[Any, ...]:
    if site.improper:
        return (pm.Flat(site.names[0], dims=site.dims()),)
    return (pm.Normal(site.names[0], site.p.mu, site.p.sigma, dims=site.dims()),)


def spread(name: str, precision: bool, site: Site, extra_shape: float = 0.0) -> Any:
    """A precision with a gamma prior, or a variance with an inverse gamma prior.

    If improper, ``extra_shape`` is what a flat mean's normaliser would have added to the shape.
    """
    if site.improper:
        shape = site.p.alpha + extra_shape
        return power_law(name, (shape if precision else -shape) - 1, site.dims())
    family = pm.Gamma if precision else pm.InverseGamma
    return family(name, alpha=site.p.alpha, beta=site.p.beta, dims=site.dims())


@build.register
def _gamma(prior: Gamma | InverseGamma, site: Site) -> tuple[Any, ...]:
    return (spread(site.names[0], isinstance(prior, Gamma), site),)


@build.register
def _mean_and_spread(prior: NormalGamma | NormalInverseGamma, site: Site) -> tuple[Any, ...]:
    second = spread(site.names[1], isinstance(prior, NormalGamma), site, extra_shape=0.5)
    if site.improper:
        return pm.Flat(site.names[0], dims=site.dims()), second
    sigma = pt.sqrt(second**prior.power / site.p.kappa)
    return pm.Normal(site.names[0], site.p.mu, sigma, dims=site.dims()), second


@build.register
def _pareto(prior: Pareto, site: Site) -> tuple[Any, ...]:
    """With the option ``floor``, the sampler keeps above that. The density is the same."""
    name, alpha, m = site.names[0], site.p.alpha, site.p.m
    if "floor" not in site.options:
        return (pm.Pareto(name, alpha, m, dims=site.dims()),)

    def logp(value: Any, alpha: Any, m: Any, lower: Any) -> Any:
        return -pt.log(value) if site.improper else pm.logp(pm.Pareto.dist(alpha, m), value)

    def random(alpha: Any, m: Any, lower: Any, rng: Any, size: Any) -> Any:
        return m * (1 + rng.pareto(alpha, size))

    variable = pm.CustomDist(
        name,
        alpha,
        m,
        pt.maximum(m, site.options["floor"]),
        logp=logp,
        random=None if site.improper else random,
        support_point=lambda rv, size, alpha, m, lower: 2 * lower,
        default_transform=Interval(bounds_fn=lambda *inputs: (inputs[-1], None)),
        dims=site.dims(),
    )
    return (variable,)


@build.register
def _von_mises(prior: VonMises, site: Site) -> tuple[Any, ...]:
    kappa = pt.maximum(site.p.kappa, TINY)  # PyMC refuses the uniform case, kappa = 0
    return (pm.VonMises(site.names[0], site.p.mu, kappa, dims=site.dims()),)


def add_dims(
    distribution: Distribution, taken: Sequence[str] = (), prefix: str = ""
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Add the batch and event dimensions to the model in context, avoiding the names ``taken``."""
    model, labels = pm.modelcontext(None), distribution.labels
    unlabelled = {f"{prefix}dim_{i}": range(n) for i, n in enumerate(distribution.batch_shape)}
    ndim = max(parameter.ndim for parameter in distribution.parameters.values())
    event = {
        dim if distribution.names else f"{prefix}{dim}": index
        for dim, index in distribution.event_labels(ndim).coords.items()
    }

    def add(coords: dict[Any, Any], reserved: set[str]) -> tuple[str, ...]:
        names = [f"{dim}_" if str(dim) in reserved else str(dim) for dim in coords]
        model.add_coords({n: list(index) for n, index in zip(names, coords.values(), strict=True)})
        return tuple(names)

    reserved = {"chain", "draw", "__sample__", *taken}
    batch = add(unlabelled if labels is None else labels.coords, reserved | set(map(str, event)))
    return batch, add(event, reserved)


def add_prior(distribution: Distribution, name: str | None) -> Any:
    """The variable, or a dict of those of a joint distribution (``name`` is then their prefix)."""
    from . import matrix_priors  # noqa: F401 (registers its families)

    if pm.Model.get_context(error_if_none=False) is None:
        raise TypeError("to_pymc adds a prior to a model: call it inside `with pm.Model():`.")
    joint = list(distribution.variables) if isinstance(distribution, Joint) else None
    if not (isinstance(name, str) or (joint and name is None)):
        raise TypeError(f"name must be the variable's name in the PyMC model, not {name!r}.")
    names = [f"{name}_{v}" if name else v for v in joint] if joint else [str(name)]
    arrays = distribution.broadcast(distribution.batch_shape).arrays
    parameters = SimpleNamespace(**{key: pt.constant(np.array(v)) for key, v in arrays.items()})
    dims = add_dims(distribution, names, f"{names[0]}_")
    variables = build(distribution, Site(names, parameters, *dims))
    return dict(zip(joint, variables, strict=True)) if joint else variables[0]
