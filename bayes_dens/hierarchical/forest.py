"""The forest plot of a hierarchical fit: its lines, and how they are drawn."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._data.arguments import choice, probability
from .._data.labels import Labels
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Style, Transform, effect_axis, legend_below, one_axes, text
from .._types import Array
from ..conjugate.estimates import marginal, named_entries
from ..conjugate.posterior_plots import MAX_LABELLED
from ..display import number
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..distributions.scalar.continuous import Beta, Normal
from ..results.export import by_position

if TYPE_CHECKING:
    from .fit import HierarchicalFit

#: Past this many populations or categories, their groups are drawn as one list.
_MAX_SECTIONS = 20
_MEAN = "population mean"
_NEW = "new group"
#: A group's own interval is this far above its line, and the pooled one as far below.
_SHIFT = 0.17
_BLANK = np.full(3, np.nan)


class _Line(NamedTuple):
    """A line of the plot. Its intervals are (estimate, lower end, upper end)."""

    label: str
    #: "heading", "group", `_MEAN` or `_NEW`.
    kind: str
    pooled: Array = _BLANK
    own: Array = _BLANK
    #: The population's mean at the group's moderators.
    fitted: float = np.nan


def own_posterior(fit: HierarchicalFit) -> tuple[Distribution, Array]:
    """Each group's posterior from its own data, and where that is proper.

    The prior is the model's reference prior, or Jeffreys' for probabilities. A sigma that all
    groups share is taken at its posterior median.
    """
    hierarchy = fit.population.hierarchy
    kind, model = hierarchy.kind, hierarchy.aligned.model
    prior = getattr(model, "original", model).reference or {}
    if kind.family is Beta or "a" in kind.zero_counts:
        prior = dict.fromkeys(kind.zero_counts, 0.5)
    own = {key: hierarchy.groups[key] for key in kind.zero_counts}
    proper = kind.has_data(hierarchy.groups)
    for key in own.keys() & {"alpha", "beta", "a"}:
        own[key] = own[key] + prior.get(key, 0.0)
        proper = proper & (own[key] > 0).reshape(*proper.shape, -1).all(axis=-1)
    if "sigma" in fit.population:
        others = tuple(set(range(proper.ndim)) - set(hierarchy.axes))
        own["sigma"] = own["sigma"] * np.expand_dims(fit.population["sigma"].raw.ppf(0.5), others)
    return hierarchy.labelled(kind.family.from_arrays(None, None, **own), None), proper


def _sections(
    fit: HierarchicalFit, name: str, ci_prob: float, ci_kind: str
) -> Iterator[list[_Line]]:
    """For each population, the lines of the scalar ``name``: a heading, groups and summaries."""
    hierarchy, unknowns = fit.population.hierarchy, list(fit.marginals)
    unknown = name.partition("[")[0]  # of "p[red]"
    entries = list(named_entries(unknown, fit.marginal(unknown)))
    this_entry = slice(entries.index(name), None, len(entries))

    def of_name(whole: Distribution) -> Distribution:
        return marginal(marginals(whole, unknowns), name)

    def intervals(scalar: Any) -> Array:
        ends = getattr(scalar.raw, ci_kind)(ci_prob)
        return np.stack([scalar.raw.ppf(0.5), *ends], axis=-1).reshape(-1, 3)

    alone, proper = own_posterior(fit)
    summaries, fitted = {}, np.full(proper.size, np.nan)
    if hierarchy.moderators:
        fitted = np.ravel(fit.population.mean_at().raw.ppf(0.5))
    else:
        if unknown == unknowns[0]:
            summaries[_MEAN] = intervals(fit.population["mean"])[this_entry]
        summaries[_NEW] = intervals(of_name(fit.new_group()))

    _, lower, upper = np.where(proper.ravel(), intervals(of_name(alone)).T, np.nan)
    raw = hierarchy.kind.estimates(hierarchy.groups)[unknowns.index(unknown)].ravel()[this_entry]
    # The interval reaches the estimate even where that is 0 or 1.
    own = np.column_stack([raw, np.minimum(lower, raw), np.maximum(upper, raw)])

    keys = list((fit.groups or by_position(proper.shape)).cells())
    populations = hierarchy.labels or Labels()
    for i, (key, cells) in enumerate(zip(populations.cells(), hierarchy.members, strict=True)):
        heading = [name] if name != unknown else []
        heading += map("{}: {}".format, populations.dims, key)
        lines = [_Line(", ".join(heading), "heading")]
        pooled = intervals(fit.marginal(name).at_cells(proper.shape, cells))
        for cell, interval in zip(cells, pooled, strict=False):
            inner = [label for axis, label in enumerate(keys[cell]) if axis not in hierarchy.axes]
            label = ", ".join(map(str, inner or fit.selection.values()))
            lines.append(_Line(label, "group", interval, own[cell], fitted[cell]))
        yield lines + [_Line(kind, kind, each[i]) for kind, each in summaries.items()]


def _arrange(sections: list[list[_Line]]) -> tuple[list[_Line], Array, bool]:
    """The lines, their places from the top, and whether the groups are few enough for labels."""
    groups = [line for section in sections for line in section if line.kind == "group"]
    is_labelled = len(groups) <= MAX_LABELLED and len(sections) <= _MAX_SECTIONS
    if len(sections) > _MAX_SECTIONS:
        sections = [[_Line("", "heading"), *groups]]
    lines: list[_Line] = []
    for heading, *rest in sections:
        if not is_labelled:
            rest.sort(key=lambda line: line.pooled[0] if line.kind == "group" else np.inf)
        lines += [heading, *rest] if len(sections) > 1 else rest
    steps = {"heading": 1.5, "group": 1 if is_labelled else 16 / len(groups), _MEAN: 1.3, _NEW: 1}
    places = np.cumsum([steps[line.kind] for line in lines])
    return lines, places - places[0], is_labelled


@quiet
def plot_forest(
    fit: HierarchicalFit,
    var_name: str | None,
    ci_prob: float,
    ci_kind: str,
    ax: Axes | None,
    transform: Transform | None,
    no_effect: float | None,
) -> Axes:
    """See `HierarchicalFit.plot_forest`."""
    interval = probability(ci_prob, "ci_prob"), choice(ci_kind, "ci_kind", ("eti", "hdi"))
    if fit.row_order and fit.groups and not fit.selection:
        coords = fit.groups.coords  # with any labels that an update added
        fit = fit.sel({d: [*dict.fromkeys([*o, *coords[d]])] for d, o in fit.row_order.items()})
    name = var_name or next(iter(fit.marginals))
    scalars = named_entries(name, fit.marginal(var_name))
    sections = [section for each in scalars for section in _sections(fit, each, *interval)]
    lines, places, is_labelled = _arrange(sections)
    kinds = np.array([line.kind for line in lines])
    labels = [textwrap.fill(line.label, 40, max_lines=2, placeholder="…") for line in lines]
    has_label = (kinds != "group") | is_labelled
    width = min(max(map(len, labels)), 40) / 14 + (7.3 if is_labelled else 5.4)
    ax = one_axes(ax, 1.9 + 0.3 * places[-1], width)

    show = effect_axis(ax, name, transform)
    own = show(np.array([line.own for line in lines]))
    pooled = show(np.array([line.pooled for line in lines]))
    for each in own, pooled:
        each[:, 1:].sort()  # a decreasing transform swaps the ends
    if no_effect is None and fit.whole.kind.family is Normal and "sigma" not in fit.population:
        no_effect = 0.0
    if no_effect is not None:
        ax.axvline(float(show(no_effect)), color="black", linewidth=0.8, zorder=0)
    mass = f"{100 * ci_prob:g}% {ci_kind.upper()}"
    _draw(ax, kinds, places, own, pooled, is_labelled, mass)
    if fit.whole.moderators:
        fitted = show([line.fitted for line in lines])
        look: Style = {"color": "black", "fillstyle": "none", "markersize": 6 if is_labelled else 2}
        ax.plot(fitted, places + _SHIFT * is_labelled, "D", label="fitted mean", **look)
    if is_labelled:
        _write_numbers(ax, places, {"raw estimate": own, "posterior median": pooled}, mass)
        keys = [dim for dim in (fit.groups or Labels()).dims if dim not in fit.within]
        corner: Style = {"xycoords": ax.get_yaxis_transform(), "ha": "right", "va": "bottom"}
        ax.annotate(text(", ".join(map(str, keys))), (-0.01, -0.7), size="small", **corner)

    ax.set_yticks(places[has_label], np.array(list(map(text, labels)))[has_label], size="small")
    for label, kind in zip(ax.get_yticklabels(), kinds[has_label], strict=True):
        label.set(weight="bold" if kind == "heading" else "normal")
        label.set(style="italic" if kind in (_MEAN, _NEW) else "normal")
    ax.set_ylim(places[-1] + 0.7, -0.7)
    ax.set_ylabel("" if is_labelled else "groups, in order of the median")
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    legend_below(ax)
    return ax


def _draw(
    ax: Axes, kinds: Array, places: Array, own: Array, pooled: Array, is_labelled: bool, mass: str
) -> None:
    """The groups' two intervals, a diamond for each mean and a bar for each new group."""
    groups, means, new = kinds == "group", kinds == _MEAN, kinds == _NEW
    # A wide interval may take as much room again as the estimates do, and then ends in an arrow.
    scale = ax.xaxis.get_transform()
    core = scale.transform(np.append(pooled[groups | means], own[:, 0]))
    core = core[np.isfinite(core)]
    limits = scale.inverted().transform(np.array([-1, 1]) * np.ptp(core) + [core.min(), core.max()])

    def bars(rows: Array, ends: Array, color: str, **style: Any) -> None:
        ax.hlines(rows, *ends.clip(*limits).T, color=color, **style)
        for arrow, cut in ("<", ends[:, 0] < limits[0]), (">", ends[:, 1] > limits[1]):
            ax.plot(ends[cut, int(arrow == ">")].clip(*limits), rows[cut], arrow, color=color)

    rows = places[groups]
    shift, size, alpha = (_SHIFT, 4.5, 1) if is_labelled else (0, 1.5, 0.4)
    if is_labelled:
        bars(rows - shift, own[groups, 1:], GREY, linewidth=1)
    ax.plot(own[groups, 0], rows - shift, "s", color=GREY, markersize=size, label="raw estimate")
    bars(rows + shift, pooled[groups, 1:], COLORS[0], linewidth=1.4, alpha=alpha)
    label = f"partially pooled, {mass}"
    ax.plot(pooled[groups, 0], rows + shift, "o", color=COLORS[0], markersize=size, label=label)
    for row, (median, lower, upper) in zip(places[means], pooled[means].clip(*limits), strict=True):
        ax.fill([lower, median, upper, median], row + np.array([0, 0.35, 0, -0.35]), COLORS[0])
    bars(places[means], pooled[means, 1:], COLORS[0], linewidth=0)  # for their arrows
    if new.any():
        bars(places[new], pooled[new, 1:], COLORS[5], linewidth=4, label="prediction interval")


