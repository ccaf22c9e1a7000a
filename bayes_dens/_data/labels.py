"""Labelled dimensions: taken off inputs, aligned, and put back on results.

Everything else computes on plain arrays whose leading axes are a batch and whose last
``event_ndim`` axes are one vector or matrix.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..display import listing
from .arguments import check_size_limit
from .arrays import floats, is_a

type Names = tuple[Hashable, ...]

#: The dimension of a pandas index that has no name.
ANONYMOUS = "index"


@dataclass(frozen=True, eq=False)
class Labels:
    """The names of a batch's dimensions, and a pandas index for each."""

    dims: tuple[Hashable, ...] = ()
    indexes: tuple[Any, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indexes))

    @property
    def coords(self) -> dict[Any, Any]:
        return dict(zip(self.dims, self.indexes, strict=True))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Labels)
            and self.dims == other.dims
            and all(a.equals(b) for a, b in zip(self.indexes, other.indexes, strict=True))
        )

    def __hash__(self) -> int:
        return hash((self.dims, self.shape))

    def __str__(self) -> str:
        return " × ".join(f"{dim} ({len(index)})" for dim, index in self.coords.items())

    def cells(self) -> Iterator[tuple[Any, ...]]:
        """The labels of each cell, in C order."""
        return itertools.product(*self.indexes)

    def wrap(
        self, values: Any, event: Labels | None = None, leading: Sequence[str] | None = None
    ) -> Any:
        """Label ``values``, whose axes are any ``leading`` ones, the batch, then the ``event``."""
        import xarray as xr

        event = event or Labels()
        dims, shape = self.dims + event.dims, self.shape + event.shape
        values = np.asarray(values)
        extra = max(values.ndim - len(dims), 0)
        if not extra and not dims:
            return values.item()
        if values.shape[extra:] != shape:
            values = np.broadcast_to(values, values.shape[:extra] + shape).copy()
        front = [f"dim_{axis}" for axis in range(extra)] if leading is None else leading
        return xr.DataArray(values, dims=(*front, *dims), coords=self.coords | event.coords)


class Split(NamedTuple):
    """An input taken apart: its numbers, its batch labels and the names along its event axes."""

    values: np.ndarray
    labels: Labels | None = None
    names: Names | None = None
    event_ndim: int = 0

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.values.shape[: self.values.ndim - self.event_ndim]


def index_of(values: Iterable[Any]) -> Any:
    """A flat pandas index, also of tuples or of categorical values."""
    import pandas as pd

    if isinstance(values, pd.CategoricalIndex | pd.MultiIndex) or not isinstance(values, pd.Index):
        return pd.Index(list(values), tupleize_cols=False)
    return values.rename(None)


def axes_of(value: Any) -> list[tuple[Hashable, Any]] | None:
    """The dimension name and index of each axis of a labelled container."""
    if is_a(value, "xarray", "DataArray"):
        return [(dim, index_of(value.get_index(dim))) for dim in value.dims]
    if is_a(value, "pandas", "Series", "DataFrame"):
        defaults = (ANONYMOUS, "columns")
        return [
            (default if axis.name is None else axis.name, index_of(axis))
            for default, axis in zip(defaults, value.axes, strict=False)
        ]
    return None


def labels_from(axes: Sequence[tuple[Hashable, Any]]) -> Labels:
    """`Labels` of (dimension, index) pairs."""
    return Labels(tuple(dim for dim, _ in axes), tuple(index for _, index in axes))


def names_from(index: Any, name: str) -> Names | None:
    """Names of variables or categories; the default ``0, 1, ...`` of a container are none."""
    if is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1):
        return None
    if isinstance(index, str) or not (isinstance(index, Iterable) and np.iterable(index)):
        raise TypeError(f"{name} must be a list of names, not {index!r}.")
    names = tuple(item.item() if isinstance(item, np.generic) else item for item in index)
    if not all(isinstance(item, Hashable) for item in names) or len(set(names)) < len(names):
        raise ValueError(f"{name} must have distinct names, but has {listing(names)}.")
    return names


def split(value: Any, name: str, event_ndim: int = 0, event_dim: str | None = None) -> Split:
    """Take the labels off ``value``. Event axes are the last, or the one named ``event_dim``."""
    if isinstance(value, float | int) and not event_ndim and abs(value) < 1e308:
        return Split(np.array(value, dtype=float))
    if is_a(value, "pandas", "Series") and value.index.nlevels > 1 and not event_ndim:
        grid = value.to_xarray() if value.index.is_unique else value
        value = grid if grid.size == value.size else value  # with gaps, it is one dimension
    if is_a(value, "xarray", "DataArray") and event_ndim == 1 and event_dim in value.dims:
        value = value.transpose(..., event_dim)
    values, axes = floats(value, name), axes_of(value)
    if values.ndim < event_ndim:
        kind = "a vector" if event_ndim == 1 else "a square matrix"
        raise ValueError(f"{name} must be {kind}, but has shape {values.shape}.")
    if is_a(value, "polars", "DataFrame") and event_ndim:
        return Split(values, None, tuple(value.columns), event_ndim)
    if axes is None:
        return Split(values, None, None, event_ndim)
    batch = axes[: len(axes) - event_ndim]
    names = names_from(axes[-1][1], name) if event_ndim else None
    if event_ndim == 2 and names and (rows := names_from(axes[-2][1], name)):
        values = np.take(values, positions(rows, names, f"the rows of {name}"), axis=-2)
    return Split(values, labels_from(batch) if batch else None, names, event_ndim)


