"""Lining up the inputs of a fit: rows first, and every axis matched to the data's.

Only labels and shapes are looked at, so Dask arrays go through the same steps and stay lazy.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._numerics.types import Array
from ..display import listing
from .arguments import one_label
from .arrays import numeric, precision_of
from .axes import ANONYMOUS, Axis, Order, leading, put_in_order
from .by import named_keys
from .containers import (
    Container,
    as_variables,
    is_lazy,
    is_run,
    open_container,
    sequence,
)
from .keys import factorize
from .request import Column, Request
from .types import Data


class Input(NamedTuple):
    """One input's array, with an `Axis` for each of its axes but that of a vector's variables."""

    values: Array
    axes: tuple[Axis, ...]
    #: If ``values`` are codes, the labels that they stand for.
    labels: Axis | None = None
    named_dims: bool = False
    may_have_gaps: bool = True


class Sheet(NamedTuple):
    """Inputs whose axes are the rows, then the ``batch``, then any variables.

    An input that is the same all along an axis has length 1 there.
    """

    columns: dict[str, Input]
    keys: dict[Hashable, Input]
    rows: Axis
    batch: tuple[Axis, ...]
    variables: Axis | None
    precision: dict[str, Array]


def lay_out(request: Request) -> Sheet:
    """Open every input of ``request``, and match it to the data."""
    schema, precision = request.schema, {}
    data = request.data if schema["x"].ndim else sequence(request.data, "data")
    container = open_container(data, "data")
    x, variables = _data(container, request)
    frame = _Frame(x, request.dim)
    columns = {"x": frame.data}
    containers = {"x": container}
    for key, value in request.extras.items():
        containers[key] = open_container(value, key)
        extra = _numbers(containers[key], key)
        if schema[key].ndim:
            lone = len(frame.axes[0]) == 1 and extra.values.size != 1
            extra, variables = _vectors(extra, containers[key], key, request, lone)
        columns[key] = frame.match(extra, key)
    if variables is not None and schema["x"].kind == "number":
        for key, each in containers.items():
            if (coarse := _precision(each, columns[key].values, variables)) is not None:
                precision[key] = coarse
    keys = {}
    for dim, column in named_keys(request.by, data).items():
        name = f"by key {dim!r}"
        keys[dim] = frame.match(_codes(column, name), name)
    return Sheet(columns, keys, frame.axes[0], frame.axes[1:], variables, precision)


def holds_labels(request: Request) -> bool:
    """Whether the data is labels, unless it turns out to be one-hot rows."""
    column = request.schema["x"]
    named_outcomes = request.expected.outcomes.success is not None
    return named_outcomes or (column.kind == "category" and not column.ndim)


def text_hint(column: Column) -> str:
    """What to do about text where this column wants numbers."""
    if column.kind == "outcome":
        return "Say which label is a success, as in success='yes'."
    one_hot = column.kind == "category" and not column.ndim
    return "A table is read as one-hot rows; pass labels as one column." if one_hot else ""


def _data(container: Container, request: Request) -> tuple[Input, Axis | None]:
    """The data, with its variables if it is vectors or one-hot rows."""
    column = request.schema["x"]
    one_hot = column.kind == "category" and not container.named_dims and _is_wide(container)
    if holds_labels(request) and not one_hot:
        return _codes(container, "data"), None
    x = _numbers(container, "data", text_hint(column))
    if column.ndim or one_hot:
        return _vectors(x, container, "data", request, lone=True)
    return x, None


def _is_wide(container: Container) -> bool:
    content = container.content
    if isinstance(content, list | tuple):
        return bool(content) and is_run(content[0]) and len(content[0]) > 1
    shape = tuple(map(len, container.axes)) or getattr(content, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _numbers(container: Container, name: str, hint: str = "") -> Input:
    if is_lazy(container.content):
        return _input(container, _with_known_shape(container.content), None, name)
    return _input(container, numeric(container, name, hint, exact=True), None, name)


def _codes(container: Container, name: str) -> Input:
    if is_lazy(container.content):
        return _input(container, _with_known_shape(container.content), None, name)
    codes, labels, may_have_gaps = factorize(container, name)
    return _input(container, codes, labels, name)._replace(may_have_gaps=may_have_gaps)


def _with_known_shape(lazy: Data) -> Array:
    return lazy.copy().compute_chunk_sizes() if np.isnan(lazy.size) else lazy


def _input(container: Container, values: Array, labels: Axis | None, name: str) -> Input:
    axes = container.axes or tuple(map(Axis.plain, values.shape))
    if len(axes) != values.ndim:
        raise ValueError(f"{name} must hold one value in each cell.")
    return Input(values, axes, labels, container.named_dims)


def _vectors(
    given: Input, container: Container, name: str, request: Request, lone: bool
) -> tuple[Input, Axis]:
    """Vectors along the last axis, in the expected order. If ``lone``, one axis is one vector."""
    values, axes, known = given.values, given.axes, request.expected.variables
    if values.shape == (0,):
        known = Axis.of_names(None, 0) if known is None else known
        return given._replace(values=values.reshape(0, len(known))), known
    if values.ndim < 2 and (not lone or (known is not None and len(known) == 1)):
        values, axes = values.reshape(-1, 1), axes or (Axis.plain(1),)
        own = Axis.of_names((container.title,) if container.title else None, 1)
    elif values.ndim < 2:
        values, own = values.reshape(1, -1), as_variables(axes[0] if axes else Axis.plain(1), name)
        axes, given = (Axis.plain(1),), given._replace(named_dims=False)
        if own.is_labelled and request.schema["x"].kind == "category":
            own = replace(own, order=Order.FOUND)  # value_counts orders them by frequency
    else:
        own, axes = as_variables(axes[-1], name), axes[:-1]
    variables = own
    if known is not None and not (request.expected.open and known.is_labelled and own.is_labelled):
        variables = leading(known, own)
        if len(own) == len(known) or (own.is_labelled and known.is_labelled):
            values = put_in_order(values, -1, own, variables, f"the columns of {name}")
        else:
            variables = known
    if len(own) != len(variables) or not len(own):
        raise ValueError(
            f"Each row of {name} needs {len(variables) or 'one or more'} values, "
            f"but its shape is {values.shape}."
        )
    variables = variables if variables.is_labelled else Axis.of_names(None, len(variables))
    return given._replace(values=values, axes=axes), variables


def _precision(container: Container, values: Array, variables: Axis) -> Array | None:
    """`precision_of` a column, or of a table's columns in the order of ``variables``."""
    precision = precision_of(container, values)
    if precision is None or len(precision) == 1:
        return precision
    return put_in_order(precision, 0, as_variables(container.axes[-1], ""), variables, "")


