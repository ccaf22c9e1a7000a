"""A check's draws under the claimed densities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .._numerics.special import quiet
from .._numerics.types import Shape
from .._plotting import COLORS, panels, text
from ..distributions.plots.curves import frame, histogram, span
from .comparison import Block, blocks, is_discrete

if TYPE_CHECKING:
    from .report import CheckReport

MAX_PANELS = 6


@quiet
def plot_check(report: "CheckReport", ax: Axes | Sequence[Axes] | None = None) -> Axes | np.ndarray:
    """A panel for each claimed scalar; of many, or given one axes, for those that differ most."""
    if report.draws is None or "z_mean" not in report.summary.columns:
        raise ValueError(
            "There is nothing to draw: the check needs the method 'mcmc' and marginals."
        )
    worst = report.summary.filter(regex="^z_").abs().max(axis=1).dropna()
    count = MAX_PANELS if ax is None else 1 if isinstance(ax, Axes) else np.asarray(ax).size
    chosen = set(worst.nlargest(count).index)
    cells = [
        (row, block, place)
        for block in blocks(report.layouts, report.marginals, report.draws)
        for row, place in zip(block.rows, np.ndindex(block.batch), strict=True)
        if row in chosen
    ][:count]
    axes = panels(ax, len(cells))
    for each, (row, block, place) in zip(axes, cells, strict=True):
        _draw_scalar(each, row, block, place, report.verdict == "disagree")
        each.set_title(f"largest |z| = {worst[[row]].max():.1f}", fontsize="medium")
    return axes[0] if len(axes) == 1 else np.array(axes)


def _draw_scalar(ax: Axes, name: str, block: Block, place: Shape, differs: bool) -> None:
    """Over the range of the draws, widened towards the claim if that ``differs``."""
    assert block.exact is not None
    exact = block.exact.raw
    values = block.draws[:, :, *place].ravel()
    low, high = np.quantile(values, [0.1, 0.9])
    own = ends = np.clip(
        np.quantile(values, [0.002, 0.998]), 3 * low - 2 * high, 3 * high - 2 * low
    )
    if differs:
        ends = np.array(
            [np.broadcast_to(exact.ppf(q), block.batch)[place] for q in np.array([0.002, 0.998])]
        )
        ends = np.where(np.isfinite(ends), ends, own)
        reach = np.ptp(own) + 2 * abs(ends.mean() - values.mean())
        ends = np.clip(ends, own[0] - reach, own[1] + reach)
    within = span(tuple(own), tuple(ends))
    if whole := is_discrete(block.exact):
        within = (np.floor(within[0]), np.ceil(within[1]))
    height = histogram(ax, values, within, whole, "MCMC")
    x = np.linspace(*within, 400)
    x = np.unique(np.round(x)) if whole else x
    densities = exact.pdf(x.reshape(-1, *(1,) * len(place))) + np.zeros(block.batch)
    y = np.moveaxis(densities, 0, -1)[place]
    ax.plot(x, y, "o" if whole else "-", color=COLORS[0], linewidth=1.8, label="claim")
    top = max(height, min(np.nanmax(y), 5 * height))
    frame(ax, within, top, text(name), "probability" if whole else "density")
