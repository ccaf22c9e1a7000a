"""Plots of a comparison and of a plan."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .._plotting import COLORS, GREY, legend_below, nth_style, one_axes, text

#: The most lifts that one plot holds.
MAX_LINES = 60


def plot_lifts(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Each lift with its interval, one a line, against zero and the region of equivalence."""
    attrs = result.attrs
    over = next(dim for dim in result.coords if str(dim) == attrs["over"])
    result = result if over in result.dims else result.expand_dims(over)
    segments = [dim for dim in result["lift"].dims if dim != over]
    lifts = result[["lift", "lift_lower", "lift_upper"]].to_dataframe([*segments, over])
    lifts = lifts.dropna(subset="lift")
    if not 0 < len(lifts) <= MAX_LINES:
        raise ValueError(
            f"A plot holds 1 to {MAX_LINES} lifts, not {len(lifts):,}. Select some with .sel()."
        )
    ax = one_axes(ax, height=max(1.7 + 0.26 * len(lifts), 2.4))
    colours = result.encoding.get("colours") or {
        arm: i for i, arm in enumerate(result.indexes[over])
    }
    keys = lifts.index.to_frame(index=False)
    for place, (arm, row) in enumerate(zip(keys[over], lifts.itertuples(), strict=True)):
        colour = nth_style(colours.get(arm, 0))["color"]
        ax.hlines(place, row.lift_lower, row.lift_upper, color=colour, linewidth=2)
        ax.plot(row.lift, place, "o", color=colour)
    ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    if "rope" in attrs:
        ends = np.clip(attrs["rope"], *_span(ax, attrs["rope"]))
        ax.axvspan(*ends, color=GREY, alpha=0.15, linewidth=0, label="practically equivalent")
        legend_below(ax)
    names = [", ".join(map(str, key)) for key in keys.itertuples(index=False)]
    ax.set_yticks(range(len(names)), map(text, names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_ylabel(text(", ".join(map(str, keys.columns))))
    mass = f"{100 * attrs['ci_prob']:g}% interval"
    ax.set_xlabel(text(f"lift in {attrs['quantity']} against {attrs['baseline']}, with {mass}"))
    if attrs["lift"] == "relative":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _span(ax: Axes, rope: list[float]) -> tuple[float, float]:
    """The view, widened to the finite ends of ``rope``."""
    ends = [*ax.get_xlim(), *filter(np.isfinite, rope)]
    return min(ends), max(ends)


def plot_plan(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """How often an experiment is decided, and decided wrongly, against its size."""
    ax = one_axes(ax)
    result = result.sortby("n")
    ax.plot(result["n"], result["p_decided"], "o-", color="black", label="decided")
    ax.plot(result["n"], result["p_wrong"], "s--", color=COLORS[4], label="decided wrongly")
    ax.set(xscale="log", xlabel="rows an arm", ylabel="share of experiments", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small")
    return ax
