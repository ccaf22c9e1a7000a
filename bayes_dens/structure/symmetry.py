"""Find the ways in which a mixture's components can be exchanged.

The graph only suggests where components might lie. The model's own density, at points of the
posterior, decides whether permuting them changes anything.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations, islice
from typing import Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import MixtureRV
from pytensor.graph import Variable, ancestors
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.special import LogAddExp, LogSumExp

from .._numerics.special import quiet
from .._types import Array
from ..ppl.points import Points, count_of, join, pick
from ..ppl.rewriting import scalar_op
from ..ppl.terms import Function, ModelTerms, total
from .plan import CollapsePlan

_LABEL_LAWS = ("bernoulli", "categorical")
#: The most sets of slots that are tried for one number of components: all, of up to ten slots.
_MAX_CANDIDATES = 1024
#: The points at which a symmetry is verified, each with a permutation of its own.
VERIFIED = 200


class Slot(NamedTuple):
    """Where a model keeps something for each component.

    That is along an ``axis`` of a variable, in several ``variables``, in a weight and its
    ``complement``, or in the values of ``labels``.
    """

    kind: Literal["axis", "variables", "complement", "labels"]
    names: tuple[str, ...]
    axis: int = 0

    def by_component(self, points: Points) -> Array:
        """Its values by point and component. Labels have none."""
        values = [points[name] for name in self.names]
        if self.kind == "axis":
            return np.moveaxis(values[0], 1 + self.axis, 1)
        return np.stack([1 - values[0], *values] if self.kind == "complement" else values, axis=1)

    def taken(self, points: Points, order: Array) -> Points:
        """Its variables, with component ``order[i, k]`` of point ``i`` in place ``k``."""
        name, rows = self.names[0], np.arange(len(order))[:, None]
        if self.kind == "labels":
            places = order.argsort(axis=1).astype(points[name].dtype)
            labels = points[name]
            return {name: places[rows, labels.reshape(len(rows), -1)].reshape(labels.shape)}
        values = self.by_component(points)[rows, order]
        if self.kind == "axis":
            return {name: np.moveaxis(values, 1, 1 + self.axis)}
        if self.kind == "complement":
            return {name: values[:, 1] / values.sum(axis=1)}
        return dict(zip(self.names, values.swapaxes(0, 1), strict=True))


class Symmetry(NamedTuple):
    """The ``slots`` that are permuted together, of ``count`` components. Locations come first."""

    count: int  # type: ignore[assignment]
    slots: tuple[Slot, ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for slot in self.slots for name in slot.names))

    def taken(self, points: Points, order: Array) -> Points:
        """See `Slot.taken`. The ``points`` may lack the variables that are integrated out."""
        for slot in self.slots:
            if points.keys() >= set(slot.names):
                points = points | slot.taken(points, order)
        return points

    def shuffled(self, points: Points, rng: np.random.Generator) -> Points:
        """With each point's components in a random order."""
        return self.taken(points, rng.random((count_of(points), self.count)).argsort(axis=1))


def find_components(plan: CollapsePlan) -> "Components | None":
    """The candidate symmetries of a plan's whole model, if that is a mixture and can be read."""
    mixed = plan.terms and _mixed_variables(plan.target.graphs.model)
    return Components(plan, plan.terms, mixed) if plan.terms and mixed else None


def _mixed_variables(model: pm.Model) -> set[str]:
    """The free variables on which a mixture's components depend; none, if there is no mixture.

    It may be a ``pm.Mixture``, a ``logsumexp`` in a potential, or data that depend on labels. Zero
    inflation does not count: its point mass cannot trade places with the other component.
    """
    sources = []
    for v in ancestors([*model.basic_RVs, *model.potentials]):
        if isinstance(scalar_op(v), MixtureRV):
            components = v.owner.inputs[2:]
            if not any(isinstance(scalar_op(part), DiracDeltaRV) for part in components):
                sources += components
    written = ancestors(model.potentials, blockers=model.basic_RVs)
    sources += [v for v in written if isinstance(scalar_op(v), LogSumExp | LogAddExp)]
    labels = {rv.name for rv in model.free_RVs if getattr(rv.owner.op, "name", "") in _LABEL_LAWS}
    if labels:
        data = [*model.observed_RVs, *model.potentials]
        sources += [v for v in data if labels.intersection(_parents(model, v))]
    return {name for source in sources for name in _parents(model, source)}


def _parents(model: pm.Model, graph: Variable) -> list[str]:
    """The free variables of a graph, in an order that depends only on its structure."""
    free = set(model.free_RVs)
    return [v.name for v in ancestors([graph]) if v in free]


