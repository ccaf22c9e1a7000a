"""Density estimates over their data, in one or two dimensions."""

import math
from typing import Any

import numpy as np

from .._data.arguments import CI_PROB
from .._data.points import Points
from .._plotting import COLORS, nth_style, one_axes, panels, text
from .binning import fences, locate
from .comparison import DensityComparison
from .estimate import Estimate
from .histogram import Histogram, HistogramFit
from .kernel import KernelFit

_MOST_POINTS = 2000
_BEYOND = "points beyond the view"


def plot_estimate(fit: Estimate, ax: Any) -> Any:
    """See `Estimate.plot`."""
    flat, ax = _is_flat(fit.data), one_axes(ax)
    if not flat:
        places = _places(fit.data, [fit], 120)
        _map(ax, fit, fit.data, places, None)
        return ax
    style = nth_style(sum(not line.get_label().startswith("_") for line in ax.lines))
    [x] = _places(fit.data, [fit], 600)
    _frame(ax, fit.data, x)
    if not ax.lines:
        _rug(ax, fit.data)
    _curve(ax, fit, x, label=fit._title(), **style)
    if isinstance(fit, HistogramFit):
        lower, upper = fit.band((fit.edges[:-1] + fit.edges[1:]) / 2)
        label = f"{CI_PROB:.0%} credible band"
        ax.stairs(
            upper,
            fit.edges,
            baseline=lower,
            fill=True,
            color=style["color"],
            alpha=0.2,
            label=label,
        )
    return _finish(ax, fit.data)


def plot_comparison(table: DensityComparison, ax: Any) -> Any:
    """See `DensityComparison.plot`."""
    data, fits = table.points, [table.fits[name] for name in table.index]
    labels = [
        f"{text(name)} ({f'{gap:.0f} ± {error:.0f}'.replace('-', '−') if rank else 'best'})"
        for name, rank, gap, error in table[["rank", "elpd_diff", "dse"]].itertuples()
    ]
    if _is_flat(data):
        ax, [x] = one_axes(ax), _places(data, fits, 600)
        _frame(ax, data, x)
        if not any(isinstance(fit, HistogramFit) for fit in fits):
            bars = Histogram()._fit(data)
            ax.stairs(np.exp(bars._log_heights), bars.edges, fill=True, color="0.9")
        _rug(ax, data)
        for k, (fit, label) in enumerate(zip(fits, labels, strict=True)):
            _curve(ax, fit, x, label=label, **nth_style(k))
        return _finish(ax, data, title="log score against the best")
    axes, places = panels(ax, len(fits)), _places(data, fits, 80)
    top = max(np.quantile(fit.pdf(data.values[:_MOST_POINTS]), 0.99) for fit in fits)
    for each, fit, label in zip(axes, fits, labels, strict=True):
        _map(each, fit, data, places, top)
        each.set_title(label, fontsize="medium")
    return axes


def _is_flat(data: Points) -> bool:
    if (size := data.values.shape[1]) > 2:
        raise ValueError(f"A density plot shows one or two columns, not {size}. Fit just those.")
    return size == 1


def _places(data: Points, fits: list[Any], count: int) -> list[np.ndarray]:
    """Along each axis: even places over the view, and more where the data is."""
    found = []
    for j, column in enumerate(data.values.T):
        low, high = _view(np.sort(column), j, fits)
        close = np.quantile(column[:: len(column) // 10_000 + 1], np.linspace(0, 1, count // 3))
        found.append(np.unique(np.append(np.linspace(low, high, count), close.clip(low, high))))
    return found


def _view(column: np.ndarray, j: int, fits: list[Any]) -> tuple[float, float]:
    """Where the mass is: the sorted values without far outliers, and their bins or kernels."""
    least, most = fences(column)
    bulk = column[(column >= least) & (column <= most)]
    low, high = bulk[[0, -1]]
    if len(fits) == 1 and isinstance(fits[0], HistogramFit):
        edges = fits[0].grid[j]
        first, last = locate(edges, np.array([low, np.nextafter(high, low)]))
        low, high = edges[first], edges[last + 1]
    reach = 2.5 * max([np.ravel(f.bandwidth)[j] for f in fits if isinstance(f, KernelFit)] + [0])
    if len(fits) > 1:  # a kernel that an outlier has widened must not hide the others
        reach = min(reach, high - low)
    margin = max(0.08 * (high - low), reach) or 1.0
    return low - margin, high + margin


def _beyond(data: Points, *views: Any) -> str:
    """A note for an axis label on the points that lie outside the view of some column."""
    low, high = np.array([(min(view), max(view)) for view in views]).T
    count = ((data.values < low) | (data.values > high)).any(axis=1).sum()
    return f" ({count:,} of {len(data.values):,} {_BEYOND})" if count else ""


def _frame(ax: Any, data: Points, x: np.ndarray) -> None:
    """Before drawing: keep far outliers out of view, and what the axes already show in it."""
    if _BEYOND in ax.get_xlabel() or (ax.get_autoscalex_on() and _beyond(data, x)):
        shown = np.append(x, ax.get_xlim() if ax.has_data() else [])
        ax.set_xlim(shown.min(), shown.max())


def _name(data: Points, j: int) -> str:
    return text(data.names[j]) if data.names else "x" if data.values.shape[1] == 1 else f"x[{j}]"


def _some(data: Points) -> np.ndarray:
    return data.values[:: math.ceil(len(data.values) / _MOST_POINTS)]


def _rug(ax: Any, data: Points) -> None:
    x = _some(data)[:, 0]
    ax.plot(x, np.full(len(x), 0.015), "k|", alpha=0.3, transform=ax.get_xaxis_transform())


def _curve(ax: Any, fit: Any, x: np.ndarray, **style: Any) -> None:
    if isinstance(fit, HistogramFit):
        heights = np.pad(np.exp(fit._log_heights).repeat(2), 1)
        ax.plot(fit.edges.repeat(2), heights, **style)
    else:
        ax.plot(x, fit.pdf(x[:, None]), **style)


def _finish(ax: Any, data: Points, title: str | None = None) -> Any:
    room = 1.15 + 0.08 * min(len(ax.get_legend_handles_labels()[0]), 5)  # for the legend
    xlabel = _name(data, 0) + _beyond(data, ax.get_xlim())
    ax.set(xlabel=xlabel, ylabel="density", ylim=(0, room * ax.dataLim.y1))
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
    return ax


def _map(ax: Any, fit: Any, data: Points, places: list[np.ndarray], top: float | None) -> None:
    """Shade the density, up to ``top`` if several maps share one scale, under the points."""
    if isinstance(fit, HistogramFit):
        density = np.exp(fit._log_heights).reshape(fit.counts.shape).T
    else:
        density = fit.pdf(np.stack(np.meshgrid(*places), axis=-1))
    scale = top or density[np.isfinite(density)].max()
    if isinstance(fit, HistogramFit):
        shading = ax.pcolormesh(*fit.grid, density, cmap="Blues", vmin=0, vmax=scale)
    else:
        levels = scale * np.array([0.02, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
        shading = ax.contourf(
            *places, density.clip(max=scale), levels, cmap="Blues", vmin=-scale / 8
        )
    ax.scatter(*_some(data).T, s=5, color=COLORS[4], alpha=0.7, linewidths=0)
    ax.set(xlabel=_name(data, 0) + _beyond(data, *places), ylabel=_name(data, 1))
    ax.set(xlim=places[0][[0, -1]], ylim=places[1][[0, -1]])
    if top is None:
        ax.figure.colorbar(shading, ax=ax, label="density", format="%.2g")
