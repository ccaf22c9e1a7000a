"""What all plots share: colours, axes, and users' text kept as text."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from ._types import Array

#: Keyword arguments of a Matplotlib artist.
type Style = dict[str, Any]
#: A monotone function to the scale that is shown.
type Transform = Callable[[Array], Array]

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


def one_axes(ax: object = None, height: float = 3.8, width: float = 6.4, **subplot: object) -> Axes:
    """``ax``, or the axes of a new figure that has this size in inches."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained", subplot_kw=subplot)[1]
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


class _RatioLocator(LogLocator):
    """Ticks of a log axis: round numbers, 1-2-5 steps or powers of ten, as its range grows."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        if vmax < 5 * vmin:
            return MaxNLocator(5, steps=[1, 2, 5]).tick_values(vmin, vmax)
        subs = (1, 2, 5) if vmax < 300 * vmin else (1,)
        return LogLocator(subs=subs, numticks=6).tick_values(vmin, vmax)


def effect_axis(ax: Axes, name: str, transform: Transform | None) -> Callable[[ArrayLike], Array]:
    """Label the x axis, and return the function that takes values to it.

    An exponential ``transform`` gets a log axis, on which a ratio and its inverse look alike.
    """
    if transform is not None and not callable(transform):
        raise TypeError(f"transform must be a function, such as np.exp, not {transform!r:.80}.")

    def show(values: ArrayLike) -> Array:
        values = np.asarray(values, dtype=float)
        return values if transform is None else np.array(transform(values), dtype=float)

    function = getattr(transform, "__name__", "").replace("<lambda>", "") or "transformed "
    ax.set_xlabel(text(name if transform is None else f"{function}({name})"))
    steps = np.diff(np.log(show([0.5, 1, 1.5])))
    if transform is not None and np.isclose(*steps) and steps[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(_RatioLocator())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    return show
