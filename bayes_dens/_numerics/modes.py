"""The modes of a log density in a few dimensions, found without derivatives or known units.

The search is a multistart method in the manner of topographical optimisation (Törn and Viitanen
1992): it evaluates many probe points, and climbs from those that are higher than their neighbours.
All climbs advance together, so that each step is one call of the density.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from .._types import Array, Numbers

#: A log density, up to a constant, of each row of an array; ``-inf`` where it vanishes.
type LogDensity = Callable[[Array], Array]

#: The points of a line search, in steps. The nearest come first, so that they win a tie.
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4.0])
#: The most probes of a scan from which climbs start; the highest are taken. On a line each local
#: maximum is a mode. In a scatter most are chance, and a climb costs as much as a hundred probes.
_MAX_CLIMBS_ON_A_LINE = 256
_MAX_CLIMBS_IN_A_SCATTER = 4
#: A line through a mode gets this many of a scan's values, or a quarter of them if that is more.
_LEAST_ON_A_LINE = 256
#: An origin counts down to this far below its mode: a millionth of the density.
_MUCH_DENSITY = 14.0


class Mode(NamedTuple):
    """A local maximum, the log density there, and directions (columns) about one sd long.

    ``origins`` are the points with much density from which climbs led to it. A climb may step over
    a gap, so a grid must spread from these too. ``scans`` are the numbers of the scans of
    `find_modes` that led to it.
    """

    point: Array
    height: float
    axes: Array
    origins: tuple[Array, ...] = ()
    scans: frozenset[int] = frozenset()

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, without its constant."""
        return self.height + float(np.linalg.slogdet(self.axes)[1])

    @property
    def sds(self) -> Array:
        """About the standard deviation of each coordinate."""
        return np.linalg.norm(self.axes, axis=1)

    def lengths(self, moves: Array) -> Array:
        """The length of each row, in the mode's standard deviations."""
        return np.linalg.norm(np.linalg.solve(self.axes, moves.T), axis=0)


def find_modes(
    log_density: LogDensity,
    starts: Array,
    scale: Numbers,
    scans: Sequence[Array],
    negligible: float,
    known: Sequence[list[Mode]] = (),
) -> list[list[Mode]]:
    """For each scan, the modes that it and the ``starts`` lead to, the most massive first.

    The scans are independent searches that share calls of the density. Those that reach the same
    mode get the same object. Few probes come near a narrow ridge, or near a narrow mode's
    neighbours, so lines through each scan's best mode are probed too.

    Parameters
    ----------
    starts : array
        Points as rows, from each of which a climb starts.
    scale
        A guess at each coordinate's sd. A bad one costs a few more evaluations.
    scans : list of array
        Probe points as rows. A scan may be empty.
    negligible : float
        Modes with less than this share of a scan's mass are left out.
    known : list of list of Mode, optional
        What each scan's search has found before.
    """
    axes = scale * np.eye(starts.shape[1])
    heights = log_density(starts) if len(starts) else np.empty(0)
    everyone = frozenset(range(len(scans)))
    origins = [Mode(*start, axes, scans=everyone) for start in zip(starts, heights, strict=True)]
    origins += chain(*_local_maxima(log_density, list(enumerate(scans)), scale))
    earlier = [mode._replace(scans=frozenset([k])) for k, own in enumerate(known) for mode in own]
    modes = _distinct(log_density, earlier + _climbed(log_density, origins), negligible)

    best = {number: mode for mode in reversed(modes) for number in mode.scans}
    lines = [(k, line) for k in sorted(best) for line in _lines_through(best[k], scans[k])]
    origins = []
    for (k, _), maxima in zip(lines, _local_maxima(log_density, lines, scale), strict=True):
        maxima.sort(key=lambda peak: float(best[k].lengths(peak.point - best[k].point)))
        origins += maxima[1:]  # the nearest is the best mode itself
    if others := _climbed(log_density, origins):
        modes = _distinct(log_density, modes + others, negligible)
    return [[mode for mode in modes if number in mode.scans] for number in range(len(scans))]


def _climbed(log_density: LogDensity, origins: list[Mode]) -> list[Mode]:
    """Climb at once from all the ``origins`` that have density. Their axes are the first steps."""
    origins = [origin for origin in origins if origin.height > -np.inf]
    if not origins:
        return []
    starts = np.array([origin.point for origin in origins])
    modes = climb(log_density, starts, np.array([origin.axes.diagonal() for origin in origins]))
    for i, origin in enumerate(origins):
        counts = origin.height > modes[i].height - _MUCH_DENSITY
        modes[i] = modes[i]._replace(origins=(origin.point,) if counts else (), scans=origin.scans)
    return modes


