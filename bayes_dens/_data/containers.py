"""The one place that knows libraries: any container as its content and the labels of its axes.

Columns and tables of pandas, Polars and Arrow are read through narwhals. Only pandas and xarray
label their rows. Dask arrays stay lazy.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Set, Sized, ValuesView
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._types import Data
from ..display import listing, python_scalar
from .axes import ANONYMOUS, Axis, Order

if TYPE_CHECKING:
    import narwhals as nw

#: Dask names an array after a hash of its graph, and xarray adopts that name.
_DASK_NAME = re.compile(r".*-[0-9a-f]{32}")
_PLAIN = (np.ndarray, float, int)
_TABLE_LIBRARIES = ("pandas", "polars", "pyarrow")
#: Polars' commonest types that need no conversion, and so no narwhals.
_AS_IN_NUMPY = ("Float64", "Int64", "Int32", "Boolean")


class Container(NamedTuple):
    """What a user passed, taken apart.

    Attributes
    ----------
    content
        A number, list, NumPy, pandas or Dask array, or a narwhals Series or DataFrame.
    axes : tuple of Axis
        One for each dimension; none for a container that cannot have labels.
    title : optional
        The name of a column.
    named_dims : bool
        Whether the axes are told apart by name, as xarray's are, and not by position.
    dtypes : tuple
        The type of each column of a table.
    """

    content: Any
    axes: tuple[Axis, ...] = ()
    title: Hashable = None
    named_dims: bool = False
    dtypes: tuple[object, ...] = ()

    @property
    def is_table(self) -> bool:
        return len(self.axes) == 2 and not self.named_dims


def is_a(value: object, module: str, *names: str) -> bool:
    """``isinstance`` for a library's classes, without importing the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(
        value, tuple([getattr(library, n, ()) for n in names])
    )


def is_lazy(value: object) -> bool:
    """Whether ``value`` is a Dask collection."""
    graph = getattr(type(value), "__dask_graph__", None)
    return graph is not None and graph(value) is not None


def is_labelled(value: object) -> bool:
    """Whether ``value`` is a container that labels its rows."""
    return is_a(value, "pandas", "Series", "DataFrame") or is_a(value, "xarray", "DataArray")


def is_narwhals(content: object) -> bool:
    return is_a(content, "narwhals", "Series", "DataFrame")


def is_run(value: object) -> bool:
    """Whether ``value`` holds several values, and is not itself one number or label."""
    sized = isinstance(value, Sized) and not isinstance(value, str | bytes)
    return sized and getattr(value, "ndim", 1) > 0


def sequence(value: Data, name: str) -> Data:
    """Spend an iterator into a list, and refuse containers that are not a run of values."""
    if hasattr(value, "dtype") or type(value) is list:
        return value
    if isinstance(value, Iterator | ValuesView):
        return list(value)
    if value is None or isinstance(value, Mapping | Set) or is_a(value, "xarray", "Dataset"):
        raise TypeError(
            f"{name} must be a number, list, array or column, not {type(value).__name__}."
        )
    return value


def open_container(value: Data, name: str) -> Container:
    """Take ``value`` apart. A dict is a labelled vector or, if it holds columns, a table."""
    if isinstance(value, Container):
        return value
    if isinstance(value, _PLAIN):
        return Container(value)
    if isinstance(value, Mapping) and value:
        return _from_mapping(value, name)
    value = sequence(value, name)
    if isinstance(value, list | tuple):
        labelled_rows = value and is_a(value[0], "pandas", "Series")
        return _from_rows(value, name) if labelled_rows else Container(value)
    if is_a(value, "xarray", "DataArray"):
        return _from_xarray(value)
    if any(kind.__module__.startswith(_TABLE_LIBRARIES) for kind in type(value).__mro__):
        return _from_table_library(value, name)
    return Container(value)


