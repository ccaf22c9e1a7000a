"""A formula with what it learned from its first table, so that it reads later ones alike."""

from __future__ import annotations

import copy
import functools
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor

from .._data.arguments import check_size_limit
from .._data.arrays import COUNT, numeric
from .._data.axes import Axis
from .._data.keys import Coded
from .._data.request import WEIGHTS, Column, Expected, Request
from .._numerics.special import quiet
from .._types import Data
from ..conjugate.fitting import observe
from ..display import listing
from ..results.netcdf import Header
from .expressions import evaluate
from .tables import column_names, read_columns
from .terms import QUOTED, FormulaTerms, parse, refuse_column_called_one

#: The most columns that a formula may expand to.
MAX_COLUMNS = 10_000

type Levels = dict[str, list[Hashable]]


class Design(NamedTuple):
    """A table as `LinearRegression` takes it. ``y`` is missing wherever a used column is."""

    y: pd.Series
    X: pd.DataFrame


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
    def learn(cls, text: str, table: Data, weights: Data = None) -> tuple[Formula, Design]:
        """The formula as ``table`` defines it, and the table's design."""
        names = column_names(table)
        terms = parse(text, names)
        refuse_column_called_one(text, terms, names)
        used = terms.columns(terms.response) + terms.columns(terms.predictors)
        columns = [name for name in names if name in used]
        frame = read_columns(table, used, _only_levels(terms, terms.is_marked_categorical))
        complete = _complete(frame)
        if complete.empty:
            raise ValueError(f"The table has no row with all of {listing(columns)}.")
        _check_size(terms, complete)
        states: dict[str, Any] = {call: {} for call in terms.transforms()}
        y, response_levels = _evaluate(terms.response, complete, terms, states, {})
        X, levels = _evaluate(terms.predictors, complete, terms, states, {})
        if y.shape[1] > 1 or response_levels:
            raise TypeError(f"The response {terms.response} must be one column of numbers.")
        formula = cls(text, columns, levels, _plain(states))
        formula.require_known_levels(complete)
        if weights is not None and states:  # center, scale and the like count each copy
            formula = replace(formula, state=cls.learn(text, _repeated(frame, weights))[0].state)
            return formula, formula.design(table)
        return formula, _design(y, X, frame)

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

    def read(self, table: Data, names: list[str]) -> pd.DataFrame:
        """Columns of a later table, as floats or categories."""
        frame = read_columns(table, names, _only_levels(self.terms, self.levels.__contains__))
        for name, column in frame.items():
            was_numbers = name in self.terms.reads and name not in self.levels
            if was_numbers and column.dtype == "category":
                frame[name] = numeric(column.to_numpy(), f"Column {name!r}").astype(float)
        return frame

    def design(self, table: Data) -> Design:
        """The response and the design matrix of another table."""
        frame = self.read(table, self.columns)
        complete = _complete(frame)
        y = self._evaluate(self.terms.response, complete)
        return _design(y, self._evaluate(self.terms.predictors, complete), frame)

    def matrix(self, table: Data) -> pd.DataFrame:
        """The design matrix of new points, which need no response."""
        frame = self.read(table, self.predictors)
        if (missing := frame.isna().to_numpy()).any():
            row, column = np.argwhere(missing)[0]
            raise ValueError(
                f"Column {frame.columns[column]!r} is missing at row {row}. Fill or drop that row."
            )
        X = self._evaluate(self.terms.predictors, frame.reset_index(drop=True))
        return X.set_axis(frame.index)

    def require_known_levels(self, frame: pd.DataFrame) -> None:
        """Refuse a level that has no coefficient, which formulaic would take for the baseline."""
        for factor, levels in self.levels.items():
            [name] = self.terms.reads[factor]
            known = set(levels)
            if unseen := [level for level in frame[name].unique() if level not in known]:
                raise ValueError(
                    f"Column {name!r} has {listing(unseen)}, but the fit knows only the levels "
                    f"{listing(levels)}. Correct it, or fit again with every level: in the rows, "
                    f"or listed as in C({name}, levels=[...])."
                )

    def _evaluate(self, side: SimpleFormula, frame: pd.DataFrame) -> pd.DataFrame:
        self.require_known_levels(frame)
        _check_size(self.terms, frame, self.levels)
        return _evaluate(side, frame, self.terms, _restored(self.state), self.levels)[0]

    def __reduce__(self) -> tuple[object, ...]:
        return Formula, (self.text, self.columns, self.levels, self.state)


