"""The columns that a formula reads, from any table, as floats and categories."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.arrays import numeric, require_exact
from .._data.axes import Axis
from .._data.containers import is_lazy, is_narwhals, is_run, open_container
from .._data.keys import Coded, factorize, refuse_variants
from .._types import Array, Data
from ..display import listing

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Columns(NamedTuple):
    """Arrays of floats and Categoricals by name, with the labels of their rows."""

    values: dict[str, Data]
    labels: pd.Index

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.labels, copy=False)

    def take(self, rows: slice | Array) -> "Columns":
        return Columns({key: each[rows] for key, each in self.values.items()}, self.labels[rows])

    def complete(self) -> "Columns":
        """The rows that lack nothing, labelled by position, in float64 and the levels used."""
        whole = Columns(dict(self.values), pd.RangeIndex(len(self.labels)))
        if gaps := [missing for each in self.values.values() if (missing := pd.isna(each)).any()]:
            whole = whole.take(np.flatnonzero(~np.any(gaps, axis=0)))
        for name, column in whole.values.items():
            if not isinstance(column, pd.Categorical):
                whole.values[name] = column.astype(float, copy=False)
                continue
            used = Coded(column.codes, Axis(name, column.categories)).without_unused()
            if len(used.labels) < len(column.categories):  # those could not be estimated
                whole.values[name] = pd.Categorical.from_codes(used.codes, used.labels.index)
        return whole


def column_names(table: Data) -> list[Hashable]:
    """The names of the columns of a table or a dict."""
    if isinstance(table, Mapping):
        return list(table)
    if is_lazy(table):
        raise TypeError("A formula needs its table in memory. Call .compute() on Dask data first.")
    if isinstance(table, pd.DataFrame):
        return list(table.columns)
    container = open_container(table, "data")
    if not container.is_table:
        raise TypeError(
            "With a formula, data must be a table (pandas, Polars, Arrow) or a dict of columns, "
            f"not {type(table).__name__}."
        )
    return container.axes[1].tolist()


def require_columns(table: Data, names: list[str]) -> None:
    """Refuse a table that lacks any of these columns, or has one twice."""
    available = column_names(table)
    if absent := [name for name in names if name not in available]:
        raise ValueError(f"The table has no column {listing(absent)}; it has {listing(available)}.")
    if twice := [name for name in names if available.count(name) > 1]:
        raise ValueError(f"The table has more than one column {listing(twice)}.")


def read_columns(table: Data, names: list[str], marked: set[str]) -> Columns:
    """Text becomes categories, and numbers floats, unless they are ``marked`` as levels."""
    require_columns(table, names)
    typed = {}
    if isinstance(table, Mapping):
        # pandas would drop the types of Polars and Arrow columns, such as an Enum's order.
        typed = {name: table[name] for name in names if _is_polars_or_arrow(table[name], name)}
        one_row = not any(map(is_run, table.values()))
        try:
            table = pd.DataFrame(dict(table), index=[0] if one_row else None)
        except ValueError:
            raise ValueError("The table's columns must have one length.") from None
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))
    columns = {name: _column(typed.get(name, table[name]), name, name in marked) for name in names}
    return Columns(columns, index)


def _is_polars_or_arrow(column: Data, name: str) -> bool:
    return is_run(column) and is_narwhals(open_container(column, f"Column {name!r}").content)


def _column(column: Data, name: str, marked: bool) -> Array | pd.Categorical:
    title = f"Column {name!r}"
    container = open_container(column, title)
    kind = str(getattr(container.content, "dtype", "")).lower()
    if marked or not kind.startswith(("int", "uint", "float")):
        coded = factorize(container, title)
        labels = coded.labels
        is_text = any(isinstance(label, str) for label in labels.tolist())
        if marked or is_text or labels.declared is not None:
            refuse_variants(labels, title)
            if not marked and labels.declared is None:
                _refuse_numbers_as_text(labels.tolist(), name)
            return pd.Categorical.from_codes(coded.codes, labels.index, validate=False)
    values = numeric(container, title, f"To make each value a level, write C({name}).", exact=True)
    require_exact(values, title)
    return values if values.dtype == "float32" else values.astype(float, copy=False)


def _refuse_numbers_as_text(labels: list[Hashable], name: str) -> None:
    """One stray entry turns a column of numbers into text, and each number would be a level."""
    others = [label for label in labels if not _NUMBER.fullmatch(str(label).strip())]
    if 2 * len(others) < len(labels):
        raise ValueError(
            f"Column {name!r} holds numbers as text, with entries such as "
            f"{listing(others or labels, 4)}. Convert it to numbers or, to make each value a "
            f"level, write C({name})."
        )


def row_arguments(table: Data, by: Data, weights: Data) -> dict[str, Data]:
    """``by=`` and ``weights=`` as ``fit`` takes them, where they may name columns of ``table``."""
    if isinstance(weights, str):
        weights = _named_columns(weights, table)[weights]
    return {"by": _named_columns(by, table), "weights": weights}


def _named_columns(value: Data, table: Data) -> Data:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return value
    if not isinstance(value, str) and not set(names) <= set(column_names(table)):
        return value  # one key for each row
    require_columns(table, list(names))
    return {name: table[name] for name in names}
