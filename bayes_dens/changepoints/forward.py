"""The forward recursion of Fearnhead (2006), a block of rows at a time.

A *candidate* is a row at which the current regime may have started. With ``opening[s]`` the log
probability of the rows before ``s`` and of a change at ``s``, the rows up to ``t`` have the log
probability ``total[t] = logsumexp(opening[s] + evidence(s..t))``. Both leave out a factor
``1 - hazard`` for each row, so that a change costs its log odds and no change costs nothing.

After each block the candidates are thinned in two ways.

- One is dropped if, whatever rows follow, it would stay negligible beside a change now. The bound
  is its maximum likelihood, as in PELT (Killick, Fearnhead and Eckley 2012).
- If too many remain, as in a long regime, neighbours are merged. They take the start of the most
  probable and the posterior mean of their statistics, which leaves later rows' evidence right to
  first order. Each keeps its share of their summed probability.

Once any are merged, those from before a block are all evaluated only at checkpoints. In between,
neighbours form strata, and keep their odds against one member, which is evaluated at every row.
That error does not add up, since each checkpoint starts afresh.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._numerics.special import quiet
from .._types import Array
from .._waiting import with_progress
from ..conjugate.binding import log_evidence
from ..conjugate.digest import taken, width, with_empty
from ..conjugate.family import Family, as_tuple
from ..statistics import Statistics
from .runs import Block, Recursion, Solution, blocks, in_batches, joined

#: The most probability that pruning one candidate can move: the rounding error of a float near 1.
NEGLIGIBLE = 1e-16
_LOG_NEGLIGIBLE = math.log(NEGLIGIBLE)
#: About where `np.exp` starts to underflow, which is slow.
_LOG_TINY = -700
#: The most rows in a block. Longer blocks make fewer NumPy calls, but hold more runs for each row.
#: Runs of matrices are dear, and get half as many.
_BLOCK = 256
#: The rows from one checkpoint to the next.
_STRIDE = 32
#: The size of a stratum, times the most candidates. At 32 rows and 16, the strata add little to the
#: error of merging; `test_strata_add_little_to_the_error` holds that.
_STRATUM = 16
#: A merged candidate's statistics are the mean of those at so many quantiles, a power of two.
_AVERAGED = 16
#: About the most values in a block's table of statistics; wide statistics get shorter blocks.
_TABLE = 2_000_000
#: The most values that a forward pass may keep (2 GB).
MAX_KEPT = 250_000_000
#: The most values of each kind that are held only to spare later passes their work (320 MB).
_REMEMBERED = 40_000_000


class Candidates(NamedTuple):
    """Starts in rising order, with the statistics since each, and its log joint probability."""

    starts: Array
    statistics: Statistics
    logs: Array


class Groups:
    """Groups of neighbours along a first axis, from ``keys`` that rise."""

    def __init__(self, keys: Array) -> None:
        is_first = np.ones(len(keys), dtype=bool)
        is_first[1:] = keys[1:] != keys[:-1]
        self.firsts = is_first.nonzero()[0]
        self.of = is_first.cumsum(dtype=np.int32) - 1

    def shares(self, logs: Array) -> tuple[Array, Array]:
        """The log of each group's sum, and each member's share of it."""
        top = np.maximum.reduceat(logs, self.firsts)
        relative = np.exp(np.fmax(logs - top.take(self.of, axis=0), _LOG_TINY))
        sums = np.add.reduceat(relative, self.firsts)
        return top + np.log(sums), relative / sums.take(self.of, axis=0)

    def modes(self, logs: Array) -> tuple[Array, Array]:
        """The largest in each group, and the first member that has it."""
        top = np.maximum.reduceat(logs, self.firsts)
        places = np.where((logs < top.take(self.of, axis=0)).T, len(logs), np.arange(len(logs)))
        return top, np.minimum.reduceat(places.T, self.firsts)


class Continued(NamedTuple):
    """The log evidence from each earlier candidate to each of a block's rows.

    Attributes
    ----------
    known : ndarray
        By checkpoint and candidate. The first checkpoint is the block's start, the last its end.
    strata, strides : Groups
        Of the entries of ``known[:-1]``; and of the strata, by checkpoint.
    gains : ndarray
        By stratum and row, the log evidence since the checkpoint.
    """

    known: Array
    strata: Groups
    strides: Groups
    gains: Array

    @classmethod
    def exact(cls, known: Array) -> "Continued":
        """From the evidence before the block and at each row: one stride, and strata of one."""
        each = np.arange(known.shape[1])
        return cls(known[[0, -1]], Groups(each), Groups(0 * each), (known[1:] - known[0]).T)

    def since(self, logs: Array) -> Array:
        """Each candidate's log probability at each checkpoint, given that at the first."""
        return (logs - self.known[0]) + self.known

    def at_end(self, logs: Array, own: Block, opening: Array) -> Array:
        """At the block's last row, that of the earlier candidates and then of the block's own."""
        return np.append(self.since(logs)[-1], opening + own.to_end())

    def table(self, logs: Array) -> Array:
        """Each candidate's log probability at each row."""
        at = self.since(logs)[:-1].T
        table = self.gains.take(self.strata.of.reshape(at.shape[::-1]).T, axis=0)
        table += at[..., None]
        return table.reshape(len(logs), -1)


