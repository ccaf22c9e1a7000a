"""Choosing a mixture's moves, from how its chains have mixed so far.

The constants affect only the time for an effective draw, which benchmarks/mixtures.py measures:
every move leaves the posterior as it is.
"""

import copy
import math

import numpy as np

from .._numerics.threads import in_threads
from .._types import Array
from ..results.convergence import autocorrelation_times
from .chains import (
    NO_CHAIN,
    Chains,
    RowSplit,
    Transition,
    approximate_log_mass,
    each_draw,
    jump_cost,
    pick,
    proposal_at,
)
from .kernels.chain import ChainDraws, Schedule, unrounded
from .kernels.free import NormalFit, coordinates
from .kernels.hamiltonian import Leapfrog, log_posterior
from .kernels.hierarchy import Hyper
from .kernels.jumps import JumpProposal
from .kernels.labels import align, match_all
from .kernels.passes import memberships
from .problem import MixtureProblem
from .search import LocalMode

TUNE = 500
#: The time budget for a kept draw, in ns; and the time that pm.sample takes to record one.
MAX_COST, _FREE_COST = 5e6, 3e4
#: Gibbs sweeps per effective draw above which other moves repay their cost.
_SLOW = 8
#: Above so many, a proposal from a normal is tried, if there are at most so many free parameters.
#: It is kept if this share of the first ones is accepted; with less, sweeps do better.
_SOME_OVERLAP, _NEARLY_NORMAL, _USEFUL_NORMAL = 2, 20, 0.6
#: Chains are in different modes if their joint autocorrelation time is so many times their own.
_APART = 4
#: The most free parameters for which a dense metric can be estimated from the warm-up.
_DENSE = 600
#: The most coordinates whose mixing is judged. The worst of more would be mostly noise.
_JUDGED = 300
#: The correlation of successive draws.
#: Any lower, and means would gain their precision at much cost to spreads and tails.
_ANTITHETIC = -0.6
#: That of a proposal from a normal, which comes to about the same, as some are rejected.
_PROPOSED = -0.7
#: Fewer warm-up steps give no usable autocorrelation time.
_LEAST_TO_ADAPT = 100
#: The target acceptance rate, near the optimal 0.65 (Beskos et al. 2013); the most leapfrog steps.
_ACCEPTANCE, _MOST_STEPS = 0.7, 32
#: The adaptation windows, each with a new metric, and the updates of the step size in each.
_WINDOWS, _UPDATES = 3, 10
#: The terms of the jump proposal. More raise both its acceptance rate and its cost.
_PROPOSAL_TERMS = 48
#: Below this step size, or this share of accepted jumps, more sweeps do better for the cost.
_USEFUL_STEP, _USEFUL_JUMPS = 0.2, 0.02
#: A row is in doubt if it has this chance of another component. With less, more rows are swept;
#: with more, the held rows slow the chain.
_DOUBT = 0.003


def _overrelaxed(sweeps: int) -> Transition:
    """About so many sweeps, each of which lands on the far side of its conditional distribution.

    That nearly halves the sweeps that overlapping components need. An odd number of them leaves
    a parameter that overlap does not touch with the correlation `_ANTITHETIC` between draws.
    """
    odd = sweeps | 1
    return Transition(Schedule(odd, correlation=-(abs(_ANTITHETIC) ** (1 / odd))))