def _counterparts(model: pm.Model) -> Iterator[tuple[str, ...]]:
    """Variables that play the same part in the branches of a mixture, a stack or a switch."""
    skipped = {MixtureRV: 2, ps.Switch: 1, Join: 0, MakeVector: 0}
    for v in ancestors([*model.basic_RVs, *model.potentials]):
        if (first := skipped.get(type(scalar_op(v)))) is not None:
            branches = [_parents(model, branch) for branch in v.owner.inputs[first:]]
            uses = Counter(chain(*branches))
            own = [[name for name in branch if uses[name] == 1] for branch in branches]
            yield from zip(*filter(None, own), strict=False)


class Components:
    """The candidate symmetries of a model in which these variables are ``mixed``."""

    def __init__(self, plan: CollapsePlan, terms: ModelTerms, mixed: set[str]) -> None:
        self.plan, self._terms = plan, terms
        self.candidates = []
        slots = sorted(dict.fromkeys(self._slots()), key=lambda found: self._rank(found[1]))
        for count in sorted({count for count, _ in slots} - {0, 1}):
            own = [slot for length, slot in slots if length == count]
            subsets = chain(*(combinations(own, size + 1) for size in range(len(own))))
            for subset in islice(subsets, _MAX_CANDIDATES):
                if subset[0].names[0] in mixed and self._rank(subset[0]) < 2:
                    self.candidates.append(Symmetry(count, subset))

    def _slots(self) -> Iterator[tuple[int, Slot]]:
        """Each possible slot, after its number of components."""
        variables = self._terms.variables
        for name, variable in variables.items():
            term = self._terms.terms[name]
            if term.law in _LABEL_LAWS:
                [p] = self._terms.values(term.parameters[:1])
                yield 2 if term.law == "bernoulli" else p.shape[-1], Slot("labels", (name,))
            elif not variable.discrete:
                yield from ((n, Slot("axis", (name,), i)) for i, n in enumerate(variable.shape))
            if term.law in ("beta", "uniform") and self._terms.ranges[name]:
                lower, upper = self._terms.values(self._terms.ranges[name])
                if np.allclose(lower + upper, 1):
                    yield 2, Slot("complement", (name,))
        for names in _counterparts(self.plan.target.graphs.model):
            if len({variables[name] for name in names}) == 1 and not variables[names[0]].discrete:
                yield len(names), Slot("variables", names)

    def _rank(self, slot: Slot) -> int:
        """0 for a location, 1 for any other parameter of the components, and 2 for the rest."""
        variable = self._terms.variables[slot.names[0]]
        is_weight = variable.transform == "simplex" and slot.axis == len(variable.shape) - 1
        if slot.kind in ("complement", "labels") or (slot.kind == "axis" and is_weight):
            return 2
        return 0 if variable.transform in (None, "ordered") else 1

    @functools.cached_property
    def _densities(self) -> Function:
        """The model's log density, and the part of it that belongs to data and labels."""
        terms, model = self._terms, self.plan.target.graphs.model
        data = {v.name for v in model.observed_RVs or model.potentials}
        fit = {k: term for k, term in terms.terms.items() if k in data or term.law in _LABEL_LAWS}
        return Function(terms.inputs, [total(terms.terms), total(fit)])

    @quiet  # a permuted point may have no density
    def _changes(self, points: Points) -> Array:
        """How far each candidate moves both `_densities`, at one point; 0 if only by rounding."""
        point = pick(points, [-1])
        cycled = [own.taken(point, np.roll([range(own.count)], 1)) for own in self.candidates]
        values = np.array(self._densities(join(point, *cycled)))
        before, after = values[:, :1], values[:, 1:]
        return np.where(_agree(after, before), 0, np.fmin(np.abs(after - before), np.inf))

    def exact(self, points: Points) -> list[Symmetry]:
        """The smallest symmetries that hold at these points; one for each separate mixture."""
        if not self.candidates:
            return []
        points = pick(points, slice(None, None, max(count_of(points) // VERIFIED, 1)))
        found: list[Symmetry] = []
        for candidate, change in zip(self.candidates, self._changes(points)[0], strict=True):
            if change == 0 and all(set(own.slots).isdisjoint(candidate.slots) for own in found):
                shuffled = candidate.shuffled(points, np.random.default_rng(0))
                before, after = np.split(self._densities(join(points, shuffled))[0], 2)
                if _agree(after, before).all() and self.plan.target.allows(shuffled).all():
                    found.append(candidate)
        return found

    def nearest(self, points: Points) -> list[Symmetry]:
        """The exchange, if there is any, that the data mind least. It shows where modes may be."""
        if not self.candidates:
            return []
        changes = self._changes(points)[1]
        ranks = [self._rank(candidate.slots[0]) for candidate in self.candidates]
        return [self.candidates[np.lexsort([changes, ranks, changes > 0])[0]]]


def _agree(first: Array, second: Array) -> Array:
    """Whether log densities differ by no more than rounding."""
    return np.isfinite(first) & np.isclose(first, second, rtol=1e-11, atol=1e-6)
