"""Comparisons and ranks. The groups of a population are independent only given its parameters."""

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._data.arguments import Seed, check_size_limit, choice, generator, probability, whole_number
from .._numerics.special import quiet
from .._types import Array
from .._waiting import with_progress
from ..conjugate.binding import at_cells, compared
from ..conjugate.conditional import Nodes, Parameters
from ..conjugate.estimates import marginal, one_number
from ..conjugate.family import as_tuple
from ..decisions.arms import compare, dimension
from ..decisions.tables import Comparison
from ..distributions.base import Distribution
from ..distributions.derived.draws import JointDraws
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.derived.tabulated import QuantileTable
from ..distributions.derived.transformed import Exponentiated
from ..distributions.multivariate.joint import NormalInverseGamma, marginals
from ..distributions.scalar.continuous import InverseGamma
from ..results.export import by_position
from .hierarchy import Hierarchy

#: The most pairs of a group and a node that a comparison integrates.
MAX_COMPONENTS = 1_000_000
#: By default, ranks come from as many draws as make this many values, within these bounds.
#: 20,000 draws give a probability a standard error of at most 0.004.
_VALUES = 20_000_000
_DRAWS = (200, 20_000)
#: The most draws for a comparison in a sampled population: a standard error of at most 0.002.
_COMPARED_DRAWS = 64_000
_BLOCK = 2**20
#: Draws of a log-normal mean are cut off here, so that their sums are finite.
_LARGEST = 1e300


