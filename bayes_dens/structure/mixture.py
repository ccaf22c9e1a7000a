"""Draw a mixture's posterior by independence Metropolis, from Student-t's about its modes.

The modes are found by climbs from the prior, and then from the best mode with one component
removed and another split in two. Modes that differ only by a symmetry count as one.
"""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._numerics.modes import Mode, climb
from .._numerics.posterior import MAX_ERROR, IntegrationError
from .._numerics.special import quiet
from .._types import Array
from ..errors import NotConjugateError
from ..ppl import importance
from ..ppl.points import Points, count_of, pick
from ..ppl.quadrature import prior_rows
from .routes import Outcome, Remainder
from .symmetry import VERIFIED, Components, Symmetry

# The constants are choices, made on the models of benchmarks/own_mixtures.py.
#: Past this many scalars, or orders of the components, the search costs more than NUTS.
MAX_SCALARS = 24
_MAX_ORDERS = 120
#: The climbs from the prior, the least climbs of each later round, and the most such rounds.
_FROM_PRIOR = 4
_LEAST_CLIMBS = 6
_MAX_ROUNDS = 8
#: A mode is dropped below this share of the best one's mass.
_NEGLIGIBLE = 1e-6
#: A mode's mirror image is climbed from if its log density is within this of the best mode's.
_PROMISING = 40.0
#: The draws of a pilot run, the most such runs, and the least draws of the final one.
_PILOT = 1000
_MAX_PILOTS = 8
_LEAST_PROPOSALS = 4000
#: Tuning ends at the first `efficiency`. Below the second, mass may lie where no proposal goes.
_GOOD = 0.5
_POOR = 0.25


class Modes(NamedTuple):
    """A posterior's ``distinct`` modes, the most massive first, and its symmetries.

    Those are ``images``: matrices on the sampler's space, of which the first is the identity.
    """

    distinct: list[Mode]
    images: Array

    def massive(self) -> list[Mode]:
        """Those that deserve a chain of their own."""
        least = self.distinct[0].log_mass + np.log(MAX_ERROR)
        return [mode for mode in self.distinct if mode.log_mass > least]

    def points(self) -> Array:
        """All modes, in all orders."""
        return np.concatenate([self.images @ mode.point for mode in self.distinct])


@quiet  # climbs reach far tails
def search_mixture(rest: Remainder, components: Components) -> Modes:
    """The modes of what is left of a mixture, or `IntegrationError`."""
    plan, rng = rest.plan, rest.rng
    prior = prior_rows(rest.target, rng)
    heights = rest.log_density(prior)
    starts = prior[np.argsort(-heights)[: min(_FROM_PRIOR, np.isfinite(heights).sum())]]
    steps = np.diff(np.quantile(prior, [0.25, 0.75], axis=0), axis=0) / 4
    images = np.eye(prior.shape[1])[None]
    modes = _distinct(climb(rest.log_density, starts, steps + 0 * starts), images)
    if not modes:
        raise IntegrationError("no mode was found")

    near = rest.target.constrain(modes[0].point + _offsets(modes[0], VERIFIED, rng) / 4)
    near = plan.propose(near, VERIFIED, rng)[0] if plan.collapsed else near
    exact = components.exact(near)
    exchanges = exact or components.nearest(near)
    if math.prod(math.factorial(own.count) for own in exchanges) > _MAX_ORDERS:
        raise IntegrationError("its components have too many orders")
    if exact:
        images = _in_all_orders(rest, exact, rest.target.constrain(images[0])).mT
        modes = _distinct(modes, images)

    for _ in range(_MAX_ROUNDS):
        starts = _splits(rest, exchanges, modes[0])
        if not exact:
            starts = np.concatenate([starts, _mirrored(rest, exchanges, modes)])
        known = modes
        found = climb(rest.log_density, starts, modes[0].sds + 0 * starts)
        modes = _distinct(known + found, images)
        if all(any(_is_near(old, mode.point, images) for old in known) for mode in modes):
            break
    return Modes(modes, images)


def _offsets(mode: Mode, count: int, rng: np.random.Generator) -> Array:
    return rng.standard_normal((count, len(mode.point))) @ mode.axes.T