def columns_of(value: Data, name: str) -> dict[Hashable, Data] | None:
    """The columns of a table or dict by name; None for any other container."""
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(type(value), "columns") or not (opened := open_container(value, name)).is_table:
        return None
    labels = opened.axes[1].tolist()
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} must have distinct names, but has {listing(labels)}.")
    return {label: value[label] for label in labels}


def as_column(value: Data, name: str, values: np.ndarray) -> Container:
    """``value``, whose numbers are ``values``, as vectors of one variable."""
    container = open_container(value, name)
    axes = (*container.axes, Axis.of_names(None, 1)) if container.axes else ()
    return Container(values[..., None], axes, named_dims=container.named_dims)


def is_point(container: Container, variables: Axis | None) -> bool:
    """Whether a vector is one point, though it could be a column of the only variable.

    A dict of numbers is, unless it has several and the variable has no name. So is a table's row.
    """
    if len(container.axes) != 1 or variables is None:
        return False
    [own], is_dict = container.axes, isinstance(container.content, list)
    if not variables.is_labelled:
        return is_dict and len(own) == 1
    return is_dict or own.equals(variables)


def _from_xarray(array: Data) -> Container:
    indexes = array.indexes
    axes = tuple(
        Axis(dim, indexes[dim]) if dim in indexes else Axis.plain(length, dim)
        for dim, length in zip(array.dims, array.shape, strict=True)
    )
    title = None if _DASK_NAME.fullmatch(str(array.name)) else array.name
    return Container(array.data, axes, title, named_dims=True)


def _from_mapping(mapping: Mapping[Hashable, Data], name: str) -> Container:
    import pandas as pd

    if not any(map(is_run, mapping.values())):
        labels = tuple(map(python_scalar, mapping))
        return Container(list(mapping.values()), (Axis(ANONYMOUS, labels),))
    columns = {key: _for_pandas(column, name) for key, column in mapping.items()}
    try:
        table = pd.DataFrame(columns)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, or columns of one length.") from None
    has_index = any(isinstance(column, pd.Series) for column in mapping.values())
    return open_container(table, name) if has_index else _without_row_labels(table, name)


def _for_pandas(column: Data, name: str) -> Data:
    """A column in a form whose values and declared categories pandas keeps."""
    if is_a(column, "polars", "Series") or is_a(column, "pyarrow", "Array", "ChunkedArray"):
        column = open_container(column, name).content
        return column.to_numpy() if column.dtype.is_numeric() else as_labels(column)
    is_text = isinstance(column, np.ndarray) and column.dtype.kind == "T"
    return column.astype(object) if is_text else column


def _from_rows(rows: Data, name: str) -> Container:
    import pandas as pd

    if not all(isinstance(row, pd.Series) and row.index.is_unique for row in rows):
        raise ValueError(f"Either all rows of {name} must have distinct labels, or none.")
    return _without_row_labels(pd.DataFrame(list(rows)), name)


def _without_row_labels(table: Data, name: str) -> Container:
    opened = open_container(table, name)
    return opened._replace(axes=(Axis.plain(len(table)), opened.axes[1]))


