"""The marginal likelihood of a hierarchy, and its ratios: leave-one-group-out and Bayes factors."""

from collections.abc import Mapping

import numpy as np

from .._numerics.special import quiet
from .._types import Array, Data
from ..conjugate.binding import under_prior
from ..conjugate.conditional import Nodes, Parameters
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


def _on_grid(posterior: Hyperposterior) -> GridHyperposterior:
    if not isinstance(posterior, GridHyperposterior):
        raise ValueError(
            "The evidence, Bayes factors and leave-one-out need a population of at most three "
            "hyperparameters, which is integrated. This one has more, and is sampled."
        )
    return posterior


def log_evidence(hierarchy: Hierarchy) -> Array:
    """The log probability of each population's data, in C order."""
    if not hierarchy.aligned.digest.has_evidence:
        raise ValueError(
            "There is no evidence, as the rows were discounted, or came as a summary that "
            "lacks the likelihood's constants."
        )
    parameters = hierarchy.kind.with_priors(hierarchy.hyperprior)
    if improper := [name for name, each in parameters.items() if not each.is_proper]:
        raise ImproperError(
            f"The default hyperprior of {listing(improper)} is improper, so there is no "
            "evidence. Give a proper one with hyperprior=, or compare models with model.loo."
        )
    populations = zip(hierarchy.members, hierarchy.posteriors, strict=True)
    return np.array([_log_integral(hierarchy, *each) for each in populations])


def _log_integral(hierarchy: Hierarchy, cells: Array, posterior: Hyperposterior) -> float:
    """Of the hyperprior times these groups' marginal likelihoods, constants included."""
    grid = _on_grid(posterior)
    # The constants are the same for all hyperparameters, so one value of those gives them.
    at = grid.mode()
    total = _log_marginal_likelihoods(hierarchy, cells, at).sum()
    if np.isnan(total):
        raise ValueError(
            "There is no evidence: the model states no log_likelihood, or the fit comes from "
            "a file that lacks the likelihood's constants. For the latter, fit the data again."
        )
    [kernel] = grid.population.log_marginal_likelihood(at)
    return grid.log_normaliser + total - kernel


@quiet
def _log_marginal_likelihoods(hierarchy: Hierarchy, cells: Array, at: Parameters) -> Array:
    """With a row for each of these groups, and a column for each value of ``at``."""
    kind, groups = hierarchy.kind, hierarchy.groups_at(cells)
    nodes = Nodes(np.ones(len(at[kind.location])), at)
    prior = kind.mixture(nodes, {"X": groups["X"]} if "X" in groups else {}).components()
    posterior = kind.mixture(nodes, groups).components()
    family = under_prior(hierarchy.family_at(cells, at), prior)
    try:
        return family.evidence(hierarchy.aligned.at(cells[:, None])[1], posterior)
    except NotImplementedError:
        return np.array(np.nan)


def leave_one_group_out(hierarchy: Hierarchy, cells: Array, posterior: Hyperposterior) -> Array:
    """`scores_on_grid` for the groups of one population."""
    from ..results.loo import scores_on_grid

    if len(cells) < 2:
        raise ValueError("Leave-one-group-out needs two groups with data in each population.")
    whole = _log_integral(hierarchy, cells, posterior)
    (weights, at), log_density = _on_grid(posterior).nodes_and_probes()

    def conditional(some: slice) -> tuple[Array, Array]:
        values = _log_marginal_likelihoods(hierarchy, cells[some], at)
        return posterior.population.predictive_scores(values, some, at)

    def refit(unit: int) -> float:
        others = np.delete(cells, unit)
        context = f"Without the group {listing([hierarchy.group_names[cells[unit]]])}: "
        without = hierarchy.solve(others, np.random.default_rng(hierarchy.seed), context)
        return whole - _log_integral(hierarchy, others, without)

    return scores_on_grid(weights, log_density, len(cells), conditional, refit)


def log_bayes_factors(hierarchy: Hierarchy, null: Data) -> Array:
    """See `HierarchicalFit.bayes_factor`. There is one for each population.

    A point null is the limit of ever narrower priors. So its evidence comes from the same
    quadrature, under a prior that is far narrower than the data can resolve. Unlike the
    Savage-Dickey ratio, that needs no density in the posterior's tail.
    """
    kind = hierarchy.kind
    point = dict(null) if isinstance(null, Mapping) else {"mean": null}
    locations = [key for key in ("mean", "coef") if key in kind.defaults and kind.normal_location]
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
    return np.reshape([_against(_on_grid(p), point) for p in hierarchy.posteriors], hierarchy.shape)


def _against(posterior: GridHyperposterior, point: dict[str, float]) -> float:
    """The constants of the likelihood, and of any improper prior that both models share, cancel."""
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
