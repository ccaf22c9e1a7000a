"""The conjugate models' input layer: any container, ``by=`` and ``dim=`` to `Observations`."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..display import listing
from .arguments import check_size_limit, one_label
from .arrays import BINARY, is_a, numeric, sequence
from .groups import Rows
from .keys import factorize, is_declared, named_keys, outcomes, recode
from .labels import (
    ANONYMOUS,
    Labels,
    Names,
    Split,
    arrange,
    axes_of,
    index_of,
    labels_from,
    names_from,
    positions,
)
from .observations import Column, Observations
from .points import present_rows

#: The most cells that a grid of groups may have.
MAX_GROUPS = 20_000_000


class Expected(NamedTuple):
    """What the model, or the fit being updated, already knows of the data."""

    labels: Labels | None = None
    names: Names | None = None
    size: int | None = None
    #: Whether data may bring categories beyond ``names``.
    open: bool = False
    outcomes: tuple[Any, Any] = (None, None)


class _Layout(NamedTuple):
    """The data's shape without its event axis, with the observations moved to the front."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    axes: list[tuple[Any, Any]] | None


def read_observations(
    data: Any,
    schema: dict[str, Column],
    extras: dict[str, Any],
    by: Any = None,
    dim: Any = None,
    expected: Expected = Expected(),  # noqa: B008
) -> Observations:
    """Read ``data`` and its ``extras`` as ``schema`` describes them."""
    data = sequence(data, "data")
    values, names, size, pair = _main(data, schema["x"], expected)
    layout = _layout(data, values.shape[: values.ndim - schema["x"].ndim], dim, schema["x"])
    event = values.shape[len(layout.order) :]
    values = values.transpose((*layout.order, *range(len(layout.order), values.ndim)))
    columns = {"x": values.reshape(layout.shape + event)}
    for key, value in extras.items():
        own = numeric(value, key)
        if schema[key].ndim:
            own, names = _vectors(value, own, key, expected, single=layout.shape[0] == 1)
            size = own.shape[-1]
        columns[key] = _along(value, own, key, layout, schema[key].ndim)
    rows = Rows(layout.shape[0], layout.shape[1:])
    labels = labels_from(layout.axes[1:]) if layout.axes and rows.shape else None
    keys = {} if by is None else named_keys(by, data)
    if keys:
        rows, labels = _grouped(keys, layout, labels, expected.labels)
        columns = {
            key: v.reshape(rows.length, *v.shape[len(layout.shape) :]) if v.ndim else v
            for key, v in columns.items()
        }
    if size > 1:
        check_size_limit(
            math.prod(rows.shape) * size, "The groups' statistics", "Use fewer groups."
        )
    index = layout.axes[0][1] if layout.axes and len(layout.shape) == 1 else None
    declared = any(map(is_declared, [data, *keys.values()]))
    return Observations(rows, columns, schema, labels, names, size, pair, index, declared)


def _main(data: Any, column: Column, expected: Expected) -> tuple[np.ndarray, Any, int, Any]:
    if column.kind == "category":
        return *_categories(data, expected), (None, None)
    success, failure = expected.outcomes
    if success is not None:
        values, failure = outcomes(data, success, failure)
        return values, None, 1, (success, failure)
    hint = "Say which label is a success, as in success='yes'." if column.kind == "outcome" else ""
    values = numeric(data, "data", hint)
    if not column.ndim:
        return values, None, 1, (None, None)
    values, names = _vectors(data, values, "data", expected, single=True)
    return values, names, values.shape[-1], (None, None)


def _column_names(value: Any, name: str) -> Names | None:
    if is_a(value, "polars", "DataFrame"):
        return tuple(value.columns)
    if is_a(value, "pandas", "DataFrame"):
        return names_from(value.columns, name)
    if is_a(value, "pandas", "Series"):
        return names_from(value.index, name)
    return names_from(value.get_index(value.dims[-1]), name) if hasattr(value, "dims") else None


