"""Density estimates over their data, in one or two dimensions."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from .._data.arguments import CI_PROB
from .._data.points import Points
from .._plotting import COLORS, Style, nth_style, one_axes, panels, text
from .._types import Array, Data, Values
from ..distributions.plots.curves import add_legend
from .binning import locate
from .irregular import bulk_range

#: The most data points that are drawn; more would only darken the rug.
_MOST_POINTS = 2000
_BEYOND = "points beyond the view"


class Density(Protocol):
    """Any fitted density."""

    def logpdf(self, X: Data, /) -> Values: ...
    def pdf(self, X: Data, /) -> Values: ...


@runtime_checkable
class Binned(Protocol):
    """A density that is drawn as steps."""

    grid: tuple[Array, ...]
    heights: Array

    def band(self, X: Array) -> tuple[Array, Array]: ...


def plot_estimate(fit: Density, data: Points, title: str, ax: Axes | None) -> Axes:
    """See `DensityEstimate.plot`."""
    is_flat = _is_flat(data)
    ax = one_axes(ax)
    if not is_flat:
        _map(ax, fit, data, _grid(data, [fit], 120), None)
        return ax
    _curves(ax, data, {title: fit})
    if isinstance(fit, Binned):
        [edges] = fit.grid
        lower, upper = fit.band((edges[:-1] + edges[1:]) / 2)
        look: Style = {"color": ax.lines[-1].get_color(), "label": f"{CI_PROB:.0%} credible band"}
        ax.stairs(upper, edges, baseline=lower, fill=True, alpha=0.2, **look)
    return _finish(ax, data)


def plot_comparison(
    labelled: dict[str, Density], data: Points, ax: Data, backdrop: Callable[[Points], Data]
) -> Axes | list[Axes]:
    """See `DensityComparison.plot`. ``backdrop`` bins the data if no estimate is a histogram."""
    fits = list(labelled.values())
    if _is_flat(data):
        ax = one_axes(ax)
        _curves(ax, data, labelled)
        if not any(isinstance(fit, Binned) for fit in fits):
            bars = backdrop(data)
            ax.stairs(bars.heights, *bars.grid, fill=True, color="0.9")
        return _finish(ax, data, title="log score against the best")
    axes = panels(ax, len(fits))
    grid = _grid(data, fits, 80)
    top = max(np.quantile(fit.pdf(data.values[:_MOST_POINTS]), 0.99) for fit in fits)
    for each, (label, fit) in zip(axes, labelled.items(), strict=True):
        _map(each, fit, data, grid, top)
        each.set_title(text(label), fontsize="medium")
    return axes


def _is_flat(data: Points) -> bool:
    if (size := data.values.shape[1]) > 2:
        raise ValueError(f"A density plot shows one or two columns, not {size}. Fit just those.")
    return size == 1


def _grid(data: Points, fits: Sequence[Density], count: int) -> list[Array]:
    """Along each axis: even points over the view, and more where the data is."""
    found = []
    for j, column in enumerate(data.values.T):
        low, high = _view(column, j, fits)
        close = np.quantile(column[:: len(column) // 10_000 + 1], np.linspace(0, 1, count // 3))
        found.append(np.unique(np.append(np.linspace(low, high, count), close.clip(low, high))))
    return found


def _view(column: Array, j: int, fits: Sequence[Density]) -> tuple[float, float]:
    """Where the mass is: the values without far outliers, and their bins or kernels."""
    low, high = bulk_range(column)
    if len(fits) == 1 and isinstance(fits[0], Binned):
        edges = fits[0].grid[j]
        first, last = locate(edges, np.array([low, np.nextafter(high, low)]))
        span = high - low  # an outer bin can reach as far as an outlier
        low = max(edges[first], low - span)
        high = min(edges[last + 1], high + span)
    widths = [np.ravel(fit.bandwidth)[j] for fit in fits if hasattr(fit, "bandwidth")]
    reach = 2.5 * max(widths, default=0)
    if len(fits) > 1:  # a kernel that an outlier has widened must not hide the others
        reach = min(reach, high - low)
    margin = max(0.08 * (high - low), reach) or 1.0
    return low - margin, high + margin


def _beyond(data: Points, *views: Array | tuple[float, float]) -> str:
    """A note for an axis label on the points that lie outside the view of some column."""
    low, high = np.array([(min(view), max(view)) for view in views]).T
    count = ((data.values < low) | (data.values > high)).any(axis=1).sum()
    return f" ({count:,} of {len(data.values):,} {_BEYOND})" if count else ""


def _curves(ax: Axes, data: Points, labelled: dict[str, Density]) -> None:
    """Draw each density in the next free style, over a rug of the data if the axes have none.

    The view leaves out far outliers, and keeps what the axes already show.
    """
    [x] = _grid(data, list(labelled.values()), 600)
    if _BEYOND in ax.get_xlabel() or (ax.get_autoscalex_on() and _beyond(data, x)):
        shown = np.append(x, ax.get_xlim() if ax.has_data() else [])
        ax.set_xlim(shown.min(), shown.max())
    if not ax.lines:
        rug = _some(data)[:, 0]
        ax.plot(rug, np.full(len(rug), 0.015), "k|", alpha=0.3, transform=ax.get_xaxis_transform())
    for label, fit in labelled.items():
        style = nth_style(sum(not str(line.get_label()).startswith("_") for line in ax.lines))
        if isinstance(fit, Binned):
            curve = fit.grid[0].repeat(2), np.pad(fit.heights.repeat(2), 1)
        else:
            curve = x, np.asarray(fit.pdf(x[:, None]))
        ax.plot(*curve, label=text(label), **style)


def _name(data: Points, j: int) -> str:
    return text(data.names[j]) if data.names else "x" if data.values.shape[1] == 1 else f"x[{j}]"


def _some(data: Points) -> Array:
    return data.values[:: math.ceil(len(data.values) / _MOST_POINTS)]


def _finish(ax: Axes, data: Points, title: str | None = None) -> Axes:
    room = 1.15 + 0.08 * min(len(ax.get_legend_handles_labels()[0]), 5)  # for the legend
    xlabel = _name(data, 0) + _beyond(data, ax.get_xlim())
    ax.set(xlabel=xlabel, ylabel="density", ylim=(0, room * ax.dataLim.y1))
    add_legend(ax, title)
    return ax


def _map(ax: Axes, fit: Density, data: Points, grid: list[Array], top: float | None) -> None:
    """Shade the density, up to ``top`` if several maps share one scale, under the points."""
    shading: ScalarMappable
    if isinstance(fit, Binned):
        shading = ax.pcolormesh(*fit.grid, fit.heights.T, cmap="Blues", vmin=0, vmax=top)
    else:
        density = fit.pdf(np.stack(np.meshgrid(*grid), axis=-1))
        peak = top or density[np.isfinite(density)].max()
        levels = peak * np.array([0.02, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
        shading = ax.contourf(*grid, density.clip(max=peak), levels, cmap="Blues", vmin=-peak / 8)
    x, y = _some(data).T
    ax.scatter(x, y, s=5, color=COLORS[4], alpha=0.7, linewidths=0)
    ax.set(xlabel=_name(data, 0) + _beyond(data, *grid), ylabel=_name(data, 1))
    ax.set(xlim=grid[0][[0, -1]], ylim=grid[1][[0, -1]])
    if top is None:
        ax.figure.colorbar(shading, ax=ax, label="density", format="%.2g")
