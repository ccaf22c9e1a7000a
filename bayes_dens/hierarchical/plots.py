"""The plots of a hierarchical fit: its groups' densities, the forest and the funnel."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from .._data.arguments import choice, probability
from .._data.labels import Labels
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Style, Transform, effect_axis, legend_below, one_axes, text
from .._types import Array
from ..conjugate.conditional import Nodes
from ..conjugate.estimates import marginal, named_entries
from ..conjugate.posterior_plots import MAX_LABELLED
from ..display import number
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..distributions.plots.curves import MAX_CURVES, add_legend, draw_curve, overlay
from ..results.export import by_position
from .means import NormalPopulation
from .shares import DirichletPopulation

if TYPE_CHECKING:
    from .fit import HierarchicalFit

#: Past this many populations or categories, their groups are drawn as one list.
_MAX_SECTIONS = 20
_MEAN = "population mean"
_NEW = "new group"
#: A group's own interval is this far above its line, and the pooled one as far below.
_SHIFT = 0.17
_BLANK = np.full(3, np.nan)
#: With its data repeated this often, a group's posterior mean is its maximum-likelihood estimate.
_ENDLESS = 1e13


def _alone(fit: HierarchicalFit, prior: Mapping[str, float], copies: float = 1.0) -> Distribution:
    """Each group's posterior from ``copies`` of its own data, under these pseudo-counts.

    A sigma that all groups share is taken at its posterior median.
    """
    hierarchy = fit.population.hierarchy
    own = dict(hierarchy.groups)
    for key in own.keys() & {"alpha", "beta", "a"}:
        own[key] = copies * own[key] + prior.get(key, 0.0)
    if "sigma" in fit.population:
        others = tuple(set(range(own["sigma"].ndim)) - set(hierarchy.axes))
        own["sigma"] = own["sigma"] * np.expand_dims(fit.population["sigma"].raw.ppf(0.5), others)
    return hierarchy.labelled(hierarchy.kind.family.from_arrays(None, None, **own), None)


def _scalar(fit: HierarchicalFit, whole: Distribution, name: str | None) -> Any:
    """The marginal of this name, in a distribution of the fit's unknowns."""
    return marginal(marginals(whole, fit.whole.aligned.family.unknowns), name)


def plot(fit: HierarchicalFit, ax: Axes | None) -> Axes:
    """See `HierarchicalFit.plot`."""
    hierarchy, groups = fit.population.hierarchy, fit.marginal()
    count = math.prod(groups.batch_shape)
    has_gaps = len(hierarchy.members[0]) < count
    has_one_mean = not (hierarchy.axes or hierarchy.moderators or groups.event_ndim)
    if not has_one_mean or has_gaps or count > MAX_CURVES // 2:
        return fit.plot_forest(ax=ax)
    ax = overlay(next(iter(fit.marginals)), groups, ax)
    new = _scalar(fit, fit.new_group(), None)
    left, right = ax.get_xlim()
    lower, upper = new.eti(0.995)  # beyond them, a pole of no mass would draw a line
    shown = (max(left, float(lower)), min(right, float(upper)))
    draw_curve(ax, new, shown, color=GREY, linestyle=":", linewidth=2.5, label="a new one")
    title = legend.get_title().get_text() if (legend := ax.get_legend()) else None
    add_legend(ax, title)
    return ax


class _Line(NamedTuple):
    """A line of a forest plot. Its intervals are (estimate, lower end, upper end)."""

    label: str
    #: "heading", "group", `_MEAN` or `_NEW`.
    kind: str
    pooled: Array = _BLANK
    own: Array = _BLANK
    #: The population's mean at the group's moderators.
    fitted: float = np.nan


