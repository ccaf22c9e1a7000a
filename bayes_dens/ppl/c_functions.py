"""C functions from Python source that is written at run time, cached on disk beside PyTensor's."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numba
import pytensor
from pytensor.link.numba.cache import compile_numba_function_src


def c_function(
    source: str, signature: str, scope: Mapping[str, object], key: str | None, **options: Any
) -> Any:
    """Compile the function ``wrapper`` of ``source``, with Numba's ``options``.

    ``key`` stands for the functions in ``scope``, which it calls. Without one, nothing is cached.
    """
    key = key and hashlib.sha256((source + key).encode()).hexdigest()
    names = {"__name__": __name__, **scope}
    wrapper = compile_numba_function_src(source, "wrapper", names, cache_key=key)
    cache = bool(key) and pytensor.config.numba__cache
    return numba.cfunc(signature, cache=cache, **options)(wrapper)
