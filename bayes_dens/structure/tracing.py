"""Read a graph as a polynomial of degree two in some unknowns.

Each node becomes an `Affine`. The product of two forms with unknowns gets unknowns of its own, so
that all other steps stay linear; such a product may not be multiplied by an unknown again.
Only operations that are known to be linear are let through, so no threshold can hide in a graph.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort
from pytensor.sparse.math import StructuredDot
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.signal.conv import Convolve1d, Convolve2d
from pytensor.tensor.subtensor import AdvancedSubtensor, IncSubtensor, Subtensor
from scipy import sparse

from .._numerics.special import quiet
from .._types import Array, Shape
from ..errors import NotConjugateError
from ..ppl.evaluation import NodeValues, evaluate_nodes
from ..ppl.operations import COPYING, WRITING, apply_node
from ..ppl.rewriting import core_op, is_real, scalar_op
from .forms import ONE, Affine, Symbols, added, require_size, stacked

#: What a model's author calls PyTensor's operations, by their classes' names.
_WORDS = {
    "an absolute value": "Abs",
    "a cumulative product": "Cum",
    "a division": "TrueDiv Reciprocal",
    "an exponential": "Exp Exp2 Expm1",
    "an inverse logit": "Sigmoid",
    "a limit": "Clip",
    "a logarithm": "Log Log1p Log2 Log10",
    "a maximum": "Max Maximum",
    "a minimum": "Min Minimum",
    "a power": "Pow",
    "a product": "Prod",
    "a square root": "Sqrt",
    "a switch": "Switch",
    "an index that is unknown": "Subtensor AdvancedSubtensor IncSubtensor AdvancedIncSubtensor",
}


class NotQuadraticError(NotConjugateError):
    """Some variables enter a graph in a way that is not Gaussian; ``reasons`` says how.

    A `Tracer` gives only the operation, such as "a maximum".
    """

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons = reasons


class QuadraticTerm(NamedTuple):
    """The elementwise product of two forms. Element ``i`` is the unknown ``first + i``."""

    first: int
    left: Affine
    right: Affine


class Tracer:
    """The forms of graphs in the ``unknowns``, whose scalars are numbered from 1.

    ``example`` holds a value of every input. ``atoms`` collects the graphs of the atoms, in order.
    The inputs' scalars are ``basis`` times the forms' unknowns; its determinant is 1.
    """

    def __init__(self, unknowns: Mapping[str, TensorVariable], example: NodeValues) -> None:
        self.symbols = Symbols()
        self.atoms: list[TensorVariable] = []
        self.products: list[QuadraticTerm] = []
        self._values = example
        self._free: dict[TensorVariable, Affine] = {}
        self._inputs = list(unknowns.values())
        self._names = np.array(list(unknowns))
        self._ends = np.cumsum([example[v].size for v in unknowns.values()])
        self.size = int(self._ends[-1])
        self._start_from(sparse.eye_array(self.size, format="csr"))

    def _start_from(self, basis: sparse.csr_array) -> None:
        self.basis = basis
        self.products.clear()
        self._next = self.size + 1
        whole = Affine(basis, np.arange(self.size) + 1, np.full(self.size, ONE))
        pieces = np.split(np.arange(self.size), self._ends[:-1])
        self._forms = {v: whole.take(own) for v, own in zip(self._inputs, pieces, strict=True)}

    def use_levels(self, graphs: Sequence[TensorVariable]) -> None:
        """Make a walk's levels the unknowns in place of its steps. This must precede `trace`.

        Each level involves all the steps before it, but each step only two levels.
        """
        for node in toposort(graphs):
            if _is_cumsum(node):
                with contextlib.suppress(NotQuadraticError):  # `trace` reports it, with its term
                    self.trace(node.inputs[0])
                    steps, _ = self._along_time(node)
                    length = self._shape(node.inputs[0])[node.op.axis]
                    self._start_from(self.basis @ self._differences(steps, length))

    def _along_time(self, node: Apply) -> tuple[Affine, Array]:
        """The input of a cumulative sum, one series after another, and its elements' numbers."""
        [steps] = node.inputs
        order = np.moveaxis(numbered(self._shape(steps)), node.op.axis, -1).ravel()
        return self._form(steps).take(order), order

    def _differences(self, steps: Affine, length: int) -> sparse.csr_array:
        """The unknowns in terms of their partial sums along series of ``length`` steps.

        An unknown is chained to the one before it if both enter at one time only, and are of the
        same variable, series and symbol.
        """
        matrix = steps.matrix.tocsc()
        matrix.eliminate_zeros()
        own = (steps.unknowns != ONE) & (steps.unknowns <= self.size)
        columns = np.flatnonzero(own & (np.diff(matrix.indptr) > 0))
        first, last = matrix.indptr[columns], matrix.indptr[columns + 1] - 1
        series, time = np.divmod(matrix.indices[first], length)
        unknown = steps.unknowns[columns] - 1
        table = pd.DataFrame({"unknown": unknown, "weight": matrix.data[first], "time": time})
        table["series"] = series
        table["symbol"] = steps.symbols[columns]
        table["variable"] = np.searchsorted(self._ends, unknown, side="right")
        table = table[time == matrix.indices[last] % length].drop_duplicates("unknown")
        chains = table.sort_values("time", kind="stable").groupby(["variable", "series", "symbol"])
        before = chains[["unknown", "weight"]].shift().dropna()
        after = table.loc[before.index]
        places = (after["unknown"], before["unknown"].astype(int))
        links = sparse.csr_array((before["weight"] / after["weight"], places), self.basis.shape)
        return sparse.eye_array(self.size, format="csr") - links

    @quiet  # a coefficient may be zero, and a nonlinear operation is tried outside its domain
    def trace(self, graph: TensorVariable) -> Affine:
        """The form of a graph's elements, in C order."""
        self._values = evaluate_nodes([graph], self._values)
        for node in toposort([graph], blockers=list(self._forms)):
            if any(v in self._forms for v in node.inputs):
                self._forms |= {output: self._step(output) for output in node.outputs}
        return self._form(graph)

    def _form(self, variable: TensorVariable) -> Affine:
        if variable in self._forms:
            return self._forms[variable]
        if variable not in self._free:
            self._free[variable] = self._coefficient(variable)
        return self._free[variable]

    def _coefficient(self, variable: TensorVariable) -> Affine:
        """A graph without unknowns, with one symbol an element and as few atoms as may be."""
        if isinstance(variable, Constant):
            return Affine.constant(variable.data)
        simple = isinstance(scalar_op(variable), ps.Mul | ps.TrueDiv | ps.Neg)
        if is_real(variable) and (simple or rearranged(variable.owner)):
            return self._step(variable)
        self.atoms.append(variable)
        return Affine.each(ONE, self.symbols.new_atoms(np.size(self._values[variable])))

    def _step(self, output: TensorVariable) -> Affine:
        node = output.owner
        op = scalar_op(output)
        core = core_op(output)
        if positions := rearranged(node):
            copied = stacked([self._form(node.inputs[i]) for i in positions])
            return copied.take(sources_of(output, self._values))
        if len(node.outputs) > 1 or not is_real(output):
            raise self._refusal(node)
        if isinstance(op, Sum):
            return self._sum(self._form(node.inputs[0]), self._shape(node.inputs[0]), op.axis)
        if isinstance(core, Dot):
            return self._dot(*node.inputs)
        if isinstance(op, StructuredDot) and isinstance(node.inputs[0], Constant):
            return self._dot(*node.inputs)
        if _is_cumsum(node):
            steps, order = self._along_time(node)
            return steps.accumulated(self._shape(output)[node.op.axis]).take(np.argsort(order))
        if isinstance(op, WRITING):
            return self._increment(node)
        if isinstance(core, SolveBase) and node.inputs[0] not in self._forms:
            return self._solve(node)
        if isinstance(core, Convolve1d | Convolve2d):
            return self._convolve(node)
        if isinstance(op, ps.Switch) and node.inputs[0] not in self._forms:
            return self._switch(*node.inputs)
        if isinstance(node.op, Elemwise):
            return self._arithmetic(node, op)
        raise self._refusal(node)

    def _arithmetic(self, node: Apply, op: object) -> Affine:
        shape = self._shape(node.outputs[0])
        first, *rest = (self._spread(self._form(v), self._shape(v), shape) for v in node.inputs)
        last = node.inputs[-1]
        if isinstance(op, ps.Add):
            return added([first, *rest])
        if isinstance(op, ps.Sub):
            return added([first, rest[0].negated()])
        if isinstance(op, ps.Neg):
            return first.negated()
        if isinstance(op, ps.Cast):
            return first
        if isinstance(op, ps.Mul):
            return functools.reduce(self._times, rest, first)
        if isinstance(op, ps.TrueDiv) and last not in self._forms:
            matrix = rest[0].matrix.copy()
            matrix.data = 1 / matrix.data
            inverse = Affine(matrix, rest[0].unknowns, self.symbols.reciprocals(rest[0].symbols))
            return first.scaled(inverse, self.symbols)
        power = last.data if isinstance(op, ps.Pow) and isinstance(last, Constant) else np.nan
        if np.all(power == 1):
            return first
        if np.all(power == 2) or isinstance(op, ps.Sqr):
            return self._times(first, first)
        raise self._refusal(node, [last] if isinstance(op, ps.TrueDiv) else node.inputs)

    def _times(self, left: Affine, right: Affine) -> Affine:
        if not len(right.used_unknowns()):
            return left.scaled(right, self.symbols)
        if not len(left.used_unknowns()):
            return right.scaled(left, self.symbols)
        for form in (left, right):
            if (highest := form.used_unknowns().max()) > self.size:
                inner = next(p for p in reversed(self.products) if p.first <= highest)
                fewer = min(inner.left, inner.right, key=lambda f: len(f.used_unknowns()))
                reason = "a product with another unknown, or with itself"
                raise NotQuadraticError(dict.fromkeys(sorted(self._owners(fewer)), reason))
        self.products.append(QuadraticTerm(self._next, left, right))
        self._next += left.size
        return Affine.each(np.arange(self._next - left.size, self._next), ONE)

    def _sum(self, form: Affine, shape: Shape, axes: Sequence[int] | None) -> Affine:
        kept = tuple(1 if axes is None or i in axes else n for i, n in enumerate(shape))
        into = np.broadcast_to(numbered(kept), shape).ravel()
        return _gathered(form, into, np.prod(kept, dtype=int))

    def _dot(self, left: TensorVariable, right: TensorVariable) -> Affine:
        *batch, rows, _ = self._shape(left)
        *other_batch, _, columns = self._shape(right)
        if np.prod(batch + other_batch) == 1 and isinstance(left, Constant):
            design = sparse.csr_array(left.data.reshape(rows, -1))  # often mostly zeros
            return self._form(right).mapped(sparse.kron(design, sparse.eye_array(columns), "csr"))
        first = (*self._shape(left), 1)
        second = (*self._shape(right)[:-2], 1, *self._shape(right)[-2:])
        shape = np.broadcast_shapes(first, second)
        require_size(np.prod(shape))
        product = self._times(
            self._spread(self._form(left), first, shape),
            self._spread(self._form(right), second, shape),
        )
        return self._sum(product, shape, [len(shape) - 2])

    def _solve(self, node: Apply) -> Affine:
        matrix, b = node.inputs
        op = getattr(node.op, "core_op", node.op)
        identity = np.eye(self._shape(matrix)[-1])
        # Solving for each row of the identity, as a batch of vectors, transposes the inverse.
        if op.b_ndim == 1:
            inverse = Blockwise(op)(matrix[..., None, :, :], identity).mT
        else:
            inverse = Blockwise(op)(matrix, identity)
        if isinstance(matrix, Constant):
            inverse = pt.constant(evaluate_nodes([inverse], {})[inverse])
        return self.trace(pt.matmul(inverse, b if op.b_ndim == 2 else b[..., None]))

    def _switch(self, test: TensorVariable, yes: TensorVariable, no: TensorVariable) -> Affine:
        """A choice that the other variables make. Densities use one to return ``-inf``."""
        if isinstance(no, Constant) and np.all(no.data == -np.inf):
            return self.trace(yes + pt.switch(test, 0.0, no))
        if isinstance(yes, Constant) and np.all(yes.data == -np.inf):
            return self.trace(no + pt.switch(test, yes, 0.0))
        return self.trace(pt.neq(test, 0) * yes + pt.eq(test, 0) * no)

    def _increment(self, node: Apply) -> Affine:
        """``x[indices].inc(y)``."""
        x, y, *indices = node.inputs
        fixed = all(isinstance(v, Constant) for v in indices)
        if not fixed or getattr(node.op, "ignore_duplicates", False):
            raise self._refusal(node)
        read = Subtensor if isinstance(node.op, IncSubtensor) else AdvancedSubtensor
        places = read(node.op.idx_list)(pt.constant(numbered(self._shape(x))), *indices)
        into = evaluate_nodes([places], {})[places]
        start = self._form(x)
        increments = self._spread(self._form(y), self._shape(y), np.shape(into))
        return added([start, _gathered(increments, np.ravel(into), start.size)])

    def _convolve(self, node: Apply) -> Affine:
        """A convolution with fixed weights, from its effect on each scalar."""
        moving, *others = (v for v in node.inputs if not isinstance(v, Constant))
        if others:
            raise self._refusal(node)
        form = self._form(moving)
        require_size(form.size * np.size(self._values[node.outputs[0]]))
        columns = []
        for i in range(form.size):
            unit = np.eye(1, form.size, i).reshape(self._shape(moving))
            arguments = [unit if v is moving else self._values[v] for v in node.inputs]
            columns.append(np.ravel(apply_node(node, arguments)[0]))
        return form.mapped(sparse.csr_array(np.column_stack(columns)))

    def _shape(self, variable: TensorVariable) -> Shape:
        return np.shape(self._values[variable])

    def _spread(self, form: Affine, shape: Shape, wanted: Shape) -> Affine:
        """The form of an array of ``shape``, broadcast."""
        if shape == wanted:
            return form
        return form.take(np.broadcast_to(numbered(shape), wanted).ravel())

    def _owners(self, form: Affine) -> set[str]:
        """The variables that a form involves."""
        unknowns = form.used_unknowns()
        own = np.unique(np.searchsorted(self._ends, unknowns[unknowns <= self.size]))
        names = set(self._names[own].tolist())
        for first, left, right in self.products:
            if np.any((unknowns >= first) & (unknowns < first + left.size)):
                names |= self._owners(left) | self._owners(right)
        return names

    def _refusal(self, node: Apply, inputs: Sequence[TensorVariable] = ()) -> NotQuadraticError:
        forms = [self._forms[v] for v in inputs or node.inputs if v in self._forms]
        kind = type(core_op(node.outputs[0])).__name__.removesuffix("Op")
        known = (word for word, kinds in _WORDS.items() if kind in kinds.split())
        word = next(known, f"the function {kind.lower()}")
        if not is_real(node.outputs[0]):
            word = "a comparison or a rounding"
        names = set().union(*map(self._owners, forms)) or self._names.tolist()
        return NotQuadraticError(dict.fromkeys(sorted(names), word))


