"""A full conditional as a textbook writes it.

The usual conjugate updates propose a Python expression for each parameter. It is shown only if
evaluating it gives the parameters of the conditional that the model's density has confirmed.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.compile.ops import ViewOp
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, unflatten_index_variables
from pytensor.tensor.utils import import_func_from_string

from .._numerics.special import quiet
from .._types import Array
from ..distributions.base import Distribution
from ..distributions.derived.truncated import Truncated
from ..distributions.multivariate.mvnormal import MvNormal
from ..ppl.evaluation import evaluate_nodes
from ..ppl.rewriting import core_op, scalar_op
from ..ppl.terms import ModelTerms, Point
from ..results import typeset
from .bounded import BETA, DIRICHLET, NORMAL, ON_INTERVALS, PRIORS, Kernel

#: A formula's value and the conditional's parameter may differ by this share. PyTensor keeps some
#: of a model's constants in single precision, and numbers are printed with only four digits.
_TOLERANCE = 1e-6
_POWERS = {ps.Reciprocal: -1.0, ps.Sqrt: 0.5, ps.Sqr: 2.0}
_UNSEEN = (Alloc, SpecifyShape, ViewOp, ps.Cast, ps.Identity)


@dataclass(frozen=True)
class Monomial:
    """A number times powers of factors. The factors, and its ``str``, are Python expressions."""

    number: float = 1.0
    powers: dict[str, float] = field(default_factory=dict)

    def __mul__(self, other: "Monomial | float") -> "Monomial":
        other = other if isinstance(other, Monomial) else Monomial(other)
        factors = self.powers | other.powers
        powers = {f: self.powers.get(f, 0) + other.powers.get(f, 0) for f in factors}
        return Monomial(self.number * other.number, {f: p for f, p in powers.items() if p})

    def __pow__(self, power: float) -> "Monomial":
        powers = {factor: own * power for factor, own in self.powers.items()}
        return Monomial(math.pow(self.number, power), powers)

    def __rtruediv__(self, number: float) -> "Monomial":
        return self**-1 * number

    def __sub__(self, other: "Monomial") -> "Monomial":
        return _bracketed([self, other * -1])

    def __str__(self) -> str:
        def shown(factor: str, power: float) -> str:
            return factor if power == 1 else f"{factor}**{power:.17g}"

        above = [shown(factor, power) for factor, power in self.powers.items() if power > 0]
        below = [shown(factor, -power) for factor, power in self.powers.items() if power < 0]
        size = abs(self.number)
        if self.powers and 0 < size < 1 and np.isclose(1 / size, np.round(1 / size), rtol=1e-9):
            below.insert(0, f"{1 / size:.17g}")
        elif size != 1:
            above.insert(0, f"{size:.17g}")
        under = f"/({' * '.join(below)})" if len(below) > 1 else "".join(f"/{b}" for b in below)
        return ("-" if self.number < 0 else "") + (" * ".join(above) or "1") + under


def _factor(expression: str) -> Monomial:
    return Monomial(1.0, {expression: 1})


def _sum(terms: Sequence[Monomial]) -> str:
    """The terms added up, without the zeros."""
    return " + ".join(str(term) for term in terms if term.number).replace("+ -", "- ") or "0"


def _bracketed(terms: Sequence[Monomial], function: str = "") -> Monomial:
    """A sum, or a function of it, as one factor."""
    terms = [term for term in terms if term.number] or [_ZERO]
    return terms[0] if len(terms) == 1 and not function else _factor(f"{function}({_sum(terms)})")


def _enclosed(monomial: Monomial) -> str:
    """Its expression, in brackets unless it is a single factor."""
    alone = monomial.number == 1 and list(monomial.powers.values()) == [1]
    return str(monomial) if alone else f"({monomial})"


_ONE = Monomial()
_ZERO = Monomial(0.0)
type _Increments = tuple[Monomial, Monomial]
#: What a prior or a child adds to the two parameters, and the functions that this calls.
type _Row = tuple[list[Monomial], dict[str, Any]]
#: The function that makes each kind of data normal.
_SCALES = {"normal": "", "lognormal": "log"}


def _squares(y: Monomial, mu: Monomial, sigma: Monomial) -> _Increments:
    return Monomial(0.5), (y - mu) ** 2 * sigma**-2 * 0.5


#: What one observation adds to the shape and, times the unknown, to the rate of a gamma family.
_RATES: dict[str, Callable[..., _Increments]] = {
    "poisson": lambda y, mu: (y, mu),
    "exponential": lambda y, scale: (_ONE, y * scale**-1),
    "gamma": lambda y, alpha, scale: (alpha, y * scale**-1),
    "invgamma": lambda y, alpha, beta: (alpha, beta * y**-1),
    "normal": _squares,
    "halfnormal": _squares,
    "lognormal": lambda y, mu, sigma: _squares(_bracketed([y], "log"), mu, sigma),
    "laplace": lambda y, mu, b: (_ONE, _bracketed([y, mu * -1], "abs") * b**-1),
    "pareto": lambda y, alpha, m: (_ONE, alpha * _bracketed([y * m**-1], "log")),
}
#: What one observation adds to the successes and failures; the unknown is the last parameter.
_COUNTS: dict[str, Callable[..., _Increments]] = {
    "bernoulli": lambda y: (y, _ONE - y),
    "binomial": lambda y, n: (y, n - y),
    "geometric": lambda y: (_ONE, y - _ONE),
    "negative_binomial": lambda y, n: (n, y),
    "categorical": lambda y: (_bracketed([y], "onehot"), _ZERO),
    "multinomial": lambda y, n: (y, _ZERO),
}


class GraphReader:
    """Turns a model's graphs into Python expressions, with products simplified.

    Variables and arrays become symbols, ``v0``, ``v1``, ..., so that a user's names are never run.
    A graph that has no short form raises `ValueError`.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self._named = {*model.basic_RVs, *model.data_vars}
        self._symbols: dict[tuple[str, object], str] = {}
        #: The name that is shown for each symbol, and the value of each function and constant.
        self.names: dict[str, str] = {}
        self.values: dict[str, Any] = {"log": np.log, "abs": np.abs}
        #: The arrays that have no name in the model, and are called ``c1``, ``c2``, ...
        self.constants: dict[str, Array] = {}

    def symbol(self, name: str, value: Array | None = None) -> str:
        """The symbol of a variable, or of an array with that ``value``."""
        key = (name, None if value is None else np.shape(value))
        symbol = self._symbols.setdefault(key, f"v{len(self._symbols)}")
        self.names[symbol] = name
        self.values[symbol] = value
        return symbol

    def terms(self, graph: TensorVariable, role: str = "") -> list[Monomial]:
        """The graph as a sum. ``role`` is its name if it is one constant array."""
        if graph in self._named:
            return [_factor(self.symbol(graph.name, None if graph.owner else graph.get_value()))]
        if not self._named.intersection(ancestors([graph], blockers=self._named)):
            return [self._constant(evaluate_nodes([graph], {})[graph], role)]
        op = scalar_op(graph)
        inputs = graph.owner.inputs
        if isinstance(op, _UNSEEN) or (isinstance(op, DimShuffle) and op.is_left_expand_dims):
            return self.terms(inputs[0])
        if isinstance(op, ps.Add):
            return [term for v in inputs for term in self.terms(v)]
        if isinstance(op, ps.Sub):
            return self.terms(inputs[0]) + [term * -1 for term in self.terms(inputs[1])]
        return [self._product(graph, op, inputs)]

    def factor(self, graph: TensorVariable) -> Monomial:
        """The graph as one product."""
        return _bracketed(self.terms(graph))

    def _product(self, graph: TensorVariable, op: Any, inputs: list[TensorVariable]) -> Monomial:
        if isinstance(op, DimShuffle) and list(op.shuffle) == sorted(op.shuffle):
            axes = ", ".join("None" if axis == "x" else ":" for axis in op.new_order)
            whole = self.factor(inputs[0])
            if op.drop:  # PyTensor multiplies by a vector as by a column, and drops that axis again
                return whole
            return Monomial(whole.number, {f"{f}[{axes}]": p for f, p in whole.powers.items()})
        if isinstance(op, AdvancedSubtensor | Subtensor):
            indices = unflatten_index_variables(inputs[1:], op.idx_list)
            axes = ", ".join(":" if isinstance(i, slice) else str(self.factor(i)) for i in indices)
            return _factor(f"{_enclosed(self.factor(inputs[0]))}[{axes}]")
        if isinstance(op, ps.Mul) and isinstance(scalar_op(inputs[-1]), ps.Sign):
            [precision] = inputs[-1].owner.inputs  # PyMC's sigma is abs(tau)**-0.5 * sign(tau)
            return self.factor(precision) ** -0.5
        first, *rest = map(self.factor, inputs)
        if isinstance(op, ps.Mul):
            return math.prod(rest, start=first)
        if isinstance(op, ps.TrueDiv):
            return first * rest[0] ** -1
        if isinstance(op, ps.Pow) and not rest[0].powers:
            return first ** rest[0].number
        if type(op) in _POWERS:
            return first ** _POWERS[type(op)]
        if isinstance(op, ps.Neg):
            return first * -1
        if isinstance(core_op(graph), Dot):
            vector = _enclosed(rest[0]).removesuffix("[:, None]")
            return _factor(f"({_enclosed(first)} @ {vector})")
        if getattr(op, "nfunc_spec", None) and not rest:
            function = type(op).__name__.lower()
            self.values[function] = import_func_from_string(op.nfunc_spec[0])
            return _bracketed([first], function)
        raise ValueError(f"{graph} has no short form")

    def _constant(self, values: Array, role: str) -> Monomial:
        if values.size and np.all(values == values.flat[0]):
            return Monomial(float(values.flat[0]))
        known = (name for name, v in self.constants.items() if np.array_equal(v, values.squeeze()))
        name = role or next(known, f"c{len(self.constants) + 1}")
        if not role:
            self.constants[name] = values.squeeze()
        return _factor(self.symbol(name, values))