def _from_table_library(value: Data, name: str) -> Container:
    if is_a(value, "pandas", "Series", "DataFrame"):
        axes = tuple(
            Axis(default if index.name is None else index.name, index)
            for default, index in zip((ANONYMOUS, "columns"), value.axes, strict=False)
        )
        if value.ndim == 1:  # what is held in NumPy needs no conversion
            in_numpy = isinstance(value.dtype, np.dtype)
            return Container(value.to_numpy() if in_numpy else value.array, axes, value.name)
        dtypes = tuple(value.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
            values = value.to_numpy()
            mixed = values.dtype.kind == "f" and any(dtype.kind != "f" for dtype in dtypes)
            if not (mixed and np.fmax.reduce(np.abs(values), None, initial=0) >= 2**53):
                return Container(values, axes, dtypes=dtypes)  # no integer was rounded
        return Container(in_narwhals(value, name), axes, dtypes=dtypes)
    is_plain = is_a(value, "polars", "Series") and type(value.dtype).__name__ in _AS_IN_NUMPY
    if is_plain and not value.null_count():
        return Container(value.to_numpy(), title=value.name or None)
    import narwhals as nw

    content = in_narwhals(value, name)
    if isinstance(content, nw.Series):
        return Container(content, title=content.name or None)
    if not isinstance(content, nw.DataFrame):
        return Container(value)
    axes = Axis.plain(len(content)), Axis("columns", tuple(content.columns))
    return Container(content, axes, dtypes=tuple(content.schema.dtypes()))


def in_narwhals(value: Data, name: str) -> nw.Series[Any] | nw.DataFrame[Any]:
    """``value`` in narwhals, if it is a column or a table."""
    import narwhals as nw

    if is_a(value, "pandas", "Index") or is_a(value, "pandas.api.extensions", "ExtensionArray"):
        flat = value.to_flat_index() if hasattr(value, "levels") else value
        value = sys.modules["pandas"].Series(flat)
    elif is_a(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    elif is_a(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    try:
        wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ValueError(f"{name} must have distinct names for its columns.") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy table; call .collect() on it first.")
    if is_a(value, "polars", "Series"):
        return _within_64_bits(wrapped)
    if is_a(value, "polars", "DataFrame"):
        wide = [key for key, dtype in wrapped.schema.items() if dtype in (nw.Int128, nw.UInt128)]
        if wide:
            return wrapped.with_columns(_within_64_bits(wrapped[key]) for key in wide)
    return wrapped


def _within_64_bits(column: nw.Series[Any]) -> nw.Series[Any]:
    """Polars' 128-bit integers, which NumPy and Arrow lack, as Int64 or else as Python's."""
    import narwhals as nw

    if column.dtype not in (nw.Int128, nw.UInt128):
        return column
    if (column.min() or 0) >= -(2**63) and (column.max() or 0) < 2**63:
        return column.cast(nw.Int64)
    return nw.new_series(column.name, column.to_list(), nw.Object, backend="polars")


def is_encoded(column: nw.Series[Any]) -> bool:
    """Whether this is an unordered Arrow dictionary, whose entries declare no categories."""
    if not column.implementation.is_pyarrow():
        return False
    kind = column.to_native().type
    return is_a(kind, "pyarrow", "DictionaryType") and not kind.ordered


def as_labels(column: nw.Series[Any]) -> Data:
    """A narwhals column as labels, with its dates, time zones and declared categories."""
    import narwhals as nw

    if column.implementation.is_pandas():
        return column.to_native().array
    if is_encoded(column):
        encoded = column.to_native()
        column = nw.from_native(encoded.cast(encoded.type.value_type), series_only=True)
    if column.dtype.is_integer() and not column.null_count():
        return column.to_numpy()
    if column.implementation.is_polars() and column.dtype == nw.Categorical:
        column = column.cast(nw.String)  # Polars shares these categories among all columns
    if column.dtype == nw.Object:
        return np.fromiter(column.to_list(), dtype=object)
    arrow = column.to_arrow()
    if is_a(arrow, "pyarrow", "DictionaryArray"):  # pyarrow 18 converts no unsigned indices
        pa = sys.modules["pyarrow"]
        arrow = arrow.cast(pa.dictionary(pa.int32(), arrow.type.value_type, arrow.type.ordered))
    return arrow.to_pandas(integer_object_nulls=True).array


def as_variables(axis: Axis, name: str) -> Axis:
    """An axis as the variables of a vector. A container's default ``0, 1, ...`` are no names."""
    if not axis.is_labelled:
        return axis
    labels = axis.tolist()
    if is_a(axis.labels, "pandas", "RangeIndex") and labels == list(range(len(labels))):
        return Axis.of_names(None, len(labels))
    if not all(isinstance(label, Hashable) for label in labels) or len(set(labels)) < len(labels):
        raise ValueError(f"{name} must have distinct names, but has {listing(labels)}.")
    return Axis(ANONYMOUS, tuple(labels), Order.GIVEN)
