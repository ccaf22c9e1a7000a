"""A fitted Gaussian mixture over its data, in one or two variables."""

import math
import numbers
from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D

from .._data.arguments import choice, probability
from .._numerics.posdef import PosDef
from .._numerics.triangular import invert
from .._plotting import COLORS, GREY, nth_style, one_axes, text
from .._types import Array
from ..display import listing
from ..distributions.multivariate.mvnormal import MvNormal
from .estimates import MixtureEstimates
from .kernels.labels import average
from .kernels.layout import pack, unpack
from .observations import Scaling

#: More would slow a plot, and hardly change the picture.
_MOST_DRAWS, _MOST_POINTS = 500, 5000


class _Marginal:
    """The mixture's marginal in the chosen variables, with the ``shown`` rows that have them.

    Points and densities are in the data's units. Outliers do not widen the view.
    """

    def __init__(self, fit: MixtureEstimates, shown: Array | None, chosen: list[int]) -> None:
        rows = fit.data.points if shown is None else shown
        seen = ~np.isnan(rows[:, chosen]).any(axis=1)
        if not seen.any():
            raise ValueError("No row has a value in each variable that is plotted. Choose others.")
        self.rows = rows[seen]
        self.points = self.rows[:, chosen]
        self.counts = fit.data.counts[seen] if shown is None else np.ones(len(self.rows))
        self.is_outlier = _are_outliers(fit, self.rows)
        inliers = fit.data.points[~_are_outliers(fit, fit.data.points)]
        self.in_view = np.vstack([inliers[:, chosen], self.points[~self.is_outlier]])

        self.whole = fit.mixtures.thinned(_MOST_DRAWS)
        log_weights, mu, root = unpack(self.whole.thetas)
        thetas = pack(log_weights, mu[..., chosen], PosDef(invert(root)).take(chosen).whitener())
        units = Scaling(*(field[chosen] for field in fit.data.units[:3]))
        self.mixtures = self.whole._replace(thetas=thetas, units=units)
        self.typical = units.parameters(average(thetas))
        self.legends = list(map(_legend, fit.components, self.typical.weights))

    def axis(self, j: int, count: int) -> Array:
        """Points along the j-th variable: even, and closer within each component."""
        values = np.append(self.in_view[:, j], [] if len(self.in_view) else self.typical.mu[:, j])
        low, high = np.nanmin(values), np.nanmax(values)
        sd = np.sqrt(self.typical.cov[:, j, j])
        margin = max(0.08 * (high - low), 2 * sd.min())
        close = (self.typical.mu[:, j] + np.linspace(-4, 4, count // 5)[:, None] * sd).ravel()
        even = np.linspace(low - margin, high + margin, count)
        return np.unique(np.append(even, close.clip(even[0], even[-1])))


def _are_outliers(fit: MixtureEstimates, rows: Array) -> Array:
    if not fit.data.outliers:
        return np.zeros(len(rows), bool)
    return fit.mixtures.thinned(50).mean_shares(rows).argmax(axis=1) == fit.n_components


def _legend(name: Hashable, weight: float) -> str:
    title = f"component {name}" if isinstance(name, int) else text(name)
    return f"{title} ({weight:.0%})"


def plot_mixture(
    fit: MixtureEstimates,
    shown: Array | None,
    ax: Axes | None,
    variables: Hashable | Sequence[Hashable],
    kind: str,
    ci_prob: float,
) -> Axes:
    """Draw ``fit`` over the ``shown`` rows, or else its own; see `MixtureDensity.plot`."""
    kind = choice(kind, "kind", ("contour", "surface"))
    ci_prob = probability(ci_prob, "ci_prob")
    chosen = _positions(list(fit.data.variables), variables)
    labels = [text(fit.names[j]) if fit.names else f"x[{j}]" for j in chosen]
    if kind == "surface" and len(chosen) == 1:
        raise ValueError("kind='surface' needs two variables, and this plot has one.")
    ax = one_axes(ax, projection="3d") if kind == "surface" else one_axes(ax)
    if (ax.name == "3d") != (kind == "surface"):
        raise ValueError("ax must have projection='3d' for kind='surface', and for nothing else.")
    view = _Marginal(fit, shown, chosen)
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
    _mark_outliers(ax, view.points[view.is_outlier] * [1, 0], np.r_[x[0], 0], np.r_[x[-1], 0])
    if len(view.mixtures.thetas) > 1:
        tail = (1 - ci_prob) / 2
        band = np.quantile(np.exp(view.mixtures.log_densities(x[:, None])), [tail, 1 - tail], 0)
        label = f"{100 * ci_prob:g}% credible band"
        ax.fill_between(x, *band, color=GREY, alpha=0.35, lw=0, label=label)
    log_density, shares = view.mixtures.predictive(x[:, None])
    density = np.exp(log_density)
    ax.plot(x, density, color="black", label="mixture")
    for k, legend in enumerate(view.legends if shares.shape[1] > 1 else []):
        ax.plot(x, density * shares[:, k], "--", color=nth_style(k)["color"], label=legend)
    ax.set_xlim(x[0], x[-1])
    ax.legend(frameon=False, fontsize="small")


def _mark_outliers(ax: Axes, points: Array, low: Array, high: Array) -> None:
    """Those that lie beyond the axes are put at their edge, with a marker of their own."""
    shown = points.clip(low, high)
    is_beyond = (shown != points).any(axis=1)
    for chosen, look, label in (~is_beyond, "kx", "outliers"), (is_beyond, "kD", "off the scale"):
        if chosen.any():
            ax.plot(*shown[chosen].T, look, ms=5, fillstyle="none", clip_on=False, label=label)


def _edges(view: _Marginal, low: float, high: float) -> Array:
    """Bin edges that hold the same number of a rounded variable's possible values."""
    values = np.unique(view.points[(low <= view.points) & (view.points <= high)])
    if len(values) < 2:
        return np.histogram_bin_edges(values, 1)
    gap = view.mixtures.units.resolution[0] or np.diff(values).min()
    span = values[-1] - values[0]
    width = gap * max(round(span / gap / min(3 * view.counts.sum() ** 0.4, 100)), 1)
    return values[0] - gap / 2 + width * np.arange((span + gap / 2) // width + 2)


def _grid(view: _Marginal, count: int) -> tuple[Array, ...]:
    x, y = np.meshgrid(view.axis(0, count), view.axis(1, count))
    return x, y, np.exp(view.mixtures.predictive(np.c_[x.ravel(), y.ravel()])[0]).reshape(x.shape)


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
    owners = view.whole._replace(outliers=False).shares(view.rows[shown]).argmax(axis=1)
    members = np.where(view.is_outlier[shown], -1, owners)
    points = view.points[shown]
    sizes = 9 * np.minimum(view.counts[shown] / view.counts.mean(), 20)
    for k, (mu, cov) in enumerate(zip(view.typical.mu, view.typical.cov, strict=True)):
        color = COLORS[k % len(COLORS)]
        own = members == k
        ax.scatter(points[own, 0], points[own, 1], sizes[own], color=color, alpha=0.6, linewidths=0)
        ax.plot(*MvNormal(mu, cov).ellipse(ci_prob).T, label=view.legends[k], **nth_style(k))
    corners = np.r_[x.min(), y.min()], np.r_[x.max(), y.max()]
    _mark_outliers(ax, view.points[view.is_outlier], *corners)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    title = f"{100 * ci_prob:g}% ellipses"
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
