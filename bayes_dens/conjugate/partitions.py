"""Fitting Dask collections: each partition is fitted as any data is, and the fits are merged."""

import dataclasses
import functools
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._data.arrays import is_a
from .._data.keys import named_keys
from .._data.reading import Expected
from .fit import Fit

#: How many fits one task merges.
_FAN_IN = 8


def fit_partitions(
    model: Any, data: Any, by: Any, dim: Any, extras: Any, expected: Expected
) -> Fit:
    """`ConjugateModel.fit` for lazy data, on the active scheduler."""
    keys = (
        {}
        if by is None
        else dict(by.items())
        if _is_frame(by) and by.ndim == 2
        else named_keys(by, data)
    )
    inputs = {"data": data} | {("by", k): v for k, v in keys.items()} | extras
    rows = {key: value for key, value in inputs.items() if np.ndim(value)}
    pieces = _frame_pieces(rows) if _is_frame(data) else _array_pieces(rows, dim)
    fixed = {key: value for key, value in inputs.items() if key not in rows}
    fit_one = functools.partial(_fit_one, model, dim, expected, fixed, list(rows))
    fits = [dask.delayed(fit_one)(*piece) for piece in zip(*pieces, strict=True)]
    while len(fits) > 1:
        fits = [dask.delayed(_merge)(*fits[i : i + _FAN_IN]) for i in range(0, len(fits), _FAN_IN)]
    return dataclasses.replace(fits[0].compute(), model=model)


def _fit_one(
    model: Any, dim: Any, expected: Expected, fixed: Any, names: list[Any], *values: Any
) -> Fit:
    inputs = fixed | dict(zip(names, values, strict=True))
    by = {key[1]: inputs.pop(key) for key in list(inputs) if isinstance(key, tuple)}
    return model._reduce(model._read(inputs.pop("data"), by or None, dim, inputs, expected))


def _merge(*fits: Fit) -> Fit:
    return functools.reduce(Fit.merge, fits)


def _is_frame(value: Any) -> bool:
    return is_a(value, "dask.dataframe", "Series", "DataFrame")


def _name(key: Any) -> str:
    return f"by key {key[1]!r}" if isinstance(key, tuple) else key


def _frame_pieces(rows: dict[Any, Any]) -> list[list[Any]]:
    for key, value in rows.items():
        if not _is_frame(value) or value.npartitions != rows["data"].npartitions:
            raise ValueError(f"{_name(key)} must be a column of the same Dask DataFrame as data.")
    # Unoptimised, the columns share their partitions' tasks, so the source is read once.
    return [value.to_delayed(optimize_graph=False) for value in rows.values()]


def _array_pieces(rows: dict[Any, Any], dim: Any) -> list[list[Any]]:
    """Every input cut along the observations, at the same places, and whole along other axes."""
    data = rows["data"]
    if any(map(_is_frame, rows.values())):
        raise ValueError("data must be a column of the same Dask DataFrame as by and the others.")
    dims = getattr(data, "dims", ())
    if (
        dim is not None
        and dim not in dims
        and not (isinstance(dim, int) and -data.ndim <= dim < data.ndim)
    ):
        raise ValueError(f"dim must be a dimension or an axis number of data, not {dim!r}.")
    axis = dims.index(dim) if dim in dims else (dim or 0) % np.ndim(data)
    array = da.asarray(data.data if dims else data)
    if np.isnan(array.shape[axis]):
        if len(rows) > 1:
            raise ValueError("data has chunks of unknown size; call .compute_chunk_sizes() first.")
        return [
            list(
                array.rechunk({i: -1 for i in range(array.ndim) if i != axis}).to_delayed().ravel()
            )
        ]
    whole = {i: -1 for i in range(array.ndim) if i != axis}
    cuts = array.rechunk(
        whole | ({axis: "auto"} if array.npartitions > array.numblocks[axis] else {})
    ).chunks[axis]
    ends = np.cumsum([0, *cuts])
    columns = []
    for key, value in rows.items():
        own = getattr(value, "dims", ())
        if dims and own and dims[axis] not in own:
            columns.append([dask.delayed(value.compute(), traverse=False)] * len(cuts))
            continue
        if dims and own and not value.get_index(dims[axis]).equals(data.get_index(dims[axis])):
            raise ValueError(
                f"{_name(key)} must have the labels of data along {dims[axis]!r}, in order."
            )
        along = (
            own.index(dims[axis]) if dims and own else axis if np.ndim(value) == array.ndim else 0
        )
        if np.shape(value)[along] != ends[-1]:
            raise ValueError(
                f"{_name(key)} must have one entry for each of the {ends[-1]:,} rows of data."
            )
        lazy = value.data if own else value
        if not isinstance(lazy, da.Array):
            index = (slice(None),) * along
            sliced = (
                value.drop_vars(own[along], errors="ignore")
                if own
                else getattr(value, "iloc", value)
            )
            parts = [
                sliced[(*index, slice(a, b)) if along else slice(a, b)] for a, b in pairwise(ends)
            ]
            columns.append([dask.delayed(part, traverse=False) for part in parts])
            continue
        chunks = dict.fromkeys(range(lazy.ndim), -1) | {along: cuts}
        blocks = list(lazy.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
        if own:  # the other dimensions keep their labels
            coords = {name: value.get_index(name) for name in own if name != own[along]}
            kind: Any = type(value)
            relabel = functools.partial(kind, dims=own, coords=coords)
            blocks = [dask.delayed(relabel)(block) for block in blocks]
        columns.append(blocks)
    return columns
