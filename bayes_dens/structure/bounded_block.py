"""A beta, gamma, inverse gamma or Dirichlet variable, integrated out."""

import math
from collections.abc import Collection

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant
from pytensor.tensor import TensorVariable

from .._numerics.special import log_rising, moderate, quiet
from .._numerics.threads import in_blocks
from .._types import Array
from ..distributions.base import Distribution
from ..errors import NotConjugateError
from ..ppl.evaluation import Bounded
from ..ppl.graphs import building
from ..ppl.identity import require_identity
from ..ppl.points import Points, count_of, pick
from ..ppl.rewriting import is_real, scalar_op
from ..ppl.terms import Function, ModelTerms, Point, Term, total
from .bounded import BETA, DIRICHLET, PRIORS, BoundedVariable, KernelMatch, parameter_increments
from .discrete_block import require_confirmed, tabulated
from .smoothness import INEQUALITIES, describe

#: Scalars are drawn about this many at a time (1 MB), so that they stay in the processor's cache.
_BLOCK = 2**17
#: The rough time for one scalar and its density, in ns.
_DRAW_COST = 80
#: The priors that are members of a family, or flat.
BOUNDED_LAWS = (*PRIORS, "half_flat", "uniform")


class BoundedBlock:
    """One variable with bounds, matched to its family at ``point``; a `ConjugateBlock`.

    Discrete variables may switch it on and off, if all of their joint ``states`` are given.
    """

    @building()
    def __init__(
        self, terms: ModelTerms, name: str, point: Point, states: Points | None = None
    ) -> None:
        self.names = [name]
        self._states = states = states or {}
        self._variable = variable = BoundedVariable(terms, name)
        self.used = list(variable.used)
        self._match = match = variable.given(point)
        self.rule = type(match.distribution).__name__
        self._parameters: Function | None = None
        if terms.names_in([total(variable.used), *terms.ranges[name]]) == [name]:
            self.log_marginal = pt.constant(np.float64(match.log_marginal))
            return
        truncated = type(match.distribution) is not match.kernel.family
        if truncated or terms.names_in(terms.ranges[name]):
            raise NotConjugateError("it is truncated, and depends on other variables")
        for key, term in variable.used.items():
            if _switches(terms, name, term, states):
                place = describe(name, key, term)
                raise NotConjugateError(f"{place} depends on a discrete variable or a switch")
        prior, increments, remainder = self._split(terms, match)
        posterior = [a + b for a, b in zip(prior, increments, strict=True)]
        parts = [remainder, *_log_normalisers(terms, match, prior, increments)]
        remainder, log_ratio, log_normaliser = tabulated(terms, parts, states)
        self.log_marginal = remainder + log_ratio
        self._parameters = Function(terms.inputs, posterior)
        self._log_normaliser = Function(terms.inputs, [log_normaliser])
        self._log_marginal = Function(terms.inputs, [self.log_marginal])

    def _split(
        self, terms: ModelTerms, match: KernelMatch
    ) -> tuple[list[TensorVariable], list[TensorVariable], TensorVariable]:
        """The log density as a member of the family, ``increments · (s, t)``, and a remainder."""
        variable = self._variable
        kernel = match.kernel
        x = np.maximum(np.broadcast_to(match.distribution.raw.anchor(), variable.shape), 1e-100)
        [remainder] = terms.fold([variable.likelihood], {variable.name: x})
        increments = [pt.as_tensor(increment) for increment in match.increments]
        if terms.names_in([remainder]):
            # The other side of a switch is in the score's graph; `check` shows it has no effect.
            sides = [k for k, term in terms.terms.items() if term.law in BOUNDED_LAWS]
            held = {k: terms.start[k] for k in sides if self._states and k in terms.variables}
            ends = [held | {variable.name: end} for end in match.pair]
            scores = [terms.fold([variable.score], end)[0] for end in ends]
            increments = parameter_increments(kernel, match.pair, scores)
            increments = tabulated(terms, increments, self._states)
        prior = variable.prior
        if not prior:  # any member will do, and the one just matched is on the right scale
            matched = match.increments
            prior = [pt.as_tensor(a + b) for a, b in zip(kernel.flat, matched, strict=True)]
            increments = [a - b for a, b in zip(increments, matched, strict=True)]
            remainder = remainder - match.distribution.raw.logpdf(x).sum()
        for increment, statistic in zip(increments, kernel.statistics(x), strict=True):
            remainder = remainder - (increment * statistic).sum()
        folded = terms.fold([*prior, *increments, remainder], {})
        return folded[:2], folded[2:4], folded[4]

    def _distribution(self, points: Points) -> tuple[Distribution, Array]:
        """The conditional at each point, and whether it exists there; if not, a stand-in."""
        count = count_of(points)
        if self._parameters is None:
            return self._match.distribution, np.full(count, True)
        alpha, beta = self._parameters(points)
        if self._match.kernel is DIRICHLET:
            beta = alpha
        proper = (np.minimum(alpha, beta) > 0) & (np.maximum(alpha, beta) < np.inf)
        valid = proper.reshape(count, -1).all(axis=1)
        if not valid.all():
            alpha, beta = (np.where(valid, values.T, 1.0).T for values in (alpha, beta))
        return self._match.kernel.distribution(alpha, beta, *self._match.range), valid

    def check(self, points: Points) -> None:
        """Raise `NotConjugateError` unless the density identity holds at these points."""
        if self._parameters is None:  # it depends on nothing, and was verified when it was matched
            return
        distribution, valid = self._distribution(points)
        variable = self._variable
        model, claimed = variable.densities(distribution, self._match.range, points, len(valid))
        marginal = self._log_marginal.bounded(points)
        claimed = Bounded(np.where(valid, claimed.value, np.nan), claimed.error + marginal.error)
        require_identity(model, claimed, math.prod(variable.shape), marginal.value)
        if self._states:
            turns = np.arange(count_of(self._states)) % count_of(points)
            points = pick(points, turns) | self._states
            drawn, log_conditional = self.propose(points, np.random.default_rng(0))
            identity = Function(variable.terms.inputs, [total(variable.used), self.log_marginal])
            require_confirmed(identity, points | drawn, log_conditional)

    @quiet  # draws of a vague inverse gamma overflow
    def propose(self, points: Points, rng: np.random.Generator) -> tuple[Points, Array]:
        """A draw of the variable at each point, and the log of its conditional density there."""
        variable = self._variable
        count = count_of(points)
        size = max(math.prod(variable.shape), 1)
        draws = np.empty((count, *variable.shape))
        seed = int(rng.integers(2**63))

        def fill(rows: slice) -> Array:
            distribution, valid = self._distribution(pick(points, rows))
            if not valid.all():
                raise NotConjugateError("its conditional is improper at some of the draws")
            stream = np.random.default_rng([seed, rows.start])
            x = distribution.raw.sample(stream, (len(valid), *variable.batch))
            draws[rows] = x = self._match.range.interior(x)
            return self._log_density(distribution, pick(points, rows), x)

        log_density = in_blocks(fill, count, max(_BLOCK // size, 1), _DRAW_COST * size)
        return {variable.name: draws}, log_density

    def _log_density(self, distribution: Distribution, points: Points, x: Array) -> Array:
        """Of all the scalars together; with one normaliser, unless large shapes would cancel it."""
        kernel = self._match.kernel
        parameters = list(distribution.arrays.values())
        if self._parameters is None or not moderate(*parameters[: 2 if kernel is BETA else 1]):
            return distribution.raw.logpdf(x).reshape(len(x), -1).sum(axis=1)
        parts = zip(parameters, kernel.flat, kernel.statistics(x), strict=False)
        cells = [(parameter - flat) * statistic for parameter, flat, statistic in parts]
        log_kernel = sum(part.reshape(len(x), -1).sum(axis=1) for part in cells)
        return log_kernel - self._log_normaliser(points)[0]


def _switches(terms: ModelTerms, name: str, term: Term, enumerated: Collection[str]) -> bool:
    """Whether other variables can change the term's formula, or move a threshold into its range.

    In a composed or custom distribution, only the sign of a product may be tested, as PyMC does.
    """
    if set(terms.names_in(v for v in ancestors(term.written) if not is_real(v))) - set(enumerated):
        return True
    for test in [] if term.law else ancestors([term.log_density]):
        names = terms.names_in([test]) if isinstance(scalar_op(test), INEQUALITIES) else []
        if name in names and len(names) > 1:
            with_zero = any(isinstance(v, Constant) and not v.data.any() for v in test.owner.inputs)
            sums = [v for v in ancestors([test]) if isinstance(scalar_op(v), ps.Add | ps.Sub)]
            if not with_zero or name in terms.names_in(sums):
                return True
    return False


def _log_normalisers(
    terms: ModelTerms,
    match: KernelMatch,
    prior: list[TensorVariable],
    increments: list[TensorVariable],
) -> tuple[TensorVariable, TensorVariable]:
    """The log of the posterior's normalising constant over the prior's, and of the former alone."""
    alpha, beta = prior
    more_alpha, more_beta = increments
    log_gammas = [(1, alpha, more_alpha)]
    ratio = normaliser = pt.constant(0.0, dtype=float)
    if match.kernel is DIRICHLET:
        whole = (alpha * np.ones(match.increments.shape[-1])).sum(axis=-1)
        log_gammas.append((-1, whole, more_alpha.sum(axis=-1)))
        beta = alpha
    elif match.kernel is BETA:
        log_gammas += [(1, beta, more_beta), (-1, alpha + beta, more_alpha + more_beta)]
    else:
        log_rate = pt.log(beta + more_beta)
        ratio -= (alpha * pt.log1p(more_beta / beta) + more_alpha * log_rate).sum()
        normaliser -= ((alpha + more_alpha) * log_rate + np.log(abs(match.kernel.power))).sum()
    # One vector for all of them keeps the graph small, and so quick to build and to run.
    starts, steps, repeats = zip(*(_distinct(terms, *each) for each in log_gammas), strict=True)
    start, step, weights = pt.concatenate(starts), pt.concatenate(steps), np.concatenate(repeats)
    ratio += (weights * log_rising(start, step, pt)).sum()
    normaliser += (weights * pt.gammaln(start + step)).sum()
    return pt.switch(pt.all(alpha > 0) & pt.all(beta > 0), ratio, -np.inf), normaliser


def _distinct(
    terms: ModelTerms, sign: int, start: TensorVariable, step: TensorVariable
) -> tuple[TensorVariable, TensorVariable, Array]:
    """Vectors of the distinct pairs of a prior's parameter and a count, with signed frequencies."""
    example, steps = terms.values([start, step])
    if terms.names_in([step]):
        ones = np.ones(np.broadcast_shapes(example.shape, steps.shape))
        return (start * ones).ravel(), (step * ones).ravel(), sign * ones.ravel()
    positions = np.arange(example.size).reshape(example.shape)
    positions, steps = np.broadcast_arrays(positions, steps)
    pairs, repeats = np.unique(positions + 1j * steps, return_counts=True)
    if example.size > 1:
        start = start.ravel()[pairs.real.astype(int)]
    else:
        start = start.sum() * np.ones(len(pairs))
    return start, pt.as_tensor(pairs.imag.copy()), sign * repeats.astype(float)
