"""Plots of distributions."""

import itertools
from typing import Any

import numpy as np

from ..._numerics.special import quiet
from ..._plotting import COLORS, GREY, nth_style, one_axes, text
from ..base import Distribution
from ..categories import Categorical
from ..discrete import Discrete
from ..joint import Joint, marginals
from .curves import MAX_CURVES, bounds, draw_curve, frame, grid, peak, scalars, short, span, ticks


def plot_distribution(distribution: Distribution, ax: Any = None, **style: Any) -> Any:
    """A curve a scalar; contours for a mean with its spread; bars for categories."""
    if isinstance(distribution, Categorical):
        return plot_categories(distribution, one_axes(ax))
    if not isinstance(distribution, Joint):
        return overlay("value", distribution, one_axes(ax), **style)
    names = list(distribution.variables)
    if not distribution.batch_shape and not any(distribution.variables.values()):
        return plot_joint(distribution, names, one_axes(ax))
    return overlay(names[0], distribution[names[0]], one_axes(ax), **style)


def overlay(name: str, distribution: Distribution, ax: Any, **style: Any) -> Any:
    """The marginal of every scalar on one axes, with a legend."""
    curves = list(itertools.islice(scalars(name, distribution), MAX_CURVES + 1))
    if not 0 < len(curves) <= MAX_CURVES:
        raise ValueError(
            f"A plot holds 1 to {MAX_CURVES} curves. Select groups with .sel(), or use plot_forest."
        )
    within, height = span(*(bounds(scalar) for _, scalar in curves)), 0.0
    for label, scalar in curves:
        own: dict[str, Any] = nth_style(len(ax.lines)) | (
            {"label": text(short(label))} if len(curves) > 1 else {}
        )
        height = max(height, draw_curve(ax, scalar, within, len(curves) <= 4, **own | style))
    counts = isinstance(curves[0][1], Discrete)
    frame(ax, within, height, text(name), "probability" if counts else "density")
    labels = distribution.labels
    if len(curves) > 1 and labels is not None and labels.dims:
        ax.get_legend().set_title(text(", ".join(map(str, labels.dims))), prop={"size": "small"})
    return ax


def plot_categories(distribution: Any, ax: Any) -> Any:
    """A bar for each category, side by side for the groups."""
    table, places = (
        distribution.plain.p.reshape(-1, distribution.size),
        np.arange(distribution.size),
    )
    if len(table) > MAX_CURVES:
        raise ValueError(f"A plot holds at most {MAX_CURVES} groups. Select some with .sel().")
    cells = (
        distribution.labels.cells() if distribution.labels else zip(range(len(table)), strict=True)
    )
    for i, (row, cell) in enumerate(zip(table, cells, strict=True)):
        label = text(", ".join(map(str, cell))) if len(table) > 1 else None
        width = 0.8 / len(table)
        ax.bar(
            places - 0.4 + (i + 0.5) * width, row, width, color=COLORS[i % len(COLORS)], label=label
        )
    ax.set_xticks(places, map(text, distribution.names or places))
    ax.set(xlabel="category", ylabel="probability")
    if len(table) > 1:
        ax.legend(frameon=False, fontsize="small")
    return ax


@quiet
def plot_joint(joint: Any, names: list[str], ax: Any, prior: Any = None) -> Any:
    """Contours that hold 50%, 89% and 99% of the mass, with each marginal along its axis."""
    parts = list(marginals(joint.plain, names).values())
    limits = [bounds(part) for part in parts]
    limits[1] = limits[1][0], limits[1][1] + 0.25 * np.ptp(limits[1])  # room for a legend
    x, y = (np.linspace(*limit, 161) for limit in limits)
    log_density = np.nan_to_num(joint.raw.logpdf(x, y[:, None]), nan=-np.inf)
    sample = joint.raw.logpdf(*joint.raw.sample(np.random.default_rng(0), (20_000,)).values())
    masses = (0.99, 0.89, 0.5)
    levels = np.quantile(sample, 1 - np.array(masses))
    shown = np.clip(log_density, levels[0] - 5, levels[-1] + 5)
    ax.contourf(
        x, y, shown, [*levels, levels[-1] + 6], colors=[(COLORS[0], a) for a in (0.08, 0.22, 0.45)]
    )
    lines = ax.contour(x, y, shown, levels, colors=COLORS[0], linewidths=1, linestyles="-")
    ax.clabel(
        lines,
        fmt={level: f"{mass:.0%}" for level, mass in zip(levels, masses, strict=True)},
        fontsize="small",
    )
    ax.set(xlabel=text(names[0]), ylabel=text(names[1]), xlim=limits[0], ylim=limits[1])
    ticks(ax, limits[0])
    priors = marginals(prior, names).values() if prior is not None else (None, None)
    sides = (
        ax.inset_axes([0, 1.02, 1, 0.2], sharex=ax),
        ax.inset_axes([1.01, 0, 0.13, 1], sharey=ax),
    )
    for axis, (side, part, before, limit) in enumerate(
        zip(sides, parts, priors, limits, strict=True)
    ):
        points = grid(part, limit)
        for scalar, look in (
            (part, {"color": COLORS[0]}),
            (before, {"color": GREY, "linestyle": "--"}),
        ):
            if scalar is not None:
                side.plot(*(points, scalar.raw.pdf(points))[:: 1 - 2 * axis], linewidth=1.5, **look)
        (side.set_xlim if axis else side.set_ylim)(0, 1.05 * peak(part))
        side.set_axis_off()
    return ax