class _Frame:
    """The data's axes with the observations first, to which the other inputs are matched."""

    def __init__(self, data: Input, dim: Hashable) -> None:
        data = _squeezed(data) if dim is None else data
        if not data.axes:
            data = data._replace(values=data.values[None], axes=(Axis.plain(1),))
        first = _observation_axis(data, dim)
        #: Where each of the data's own axes goes.
        self.places = [0 if i == first else i + (i < first) for i in range(len(data.axes))]
        self.axes = (data.axes[first], *data.axes[:first], *data.axes[first + 1 :])
        self.data = data._replace(values=np.moveaxis(data.values, first, 0)) if first else data
        #: Along an axis where the data has no labels, the first input that has some.
        self._witnesses: dict[int, tuple[str, Axis]] = {}

    def match(self, given: Input, name: str) -> Input:
        """``given`` with an axis for each of the data's, in their order."""
        if not given.axes:
            return given
        given = _squeezed(given) if len(self.axes) == 1 else given
        places, values = self._places_of(given, name), given.values
        for axis, (have, place) in enumerate(zip(given.axes, places, strict=True)):
            want = self.axes[place]
            repeated = len(have) == 1 and len(given.axes) > 1 and not have.is_labelled
            if have.is_labelled and want.is_labelled:
                what = f"{name} along {want.dim!r}" if place else f"{name}'s rows and data's"
                values = put_in_order(values, axis, have, want, what)
            elif len(have) != len(want) and not repeated:
                raise self._shape_error(given, name)
            elif have.is_labelled:
                self._require_agreement(place, name, have)
        if len(self.axes) > 1:
            values = values.transpose(
                *np.argsort(places).tolist(), *range(len(places), values.ndim)
            )
            values = values[
                tuple(slice(None) if i in places else None for i in range(len(self.axes)))
            ]
        return given._replace(values=values)

    def _places_of(self, given: Input, name: str) -> list[int]:
        """Which of the data's axes each axis of ``given`` runs along."""
        dims, own = [axis.dim for axis in self.axes], [axis.dim for axis in given.axes]
        strays = [dim for dim in own if dim not in dims or dim == ANONYMOUS]
        if given.named_dims and self.data.named_dims and not set(own) <= set(dims):
            raise ValueError(f"{name} has the dimensions {listing(strays)}, which data has not.")
        if (given.named_dims and self.data.named_dims) or (
            not strays and len(set(own)) == len(own)
        ):
            return [dims.index(dim) for dim in own]
        if len(own) == 1:  # along the rows, unless its labels are those of another axis
            alike = (i for i, axis in enumerate(self.axes) if _same_labels(axis, given.axes[0]))
            return [next(alike, 0) if len(self.axes) > 1 else 0]
        if len(own) == len(self.axes):
            return self.places
        raise self._shape_error(given, name)

    def _require_agreement(self, place: int, name: str, have: Axis) -> None:
        other, witness = self._witnesses.setdefault(place, (name, have))
        if not witness.equals(have):
            raise ValueError(
                f"The labels of {name} and of {other} differ, or are in different orders, and data "
                "has none to tell which it follows. Give data its labels too, or pass plain arrays."
            )

    def _shape_error(self, given: Input, name: str) -> ValueError:
        return ValueError(
            f"{name} must have one entry for each of the {len(self.axes[0]):,} rows of data, "
            f"but has shape {given.values.shape}."
        )


def _same_labels(first: Axis, second: Axis) -> bool:
    comparable = first.is_labelled and second.is_labelled and len(first) == len(second)
    return comparable and set(first.tolist()) == set(second.tolist())


def _squeezed(given: Input) -> Input:
    """A table of one column as that column."""
    if len(given.axes) == 2 and len(given.axes[1]) == 1:
        return given._replace(values=given.values[:, 0], axes=given.axes[:1])
    return given


def _observation_axis(data: Input, dim: Hashable) -> int:
    count = len(data.axes)
    if dim is None and count == 1:
        return 0
    named = data.named_dims or any(axis.is_labelled for axis in data.axes)
    dims = [axis.dim for axis in data.axes] if named else []
    options = f"one of {listing(dims)}" if dims else f"an axis number below {count}"
    if dim is None:
        raise ValueError(
            f"data has {count} dimensions, of shape {data.values.shape[:count]}. Select one "
            f"column, or say with dim= which holds the observations ({options}); the others are "
            "then groups."
        )
    if one_label(dim, "dim") in dims:
        return dims.index(dim)
    if isinstance(dim, int) and -count <= dim < count:
        return dim % count
    raise ValueError(f"dim must be {options}, not {dim!r}.")