def formula(
    reader: GraphReader, terms: ModelTerms, name: str, cases: Sequence[tuple[Point, Distribution]]
) -> str:
    """A variable's conditional in the model's names; failing that, the terms that make it.

    ``cases`` holds the verified conditional at some values of the other variables.
    """
    family = type(cases[0][1]).__name__
    try:
        [text] = {_Update(reader, terms, name, point).verified(found) for point, found in cases}
    except (ArithmeticError, LookupError, TypeError, ValueError):  # no usual update is right
        factors = []
        for key, term in terms.using([name]).items():
            given = ", ".join(k for k in terms.names_in([term.log_density]) if k != key)
            density = f"p({key} | {given})" if given else f"p({key})"
            factors.append(f"exp({key})" if term.value is None else density)
        return f"{family} ∝ {' '.join(factors)}"
    return f"{family}({text})"


class _Update:
    """A variable's two parameters as sums over its prior and its children, evaluated at a point."""

    def __init__(self, reader: GraphReader, terms: ModelTerms, name: str, point: Point) -> None:
        self._reader = reader
        self._terms = terms
        self._name = name
        self._point = point
        self._symbol = reader.symbol(name)
        self._shape = terms.variables[name].shape
        self._laws = {key: term.law for key, term in terms.using([name]).items()}
        self._prior_law = self._laws.pop(name)

    @quiet  # a wrong proposal may evaluate to anything
    def verified(self, found: Distribution) -> str:
        """The parameters as text, if their values are those of ``found``."""
        family = found.family if isinstance(found, Truncated) else type(found)
        if isinstance(found, MvNormal):
            # The precision is evaluated times one vector, which it must take back to `weights`.
            sd = found.std()
            weights = np.random.default_rng(0).uniform(1, 2, self._shape) / sd
            texts, (shift, product) = self._added(self._normal(found.cov @ weights))
            ratios = [1 + (found.cov @ shift - found.mu) / (sd + abs(found.mu)), product / weights]
            text = "P⁻¹ ({}), precision P = {}".format(*texts)
        elif family is NORMAL.family:
            mu, sigma = found.arrays["mu"], found.arrays["sigma"]
            texts, (shift, precision) = self._added(self._normal(None))
            ratios = [1 + (shift / precision - mu) / (sigma + abs(mu)), precision * sigma**2]
            text = "({})/P, precision P = {}".format(*texts)
        else:
            kernel = {k.family: k for k in (*ON_INTERVALS, DIRICHLET)}[family]
            texts, values = self._added(self._bounded(kernel))
            keys = ["a"] if kernel is DIRICHLET else ["alpha", "beta"]
            pairs = zip(values, map(found.arrays.get, keys), strict=False)
            ratios = [np.where(ours == theirs, 1, ours / theirs) for ours, theirs in pairs]
            text = ", ".join(texts[: len(keys)])
        if not all(np.all(abs(ratio - 1) < _TOLERANCE) for ratio in ratios):
            raise ValueError("the formula does not give the conditional's parameters")
        return text

    def _added(self, rows: Iterable[_Row]) -> tuple[list[str], list[Array]]:
        """Each parameter as text, and its value."""
        sums: tuple[list[Monomial], ...] = ([], [])
        values = [np.zeros(self._shape), np.zeros(self._shape)]
        for increments, functions in rows:
            for i, increment in enumerate(increments):
                sums[i].append(increment)
                values[i] = values[i] + self._evaluate(str(increment), functions)
        return [typeset.plain(_sum(s), self._reader.names, compact=True) for s in sums], values

    def _evaluate(self, expression: str, given: dict[str, Any] | None = None) -> Array:
        scope = dict(self._reader.values)
        for symbol in re.findall(r"\bv\d+", expression):
            if scope[symbol] is None:
                graph = self._terms.terms[self._reader.names[symbol]].value
                [scope[symbol]] = self._terms.values([graph], self._point)
            scope[symbol] = scope[symbol] * np.int64(1)  # narrow integers would overflow
        return eval(expression, {"__builtins__": {}}, scope | (given or {}))

    def _parameters(self, key: str, roles: Iterable[str]) -> list[list[Monomial]]:
        """The parameters of a variable's distribution, each as a sum."""
        graphs = zip(self._reader.model[key].owner.inputs[2:], roles, strict=False)
        return [self._reader.terms(graph, f"{key}.{role}") for graph, role in graphs]

    def _bounded(self, kernel: Kernel) -> Iterator[_Row]:
        if self._prior_law in ("uniform", "half_flat"):
            yield list(map(Monomial, kernel.flat)), {}
        else:
            _, prior = PRIORS[self._prior_law]
            parameters = self._parameters(self._name, signature(prior).parameters)
            yield [_ONE * value for value in prior(*map(_bracketed, parameters))], {}
        for child, law in self._laws.items():
            update = (_COUNTS if kernel in (BETA, DIRICHLET) else _RATES)[law]
            _, *roles = signature(update).parameters
            *others, last = map(_bracketed, self._parameters(child, [*roles, "p"]))
            y = _factor(self._reader.symbol(child))
            if law in _COUNTS:
                _, own = self._without(last, 1)
                alpha, beta = update(y, *others)
            else:
                alpha, rate = update(y, *others, last)
                beta, own = self._without(rate, kernel.power)
            yield self._summed([alpha, beta], child, own)

    def _normal(self, vector: Array | None) -> Iterator[_Row]:
        """Precision times mean, and precision; for a matrix, its value is times ``vector``."""
        if self._prior_law not in ("flat", "half_flat", "uniform"):
            mu, sigma = map(_bracketed, self._parameters(self._name, ["mu", "sigma"]))
            precision = _bracketed([sigma**-2], "" if vector is None else "diag")
            yield [mu * sigma**-2, precision], {"diag": lambda values: values * vector}
        for child, law in self._laws.items():
            mean, sigmas = self._parameters(child, ["mu", "sigma"])
            [term] = [term for term in mean if self._involves(str(term))]
            slope, own = self._without(term, 1)
            y = _bracketed([_factor(self._reader.symbol(child))], _SCALES[law])
            residual = _bracketed([y, *(other * -1 for other in mean if other is not term)])
            weight = _bracketed(sigmas) ** -2
            row = column = _ONE
            if vector is not None:
                design, _ = own[1:].rsplit(" @ ", 1)
                name = typeset.plain(design, self._reader.names, compact=True)
                matrix = self._evaluate(design)
                column = _factor(self._reader.symbol(name + "ᵀ", matrix.T))
                row = _factor(self._reader.symbol(name, matrix @ vector))
            increments = [column * slope * residual * weight, column * row * slope**2 * weight]
            increments, functions = self._summed(increments, child, own)
            yield increments, functions if vector is None else {"Σ": lambda v: v.sum(axis=-1)}

    def _involves(self, expression: str) -> bool:
        return bool(re.search(rf"\b{self._symbol}\b", expression))

    def _without(self, monomial: Monomial, power: int) -> tuple[Monomial, str]:
        """The monomial divided by that power of the variable, and the factor that this was."""
        [own] = filter(self._involves, monomial.powers)
        return monomial * _factor(own) ** -power, own

    def _summed(self, increments: list[Monomial], child: str, own: str) -> _Row:
        """Sums over the entries of ``child`` that involve each entry of the variable."""
        symbol = self._reader.symbol(child)
        y = self._evaluate(symbol)
        categorical = self._laws[child] == "categorical"
        if np.shape(y) == self._shape and own == self._symbol and not categorical:
            return increments, {}

        def total(values: Array) -> Array:
            positions = np.arange(math.prod(self._shape)).reshape(self._shape)
            entries = self._evaluate(own, {self._symbol: positions})
            cells = y[..., None] if categorical else y
            entries, values, _ = np.broadcast_arrays(entries, values, cells)
            return np.bincount(entries.ravel(), values.ravel(), positions.size).reshape(self._shape)

        functions = {"Σ": total, "n": lambda _: total(np.ones(()))}
        functions["onehot"] = lambda codes: np.equal.outer(codes, range(self._shape[-1]))
        sums = []
        for increment in increments:
            powers = increment.powers.items()
            arrays = {f: p for f, p in powers if np.ndim(self._evaluate(f, functions))}
            inside = Monomial(1.0, arrays)
            text = _enclosed(inside)
            text = text if text[0] + text[-1] == "()" else f"({text})"
            sums.append(_factor(f"Σ{text}" if arrays else f"n({symbol})") * increment * inside**-1)
        return sums, functions
