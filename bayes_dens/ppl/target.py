"""A PyMC posterior to evaluate: the target density of samplers, integrators and checks.

Building a model's graphs costs far more than evaluating them, so recent ones are kept: those of
the package's own models by `cached_target`, and those of users' models by `model_target`.
"""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
from cachetools import LRUCache
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from .._data.axes import index_of
from .._data.labels import Labels
from .._numerics.special import quiet, within_half_turn
from .._types import Array, Shape
from ..results.export import Layout
from .evaluation import Bounded
from .graphs import Graphs, Variable, building, require_model
from .points import Points, count_of, pick, split_rows


@dataclass(frozen=True, eq=False)
class Target:
    """A model's graphs, with the values that its ``pm.Data`` take (by default, their own)."""

    graphs: Graphs
    data: dict[str, Array] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, Variable]:
        return self.graphs.variables

    @functools.cached_property
    def work(self) -> int:
        """About how many values one evaluation of the density handles at once."""
        return max(self.graphs.size, self.graphs.log_density.largest_input(self.data))

    def layouts(self) -> dict[str, Layout]:
        """Each variable's dimensions and coordinates, as the model names them."""
        return {name: self.layout(name, v.shape) for name, v in self.variables.items()}

    def layout(self, name: str, shape: Shape) -> Layout:
        """The dimensions and coordinates of anything that the model names."""
        model = self.graphs.model
        dims = model.named_vars_to_dims.get(name) or (None,) * len(shape)
        names = [dim or f"{name}_dim_{i}" for i, dim in enumerate(dims)]
        coords = [model.coords.get(dim) or range(n) for dim, n in zip(dims, shape, strict=True)]
        return Layout(shape, Labels(names, list(map(index_of, coords))))

    def log_density(self, points: Points) -> Array:
        """The joint log density, without Jacobians."""
        return self.bounded_log_density(points, bound=False).value

    def bounded_log_density(self, points: Points, bound: bool = True) -> Bounded:
        """`log_density` with a bound on its rounding error, which is zero unless ``bound``."""
        if not (count := count_of(points)):
            return Bounded(np.empty(0), np.empty(0))
        values = [self._in_range(name, points[name]) for name in self.variables]
        try:
            return self.graphs.log_density.run(values, self.data, bound)[0]
        except IndexError:  # a discrete variable is an index, and some point is out of its range
            if count == 1:
                return Bounded(np.array([-np.inf]), np.zeros(1))
            halves = (pick(points, half) for half in np.array_split(np.arange(count), 2))
            return Bounded(*np.hstack([self.bounded_log_density(half, bound) for half in halves]))

    def _in_range(self, name: str, values: Array) -> Array:
        """Angles within the one turn that PyMC accepts; other values as they are."""
        return within_half_turn(values) if self.variables[name].transform == "circular" else values

    @quiet  # points outside the support come back infinite
    def allows(self, points: Points) -> Array:
        """Which points keep to the constraints that only a transform states, such as an order.

        Those are the points that come back from the sampler's space as they were. Matrices lose
        too many digits on that way, and their densities state their constraints.
        """
        allowed = np.ones(count_of(points), dtype=bool)
        names = [
            rv.name
            for rv in self.graphs.model.free_RVs
            if self.variables[rv.name].transform and getattr(rv.owner.op, "ndim_supp", 0) < 2
        ]
        if len(allowed) and names:
            again = self.constrain(self.unconstrain(points))
            for name in names:
                rows = self._in_range(name, points[name]).reshape(len(allowed), -1)
                slack = 1e-8 * np.abs(rows).max(axis=1, keepdims=True)
                allowed &= (np.abs(again[name].reshape(rows.shape) - rows) <= slack).all(axis=1)
        return allowed

    def initial(self) -> Points:
        """The model's own starting point."""
        return dict(zip(self.variables, self.graphs.initial([], self.data), strict=True))

    def unconstrain(self, points: Points) -> Array:
        """Points as rows in the sampler's space; NaN for those outside the model's support."""
        free = self.graphs.unconstrain([points[name] for name in self.variables], self.data)
        return np.concatenate([v.reshape(len(v), -1) for v in free], axis=1, dtype=float)

    def constrain(self, rows: Array) -> Points:
        """The inverse of `unconstrain`."""
        values = self.graphs.constrain(self.split(rows), self.data)
        return dict(zip(self.variables, values, strict=True))

    def log_jacobians(self, rows: Array) -> Points:
        """The terms that `constrain` adds to a log density, by variable."""
        terms = self.graphs.log_jacobians(self.split(rows), self.data)
        return dict(zip(self.variables, terms, strict=True))

    @functools.cached_property
    def bounds(self) -> Points:
        """The lower and upper end of each scalar, for the variables whose transform fixes them."""
        names = [
            name
            for name, variable in self.variables.items()
            if variable.elementwise and variable.transform not in (None, "circular")
        ]
        if not names:
            return {}
        ends = self.constrain(np.array([[-np.inf], [np.inf]]) * np.ones(self.graphs.size))
        return {k: np.sort(ends[k], axis=0) for k in names if k in self.graphs.self_contained}

    @functools.cached_property
    def columns(self) -> dict[str, slice]:
        """Where each variable is in the rows of the sampler's space."""
        ends = np.cumsum([0, *(math.prod(v.free_shape) for v in self.variables.values())]).tolist()
        return dict(zip(self.variables, map(slice, ends, ends[1:]), strict=True))

    def split(self, rows: Array) -> list[Array]:
        """Rows of the sampler's space, as a value of each variable there."""
        parts = split_rows(rows, {name: v.free_shape for name, v in self.variables.items()})
        return [_whole(v) if self.variables[name].discrete else v for name, v in parts.items()]

    @quiet  # a vague prior's draws overflow
    def prior_draws(self, count: int, rng: np.random.Generator) -> Points | None:
        """Draws from the prior, if PyMC can make them."""
        try:
            draws = pm.draw(self.graphs.model.free_RVs, count, rng, mode="FAST_COMPILE")
        except (NotImplementedError, ValueError, ArithmeticError):  # improper, or too vague
            return None
        return dict(zip(self.variables, draws, strict=True))


