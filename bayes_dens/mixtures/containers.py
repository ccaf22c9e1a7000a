"""Results by row or by cell, given back in the container that the rows came in."""

from collections.abc import Mapping

import numpy as np

from .._data.axes import Axis, put_in_order
from .._data.containers import as_variables, is_a, is_narwhals, open_container
from .._types import Array, Data, Names, Values


def like(X: Data, values: Array, changed: Array, names: Names | None) -> Data:
    """``values`` in the container of ``X``. A table keeps the columns that have not ``changed``."""
    container = open_container(X, "X")
    if len(changed) > 1 and container.axes:
        own = as_variables(container.axes[-1], "X")
        order = np.arange(len(changed))
        order = put_in_order(order, 0, own, Axis.of_names(names, len(order)), "X").argsort()
        values, changed = values[..., order], changed[order]
    values = values.reshape(np.shape(container.content))
    if isinstance(X, Mapping):
        return dict(zip(X, values.T, strict=True))
    if is_a(X, "xarray", "DataArray"):
        return X.copy(data=values)
    if is_a(X, "pandas", "Series"):
        return type(X)(values, X.index, name=X.name)
    if is_a(X, "pandas", "DataFrame"):
        table = X.copy()
        for j in np.flatnonzero(changed):
            table.isetitem(j, values[:, j])
        return table
    if not is_narwhals(container.content):
        return values[()]
    import narwhals as nw

    held = container.content
    if isinstance(held, nw.Series):
        return nw.new_series(held.name, values, backend=held.implementation).to_native()
    return held.with_columns(
        nw.new_series(held.columns[j], values[:, j], backend=held.implementation)
        for j in np.flatnonzero(changed).tolist()
    ).to_native()


def as_column(X: Data, values: Values, name: str) -> Values:
    """For pandas, a Series with the index of ``X``, since it takes no DataArray as a mask."""
    if not (is_a(X, "pandas", "Series", "DataFrame") and np.ndim(values) == 1):
        return values
    import pandas as pd

    return pd.Series(np.asarray(values), X.index, name=name)
