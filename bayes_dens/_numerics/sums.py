"""Sums over long vectors."""

import numpy as np

from .types import Array

#: BLAS keeps a product this short in one thread, so the result is the same on any number of cores.
_BLOCK = 4096
_ONES = np.ones(_BLOCK)


def dot(a: Array, b: Array | None = None) -> Array:
    """``Σ a b`` for two vectors, or ``Σ a``, several times faster than ``einsum`` or ``sum``.

    >>> dot(np.arange(10_000.0)), dot(np.arange(3.0), np.arange(3.0))
    (np.float64(49995000.0), np.float64(5.0))
    """
    whole = len(a) - len(a) % _BLOCK
    rest = a[whole:] @ (_ONES[: len(a) - whole] if b is None else b[whole:])
    if not whole:
        return rest
    other = _ONES if b is None else b[:whole].reshape(-1, _BLOCK)
    return np.vecdot(a[:whole].reshape(-1, _BLOCK), other).sum() + rest
