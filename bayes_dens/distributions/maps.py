"""Reading the affine map ``x -> A x + b``."""

from typing import Any

import numpy as np

from .._data.arrays import MEASUREMENT, floats, is_a, sequence
from .._data.labels import Names, Split, arrange, labels_from, names_from, split
from .base import Distribution


def as_vectors(value: Any, name: str, source: Distribution) -> Any:
    """For a ``source`` of one variable, a number or a column of them as vectors of length 1."""
    if source.size > 1:
        return value
    value = sequence(value, name)
    values = floats(value, name)
    own = source.names and getattr(value, "name", None) == source.names[0]
    if values.ndim > 1 or (values.shape == (1,) and not own):
        return value
    if is_a(value, "xarray", "DataArray"):
        return value if source.event_dim in value.dims else value.expand_dims(source.event_dim, -1)
    if is_a(value, "pandas", "Series"):
        return value.to_frame().set_axis(range(1), axis=1)
    return values[..., None]


def is_number(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()


def read_map(source: Distribution, A: Any, b: Any) -> tuple[dict[str, Split], Names | None]:
    """``A`` and ``b`` as `align` takes them, and the names of the outputs.

    Named columns of ``A`` are put in the order of ``source``, and a named ``b`` in that of the
    rows. A vector ``A`` is one row (for one variable, one column), and a number is a multiple of
    the identity. A number ``b`` is added to every output.
    """
    A = np.diag(np.full(source.size, floats(A, "A"))) if is_number(A) else A
    rows = split(as_vectors(A, "A", source), "A", 1)
    if rows.values.shape[-1] != source.size or 0 in rows.values.shape:
        raise ValueError(
            f"A must have a row for each output and a column for each of the {source.size} "
            f"variables, but has shape {rows.values.shape}."
        )
    matrix = np.atleast_2d(arrange(rows, None, source.names, "the columns of A"))
    axes = list(rows.labels.coords.items()) if rows.labels else []
    names = names_from(axes.pop()[1], "the rows of A") if axes else None
    count = matrix.shape[-2]
    b = 0.0 if b is None else b
    shift = split([b] * count if is_number(b) else b, "b", 1, source.event_dim)
    if shift.values.shape[-1] != count:
        raise ValueError(
            f"b must have a value for each of the {count} rows of A, but has shape "
            f"{shift.values.shape}."
        )
    parts = {
        "A": Split(matrix, labels_from(axes) if axes else None, None, 2),
        "b": Split(arrange(shift, None, names, "b"), shift.labels, None, 1),
    }
    for name, part in parts.items():
        MEASUREMENT.require(part.values, name)
    return parts, names or shift.names