class Compared:
    """What ``var_name`` asks for: by default, the mean of an observation or the first unknown."""

    @quiet
    def __init__(self, hierarchy: Hierarchy, var_name: str | None) -> None:
        self.hierarchy = hierarchy
        self.aligned = hierarchy.aligned
        self.present = hierarchy.kind.has_data(hierarchy.groups)
        #: The groups' bound family, with a last axis for nodes or draws.
        self.family = at_cells(self.aligned.family, self.aligned.shape, hierarchy.cells[..., None])
        given = hierarchy.given(hierarchy.draw_hyperparameters(generator(hierarchy.seed), 1))
        found = self.family.quantity(given.at_cells(given.batch_shape, int(self.present.argmax())))
        #: The model's `Family.quantity` at one node, if that is compared and not an unknown.
        self.observed = found if found and var_name in (None, found.name) else None
        default = self.observed.name if self.observed else self.family.unknowns[0]
        self.name = default if var_name is None else var_name
        self.has_mean = not (self.observed and isinstance(self.observed.posterior, Exponentiated))

    # Groups

    def _unknown(self, plain: Distribution) -> Any:
        """The marginal of the unknown, or of the entry, that is compared."""
        unknowns = marginals(self.hierarchy.labelled(plain, None), self.family.unknowns)
        return one_number(self.name, marginal(unknowns, self.name))[1].plain

    @quiet
    def _posterior(self, nodes: Nodes) -> Mixture:
        """Each group's plain posterior over the nodes."""
        mixture = self.hierarchy.of_groups(nodes)
        shape = (*self.aligned.shape, nodes.weights.shape[-1])
        if self.observed:
            arms = compared(self.family, mixture.components().broadcast(shape)).posterior
        else:
            arms = self._unknown(mixture).components()
        return mixture_of(mixture.weights, arms.broadcast(shape))

    def _draws(self, rng: np.random.Generator, count: int) -> Iterator[Array]:
        """Blocks of joint draws, each along a last axis."""
        hierarchy = self.hierarchy
        drawn = hierarchy.draw_hyperparameters(rng, count)
        step = max(_BLOCK // self.present.size, 1)
        for start in with_progress(range(0, count, step), "drawing"):
            block = np.arange(start, min(start + step, count))
            at = {name: values.take(block, len(hierarchy.axes)) for name, values in drawn.items()}
            given = hierarchy.given(at)
            if self.observed:
                unknowns = as_tuple(given.raw.sample(rng, given.batch_shape))
                yield quiet(self.family.quantity_at)(*unknowns).clip(max=_LARGEST)
            else:
                yield self._unknown(given).raw.sample(rng, given.batch_shape)

    def between_groups(self, over: Hashable, **options: Any) -> Comparison:
        """See `HierarchicalFit.compare`. A sampled population is compared in joint draws."""
        hierarchy, aligned, cells = self.hierarchy, self.aligned, self.present.size
        labels, axis = dimension(aligned.labels, over)
        dependent = axis not in hierarchy.axes
        nodes = hierarchy.joint_nodes() if dependent else hierarchy.smooth_nodes
        advice = "For many groups, use ranks()."
        check_size_limit(cells * nodes.weights.shape[-1], "The comparison", advice, MAX_COMPONENTS)
        if hierarchy.is_sampled:
            blocks = self._draws(generator(hierarchy.seed), min(_VALUES // cells, _COMPARED_DRAWS))
            values = np.concatenate(list(blocks), axis=-1)
            mean = self._posterior(hierarchy.smooth_nodes).raw.mean() if self.has_mean else np.inf
            arms: Distribution = JointDraws.from_arrays(values=values, expectation=mean)
        else:
            arms = self._posterior(nodes)
        return compare(
            arms.broadcast(aligned.shape).relabel(labels),
            over,
            n=np.broadcast_to(aligned.statistics.n, aligned.shape).round().astype(int),
            sizes=aligned.family.sample_sizes(aligned.statistics),
            present=self.present,
            quantity=self.name,
            dependent=dependent,
            **options,
        )

    def ranks(
        self, over: Hashable, ci_prob: float, best: str, draws: int | None, random_seed: Seed
    ) -> xr.Dataset:
        """See `HierarchicalFit.ranks`."""
        present, shape = self.present, self.aligned.shape
        if not shape:
            raise ValueError("Ranks need several groups, but this fit has one.")
        tail = (1 - probability(ci_prob, "ci_prob")) / 2
        sign = -1 if choice(best, "best", ("max", "min")) == "max" else 1
        rng = generator(random_seed, repeatable=True)
        labels = self.aligned.labels or by_position(shape)
        count = int(np.clip(_VALUES // present.size, *_DRAWS)) if draws is None else draws
        count = whole_number(count, "draws", 10)
        check_size_limit(present.size * count, "The ranks", "Ask for fewer draws.")
        axis = 0 if over is None else dimension(labels, over, math.inf)[1]
        # Groups that are all ranked together lie along one axis.
        layout = (present.size,) if over is None else shape
        blocks = []
        for values in self._draws(rng, count):
            keys = np.where(present[..., None], sign * values, np.nan).reshape(*layout, -1)
            blocks.append(np.moveaxis(_places(np.moveaxis(keys, axis, -1).copy(), rng), -1, axis))
        found = np.concatenate(blocks, axis=-1).reshape(*shape, -1)

        lower, upper = np.quantile(found, [tail, 1 - tail], axis=-1, method="inverted_cdf")
        columns = {"rank": found.mean(axis=-1), "rank_lower": lower, "rank_upper": upper}
        columns["p_first"] = (found == 1).mean(axis=-1)
        ranked = present & (present.sum(None if over is None else axis, keepdims=True) > 1)
        shown = {key: (labels.dims, np.where(ranked, v, np.nan)) for key, v in columns.items()}
        attrs = {"quantity": self.name, "best": best, "ci_prob": float(ci_prob), "draws": count}
        return xr.Dataset(shown, labels.coords, attrs)

    # Populations

    def between_populations(
        self, population: Mapping[str, Distribution], over: Hashable, **options: Any
    ) -> Comparison:
        """See `PopulationPosterior.compare`. Its ``n`` counts the groups, which are the sample."""
        hierarchy = self.hierarchy
        if not hierarchy.labels or over not in hierarchy.labels.dims:
            raise ValueError(
                f"{over!r} has no populations to compare. Fit with within={over!r}, so that each "
                "of its labels has one."
            )
        arms = self._stated(population) or self._at_population_means()
        groups = [len(next(iter(each.population.groups.values()))) for each in hierarchy.posteriors]
        n = np.reshape(groups, (*hierarchy.shape, 1)[: len(arms.batch_shape)])  # 1 for categories
        title = f"{self.name} of an observation" if self.observed else f"population {self.name}"
        return compare(arms, over, n=n, quantity=title, **options)

    def _stated(self, population: Mapping[str, Distribution]) -> Distribution | None:
        """The posterior in each population, if ``population`` has it."""
        if self.observed:
            return None
        unknowns = self.family.unknowns
        stated = {key: key for key in population}
        stated |= {unknowns[0]: "mean"} if self.hierarchy.kind.location == "mean" else {}
        categories = {f"{unknowns[0]}[{key}]": key for key in self.family.names or ()}
        name = choice(self.name, "var_name", [*dict.fromkeys([*unknowns, *stated]), *categories])
        if name in categories:
            return population["mean"].sel(category=categories[name])
        return population[stated[name]] if name in stated else None

    @quiet
    def _at_population_means(self) -> Distribution:
        """The posterior of the value that a group at each population's mean would have."""
        hierarchy, labels = self.hierarchy, self.hierarchy.labels
        each = list(zip(hierarchy.posteriors, hierarchy.members, strict=True))
        shape = (*hierarchy.shape, -1)
        if hierarchy.is_sampled or hierarchy.kind.normal_location:
            rng = generator(hierarchy.seed)
            count = min(_VALUES // len(each), _COMPARED_DRAWS)
            values = np.reshape([self._at(c, own.draw(rng, count)) for own, c in each], shape)
            mean = values.mean(axis=-1) if self.has_mean else np.inf
            return JointDraws.from_arrays(labels, values=values, expectation=mean)
        tables = np.reshape([own.quantiles(partial(self._at, c)) for own, c in each], shape)
        return QuantileTable.from_arrays(labels, quantiles=tables, lower=0, upper=np.inf)

    def _at(self, cells: Array, at: Parameters) -> Array:
        """That value, averaged over the known values of these groups."""
        kind = self.hierarchy.kind
        if self.observed and "ratio" in at:  # it varies both within its group and between groups
            at = at | {"precision": at["precision"] / (1 + at["ratio"] ** 2)}
        unknowns = [at[name] for name in (kind.location, "precision") if name in at]
        if kind.family in (InverseGamma, NormalInverseGamma):  # the inverse of the mean precision
            unknowns[-1] = 1 / unknowns[-1]
        if not self.observed:
            return unknowns[self.family.unknowns.index(self.name)]
        family = at_cells(self.aligned.family, self.aligned.shape, cells[:, None])
        return np.atleast_2d(family.quantity_at(*unknowns)).mean(axis=0).clip(max=_LARGEST)


def _places(keys: Array, rng: np.random.Generator) -> Array:
    """The place of each key along the last axis, from 1. Lots are drawn among keys that tie."""
    order = keys.argsort()
    tied = (np.diff(np.take_along_axis(keys, order, -1)) == 0).any(axis=-1)
    order[tied] = np.lexsort([rng.random(order[tied].shape), keys[tied]])
    places = np.empty(keys.shape, dtype=np.int32)
    np.put_along_axis(places, order, 1 + np.arange(keys.shape[-1]), -1)
    return places