class Forest:
    """The ``lines`` of `HierarchicalFit.plot_forest`, and their ``places`` from the top."""

    @quiet
    def __init__(self, fit: HierarchicalFit, name: Any, ci_prob: float, ci_kind: str) -> None:
        if fit.row_order and fit.groups and not fit.selection:
            coords = fit.groups.coords  # with any labels that an update added
            fit = fit.sel({d: [*dict.fromkeys([*o, *coords[d]])] for d, o in fit.row_order.items()})
        self.fit = fit
        self.ci_prob = probability(ci_prob, "ci_prob")
        self.ci_kind = choice(ci_kind, "ci_kind", ("eti", "hdi"))
        self.mass = f"{100 * ci_prob:g}% {ci_kind.upper()}"
        self.name = name or next(iter(fit.marginals))
        scalars = named_entries(self.name, fit.marginal(name))
        sections = [section for each in scalars for section in self._sections(each)]

        groups = [line for section in sections for line in section if line.kind == "group"]
        self.is_labelled = len(groups) <= MAX_LABELLED and len(sections) <= _MAX_SECTIONS
        if len(sections) > _MAX_SECTIONS:
            sections = [[_Line("", "heading"), *groups]]
        self.lines: list[_Line] = []
        for heading, *rest in sections:
            if not self.is_labelled:
                rest.sort(key=lambda line: line.pooled[0] if line.kind == "group" else np.inf)
            self.lines += [heading, *rest] if len(sections) > 1 else rest
        self.kinds = np.array([line.kind for line in self.lines])
        of_group = 1 if self.is_labelled else 16 / len(groups)
        steps = [{"heading": 1.5, "group": of_group, _MEAN: 1.3, _NEW: 1}[k] for k in self.kinds]
        self.places = np.cumsum(steps) - steps[0]

    def _intervals(self, scalar: Any) -> Array:
        ends = getattr(scalar.raw, self.ci_kind)(self.ci_prob)
        return np.stack([scalar.raw.ppf(0.5), *ends], axis=-1).reshape(-1, 3)

    def _own(self, name: str) -> Array:
        """Each group's estimate, and its interval under the reference or Jeffreys' prior."""
        fit, kind = self.fit, self.fit.whole.kind
        prior = fit.whole.reading.original.reference or {}
        if issubclass(kind, DirichletPopulation):
            prior = dict.fromkeys(kind.zero_counts, 0.5)
        alone = _alone(fit, prior)
        _, lower, upper = self._intervals(_scalar(fit, alone, name)).T
        raw = np.ravel(_scalar(fit, _alone(fit, {}, _ENDLESS), name).raw.mean())
        # The interval reaches the estimate even where that is 0 or 1.
        ends = np.minimum(lower, raw), np.maximum(upper, raw)
        return np.column_stack([raw, *np.where(np.ravel(alone.raw.proper()), ends, np.nan)])

    def _sections(self, name: str) -> Iterator[list[_Line]]:
        """For each population, the lines of the scalar ``name``: heading, groups and summaries."""
        fit, hierarchy = self.fit, self.fit.population.hierarchy
        shape, own = hierarchy.aligned.shape, self._own(name)
        unknown = name.partition("[")[0]  # of "p[red]"
        summaries, fitted = {}, np.full(len(own), np.nan)
        if hierarchy.moderators:
            fitted = np.ravel(fit.population.mean_at().raw.ppf(0.5))
        else:
            if unknown == hierarchy.aligned.family.unknowns[0]:
                entries = list(named_entries(unknown, fit.marginal(unknown)))
                means = self._intervals(fit.population["mean"])
                summaries[_MEAN] = means[entries.index(name) :: len(entries)]
            summaries[_NEW] = self._intervals(_scalar(fit, fit.new_group(), name))

        keys = list((fit.groups or by_position(shape)).cells())
        populations = hierarchy.labels or Labels()
        for i, (key, cells) in enumerate(zip(populations.cells(), hierarchy.members, strict=True)):
            heading = [name] if name != unknown else []
            heading += map("{}: {}".format, populations.dims, key)
            lines = [_Line(", ".join(heading), "heading")]
            pooled = self._intervals(fit.marginal(name).at_cells(shape, cells))
            for cell, interval in zip(cells, pooled, strict=False):
                inner = [each for axis, each in enumerate(keys[cell]) if axis not in hierarchy.axes]
                label = ", ".join(map(str, inner or fit.selection.values()))
                lines.append(_Line(label, "group", interval, own[cell], fitted[cell]))
            yield lines + [_Line(kind, kind, each[i]) for kind, each in summaries.items()]

    @quiet
    def draw(self, ax: Axes | None, transform: Transform | None, no_effect: float | None) -> Axes:
        fit, places, is_labelled = self.fit, self.places, self.is_labelled
        labels, _, pooled, own, fitted = zip(*self.lines, strict=True)
        names = [textwrap.fill(label, 40, max_lines=2, placeholder="…") for label in labels]
        width = min(max(map(len, names)), 40) / 14 + (7.3 if is_labelled else 5.4)
        ax = one_axes(ax, 1.9 + 0.3 * places[-1], width)
        show = effect_axis(ax, self.name, transform)
        columns = {"raw estimate": show(own), "posterior median": show(pooled)}
        for each in columns.values():
            each[:, 1:].sort()  # a decreasing transform swaps the ends
        if no_effect is None and fit.whole.kind.normal_location and "sigma" not in fit.population:
            no_effect = 0.0
        if no_effect is not None:
            ax.axvline(float(show(no_effect)), color="black", linewidth=0.8, zorder=0)
        self._draw_intervals(ax, *columns.values())
        if fit.whole.moderators:
            look: Style = {"color": "black", "fillstyle": "none", "ms": 6 if is_labelled else 2}
            ax.plot(show(fitted), places + _SHIFT * is_labelled, "D", label="fitted mean", **look)
        if is_labelled:
            _write_numbers(ax, places, columns, self.mass)
            keys = [dim for dim in (fit.groups or Labels()).dims if dim not in fit.within]
            corner: Style = {"xycoords": ax.get_yaxis_transform(), "ha": "right", "va": "bottom"}
            ax.annotate(text(", ".join(map(str, keys))), (-0.01, -0.7), size="small", **corner)

        named = np.flatnonzero((self.kinds != "group") | is_labelled)
        ax.set_yticks(places[named], [text(names[i]) for i in named], size="small")
        for label, kind in zip(ax.get_yticklabels(), self.kinds[named], strict=True):
            label.set(weight="bold" if kind == "heading" else "normal")
            label.set(style="italic" if kind in (_MEAN, _NEW) else "normal")
        ax.set_ylim(places[-1] + 0.7, -0.7)
        ax.set_ylabel("" if is_labelled else "groups, in order of the median")
        ax.tick_params(axis="y", length=0)
        ax.spines[["left", "top", "right"]].set_visible(False)
        legend_below(ax)
        return ax

    def _draw_intervals(self, ax: Axes, own: Array, pooled: Array) -> None:
        """The groups' two intervals, a diamond for each mean and a bar for each new group."""
        groups, means, new = (self.kinds == kind for kind in ("group", _MEAN, _NEW))
        # A wide interval may take as much room again as the estimates do, then ends in an arrow.
        scale = ax.xaxis.get_transform()
        core = scale.transform(np.append(pooled[groups | means], own[:, 0]))
        core = core[np.isfinite(core)]
        limits = scale.inverted().transform([core.min() - np.ptp(core), core.max() + np.ptp(core)])

        def bars(rows: Array, ends: Array, color: str, **style: Any) -> None:
            ax.hlines(rows, *ends.clip(*limits).T, color=color, **style)
            for arrow, cut in ("<", ends[:, 0] < limits[0]), (">", ends[:, 1] > limits[1]):
                ax.plot(ends[cut, int(arrow == ">")].clip(*limits), rows[cut], arrow, color=color)

        places, rows = self.places, self.places[groups]
        shift, size, alpha = (_SHIFT, 4.5, 1) if self.is_labelled else (0, 1.5, 0.4)
        if self.is_labelled:
            bars(rows - shift, own[groups, 1:], GREY, linewidth=1)
        ax.plot(own[groups, 0], rows - shift, "s", color=GREY, ms=size, label="raw estimate")
        bars(rows + shift, pooled[groups, 1:], COLORS[0], linewidth=1.4, alpha=alpha)
        label = f"partially pooled, {self.mass}"
        ax.plot(pooled[groups, 0], rows + shift, "o", color=COLORS[0], ms=size, label=label)
        for row, corners in zip(places[means], pooled[means].clip(*limits), strict=True):
            ax.fill(corners[[1, 0, 2, 0]], row + np.array([0, 0.35, 0, -0.35]), COLORS[0])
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


