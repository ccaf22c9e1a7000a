"""A check's draws under the claimed densities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._numerics.special import quiet
from .._plotting import COLORS, panels, text
from ..distributions.plots.curves import frame, histogram, span
from .comparison import blocks, is_discrete
from .report import CheckReport

MAX_PANELS = 6


@quiet
def plot_check(report: CheckReport, ax: Any = None) -> Any:
    """A panel for each claimed scalar; of many, or given one axes, for those that differ most."""
    if report.draws is None or "z_mean" not in report.summary.columns:
        raise ValueError(
            "There is nothing to draw: the check needs the method 'mcmc' and marginals."
        )
    worst = report.summary.filter(regex="^z_").abs().max(axis=1).dropna()
    count = MAX_PANELS if ax is None else 1 if isinstance(ax, Axes) else np.size(ax)
    chosen = set(worst.nlargest(count).index)
    cells = [
        (row, block, place)
        for block in blocks(report.layouts, report.marginals, report.draws)
        for row, place in zip(block.rows, np.ndindex(block.batch), strict=True)
        if row in chosen
    ][:count]
    axes = panels(ax, len(cells))
    for each, (row, block, place) in zip(axes, cells, strict=True):
        exact, values = block.exact, block.draws[(slice(None), slice(None), *place)].ravel()
        assert exact is not None
        ends: Any = [
            np.broadcast_to(exact.raw.ppf(np.float64(q)), block.batch)[place]
            for q in (0.002, 0.998)
        ]
        low, high = np.quantile(values, [0.1, 0.9])
        own = np.clip(np.quantile(values, [0.002, 0.998]), 3 * low - 2 * high, 3 * high - 2 * low)
        reach = 2 * abs(np.nanmean(ends) - values.mean()) if report.verdict == "disagree" else 0
        ends = np.clip(
            np.where(np.isfinite(ends), ends, own),
            own[0] - np.ptp(own) - reach,
            own[1] + np.ptp(own) + reach,
        )
        within, whole = (
            span(tuple(own), tuple(ends) if report.verdict == "disagree" else tuple(own)),
            is_discrete(exact),
        )
        within = (np.floor(within[0]), np.ceil(within[1])) if whole else within
        height = histogram(each, values, within, whole, "MCMC")
        x = np.linspace(*within, 400)
        x = np.unique(np.round(x)) if whole else x
        y = np.broadcast_to(
            exact.raw.pdf(x.reshape(-1, *(1,) * len(place))), (len(x), *block.batch)
        )[(slice(None), *place)]
        each.plot(x, y, "o" if whole else "-", color=COLORS[0], linewidth=1.8, label="claim")
        frame(
            each,
            within,
            max(height, min(np.nanmax(y), 5 * height)),
            text(row),
            "probability" if whole else "density",
        )
        each.set_title(f"largest |z| = {worst[[row]].max():.1f}", fontsize="medium")
    return axes[0] if len(axes) == 1 else np.array(axes)
