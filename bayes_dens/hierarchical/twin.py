"""A hierarchical model in PyMC: hyperpriors, the groups' unknowns, and the raw rows.

A centred model is a funnel where the groups have little data, and a non-centred one where they have
much. So the sampler sees each group measured from about its conditional posterior mean given the
population, in units of that posterior's sd: a partially non-centred parameterisation
(Papaspiliopoulos, Roberts and Sköld 2007). As a transform, it changes the path and not the model.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable as Tensor

from .._data.labels import Labels
from .._types import Array
from ..conjugate.twin import Twin
from ..distributions.multivariate.dirichlet import Dirichlet
from ..distributions.multivariate.joint import NormalGamma
from ..distributions.scalar.continuous import Beta, Gamma, InverseGamma, Normal
from ..distributions.scalar.univariate import Univariate
from ..ppl.target import Target
from .hyperpriors import Hyperparameter, Hyperprior
from .means import SharedSigmaPopulation
from .population import Likelihoods, Population

#: About the mean and the sd of a linked variable.
type Moments = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class HierarchicalTwin(Twin):
    """A twin whose prior is a population for each cell of the batch's ``axes``."""

    kind: type[Population]
    hyperprior: Hyperprior
    axes: tuple[int, ...]
    #: For the transforms only. They are constants, as PyMC lets no transform read a ``pm.Data``.
    groups: Likelihoods
    #: The labels of the columns of ``groups["X"]``, if there are moderators.
    moderators: Labels | None

    def __post_init__(self) -> None:
        for key in list(self.data):
            is_estimated = key == "known_sigma" and issubclass(self.kind, SharedSigmaPopulation)
            if is_estimated or key == "X_data" or key.startswith(("prior_", "option_")):
                del self.data[key]

    def variables(self, batch: tuple[str, ...], event: tuple[str, ...]) -> dict[str, Tensor]:
        own = tuple(batch[axis] for axis in self.axes)
        others = [axis for axis in range(len(batch)) if axis not in self.axes]
        entries = event
        if self.moderators:
            [columns] = self.moderators.axes
            entries = (str(columns.dim),)
            pm.modelcontext(None).add_coord(entries[0], columns.tolist())
        at = add_hyperparameters(self.kind.with_priors(self.hyperprior), own, entries)
        at = {name: pt.expand_dims(variable, others) for name, variable in at.items()}
        if self.moderators:
            at["mean"] += (at["coef"] * np.array(self.groups["X"])).sum(axis=-1)
        unknowns = dict(zip(self.family.unknowns, self._unknowns(at, batch, event), strict=True))
        if issubclass(self.kind, SharedSigmaPopulation):
            return unknowns | {"sigma": pt.broadcast_to(at["sigma"], self.prior.batch_shape)}
        return unknowns | {key: self.constant(f"known_{key}") for key in self.family.known}

    def _unknowns(
        self, at: dict[str, Tensor], batch: tuple[str, ...], event: tuple[str, ...]
    ) -> list[Tensor]:
        """Each group's unknowns, given the hyperparameters of its population."""
        family = self.kind.family
        name = self.family.unknowns[0]
        groups = self.groups
        if family is Beta:
            transform = _Standardised(_of_beta, transforms.logodds, groups["alpha"], groups["beta"])
            a = at["mean"] * at["concentration"]
            b = (1 - at["mean"]) * at["concentration"]
            return [pm.Beta(name, a, b, dims=batch, default_transform=transform)]
        if family is Dirichlet:
            transform = _Standardised(_of_dirichlet, _StickBreaking(), groups["a"])
            a = at["mean"] * at["concentration"][..., None]
            return [pm.Dirichlet(name, a, dims=batch + event[:1], default_transform=transform)]
        if family is Normal:
            transform = _Standardised(_of_normal, None, groups["mu"], self._precisions())
            return [pm.Normal(name, at["mean"], at["sd"], dims=batch, default_transform=transform)]

        is_rate = family in (Gamma, NormalGamma)
        is_scalar = family in (Gamma, InverseGamma)
        shape = at["cv"] ** -2
        moments = _of_gamma if is_rate else _of_inverse_gamma
        transform = _Standardised(moments, transforms.log, groups["alpha"], groups["beta"])
        positive = (pm.Gamma if is_rate else pm.InverseGamma)(
            self.family.unknowns[-1],
            alpha=shape,
            beta=shape / at[self.kind.location if is_scalar else "precision"],
            dims=batch,
            default_transform=transform,
        )
        if is_scalar:
            return [positive]
        sd = at["ratio"] * positive ** (-0.5 if is_rate else 0.5)
        transform = _Standardised(_of_normal, None, groups["mu"], self._precisions())
        return [pm.Normal(name, at["mean"], sd, dims=batch, default_transform=transform), positive]

    def _precisions(self) -> Array:
        """About the precision of each group's mean, with an unknown variance pooled."""
        groups = self.groups
        if "kappa" in groups:
            return groups["kappa"] / (groups["beta"].sum() / max(groups["alpha"].sum(), 1) or 1.0)
        precision = np.where(self.kind.has_data(groups), groups["sigma"] ** -2, 0.0)
        if "squares" in groups:
            return precision / (groups["squares"].sum() / max(precision.sum(), 1) or 1.0)
        return precision

    def compiled(self) -> Target:
        """The compiled twin with this data."""
        constants = tuple(values.tobytes() for values in self.groups.values())
        variant: Any = (
            self.kind,
            tuple(self.hyperprior.items()),
            self.axes,
            constants,
            self.moderators,
        )
        return self.target(variant)