def _vectors(
    value: Any, values: np.ndarray, name: str, expected: Expected, single: bool
) -> tuple[np.ndarray, Names | None]:
    """Vectors along the last axis, in the expected order. ``single``: a 1-D input is one row."""
    if values.shape == (0,):
        return values.reshape(0, expected.size or 0), expected.names
    if values.ndim < 2 and (expected.size == 1 or not single):
        title = getattr(value, "name", None)
        names: Names | None
        values, names = values.reshape(-1, 1), (title,) if title else None
    else:
        names = _column_names(value, name) if values.ndim else None
        values = np.atleast_2d(values)
    if expected.open and names:
        return values, names
    if names and expected.names and names != expected.names:
        values = values[..., positions(names, expected.names, f"the columns of {name}")]
    if expected.size not in (None, values.shape[-1]) or not values.shape[-1]:
        raise ValueError(
            f"Each row of {name} needs {expected.size or 'one or more'} values, "
            f"but its shape is {values.shape}."
        )
    return values, expected.names or names


def _categories(data: Any, expected: Expected) -> tuple[np.ndarray, Names | None, int]:
    """Codes, with NaN where missing, from labels or one-hot rows."""
    listed = isinstance(data, list | tuple)
    shape = (len(data), *np.shape(data[0])) if listed and data else np.shape(data)
    if len(shape) == 2 and shape[1] > 1 and not hasattr(data, "dims"):
        hint = "A table is read as one-hot rows; pass labels as one column."
        rows, names = _vectors(data, numeric(data, "data", hint), "data", expected, single=True)
        present = present_rows(rows, "data", names)
        BINARY.require(np.where(present[:, None], rows, 0), "One-hot data")
        if (wrong := present & (rows.sum(axis=1) != 1)).any():
            raise ValueError(
                f"Each one-hot row must hold exactly one 1, but row {wrong.argmax()} does not. "
                "For counts, use DirichletMultinomial."
            )
        return np.where(present, rows.argmax(axis=1), np.nan), names, rows.shape[1]
    codes, found = factorize(data, "data", declared=True, trusted=expected.names or ())
    names = tuple(found.tolist())
    by_position = not expected.names and expected.size and found.isin(range(expected.size)).all()
    if by_position or (expected.names and not expected.open):
        known = index_of(expected.names or range(expected.size or 0))
        new, names = known.get_indexer(found), expected.names
        if len(unknown := found[(new < 0) & np.isin(np.arange(len(found)), codes)]):
            raise ValueError(
                f"data has the categories {listing(unknown)}, but the model has only "
                f"{listing(known)}. Correct them, or name every category in the prior."
            )
        codes, found = recode(codes, new), known
    elif expected.size not in (None, len(found)) and not expected.open:
        raise ValueError(
            f"The prior has {expected.size} unnamed categories, so data must hold 0 to "
            f"{(expected.size or 0) - 1}, but it has {listing(found)}. "
            "Name them, as in Dirichlet({'a': 1, 'b': 1})."
        )
    return (
        np.where(codes < 0, np.nan, codes) if codes.min(initial=0) < 0 else codes,
        names,
        len(found),
    )


def _layout(data: Any, shape: tuple[int, ...], dim: Any, column: Column) -> _Layout:
    axes = None
    if is_a(data, "pandas", "Series", "DataFrame"):
        axes = [(ANONYMOUS if data.index.name is None else data.index.name, data.index)]
        axes += [("columns", index_of(data.columns))] if data.ndim == 2 else []
    elif is_a(data, "xarray", "DataArray"):
        axes = axes_of(data)
    one_vector = column.ndim and np.ndim(data) == 1 and shape != np.shape(data)
    axes = axes[: len(shape)] if axes and not one_vector else None
    if dim is None:
        if len(shape) > 1 and shape[1:] != (1,):
            example = f"one of {listing(name for name, _ in axes)}" if axes else "the axis number"
            raise ValueError(
                f"data has {len(shape)} dimensions, of shape {shape}. Select one column, or say "
                f"with dim= which holds the observations ({example}); the others are then groups."
            )
        return _Layout(shape[:1] or (1,), tuple(range(len(shape))), axes and axes[:1])
    dims = [name for name, _ in axes or []]
    if one_label(dim, "dim") in dims:
        axis = dims.index(dim)
    elif isinstance(dim, int) and -len(shape) <= dim < len(shape):
        axis = dim % len(shape)
    else:
        options = f"one of {listing(dims)}" if dims else f"an axis number below {len(shape)}"
        raise ValueError(f"dim must be {options}, not {dim!r}.")
    order = (axis, *(other for other in range(len(shape)) if other != axis))
    return _Layout(tuple(shape[i] for i in order), order, axes and [axes[i] for i in order])


