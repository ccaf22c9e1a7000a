"""Gaussian variables, integrated out together."""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt

from .._numerics.threads import each_in_threads
from .._types import Array
from ..errors import NotConjugateError
from ..ppl import sparse_gaussian
from ..ppl.evaluation import Bounded
from ..ppl.graphs import building
from ..ppl.identity import require_identity, widths
from ..ppl.points import Points, count_of, pick, repeated
from ..ppl.sparse_gaussian import MAX_ERROR, GaussianIntegral, Parts
from ..ppl.terms import Function, ModelTerms, Point
from .forms import ONE, Affine, entries_of, parts_of
from .quadratic import Quadratic

#: A factorisation may take this many operations for each entry of the quadratic's sparse forms,
#: since a draw by NUTS takes tens of gradients, which each pass over those entries once. Any model
#: is granted `_FREE_OPERATIONS` more. Both are choices: with larger ones more is collapsed, but
#: NUTS on the whole model might have been quicker.
_OPERATIONS_PER_ENTRY = 20
_FREE_OPERATIONS = 1e5
#: One factorisation serves all draws if it depends on no other variable, so it may cost this many
#: times more. A choice: less than the number of draws in a run.
_IF_FACTORISED_ONCE = 100
#: Draws are refused if more than this share have an error above `MAX_ERROR`, near which mass is cut
#: off. A choice: a lost share this small is about the Monte Carlo error of a probability from a few
#: thousand draws.
_NEAR_LIMIT = 0.01
#: The model's start knows nothing of the data's units, so it is tried times these powers of ten.
_POWERS = np.array(sorted(range(-16, 17, 2), key=abs))
#: Points are drawn in batches of about this many nanoseconds, which bounds the memory.
_BATCH = 1e7
_ILL_CONDITIONED = (
    "the data and the priors leave some combination of the Gaussian variables all but undetermined "
    "(their precision matrix is singular to rounding)"
)


