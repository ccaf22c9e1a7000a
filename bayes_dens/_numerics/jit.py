"""The one way in which kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def jit(
    function: Callable[..., Any] | None = None, *, reorder: bool = False, inline: bool = False
) -> Any:
    """Compile with Numba on first call: cached on disk, free of the GIL, NumPy's division rules.

    Numba keys its cache on the function's own file. After editing a kernel that one in another
    file calls, delete the ``*.nbi`` files in ``__pycache__``.

    Parameters
    ----------
    reorder
        Let the compiler regroup arithmetic, which a sum needs in order to be vectorised.
        Infinities and NaN keep their meaning.
    inline
        Always inline into compiled callers, so that their loops can be vectorised.
    """
    if function is None:
        return partial(jit, reorder=reorder, inline=inline)
    compiler = partial(
        numba.njit,
        nogil=True,
        error_model="numpy",
        fastmath={"contract", "reassoc", "nsz"} if reorder else {"contract"},
        forceinline=inline,
        no_cfunc_wrapper=True,
    )
    try:
        return compiler(function, cache=True)
    except RuntimeError:  # neither the install directory nor the user's cache can be written
        return compiler(function)