@quiet
def plot_funnel(
    fit: HierarchicalFit, ci_prob: float, ax: Axes | None, transform: Transform | None
) -> Axes:
    """See `HierarchicalFit.plot_funnel`."""
    ci_prob = probability(ci_prob, "ci_prob")
    hierarchy = fit.population.hierarchy
    if not issubclass(hierarchy.kind, NormalPopulation):
        raise ValueError(
            "A funnel plot needs estimates with standard errors, as in "
            f"Hierarchical(NormalMean), not {fit.model!r}. Use plot_forest."
        )
    if hierarchy.axes:
        raise ValueError(
            "A funnel plot shows one population, and within= makes several. Choose one with sel()."
        )
    [cells] = hierarchy.members
    own = _alone(fit, {}).arrays
    estimates, errors = own["mu"].ravel()[cells], own["sigma"].ravel()[cells]
    weights, at = hierarchy.smooth_nodes
    name = next(iter(fit.marginals))
    if hierarchy.moderators:
        estimates = estimates - np.ravel(fit.population.mean_at().raw.ppf(0.5))[cells]
        name, centre, at = "residual", 0.0, {"mean": 0 * weights, "sd": at["sd"]}
    else:
        centre = float(fit.population["mean"].raw.ppf(0.5))
    grid = np.linspace(0, 1.08 * errors.max(), 40)
    # A new study's estimate is like a new group of a population that its error has widened.
    widened = Nodes(weights, at | {"sd": np.hypot(at["sd"], grid[:, None])})
    expected = NormalPopulation.mixture(widened, {}).raw.eti(ci_prob)

    ax = one_axes(ax, 4.6)
    show = effect_axis(ax, name, transform)
    label = f"{100 * ci_prob:g}% prediction interval"
    ax.fill_betweenx(grid, *show(expected), color=COLORS[0], alpha=0.15, lw=0, label=label)
    alike = show(centre + ndtri((1 + ci_prob) / 2) * np.append(-grid[::-1], grid))
    label = "without heterogeneity"
    ax.plot(alike, np.append(grid[::-1], grid), "--", color=GREY, linewidth=1, label=label)
    ax.axvline(float(show(centre)), color=COLORS[0], linewidth=1, label="population mean")
    ax.plot(show(estimates), errors, "o", color="black", markersize=4.5)
    ax.set(ylim=(grid[-1], 0), ylabel="standard error")
    legend_below(ax)
    return ax
