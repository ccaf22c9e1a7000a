"""The posterior as data arrives."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps

from ..._data.arguments import whole_number
from ..._data.arrays import floats
from ..._data.groups import Rows
from ..._data.types import Data
from ..._numerics.special import quiet
from ..._plotting import GREY, one_axes, text
from ...distributions.plots.curves import MAX_CURVES, bounds, draw_curve, frame, peak, scalars, span
from ...errors import ImproperError
from ..family import reduce_rows
from ..fit import Fit, fit_with_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..model import ConjugateModel


class Prefixes:
    """Fits to the first so many rows of one group's data."""

    def __init__(self, model: ConjugateModel[Any], data: Data, extras: dict[str, Data]) -> None:
        if "by" in extras or "dim" in extras:
            raise TypeError("This takes the data of one group, so no by= or dim=.")
        self.whole, self._table = fit_with_rows(model, data, None, None, extras)
        if self.whole.aligned.shape:
            raise ValueError("This takes one prior, not a batch of them.")
        self.total = len(self._table.cells)

    @quiet
    def first(self, count: int) -> Fit[Any]:
        columns = self._table.take(slice(count)).columns
        statistics = reduce_rows(self.whole.aligned.family, Rows(count), columns)
        return replace(self.whole, digest=replace(self.whole.digest, statistics=statistics))


def plot_learning(
    model: ConjugateModel[Any],
    data: Data,
    sizes: Data = None,
    ax: Axes | None = None,
    **extras: Data,
) -> Axes:
    """The first unknown's posterior after each number of rows in ``sizes``."""
    prefixes = Prefixes(model, data, extras)
    total = prefixes.total
    if sizes is None:
        sizes = [n for n in (0, 1, 2, *(10**k for k in range(1, 10))) if n <= total / 2] + [total]
    sizes = sorted({whole_number(n, "Each size", 0, total) for n in floats(sizes, "sizes").flat})
    curves = {}
    for n in sizes[:MAX_CURVES]:
        try:
            name, curves[n] = next(scalars(model.unknowns[0], prefixes.first(n).marginal()))
        except ImproperError:
            if n == sizes[-1]:
                raise
    if not curves or len(sizes) > MAX_CURVES:
        raise ValueError(f"sizes must list 1 to {MAX_CURVES} numbers of observations.")
    ax, last = one_axes(ax), bounds(curves[sizes[-1]])
    ranges = [r for r in map(bounds, curves.values()) if np.ptp(span(r, last)) <= 40 * np.ptp(last)]
    within, heights = span(*ranges), [peak(scalar) for scalar in curves.values()]
    rescale = max(heights) > 30 * min(heights)  # or the early curves would lie on the axis
    colors = colormaps["viridis_r"](np.linspace(0.2, 1, len(curves)))
    for (n, scalar), color, height in zip(curves.items(), colors, heights, strict=True):
        look = {"color": color} if n else {"color": GREY, "linestyle": "--"}
        label = f"N = {n:,}" + " (prior)" * (n == 0)
        draw_curve(
            ax, scalar, within, n == sizes[-1], 1 / height if rescale else 1, label=label, **look
        )
    frame(
        ax,
        within,
        1 if rescale else max(heights),
        text(name),
        "density / its peak" if rescale else "density",
    )
    return ax
