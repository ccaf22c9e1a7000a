"""Selecting cells of a labelled batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..display import listing
from .arguments import one_label
from .labels import Labels, axes_of, labels_from


def _wanted(value: Any, name: str) -> Any:
    """A slice of labels, a list of them, or one."""
    if isinstance(value, slice):
        return value
    several = isinstance(value, list | range) or getattr(value, "shape", ())[:1] != ()
    return [one_label(item, name) for item in value] if several else one_label(value, name)


def select(
    labels: Labels | None, indexers: dict[Any, Any]
) -> tuple[Callable[[np.ndarray], np.ndarray], Labels | None]:
    """A function that picks the cells from an array of the batch's shape, and their labels."""
    if labels is None or any(dim not in labels.dims for dim in indexers):
        have = f"the dimensions are {labels}" if labels else "there are no labelled groups"
        raise ValueError(f"Cannot select along {listing(indexers)}: {have}.")
    cells = labels.wrap(np.arange(math.prod(labels.shape)).reshape(labels.shape))
    for dim, wanted in indexers.items():
        try:
            cells = cells.sel({dim: _wanted(wanted, str(dim))})
        except (KeyError, TypeError, ValueError):
            have = listing(labels.coords[dim])
            raise ValueError(f"{dim!r} has no label {wanted!r}; it has {have}.") from None
    where, axes = np.unravel_index(cells.to_numpy(), labels.shape), axes_of(cells)
    return (lambda values: values[where]), labels_from(axes) if axes else None
