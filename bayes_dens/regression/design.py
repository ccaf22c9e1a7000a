"""A formula's design matrix, in which each row depends on that row of the table alone.

formulaic would run a factor such as ``log(x)`` as Python. Here its syntax tree is walked instead,
so that a column cannot hide a function of its name, and equal calls of a transform, and only those,
share a state. formulaic decides which columns the factors make, and they are multiplied out here.
"""

import ast
import itertools
import math
import operator
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from .._data.arguments import check_size_limit
from .._data.arrays import REAL
from .._numerics.special import quiet
from .._types import Array, Data
from ..display import listing
from .terms import CODINGS, STATEFUL, column_of, spelled

type Levels = dict[str, list[Hashable]]
#: A factor's text, and whether it is in reduced rank: without the column that the intercept spans.
type Scope = tuple[str, bool]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.Invert: np.invert,
}
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)


class Encoding(NamedTuple):
    """The columns that one side of a formula makes.

    Attributes
    ----------
    products : list
        For each run of columns, a constant and the factors whose columns multiply.
    contrasts : dict
        The coding of each categorical factor, transposed: it has a column for each level.
    """

    names: tuple[str, ...]
    levels: Levels
    products: list[tuple[float, list[Scope]]]
    contrasts: dict[Scope, Array]

    @classmethod
    def of(
        cls, side: SimpleFormula, row: pd.DataFrame, values: dict[str, Any], levels: Levels
    ) -> Self:
        """What formulaic makes of one ``row``, on which the factors have these ``values``."""
        encoders = {key: (Factor.Kind.CATEGORICAL, {"categories": levels[key]}) for key in levels}
        spec = ModelSpec(formula=side, encoder_state=encoders)
        with warnings.catch_warnings(action="ignore", category=DataMismatchWarning):
            spec = spec.get_model_matrix(row, values, na_action="ignore").model_spec
        if twice := [name for name, count in Counter(spec.column_names).items() if count > 1]:
            raise ValueError(
                f"Two columns of the design are called {listing(twice)}. Rename yours."
            )
        products = [
            (term.scale, [(each.factor.expr, each.reduced) for each in term.factors])
            for structure in spec.structure or ()
            for term in structure.scoped_terms
        ]
        states = {factor.expr: state for factor, state in spec.factor_contrasts.items()}
        contrasts = {}
        for key, reduced in {scope for _, own in products for scope in own if scope[0] in states}:
            dummies = pd.DataFrame(np.eye(len(states[key].levels)))
            coding = states[key].contrasts.apply(dummies, states[key].levels, reduced, "numpy")
            contrasts[key, reduced] = np.array(coding.__wrapped__.T, float, order="C")
        found = {key: list(states[key].levels) for key in sorted(states)}
        return cls(tuple(spec.column_names), found, products, contrasts)


@dataclass(frozen=True, eq=False)
class LazyDesign:
    """A design matrix that is computed for a slice of its rows at a time.

    Attributes
    ----------
    factors : dict
        On the complete rows, each factor's columns, or else the codes of its levels.
    complete : Index
        The positions of those rows among all ``length``. The others are zeros.
    narrow : list of str
        The columns that the table held as float32, by which their collinearity is judged.
    """

    encoding: Encoding
    factors: dict[Scope, list[Array]]
    complete: pd.Index
    length: int
    narrow: list[str]
    ndim = 2

    @quiet
    def __getitem__(self, rows: slice) -> Array:
        names, (start, stop, _) = self.encoding.names, rows.indices(self.length)
        fix = "Use fewer rows at a time; update adds rows to a fit."
        check_size_limit(3 * len(names) * (stop - start), "The design", fix)
        if len(self.complete) < self.length:
            rows = slice(*self.complete.searchsorted([start, stop]))
        places = self.complete[rows]
        coded = {scope: [column[rows] for column in own] for scope, own in self.factors.items()}
        for scope, contrasts in self.encoding.contrasts.items():
            coded[scope] = list(contrasts.take(coded[scope][0], axis=1))
        products = (  # within a term, the first factor varies fastest
            parts
            for constant, scopes in self.encoding.products
            for parts in itertools.product([constant], *(coded[each] for each in scopes[::-1]))
        )
        columns = np.empty((len(names), len(places)))
        for column, (*parts, last) in zip(columns, products, strict=True):
            np.multiply(math.prod(parts), last, out=column)
        if not REAL.holds(columns):
            row, place = np.argwhere(~np.isfinite(columns.T))[0]
            raise ValueError(
                f"The term {names[place]!r} is {columns[place, row]} at row {places[row]}. "
                "Correct or drop that row."
            )
        if len(places) < stop - start:
            present, columns = columns, np.zeros((len(names), stop - start))
            columns[:, places - start] = present
        return columns.T


