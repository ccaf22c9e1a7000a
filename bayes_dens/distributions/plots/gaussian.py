"""Probability ellipses and the iso-lines of quadratic forms."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from ..._data.arguments import CI_PROB, probability
from ..._data.arrays import floats
from ..._data.points import read_points
from ..._plotting import COLORS, GREY, Style, nth_style, one_axes, panels, text
from ..._types import Array, Data
from .curves import add_legend

if TYPE_CHECKING:
    from ..multivariate.elliptical import Elliptical

_MOST_CURVES = 32
_MOST_VARIABLES = 6


def plot_ellipses(
    distribution: Elliptical,
    ax: Axes | list[Axes] | None,
    prob: Data,
    data: Data,
    principal_axes: bool,
    style: Style,
) -> Axes | list[Axes]:
    """See `Elliptical.plot`."""
    size = distribution.size
    count = math.prod(distribution.batch_shape)
    names = distribution.names or [f"x[{i}]" for i in range(size)]
    if size == 1:
        ax = distribution[(distribution.names or [0])[0]].plot(one_axes(ax), **style)
        ax.set_xlabel(text(names[0]))
        return ax
    if size > _MOST_VARIABLES or count > _MOST_CURVES:
        raise ValueError(
            f"A plot shows at most {_MOST_VARIABLES} variables and {_MOST_CURVES} distributions, "
            f"not {size} and {count}. Choose some with .marginal() or .sel()."
        )
    default = CI_PROB if distribution.batch_shape else (0.5, CI_PROB, 0.99)
    given = floats(default if prob is None else prob, "prob").ravel().tolist()
    probs = sorted(probability(p, "prob") for p in given or [None])
    if data is not None:
        data = read_points(data, "data", dim=size, names=distribution.names).values
    pairs = list(itertools.combinations(range(size), 2))
    axes = panels(ax, len(pairs))
    unnamed = distribution.from_arrays(**distribution.arrays)
    for each, (i, j) in zip(axes, pairs, strict=True):
        if data is not None:
            each.plot(data[:, i], data[:, j], ".", color=GREY, markersize=5, alpha=0.8, mew=0)
        pair = unnamed.marginal([i, j])
        for cell, look in enumerate(_looks(distribution, each)):
            one = pair.at_cells(pair.batch_shape, cell)
            _draw(one, each, probs, principal_axes, look | normalize_kwargs(style, Line2D))
        each.set(xlabel=text(names[i]), ylabel=text(names[j]))
    if axes[0].get_legend_handles_labels()[0]:
        title = f"{100 * probs[0]:g}% ellipses" if len(probs) == 1 else None
        add_legend(axes[0], title)
    elif len(probs) == 1:
        axes[0].set_title(f"{100 * probs[0]:g}% ellipse", fontsize="medium")
    return axes[0] if size == 2 else axes


def _looks(distribution: Elliptical, ax: Axes) -> list[Style]:
    """The style of each member of the batch, in colours that ``ax`` has not used for ellipses."""
    drawn = sum(line.get_gid() == "centre" for line in ax.lines)
    shape, labels = distribution.batch_shape, distribution.labels
    cells = labels.cells() if labels else np.ndindex(shape)
    return [
        nth_style(drawn + k) | ({"label": ", ".join(map(str, cell))} if shape else {})
        for k, cell in enumerate(cells)
    ]


def _draw(one: Elliptical, ax: Axes, probs: list[float], arrows: bool, style: Style) -> None:
    label = style.pop("label", None)
    for rank, prob in enumerate(probs):
        curve = one.ellipse(prob)
        shown = {"label": text(label)} if label is not None and rank == 0 else {}
        look: Style = {"linewidth": 1.8 * 0.75**rank} | style | shown
        [line] = ax.plot(*curve.T, **look)
        if len(probs) > 1:
            ax.annotate(
                f"{100 * prob:g}%",
                curve[curve[:, 1].argmax()],
                xytext=(0, 2),
                textcoords="offset points",
                color=line.get_color(),
                fontsize="x-small",
                ha="center",
            )
    ax.plot(*one.mu, "+", color=line.get_color(), gid="centre")
    if arrows:
        variances, directions = one.principal_axes()
        draw_arrows(ax, one.mu, directions * np.sqrt(variances))


def draw_arrows(ax: Axes, start: Array, columns: Array) -> None:
    """An arrow from ``start`` along each column."""
    look = {"arrowstyle": "-|>", "color": COLORS[4], "shrinkA": 0, "shrinkB": 0, "linewidth": 1.5}
    for column in columns.T:
        ax.annotate("", tuple(start + column), tuple(start), arrowprops=look)


def isoline_style(base: float, reach: float, is_saddle: bool) -> Style:
    """Levels within ``reach`` of a quadratic form's central value, dashed below that ``base``."""
    steps = np.arange(-7, 8) / 8  # squared below, so that the lines are evenly spaced
    steps = steps if is_saddle else steps[steps != 0]
    dashes = ["--" if step < 0 else "-" for step in steps]
    return {"levels": base + reach * steps * np.abs(steps), "linestyles": dashes}
