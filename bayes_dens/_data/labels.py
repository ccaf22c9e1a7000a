"""Labelled dimensions: taken off inputs, aligned, selected from, and put back on results.

Everything else computes on plain arrays whose leading axes are a batch and whose last
``event_ndim`` axes are one vector or matrix.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._types import Array, Data, Names, Numbers, Shape, Values
from ..display import listing, python_scalar
from .arguments import check_size_limit, one_label
from .arrays import floats
from .axes import ANONYMOUS, Axis, LabelList, Order, broadcastable, index_of, leading, put_in_order
from .containers import as_variables, is_a, open_container

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, init=False)
class Labels:
    """The dimensions of a batch, each with its `Axis`."""

    axes: tuple[Axis, ...]

    def __init__(
        self, dims: Iterable[Hashable] = (), indexes: Iterable[Axis | LabelList] = ()
    ) -> None:
        axes = (_named(dim, index) for dim, index in zip(dims, indexes, strict=True))
        object.__setattr__(self, "axes", tuple(axes))

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> Labels:
        return cls((axis.dim for axis in axes), axes)

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(axis.dim for axis in self.axes)

    @property
    def indexes(self) -> tuple[pd.Index, ...]:
        return tuple(axis.index for axis in self.axes)

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.axes))

    @property
    def coords(self) -> dict[Hashable, pd.Index]:
        return {axis.dim: axis.index for axis in self.axes}

    def axis(self, dim: Hashable) -> Axis | None:
        return next((axis for axis in self.axes if axis.dim == dim), None)

    def __add__(self, other: Labels) -> Labels:
        return Labels.of(self.axes + other.axes)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Labels)
            and self.dims == other.dims
            and all(map(Axis.equals, self.axes, other.axes))
        )

    def __hash__(self) -> int:
        return hash((self.dims, self.shape))

    def __str__(self) -> str:
        return " × ".join(f"{axis.dim} ({len(axis)})" for axis in self.axes)

    def cells(self) -> Iterator[tuple[Hashable, ...]]:
        """The labels of each cell, in C order."""
        return itertools.product(*self.indexes)

    def wrap(
        self, values: Numbers, event: Labels | None = None, leading: Sequence[str] | None = None
    ) -> Values:
        """Label ``values``, whose axes are any ``leading`` ones, the batch, then the ``event``."""
        import xarray as xr

        labels = self + event if event else self
        values = np.asarray(values)
        extra = max(values.ndim - len(labels.axes), 0)
        if not extra and not labels.axes:
            return values.item()
        if values.shape[extra:] != labels.shape:
            values = np.broadcast_to(values, values.shape[:extra] + labels.shape).copy()
        front = [f"dim_{axis}" for axis in range(extra)] if leading is None else leading
        return xr.DataArray(values, dims=(*front, *labels.dims), coords=labels.coords)

    def for_export(self, reserved: Collection[Hashable]) -> Labels:
        """These labels under names that PyMC and ArviZ accept, none of them ``reserved``."""
        taken = {"chain", "draw", *reserved}
        dims = []
        for dim in self.dims:
            name = str(dim).replace("/", "_")  # a DataTree reads it as a path
            while name in taken:
                name += "_"
            taken.add(name)
            dims.append(name)
        return Labels(dims, self.axes)


def _named(dim: Hashable, index: Axis | LabelList) -> Axis:
    if not isinstance(index, Axis):
        return Axis(dim, index)
    return index if index.dim == dim else replace(index, dim=dim)


def labels_from(axes: Sequence[Axis]) -> Labels | None:
    """The labels of these axes; None if they are all a plain array's."""
    plain = all(axis.order is Order.UNLABELLED and axis.dim == ANONYMOUS for axis in axes)
    return None if plain else Labels.of(axes)


