"""The predictive distribution over the data."""

from typing import Any

import numpy as np

from ..._data.arguments import CI_PROB
from ..._data.points import read_points
from ..._numerics.special import quiet
from ..._plotting import COLORS, one_axes, panels, text
from ...distributions.categories import Categorical
from ...distributions.discrete import Discrete
from ...distributions.plots.curves import bounds, draw_curve, frame, histogram, scalars, span
from ...distributions.plots.densities import plot_categories, plot_distribution
from ..fit import Fit


@quiet
def plot_predictive(fit: Fit, data: Any = None, ax: Any = None, **future: Any) -> Any:
    """A curve over a histogram of ``data``; for a value a row (``X=``, ``trials=``), intervals."""
    predictive = fit.predictive(**future)
    if data is None:
        return plot_distribution(predictive, ax)
    if fit.aligned.shape:
        raise ValueError("Data can be drawn under one group's predictive; select it with .sel().")
    if isinstance(predictive, Categorical):
        ax, seen = plot_categories(predictive, one_axes(ax)), fit.model.fit(data)
        shares = dict(zip(seen.names or range(seen.size), np.asarray(seen.mle), strict=True))
        heights = [shares.get(name, 0) for name in fit.names or range(fit.size)]
        ax.containers[0].set_label("predictive")
        ax.plot(heights, "o", color="black", label="data")
        ax.legend(frameon=False, fontsize="small")
        return ax
    if fit.outcomes[0] is not None:
        data = fit.model._read(
            data, None, None, {}, fit.model._expected()._replace(outcomes=fit.outcomes)
        ).columns["x"]
    vector = bool(predictive.event_ndim)
    points = read_points(
        data, "data", dim=predictive.size, names=predictive.names if vector else None
    )
    title = text(getattr(data, "name", None) or "x")
    if predictive.batch_shape:
        if vector or predictive.batch_shape != points.shape:
            raise ValueError("The predictive's arguments must have one value for each row of data.")
        return _by_row(
            one_axes(ax), predictive.plain, np.asarray(points.per_row(points.values[:, 0])), title
        )
    curves = list(scalars("x", predictive))[:9]
    axes = panels(ax, len(curves))
    for each, (name, scalar), values in zip(axes, curves, points.values.T, strict=False):
        _over_histogram(each, scalar, scalar.raw.unwrap(values), text(name) if vector else title)
    return np.array(axes) if vector else axes[0]


def _over_histogram(ax: Any, scalar: Any, values: np.ndarray, title: str) -> None:
    whole = isinstance(scalar, Discrete)
    within = span(bounds(scalar), (values.min(initial=np.inf), values.max(initial=-np.inf)))
    height = histogram(ax, values, within, whole, "data")
    height = max(height, draw_curve(ax, scalar, within, color=COLORS[0], label="predictive"))
    view = (within[0] - 0.5 * whole, within[1] + 0.5 * whole)
    frame(ax, view, height, title, "probability" if whole else "density")


def _by_row(ax: Any, predictive: Any, values: np.ndarray, title: str) -> Any:
    median, ends = predictive.median(), predictive.eti()
    places = np.argsort(np.argsort(median))
    ax.vlines(
        places,
        *ends,
        color=COLORS[0],
        alpha=0.4,
        linewidth=3,
        label=f"{CI_PROB:.0%} predictive interval",
    )
    ax.plot(places, median, "_", color=COLORS[0], label="median")
    ax.plot(places, values, ".", color="black", label="data")
    ax.set(xlabel="observations, in order of the prediction", ylabel=title)
    ax.legend(frameon=False, fontsize="small")
    return ax