def _write_numbers(ax: Axes, places: Array, columns: dict[str, Array], mass: str) -> None:
    """Columns to the right of the axes. A typical value and every width get two digits."""
    values = np.vstack(list(columns.values()))
    sizes = np.append(np.ptp(values[:, 1:], axis=1), np.nanmedian(np.abs(values)))
    least = np.min(sizes, where=sizes > 0, initial=1e300)
    decimals = max(0, 1 - math.floor(math.log10(least)))

    def digits(value: float) -> str:
        is_plain = decimals <= 6 and abs(value) < 1e7
        written = f"{value:z.{decimals}f}" if is_plain else number(value, np.nanmedian(sizes), 3)
        return "–" if np.isnan(value) else written.replace("-", "−")

    offset = 0.0
    style: Style = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset fontsize"}
    style |= {"ha": "right", "size": "small", "annotation_clip": False}
    for title, values in columns.items():
        has_value = ~np.isnan(values[:, 0])
        cells = ["{} [{}, {}]".format(*map(digits, row)) for row in values[has_value]]
        offset += 1 + 0.62 * max(map(len, [title, *cells]))
        ax.annotate(f"{title}\n[{mass}]", (1, -0.7), (offset, 0), va="bottom", **style)
        for place, cell in zip(places[has_value], cells, strict=True):
            ax.annotate(cell, (1, place), (offset, 0), va="center", **style)