def _sanitised(call: str) -> str:
    """A call as formulaic spells it, with each name in backticks made an identifier."""
    return QUOTED.sub(lambda name: re.sub(r"\W|^(?=\d)", "_", name[1]), call)


def _repeated(frame: pd.DataFrame, weights: Data) -> pd.DataFrame:
    """Each row as often as its weight says, read as ``fit`` reads weights."""
    places = pd.Series(np.arange(len(frame)), frame.index)
    schema = {"x": Column(COUNT), "weights": WEIGHTS}
    rows = observe(Request(places, {"weights": weights}, None, None, schema, Expected())).flat()
    return frame.iloc[rows.columns["x"].astype(int)]


def _only_levels(terms: FormulaTerms, is_categorical: Callable[[str], bool]) -> set[str]:
    """The columns that no factor reads as numbers, as ``x`` does in ``x + C(x)``."""
    as_numbers = (names for factor, names in terms.reads.items() if not is_categorical(factor))
    return set().union(*terms.reads.values()).difference(*as_numbers)


def _complete(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows that lack nothing, labelled by their positions."""
    return frame.reset_index(drop=True).dropna()


def _check_size(terms: FormulaTerms, frame: pd.DataFrame, levels: Levels | None = None) -> None:
    def width(factor: str) -> int:
        if levels is not None:
            return len(levels.get(factor, [factor]))
        names = terms.reads[factor]
        is_text = terms.is_column(factor) and frame[names[0]].dtype == "category"
        if is_text or terms.is_marked_categorical(factor):
            return frame[names[0]].nunique()
        return 1

    widths = {
        str(term): math.prod(width(factor.expr) for factor in term.factors)
        for term in terms.predictors
    }
    widest = max(widths, key=widths.__getitem__)
    fix = f"The term {widest!r} has {widths[widest]:,} columns."
    total = sum(widths.values())
    check_size_limit(total, "Each row of the design", f"{fix} Are its numbers text?", MAX_COLUMNS)
    check_size_limit(3 * total * len(frame), "The design", f"{fix} Add rows in parts, by update.")


@quiet
def _evaluate(
    side: SimpleFormula, frame: pd.DataFrame, terms: FormulaTerms, states: Header, levels: Levels
) -> tuple[pd.DataFrame, Levels]:
    """One side of a formula on complete rows, and the levels of its factors.

    Empty ``states`` of transforms are filled in, and factors without ``levels`` get those found.
    """
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if isinstance(labels := column.array, pd.Categorical):
            used = Coded(labels.codes, Axis(name, labels.categories)).without_unused()
            if len(used.labels) < len(labels.categories):  # those could not be estimated
                frame[name] = pd.Categorical.from_codes(used.codes, used.labels.index)
        elif column.dtype == np.float32:
            frame[name] = column.astype(float)
    factors = {factor.expr for term in side for factor in term.factors}
    encoders = {key: (Factor.Kind.CATEGORICAL, {"categories": levels[key]}) for key in levels}
    spec = ModelSpec(formula=side, encoder_state=encoders)
    try:
        computed = {
            factor: evaluate(node, frame, states)
            for factor, node in terms.expressions.items()
            if factor in factors
        }
        with warnings.catch_warnings(action="ignore", category=DataMismatchWarning):
            matrix = spec.get_model_matrix(frame, computed, output="pandas", na_action="ignore")
        values, names = matrix.to_numpy(float), matrix.model_spec.column_names
    except (FormulaicError, ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"The formula does not fit this table: {error}") from None
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two columns of the design are called {listing(twice)}. Rename yours.")
    if not (is_finite := np.isfinite(values)).all():
        row, place = np.unravel_index(is_finite.argmin(), is_finite.shape)
        raise ValueError(
            f"The term {names[place]!r} is {values[row, place]} at row {frame.index[row]}. "
            "Correct or drop that row."
        )
    found = {key.expr: list(own.levels) for key, own in matrix.model_spec.factor_contrasts.items()}
    return pd.DataFrame(values, frame.index, names, copy=False), dict(sorted(found.items()))


def _design(y: pd.DataFrame, X: pd.DataFrame, frame: pd.DataFrame) -> Design:
    """The values for the `_complete` rows, put back among all rows of ``frame``."""
    rows = pd.RangeIndex(len(frame))
    response, table = y.iloc[:, 0].reindex(rows), X.reindex(rows, fill_value=0.0)
    response.index = table.index = frame.index
    # Collinearity is judged by the precision in which a column was held.
    narrow = {name: np.float32 for name in frame.select_dtypes(np.float32) if name in table}
    return Design(response, table.astype(narrow) if narrow else table)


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
