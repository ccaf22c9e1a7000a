"""The predictive distribution over the data."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._data.arguments import CI_PROB
from .._data.axes import Axis
from .._data.containers import open_container
from .._data.points import read_points
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, one_axes, panels, text
from .._types import Array, Data
from ..distributions.base import Distribution
from ..distributions.multivariate.dirichlet import Categorical
from ..distributions.plots.curves import (
    add_legend,
    bounds,
    draw_curve,
    frame,
    histogram,
    plot_categories,
    scalars,
    span,
)
from ..distributions.scalar.counts import Discrete
from ..distributions.scalar.univariate import Univariate
from .binding import Aligned
from .fitting import observe, request_of
from .zero_inflated import ZeroInflated


def plot_predictive(
    aligned: Aligned, predict: Callable[..., Distribution], data: Data, ax: Axes | None, named: Data
) -> Axes | Array:
    """A curve over a histogram of ``data``; for a value a row (``X=``, ``trials=``), intervals.

    ``named`` holds the arguments of ``predict``, and any others of the rows, as ``censored=``.
    """
    model, n = aligned.model, aligned.statistics.n
    given = {key: named.pop(key) for key in (named.keys() & model.extras) - set(model.future)}
    predictive = predict(**named)
    if data is None:
        return predictive.plot(ax)
    if aligned.shape:
        raise ValueError("Data can be drawn under one group's predictive; select it with .sel().")
    title = text(open_container(data, "data").title or "x")
    if given or (model.data.kind != "number" and not model.data.ndim):
        observations = observe(request_of(model, data, None, None, given, aligned.digest))
        columns = observations.flat().columns
        if isinstance(predictive, Categorical):
            seen = observations.variables
            return _over_shares(one_axes(ax), predictive, columns["x"], seen)
        if "censored" in columns and isinstance(predictive, Univariate):
            return _survival(one_axes(ax), predictive, columns["x"], columns["censored"], title)
        data = observations.columns["x"]
    elif aligned.family.data_sums(aligned.statistics).get("events", n) < n:
        raise TypeError("This fit has censored rows, so say which of data's are, with censored=.")
    vector = bool(predictive.event_ndim)
    names = predictive.names if vector else None
    points = read_points(data, "data", dim=predictive.size, names=names)
    if predictive.batch_shape:
        if not isinstance(predictive, Univariate) or predictive.batch_shape != points.shape:
            raise ValueError("The predictive's arguments must have one value for each row of data.")
        values = np.asarray(points.per_row(points.values[:, 0]))
        return _by_row(one_axes(ax), predictive.plain, values, title)
    if isinstance(predictive, ZeroInflated):
        return _with_zeros(one_axes(ax), predictive.plain, points.values[:, 0], title)
    curves = list(scalars("x", predictive))[:9]
    axes = panels(ax, len(curves))
    for each, (name, scalar), values in zip(axes, curves, points.values.T, strict=False):
        _over_histogram(each, scalar, scalar.raw.unwrap(values), text(name) if vector else title)
    return np.array(axes) if vector else axes[0]


def _over_shares(ax: Axes, predictive: Categorical, codes: Array, seen: Axis | None) -> Axes:
    plot_categories(predictive, ax).containers[0].set_label("predictive")
    assert seen is not None
    shares = np.append(np.bincount(codes.astype(int), minlength=len(seen)) / (len(codes) or 1), 0)
    ax.plot(shares[seen.find(predictive.variables_axis)], "o", color="black", label="data")
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_kaplan_meier(
    ax: Axes, times: Array, events: Array, counts: Array, color: str
) -> list[Line2D]:
    """The steps, then any marks for censoring. At each time, ``counts`` subjects leave."""
    ends, which = np.unique(times, return_inverse=True)
    leaving = np.bincount(which, counts)
    events = np.bincount(which, events)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    survival = np.cumprod(1 - events / at_risk)
    lines = ax.step(np.r_[0, ends], np.r_[1, survival], where="post", color=color, linewidth=1)
    if (marked := events < leaving).any():
        lines += ax.plot(ends[marked], survival[marked], "|", color=color)
    return lines


def _survival(ax: Axes, predictive: Univariate, times: Array, censored: Array, title: str) -> Axes:
    """The predictive's survival curve over the Kaplan-Meier estimate."""
    lines = draw_kaplan_meier(ax, times, 1 - censored, np.ones(len(times)), GREY)
    for line, label in zip(lines, ("data (Kaplan-Meier)", "censored"), strict=False):
        line.set_label(label)
    grid = np.linspace(0, 1.1 * times.max(initial=0), 200)
    ax.plot(grid, predictive.sf(grid), color=COLORS[0], linewidth=1.8, label="predictive")
    ax.set(xlabel=title, ylabel="share surviving", ylim=(0, 1.03))
    ax.legend(frameon=False, fontsize="small")
    return ax


@quiet
def _over_histogram(ax: Axes, scalar: Univariate, values: np.ndarray, title: str) -> None:
    whole = isinstance(scalar, Discrete)
    within = span(bounds(scalar), (values.min(initial=np.inf), values.max(initial=-np.inf)))
    height = histogram(ax, values, within, whole, "data")
    height = max(height, draw_curve(ax, scalar, within, color=COLORS[0], label="predictive"))
    view = (within[0] - 0.5 * whole, within[1] + 0.5 * whole)
    frame(ax, view, height, title, "probability" if whole else "density")


def _with_zeros(ax: Axes, predictive: ZeroInflated, values: Array, title: str) -> Axes:
    """The amounts over their histogram, with both shares of zeros in the legend."""
    _over_histogram(ax, predictive.amount, values[values != 0], f"{title}, if not 0")
    observed = np.sum(values == 0) / max(len(values), 1)
    shares = f"P(0) = {predictive.pdf(0):.3g}; in the data, {observed:.3g}"
    add_legend(ax, shares)
    return ax


def _by_row(ax: Axes, predictive: Univariate, values: np.ndarray, title: str) -> Axes:
    median, ends = predictive.median(), predictive.eti()
    places = np.argsort(np.argsort(median))
    label = f"{CI_PROB:.0%} predictive interval"
    ax.vlines(places, *ends, color=COLORS[0], alpha=0.4, linewidth=3, label=label)
    ax.plot(places, median, "_", color=COLORS[0], label="median")
    ax.plot(places, values, ".", color="black", label="data")
    ax.set(xlabel="observations, in order of the prediction", ylabel=title)
    ax.legend(frameon=False, fontsize="small")
    return ax
