"""Selecting cells of a labelled batch."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from .._numerics.types import Array
from ..display import listing
from .arguments import one_label
from .axes import Axis, Order, index_of
from .labels import Labels
from .types import Data


def select(labels: Labels | None, indexers: Mapping[Hashable, Data]) -> tuple[Array, Labels | None]:
    """The flat positions of the chosen cells, laid out as their labels are, and those labels."""
    if labels is None or any(dim not in labels.dims for dim in indexers):
        have = f"the dimensions are {labels}" if labels else "there are no labelled groups"
        raise ValueError(f"Cannot select along {listing(indexers)}: {have}.")
    cells = np.arange(math.prod(labels.shape)).reshape(labels.shape)
    kept: list[Axis] = []
    for axis in labels.axes:
        if axis.dim not in indexers:
            kept.append(axis)
            continue
        wanted = indexers[axis.dim]
        try:
            places = _places(axis, wanted)
        except (KeyError, TypeError, ValueError):
            have = listing(axis.labels)
            raise ValueError(f"{axis.dim!r} has no label {wanted!r}; it has {have}.") from None
        cells = cells.take(places, axis=len(kept))
        if places.ndim:
            in_our_order = isinstance(wanted, slice) and axis.is_ours
            order = Order.FOUND if in_our_order else Order.GIVEN
            stood = axis.first_places()[places]
            kept.append(Axis(axis.dim, axis.index[places], order, axis.declared, places=stood))
    return cells, Labels.of(kept) if kept else None


def _places(axis: Axis, wanted: Data) -> Array:
    """The positions of a slice of labels, a list of them, or one. Booleans are labels."""
    if isinstance(wanted, list | range) or getattr(wanted, "shape", ())[:1] != ():
        places = axis.index.get_indexer_for(index_of([one_label(each, "") for each in wanted]))
        if (places < 0).any():
            raise KeyError(wanted)
        return places
    wanted = wanted if isinstance(wanted, slice) else one_label(wanted, "")
    return Labels.of([axis]).wrap(np.arange(len(axis))).sel({axis.dim: wanted}).to_numpy()
