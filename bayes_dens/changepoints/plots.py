"""A series with its smoothed unknown, above the probability of a change; and its next row."""

from collections.abc import Callable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from .._data.points import read_points
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Style, panels, text
from .._types import Array, Data
from ..conjugate.family import Family, as_tuple
from ..conjugate.fitting import observe, request_of
from ..conjugate.predictive_plots import plot_predictive
from ..distributions.base import Distribution
from .backward import SeriesPosterior, entry_names, moments
from .draws import draw_paths
from .forward import Forward
from .series import Series

#: The draws behind a band, and the evenly spaced rows at which it is found. Both trade its
#: smoothness for time.
_DRAWS = 1000
_BAND_ROWS = 1000
#: The most data points and panels that stay legible.
_MAX_POINTS = 5000
_MAX_ENTRIES = 6


@quiet  # under a vague prior, draws and the limits of the axes overflow
def plot_changepoints(
    series: Series,
    posteriors: Mapping[int, SeriesPosterior],
    ax: Sequence[Axes] | None,
    var_name: str | None,
    ci_prob: float,
    rng: np.random.Generator,
) -> Array:
    """See `Changepoints.plot`."""
    if len(series.groups) > len(COLORS):
        raise ValueError(f"The plot holds {len(COLORS)} groups; select some with .sel().")
    family = next(iter(posteriors.values())).forward.series.family
    names = entry_names(family, var_name, _MAX_ENTRIES + 1)
    if len(names) > _MAX_ENTRIES:
        raise ValueError(f"The plot holds {_MAX_ENTRIES} entries; name one with var_name=.")
    # Without a quantity of its own, a family's first unknown is the mean of an observation.
    is_mean = type(family).quantity is Family.quantity and names == [family.unknowns[0]]
    overlaid = is_mean and type(family).maximum_likelihood is not Family.maximum_likelihood
    apart = not overlaid and series.columns["x"].ndim == 1 and family.data.kind == "number"
    axes = _stacked(ax, apart + len(names) + 1)
    labels = series.fit.aligned.labels
    titles = [", ".join(map(str, cell)) for cell in labels.cells()] if labels else [""]
    times = _along(series.axis.index)

    for color, (cell, rows) in zip(COLORS, series.groups.items(), strict=False):
        forward, probability, *_ = posteriors[cell]
        x = times[rows]
        if overlaid or apart:
            y = _row_estimates(forward) if overlaid else _observed(series)[rows]
            step = -(-len(rows) // _MAX_POINTS)
            dots = color if titles[cell] else GREY
            axes[0].plot(x[::step], y[::step], ".", color=dots, markersize=3, alpha=0.6)
        starts = posteriors[cell].best_starts[:_BAND_ROWS]
        even = np.linspace(0, len(rows) - 1, _BAND_ROWS).astype(int)
        some = np.unique(np.concatenate([even, starts, starts[1:] - 1]))
        _, paths = draw_paths(posteriors[cell], some, _DRAWS, rng, names)
        for panel, (name, draws) in zip(axes[apart:], paths.items(), strict=False):
            mean = moments(posteriors[cell], name)[1][:, 0]
            if getattr(family.prior, "is_circular", False):
                draws = mean[some] + (draws - mean[some] + np.pi) % (2 * np.pi) - np.pi
            low, high = np.quantile(draws, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
            panel.fill_between(x[some], low, high, color=color, alpha=0.25, lw=0, step="mid")
            label = text(titles[cell] or f"mean and {100 * ci_prob:g}% interval")
            panel.step(x, mean, where="mid", color=color, label=label)
            panel.set_ylabel(text(name))
        axes[-1].step(x, probability, where="mid", color=color, linewidth=1.2)
    if apart:
        axes[0].set_ylabel(text(series.title))
    axes[apart].legend(frameon=False, fontsize="small")
    top = max(0.1, *(each.probability.max() for each in posteriors.values()))
    axes[-1].set(xlabel=text(series.axis.dim), ylabel="P(change)", ylim=(0, 1.05 * top))
    if isinstance(times, pd.DatetimeIndex):
        axes[-1].xaxis.set_major_locator(locator := AutoDateLocator(tz=times.tz))
        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=times.tz))
    return np.array(axes)


def plot_next_row(
    series: Series,
    start: int,
    predict: Callable[..., Distribution],
    data: Data,
    ax: Axes | None,
    named: dict[str, Data],
) -> Axes | Array:
    """See `Changepoints.plot_predictive`. The last regime is from the row ``start`` on."""
    aligned = series.fit.aligned
    title = "The next row"
    if not aligned.shape and _is_whole(series, data):
        axis, count = series.axis, len(series)
        since = f"{axis.dim} {axis.index[start]}".removesuffix(" 00:00:00")
        title += f", and the last regime\n{count - start:,} of {count:,} rows, from {since}"
        data = _from_row(data, start)
        for key, column in aligned.model.extras.items():
            if np.ndim(named.get(key, 0)) > column.ndim and len(named[key]) == len(series):
                named[key] = _from_row(named[key], start)
    axes = plot_predictive(aligned, predict, data, ax, named)
    np.ravel(np.array(axes))[0].set_title(text(title), fontsize="medium")
    return axes


def _is_whole(series: Series, data: Data) -> bool:
    """Whether ``data`` has the observations of the series itself."""
    model, own = series.fit.model, series.columns["x"]
    if np.shape(data)[:1] != (len(series),):
        return False
    if model.data.kind == "number" or model.data.ndim:
        names = series.fit.aligned.family.names if model.data.ndim else None
        points = read_points(data, "data", dim=own[:1].size or 1, names=names)
        rows = np.arange(len(series)) if points.kept is None else np.flatnonzero(points.kept)
        return np.array_equal(points.values[np.isin(rows, series.kept)].ravel(), own.ravel())
    request = request_of(model, data, None, None, {}, series.fit.digest)
    return np.array_equal(observe(request).flat().columns["x"], own)


def _from_row(values: Data, start: int) -> Data:
    return values.iloc[start:] if hasattr(values, "iloc") else values[start:]


def _stacked(ax: Sequence[Axes] | None, count: int) -> list[Axes]:
    if ax is not None:
        return panels(ax, count)
    heights = [2] * (count - 1) + [1]
    options: Style = {"sharex": True, "height_ratios": heights, "layout": "constrained"}
    with plt.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        return list(plt.subplots(count, figsize=(7, 0.8 + 1.15 * sum(heights)), **options)[1])


def _along(index: pd.Index) -> pd.Index:
    """Dates and numbers as they are; other labels by position."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.inferred_type in ("date", "datetime", "datetime64"):
        return pd.DatetimeIndex(index)
    return index if index.dtype.kind in "iuf" else pd.RangeIndex(len(index))


def _observed(series: Series) -> Array:
    """The observation at each row; NaN if it is missing."""
    values = np.full(len(series), np.nan)
    values[series.kept] = series.columns["x"]
    return values


def _row_estimates(forward: Forward) -> Array:
    """The first unknown's maximum-likelihood estimate from each row, such as successes / trials."""
    first = as_tuple(forward.series.family.maximum_likelihood(forward.series.rows))[0]
    return np.where(forward.series.rows.n > 0, first, np.nan)
