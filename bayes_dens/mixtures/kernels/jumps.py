"""An approximation of the whole posterior, as the proposal for mode jumps and bridge sampling.

It is an equal mixture of complete-data posteriors, each given the responsibilities under one
earlier draw: the importance density of Frühwirth-Schnatter (2004). The order of unnamed components
carries no meaning, so each of these terms meets a mixture in the order that suits it best, and
densities are of unordered mixtures.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._types import Array
from .conjugate import Conjugate, kernel_costs, log_constant, log_outlier_density, redraw, update
from .hierarchy import Hyper, KernelPrior, State, expected_prior, log_prior
from .labels import cheapest_assignment
from .layout import TINY, ScaledRows, copy_into, precision
from .passes import expect

#: The candidates in one round of jumps, which share the density of the current state.
JUMP_TRIES = 3
#: A term whose log density is this far below another's adds under 1e-13 of their sum.
_NOTHING = 30.0


class JumpProposal(NamedTuple):
    """The components of M terms one after another, and each term's `log_constant`."""

    components: Conjugate
    constants: Array


@jit
def complete_data_posterior(
    theta: Array, moments: Array, hyper: Hyper, prior: KernelPrior
) -> JumpProposal:
    """A proposal of one term, given the data's expected ``moments`` under ``theta``.

    The hierarchy gives way to a conjugate prior that is like it near ``theta``.
    """
    given, mean_taus = expected_prior(theta, hyper, prior)
    for k in range(len(theta) if prior.learned else 0):
        given.kappa[k] = np.inf
        for j in range(len(hyper.scale)):
            matching = max(mean_taus[k, j] / precision(theta[k], j, j), TINY)
            given.kappa[k] = min(given.kappa[k], matching)
    posterior = update(given, theta, moments, prior.form)
    return JumpProposal(posterior, np.full(1, log_constant(posterior, prior.form)))


@jit
def _log_density(proposal: JumpProposal, theta: Array, prior: KernelPrior) -> float:
    count = len(theta)
    costs = kernel_costs(proposal.components, theta, prior.form)
    result = -np.inf
    for m in range(len(proposal.constants)):
        cost = costs[m * count : (m + 1) * count]
        outliers = proposal.components.outliers[2 * m : 2 * m + 2]
        logp = bound = proposal.constants[m] + log_outlier_density(outliers, theta)
        for s in range(count):
            least = np.inf
            for k in range(count):
                least = min(least, cost[s, k])
            bound -= least
        if bound > result - _NOTHING:
            order = cheapest_assignment(cost, prior.named)
            for s in range(count):
                logp -= cost[s, order[s]]
            result = max(result, logp) + math.log1p(math.exp(-abs(result - logp)))
    return result - math.log(len(proposal.constants))


@jit
def log_prior_over_proposal(
    theta: Array, hyper: Hyper, prior: KernelPrior, proposal: JumpProposal
) -> float:
    """The log of the prior's density over the proposal's."""
    unlabelled = log_prior(theta, hyper, prior) + math.lgamma(len(theta) - prior.named + 1)
    return unlabelled - _log_density(proposal, theta, prior)


@jit
def propose(
    proposal: JumpProposal, prior: KernelPrior, rng: np.random.Generator
) -> tuple[Array, bool]:
    """A draw from a random term, and whether its labels suit that term best, as they must."""
    alpha, mu, kappa, nu, psi, outliers = proposal.components
    count = len(alpha) // len(proposal.constants)
    m = int(rng.random() * len(proposal.constants))
    own = slice(m * count, (m + 1) * count)
    pair = slice(2 * m, 2 * m + 2)
    term = Conjugate(alpha[own], mu[own], kappa[own], nu[own], psi[own], outliers[pair])
    d = mu.shape[1]
    theta = redraw(term, np.zeros((count, d + 1, d + 1)), 0.0, prior.form, rng)
    order = cheapest_assignment(kernel_costs(term, theta, prior.form), prior.named)
    in_order = True
    for k in range(count):
        in_order &= order[k] == k
    return theta, in_order


@jit
def jump(
    rows: ScaledRows,
    state: State,
    prior: KernelPrior,
    proposal: JumpProposal,
    rng: np.random.Generator,
) -> int:
    """Independence Metropolis-Hastings steps, in place; return how many are accepted."""
    theta, hyper, _ = state
    current = expect(rows, theta, prior.form.diagonal)[0]
    current += log_prior_over_proposal(theta, hyper, prior, proposal)
    accepted = 0
    for _ in range(JUMP_TRIES):
        candidate, in_order = propose(proposal, prior, rng)
        if in_order:
            proposed = expect(rows, candidate, prior.form.diagonal)[0]
            proposed += log_prior_over_proposal(candidate, hyper, prior, proposal)
            if proposed - current > -rng.standard_exponential():
                copy_into(candidate, theta)
                current = proposed
                accepted += 1
    return accepted
