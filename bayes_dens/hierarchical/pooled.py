"""The posterior of a group in a hierarchical model: a mixture of its conjugate posteriors.

Each node of the mixture is one population, and each cell of the batch is one group's data. The
components are formed when they are needed, so memory grows with nodes plus groups. A group without
data is a new one.

A node stands for the populations around it too: ``kernel`` is the variance of their means. It
widens the component within its family, by matching moments. Without it, a population narrower than
the distance between nodes would give the mixture a peak at each node. Of a vector or a pair, only
the marginals include it.
"""

import functools
from typing import ClassVar

import numpy as np

from .._data.arrays import NON_NEGATIVE, REAL
from .._numerics.special import TINY
from .._types import Array
from ..conjugate.conditional import EventMixture, NumericalJoint
from ..distributions.base import parameter
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.derived.numerical import expectation
from ..distributions.multivariate.dirichlet import Dirichlet, OverCategories
from ..distributions.multivariate.joint import NormalGamma, NormalInverseGamma
from ..distributions.scalar.continuous import Beta, Gamma, InverseGamma, Normal, StudentT
from ..distributions.scalar.univariate import Univariate

_BY_NODE = parameter(REAL, 1)
#: The parameters that describe a group come in the order of `Population.zero_counts`.
_BY_GROUP = parameter(REAL)


class _OfPopulation(Mixture):
    """A mixture that keeps its population's ``centre``; as ``centres``, if it has one of its own.

    Two with the same centres share their uncertain population, so they are not independent.
    """

    def depends_on(self, other: Univariate) -> bool:
        ours, theirs = (d.arrays.get("centres", d.arrays.get("centre", ())) for d in (self, other))
        return super().depends_on(other) or (other != self and np.array_equal(ours, theirs))


class _Derived(_OfPopulation):
    """An ``original`` mixture that is derived from a group's posterior."""

    original: ClassVar[type[Mixture]]

    def __reduce__(self) -> tuple[object, ...]:
        mixture = self.original.from_arrays(self.labels, None, **self.arrays)
        return of_population, (mixture, self.arrays["centres"])


def of_population(mixture: Mixture, centres: Array) -> Mixture:
    """The same mixture, as an `_OfPopulation`."""
    original: type = type(mixture)
    return _with_centres(original).from_arrays(mixture.labels, centres=centres, **mixture.arrays)


@functools.cache
def _with_centres(original: type[Mixture]) -> type[Mixture]:
    kind: type[Mixture] = type(original.__name__, (_Derived, original), {"original": original})
    kind.parameters = original.parameters | {"centres": _BY_NODE}
    kind.by_node = (*original.by_node, "centres")
    return kind


class _Pooled(_OfPopulation):
    """A mixture whose outer nodes stand for the far tails of the population's posterior."""

    weights: Array = _BY_NODE
    centre: Array = _BY_NODE
    kernel: Array = _BY_NODE

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.by_node = tuple(key for key, each in cls.parameters.items() if each.ndim)

    def has_data(self) -> Array:
        """For each cell of the batch, whether the group has any."""
        raise NotImplementedError

    def average(self, terms: Array) -> Array:
        """A group's data bounds its terms. Those of a new group may grow without end."""
        return np.where(self.has_data(), super().average(terms), expectation(self.weights, terms))


class PooledNormal(_Pooled):
    """A mean from the population ``Normal(centre + shift, sd)``.

    The ``shift`` is that of its moderators. Its data gives an ``estimate``, whose standard error
    is ``error × sigma``.
    """

    shift: Array = _BY_NODE
    sd: Array = _BY_NODE
    sigma: Array = _BY_NODE
    estimate: Array = _BY_GROUP
    error: Array = _BY_GROUP

    def has_data(self) -> Array:
        return np.isfinite(self.error)

    def components(self) -> Normal:
        odds = (self.sd / (self.sigma * self.error[..., None])) ** 2
        shrinkage = 1 / (1 + odds)
        mu = _between(self.centre + self.shift, self.estimate[..., None], shrinkage)
        variance = shrinkage * (self.sd**2 + shrinkage * self.kernel)
        return Normal.from_arrays(mu=mu, sigma=np.sqrt(variance))


class PooledBeta(_Pooled):
    """A probability from the Beta population with mean ``centre`` and ``concentration``."""

    concentration: Array = _BY_NODE
    successes: Array = _BY_GROUP
    failures: Array = _BY_GROUP

    def has_data(self) -> Array:
        return self.successes + self.failures > 0

    def components(self) -> Beta:
        a = self.concentration * self.centre + self.successes[..., None]
        b = self.concentration * (1 - self.centre) + self.failures[..., None]
        if self.kernel.any():
            total = a + b
            added = self.kernel * (self.concentration / a) * (self.concentration / b)
            factor = (1 - added) / (1 + total * added)
            a = a * factor
            b = b * factor
        return Beta.from_arrays(alpha=np.maximum(a, TINY), beta=np.maximum(b, TINY))


