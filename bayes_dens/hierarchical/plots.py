"""Plots of a hierarchical fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .._numerics.special import quiet
from .._plotting import GREY, legend_below, text
from .._types import Array
from ..conjugate.estimates import marginal
from ..conjugate.posterior_plots import draw_forest
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..distributions.plots.curves import MAX_CURVES, draw_curve, overlay
from ..distributions.scalar.univariate import Univariate
from ..results.summary import summarize

if TYPE_CHECKING:
    from .fit import HierarchicalFit

#: The most lines for the populations' means, or for their new groups.
_MOST_LINES = 12


def _new_group(fit: HierarchicalFit, var_name: str | None) -> Distribution:
    return marginal(marginals(fit.new_group(), list(fit.marginals)), var_name)


def plot(fit: HierarchicalFit, ax: Axes | None) -> Axes:
    """See `HierarchicalFit.plot`."""
    groups = fit.marginal()
    is_many = math.prod(groups.batch_shape) > MAX_CURVES // 2
    if fit.population.hierarchy.axes or groups.event_ndim or is_many:
        return fit.plot_forest(ax=ax)
    return plot_densities(next(iter(fit.marginals)), groups, _new_group(fit, None), ax)


def plot_densities(name: str, groups: Distribution, new: Distribution, ax: Axes | None) -> Axes:
    """The density of each of the ``groups``, and of a ``new`` one."""
    ax = overlay(name, groups, ax)
    assert isinstance(new, Univariate)
    left, right = ax.get_xlim()
    lower, upper = new.eti(0.995)  # beyond them, a pole of no mass would draw a line
    shown = (max(left, float(lower)), min(right, float(upper)))
    draw_curve(ax, new, shown, color=GREY, linestyle=":", linewidth=2.5, label="a new one")
    title = legend.get_title().get_text() if (legend := ax.get_legend()) else None
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
    return ax


def plot_forest(
    fit: HierarchicalFit,
    var_name: str | None,
    ci_prob: float,
    ci_kind: str,
    ax: Axes | None,
    transform: Callable[[Array], Array] | None,
    no_effect: float | None,
) -> Axes:
    """See `HierarchicalFit.plot_forest`."""
    population, groups, new = fit.population, fit.marginal(var_name), _new_group(fit, var_name)
    interval = ci_prob, ci_kind
    hierarchy = population.hierarchy
    unknowns = hierarchy.aligned.family.unknowns
    name = var_name or unknowns[0]
    own_figure = ax is None
    ax = draw_forest(name, groups, *interval, ax)
    positions = np.asarray(ax.lines[-1].get_ydata())
    neutral = ax.lines[-1].get_color()
    labelled = len(ax.get_yticks()) == len(positions)

    # Of a vector, `name` may ask for one entry.
    unknown = name.partition("[")[0]
    raw = quiet(hierarchy.kind.estimates)(hierarchy.groups)[unknowns.index(unknown)]
    mean = population["mean"] if unknown == unknowns[0] else None
    if name != unknown and mean is not None:
        categories = list(hierarchy.aligned.family.names or range(raw.shape[-1]))
        position = [f"{unknown}[{each}]" for each in categories].index(name)
        raw = raw[..., position]
        mean = mean.sel(category=categories[position])
    size = 6 if labelled else 3
    ax.plot(
        np.ravel(raw), positions, "x", color=GREY, markersize=size, zorder=1, label="raw estimate"
    )

    extra: dict[str, Distribution] = {} if mean is None else {"population mean": mean}
    extra["new group"] = new
    step = 1.0 if labelled else len(positions) / 20
    below, labels = _draw_below(ax, extra, *interval, len(positions) - 1 + 1.5 * step, step)
    if labelled:
        own = [label.get_text() for label in ax.get_yticklabels()]
        ax.set_yticks([*positions, *below], own + labels)
    else:
        ax.set_yticks(below, labels)
    ax.set_ylim(max(below, default=len(positions)) + 0.7 * step, -0.7 * step)
    if own_figure:
        figure = ax.get_figure(root=True)
        assert figure is not None
        figure.set_figheight(figure.get_figheight() + 0.26 * len(below) + 0.3)
    for handle in legend_below(ax).get_lines()[:2]:
        handle.set_color(neutral)
    return ax


def _draw_below(
    ax: Axes, extra: dict[str, Distribution], ci_prob: float, ci_kind: str, top: float, step: float
) -> tuple[list[float], list[str]]:
    """A line for each scalar of ``extra``, from ``top`` down. Gives their positions and labels."""
    positions: list[float] = []
    labels: list[str] = []
    ax.axhline(top - 0.75 * step, color=GREY, linewidth=0.5)
    for name, distribution in extra.items():
        if math.prod(distribution.batch_shape) * distribution.size > _MOST_LINES:
            continue
        color = GREY if name == "new group" else "black"
        outer = summarize({name: distribution}, ci_prob, ci_kind)
        inner = summarize({name: distribution}, 0.5, ci_kind)
        medians: Array = summarize({name: distribution}, 1e-9, "eti").to_numpy()[:, 2]
        rows = top + step * (len(positions) + np.arange(len(outer)))
        ax.hlines(rows, *outer.to_numpy()[:, 2:].T, color=color, linewidth=1.2)
        ax.hlines(rows, *inner.to_numpy()[:, 2:].T, color=color, linewidth=3.5)
        ax.plot(medians, rows, "D", color=color, markerfacecolor="white")
        if name == "population mean" and len(medians) == 1:
            ax.axvline(medians[0], color=color, linewidth=0.8, linestyle=":", zorder=0)
        positions += list(rows)
        labels += map(text, outer.index)
    return positions, labels


def plot_funnel(
    fit: HierarchicalFit,
    ci_prob: float,
    ax: Axes | None,
    transform: Callable[[Array], Array] | None,
) -> Axes:
    """See `HierarchicalFit.plot_funnel`."""
    raise NotImplementedError