def _in_all_orders(
    rest: Remainder, exchanges: list[Symmetry], points: Points, keep: tuple[str, ...] = ()
) -> Array:
    """Rows of the sampler's space, by order and point. Those with transforms to ``keep`` stay."""
    count = total = count_of(points)
    for exchange in exchanges:
        orders = np.array(list(permutations(range(exchange.count))))
        points = pick(points, np.tile(np.arange(total), len(orders)))
        kept = {k: v for k, v in points.items() if rest.target.variables[k].transform in keep}
        points = exchange.taken(points, orders.repeat(total, axis=0)) | kept
        total *= len(orders)
    return rest.target.unconstrain(points).reshape(total // count, count, -1)


def _splits(rest: Remainder, exchanges: list[Symmetry], mode: Mode) -> Array:
    """Starts about a mode, in each of which one component has moved next to another.

    They scatter by about half a component's own width, which is its error times the root of the
    number of rows. Each is in the order that the model likes best.
    """
    moves = [(own, pair) for own in exchanges for pair in permutations(range(own.count), 2)]
    offsets = _offsets(mode, max(len(moves), _LEAST_CLIMBS), rest.rng) * rest.plan.work**0.5 / 3
    points, opposite = (rest.target.constrain(mode.point + side * offsets) for side in (1, -1))
    points = {name: np.array(values) for name, values in points.items()}
    for i in range(len(offsets) if moves else 0):
        exchange, (source, place) = moves[i % len(moves)]
        order = np.where(np.arange(exchange.count) == place, source, np.arange(exchange.count))
        copied, other = (exchange.taken(pick(v, [i]), order[None]) for v in (points, opposite))
        for name, values in points.items():
            values[i] = np.where(copied[name][0] == values[i], values[i], other[name][0])
    starts = _in_all_orders(rest, exchanges, points)
    heights = rest.log_density(np.concatenate(starts)).reshape(starts.shape[:2])
    return starts[heights.argmax(axis=0), np.arange(len(offsets))][heights.max(axis=0) > -np.inf]


def _mirrored(rest: Remainder, exchanges: list[Symmetry], modes: list[Mode]) -> Array:
    """The modes with their components in other orders, where that may lead to a new mode."""
    points = rest.target.constrain(np.array([mode.point for mode in modes]))
    starts = np.concatenate(_in_all_orders(rest, exchanges, points, keep=("ordered", "chain")))
    starts = starts[rest.log_density(starts) > modes[0].height - _PROMISING]
    same = np.eye(starts.shape[1])[None]
    return starts[[not any(_is_near(mode, start, same) for mode in modes) for start in starts]]


def _is_near(mode: Mode, point: Array, images: Array) -> bool:
    """Whether some image of the point is as near to the mode as its own draws are."""
    return bool(mode.lengths(images @ point - mode.point).min() < 1 + math.sqrt(len(point)))


def _distinct(modes: list[Mode], images: Array) -> list[Mode]:
    """The modes that have mass, each once.

    A climb may end on a repeated value with a scale at the limit of floats. That is no mode.
    """
    sound = [m for m in modes if np.isfinite(m.log_mass) and all(m.sds > 1e-14 * abs(m.point))]
    kept: list[Mode] = []
    for mode in sorted(sound, key=lambda mode: -mode.height):
        if not any(_is_near(other, mode.point, images) for other in kept):
            kept.append(mode)
    kept.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in kept if mode.log_mass > kept[0].log_mass + np.log(_NEGLIGIBLE)]


@quiet  # proposals reach far tails
def by_independence_metropolis(rest: Remainder, modes: Modes) -> Outcome:
    """Draws of the symmetric posterior, or `IntegrationError` if no proposal comes near it."""
    (chains, draws), rng = rest.shape, rest.rng
    parts = [importance.student(mode.point, mode.axes) for mode in modes.distinct]
    shares = softmax([mode.log_mass / 2 for mode in modes.distinct])  # so that all get a look
    proposal = importance.MixtureProposal(parts, shares, modes.images)
    thinning = 0  # until the proposal is tuned
    for pilot in range(_MAX_PILOTS + 1):
        length = max(thinning * draws, _LEAST_PROPOSALS // chains + 1)
        rows = proposal.sample(rng, chains * length if thinning else _PILOT)
        heights = rest.log_density(rows)
        log_ratios = heights - proposal.log_density(rows)
        share = importance.efficiency(log_ratios)
        if thinning and share * thinning > 0.75 and share > _POOR:
            break
        proposal = proposal.fitted(rows, log_ratios, grow=pilot > 0 and share < _GOOD)
        is_tuned = share > (_GOOD if pilot < _MAX_PILOTS - 3 else _POOR)
        thinning = math.ceil(1 / share) if is_tuned else 0
    else:
        raise IntegrationError("a pilot run found the posterior too far from any proposal")

    states = importance.independence_metropolis(log_ratios.reshape(chains, length), rng)
    kept = states[:, ::thinning][:, -draws:].ravel()
    images = modes.images[rng.integers(len(modes.images), size=len(kept))]
    rows = (images @ rows[kept, :, None])[..., 0]
    some = slice(None, None, max(len(kept) // VERIFIED, 1))
    if not np.abs(rest.log_density(rows[some]) - heights[kept][some]).max() <= MAX_ERROR:
        raise NotConjugateError("the model's own density does not confirm its symmetry")
    statistics = {"diverging": np.zeros(rest.shape, dtype=bool)}
    tree = rest.plan.complete(rest.target.constrain(rows), statistics, rest.shape, rng)
    log_evidence, noise = importance.log_mean_and_error(log_ratios)
    return Outcome("independence Metropolis", tree, (log_evidence, 4 * noise))
