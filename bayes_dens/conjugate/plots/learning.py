"""The posterior as data arrives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

from ..._data.arguments import whole_number
from ..._data.arrays import floats
from ..._data.types import Data
from ..._plotting import GREY, one_axes, text
from ...distributions.plots.curves import MAX_CURVES, bounds, draw_curve, frame, peak, scalars, span
from ...errors import ImproperError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..prefixes import Prefixes


def plot_learning(prefixes: Prefixes, sizes: Data, ax: Axes | None) -> Axes:
    """The first unknown's posterior after each number of rows in ``sizes``."""
    model = prefixes.whole.model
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
