"""A formula with what it learned from its first table, so that it reads later ones alike."""

from __future__ import annotations

import copy
import functools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from .._data.arguments import check_size_limit
from .._data.arrays import COUNT, numeric
from .._data.axes import ANONYMOUS, Axis
from .._data.containers import Container
from .._data.groups import check_group_limits
from .._data.request import WEIGHTS, Column, Expected, Request
from .._types import Array, Data
from ..conjugate.digest import Digest
from ..conjugate.family import Family
from ..conjugate.fitting import digest_observations, observe, request_of
from ..display import listing
from ..results.netcdf import Header
from .design import Encoding, LazyDesign, Levels, evaluate, numeric_columns
from .tables import Columns, column_names, read_columns
from .terms import QUOTED, FormulaTerms, parse, refuse_column_called_one

#: The most columns that a formula may expand to.
MAX_COLUMNS = 10_000


class Design(NamedTuple):
    """A table as `LinearRegression` takes it. ``y`` is missing wherever a used column is."""

    y: pd.Series
    X: pd.DataFrame


#: A `Design` whose ``X`` is never held whole.
type LazyTable = tuple[pd.Series, LazyDesign]


def digest_table(model: Family[Any], table: LazyTable, options: Data) -> Digest:
    """The sufficient statistics in the formula's order, given the other arguments of ``fit``."""
    y, X = table
    extras = options | {"X": X}
    request = request_of(model, y, extras.pop("by", None), extras.pop("dim", None), extras)
    del request.extras["X"]
    seen, names = observe(request), X.encoding.names
    check_group_limits(seen.rows.shape, len(names))
    precision = {"X": np.isin(names, X.narrow) * float(np.finfo("f4").eps)} if X.narrow else {}
    columns: Data = seen.columns | {"X": X}  # which are read only by slices of rows
    seen = replace(seen, rows=replace(seen.rows, precision=precision), columns=columns)
    return digest_observations(model, replace(seen, variables=Axis.of_names(names, 0)))