class Labelled(NamedTuple):
    """An input taken apart: its numbers, its batch's labels, and the variables of its events."""

    values: Array
    labels: Labels | None = None
    variables: Axis | None = None
    event_ndim: int = 0

    @property
    def batch_shape(self) -> Shape:
        return self.values.shape[: self.values.ndim - self.event_ndim]

    @property
    def event_shape(self) -> Shape:
        return self.values.shape[self.values.ndim - self.event_ndim :]

    @property
    def names(self) -> Names | None:
        return None if self.variables is None else self.variables.names

    def rejoined(self) -> Values:
        """The values with their labels and names, in a form that `as_labelled` reads back."""
        if self.labels is None and not self.names:
            return self.values[()]
        event = [self.names or range(length) for length in self.event_shape]
        dims = ("feature", "feature_bis")[: self.event_ndim]
        return (self.labels or Labels()).wrap(self.values, Labels(dims, event))


def names_from(names: Data, name: str) -> Names | None:
    """A ``names=`` argument."""
    if isinstance(names, str) or not (isinstance(names, Iterable) and np.iterable(names)):
        raise TypeError(f"{name} must be a list of names, not {names!r}.")
    if not is_a(names, "pandas", "Index"):
        names = tuple(map(python_scalar, names))
    return as_variables(Axis(ANONYMOUS, names), name).names


def as_labelled(
    value: Data, name: str, event_ndim: int = 0, event_dim: str | None = None
) -> Labelled:
    """Take the labels off ``value``. Event axes are the last, or the one named ``event_dim``."""
    if isinstance(value, float | int) and not event_ndim and abs(value) < 1e308:
        return Labelled(np.array(value, dtype=float))
    if is_a(value, "pandas", "Series") and value.index.nlevels > 1 and not event_ndim:
        grid = value.to_xarray() if value.index.is_unique else value
        value = grid if grid.size == value.size else value  # with gaps, it is one dimension
    container = open_container(value, name)
    values, axes = floats(container, name), list(container.axes)
    if values.ndim < event_ndim:
        kind = "a vector" if event_ndim == 1 else "a square matrix"
        raise ValueError(f"{name} must be {kind}, but has shape {values.shape}.")
    if not axes:
        return Labelled(values, None, None, event_ndim)
    if values.ndim != len(axes):
        raise ValueError(f"{name} must hold one number in each cell.")
    dims = [axis.dim for axis in axes]
    if event_ndim == 1 and container.named_dims and event_dim in dims:
        values = np.moveaxis(values, dims.index(event_dim), -1)
        axes.append(axes.pop(dims.index(event_dim)))
    variables = as_variables(axes[-1], name) if event_ndim else None
    if event_ndim == 2 and variables is not None:
        rows = as_variables(axes[-2], name)
        values = put_in_order(values, -2, rows, variables, f"the rows of {name}")
    return Labelled(values, labels_from(axes[: len(axes) - event_ndim]), variables, event_ndim)


def resolve(own: Labels, others: Labels, name: str) -> Labels:
    """Give an unnamed pandas index the name of the dimension whose labels it shares."""
    unnamed = own.axis(ANONYMOUS)
    if unnamed is None or ANONYMOUS in others.dims or not others.dims:
        return own
    distinct = not unnamed.has_repeats()
    matches = [axis.dim for axis in others.axes if distinct and (unnamed.find(axis) >= 0).all()]
    if len(matches) != 1:
        raise ValueError(
            f"The labels of {name} ({listing(unnamed.labels)}) do not match just one of {others}. "
            "Correct them, or name their dimension with .rename_axis()."
        )
    return Labels((matches[0] if dim == ANONYMOUS else dim for dim in own.dims), own.axes)


def arrange(part: Labelled, labels: Labels | None, variables: Axis | None, name: str) -> Array:
    """The values of ``part`` in the order of ``labels`` and ``variables``, ready to broadcast."""
    values = part.values
    if variables is not None and part.variables is not variables:
        for axis in range(-part.event_ndim, 0):
            have = Axis.plain(values.shape[axis]) if part.variables is None else part.variables
            values = put_in_order(values, axis, have, variables, name)
    if labels is None or part.labels is labels:
        return values
    if part.labels is None:  # NumPy lines its last axes up with the labels
        for axis, want in zip(range(len(part.batch_shape))[::-1], labels.axes[::-1], strict=False):
            values = put_in_order(values, axis, Axis.plain(values.shape[axis]), want, name)
        return values
    own = resolve(part.labels, labels, name)
    places = [labels.dims.index(dim) for dim in own.dims]
    for axis, (have, place) in enumerate(zip(own.axes, places, strict=True)):
        values = put_in_order(values, axis, have, labels.axes[place], f"{name} along {have.dim!r}")
    return broadcastable(values, places, len(labels.axes))


