"""The statistics of runs of consecutive rows. They are only merged, never subtracted."""

from functools import partial

import numpy as np

from ..._numerics.types import Array
from ...statistics import Statistics


def taken(
    statistics: Statistics, which: Array | slice | tuple[slice | int | None, ...]
) -> Statistics:
    """The statistics at an index of the batch."""
    return statistics.map(lambda values: values[which])


def joined(first: Statistics, second: Statistics) -> Statistics:
    """Two batches, one after the other."""
    others = iter(second.arrays().values())
    return first.map(lambda values: np.concatenate([values, next(others)]))


def _with_empty(statistics: Statistics) -> Statistics:
    """One more entry, without rows."""
    return statistics.map(lambda v: np.concatenate([v, np.zeros((1, *v.shape[1:]))]))


def all_runs(rows: Statistics) -> Statistics:
    """Entry ``[s, t]`` has the rows from ``s`` to ``t``, and none if ``s > t``."""
    count = len(rows.n)
    # Entry [k, s] has k + 1 rows from s on. Each round doubles the lengths.
    by_length = _with_empty(rows).map(lambda values: values[None])
    while (length := len(by_length.n)) < count:
        later = np.minimum(np.arange(count + 1) + length, count)
        following = by_length.map(partial(np.take, indices=later, axis=1))
        by_length = joined(by_length, taken(by_length, np.s_[-1:]).merge(following))
    first = np.arange(count)[:, None]
    lengths = np.arange(count) - first
    places = np.where(lengths < 0, count, lengths * (count + 1) + first)
    return by_length.map(lambda v: v.reshape(-1, *v.shape[2:]).take(places, axis=0))


def some_runs(rows: Statistics, starts: Array, stops: Array) -> Statistics:
    """The statistics of each range of rows, from a segment tree that is built level by level."""
    level = _with_empty(rows)
    total = taken(level, np.full(len(starts), -1))
    while (is_open := starts < stops).any():
        total = total.merge(taken(level, np.where(is_open & (starts % 2 == 1), starts, -1)))
        total = total.merge(taken(level, np.where(is_open & (stops % 2 == 1), stops - 1, -1)))
        starts = (starts + 1) // 2
        stops = stops // 2
        level = _with_empty(taken(level, np.s_[:-1:2]).merge(taken(level, np.s_[1::2])))
    return total
