"""The ways to draw from a collapsed model without ``pm.sample``: exactly, from a grid, or by NUTS.

The first two only propose. The whole model's own density at every draw decides.
"""

import math
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors

from .._numerics.cubature import Accuracy
from .._numerics.modes import Mode, climb
from .._numerics.posterior import (
    MAX_ERROR,
    GridPosterior,
    IntegrationError,
    integrate_about,
    without_nan,
)
from .._numerics.special import quiet
from .._types import Array
from .._waiting import running_kernels
from ..errors import NotConjugateError
from ..ppl import sampling
from ..ppl.draws import Settings
from ..ppl.graphs import Graphs, building
from ..ppl.identity import FLOOR
from ..ppl.importance import independence_metropolis, log_mean_and_error, total_variation
from ..ppl.points import Points
from ..ppl.quadrature import log_jacobian, search_prior
from ..ppl.target import Target
from ..ppl.terms import Function, total
from ..results.convergence import autocorrelation_times
from .conditionals import two_columns
from .latent.model import read_latent
from .latent.sampler import Run, Sampler
from .plan import CollapsePlan

#: A grid only proposes, so its tolerance sets no error of the draws, just the share rejected.
_ACCURACY = Accuracy(tolerance=2e-3, negligible=1e-6, max_nodes=150_000)
#: A grid's draws are refused past this total variation from the model. A choice: its cells alone
#: cause less, so more means that it has missed something.
_MAX_GRID_DISTANCE = 0.12
#: They are also refused if one has this many times the mean ratio, and so would hold a chain.
_MAX_RATIO = 20.0
#: Up to this many scalars, a search without derivatives finds the posterior's units quickly.
_MAX_CLIMBED = 12
#: The draws of Laplace HMC at which the model's own density is compared with the compiled one.
_CONFIRMED = 20
#: They are refused past this many draws to an effective one, in chains long enough to show that.
_MAX_SLOWNESS = 25
_LEAST_JUDGED = 100


class Outcome(NamedTuple):
    """Draws of the whole model, how they were made, and the log evidence with its error."""

    method: str
    tree: xr.DataTree
    evidence: tuple[float, float] | None = None
    #: How each variable was treated, if not as the plan says.
    account: str = ""


class Remainder:
    """The density of what `collapse` leaves of a model, on rows of the sampler's space.

    It is to be drawn from by ``rng``, in a ``shape`` of chains and draws.
    """

    @building()
    def __init__(
        self, plan: CollapsePlan, shape: tuple[int, int], rng: np.random.Generator
    ) -> None:
        self.plan, self.shape, self.rng = plan, shape, rng
        model = plan.model
        self.target = target = Target(Graphs(model)) if plan.collapsed else plan.target
        values = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs}
        density = Function(values, [model.logp()])
        self.log_density = without_nan(
            lambda rows: density(dict(zip(values, target.split(rows), strict=True)))[0]
        )
        [start] = target.unconstrain(target.initial())
        step = rng.uniform(1, 2, len(start)) * rng.choice([-1, 1], len(start))
        turned = step * (-1) ** np.arange(len(start))
        starts = start + np.array([0 * step, step, -step, turned, -turned])[: 1 + 2 * len(start)]
        #: Points with some density: the model's own start, and others on all sides of it.
        self.starts = starts[self.log_density(starts) > -np.inf]

    def search(self, starts: Array | None) -> list[list[Mode]]:
        """The modes that each chain's own search finds."""
        chains, work, least = self.shape[0], self.plan.work, _ACCURACY.negligible
        return search_prior(self.target, self.log_density, least, self.rng, chains, work, starts)


def exactly(plan: CollapsePlan, shape: tuple[int, int], rng: np.random.Generator) -> Outcome:
    """Independent draws, where nothing is left."""
    points, log_ratios = plan.propose({}, shape[0] * shape[1], rng)
    log_evidence, noise = log_mean_and_error(log_ratios)
    evidence = log_evidence, 4 * noise + FLOOR * (1 + abs(log_evidence))
    if not total_variation(log_ratios - log_evidence) <= MAX_ERROR:
        raise NotConjugateError("the model's own density does not confirm the closed form")
    return Outcome("exact", _corrected(plan, points, log_ratios.reshape(shape), rng), evidence)


def by_integration(rest: Remainder, modes: list[list[Mode]]) -> Outcome:
    """A chain of proposals from a grid about each list of ``modes``. Equal lists share a grid."""
    keys = [tuple(map(id, own)) for own in modes]
    grids = {
        key: integrate_about(rest.log_density, own, _ACCURACY)
        for key, own in dict(zip(keys, modes, strict=True)).items()
    }
    for is_last in False, True:
        chains = [grids[key] for key in keys]
        rows = np.array([grid.sample(rest.rng, rest.shape[1]) for grid in chains])
        points, log_ratios = _proposed(rest, chains, rows)
        relative = log_ratios - [[grid.log_evidence] for grid in chains]
        unseen = relative > np.log(_MAX_RATIO)
        if is_last or not unseen.any():
            break
        # Some draws have hit a narrow mode that the search did not.
        grids = {key: grid.including(rows[unseen]) for key, grid in grids.items()}
    # The estimate of total variation has noise of its own, which matters for a few draws.
    if unseen.any() or total_variation(relative) > _MAX_GRID_DISTANCE + relative.size**-0.5:
        raise IntegrationError("the model's own density does not confirm the grid")
    tree = _corrected(rest.plan, points, log_ratios, rest.rng)
    return Outcome("integration", tree, _evidence(chains, relative))