def _along(value: Any, values: np.ndarray, name: str, layout: _Layout, ndim: int = 0) -> np.ndarray:
    """A per-row input in the data's layout, matched by label where both have labels."""
    if values.ndim == 0:
        return values
    event, own = values.shape[values.ndim - ndim :], values.shape[: values.ndim - ndim]
    batched = len(layout.shape) > 1
    if layout.axes and hasattr(value, "dims"):
        labels = labels_from((axes_of(value) or [])[: len(own)])
        if strays := [dim for dim in labels.dims if dim not in dict(layout.axes)]:
            raise ValueError(f"{name} has the dimensions {listing(strays)}, which data has not.")
        values = arrange(Split(values, labels, None, ndim), labels_from(layout.axes), None, name)
    elif own == layout.shape[:1] or (own == (*layout.shape, 1) and not batched):
        if layout.axes and is_a(value, "pandas", "Series", "DataFrame") and len(value) == own[0]:
            index = layout.axes[0][1]
            if not value.index.equals(index):
                values = values[positions(value.index, index, f"{name}'s rows and data's")]
        values = values.reshape(own[0], *(1,) * (len(layout.shape) - 1), *event)
    elif batched and len(own) == len(layout.order):
        values = values.transpose(*layout.order, *range(len(own), values.ndim))
    else:
        values = values[None]  # cannot fit
    if values.ndim - ndim != len(layout.shape) or any(
        length not in (1, want) for length, want in zip(values.shape, layout.shape, strict=False)
    ):
        raise ValueError(
            f"{name} must have one entry for each of the {layout.shape[0]:,} rows of data, "
            f"but has shape {own + event}."
        )
    return np.broadcast_to(values, layout.shape + event)


def _grouped(
    keys: dict[Any, Any], layout: _Layout, batch: Labels | None, known: Labels | None
) -> tuple[Rows, Labels]:
    """One dimension a key, followed by the data's own batch dimensions."""
    axes, flat = [], None
    for dim, key in keys.items():
        name = f"by key {dim!r}"
        wanted = None if known is None else known.coords.get(dim)
        if wanted is None and known is not None and len(keys) == 1:
            wanted = known.coords.get(ANONYMOUS)
        codes, index = factorize(key, name, trusted=() if wanted is None else wanted)
        if codes.min(initial=0) < 0:
            row = np.argwhere(np.atleast_1d(codes) < 0)[0][0]
            raise ValueError(f"{name} is missing at row {row}. Fill or drop that row.")
        if wanted is not None and wanted.is_unique and index.isin(wanted).all():
            codes, index = recode(codes, wanted.get_indexer(index)), wanted
        axes.append((dim, index))
        cells = math.prod(len(index) for _, index in axes) * math.prod(layout.shape[1:])
        check_size_limit(
            cells, "The grid of groups", "Combine the keys into one column.", MAX_GROUPS
        )
        codes = np.broadcast_to(_along(key, codes, name, layout), layout.shape)
        flat = codes if flat is None else flat.astype(np.intp) * len(index) + codes
    assert flat is not None
    if inner := layout.shape[1:]:
        flat = flat.astype(np.intp) * math.prod(inner) + np.arange(math.prod(inner)).reshape(inner)
        unnamed = [(f"dim_{i}", index_of(range(n))) for i, n in enumerate(inner)]
        axes += batch.coords.items() if batch else unnamed
    labels = labels_from(axes)
    if len(set(labels.dims)) < len(labels.dims):
        raise ValueError(
            f"A key of by has the name of a dimension of data: {listing(labels.dims)}."
        )
    return Rows(flat.size, labels.shape, flat.reshape(-1).astype(np.intp, copy=False)), labels
