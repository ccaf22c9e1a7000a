"""Aligning the inputs of a fit: rows first, and every axis matched to the data's.

Only labels and shapes are looked at, so Dask arrays go through the same steps and stay lazy.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..display import listing
from .arguments import one_label
from .arrays import numeric, precision_of
from .axes import ANONYMOUS, Axis, Order, broadcastable, leading, put_in_order
from .containers import Container, as_variables, is_lazy, is_point, is_run, open_container, sequence
from .keys import factorize
from .request import Request, holds_labels, named_keys, text_hint


class Input(NamedTuple):
    """One input's array, with an `Axis` for each of its axes but that of a vector's variables."""

    values: Array
    axes: tuple[Axis, ...]
    #: If ``values`` are codes, the labels that they stand for.
    labels: Axis | None = None
    may_have_gaps: bool = True
    named_dims: bool = False


class AlignedInputs(NamedTuple):
    """Inputs whose axes are the rows, then the ``batch``, then any variables.

    An input that is the same all along an axis has length 1 there.
    """

    columns: dict[str, Input]
    keys: dict[Hashable, Input]
    rows: Axis
    batch: tuple[Axis, ...]
    variables: Axis | None
    precision: dict[str, Array]


def align_inputs(request: Request) -> AlignedInputs:
    """Open every input of ``request``, and match it to the data."""
    schema, precision = request.schema, {}
    data = request.data if schema["x"].ndim else sequence(request.data, "data")
    container = open_container(data, "data")
    x, variables = _data(container, request)
    target = _DataAxes(x, request.dim)
    columns = {"x": target.data}
    containers = {"x": container}
    for key, value in request.extras.items():
        containers[key] = open_container(value, key)
        extra = _read(containers[key], key)
        if schema[key].ndim:
            as_row = len(target.axes[0]) == 1 and extra.values.size != 1
            extra, variables = _vectors(extra, containers[key], key, request, as_row)
        columns[key] = target.match(extra, key)
    if variables is not None and schema["x"].kind == "number":
        for key, each in containers.items():
            if (coarse := _precision(each, columns[key].values, variables)) is not None:
                precision[key] = coarse
    keys = {}
    for dim, column in named_keys(request.by, data).items():
        name = f"by key {dim!r}"
        keys[dim] = target.match(_read(column, name, as_codes=True), name)
    return AlignedInputs(columns, keys, target.axes[0], target.axes[1:], variables, precision)


def _data(container: Container, request: Request) -> tuple[Input, Axis | None]:
    """The data, with its variables if it is vectors or one-hot rows."""
    column = request.schema["x"]
    one_hot = column.kind == "category" and not container.named_dims and _is_wide(container)
    if holds_labels(request) and not one_hot:
        return _read(container, "data", as_codes=True), None
    x = _read(container, "data", hint=text_hint(column))
    if column.ndim or one_hot:
        return _vectors(x, container, "data", request, as_row=True)
    return x, None


def _is_wide(container: Container) -> bool:
    content = container.content
    if isinstance(content, list | tuple):
        return bool(content) and is_run(content[0]) and len(content[0]) > 1
    shape = tuple(map(len, container.axes)) or getattr(content, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _read(container: Container, name: str, as_codes: bool = False, hint: str = "") -> Input:
    """A container's numbers, or the codes of its labels. A Dask array is left for later."""
    values, labels, may_have_gaps = container.content, None, True
    if is_lazy(values):
        values = values.copy().compute_chunk_sizes() if np.isnan(values.size) else values
    elif as_codes:
        values, labels, may_have_gaps = factorize(container, name)
    else:
        values = numeric(container, name, hint, exact=True)
    axes = container.axes or tuple(map(Axis.plain, values.shape))
    if len(axes) != values.ndim:
        raise ValueError(f"{name} must hold one value in each cell.")
    return Input(values, axes, labels, may_have_gaps, container.named_dims)


def _vectors(
    given: Input, container: Container, name: str, request: Request, as_row: bool
) -> tuple[Input, Axis]:
    """Vectors along the last axis, in the expected order, and the axis of their variables.

    An input of one dimension is a single row if ``as_row``, and otherwise a single column.
    """
    values, axes, known = given.values, given.axes, request.expected.variables
    if values.shape == (0,):
        known = Axis.of_names(None, 0) if known is None else known
        return given._replace(values=values.reshape(0, len(known))), known
    is_row = as_row and (known is None or len(known) != 1)
    if values.ndim < 2 and not (is_row or (values.size == 1 and is_point(container, known))):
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
    if known is not None:
        both_labelled = known.is_labelled and own.is_labelled
        if len(own) != len(known) and not both_labelled:
            variables = known  # the error below
        elif not (both_labelled and request.expected.open):
            variables = leading(known, own)
            values = put_in_order(values, -1, own, variables, f"the columns of {name}")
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


class _DataAxes:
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
        self._first_labelled: dict[int, tuple[str, Axis]] = {}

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
            values = broadcastable(values, places, len(self.axes))
        return given._replace(values=values)

    def _places_of(self, given: Input, name: str) -> list[int]:
        """Which of the data's axes each axis of ``given`` runs along."""
        dims, own = [axis.dim for axis in self.axes], [axis.dim for axis in given.axes]
        unknown = [dim for dim in own if dim not in dims or dim == ANONYMOUS]
        by_name = given.named_dims and self.data.named_dims
        if by_name and not set(own) <= set(dims):
            raise ValueError(f"{name} has the dimensions {listing(unknown)}, which data has not.")
        if by_name or (not unknown and len(set(own)) == len(own)):
            return [dims.index(dim) for dim in own]
        if len(own) == 1:  # along the rows, unless its labels are those of another axis
            alike = (i for i, axis in enumerate(self.axes) if _same_labels(axis, given.axes[0]))
            return [next(alike, 0) if len(self.axes) > 1 else 0]
        if len(own) == len(self.axes):
            return self.places
        raise self._shape_error(given, name)

    def _require_agreement(self, place: int, name: str, have: Axis) -> None:
        other, labels = self._first_labelled.setdefault(place, (name, have))
        if not labels.equals(have):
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
