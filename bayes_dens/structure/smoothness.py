"""Rule out, from a density's formula, the spikes and thresholds that probe points could miss.

A bounded variable may reach the log density only through

- products, powers, logarithms and exponentials, which turn into one another;
- sums of logarithms, and sums of powers up to `_MAX_DEGREE`. A mixture or a bump adds up
  exponentials or high powers, and so is refused;
- comparisons that come out the same all over its range.

Whatever is a divisor, or is under a logarithm or a root, must keep its sign over that range, by
interval arithmetic (Moore 1966). Such a density has no narrow feature, so probe points can tell
whether it is in a family.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Max, Min, Prod, Sum
from scipy import sparse

from .._numerics.special import HUGE, TINY, quiet
from .._types import Array
from ..errors import NotConjugateError
from ..ppl.operations import COPYING, WRITING, apply_node
from ..ppl.rewriting import core_op, is_real, scalar_op
from ..ppl.sparse_gaussian import GaussianIntegral
from ..ppl.terms import ModelTerms, Point, Term

#: The highest power that may be added to anything. A choice: the families need 2, powers that
#: cancel are counted twice, and a sum of 8th powers still bends over a tenth of a unit of log x.
_MAX_DEGREE = 8
#: An operation on more than six varying arguments gets no interval, which would take too long.
_MAX_CORNERS = 64
_SELECTIONS = (*COPYING, Join, MakeVector, ps.Cast, ps.Neg, ps.Second, ps.Switch)
_SUMS = (ps.Add, ps.Sub, Sum, CumOp, *WRITING)
_POWERS = {ps.Abs: 1.0, ps.Reciprocal: -1.0, ps.Sqr: 2.0, ps.Sqrt: 0.5}
_THRESHOLD = "a threshold"
_NAMES = {
    ps.GammaLn: "a gamma function, as on a shape parameter",
    ps.Log1mexp: "a tail probability",
    ps.Sigmoid: "a logistic function",
    ps.Softplus: "a logistic function",
}
#: Their own densities require shares of at most 1, which follows from their sum being 1.
_LAWS_OF_SHARES = ("categorical", "multinomial")
INEQUALITIES = (ps.GE, ps.GT, ps.LE, ps.LT)


class Growth(NamedTuple):
    """An array is a power of the variable of at most this ``degree``, or the log of such a power.

    A constant has degree 0 and an exponential has an infinite one. So a power plus a logarithm is
    ``logarithmic`` with an infinite degree.
    """

    degree: float
    logarithmic: bool = False


class Dependence(NamedTuple):
    """How an array depends on the variable, and the interval in which each element then lies."""

    growth: Growth
    low: Array
    high: Array

    def crosses(self, low: Array | float, high: Array | float) -> bool:
        """Whether some element can be on either side of one in that interval."""
        return bool(np.any((self.low < high) & (self.high > low)))


_CONSTANT = Growth(0)


@quiet  # the ends of the range may overflow
def require_smooth(
    terms: ModelTerms, name: str, used: dict[str, Term], ends: Array, examples: Sequence[Point]
) -> None:
    """Raise `NotConjugateError` unless the terms ``used`` keep to the rule, for one variable.

    ``ends`` are its least and greatest values. The two ``examples`` are points that differ only in
    that variable, at random.
    """
    start = Dependence(Growth(1, logarithmic=not terms.variables[name].transform), *ends)
    for key, term in used.items():
        obstacle = _GrowthReader(terms, name, start, term, examples).obstacle()
        if obstacle is None:
            continue
        place = describe(name, key, term)
        if obstacle == _THRESHOLD:
            raise NotConjugateError(
                f"it meets a mixture or a threshold in {place}, which is not conjugate"
            )
        if key == name:
            raise NotConjugateError("its prior is in no conjugate family")
        raise NotConjugateError(f"{place} depends on it through {obstacle}, so it is not conjugate")


def with_plain_survival(term: Term) -> Term:
    """The term with ``log S`` for the ``log(1 - (1 - S))`` of censored data, which underflows."""

    def complement(v: Variable) -> Variable:
        if isinstance(scalar_op(v), ps.Switch | ps.Second):  # the checks of the parameters
            first, *branches = v.owner.inputs
            return v.owner.op(first, *map(complement, branches))
        return v.owner.inputs[0] if isinstance(scalar_op(v), ps.Log1mexp) else pt.log1mexp(v)

    found = [v for v in ancestors([term.log_density]) if isinstance(scalar_op(v), ps.Log1mexp)]
    outer = [v for v in found if not set(found).isdisjoint(ancestors(v.owner.inputs))]
    if not outer:
        return term
    plain = {v: complement(v.owner.inputs[0]) for v in outer}
    return term._replace(log_density=graph_replace(term.log_density, plain, strict=False))


def describe(name: str, key: str, term: Term) -> str:
    """What to call the term ``key`` in a sentence about the variable ``name``."""
    if term.law == "marginal":
        return "the marginal likelihood"
    return "its prior" if key == name else repr(key)


class _GrowthReader:
    """Follows the variable through one term, operation by operation."""

    def __init__(
        self, terms: ModelTerms, name: str, start: Dependence, term: Term, examples: Sequence[Point]
    ) -> None:
        self._term = term
        self._values, self._again = (terms.nodes([term.log_density], at) for at in examples)
        self._found: dict[Variable, Dependence] = {terms.inputs[name]: start}
        self._obstacles: dict[Variable, str] = {}
        #: What depends on the model's other variables.
        self._unsteady = {v for key, v in terms.inputs.items() if key != name}

    def obstacle(self) -> str | None:
        """The first thing on the way to the log density that breaks the rule, in words."""
        result = self._term.log_density
        written = set(toposort(self._term.parameters))
        for node in toposort([result]):
            if self._unsteady.intersection(node.inputs):
                self._unsteady.update(node.outputs)
            trusted = self._term.law in _LAWS_OF_SHARES and node not in written
            for output in node.outputs:
                if not (trusted and isinstance(scalar_op(output), INEQUALITIES)):
                    self._read(output)
        return self._obstacles.get(result)

    def _read(self, output: Variable) -> None:
        inputs = output.owner.inputs
        if isinstance(scalar_op(output), ps.Switch):
            inputs = self._reachable(*inputs)
        if blocked := [v for v in inputs if v in self._obstacles]:
            self._obstacles[output] = self._obstacles[blocked[0]]
        elif any(v in self._found for v in inputs):
            try:
                growth = self._growth(output, inputs)
            except NotConjugateError as error:
                self._obstacles[output] = str(error)
            else:
                if not self._cancels(output, growth):
                    self._found[output] = Dependence(growth, *self._interval(output))

    def _reachable(self, test: Variable, yes: Variable, no: Variable) -> list[Variable]:
        """A switch's inputs, without a branch that the data never take."""
        if test in self._unsteady:
            return [test, yes, no]
        taken = self._values[test]
        return [test, *([yes] if np.any(taken) else []), *([] if np.all(taken) else [no])]

    def _cancels(self, output: Variable, growth: Growth) -> bool:
        """Whether it is constant, as the sum of shares is. Of a low power, two values tell."""
        if growth.logarithmic or growth.degree > _MAX_DEGREE:
            return False
        same = np.allclose(self._values[output], self._again[output], rtol=1e-13, atol=0)
        return same or growth is _CONSTANT

    def _dependence(self, variable: Variable) -> Dependence:
        value = self._values[variable]
        return self._found.get(variable, Dependence(_CONSTANT, value, value))

    def _growth(self, output: Variable, inputs: Sequence[Variable]) -> Growth:
        """The growth of an operation's result; raises with the obstacle, if it has none."""
        op = core_op(output)
        arguments = [self._dependence(v) for v in inputs]
        varying = [a for a in arguments if a.growth.degree]
        first, last = arguments[0], arguments[-1]
        size = np.size(first.low)
        if not is_real(output):
            _sum(varying, 1)  # an exponential could be compared where it underflows
        if isinstance(op, ps.EQ | ps.NEQ | ps.IsInf | ps.IsNan):  # single points have no mass
            return _CONSTANT
        if isinstance(op, (*INEQUALITIES, ps.Sign)):
            ends = (0.0, 0.0) if isinstance(op, ps.Sign) else (last.low, last.high)
            _require(not first.crosses(*ends), _THRESHOLD)
            return _CONSTANT
        _require(is_real(output) and not isinstance(op, Max | Min), _THRESHOLD)
        if isinstance(op, ps.Maximum | ps.Minimum | ps.Clip):
            pairs = itertools.combinations(arguments, 2)
            _require(not any(a.crosses(b.low, b.high) for a, b in pairs), _THRESHOLD)
            return _either(varying)
        if isinstance(op, _SELECTIONS) or getattr(op, "set_instead_of_inc", False):
            return _either(varying)
        if isinstance(op, Prod) or (isinstance(op, CumOp) and op.mode == "mul"):
            return _power(first, size)
        if isinstance(op, _SUMS):
            return _sum(varying, size if isinstance(op, Sum | CumOp) else len(varying))
        if isinstance(op, ps.TrueDiv):
            inverse = _power(last, -1) if last.growth.degree else _CONSTANT
            return _product([first, Dependence(inverse, 1 / last.high, 1 / last.low)])
        if isinstance(op, ps.Mul):
            return _product(arguments)
        if isinstance(op, Dot) or "sparse" in type(op).__module__:
            return _sum([first._replace(growth=_product(arguments))], math.inf)
        if isinstance(op, ps.Pow):
            _require(not last.growth.degree, "an exponent")
            return _power(first, last.low)
        if type(op) in _POWERS:
            _require(not (isinstance(op, ps.Abs) and first.crosses(0, 0)), _THRESHOLD)
            return _power(first, _POWERS[type(op)])
        if "linalg" in type(op).__module__:  # a covariance matrix that the variable scales
            return Growth(sum(_power(a, -1 if a is first else 1).degree for a in varying))
        if isinstance(op, GaussianIntegral):
            _sum(varying, 1)
            return Growth(math.inf, logarithmic=True)
        return _function(op, first)

    def _interval(self, output: Variable) -> tuple[Array, Array]:
        """The least and greatest results, which a monotone operation has at its arguments' ends."""
        node = output.owner
        op = core_op(output)
        arguments = [self._dependence(v) for v in node.inputs]
        value, again = self._values[output], self._again[output]
        anything = np.full(np.shape(value), -np.inf), np.full(np.shape(value), np.inf)
        if "linalg" in type(op).__module__:
            low = np.where((value >= 0) & (again >= 0), 0, -HUGE)
            return low, np.where((value <= 0) & (again <= 0), 0, HUGE)
        if isinstance(op, ps.Pow | ps.Sqr) and arguments[0].crosses(0, 0):
            return anything
        if isinstance(node.op, Elemwise):
            ends = [(a.low, a.high) if a.growth.degree else (a.low,) for a in arguments]
            if math.prod(map(len, ends)) > _MAX_CORNERS:
                return anything
            corners = list(itertools.product(*ends))
        else:
            linear = isinstance(op, _SELECTIONS + _SUMS) and getattr(op, "mode", "") != "mul"
            monotone = linear or not any(a.low.min() < 0 for a in arguments)
            corners = [tuple(a.low for a in arguments), tuple(a.high for a in arguments)]
            if not monotone or isinstance(op, GaussianIntegral):
                return anything
        results = [apply_node(node, list(corner))[output.index] for corner in corners]
        return np.fmin.reduce(results), np.fmax.reduce(results)


