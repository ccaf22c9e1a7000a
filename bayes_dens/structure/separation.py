"""Read a log density as a sum with one term for each element of an array of labels.

Each operation passes on which label each element of its result depends on. If two labels ever
meet in one element, as neighbours in a Markov chain do, they are not conditionally independent.
"""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor

from .._types import Array
from ..errors import NotConjugateError
from ..ppl.evaluation import NodeValues, evaluate_nodes
from ..ppl.operations import apply_node
from ..ppl.rewriting import scalar_op
from ..ppl.terms import ModelTerms, total
from .tracing import numbered, rearranged, sources_of

#: For each element of an array, the position of the label on which it depends; NaN for none.
type Owners = Array

_CONJUNCTIONS = (All, ps.AND, DimShuffle, MakeVector, ScalarFromTensor, TensorFromScalar)
_DEPENDENT = "its elements are not independent given the rest"


def separate(terms: ModelTerms, name: str) -> list[tuple[TensorVariable, Owners]]:
    """Arrays whose elements add up to the terms of the labels ``name``, each with its owners."""
    density = total(terms.using([name]))
    values = terms.nodes([density])
    summands = list(_summands(density, values))
    values = evaluate_nodes(summands, values)
    owners = {terms.inputs[name]: numbered(terms.variables[name].shape).astype(float)}

    def of(variable: TensorVariable) -> Owners:
        return owners.get(variable, np.broadcast_to(np.nan, np.shape(values[variable])))

    for node in toposort(summands):
        if any(v in owners for v in node.inputs):
            for output in node.outputs:
                found = _passed_on(output, [of(v) for v in node.inputs], values)
                owners[output] = np.broadcast_to(found, np.shape(values[output]))
    return [(summand, of(summand)) for summand in summands]


def _summands(graph: TensorVariable, values: NodeValues) -> Iterator[TensorVariable]:
    """Arrays whose elements have the same total as the graph's."""
    op = scalar_op(graph)
    inputs = graph.owner.inputs if op else []
    if isinstance(op, Sum | DimShuffle) or (isinstance(op, ps.Add) and not graph.ndim):
        for part in inputs:
            yield from _summands(part, values)
    elif isinstance(op, ps.Second) and np.size(values[graph]) == np.size(values[inputs[1]]):
        yield from _summands(inputs[1], values)
    elif isinstance(op, ps.Switch) and _is_parameter_check(*inputs):
        yield from _summands(inputs[1], values)
        yield from (pt.switch(test, np.float64(0), -np.inf) for test in _conditions(inputs[0]))
    else:
        yield graph


def _is_parameter_check(test: TensorVariable, _: TensorVariable, otherwise: TensorVariable) -> bool:
    """PyMC makes a whole density zero if the parameters of any row are invalid."""
    is_zero = isinstance(otherwise, Constant) and otherwise.data.ravel().tolist() == [-np.inf]
    return is_zero and all(test.type.broadcastable)


def _conditions(test: TensorVariable) -> list[TensorVariable]:
    """Arrays whose elements all hold if and only if those of the test do."""
    if test.type.dtype == "bool" and isinstance(scalar_op(test), _CONJUNCTIONS):
        return [condition for part in test.owner.inputs for condition in _conditions(part)]
    return [test]


def _passed_on(output: TensorVariable, given: list[Owners], values: NodeValues) -> Owners:
    """The owners of an operation's result, from those of its arguments."""
    node = output.owner
    op = node.op
    core = getattr(op, "core_op", op)
    shape = np.shape(values[output])
    if positions := rearranged(node):
        copied = np.concatenate([given[i].ravel() for i in positions])
        return copied[sources_of(output, values)].reshape(shape)
    if isinstance(op, CAReduce):
        return _common(given[0], op.axis).reshape(shape)
    if isinstance(core, Dot) or (isinstance(core, SolveBase) and core.b_ndim == 2):
        left, right = given
        given = [_common(left, -1 if isinstance(core, Dot) else (-2, -1)), _common(right, -2)]
    elif isinstance(op, Blockwise):
        batch = op.batch_ndim(node)
        given = [_common(own, tuple(range(batch, own.ndim))) for own in given]
        given = [own.reshape(own.shape[:batch] + (1,) * (len(shape) - batch)) for own in given]
    elif isinstance(op, AdvancedSubtensor) and np.isnan(given[0]).all():
        given = [_of_index(output, i, given[i], values) for i in range(1, len(given))]
    elif not isinstance(op, Elemwise):
        raise NotConjugateError(_DEPENDENT)
    return _common(np.stack(np.broadcast_arrays(*given)), 0)[0]


def _of_index(output: TensorVariable, i: int, owners: Owners, values: NodeValues) -> Owners:
    """The owners that argument ``i`` gives to ``array[indices]``, by looking them up in a table."""
    node = output.owner
    if np.isnan(owners).all():
        return np.array(np.nan)
    if i - 1 not in node.op.idx_list or any(v.dtype == "bool" for v in node.inputs[1:]):
        raise NotConjugateError(_DEPENDENT)
    arguments = [values[v] for v in node.inputs]
    axis = node.op.idx_list.index(i - 1)
    table = np.broadcast_to(owners.ravel(), (*np.delete(arguments[0].shape, axis), owners.size))
    arguments[0] = np.moveaxis(table, -1, axis)
    arguments[i] = numbered(owners.shape)
    return apply_node(node, arguments)[0]


def _common(owners: Owners, axis: int | tuple[int, ...] | None) -> Owners:
    """The one owner along the axes, which keep a length of 1."""
    highest = np.fmax.reduce(owners, axis, keepdims=True, initial=np.nan)
    if np.any(owners < highest):
        raise NotConjugateError(_DEPENDENT)
    return highest
