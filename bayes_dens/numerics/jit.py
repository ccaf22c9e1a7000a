"""The one way in which kernels are compiled and spread over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numba

# Starting a thread costs about as much as this many nanoseconds of work.
_WORTH_A_THREAD = 200_000
# Ctrl-C is noticed between pieces, so a piece lasts no longer than about this many nanoseconds.
_LONGEST_PIECE = 50_000_000


def jit(function: Any = None, *, reorder: bool = False, inline: bool = False) -> Any:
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
    kernel = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath={"contract", "reassoc", "nsz"} if reorder else {"contract"},
        forceinline=inline,
        no_cfunc_wrapper=True,
    )
    # Numba tries the install directory, then the user's cache, and raises if both are read-only.
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


def cores() -> int:
    """The CPUs that this process may use, or ``NUMBA_NUM_THREADS`` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_threads[T](work: Callable[[int, int], T], n: int, cost: float) -> list[T]:
    """Call ``work(start, stop)`` on consecutive pieces of ``range(n)``, and list the results.

    ``cost`` is a rough count of nanoseconds an item. Small jobs run in the calling thread. The
    pieces depend only on ``n`` and ``cost``, so sums over them are the same on any number of cores.

    Examples
    --------
    >>> sum(in_threads(lambda start, stop: sum(range(start, stop)), 1000, cost=1e4))
    499500
    """
    total = n * cost
    pieces = int(min(n, max(min(total / _WORTH_A_THREAD, 16), total / _LONGEST_PIECE)))
    if pieces < 2:
        return [work(0, n)]
    edges = [n * i // pieces for i in range(pieces + 1)]
    # A pool of its own for each call survives forks and nested use.
    with ThreadPoolExecutor(min(cores(), pieces)) as pool:
        return list(pool.map(work, edges, edges[1:]))
