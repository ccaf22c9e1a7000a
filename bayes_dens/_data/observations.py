"""A model's data, read but not yet converted: validated float64 chunks come out of it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._numerics.special import quiet
from .._numerics.threads import in_threads
from ..display import listing
from .arrays import Domain
from .groups import Rows
from .labels import Labels, Names
from .points import present_rows

#: Values a chunk: few enough to stay in the processor's cache.
CHUNK = 2**18


class Column(NamedTuple):
    """What a model takes for each row.

    Attributes
    ----------
    domain : Domain
        The values allowed.
    ndim : int
        0 for a number, 1 for a vector.
    default : float, optional
        Its value when it is not given; without one it is required.
    kind : {"number", "outcome", "category"}
        Outcomes are 0 or 1, or labels with ``success=``. Categories reach the model as codes.
    """

    domain: Domain
    ndim: int = 0
    default: float | None = None
    kind: str = "number"


def with_defaults(caller: str, columns: dict[str, Column], given: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments checked against the `Column` of each, with defaults filled in."""
    if strays := [key for key in given if key not in columns]:
        takes = f"It takes {listing(columns)}." if columns else ""
        raise TypeError(f"{caller} has no argument {listing(strays)}. {takes}".strip())
    values = {key: given.get(key, column.default) for key, column in columns.items()}
    if lacking := [key for key, value in values.items() if value is None]:
        raise TypeError(f"{caller} needs the argument {lacking[0]}=.")
    return values


class Chunk(NamedTuple):
    """Valid rows, with the number of missing ones in each group and the places of those kept."""

    rows: Rows
    columns: dict[str, Any]
    n_missing: Any
    kept: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Observations:
    """Columns laid out as `Rows` describes; the data itself is the column ``"x"``.

    ``names`` are those of the one vector column's variables, or of the categories, and ``size``
    is their number. ``outcomes`` are the labels of success and failure, and ``index`` the rows'.
    """

    rows: Rows
    columns: dict[str, np.ndarray]
    schema: dict[str, Column]
    labels: Labels | None = None
    names: Names | None = None
    size: int = 1
    outcomes: tuple[Any, Any] = (None, None)
    index: Any = None
    #: Whether keys or categories came as categoricals, whose spellings are taken on trust.
    declared: bool = False

    def reduce[T](self, of_chunk: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Merge the results for all chunks. Converting and checking them takes constant memory."""
        cells = math.prod(self.rows.shape)
        width = self.size if any(column.ndim for column in self.schema.values()) else 1
        if self.rows.codes is None:
            step = max(CHUNK // max(cells * width, 1), 16 * width)
        else:
            step = max(CHUNK // width, 16 * cells)
        length = self.rows.length
        if length <= step:
            return of_chunk(self._chunk(0, length))

        def work(first: int, last: int) -> T:
            starts = range(first * step, last * step, step)
            chunks = (self._chunk(start, min(start + step, length)) for start in starts)
            return functools.reduce(merge, map(of_chunk, chunks))

        count = -(-length // step)
        return functools.reduce(merge, in_threads(quiet(work), count, cost=min(CHUNK, 8e8 / count)))

    def flat(self) -> Chunk:
        """All valid rows, one observation each, with their groups' codes and no scalar columns."""
        chunk = self._chunk(0, self.rows.length)
        return _flattened(chunk, self.schema, None) if chunk.kept is None else chunk

    def _chunk(self, start: int, stop: int) -> Chunk:
        codes = None if self.rows.codes is None else self.rows.codes[start:stop]
        rows = Rows(stop - start, self.rows.shape, codes)
        columns = {k: v[start:stop] if v.ndim else v for k, v in self.columns.items()}
        clean = all(self.schema[key].domain.holds(values) for key, values in columns.items())
        chunk = Chunk(rows, {k: v.astype(float, copy=False)[()] for k, v in columns.items()}, 0.0)
        return chunk if clean else self._cleaned(chunk, start)

    def _cleaned(self, chunk: Chunk, start: int) -> Chunk:
        x = chunk.columns["x"]
        present = present_rows(x, "data", self.names, start) if self.schema["x"].ndim else x == x
        cleaned = _flattened(chunk, self.schema, present.ravel())
        assert cleaned.kept is not None
        places = start + cleaned.kept // max(present[:1].size, 1)

        def where(row: int) -> str:
            if self.index is None or self.index[places[row]] == places[row]:
                return f"row {places[row]}"
            return f"row {places[row]}, labelled {self.index[places[row] :][:1].tolist()[0]!r}"

        for key, values in cleaned.columns.items():
            name = "data" if key == "x" else key
            if np.isnan(values).any():
                row = np.argwhere(np.isnan(values))[0][0]
                raise ValueError(f"{name} is missing at {where(row)}. Fill or drop that row.")
            self.schema[key].domain.require(values, name, where)
        return cleaned._replace(n_missing=chunk.rows.count - cleaned.rows.count)


def _flattened(chunk: Chunk, schema: dict[str, Column], keep: np.ndarray | None) -> Chunk:
    codes = chunk.rows.flat_codes()
    kept = np.arange(len(codes)) if keep is None else np.flatnonzero(keep)
    pick = slice(None) if keep is None else kept
    columns = {}
    for key, values in chunk.columns.items():
        event = values.shape[values.ndim - schema[key].ndim :]
        flat = values.reshape(len(codes), *event) if values.ndim else np.full(len(codes), values)
        columns[key] = flat[pick]
    return Chunk(Rows(len(kept), chunk.rows.shape, codes[pick]), columns, 0.0, kept)
