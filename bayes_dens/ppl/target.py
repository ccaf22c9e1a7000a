"""A PyMC posterior to evaluate and to sample."""

import functools
import logging
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from .._data.labels import Labels, index_of
from .._numerics.special import quiet
from ..distributions.layouts import Layout
from .graphs import Graphs, Variable

#: Values of each variable by name, with a leading axis of points (or of chains and draws).
type Points = dict[str, np.ndarray]

#: Points are evaluated in blocks that make intermediate arrays of about this many values.
_BLOCK = 2**17
#: Up to this many scalars, the sampler's units also remove correlations.
_DENSE = 64


class Settings(NamedTuple):
    """How long and how carefully to sample each chain."""

    draws: int
    tune: int
    target_accept: float = 0.8


class Draws(NamedTuple):
    """Posterior draws by variable, and the sampler's statistics; both by chain and draw."""

    points: Points
    statistics: dict[str, np.ndarray]

    def flat(self) -> Points:
        """The draws of all chains in a row."""
        return {name: v.reshape(-1, *v.shape[2:]) for name, v in self.points.items()}


@dataclass(frozen=True)
class Target:
    """A model's graphs, with the values that its ``pm.Data`` take (by default, their own)."""

    graphs: Graphs
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, Variable]:
        return self.graphs.variables

    @functools.cached_property
    def work(self) -> int:
        """About how many values one evaluation of the density handles at once."""
        return max(self.graphs.size, self.graphs.log_density.largest_input(self.data))

    def layouts(self) -> dict[str, Layout]:
        """Each variable's dimensions and coordinates, as the model names them."""
        model, layouts = self.graphs.model, {}
        for name, variable in self.variables.items():
            named, axes = model.named_vars_to_dims.get(name) or (None,) * len(variable.shape), []
            for i, (dim, length) in enumerate(zip(named, variable.shape, strict=True)):
                axes.append(
                    (dim or f"{name}_dim_{i}", index_of(model.coords.get(dim) or range(length)))
                )
            layouts[name] = Layout(
                variable.shape, Labels((dim for dim, _ in axes), (index for _, index in axes))
            )
        return layouts

    def log_density(self, points: Points, bound: bool = False) -> Any:
        """The joint log density without Jacobians and, if ``bound``, its rounding error's bound."""
        values = [self.graphs.in_range(name, points[name]) for name in self.variables]
        step = max(_BLOCK // self.work, 1)
        starts = range(0, len(values[0]), step)
        blocks = [self._block([v[start : start + step] for v in values], bound) for start in starts]
        value, error = np.concatenate([np.empty((2, 0)), *blocks], axis=1)
        return (value, error) if bound else value

    def _block(self, values: list[np.ndarray], bound: bool) -> Any:
        try:
            result = self.graphs.log_density(values, self.data, bound)
        except IndexError:  # a discrete variable is an index, and some point is out of its range
            if len(values[0]) == 1:
                return [[-np.inf], [0.0]]
            halves = [np.array_split(v, 2) for v in values]
            return np.hstack([self._block(list(half), bound) for half in zip(*halves, strict=True)])
        return np.broadcast_arrays(*((result[0][0], result[1][0]) if bound else (result[0], 0.0)))

    @quiet
    def allows(self, points: Points) -> np.ndarray:
        """Which points keep to the constraints that only a transform states, such as an order."""
        allowed = np.ones(len(next(iter(points.values()))), dtype=bool)
        if len(allowed) and (names := self.graphs.constrained):
            again = self.constrain(self.unconstrain(points))
            for name in names:
                v = self.graphs.in_range(name, points[name]).reshape(len(allowed), -1)
                slack = 1e-8 * np.abs(v).max(axis=1, keepdims=True)
                allowed &= (np.abs(again[name].reshape(v.shape) - v) <= slack).all(axis=1)
        return allowed

    def initial(self) -> Points:
        """The model's own starting point."""
        return dict(zip(self.variables, self.graphs.initial([], self.data), strict=True))

    def unconstrain(self, points: Points) -> np.ndarray:
        """Points as rows in the sampler's space; NaN for those outside the model's support."""
        free = self.graphs.unconstrain([points[name] for name in self.variables], self.data)
        return np.concatenate([v.reshape(len(v), -1) for v in free], axis=1, dtype=float)

    def constrain(self, rows: np.ndarray) -> Points:
        """The inverse of `unconstrain`."""
        shapes = [variable.free_shape for variable in self.variables.values()]
        parts = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=1)
        free = [
            np.round(part).astype(np.int64) if variable.discrete else part
            for part, variable in zip(parts, self.variables.values(), strict=True)
        ]
        free = [part.reshape(len(rows), *shape) for part, shape in zip(free, shapes, strict=True)]
        return dict(zip(self.variables, self.graphs.constrain(free, self.data), strict=True))

    def prior_draws(self, count: int, rng: np.random.Generator) -> Points | None:
        """Draws from the prior, if PyMC can make them."""
        try:
            draws = pm.draw(self.graphs.model.free_RVs, count, rng, mode="FAST_COMPILE")
        except (NotImplementedError, ValueError):
            return None
        return dict(zip(self.variables, draws, strict=True))

    @quiet
    def sample(
        self,
        starts: np.ndarray,
        spread: np.ndarray | None,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Draws:
        """A chain from each unconstrained row of ``starts``.

        ``spread`` holds such rows too, scattered about as the posterior is thought to be. They only
        set the sampler's units, so a wrong guess costs time and biases nothing.
        """
        if (nuts := self.graphs.nuts) is None:
            return self._step_methods(starts, settings, rng)
        centre, scale = _units(spread, starts)
        rows, statistics = nuts.sample(self.data, centre, scale, starts, settings, rng)
        points = self.constrain(rows.reshape(-1, rows.shape[-1]))
        return Draws(
            {k: v.reshape(rows.shape[:2] + v.shape[1:]) for k, v in points.items()}, statistics
        )

    def _step_methods(self, starts: np.ndarray, settings: Settings, rng: Any) -> Draws:
        """PyMC's own choice of samplers. Discrete variables start where the model says."""
        points, logger = self.constrain(starts), logging.getLogger("pymc")
        moved = [name for name, variable in self.variables.items() if not variable.discrete]
        model, level = self.graphs.model, logger.level
        if self.data:
            model = model.copy()
            pm.set_data(self.data, model=model)
        logger.setLevel(logging.ERROR)
        try:
            tree = pm.sample(
                2 * settings.draws,
                tune=max(settings.tune, 1),
                chains=len(starts),
                cores=1,
                initvals=[{name: points[name][i] for name in moved} for i in range(len(starts))],
                var_names=list(self.variables),
                model=model,
                random_seed=rng,
                nuts_sampler="pymc",
                progressbar=False,
                compute_convergence_checks=False,
            )
        finally:
            logger.setLevel(level)
        return read_draws(tree, self.variables)


def read_draws(tree: Any, variables: dict[str, Variable]) -> Draws:
    """The draws in an ArviZ DataTree."""
    if "posterior" not in getattr(tree, "children", ()):
        raise TypeError(
            f"idata must be a DataTree with a posterior group; this {type(tree).__name__} has none."
        )
    points = {}
    for name, variable in variables.items():
        if name not in tree["posterior"].data_vars:
            raise ValueError(f"idata has no draws of the model's variable {name!r}.")
        points[name] = tree["posterior"][name].transpose("chain", "draw", ...).to_numpy()
        if points[name].shape[2:] != variable.shape:
            raise ValueError(
                f"idata's draws of {name!r} have shape {points[name].shape[2:]}, but the model's "
                f"variable has {variable.shape}."
            )
    found = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    return Draws(
        points, {"diverging": found["diverging"].to_numpy()} if "diverging" in found else {}
    )


def _units(spread: np.ndarray | None, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a scale (a triangular matrix, or a vector for many variables)."""
    size = starts.shape[1]
    if spread is None or len(spread) < 20:
        return starts.mean(axis=0), np.eye(size) if size <= _DENSE else np.ones(size)
    low, centre, high = np.quantile(spread, [0.16, 0.5, 0.84], axis=0)
    width = np.where(high > low, (high - low) / 2, 1.0)
    if size > _DENSE:
        return centre, width
    standard = (spread - centre) / width
    standard /= np.maximum(
        np.abs(standard).max(axis=1, keepdims=True) / 4, 1
    )  # shorten heavy tails
    root = np.linalg.qr(standard, mode="r").T / np.sqrt(len(spread))
    usable = root.shape == (size, size) and np.abs(np.diag(root)).min() > 1e-12
    return centre, width[:, None] * (root if usable else np.eye(size))