def _is_cumsum(node: Apply) -> bool:
    return isinstance(node.op, CumOp) and node.op.mode == "add"


def _gathered(form: Affine, into: Array, size: int) -> Affine:
    """``size`` sums, where element ``i`` of the form goes ``into[i]``."""
    ones = (np.ones(form.size), (into, np.arange(form.size)))
    return form.mapped(sparse.csr_array(ones, shape=(size, form.size)))


def sources_of(output: TensorVariable, example: NodeValues) -> Array:
    """For each element of a `rearranged` output, its position among those of the copied inputs."""
    node = output.owner
    arguments = [example[v] for v in node.inputs]
    copied = rearranged(node)
    count = 0
    for i in copied:  # the operation runs on the elements' numbers
        arguments[i] = count + numbered(np.shape(arguments[i])).astype(float)
        count += arguments[i].size
    if not is_real(output):  # or it would cast the numbers to its own type
        op = MakeVector("float64") if isinstance(node.op, MakeVector) else node.op
        inputs = [v.astype("float64") if i in copied else v for i, v in enumerate(node.inputs)]
        node = op.make_node(*inputs)
    return np.ravel(apply_node(node, arguments)[output.index]).astype(np.int64)


def numbered(shape: Shape) -> Array:
    """An array whose elements are their own positions."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def rearranged(node: Apply | None) -> Sequence[int]:
    """The inputs whose elements the node only copies to fixed positions; else empty."""
    if node is None:
        return ()
    op = scalar_op(node.outputs[0])
    positions: Sequence[int] = ()
    if isinstance(op, COPYING):
        positions = [0]
    elif isinstance(op, Join | MakeVector):
        positions = range(len(node.inputs))
    elif isinstance(op, ps.Second):
        positions = [1]
    elif isinstance(op, ps.Switch):
        positions = [1, 2]
    elif isinstance(op, WRITING) and op.set_instead_of_inc:
        positions = [0, 1]
    others = (v for i, v in enumerate(node.inputs) if i not in positions)
    return positions if all(isinstance(v, Constant) for v in others) else ()
