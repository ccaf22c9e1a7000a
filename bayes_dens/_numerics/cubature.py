"""A density on one grid: its expectations, marginals, quantiles and draws.

`trapezoid` places the nodes. They also determine the density between them, by band-limited
interpolation, which gives marginal distributions and draws.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from .._types import Array, Numbers
from .modes import LogDensity, Mode
from .special import quiet
from .trapezoid import MAX_CELLS, Accuracy, Grid, fill_grid, roughness

#: For `Cubature.quantiles`: how many times a step the density is evaluated along a line, and how
#: many times between those it is interpolated. Tests of hierarchies hold the result to 1e-4 sds.
_EVALUATED = 4
_INTERPOLATED = 12


class GridMarginal(NamedTuple):
    """A grid's masses, summed over all axes but one. Their CDF is right to within ``error``."""

    grid: Grid
    masses: Array
    error: float

    def table(self) -> Array:
        """Values so close that linear interpolation will do, and the density and CDF there."""
        fine, factor = _finer(self.masses, 2 / math.sqrt(max(self.error, 1e-8)))
        fine /= fine.sum()
        indices = np.arange(len(fine))[:, None] / factor
        density = fine * factor / np.exp(self.grid.log_volumes(indices))
        return np.array([self.grid.points(indices)[:, 0], density, np.cumsum(fine) - fine / 2])


@dataclass(frozen=True)
class Marginal:
    """The distribution of one coordinate: a mixture over the grids, with these ``shares``."""

    shares: Array
    parts: list[GridMarginal]

    @property
    def error(self) -> float:
        """An estimate of the error of the CDF."""
        return max(part.error for part in self.parts)

    @functools.cached_property
    def _tables(self) -> list[Array]:
        return [part.table() for part in self.parts]

    def cdf(self, x: Numbers) -> Array:
        parts = [np.interp(x, values, below, 0, 1) for values, _, below in self._tables]
        return np.tensordot(self.shares, parts, 1)

    def pdf(self, x: Numbers) -> Array:
        parts = [np.interp(x, values, density, 0, 0) for values, density, _ in self._tables]
        return np.tensordot(self.shares, parts, 1)

    def ppf(self, q: Numbers) -> Array:
        x = np.sort(np.concatenate([values for values, _, _ in self._tables]), kind="stable")
        return np.interp(q, self.cdf(x), x)


@dataclass(frozen=True)
class Cubature:
    """A density on a grid: ``weights @ f(nodes)`` is the expectation of a smooth ``f``.

    Attributes
    ----------
    log_normaliser : float
        The log of the density's integral.
    error : float
        An estimate of the error of any probability. For a smooth density, the normaliser and
        moments are much better than that. It stays large, or is infinite, if the density is
        improper or the nodes run out.
    has_walls : bool
        Whether the density is zero at some node.
    """

    log_density: LogDensity
    modes: list[Mode]
    accuracy: Accuracy
    grid: Grid
    masses: Array
    log_normaliser: float
    error: float
    has_walls: bool

    @functools.cached_property
    def nodes(self) -> Array:
        """The points with any weight, one a row."""
        return self.grid.points(np.argwhere(self.masses > 0))

    @functools.cached_property
    def weights(self) -> Array:
        """Of the nodes; they sum to 1."""
        return self.masses[self.masses > 0]

    def marginal(self, axis: int) -> GridMarginal:
        """The masses along a coordinate. A strongly correlated one costs another integration."""
        whole = self.grid
        if whole.root[axis, :axis].any():
            order = np.roll(np.arange(self.masses.ndim), -axis)
            modes = [
                Mode(p.point[order], p.height, p.axes[order], tuple(at[order] for at in p.origins))
                for p in self.modes
            ]
            back = np.argsort(order)
            turned = cubature(lambda rows: self.log_density(rows[:, back]), modes, self.accuracy)
            return turned.marginal(0)
        own = slice(axis, axis + 1)
        line = Grid(whole.centre[own], whole.root[own, own], whole.first[own], whole.step[own])
        others = tuple(set(range(self.masses.ndim)) - {axis})
        error = max(self.error, self.accuracy.tolerance)
        return GridMarginal(line, self.masses.sum(axis=others), error)

    @quiet
    def misses(self, points: Array) -> Array:
        """Which points have density that the grid does not know of, as on an unseen mode."""
        indices = self.grid.indices(points)
        known = _at_nearest(self.masses, indices)
        return self.masses_at(indices) > 100 * (known + self.accuracy.negligible)

    def strides(self, tolerance: float) -> Array:
        """For each axis, 2 if every second node gives expectations within ``tolerance``; else 1."""
        return 1 + (roughness(self.masses, 1.0) < tolerance)

    @quiet
    def masses_at(self, indices: Array) -> Array:
        """The mass of a cell centred on each row of ``indices``, which may lie between nodes."""
        volumes = self.grid.log_volumes(indices)
        return np.exp(self.log_density(self.grid.points(indices)) + volumes - self.log_normaliser)

    @quiet
    def quantiles(self, function: Callable[[Array], Array], scores: Array) -> Array:
        """The quantiles, at these normal scores, of a ``function`` of each row of points.

        Its CDF is summed over the lines of the grid along the axis on which it changes most. The
        density between the nodes is a spline, which unlike a Fourier series holds in the tails.
        """
        from scipy.interpolate import CubicSpline

        size = self.masses.ndim
        peak = np.array(np.unravel_index(self.masses.argmax(), self.masses.shape))
        moves = np.diag(1 / self.grid.step)
        above, below = (function(self.grid.points(peak + each)) for each in (moves, -moves))
        axis = int(np.nan_to_num(np.abs(above - below)).argmax())
        totals = self.masses.sum(axis=axis, keepdims=True)
        starts = np.argwhere(totals > self.accuracy.negligible / 100)

        def along_lines(steps: Array) -> Array:
            return (starts[:, None] + steps[:, None] * np.eye(size)[axis]).reshape(-1, size)

        last = self.masses.shape[axis] - 1
        knots = np.linspace(0, last, last * _EVALUATED + 1)
        fine = np.linspace(0, last, last * _EVALUATED * _INTERPOLATED + 1)
        masses = self.masses_at(along_lines(knots)).reshape(len(starts), -1)
        masses = CubicSpline(knots, masses, axis=1)(fine).clip(0)
        values = function(self.grid.points(along_lines(fine))).reshape(masses.shape)
        values = np.nan_to_num(values, nan=np.inf, posinf=np.inf)
        return _weighted_quantiles(values, masses / masses.sum(), scores)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Independent draws, one a row. The density is not evaluated again."""
        fine, totals, factor = self._cells
        cells = np.searchsorted(totals, rng.random(count) * totals[-1])
        indices = np.column_stack(np.unravel_index(cells, fine.shape))
        return self.grid.points((indices + rng.uniform(-0.5, 0.5, indices.shape)) / factor)

    def proposal(self, points: Array) -> Array:
        """The density of `sample`'s draws, which is constant over each of its small cells."""
        fine, totals, factor = self._cells
        indices = self.grid.indices(points)
        masses = _at_nearest(fine, indices * factor) / totals[-1]
        return masses * factor**fine.ndim / np.exp(self.grid.log_volumes(indices))

    @functools.cached_property
    def _cells(self) -> tuple[Array, Array, int]:
        """The masses of small cells, their running total, and how many make one step."""
        fine, factor = _finer(self.masses, (64, 16, 4)[self.masses.ndim - 1], for_jitter=True)
        return fine, np.cumsum(fine), factor


