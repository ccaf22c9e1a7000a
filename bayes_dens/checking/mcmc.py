"""The MCMC test: sample the model, and compare the draws with the claimed marginals."""

from typing import Any, NamedTuple

import numpy as np

from ..distributions.layouts import Layout
from ..ppl.target import Draws, Settings, Target
from .claims import Claim
from .comparison import McmcResult, blocks, judge, summary_table, trouble

DRAWS = 2000
#: Past this rounding error in the log density, NUTS cannot follow it.
_MAX_NOISE = 0.5


class Run(NamedTuple):
    """The last run's verdict, table and draws, and the draws of every run."""

    result: McmcResult
    table: Any
    draws: Draws | None
    history: list[Draws]


def compare(
    layouts: dict[str, Layout], claim: Claim, draws: Draws, rng: np.random.Generator
) -> Run:
    """Judge draws that are already there."""
    table = summary_table(blocks(layouts, claim.marginals, draws), rng)
    return Run(judge(table, draws), table, draws, [draws])


def mcmc_test(
    target: Target,
    layouts: dict[str, Layout],
    claim: Claim,
    guide: Claim | None,
    options: dict[str, Any],
    rng: np.random.Generator,
) -> Run:
    """Sample, and once more, longer and with smaller steps, unless the first run agrees.

    Chains start where the model says. With a ``guide``, whose posterior is known to have one mode,
    they start at its draws, spread out twice as wide.
    """
    chains, source = options["chains"], guide or claim
    spread = None
    if source.draw is not None:
        spread = target.unconstrain(source.draw(rng, 100 + 4 * min(target.graphs.size, 64)))
        spread = spread[np.isfinite(spread).all(axis=1)]
    if guide is not None and spread is not None and len(spread) >= chains:
        centre = np.median(spread, axis=0)
        starts = centre + 2 * (spread[:chains] - centre)
        if (noise := target.log_density(target.constrain(centre[None]), True)[1][0]) > _MAX_NOISE:
            reason = f"rounding in the model's log density reaches {noise:.1g}, too rough to sample"
            return Run(McmcResult("inconclusive", reason), None, None, [])
    else:
        starts = target.unconstrain(target.initial()) + np.zeros((chains, 1))
        jitter = (
            rng.permuted(np.indices(starts.shape)[0], axis=0) + rng.random(starts.shape)
        ) / chains
        moved = starts + 4 * jitter - 2  # each coordinate's starts are spread evenly over ±2
        possible = np.isfinite(target.log_density(target.constrain(moved)))
        starts = np.where(possible[:, None], moved, starts)
    settings = Settings(options["draws"] or DRAWS, 200 if guide else 500)
    settings = settings._replace(tune=settings.tune if options["tune"] is None else options["tune"])
    first = _attempt(target, layouts, claim, starts, spread, settings, rng)
    healthy = first.draws is not None and not trouble(first.table, first.draws)
    if first.result.verdict == "agree" or (healthy and not claim.marginals):
        return first
    if first.draws is not None:
        starts, spread = _restart(target, first.draws, spread, healthy, rng)
    elif spread is not None and len(spread) >= chains:
        starts = spread[:chains]
    settings = Settings(
        options["draws"] or 2 * DRAWS,
        1000 if options["tune"] is None else options["tune"],
        0.85 if healthy else 0.97,
    )
    second = _attempt(target, layouts, claim, starts, spread, settings, rng)
    return second._replace(history=first.history + second.history)


def _attempt(
    target: Target,
    layouts: dict[str, Layout],
    claim: Claim,
    starts: np.ndarray,
    spread: np.ndarray | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Run:
    try:
        draws = target.sample(starts, spread, settings, rng)
    except (RuntimeError, IndexError) as error:  # the latter from a proposal used as an index
        reason = f"the sampler failed ({str(error).strip().splitlines()[0]})"
        return Run(McmcResult("inconclusive", reason), None, None, [])
    return compare(layouts, claim, draws, rng)


def _restart(
    target: Target, draws: Draws, guess: np.ndarray | None, healthy: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Starts and units for a second run. Each chain goes on from where it is, unless it is lost.

    A lost chain's density is far below the best chain's, or below that at the claim's draws.
    """
    chains, length = next(iter(draws.points.values())).shape[:2]
    rows = target.unconstrain(draws.flat()).reshape(chains, length, -1)
    pools = [chain[np.isfinite(chain).all(axis=1)] for chain in rows]
    pools = [pool for pool in [*pools, *([] if guess is None else [guess])] if len(pool)]
    if not pools:
        return np.zeros(rows[:, 0].shape), guess
    probes = target.constrain(
        np.concatenate([pool[rng.integers(len(pool), size=5)] for pool in pools])
    )
    heights = np.median(
        np.nan_to_num(target.log_density(probes), nan=-np.inf).reshape(-1, 5), axis=1
    )
    found = heights >= heights.max() - (30 + 2 * rows.shape[-1])
    best = pools[int(heights.argmax())]
    own = [pool if ok else best for pool, ok in zip(pools, found, strict=True)][:chains]
    own += [best] * (chains - len(own))
    starts = np.array([pool[rng.integers(len(pool))] for pool in own])
    trusted = guess is not None and len(guess) and found[-1] and not healthy
    return starts, guess if trusted else np.concatenate([pool[::4] for pool in own])
