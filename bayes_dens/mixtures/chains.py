"""Markov chains on a mixture's posterior: where they start, and running them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics.threads import in_threads
from .._types import Array
from .kernels.chain import HELD_SWEEPS, SWEEP_SHARE, ChainDraws, Schedule, advance
from .kernels.conjugate import Conjugate
from .kernels.free import NormalFit
from .kernels.hamiltonian import Leapfrog
from .kernels.hierarchy import LEAST_DF, Hyper, State, move_hyper
from .kernels.jumps import (
    JUMP_TRIES,
    JumpProposal,
    complete_data_posterior,
    log_prior_over_proposal,
)
from .kernels.layout import ScaledRows, unpack
from .kernels.passes import memberships
from .problem import MixtureProblem
from .search import LocalMode, multistart

#: A piece of work lasts about this many nanoseconds, so that Ctrl-C and the bar get their turn.
PIECE = 1e8
#: A mode whose approximate log mass is this far below the best one's gets no chain (e⁻¹⁰ of the
#: mass would not show in the draws), or no jumps either (the margin allows for a poor estimate).
NO_CHAIN, NO_JUMPS = 10.0, 25.0
#: The starts, and the draws and thinning of the short chain from each. More find rarer modes.
_STARTS, _SETTLING_DRAWS, _SETTLING_THIN = 16, 5, 6
#: The most further starts where the first ones disagree, and their time budget in ns.
_MORE_STARTS, _MORE_COST = 48, 5e8
#: The most rows by which modes are told apart.
_COMPARED_ROWS = 2000


class RowSplit(NamedTuple):
    """The rows whose component is in doubt, and the columns of the rest."""

    doubtful: ScaledRows
    sure: Array


class Transition(NamedTuple):
    """What a chain does between two draws: ``thin`` rounds of the ``schedule``.

    With a ``split``, most sweeps draw the allocations of the doubtful rows alone.
    """

    schedule: Schedule = Schedule()
    leapfrog: Leapfrog | None = None
    proposal: JumpProposal | None = None
    normal: NormalFit | None = None
    thin: int = 1
    split: RowSplit | None = None

    def cost(self, problem: MixtureProblem) -> float:
        """Estimated nanoseconds."""
        sweeps, hamiltonian, jump = self.schedule[:3]
        if self.split:
            each = problem.pass_cost(self.split.doubtful) + problem.cost / HELD_SWEEPS
            return self.thin * sweeps * each
        if self.normal:
            return self.thin * (1 + SWEEP_SHARE * (sweeps + 1)) * problem.cost
        steps = self.leapfrog.steps + 1 if self.leapfrog else 0
        jumping = jump * jump_cost(problem, self.proposal) if self.proposal else 0
        return self.thin * ((sweeps + hamiltonian * steps) * problem.cost + jumping)

    def __str__(self) -> str:
        other = "Hamiltonian" if self.leapfrog else "Metropolis" if self.normal else ""
        moves = f"Gibbs and {other} moves" if other else "Gibbs sampling"
        jumps = " with jumps between modes" if self.schedule.jump else ""
        return moves + jumps + (f", thinned by {self.thin}" if self.thin > 1 else "")


def jump_cost(problem: MixtureProblem, proposal: JumpProposal) -> float:
    """Estimated nanoseconds for one round of jumps."""
    each_term = 100 + problem.k**2 * (15 + problem.d**2 / 2)
    return (JUMP_TRIES + 1) * (problem.cost + len(proposal.constants) * each_term)


class ChainRun(NamedTuple):
    """Draws by chain and draw, and the shares of Metropolis moves and jumps that were accepted."""

    draws: ChainDraws
    moves: float
    jumps: float


@dataclass(eq=False)
class Chains:
    """Chains that advance together, each on a thread and with a generator of its own."""

    problem: MixtureProblem
    states: list[State]
    rngs: Sequence[np.random.Generator]
    report: Callable[[int], None] | None = None

    def run(self, transition: Transition, count: int, keep_values: bool = False) -> ChainRun:
        """Take ``count`` draws from each chain."""
        problem = self.problem
        k, d = problem.k, problem.d
        values = problem.rows.columns.shape if keep_values else (0, 0)
        shapes = (k, d + 1, d + 1), (2,), (d,), (k, d), values
        draws = ChainDraws(*(np.ones((len(self.states), count, *shape)) for shape in shapes))
        *moves, split = transition
        rows, sure = split or (problem.rows, np.empty((0, 0)))

        gaps = True if rows.has_gaps else None
        named = problem.named if problem.named and k > 1 else None
        settings = problem.prior, *moves, gaps, named

        def work(first: int, stop: int) -> Array:
            accepted = np.zeros(2)
            for c in range(first, stop):
                out = ChainDraws(*(array[c, done : done + piece] for array in draws))
                state = self.states[c]._replace(values=rows.columns) if split else self.states[c]
                accepted += advance(rows, sure, state, *settings, self.rngs[c], out)
            return accepted

        cost = transition.cost(problem)
        piece = math.ceil(PIECE / cost)
        accepted = np.zeros(2)
        for done in range(0, count, piece):
            size = min(piece, count - done)
            accepted += sum(in_threads(work, len(self.states), cost * size))
            if self.report:
                self.report(size)
        moved, jumps = accepted / max(len(self.states) * count * transition.thin, 1)
        return ChainRun(draws, moved, jumps / JUMP_TRIES)


def pick(draws: ChainDraws, *index: int | slice | Array) -> ChainDraws:
    """``draws[index]``, for each of its arrays."""
    return ChainDraws(*(array[index] for array in draws))


def each_draw(draws: ChainDraws) -> list[tuple[Array, Hyper]]:
    """The mixture and hyperparameters of every draw."""
    cells = np.ndindex(draws.df.shape[:-1])
    return [(draws.theta[cell], Hyper(draws.df[cell], draws.scale[cell])) for cell in cells]


def proposal_at(problem: MixtureProblem, places: Sequence[tuple[Array, Hyper]]) -> JumpProposal:
    """The proposal with a term for each of these draws."""
    found = [
        complete_data_posterior(theta, problem.expect(theta)[1], hyper, problem.prior)
        for theta, hyper in places
    ]
    fields = zip(*(term.components for term in found), strict=True)
    constants = np.concatenate([term.constants for term in found])
    return JumpProposal(Conjugate(*map(np.concatenate, fields)), constants)


def approximate_log_mass(problem: MixtureProblem, draws: ChainDraws) -> float:
    """The log mass of the mode that some draws of one chain are in, by Chib's (1995) identity."""
    estimates = []
    for theta, hyper in each_draw(draws):
        log_likelihood, moments = problem.expect(theta)
        term = complete_data_posterior(theta, moments, hyper, problem.prior)
        log_ratio = log_prior_over_proposal(theta, hyper, problem.prior, term)
        estimates.append(log_likelihood + log_ratio)
    return float(np.nan_to_num(np.median(estimates), nan=-np.inf, neginf=-np.inf))


