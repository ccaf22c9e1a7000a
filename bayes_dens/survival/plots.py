"""Fitted survival curves over the Kaplan-Meier estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .._data.arguments import probability
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, one_axes, text
from ..conjugate.plots.predictive import draw_kaplan_meier

if TYPE_CHECKING:
    from .fit import WeibullFit

_DRAWS = 2000


@quiet
def plot_survival(fit: WeibullFit, ci_prob: float, ax: Axes | None) -> Axes:
    """See `WeibullFit.plot`. A group without a proper posterior shows only its data."""
    tails = 0.5 + np.array([-0.5, 0.5]) * probability(ci_prob, "ci_prob")
    if len(fit.parts) > len(COLORS):
        raise ValueError(f"The plot holds {len(COLORS)} groups; fit the rows of fewer.")
    ax = one_axes(ax)
    rows = fit.lifetimes
    grid = np.linspace(0, 1.1 * rows.times.max(initial=fit.prior.guess or 0), 200)
    cells = fit.groups.cells() if fit.groups else np.ndindex(rows.tally.digest.shape)
    rng = np.random.default_rng(0)
    for color, cell, own, part in zip(COLORS, cells, rows.by_group(), fit.parts, strict=False):
        label = text(", ".join(map(str, cell)) or "predictive")
        steps = draw_kaplan_meier(ax, rows.times[own], rows.events[own], rows.counts[own], color)
        if not part.is_proper:
            steps[0].set_label(label)
            continue
        shapes, scales = part.draw(rng, _DRAWS)
        curves = np.exp(-((grid[:, None] / scales) ** shapes))
        band = np.quantile(curves, tails, axis=1)
        ax.fill_between(grid, *band, color=color, alpha=0.15, linewidth=0)
        ax.plot(grid, part.survival(grid), color=color, linewidth=1.8, label=label)
    ax.plot([], [], color=GREY, linewidth=1, label="data (Kaplan-Meier)")
    ax.fill_between([], [], color=GREY, alpha=0.15, label=f"{100 * ci_prob:g}% interval")
    ax.set(xlabel=text(rows.title), ylabel="share surviving", ylim=(0, 1.03))
    ax.legend(frameon=False, fontsize="small")
    return ax
