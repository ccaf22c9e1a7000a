"""Selecting cells of a labelled batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..display import listing
from .arguments import one_label
from .labels import Labels, axes_of, index_of, labels_from


def _pick(cells: Any, dim: Any, value: Any) -> Any:
    """Select a slice of labels, a list of them, or one. Booleans are labels, not a mask."""
    if isinstance(value, list | range) or getattr(value, "shape", ())[:1] != ():
        wanted = index_of([one_label(item, str(dim)) for item in value])
        places = cells.get_index(dim).get_indexer_for(wanted)
        if (places < 0).any():
            raise KeyError(value)
        return cells.isel({dim: places})
    return cells.sel({dim: value if isinstance(value, slice) else one_label(value, str(dim))})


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
            cells = _pick(cells, dim, wanted)
        except (KeyError, TypeError, ValueError):
            have = listing(labels.coords[dim])
            raise ValueError(f"{dim!r} has no label {wanted!r}; it has {have}.") from None
    where, axes = np.unravel_index(cells.to_numpy(), labels.shape), axes_of(cells)
    return (lambda values: values[where]), labels_from(axes) if axes else None
