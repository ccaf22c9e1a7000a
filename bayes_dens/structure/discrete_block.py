"""Discrete variables, summed out."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from .._numerics.posterior import MAX_ERROR
from .._numerics.special import quiet
from .._numerics.threads import in_blocks
from .._types import Array
from ..errors import NotConjugateError
from ..ppl.evaluation import batched_graph
from ..ppl.graphs import building
from ..ppl.identity import FLOOR
from ..ppl.points import Points, count_of, pick
from ..ppl.rewriting import lowered
from ..ppl.sparse_gaussian import GaussianIntegral
from ..ppl.terms import Function, ModelTerms, fold, total
from .separation import Owners, separate

#: The most states that are enumerated: those of 14 indicators, or of two switchpoints in 128 years.
MAX_STATES = 2**14
#: The most states times rows in a sum that is made once, and in one that depends on other variables
#: and so is made at each of their values. Choices: either then takes some seconds in all.
MAX_CELLS = 2**22
_MAX_REPEATED_CELLS = 2**17
#: So few states cost no more than a sampler's own passes over the rows, however many those are.
_FEW_STATES = 32
#: Points are drawn in blocks of about this many probabilities (2 MB).
_BLOCK = 2**18
#: The rough time for one row at one state, in the ns of `System.cost`.
_CELL_COST = 5
#: The least and greatest value of each finite distribution, from its parameters.
_BOUNDS: dict[str, Callable[..., tuple]] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "discrete_uniform": lambda lower, upper: (lower, upper),
    "binomial": lambda n, p: (0, n),
    "beta_binomial": lambda n, alpha, beta: (0, n),
    "hypergeometric": lambda good, bad, n: (0, n),
}


def finite_supports(terms: ModelTerms) -> dict[str, range]:
    """For each variable that is known to be finite, a range that holds all of its values."""
    supports: dict[str, range] = {}
    for name in terms.variables:
        if name in terms.terms and (term := terms.terms[name]).law in _BOUNDS:
            ends = terms.fold([pt.as_tensor(v) for v in _BOUNDS[term.law](*term.parameters)], {})
            parents = terms.names_in(ends)
            if states := joint_states(terms, parents, supports):
                lower, upper = Function(terms.inputs, ends)(states)
                supports[name] = range(int(lower.min()), int(upper.max()) + 1)
    return supports


def joint_states(terms: ModelTerms, names: Sequence[str], supports: Mapping[str, range]) -> Points:
    """Every combination of the variables' values; empty if there are more than `MAX_STATES`."""
    if not supports.keys() >= set(names):
        return {}
    scalars = [supports[name] for name in names for _ in range(terms.size([name]))]
    if sum(math.log2(max(len(values), 2)) for values in scalars) > math.log2(MAX_STATES):
        return {}
    rows = np.array(list(itertools.product(*scalars)))
    states = {"<state>": np.arange(len(rows))}
    for name in names:
        own, rows = np.split(rows, [terms.size([name])], axis=1)
        start = terms.start[name]
        states[name] = own.reshape(len(own), *start.shape).astype(start.dtype)
    return states


def tabulated(
    terms: ModelTerms, graphs: Sequence[TensorVariable], states: Points
) -> list[TensorVariable]:
    """The graphs, with a table in place of each that depends on the `joint_states` alone."""
    wanted = [v for v in graphs if set() < set(terms.names_in([v])) <= states.keys()]
    if not wanted:
        return list(graphs)
    row = pt.constant(0, dtype="int64")
    for name, values in states.items():
        for scalar in np.ndindex(values.shape[1:]):
            row = row * (np.ptp(values) + 1) + terms.inputs[name][scalar] - values.min()
    row %= count_of(states)  # a sampler may try other values, which their prior rules out
    tables = dict(zip(wanted, Function(terms.inputs, wanted)(states), strict=True))
    return [pt.constant(tables[v])[row[None]][0] if v in tables else v for v in graphs]


@quiet  # infinite densities are masked
def require_confirmed(identity: Function, points: Points, log_conditional: Array) -> None:
    """Require ``joint = marginal + conditional`` at draws; the ``identity`` gives the first two."""
    joint, marginal = identity(points)
    usable = np.isfinite(joint) | np.isfinite(marginal)
    agree = np.isclose(joint, marginal + log_conditional, rtol=FLOOR, atol=MAX_ERROR)
    if not (usable.any() and agree[usable].all()):
        raise NotConjugateError("the model's own density does not confirm it at every state")


