"""A fitted Gaussian mixture over its data, in one or two variables."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .._data.arguments import choice, probability
from .._numerics.posdef import PosDef
from .._numerics.triangular import invert
from .._plotting import COLORS, GREY, nth_style, one_axes, text
from .._types import Array
from ..display import listing
from ..distributions.multivariate.mvnormal import MvNormal
from .background import annotated, component_names
from .kernels.labels import average
from .kernels.layout import ScaledRows, pack, unpack
from .kernels.passes import log_densities, mean_log_terms
from .observations import MixtureData, Scaling

if TYPE_CHECKING:
    from mpl_toolkits.mplot3d import Axes3D


#: More would slow a plot, and hardly change the picture.
_MOST_DRAWS, _MOST_POINTS = 500, 5000


class _Marginal:
    """The mixture's marginal in the chosen variables, with the ``shown`` rows that have them.

    Points and densities are in the data's units. Outliers do not widen the view.
    """

    def __init__(
        self, thetas: Array, fitted: MixtureData, shown: MixtureData, chosen: list[int]
    ) -> None:
        seen = ~np.isnan(shown.points[:, chosen]).any(axis=1)
        if not seen.any():
            raise ValueError("No row has a value in each variable that is plotted. Choose others.")
        self.fitted, self.whole = fitted, thetas
        self.rows = shown.points[seen]
        self.points = self.rows[:, chosen]
        self.counts = shown.counts[seen]
        self.is_outlier = self._are_outliers(self.rows)
        self.in_view = np.vstack(
            [
                fitted.points[~self._are_outliers(fitted.points)][:, chosen],
                self.points[~self.is_outlier],
            ]
        )
        self.units = Scaling(*(field[chosen] for field in fitted.units[:3]))
        self.log_volume = np.log(self.units.scale).sum()
        log_weights, mu, root = unpack(thetas)
        marginal = PosDef(invert(root)).take(chosen)
        self.thetas = pack(log_weights, mu[..., chosen], marginal.whitener())
        self.typical = self.units.parameters(average(self.thetas))

    def owners(self, rows: Array, outliers: bool = False, most: int = _MOST_DRAWS) -> Array:
        """The most probable component of whole rows; with ``outliers``, perhaps K."""
        scaled = annotated(self.fitted.units.rows(rows), outliers)
        thetas = self.whole[:: math.ceil(len(self.whole) / most)].copy()
        return mean_log_terms(scaled, thetas, False).argmax(axis=0)

    def _are_outliers(self, rows: Array) -> Array:
        if not self.fitted.outliers:
            return np.zeros(len(rows), bool)
        return self.owners(rows, True, 50) == self.whole.shape[1]

    def axis(self, j: int, count: int) -> Array:
        """Points along the j-th variable: even, and closer within each component."""
        values = np.append(self.in_view[:, j], [] if len(self.in_view) else self.typical.mu[:, j])
        low, high = np.nanmin(values), np.nanmax(values)
        sd = np.sqrt(self.typical.cov[:, j, j])
        margin = max(0.08 * (high - low), 2 * sd.min())
        close = (self.typical.mu[:, j] + np.linspace(-4, 4, count // 5)[:, None] * sd).ravel()
        even = np.linspace(low - margin, high + margin, count)
        return np.unique(np.append(even, close.clip(even[0], even[-1])))

    def scaled(self, points: Array) -> ScaledRows:
        return annotated(self.units.rows(points), self.fitted.outliers)

    def terms(self, points: Array) -> Array:
        """Each component's part of the density at (N, D) points, and then any background's."""
        logs = mean_log_terms(self.scaled(points), self.thetas, False)
        return np.exp(logs - self.log_volume)

    def legend(self, k: int) -> str:
        name = component_names(self.fitted, len(self.typical.weights))[k]
        title = f"component {name}" if isinstance(name, int) else text(name)
        return f"{title} ({self.typical.weights[k]:.0%})"


def plot_mixture(
    thetas: Array,
    fitted: MixtureData,
    shown: MixtureData,
    ax: Axes | None,
    variables: Hashable | Sequence[Hashable],
    kind: str,
    ci_prob: float,
) -> Axes:
    """Draw the average of the mixtures ``thetas`` over ``shown``; see `MixtureDensity.plot`."""
    kind = choice(kind, "kind", ("contour", "surface"))
    ci_prob = probability(ci_prob, "ci_prob")
    chosen = _positions(list(fitted.variables), variables)
    labels = [text(fitted.names[j]) if fitted.names else f"x[{j}]" for j in chosen]
    if kind == "surface" and len(chosen) == 1:
        raise ValueError("kind='surface' needs two variables, and this plot has one.")
    ax = one_axes(ax, projection="3d") if kind == "surface" else one_axes(ax)
    if (ax.name == "3d") != (kind == "surface"):
        raise ValueError("ax must have projection='3d' for kind='surface', and for nothing else.")
    thetas = thetas[:: math.ceil(len(thetas) / _MOST_DRAWS)].copy()
    view = _Marginal(thetas, fitted, shown, chosen)
    if len(chosen) == 1:
        _curve(ax, view, ci_prob)
    elif kind == "surface":
        _surface(ax, view)
    else:
        _contours(ax, view, ci_prob)
    ax.set(xlabel=labels[0], ylabel=[*labels, "density"][1])
    return ax


def _positions(names: list[Hashable], variables: Hashable | Sequence[Hashable]) -> list[int]:
    if variables is None:
        return list(range(len(names)))[:2]
    keys = list(variables) if isinstance(variables, list | tuple | range) else [variables]
    places = [names.index(key) if key in names else key for key in keys]
    found = [int(j) for j in places if isinstance(j, numbers.Integral) and 0 <= int(j) < len(names)]
    if len(keys) not in (1, 2) or len(set(found)) < len(keys):
        raise ValueError(f"variables must be one or two of {listing(names)}, not {variables!r}.")
    return found


def _curve(ax: Axes, view: _Marginal, ci_prob: float) -> None:
    x = view.axis(0, 300)
    edges = _edges(view, x[0], x[-1])
    heights = view.counts / view.counts.sum() / (edges[1] - edges[0])
    ax.hist(view.points[:, 0], edges.tolist(), weights=heights, color="0.87", label="data")
    _mark_outliers(ax, view.points[view.is_outlier, 0].clip(x[0], x[-1]), 0)
    terms = view.terms(x[:, None])
    if len(view.thetas) > 1:
        logs = log_densities(view.scaled(x[:, None]), view.thetas, False)
        tail = (1 - ci_prob) / 2
        band = np.quantile(np.exp(logs - view.log_volume), [tail, 1 - tail], axis=0)
        label = f"{100 * ci_prob:g}% credible band"
        ax.fill_between(x, *band, color=GREY, alpha=0.35, lw=0, label=label)
    ax.plot(x, terms.sum(axis=0), color="black", label="mixture")
    for k, term in enumerate(terms[: len(view.typical.mu)] if len(terms) > 1 else []):
        ax.plot(x, term, color=nth_style(k)["color"], linestyle="--", label=view.legend(k))
    ax.set_xlim(x[0], x[-1])
    ax.legend(frameon=False, fontsize="small")


def _mark_outliers(ax: Axes, x: Array, y: Array | float) -> None:
    if len(x):
        ax.plot(x, np.broadcast_to(y, x.shape), "kx", ms=5, clip_on=False, label="outliers")


def _edges(view: _Marginal, low: float, high: float) -> Array:
    """Bin edges that hold the same number of a rounded variable's possible values."""
    values = np.unique(view.points[(low <= view.points) & (view.points <= high)])
    if len(values) < 2:
        return np.histogram_bin_edges(values, 1)
    gap = view.units.resolution[0] or np.diff(values).min()
    span = values[-1] - values[0]
    width = gap * max(round(span / gap / min(3 * view.counts.sum() ** 0.4, 100)), 1)
    return values[0] - gap / 2 + width * np.arange((span + gap / 2) // width + 2)


def _grid(view: _Marginal, count: int) -> tuple[Array, ...]:
    x, y = np.meshgrid(view.axis(0, count), view.axis(1, count))
    return x, y, view.terms(np.column_stack([x.ravel(), y.ravel()])).sum(axis=0).reshape(x.shape)


def _surface(ax: Axes3D, view: _Marginal) -> None:
    x, y, density = _grid(view, 50)
    ax.plot_surface(
        x, y, density, cmap="viridis", rstride=1, cstride=1, linewidth=0, antialiased=False
    )
    ax.set_zlabel("density")
    ax.set_box_aspect(None, zoom=0.9)


def _contours(ax: Axes, view: _Marginal, ci_prob: float) -> None:
    """Points take the colour of their most probable component, judged by all columns."""
    x, y, density = _grid(view, 70)
    levels = density.max() * np.geomspace(0.02, 0.8, 6)
    ax.contour(x, y, density, levels, colors=GREY, linewidths=0.6, alpha=0.6)
    shown = slice(None, None, math.ceil(len(view.points) / _MOST_POINTS))
    members = np.where(view.is_outlier[shown], -1, view.owners(view.rows[shown]))
    points = view.points[shown]
    sizes = 9 * np.minimum(view.counts[shown] / view.counts.mean(), 20)
    for k, (mu, cov) in enumerate(zip(view.typical.mu, view.typical.cov, strict=True)):
        color = COLORS[k % len(COLORS)]
        own = members == k
        ax.scatter(points[own, 0], points[own, 1], sizes[own], color=color, alpha=0.6, linewidths=0)
        ax.plot(*MvNormal(mu, cov).ellipse(ci_prob).T, label=view.legend(k), **nth_style(k))
    _mark_outliers(ax, *view.points[view.is_outlier].clip([x.min(), y.min()], [x.max(), y.max()]).T)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    title = f"{100 * ci_prob:g}% ellipses"
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
