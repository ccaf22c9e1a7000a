"""Evaluate a PyTensor graph at many points, with a bound on its rounding error.

Nothing is compiled, so a model's first evaluation takes milliseconds. `lowered` stabilises the
graph. If each of its operations `is_batchable`, they run on blocks of points; if not, on one point
at a time, as in PyTensor.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.conditional.op import IfElse
from pytensor.graph import ancestors, vectorize_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.shape import Shape, Shape_i

from .._numerics.special import EPS, quiet
from .._numerics.threads import in_threads
from .._types import Array
from .operations import apply_node, is_batchable, rounding_error
from .rewriting import lowered

#: The value of each variable of a graph, at one point.
type NodeValues = dict[Variable, Array]
#: Their error bounds over `EPS`; None for those that are exact.
type _Errors = dict[Variable, Array | None]

#: Points are evaluated in blocks that make intermediate arrays of about this many values (1 MB).
#: A choice: larger ones leave the processor's cache, and smaller ones pay more for Python's calls.
_BLOCK = 2**17
# Once it has freed a large array, glibc reuses the memory of smaller ones (see M_MMAP_THRESHOLD in
# mallopt(3)). A repeat check of `NormalMeanPrecision` on 1,000 values then has 80 page faults in
# place of 2,600, and takes 68 ms of CPU in place of 76.
np.empty(16 * _BLOCK)


class Bounded(NamedTuple):
    """Values, and a bound on the rounding error of each."""

    value: Array
    error: Array


class Evaluator:
    """``outputs`` as a function of ``inputs``, each of which gets a leading axis of points."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        inputs, outputs = lowered(inputs, outputs)
        self._ndims = [output.type.ndim for output in outputs]
        batched = batched_graph(inputs, outputs)
        #: Whether it runs on many points at once.
        self.is_batched = batched is not None
        self._inputs, self._outputs = batched or (inputs, outputs)
        nodes = list(toposort(self._outputs))
        used = {v for node in nodes for v in node.inputs}.union(self._outputs)
        self.leaves = {v for v in used if v.owner is None}.difference(self._inputs)
        # What depends on no input is computed once, for all blocks.
        varying = set(self._inputs)
        self._constant_nodes: list[Apply] = []
        self._nodes: list[Apply] = []
        for node in nodes:
            if varying.isdisjoint(node.inputs):
                self._constant_nodes.append(node)
            else:
                self._nodes.append(node)
                varying.update(node.outputs)
        self._last_use = {v: node for node in nodes for v in node.inputs}
        self._last_use |= {v: node for node in self._nodes for v in node.inputs}
        self._last_use |= dict.fromkeys(self._outputs)
        # Some intermediate arrays outgrow all inputs, as in a sum over discrete states.
        shapes = (getattr(node.outputs[0].type, "shape", ()) for node in self._nodes)
        self._largest = max((math.prod(filter(None, shape)) for shape in shapes), default=1)
        self._lazy = any(isinstance(node.op, IfElse) for node in nodes)

    def largest_input(self, data: dict[str, Array]) -> int:
        """The size of the largest constant or shared array."""
        return max((np.size(_leaf_value(leaf, data)) for leaf in self.leaves), default=1)

    def __call__(
        self, points: Sequence[Array], data: dict[str, Array] | None = None
    ) -> list[Array]:
        """The outputs at ``points``. ``data`` replaces the values of shared variables, by name."""
        return [output.value for output in self.run(points, data or {}, bound=False)]

    @quiet  # graphs compute both branches of a switch, and points may lie outside the support
    def run(
        self, points: Sequence[Array], data: dict[str, Array], bound: bool, at_once: bool = False
    ) -> list[Bounded]:
        """The outputs with their error bounds, which are left at zero unless ``bound``.

        Memory is bounded, unless all points are to run ``at_once``.
        """
        count = len(points[0]) if points else 1
        values = {leaf: _leaf_value(leaf, data) for leaf in self.leaves}
        errors: _Errors = {}
        self._apply(self._constant_nodes, values, errors, bound)
        work = max(self.largest_input(data), sum(np.size(v[:1]) for v in points), self._largest)
        fitting = (_BLOCK if bound else 2 * _BLOCK) // work  # a bound doubles each array
        step = max(count if at_once else fitting, 1) if self.is_batched else 1
        starts = range(0, max(count, 1), step)

        def run_blocks(first: int, last: int) -> list[list[Bounded]]:
            blocks = ([v[start : start + step] for v in points] for start in starts[first:last])
            return [self._run_block(block, dict(values), dict(errors), bound) for block in blocks]

        cost = step * work * len(self._nodes) if self.is_batched else 0
        blocks = [block for piece in in_threads(run_blocks, len(starts), cost) for block in piece]
        return [
            Bounded(
                np.concatenate([part.value for part in parts]),
                np.concatenate([part.error for part in parts]) if bound else np.zeros(count),
            )
            for parts in zip(*blocks, strict=True)
        ]

    def _run_block(
        self, points: Sequence[Array], values: NodeValues, errors: _Errors, bound: bool
    ) -> list[Bounded]:
        count = len(points[0]) if points else 1
        if not (count or self.is_batched):
            return [Bounded(*np.empty((2, 0, *[0] * ndim))) for ndim in self._ndims]
        for v, given in zip(self._inputs, map(np.asarray, points), strict=True):
            values[v] = given if self.is_batched else given[0, ...]
        self._apply(self._nodes, values, errors, bound)
        outputs = []
        for v, ndim in zip(self._outputs, self._ndims, strict=True):
            value = _computed(values[v])
            shape = (count, *np.shape(value)[np.ndim(value) - ndim :])
            error = 0.0 if (found := errors.get(v)) is None else EPS * found
            outputs.append(Bounded(*(np.broadcast_to(part, shape) for part in (value, error))))
        return outputs

    def _apply(self, nodes: list[Apply], values: NodeValues, errors: _Errors, bound: bool) -> None:
        """Add the nodes' results to ``values`` and ``errors``, and drop what is used up."""
        for node in nodes:
            arguments = [values[v] for v in node.inputs]
            results = (_apply_lazily if self._lazy else apply_node)(node, arguments)
            values |= zip(node.outputs, results, strict=True)
            if bound:
                incoming = [errors.get(v) for v in node.inputs]
                for i, v in enumerate(node.outputs):
                    errors[v] = rounding_error(node, arguments, incoming, results[i], i)
            for v in node.inputs:
                if self._last_use[v] is node:
                    values.pop(v, None)
                    errors.pop(v, None)


