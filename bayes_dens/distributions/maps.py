"""Reading the affine map ``x -> A x + b``."""

from typing import Any

import numpy as np

from ..data.arrays import MEASUREMENT
from ..data.labels import Names, Split, arrange, labels_from, names_from, split
from .base import Distribution


def read_map(source: Distribution, A: Any, b: Any) -> tuple[dict[str, Split], Names | None]:
    """``A`` and ``b`` as `align` takes them, and the names of the outputs.

    Named columns of ``A`` are put in the order of ``source``, and a named ``b`` in that of the
    rows. A vector ``A`` is one row, and a number ``b`` is added to every output.
    """
    rows = split(A, "A", 1)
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
    shift = split([b] * count if np.isscalar(b) else b, "b", 1, source.event_dim)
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
