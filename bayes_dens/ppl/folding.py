"""Evaluate every node of a graph at one point, and fold the parts that cannot vary."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from scipy import sparse

from .._numerics.special import quiet
from .._numerics.types import Array
from .evaluation import apply_node, leaf_value

#: The value of each variable of a graph, at one point.
type NodeValues = dict[Variable, Array]


@quiet
def evaluate_nodes(outputs: Sequence[Variable], known: Mapping[Variable, Array]) -> NodeValues:
    """The ``known`` values, with those of the ``outputs`` and all that leads to them."""
    values = dict(known)
    for leaf in ancestors(outputs, blockers=known):
        if leaf.owner is None and leaf not in values:
            values[leaf] = leaf_value(leaf, {})
    for node in toposort(outputs, blockers=known):
        results = apply_node(node, [values[v] for v in node.inputs])
        values |= zip(node.outputs, results, strict=True)
    return values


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
    # A varying integer can be a length or an index, and so make a shape vary.
    unsteady = {v for v in varying if not is_real(v)}

    def rebuilt(variable: Variable) -> Variable:
        return kept[variable] if variable in kept else _constant(variable, values[variable])

    for node in toposort(outputs, blockers=known):
        first, *others = node.inputs
        steady = first not in unsteady or None not in getattr(first.type, "shape", ())
        needed = others if steady and _reads_shape(node) else node.inputs
        if isinstance(node.op, Alloc) and not any(v in kept for v in others):
            needed = [first]
        if not any(v in kept for v in needed):
            continue
        if len(needed) < len(node.inputs):
            # A broadcast to a fixed shape. PyTensor vectorises this form of it much the fastest.
            made = pt.second(np.zeros(np.shape(values[node.outputs[0]])), kept[needed[0]]).owner
        else:
            made = node.op.make_node(*map(rebuilt, node.inputs))
        kept |= zip(node.outputs, made.outputs, strict=True)
        integers = any(v in kept and not is_real(v) for v in node.inputs)
        if (integers and not isinstance(node.op, Elemwise)) or unsteady.intersection(node.inputs):
            unsteady.update(node.outputs)
    return [rebuilt(v) for v in outputs]


def is_real(variable: Variable) -> bool:
    """Whether it holds floats."""
    return getattr(variable.type, "dtype", "").startswith("float")


def scalar_op(variable: Variable) -> object:
    """The operation that makes the variable; for an elementwise one, what it does to a scalar."""
    op = variable.owner and variable.owner.op
    return getattr(op, "scalar_op", op) if not isinstance(op, CAReduce) else op


def used_by(outputs: Iterable[Variable], inputs: Mapping[str, Variable]) -> list[str]:
    """The names of the ``inputs`` on which the ``outputs`` depend."""
    found = set(ancestors(outputs))
    return [name for name, variable in inputs.items() if variable in found]


def _reads_shape(node: Apply) -> bool:
    """Whether the node uses only the shape of its first input."""
    return isinstance(scalar_op(node.outputs[0]), Shape | Shape_i | ps.Second)


def _constant(variable: Variable, value: Array) -> Variable:
    if isinstance(variable, Constant):
        return variable
    if isinstance(variable.type, pt.TensorType) and not sparse.issparse(value):
        return pt.constant(np.array(value, dtype=float if is_real(variable) else variable.dtype))
    return variable.type.make_constant(value)
