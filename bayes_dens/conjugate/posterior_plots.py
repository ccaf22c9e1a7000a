"""Prior, likelihood and posterior of a conjugate fit: as curves, or as a forest plot."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._data.arguments import CI_PROB
from .._numerics.special import quiet
from .._plotting import COLORS, GREY, Style, legend_below, one_axes, panels, text
from .._types import Array
from ..distributions.base import Distribution
from ..distributions.multivariate.hurdle import HurdleJoint
from ..distributions.multivariate.joint import Joint, marginals
from ..distributions.plots.curves import (
    MAX_CURVES,
    MAX_INSIDE,
    Bounds,
    bounds,
    colour_numbers,
    draw_curve,
    frame,
    grid,
    overlay,
    plot_joint,
    scalars,
    short,
    span,
)
from ..results.summary import summarize
from .binding import Aligned
from .estimates import maximum_likelihood, named_entries, quantity

#: A curve is shown whole if that makes the view at most this many times as wide as the posterior.
#: More would show more of a vague prior, and squeeze the posterior into a spike.
_ZOOM = 8
#: The most panels that stay legible in one figure.
_MAX_PANELS = 15


def plot_fit(aligned: Aligned, ax: Axes | None = None) -> Any:
    """The plot that suits the fit's unknowns and groups."""
    if not aligned.proper.all():
        return _forest(aligned, ax)
    model, posterior, parts = aligned.family, aligned.posterior(), aligned.marginals()
    if isinstance(posterior, HurdleJoint):
        name, mean = quantity(aligned, None, np.broadcast_to(True, aligned.shape))
        shown = {name: mean} if isinstance(ax, Axes) else {"p": parts["p"], name: mean}
        return _by_group(aligned, shown, ax)
    name, first = next(iter(parts.items()))
    vectors = first.event_ndim and not posterior.labelled_events and not isinstance(ax, Axes)
    if vectors and aligned.shape and 0 < math.prod(aligned.shape) <= MAX_CURVES // 2:
        entries: dict[str, Distribution] = {}
        for key, part in parts.items():
            entries |= named_entries(key, part, _MAX_PANELS + 1)
        if len(entries) <= _MAX_PANELS:
            return _by_group(aligned, entries, ax)
    if aligned.shape or posterior.labelled_events:
        if math.prod(aligned.shape) * len(first.entries()) > MAX_CURVES // 2:
            return _forest(aligned, ax)
        return overlay(name, first, one_axes(ax))
    prior = None if model.improper else model.prior
    if not isinstance(posterior, Joint) and not posterior.event_ndim:
        return _update(one_axes(ax), name, posterior, prior, _likelihood(aligned))
    if isinstance(posterior, Joint) and not first.event_ndim:
        return _joint(one_axes(ax), aligned, posterior, prior)
    if isinstance(ax, Axes):
        return overlay(name, first, ax)
    after = [pair for key, part in parts.items() for pair in scalars(key, part)]
    if len(after) > _MAX_PANELS:
        return _forest(aligned, ax)
    priors = marginals(prior, model.unknowns).items() if prior else ()
    before = [scalar for key, part in priors for _, scalar in scalars(key, part)]
    axes = panels(ax, len(after))
    for each, (label, scalar), old in itertools.zip_longest(axes, after, before):
        _update(each, label, scalar, old)
    return np.array(axes)


def _forest(aligned: Aligned, ax: Axes | None) -> Axes:
    name, first = next(iter(aligned.marginals(stand_ins=True).items()))
    return draw_forest(name, first, CI_PROB, "eti", ax, aligned.proper)


def _by_group(aligned: Aligned, shown: dict[str, Distribution], ax: Axes | None) -> Any:
    """A panel for each scalar, as their units differ, with a curve or a line for each group."""
    axes = panels(ax, len(shown))
    for each, (title, scalar) in zip(axes, shown.items(), strict=True):
        labelled = scalar.relabel(aligned.labels)
        if math.prod(aligned.shape) > MAX_CURVES // 2:
            draw_forest(title, labelled, CI_PROB, "eti", each)
        else:
            overlay("value", labelled, each).set_xlabel(text(title))
            if math.prod(aligned.shape) > MAX_INSIDE and each is not axes[-1]:
                each.legend().remove()  # one long legend serves all panels
    return ax if isinstance(ax, Axes) else np.array(axes)


