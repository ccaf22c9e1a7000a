"""From a `Sheet` in memory to `Observations`: labels become codes, and keys become groups."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .._numerics.types import Array, Shape
from ..display import listing
from .arguments import check_size_limit
from .arrays import BINARY, numeric
from .axes import ANONYMOUS, Axis
from .groups import Rows
from .keys import Coded, as_outcomes, factorize, refuse_variants
from .labels import Labels, labels_from
from .observations import Observations
from .points import present_rows
from .request import Expected, Request
from .sheet import Input, Sheet, holds_labels, text_hint

#: The most cells that a grid of groups may have.
MAX_GROUPS = 20_000_000


def check_group_limits(shape: Shape, variables: int = 1) -> None:
    """Refuse a grid of groups that is too large, before any memory is taken."""
    cells = math.prod(shape)
    check_size_limit(cells, "The grid of groups", "Combine the keys into one column.", MAX_GROUPS)
    check_size_limit(cells * variables, "The groups' statistics", "Use fewer groups.")


def read_sheet(sheet: Sheet, request: Request) -> Observations:
    """The observations on ``sheet``. Of ``request``, only the schema and expectations are used."""
    schema, expected = request.schema, request.expected
    variables, outcomes, x = sheet.variables, expected.outcomes, sheet.columns["x"]
    if outcomes.success is not None:
        coded = _coded(x, "data").without_unused()
        refuse_variants(coded.labels, "data")
        values, outcomes = as_outcomes(coded, outcomes)
    elif holds_labels(request) and variables is None:
        values, variables = _categories(_coded(x, "data"), expected)
    else:
        values = numeric(x.values, "data", text_hint(schema["x"]), exact=True)
        values = _one_hot(values, variables) if holds_labels(request) else values

    shape = (len(sheet.rows), *map(len, sheet.batch))
    groups: Labels | None
    if sheet.keys:
        rows, groups = _grouped(sheet, shape, expected.groups)
    else:
        rows, groups = Rows(shape[0], shape[1:]), labels_from(sheet.batch)
    if variables is not None and rows.shape:
        check_group_limits(rows.shape, len(variables))

    columns = {}
    for key, given in sheet.columns.items():
        column = values if key == "x" else numeric(given.values, key, exact=True)
        if column.ndim and sheet.batch:
            event = column.shape[len(shape) :]
            column = np.broadcast_to(column, shape + event)
            column = column.reshape(rows.length, *event) if sheet.keys else column
        columns[key] = column
    row_labels = sheet.rows if sheet.rows.is_labelled and not sheet.batch else None
    return Observations(
        rows, columns, schema, groups, variables, outcomes, row_labels, sheet.precision
    )


def _coded(given: Input, name: str) -> Coded:
    """A lazy input has labels in place of codes, as it is read a partition at a time."""
    return (
        factorize(given.values, name)
        if given.labels is None
        else Coded(given.values, given.labels, given.may_have_gaps)
    )


def _categories(coded: Coded, expected: Expected) -> tuple[Array, Axis]:
    """Codes, with NaN where missing, and the categories that they stand for."""
    refuse_variants(coded.labels, "data", expected.variables)
    known = expected.variables
    if known is not None and not (expected.open and known.is_labelled):
        coded = coded.without_unused() if known.is_labelled else coded
        coded = coded.onto(*place_categories(coded.labels, known))
    codes = coded.codes
    return np.where(codes < 0, np.nan, codes) if codes.min(initial=0) < 0 else codes, coded.labels


def place_categories(found: Axis, known: Axis) -> tuple[Axis, Array]:
    """The categories of a fit whose prior has the ``known`` ones, and where the ``found`` stand."""
    places = known.find(found)
    if (places >= 0).all():
        return known, places
    if known.is_labelled:
        raise ValueError(
            f"data has the categories {listing(found.index[places < 0])}, but the model has only "
            f"{listing(known.labels)}. Correct them, or name every category in the prior."
        )
    if len(found) != len(known):
        raise ValueError(
            f"The prior has {len(known)} unnamed categories, so data must hold 0 to "
            f"{len(known) - 1}, but it has {listing(found.labels)}. "
            "Name them, as in Dirichlet({'a': 1, 'b': 1})."
        )
    return found, np.arange(len(found))


def _one_hot(rows: Array, variables: Axis | None) -> Array:
    present = present_rows(rows, "data", None if variables is None else variables.names)
    BINARY.require(np.where(present[:, None], rows, 0), "One-hot data")
    if (wrong := present & (rows.sum(axis=1) != 1)).any():
        raise ValueError(
            f"Each one-hot row must hold exactly one 1, but row {wrong.argmax()} does not. "
            "For counts, use DirichletMultinomial."
        )
    return np.where(present, rows.argmax(axis=1), np.nan)


def _grouped(sheet: Sheet, shape: Shape, known: Labels | None) -> tuple[Rows, Labels]:
    """One dimension a key, followed by the data's own batch dimensions."""
    keys = {dim: _key(given, dim, sheet, known) for dim, given in sheet.keys.items()}
    inner = [
        axis if axis.is_labelled or axis.dim != ANONYMOUS else replace(axis, dim=f"dim_{i}")
        for i, axis in enumerate(sheet.batch)
    ]
    labels = Labels(keys, (key.labels for key in keys.values())) + Labels.of(inner)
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
    return Rows(flat.size, labels.shape, flat.reshape(-1)), labels


def _key(given: Input, dim: Hashable, sheet: Sheet, known: Labels | None) -> Coded:
    """A key's codes into the model's labels along ``dim``, or else into those that occur."""
    name = f"by key {dim!r}"
    coded = _coded(given, name)
    coded = coded if coded.labels.declared is None else coded.without_unused()
    if coded.may_have_gaps and coded.codes.min(initial=0) < 0:
        row = np.argwhere(np.atleast_1d(coded.codes) < 0)[0][0]
        raise ValueError(f"{name} is missing at row {row}. Fill or drop that row.")
    wanted = None
    if known is not None:
        wanted = known.axis(dim if dim in known.dims or len(sheet.keys) > 1 else ANONYMOUS)
    refuse_variants(coded.labels, name, wanted)
    if wanted is not None and wanted.is_labelled and not wanted.has_repeats():
        places = wanted.find(coded.labels)
        return coded.onto(wanted, places) if (places >= 0).all() else coded
    return coded