def positions(have: Any, want: Any, name: str) -> np.ndarray:
    """Where each label of ``want`` stands in ``have``. Both must hold the same labels."""
    have, want = index_of(have), index_of(want)
    if not have.is_unique or not want.is_unique:
        raise ValueError(
            f"The labels of {name} repeat and differ in order, so they cannot be aligned. "
            "Make them unique, or pass plain arrays."
        )
    found = have.get_indexer(want)
    if len(have) != len(want) or (found < 0).any():
        lacks, extra = listing(want[found < 0]), listing(have[~have.isin(want)])
        problems = [f"it lacks {lacks}"] * bool(lacks) + [f"it also has {extra}"] * bool(extra)
        raise ValueError(f"The labels of {name} do not match: {', and '.join(problems)}.")
    return found


def resolve(own: Labels, others: Labels, name: str) -> Labels:
    """Give an unnamed pandas index the name of the dimension whose labels it shares."""
    if ANONYMOUS not in own.dims or ANONYMOUS in others.dims or not others.dims:
        return own
    index = own.coords[ANONYMOUS]
    matches = [dim for dim, other in others.coords.items() if other.isin(index).all()]
    if len(matches) != 1:
        raise ValueError(
            f"The labels of {name} ({listing(index)}) do not match just one of {others}. "
            "Correct them, or name their dimension with .rename_axis()."
        )
    return Labels(tuple(matches[0] if dim == ANONYMOUS else dim for dim in own.dims), own.indexes)


def arrange(part: Split, labels: Labels | None, names: Names | None, name: str) -> np.ndarray:
    """The values of ``part`` in the order of ``labels`` and ``names``, ready to broadcast."""
    values = part.values
    if names and part.names and names != part.names:
        order = positions(part.names, names, name)
        for axis in range(1, part.event_ndim + 1):
            values = np.take(values, order, axis=-axis)
    if labels is None or part.labels is None or part.labels is labels:
        return values
    own = resolve(part.labels, labels, name)
    for axis, (dim, index) in enumerate(own.coords.items()):
        if not index.equals(want := labels.coords[dim]):
            values = np.take(values, positions(index, want, f"{name} along {dim!r}"), axis=axis)
    order = np.argsort([labels.dims.index(dim) for dim in own.dims])
    values = values.transpose(*order, *range(len(own.dims), values.ndim))
    return np.expand_dims(values, tuple(i for i, d in enumerate(labels.dims) if d not in own.dims))


def unite(parts: dict[str, Labels | None]) -> Labels | None:
    """All dimensions of the parts, each with the labels of the first part that has it."""
    labelled = {name: labels for name, labels in parts.items() if labels is not None}
    if len({id(labels) for labels in labelled.values()}) < 2:
        return next(iter(labelled.values()), None)
    coords: dict[Any, Any] = {}
    for name, labels in sorted(labelled.items(), key=lambda item: ANONYMOUS in item[1].dims):
        for dim, index in resolve(labels, labels_from([*coords.items()]), name).coords.items():
            coords.setdefault(dim, index)
    return labels_from([*coords.items()])


def align(parts: dict[str, Split]) -> tuple[dict[str, np.ndarray], Labels | None, Names | None]:
    """Arrays that broadcast against each other, with their common labels and event names.

    Labelled parts are matched by label, and plain arrays by position.
    """
    labels = unite({name: part.labels for name, part in parts.items()})
    names = next((part.names for part in parts.values() if part.names), None)
    arrays = {name: arrange(part, labels, names, name) for name, part in parts.items()}
    shapes = {
        name: values.shape[: values.ndim - parts[name].event_ndim]
        for name, values in arrays.items()
    }
    if any(shapes.values()):
        shape = common_shape(shapes)
        check_size_limit(math.prod(shape), "The result", "Use fewer points or groups at a time.")
        if labels is not None and shape[len(shape) - len(labels.dims) :] != labels.shape:
            raise ValueError(f"An array of shape {shape} does not fit the labels {labels}.")
    return arrays, labels, names


def common_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that all the named shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        found = ", ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"The batch shapes do not broadcast: {found}.") from None


def finish(values: Any, labels: Labels | None = None) -> Any:
    """A result as users get it: a float, an array or, given labels, a DataArray."""
    if labels is not None:
        return labels.wrap(values)
    return values if np.ndim(values) else np.asarray(values).item()


def union(first: Any, second: Any) -> Any:
    """The labels of both indexes: sorted if each is, and otherwise in order of appearance."""
    if first.equals(second) or second.isin(first).all():
        return first
    if not (first.is_unique and second.is_unique):
        raise ValueError(f"The labels {listing(first)} repeat, so they cannot be matched.")
    both = first.append(second[~second.isin(first)])
    comparable = both.inferred_type not in ("mixed", "mixed-integer")
    ordered = comparable and first.is_monotonic_increasing and second.is_monotonic_increasing
    return both.sort_values() if ordered else both
