"""Bayes factors for an effect and for heterogeneity.

A point null is the limit of ever narrower priors. So its evidence comes from the same quadrature,
under a prior that is far narrower than the data can resolve. Unlike the Savage-Dickey ratio, that
needs no density in the posterior's tail.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._types import Array, Data
from ..display import listing
from ..distributions.derived.scale_priors import Uniform
from ..distributions.scalar.continuous import Normal
from ..distributions.scalar.univariate import Univariate
from ..errors import ImproperError
from .engine import Hyperposterior
from .hierarchy import Hierarchy
from .population import Population
from .quadrature import GridHyperposterior

#: A null's width, as a share of the least spread that the data can tell from none. The error of
#: the log evidence is about its square.
_NARROW = 1e-3


def log_bayes_factors(hierarchy: Hierarchy, null: Data) -> Array:
    """See `HierarchicalFit.bayes_factor`. There is one for each population, in C order."""
    kind = hierarchy.kind
    point = dict(null) if isinstance(null, Mapping) else {"mean": null}
    locations = [
        name for name in ("mean", "coef") if name in kind.defaults and kind.normal_location
    ]
    for name, value in (point or {"": np.nan}).items():
        is_number = isinstance(value, int | float | np.integer | np.floating)
        is_testable = is_number and (name in locations or (name, value) == ("sd", 0))
        if not (is_testable and abs(value) < 1e150):
            effect = f", or give a number for {listing(locations)}" if locations else ""
            raise ValueError(
                f"null must be {{'sd': 0}}, for no heterogeneity{effect}; not {null!r:.80}. "
                "For other models, take the difference of their log_evidence."
            )
    spread = next(iter(kind.scales))
    point = {spread if name == "sd" else name: value for name, value in point.items()}
    parameters = kind.with_priors(hierarchy.hyperprior)
    if improper := [name for name in point if not parameters[name].is_proper]:
        raise ImproperError(
            f"A Bayes factor needs a proper hyperprior of {listing(improper)}, and depends on its "
            f"width. Give one, as in hyperprior={{{improper[0]!r}: bd.Normal(0, 1)}}."
        )
    return np.array([_against(each, point) for each in hierarchy.posteriors])


def _against(posterior: Hyperposterior, point: dict[str, float]) -> float:
    """The constants of the likelihood, and of any improper prior that both models share, cancel."""
    if not isinstance(posterior, GridHyperposterior):
        raise ValueError(
            "A Bayes factor needs a population of at most three hyperparameters, which is "
            "integrated. This one has more, and is sampled."
        )
    population = posterior.population
    narrow = {name: _narrow_prior(population, name, value) for name, value in point.items()}
    null = type(population)(population.groups, population.hyperprior | narrow)
    return posterior.log_normaliser - GridHyperposterior(null).log_normaliser


def _narrow_prior(population: Population, name: str, value: float) -> Univariate:
    width = _NARROW * np.exp(population.limits[0, 0])
    if name in population.scales:
        edge = width ** population.scales[name]
        return Uniform(edge, 2 * edge)
    if name == "coef":
        largest = np.abs(population.groups["X"]).max(axis=0)
        width = width / np.where(largest > 0, largest, 1)
    return Normal(value, width)