def _proposed(rest: Remainder, grids: list[GridPosterior], rows: Array) -> tuple[Points, Array]:
    """All variables at the ``rows`` of each chain, and the log of model over proposal there."""
    flat = np.concatenate(list(rows))
    proposal = np.array([grid.log_proposal(own) for grid, own in zip(grids, rows, strict=True)])
    # A cell of the grid may reach over a wall. There the conditionals need not exist.
    outside = np.zeros(len(flat), dtype=bool)
    if any(grid.has_walls for grid in grids):
        outside = rest.log_density(flat) == -np.inf
        flat[outside] = grids[0].modes[0].point
    points, log_marginals = rest.plan.propose(rest.target.constrain(flat), len(flat), rest.rng)
    log_marginals = np.where(outside, -np.inf, log_marginals + log_jacobian(rest.target, flat))
    return points, log_marginals.reshape(proposal.shape) - proposal


def _evidence(grids: list[GridPosterior], relative: Array) -> tuple[float, float]:
    """The grids' log evidence or, if the draws refute that, theirs; and its error."""
    evidences = [grid.log_evidence for grid in grids]
    gap, noise = log_mean_and_error(relative.ravel())
    # At a wall or a kink, a grid's evidence is off by up to three times its error.
    error = 3 * max(grid.error for grid in grids) + 4 * noise + np.ptp(evidences)
    return max(evidences) + (gap if abs(gap) > 3 * noise else 0.0), float(error)


def _corrected(
    plan: CollapsePlan, points: Points, log_ratios: Array, rng: np.random.Generator
) -> xr.DataTree:
    """The result of Metropolis-Hastings on each chain's proposals."""
    shape = log_ratios.shape
    if not np.isfinite(log_ratios.max(axis=1)).all():
        raise NotConjugateError("the model's own density is zero at all of a chain's draws")
    states = independence_metropolis(log_ratios, rng).ravel()
    rejected = np.flatnonzero(states != np.arange(len(states)))
    points = {name: np.require(values, requirements="W") for name, values in points.items()}
    for values in points.values():
        values[rejected] = values[states[rejected]]
    return plan.export(points, {"diverging": np.zeros(shape, dtype=bool)}, shape)


@quiet  # proposals and line searches reach far tails
def by_laplace_hmc(
    plan: CollapsePlan, chains: int, settings: Settings, rng: np.random.Generator
) -> Outcome:
    """Draws of a latent Gaussian model, or `NotConjugateError` if it is none or too far from it."""
    assert plan.terms is not None
    with running_kernels(settings.progressbar):
        model = read_latent(plan.target, plan.terms)
        sampler = Sampler(model, chains, rng)
        run = sampler.sample(settings)
    count = chains * settings.draws
    points, log_jacobians = model.points(run.theta.reshape(count, -1), run.x.reshape(count, -1))
    whole = [total(plan.terms.terms)]
    for draw in range(0, count, math.ceil(count / _CONFIRMED)):
        [own] = plan.terms.values(whole, {name: v[draw] for name, v in points.items()})
        if not abs(own + log_jacobians[draw] - run.log_density.flat[draw]) <= MAX_ERROR:
            raise NotConjugateError("the model's own density does not confirm the compiled one")
    if settings.draws >= _LEAST_JUDGED and _slowness(run) > _MAX_SLOWNESS:
        raise NotConjugateError("the chains mixed too slowly")
    shape = chains, settings.draws
    statistics = {"diverging": np.zeros(shape, dtype=bool), "acceptance_rate": run.accepted[..., 0]}
    tree = plan.export(points, statistics, shape)
    roles = [(k, "latent Gaussian" if k in model.names else "hyperparameter") for k in points]
    return Outcome("Laplace HMC", tree, sampler.evidence(run, rng), two_columns(([], roles)))


def _slowness(run: Run) -> float:
    """The longest autocorrelation time. Batch means point to the latent scalars to judge."""
    x = run.x[..., :-1]
    means = np.concatenate([batch.mean(axis=1) for batch in np.array_split(x, 10, axis=1)])
    suspects = np.argsort(means.var(axis=0) / x[:, ::10].var(axis=(0, 1)))[-2:]
    return float(autocorrelation_times(np.dstack([run.theta, x[..., suspects]])).max())


@quiet  # a climb may leave the support
def by_nuts(rest: Remainder, modes: list[Mode], settings: Settings) -> Outcome:
    """NUTS; where ``modes`` are known or can be found, from each in turn, in the best's units."""
    plan, rng, chains = rest.plan, rest.rng, rest.shape[0]
    starts = rest.starts[:chains]
    size = starts.shape[1]
    spread = np.empty((0, size))
    if not modes and size <= _MAX_CLIMBED and _only_top_level(plan.model):
        modes = climb(rest.log_density, starts, np.ones_like(starts))
    if modes:
        best = max(modes, key=lambda mode: mode.log_mass)
        spread = best.point + rng.standard_normal((400, size)) @ best.axes.T
        starts = np.array([mode.point for mode in modes])
    draws = sampling.sample(rest.target, np.resize(starts, (chains, size)), spread, settings, rng)
    return Outcome("NUTS", plan.complete(draws.flat(), draws.statistics, rest.shape, rng))


def _only_top_level(model: pm.Model) -> bool:
    """Whether no free variable has a free parent. In a hierarchy, the mode is a poor start."""
    free = set(model.free_RVs)
    return not any(free.intersection(ancestors(rv.owner.inputs)) for rv in free)
