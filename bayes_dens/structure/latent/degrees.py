"""Which nodes of a graph are affine, quadratic or neither in some unknowns, without tracing it."""

from collections.abc import Sequence

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import Dot, Sum

from ...ppl.rewriting import scalar_op

#: The degree of each node of a graph, as a polynomial in some unknowns.
type Degrees = dict[TensorVariable, float]

_LINEAR = (Sum, ps.Add, ps.Sub, ps.Neg, ps.Cast, ps.Identity, ps.Second)


def degrees_in(unknowns: Sequence[TensorVariable], graphs: Sequence[TensorVariable]) -> Degrees:
    """A quick guess at the degree of each node that depends on the ``unknowns``.

    It is infinite for what is no polynomial. Only a `Tracer` shows that a degree is right.
    """
    degrees: Degrees = dict.fromkeys(unknowns, 1)
    for node in toposort(graphs):
        given = [degrees.get(v, 0) for v in node.inputs]
        if not any(given):
            continue
        op = scalar_op(node.outputs[0])
        last = node.inputs[-1]
        is_square = isinstance(op, ps.Pow) and isinstance(last, Constant) and np.all(last.data == 2)
        degree = max(given)
        if isinstance(getattr(op, "core_op", op), ps.Mul | Dot):
            degree = sum(given)
        elif is_square or isinstance(op, ps.Sqr):
            degree *= 2
        elif isinstance(op, ps.TrueDiv):
            degree = np.inf if given[1] else degree
        elif isinstance(op, ps.Switch):
            degree = np.inf if given[0] else degree
        elif isinstance(node.op, Elemwise | CAReduce) and not isinstance(op, _LINEAR):
            degree = np.inf
        degrees |= dict.fromkeys(node.outputs, degree)
    return degrees
