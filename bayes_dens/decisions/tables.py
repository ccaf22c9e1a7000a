"""A comparison and a plan as Datasets that display as a report's tables, and plot themselves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from .. import display
from .._numerics.special import quiet
from .._types import Array
from ..results.summary import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: What a family may count besides its rows; see `Family.sample_sizes`.
_SIZES = ("trials", "exposure", "nonzero")
#: The most lifts that one plot holds.
MAX_LINES = 60
_NO_MEAN = {
    "medians": "Where a posterior has no mean, estimates and lifts are of medians.",
    "capped": "The posterior has no mean: estimates and lifts are of medians, and losses cap its "
    "top millionth.",
}


class _Plot:
    """xarray's ``Dataset.plot``, which can also be called."""

    def __init__(self, draw: Callable[..., Axes], result: xr.Dataset) -> None:
        self._draw = draw
        self._result = result

    def __call__(self, ax: Axes | None = None) -> Axes:
        return self._draw(self._result, ax)

    def __getattr__(self, name: str) -> Any:
        return getattr(xr.Dataset.plot(self._result), name)


class _Report(xr.Dataset):
    """A Dataset that displays as a table, while it keeps the variables and attrs for one."""

    __slots__ = ()
    _probabilities: ClassVar[tuple[str, ...]]
    _others: ClassVar[tuple[str, ...]] = ()
    _settings: ClassVar[tuple[str, ...]]

    def table(self) -> pd.DataFrame:
        """The display's table, as text for a report. ``to_dataframe()`` has the numbers.

        Returns
        -------
        DataFrame
        """
        if not self._is_intact():
            raise ValueError("This result has lost variables or attrs. Use to_dataframe() instead.")
        return self._table(self._numbers(None))

    def _headlines(self) -> list[str]:
        raise NotImplementedError

    def _table(self, numbers: pd.DataFrame) -> pd.DataFrame:
        raise NotImplementedError

    def _row_keys(self) -> list[Hashable]:
        return list(self[self._probabilities[0]].dims)

    def _is_intact(self) -> bool:
        names = self._probabilities + self._others
        if not (set(names) <= set(self.data_vars) and set(self._settings) <= set(self.attrs)):
            return False
        found = (self[name] for name in self._probabilities)
        return all(each.dtype == float and not (each > 1).any() for each in found)

    def _numbers(self, most: int | None) -> pd.DataFrame:
        """The first ``most`` rows, or a few more."""
        dims = self._row_keys()
        if not dims:
            return pd.DataFrame({name: [v.to_numpy()[()]] for name, v in self.variables.items()})
        return self.isel(dict.fromkeys(dims, slice(most))).to_dataframe(dims).iloc[:most]

    def _cells(self) -> tuple[list[str], Iterable[list[str]]]:
        table = self._table(self._numbers(display.MAX_ROWS + 1))
        keys = table.index.to_frame().astype(str).agg(", ".join, axis=1) if len(table) else []
        rows = ([key, *row] for key, row in zip(keys, table.to_numpy(), strict=True))
        return [", ".join(map(str, self._row_keys())), *table.columns], rows

    def __repr__(self) -> str:
        if not self._is_intact():
            return super().__repr__()
        return "\n".join([*self._headlines(), display.text_table(*self._cells())])

    def _repr_html_(self) -> str:
        if not self._is_intact():
            return display.without_mathjax(super()._repr_html_())
        title, *lines = self._headlines()
        return display.html_card(title, lines, display.html_table(*self._cells()))


class Comparison(_Report):
    """The result of ``compare``: an xarray Dataset with `table` and `plot`."""

    __slots__ = ()
    _probabilities = ("p_best", "p_beats_baseline")
    _others = (
        *("expected_loss", "lift", "lift_lower", "lift_upper", "n"),
        *("estimate", "estimate_lower", "estimate_upper"),
    )
    _settings = ("quantity", "over", "baseline", "best", "lift", "ci_prob")

    @property
    def plot(self) -> _Plot:  # type: ignore[override]
        """``plot(ax=None)`` draws each lift with its interval, and returns the Axes."""
        return _Plot(_plot_lifts, self)

    def _row_keys(self) -> list[Hashable]:
        """The segments, then the arms."""
        return sorted(super()._row_keys(), key=lambda dim: str(dim) == self.attrs["over"])

    def _headlines(self) -> list[str]:
        attrs = self.attrs
        better = "more" if attrs["best"] == "max" else "less"
        lines = [
            f"Comparison of {attrs['quantity']} by {attrs['over']}, where {better} is better",
            f"Lifts are against {attrs['baseline']}. Intervals hold {100 * attrs['ci_prob']:g}%.",
        ]
        if "rope" in attrs:
            ends = (self._lift(end, None) for end in attrs["rope"])
            lines[1] += " A lift from {} to {} counts as equivalent.".format(*ends)
        if "no_mean" in attrs:
            lines.append(_NO_MEAN[attrs["no_mean"]])
        return lines

    def _lift(self, value: float, width: float | None) -> str:
        if self.attrs["lift"] == "relative":
            return _signed(100 * value, width and 100 * width) + "%"
        return _signed(value, width)

    def _table(self, numbers: pd.DataFrame) -> pd.DataFrame:
        def interval(name: str, show: Callable[[float, float], str]) -> list[str]:
            rows = numbers[[name, f"{name}_lower", f"{name}_upper"]].to_numpy(float)
            return _intervals(show, rows)

        sizes = [name for name in _SIZES if name in numbers and (self[name] != self["n"]).any()]
        # Rows say nothing of the sample's size where each has its own trials or exposure.
        sizes = sizes if {"trials", "exposure"} & set(sizes) else ["n", *sizes]
        columns: dict[str, Iterable[str]] = {name: map(_count, numbers[name]) for name in sizes}
        columns["estimate"] = interval("estimate", _rounded)
        columns["lift"] = interval("lift", self._lift)
        for name in ("p_beats_baseline", "p_equivalent", "p_best"):
            if name in numbers:
                columns[name] = map(_percentage, numbers[name])
        losses = numbers["expected_loss"]
        columns["expected_loss"] = (
            "" if np.isnan(x) else display.number(x, None, 2) for x in losses
        )
        return Table({name: list(cells) for name, cells in columns.items()}, index=numbers.index)


