"""Probability ellipses and the iso-lines of quadratic forms."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from ..._data.arguments import CI_PROB, probability
from ..._data.arrays import floats
from ..._data.points import read_points
from ..._plotting import COLORS, GREY, nth_style, one_axes, panels, text

_MOST_CURVES, _MOST_VARIABLES = 32, 6


def plot_ellipses(
    distribution: Any,
    ax: Any = None,
    *,
    prob: Any = None,
    data: Any = None,
    principal_axes: bool = False,
    **style: Any,
) -> Any:
    """Draw the ellipses that hold ``prob`` of a multivariate normal or Student distribution.

    More than two variables get a panel for each pair, and one gets its density.

    Parameters
    ----------
    prob : float or sequence of float, optional
        By default 50%, 89% and 99%; for a batch, 89%.
    data : optional
        Points to draw underneath, one a row.
    principal_axes : bool
        Also draw the eigenvectors, one standard deviation long. They look perpendicular only if
        both axes have the same scale.
    **style
        Passed to Matplotlib's ``plot``, such as ``color`` and ``label``.
    """
    size, count = distribution.size, math.prod(distribution.batch_shape)
    names = distribution.names or [f"x[{i}]" for i in range(size)]
    if size == 1:
        ax = distribution[(distribution.names or [0])[0]].plot(ax, **style)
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
    axes, unnamed = panels(ax, len(pairs)), distribution.from_arrays(**distribution.arrays)
    for each, (i, j) in zip(axes, pairs, strict=True):
        if data is not None:
            each.plot(data[:, i], data[:, j], ".", color=GREY, markersize=5, alpha=0.8, mew=0)
        pair = unnamed.marginal([i, j])
        for place, look in zip(
            np.ndindex(pair.batch_shape), _looks(distribution, each), strict=False
        ):
            one = pair.map_batch(lambda values, place=place: values[place])
            _draw(one, each, probs, principal_axes, look | normalize_kwargs(style, Line2D))
        each.set(xlabel=text(names[i]), ylabel=text(names[j]))
    if axes[0].get_legend_handles_labels()[0]:
        title = f"{100 * probs[0]:g}% ellipses" if len(probs) == 1 else None
        axes[0].legend(title=title, frameon=False, fontsize="small", title_fontsize="small")
    elif len(probs) == 1:
        axes[0].set_title(f"{100 * probs[0]:g}% ellipse", fontsize="medium")
    return axes[0] if size == 2 else axes


def _looks(distribution: Any, ax: Any) -> list[dict[str, Any]]:
    """The style of each member of the batch, in colours that ``ax`` has not used for ellipses."""
    drawn = sum(line.get_gid() == "centre" for line in ax.lines)
    shape, labels = distribution.batch_shape, distribution.labels
    cells = labels.cells() if labels else np.ndindex(shape)
    return [
        nth_style(drawn + k) | ({"label": ", ".join(map(str, cell))} if shape else {})
        for k, cell in enumerate(cells)
    ]


def _draw(one: Any, ax: Any, probs: list[float], arrows: bool, style: dict[str, Any]) -> None:
    label = style.pop("label", None)
    for rank, prob in enumerate(probs):
        curve = one.ellipse(prob)
        shown = {"label": text(label)} if label is not None and rank == 0 else {}
        [line] = ax.plot(*curve.T, **{"linewidth": 1.8 * 0.75**rank} | style | shown)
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
        _arrows(ax, one.mu, directions * np.sqrt(variances))


def _arrows(ax: Any, start: np.ndarray, columns: np.ndarray) -> None:
    look = {"arrowstyle": "-|>", "color": COLORS[4], "shrinkA": 0, "shrinkB": 0, "linewidth": 1.5}
    for column in columns.T:
        ax.annotate("", start + column, start, arrowprops=look)


def plot_isolines(
    form: Any, ax: Any = None, *, extent: Any = None, principal_axes: Any = None, **style: Any
) -> Any:
    """Draw the iso-lines of a quadratic form in two variables, dashed below its centre's value.

    Parameters
    ----------
    extent : (left, right, bottom, top), optional
        By default, a window about the centre.
    principal_axes : bool, optional
        Also draw the directions of the eigenvectors; by default, if both axes have one scale.
    **style
        Passed to Matplotlib's ``contour``, such as ``levels``.
    """
    if len(form.b) != 2:
        raise ValueError(f"Iso-lines need a form in two variables, not {len(form.b)}.")
    middle = form if form.kind == "degenerate" else form.complete_square()
    steepness = np.sqrt(np.abs(form.A).diagonal())
    # Variables of like scale share one, so that angles are true.
    square = extent is None and not steepness.max() > 10 * steepness.min() > 0
    if extent is None:
        half = 2 / (np.full(2, np.abs(form.A).max() ** 0.5 or 1.0) if square else steepness)
        window = middle.origin[:, None] + half[:, None] * [-1, 1]
    elif (window := floats(extent, "extent")).size != 4 or not (
        np.isfinite(window).all() and (np.diff(window := window.reshape(2, 2)) > 0).all()
    ):
        raise ValueError(f"extent must be (left, right, bottom, top), not {extent!r}.")
    grid = np.stack(np.meshgrid(*np.linspace(window[:, 0], window[:, 1], 201).T), axis=-1)
    values, ax = middle(grid), one_axes(ax)
    if reach := np.abs(values - middle.c).max():
        steps = np.arange(-7, 8) / 8  # squared below, so that the lines are evenly spaced
        steps = steps if form.kind == "hyperbolic" else steps[steps != 0]
        dashes = ["--" if step < 0 else "-" for step in steps]
        levels = {"levels": middle.c + reach * steps * np.abs(steps), "linestyles": dashes}
        look = {"colors": COLORS[0], "linewidths": 1.2} | ({} if "levels" in style else levels)
        ax.contour(grid[..., 0], grid[..., 1], values, **look | style)
    if square if principal_axes is None else principal_axes:
        vectors = form.eigen()[1]
        _arrows(ax, middle.origin, vectors / np.hypot(*(vectors / np.diff(window))) / 4)
    names = form.names or ("x[0]", "x[1]")
    ax.set(xlabel=text(names[0]), ylabel=text(names[1]), title=form.kind)
    ax.set_aspect("equal" if square else "auto")
    return ax
