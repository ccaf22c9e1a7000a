"""An approximation of the whole posterior, to jump between its modes and to find its evidence.

It is an equal mixture of conjugate posteriors, called anchors, each given the memberships that one
earlier draw implies (Frühwirth-Schnatter 2004). Labels carry no meaning, so an anchor meets a
mixture under the labels that suit it best, and densities are of unlabelled mixtures.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.jit import jit
from ..._numerics.types import Array
from .conjugate import Conjugate, Form, draw, log_constant, log_kernels, update
from .hierarchy import Hyper, Prior, conjugate_stand_in, log_prior
from .labels import cheapest_assignment
from .layout import Rows, copy_into, precisions
from .passes import expect

#: An anchor whose log density is this far below another's adds nothing to their sum.
_NOTHING = 30.0


class Anchors(NamedTuple):
    """The components of M anchors one after another, and each anchor's `log_constant`."""

    components: Conjugate
    constants: Array


@jit
def anchor_at(theta: Array, moments: Array, hyper: Hyper, prior: Prior) -> Anchors:
    """The one anchor that ``theta`` implies, given the data's expected ``moments`` under it."""
    posterior = update(conjugate_stand_in(theta, hyper, prior), theta, moments, prior.form)
    return Anchors(posterior, np.full(1, log_constant(posterior, prior.form)))


@jit
def _log_density(anchors: Anchors, theta: Array, form: Form) -> float:
    count = len(theta)
    kernels = log_kernels(anchors.components, theta, precisions(theta), form)
    cost = np.empty((count, count))
    result = -np.inf
    for m in range(len(anchors.constants)):
        bound = anchors.constants[m]
        for s in range(count):
            best = -np.inf
            for k in range(count):
                best = max(best, kernels[m * count + s, k])
                cost[s, k] = min(-kernels[m * count + s, k], 1e100)
            bound += best
        if bound > result - _NOTHING:
            order = cheapest_assignment(cost)
            logp = anchors.constants[m]
            for s in range(count):
                logp -= cost[s, order[s]]
            result = max(result, logp) + math.log1p(math.exp(-abs(result - logp)))
    return result - math.log(len(anchors.constants))


@jit
def log_prior_over_anchors(theta: Array, hyper: Hyper, prior: Prior, anchors: Anchors) -> float:
    """The log of the prior's density over the anchors'."""
    unlabelled = log_prior(theta, hyper, prior) + math.lgamma(len(theta) + 1)
    return unlabelled - _log_density(anchors, theta, prior.form)


@jit
def propose(anchors: Anchors, form: Form, rng: np.random.Generator) -> tuple[Array, bool]:
    """A draw from a random anchor, and whether its labels suit that anchor best, as they must."""
    alpha, mu, kappa, nu, psi = anchors.components
    count = len(alpha) // len(anchors.constants)
    first = count * int(rng.random() * len(anchors.constants))
    own = slice(first, first + count)
    anchor = Conjugate(alpha[own], mu[own], kappa[own], nu[own], psi[own])
    theta = draw(anchor, form, rng)
    cost = log_kernels(anchor, theta, precisions(theta), form)
    for s in range(count):
        for k in range(count):
            cost[s, k] = min(-cost[s, k], 1e100)
    order = cheapest_assignment(cost)
    in_order = True
    for k in range(count):
        in_order &= order[k] == k
    return theta, in_order


@jit
def jump(
    rows: Rows,
    theta: Array,
    hyper: Hyper,
    prior: Prior,
    anchors: Anchors,
    tries: int,
    rng: np.random.Generator,
) -> int:
    """Independence Metropolis steps from the anchors, in place; return how many are accepted."""
    current = expect(rows, theta, prior.form.diagonal)[0]
    current += log_prior_over_anchors(theta, hyper, prior, anchors)
    accepted = 0
    for _ in range(tries):
        proposal, in_order = propose(anchors, prior.form, rng)
        if in_order:
            proposed = expect(rows, proposal, prior.form.diagonal)[0]
            proposed += log_prior_over_anchors(proposal, hyper, prior, anchors)
            if proposed - current > -rng.standard_exponential():
                copy_into(proposal, theta)
                current = proposed
                accepted += 1
    return accepted
