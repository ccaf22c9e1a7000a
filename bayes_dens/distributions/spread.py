"""The mean and scatter of a sample that must have a density."""

import numpy as np

from .._data.labels import Names
from .._numerics.posdef import PosDef
from .._numerics.scatter import centred_root, column_noise
from .._numerics.special import quiet
from .._numerics.triangular import squares
from ..display import listing

#: Deviations are squared, which must not underflow.
_LEAST = 1e-150


@quiet
def scatter_of(
    rows: np.ndarray, names: Names | None, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the Cholesky factor of the scatter, and which columns are constant or collinear.

    ``precision`` is that of `Sample`.
    """
    origin, offset, root = centred_root(rows)
    mean, count, spread = origin + offset, len(rows), np.sqrt(squares(root))
    if faint := [j for j in np.flatnonzero(spread < _LEAST).tolist() if np.ptp(rows[:, j])]:
        raise ValueError(
            f"X varies by only {np.ptp(rows[:, faint[0]]):.3g} in column "
            f"{listing([names[faint[0]] if names else faint[0]])}, too little for its variance to "
            f"be a float. Rescale it to a spread above {_LEAST:g}."
        )
    noise = column_noise(count, mean, root)
    tied = PosDef(root).dependent(noise)
    if tied.any() or not precision.any():
        return mean, root, tied
    noise = column_noise(count, mean, root, precision=precision)
    if PosDef(root).dependent(noise).any():
        vectors, values, _ = np.linalg.svd(root / noise[:, None])
        # By chance every column has a part in the relation, but one below the noise.
        part = np.sqrt(squares(vectors * (values <= 1))) * spread / noise
        tied = part > min(1, part.max() / 2)
    return mean, root, tied