def climb(log_density: LogDensity, starts: Array, steps: Array) -> list[Mode]:
    """The mode above each row of ``starts``, to about half a standard deviation.

    Line searches along each axis alternate with turning the axes into those of the local curvature.
    ``steps`` holds the first length of each axis, for each start.
    """
    count, size = starts.shape
    points = starts.astype(float)
    heights = np.empty(count)
    axes = steps[:, None] * np.eye(size)
    active = np.arange(count)
    for _ in range(50):
        if not len(active):
            break
        before = points[active]
        for k in range(size):
            found = _line_search(log_density, points[active], axes[active, :, k])
            points[active], heights[active], axes[active, :, k] = found
        hessians = _curvature(log_density, points[active], heights[active], axes[active])
        curvatures, directions = np.linalg.eigh(hessians)
        moves = np.linalg.solve(axes[active], (points[active] - before)[..., None])
        settled = (np.abs(moves).max(axis=(1, 2)) <= 1.5) & (curvatures.min(axis=1) > 0.1)
        lengths = np.clip(np.abs(curvatures), 1e-4, 1e4) ** -0.5
        axes[active] = axes[active] @ directions * lengths[:, None]
        active = active[~settled & (size > 1)]
    return list(map(Mode, points, heights, axes))


def valley_depths(log_density: LogDensity, points: Array, mode: Mode) -> Array:
    """How far the log density dips on the straight way from each point up to the ``mode``."""
    shares = np.linspace(0, 1, 8, endpoint=False)[:, None, None]
    way = points + shares * (mode.point - points)
    heights = log_density(way.reshape(-1, way.shape[-1])).reshape(way.shape[:2])
    return (np.minimum(np.maximum.accumulate(heights), mode.height) - heights).max(axis=0)


