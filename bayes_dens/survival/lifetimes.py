"""Lifetimes by group. With an unknown shape no statistic is sufficient, so the rows are kept."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.containers import open_container
from .._data.observations import Chunk
from .._data.types import Data
from .._numerics.types import Array
from ..conjugate.families.positive import WeibullScale
from ..conjugate.fit import Fit
from ..conjugate.fitting import digest_observations, observe, request_of

#: The conjugate model that takes the same data, and so reads it.
_READER = WeibullScale("reference", alpha=1)


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """Rows of a time, with the subjects that ended then and how many of them had the event.

    Attributes
    ----------
    tally : Fit
        The groups, with their counts.
    cells : ndarray
        Each row's group, as a flat position.
    """

    tally: Fit[Any]
    times: Array
    counts: Array
    events: Array
    cells: Array
    title: str

    @classmethod
    def read(cls, data: Data, by: Data, dim: Hashable, censored: Data, weights: Data) -> Lifetimes:
        extras = {"censored": censored, "weights": weights}
        observations = observe(request_of(_READER, data, by, dim, extras))
        tally = Fit(_READER, digest_observations(_READER, observations))
        times, counts, events, cells = observations.reduce(
            _columns, lambda a, b: tuple(map(np.append, a, b))
        )
        title = str(open_container(data, "data").title or "time")
        return cls(tally, times, counts, events, cells, title)

    def columns(self) -> dict[str, Array]:
        return {key: getattr(self, key) for key in ("times", "counts", "events", "cells")}

    def merge(self, other: Lifetimes) -> Lifetimes:
        """Both sets of rows, with their groups matched by label."""
        tally = self.tally.merge(other.tally)
        columns = [each.columns() | {"cells": each.cells_in(tally)} for each in (self, other)]
        joined = {key: np.append(values, columns[1][key]) for key, values in columns[0].items()}
        return Lifetimes(tally, title=self.title, **joined)

    def cells_in(self, tally: Fit[Any]) -> Array:
        """Each row's place among the groups of a fit that has these rows and more."""
        own = self.tally.groups
        if own is None or tally.groups is None or not len(self.cells):
            return self.cells
        places = dict(zip(own.dims, np.unravel_index(self.cells, own.shape), strict=True))
        axes = dict(zip(own.dims, own.axes, strict=True))
        moved = [axis.find(axes[axis.dim])[places[axis.dim]] for axis in tally.groups.axes]
        return np.ravel_multi_index(moved, tally.groups.shape)

    def by_group(self) -> list[Array]:
        """The rows of each cell."""
        sizes = np.bincount(self.cells, minlength=np.size(self.tally.statistics.n))
        return np.split(np.argsort(self.cells, kind="stable"), np.cumsum(sizes)[:-1])


def _columns(chunk: Chunk) -> tuple[Array, ...]:
    times = chunk.columns["x"]
    weights = np.ones(times.size) if chunk.rows.weights is None else chunk.rows.weights
    observed = np.broadcast_to(1 - chunk.columns["censored"], times.shape).ravel()
    return times.flatten(), weights.copy(), weights * observed, chunk.rows.flat_codes().copy()
