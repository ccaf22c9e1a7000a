"""Evaluate a PyTensor graph with NumPy at many points, with a bound on its rounding error.

Nothing is compiled, so a model's first evaluation takes milliseconds. All arithmetic is float64,
also where PyTensor would let a small integer constant make it float32.

The bound is a first-order running error analysis (Higham 2002, section 3.3): inputs are exact,
each arithmetic operation adds one rounding of its result, and errors pass through an operation
as its finite differences say.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import FunctionGraph, node_rewriter, vectorize_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import tensor
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.rewriting.basic import local_remove_all_assert
from pytensor.tensor.rewriting.linalg.solvers import batched_vector_b_solve_to_matrix_b_solve
from pytensor.tensor.utils import import_func_from_string

from .._numerics import triangular
from .._numerics.special import EPS, TINY, quiet

#: The finite-difference step, in units of an input's error bound over `EPS`.
_STEP = 2.0**-44
_EXACT = (ps.Abs, ps.Cast, ps.Identity, ps.Maximum, ps.Minimum, ps.Neg, ps.Second, ps.Switch)


@node_rewriter([OpFromGraph])
def _inline(fgraph: FunctionGraph, node: Apply) -> Any:
    return inline_ofg_node(node)


class Evaluator:
    """``outputs`` as a function of ``inputs``, each of which gets a leading axis of points."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
        in2out(_inline).rewrite(graph)
        in2out(
            local_check_parameter_to_ninf_switch, batched_vector_b_solve_to_matrix_b_solve
        ).rewrite(graph)
        in2out(local_remove_all_assert).rewrite(graph)
        self._inputs = [tensor(dtype=v.type.dtype, shape=(None, *v.type.shape)) for v in inputs]
        self._ndims = [output.type.ndim for output in outputs]
        self._outputs = vectorize_graph(graph.outputs, dict(zip(inputs, self._inputs, strict=True)))
        graph = FunctionGraph(outputs=self._outputs, clone=False)
        self._nodes = graph.toposort()
        self._last_use = {v: node for node in self._nodes for v in node.inputs}
        self._leaves = {v for v in [*self._last_use, *self._outputs] if v.owner is None}
        self._leaves -= set(self._inputs)

    def largest_input(self, data: dict[str, Any]) -> int:
        """The size of the largest constant or shared array."""
        return max((np.size(_leaf_value(leaf, data)) for leaf in self._leaves), default=1)

    @quiet
    def __call__(
        self, points: Sequence[Any], data: dict[str, Any] | None = None, bound: bool = False
    ) -> Any:
        """The outputs at ``points`` and, if ``bound``, their error bounds as a second list.

        ``data`` replaces the values of shared variables, by name.
        """
        values = {leaf: _leaf_value(leaf, data or {}) for leaf in self._leaves}
        values |= zip(self._inputs, map(np.asarray, points), strict=True)
        errors: dict[Variable, Any] = {}
        for node in self._nodes:
            arguments = [values[v] for v in node.inputs]
            results = _apply(node, arguments)
            values |= zip(node.outputs, results, strict=True)
            if bound and getattr(node.outputs[0].type, "dtype", "").startswith("float"):
                error = _error(node, arguments, [errors.get(v) for v in node.inputs], results[0])
                errors[node.outputs[0]] = error
            for v in node.inputs:
                if self._last_use[v] is node and v not in self._outputs:
                    values.pop(v, None), errors.pop(v, None)
        count = len(points[0]) if points else 1
        results = [
            np.broadcast_to(values[v], (count, *np.shape(values[v])[np.ndim(values[v]) - ndim :]))
            for v, ndim in zip(self._outputs, self._ndims, strict=True)
        ]
        if not bound:
            return results
        bounds = [errors.get(v) for v in self._outputs]
        return results, [0.0 if error is None else EPS * error for error in bounds]


def _leaf_value(leaf: Any, data: dict[str, Any]) -> Any:
    if isinstance(leaf, Constant):
        return leaf.data
    return data[leaf.name] if leaf.name in data else leaf.get_value(borrow=True)


@functools.cache
def _function(path: str) -> Any:
    return import_func_from_string(path)


