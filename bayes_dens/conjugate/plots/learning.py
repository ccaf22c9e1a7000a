"""The posterior as data arrives."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from ..._data.arguments import whole_number
from ..._data.arrays import floats
from ..._data.groups import Rows
from ..._numerics.special import quiet
from ..._plotting import GREY, one_axes, text
from ...distributions.plots.curves import MAX_CURVES, bounds, draw_curve, frame, peak, scalars, span
from ...errors import ImproperError
from ..cells import Table
from ..fit import Fit


def prefixes(model: Any, data: Any, extras: dict[str, Any]) -> tuple[int, Any]:
    """The number of rows, and a function that fits the first so many."""
    if "by" in extras or "dim" in extras:
        raise TypeError("This takes the data of one group, so no by= or dim=.")
    fit, observations = model._fit_and_rows(data, None, None, extras)
    if fit.aligned.shape:
        raise ValueError("This takes one prior, not a batch of them.")
    table = Table.of(fit, observations)

    @quiet
    def first(count: int, other: Any = model) -> Fit:
        columns = {key: values[:count] for key, values in table.columns.items()}
        statistics = fit.aligned.model.reduce_rows(Rows(count), columns)
        return Fit(other, statistics, None, fit.names, fit.size)

    return len(table.cells), first


def plot_learning(model: Any, data: Any, sizes: Any = None, ax: Any = None, **extras: Any) -> Any:
    """The first unknown's posterior after each number of rows in ``sizes``."""
    total, first = prefixes(model, data, extras)
    if sizes is None:
        sizes = [n for n in (0, 1, 2, *(10**k for k in range(1, 10))) if n <= total / 2] + [total]
    sizes = sorted({whole_number(n, "Each size", 0, total) for n in floats(sizes, "sizes").flat})
    curves = {}
    for n in sizes[:MAX_CURVES]:
        try:
            name, curves[n] = next(scalars(model.unknowns[0], first(n).marginal()))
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
