"""Filling the missing cells of a table, and giving it back as it came."""

import math
from collections.abc import Mapping

import numpy as np

from .._data.axes import Axis, put_in_order
from .._data.containers import as_variables, is_a, is_narwhals, open_container
from .._types import Array, Data, Names
from .background import annotated
from .kernels.cells import expected_cells
from .kernels.layout import unpack
from .kernels.passes import BLOCK, memberships
from .observations import MixtureData

#: How far a draw of a mean may lie from its median, in interquartile ranges: 6.7 sds of a normal.
_REACH = 5


def filled(points: Array, data: MixtureData, thetas: Array, diagonal: bool) -> Array:
    """(N, D) points with each NaN at its mean given the rest of the row, averaged over draws."""
    # Where no row informs a component's mean, it is Cauchy, and one draw could move the average.
    thetas = thetas.copy()
    mu = unpack(thetas)[1]
    low, median, high = np.quantile(mu, [0.25, 0.5, 0.75], axis=0)
    mu.clip(median - _REACH * (high - low), median + _REACH * (high - low), out=mu)

    points = points.copy()
    units = data.units
    with_gaps = np.flatnonzero(np.isnan(points).any(axis=1))
    for some in np.array_split(with_gaps, math.ceil(len(with_gaps) / BLOCK) or 1):
        rows = annotated(units.rows(points[some]), data.outliers)
        # The background's share adds nothing, since its centre is 0.
        means = expected_cells(rows, thetas, memberships(rows, thetas, diagonal)).T
        points[some] = np.where(
            np.isnan(points[some]), units.centre + units.scale * means, points[some]
        )
    return points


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
