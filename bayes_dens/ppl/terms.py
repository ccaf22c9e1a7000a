"""A PyMC model's log density as a sum of named terms, with its data as constants."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from .._numerics.types import Array
from .evaluation import Bounded, Evaluator, as_tensor, lowered
from .folding import evaluate_nodes, fold, used_by
from .graphs import Variable, building
from .points import Points, count_of
from .target import Target

#: A value of each variable, by name.
type Point = dict[str, Array]

#: Points are evaluated in blocks that make intermediate arrays of about this many values.
_BLOCK = 2**18
_RANGES = {"log": (0.0, np.inf), "logodds": (0.0, 1.0), "simplex": (0.0, 1.0)}
_SUPPORTS = dict.fromkeys(["exponential", "gamma", "halfnormal", "invgamma"], _RANGES["log"])
_SUPPORTS["beta"] = _RANGES["logodds"]


class Term(NamedTuple):
    """The log density of one variable, or a potential.

    ``law`` is PyTensor's name of the distribution, such as ``"normal"``; ``parameters`` are in its
    order. Both are empty for a potential, and for a distribution that PyMC composes of others.
    """

    log_density: TensorVariable
    law: str = ""
    parameters: Sequence[TensorVariable] = ()
    value: TensorVariable | None = None

    @property
    def written(self) -> Sequence[TensorVariable]:
        """The graphs that the user wrote, as opposed to those inside PyMC's densities."""
        return [self.log_density] if self.value is None and not self.law else self.parameters


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of a model, as graphs of ``inputs``, which stand for its free variables.

    ``ranges`` holds the lower and upper bound that each variable's transform states, if any.
    """

    variables: dict[str, Variable]
    inputs: dict[str, TensorVariable]
    start: Point
    terms: dict[str, Term]
    ranges: dict[str, list[TensorVariable]]
    deterministics: dict[str, TensorVariable]

    def using(self, names: Iterable[str]) -> dict[str, Term]:
        """The terms that involve any of the variables: their own first, then their children's."""
        inputs = {name: self.inputs[name] for name in names}
        own = {name: self.terms[name] for name in inputs if name in self.terms}
        return own | {k: t for k, t in self.terms.items() if used_by([t.log_density], inputs)}

    def names_in(self, graphs: Iterable[TensorVariable]) -> list[str]:
        """The variables on which the graphs depend."""
        return used_by(graphs, self.inputs)

    def fold(
        self, graphs: Sequence[TensorVariable], fixed: Mapping[str, Array]
    ) -> list[TensorVariable]:
        """The graphs with some variables at ``fixed`` values."""
        varying = {self.inputs[k]: v for k, v in self.start.items() if k not in fixed}
        return fold(graphs, varying, {self.inputs[k]: v for k, v in fixed.items()})

    def values(self, graphs: Sequence[TensorVariable], point: Point) -> list[Array]:
        """The graphs at one point; variables that it leaves out are at their start."""
        known = {self.inputs[name]: value for name, value in (self.start | point).items()}
        found = evaluate_nodes(graphs, known)
        return [np.asarray(found[graph]) for graph in graphs]

    def replacing(self, old: Iterable[str], new: dict[str, Term]) -> Self:
        """The model with the ``new`` terms in place of the ``old`` ones."""
        rest = {name: term for name, term in self.terms.items() if name not in old}
        return dataclasses.replace(self, terms=rest | new)


def total(terms: Mapping[str, Term]) -> TensorVariable:
    """The sum of the terms' log densities."""
    return pt.add(pt.constant(0.0, dtype=float), *(term.log_density for term in terms.values()))


