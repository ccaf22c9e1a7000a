"""The truth for a conditional that leaves variables out, as in collapsed and blocked samplers.

A function of the variables ``given`` alone can be a right conditional of ``x`` in only one way: as
``p(x | given)``, with all others integrated out. If it is right with only some of those integrated
out, it does not depend on the rest, and integrating them out too changes nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.special import quiet
from ..._types import Array
from ...errors import NotConjugateError
from ...ppl.evaluation import Bounded
from ...ppl.identity import sensitivity
from ...ppl.points import Points, count_of, join, pick
from ...ppl.submodels import require_plain
from ...ppl.target import Target
from ...ppl.terms import Function, ModelTerms, Term, read_terms, total
from ...structure.bounded_block import BoundedBlock
from ...structure.conditionals import points_near_start
from ...structure.gaussian_block import GaussianBlock
from ...structure.plan import ConjugateBlock
from ...structure.quadratic import can_be_gaussian
from ..methods.density import holding, interacts, model_density

#: Where each integral is verified: so far from the model's start, in the sampler's space.
_DISTANCES = np.resize([0.5, 1.0, 2.0, 4.0, 0.1], 48)
#: Distributions whose transform only restates their support. Any other may cut off some mass.
_BOUNDED_LAWS = ("uniform", "pareto", "halfnormal", "lognormal", "truncated_normal")


@dataclass(frozen=True, eq=False, kw_only=True)
class Collapsed(Target):
    """A target whose density is the ``marginal`` one, with the variables ``gone`` integrated out.

    Points need not hold those. ``integrand`` is the density before integration.
    """

    gone: list[str]
    marginal: Function
    integrand: Function

    @quiet  # far points overflow
    def bounded_log_density(self, points: Points, bound: bool = True) -> Bounded:
        if not (count := count_of(points)):
            return Bounded(np.empty(0), np.empty(0))
        points = holding(self.initial(), points)
        try:
            value, error = np.broadcast_to(self.marginal.bounded(points), (2, count))
        except IndexError:  # a discrete variable is an index, and some point is out of its range
            if count == 1:
                return Bounded(np.array([-np.inf]), np.zeros(1))
            each = [self.bounded_log_density(pick(points, [i])) for i in range(count)]
            return Bounded(*np.hstack(each))
        # The bound leaves out the rounding within a factorisation, so that is measured.
        rng = np.random.default_rng(0)
        error = error + sensitivity(lambda at: self.marginal(at)[0], points, value, rng)
        # An integral that floats cannot resolve is unknown, not zero.
        lost = ~np.isfinite(value) & (self.integrand(points)[0] != -np.inf)
        error = np.where(value == -np.inf, 0, error)
        return Bounded(np.where(lost, np.nan, value), np.where(lost, np.inf, error))

    @quiet  # points outside the support come back infinite
    def allows(self, points: Points) -> Array:
        if not count_of(points):
            return super().allows(points)
        rows = self.unconstrain(holding(self.initial(), points))
        for name in self.gone:
            rows[:, self.columns[name]] = 0
        inside = self.constrain(rows)
        return super().allows(points | {name: inside[name] for name in self.gone})


def linked(target: Target, names: list[str], omitted: list[str]) -> list[str]:
    """The ``omitted`` variables that share a term with ``names``, directly or through others."""
    terms = read_terms(target)
    found: list[str] = []
    while True:
        near = terms.names_in([total(terms.using(names + found))])
        if (more := [name for name in omitted if name in near]) == found:
            return found
        found = more


def integrated_out(target: Target, names: list[str]) -> Collapsed:
    """The target without the variables ``names``, by the verified blocks of `collapse`.

    Raises
    ------
    NotConjugateError
    ValueError
        If the model's graphs cannot be read.
    """
    require_plain(target.graphs.model)
    terms = read_terms(target)
    for name in reversed(names):  # children first
        if _integrates_to_one(terms, name):
            terms = replace(terms, terms={k: t for k, t in terms.terms.items() if k != name})
    integrand = Function(terms.inputs, [total(terms.terms)])
    left = [name for name in names if name in terms.terms]
    gaussian = [name for name in left if can_be_gaussian(terms, name)]
    if gaussian:
        terms = _without(target, terms, GaussianBlock(terms, gaussian))
    for name in reversed([name for name in left if name not in gaussian]):
        if terms.variables[name].discrete:
            raise NotConjugateError(f"{name!r} is discrete")
        if name not in terms.terms or any(
            t.law == "marginal" for t in terms.using([name]).values()
        ):
            raise NotConjugateError(f"{name!r} is not conjugate once the others are integrated out")
        near = {k: v[0] for k, v in points_near_start(target, _DISTANCES[:1]).items()}
        terms = _without(target, terms, BoundedBlock(terms, name, near))
    marginal = Function(terms.inputs, [total(terms.terms)])
    return Collapsed(target.graphs, target.data, gone=names, marginal=marginal, integrand=integrand)


def _integrates_to_one(terms: ModelTerms, name: str) -> bool:
    """Whether the variable has no children, and the whole of a proper prior."""
    law = terms.terms[name].law
    whole = terms.variables[name].transform is None or law in _BOUNDED_LAWS
    return whole and law not in ("", "flat", "half_flat") and list(terms.using([name])) == [name]


def _without(target: Target, terms: ModelTerms, block: ConjugateBlock) -> ModelTerms:
    """The terms, with the block's integral in place of those that it uses."""
    block.check(points_near_start(target, _DISTANCES))
    left = {name: term for name, term in terms.terms.items() if name not in block.used}
    left[f"{block.names[-1]}_integrated_out"] = Term(block.log_marginal, "marginal")
    return replace(terms, terms=left)


def depends(target: Target, names: list[str], others: list[str], settings: Points) -> bool:
    """Whether the full conditional of ``names`` varies with ``others``, among the ``settings``.

    If not, the log density is a sum of a part in each, and swapping either between two points keeps
    the sum of their densities.
    """
    first, second = np.triu_indices(count_of(settings), 1)
    base, moved = pick(settings, first), pick(settings, second)
    changes = [[], names + others, names, others]
    points = join(*(base | {name: moved[name] for name in change} for change in changes))
    return interacts(model_density(target, points))
