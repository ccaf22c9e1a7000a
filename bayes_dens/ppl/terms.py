"""A PyMC model's log density as a sum of named terms, with its data folded into constants."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy import sparse

from .._types import Array
from .evaluation import Bounded, Evaluator, NodeValues, evaluate_nodes
from .graphs import Variable as FreeVariable
from .graphs import building
from .operations import apply_node, is_batchable
from .points import Points, count_of
from .rewriting import as_tensor, is_real, lowered, scalar_op
from .target import Target

#: A value of each variable, by name.
type Point = dict[str, Array]

_RANGES = {"log": (0.0, np.inf), "logodds": (0.0, 1.0), "simplex": (0.0, 1.0)}
_SUPPORTS = dict.fromkeys(["exponential", "gamma", "halfnormal", "invgamma"], _RANGES["log"])
_SUPPORTS["beta"] = _RANGES["logodds"]


class Term(NamedTuple):
    """The log density of one variable, or a potential.

    ``law`` is PyTensor's name of the distribution, such as ``"normal"``; ``parameters`` are in its
    order. Both are empty for a potential, and for a distribution that PyMC composes of others.
    """

    log_density: TensorVariable
    law: str = ""
    parameters: Sequence[TensorVariable] = ()
    value: TensorVariable | None = None

    @property
    def written(self) -> Sequence[TensorVariable]:
        """The graphs that the user wrote, as opposed to those inside PyMC's densities."""
        return [self.log_density] if self.value is None and not self.law else self.parameters


@dataclass(frozen=True, eq=False)
class ModelTerms:
    """The terms of a model, as graphs of ``inputs``, which stand for its free variables.

    ``ranges`` holds the lower and upper bound that each variable's transform states, if any.
    """

    variables: dict[str, FreeVariable]
    inputs: dict[str, TensorVariable]
    start: Point
    terms: dict[str, Term]
    ranges: dict[str, list[TensorVariable]]
    deterministics: dict[str, TensorVariable]

    def using(self, names: Iterable[str]) -> dict[str, Term]:
        """The terms that involve any of the variables: their own first, then their children's."""
        inputs = {name: self.inputs[name] for name in names}
        own = {name: self.terms[name] for name in inputs if name in self.terms}
        return own | {k: t for k, t in self.terms.items() if used_by([t.log_density], inputs)}

    def names_in(self, graphs: Iterable[TensorVariable]) -> list[str]:
        """The variables on which the graphs depend."""
        return used_by(graphs, self.inputs)

    def fold(
        self, graphs: Sequence[TensorVariable], fixed: Mapping[str, Array]
    ) -> list[TensorVariable]:
        """The graphs with some variables at ``fixed`` values."""
        varying = {self.inputs[k]: v for k, v in self.start.items() if k not in fixed}
        return fold(graphs, varying, {self.inputs[k]: v for k, v in fixed.items()})

    def nodes(self, graphs: Sequence[TensorVariable], point: Point | None = None) -> NodeValues:
        """All nodes of the graphs at one point; variables that it leaves out are at their start."""
        values = self.start | (point or {})
        return evaluate_nodes(graphs, {self.inputs[name]: v for name, v in values.items()})

    def values(self, graphs: Sequence[TensorVariable], point: Point | None = None) -> list[Array]:
        """The graphs themselves, likewise."""
        found = self.nodes(graphs, point)
        return [np.asarray(found[graph]) for graph in graphs]

    def size(self, names: Iterable[str]) -> int:
        """The number of free scalars in these variables."""
        return sum(math.prod(self.variables[name].free_shape) for name in names)


def total(terms: Mapping[str, Term]) -> TensorVariable:
    """The sum of the terms' log densities."""
    return pt.add(pt.constant(0.0, dtype=float), *(term.log_density for term in terms.values()))


class Function:
    """Graphs as a function of named inputs, at many points."""

    @building()
    def __init__(
        self, inputs: Mapping[str, TensorVariable], outputs: Sequence[TensorVariable]
    ) -> None:
        self.names = used_by(outputs, inputs)
        self._evaluator = Evaluator([inputs[name] for name in self.names], outputs)

    def __call__(self, points: Points) -> list[Array]:
        outputs = self._evaluator([points[name] for name in self.names])
        return outputs if self.names else [np.repeat(v, count_of(points), axis=0) for v in outputs]

    def bounded(self, points: Points) -> Bounded:
        """The first output, with its error bound; at one point only, if it depends on no input."""
        return self._evaluator.run([points[name] for name in self.names], {}, bound=True)[0]


