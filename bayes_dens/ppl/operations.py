"""Run one operation of a PyTensor graph, and bound its rounding error.

The few operations that `apply_node` names run in NumPy, with all real arithmetic in float64, also
where PyTensor would let a small integer constant make it float32. Any other runs in PyTensor's own
Python code.

The bound is a first-order running error analysis (Higham 2002, section 3.3): inputs are exact,
each arithmetic operation adds one rounding of its result, and errors pass through an operation
as its finite differences say. An operation whose inner steps are hidden, such as a loop, is taken
to be backward stable: exact for arguments that are off by a rounding.
"""

import functools
import threading
from collections.abc import Callable, Container
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import TypeCastingOp, ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Variable
from pytensor.sparse.math import StructuredDot
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Argmax, Dot, Sum
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.utils import import_func_from_string
from scipy.sparse import issparse

from .._numerics import triangular
from .._numerics.special import EPS, TINY
from .._types import Array
from .rewriting import is_real

#: The finite-difference step, in units of an input's error bound over `EPS`. It is 256 roundings:
#: enough to show in the result, and so little that the operation is linear over it.
_STEP = 2.0**-44
#: NumPy's inner loop is several times slower over an axis as short as this than over a long one.
_SHORT = 8
_EXACT = (ps.Abs, ps.Cast, ps.Identity, ps.Maximum, ps.Minimum, ps.Neg, ps.Second, ps.Switch)
#: Operations that copy elements of their first argument; the others say where.
COPYING = (
    *(basic.Alloc, basic.ExtractDiag, basic.Split, extra_ops.Repeat, DimShuffle, Reshape),
    *(SpecifyShape, subtensor.Subtensor, subtensor.AdvancedSubtensor, ViewOp, ps.Identity),
)
#: Those that set or add to some elements of their first argument, from their second.
WRITING = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
_PLACING = (*COPYING, JoinDims, SplitDims, SortOp, ArgSortOp)
#: Operations that copy elements of any argument.
_GATHERING = (
    *(basic.Join, basic.MakeVector, basic.ScalarFromTensor, basic.TensorFromScalar),
    TypeCastingOp,
)
#: Other operations whose results have shapes that follow from those of their arguments.
_COMPUTING = (
    *(Argmax, Blockwise, CAReduce, Dot, Elemwise, RandomVariable, StructuredDot),
    *(extra_ops.CumOp, extra_ops.SearchsortedOp, Shape, Shape_i),
)
#: ``Blockwise.perform`` keeps the arguments of its loop on the node.
_LOOP_LOCK = threading.RLock()
_FUNCTIONS: WeakKeyDictionary[Apply, Callable[..., Array] | None] = WeakKeyDictionary()


def is_batchable(node: Apply, varying: Container[Variable]) -> bool:
    """Whether its results are known to have one shape, whatever the ``varying`` arguments hold.

    That is not so for a mask, for the end of a slice, or for an operation that is not listed here.
    """
    op = node.op
    if isinstance(op, subtensor.BaseSubtensor):
        indices = node.inputs[len(node.inputs) - op.n_index_vars :]
        return all(
            index not in varying or (i in op.idx_list and index.dtype != "bool")
            for i, index in enumerate(indices)
        )
    if isinstance(op, _PLACING):
        return not any(v in varying for v in node.inputs[1:])
    return isinstance(op, _GATHERING + _COMPUTING) or bool(getattr(op, "gufunc_signature", None))


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _switch(test: Array, yes: Array, no: Array) -> Array:
    """Most switches guard a parameter or a support, and take one branch throughout."""
    yes, no = np.asarray(yes, float), np.asarray(no, float)
    if 0 < (count := np.count_nonzero(test)) < np.size(test):
        return np.where(test, yes, no)
    return _spread(yes if count else no, test, yes, no)


def _spread(array: Array, *others: Array) -> Array:
    wanted = np.broadcast(array, *others).shape
    return array if array.shape == wanted else np.broadcast_to(array, wanted)


#: Where PyTensor names no NumPy function, or one that is slow or, for ``clip``, differs from it.
_REAL_FUNCTIONS: dict[type, Callable[..., Array]] = {
    ps.Cast: lambda x: x,
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Identity: lambda x: x,
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Pow: lambda x, power: _spread(x ** (power.item() if power.size == 1 else power), power),
    ps.Second: lambda like, x: _spread(x, like),
    ps.Softplus: _softplus,
    ps.Switch: _switch,
}