def _whole(values: Array) -> Array:
    return np.round(np.nan_to_num(values, posinf=0, neginf=0)).astype(np.int64)


#: Choices between memory and rebuilding. Twins hold almost no data, but users' models hold all.
_twins: LRUCache[Hashable, Graphs] = LRUCache(64)
_models: LRUCache[Hashable, Target] = LRUCache(2)


@building()
def cached_target(key: Hashable, build: Callable[[], pm.Model], data: dict[str, Array]) -> Target:
    """The target for ``data``, on the model that ``build`` made the first time ``key`` was seen."""
    if key not in _twins:
        _twins[key] = graphs = Graphs(build())
        for name, value in data.items():  # so that the cache does not keep the first data alive
            if graphs.model[name].type.shape[:1] == (None,):
                graphs.model[name].set_value(value[:2].copy())
    return Target(_twins[key], data)


@building()
def model_target(model: pm.Model) -> Target:
    """The target for a user's model. The last few are kept, to try claim after claim on them."""
    require_model(model)
    key = (id(model), _fingerprint(model))  # the entry keeps the model, and so its id, alive
    if key not in _models:
        _models[key] = Target(Graphs(model))
    return _models[key]


def _fingerprint(model: pm.Model) -> Hashable:
    """What changes when variables are added or ``pm.set_data`` is called."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    graph = ancestors([*model.basic_RVs, *model.potentials, *observed])
    values = (v.get_value(borrow=True) for v in graph if isinstance(v, SharedVariable))
    arrays = [(v.shape, hash(v.tobytes())) for v in values if isinstance(v, np.ndarray)]
    return tuple(model.named_vars), tuple(arrays)
