"""The posterior of a population with four or more hyperparameters: NUTS on the collapsed model."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr

from .._numerics.special import log_rising
from .._types import Array
from ..conjugate.conditional import Nodes, Parameters
from ..conjugate.family import Tensor
from ..distributions.derived.tabulated import SCORES
from ..distributions.scalar.univariate import Univariate
from ..ppl.draws import Settings
from ..ppl.sampling import sample
from ..ppl.target import cached_target
from ..results.convergence import failure_of_draws
from .hyperpriors import Hyperparameter
from .means import NormalGammaPopulation
from .population import Population
from .shares import DirichletPopulation

_CHAINS = 4
#: The second run is made only if the first does not converge, as with very few groups.
_RUNS = (
    Settings(draws=1000, tune=500, target_accept=0.9),
    Settings(draws=4000, tune=1000, target_accept=0.99),
)
#: How many draws serve as nodes, which trades time for Monte Carlo error. With many groups, each
#: depends less on the population.
_MOST_NODES = 1000
_FEWEST_NODES = 40
_COMPONENTS = 1_000_000
_JOINT_NODES = 500
#: The share of a location's variance that goes to the nodes' kernels: a bandwidth of 0.2 sds.
_KERNEL = 0.04
#: The bandwidth, in normal scores, that smooths the draws' quantiles.
_BANDWIDTH = 0.1


class SampledHyperposterior:
    """The hyperparameters as draws. `GridHyperposterior` documents the methods."""

    def __init__(self, population: Population, rng: np.random.Generator) -> None:
        self.population = population
        data = _data(population)
        key: Any = (type(population), population.size, tuple(population.hyperprior.items()))
        target = cached_target(key, functools.partial(_collapsed, population, data), data)

        probes = population.probe_points()
        best = probes[np.nanargmax(population.log_posterior(probes))]
        scatter = np.ones(population.size)
        scatter[: len(population.limits)] = len(next(iter(population.groups.values()))) ** -0.5
        guesses = population.at(best + scatter * rng.standard_normal((400, population.size)))
        starts = target.unconstrain({f"population_{k}": v for k, v in guesses.items()})
        for settings in _RUNS:
            points, statistics = sample(target, starts[:_CHAINS], starts, settings, rng)
            chains = {name.removeprefix("population_"): v for name, v in points.items()}
            if not (why := failure_of_draws(chains, statistics["diverging"])):
                break
        else:
            advice = "Add groups, or give a tighter hyperprior=."
            warnings.warn(
                f"The population's posterior was hard to sample: {why}. {advice}", stacklevel=2
            )
        self.draws = {name: v.reshape(-1, *v.shape[2:]) for name, v in chains.items()}

    def _evenly(self, count: int) -> Nodes:
        positions = np.linspace(0, len(self.draws["mean"]) - 1, count).astype(int)
        return Nodes(np.full(count, 1 / count), {k: v[positions] for k, v in self.draws.items()})

    def smooth_nodes(self) -> Nodes:
        cells = max(values.size for values in self.population.groups.values())
        nodes = self._evenly(int(np.clip(_COMPONENTS // cells, _FEWEST_NODES, _MOST_NODES)))
        one_set = np.zeros(len(nodes.weights), dtype=int)
        return self.population.kernel_smoothed(nodes, one_set, np.array([_KERNEL]))

    def joint_nodes(self) -> Nodes:
        return self._evenly(_JOINT_NODES)

    def draw(self, rng: np.random.Generator, count: int) -> Parameters:
        """The sampler's draws in their order, each repeated if more are asked for."""
        return self._evenly(count).at

    def quantiles(self, of: Callable[[Parameters], Array]) -> Array:
        rough = np.quantile(of(self.draws), ndtr(SCORES))
        width = _BANDWIDTH / (SCORES[1] - SCORES[0])
        return rough[0] + gaussian_filter1d(rough - rough[0], width, mode="nearest")


def _data(population: Population) -> dict[str, Array]:
    """The value of each ``pm.Data`` of the collapsed model."""
    if not isinstance(population, DirichletPopulation):
        return {key: np.array(values) for key, values in population.groups.items()}
    # The totals are one more category, whose share is 1 and whose terms are subtracted.
    tables = [*population.categories, (population.totals.counts, -population.totals.copies)]
    counts, copies = np.hstack(tables)
    categories = np.repeat(np.arange(len(tables), dtype=np.int32), [len(c) for c, _ in tables])
    return {"category": categories, "counts": counts, "copies": copies}


def _collapsed(population: Population, arrays: dict[str, Array]) -> pm.Model:
    """The hyperparameters, with `Population.log_marginal_likelihood` in place of the groups."""
    with pm.Model(coords={"category_": range(population.size)}) as model:
        data = {key: pm.Data(key, values, shape=(None,)) for key, values in arrays.items()}
        at = add_hyperparameters(population.parameters, (), ("category_",))
        if isinstance(population, DirichletPopulation):
            a = at["concentration"] * pt.concatenate([at["mean"], [1.0]])[data["category"]]
            terms = data["copies"] * log_rising(a, data["counts"], pt)
        else:
            terms = log_rising(at["cv"] ** -2, data["alpha"], pt)
            terms -= NormalGammaPopulation.misfit(at, data, pt)
        pm.Potential("evidence", terms.sum())
    return model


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
