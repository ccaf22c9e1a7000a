"""Dask collections: each partition is read as data in memory is, and the results are merged."""

import functools
from collections.abc import Callable, Iterator
from itertools import pairwise

import dask
import numpy as np
from dask.delayed import Delayed

from .axes import Axis
from .containers import is_a, is_lazy
from .observations import Observations
from .reading import read_sheet
from .request import Request
from .sheet import Input, Sheet, lay_out
from .types import Data

#: How many results one task merges.
_FAN_IN = 8


def reduce_partitions[T](
    request: Request, of_partition: Callable[[Observations], T], merge: Callable[[T, T], T]
) -> T:
    """Merge the results for all partitions, on the active scheduler."""
    template = request._replace(data=None, extras={}, by=None)
    frames = any(map(_is_frame, request.inputs()))
    sheets = _frame_sheets(request, template) if frames else _array_sheets(lay_out(request))
    task = dask.delayed(functools.partial(_read_partition, template, of_partition))
    results = [task(sheet) for sheet in sheets]
    merge_all = dask.delayed(functools.partial(functools.reduce, merge))
    while len(results) > 1:
        results = [merge_all(results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
    return results[0].compute()


def _read_partition[T](
    template: Request, of_partition: Callable[[Observations], T], sheet: Sheet
) -> T:
    return of_partition(read_sheet(sheet, template))


def _is_frame(value: Data) -> bool:
    return is_a(value, "dask.dataframe", "Series", "DataFrame")


def _frame_sheets(request: Request, template: Request) -> Iterator[Delayed]:
    """A sheet for each partition of columns of one Dask DataFrame."""
    data = request.data
    whole = _is_frame(data) and not _partitions_hold_rows(request)
    for value in request.inputs():
        alike = _is_frame(value) and _is_frame(data) and value.npartitions == data.npartitions
        if not (whole or alike or np.isscalar(value) or value is None):
            raise ValueError("data, by and the others must be columns of the same Dask DataFrame.")
    count = 1 if whole else data.npartitions

    def pieces(value: Data) -> list[Data]:
        if isinstance(value, dict):
            rows = zip(*map(pieces, value.values()), strict=True) if value else [()] * count
            return [dict(zip(value, row, strict=True)) for row in rows]
        if isinstance(value, list | tuple) and any(map(_is_frame, value)):
            return [list(row) for row in zip(*map(pieces, value), strict=True)]
        if not _is_frame(value):
            return [dask.delayed(value, traverse=False)] * count
        # Unoptimised, the columns share their partitions' tasks, so the source is read once.
        return [value.compute()] if whole else value.to_delayed(optimize_graph=False)

    task = dask.delayed(functools.partial(_lay_out_partition, template))
    return map(task, pieces(data), pieces(request.extras), pieces(request.by))


def _partitions_hold_rows(request: Request) -> bool:
    """False if the frame's index runs along the groups, or along the variables of one vector."""
    data, known = request.data, request.expected.variables
    if request.schema["x"].ndim:
        return data.ndim == 2 or (known is not None and len(known) == 1)
    along_columns = (1, -1, "columns", data.columns.name) if data.ndim == 2 else ()
    return request.dim is None or request.dim not in along_columns


def _lay_out_partition(template: Request, data: Data, extras: dict[str, Data], by: Data) -> Sheet:
    return lay_out(template._replace(data=data, extras=extras, by=by))


def _array_sheets(sheet: Sheet) -> Iterator[Delayed]:
    """The sheet cut along its rows, where the first lazy input is."""
    inputs, length = [*sheet.columns.values(), *sheet.keys.values()], len(sheet.rows)
    cuts: tuple[int, ...] = (length,)
    lazy: Data
    for lazy in (each.values for each in inputs[::-1]):
        if is_lazy(lazy) and lazy.shape[:1] == (length,) and lazy.size:
            rows = {0: "auto"} if lazy.npartitions > lazy.numblocks[0] else {}
            cuts = lazy.rechunk(dict.fromkeys(range(1, lazy.ndim), -1) | rows).chunks[0]
    empty = Input(np.empty(0), ())
    columns = {key: empty._replace(labels=each.labels) for key, each in sheet.columns.items()}
    keys = {key: empty._replace(labels=each.labels) for key, each in sheet.keys.items()}
    blank = sheet._replace(columns=columns, keys=keys, rows=Axis.plain(0))
    task = dask.delayed(functools.partial(_filled, blank))
    return map(task, cuts, *(_blocks(each.values, cuts) for each in inputs))


def _blocks(values: Data, cuts: tuple[int, ...]) -> list[Delayed]:
    """``values`` cut along the rows, and whole along the other axes."""
    if values.shape[:1] != (sum(cuts),) or len(cuts) == 1:
        return [dask.delayed(values, traverse=False)] * len(cuts)
    if is_lazy(values):
        chunks = dict.fromkeys(range(values.ndim), -1) | {0: cuts}
        return list(values.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
    ends = pairwise(np.cumsum([0, *cuts]))
    return [dask.delayed(values[start:stop], traverse=False) for start, stop in ends]


def _filled(blank: Sheet, length: int, *blocks: np.ndarray) -> Sheet:
    arrays = map(np.asanyarray, blocks)
    columns = {key: each._replace(values=next(arrays)) for key, each in blank.columns.items()}
    keys = {key: each._replace(values=next(arrays)) for key, each in blank.keys.items()}
    return blank._replace(columns=columns, keys=keys, rows=Axis.plain(length))