class PooledGamma(_Pooled):
    """A rate from the Gamma population with mean ``centre`` and coefficient of variation ``cv``."""

    family: ClassVar[type[Gamma | InverseGamma]] = Gamma
    cv: Array = _BY_NODE
    events: Array = _BY_GROUP
    exposure: Array = _BY_GROUP

    def has_data(self) -> Array:
        return self.exposure > 0

    def components(self) -> Gamma | InverseGamma:
        shape = self.cv**-2
        rate = np.maximum(shape / self.centre, TINY)
        a = shape + self.events[..., None]
        b = rate + self.exposure[..., None]
        if self.kernel.any():
            factor = 1 + (a + 1) * (rate / b) ** 2 * (self.kernel / self.centre / self.centre)
            a = a / factor
            b = b / factor
        return self.family.from_arrays(alpha=a, beta=b)


class PooledInverseGamma(PooledGamma):
    """The reciprocal of a `PooledGamma` variable."""

    family = InverseGamma


class PooledDirichlet(EventMixture, OverCategories):
    """Probabilities from the Dirichlet population with mean ``centre`` and ``concentration``."""

    by_node: ClassVar = ("weights", "centre", "kernel", "concentration")
    counts: Array = parameter(NON_NEGATIVE, 1)
    weights: Array = _BY_NODE
    centre: Array = parameter(REAL, 2)
    kernel: Array = parameter(REAL, 2)
    concentration: Array = _BY_NODE

    def components(self) -> Dirichlet:
        a = self.concentration[..., None] * self.centre + self.counts[..., None, :]
        return Dirichlet.from_arrays(a=np.maximum(a, TINY))

    def _marginals(self) -> PooledBeta:
        own = self.arrays
        return PooledBeta.from_arrays(
            weights=own["weights"][..., None, :],
            centre=own["centre"].mT,
            kernel=own["kernel"].mT,
            concentration=own["concentration"][..., None, :],
            successes=own["counts"],
            failures=own["counts"].sum(axis=-1, keepdims=True) - own["counts"],
        )


class PooledNormalGamma(EventMixture, NumericalJoint):
    """A mean and a precision from a NormalGamma population.

    The population's precisions have the mean ``precision`` and the coefficient of variation ``cv``.
    Its means lie about ``centre``, with ``ratio`` times a group's own sd. The group's data has the
    mean ``estimate`` of ``count`` values, and adds ``events`` and ``exposure`` to the Gamma.
    """

    variables: ClassVar = NormalGamma.variables
    family: ClassVar[type[NormalGamma | NormalInverseGamma]] = NormalGamma
    second: ClassVar[type[PooledGamma]] = PooledGamma
    by_node: ClassVar = (*PooledGamma.by_node, "ratio", "precision", "precision_kernel")
    parameters = dict.fromkeys(by_node, _BY_NODE)
    parameters |= dict.fromkeys(["estimate", "count", "events", "exposure"], _BY_GROUP)

    def components(self) -> NormalGamma | NormalInverseGamma:
        own = self.arrays
        estimate = own["estimate"][..., None]
        count = own["count"][..., None]
        kappa = own["ratio"] ** -2
        shape = own["cv"] ** -2
        shrinkage = kappa / (kappa + count)
        conflict = count * shrinkage * (estimate - own["centre"]) ** 2
        return self.family.from_arrays(
            mu=_between(own["centre"], estimate, shrinkage),
            kappa=kappa + count,
            alpha=shape + own["events"][..., None],
            beta=shape / own["precision"] + own["exposure"][..., None] + conflict / 2,
        )

    def _marginal(self, variable: str) -> Mixture:
        own = self.arrays
        given = self.components().broadcast((*self.batch_shape, self.weights.shape[-1]))
        if variable == "mu":
            shrinkage = own["ratio"] ** -2 / given.kappa
            variance = given.beta / given.alpha / given.kappa + shrinkage**2 * own["kernel"]
            means = StudentT.from_arrays(nu=2 * given.alpha, mu=given.mu, sigma=np.sqrt(variance))
            return of_population(mixture_of(self.weights, means), own["centre"])
        precision = given.alpha / given.beta
        slope = precision * own["cv"] ** -2 / own["precision"] ** 2 / given.beta
        scales = self.second.from_arrays(
            weights=self.weights,
            centre=precision,
            kernel=slope**2 * own["precision_kernel"],
            cv=given.alpha**-0.5,
            events=0,
            exposure=0,
        )
        return of_population(scales, own["centre"])


class PooledNormalInverseGamma(PooledNormalGamma):
    """`PooledNormalGamma` in terms of the variance."""

    variables = NormalInverseGamma.variables
    family = NormalInverseGamma
    second = PooledInverseGamma


def _between(centre: Array, estimate: Array, shrinkage: Array) -> Array:
    """The weighted mean of the two, stepping from the heavier to keep its digits."""
    gap = centre - estimate
    return np.where(shrinkage < 0.5, estimate + shrinkage * gap, centre - (1 - shrinkage) * gap)
