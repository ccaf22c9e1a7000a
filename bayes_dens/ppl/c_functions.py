"""Functions that are compiled as plainly as C, which is quicker than Numba's default."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numba
import pytensor
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.link.numba.cache import compile_numba_function_src


def c_function(
    source: str, signature: str, scope: Mapping[str, object], key: str | None, **options: Any
) -> Any:
    """Compile the function ``wrapper`` of ``source``, with Numba's ``options``.

    It is cached on disk, beside PyTensor's functions. ``key`` stands for the functions in
    ``scope``, which it calls. Without one, nothing is cached.
    """
    key = key and hashlib.sha256((source + key).encode()).hexdigest()
    names = {"__name__": __name__, **scope}
    wrapper = compile_numba_function_src(source, "wrapper", names, cache_key=key)
    cache = bool(key) and pytensor.config.numba__cache
    return numba.cfunc(signature, cache=cache, **options)(wrapper)


def borrowing(kernel: Any) -> Any:
    """A `jit` kernel that neither allocates nor returns arrays, and so counts no references."""
    getattr(kernel, "targetoptions", {})["_nrt"] = False  # it has none if Numba is switched off
    return kernel


def inner(kernel: Any) -> Any:
    """A `borrowing` kernel that only kernels may call: it gets no wrapper for Python."""
    getattr(kernel, "targetoptions", {})["no_cpython_wrapper"] = True
    return borrowing(kernel)


@intrinsic
def reference(context: Any, value: Any) -> Any:
    """In a kernel, a pointer ``p`` with ``p[0] == value``, which lasts until the kernel returns.

    A tuple of arrays is otherwise passed as seven or more arguments for each.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return numba.types.CPointer(value)(value), generate
