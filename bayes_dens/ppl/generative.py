"""What a PyMC model says beside its posterior: derived quantities, new data, and simulation."""

import functools
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from .._numerics.special import quiet
from .._types import Array
from .evaluation import Evaluator
from .graphs import building, log_densities
from .points import Points, count_of, repeated
from .rewriting import as_tensor, lowered
from .target import Target


class Generative:
    """A target's model as a distribution of its variables and its data together."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._model = target.graphs.model
        self._inputs = {rv.name: rv.type(name=rv.name) for rv in self._model.basic_RVs}
        self._derived: dict[str, Evaluator] = {}

    @functools.cached_property
    @building()
    def observed(self) -> dict[str, Array]:
        """The data of each observed variable."""
        model = self._model
        values = [as_tensor(model.rvs_to_values[rv]) for rv in model.observed_RVs]
        found = Evaluator([], values)([], self.target.data) if values else []
        return {rv.name: v for rv, [v] in zip(model.observed_RVs, found, strict=True)}

    @property
    def constants(self) -> dict[str, Array]:
        """The value of each ``pm.Data``."""
        return {v.name: v.get_value() for v in self._model.data_vars} | self.target.data

    @property
    def deterministics(self) -> list[str]:
        """The names of the model's deterministics."""
        return [variable.name for variable in self._model.deterministics]

    @building()
    def derived(self, name: str, points: Points) -> Array:
        """The values of a ``Deterministic`` at the points."""
        graphs = self.target.graphs
        if name not in self._derived:
            [output] = graphs.on_values([self._model[name]])
            self._derived[name] = Evaluator(list(graphs.values.values()), [as_tensor(output)])
        return self._derived[name]([points[k] for k in self.target.variables], self.target.data)[0]

    @functools.cached_property
    @building()
    def _log_densities(self) -> dict[str, pt.TensorVariable]:
        """Of each entry of each variable, given its parents."""
        found = log_densities({rv: self._inputs[rv.name] for rv in self._model.basic_RVs})
        return {name: as_tensor(found[value]) for name, value in self._inputs.items()}

    @functools.cached_property
    @building()
    def _joint(self) -> Evaluator:
        total = pt.add(*(term.sum() for term in self._log_densities.values()))
        return Evaluator(list(self._inputs.values()), [total])

    def log_density(self, points: Points) -> Array:
        """The joint log density, without potentials, where each point has data of its own."""
        return self._joint([points[k] for k in self._inputs], self.target.data)[0]

    @building()
    def likelihoods(self, name: str, points: Points, values: Array) -> Array:
        """The density of each entry of the ``values`` of an observed variable, at each point.

        The result's axes are those of the values, the points, and the entries.
        """
        evaluator = Evaluator(list(self._inputs.values()), [pt.exp(self._log_densities[name])])
        found = []
        for value in values:
            whole = points | repeated(self.observed | {name: value}, count_of(points))
            found += evaluator([whole[key] for key in self._inputs], self.target.data)
        return np.array(found)

    @functools.cached_property
    @building()
    def _forward(self) -> Evaluator:
        """Every variable, with noise of its own for each entry of the one input, which is zero."""
        zero = pt.scalar(dtype="int8")
        _, outputs = lowered([], [as_tensor(rv) for rv in self._model.basic_RVs])
        seeds = [v for v in ancestors(outputs) if isinstance(v.type, RandomType) and not v.owner]
        new = {
            seed: pytensor.shared(np.random.default_rng(0), name=f"generator {i}")
            for i, seed in enumerate(seeds)
        }
        for node in toposort(outputs):
            inputs = [new.get(v, v) for v in node.inputs]
            if isinstance(node.op, RandomVariable):
                inputs[2:3] = [parameter + zero for parameter in inputs[2:3]]
            new |= zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True)
        return Evaluator([zero], [new[output] for output in outputs])

    def simulate(self, count: int, rng: np.random.Generator) -> Points | None:
        """Variables from the prior and data given them; None if the model cannot make them."""
        if self._model.potentials:
            return None
        try:
            if not self._forward.is_batched:
                return None
            leaves = self._forward.leaves
            names = sorted(leaf.name for leaf in leaves if isinstance(leaf.type, RandomType))
            seeds: dict[str, Any] = {
                name: np.random.default_rng(rng.integers(2**63)) for name in names
            }
            # One block, since each would start from the same state of the generators.
            zeros = np.zeros(count, np.int8)
            draws = self._forward.run([zeros], self.target.data | seeds, bound=False, at_once=True)
        except (NotImplementedError, ValueError, TypeError, ArithmeticError):
            return None  # an improper prior, a parameter beyond NumPy's range, or a loop
        points = {name: draw.value for name, draw in zip(self._inputs, draws, strict=True)}
        free = {name: points[name] for name in self.target.variables}
        return points if self.target.allows(free).all() else None  # the prior ignores an order


@functools.lru_cache(maxsize=2)
def generative(target: Target) -> Generative:
    """The target's `Generative`. The last few are kept, with the graphs that they have built."""
    return Generative(target)


@quiet  # such draws overflow
def is_vague(points: Points) -> bool:
    """Whether some scalar's draws span so many powers of ten that arithmetic on them fails."""
    for values in points.values():
        if values.dtype.kind == "f":
            low, middle, high = np.quantile(np.abs(values), [0, 0.5, 1], axis=0)
            if not np.all((high <= 1e12 * middle) & (low >= 1e-12 * middle) & np.isfinite(high)):
                return True
    return False
