"""A hierarchical model in PyMC: hyperpriors, the groups' unknowns, and the raw rows.

A centred model is a funnel where the groups have little data, and a non-centred one where they have
much. So the sampler sees each group measured from about its conditional posterior mean given the
population, in units of that posterior's sd: a partially non-centred parameterisation
(Papaspiliopoulos, Roberts and Sköld 2007). As a transform, it changes the path and not the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable as Tensor

from .._types import Array
from ..conjugate.fit import Fit
from ..conjugate.fitting import RowTable
from ..conjugate.twin import Twin
from ..distributions.multivariate.dirichlet import Dirichlet
from ..distributions.multivariate.joint import NormalGamma
from ..distributions.scalar.continuous import Beta, Gamma, Normal
from ..ppl.target import Target
from .hierarchy import Hierarchy
from .sampled import add_hyperparameters

#: About the mean and the sd of a linked variable.
type Moments = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class HierarchicalTwin(Twin):
    """A twin whose prior is the populations of a ``hierarchy``.

    The groups' likelihoods are for the transforms only. They are constants, as PyMC lets no
    transform read a ``pm.Data``.
    """

    hierarchy: Hierarchy

    def variables(self, batch: tuple[str, ...], event: tuple[str, ...]) -> dict[str, Tensor]:
        hierarchy = self.hierarchy
        own = tuple(batch[axis] for axis in hierarchy.axes)
        others = [axis for axis in range(len(batch)) if axis not in hierarchy.axes]
        entries = event
        if hierarchy.moderators:
            [columns] = hierarchy.moderators.axes
            entries = (str(columns.dim),)
            pm.modelcontext(None).add_coord(entries[0], columns.tolist())
        at = add_hyperparameters(hierarchy.kind.with_priors(hierarchy.hyperprior), own, entries)
        at = {name: pt.expand_dims(variable, others) for name, variable in at.items()}
        if hierarchy.moderators:
            at["mean"] += (at["coef"] * np.array(hierarchy.groups["X"])).sum(axis=-1)
        unknowns = dict(zip(self.family.unknowns, self._unknowns(at, batch, event), strict=True))
        if "sigma" in at:
            return unknowns | {"sigma": pt.broadcast_to(at["sigma"], self.prior.batch_shape)}
        return unknowns | {key: self.constant(f"known_{key}") for key in self.family.known}

    def _unknowns(
        self, at: dict[str, Tensor], batch: tuple[str, ...], event: tuple[str, ...]
    ) -> list[Tensor]:
        """Each group's unknowns, given the hyperparameters of its population."""
        kind, groups = self.hierarchy.kind, self.hierarchy.groups
        family, name = kind.family, self.family.unknowns[0]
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
            return [self._means(at["mean"], at["sd"], batch)]

        is_rate = family in (Gamma, NormalGamma)
        moments = _of_gamma if is_rate else _of_inverse_gamma
        transform = _Standardised(moments, transforms.log, groups["alpha"], groups["beta"])
        a = at["cv"] ** -2
        b = a / at.get("precision", at[kind.location])
        positive = (pm.Gamma if is_rate else pm.InverseGamma)(
            self.family.unknowns[-1], a, b, dims=batch, default_transform=transform
        )
        if "ratio" not in at:
            return [positive]
        sd = at["ratio"] * positive ** (-0.5 if is_rate else 0.5)
        return [self._means(at["mean"], sd, batch), positive]

    def _means(self, mean: Tensor, sd: Tensor, dims: tuple[str, ...]) -> Tensor:
        """The groups' normal means. Their transform pools a variance that is unknown."""
        groups = self.hierarchy.groups
        if "kappa" in groups:
            weights, squares, count = groups["kappa"], groups["beta"], groups["alpha"]
        else:
            weights = np.where(self.hierarchy.kind.has_data(groups), groups["sigma"] ** -2, 0.0)
            squares, count = groups.get("squares", np.zeros(1)), weights
        variance = squares.sum() / max(count.sum(), 1) or 1.0
        transform = _Standardised(_of_normal, None, groups["mu"], weights / variance)
        return pm.Normal(self.family.unknowns[0], mean, sd, dims=dims, default_transform=transform)

    def compiled(self) -> Target:
        """The compiled twin with this data."""
        whole = self.hierarchy
        constants = tuple(values.tobytes() for values in whole.groups.values())
        populations: Any = whole.kind, tuple(whole.hyperprior.items()), whole.axes, whole.moderators
        return self.target((populations, constants))


def twin_of(hierarchy: Hierarchy, table: RowTable) -> HierarchicalTwin:
    """The twin of a hierarchy of these rows."""
    twin = Twin.of(Fit(hierarchy.aligned.model, hierarchy.aligned.digest), table)
    unused = {"X_data", "known_sigma"} if "sigma" in hierarchy.kind.defaults else {"X_data"}
    unused |= {key for key in twin.data if key.startswith(("prior_", "option_"))}
    data = {key: values for key, values in twin.data.items() if key not in unused}
    return HierarchicalTwin(twin.family, twin.prior, data, hierarchy)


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