class Step(NamedTuple):
    """The recursion through one block.

    Attributes
    ----------
    of_candidates, of_strata : ndarray
        Each candidate's share of its stratum at a checkpoint, and each stratum's share at a row.
    """

    continued: Continued
    solution: Solution
    of_candidates: Array
    of_strata: Array


class FilteredBlock(NamedTuple):
    """What later passes need of a block. Its candidates are the earlier ones, then its rows.

    Attributes
    ----------
    earlier : Candidates
        As they are before the block.
    stratum : float
        As in `_continued`.
    opening : ndarray
        That of each row.
    total : float
        That of the last row.
    successors, shares : ndarray
        For each candidate, the one that represents it in the next block (-1 if it is pruned), and
        its share of that one's probability.
    """

    rows: slice
    starts: Array
    earlier: Candidates
    stratum: float
    opening: Array
    total: float
    successors: Array
    shares: Array


@dataclass(frozen=True, eq=False)
class Blocked:
    """A series in blocks of ``step`` rows. It may remember the first ones between passes."""

    family: Family[Any]
    rows: Statistics
    hazard: float
    step: int
    remembered: list[Recursion] = field(default_factory=list)

    @property
    def odds(self) -> float:
        return math.log(self.hazard) - math.log1p(-self.hazard)

    @property
    def firsts(self) -> range:
        return range(0, len(self.rows.n), self.step)

    def blocks(self, firsts: range) -> list[Block]:
        return blocks(self.rows, functools.partial(log_evidence, self.family), firsts)

    def recursions(self, direction: int) -> Iterator[Recursion]:
        """From first to last, or with a ``direction`` of -1 from last to first."""
        rest = in_batches(
            lambda firsts: [Recursion.of(block, self.odds) for block in self.blocks(firsts)],
            self.rows,
            self.firsts[len(self.remembered) :][::direction],
        )
        return itertools.chain(*[self.remembered[::direction], rest][::direction])

    def remember(self) -> None:
        """Work out as many blocks as `_REMEMBERED` allows."""
        count = _REMEMBERED // (self.step * (self.step + 2 * width(self.rows)))
        firsts = with_progress(self.firsts[:count], "changepoints, evidence")
        self.remembered.extend(each for _, each in zip(firsts, self.recursions(1), strict=False))


