"""A model's data as columns and group codes, converted to float64 and validated in chunks.

`read_observations` turns labels into codes and keys into groups, without copying the numbers.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics.threads import in_threads
from .._types import Array, Numbers, Shape
from ..display import listing
from .alignment import AlignedInputs, Input, align_inputs
from .arguments import check_size_limit
from .arrays import BINARY, numeric, require_exact
from .axes import ANONYMOUS, Axis
from .groups import Rows, check_group_limits
from .keys import Coded, Outcomes, as_outcomes, factorize, place_categories, refuse_variants
from .labels import Labels, labels_from
from .points import present_rows
from .request import WEIGHTS, Column, Expected, Request, holds_labels, text_hint

#: Values a chunk: 2 MB of float64, which trades Python's overhead against the processor's cache.
CHUNK = 2**18
#: The most values that weighted rows may be expanded to.
MAX_EXPANDED = 50_000_000


class Chunk(NamedTuple):
    """Valid rows, with the number of missing ones in each group.

    ``kept`` is where the rows stood in the flattened columns; None if all stand where they did.
    """

    rows: Rows
    columns: dict[str, Array]
    n_missing: Numbers = 0.0
    kept: Array | None = None

    def taken(self, which: Array) -> "Chunk":
        """Some rows of a chunk that has one observation a row."""
        columns = {key: values[which] for key, values in self.columns.items()}
        kept = which if self.kept is None else self.kept[which]
        return Chunk(self.rows.taken(which), columns, self.n_missing, kept)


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
        count = 2 * -(-length // (2 * step))  # equal chunks in pairs keep two cores busy to the end

        def work(first: int, last: int) -> T:
            edges = (length * i // count for i in range(first, last + 1))
            chunks = itertools.starmap(self._chunk, itertools.pairwise(edges))
            return functools.reduce(merge, map(of_chunk, chunks))

        # About 1 ns a value, and in all no more than `in_threads` gives its usual 16 pieces.
        return functools.reduce(merge, in_threads(work, count, cost=min(CHUNK, 8e8 / count)))

    def flat(self) -> Chunk:
        """All valid rows, one observation each, with their groups' codes and no scalar columns.

        A weighted row is repeated.
        """
        chunk = self._flattened(self._chunk(0, self.rows.length))
        weights = chunk.rows.weights
        if weights is None:
            kept = np.arange(chunk.rows.length) if chunk.kept is None else chunk.kept
            return chunk._replace(kept=kept)
        count = int(weights.sum()) * max(values[:1].size for values in chunk.columns.values())
        fix = "This needs each row; use fewer."
        check_size_limit(count, "The repeated rows", fix, MAX_EXPANDED)
        unweighted = chunk._replace(rows=replace(chunk.rows, weights=None))
        return unweighted.taken(np.arange(len(weights)).repeat(weights.astype(np.int64)))

    def _chunk(self, start: int, stop: int) -> Chunk:
        """The valid rows of a range. Any weights move to `Rows`, and rows of weight 0 go."""
        codes = None if self.rows.codes is None else self.rows.codes[start:stop]
        columns, clean, weights_key = {}, True, None
        for key, whole in self.columns.items():
            values, domain = whole[start:stop] if whole.ndim else whole, self.schema[key].domain
            clean = clean and domain.holds(values)
            if not clean or domain.high > 2**53:
                require_exact(values, _title(key))
            columns[key] = values.astype(float, copy=False)[()]
            weights_key = key if self.schema[key].kind == "weights" else weights_key
        chunk = Chunk(Rows(stop - start, self.rows.shape, codes, self.rows.precision), columns)
        if not clean:
            chunk = self._without_missing(chunk, start, weights_key)
        if weights_key is None:
            return chunk
        chunk = self._flattened(chunk)
        weights = chunk.columns.pop(weights_key)
        chunk = chunk._replace(rows=replace(chunk.rows, weights=weights))
        return chunk if weights.all() else chunk.taken(np.flatnonzero(weights))

    def _without_missing(self, chunk: Chunk, start: int, weights_key: str | None) -> Chunk:
        """The chunk without its missing observations. Any other flaw is an error."""
        x, names = chunk.columns["x"], None if self.variables is None else self.variables.names
        present = present_rows(x, "data", names, start) if self.schema["x"].ndim else x == x
        kept = np.flatnonzero(present)
        valid = self._flattened(chunk).taken(kept)

        def where(row: int) -> str:
            place = start + int(kept[row]) // present[0].size
            label = place if self.row_labels is None else self.row_labels.index[[place]].tolist()[0]
            return f"row {place}" if [label] == [place] else f"row {place}, labelled {label!r}"

        for key, values in valid.columns.items():
            if np.isnan(values).any():
                place = where(np.argwhere(np.isnan(values))[0][0])
                raise ValueError(f"{_title(key)} is missing at {place}. Fill or drop that row.")
            self.schema[key].domain.require(values, _title(key), where)
        if weights_key is None:
            return valid._replace(n_missing=chunk.rows.count - valid.rows.count)
        weights = chunk.columns[weights_key]
        missing = np.where(present, 0, np.where(np.isnan(weights), 1, weights))
        WEIGHTS.domain.require(missing, weights_key)
        return valid._replace(n_missing=chunk.rows.sum(missing))

    def _flattened(self, chunk: Chunk) -> Chunk:
        """The chunk with a group code and a value of every column for each observation."""
        codes, columns = chunk.rows.flat_codes(), {}
        for key, values in chunk.columns.items():
            shape = (len(codes), *values.shape[values.ndim - self.schema[key].ndim :])
            columns[key] = values.reshape(shape) if values.ndim else np.full(shape, values)
        rows = replace(chunk.rows, length=len(codes), codes=codes)
        return chunk._replace(rows=rows, columns=columns)


def _title(key: str) -> str:
    return "data" if key == "x" else key


def read_observations(request: Request) -> Observations:
    """The observations of data in memory: its inputs aligned, and labels turned into codes."""
    return read_aligned(align_inputs(request), request)


def read_aligned(inputs: AlignedInputs, request: Request) -> Observations:
    """The same from aligned inputs. Of ``request``, only the schema and expectations are used."""
    schema, expected = request.schema, request.expected
    variables, outcomes, x = inputs.variables, expected.outcomes, inputs.columns["x"]
    if outcomes.success is not None:
        coded = _coded(x, "data").without_unused()
        refuse_variants(coded.labels, "data")
        values, outcomes = as_outcomes(coded, outcomes)
    elif holds_labels(request) and variables is None:
        values, variables = _categories(_coded(x, "data"), expected)
    else:
        values = numeric(x.values, "data", text_hint(schema["x"]), exact=True)
        values = _one_hot(values, variables) if holds_labels(request) else values

    shape = (len(inputs.rows), *map(len, inputs.batch))
    rows, groups = _grouped(inputs, shape, expected.groups)
    if variables is not None and rows.shape:
        check_group_limits(rows.shape, len(variables))

    columns = {}
    for key, given in inputs.columns.items():
        column = values if key == "x" else numeric(given.values, key, exact=True)
        if column.ndim and inputs.batch:
            event = column.shape[len(shape) :]
            column = np.broadcast_to(column, shape + event)
            column = column.reshape(rows.length, *event) if inputs.keys else column
        columns[key] = column
    row_labels = inputs.rows if inputs.rows.is_labelled and not inputs.batch else None
    return Observations(rows, columns, schema, groups, variables, outcomes, row_labels)


def _coded(given: Input, name: str) -> Coded:
    """A lazy input has labels in place of codes, as it is read a partition at a time."""
    if given.labels is None:
        return factorize(given.values, name)
    return Coded(given.values, given.labels, given.may_have_gaps)


def _categories(coded: Coded, expected: Expected) -> tuple[Array, Axis]:
    """Codes, with NaN where missing, and the categories that they stand for."""
    refuse_variants(coded.labels, "data", expected.variables)
    known = expected.variables
    if known is not None and not (expected.open and known.is_labelled):
        coded = coded.without_unused() if known.is_labelled else coded
        coded = coded.onto(*place_categories(coded.labels, known))
    codes = coded.codes
    return np.where(codes < 0, np.nan, codes) if codes.min(initial=0) < 0 else codes, coded.labels


def _one_hot(rows: Array, variables: Axis | None) -> Array:
    present = present_rows(rows, "data", None if variables is None else variables.names)
    BINARY.require(np.where(present[:, None], rows, 0), "One-hot data")
    if (wrong := present & (rows.sum(axis=1) != 1)).any():
        raise ValueError(
            f"Each one-hot row must hold exactly one 1, but row {wrong.argmax()} does not. "
            "For counts, use DirichletMultinomial."
        )
    return np.where(present, rows.argmax(axis=1), np.nan)


def _grouped(
    inputs: AlignedInputs, shape: Shape, known: Labels | None
) -> tuple[Rows, Labels | None]:
    """One dimension a key, followed by the data's own batch dimensions."""
    if not inputs.keys:
        return Rows(shape[0], shape[1:], None, inputs.precision), labels_from(inputs.batch)
    keys = {dim: _key(given, dim, inputs, known) for dim, given in inputs.keys.items()}
    inner = [
        axis if axis.is_labelled or axis.dim != ANONYMOUS else replace(axis, dim=f"dim_{i}")
        for i, axis in enumerate(inputs.batch)
    ]
    labels = Labels(keys, (key.labels for key in keys.values()))
    labels = labels + Labels.of(inner) if inner else labels
    if len(set(labels.dims)) < len(labels.dims):
        raise ValueError(
            f"A key of by has the name of a dimension of data: {listing(labels.dims)}."
        )
    check_group_limits(labels.shape)
    first, *others = keys.values()
    flat = first.codes.astype(np.intp, copy=False)
    for codes, axis, _ in others:
        flat = flat * len(axis) + codes
    if inner:
        flat = flat * math.prod(shape[1:]) + np.arange(math.prod(shape[1:])).reshape(shape[1:])
    flat = flat if flat.shape == shape else np.broadcast_to(flat, shape)
    return Rows(flat.size, labels.shape, flat.reshape(-1), inputs.precision), labels


def _key(given: Input, dim: Hashable, inputs: AlignedInputs, known: Labels | None) -> Coded:
    """A key's codes into the model's labels along ``dim``, or else into those that occur."""
    name = f"by key {dim!r}"
    coded = _coded(given, name)
    coded = coded if coded.labels.declared is None else coded.without_unused()
    if coded.may_have_gaps and coded.codes.min(initial=0) < 0:
        row = np.argwhere(np.atleast_1d(coded.codes) < 0)[0][0]
        raise ValueError(f"{name} is missing at row {row}. Fill or drop that row.")
    wanted = None
    if known is not None:
        wanted = known.axis(dim if dim in known.dims or len(inputs.keys) > 1 else ANONYMOUS)
    refuse_variants(coded.labels, name, wanted)
    if wanted is not None and wanted.is_labelled and not wanted.has_repeats():
        places = wanted.find(coded.labels)
        return coded.onto(wanted, places) if (places >= 0).all() else coded
    return coded