class GaussianBlock:
    """Variables that are jointly Gaussian given the rest; a `ConjugateBlock`.

    Their integral must exist at all ``states`` of discrete variables, or a sum would omit some.
    """

    rule = "Gaussian"

    @building()
    def __init__(
        self, terms: ModelTerms, names: Sequence[str], states: Points | None = None
    ) -> None:
        self.names = list(names)
        self.used = list(terms.using(names))
        self._quadratic = quadratic = Quadratic(terms, names, {})
        atoms = [atom.astype("float64").ravel() for atom in quadratic.atoms]
        vector = pt.concatenate(atoms) if atoms else pt.as_tensor(np.ones(1))
        self._atoms = Function(terms.inputs, [vector])

        parts = self._gram(quadratic.pairs)
        entries = sum(left.matrix.nnz for left, _ in quadratic.pairs)
        budget = _OPERATIONS_PER_ENTRY * entries + _FREE_OPERATIONS
        budget *= 1 if atoms else _IF_FACTORISED_ONCE
        self._pattern = sparse_gaussian.analyse(parts.i, parts.j, quadratic.size, budget)
        self._system = self._pattern.system(parts)
        self._origin = np.zeros(quadratic.size)
        self._anchor = self._in_the_datas_units(terms.start)
        self._centre(self._atoms(self._anchor)[0])

        self._pooled = self._system.pooled()
        if states:
            [at_states] = self._atoms(pick(self._anchor, [0] * count_of(states)) | states)
            integrals = sparse_gaussian.log_integrals(self._pooled, np.array(at_states))
            if not np.isfinite(integrals).all():
                raise NotConjugateError(_ILL_CONDITIONED)
        self.log_marginal = GaussianIntegral(self._pooled)(vector)
        #: An entry of ``G`` is a sum over the rows, whose roundings add up like a random walk.
        self._roundings = math.sqrt(max(left.size for left, _ in quadratic.pairs))
        self._shapes = {name: terms.variables[name].shape for name in names}
        self._variables = quadratic.variables()

    def _gram(self, pairs: list[tuple[Affine, Affine]]) -> Parts:
        """The matrix ``G`` for which ``Σ left · right`` is ``-vᵀ G v / 2``."""
        symbols, size = self._quadratic.symbols, self._quadratic.size
        return parts_of([entries_of(left, right, symbols) for left, right in pairs], symbols, size)

    def _in_the_datas_units(self, start: Point) -> Points:
        """The multiple of the start with about the highest marginal likelihood.

        All variables are scaled together, and then each alone. A power of ten costs one unit of
        log likelihood, so that those of which the data say little stay put.
        """
        names = [name for name in self._atoms.names if start[name].dtype.kind == "f"]
        best = np.zeros(len(names))
        points = repeated(start, len(_POWERS))
        for moving in [slice(None), *range(len(names))]:
            powers = np.tile(best, (len(_POWERS), 1))
            powers.T[moving] = _POWERS
            for name, power in zip(names, powers.T, strict=True):
                points[name] = np.multiply.outer(10**power, start[name])
            values = sparse_gaussian.log_integrals(self._system, np.array(self._atoms(points)[0]))
            row = int(np.argmax(values - np.abs(powers).sum(axis=1)))
            best = powers[row]
        return pick(points, [row])

    def _centre(self, atoms: Array) -> None:
        """Measure the unknowns from near their mean, so that no large offset is ever squared."""
        [origin], _, _ = self._solve(atoms, np.zeros((1, len(self._origin))))
        origin = np.concatenate([[0], np.nan_to_num(origin)])
        pairs = self._quadratic.pairs
        for form, _ in pairs[1:]:  # only a shift that merges with a constant can cancel it
            merging = [ONE, *form.symbols[form.unknowns == ONE]]
            origin[form.unknowns[~np.isin(form.symbols, merging)]] = 0
        shifted = [(left.shifted(origin), right.shifted(origin)) for left, right in pairs]
        self._origin = origin[1:]
        self._system = self._pattern.system(self._gram(shifted))

    def _solve(self, atoms: Array, noise: Array) -> tuple[Array, Array, Array]:
        """Unknowns, their log densities and the errors of those. ``noise`` is overwritten."""
        log_densities, errors = sparse_gaussian.draw_in_place(self._system, np.array(atoms), noise)
        return noise[:, self._pattern.rank[:-1]] + self._origin, log_densities, errors

    def check(self, points: Points) -> None:
        """Raise `NotConjugateError` unless the density identity holds at these points."""
        # All of them may be so far from the data's units that rounding would hide any error.
        points = {k: np.concatenate([self._anchor.get(k, v[:1]), v]) for k, v in points.items()}
        count = count_of(points)
        noise = np.random.default_rng(0).normal(size=(count, len(self._origin))) * widths(count, 1)
        [atoms] = self._atoms(points)
        unknowns, log_densities, errors = self._solve(atoms, noise)
        log_marginal = sparse_gaussian.log_integrals(self._pooled, np.array(atoms))
        reliable = np.isfinite(log_marginal + log_densities)
        if not (reliable & (widths(count, 0) == 1)).any():
            raise NotConjugateError(_ILL_CONDITIONED)
        unknowns[~reliable] = np.nan
        model = self._quadratic.log_density(points, unknowns)
        claimed = Bounded(log_densities, errors * self._roundings)
        require_identity(model, claimed, noise.shape[1], log_marginal)

    def propose(self, points: Points, rng: np.random.Generator) -> tuple[Points, Array]:
        """A draw of the variables at each point, and the log of its conditional density."""
        count = count_of(points)
        # With fixed atoms, each call factorises once, and the batch only has to bound the memory.
        step = math.ceil(_BATCH / self._system.cost()) if self._atoms.names else 200
        starts = range(0, count, step)
        seeds = rng.integers(2**63, size=len(starts))
        draws = {name: np.empty((count, *shape)) for name, shape in self._shapes.items()}
        log_density = np.empty(count)
        errors = np.empty(count)

        def fill(batch: int) -> None:
            rows = slice(starts[batch], starts[batch] + step)
            some = pick(points, rows)
            shape = (count_of(some), len(self._origin))
            noise = np.random.default_rng(seeds[batch]).standard_normal(shape)
            unknowns, log_density[rows], errors[rows] = self._solve(self._atoms(some)[0], noise)
            values, log_jacobian = self._variables(some, unknowns)
            log_density[rows] -= log_jacobian
            for name in draws:
                draws[name][rows] = values[name]

        each_in_threads(fill, range(len(starts)))
        doubtful = np.mean(errors > MAX_ERROR)
        if doubtful > _NEAR_LIMIT or not np.isfinite(log_density).all():
            raise NotConjugateError(_ILL_CONDITIONED)
        return draws, log_density
