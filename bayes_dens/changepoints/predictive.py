"""The predictive of a series' next row: a mixture over regimes (Adams and MacKay 2007)."""

from collections.abc import Mapping

import numpy as np

from .._data.labels import Labelled, align
from .._numerics.special import quiet
from .._types import Array, Data
from ..conjugate.binding import Aligned, at_cells
from ..conjugate.conditional import predictive_mixture
from ..conjugate.digest import taken
from ..conjugate.estimates import read_futures
from ..conjugate.zero_inflated import ZeroInflated
from ..distributions.base import Distribution
from ..distributions.scalar.univariate import Univariate
from ..statistics import Statistics
from .forward import (
    Forward,
)
from .runs import joined


@quiet  # the families' formulas mask their own edge cases
def next_row(aligned: Aligned, passes: Mapping[int, Forward], future: Data) -> Distribution:
    """See `Changepoints.predictive`. ``passes`` has each group with rows, by its cell."""
    parts = read_futures(aligned, future)
    arrays, labels, _ = align({"the groups": Labelled(aligned.source, aligned.labels)} | parts)
    cells = arrays["the groups"]
    labels = labels if labels and labels.dims else None

    # The regimes lie along a last axis of the batch.
    weights, statistics = _regimes(passes, cells)
    family = at_cells(aligned.family, aligned.shape, cells[..., None])
    arguments = {key: np.expand_dims(arrays[key], -1 - parts[key].event_ndim) for key in parts}
    each = family.predict(family.update(statistics).plain, **arguments)
    on_line = isinstance(each, Univariate) and not each.is_circular
    if isinstance(each, ZeroInflated) or not (on_line or family.data.kind == "category"):
        raise ValueError(
            f"The next row is a mixture of {type(each).__name__} distributions, and those of "
            "normal vectors, angles and hurdles cannot be mixed. For the predictive within each "
            "regime of the most probable segmentation, use .regimes.predictive()."
        )
    mixture = predictive_mixture(weights, each)
    return mixture.from_arrays(labels, family.names, **mixture.arrays)


def _regimes(passes: Mapping[int, Forward], cells: Array) -> tuple[Array, Statistics]:
    """`Forward.next_regime` at each of ``cells``, padded with new regimes of probability 0."""
    found = {cell: forward.next_regime() for cell, forward in passes.items()}
    only_new = np.ones(1), taken(next(iter(found.values()))[1], [-1])
    groups = [found.get(cell, only_new) for cell in range(cells.size)]
    width = max(len(weights) for weights, _ in groups)
    weights = np.array([np.pad(w, (0, width - len(w))) for w, _ in groups])
    statistics = joined(*(taken(s, np.minimum([range(width)], len(w) - 1)) for w, s in groups))
    return weights[cells], taken(statistics, cells)
