"""The step to which each column was rounded."""

import numpy as np

from .._data.arrays import NON_NEGATIVE, floats
from .._data.axes import Axis, Names
from .._data.containers import open_container
from .._data.types import Data
from .._numerics.types import Array
from ..display import listing

#: A gap this much smaller than the larger gaps is floating-point error, and no gap at all.
_NOISE = 1e-9


def find_step(column: Array, repeated: bool) -> float:
    """The lowest decile of the gaps between distinct values, or 0 if no value occurs twice.

    On a grid that is its step, whatever a few stray values do. ``repeated`` says that the weights
    make some value occur twice.
    """
    gaps = np.diff(np.sort(column[~np.isnan(column)]))
    positive = np.sort(gaps[gaps > 0])
    if not len(positive):
        return 0.0
    real = positive[positive > _NOISE * positive[9 * (len(positive) - 1) // 10]]
    if len(real) == len(gaps) and not repeated:
        return 0.0
    return float(real[(len(real) - 1) // 10])


def read_resolution(resolution: Data, d: int, names: Names | None) -> Array:
    """A ``resolution=`` argument as a step for each column, with NaN where it says nothing."""
    steps = np.full(d, np.nan)
    if resolution is None:
        return steps
    container = open_container(resolution, "resolution")
    given = floats(container, "resolution")
    NON_NEGATIVE.require(given, "resolution")
    if given.ndim == 1 and container.axes and container.axes[0].is_labelled:
        columns = Axis.of_names(names, d)
        places = columns.find(container.axes[0])
        if (places < 0).any():
            raise ValueError(
                f"resolution names {listing(container.axes[0].index[places < 0])}, but the "
                f"columns of X are {listing(columns.labels)}."
            )
        steps[places] = given
    elif given.shape in [(), (d,)]:
        steps[:] = given
    else:
        raise ValueError(
            f"resolution must be one step, one for each of the {d} columns of X, or a dict by "
            f"column, but has shape {given.shape}."
        )
    return steps
