"""Compile a row's log density, with its derivative in the row's linear predictor.

The source holds the formula and no data, so each kind of likelihood is compiled once, whatever the
model around it. The derivative is by forward-mode differentiation. It only steers proposals, so it
need not be exact.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._numerics import fastexp
from .._types import Array
from .c_functions import c_function

#: For each of PyTensor's scalar operations, its value ``r`` at arguments ``a``, ``b`` and ``c``,
#: and then its partial derivatives.
FORMULAS: dict[str, tuple[str, ...]] = {
    "Identity": ("{a}", "1"),
    "Add": ("{a} + {b}", "1", "1"),
    "Sub": ("{a} - {b}", "1", "-1"),
    "Neg": ("-{a}", "-1"),
    "Mul": ("{a} * {b}", "{b}", "{a}"),
    "TrueDiv": ("{a} / {b}", "1 / {b}", "-{r} / {b}"),
    "Reciprocal": ("1 / {a}", "-{r} * {r}"),
    "Sqr": ("{a} * {a}", "2 * {a}"),
    "Sqrt": ("math.sqrt({a})", "0.5 / {r}"),
    "Pow": ("{a} ** {b}", "{b} * {a} ** ({b} - 1)", "{r} * fast.any_log({a})"),
    "Abs": ("abs({a})", "np.sign({a})"),
    "Sign": ("np.sign({a})",),
    "Maximum": ("max({a}, {b})", "{a} >= {b}", "{a} < {b}"),
    "Minimum": ("min({a}, {b})", "{a} <= {b}", "{a} > {b}"),
    "Clip": ("min(max({a}, {b}), {c})", "{r} == {a}", "{a} < {b}", "{a} > {c}"),
    "Exp": ("fast.any_exp({a})", "{r}"),
    "Expm1": ("fast.expm1({a})", "{r} + 1"),
    "Log": ("fast.any_log({a})", "1 / {a}"),
    "Log1p": ("fast.log1p({a})", "1 / (1 + {a})"),
    "Log1mexp": ("fast.any_log(-fast.expm1({a}))", "-1 / fast.expm1(-{a})"),
    "Sigmoid": ("fast.sigmoid({a})", "{r} * fast.sigmoid(-{a})"),
    "Softplus": ("max({a}, 0.0) + fast.log1p(fast.exp(-abs({a})))", "fast.sigmoid({a})"),
    "Tanh": ("math.tanh({a})", "1 - {r} * {r}"),
    "ArcTan": ("math.atan({a})", "1 / (1 + {a} * {a})"),
    "Erf": ("math.erf({a})", "2 / math.sqrt(math.pi) * fast.exp(-{a} * {a})"),
    "Erfc": ("math.erfc({a})", "-2 / math.sqrt(math.pi) * fast.exp(-{a} * {a})"),
    "Erfcx": ("fast.erfcx({a})", "2 * {a} * {r} - 2 / math.sqrt(math.pi)"),
    "GammaLn": ("math.lgamma({a})", "fast.rough_digamma({a})"),
    "Switch": ("{b} if {a} else {c}",),
    "LT": ("1.0 * ({a} < {b})",),
    "LE": ("1.0 * ({a} <= {b})",),
    "GT": ("1.0 * ({a} > {b})",),
    "GE": ("1.0 * ({a} >= {b})",),
    "EQ": ("1.0 * ({a} == {b})",),
    "NEQ": ("1.0 * ({a} != {b})",),
    "AND": ("{b} if {a} else 0.0",),
    "OR": ("1.0 if {a} else {b}",),
    "Invert": ("1.0 - {a}",),
    "IsNan": ("1.0 * math.isnan({a})",),
    "IsInf": ("1.0 * math.isinf({a})",),
}
#: The numbers that are written into the source, since the compiler can simplify with them.
_LITERALS = {0.0: "0.0", 1.0: "1.0", -1.0: "-1.0", 2.0: "2.0", np.inf: "np.inf", -np.inf: "-np.inf"}
_SIGNATURE = f"void(CPointer(int64){', CPointer(float64)' * 5})"


@dataclass(eq=False)
class Expression:
    """A number for each row: one of the `FORMULAS` of some ``arguments``, or else a leaf.

    A leaf's ``operation`` is ``"predictor"``, ``"data"`` or ``"parameter"``. The ``column`` of the
    last two holds each row's value, or its position in a vector of parameters.
    """

    operation: str = "predictor"
    arguments: Sequence[Expression] = ()
    column: Array = field(default_factory=lambda: np.empty(0))


class RowSource(NamedTuple):
    """The body of a loop over rows, and the columns that it reads."""

    body: str
    data: list[Array]
    parameters: list[Array]


def row_source(density: Expression) -> RowSource:
    """The source that sets a row's ``value`` and ``slope``."""
    lines: list[str] = []
    columns: dict[str, list[Array]] = {"data": [], "parameter": []}

    @functools.cache
    def write(expression: Expression) -> tuple[str, str]:
        """The names of its value and of its derivative, which is empty if that is zero."""
        operation, column = expression.operation, expression.column
        if operation == "predictor":
            return "predictor[i]", "1.0"
        if operation == "data" and column[0] in _LITERALS and (column == column[0]).all():
            return f"({_LITERALS[column[0]]})", ""
        if operation in columns:
            columns[operation].append(column)
            return f"{operation}[{len(columns[operation]) - 1} * n + i]", ""
        values, slopes = zip(*map(write, expression.arguments), strict=True)
        result = f"v{len(lines)}"
        names = dict(zip("abc", values, strict=False), r=result)
        formula, *partials = (text.format(**names) for text in FORMULAS[operation])
        lines.append(f"{result} = {formula}")
        slope = " + ".join(f"({p}) * {s}" for p, s in zip(partials, slopes, strict=False) if s)
        if operation == "Switch" and any(slopes[1:]):
            slope = f"{slopes[1] or 0.0} if {values[0]} else {slopes[2] or 0.0}"
        if not slope:
            return result, ""
        lines.append(f"d{result} = {slope}")
        return result, f"d{result}"

    value, slope = write(density)
    lines += [f"value[i] = {value}", f"s = {slope or 0.0}"]
    lines.append("slope[i] = s if abs(s) < np.inf else 0.0")
    return RowSource("".join(f"        {line}\n" for line in lines), *columns.values())


@functools.cache
def compiled_rows(bodies: tuple[str, ...]) -> Any:
    """A C function with a loop for each body, whose ``address`` is for `call_rows`."""
    source = "def wrapper(edges, predictor, data, parameter, value, slope):\n"
    source += f"    n = edges[{len(bodies)}]\n"
    for number, body in enumerate(bodies):
        source += f"    for i in range(edges[{number}], edges[{number + 1}]):\n{body}"
    scope = {"fast": fastexp, "math": math, "np": np}
    key = Path(fastexp.__file__).read_text(encoding="utf-8")
    return c_function(source, _SIGNATURE, scope, key, error_model="numpy", fastmath={"contract"})


@intrinsic
def call_rows(context: Any, address: Any, pointers: Any) -> Any:
    """In a kernel, call a function from `compiled_rows` with the addresses of its six arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 6)
        function = builder.inttoptr(arguments[0], ir.PointerType(kind))
        builder.call(function, [builder.extract_value(arguments[1], k) for k in range(6)])

    return types.void(address, pointers), generate