def _all_dimensions(parts: dict[str, Labelled]) -> Labels | None:
    """All dimensions of the parts, each with the labels of the first part that has some."""
    labelled = {name: part.labels for name, part in parts.items() if part.labels is not None}
    if len(set(map(id, labelled.values()))) < 2:
        return next(iter(labelled.values()), None)
    axes: dict[Hashable, Axis] = {}
    for name, labels in sorted(labelled.items(), key=lambda item: ANONYMOUS in item[1].dims):
        for axis in resolve(labels, Labels.of([*axes.values()]), name).axes:
            if axis.dim not in axes or (axis.is_labelled and not axes[axis.dim].is_labelled):
                axes[axis.dim] = axis
    return Labels.of([*axes.values()])


def align(parts: dict[str, Labelled]) -> tuple[dict[str, Array], Labels | None, Names | None]:
    """Arrays that broadcast against each other, with their common labels and variables' names."""
    labels = _all_dimensions(parts)
    events = [part.variables for part in parts.values() if part.variables is not None]
    variables = functools.reduce(leading, events) if events else None
    arrays = {name: arrange(part, labels, variables, name) for name, part in parts.items()}
    shapes = {
        name: values.shape[: values.ndim - parts[name].event_ndim]
        for name, values in arrays.items()
    }
    if any(shapes.values()):
        try:
            shape = np.broadcast_shapes(*shapes.values())
        except ValueError:
            found = ", ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
            raise ValueError(f"The batch shapes do not broadcast: {found}.") from None
        check_size_limit(math.prod(shape), "The result", "Use fewer points or groups at a time.")
        if labels is not None and shape[len(shape) - len(labels.dims) :] != labels.shape:
            raise ValueError(f"An array of shape {shape} does not fit the labels {labels}.")
    return arrays, labels, None if variables is None else variables.names


def as_output(values: Numbers, labels: Labels | None = None) -> Values:
    """A result as users get it: a float, an array or, given labels, a DataArray."""
    if labels is not None:
        return labels.wrap(values)
    values = np.asarray(values)
    return values if values.ndim else values.item()


def select(labels: Labels | None, indexers: Mapping[Hashable, Data]) -> tuple[Array, Labels | None]:
    """The flat positions of the chosen cells, laid out as their labels are, and those labels."""
    if labels is None or any(dim not in labels.dims for dim in indexers):
        have = f"the dimensions are {labels}" if labels else "there are no labelled groups"
        raise ValueError(f"Cannot select along {listing(indexers)}: {have}.")
    cells = np.arange(math.prod(labels.shape)).reshape(labels.shape)
    kept: list[Axis] = []
    for axis in labels.axes:
        if axis.dim not in indexers:
            kept.append(axis)
            continue
        wanted = indexers[axis.dim]
        try:
            places = _places(axis, wanted)
        except (KeyError, TypeError, ValueError):
            have = listing(axis.labels)
            raise ValueError(f"{axis.dim!r} has no label {wanted!r}; it has {have}.") from None
        cells = cells.take(places, axis=len(kept))
        if places.ndim:
            in_our_order = isinstance(wanted, slice) and axis.is_ours
            order = Order.FOUND if in_our_order else Order.GIVEN
            stood = axis.first_places()[places]
            kept.append(Axis(axis.dim, axis.index[places], order, axis.declared, places=stood))
    return cells, Labels.of(kept) if kept else None


def _places(axis: Axis, wanted: Data) -> Array:
    """The positions of a slice of labels, a list of them, or one. Booleans are labels."""
    if isinstance(wanted, list | range) or getattr(wanted, "shape", ())[:1] != ():
        places = axis.index.get_indexer_for(index_of([one_label(each, "") for each in wanted]))
        if (places < 0).any():
            raise KeyError(wanted)
        return places
    wanted = wanted if isinstance(wanted, slice) else one_label(wanted, "")
    return Labels.of([axis]).wrap(np.arange(len(axis))).sel({axis.dim: wanted}).to_numpy()