@quiet
def _update(ax: Axes, name: str, posterior: Any, prior: Any, likelihood: Any = None) -> Any:
    own = within = bounds(posterior)
    others = [bounds(prior)] if prior is not None else []
    for other in others + ([_bulk(likelihood, own, posterior.raw.support())] if likelihood else []):
        wider = span(within, other)
        within = wider if wider[1] - wider[0] <= _ZOOM * (own[1] - own[0]) else within
    top = draw_curve(ax, posterior, within, fill=True, color=COLORS[0], label="posterior", zorder=3)
    x, height = grid(posterior, within), top
    if likelihood:
        logs = likelihood(x)
        scaled = top * np.exp(logs - np.max(logs, where=np.isfinite(logs), initial=-np.inf))
        ax.plot(x, scaled, ":", color=COLORS[1], lw=2.2, label="likelihood (scaled)", zorder=4)
    if prior is not None:
        seen = float(np.quantile(prior.raw.pdf(np.linspace(*within, 101)), 0.98))
        power = math.floor(math.log10(0.5 * top / seen)) if 1e-300 < seen < top / 20 else 0
        gain = f"{10**power:,}" if power < 7 else f"1e{power}"
        label = f"prior (× {gain})" if power else "prior"
        draw_curve(ax, prior, within, gain=10.0**power, color=GREY, linestyle="--", label=label)
        height = max(top, min(seen, 3 * top))
    frame(ax, within, height, text(name))
    return ax


def _likelihood(aligned: Aligned) -> Any:
    """The log likelihood as a function of the one unknown; None without data."""
    family, s = aligned.family, aligned.statistics
    return (lambda x: np.fmax(family.log_likelihood(s, x), -np.inf)) if s.n else None


def _bulk(likelihood: Any, around: Bounds, support: Bounds) -> Bounds:
    """Where the likelihood is above 1% of its peak, within reach of the posterior."""
    reach = 2 * _ZOOM * (around[1] - around[0])
    x = np.linspace(max(around[0] - reach, support[0]), min(around[1] + reach, support[1]), 2001)
    logs = likelihood(x)
    high = x[logs >= logs.max() + np.log(0.01)]
    return high[0], high[-1]


def _joint(ax: Axes, aligned: Aligned, posterior: Joint, prior: Any) -> Any:
    plot_joint(posterior, list(aligned.model.unknowns), ax, prior)
    ax.plot([], [], color=COLORS[0], label="posterior")
    if prior is not None:
        ax.plot([], [], color=GREY, linestyle="--", label="prior (in the margins)")
    if aligned.statistics.n > 1:
        mle = maximum_likelihood(aligned).values()
        ax.plot(*mle, "x", color=COLORS[4], markeredgewidth=2, label="maximum likelihood")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


#: Past this many lines, they are sorted and lose their labels.
MAX_LABELLED = 60


def draw_forest(
    name: str,
    distribution: Distribution,
    ci_prob: float,
    ci_kind: str,
    ax: Axes | None,
    shown: Array | bool = True,
) -> Axes:
    """A line for each scalar of ``distribution``, which is empty in cells not ``shown``."""
    # The lines of an entry such as "p[red]" are labelled by their groups alone.
    variables = {name.partition("[")[0] if distribution.batch_shape else name: distribution}
    outer = summarize(variables, ci_prob, ci_kind, shown).iloc[:, 2:]
    inner = summarize(variables, 0.5, ci_kind, shown).iloc[:, 2:]
    median = summarize(variables, 1e-9, "eti", shown).to_numpy()[:, 2]
    count = len(outer)
    few = count <= MAX_LABELLED
    ax = one_axes(ax, height=float(np.clip(1.4 + 0.26 * count, 2.4, 12 if few else 5)))
    places = np.arange(count) if few else np.argsort(np.argsort(median))
    colours = np.array(COLORS[:1])
    if (arms := colour_numbers(distribution)) is not None and arms.max(initial=0) < len(COLORS):
        colours = np.array(COLORS)[arms]
    neutral = GREY if len(colours) > 1 else colours[0]
    for ends, mass, width, alpha in (outer, ci_prob, 1.2, 0.35), (inner, 0.5, 3.5, 1):
        look: Style = {"linewidth": width} if few else {"linewidth": 1.2, "alpha": alpha}
        label = f"{100 * mass:g}% {ci_kind.upper()}"
        ax.hlines(places, *ends.to_numpy().T, color=colours, label=label, **look)
    if few:
        ax.plot(median, places, "o", color=neutral, markerfacecolor="white", label="median")
        ax.set_yticks(places, [text(short(label)) for label in outer.index])
    else:
        ax.plot(median, places, "o", color="black", markersize=1.5, label="median")
    dims = ", ".join(map(str, distribution.labels.dims)) if distribution.labels else ""
    ax.set_xlabel(text(name))
    ax.set_ylabel(text(dims if few else f"{dims or 'groups'}, in order of the median"))
    ax.set_ylim(count - 0.4, -0.6)
    for handle in legend_below(ax).get_lines()[:2]:
        handle.set_color(neutral)
    return ax
