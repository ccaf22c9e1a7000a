"""The posterior of a PyMC model with up to three free scalars, by numerical integration.

Points are rows in the sampler's space, where every coordinate is unbounded.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from .._numerics.cubature import Accuracy
from .._numerics.modes import LogDensity, Mode, find_modes
from .._numerics.posterior import (
    MAX_COORDINATES,
    MAX_ERROR,
    GridPosterior,
    integrate_about,
    without_nan,
)
from .._numerics.special import quiet
from .._types import Array
from .points import Points
from .target import Target

#: A first scan costs about this many values of data times probes, within the bounds below: a few
#: milliseconds. A density with several modes gets scans `_DENSER` times as dense, up to a cost of
#: about a second. The manual states what these find; `benchmarks/calibrate_sample.py` measures it.
_FIRST_COST = 2e5
_LAST_COST = 3e7
_LEAST_PROBES = 256
_MOST_FIRST_PROBES = 1024
_MOST_PROBES = 70_000
_DENSER = 8
#: The prior's draws, and the share of a coordinate's probes that lies beyond them on each side.
_PRIOR_DRAWS = 64
_TAIL = 1 / 8
#: The probes go on to this many times the range of the prior's draws, for data in conflict with it.
_REACH = 1e6


def can_integrate(target: Target) -> bool:
    """Whether the model's free scalars are few, continuous and not periodic."""
    variables = target.variables.values()
    is_real = not any(v.discrete or v.transform == "circular" for v in variables)
    return is_real and target.graphs.size <= MAX_COORDINATES


def unconstrained(target: Target, log_density: Callable[[Points], Array]) -> LogDensity:
    """A log density of the model's variables, as one of rows in the sampler's space."""

    def at(rows: Array) -> Array:
        return log_density(target.constrain(rows)) + log_jacobian(target, rows)

    return at


def log_jacobian(target: Target, rows: Array, names: list[str] | None = None) -> Array:
    """The log Jacobian of the way from the sampler's space to these variables, by default all."""
    terms = target.log_jacobians(rows)
    return np.sum([terms[k].reshape(len(rows), -1).sum(axis=1) for k in names or terms], axis=0)


def grid_posterior(
    target: Target, log_density: LogDensity, accuracy: Accuracy, rng: np.random.Generator
) -> GridPosterior:
    """Integrate a density of the model's variables, with a search for modes across their prior."""
    density = without_nan(log_density)
    [modes] = search_prior(target, density, accuracy.negligible, rng, 1, target.work)
    return integrate_about(density, modes, accuracy)


@quiet  # probes and climbs reach far tails, where densities overflow
def search_prior(
    target: Target,
    log_density: LogDensity,
    negligible: float,
    rng: np.random.Generator,
    searches: int,
    work: int,
    starts: Array | None = None,
) -> list[list[Mode]]:
    """The modes that each of several independent searches across the prior finds.

    One mode, seen by all, ends the search. Otherwise the density may be rough, so the scans grow
    denser until they find nothing new, or until their cost is too high at ``work`` values a probe.
    All searches also climb from the ``starts``, by default the model's own.
    """
    start = target.unconstrain(target.initial()) if starts is None else starts
    prior = prior_rows(target, rng)
    count = int(np.clip(_FIRST_COST / work, _LEAST_PROBES, _MOST_FIRST_PROBES))
    known: list[list[Mode]] = [[] for _ in range(searches)]
    while True:
        scans = [_probe_points(target, prior, count, rng) for _ in known]
        found = find_modes(log_density, start, 1.0, scans, negligible, known)
        is_simple = all(len(own) == 1 for own in found)
        is_settled = all(map(_is_unchanged, known, found))
        count *= _DENSER
        if count > min(_LAST_COST / work, _MOST_PROBES):
            return found
        if (is_simple or is_settled) and searches_agree(found):
            return found
        known = found


def searches_agree(found: list[list[Mode]]) -> bool:
    """Whether all searches have found the same mass."""
    return all(_agree(found[0], own) for own in found)


def _is_unchanged(before: list[Mode], after: list[Mode]) -> bool:
    """Whether a denser scan has left the number of modes, and about their mass, as they were."""
    if not before or len(before) != len(after):
        return False
    # Laplace's approximation from rough widths differs by up to a factor of 2 between climbs.
    return abs(after[0].log_mass - before[0].log_mass) < 1


def _agree(first: list[Mode], second: list[Mode]) -> bool:
    """Whether the modes that only one of them has hold less than the integrator's error."""
    masses = {id(mode): mode.log_mass for mode in first + second}
    shared = {*map(id, first)} & {*map(id, second)}
    if not shared:
        return False
    shares = dict(zip(masses, softmax(list(masses.values())), strict=True))
    return sum(shares[key] for key in shared) > 1 - MAX_ERROR


def prior_rows(target: Target, rng: np.random.Generator) -> Array:
    """Draws from the prior if it has any, and a point on either side of the model's start."""
    start = target.unconstrain(target.initial())
    prior = None if target.data else target.prior_draws(_PRIOR_DRAWS, rng)
    draws = target.unconstrain(prior) if prior else start
    rows = np.concatenate([draws, start - 1, start + 1])
    return rows[np.isfinite(rows).all(axis=1)]


def _probe_points(target: Target, prior: Array, count: int, rng: np.random.Generator) -> Array:
    """A Halton sequence, mapped in each coordinate to the prior's quantiles and to far tails.

    Beyond the quantiles, the distances grow geometrically. The ``prior`` rows are probes too, since
    they fall in any spike of the prior, however narrow.
    """
    knots = np.quantile(prior, np.linspace(0, 1, 9), axis=0)
    from scipy.stats import qmc  # half a second, which most models need not wait

    places = qmc.Halton(knots.shape[1], rng=rng).random(count)
    for name, variable in target.variables.items():
        for column in range(knots.shape[1])[target.columns[name]]:
            place = places[:, column]
            bulk = np.interp(place, np.linspace(_TAIL, 1 - _TAIL, len(knots)), knots[:, column])
            beyond = (place - place.clip(_TAIL, 1 - _TAIL)) / _TAIL
            if variable.transform:  # a logarithm or a logit, so even steps are geometric
                places[:, column] = bulk + math.log(_REACH) * beyond
            else:
                unit = np.ptp(knots[:, column]) / len(knots)
                places[:, column] = bulk + unit * np.sinh(math.asinh(_REACH * len(knots)) * beyond)
    return np.concatenate([prior, places])