def _lines_through(mode: Mode, probes: Array) -> Iterator[Array]:
    """Points along each coordinate: the probes' values, and geometric steps away from the mode."""
    size = len(mode.point)
    away = mode.sds[:, None] * np.sinh(np.arange(-60, 61) / 3)  # each 1.4 times as far as the last
    count = max(_LEAST_ON_A_LINE, len(probes) // 4)
    for axis, own in enumerate(probes.T if len(probes) else []):
        near = mode.point[axis] + away[axis]
        near = near[(near > own.min()) & (near < own.max())]
        values = np.unique(np.concatenate([near, own[:count]]) if size > 1 else near)
        yield np.where(np.arange(size) == axis, values[:, None], mode.point)


def _local_maxima(
    log_density: LogDensity, scans: list[tuple[int, Array]], scale: Numbers
) -> list[list[Mode]]:
    """Each numbered scan's probes that top their neighbours, with axes that reach those."""
    lengths = [len(probes) for _, probes in scans]
    if not any(lengths):
        return [[] for _ in scans]
    found = []
    all_heights = log_density(np.concatenate([probes for _, probes in scans]))
    by_scan = np.split(all_heights, np.cumsum(lengths)[:-1])
    for (number, probes), heights in zip(scans, by_scan, strict=True):
        neighbours = _neighbours(probes)
        most = _MAX_CLIMBS_ON_A_LINE if neighbours.shape[1] <= 3 else _MAX_CLIMBS_IN_A_SCATTER
        is_highest = (heights >= heights[neighbours].max(axis=1)) & (heights > -np.inf)
        # Of a plateau, only the edges count.
        is_top = heights == heights.max(initial=-np.inf)
        is_highest &= is_top | (heights > heights[neighbours].min(axis=1))
        chosen = np.flatnonzero(is_highest)[np.argsort(-heights[is_highest])[:most]]
        reach = np.abs(probes[neighbours[chosen]] - probes[chosen, None]).max(axis=1)
        steps = np.where(reach > 0, reach / _OFFSETS.max(), scale)
        peaks = zip(probes[chosen], heights[chosen], map(np.diag, steps), strict=True)
        found.append([Mode(*peak, scans=frozenset([number])) for peak in peaks])
    return found


def _neighbours(probes: Array) -> Array:
    """Each probe and two others for each coordinate that varies. Ranks make units irrelevant."""
    varying = probes[:, (probes != probes[:1]).any(axis=0)]
    if varying.shape[1] < 2:
        order = np.argsort(varying.sum(axis=1))
        places = np.argsort(order)[:, None] + [-1, 0, 1]
        return order[places.clip(0, len(probes) - 1)]
    from scipy.spatial import KDTree

    ranks = np.column_stack([np.unique(each, return_inverse=True)[1] for each in varying.T])
    count = min(2 * ranks.shape[1] + 1, len(probes))
    return KDTree(ranks).query(ranks, range(1, count + 1))[1]


def _distinct(log_density: LogDensity, modes: list[Mode], negligible: float) -> list[Mode]:
    """The modes that have mass, each merged with the lesser ones that no valley parts from it."""
    if len(modes) < 2:
        return modes
    most: dict[int, float] = {}
    rest = []
    for mode in sorted(modes, key=lambda mode: -mode.log_mass):
        mass = mode.log_mass
        scans = [k for k in mode.scans if mass >= most.setdefault(k, mass) + np.log(negligible)]
        if scans:
            rest.append(mode._replace(scans=frozenset(scans)))
    kept = []
    while rest:
        first, *rest = rest
        same = _is_same(log_density, first, rest)
        for other in compress(rest, same):
            origins = first.origins + other.origins
            first = first._replace(origins=origins, scans=first.scans | other.scans)
        kept.append(first)
        rest = list(compress(rest, ~same))
    return kept


def _is_same(log_density: LogDensity, mode: Mode, others: list[Mode]) -> Array:
    """Which of the ``others`` lie on the slopes of this mode."""
    points = np.reshape([other.point for other in others], (len(others), len(mode.point)))
    # A spike on the flank of a wide mode shows no valley at eight points, but it is higher.
    is_lower = np.array([other.height < mode.height + 1 for other in others], dtype=bool)
    lengths = mode.lengths(points - mode.point)
    same = is_lower & (lengths < 10)
    if (doubtful := same & (lengths > 1.5)).any():
        same[doubtful] = valley_depths(log_density, points[doubtful], mode) < 1
    return same


def _line_search(
    log_density: LogDensity, points: Array, steps: Array
) -> tuple[Array, Array, Array]:
    """The highest point on each line, its log density, and a step of about one sd along it."""
    heights = np.empty(len(points))
    active = np.arange(len(points))
    for _ in range(100):
        tried = points[active, None] + _OFFSETS[:, None] * steps[active, None]
        values = log_density(tried.reshape(-1, tried.shape[-1])).reshape(tried.shape[:2])
        best = _OFFSETS[values.argmax(axis=1), None]
        heights[active] = top = values.max(axis=1)
        points[active] += best * steps[active]
        is_far = values < top[:, None] - 2  # a normal density falls by 2 within ±2 sd
        before = np.where(is_far & (best > _OFFSETS), _OFFSETS, -5).max(axis=1)
        after = np.where(is_far & (best < _OFFSETS), _OFFSETS, 5).min(axis=1)
        near = after - before - 1
        too_short = (np.abs(best[:, 0]) == 4) | (near == len(_OFFSETS))
        steps[active] *= np.where(too_short, 4, near / 4)[:, None]
        active = active[too_short | (near <= 2)]  # two points may straddle a far higher mode
        if not len(active):
            break
    return points, heights, steps


def _curvature(log_density: LogDensity, points: Array, heights: Array, axes: Array) -> Array:
    """Each negative Hessian in units of its ``axes``; the identity if the density ends nearby."""
    count, size = points.shape
    first, second = np.triu_indices(size, 1)
    moves = np.concatenate([axes.mT, axes.mT[:, first] + axes.mT[:, second]], axis=1) / 4
    values = log_density((points[:, None] + np.array([moves, -moves])).reshape(-1, size))
    bends = 4**2 * (2 * heights[:, None] - values.reshape(2, count, -1).sum(axis=0))
    own = bends[:, :size]
    curvature = own[:, None] * np.eye(size)
    mixed = (bends[:, size:] - own[:, first] - own[:, second]) / 2
    curvature[:, first, second] = curvature[:, second, first] = mixed
    is_sound = np.isfinite(bends).all(axis=1) & ((own > 0.05) & (own < 20)).all(axis=1)
    return np.where(is_sound[:, None, None], curvature, np.eye(size))
