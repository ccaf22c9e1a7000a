"""Tables of points, one a row, for density estimates and Gaussian fits."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display import listing
from .arrays import MEASUREMENT, Domain, floats, is_a
from .labels import Labels, Names, axes_of, finish, labels_from, names_from, positions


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
    """

    values: np.ndarray
    names: Names | None
    kept: np.ndarray | None
    shape: tuple[int, ...]
    labels: Labels | None

    @property
    def n_missing(self) -> int:
        return 0 if self.kept is None else len(self.kept) - len(self.values)

    def per_row(self, results: np.ndarray, event: Labels | None = None, fill: Any = np.nan) -> Any:
        """Give one result a point the input's shape and labels; missing rows get ``fill``."""
        if self.kept is not None:
            whole = np.full((len(self.kept), *results.shape[1:]), fill, dtype=results.dtype)
            whole[self.kept] = results
            results = whole
        results = results.reshape(self.shape + results.shape[1:])
        return finish(results) if self.labels is None else self.labels.wrap(results, event)


def read_points(
    data: Any,
    name: str = "X",
    *,
    dim: int | None = None,
    names: Names | None = None,
    domain: Domain = MEASUREMENT,
) -> Points:
    """Read a sample to fit or, given ``dim``, places at which to evaluate a fit.

    A sample is a vector of 1-D points or a table with a row a point. Places may have any leading
    shape, and named columns are matched to ``names``.
    """
    values, axes = floats(data, name), axes_of(data)
    if dim is None and values.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be a vector or a table with a row a point, but has shape {values.shape}."
        )
    own: Names | None = None
    if dim in (None, 1) and (values.ndim < 2 or (dim == 1 and not _is_table(data, values))):
        values, title = values[..., None], getattr(data, "name", None)
        own = (title,) if dim is None and title and isinstance(title, Hashable) else None
    elif axes:
        own, axes = names_from(axes[-1][1], name), axes[:-1]
    elif is_a(data, "polars", "DataFrame"):
        own = tuple(data.columns)
    if names and own and names != own:
        values, own = values[..., positions(own, names, f"the columns of {name}")], names
    if values.shape[-1:] in [(), (0,)] or dim not in (None, values.shape[-1]):
        want = f"{dim} values" if dim else "at least one value"
        raise ValueError(f"Each point of {name} needs {want}, but its shape is {values.shape}.")
    rows, kept = values.reshape(-1, values.shape[-1]), None
    if not domain.holds(rows):
        rows, kept = _drop_missing(rows, name, own, domain)
    return Points(rows, own, kept, values.shape[:-1], labels_from(axes) if axes else None)


def _is_table(data: Any, values: np.ndarray) -> bool:
    return values.shape[-1] == 1 or hasattr(data, "columns")


def _drop_missing(
    rows: np.ndarray, name: str, names: Names | None, domain: Domain
) -> tuple[np.ndarray, np.ndarray]:
    kept = present_rows(rows, name, names)
    domain.require(rows[kept], name, lambda row: f"row {np.flatnonzero(kept)[row]}")
    return rows[kept], kept


def present_rows(rows: np.ndarray, name: str, names: Names | None, first: int = 0) -> np.ndarray:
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
