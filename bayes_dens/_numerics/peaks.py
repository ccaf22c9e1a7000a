"""The peaks of a log density in a few dimensions, found without derivatives or known units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .types import Array

#: A log density, up to a constant, of each row of an array; ``-inf`` where it vanishes.
type LogDensity = Callable[[Array], Array]

_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4.0])
#: The steps of each kind on a line of `survey`, and the most climbs that it makes.
_STATIONS, _CLIMBS = 10, 8


class Peak(NamedTuple):
    """A mode, the log density there, and independent directions (columns) about one sd long."""

    point: Array
    height: float
    axes: Array

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, without its constant."""
        return self.height + float(np.linalg.slogdet(self.axes)[1])

    def lengths(self, moves: Array) -> Array:
        """The length of each row, in the peak's standard deviations."""
        return np.linalg.norm(np.linalg.solve(self.axes, moves.T), axis=0)


def climb(log_density: LogDensity, start: Array, scale: Array) -> Peak:
    """The peak above ``start``, to about half a standard deviation.

    Searches along each axis alternate with turning the axes into those of the local curvature.
    ``scale`` is the first length of each axis.
    """
    point = start
    axes = np.diag(scale)
    for _ in range(50):
        before = point
        for k in range(len(point)):
            point, height, axes[:, k] = _search(log_density, point, axes[:, k])
        curvatures, directions = np.linalg.eigh(_curvature(log_density, point, height, axes))
        moved = np.abs(np.linalg.solve(axes, point - before)).max()
        settled = moved <= 1.5 and curvatures.min() > 0.1
        axes = axes @ directions / np.sqrt(np.clip(np.abs(curvatures), 1e-4, 1e4))
        if settled or len(point) == 1:
            break
    return Peak(point, height, axes)


def survey(log_density: LogDensity, peak: Peak, scouts: Array) -> list[Peak]:
    """``peak``, and the other peaks that show as a rise on the way from it to the ``scouts``.

    The way is straight, or changes only one coordinate. It is probed at even steps, and at steps
    that grow geometrically from the peak's own width.
    """
    moves = scouts - peak.point
    size = len(peak.point)
    if size > 1:
        moves = np.concatenate([moves, moves * np.eye(size)[np.arange(len(moves)) % size]])
    sds = peak.lengths(moves)
    even = np.tile(np.linspace(0, 1, _STATIONS + 1)[1:], (len(moves), 1))
    shares = np.sort(np.hstack([even, np.maximum(sds, 1)[:, None] ** -even]))
    points = peak.point + shares[..., None] * moves[:, None]
    heights = log_density(points.reshape(-1, size)).reshape(shares.shape)
    rises = heights[:, 1:] > np.minimum.accumulate(heights, axis=1)[:, :-1] + 1
    hopefuls = points[:, 1:][rises][np.argsort(-heights[:, 1:][rises])]
    peaks = [peak]
    for _ in range(_CLIMBS):
        if not len(hopefuls):
            break
        found = climb(log_density, hopefuls[0], np.linalg.norm(peak.axes, axis=1))
        apart = _past_a_valley(log_density, np.array([*(p.point for p in peaks), *hopefuls]), found)
        hopefuls = hopefuls[1:][apart[len(peaks) + 1 :]]
        if apart[: len(peaks)].all():
            peaks.append(found)
    return peaks


def _past_a_valley(log_density: LogDensity, points: Array, peak: Peak) -> Array:
    """Whether the density dips on the straight way from each point to the peak."""
    shares = np.linspace(0, 1, 8, endpoint=False)[:, None, None]
    way = points + shares * (peak.point - points)
    heights = log_density(way.reshape(-1, way.shape[-1])).reshape(way.shape[:2])
    return (heights < np.maximum.accumulate(heights) - 1).any(axis=0)


def _search(log_density: LogDensity, point: Array, step: Array) -> tuple[Array, float, Array]:
    """The highest point on a line, its log density, and a step of about one sd along the line."""
    for _ in range(100):
        values = log_density(point + _OFFSETS[:, None] * step)
        best = values.argmax()
        point = point + _OFFSETS[best] * step
        is_near = values >= values[best] - 2  # a normal density falls by 2 within ±2 sd
        near = _unbroken_run(is_near, _OFFSETS[best])
        if abs(_OFFSETS[best]) == 4 or near == len(values):
            step = step * 4
        elif near <= 2:  # two points may straddle a far higher peak
            step = step * near / 4
        else:
            return point, values[best], step * near / 4
    return point, values[best], step


def _unbroken_run(is_near: Array, centre: float) -> float:
    """How many neighbouring `_OFFSETS` around ``centre`` are near. A far one ends the run."""
    far = _OFFSETS[~is_near]
    before = far[far < centre].max(initial=_OFFSETS.min() - 1)
    after = far[far > centre].min(initial=_OFFSETS.max() + 1)
    return after - before - 1


def _curvature(log_density: LogDensity, point: Array, height: float, axes: Array) -> Array:
    """The negative Hessian in units of ``axes``; the identity if the density ends nearby."""
    size = len(point)
    first, second = np.triu_indices(size, 1)
    moves = np.concatenate([axes.T, axes.T[first] + axes.T[second]]) / 4
    values = log_density(point + np.concatenate([moves, -moves]))
    bends = 4**2 * (2 * height - values.reshape(2, -1).sum(axis=0))
    if not (np.isfinite(bends).all() and np.all((bends[:size] > 0.05) & (bends[:size] < 20))):
        return np.eye(size)
    curvature = np.diag(bends[:size])
    mixed = (bends[size:] - bends[first] - bends[second]) / 2
    curvature[first, second] = curvature[second, first] = mixed
    return curvature