def batched_graph(
    inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> tuple[Sequence[Variable], Sequence[Variable]] | None:
    """The graph with a leading axis of points, if that is known to mean the same."""
    stacks = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs]
    replaced = dict(zip(inputs, stacks, strict=True))
    dependent, varying = set(inputs), set(inputs)  # a shape depends on them, but does not vary
    for node in toposort(outputs):
        if dependent.isdisjoint(node.inputs):
            continue
        dependent.update(node.outputs)
        # PyTensor would vectorise what only shares a constant with the rest, such as a size.
        replaced |= {v: v for v in node.inputs if v.owner and v not in dependent}
        if not varying.isdisjoint(node.inputs) and not isinstance(node.op, Shape | Shape_i):
            if not is_batchable(node, varying):
                return None
            varying.update(node.outputs)
    try:
        return stacks, vectorize_graph(list(outputs), replaced)
    except (TypeError, ValueError, NotImplementedError):
        return None


def _apply_lazily(node: Apply, arguments: list[Array]) -> list[Array]:
    """`apply_node`, with a failure as a value: it may be in the branch that ``ifelse`` leaves."""
    try:
        for argument in arguments[:1] if isinstance(node.op, IfElse) else arguments:
            _computed(argument)
        return apply_node(node, arguments)
    except (IndexError, ValueError) as failure:
        return [failure] * len(node.outputs)  # type: ignore[list-item]


def _computed(value: Array) -> Array:
    if isinstance(value, Exception):
        raise value
    return value


@quiet  # graphs compute both branches of a switch
def evaluate_nodes(outputs: Sequence[Variable], known: Mapping[Variable, Array]) -> NodeValues:
    """The ``known`` values, with those of the `lowered` ``outputs`` and all that leads to them."""
    values = dict(known)
    for leaf in ancestors(outputs, blockers=known):
        if leaf.owner is None and leaf not in values:
            values[leaf] = _leaf_value(leaf, {})
    for node in toposort(outputs, blockers=known):
        results = apply_node(node, [values[v] for v in node.inputs])
        values |= zip(node.outputs, results, strict=True)
    return values


def _leaf_value(leaf: Variable, data: dict[str, Array]) -> Array:
    """The value of a constant or a shared variable."""
    if isinstance(leaf, Constant):
        return leaf.data
    return data[leaf.name] if leaf.name in data else leaf.get_value(borrow=True)
