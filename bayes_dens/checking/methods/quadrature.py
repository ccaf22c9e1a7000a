"""The posterior of a model with up to three free scalars, by numerical integration."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.cubature import Accuracy
from ..._numerics.posterior import MAX_ERROR, GridPosterior, IntegrationError, Marginal, integrate
from ..._numerics.special import EPS, quiet
from ..._types import Array
from ...ppl.points import Points, within_float_range
from ...ppl.quadrature import can_integrate, grid_posterior, log_jacobian, unconstrained
from ...ppl.target import Target
from ..claims import Density, Factor
from .density import finite_rows, holding

#: The error aimed at, by the number of free scalars. A choice: each further coordinate multiplies
#: the cost of a digit.
_TOLERANCES = {1: 1e-8, 2: 1e-6, 3: 1e-5}
#: The most values that the density may handle at one node; a larger model is left to the sampler.
_MAX_WORK = 1e6


@dataclass(frozen=True)
class QuadraturePosterior:
    """An `exact.ExactPosterior` on a grid in the sampler's space."""

    target: Target
    posterior: GridPosterior
    marginals: list[Marginal]
    log_evidence: float
    error: float
    origin = "the posterior by quadrature"

    def covering(self, points: Points) -> "QuadraturePosterior | None":
        """This, or a new integration if some of the points lie on a mode that it has missed."""
        try:
            found = self.posterior.covering(finite_rows(self.target.unconstrain(points)))
            return self if found is self.posterior else _with_marginals(self.target, found)
        except IntegrationError:
            return None

    def draw(self, rng: np.random.Generator, count: int) -> Points:
        return self.target.constrain(self.posterior.sample(rng, count))

    def scalar_densities(self, name: str) -> Density | None:
        target = self.target
        if not (target.variables[name].elementwise and name in target.graphs.self_contained):
            return None

        @quiet  # the density is zero beyond the grid
        def density(at: Points) -> Array:
            rows = target.unconstrain(holding(target.initial(), at))
            columns = range(rows.shape[1])[target.columns[name]]
            free = np.column_stack([self.marginals[k].pdf(rows[:, k]) for k in columns])
            return np.log(free).reshape(at[name].shape) - target.log_jacobians(rows)[name]

        return density

    def joint_density(self, factor: Factor) -> Density | None:
        target = self.target
        rest = np.ones(target.graphs.size, dtype=bool)
        for name in factor.marginals:
            rest[target.columns[name]] = False
        if rest.any() and not target.graphs.self_contained >= set(factor.marginals):
            return None

        def log_marginal(row: Array) -> float:
            def along(values: Array) -> Array:
                rows = np.tile(row, (len(values), 1))
                rows[:, rest] = values
                return self.posterior.log_density(rows)

            modes = self.posterior.modes
            starts = np.array([row, *(mode.point for mode in modes)])[:, rest]
            if not np.isfinite(along(starts[:1])).all():
                return np.nan
            accuracy = Accuracy(self.error / 10)
            try:
                found = integrate(along, starts, None, modes[0].sds[rest], accuracy)
            except IntegrationError:
                return np.nan
            return found.log_evidence if found.error < self.error else np.nan

        def density(at: Points) -> Array:
            if not rest.any():
                return target.log_density(at) - self.log_evidence
            rows = target.unconstrain(at)
            change = log_jacobian(target, rows, list(factor.marginals))
            return np.array([log_marginal(row) for row in rows]) - change - self.log_evidence

        return density


def by_quadrature(target: Target) -> QuadraturePosterior | None:
    """The model's posterior, as accurately as floats allow; None if it is out of reach."""
    if not can_integrate(target) or target.work > _MAX_WORK:
        return None
    tolerance = _TOLERANCES[target.graphs.size]
    max_nodes = int(np.clip(1e8 / target.work, 3000, 400_000))
    density = unconstrained(target, target.log_density)
    try:
        first = Accuracy(MAX_ERROR, tolerance / 1000, max_nodes)
        rough = grid_posterior(target, density, first, np.random.default_rng(0))
        if not (floats := _float_error(target, rough)) < MAX_ERROR:
            return None
        accuracy = Accuracy(tolerance + floats, first.negligible, max_nodes)
        return _with_marginals(target, rough.refined(accuracy))
    except IntegrationError:
        return None


def _with_marginals(target: Target, posterior: GridPosterior) -> QuadraturePosterior:
    marginals = [posterior.marginal(axis) for axis in range(target.graphs.size)]
    error = max(posterior.error, *(marginal.error for marginal in marginals))
    return QuadraturePosterior(target, posterior, marginals, posterior.log_evidence, error)


@quiet  # outer nodes overflow, and count as lost
def _float_error(target: Target, posterior: GridPosterior) -> float:
    """The rounding at the mode, and the weight of the nodes that floats cannot place.

    Those stand for the mass beyond them, as where a probability rounds to 1.
    """
    nodes = posterior.nodes
    points = target.constrain(nodes)
    grid = posterior.grids[0].grid
    sd = np.diag(grid.root)
    moved = np.abs(target.unconstrain(points) - nodes) / sd
    lost = np.minimum(np.nan_to_num(moved.max(axis=1), nan=1), 1)
    lost[~within_float_range(points) & (nodes != 0).all(axis=1)] = 1
    [noise] = target.bounded_log_density(target.constrain(grid.centre[None])).error
    return float(100 * posterior.weights @ lost + noise + EPS * np.max(np.abs(grid.centre) / sd))
