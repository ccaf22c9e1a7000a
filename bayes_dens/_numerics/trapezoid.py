"""The trapezoid rule over one to three unbounded coordinates, behind `posterior.GridPosterior`.

Its error falls exponentially with the number of nodes for a smooth integrand (Trefethen and
Weideman 2014). Its grid is centred on the mode, sheared to remove strong correlation, and stretched
by ``sinh`` to reach heavy tails. It spreads from the mode for as long as there is mass, and each
axis is halved until the density along it has no content near the grid's highest frequency.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from .._types import Array
from .modes import LogDensity, Mode

#: The grid is even within about this many sds of the mode, and geometric beyond.
_REACH = 3.0
#: In sds. At this step a normal density has an amplitude of 4e-6 near the grid's highest frequency.
_FIRST_STEP = 0.6
#: A density that still has mass 1e40 sds away counts as improper.
_MAX_POSITION = _REACH * math.log(1e40)
#: The most cells, evaluated or not, in a grid's bounding box.
MAX_CELLS = 4_000_000


@dataclass(frozen=True)
class Grid:
    """Index ``i`` is at position ``u = (first + i) step``, and at ``centre + root stretch(u)``.

    ``root`` is lower triangular, so the first coordinate depends on the first index alone.
    """

    centre: Array
    root: Array
    first: Array
    step: Array

    def positions(self, indices: Array) -> Array:
        return (self.first + indices) * self.step

    def points(self, indices: Array) -> Array:
        return self.centre + _REACH * np.sinh(self.positions(indices) / _REACH) @ self.root.T

    def indices(self, points: Array) -> Array:
        """The inverse of `points`."""
        standard = np.linalg.solve(self.root, (points - self.centre).T).T
        return _REACH * np.arcsinh(standard / _REACH) / self.step - self.first

    def stretches(self, indices: Array) -> Array:
        """How much longer a cell is on each axis than one at the centre."""
        return np.cosh(self.positions(indices) / _REACH)

    def log_volumes(self, indices: Array) -> Array:
        """Of a cell centred on each row of ``indices``."""
        at_centre = np.log(np.diag(self.root) * self.step).sum()
        return at_centre + np.log(self.stretches(indices)).sum(axis=1)


@dataclass(frozen=True)
class Accuracy:
    """How hard to try.

    Attributes
    ----------
    tolerance : float
        The `Cubature.error` to reach. At 1e-3 a smooth density's moments are already good to 1e-4.
    negligible : float
        The grid ends where a node's share of the mass and of the variance is below this. Lower it
        for expectations that grow faster than a square, such as that of ``exp(x)``.
    max_nodes : int
        No axis is halved if that would make more nodes than this.
    """

    tolerance: float = 1e-4
    negligible: float = 1e-8
    max_nodes: int = 300_000


def fill_grid(
    log_density: LogDensity, modes: list[Mode], accuracy: Accuracy
) -> tuple[Grid, Array, float, float, bool]:
    """The grid, masses, log normaliser, error and ``has_walls`` of a `Cubature`."""
    size = len(modes[0].point)
    root = np.linalg.qr(modes[0].axes.T, mode="r").T
    root *= np.sign(np.diag(root))
    if np.all(np.diag(root) > 0.85 * np.linalg.norm(root, axis=1)):
        # A weak correlation at the mode says nothing of the tails, where a shear would do harm.
        root = np.diag(np.diag(root))
    grid = Grid(modes[0].point, root, np.zeros(size), np.full(size, _FIRST_STEP))
    logs = np.full((1,) * size, np.nan)  # of each node's mass; NaN until it is evaluated
    while True:
        grid, logs, contained = _spread(log_density, grid, logs, modes, accuracy)
        top = np.max(logs, where=~np.isnan(logs), initial=-np.inf)
        masses = np.nan_to_num(np.exp(logs - top))
        total = masses.sum()
        masses /= total
        errors = np.maximum(roughness(masses), _unresolved(grid, modes))
        room = min(accuracy.max_nodes / np.sum(logs > -np.inf), MAX_CELLS / logs.size)
        rank = np.argsort(np.argsort(-errors))  # the roughest axes first, while there is room
        halved = (errors > accuracy.tolerance) & (2 ** (rank + 1) <= room)
        if not (contained and halved.any()):
            error = float(errors.max()) if contained and errors.max() < 0.5 else np.inf
            return grid, masses, float(top + np.log(total)), error, bool(np.any(logs == -np.inf))
        factors = 1 + halved
        coarse = logs - np.log(factors.prod())  # the cells shrink
        logs = np.full(factors * coarse.shape, np.nan)
        logs[tuple(slice(None, None, factor) for factor in factors)] = coarse
        grid = replace(grid, first=grid.first * factors, step=grid.step / factors)


def _spread(
    log_density: LogDensity, grid: Grid, logs: Array, modes: list[Mode], accuracy: Accuracy
) -> tuple[Grid, Array, bool]:
    """Evaluate the nodes around the modes and around all that matter, and say if that ended."""
    depth = -math.log(accuracy.negligible)
    points = np.array([point for mode in modes for point in (mode.point, *mode.origins)])
    for rounds in itertools.count():
        reach = 1 + rounds // 12  # heavy tails are crossed in longer strides
        known = np.argwhere(logs > -np.inf)
        values = logs[tuple(known.T)]
        squares = (_REACH * grid.stretches(known).max(axis=1)) ** 2
        matter = values + np.minimum(np.log(squares), depth) > values.max(initial=-np.inf) - depth
        seeds = np.concatenate([known[matter], np.round(grid.indices(points))])
        if not np.abs(grid.positions(seeds)).max() < _MAX_POSITION:
            break
        before = np.maximum(reach - seeds.min(axis=0), 0).astype(int)
        after = np.maximum(seeds.max(axis=0) + reach + 1 - logs.shape, 0).astype(int)
        too_many = len(known) > 2 * accuracy.max_nodes
        if too_many or np.prod(before + after + logs.shape) > 2 * MAX_CELLS:
            break
        logs = np.pad(logs, np.column_stack([before, after]), constant_values=np.nan)
        grid = replace(grid, first=grid.first - before)
        wanted = np.zeros(logs.shape, dtype=bool)
        wanted[tuple((seeds + before).astype(int).T)] = True
        new = np.argwhere(_dilated(wanted, reach) & np.isnan(logs))
        if not len(new):
            return grid, logs, True
        logs[tuple(new.T)] = log_density(grid.points(new)) + grid.log_volumes(new)
    return grid, logs, False


def _dilated(mask: Array, reach: int) -> Array:
    """With all cells within ``reach`` on each axis. None of those may lie outside the array."""
    for axis, _ in itertools.product(range(mask.ndim), range(reach)):
        mask = mask | np.roll(mask, 1, axis) | np.roll(mask, -1, axis)
    return mask


def roughness(masses: Array, frequency: float = 0.95) -> Array:
    """For each axis, the lines' total amplitude at this share of the grid's highest frequency."""
    amplitudes = []
    for axis, length in enumerate(masses.shape):
        wave = np.exp(1j * frequency * np.pi * np.arange(length))
        amplitudes.append(np.abs(np.tensordot(masses, wave, (axis, 0))).sum())
    return np.array(amplitudes)


def _unresolved(grid: Grid, modes: list[Mode]) -> Array:
    """Infinite for each axis on which some mode could lie between two nodes; otherwise zero."""
    narrow = np.zeros(len(grid.step), dtype=bool)
    for mode in modes[1:]:
        cell = grid.root * grid.step * grid.stretches(grid.indices(mode.point))
        narrow |= mode.lengths(cell.T) > 3
    return np.where(narrow, np.inf, 0.0)
