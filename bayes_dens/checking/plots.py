"""A check's claim against the draws, or against the true densities."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Style, panels, text
from ..distributions.plots.curves import frame, histogram, span
from .methods.comparison import ScalarBlock
from .methods.distance import MAX_CURVES
from .verdict import Curve

type Panels = Axes | Sequence[Axes] | None


def plot_curves(ax: Panels, curves: Sequence[Curve]) -> Axes | np.ndarray:
    """A panel for each of the first curves."""
    if not (curves := curves[: _room(ax)]):
        raise ValueError("There is nothing to draw: this check found no density to compare.")
    axes = panels(ax, len(curves))
    for each, curve in zip(axes, curves, strict=True):
        _draw_curve(each, curve, legend=each is axes[0])
    return axes[0] if len(axes) == 1 else np.array(axes)


def plot_draws(
    ax: Panels, blocks: Iterable[ScalarBlock], z: pd.Series, verdict: str
) -> Axes | np.ndarray:
    """A histogram under the claimed density, for each of the scalars with the largest ``z``."""
    chosen = set(z.nlargest(_room(ax)).index)
    cells = [(block, i) for block in blocks for i, row in enumerate(block.rows) if row in chosen]
    axes = panels(ax, min(len(cells), _room(ax)))
    for each, (block, i) in zip(axes, cells, strict=False):
        _draw_scalar(each, block, i, differs=verdict == "disagree")
        largest = z[[block.rows[i]]].max()
        each.set_title(f"check: {verdict}; largest |z| = {largest:.1f}", fontsize="medium")
    return axes[0] if len(axes) == 1 else np.array(axes)


def _room(ax: Panels) -> int:
    return MAX_CURVES if ax is None else np.asarray(ax).size


def _draw_scalar(ax: Axes, block: ScalarBlock, cell: int, differs: bool) -> None:
    """Over the range of the draws, widened towards the claim if that ``differs``."""
    assert block.exact is not None
    exact, place = block.exact.raw, np.unravel_index(cell, block.batch)
    values = block.draws[:, :, *place].ravel()
    low, high = np.quantile(values, [0.1, 0.9])
    tails = np.array([0.002, 0.998])
    own = ends = np.clip(np.quantile(values, tails), 3 * low - 2 * high, 3 * high - 2 * low)
    if differs:
        ends = np.array([np.broadcast_to(exact.ppf(q), block.batch)[place] for q in tails])
        ends = np.where(np.isfinite(ends), ends, own)
        reach = np.ptp(own) + 2 * abs(ends.mean() - values.mean())
        ends = np.clip(ends, own[0] - reach, own[1] + reach)
    within = span(tuple(own), tuple(ends))
    if whole := block.exact.is_discrete:
        within = (np.floor(within[0]), np.ceil(within[1]))
    height = histogram(ax, values, within, whole, "MCMC")
    x = np.linspace(*within, 400)
    x = np.unique(np.round(x)) if whole else x
    densities = exact.pdf(x.reshape(-1, *(1,) * len(place))) + np.zeros(block.batch)
    y = np.moveaxis(densities, 0, -1)[place]
    ax.plot(x, y, "o" if whole else "-", color=COLORS[0], linewidth=1.8, label="claim")
    top = max(height, min(np.nanmax(y), 5 * height))
    frame(ax, within, top, text(block.rows[cell]), "probability" if whole else "density")


@quiet  # both densities may be zero
def _draw_curve(ax: Axes, curve: Curve, legend: bool) -> None:
    """Both densities, and on a scale to the right the log of the claim's over the truth's."""
    look: Style = {"marker": "o", "markersize": 4} if curve.discrete else {}
    heights = np.exp([curve.truth, curve.claim])
    lines = ax.plot(curve.x, heights[0], color=GREY, linewidth=4, alpha=0.4, label="truth", **look)
    lines += ax.plot(curve.x, heights[1], color=COLORS[0], linewidth=1.6, label="claim", **look)
    top = np.max(heights, where=np.isfinite(heights), initial=0)
    ylabel = "probability" if curve.discrete else "density"
    frame(ax, (curve.x[0], curve.x[-1]), top, text(curve.name), ylabel)
    ax.legend().remove()
    ratio = curve.claim - curve.truth
    ratio[~np.isfinite(ratio)] = np.nan
    right = ax.twinx()
    lines += right.plot(curve.x, ratio, "--", color=COLORS[4], linewidth=1.2, label="log ratio")
    reach = np.clip(1.4 * np.max(np.abs(np.nan_to_num(ratio))), 0.01, 8)
    right.set_ylim(-reach, reach)
    right.set_ylabel("log(claim / truth)", color=COLORS[4])
    right.tick_params(axis="y", colors=COLORS[4])
    right.spines["top"].set_visible(False)
    if legend:
        place: Style = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "columnspacing": 1}
        ax.legend(handles=lines, frameon=False, fontsize="small", ncols=3, **place)
