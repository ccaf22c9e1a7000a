"""The densities of a hierarchical fit's groups, and the funnel plot of a meta-analysis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from .._data.arguments import probability
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Transform, effect_axis, legend_below, one_axes
from ..conjugate.conditional import Nodes
from ..conjugate.estimates import marginal
from ..distributions.multivariate.joint import marginals
from ..distributions.plots.curves import MAX_CURVES, draw_curve, overlay
from ..distributions.scalar.univariate import Univariate
from .forest import own_posterior, plot_forest
from .means import NormalPopulation

if TYPE_CHECKING:
    from .fit import HierarchicalFit

__all__ = ["plot", "plot_forest", "plot_funnel"]


def plot(fit: HierarchicalFit, ax: Axes | None) -> Axes:
    """See `HierarchicalFit.plot`."""
    hierarchy, groups = fit.population.hierarchy, fit.marginal()
    count = math.prod(groups.batch_shape)
    has_gaps = len(hierarchy.members[0]) < count
    has_one_mean = not (hierarchy.axes or hierarchy.moderators or groups.event_ndim)
    if not has_one_mean or has_gaps or count > MAX_CURVES // 2:
        return fit.plot_forest(ax=ax)
    ax = overlay(next(iter(fit.marginals)), groups, ax)
    new = marginal(marginals(fit.new_group(), list(fit.marginals)), None)
    assert isinstance(new, Univariate)
    left, right = ax.get_xlim()
    lower, upper = new.eti(0.995)  # beyond them, a pole of no mass would draw a line
    shown = (max(left, float(lower)), min(right, float(upper)))
    draw_curve(ax, new, shown, color=GREY, linestyle=":", linewidth=2.5, label="a new one")
    title = legend.get_title().get_text() if (legend := ax.get_legend()) else None
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
    return ax


@quiet
def plot_funnel(
    fit: HierarchicalFit, ci_prob: float, ax: Axes | None, transform: Transform | None
) -> Axes:
    """See `HierarchicalFit.plot_funnel`."""
    ci_prob = probability(ci_prob, "ci_prob")
    hierarchy = fit.population.hierarchy
    if not issubclass(hierarchy.kind, NormalPopulation):
        raise ValueError(
            "A funnel plot needs estimates with standard errors, as in "
            f"Hierarchical(NormalMean), not {fit.model!r}. Use plot_forest."
        )
    if hierarchy.axes:
        raise ValueError(
            "A funnel plot shows one population, and within= makes several. Choose one with sel()."
        )
    [cells] = hierarchy.members
    own = own_posterior(fit)[0].arrays
    estimates, errors = own["mu"].ravel()[cells], own["sigma"].ravel()[cells]
    weights, at = hierarchy.smooth_nodes
    name = next(iter(fit.marginals))
    if hierarchy.moderators:
        estimates = estimates - np.ravel(fit.population.mean_at().raw.ppf(0.5))[cells]
        name, centre, at = "residual", 0.0, {"mean": 0 * weights, "sd": at["sd"]}
    else:
        centre = float(fit.population["mean"].raw.ppf(0.5))
    grid = np.linspace(0, 1.08 * errors.max(), 40)
    # A new study's estimate is like a new group of a population that its error has widened.
    widened = Nodes(weights, at | {"sd": np.hypot(at["sd"], grid[:, None])})
    no_data = hierarchy.posteriors[0].population.no_data()
    expected = NormalPopulation.mixture(widened, no_data).raw.eti(ci_prob)

    ax = one_axes(ax, 4.6)
    show = effect_axis(ax, name, transform)
    label = f"{100 * ci_prob:g}% prediction interval"
    ax.fill_betweenx(grid, *show(expected), color=COLORS[0], alpha=0.15, lw=0, label=label)
    alike = show(centre + ndtri((1 + ci_prob) / 2) * np.append(-grid[::-1], grid))
    label = "without heterogeneity"
    ax.plot(alike, np.append(grid[::-1], grid), "--", color=GREY, linewidth=1, label=label)
    ax.axvline(float(show(centre)), color=COLORS[0], linewidth=1, label="population mean")
    ax.plot(show(estimates), errors, "o", color="black", markersize=4.5)
    ax.set(ylim=(grid[-1], 0), ylabel="standard error")
    legend_below(ax)
    return ax
