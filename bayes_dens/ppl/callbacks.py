"""The two C functions through which nutpie calls any compiled model.

nutpie's own wrappers are specific to one model and cannot be cached, which costs seconds in every
process. These serve all models, so they are compiled once and kept on disk. They reach the model's
function, and its data, through the addresses in a table that nutpie hands back on each call.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numba import carray, cfunc, types
from numba.core import cgutils
from numba.extending import intrinsic
from nutpie.compile_pymc import address_as_void_pointer

from .._numerics.jit import jit

_VECTOR, _POINTER = types.float64[::1], types.CPointer(types.float64)
#: A model's function takes a point, its real data and its integer data, and returns one vector:
#: the log density, then its gradient.
SIGNATURE = (_VECTOR, _VECTOR, types.int64[::1])
_RESULT = types.UniTuple(types.float64[:], 1)


def address_table(function: Any, *arrays: np.ndarray) -> np.ndarray:
    """The table for a Numba dispatcher and its ``reals, integers, centre, scale``.

    The caller keeps all of them alive for as long as the table is in use.
    """
    [compiled] = function.overloads.values()
    entry = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return np.array([entry, *(n for array in arrays for n in (array.ctypes.data, array.size))])


@intrinsic
def _call(typing_context: Any, address: Any, point: Any, reals: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(_RESULT, SIGNATURE).as_pointer()
        function = builder.inttoptr(arguments[0], kind)
        status, result = convention.call_function(
            builder, function, _RESULT, SIGNATURE, arguments[1:]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return _RESULT(address, *SIGNATURE), generate


@jit
def _reals(table: np.ndarray, slot: int) -> np.ndarray:
    return carray(address_as_void_pointer(table[slot]), table[slot + 1], np.float64)


@jit
def _place(table: np.ndarray, z: np.ndarray, point: np.ndarray) -> None:
    """``point = centre + scale z``, for a scale that is a vector or a lower-triangular matrix."""
    centre, scale, size = _reals(table, 5), _reals(table, 7), len(z)
    for i in range(size):
        if len(scale) == size:
            step = scale[i] * z[i]
        else:
            step = 0.0
            for j in range(i + 1):
                step += scale[i * size + j] * z[j]
        point[i] = centre[i] + step


@jit
def _evaluate(table: np.ndarray, z: np.ndarray, gradient: np.ndarray) -> float:
    size, scale, point = len(z), _reals(table, 7), np.empty(len(z))
    _place(table, z, point)
    integers = carray(address_as_void_pointer(table[3]), table[4], np.int64)
    (result,) = _call(table[0], point, _reals(table, 1), integers)
    check = 0.0
    for j in range(size):
        if len(scale) == size:
            gradient[j] = scale[j] * result[1 + j]
        else:
            gradient[j] = 0.0
            for i in range(j, size):
                gradient[j] += scale[i * size + j] * result[1 + i]
        check += gradient[j] - gradient[j]
        if gradient[j] == 0:  # nutpie cannot start on a zero; any force leaves NUTS exact
            gradient[j] = 0.01
    return result[0] + check  # NaN unless the gradient is finite


def _log_density(size: int, z: Any, gradient: Any, value: Any, table: Any) -> int:
    """A positive status makes nutpie treat the step as a divergence."""
    try:
        value[0] = _evaluate(carray(table, 9, np.int64), carray(z, size), carray(gradient, size))
    except Exception:
        return 1
    return 0 if np.isfinite(value[0]) else 4


def _expand(size: int, _: int, z: Any, point: Any, table: Any) -> int:
    _place(carray(table, 9, np.int64), carray(z, size), carray(point, size))
    return 0


def _compiled(function: Any, *arguments: Any) -> Any:
    signature = types.int64(types.uint64, *arguments, _POINTER, _POINTER, types.voidptr)
    with suppress(RuntimeError):  # as in `jit`: there may be nowhere to keep it
        return cfunc(signature, cache=True)(function)
    return cfunc(signature)(function)


LOG_DENSITY = _compiled(_log_density, _POINTER)
EXPAND = _compiled(_expand, types.uint64)