def find_modes(
    problem: MixtureProblem, count: int, rng: np.random.Generator
) -> list[LocalMode[Hyper]]:
    """The ends of short chains from at least ``count`` starts that may matter, the best first."""

    def settle(theta: Array, rng: np.random.Generator) -> LocalMode[Hyper]:
        variances = 1 / (unpack(theta)[2] ** 2).sum(axis=1)
        hyper = Hyper(np.add(LEAST_DF, 1.0), np.median(variances, axis=0).clip(1e-100, 1.0))
        move_hyper(hyper, theta, np.ones(problem.k), problem.form, 20, rng)
        state = start_at(problem, theta, hyper)
        run = Chains(problem, [state], [rng]).run(Transition(thin=_SETTLING_THIN), _SETTLING_DRAWS)
        score = approximate_log_mass(problem, pick(run.draws, 0, slice(-3, None)))
        return LocalMode(state.theta, score, state.hyper)

    cost = problem.cost * _SETTLING_DRAWS * _SETTLING_THIN
    more = min(_MORE_STARTS, int(_MORE_COST / cost))
    rivals = NO_CHAIN + _noise(problem)
    found = multistart(problem, settle, cost, max(count, _STARTS), rng, more, rivals)
    return [each for each in found if each.score >= found[0].score - NO_JUMPS - _noise(problem)]


def _noise(problem: MixtureProblem) -> float:
    """How far the scores of short chains in one mode may differ."""
    return math.sqrt(len(problem.free))


def start_at(problem: MixtureProblem, theta: Array, hyper: Hyper) -> State:
    """A state of its own, whose values are the middles of their intervals."""
    rows = problem.rows
    values = rows.columns.copy() if rows.has_gaps or rows.steps.any() else rows.columns
    return State(theta.copy(), copy.deepcopy(hyper), values)


def most_different(
    problem: MixtureProblem, modes: list[LocalMode[Hyper]], count: int
) -> list[State]:
    """Starts for ``count`` chains: the best mode, then those that it would cost most to miss.

    That cost is a mode's distance from those before, times its mass tempered by the scores' noise.
    The distance is the squared one between the matrices that say which rows are grouped together.
    """
    good = [each for each in modes if each.score >= modes[0].score - NO_CHAIN - _noise(problem)]
    rows = problem.counted.plain
    some = rows.columns[:, :: math.ceil(rows.columns.shape[1] / _COMPARED_ROWS)].copy()
    thetas = np.stack([each.theta for each in good])
    shares = memberships(rows._replace(columns=some), thetas, problem.form.diagonal)
    norms = ((shares @ shares.mT) ** 2).sum(axis=(1, 2))
    masses = np.exp([(each.score - modes[0].score) / _noise(problem) for each in good])
    chosen = [0]
    distance = np.full(len(good), np.inf)
    while len(chosen) < min(count, len(good)):
        products = ((shares @ shares[chosen[-1]].T) ** 2).sum(axis=(1, 2))
        distance = np.minimum(distance, norms + norms[chosen[-1]] - 2 * products)
        distance[chosen] = -np.inf
        chosen.append(int((masses * distance).argmax()))
    return [start_at(problem, good[i].theta, good[i].extra) for i in np.resize(chosen, count)]
