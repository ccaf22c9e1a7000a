"""The MCMC test: sample the model, and compare the draws with the claimed marginals."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.arguments import check_size_limit
from ..._numerics.posterior import MAX_COORDINATES
from ..._types import Array
from ...distributions.scalar.univariate import Univariate
from ...ppl.draws import MAX_DENSE, Draws, Settings, read_draws
from ...ppl.generative import generative
from ...ppl.points import Points, count_of
from ...ppl.sampling import sample
from ...ppl.target import Target
from ...structure.plan import CollapsePlan
from ...structure.routes import by_laplace_hmc
from ..claims import CheckSetup, Stack
from . import comparison
from .comparison import McmcResult, as_chains, reference_count, two_sample_test
from .density import finite_rows
from .exact import ExactPosterior, Truth, exact_posterior

#: Draws a chain. Four such chains detect a shift of 0.05 to 0.1 posterior sd.
DRAWS = 2000
#: The first run's draws where it only confirms what the density identity tests far more sharply.
_CONFIRMING = 1000
#: The most scalars that are sampled: twice `DRAWS` in four chains are then 640 MB.
MAX_SAMPLED = 5000
#: Rounding error in the log density acts as energy error, and past this NUTS rejects much for it.
_MAX_NOISE = 0.5


class McmcRun(NamedTuple):
    """The last run's verdict, table and draws, the draws of every run, and what made them."""

    result: McmcResult
    table: pd.DataFrame | None = None
    draws: Draws | None = None
    history: tuple[Draws, ...] = ()
    sampler: str = "PyMC's sampler"

    @property
    def problem(self) -> str | None:
        """Why there are no draws that can be trusted, if there are none."""
        if self.draws is None:
            return self.result.reason
        return comparison.why_unreliable(self.table, self.draws)