@dataclass(frozen=True)
class Formula:
    """A model formula. Its fields are plain data, as a saved file holds them.

    Attributes
    ----------
    columns : list of str
        The table's columns that it reads.
    levels : dict
        The levels of each categorical factor, such as ``"g"`` or ``"C(year)"``.
    state : dict
        What transforms such as ``center`` and ``bs`` learned; see `_plain`.
    """

    text: str
    columns: list[str]
    levels: Levels
    state: Header

    def __post_init__(self) -> None:
        self.terms  # noqa: B018 (those of a file are vetted at once, and none is evaluated)

    @functools.cached_property
    def terms(self) -> FormulaTerms:
        return parse(self.text, self.columns)

    @classmethod
    def learn(cls, text: str, table: Data, weights: Data = None) -> tuple[Formula, LazyTable]:
        """The formula as ``table`` defines it, and the table's design."""
        names = column_names(table)
        terms = parse(text, names)
        refuse_column_called_one(text, terms, names)
        used = terms.columns(terms.response) + terms.columns(terms.predictors)
        columns = [name for name in names if name in used]
        given = read_columns(table, used, _only_levels(terms, terms.is_marked_categorical))
        complete = given.complete()
        if complete.labels.empty:
            raise ValueError(f"The table has no row with all of {listing(columns)}.")
        states: dict[str, Any] = {call: {} for call in terms.transforms()}
        values = _factor_values(terms, complete, states)
        levels = {
            factor: pd.Categorical(complete.values[terms.reads[factor][0]]).categories.tolist()
            for factor, value in sorted(values.items())
            if terms.is_marked_categorical(factor) or getattr(value, "dtype", None) == "category"
        }
        _check_size(terms, levels)
        formula = cls(text, columns, levels, _plain(states))
        levels.update(formula._encoding(complete).levels)  # C may list its own
        if weights is not None and states:  # center, scale and the like count each copy
            formula = replace(formula, state=cls.learn(text, _repeated(given, weights))[0].state)
            return formula, formula.lazy(table)
        y = formula._response(given, complete, values)  # noqa: SLF001
        return formula, (y, formula._predictors(given, complete, values))  # noqa: SLF001

    @classmethod
    def restored(cls, fields: Header) -> Formula:
        """The formula of a file, in which formulaic may have named the transforms' states."""
        formula = cls(**fields)
        stored = {key: state for key, state in formula.state["items"] if not key.startswith("Q(")}
        calls = formula.terms.transforms()
        keys = {call: call if call in stored else _sanitised(call) for call in calls}
        if set(keys.values()) != set(stored):  # it told names apart by a suffix drawn at random
            keys = {call: call for call in calls if call in stored}
        return replace(formula, state={"items": [[call, stored[keys[call]]] for call in keys]})

    @property
    def predictors(self) -> list[str]:
        """The columns on the right of ``~``."""
        return self.terms.columns(self.terms.predictors)

    @property
    def categories(self) -> Levels:
        """The levels of each column that is a categorical factor, in the order of the terms."""
        found = {self.terms.reads[factor][0]: levels for factor, levels in self.levels.items()}
        return {name: found[name] for name in self.predictors if name in found}

    def read(self, table: Data, names: list[str]) -> Columns:
        """Columns of a later table, as floats or categories."""
        given = read_columns(table, names, _only_levels(self.terms, self.levels.__contains__))
        for name, column in given.values.items():
            was_numbers = name in self.terms.reads and name not in self.levels
            if was_numbers and column.dtype == "category":
                given.values[name] = numeric(column.to_numpy(), f"Column {name!r}").astype(float)
        return given

    def lazy(self, table: Data) -> LazyTable:
        """The response and the design matrix of another table, for a fit."""
        given = self.read(table, self.columns)
        complete = given.complete()
        values = _factor_values(self.terms, complete, _restored(self.state))
        return self._response(given, complete, values), self._predictors(given, complete, values)

    def design(self, table: Data) -> Design:
        """The same, computed."""
        y, X = self.lazy(table)
        whole = pd.DataFrame(X[:], y.index, X.encoding.names, copy=False)
        return Design(y, whole.astype(dict.fromkeys(X.narrow, np.float32)) if X.narrow else whole)

    def matrix(self, table: Data) -> Container:
        """The design matrix of new points, which need no response."""
        given = self.read(table, self.predictors)
        complete, labels = given.complete(), given.labels
        if len(complete.labels) < len(labels):
            row, column = np.argwhere(given.frame().isna().to_numpy())[0]
            name = self.predictors[column]
            raise ValueError(f"Column {name!r} is missing at row {row}. Fill or drop that row.")
        values = _factor_values(self.terms, complete, _restored(self.state))
        X = self._predictors(given, complete, values)
        rows = Axis(ANONYMOUS if labels.name is None else labels.name, labels)
        return Container(X[:], (rows, Axis("columns", X.encoding.names)))

    def _response(self, given: Columns, complete: Columns, values: Header) -> pd.Series:
        [term], rows = self.terms.response, complete.labels
        scopes = [(factor.expr, False) for factor in term.factors]
        numbers = [scope for scope in scopes if scope[0] not in self.levels]
        with _explained():
            factors = {each: numeric_columns(values[each[0]], False, len(rows)) for each in numbers}
        if any(len(factors.get(scope, ())) != 1 for scope in scopes):
            raise TypeError(f"The response {self.terms.response} must be one column of numbers.")
        name = ":".join(key for key, _ in scopes)
        y = LazyDesign(Encoding((name,), {}, [(1, scopes)], {}), factors, rows, len(rows), [])[:]
        series = pd.Series(y[:, 0], rows, name=name, copy=False)
        return series.reindex(range(len(given.labels))).set_axis(given.labels)

    def _predictors(self, given: Columns, complete: Columns, values: Header) -> LazyDesign:
        codes = {key: self._codes(key, complete) for key in self.levels}
        encoding, rows = self._encoding(complete), complete.labels
        factors = {
            (key, reduced): [codes[key]]
            if key in codes
            else numeric_columns(values[key], reduced, len(rows))
            for _, scopes in encoding.products
            for key, reduced in scopes
        }
        narrow = (name for name, column in given.values.items() if column.dtype == np.float32)
        narrow_terms = [name for name in narrow if name in encoding.names]
        return LazyDesign(encoding, factors, rows, len(given.labels), narrow_terms)

    def _encoding(self, complete: Columns) -> Encoding:
        """The predictors' encoding. It is the same for every table, so it is found once."""
        if "encoding" not in vars(self):
            row = complete.take(slice(1))
            values = _factor_values(self.terms, row, _restored(self.state))
            with _explained():
                found = Encoding.of(self.terms.predictors, row.frame(), values, self.levels)
            vars(self)["encoding"] = found
        return vars(self)["encoding"]

    def _codes(self, factor: str, complete: Columns) -> Array:
        """Each row's place among a factor's levels. A level without a coefficient is refused."""
        [name], levels = self.terms.reads[factor], self.levels[factor]
        column = pd.Categorical(complete.values[name])
        known, found = {level: i for i, level in enumerate(levels)}, column.categories.tolist()
        if unseen := [level for level in found if level not in known]:
            raise ValueError(
                f"Column {name!r} has {listing(unseen)}, but the fit knows only the levels "
                f"{listing(levels)}. Correct it, or fit again with every level: in the rows, "
                f"or listed as in C({name}, levels=[...])."
            )
        places = np.array([known[level] for level in found], np.int32)
        return column.codes if found == levels else places[column.codes]

    def __reduce__(self) -> tuple[object, ...]:
        return Formula, (self.text, self.columns, self.levels, self.state)


