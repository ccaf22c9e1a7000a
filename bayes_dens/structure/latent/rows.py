"""Read a term of the log density as a sum over rows, each a function of one linear predictor.

The graph is followed from its output, element by element, until all paths meet in one affine
function of the latent variables. No likelihood or link is known by name.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import All, Any, Dot, Max, Sum

from ..._types import Array
from ...errors import NotConjugateError
from ...ppl.evaluation import NodeValues
from ...ppl.rewriting import core_op, is_real, scalar_op
from ...ppl.row_function import FORMULAS, Expression, RowSource, row_source
from ...ppl.terms import ModelTerms
from ..tracing import numbered, rearranged, sources_of

#: The degree of each node of a graph, as a polynomial in the latent variables.
type Degrees = dict[TensorVariable, float]

#: The position of an element that a row does not use, as in the branch that it does not take.
_UNUSED = -1
#: The most elements of a sum within a row, such as over an ordinal outcome's categories.
_MAX_UNROLLED = 32
_REDUCTIONS = {Sum: "Add", All: "AND", Any: "OR", Max: "Maximum"}
_LINEAR = (Sum, ps.Add, ps.Sub, ps.Neg, ps.Cast, ps.Identity, ps.Second)


def degrees_in(terms: ModelTerms, names: list[str], graphs: Iterable[TensorVariable]) -> Degrees:
    """A quick guess at the degree of each node that depends on the variables ``names``.

    It is infinite for what is no polynomial. Only a `Tracer` shows that a degree is right.
    """
    degrees: Degrees = {terms.inputs[name]: 1 for name in names}
    for node in toposort(graphs):
        given = [degrees.get(v, 0) for v in node.inputs]
        if not any(given):
            continue
        op = scalar_op(node.outputs[0])
        last = node.inputs[-1]
        is_square = isinstance(op, ps.Pow) and isinstance(last, Constant) and np.all(last.data == 2)
        degree = max(given)
        if isinstance(core_op(node.outputs[0]), ps.Mul | Dot):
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


class RowTerm(NamedTuple):
    """Row ``i`` is the ``source``'s function of element ``positions[i]`` of the ``predictor``."""

    source: RowSource
    predictor: TensorVariable
    positions: Array