def add_hyperparameters(
    parameters: Mapping[str, Hyperparameter], dims: tuple[str, ...], categories: tuple[str, ...]
) -> dict[str, Tensor]:
    """Add ``population_<name>`` for each parameter to the model in context, along ``dims``."""
    at: dict[str, Tensor] = {}
    for name, parameter in parameters.items():
        if parameter.on_log_odds:
            at[name] = _concentration(f"population_{name}", at["mean"], dims)
        else:
            at[name] = _variable(f"population_{name}", parameter, dims, categories)
    return at


def _concentration(name: str, mean: Tensor, dims: tuple[str, ...]) -> Tensor:
    """A concentration under which the spread of the log odds, given the mean, is exponential."""
    variance = mean * (1 - mean)
    variance = variance.sum(axis=-1) / 2 if mean.ndim > len(dims) else variance
    concentration = pm.HalfFlat(name, dims=dims or None)
    spread = (concentration * variance) ** -0.5
    log_jacobian = pt.log(spread / concentration / 2)
    pm.Potential(f"{name}_prior", pm.logp(pm.Exponential.dist(1), spread) + log_jacobian)
    return concentration


def _variable(
    name: str, parameter: Hyperparameter, dims: tuple[str, ...], categories: tuple[str, ...]
) -> Tensor:
    prior = parameter.prior
    along = (dims + categories[:1] if parameter.is_vector else dims) or None
    if isinstance(prior, Univariate):
        family = type(prior).__name__
        arrays = {key: np.array(value) for key, value in prior.arrays.items()}
        if parameter.is_half:
            family = f"Half{family}"
            del arrays["mu"]
        return getattr(pm, family)(name, **arrays, dims=along)
    if parameter.range == "simplex":
        size = len(pm.modelcontext(None).coords[categories[0]])
        return pm.Dirichlet(name, np.full(size, 1 + prior), dims=dims + categories[:1])
    if parameter.range == "positive":
        variable = pm.HalfFlat(name, dims=along)
        if prior:
            pm.Potential(f"{name}_prior", prior * pm.math.log(variable))
        return variable
    if parameter.range == "unit":
        return pm.Beta(name, 1 + prior, 1 + prior, dims=along)
    return pm.Flat(name, dims=along)


class _Standardised(transforms.Transform):
    """``link(value) = centre + scale × z``.

    ``rule`` gives the centre and the scale from the ``likelihood``, then as many of the prior's
    parameters. Those are the last of the inputs that PyMC passes.
    """

    name = "standardised"

    def __init__(self, rule: Callable[..., Moments], link: Any, *likelihood: Array) -> None:
        self.rule = rule
        self.link = link
        self.ndim_supp = link.ndim_supp if link else 0
        self.likelihood = [pt.constant(np.array(values)) for values in likelihood]

    def moments(self, *inputs: Tensor) -> Moments:
        return self.rule(*self.likelihood, *inputs[-len(self.likelihood) :])

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self.moments(*inputs)
        return ((self.link.forward(value) if self.link else value) - centre) / scale

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self.moments(*inputs)
        linked = centre + scale * value
        return self.link.backward(linked) if self.link else linked

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        centre, scale = self.moments(*inputs)
        linked = centre + scale * value
        of_link = self.link.log_jac_det(linked) if self.link else pt.zeros_like(linked)
        return (pt.log(scale).sum(axis=-1) if self.ndim_supp else pt.log(scale)) + of_link


def _log_variance(shape: Tensor) -> Tensor:
    """The variance of the log of a gamma variable, by two terms of the trigamma's series."""
    return 1 / shape + 0.5 / shape**2


def _of_normal(estimate: Tensor, precision: Tensor, mu: Tensor, sigma: Tensor) -> Moments:
    odds = precision * sigma**2
    return mu + (estimate - mu) * odds / (1 + odds), sigma / pt.sqrt(1 + odds)


def _of_gamma(events: Tensor, exposure: Tensor, shape: Tensor, scale: Tensor) -> Moments:
    return pt.log((shape + events) / (1 / scale + exposure)), pt.sqrt(_log_variance(shape + events))


def _of_inverse_gamma(events: Tensor, exposure: Tensor, alpha: Tensor, beta: Tensor) -> Moments:
    centre, scale = _of_gamma(events, exposure, alpha, 1 / beta)
    return -centre, scale


def _of_beta(successes: Tensor, failures: Tensor, alpha: Tensor, beta: Tensor) -> Moments:
    a = alpha + successes
    b = beta + failures
    return pt.log(a / b), pt.sqrt(_log_variance(a) + _log_variance(b))


def _of_dirichlet(counts: Tensor, a: Tensor) -> Moments:
    return _of_beta(counts[..., :-1], _later(counts), a[..., :-1], _later(a))


class _StickBreaking(transforms.Transform):
    """Each category's log odds against all later ones."""

    ndim_supp = 1

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(value[..., :-1] / _later(value))

    def _logs(self, linked: Tensor) -> Tensor:
        """The log probability of each category."""
        zero = pt.zeros_like(linked[..., :1])
        reached = pt.concatenate([zero, pt.cumsum(-pt.softplus(linked), axis=-1)], axis=-1)
        return reached + pt.concatenate([-pt.softplus(-linked), zero], axis=-1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.exp(self._logs(value))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._logs(value).sum(axis=-1)


def _later(values: Tensor) -> Tensor:
    """For each entry but the last, the sum of those after it."""
    return pt.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