def _sanitised(call: str) -> str:
    """A call as formulaic spells it, with each name in backticks made an identifier."""
    return QUOTED.sub(lambda name: re.sub(r"\W|^(?=\d)", "_", name[1]), call)


def _repeated(given: Columns, weights: Data) -> pd.DataFrame:
    """Each row as often as its weight says, read as ``fit`` reads weights."""
    places = pd.Series(np.arange(len(given.labels)), given.labels)
    schema = {"x": Column(COUNT), "weights": WEIGHTS}
    rows = observe(Request(places, {"weights": weights}, None, None, schema, Expected())).flat()
    return given.take(rows.columns["x"].astype(int)).frame()


def _only_levels(terms: FormulaTerms, is_categorical: Callable[[str], bool]) -> set[str]:
    """The columns that no factor reads as numbers, as ``x`` does in ``x + C(x)``."""
    as_numbers = (names for factor, names in terms.reads.items() if not is_categorical(factor))
    return set().union(*terms.reads.values()).difference(*as_numbers)


def _check_size(terms: FormulaTerms, levels: Levels) -> None:
    widths = {
        str(term): math.prod(len(levels.get(factor.expr, [factor])) for factor in term.factors)
        for term in terms.predictors
    }
    widest = max(widths, key=widths.__getitem__)
    fix = f"The term {widest!r} has {widths[widest]:,} columns. Are its numbers text?"
    check_size_limit(sum(widths.values()), "Each row of the design", fix, MAX_COLUMNS)


@contextmanager
def _explained() -> Iterator[None]:
    """Errors of formulaic and of arithmetic on columns, as the formula's."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"The formula does not fit this table: {error}") from None


def _factor_values(terms: FormulaTerms, rows: Columns, states: Header) -> Header:
    """The value of each factor whose columns are given. Empty ``states`` are learned."""
    values = {}
    with _explained():
        for key, names in terms.reads.items():
            if not set(names) <= rows.values.keys():
                continue
            if key in terms.expressions:
                values[key] = evaluate(terms.expressions[key], rows.values, states)
            else:
                values[key] = rows.values[key] if names else float(key)
    return values


def _plain(state: Any) -> Any:
    """A transform's state as JSON holds it: arrays and dicts are tagged, as keys may be numbers."""
    if isinstance(state, dict):
        return {"items": [[key, _plain(state[key])] for key in sorted(state)]}
    if isinstance(state, np.ndarray):
        return {"array": state.tolist()}
    return np.asarray(state).tolist()


def _restored(state: Any) -> Any:
    """The inverse of `_plain`."""
    if not isinstance(state, dict):
        return copy.copy(state)
    if "array" in state:
        return np.array(state["array"])
    return {key: _restored(value) for key, value in state["items"]}
