"""The mean of a table's rows, and the Cholesky factor of their scatter about it."""

import numpy as np

from .posdef import PosDef
from .special import quiet
from .triangular import BLOCK, beside, cholesky, diagonal, invert, squares, triangulate

#: Sums of products lose as many digits as the largest variance inflation factor has.
_INFLATION = 1e3


@quiet
def centred_root(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the ``(N, D)`` rows, and ``L`` with ``L Lᵀ = Σ (row - mean)(row - mean)ᵀ``.

    As accurate as a QR decomposition of the centred rows. Many rows are first tried by sums of
    products, which are several times as fast and as good if no columns are nearly collinear.
    """
    count, size = rows.shape
    if count == 0:
        return np.zeros(size), np.zeros((size, size))
    step = min(max(BLOCK // size, 16 * size), count)
    # The mean is taken about a row, so that it is exact for a constant column.
    some = rows[:: max(count // 256, 1)]
    origin = rows[0] + (some - rows[0]).sum(axis=0) / len(some)
    starts = range(0, count, step)
    if count > 256:
        origins = np.empty_like(rows[:step], dtype=float)
        origins[...] = origin
        ones, total, products = np.ones(step), np.zeros(size), np.zeros((size, size))
        for start in starts:
            block = rows[start : start + step] - origins[: count - start]
            total += ones[: len(block)] @ block
            products += block.T @ block
        root = cholesky(products - np.outer(total, total / count))
        if well_conditioned(root, diagonal(products)):
            return origin + total / count, root
    # A leading column of ones takes up what is left of the mean.
    root = np.zeros((size + 1, 0))
    for start in starts:
        block = beside(np.ones((1, 1)), rows[start : start + step] - origin)
        root = triangulate(beside(root, block.T) if start else block.T)
    return origin + root[1:, 0] / root[0, 0], root[1:, 1:]


def well_conditioned(root: np.ndarray, sums_of_squares: np.ndarray) -> np.ndarray:
    """Whether a factor of sums of products with this diagonal has kept its digits."""
    return (squares(invert(root).mT) * sums_of_squares < _INFLATION).all(axis=-1)


def collinear(
    count: np.ndarray | int, mean: np.ndarray, root: np.ndarray, tol: float
) -> np.ndarray:
    """Which columns are constant or collinear, to ``tol`` of their spread or their own rounding."""
    size = np.sqrt(count)[..., None] * np.abs(mean)
    return PosDef(root).dependent(tol * np.sqrt(squares(root)) + np.spacing(size))
