"""Exact draws of a series' regimes, by backward sampling as in Fearnhead (2006)."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._data.arguments import check_size_limit
from .._numerics.special import quiet
from .._types import Array
from ..conjugate.family import as_tuple
from .backward import EXACT_ROWS, SeriesPosterior, scalar_marginal
from .forward import (
    Forward,
)
from .runs import run_statistics

#: The regimes whose posteriors are held at a time in drawing, which bounds the memory.
_BATCH = 2**15


def _draw_starts(forward: Forward, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """For all regimes of ``count`` independent segmentations, which one it is and its first row."""
    draws = []
    starts = []
    # A draw's regime either ends with the block at hand (-1), or is a candidate of the next.
    successors = np.full(count, -1)
    for block, filtered in forward.backwards():
        size, step = filtered.shape
        chosen = np.empty(count, dtype=int)
        lasting = successors >= 0
        chosen[lasting] = _choose(block.shares, block.successors, successors[lasting], rng)
        chosen[~lasting] = _choose_start(filtered, np.full(np.sum(~lasting), step - 1), rng)
        pending = np.arange(count)
        while len(pending := pending[chosen[pending] >= size - step]):
            places = chosen[pending] - (size - step)
            draws.append(pending)
            starts.append(block.rows.start + places)
            chosen[pending[places == 0]] = -1
            pending = pending[places > 0]
            chosen[pending] = _choose_start(filtered, places[places > 0] - 1, rng)
        successors = chosen
    return np.concatenate(draws), np.concatenate(starts)


def _choose_start(filtered: Array, ends: Array, rng: np.random.Generator) -> Array:
    """A random candidate for each regime that ``ends`` at a row of the block."""
    rows, wanted = np.unique(ends, return_inverse=True)
    sets = np.arange(len(rows)).repeat(len(filtered))
    return _choose(filtered.T[rows].ravel(), sets, wanted, rng) % len(filtered)


def _choose(shares: Array, sets: Array, wanted: Array, rng: np.random.Generator) -> Array:
    """A random member of each ``wanted`` set. Sets are in order, and each one's shares sum to 1."""
    members = np.flatnonzero(shares)
    sets = sets[members]
    places = np.searchsorted(np.cumsum(shares[members]), wanted + rng.random(len(wanted)))
    first = np.searchsorted(sets, wanted)
    last = np.searchsorted(sets, wanted, side="right") - 1
    return members[places.clip(first, last)]


def draw_with_evidence(forward: Forward, rng: np.random.Generator) -> tuple[Array, float]:
    """The starts of a drawn segmentation, and the log marginal likelihood given it, for a check.

    By Bayes' rule, that is the whole model's times the segmentation's posterior over its prior.
    """
    if forward.is_merged:
        raise ValueError(f"Only an exact result can be checked; use {EXACT_ROWS:,} rows or fewer.")
    count, hazard = len(forward.series.rows.n), forward.series.hazard
    starts = np.sort(_draw_starts(forward, 1, rng)[1])
    ends = np.append(starts[1:], count) - 1
    log_prior = (len(starts) - 1) * np.log(hazard) + (count - len(starts)) * np.log1p(-hazard)
    log_posterior = 0.0
    for block, filtered in forward.backwards():
        own = (ends >= block.rows.start) & (ends < block.rows.stop)
        places = block.starts.searchsorted(starts[own])
        log_posterior += np.log(filtered[places, ends[own] - block.rows.start]).sum()
    return starts, float(forward.log_evidence + log_posterior - log_prior)


@quiet
def draw_paths(
    posterior: SeriesPosterior,
    rows: Array,
    count: int,
    rng: np.random.Generator,
    names: Sequence[str] = (),
) -> tuple[Array, dict[str, Array]]:
    """Independent draws, as ``(draw, row, ...)``, of a change at these rows and of the unknowns.

    The unknowns are drawn jointly; given ``names``, only those scalars are, each on its own.
    """
    forward = posterior.forward
    family = forward.series.family
    length = len(forward.series.rows.n)
    regimes = count * len(posterior.best_starts)
    check_size_limit(regimes, "The draws' regimes", "Ask for fewer draws.", 50_000_000)
    draws, starts = _draw_starts(forward, count, rng)
    # All draws' series, end to end, make one sorted list of regimes.
    edges = np.append(np.sort(draws * length + starts), count * length)
    wanted = np.arange(count)[:, None] * length + rows
    places = np.searchsorted(edges, wanted, side="right") - 1
    used, which = np.unique(places, return_inverse=True)
    firsts = edges[used] % length
    stops = firsts + np.diff(edges)[used]

    def batches() -> Iterator[tuple[Array, ...]]:
        step = max(_BATCH, length)
        for at in range(0, len(used), step):
            statistics = run_statistics(
                forward.series.rows, firsts[at : at + step], stops[at : at + step]
            )
            shape = statistics.n.shape
            if names:
                yield tuple(
                    scalar_marginal(family, statistics, n).raw.sample(rng, shape) for n in names
                )
            else:
                yield as_tuple(family.update(statistics).raw.sample(rng, shape))

    values = (np.concatenate(parts)[which] for parts in zip(*batches(), strict=True))
    change = (edges[places] == wanted) & (rows > 0)
    return change, dict(zip(names or family.unknowns, values, strict=True))