def _elementwise(node: Apply) -> Callable[..., Array] | None:
    """NumPy's function for a comparison, or for a real function of real arguments."""
    op, [output, *others] = node.op.scalar_op, node.outputs
    if others or any(v.dtype.startswith("complex") for v in node.inputs):
        return None
    if _narrows(node):
        return functools.partial(lambda dtype, x: np.asarray(x, dtype).astype(float), output.dtype)
    function = _REAL_FUNCTIONS.get(type(op))
    if function is None and (spec := getattr(op, "nfunc_spec", None)):
        function = import_func_from_string(spec[0])
        if isinstance(function, np.ufunc) and output.ndim > 2:
            function = functools.partial(_along_rows, function)
        if spec[1] != len(node.inputs):
            function = functools.partial(lambda f, *terms: functools.reduce(f, terms), function)
    if isinstance(op, ps.LogicalComparison | ps.FixedLogicalComparison | ps.AND | ps.OR):
        return function
    if isinstance(op, ps.Clip) and not is_real(output):  # as of labels, in their density
        return function
    if function is None or not is_real(output):
        return None
    if isinstance(op, ps.Switch):
        return function
    return lambda *arguments: function(*[np.asarray(a, float) for a in arguments])


def _along_rows(ufunc: np.ufunc, *arguments: Array) -> Array:
    """The same values, but a short last axis, as of a mixture's components, is first in memory."""
    *_, rows, columns = np.broadcast(*arguments).shape
    if not 1 < columns <= _SHORT < rows:
        return ufunc(*arguments)
    last = arguments[0].ndim - 1
    turned = ufunc(*(a.transpose(last, *range(last)) for a in arguments), order="C")
    return turned.transpose(*range(1, last + 1), 0)


def _narrows(node: Apply) -> bool:
    """Whether it is a cast of float64 to fewer digits."""
    cast = isinstance(getattr(node.op, "scalar_op", None), ps.Cast) and is_real(node.outputs[0])
    return cast and node.inputs[0].dtype == "float64" != node.outputs[0].dtype


def apply_node(node: Apply, arguments: list[Array]) -> list[Array]:
    """The outputs of one node, from the values of its inputs."""
    op = node.op
    if isinstance(op, Elemwise):
        if node not in _FUNCTIONS:
            _FUNCTIONS[node] = _elementwise(node)
        function = _FUNCTIONS[node]
        return [function(*arguments)] if function else _perform(node, arguments)
    if isinstance(op, basic.Alloc):
        return [np.broadcast_to(arguments[0], tuple(map(int, arguments[1:])))]
    if isinstance(op, Sum) and is_real(node.outputs[0]):
        return [np.sum(arguments[0], axis=op.axis, dtype=float)]
    if isinstance(op, IfElse):
        return arguments[1 if arguments[0] else 1 + op.n_outs :][: op.n_outs]
    if not isinstance(op, Blockwise):
        return _perform(node, arguments)
    # PyTensor would loop over these stacks in Python, and for some first wait for a C compiler.
    core = op.core_op
    if getattr(core, "takes_batches", False):
        results: list[list[Array]] = [[np.empty(0)]]
        core.perform(node, arguments, results)
        return results[0]
    if isinstance(core, Dot) and is_real(node.outputs[0]):
        return [np.matmul(*arguments, dtype=float)]
    if isinstance(core, basic.Join | basic.AllocEmpty):
        ndim = op.batch_ndim(node)
        batch = np.broadcast_shapes(*(a.shape[:ndim] for a in arguments))
        dtype = float if is_real(node.outputs[0]) else node.outputs[0].dtype
        if isinstance(core, basic.AllocEmpty):
            return [np.zeros((*batch, *(length.flat[0] for length in arguments)), dtype)]
        parts = [np.broadcast_to(a, batch + a.shape[ndim:]) for a in arguments]
        return [np.concatenate(parts, ndim + core.axis, dtype=dtype)]
    if isinstance(core, WRITING) and op.batch_ndim(node) == 1:
        is_shared = all(len(index) == 1 for index in arguments[2:])
        if is_shared and not getattr(core, "ignore_duplicates", False):
            return [_written(core.idx_list, not core.set_instead_of_inc, *arguments)]
    if isinstance(core, Cholesky) and core.lower:
        return [triangular.cholesky(np.asarray(arguments[0], dtype=float))]
    if isinstance(core, SolveTriangular) and core.lower and not core.unit_diagonal:
        factor, b = arguments
        if core.b_ndim == 1:
            return [triangular.solve(factor, b[..., None])[..., 0]]
        return [triangular.solve(factor, b)]
    with _LOOP_LOCK:
        try:
            return _perform(node, arguments)
        except np.linalg.LinAlgError:  # one singular matrix must not spoil the other points
            return _without_singular(node, arguments)