class DiscreteBlock:
    """Finite variables, summed over their joint states or label by label; a `ConjugateBlock`.

    With ``by_element``, it is one array whose elements must be independent given the rest. Its
    states are then the arrays with one value throughout, and each element picks its own.
    """

    rule = "Categorical"

    @building()
    def __init__(
        self, terms: ModelTerms, names: list[str], supports: Mapping[str, range], by_element: bool
    ) -> None:
        self.names = names
        used = terms.using(names)
        self.used = list(used)
        density = total(used)
        count = terms.size(names) if by_element else 1
        states = joint_states(terms, names, supports) if not by_element else {}
        length = len(supports[names[0]]) if by_element else count_of(states) if states else math.inf
        is_fixed = set(terms.names_in([density])) <= set(names)
        work = length * _work(terms, density)
        if length > _FEW_STATES and work > (MAX_CELLS if is_fixed else _MAX_REPEATED_CELLS):
            raise NotConjugateError("it has too many joint states to be summed out")
        #: About how many values the sum handles at each value of the other variables.
        self.work = int(length * count if is_fixed else work)
        summands = [(density, np.zeros(()))]
        if by_element:
            start = terms.start[names[0]]
            states = {names[0]: np.add.outer(supports[names[0]], 0 * start).astype(start.dtype)}
            summands = separate(terms, names[0])
        self._states = {name: states[name] for name in names}
        shared = [v.sum() for v, owners in summands if np.isnan(owners).all()]
        own = [_by_owner(v, owners, count) for v, owners in summands if np.any(owners >= 0)]
        weights = self._at_states(terms, pt.add(*own), is_fixed)
        weights = pt.switch(pt.isnan(weights), -np.inf, weights)
        _, marginal = lowered([], [pt.add(pt.logsumexp(weights, axis=0).sum(), *shared)])
        [self.log_marginal] = terms.fold(marginal, {})
        self._log_weights = Function(terms.inputs, [weights])
        self._identity = Function(terms.inputs, [density, self.log_marginal])

    def _at_states(self, terms: ModelTerms, graph: TensorVariable, fixed: bool) -> TensorVariable:
        """The graph with a first axis of states, as a graph of the other variables."""
        if fixed:
            return pt.constant(Function(terms.inputs, [graph])(self._states)[0])
        batched = batched_graph([terms.inputs[name] for name in self.names], [graph])
        if batched is None:
            raise NotConjugateError("the shape of an array depends on it")
        stacks, outputs = batched
        others = {terms.inputs[k]: v for k, v in terms.start.items() if k not in self.names}
        _, outputs = lowered([], outputs)
        return fold(outputs, others, dict(zip(stacks, self._states.values(), strict=True)))[0]

    def check(self, points: Points) -> None:
        """Raise `NotConjugateError` unless the density identity holds at some of these points."""
        points = pick(points, slice(5))
        drawn, log_conditional = self.propose(points, np.random.default_rng(0))
        require_confirmed(self._identity, points | drawn, log_conditional)

    def propose(self, points: Points, rng: np.random.Generator) -> tuple[Points, Array]:
        """A draw of the variables at each point, and the log of its conditional probability."""
        count = count_of(points)
        draws = {k: np.empty((count, *v.shape[1:]), v.dtype) for k, v in self._states.items()}
        seed = int(rng.integers(2**63))

        @quiet  # at a point without density, no state has any weight
        def fill(rows: slice) -> Array:
            some = pick(points, rows)
            [log_weights] = self._log_weights(some if self._log_weights.names else pick(some, [0]))
            log_weights = log_weights - log_weights.max(axis=1, keepdims=True)
            cumulative = np.exp(log_weights).cumsum(axis=1)
            sums = cumulative[:, -1:]
            stream = np.random.default_rng([seed, rows.start])
            chosen = (cumulative <= sums * stream.random((count_of(some), *sums.shape[1:]))).sum(1)
            for name, states in self._states.items():
                values = np.take_along_axis(states.reshape(len(states), -1), chosen, axis=0)
                draws[name][rows] = values.reshape(len(values), *states.shape[1:])
            picked = np.take_along_axis(log_weights, chosen[:, None], axis=1)
            return (picked - np.log(sums)).sum(axis=(1, 2))

        step = max(_BLOCK // self.work, 1)
        return draws, in_blocks(fill, count, step, _CELL_COST * self.work)


class ChildlessBlock:
    """A discrete variable on which nothing depends, such as missing counts; a `ConjugateBlock`.

    Its probabilities add up to 1, and its conditional is its prior, which PyMC's ``op`` draws.
    """

    @building()
    def __init__(self, terms: ModelTerms, name: str, op: RandomVariable) -> None:
        self.names = self.used = [name]
        self.rule = type(op).__name__.removesuffix("RV")
        self.log_marginal = pt.constant(0.0, dtype=float)
        self._op = op
        self._start = terms.start[name]
        self._parameters = Function(terms.inputs, terms.terms[name].parameters)
        self._density = Function(terms.inputs, [terms.terms[name].log_density])

    def check(self, points: Points) -> None:
        """There is no closed form to check."""

    def propose(self, points: Points, rng: np.random.Generator) -> tuple[Points, Array]:
        """A draw of the variable at each point, and the log of its probability there."""
        size = (count_of(points), *self._start.shape)
        values = self._op.rng_fn(rng, *self._parameters(points), size)
        drawn = {self.names[0]: np.asarray(values, self._start.dtype)}
        return drawn, self._density(points | drawn)[0]


def _work(terms: ModelTerms, density: TensorVariable) -> int:
    """The size of the largest array on the way to a density, or of a Gaussian integral in it."""
    values = terms.nodes([density])
    nodes = [v for v in values if v.owner]
    integrals = [v.owner.op for v in nodes if isinstance(v.owner.op, GaussianIntegral)]
    costs = [int(op.system.cost() / _CELL_COST) for op in integrals]
    return max(*(np.size(values[v]) for v in nodes), *costs)


def _by_owner(summand: TensorVariable, owners: Owners, count: int) -> TensorVariable:
    """The sum of each label's elements. Those of no label may go with any."""
    places = np.nan_to_num(owners).astype(int).ravel()
    if owners.shape == (count,) and np.array_equal(places, np.arange(count)):
        return summand
    if np.array_equal(places, np.arange(count).repeat(len(places) // count)):
        return summand.reshape((count, len(places) // count)).sum(axis=1)
    return pt.zeros(count)[places].inc(summand.reshape(places.shape))