def _apply(node: Apply, arguments: list[Any]) -> list[Any]:
    op, dtype = node.op, getattr(node.outputs[0].type, "dtype", "")
    real = dtype.startswith("float")
    if isinstance(op, Elemwise) and real:
        arguments = [np.asarray(argument, dtype=float) for argument in arguments]
        if isinstance(op.scalar_op, ps.Cast | ps.Identity):
            return arguments
        if isinstance(op.scalar_op, ps.Second):
            return [np.broadcast_arrays(*arguments)[1]]
        if spec := getattr(op.scalar_op, "nfunc_spec", None):
            function = _function(spec[0])
            fits = spec[1] == len(arguments)
            return [function(*arguments) if fits else functools.reduce(function, arguments)]
    if isinstance(op, Sum) and real:
        return [np.sum(arguments[0], axis=op.axis, dtype=float)]
    # PyTensor would loop over these stacks of matrices in Python.
    core = getattr(op, "core_op", None)
    if isinstance(core, Cholesky) and core.lower:
        return [triangular.cholesky(np.asarray(arguments[0], dtype=float))]
    if isinstance(core, SolveTriangular) and core.lower and not core.unit_diagonal:
        factor, b = arguments
        vector = core.b_ndim == 1
        return [
            triangular.solve(factor, b[..., None])[..., 0]
            if vector
            else triangular.solve(factor, b)
        ]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    arguments = [np.asarray(a) if isinstance(a, np.generic) else a for a in arguments]
    try:
        op.perform(node, arguments, storage)
    except np.linalg.LinAlgError:  # one singular matrix must not spoil the other points
        return _without_singular(node, arguments)
    return [cell[0] for cell in storage]


def _without_singular(node: Apply, arguments: list[Any]) -> list[Any]:
    """A batched matrix operation, with NaN wherever its first argument is singular."""
    matrices = np.nan_to_num(arguments[0], posinf=0, neginf=0)
    sound = np.isfinite(np.linalg.slogdet(matrices)[1]) & (matrices == arguments[0]).all((-2, -1))
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    patched = np.where(sound[..., None, None], matrices, np.eye(matrices.shape[-1]))
    node.op.perform(node, [patched, *arguments[1:]], storage)
    mask = np.where(sound, 0, np.nan)
    return [v + mask.reshape(mask.shape + (1,) * (v.ndim - mask.ndim)) for [v] in storage]


def _error(node: Apply, arguments: list[Any], errors: list[Any], result: Any) -> Any:
    """The result's error bound over `EPS`, given those of the arguments; None if it is exact."""
    op = node.op
    if isinstance(op, Sum):
        terms = np.where(np.isinf(arguments[0]), 0, np.abs(arguments[0]))
        return np.sum(terms if errors[0] is None else terms + errors[0], axis=op.axis, dtype=float)
    if isinstance(getattr(op, "core_op", op), Dot):
        sizes = [
            np.abs(a) + (0 if e is None else e) for a, e in zip(arguments, errors, strict=True)
        ]
        return (
            _apply(node, [np.abs(arguments[0]), sizes[1]])[0]
            + _apply(node, [sizes[0], np.abs(arguments[1])])[0]
        )
    if isinstance(core := getattr(op, "core_op", op), Cholesky) and core.lower:
        # Its rounding acts as an error in the matrix, which near singularity magnifies.
        size, inverse = np.abs(result), np.abs(triangular.invert(result))
        moved = size @ size.mT + (0 if errors[0] is None else errors[0])
        return size @ np.tril(inverse @ moved @ inverse.mT)
    rounds = isinstance(op, CAReduce) or (
        isinstance(op, Elemwise) and not isinstance(op.scalar_op, _EXACT)
    )
    rounds = rounds or "linalg" in type(getattr(op, "core_op", op)).__module__
    finite = np.isfinite(result)
    total: Any = np.where(finite, np.abs(result), 0) + TINY / EPS if rounds else None
    for i, error in enumerate(errors):
        if error is not None:
            moved = _apply(
                node, [*arguments[:i], arguments[i] + _STEP * error, *arguments[i + 1 :]]
            )[0]
            change = np.where(moved == result, 0, np.abs(moved - result) / _STEP)
            total = change if total is None else total + change
    if rounds and not finite.all() and all(np.isfinite(a).all() for a in arguments):
        total = np.where(np.isposinf(result), np.inf, total)  # overflow
    return total
