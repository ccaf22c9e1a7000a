"""Running and tuning the chains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics.mixture_moves import Leapfrog, advance, log_posterior
from .._numerics.threads import in_threads
from .diagnostics import autocorrelation_time
from .labels import align
from .problem import Problem

TUNE = 500
#: Gibbs sweeps per effective draw above which the Hamiltonian move repays its cost.
_SLOW = 8
#: The most free parameters for which a dense metric can be estimated from the warm-up.
_DENSE = 600
_LEAST_TO_ADAPT = 100
_ACCEPTANCE, _MOST_STEPS = 0.7, 32
_WINDOWS, _UPDATES = 3, 10
#: Limits on the work a kept draw, in rough nanoseconds.
MAX_COST = 5e6


class Transition(NamedTuple):
    """One step of a chain: ``sweeps`` Gibbs sweeps, then a Hamiltonian move if there is one."""

    sweeps: int = 1
    leapfrog: Leapfrog | None = None

    @property
    def passes(self) -> float:
        """Passes over the data, on average."""
        return self.sweeps + (
            self.leapfrog.odds * (self.leapfrog.steps + 1) if self.leapfrog else 0
        )

    def __str__(self) -> str:
        return "Gibbs and Hamiltonian moves" if self.leapfrog else "Gibbs sampling"


@dataclass(eq=False)
class Chains:
    """Chains that advance together, each on a thread and with a generator of its own."""

    problem: Problem
    states: np.ndarray
    rngs: list[np.random.Generator]
    report: Callable[[int], None] = lambda draws: None

    def run(self, transition: Transition, count: int, thin: int = 1) -> tuple[np.ndarray, float]:
        """Draws of shape (chain, count, ...), and the mean Hamiltonian acceptance."""
        problem, accepted = self.problem, 0.0
        draws = np.empty((len(self.states), count, *self.states.shape[1:]))

        def work(start: int, stop: int) -> float:
            columns, prior, rngs = problem.columns, problem.prior, self.rngs
            return sum(
                advance(columns, self.states[c], prior, *transition, thin, rngs[c], part[c])
                for c in range(start, stop)
            )

        # Coming back to Python between pieces lets the bar move and Ctrl-C through.
        cost = problem.cost * transition.passes * thin
        piece = math.ceil(1e8 / cost)
        for done in range(0, count, piece):
            part = draws[:, done : done + piece]
            accepted += sum(in_threads(work, len(part), cost * part.shape[1]))
            self.states = part[:, -1].copy()
            self.report(part.shape[1])
        return draws, accepted / max(len(draws) * count, 1)


def tuned(chains: Chains, tune: int) -> Transition:
    """Burn in with Gibbs sweeps, see how fast they mix, and choose the transition."""
    if tune < _LEAST_TO_ADAPT:
        chains.run(Transition(), tune)
        return Transition()
    pilot = chains.run(Transition(), tune // 2)[0]
    return adapt(chains, pilot[:, tune // 10 :], Transition(), tune // 2)


def adapt(
    chains: Chains, draws: np.ndarray, used: Transition, tune: int, thin: int = 1
) -> Transition:
    """A better transition than the one ``used`` for ``draws``, after about ``tune`` steps."""
    problem, free = chains.problem, chains.problem.free()
    draws, reference = align(draws, draws[0, -1])
    if used.leapfrog is None:
        values = np.moveaxis(_coordinates(draws, free), 2, 0)
        slowness = autocorrelation_time(values - values.mean(axis=2, keepdims=True)).max()
        slowness *= used.sweeps * thin
        if slowness < _SLOW or len(free) > _DENSE:
            return Transition(math.ceil(min(slowness, _SLOW) / 4))
    step_size = used.leapfrog.step_size if used.leapfrog else 0.4
    # On large data only a share of the transitions can afford the move.
    check_size_limit = max(MAX_COST / problem.cost, 3.0)
    for _ in range(_WINDOWS):
        stride = math.ceil(draws.shape[1] / np.clip(50 * check_size_limit, len(free) / 2, 300))
        metric, momentum = _metric(problem, draws[:, ::stride], free)
        window = []
        for update in range(_UPDATES):
            # A short step betrays a curved ridge, along which longer paths pay.
            steps = min(math.ceil(1.8 / step_size**1.5), _MOST_STEPS)
            share = min(check_size_limit / (steps + 1), 1.0)
            leapfrog = Leapfrog(steps, step_size, 1.0, reference, free, metric, momentum)
            used = Transition(math.ceil(share * steps / 3), leapfrog)
            part, accepted = chains.run(used, math.ceil(share * tune / _WINDOWS / _UPDATES))
            step_size *= math.exp(2 * (accepted - _ACCEPTANCE) / math.sqrt(update + 1))
            window.append(part)
        draws, reference = align(np.concatenate([draws, *window], axis=1), reference)
    return Transition(used.sweeps, leapfrog._replace(odds=share))


def _coordinates(draws: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The free entries as the Hamiltonian move sees them: log pivots, and log ratios of weights."""
    k, i, j = free.T
    values, weight = draws[..., k, i, j], j == draws.shape[-1] - 1
    values[..., weight] -= draws[..., :1, -1, -1]
    pivot = (i == j) & ~weight
    values[..., pivot] = np.log(values[..., pivot])
    return values


def _metric(problem: Problem, draws: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix M with M cov(gradients) M = cov(draws), and a square root of its inverse.

    For a Gaussian posterior this is its covariance, however little of it the draws have covered.
    """
    flat = draws.reshape(-1, *draws.shape[2:])

    def work(start: int, stop: int) -> list[np.ndarray]:
        return [log_posterior(problem.columns, t, problem.prior, free)[1] for t in flat[start:stop]]

    # Threads repay only where a call outlasts the Python around it.
    slopes = np.vstack(in_threads(work, len(flat), problem.cost * (problem.cost > 5e4)))
    values = _coordinates(flat, free)
    # Under an extreme prior, rounding can leave an entry or its slope constant.
    scale = np.sqrt((values.std(axis=0) + 1e-100) / (slopes.std(axis=0) + 1e-100))
    ridge = 1e-3 * np.eye(len(free))
    spread = np.cov(values / scale, rowvar=False) + ridge
    root, inverse_root = _powers(np.cov(slopes * scale, rowvar=False) + ridge, 0.5, -0.5)
    middle, momentum = _powers(root @ spread @ root, 0.5, -0.25)
    metric = inverse_root @ middle @ inverse_root
    return metric * scale * scale[:, None], root @ momentum / scale[:, None]


def _powers(matrix: np.ndarray, *exponents: float) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    values = values.clip(1e-12 * values[-1])
    return [(vectors * values**exponent) @ vectors.T for exponent in exponents]
