"""What all plots share: colours, axes, and users' text kept as text."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend

#: Keyword arguments of a Matplotlib artist.
type Style = dict[str, Any]

#: Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442")
GREY = "#707070"
DASHES = ("-", "--", "-.", ":")


def nth_style(index: int) -> Style:
    """Colour and dashes of the ``index``-th curve."""
    lap, place = divmod(index, len(COLORS))
    return {"color": COLORS[place], "linestyle": DASHES[lap % len(DASHES)]}


def text(label: object) -> str:
    """A user's label, safe from being read as mathematics or dropped from a legend."""
    escaped = str(label).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def legend_below(ax: Axes) -> Legend:
    """A legend in one row under the axis label, where it leaves room for a title."""
    place: Style = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5}
    return ax.legend(frameon=False, fontsize="small", ncols=3, **place)


def one_axes(ax: object = None, height: float = 3.8, **subplot: object) -> Axes:
    """``ax``, or the axes of a new figure that is ``height`` inches tall."""
    if ax is None:
        ax = plt.subplots(figsize=(6.4, height), layout="constrained", subplot_kw=subplot)[1]
        if not subplot:
            ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def panels(ax: object, count: int) -> list[Axes]:
    """``count`` axes: those given, or a new grid."""
    if ax is None and count > 1:
        columns = 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        figure = plt.figure(figsize=(3.6 * columns + 0.6, 2.7 * rows + 0.4), layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
        for each in axes:
            each.spines[["top", "right"]].set_visible(False)
        return axes
    ax = list(ax.flat) if isinstance(ax, np.ndarray) else ax
    given = ax if isinstance(ax, list | tuple) else [ax]
    if len(given) < count:
        raise ValueError(
            f"This plot has {count} panels, so ax must hold {count} axes, not {len(given)}."
        )
    return [one_axes(each) for each in given[:count]]
