"""Options that have an entry for each column, given by the columns' names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.arrays import floats
from .._data.containers import as_variables, is_run, open_container
from .._data.labels import Names, positions
from .._data.points import Points
from .._data.types import Data

#: A number, or a list of numbers.
type Entry = float | tuple[float, ...]


class Reading(NamedTuple):
    labels: Names
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class ByName:
    """Entries with their labels. A table can be read by rows or by columns, so it has two."""

    readings: tuple[Reading, ...]

    def entries(self, data: Points, name: str) -> tuple[Entry, ...]:
        """An entry for each column of the data; by position if those have no names."""
        want = data.names or tuple(range(data.values.shape[1]))
        labels, entries = max(self.readings, key=lambda each: len(set(each.labels) & set(want)))
        if not data.names and set(labels) != set(want):
            return self.readings[0].entries
        return tuple(entries[i] for i in positions(labels, want, name))

    def as_list(self, data: Points) -> tuple[Entry, ...] | None:
        """The entries, if they are numbers whose labels name no column, as quantiles are."""
        labels, entries = self.readings[0]
        flat = len(entries) > 1 and not any(isinstance(entry, tuple) for entry in entries)
        return entries if flat and not set(labels) & set(data.names or ()) else None

    def __repr__(self) -> str:
        return repr(dict(zip(*self.readings[0], strict=True)))


def by_name(value: Data, name: str) -> ByName | None:
    """A dict or a labelled container as an immutable value; None for anything else."""
    if isinstance(value, ByName):
        return value
    if isinstance(value, Mapping):
        readings = [(tuple(value), list(value.values()))]
    else:
        axes = open_container(value, name).axes if is_run(value) else ()
        named = (not axis.has_repeats() and as_variables(axis, name).names for axis in axes)
        if len(axes) > 2 or not any(named):
            return None
        values = np.asarray(value)
        readings = [
            (tuple(axis.tolist()), list(along))
            for axis, along in zip(axes, (values, values.T), strict=False)
            if axis.is_labelled
        ]
    return ByName(tuple(Reading(keys, _frozen(entries, name)) for keys, entries in readings))


def _frozen(entries: list[Data], name: str) -> tuple[Entry, ...]:
    arrays = [floats(entry, name) for entry in entries]
    if not arrays or any(array.ndim > 1 for array in arrays):
        raise ValueError(f"{name} must have a number or a list of numbers for each column.")
    return tuple(tuple(array.tolist()) if array.ndim else array.item() for array in arrays)
