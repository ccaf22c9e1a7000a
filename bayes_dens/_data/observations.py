"""A model's data, read but not yet converted: validated float64 chunks come out of it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics.special import quiet
from .._numerics.threads import in_threads
from .._numerics.types import Array, Numbers
from .arguments import check_size_limit
from .arrays import require_exact
from .axes import Axis
from .groups import Rows
from .keys import Outcomes
from .labels import Labels
from .points import present_rows
from .request import WEIGHTS, Column

#: Values a chunk: few enough to stay in the processor's cache.
CHUNK = 2**18
#: The most values that weighted rows may be expanded to.
MAX_EXPANDED = 50_000_000


class Chunk(NamedTuple):
    """Valid rows, with the number of missing ones in each group and the places of those kept."""

    rows: Rows
    columns: dict[str, Array]
    n_missing: Numbers = 0.0
    kept: Array | None = None


@dataclass(frozen=True, eq=False)
class Observations:
    """Columns laid out as `Rows` describes; the data itself is the column ``"x"``.

    ``variables`` are those of the one vector column, or the categories.
    """

    rows: Rows
    columns: dict[str, Array]
    schema: dict[str, Column]
    groups: Labels | None
    variables: Axis | None
    outcomes: Outcomes
    row_labels: Axis | None
    precision: dict[str, Array]

    def reduce[T](self, of_chunk: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Merge the results for all chunks. Converting and checking them takes constant memory."""
        cells, length = math.prod(self.rows.shape), self.rows.length
        width = 1
        if self.variables is not None and any(column.ndim for column in self.schema.values()):
            width = max(len(self.variables), 1)
        if self.rows.codes is None:
            # A chunk of vectors ends in factoring a matrix, which a longer chunk repays.
            step = max(CHUNK * min(width, 8) // max(cells * width, 1), 16 * width)
        else:
            step = max(CHUNK // width, 16 * cells)
        if length <= step:
            return of_chunk(self._chunk(0, length))

        def work(first: int, last: int) -> T:
            starts = range(first * step, last * step, step)
            chunks = (self._chunk(start, min(start + step, length)) for start in starts)
            return functools.reduce(merge, map(of_chunk, chunks))

        count = -(-length // step)
        return functools.reduce(merge, in_threads(quiet(work), count, cost=min(CHUNK, 8e8 / count)))

    def flat(self) -> Chunk:
        """All valid rows, one observation each, with their groups' codes and no scalar columns.

        A weighted row is repeated.
        """
        chunk = self._chunk(0, self.rows.length)
        if chunk.rows.weights is None:
            return self._flattened(chunk, None) if chunk.kept is None else chunk
        copies = chunk.rows.weights.astype(np.int64)
        count = int(chunk.rows.weights.sum()) * max(v[:1].size for v in chunk.columns.values())
        check_size_limit(
            count, "The repeated rows", "This needs each row; use fewer.", MAX_EXPANDED
        )
        return _taken(
            chunk._replace(rows=replace(chunk.rows, weights=None)),
            np.arange(len(copies)).repeat(copies),
        )

    def _chunk(self, start: int, stop: int) -> Chunk:
        codes = None if self.rows.codes is None else self.rows.codes[start:stop]
        columns, clean = {}, True
        for key, whole in self.columns.items():
            values, domain = whole[start:stop] if whole.ndim else whole, self.schema[key].domain
            clean = clean and domain.holds(values)
            if not clean or domain.high > 2**53:
                require_exact(values, _title(key))
            columns[key] = values.astype(float, copy=False)[()]
        chunk = Chunk(Rows(stop - start, self.rows.shape, codes, self.precision), columns)
        valid = chunk if clean else self._cleaned(chunk, start)
        return valid if self._weights_key is None else self._weighted(chunk, valid)

    @property
    def _weights_key(self) -> str | None:
        return next((key for key, column in self.schema.items() if column is WEIGHTS), None)

    def _weighted(self, given: Chunk, valid: Chunk) -> Chunk:
        """The valid rows with their weights moved to `Rows`, and without those of weight 0."""
        key, whole = str(self._weights_key), self._flattened(given, None)
        n_missing: Numbers = 0.0
        if valid.kept is None:
            valid = whole
        else:
            missing = np.where(np.isnan(whole.columns[key]), 1, whole.columns[key])
            missing[valid.kept] = 0
            WEIGHTS.domain.require(missing, key)
            n_missing = whole.rows.sum(missing)
        if not valid.columns[key].all():
            valid = _taken(valid, np.flatnonzero(valid.columns[key]))
        rows, columns, _, kept = valid
        return Chunk(replace(rows, weights=columns.pop(key)), columns, n_missing, kept)

    def _cleaned(self, chunk: Chunk, start: int) -> Chunk:
        """The chunk without its missing observations. Any other flaw is an error."""
        x, names = chunk.columns["x"], None if self.variables is None else self.variables.names
        present = present_rows(x, "data", names, start) if self.schema["x"].ndim else x == x
        cleaned = self._flattened(chunk, present.ravel())
        places = start + np.flatnonzero(present) // max(present[:1].size, 1)

        def where(row: int) -> str:
            place = int(places[row])
            labels = (
                [place] if self.row_labels is None else self.row_labels.index[place:][:1].tolist()
            )
            return f"row {place}" if labels == [place] else f"row {place}, labelled {labels[0]!r}"

        for key, values in cleaned.columns.items():
            if np.isnan(values).any():
                row = np.argwhere(np.isnan(values))[0][0]
                raise ValueError(
                    f"{_title(key)} is missing at {where(row)}. Fill or drop that row."
                )
            self.schema[key].domain.require(values, _title(key), where)
        return cleaned._replace(n_missing=chunk.rows.count - cleaned.rows.count)

    def _flattened(self, chunk: Chunk, keep: Array | None) -> Chunk:
        codes = chunk.rows.flat_codes()
        kept = np.arange(len(codes)) if keep is None else np.flatnonzero(keep)
        pick = slice(None) if keep is None else kept
        columns = {}
        for key, values in chunk.columns.items():
            event = values.shape[values.ndim - self.schema[key].ndim :]
            flat = (
                values.reshape(len(codes), *event) if values.ndim else np.full(len(codes), values)
            )
            columns[key] = flat[pick]
        return Chunk(
            Rows(len(kept), chunk.rows.shape, codes[pick], self.precision), columns, 0.0, kept
        )


def _taken(chunk: Chunk, which: Array) -> Chunk:
    """Some rows of a flattened chunk."""
    assert chunk.kept is not None
    rows = replace(chunk.rows, length=len(which), codes=chunk.rows.flat_codes()[which])
    columns = {key: values[which] for key, values in chunk.columns.items()}
    return Chunk(rows, columns, chunk.n_missing, chunk.kept[which])


def _title(key: str) -> str:
    return "data" if key == "x" else key
