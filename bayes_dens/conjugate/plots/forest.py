"""Intervals of many groups, one a line."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from ..._data.arguments import CI_PROB
from ..._plotting import COLORS, one_axes, text
from ...distributions.plots.curves import short
from ...distributions.summary import summarize
from ..fit import Fit

#: Past this many lines, they are sorted and lose their labels.
_LABELLED = 60


def plot_forest(
    fit: Fit,
    var_name: str | None = None,
    ci_prob: float = CI_PROB,
    ci_kind: str = "eti",
    ax: Any = None,
) -> Any:
    """The median, the central 50% and the ``ci_prob`` interval of each scalar of one unknown."""
    marginal, name = fit.marginal(var_name), var_name or fit.model.unknowns[0]
    # The lines of an entry such as "p[red]" are labelled by their groups alone.
    stem = name.partition("[")[0] if marginal.batch_shape else name
    outer, inner, middle = (
        summarize({stem: marginal}, prob, kind).iloc[:, 2:]
        for prob, kind in ((ci_prob, ci_kind), (0.5, ci_kind), (1e-9, "eti"))
    )
    count, median = len(outer), middle.to_numpy()[:, 0]
    if ax is None:
        height = float(np.clip(1.2 + 0.26 * count, 2.2, 12 if count <= _LABELLED else 5))
        ax = plt.subplots(figsize=(6.4, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    ax, few = one_axes(ax), count <= _LABELLED
    places = np.arange(count) if few else np.argsort(np.argsort(median))
    for table, width, mass in (
        (outer, 1.2, f"{100 * ci_prob:g}"),
        (inner, 3.5 if few else 1.2, "50"),
    ):
        look = {"linewidth": width, "alpha": 1 if few or table is inner else 0.35}
        ax.hlines(
            places, *table.to_numpy().T, color=COLORS[0], label=f"{mass}% {ci_kind.upper()}", **look
        )
    dots = {"markersize": 6, "markerfacecolor": "white"} if few else {"markersize": 1.5}
    ax.plot(median, places, "o", color=COLORS[0] if few else "black", label="median", **dots)
    dims = ", ".join(map(str, marginal.labels.dims)) if marginal.labels else ""
    if few:
        ax.set_yticks(places, [text(short(label)) for label in outer.index])
    ax.set(
        xlabel=text(name),
        ylabel=text(dims if few else f"{dims or 'groups'}, in order of the median"),
    )
    ax.set_ylim(count - 0.4, -0.6)
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