@building()
def read_terms(target: Target, deterministics: bool = False) -> ModelTerms:
    """The terms of a target's model, with the values that its data have now."""
    graphs = target.graphs
    model = graphs.model
    plain = {rv: rv.owner.inputs[2:] for rv in model.basic_RVs if _is_plain(rv)}
    laws = {rv: rv.owner.op.name for rv in plain}
    for rv in filter(_is_gaussian_walk, model.free_RVs):
        laws[rv] = "normal_walk"  # with the mean and scale of its start, and then of its steps
        plain[rv] = [v for part in rv.owner.inputs[:2] for v in part.owner.inputs[2:]]
    ranges = {rv.name: _range(rv, model.rvs_to_transforms[rv]) for rv in model.free_RVs}
    derived = model.deterministics if deterministics else []
    stated = list(itertools.chain(model.basic_RVs, *plain.values(), *ranges.values(), derived))
    wanted = [*graphs.on_values(stated), *graphs.terms.values()]
    inputs, outputs = lowered(list(graphs.values.values()), [as_tensor(v) for v in wanted])

    initial = target.initial()
    start = {rv.name: np.array(initial[rv.name][0], dtype=rv.dtype) for rv in model.free_RVs}
    shared = (v for v in ancestors(outputs) if isinstance(v, SharedVariable))
    data = {v: target.data[v.name] for v in shared if v.name in target.data}
    outputs = fold(outputs, dict(zip(inputs, start.values(), strict=True)), data)
    folded = dict(zip([*stated, *graphs.terms.values()], outputs, strict=True))

    terms = {name: Term(folded[density]) for name, density in graphs.terms.items()}
    for rv in model.basic_RVs:
        law = laws.get(rv, "")
        parameters = [folded[v] for v in plain.get(rv, ())]
        terms[rv.name] = Term(terms[rv.name].log_density, law, parameters, folded[rv])
    ranges = {name: [folded[end] for end in ends] for name, ends in ranges.items()}
    named = dict(zip(start, inputs, strict=True))
    values = {v.name: folded[v] for v in derived}
    return ModelTerms(target.variables, named, start, terms, ranges, values)


def _is_plain(rv: TensorVariable) -> bool:
    """Whether it is one of PyMC's own distributions, with inputs ``rng, size, *parameters``."""
    op = rv.owner.op
    return isinstance(op, RandomVariable | ZeroSumNormalRV) and "Custom" not in type(op).__name__


def _is_gaussian_walk(rv: TensorVariable) -> bool:
    if not isinstance(rv.owner.op, RandomWalkRV):
        return False
    return all(isinstance(part.owner.op, NormalRV) for part in rv.owner.inputs[:2])


def _range(rv: TensorVariable, transform: object) -> list[TensorVariable]:
    name = getattr(transform, "name", "")
    if name != "interval" or not hasattr(transform, "args_fn"):
        return [pt.constant(end, dtype=float) for end in _RANGES.get(name, ())]
    lower, upper = transform.args_fn(*rv.owner.inputs)
    # The transform of ``pm.Truncated`` knows nothing of its base distribution's own bounds.
    base = getattr(getattr(rv.owner.op, "base_rv_op", None), "name", "")
    least, most = (pt.constant(end, dtype=float) for end in _SUPPORTS.get(base, (-np.inf, np.inf)))
    return [
        least if lower is None else pt.maximum(lower, least),
        most if upper is None else pt.minimum(upper, most),
    ]


def fold(
    outputs: Sequence[Variable],
    varying: Mapping[Variable, Array],
    fixed: Mapping[Variable, Array] | None = None,
) -> list[Variable]:
    """The ``outputs`` as functions of ``varying`` alone, with all else computed now.

    ``varying`` holds an example of each input, for its shape. Shared variables keep the value that
    they have now, unless they are ``fixed`` to another.
    """
    known = {**varying, **(fixed or {})}
    values = evaluate_nodes(outputs, known)
    kept = {v: v for v in varying}
    unsteady: set[Variable] = set()  # those whose shapes may vary, as after a mask

    def rebuilt(variable: Variable) -> Variable:
        return kept[variable] if variable in kept else _constant(variable, values[variable])

    for node in toposort(outputs, blockers=known):
        first, *others = node.inputs
        steady = unsteady.isdisjoint(node.inputs)
        needed = others if steady and _reads_shape(node) else node.inputs
        if steady and isinstance(node.op, Alloc) and not any(v in kept for v in others):
            needed = [first]
        if not any(v in kept for v in needed):
            continue
        if len(needed) < len(node.inputs):
            # A broadcast to a fixed shape. PyTensor vectorises this form of it much the fastest.
            made = pt.second(np.zeros(np.shape(values[node.outputs[0]])), kept[needed[0]]).owner
        elif steady and _indexes_in_a_loop(node) and not any(v in kept for v in others):
            size = np.size(values[first])
            positions = np.arange(size, dtype=float).reshape(np.shape(values[first]))
            [positions] = apply_node(node, [positions, *(values[v] for v in others)])
            made = kept[first].reshape((size,))[positions.astype(int)].owner
        else:
            made = node.op.make_node(*map(rebuilt, node.inputs))
        kept |= zip(node.outputs, made.outputs, strict=True)
        if not (steady and is_batchable(node, kept)):
            unsteady.update(v for v in node.outputs if None in getattr(v.type, "shape", [None]))
    return [rebuilt(v) for v in outputs]


def used_by(outputs: Iterable[Variable], inputs: Mapping[str, Variable]) -> list[str]:
    """The names of the ``inputs`` on which the ``outputs`` depend."""
    found = set(ancestors(outputs))
    return [name for name, variable in inputs.items() if variable in found]


def _reads_shape(node: Apply) -> bool:
    """Whether the node uses only the shape of its first input."""
    return isinstance(scalar_op(node.outputs[0]), Shape | Shape_i | ps.Second)


def _indexes_in_a_loop(node: Apply) -> bool:
    """Whether it looks up a batch of indices, which PyTensor does one by one."""
    core = getattr(node.op, "core_op", None)
    return isinstance(core, Subtensor | AdvancedSubtensor) and is_real(node.outputs[0])


def _constant(variable: Variable, value: Array) -> Variable:
    if isinstance(variable, Constant):
        return variable
    if isinstance(variable.type, pt.TensorType) and not sparse.issparse(value):
        return pt.constant(np.array(value, dtype=float if is_real(variable) else variable.dtype))
    return variable.type.make_constant(value)