def _written(places: Any, is_add: bool, arrays: Array, values: Array, *indices: Array) -> Array:
    """A stack of arrays, with a stack of values set or added at the same indices in each."""
    [count] = np.broadcast_shapes(arrays.shape[:1], values.shape[:1])
    dtype = float if arrays.dtype.kind == "f" else arrays.dtype
    result = np.empty((*arrays.shape[1:], count), dtype)
    result[...] = np.moveaxis(arrays, 0, -1)
    where = subtensor.unflatten_index_variables([index[0] for index in indices], places)
    if is_add:
        np.add.at(result, where, np.moveaxis(values, 0, -1))
    else:
        result[where] = np.moveaxis(values, 0, -1)
    return np.moveaxis(result, -1, 0)


def _perform(node: Apply, arguments: list[Array]) -> list[Array]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(
        node, [np.asarray(a) if isinstance(a, np.generic) else a for a in arguments], storage
    )
    return [result for [result] in storage]


def _without_singular(node: Apply, arguments: list[Array]) -> list[Array]:
    """A batched matrix operation, with NaN wherever its first argument is singular."""
    matrices = np.nan_to_num(arguments[0], posinf=0, neginf=0)
    sound = np.isfinite(np.linalg.slogdet(matrices)[1]) & (matrices == arguments[0]).all((-2, -1))
    patched = np.where(sound[..., None, None], matrices, np.eye(matrices.shape[-1]))
    mask = np.where(sound, 0, np.nan)
    results = _perform(node, [patched, *arguments[1:]])
    return [v + mask.reshape(mask.shape + (1,) * (v.ndim - mask.ndim)) for v in results]


def _is_inexact(value: object) -> bool:
    return not issparse(value) and getattr(value, "dtype", np.dtype(int)).kind in "fc"


def rounding_error(
    node: Apply, arguments: list[Array], errors: list[Array | None], result: Array, index: int
) -> Array | None:
    """The error bound over `EPS` of output ``index``, from the arguments'; None if it is exact."""
    if not _is_inexact(result):
        return None
    op = node.op
    core = getattr(op, "core_op", op)
    incoming = [0 if error is None else error for error in errors]
    if isinstance(op, Sum):
        terms = np.where(np.isinf(arguments[0]), 0, np.abs(arguments[0]))
        return np.sum(terms + incoming[0], axis=op.axis, dtype=float)
    if isinstance(core, Dot):
        left, right = map(np.abs, arguments)
        from_left = apply_node(node, [left + incoming[0], right])[0]
        return np.abs(from_left + apply_node(node, [left, right + incoming[1]])[0])
    if isinstance(core, Cholesky) and core.lower:
        # Its rounding acts as an error in the matrix, which near singularity magnifies.
        size = np.abs(result)
        inverse = np.abs(triangular.invert(result))
        return size @ np.tril(inverse @ (size @ size.mT + incoming[0]) @ inverse.mT)
    if _narrows(node):
        return incoming[0] + np.abs(result) * (np.finfo(node.outputs[0].dtype).eps / EPS)
    copies = isinstance(core, (*_PLACING, *_GATHERING, subtensor.BaseSubtensor, IfElse))
    rounds = not (copies or (isinstance(op, Elemwise) and isinstance(op.scalar_op, _EXACT)))
    if rounds and not isinstance(core, Elemwise | CAReduce) and not is_batchable(node, ()):
        errors = [
            np.abs(a) + e if _is_inexact(a) else None
            for a, e in zip(arguments, incoming, strict=True)
        ]
    finite = np.isfinite(result)
    all_finite = finite.all()
    total = None
    if rounds:
        total = np.abs(result if all_finite else np.where(finite, result, 0)) + TINY / EPS
    adds = all_finite and isinstance(getattr(op, "scalar_op", None), ps.Add | ps.Sub)
    for i, error in enumerate(errors):
        if error is None:
            continue
        change = error
        if not adds:
            nudged = [*arguments[:i], arguments[i] + _STEP * error, *arguments[i + 1 :]]
            moved = apply_node(node, nudged)[index]
            if np.shape(moved) != np.shape(result):  # as for the distinct values of an array
                return np.full(np.shape(result), np.inf)
            change = np.abs(moved - result) * (1 / _STEP)
            change = change if all_finite else np.where(moved == result, 0, change)
        total = change if total is None else total + change
    if rounds and not all_finite and total is not None:
        overflows = all(np.isfinite(a).all() for a in arguments if _is_inexact(a))
        total = np.where(overflows & (result == np.inf), np.inf, total)
    return total
