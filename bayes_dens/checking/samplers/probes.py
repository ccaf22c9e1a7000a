"""Where a conditional is tested: at which values of the other variables, and of its own."""

from collections.abc import Callable

import numpy as np

from ..._types import Array
from ...ppl.generative import generative, is_vague
from ...ppl.points import Points, count_of, join, pick, within_float_range
from ...ppl.target import Target
from ...structure.conditionals import points_near_start
from ..claims import CheckSetup, Claim
from ..methods.density import holding, model_density, widened
from ..user_functions import FunctionError

#: A claimed conditional, given one point of all variables.
type ClaimAt = Callable[[Points], Claim]

#: Values of the other variables: so many to start from, and as many again from sweeps. With these
#: counts `benchmarks.calibrate_checks` catches every wrong conditional of its corpus.
_STARTS = 8
#: So many probes of each kind, at each value of the other variables.
_PROBES = 6


def choose_settings(target: Target, claims: list[ClaimAt], rng: np.random.Generator) -> Points:
    """Possible values of all variables, the most probable first.

    They lie around the model's start and in its prior, and where Gibbs sweeps with the claims lead
    from there. A sweep may not lower the density much, so a wrong claim leads no other astray.
    """
    starts = points_near_start(target, np.geomspace(0.3, 2, _STARTS))
    prior = generative(target).simulate(_STARTS, rng)
    for name, variable in target.variables.items():
        if variable.discrete:
            starts[name] = prior[name] if prior else _random_walk(target, starts, name, rng)
    if prior and not is_vague(prior):
        half = slice(_STARTS // 2)
        starts = join(pick(starts, half), pick({name: prior[name] for name in starts}, half))
    possible = np.isfinite(model_density(target, starts).value)
    starts = join(pick(starts, possible), target.initial())
    starts = pick(starts, np.resize(np.arange(max(count_of(starts) - 1, 1)), _STARTS))
    found = [starts]
    state = pick(starts, slice(_STARTS // 2))
    for _ in range(2):
        for claim_at in claims:
            state = _sweep(target, claim_at, state, rng)
        found.append(state)
    settings = join(*found)
    return pick(settings, np.argsort(-target.log_density(settings), kind="stable"))


def _random_walk(target: Target, points: Points, name: str, rng: np.random.Generator) -> Array:
    """Values of a discrete variable, after a random walk over its support."""
    values = points[name].copy()
    for turn in range(min(30 * values[0].size, 200)):
        moved = values.copy()
        cells = moved.reshape(len(moved), -1)
        cells[:, turn % cells.shape[1]] += rng.choice([-3, -1, 1, 3], len(cells))
        kept = np.isfinite(target.log_density(points | {name: moved}))
        values[kept] = moved[kept]
    return values


def _sweep(target: Target, claim_at: ClaimAt, state: Points, rng: np.random.Generator) -> Points:
    """Each point, with the claim's variables drawn from it."""
    proposals = []
    for i in range(count_of(state)):
        setting = pick(state, [i])
        try:
            draw = claim_at(setting).draw
            proposals.append(setting | draw(rng, 1) if draw else setting)
        except FunctionError:
            proposals.append(setting)
    moved = join(*proposals)
    after, before = target.log_density(join(moved, state)).reshape(2, -1)
    kept = (after > before - 20 - target.graphs.size) & np.isfinite(after)
    kept &= target.allows(moved)
    return pick(join(moved, state), np.arange(len(kept)) + len(kept) * ~kept)


def choose_probes(setup: CheckSetup, setting: Points, settings: Points) -> tuple[Points, Array]:
    """Points at one ``setting``, and which of them are in the claim's bulk.

    They are the claim's draws, points far beyond, and the variable's values at other ``settings``.
    """
    target, claim, rng = setup.target, setup.claim, setup.rng
    variables = {name: target.variables[name] for name in setup.layouts}
    elsewhere = pick(settings, rng.permutation(count_of(settings))[:_PROBES])
    bulk = claim.draw(rng, _PROBES) if claim.draw else join(setting, elsewhere)
    bulk = {name: bulk[name] for name in variables}
    groups = [bulk, elsewhere]
    if any(v.shape for v in variables.values()):  # changing all entries at once is unlikely
        one_entry = pick(bulk, np.arange(_PROBES))
        for name in (name for name, variable in variables.items() if variable.elementwise):
            cells = one_entry[name].reshape(_PROBES, -1)
            at = np.arange(_PROBES), rng.integers(cells.shape[1], size=_PROBES)
            cells[at] = elsewhere[name].reshape(_PROBES, -1)[at]
        groups.append(one_entry)
    if not any(variable.discrete and variable.shape for variable in variables.values()):
        groups.append(widened(target, holding(setting, bulk), 2 * _PROBES, rng))
    own = join(*groups)
    usable = within_float_range(own)
    return holding(setting, pick(own, usable)), np.flatnonzero(usable) < count_of(bulk)
