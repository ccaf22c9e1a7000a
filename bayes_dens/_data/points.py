"""Tables of points, one a row, for density estimates and Gaussian fits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Array, Data, Names, Shape, Values
from ..display import listing
from .arrays import COUNT, MEASUREMENT, Domain, floats, numeric, precision_of, require_exact
from .axes import Axis, put_in_order
from .containers import Container, as_variables, is_point, open_container
from .labels import Labels, as_output, labels_from


@dataclass(frozen=True, eq=False)
class Points:
    """Points as an ``(N, D)`` float64 array, which may share memory with the input.

    Attributes
    ----------
    values : ndarray
        The rows that are not wholly missing.
    names : tuple or None
        The columns' names, if the input had any.
    kept : ndarray or None
        Which input rows are in ``values``; None if all are.
    shape, labels
        The input's shape without its variable axis, and that shape's labels.
    precision : ndarray
        Each column's machine epsilon if it was held in less than float64, and otherwise 0.
    """

    values: Array
    names: Names | None
    kept: Array | None
    shape: Shape
    labels: Labels | None
    precision: Array

    @property
    def n_missing(self) -> int:
        return 0 if self.kept is None else len(self.kept) - len(self.values)

    def per_row(self, results: Array, event: Labels | None = None, fill: float = np.nan) -> Values:
        """Give one result a point the input's shape and labels; missing rows get ``fill``."""
        if self.kept is not None:
            whole = np.full((len(self.kept), *results.shape[1:]), fill, dtype=results.dtype)
            whole[self.kept] = results
            results = whole
        results = results.reshape(self.shape + results.shape[1:])
        return as_output(results) if self.labels is None else self.labels.wrap(results, event)


def read_points(
    data: Data,
    name: str = "X",
    *,
    dim: int | None = None,
    names: Names | None = None,
    domain: Domain = MEASUREMENT,
    gaps: bool = False,
) -> Points:
    """Read a sample to fit or, given ``dim``, places at which to evaluate a fit.

    A sample is a vector of 1-D points or a table with a row a point. Places may have any leading
    shape, and their columns are matched to the fit's ``names``. A row that is partly missing is an
    error, unless ``gaps`` allows it to keep its NaN.
    """
    container, is_sample = open_container(data, name), dim is None
    held = numeric(container, name, exact=is_sample)
    values, axes = held.astype(float, copy=False), container.axes
    if is_sample:
        require_exact(held, name)
        if values.ndim not in (1, 2) or (values.ndim == 1 and isinstance(data, dict)):
            raise ValueError(
                f"{name} must be a vector or a table with a row a point, but has shape "
                f"{values.shape}."
            )
    own: Names | None = None
    has_columns = values.ndim > 1 and (is_sample or container.is_table or values.shape[-1] == 1)
    if dim in (None, 1) and not (has_columns or is_point(container, Axis.of_names(names, 1))):
        values = values[..., None]
        own = (container.title,) if is_sample and container.title else None
    elif axes:
        variables, axes = as_variables(axes[-1], name), axes[:-1]
        own = variables.names
        if dim or names:
            wanted = Axis.of_names(names, dim or 0)
            values = put_in_order(values, -1, variables, wanted, f"the columns of {name}")
            own = names or own
    if values.shape[-1:] in [(), (0,)] or dim not in (None, values.shape[-1]):
        want = f"{dim} values" if dim else "at least one value"
        raise ValueError(f"Each point of {name} needs {want}, but its shape is {values.shape}.")
    rows, kept = values.reshape(-1, values.shape[-1]), None
    if not domain.holds(rows):
        kept = ~np.isnan(rows).all(axis=1) if gaps else present_rows(rows, name, own)
        rows, places = rows[kept], np.flatnonzero(kept)
        filled = np.where(np.isnan(rows), 0.0, rows) if gaps else rows
        domain.require(filled, name, lambda row: f"row {places[row]}")
    coarse = precision_of(container, held) if is_sample else None
    precision = np.zeros(rows.shape[1]) + (0 if coarse is None else coarse)
    return Points(rows, own, kept, values.shape[:-1], labels_from(axes), precision)


def in_row_order(values: Array, container: Container, points: Points, name: str) -> Array:
    """A ``container``'s values, matched to the rows of ``points`` where both have labels."""
    if values.ndim == 1 and container.axes and points.labels:
        return put_in_order(values, 0, container.axes[0], points.labels.axes[0], name)
    return values


def read_counts(weights: Data, points: Points) -> Array:
    """Frequency weights, one for each row that ``points`` was read from, in the rows' order."""
    container = open_container(weights, "weights")
    counts = in_row_order(floats(container, "weights"), container, points, "weights")
    if counts.shape != points.shape:
        raise ValueError(
            f"weights must hold one count for each of the {points.shape[0]:,} rows of X, but has "
            f"shape {counts.shape}."
        )
    if points.kept is not None:  # a missing row needs no weight
        counts = np.where(np.isnan(counts) & ~points.kept, 1.0, counts)
    COUNT.require(counts, "weights")
    return counts


def present_rows(rows: Array, name: str, names: Names | None, first: int = 0) -> Array:
    """Which vectors (along the last axis) are there. One that is partly missing is an error."""
    absent = np.isnan(rows)
    present = ~absent.all(axis=-1)
    if (partial := present & absent.any(axis=-1)).any():
        place = tuple(np.argwhere(partial)[0])
        columns = [names[i] if names else i for i in np.flatnonzero(absent[place])]
        raise ValueError(
            f"Row {first + place[0]} of {name} is partly missing: it lacks column "
            f"{listing(columns)}. Fill or drop such rows first, for example with .dropna()."
        )
    return present
