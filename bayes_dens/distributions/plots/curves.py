"""Plots of densities, on bounds and grids that show them well."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import same_color
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtr

from ..._numerics.special import quiet
from ..._plotting import COLORS, DASHES, GREY, Style, nth_style, one_axes, text
from ..._types import Array
from ..batch import row_names

if TYPE_CHECKING:
    from ..base import Distribution
    from ..scalar.univariate import Univariate

#: The most curves that one plot holds.
MAX_CURVES = 24
#: The most entries of a legend within the axes, and of one column of a legend beside them.
MAX_INSIDE, _COLUMN = 5, 13

type Bounds = tuple[float, float]

#: The bounds and the height that the earlier plots on each axes need.
_FRAMES: WeakKeyDictionary[Axes, tuple[Bounds, float]] = WeakKeyDictionary()


def scalars(name: str, distribution: Distribution) -> Iterator[tuple[str, Univariate]]:
    """The name and plain marginal of each scalar in a batch of scalars, vectors or matrices."""
    shape = distribution.batch_shape
    entries = distribution.entries()
    names = row_names(name, distribution, entries)
    for cell in range(int(np.prod(shape))):
        for entry in entries.values():
            yield next(names), entry.at_cells(shape, cell) if shape else entry


def colour_numbers(distribution: Distribution, most_alike: float = np.inf) -> Array | None:
    """For each cell, the number of its arm's colour; None if the cells are not told apart so.

    The arms are the key with the fewest labels, or the last such. At most ``most_alike`` cells may
    share a colour.
    """
    labels = distribution.labels
    if labels is None or not labels.dims or distribution.event_ndim:
        return None
    arms = min(reversed(labels.axes), key=lambda axis: len(axis) if len(axis) > 1 else np.inf)
    cells = np.indices(labels.shape)[labels.dims.index(arms.dim)].ravel()
    return arms.first_places()[cells] if len(cells) <= most_alike * len(arms) else None


def short(label: str) -> str:
    """``"p[a, b]"`` as ``"a, b"``."""
    return label.partition("[")[2][:-1] or label


def bounds(scalar: Univariate) -> Bounds:
    """Nearly all of the mass, short of heavy tails, and the edge of the support if that is near."""
    far_low, low, high, far_high = (
        float(scalar.raw.ppf(np.float64(q))) for q in (5e-4, 0.15, 0.85, 1 - 5e-4)
    )
    low = max(low, -1e300)
    high = min(high, 1e300)
    width = high - low or max(abs(low) * 1e-9, 1e-290)
    high = max(min(far_high, high + 2.5 * width), low + width)
    low = max(far_low, low - 2.5 * width)
    if 1e6 * (high - low) < (sd := float(scalar.raw.std())) < np.inf:  # a spike at a pole
        low = max(far_low, low - 3 * sd)
        high = min(far_high, high + 3 * sd)
    first, last = map(float, scalar.raw.support())
    near = 0.25 * (high - low)
    return first if low - first < near else low, last if last - high < near else high


def span(*ranges: Bounds) -> Bounds:
    """The least bounds that hold all."""
    return min(low for low, _ in ranges), max(high for _, high in ranges)


@quiet
def grid(scalar: Univariate, within: Bounds) -> Array:
    """Even points, and more where the mass is, so that a narrow peak keeps its shape."""
    if scalar.is_discrete:
        return np.unique(np.round(np.linspace(*within, 400)))
    own = scalar.raw.ppf(ndtr(np.linspace(-4.5, 4.5, 121)))
    edges = [np.nextafter(end, side) for end in scalar.raw.support() for side in (-np.inf, np.inf)]
    points = np.concatenate([np.linspace(*within, 301), own, edges])
    return np.unique(points[(points >= within[0]) & (points <= within[1])])


def peak(scalar: Univariate) -> float:
    """A height that shows the curve; at a pole, that of the bulk beside it."""
    low, high = bounds(scalar)
    heights = scalar.raw.pdf(grid(scalar, (low, high)))
    ends = np.array(scalar.raw.support(), dtype=float)
    at_ends = scalar.raw.pdf(np.append(ends, np.nextafter(ends, ends[::-1])))
    typical = scalar.raw.pdf(scalar.raw.ppf(np.float64(0.5)))
    has_pole = np.any((at_ends == np.inf) | (at_ends > 1e6 * typical))
    if scalar.is_discrete or not has_pole:
        return float(np.max(heights, initial=0, where=np.isfinite(heights)))
    return float(np.max(scalar.raw.pdf(np.linspace(low, high, 60)[1:-1])))


@quiet
def draw_curve(
    ax: Axes,
    scalar: Univariate,
    within: Bounds,
    fill: bool = False,
    gain: float = 1.0,
    **style: object,
) -> float:
    """Draw a density or, for counts, the probabilities; return the height that it needs."""
    x = grid(scalar, within)
    top = peak(scalar)
    y = gain * np.minimum(scalar.raw.pdf(x), 1e30 * top)  # a pole leaves through the top
    look: Style = {"linewidth": 1.8}
    if scalar.is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(x) <= 60:
            look = {"marker": "o", "markersize": 5, "linewidth": 0.8}
    look.update(style)
    [line] = ax.plot(x, y, **look)
    if fill:
        ax.fill_between(x, y, color=line.get_color(), alpha=0.15, linewidth=0)
    return gain * top


def histogram(ax: Axes, values: Array, within: Bounds, whole: bool, label: str) -> float:
    """Draw the density of ``values`` in view, in grey, and return its height."""
    count = int(np.clip(2 * len(values) ** (1 / 3), 8, 50))
    step = max(np.ceil(np.ptp(within) / max(count, 40)), 1)
    edges = (
        np.arange(within[0] - 0.5, within[1] + step, step)
        if whole
        else np.linspace(*within, count + 1)
    )
    heights = np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(edges)
    widths = np.diff(edges) * (0.8 if whole and step == 1 else 1)
    ax.bar((edges[1:] + edges[:-1]) / 2, heights, widths, color=GREY, alpha=0.3, label=label)
    return float(heights.max())


def ticks(ax: Axes, within: Bounds) -> None:
    """Whole tick labels, and fewer if they are long; an offset only past eight digits."""
    size = max(map(abs, within))
    width = within[1] - within[0]
    ax.ticklabel_format(axis="x", useOffset=width < 1e-5 * size, scilimits=(-4, 7))
    ax.locator_params(axis="x", nbins=6 if width > 0.01 * size and size < 1e4 else 4)


def frame(ax: Axes, within: Bounds, height: float, xlabel: str, ylabel: str = "density") -> None:
    """Limits and labels. Limits only grow, so that several plots can share the axes."""
    earlier_bounds, earlier_height = _FRAMES.get(ax, (within, height))
    within = span(within, earlier_bounds)
    height = max(height, earlier_height)
    _FRAMES[ax] = within, height
    margin = 0.02 * (within[1] - within[0])
    ax.set(xlim=(within[0] - margin, within[1] + margin), xlabel=xlabel, ylabel=ylabel)
    ax.set_ylim(0, 1.08 * height if 0 < height < np.inf else None)
    ticks(ax, within)
    add_legend(ax)


def add_legend(ax: Axes, title: str | None = None) -> None:
    """A legend of whatever has a label. A long one goes beside the axes, to cover nothing."""
    count = len(ax.get_legend_handles_labels()[0])
    beside: Style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-count // _COLUMN)}
    if count:
        place = beside if count > MAX_INSIDE else {}
        ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small", **place)


#: The masses within the contours of a joint density.
_MASSES = (0.99, 0.89, 0.5)


def overlay(name: str, distribution: Distribution, ax: Axes | None, **style: object) -> Axes:
    """The marginal of every scalar on one axes, with a legend."""
    curves = list(itertools.islice(scalars(name, distribution), MAX_CURVES + 1))
    if not 0 < len(curves) <= MAX_CURVES:
        raise ValueError(
            f"A plot holds 1 to {MAX_CURVES} curves. Select groups with .sel(), or use plot_forest."
        )
    ax = one_axes(ax)
    within = span(*(bounds(scalar) for _, scalar in curves))
    height = 0.0
    colours = colour_numbers(distribution, most_alike=len(DASHES))
    for i, (label, scalar) in enumerate(curves):
        look = nth_style(len(ax.lines) if colours is None else colours[i])
        alike = sum(same_color(line.get_color(), look["color"]) for line in ax.lines)
        look["linestyle"] = DASHES[alike % len(DASHES)]
        if len(curves) > 1:
            look["label"] = text(short(label))
        look.update(style)
        height = max(height, draw_curve(ax, scalar, within, len(curves) <= 4, **look))
    frame(ax, within, height, text(name), "probability" if scalar.is_discrete else "density")
    labels = distribution.labels
    if len(curves) > 1 and labels is not None and labels.dims:
        add_legend(ax, text(", ".join(map(str, labels.dims))))
    return ax


def plot_categories(distribution: Distribution, ax: Axes | None) -> Axes:
    """A bar for each category of a `Categorical`, side by side for the groups."""
    table = distribution.arrays["p"].reshape(-1, distribution.size)
    if len(table) > MAX_CURVES:
        raise ValueError(f"A plot holds at most {MAX_CURVES} groups. Select some with .sel().")
    ax = one_axes(ax)
    places = np.arange(distribution.size)
    width = 0.8 / len(table)
    cells = distribution.labels.cells() if distribution.labels else np.ndindex(len(table))
    for i, (row, cell) in enumerate(zip(table, cells, strict=True)):
        label = text(", ".join(map(str, cell))) if len(table) > 1 else None
        centres = places - 0.4 + (i + 0.5) * width
        lap, colour = divmod(i, len(COLORS))
        ax.bar(
            centres, row, width, color=COLORS[colour], hatch=("", "///", "...")[lap], label=label
        )
    ax.set_xticks(places, map(text, distribution.names or places))
    ax.set(xlabel="category", ylabel="probability")
    add_legend(ax)
    return ax


def plot_joint(
    joint: Distribution, names: list[str], ax: Axes | None, prior: Distribution | None = None
) -> Axes:
    """Contours that hold 50%, 89% and 99% of the mass, with each marginal along its axis."""
    ax = one_axes(ax)
    parts = _marginals(joint)
    across = bounds(parts[0])
    bottom, top = bounds(parts[1])
    up = bottom, top + 0.25 * (top - bottom)  # room for a legend
    x = np.linspace(*across, 161)
    y = np.linspace(*up, 161)
    draws = joint.raw.sample(np.random.default_rng(0), (20_000,))
    levels = np.quantile(joint.raw.logpdf(*draws.values()), 1 - np.array(_MASSES))
    log_density = np.nan_to_num(joint.raw.logpdf(x, y[:, None]), nan=-np.inf)
    shown = np.clip(log_density, levels[0] - 5, levels[-1] + 5)
    shades = [(COLORS[0], alpha) for alpha in (0.08, 0.22, 0.45)]
    ax.contourf(x, y, shown, [*levels, levels[-1] + 6], colors=shades)
    lines = ax.contour(x, y, shown, levels, colors=COLORS[0], linewidths=1, linestyles="-")
    percents = {level: f"{mass:.0%}" for level, mass in zip(levels, _MASSES, strict=True)}
    ax.clabel(lines, fmt=percents, fontsize="small")
    ax.set(xlabel=text(names[0]), ylabel=text(names[1]), xlim=across, ylim=up)
    ticks(ax, across)

    above = ax.inset_axes((0, 1.02, 1, 0.2), sharex=ax)
    beside = ax.inset_axes((1.01, 0, 0.13, 1), sharey=ax)
    x = grid(parts[0], across)
    y = grid(parts[1], up)
    curves: list[tuple[list[Univariate], Style]] = [(parts, {"color": COLORS[0]})]
    if prior is not None:
        curves.append((_marginals(prior), {"color": GREY, "linestyle": "--"}))
    for (first, second), look in curves:
        above.plot(x, first.raw.pdf(x), linewidth=1.5, **look)
        beside.plot(second.raw.pdf(y), y, linewidth=1.5, **look)
    above.set_ylim(0, 1.05 * peak(parts[0]))
    beside.set_xlim(0, 1.05 * peak(parts[1]))
    above.set_axis_off()
    beside.set_axis_off()
    return ax


def _marginals(joint: Distribution) -> list[Univariate]:
    return [marginal.entries()[()] for marginal in joint.by_variable()]