class RowReader:
    """Reads terms, given the ``degrees`` of their nodes in the latent variables.

    ``example`` holds a value of every node. ``parameters`` collects the graphs that depend on other
    variables alone, each with the position of its first element in the vector of them all.
    """

    def __init__(self, degrees: Degrees, example: NodeValues) -> None:
        self.parameters: dict[TensorVariable, int] = {}
        self._width = 0
        self._degrees = degrees
        self._example = example

    def read(self, term: TensorVariable) -> RowTerm:
        """Raises `NotConjugateError` if the term has no such form."""
        while isinstance(scalar_op(term), Sum):
            [term] = term.owner.inputs
        self._rows = np.size(self._example[term])
        #: The elements that have yet to be written in terms of earlier ones.
        self._open: dict[TensorVariable, list[tuple[Array, Expression]]] = {}
        density = self._at(term, np.arange(self._rows))
        made = [output for node in toposort([term]) for output in node.outputs]
        inputs = [v for v in ancestors([term]) if v.owner is None]
        for variable in reversed(inputs + made):
            if not (wanted := self._open.pop(variable, None)):
                continue
            positions = functools.reduce(np.maximum, (own for own, _ in wanted))
            agree = all(((own == positions) | (own == _UNUSED)).all() for own, _ in wanted)
            if agree and not self._open and self._degrees[variable] == 1:
                return RowTerm(row_source(density), variable, positions)
            for own, expression in wanted:
                expression.operation = "Identity"
                expression.arguments = [self._expanded(variable, own)]
        raise NotConjugateError("it has no linear predictor")

    def _at(self, variable: TensorVariable, positions: Array) -> Expression:
        """The element of the variable that each row reads."""
        if isinstance(variable, Constant):
            return Expression("data", column=np.ravel(variable.data)[positions].astype(float))
        if variable not in self._degrees:
            return self._parameter(variable, positions)
        wanted = self._open.setdefault(variable, [])
        for own, expression in wanted:
            if np.array_equal(own, positions):
                return expression
        wanted.append((positions, Expression()))
        return wanted[-1][1]

    def _parameter(self, variable: TensorVariable, positions: Array) -> Expression:
        """Elements that depend on the other variables alone.

        Arithmetic on the data is left to the rows. A gamma function costs more than all the rest,
        so it is a parameter, computed once for each distinct value.
        """
        name = type(scalar_op(variable)).__name__
        is_long = np.size(self._example[variable]) > _MAX_UNROLLED
        if is_long and name in FORMULAS.keys() - {"GammaLn"}:
            return self._expanded(variable, positions)
        elements = numbered(np.shape(self._example[variable])).ravel()
        if is_long and name == "GammaLn":
            keys = np.array(self._keys(variable, elements))
            _, first, inverse = np.unique(keys, axis=1, return_index=True, return_inverse=True)
            variable, elements = self._taken(variable, first), inverse
        if variable not in self.parameters:
            self.parameters[variable] = self._width
            self._width += elements.max() + 1
        return Expression("parameter", column=self.parameters[variable] + elements[positions])

    def _arguments(
        self, variable: TensorVariable, positions: Array
    ) -> list[tuple[TensorVariable, Array]]:
        """The inputs of an elementwise operation, each with the elements that these ones read."""
        shape = np.shape(self._example[variable])
        tables = (numbered(np.shape(self._example[v])) for v in variable.owner.inputs)
        found = (_looked_up(np.broadcast_to(table, shape), positions) for table in tables)
        return list(zip(variable.owner.inputs, found, strict=True))

    def _keys(self, variable: TensorVariable, positions: Array) -> list[Array]:
        """Columns that agree only for elements that are the same function."""
        if not _is_elementwise(variable):
            is_data = isinstance(variable, Constant)
            return [np.ravel(variable.data)[positions] if is_data else positions]
        return [key for pair in self._arguments(variable, positions) for key in self._keys(*pair)]

    def _taken(self, variable: TensorVariable, positions: Array) -> TensorVariable:
        """A graph that computes only these elements."""
        if not _is_elementwise(variable):
            return variable.ravel()[positions]
        arguments = itertools.starmap(self._taken, self._arguments(variable, positions))
        return variable.owner.op(*arguments)

    def _expanded(self, variable: TensorVariable, positions: Array) -> Expression:
        """Those elements, in terms of the inputs of the operation that makes them."""
        op = scalar_op(variable)
        name = type(op).__name__
        if rearranged(variable.owner):
            return self._copied(variable, positions)
        if isinstance(op, ScalarFromTensor | TensorFromScalar):
            return self._at(variable.owner.inputs[0], positions)
        if type(op) in _REDUCTIONS:
            return self._reduced(variable, positions)
        if isinstance(op, ps.Cast) and (is_real(variable) or variable.dtype == "bool"):
            name = "Identity"
        if name not in FORMULAS or not _is_elementwise(variable):
            raise NotConjugateError(f"it does not pass through one linear predictor ({name})")
        arguments = list(itertools.starmap(self._at, self._arguments(variable, positions)))
        is_chain = isinstance(op, ps.Add | ps.Mul | ps.AND | ps.OR | ps.Maximum | ps.Minimum)
        return _chained(name, arguments) if is_chain else Expression(name, arguments)

    def _copied(self, variable: TensorVariable, positions: Array) -> Expression:
        """Elements that are copies. Each row chooses the input that it copies from."""
        node = variable.owner
        sources = _looked_up(sources_of(variable, self._example), positions)
        inputs = [node.inputs[i] for i in rearranged(node)]
        edges = np.cumsum([0, *(np.size(self._example[v]) for v in inputs)])
        chosen = None
        for v, (first, end) in zip(inputs, itertools.pairwise(edges), strict=True):
            if (is_own := (sources >= first) & (sources < end)).any():
                own = self._at(v, np.where(is_own, sources - first, _UNUSED))
                mask = Expression("data", column=is_own.astype(float))
                chosen = Expression("Switch", [mask, own, chosen]) if chosen else own
        assert chosen is not None
        return chosen

    def _reduced(self, variable: TensorVariable, positions: Array) -> Expression:
        """A sum, or the like, with a term for each element."""
        op, [array] = variable.owner.op, variable.owner.inputs
        elements = numbered(np.shape(self._example[array]))
        is_whole = np.size(self._example[variable]) == 1
        is_by_row = elements.size % self._rows == 0 and not isinstance(scalar_op(array), MakeVector)
        lookup: Callable[[Array], Array] = functools.partial(_looked_up, positions=positions)
        if isinstance(op, All) and is_whole and is_by_row:
            # PyMC's check of all rows' parameters. The density is zero if one row's check fails.
            table, lookup = elements.reshape(self._rows, -1), np.array
        else:
            axes = range(array.ndim) if op.axis is None else op.axis
            count = math.prod(elements.shape[axis] for axis in axes)
            table = np.moveaxis(elements, axes, range(-len(axes), 0)).reshape(-1, count)
        if table.shape[1] > _MAX_UNROLLED:
            raise NotConjugateError("its rows depend on each other")
        return _chained(_REDUCTIONS[type(op)], [self._at(array, lookup(own)) for own in table.T])


def _is_elementwise(variable: TensorVariable) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, Elemwise)


def _looked_up(table: Array, positions: Array) -> Array:
    return np.append(table, _UNUSED)[positions]


def _chained(operation: str, arguments: Sequence[Expression]) -> Expression:
    return functools.reduce(lambda left, right: Expression(operation, [left, right]), arguments)
