"""Runs of consecutive rows: their statistics, and the recursion over those within a block.

Statistics are only ever merged, never subtracted, so no digits are lost to cancellation.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtpsv

from .._numerics.special import quiet
from .._numerics.threads import each_in_threads
from .._types import Array
from ..conjugate.digest import taken, width, with_empty
from ..statistics import Statistics

#: The values of statistics in a thread's job: enough to spread the cost of NumPy's calls.
_JOB = 1_600_000
#: The jobs that are done ahead of their use.
_AHEAD = 32
#: The rounds of `blocks` that are measured in one call; later ones are too large to copy.
_JOINED = 7
#: The most starts that `maxima` tries at once.
_AT_ONCE = 32
#: A term below this log is raised to it, since underflow is slow. In a block's units no opening is
#: above 2 ** rows, so such terms are lost in rounding beside any that is above `_SMALLEST_OPENING`.
_LOG_SMALLEST_TERM = -500
_SMALLEST_OPENING = 1e-100


@dataclass(frozen=True, eq=False)
class Block:
    """Some consecutive rows, and every run within them.

    Attributes
    ----------
    heads, tails : Statistics
        From the block's first row to each row, and from each row to its last.
    packed : ndarray
        A measure of each run, along the last axis, for a block that is padded to ``step`` rows.
    """

    rows: slice
    step: int
    heads: Statistics
    tails: Statistics
    packed: Array

    def __len__(self) -> int:
        return len(self.heads.n)

    def to_end(self) -> Array:
        """The measure of the run from each row to the last."""
        return self.packed[_places(self.step)[: len(self), len(self) - 1] - 1]

    def triangle(self, fill: float = -np.inf) -> Array:
        """The measure of the run from ``s`` to ``t`` at ``[..., s, t]``, or else ``fill``."""
        padded = np.concatenate([np.full_like(self.packed[..., :1], fill), self.packed], axis=-1)
        return padded.take(_places(self.step)[: len(self), : len(self)], axis=-1)


def in_batches[T](work: Callable[[range], list[T]], rows: Statistics, firsts: range) -> Iterator[T]:
    """What ``work`` gives for the blocks that start at ``firsts``, some at a time on each core."""
    size = max(2 * _JOB // (width(rows) * firsts.step**2), 1)
    jobs = [firsts[at : at + size] for at in range(0, len(firsts), size)]
    for at in range(0, len(jobs), _AHEAD):
        for batch in each_in_threads(work, jobs[at : at + _AHEAD]):
            yield from batch


@quiet
def blocks(rows: Statistics, measure: Callable[[Statistics], Array], firsts: range) -> list[Block]:
    """The blocks that start at ``firsts``, which rise or fall by a power of two.

    Each round joins stretches in pairs, and so adds the runs that cross from one to the other.
    """
    count, step = len(rows.n), abs(firsts.step)
    places = np.add.outer(firsts, np.arange(step)).reshape(-1, 1)
    padded = with_empty(taken(rows, slice(places.min(), places.max() + 1)))
    heads = tails = taken(padded, places.clip(max=count) - places.min())
    runs = [taken(heads, np.s_[:, None])]
    while heads.n.shape[1] < step:
        crossing = taken(tails, np.s_[::2, :, None]).merge(taken(heads, np.s_[1::2, None]))
        heads = joined(taken(heads, np.s_[::2]), taken(crossing, np.s_[:, 0]), axis=1)
        tails = joined(taken(crossing, np.s_[:, :, -1]), taken(tails, np.s_[1::2]), axis=1)
        runs.append(crossing)
    flat = [each.map(lambda v: v.reshape(len(firsts), -1, *v.shape[3:])) for each in runs]
    parts = [joined(*flat[:_JOINED], axis=1), *flat[_JOINED:]]
    packed = np.concatenate([measure(each) for each in parts], axis=-1)
    found = []
    for i, first in enumerate(firsts):
        own = slice(first, min(first + step, count))
        real = np.s_[i, : own.stop - first]
        found.append(Block(own, step, taken(heads, real), taken(tails, real), packed[..., i, :]))
    return found


@functools.cache
def _places(step: int) -> Array:
    """Where the run from ``s`` to ``t`` is in `Block.packed`, counting from 1; 0 if ``s > t``."""
    places = np.diag(np.arange(1, step + 1))
    for half in 2 ** np.arange(step.bit_length() - 1):
        firsts = np.arange(step).reshape(-1, 2, half)[:, 0]
        numbers = places.max() + 1 + np.arange(firsts.size * half).reshape(-1, half, half)
        places[firsts[:, :, None], firsts[:, None] + half] = numbers
    return places


def maxima(terms: Array, direct: Array) -> Array:
    """The recursion in a block, with maxima for sums: the opening of each row and of the next.

    ``terms`` are each run's log evidence plus the log odds of a change, and ``direct`` the openings
    that the earlier candidates give alone. Several starts are tried at once. From the first whose
    own opening that raises, they are tried again one by one.
    """
    opening = np.maximum(direct, direct[0] + np.append(0, terms[0]))
    for first in range(1, len(terms), _AT_ONCE):
        stop = min(first + _AT_ONCE, len(terms))
        offered = (opening[first:stop, None] + terms[first:stop, first:]).max(axis=0)
        later = opening[first + 1 :]
        [raised] = (offered > later).nonzero()
        np.maximum(later, offered, out=later)
        for row in range(first + 1 + raised.min(initial=stop), stop):
            later = opening[row + 1 :]
            np.maximum(later, opening[row] + terms[row, row:], out=later)
    return opening


@dataclass(frozen=True, eq=False)
class Recursion:
    """The recursion in a block, as a triangular linear system for the openings.

    In units of the `maxima`, no term is above 1. Those of a series that starts with the block serve
    every pass, unless the earlier candidates are so far ahead that the openings underflow.

    Attributes
    ----------
    matrix : ndarray
        The identity less the terms, as BLAS packs a lower triangle; the diagonal is not read.
    """

    block: Block
    odds: float
    log_units: Array
    matrix: Array

    @classmethod
    @quiet
    def of(cls, block: Block, odds: float, direct: Array | None = None) -> "Recursion":
        triangle = block.triangle() + odds
        alone = np.append(0.0, np.full(len(block), -np.inf))
        log_units = maxima(triangle, alone if direct is None else direct)
        triangle += log_units[:-1, None]
        triangle -= log_units[1:]
        terms = triangle.take(_packing(len(block)))
        return cls(block, odds, log_units, -np.exp(np.maximum(terms, _LOG_SMALLEST_TERM)))

    def solve(self, direct: Array, may_rescale: bool = True) -> "Solution":
        """The openings, given those that the earlier candidates give alone."""
        logs = direct - self.log_units
        given = np.exp(logs - logs.max())
        ratios = dtpsv(len(given), self.matrix, given, lower=1, diag=1)
        if may_rescale and not ratios.min() > _SMALLEST_OPENING:
            return self.of(self.block, self.odds, direct).solve(direct, may_rescale=False)
        opening = self.log_units + logs.max() + np.log(ratios)
        return Solution(opening, given / ratios, ratios, self.matrix)


class Solution(NamedTuple):
    """The log openings, the share of each that is direct, and them in the units of the matrix."""

    opening: Array
    direct_share: Array
    ratios: Array
    matrix: Array

    def changes(self, lasting: Array) -> Array:
        """The probability of a change at each opening.

        ``lasting`` is that of a change there whose regime outlasts the block. Any other regime ends
        before a later opening, so this is the transposed system.
        """
        scaled = lasting / self.ratios
        return self.ratios * dtpsv(len(scaled), self.matrix, scaled, lower=1, trans=1, diag=1)


@functools.lru_cache(maxsize=16)
def _packing(length: int) -> Array:
    """Where each entry of `Recursion.matrix` is in a `Block.triangle`."""
    starts, stops = np.triu_indices(length + 1)
    return np.maximum(starts * length + stops - 1, 0).clip(max=length**2 - 1)


def joined(first: Statistics, *others: Statistics, axis: int = 0) -> Statistics:
    """Batches one after the other."""
    rest = [iter(other.arrays().values()) for other in others]
    return first.map(lambda values: np.concatenate([values, *map(next, rest)], axis))


def run_statistics(rows: Statistics, starts: Array, stops: Array) -> Statistics:
    """The statistics of each range of rows, from a segment tree that is built level by level."""
    level = with_empty(rows)
    total = taken(level, np.full(len(starts), -1))
    while (is_open := starts < stops).any():
        total = total.merge(taken(level, np.where(is_open & (starts % 2 == 1), starts, -1)))
        total = total.merge(taken(level, np.where(is_open & (stops % 2 == 1), stops - 1, -1)))
        starts = (starts + 1) // 2
        stops = stops // 2
        level = with_empty(taken(level, np.s_[:-1:2]).merge(taken(level, np.s_[1::2])))
    return total