@dataclass(frozen=True, eq=False)
class Forward:
    """The forward pass over one series.

    Attributes
    ----------
    last : Candidates
        Those at the last row.
    is_merged : bool
        Whether any candidates were merged, or put in strata.
    remembered : dict
        The steps of the first blocks, by their first row, while other passes are to follow.
    """

    series: Blocked
    blocks: list[FilteredBlock]
    last: Candidates
    is_merged: bool
    remembered: dict[int, Step]

    @property
    def log_evidence(self) -> float:
        rows = len(self.series.rows.n)
        return self.blocks[-1].total + (rows - 1) * math.log1p(-self.series.hazard)

    def continued(self, block: FilteredBlock, own: Block) -> Continued:
        if block.rows.start in self.remembered:
            return self.remembered[block.rows.start].continued
        return _continued(self.series.family, block.earlier, own, block.stratum)

    def step(self, block: FilteredBlock, recursion: Recursion) -> Step:
        if block.rows.start in self.remembered:
            return self.remembered[block.rows.start]
        continued = self.continued(block, recursion.block)
        return _step(recursion, continued, block.earlier.logs, block.opening[0])

    def filtered(self, own: Block) -> Array:
        """The filtered probability of each candidate at each of a block's rows."""
        block = self.block_at(own.rows)
        logs = block.opening[:, None] + own.triangle()
        if len(block.earlier.starts):
            logs = np.concatenate([self.continued(block, own).table(block.earlier.logs), logs])
        logs -= logs.max(axis=0)
        probabilities = np.exp(logs, out=np.zeros(logs.shape), where=logs > _LOG_TINY)
        probabilities /= probabilities.sum(axis=0)
        return probabilities

    def block_at(self, rows: slice) -> FilteredBlock:
        return self.blocks[rows.start // self.series.step]

    def backwards(self) -> Iterator[tuple[FilteredBlock, Array]]:
        """From last to first, each block with what is `filtered` in it."""
        within = in_batches(self.series.blocks, self.series.rows, self.series.firsts[::-1])
        filtered = with_progress(self.blocks[::-1], "changepoints, backward")
        return zip(filtered, map(self.filtered, within), strict=True)

    def next_regime(self) -> tuple[Array, Statistics]:
        """For each regime that one more row may be in, its probability and statistics so far.

        The last is a new regime, which has no rows yet.
        """
        hazard = self.series.hazard
        weights = np.append((1 - hazard) * softmax(self.last.logs), hazard)
        return weights, with_empty(self.last.statistics)


def block_length(rows: Statistics, most: int) -> int:
    """A power of two. A short series gets short blocks, since its last one is padded."""
    count = len(rows.n)
    has_matrices = any(values.ndim > 2 for values in rows.arrays().values())
    longest = _BLOCK // 2 if has_matrices else _BLOCK
    fitting = max(_TABLE // (width(rows) * (most + _BLOCK)), 4)
    return 2 ** math.ceil(math.log2(min(fitting, longest, count, max(count // 16, 64))))


def values_kept(rows: Statistics, most: int) -> int:
    """How many values `run_forward` keeps at most."""
    return len(rows.n) * (width(rows) + 4) * (2 + most // block_length(rows, most))


@quiet
def run_forward(series: Blocked, most: int, is_merged: bool = False) -> Forward:
    """Filter a series, merging down to at ``most`` so many candidates.

    With ``is_merged``, strata are used from the first row on, as if candidates had been merged.
    """
    family, count = series.family, len(series.rows.n)
    earlier = Candidates(np.zeros(0, dtype=int), taken(series.rows, slice(0)), np.zeros(0))
    opening = np.zeros(1)
    filtered: list[FilteredBlock] = []
    remembered = {}
    room = _REMEMBERED
    firsts = with_progress(series.firsts, "changepoints, forward")
    for first, recursion in zip(firsts, series.recursions(1), strict=True):
        own = recursion.block
        stop = own.rows.stop
        stratum = _STRATUM / most if is_merged and stop < count else 0.0
        continued = _continued(family, earlier, own, stratum)
        step = _step(recursion, continued, earlier.logs, opening[-1])
        room -= 3 * continued.known.size + 2 * continued.gains.size
        if room > 0 and len(filtered) < len(series.remembered):
            remembered[first] = step
        opening = step.solution.opening
        logs = continued.at_end(earlier.logs, own, opening[:-1])
        if not (np.isfinite(opening).all() and np.isfinite(logs.max())):
            raise ValueError("The evidence of a regime overflows. Rescale the data and the prior.")
        total = float(logs.max() + np.log(np.exp(logs - logs.max()).sum()))

        starts = np.append(earlier.starts, np.arange(first, stop)).astype(np.int32)
        statistics = earlier.statistics.merge(taken(own.heads, np.s_[-1:]))
        grown = Candidates(starts, joined(statistics, own.tails), logs)
        evidence = np.append(continued.known[-1], own.to_end())
        bound = _odds_bound(family, grown, evidence, opening[-1])
        bound[-1] = np.inf  # so that there is always a candidate
        # Merging is dear, so it waits until there are twice as many, or a second block of them.
        limit = most + min(most, series.step)
        is_crowded = np.sum(bound > _LOG_NEGLIGIBLE) > limit and stop < count
        is_merged |= bool(is_crowded)
        thinned, *links = _thin(grown, bound, stop, most if is_crowded else len(starts))
        filtered.append(
            FilteredBlock(own.rows, starts, earlier, stratum, opening[:-1], total, *links)
        )
        earlier = thinned
    return Forward(series, filtered, grown, is_merged, remembered)


def _step(recursion: Recursion, continued: Continued, logs: Array, opening: float) -> Step:
    """Given the earlier candidates' ``logs``, and the opening of the block's first row."""
    sums, of_candidates = continued.strata.shares(continued.since(logs)[:-1].ravel())
    totals, of_strata = continued.strides.shares(sums[:, None] + continued.gains)
    direct = np.full(len(recursion.block) + 1, -np.inf)
    direct[0] = opening
    direct[1 : 1 + totals.size] = totals.ravel() + recursion.odds
    return Step(continued, recursion.solve(direct), of_candidates, of_strata)


@quiet
def _continued(family: Family[Any], earlier: Candidates, own: Block, stratum: float) -> Continued:
    """The square roots of the probabilities in a stratum sum to about ``stratum``; 0 is exact."""
    count = len(earlier.starts)
    if not count:
        return Continued.exact(np.zeros((len(own) + 1, 0)))
    each = taken(earlier.statistics, np.s_[:, None])
    stride = min(_STRIDE, own.step) if stratum else 1
    checkpoints = taken(with_empty(own.heads), np.arange(-1, len(own), stride)[None])
    known = log_evidence(family, each.merge(checkpoints)).T
    if not stratum:
        return Continued.exact(known)

    # A candidate's size is the root of its probability, the higher of those at a stride's ends.
    known = np.ascontiguousarray(known)
    logs = (earlier.logs - known[0]) + known
    logs -= logs.max(axis=1, keepdims=True)
    sizes = np.exp(np.fmax(np.maximum(logs[:-1], logs[1:]) / 2, _LOG_NEGLIGIBLE / 2)) / stratum
    # Strata are even in size, and end with their stride. The middle member of each is followed.
    totals = sizes.sum(axis=1, keepdims=True)
    sizes = (sizes * (np.ceil(totals) / totals)).ravel()
    edges = sizes.cumsum()
    keys = np.floor(edges - sizes / 2)
    strata = Groups(keys + np.arange(len(keys)) // count)
    lasts = np.append(strata.firsts[1:], len(keys)) - 1
    members = edges.searchsorted(keys[strata.firsts] + 0.5).clip(strata.firsts, lasts)
    when, who = np.divmod(members, count)
    rows = own.heads.map(lambda v: v.reshape(-1, stride, *v.shape[1:]).take(when, axis=0))
    gains = log_evidence(family, taken(each, who).merge(rows)) - known[when, who, None]
    return Continued(known, strata, Groups(when), gains)


@quiet
def _odds_bound(
    family: Family[Any], candidates: Candidates, evidence: Array, opening: float
) -> Array:
    """A bound on each candidate's log odds against a change now, which has this opening.

    For any later rows, ``evidence(s..T) <= max likelihood(s..t) × evidence(t + 1..T)``.
    """
    statistics = candidates.statistics
    if type(family).maximum_likelihood is Family.maximum_likelihood:
        return np.full(len(evidence), np.inf)
    peak = family.log_likelihood(statistics, *as_tuple(family.maximum_likelihood(statistics)))
    # No maximum is below the evidence. One that seems so is a perfect fit, spoilt by rounding.
    return np.where(peak >= evidence, candidates.logs + (peak - evidence) - opening, np.inf)


@quiet
def _thin(
    candidates: Candidates, bound: Array, now: int, most: int
) -> tuple[Candidates, Array, Array]:
    """Prune, and merge down to ``most`` candidates; also each one's successor and share."""
    alive = np.flatnonzero(bound > _LOG_NEGLIGIBLE)
    logs = candidates.logs[alive]
    keys = alive
    if len(alive) > most:
        # The bins are even on a scale that sets apart probable starts, and ages in a large ratio.
        sizes = np.exp((logs - logs.max()) / 2)
        by_size = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
        # Ages count for less between starts that can never be probable.
        relevance = np.exp(np.minimum(bound[alive], 0) / 2)
        steps = -np.diff(np.log(now - candidates.starts[alive]))
        by_age = np.cumsum(np.append(0, steps * np.maximum(relevance[1:], relevance[:-1])))
        by_age /= by_age[-1]
        keys = np.floor(most * (by_size + by_age) / 2)
    bins = Groups(keys)
    successors = np.full(len(bound), -1, dtype=np.int32)
    successors[alive] = bins.of
    shares = np.zeros(len(bound))
    sums, shares[alive] = bins.shares(logs)
    kept = alive[bins.modes(logs)[1]]
    statistics = taken(candidates.statistics, kept)
    if len(kept) < len(alive):
        [shared] = np.nonzero(np.bincount(bins.of) > 1)
        levels = shared + (np.arange(_AVERAGED)[:, None] + 0.5) / _AVERAGED
        members = np.searchsorted(np.cumsum(shares), levels)
        # A user's statistic that cannot be discounted stays that of the most probable member.
        with contextlib.suppress(TypeError):
            total = taken(candidates.statistics, members)
            while half := len(total.n) // 2:
                total = taken(total, np.s_[:half]).merge(taken(total, np.s_[half:]))
            means = total.discounted(1 / _AVERAGED).arrays()
            for key, values in statistics.arrays().items():
                values[shared] = means[key]
    return Candidates(candidates.starts[kept], statistics, sums), successors, shares