def gauss_rule(points: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """For each row of ``masses`` on ``points``, ``count`` nodes and weights with its first moments.

    They are the eigenvalues, and the squared first entries of the eigenvectors, of multiplication
    by ``x`` on the orthonormal polynomials (Golub and Welsch 1969).

    >>> gauss_rule(np.arange(5.0), np.array([[1, 4, 6, 4, 1]]), 2)
    (array([[1., 3.]]), array([[0.5, 0.5]]))
    """
    gaps = points - (masses @ points / masses.sum(axis=1))[:, None]
    basis = np.linalg.qr(np.sqrt(masses)[..., None] * gaps[..., None] ** np.arange(count)).Q
    nodes, vectors = np.linalg.eigh(basis.mT * points @ basis)
    return nodes, vectors[:, 0] ** 2


@quiet
def cubature(log_density: LogDensity, modes: list[Mode], accuracy: Accuracy) -> Cubature:
    """The grid that is centred on the first of the ``modes``, and resolves them all."""
    return Cubature(log_density, modes, accuracy, *fill_grid(log_density, modes, accuracy))


def _at_nearest(masses: Array, indices: Array) -> Array:
    """The mass of the cell that is nearest to each row of ``indices``; 0 outside the array."""
    cells = np.round(indices)
    inside = ((cells >= 0) & (cells < masses.shape)).all(axis=1)
    found = np.zeros(len(cells))
    found[inside] = masses[tuple(cells[inside].astype(int).T)]
    return found


def _weighted_quantiles(values: Array, masses: Array, scores: Array) -> Array:
    """The quantiles at normal ``scores``, from close ``values`` and ``masses``, a line in a row."""
    order = np.argsort(values, axis=None)
    below = np.cumsum(masses.ravel()[order])
    positions = np.searchsorted(below, ndtr(1.02 * scores)).clip(max=len(order) - 1)
    points = np.unique(values.ravel()[order[positions]])
    points = points[np.isfinite(points)]
    if not len(points):
        return np.full(len(scores), np.inf)
    cdf = np.zeros(len(points))
    for line, mass in zip(values, masses, strict=True):
        order = np.argsort(line)
        order = order[np.isfinite(line[order])]
        if len(order):
            midway = np.cumsum(mass[order]) - mass[order] / 2
            cdf += np.interp(points, line[order], midway, left=0, right=mass[order].sum())
    beyond = np.inf if masses[np.isinf(values)].sum() > ndtr(scores[0]) else None
    return np.interp(scores, ndtri(cdf.clip(1e-15, 1 - 1e-15)), points, right=beyond)


def _finer(masses: Array, most: float, for_jitter: bool = False) -> tuple[Array, int]:
    """Masses on a grid up to ``most`` times as fine, by Fourier interpolation, and that factor.

    ``for_jitter`` takes out the blur that spreading each new cell's mass over the cell will add.
    """
    factor = int(np.clip((MAX_CELLS / masses.size) ** (1 / masses.ndim), 1, most))
    fine = masses
    ceiling = 2 * masses  # the interpolant's ripples must not put mass where the nodes have none
    for axis, length in enumerate(masses.shape):
        spectrum = np.fft.rfft(np.moveaxis(fine, axis, -1))
        if length % 2 == 0 and factor > 1:
            spectrum[..., -1] /= 2  # the highest frequency stands for both its signs
        if for_jitter:
            spectrum /= np.sinc(np.fft.rfftfreq(length) / factor)
        fine = np.moveaxis(np.fft.irfft(spectrum, length * factor), -1, axis)
        ceiling = np.repeat(np.maximum(ceiling, np.roll(ceiling, -1, axis)) / factor, factor, axis)
    return np.clip(fine, 0, ceiling), factor
