"""Values of a model's variables at many points."""

import math
from collections.abc import Mapping

import numpy as np

from .._types import Array, Shape

#: Values of each variable by name, with a leading axis of points (or of chains and draws).
type Points = dict[str, Array]


def join(*groups: Points) -> Points:
    """The points of all groups."""
    return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def pick(points: Points, which: Array | slice | list[int]) -> Points:
    """Some of the points."""
    return {name: values[which] for name, values in points.items()}


def repeated(point: Mapping[str, Array], count: int) -> Points:
    """One point, ``count`` times."""
    return {name: np.broadcast_to(v, (count, *np.shape(v))) for name, v in point.items()}


def count_of(points: Mapping[str, Array]) -> int:
    """The number of points."""
    return len(next(iter(points.values())))


def split_rows(rows: Array, shapes: Mapping[str, Shape]) -> Points:
    """Each row, cut into variables of these shapes."""
    pieces = np.split(rows, np.cumsum([*map(math.prod, shapes.values())], dtype=int), axis=1)
    return {k: v.reshape(len(rows), *shapes[k]) for k, v in zip(shapes, pieces, strict=False)}


def within_float_range(points: Points) -> Array:
    """Which points can be squared without overflow or underflow. The others say nothing."""
    within = np.ones(count_of(points), dtype=bool)
    for values in points.values():
        sizes = np.abs(values).reshape(len(values), -1)
        within &= ((sizes < 1e140) & ((sizes > 1e-140) | (values.dtype.kind != "f"))).all(axis=1)
    return within