def _require(holds: bool, obstacle: str) -> None:
    if not holds:
        raise NotConjugateError(obstacle)


def _either(arguments: Sequence[Dependence]) -> Growth:
    """Of an array whose elements are taken from the arguments."""
    if len({a.growth.logarithmic for a in arguments}) > 1:
        return _sum(arguments, 1)
    return max(a.growth for a in arguments)


def _sum(arguments: Sequence[Dependence], count: float) -> Growth:
    """Of a sum of ``count`` elements of the arguments."""
    powers = [a.growth.degree for a in arguments if not a.growth.logarithmic]
    _require(max(powers, default=0) <= _MAX_DEGREE, "an exponential or a high power")
    if len(powers) == len(arguments):
        return Growth(max(powers))
    degree = math.inf if powers else max(count, 1) * max(a.growth.degree for a in arguments)
    return Growth(degree, logarithmic=True)


def _product(arguments: Sequence[Dependence]) -> Growth:
    varying = [a.growth for a in arguments if a.growth.degree]
    if not any(growth.logarithmic for growth in varying):
        return Growth(sum(growth.degree for growth in varying))
    _require(len(varying) == 1, "a product with its own logarithm")
    factors = [_largest(a.low) for a in arguments if not a.growth.degree]
    return Growth(max(varying[0].degree * math.prod(factors), TINY), logarithmic=True)