def numeric_columns(value: Any, reduced: bool, length: int) -> list[Array]:
    """The columns of a factor's value: a number, a column, a matrix or a spline's dict."""
    if isinstance(value, dict):
        dropped = value.__formulaic_metadata__.drop_field if reduced else None  # type: ignore[attr-defined]
        return [np.asarray(value[key], float) for key in value if key != dropped]
    array = np.asarray(value, float)
    return list(array.T) if array.ndim == 2 else [np.broadcast_to(array, length)]


def evaluate(node: ast.expr, columns: dict[str, Data], states: dict[str, Any]) -> Any:
    """A vetted expression on each row of ``columns``. An empty entry of ``states`` is learned."""

    def value(part: ast.expr) -> Any:
        return evaluate(part, columns, states)

    if (name := column_of(node)) is not None:
        return pd.Series(columns[name], copy=False)
    match node:
        case ast.Constant() | ast.Attribute():
            return _option(node)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _elementwise(node, _OPERATORS[type(op)], value(operand))
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            return _elementwise(node, _OPERATORS[type(op)], value(a), value(b))
        case ast.Call(ast.Name(name), [data, *rest]) if name in (*STATEFUL, "C"):
            options = {str(each.arg): _option(each.value) for each in node.keywords}
            if name in STATEFUL:
                if spelled(node) not in states:
                    raise ValueError(f"The file lacks what {spelled(node)} learned. Fit it again.")
                options["_state"] = states[spelled(node)]
            return TRANSFORMS[name](value(data), *map(_option, rest), **options)
        case ast.Call(function, arguments, keywords) if _is_elementwise(node):
            named = {str(each.arg): value(each.value) for each in keywords}
            return _elementwise(node, _member(function), *map(value, arguments), **named)
    raise _not_elementwise(node)


def _option(node: ast.expr) -> Any:
    """A value that reads no column, such as a spline's knots or a factor's coding."""
    match node:
        case ast.Constant(constant):
            return constant
        case ast.List(items) | ast.Tuple(items):
            return [_option(item) for item in items]
        case ast.Attribute() | ast.Name() if _is_coding(node) or isinstance(node, ast.Attribute):
            return _member(node)
        case ast.Call(function, arguments, keywords) if _is_coding(function):
            named = {str(each.arg): _option(each.value) for each in keywords}
            return _member(function)(*map(_option, arguments), **named)
    if any(column_of(part) not in (None, *TRANSFORMS) for part in ast.walk(node)):
        raise ValueError(f"An option must be a constant, but {spelled(node)} reads a column.")
    return evaluate(node, {}, {})


def _is_coding(node: ast.expr) -> bool:
    return (name := ast.unparse(node)) in CODINGS or name.startswith("contr.")


def _member(node: ast.expr) -> Any:
    """What a vetted name such as ``log`` or ``np.pi`` stands for."""
    owner, _, name = ast.unparse(node).partition(".")
    return getattr(TRANSFORMS[owner], name) if name else TRANSFORMS[owner]


def _is_elementwise(call: ast.Call) -> bool:
    """Not so ``np.vecdot``, which sums, ``np.where(a)``, or a call that writes to an argument."""
    function, count = _member(call.func), len(call.args)
    if any(each.arg in ("out", "where") for each in call.keywords):
        return False
    if isinstance(function, np.ufunc):
        return function.signature is None and (function.nin, function.nout) == (count, 1)
    return count == 3 if function is np.where else count <= 3 and not _is_coding(call.func)


def _elementwise(node: ast.expr, function: Callable[..., Any], *values: Any, **named: Any) -> Any:
    if len({np.ndim(each) for each in (*values, *named.values())} - {0}) > 1:
        raise _not_elementwise(node)  # NumPy would pair a column's rows with a matrix's columns
    if function in _LOGICAL:  # a column of booleans is read as numbers, as any other is
        if not all(np.all((each == 0) | (each == 1)) for each in values):
            raise ValueError(f"{spelled(node)} needs values that are true or false, or 1 or 0.")
        values = tuple(np.asarray(each, bool) for each in values)
    return function(*values, **named)


def _not_elementwise(node: ast.expr) -> ValueError:
    return ValueError(
        f"{spelled(node)} is not allowed, because it does not work on each row by itself. Compute "
        "it as a column first."
    )