class ExperimentPlan(_Report):
    """The result of ``plan``: an xarray Dataset over ``n``, with `table` and `plot`."""

    __slots__ = ()
    _probabilities = ("p_decided", "p_wrong")
    _settings = ("threshold", "simulations")

    @property
    def plot(self) -> _Plot:  # type: ignore[override]
        """``plot(ax=None)`` draws both probabilities against ``n``, and returns the Axes."""
        return _Plot(_plot_plan, self)

    def _headlines(self) -> list[str]:
        count = self.attrs["simulations"]
        return [
            f"Experiments in which an arm's p_best reaches {self.attrs['threshold']:g}",
            f"Of {count:,} simulated for each n; standard errors are up to {count**-0.5 / 2:.1%}.",
        ]

    def _table(self, numbers: pd.DataFrame) -> pd.DataFrame:
        sizes = numbers[[name for name in self.coords if str(name).startswith("n_")]].map(_count)
        shares = numbers[list(self._probabilities)].map("{:.1%}".format)
        return Table(pd.concat([sizes, shares], axis=1))


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else display.number(value)


def _percentage(value: float) -> str:
    """A percentage that never rounds to certainty."""
    if np.isnan(value):
        return ""
    return "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else f"{value:.1%}"


def _rounded(value: float, width: float | None) -> str:
    """``value`` to the second digit of ``width``."""
    if not (width and 1e-7 < width < 1e9 and abs(value) < 1e15):
        return display.number(value, width, digits=3)
    decimals = 1 - int(np.floor(np.log10(width)))
    return f"{value:,.{max(decimals, 0)}f}"


def _signed(value: float, width: float | None) -> str:
    return ("+" if value > 0 else "") + _rounded(value, width)


@quiet  # an interval may have infinite ends
def _intervals(show: Callable[[float, float], str], rows: Array) -> list[str]:
    """Each row ``(centre, low, high)`` as text. Rows of a like width get the same digits."""
    centre, low, high = rows.T
    widths = np.minimum(high - low, 4 * np.minimum(abs(centre - low), abs(high - centre)))
    widths = np.fmax(widths / 5, np.fmin.reduce(widths, initial=np.inf))
    return [
        "" if np.isnan(row[0]) else "{} ({} to {})".format(*(show(x, width) for x in row))
        for row, width in zip(rows.tolist(), widths.tolist(), strict=True)
    ]


def _plot_lifts(result: xr.Dataset, ax: Axes | None) -> Axes:
    """Each lift with its interval, one a line, against zero and the region of equivalence."""
    from matplotlib.ticker import PercentFormatter

    from .._plotting import GREY, legend_below, nth_style, one_axes, text

    attrs = result.attrs
    over = next(dim for dim in result.coords if str(dim) == attrs["over"])
    result = result if over in result.dims else result.expand_dims(over)
    segments = [dim for dim in result["lift"].dims if dim != over]
    lifts = result[["lift", "lift_lower", "lift_upper"]].to_dataframe([*segments, over])
    lifts = lifts.dropna(subset="lift")
    if lifts.empty:
        raise ValueError(f"There is no lift to plot: no arm ran beside {attrs['baseline']!r}.")
    if len(lifts) > MAX_LINES:
        raise ValueError(
            f"A plot holds 1 to {MAX_LINES} lifts, not {len(lifts):,}. Select some with .sel()."
        )
    ax = one_axes(ax, height=max(1.7 + 0.26 * len(lifts), 2.4))
    in_order = {arm: i for i, arm in enumerate(result.indexes[over])}
    colours = result.encoding.get("colours", in_order)
    keys = lifts.index.to_frame(index=False)
    for place, (arm, row) in enumerate(zip(keys[over], lifts.itertuples(), strict=True)):
        colour = nth_style(colours.get(arm, 0))["color"]
        ax.hlines(place, row.lift_lower, row.lift_upper, color=colour, linewidth=2)
        ax.plot(row.lift, place, "o", color=colour)
    ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    if "rope" in attrs:
        view = [*ax.get_xlim(), *filter(np.isfinite, attrs["rope"])]
        ends = np.clip(attrs["rope"], min(view), max(view))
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


def _plot_plan(result: xr.Dataset, ax: Axes | None) -> Axes:
    """How often an experiment is decided, and decided wrongly, against its size."""
    from .._plotting import COLORS, one_axes

    ax = one_axes(ax)
    result = result.sortby("n")
    ax.plot(result["n"], result["p_decided"], "o-", color="black", label="decided")
    ax.plot(result["n"], result["p_wrong"], "s--", color=COLORS[4], label="decided wrongly")
    ax.set(xscale="log", xlabel="rows an arm", ylabel="share of experiments", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend(frameon=False, fontsize="small")
    return ax