def _power(base: Dependence, exponent: Array | float) -> Growth:
    _require(not base.growth.logarithmic, "a power of its logarithm")
    whole = bool(np.all((exponent >= 0) & (exponent == np.round(exponent))))
    _require(whole or not base.crosses(0, 0), "a root or the reciprocal of a difference")
    return Growth(base.growth.degree * _largest(exponent))


def _function(op: object, argument: Dependence) -> Growth:
    """Of a logarithm, an exponential, or one of them with 1 added in between."""
    degree, logarithmic = argument.growth
    name = _NAMES.get(type(op), f"the function {type(op).__name__.lower()}")
    if isinstance(op, ps.Log | ps.Log2 | ps.Log10 | ps.Log1p):
        zero = -1 if isinstance(op, ps.Log1p) else 0
        _require(not (logarithmic or argument.crosses(zero, zero)), "the log of a difference")
        return Growth(_sum([argument], 1).degree if zero else degree, logarithmic=True)
    if isinstance(op, ps.Exp):
        return Growth(degree if logarithmic else _sum([argument], 1).degree * math.inf)
    _require(isinstance(op, ps.Sigmoid | ps.Softplus | ps.Log1mexp), name)
    _require(logarithmic and degree <= _MAX_DEGREE, name)
    return Growth(degree, logarithmic=not isinstance(op, ps.Sigmoid))


def _largest(values: Array | float) -> float:
    """The largest size among them; never zero, which would pass for a constant's degree."""
    sizes = np.abs(sparse.find(values)[2] if sparse.issparse(values) else values)
    return float(np.fmax.reduce(sizes, axis=None, initial=TINY, dtype=float))