class Function:
    """Graphs as a function of named inputs, at many points and in blocks of bounded memory."""

    @building()
    def __init__(
        self, inputs: Mapping[str, TensorVariable], outputs: Sequence[TensorVariable]
    ) -> None:
        self.names = used_by(outputs, inputs)
        self._evaluator = Evaluator([inputs[name] for name in self.names], outputs)

    def __call__(self, points: Points) -> list[Array]:
        return [output.value for output in self.run(points, bound=False)]

    def run(self, points: Points, bound: bool = True) -> list[Bounded]:
        """The outputs, with bounds on their rounding errors if ``bound``."""
        count = count_of(points)
        sizes = [points[name][0].size for name in self.names]
        step = max(_BLOCK // max([self._evaluator.largest_input({}), *sizes, 1]), 1)
        blocks = [
            self._evaluator.run([points[k][start : start + step] for k in self.names], {}, bound)
            for start in range(0, count if self.names else 1, step)
        ]

        def whole(parts: Sequence[Array]) -> Array:
            joined = np.concatenate(parts)
            return joined if self.names else np.repeat(joined, count, axis=0)

        return [
            Bounded(
                whole([part.value for part in parts]),
                whole([part.error for part in parts]) if bound else np.zeros(count),
            )
            for parts in zip(*blocks, strict=True)
        ]


@building()
def read_terms(target: Target, deterministics: bool = False) -> Terms:
    """The terms of a target's model, with the values that its data have now."""
    graphs = target.graphs
    model = graphs.model
    stated = {rv.name: [rv, *_parameters(rv)] for rv in model.basic_RVs}
    ranges = {rv.name: _range(rv, model.rvs_to_transforms[rv]) for rv in model.free_RVs}
    derived = {v.name: [v] for v in model.deterministics if deterministics}
    groups = [*stated.values(), *ranges.values(), *derived.values()]
    wanted = [*graphs.on_values([v for group in groups for v in group]), *graphs.terms.values()]
    inputs, plain = lowered(list(graphs.values.values()), [as_tensor(v) for v in wanted])

    initial = target.initial()
    start = {rv.name: np.array(initial[rv.name][0], dtype=rv.dtype) for rv in model.free_RVs}
    shared = (v for v in ancestors(plain) if isinstance(v, SharedVariable))
    data = {v: target.data[v.name] for v in shared if v.name in target.data}
    folded = iter(fold(plain, dict(zip(inputs, start.values(), strict=True)), data))
    for group in groups:
        group[:] = [next(folded) for _ in group]

    terms = {name: Term(density) for name, density in zip(graphs.terms, folded, strict=True)}
    for rv in model.basic_RVs:
        value, *parameters = stated[rv.name]
        law = rv.owner.op.name if _is_plain(rv) else ""
        terms[rv.name] = Term(terms[rv.name].log_density, law, parameters, value)
    named = dict(zip(start, inputs, strict=True))
    return Terms(
        target.variables, named, start, terms, ranges, {k: v for k, [v] in derived.items()}
    )


def _is_plain(rv: TensorVariable) -> bool:
    """Whether it is one of PyMC's own distributions, with inputs ``rng, size, *parameters``."""
    op = rv.owner.op
    return isinstance(op, RandomVariable | ZeroSumNormalRV) and "Custom" not in type(op).__name__


def _parameters(rv: TensorVariable) -> list[TensorVariable]:
    return rv.owner.inputs[2:] if _is_plain(rv) else []


def _range(rv: TensorVariable, transform: object) -> list[TensorVariable]:
    name = getattr(transform, "name", "")
    if name == "interval" and hasattr(transform, "args_fn"):
        lower, upper = transform.args_fn(*rv.owner.inputs)
        # The transform of ``pm.Truncated`` knows nothing of its base distribution's own bounds.
        base = getattr(getattr(rv.owner.op, "base_rv_op", None), "name", "")
        least, most = _SUPPORTS.get(base, (-np.inf, np.inf))
        ends = [
            least if lower is None else pt.maximum(lower, least),
            most if upper is None else pt.minimum(upper, most),
        ]
    else:
        ends = list(_RANGES.get(name, ()))
    return [as_tensor(np.float64(end) if isinstance(end, float) else end) for end in ends]