def warm_up(chains: Chains, modes: list[LocalMode[Hyper]], tune: int) -> Transition:
    """Burn in with Gibbs sweeps, see how fast they mix, and choose the transition."""
    gibbs = _overrelaxed(math.ceil(_FREE_COST / 3 / chains.problem.cost))
    if tune < _LEAST_TO_ADAPT:
        chains.run(gibbs, tune)
        return gibbs
    pilot = chains.run(gibbs, tune // 2).draws
    settled = pick(pilot, slice(None), slice(tune // 10, None))
    return adapt(chains, modes, settled, gibbs, tune // 2)


def _with_split(chains: Chains, gibbs: Transition) -> Transition:
    """``gibbs``, mostly on the rows in doubt if that halves its cost.

    The rows are chosen once, so this is Gibbs sampling with a fixed scan, and as exact as any.
    """
    problem, rows = chains.problem, chains.problem.rows
    if rows.has_gaps or rows.steps.any() or problem.named or problem.data.outliers:
        return gibbs
    doubtful = np.zeros(problem.data.n, bool)
    for state in chains.states:
        shares = memberships(rows, state.theta[None], problem.form.diagonal)[0]
        doubtful |= shares.max(axis=0) < 1 - _DOUBT
    few = rows._replace(columns=rows.columns.compress(doubtful, axis=1))
    split = RowSplit(few, rows.columns.compress(~doubtful, axis=1))
    if gibbs._replace(split=split).cost(problem) > gibbs.cost(problem) / 2:
        return gibbs
    return _overrelaxed(int(1.5 * gibbs.schedule.sweeps))._replace(split=split)


def _with_normal(chains: Chains, draws: ChainDraws, gibbs: Transition, tune: int) -> Transition:
    """Proposals from a normal in place of most sweeps, if the posterior is near enough to one."""
    problem = chains.problem
    if problem.rows.has_gaps or problem.data.outliers or len(problem.free) > _NEARLY_NORMAL:
        return gibbs
    trial = Transition(Schedule(correlation=_PROPOSED), normal=_fit_normal(problem, draws))
    if trial.cost(problem) > gibbs.cost(problem):
        return gibbs
    # Independent proposals tell most about the covariance.
    run = chains.run(trial._replace(schedule=Schedule()), tune)
    if run.moves < _USEFUL_NORMAL:
        return gibbs
    return trial._replace(normal=_fit_normal(problem, run.draws))


def _fit_normal(problem: MixtureProblem, draws: ChainDraws) -> NormalFit:
    thetas, reference = align(draws.theta, draws.theta[0, -1], problem.named)
    values = coordinates(thetas.reshape(-1, *reference.shape), problem.free)
    root, whitening = _powers(np.cov(values, rowvar=False), 0.5, -0.5)
    return NormalFit(reference, problem.free, values.mean(axis=0), root, whitening)


def adapt(
    chains: Chains, modes: list[LocalMode[Hyper]], draws: ChainDraws, used: Transition, tune: int
) -> Transition:
    """A better transition than the one ``used`` for ``draws``, after about ``tune`` more steps.

    Chains that are slower together than alone sit in different modes, and get jumps. Slow weights
    show that components overlap; if more sweeps would be dear, the Hamiltonian move is tried.
    """
    problem = chains.problem
    draws = _leave_negligible_modes(chains, draws)
    thetas = align(draws.theta, draws.theta[0, -1], problem.named)[0]
    judged = problem.free[:: math.ceil(len(problem.free) / _JUDGED)].copy()
    values = np.stack([coordinates(chain, judged) for chain in thetas])
    values = np.dstack([values, np.exp(thetas[..., -1, -1])])
    spacing = used.schedule.sweeps * used.thin
    together = spacing * autocorrelation_times(values)
    # Up to a point, the sweeps that make draws independent cost less than recording those draws.
    free_sweeps = _FREE_COST / problem.cost
    tau = together.max()
    sweeps = math.ceil(max(min(tau - 0.5, free_sweeps), min(tau, _SLOW) / 4))
    transition = _overrelaxed(sweeps)
    is_first = not (used.leapfrog or used.proposal or used.split or used.normal)
    is_quick = tau < max(_SLOW, 2 * spacing) and not (used.leapfrog or used.proposal)
    if is_first and is_quick:
        transition = _with_split(chains, transition)
    if is_first and _SOME_OVERLAP < tau < 2 * _SLOW:
        transition = _with_normal(chains, draws, transition, tune)
    if transition.normal or is_quick:
        return transition

    alone = spacing * autocorrelation_times(values - values.mean(axis=1, keepdims=True))
    apart = (together / alone).max() > _APART
    overlap = alone[-problem.k :].max() > max(_SLOW / 2, 4 * free_sweeps, alone.max() / 8)
    if (overlap or used.leapfrog) and len(problem.free) <= _DENSE:
        plain = Transition(proposal=_jump_proposal(problem, modes, draws))
        faster, draws = _with_hamiltonian(chains, draws, plain, used.leapfrog, tune)
        if faster.leapfrog and faster.leapfrog.step_size > _USEFUL_STEP:
            transition = faster
    if not (apart or used.schedule.jump or (overlap and not transition.leapfrog)):
        return transition

    proposal = _jump_proposal(problem, modes, draws)
    # Jumps get half of the time, or two thirds if chains depend on them to meet.
    budget = transition.cost(problem) * (2 if apart or used.schedule.jump else 1)
    odds = min(budget / jump_cost(problem, proposal), 1.0)
    jumping = transition._replace(
        schedule=transition.schedule._replace(jump=odds), proposal=proposal
    )
    trial = jumping._replace(schedule=Schedule(jump=1.0))
    if chains.run(trial, tune // 10).jumps > (0 if apart else _USEFUL_JUMPS):
        return jumping
    return transition


def _leave_negligible_modes(chains: Chains, draws: ChainDraws) -> ChainDraws:
    """Move chains to the best one from modes that have next to none of its mass."""
    late = np.linspace(draws.df.shape[1] // 2, draws.df.shape[1] - 1, 7).astype(int)
    if chains.problem.k == 1 or len(chains.states) == 1:
        return draws
    masses = np.array(
        [
            approximate_log_mass(chains.problem, pick(draws, c, late))
            for c in range(len(chains.states))
        ]
    )
    lost = masses < masses.max() - NO_CHAIN
    for c in np.flatnonzero(lost):
        chains.states[c] = copy.deepcopy(chains.states[masses.argmax()])
    return pick(draws, ~lost)


def _jump_proposal(
    problem: MixtureProblem, modes: list[LocalMode[Hyper]], draws: ChainDraws
) -> JumpProposal:
    """A proposal with terms at the modes that the search found, and at some draws of each chain."""
    count, length = draws.df.shape[:2]
    spaced = np.linspace(0, length - 1, math.ceil(_PROPOSAL_TERMS / count)).astype(int)
    places = each_draw(pick(draws, slice(None), spaced))
    return proposal_at(problem, places + [(mode.theta, mode.extra) for mode in modes])


def _with_hamiltonian(
    chains: Chains, draws: ChainDraws, plain: Transition, before: Leapfrog | None, tune: int
) -> tuple[Transition, ChainDraws]:
    """``plain`` with a tuned Hamiltonian move, and ``draws`` extended by the tuning steps."""
    problem = chains.problem
    step_size = before.step_size if before else 0.4
    # On large data only a share of the transitions can afford the move.
    affordable_passes = max(MAX_COST / problem.cost, 3.0)
    reference = draws.theta[0, -1]
    for _ in range(_WINDOWS):
        reference = align(draws.theta, reference, problem.named)[1]
        most = np.clip(50 * affordable_passes, len(problem.free) / 2, 100)
        spaced = pick(draws, slice(None), slice(None, None, math.ceil(draws.df.shape[1] / most)))
        metric, momentum = _metric(chains, spaced, reference)
        parts = [draws]
        for update in range(_UPDATES):
            # Steps are short where the posterior is a curved ridge, and longer paths pay there.
            steps = min(math.ceil(1.8 / step_size**1.5), _MOST_STEPS)
            share = min(affordable_passes / (steps + 1), 1.0)
            leapfrog = Leapfrog(steps, step_size, reference, problem.free, metric, momentum)
            sweeps = math.ceil(share * steps / 3)
            trial = plain._replace(schedule=Schedule(sweeps, hamiltonian=1.0), leapfrog=leapfrog)
            run = chains.run(trial, math.ceil(share * tune / _WINDOWS / _UPDATES))
            step_size *= math.exp(2 * (run.moves - _ACCEPTANCE) / math.sqrt(update + 1))
            parts.append(pick(run.draws, slice(len(draws.df))))
        draws = ChainDraws(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
    return trial._replace(schedule=Schedule(sweeps, hamiltonian=share)), draws


def _metric(chains: Chains, draws: ChainDraws, reference: Array) -> tuple[Array, Array]:
    """The matrix M with M cov(gradients) M = cov(draws), and a square root of its inverse.

    For a Gaussian posterior this is its covariance, however little of it the draws have covered.
    """
    problem = chains.problem
    rows = unrounded(problem.rows, chains.states[0])
    flat = draws.theta.reshape(-1, *reference.shape)
    thetas = flat[np.arange(len(flat))[:, None], match_all(flat, reference, problem.named)]
    hypers = [hyper for _, hyper in each_draw(draws)]

    def work(first: int, stop: int) -> list[Array]:
        places = zip(thetas[first:stop], hypers[first:stop], strict=True)
        return [log_posterior(rows, *place, problem.prior, problem.free)[1] for place in places]

    # Threads repay only where a call outlasts the Python around it.
    slopes = np.vstack(in_threads(work, len(thetas), problem.cost if problem.cost > 5e4 else 0))
    slopes = np.nan_to_num(slopes).clip(-1e100, 1e100)
    values = coordinates(thetas, problem.free)
    # Under an extreme prior, rounding can leave an entry or its slope constant.
    scale = np.sqrt((values.std(axis=0) + 1e-100) / (slopes.std(axis=0) + 1e-100))
    ridge = 1e-3 * np.eye(len(problem.free))
    spread = np.cov(values / scale, rowvar=False) + ridge
    root, inverse_root = _powers(np.cov(slopes * scale, rowvar=False) + ridge, 0.5, -0.5)
    middle, momentum = _powers(root @ spread @ root, 0.5, -0.25)
    metric = inverse_root @ middle @ inverse_root
    return metric * scale * scale[:, None], root @ momentum / scale[:, None]


def _powers(matrix: Array, *exponents: float) -> list[Array]:
    values, vectors = np.linalg.eigh(matrix)
    values = values.clip(1e-12 * values[-1])
    return [(vectors * values**exponent) @ vectors.T for exponent in exponents]
