"""A regression line over its data, with bands for the mean and for a new observation."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.arguments import probability
from .._data.containers import open_container
from .._plotting import COLORS, GREY, one_axes, text
from .._types import Data
from ..conjugate.fitting import observe, request_of
from ..display import listing
from ..distributions.plots.curves import add_legend
from ..distributions.scalar.continuous import StudentT

if TYPE_CHECKING:
    from .fit import RegressionFit

#: The most points that are drawn; of more, an even selection is.
_MAX_POINTS = 5000
_BAND_ALPHA = {"the mean": 0.35, "a new observation": 0.12}


def plot_regression(
    fit: RegressionFit, data: Data, x: Hashable, X: Data, ci_prob: float, ax: Axes | None
) -> Axes:
    """See `RegressionFit.plot_regression`."""
    ci_prob = probability(ci_prob, "ci_prob")
    if fit.aligned.shape:
        raise ValueError("A regression is drawn for one group; select it with .sel().")
    response, predictors = _read(fit, data, X)
    categories = fit.formula.categories if fit.formula else {}
    x = _horizontal(predictors, categories, x)
    few = (name for name, levels in categories.items() if len(levels) <= len(COLORS))
    hue = next((name for name in few if name != x), None)
    held = {
        name: column.mode().iloc[0] if name in categories else column.median()
        for name, column in predictors.items()
        if name not in (x, hue)
    }
    determines = fit._determines  # noqa: SLF001
    drawn = determines(predictors) & determines(_with(predictors, held))
    if not drawn.any():
        raise ValueError(f"The data does not determine the mean with {listing(held)} held fixed.")
    response, predictors = response[drawn], predictors[drawn].reset_index(drop=True)
    moved = _with(predictors, held)
    shift = fit.mean_response(moved).plain.mu - fit.mean_response(predictors).plain.mu
    adjusted = response.to_numpy() + shift

    ax = one_axes(ax)
    levels = categories.get(cast("str", x))
    lines = categories[hue] if hue else [None]
    for place, (level, color) in enumerate(zip(lines, COLORS, strict=False)):
        own = (predictors[hue] == level).to_numpy() if hue else np.ones(len(moved), dtype=bool)
        if not own.any():
            continue
        seen = predictors[x][own]
        values = levels or np.linspace(seen.min(), seen.max(), 200)
        grid = _with(moved[own].iloc[np.zeros(len(values), dtype=int)], {x: values})
        label = text(f"{hue} = {level}") if hue else "mean"
        if levels:
            offset = 0.6 * (place - (len(lines) - 1) / 2) / len(lines)
            along = np.arange(len(levels)) + offset
            positions = along[pd.Index(levels).get_indexer(seen)]
        else:
            along = np.asarray(values)
            positions = seen.to_numpy()
        known = determines(grid)
        along, grid = along[known], grid[known]
        mean = fit.mean_response(grid).plain
        new = cast("StudentT", fit.predictive(grid)).plain
        draw_band, width = (ax.vlines, 14) if levels else (ax.fill_between, 0)
        for band, alpha in zip((mean, new), _BAND_ALPHA.values(), strict=True):
            draw_band(along, *band.eti(ci_prob), color=color, alpha=alpha, linewidth=width)
        ax.plot(along, mean.mu, "_" if levels else "-", color=color, markersize=14, label=label)
        dots = color if hue else "black"
        ax.plot(positions, adjusted[own], ".", color=dots, alpha=0.6, markersize=4)
    if levels:
        ax.set_xticks(range(len(levels)), map(text, levels))
        ax.set_xlim(-0.5, len(levels) - 0.5)
    for name, alpha in _BAND_ALPHA.items():
        ax.fill_between([], [], color=GREY, alpha=alpha, label=f"{100 * ci_prob:g}% for {name}")
    varying = [str(name) for name in held if predictors[name].nunique() > 1]
    others = ", ".join(varying) if len(varying) < 3 else "the other columns"
    title = f"{response.name}\n(adjusted for {others})" if varying else response.name
    ax.set(xlabel=text(x), ylabel=text(title))
    add_legend(ax)
    return ax


def _read(fit: RegressionFit, data: Data, X: Data) -> tuple[pd.Series, pd.DataFrame]:
    """The response and the predictors of complete rows."""
    if fit.formula is None:
        columns = observe(request_of(fit.model, data, None, None, {"X": X}, fit.digest)).flat()
        response = pd.Series(columns.columns["x"], name=open_container(data, "data").title or "y")
        variables = fit.digest.variables
        predictors = pd.DataFrame(columns.columns["X"], columns=variables and variables.names)
    else:
        response = fit.formula.design(data).y
        predictors = fit.formula.read(data, fit.formula.predictors).frame()
    rows = np.flatnonzero(response.notna())
    if not len(rows):
        raise ValueError("data has no complete row to draw.")
    rows = rows[:: -(-len(rows) // _MAX_POINTS)]
    return response.iloc[rows], predictors.iloc[rows].reset_index(drop=True)


def _horizontal(
    predictors: pd.DataFrame, categories: dict[str, list[Hashable]], x: Hashable
) -> Hashable:
    if x is None:
        varying = [name for name, column in predictors.items() if column.nunique() > 1]
        if not varying:
            raise ValueError("No predictor varies in data, so there is no line to draw.")
        return next((name for name in varying if name not in categories), varying[0])
    if not isinstance(x, Hashable) or x not in predictors:
        raise ValueError(f"x must be one of {listing(predictors.columns)}, not {x!r:.80}.")
    return x


def _with(table: pd.DataFrame, values: dict[Hashable, Data]) -> pd.DataFrame:
    """A copy of ``table`` with these columns set."""
    table = table.reset_index(drop=True)
    for name, value in values.items():
        table[name] = value
    return table
