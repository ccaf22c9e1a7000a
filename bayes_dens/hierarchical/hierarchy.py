"""A fit's groups, divided into populations, with the posterior of each population."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arguments import check_size_limit
from .._data.labels import Labelled, Labels, align, select
from .._data.request import with_defaults
from .._numerics.special import quiet
from .._types import Array, Data, Shape
from ..conjugate.binding import Aligned, at_cells, bind
from ..conjugate.conditional import Nodes, Parameters, predictive_mixture
from ..conjugate.estimates import read_future
from ..conjugate.family import Family, as_tuple
from ..conjugate.fit import Fit
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.derived.mixture import Mixture, OverNodes
from ..results.export import by_position
from .engine import Hyperposterior, likelihoods, solve
from .hyperpriors import Hyperprior
from .pooled import of_population
from .population import Likelihoods, Population
from .quadrature import GridHyperposterior
from .readers import MODERATORS, Reading

MAX_POPULATIONS = 1000


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A batch of groups, and the keys ``within`` which they form separate populations."""

    #: The conjugate fit that read the data. Only its statistics, labels and known values count.
    grouped: Fit[Any]
    reading: Reading
    hyperprior: Hyperprior
    within: tuple[Hashable, ...]
    #: For a population that PyMC samples. It is kept, so that a loaded fit has the same draws.
    seed: int
    #: The `posteriors` of a selection, which were learnt from other groups too.
    inherited: list[Hyperposterior] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Hierarchy, (self.grouped, self.reading, self.hyperprior, self.within, self.seed)

    # The groups and their populations

    @functools.cached_property
    def kind(self) -> type[Population]:
        return self.reading.population()

    @functools.cached_property
    def aligned(self) -> Aligned:
        """The groups' own model, to which moderators are no variables."""
        if not self.reading.has_moderators:
            return self.grouped.aligned
        model = replace(self.reading, has_moderators=False).model(self.grouped.model.setting)
        return Aligned.of(model, replace(self.grouped.digest, variables=None))

    @property
    def moderators(self) -> Labels | None:
        """The labels of the columns of ``X``, if there is one. ``groups["X"]`` has the values."""
        if not self.reading.has_moderators:
            return None
        taken = self.aligned.labels.dims if self.aligned.labels else ()
        columns = self.grouped.names or range(self.grouped.size)
        return Labels(["moderator"], [columns]).for_export(taken)

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        """The axes of the groups that are also those of the populations."""
        dims = self.aligned.labels.dims if self.aligned.labels else ()
        return tuple(axis for axis, dim in enumerate(dims) if dim in self.within)

    @property
    def shape(self) -> Shape:
        """The shape of the batch of populations."""
        return tuple(self.aligned.shape[axis] for axis in self.axes)

    @property
    def labels(self) -> Labels | None:
        """The labels of the batch of populations."""
        labels = self.aligned.labels
        return Labels.of([labels.axes[i] for i in self.axes]) if labels and self.axes else None

    @functools.cached_property
    def groups(self) -> Likelihoods:
        """What a population of this kind needs of each group."""
        aligned = self.aligned
        groups = likelihoods(aligned.family, aligned.statistics, aligned.shape)
        if self.reading.known == "estimated":
            groups["squares"] = np.broadcast_to(aligned.statistics.x.squares, aligned.shape)
        if self.moderators:
            groups["X"] = self._moderator_values(self.moderators)
        return groups

    def _moderator_values(self, columns: Labels) -> Array:
        """Each group's. A cell without rows gets the average of the groups."""
        found = self.aligned.statistics.moderators
        shape = self.aligned.shape + columns.shape
        if found.differ.any():
            differ = np.broadcast_to(found.differ, shape).reshape(-1, shape[-1])
            cell, column = np.argwhere(differ)[0]
            where = f" {listing([self.group_names[cell]])}" if self.aligned.shape else ""
            raise ValueError(
                f"X describes groups, so it must be the same in all rows of one, but its column "
                f"{listing([columns.indexes[0][column]])} varies within the group{where}. For a "
                "predictor by row, write the model in PyMC or Bambi and use bd.sample."
            )
        seen = found.n > 0
        average = found.values[seen[..., 0]].sum(axis=0) / max(seen.sum(), 1)
        return np.broadcast_to(np.where(seen, found.values, average), shape)

    @property
    def cells(self) -> Array:
        """The flat position of each group."""
        return np.arange(math.prod(self.aligned.shape)).reshape(self.aligned.shape)

    @functools.cached_property
    def members(self) -> list[Array]:
        """For each population, the flat positions of its groups that have data."""
        rows = np.moveaxis(self.cells, self.axes, range(len(self.axes)))
        has_data = self.kind.has_data(self.groups).ravel()
        return [row[has_data[row]] for row in rows.reshape(math.prod(self.shape), -1)]

    def groups_at(self, cells: Array) -> Likelihoods:
        """The `groups` at these flat positions."""
        ndim = len(self.aligned.shape)
        return {key: v.reshape(-1, *v.shape[ndim:])[cells] for key, v in self.groups.items()}

    def solve(self, cells: Array, rng: np.random.Generator, context: str) -> Hyperposterior:
        """The posterior of the population of these groups. An error starts with ``context``."""
        try:
            return solve(self.kind, self.groups_at(cells), self.hyperprior, rng)
        except ValueError as error:
            raise type(error)(f"{context}{error}") from None

    @functools.cached_property
    def posteriors(self) -> list[Hyperposterior]:
        """The posterior of each population, in C order."""
        if self.inherited is not None:
            return self.inherited
        if (count := math.prod(self.shape)) > MAX_POPULATIONS:
            raise ValueError(
                f"within makes {count:,} populations; the limit is {MAX_POPULATIONS:,}."
            )
        rng = np.random.default_rng(self.seed)
        names = self.labels.cells() if self.labels else [()]
        return [
            self.solve(cells, rng, f"In the population {listing(name)}: " if name else "")
            for cells, name in zip(self.members, names, strict=True)
        ]

    @property
    def is_sampled(self) -> bool:
        """Whether the posteriors are draws, as there are too many hyperparameters for a grid."""
        return not isinstance(self.posteriors[0], GridHyperposterior)

    def select_populations(self, indexers: Mapping[Hashable, Data]) -> Array:
        """The flat positions of the populations whose groups ``indexers`` chooses."""
        own = {dim: labels for dim, labels in indexers.items() if dim in self.within}
        return select(self.labels, own)[0] if self.labels else np.array(0)

    def sel(self, indexers: Mapping[Hashable, Data]) -> Hierarchy:
        """Some of the groups, with the populations that all groups taught."""
        inherited = [self.posteriors[i] for i in self.select_populations(indexers).flat]
        return replace(self, grouped=self.grouped.sel(indexers), inherited=inherited)

    # Mixtures over the hyperparameters

    @functools.cached_property
    def smooth_nodes(self) -> Nodes:
        """For each population, nodes for the marginal posterior of one group."""
        return Nodes.stack([each.smooth_nodes() for each in self.posteriors], self.shape)

    def joint_nodes(self) -> Nodes:
        """For each population, fewer nodes, given each of which the groups are independent."""
        return Nodes.stack([each.joint_nodes() for each in self.posteriors], self.shape)

    def of_groups(self, nodes: Nodes, with_data: bool = True) -> OverNodes:
        """Each group's plain posterior, over the nodes of its population; or else its prior."""
        others = tuple(set(range(len(self.aligned.shape))) - set(self.axes)) if self.axes else ()
        at = {name: np.expand_dims(values, others) for name, values in nodes.at.items()}
        groups = {key: v for key, v in self.groups.items() if with_data or key == "X"}
        return self.kind.mixture(Nodes(np.expand_dims(nodes.weights, others), at), groups)

    def new_group(self, nodes: Nodes, X: Data = None) -> Distribution:
        """The labelled distribution of a new group in each population, for each row of ``X``.

        Without ``X``, any moderators are 0.
        """
        if X is None:
            return self.labelled(self.kind.mixture(nodes, {}), self.labels)
        if not self.moderators:
            raise TypeError("This fit has no moderators, so it takes no X=.")
        part = read_future(X, "X", MODERATORS, self.grouped.aligned)
        if self.labels and part.labels is None and len(part.batch_shape) == 1:
            part = part._replace(labels=Labels(["obs"], [range(len(part.values))]))
        count = len(self.posteriors)
        populations = Labelled(np.arange(count).reshape(self.shape), self.labels)
        arrays, labels, _ = align({"the populations": populations, "X": part})

        def chosen(values: Array) -> Array:
            return values.reshape(count, *values.shape[len(self.axes) :])[arrays["the populations"]]

        nodes = Nodes(chosen(nodes.weights), {name: chosen(v) for name, v in nodes.at.items()})
        return self.labelled(self.kind.mixture(nodes, {"X": arrays["X"]}), labels)

    def labelled(self, plain: Distribution, labels: Labels | None) -> Distribution:
        """A distribution with these labels and, if it is over categories, their names."""
        names = self.aligned.family.names if plain.event_ndim else None
        return plain.from_arrays(labels, names, **plain.arrays)

    def family_at(self, cells: Array, at: Mapping[str, Array]) -> Family[Any]:
        """The bound family of some groups along a last axis of nodes, whose sigma it may take."""
        family = at_cells(self.aligned.family, self.aligned.shape, cells[..., None])
        known = {"sigma": at["sigma"]} if self.reading.known == "estimated" else {}
        return bind(family, known, family.names, self.aligned.digest.size)

    @quiet
    def predictive(self, future: Mapping[str, Data]) -> Distribution:
        """See `HierarchicalFit.predictive`."""
        aligned, model = self.aligned, self.aligned.model
        columns = model.future | getattr(model, "known_by_row", {})
        given = with_defaults(f"{type(model).__name__}'s predictive", columns, future)
        parts = {key: read_future(given[key], key, columns[key], aligned) for key in given}
        arrays, labels, _ = align({"the groups": Labelled(self.cells, aligned.labels)} | parts)
        cells = arrays["the groups"]
        arguments = {key: np.expand_dims(arrays[key], -1 - parts[key].event_ndim) for key in parts}

        # Only the components of a scalar include the kernel of a smoothed node.
        nodes = self.smooth_nodes if issubclass(self.kind.pooled, Mixture) else self.joint_nodes()
        count = np.broadcast(cells, *arrays.values()).size * nodes.weights.shape[-1]
        check_size_limit(4 * count, "The predictive", "Choose fewer groups with sel().")
        pooled = self.of_groups(nodes).at_cells(aligned.shape, cells)
        components = self.family_at(cells, pooled.arrays).predict(pooled.components(), **arguments)
        mixture = predictive_mixture(pooled.weights, components)
        if isinstance(mixture, Mixture) and not mixture.is_discrete:
            mixture = of_population(mixture, pooled.arrays["centre"])
        return self.labelled(mixture, labels if labels and labels.dims else None)

    # Draws, and their density

    def draw_hyperparameters(self, rng: np.random.Generator, count: int) -> Parameters:
        """Draws, along an axis after those of the populations."""
        drawn = [Nodes(np.ones(count), each.draw(rng, count)) for each in self.posteriors]
        return Nodes.stack(drawn, self.shape).at

    @quiet
    def given(self, at: Parameters) -> Distribution:
        """Each group's conjugate posterior at each value of the hyperparameters, on a last axis."""
        weights = np.ones(at[self.kind.location].shape[: len(self.axes) + 1])
        components = self.of_groups(Nodes(weights, at)).components()
        return components.broadcast((*self.aligned.shape, weights.shape[-1]))

    @quiet
    def draw(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        """Joint draws, along a first axis, of each ``population_<name>`` and of the unknowns."""
        at = self.draw_hyperparameters(rng, count)
        found = {
            f"population_{name}": np.moveaxis(self.kind.summary(name, at), len(self.axes), 0)
            for name in self.kind.summaries()
        }
        given = self.given(at)
        drawn = as_tuple(given.raw.sample(rng, given.batch_shape))
        for name, values in zip(self.aligned.family.unknowns, drawn, strict=True):
            found[name] = np.moveaxis(values, len(self.aligned.shape), 0)
        return found

    @quiet
    def log_density(self, points: Mapping[str, Array]) -> Array:
        """The populations' collapsed posteriors times the groups' conjugate ones, unnormalised."""
        unknowns = [points[name] for name in self.aligned.family.unknowns]
        count = len(unknowns[0])
        at = {}
        possible = np.ones(count, dtype=bool)
        for name, parameter in self.kind.defaults.items():
            values = points[f"population_{name}"]
            lower, upper = parameter.ends
            possible &= ((values > lower) & (values < upper)).reshape(count, -1).all(axis=1)
            at[name] = np.moveaxis(values, 0, len(self.axes))
        by_group = (np.moveaxis(values, 0, len(self.aligned.shape)) for values in unknowns)
        total = self.given(at).raw.logpdf(*by_group).reshape(-1, count).sum(axis=0)
        for index, posterior in zip(np.ndindex(self.shape), self.posteriors, strict=True):
            total += posterior.population.log_density({name: v[index] for name, v in at.items()})
        return np.where(possible, total, -np.inf)

    @functools.cached_property
    def group_names(self) -> Array:
        """A label for each group, in C order. Those of several keys are joined."""
        labels = self.aligned.labels or by_position(self.aligned.shape)
        if len(labels.dims) == 1:
            return np.asarray(labels.indexes[0])
        return np.array([", ".join(map(str, cell)) for cell in labels.cells()])