class Reference(NamedTuple):
    """The posterior that draws are held to.

    Its ``source`` is exact or a sampler's run. ``error`` is that of any probability, beside Monte
    Carlo error.
    """

    source: ExactPosterior | Draws
    origin: str
    error: float = 0.0

    @property
    def independent(self) -> bool:
        return not isinstance(self.source, Draws)

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """About so many independent draws, as four chains; or at most so many of the run's."""
        if not isinstance(self.source, Draws):
            return as_chains(self.source.draw(rng, count), 4)
        step = -(-count_of(self.source.flat()) // count)
        return Draws({name: values[:, ::step] for name, values in self.source.points.items()}, {})


def reference_posterior(setup: CheckSetup, truth: ExactPosterior | None) -> Reference | McmcResult:
    """The exact posterior, or else a converged run of our own sampler, or else "inconclusive"."""
    if truth:
        return Reference(truth, truth.origin, truth.error)
    own = mcmc_test(setup, dependence=False)
    if own.draws is None or own.problem:
        reason = f"our own sampler gave nothing to compare with: {own.problem}"
        return McmcResult("inconclusive", reason)
    return Reference(own.draws, f"a run of {own.sampler}")


def reference_for(target: Target, near: Points, rng: np.random.Generator) -> Reference | McmcResult:
    """`reference_posterior` where nothing is claimed; with any mode of the draws ``near``."""
    setup = CheckSetup(target, target.layouts(), rng)
    return reference_posterior(setup, exact_posterior(setup, near))


def compare_with(reference: Reference, setup: CheckSetup, draws: Draws) -> tuple[McmcResult, Draws]:
    """The verdict on draws of free variables or deterministics, and the reference's own draws."""
    target, layouts = setup.target, setup.layouts
    own = reference.draws(reference_count(max(Stack(layouts).size, target.graphs.size)), setup.rng)
    true = own.flat()
    true |= {name: generative(target).derived(name, true) for name in layouts if name not in true}
    own = as_chains(true, own.chains)
    complete = layouts.keys() >= target.variables.keys()
    density = target.log_density if complete else lambda at: np.zeros(count_of(at))
    result = two_sample_test(setup, draws, own, density, reference.independent)
    return replace(result, reason=f"against {reference.origin}, {result.reason}"), own


def judge_draws(setup: CheckSetup, draws: Draws, dependence: bool) -> McmcRun:
    """Judge draws by the claim's marginals and, if ``dependence``, by its vectors' too."""
    claim, rng = setup.claim, setup.rng
    table = comparison.summary_table(comparison.blocks(setup.layouts, claim.marginals, draws), rng)
    result = comparison.judge(table, draws)
    for factor in claim.factors:
        if dependence and result.verdict == "agree" and not isinstance(factor.source, Univariate):
            own = replace(setup, layouts={name: setup.layouts[name] for name in factor.marginals})
            claimed = as_chains(factor.draw(rng, reference_count(Stack(own.layouts).size)), 4)
            joint = two_sample_test(own, draws, claimed, factor.log_density, True, factor.batch)
            if joint.verdict == "disagree":
                result = joint
    return McmcRun(result, table, draws, (draws,))


def judge_unclaimed(setup: CheckSetup, run: McmcRun, truth: Truth) -> McmcResult:
    """The verdict on a user's draws, also of the variables without a claimed marginal.

    Those are held to exact draws or, if the claim is a function and there are none, to ours.
    """
    assert run.draws is not None
    marginals = setup.claim.marginals
    if len(marginals) == len(setup.layouts) or run.result.verdict in ("disagree", "inconclusive"):
        return run.result
    if problem := run.problem:
        return McmcResult("inconclusive", problem)
    if marginals and not truth():
        return run.result
    reference = reference_posterior(setup, truth())
    if isinstance(reference, McmcResult):
        return reference
    result, _ = compare_with(reference, setup, run.draws)
    return run.result if result.verdict == run.result.verdict else result


def mcmc_test(setup: CheckSetup, dependence: bool, confirming: bool = False) -> McmcRun:
    """Sample, and once more, longer and with smaller steps, unless the first run agrees.

    Chains start where the model says. If a posterior is expected, which is known to have one mode,
    they start at its draws, spread out twice as wide.
    """
    target, expected, chains, rng = setup.target, setup.expected, setup.chains, setup.rng

    def attempt(starts: Array, spread: Array, settings: Settings) -> McmcRun:
        try:
            draws = sample(target, starts, spread, settings, rng)
        except (RuntimeError, IndexError) as error:  # the latter from a proposal used as an index
            reason = f"the sampler failed ({str(error).strip().splitlines()[0]})"
            return McmcRun(McmcResult("inconclusive", reason))
        return judge_draws(setup, draws, dependence)

    size = target.graphs.size
    fix = "Check fewer groups at a time, or use methods=['density']."
    check_size_limit(size, "Each draw", fix, MAX_SAMPLED)
    longest = setup.draws or 2 * DRAWS
    check_size_limit(size * chains * longest, "The draws", "Ask for fewer.", 100_000_000)
    if latent := _laplace_hmc_test(setup, dependence):
        return latent
    spread = np.empty((0, size))
    if draw := (expected or setup.claim).draw:
        points = draw(rng, 200 + 4 * min(size, MAX_DENSE))
        if name := _unresolved(target, points):
            reason = f"floats cannot resolve the posterior of {name}, so it was not sampled"
            return McmcRun(McmcResult("inconclusive", reason))
        spread = finite_rows(target.unconstrain(points))
    if expected and len(spread) >= chains:
        centre = np.median(spread, axis=0)
        starts = centre + 2 * (spread[:chains] - centre)
        [noise] = target.bounded_log_density(target.constrain(centre[None])).error
        if noise > _MAX_NOISE:
            reason = f"rounding in the model's log density reaches {noise:.1g}, too rough to sample"
            return McmcRun(McmcResult("inconclusive", reason))
    else:
        starts = _overdispersed_starts(target, chains, rng)
    tune = setup.tune or (200 if expected else 500)
    length = setup.draws or (_CONFIRMING if confirming else DRAWS)
    first = attempt(starts, spread, Settings(length, tune))
    if first.result.verdict == "agree":
        return first
    converged = not first.problem
    if converged and not setup.claim.marginals:
        return first
    if first.draws is not None:
        starts, spread = _restart(target, first.draws, spread, converged, rng)
    elif len(spread) >= chains:
        starts = spread[:chains]
    target_accept = 0.85 if converged else 0.97
    second = attempt(starts, spread, Settings(longest, setup.tune or 1000, target_accept))
    return second._replace(history=first.history + second.history)


def _laplace_hmc_test(setup: CheckSetup, dependence: bool) -> McmcRun | None:
    """`mcmc_test` of a user's latent Gaussian model; None for any other, or if the chains fail.

    Our own fits are always put to PyMC's sampler. So is a model within quadrature's reach, for
    which that is the method that shares nothing with the exact one.
    """
    target = setup.target
    if setup.expected or target.data or target.graphs.size <= MAX_COORDINATES:
        return None
    plan = _plan(target)
    if not plan.terms or plan.flat:  # chains that drift off are the sign of an improper posterior
        return None
    history: tuple[Draws, ...] = ()
    for length in (DRAWS, 2 * DRAWS):
        settings = Settings(setup.draws or length, setup.tune or 1, target_accept=0.9)
        try:
            outcome = by_laplace_hmc(plan, setup.chains, settings, setup.rng)
        except Exception:  # whatever went wrong here, PyMC may still sample the model
            return None
        run = judge_draws(setup, read_draws(outcome.tree, target.layouts()), dependence)
        history += run.history
        if run.result.verdict == "agree" or not (run.problem or setup.claim.marginals):
            break
    if run.problem:
        return None
    result = replace(run.result, reason=f"in a run of {outcome.method}, {run.result.reason}")
    return run._replace(result=result, history=history, sampler=outcome.method)


@lru_cache(maxsize=2)
def _plan(target: Target) -> CollapsePlan:
    return CollapsePlan(target.graphs.model, var_names=[])


def _unresolved(target: Target, points: Points) -> str | None:
    """A continuous variable whose independent draws repeat, as at the limits of floats.

    A few repeats move no z-score much; the limit of one draw in twenty is a choice.
    """
    for name, values in points.items():
        ordered = np.sort(values, axis=0)
        repeats = ordered[1:] == ordered[:-1]
        if not target.variables[name].discrete and repeats.mean(axis=0).max() > 0.05:
            return name
    return None


def _overdispersed_starts(target: Target, chains: int, rng: np.random.Generator) -> Array:
    """Each coordinate is spread evenly over ±2 about the model's own start, where possible."""
    starts = np.repeat(target.unconstrain(target.initial()), chains, axis=0)
    strata = rng.permuted(np.indices(starts.shape)[0], axis=0)
    moved = starts + 4 * (strata + rng.random(starts.shape)) / chains - 2
    possible = np.isfinite(target.log_density(target.constrain(moved)))
    return np.where(possible[:, None], moved, starts)


def _restart(
    target: Target, draws: Draws, guess: Array, converged: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Starts and units for a second run. Each chain goes on from where it is, unless it is lost.

    A lost chain's density is far below the best chain's, or below that at the claim's draws. The
    margin is a choice. It grows with the dimension, as the range of a typical log density does.
    """
    chains = draws.chains
    rows = target.unconstrain(draws.flat()).reshape(chains, -1, target.graphs.size)
    pools = [pool for pool in [*map(finite_rows, rows), guess] if len(pool)]
    if not pools:
        return np.zeros(rows[:, 0].shape), guess
    probes = target.constrain(np.concatenate([rng.choice(pool, 5) for pool in pools]))
    densities = np.nan_to_num(target.log_density(probes), nan=-np.inf)
    heights = np.median(densities.reshape(-1, 5), axis=1)
    found = heights >= heights.max() - (30 + 2 * rows.shape[-1])
    best = pools[int(heights.argmax())]
    own = [pool if ok else best for pool, ok in zip(pools, found, strict=True)][:chains]
    own += [best] * (chains - len(own))
    starts = np.array([rng.choice(pool) for pool in own])
    trusted = len(guess) and found[-1] and not converged
    return starts, guess if trusted else np.concatenate([pool[::4] for pool in own])
