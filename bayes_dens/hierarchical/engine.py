"""From a model and its sufficient statistics to the posterior of its groups' population."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import Seed, generator
from .._numerics.posterior import MAX_COORDINATES
from .._numerics.special import quiet
from .._types import Data, Shape
from ..conjugate.binding import Aligned, under_prior
from ..conjugate.family import Family
from ..distributions.base import Distribution
from ..statistics import Statistics
from . import means, rates, shares
from .hyperpriors import Hyperprior
from .population import Likelihoods, Population
from .quadrature import GridHyperposterior

if TYPE_CHECKING:
    from .sampled import SampledHyperposterior

#: The posterior of one population's hyperparameters. The two have the same methods.
type Hyperposterior = GridHyperposterior | SampledHyperposterior

_POPULATIONS: tuple[type[Population], ...] = (
    *(shares.BetaPopulation, shares.DirichletPopulation),
    *(rates.GammaPopulation, rates.InverseGammaPopulation),
    *(means.NormalPopulation, means.NormalGammaPopulation, means.NormalInverseGammaPopulation),
)


def population_class(
    model: type[Family[Any]], shares_sigma: bool = False, has_moderators: bool = False
) -> type[Population]:
    """The kind of population that the model's prior calls for."""
    by_family = {kind.family: kind for kind in _POPULATIONS}
    if model.family not in by_family:
        families = ", ".join(family.__name__ for family in by_family)
        raise TypeError(
            f"Groups can be pooled in models whose prior is one of {families}; "
            f"{model.__name__}'s is a {model.family.__name__}. For other hierarchies, such as a "
            "regression by group, write the model in PyMC and use bd.sample."
        )
    if not has_moderators:
        return means.SharedSigmaPopulation if shares_sigma else by_family[model.family]
    if by_family[model.family] is not means.NormalPopulation:
        raise TypeError(
            f"X= needs a normal population, as NormalMean has, not {model.__name__}'s "
            f"{model.family.__name__}. Give each group's estimate, such as its log odds, with "
            "sigma=; or write the model in PyMC or Bambi and use bd.sample."
        )
    return means.ModeratedSharedSigmaPopulation if shares_sigma else means.ModeratedPopulation


@quiet
def likelihoods(family: Family[Any], s: Statistics, shape: Shape) -> Likelihoods:
    """Each group's posterior under the prior with zero pseudo-counts, for a bound family."""
    kind = population_class(type(family))
    events = {key: (family.size or 1,) * p.ndim for key, p in kind.family.parameters.items()}
    prior = {key: np.full(events[key], value) for key, value in kind.zero_counts.items()}
    alone = under_prior(family, kind.family.from_arrays(None, None, **prior)).update(s).plain
    found = {}
    for key, values in alone.broadcast(shape).arrays.items():
        has_rows = np.reshape(s.n > 0, np.shape(s.n) + (1,) * len(events[key]))
        found[key] = np.where(has_rows, values, prior[key])
    return found


def solve(
    kind: type[Population], groups: Likelihoods, hyperprior: Hyperprior, rng: np.random.Generator
) -> Hyperposterior:
    """The posterior of the one population of a batch of ``groups``."""
    has_data = kind.has_data(groups)
    has_own_prior = any(isinstance(prior, Distribution) for prior in hyperprior.values())
    if np.count_nonzero(has_data) < (1 if has_own_prior else 2):
        scale = next(iter(kind.scales))
        raise ValueError(
            "Pooling learns from the differences between groups, so it needs data in at least "
            "two. Give each row's group with by=, or the observations' dimension with dim=. "
            f"For one group, give hyperprior=, as in {{{scale!r}: bd.Gamma(1, 1)}}."
        )
    population = quiet(kind)({key: values[has_data] for key, values in groups.items()}, hyperprior)
    if population.size - population.exact <= MAX_COORDINATES:
        return GridHyperposterior(population)
    from .sampled import SampledHyperposterior

    return SampledHyperposterior(population, rng)


def matched_prior(aligned: Aligned, hyperprior: Data, random_seed: Seed) -> Distribution:
    """The member of the prior's family that best matches the distribution of a new group."""
    family = aligned.family
    kind = population_class(type(family))
    groups = likelihoods(family, aligned.statistics, aligned.shape)
    rng = generator(random_seed, repeatable=True)
    found = solve(kind, groups, kind.read_hyperprior(hyperprior), rng)
    member = quiet(kind.matching)(kind.mixture(found.smooth_nodes(), {}))
    return member.from_arrays(None, family.names if member.event_ndim else None, **member.arrays)
