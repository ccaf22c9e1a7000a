"""The passes that follow the forward one: changes, the best segmentation, and smoothed moments."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import i0e, i1e

from .._data.arguments import check_size_limit
from .._numerics.special import quiet
from .._types import Array
from .._waiting import with_progress
from ..conjugate.binding import log_evidence
from ..conjugate.digest import taken
from ..conjugate.estimates import marginal, named_entries
from ..conjugate.family import Family
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..distributions.scalar.univariate import Univariate
from ..statistics import Statistics, merged_along
from .forward import (
    MAX_KEPT,
    NEGLIGIBLE,
    Blocked,
    Forward,
    Groups,
    block_length,
    run_forward,
    values_kept,
)
from .runs import Block, blocks, in_batches, maxima

#: Up to this many rows no candidates are merged, though the time may then be quadratic.
EXACT_ROWS = 2000
#: The candidates that a longer series starts with, and the most that they may double to. The time
#: is proportional to them; `test_the_reported_error_covers_that_of_thinning` holds the accuracy.
_FIRST_CANDIDATES = 256
_MOST_CANDIDATES = 8192
#: Strata alone stay well within this; `test_strata_add_little_to_the_error` holds that.
_STRATA_TOLERANCE = 1e-3
#: The default tolerance. More rounding than this takes a row some 1e8 sds from the prior.
_MOST_ROUNDING = 0.01
#: The log evidence is a sum over rows, and so is its error. It is allowed the tolerance for so many
#: rows, which keeps the time in proportion to them.
_EVIDENCE_ROWS = 5000


class SeriesPosterior(NamedTuple):
    """One series' forward pass, its probabilities of change, and estimates of their errors."""

    forward: Forward
    probability: Array
    error: float
    evidence_error: float
    #: The first row of each regime in the most probable segmentation, once the errors are settled.
    best_starts: Array = np.zeros(0, dtype=int)

    def is_within(self, tolerance: float) -> bool:
        """Whether both errors are, the log evidence's for each `_EVIDENCE_ROWS`."""
        spans = max(len(self.probability) / _EVIDENCE_ROWS, 1)
        return max(self.error, self.evidence_error / spans) <= tolerance


def solve(
    family: Family[Any], rows: Statistics, hazard: float, tolerance: float
) -> SeriesPosterior:
    """Both passes, with as many candidates as the tolerance calls for.

    If candidates are merged, the errors are the differences from a run with half as many.
    """
    count = len(rows.n)
    first = most = count if count <= EXACT_ROWS else _FIRST_CANDIDATES
    fix = "Use fewer rows or columns."
    check_size_limit(values_kept(rows, most), "The regimes' statistics", fix, MAX_KEPT)

    @functools.lru_cache(maxsize=1)
    def blocked(step: int) -> Blocked:
        series = Blocked(family, rows, hazard, step)
        series.remember()
        return series

    def run(candidates: int) -> SeriesPosterior:
        # Only the first run tries to be exact, unless the tolerance calls for that.
        is_rough = candidates != first and tolerance >= _STRATA_TOLERANCE
        forward = run_forward(blocked(block_length(rows, most)), candidates, is_rough)
        rounding = count * NEGLIGIBLE + _rounding(forward)
        return SeriesPosterior(forward, _change_probabilities(forward), rounding, rounding)

    coarse = None
    while (found := run(most)).forward.is_merged:
        found = _with_errors(found, coarse or run(most // 2))
        most *= 2
        is_last = most > _MOST_CANDIDATES or values_kept(rows, most) > MAX_KEPT
        if is_last or found.is_within(tolerance):
            break
        coarse = found
        coarse.forward.remembered.clear()
    found = found._replace(best_starts=_best_starts(found.forward))
    found.forward.remembered.clear()
    found.forward.series.remembered.clear()
    return found


def _rounding(forward: Forward) -> float:
    """The error that probabilities get from the size of their logarithms, unless it is too much."""
    opening = np.concatenate(
        [*(block.opening for block in forward.blocks), [forward.blocks[-1].total]]
    )
    error = float(np.spacing(np.abs(opening).max()) / 2)
    if error > _MOST_ROUNDING:
        raise ValueError(
            f"Row {np.abs(np.diff(opening)).argmax()} of the series is so improbable under the "
            "model that rounding would hide the changes after it. If it is a code for a missing "
            "value, make it NaN; otherwise widen the prior or the known sigma."
        )
    return error


def _with_errors(fine: SeriesPosterior, coarse: SeriesPosterior) -> SeriesPosterior:
    """The evidence is compared up to each block's end, since errors may cancel at the last row."""
    totals = {block.rows.stop: block.total for block in fine.forward.blocks}
    gap = max(abs(block.total - totals[block.rows.stop]) for block in coarse.forward.blocks)
    error = float(np.abs(fine.probability - coarse.probability).max())
    return fine._replace(error=fine.error + error, evidence_error=fine.evidence_error + gap)


@quiet
def _change_probabilities(forward: Forward) -> Array:
    """The probability of a change at each row, given all rows; 0 at the first."""
    probability = np.empty(len(forward.series.rows.n))
    last_end = 1.0
    later = None
    filtered = with_progress(forward.blocks[::-1], "changepoints, backward")
    for block, recursion in zip(filtered, forward.series.recursions(-1), strict=True):
        logs = block.earlier.logs
        continued, solution, of_candidates, of_strata = forward.step(block, recursion)
        lasting = 0 * block.shares if later is None else block.shares * later[block.successors]
        changes = solution.changes(np.append(lasting[len(logs) :], last_end))
        probability[block.rows], last_end = changes[:-1], changes[0]
        if len(logs):  # the regimes that started earlier and end in this block
            ends = (changes * solution.direct_share)[1:].reshape(-1, of_strata.shape[1])
            by_stratum = (of_strata * ends[continued.strides.of]).sum(axis=1)
            by_stride = (of_candidates * by_stratum[continued.strata.of]).reshape(-1, len(logs))
            later = lasting[: len(logs)] + by_stride.sum(axis=0)
    probability[0] = 0
    return probability.clip(0, 1)


@quiet
def _best_starts(forward: Forward) -> Array:
    """Viterbi's algorithm: the forward pass again, with maxima for sums."""
    best_start = np.empty(len(forward.series.rows.n), dtype=int)
    logs, starts, opening = np.zeros(0), np.zeros(0, dtype=int), np.zeros(1)
    filtered = with_progress(forward.blocks, "changepoints, segmentation")
    for block, recursion in zip(filtered, forward.series.recursions(1), strict=True):
        own = recursion.block
        continued, triangle = forward.continued(block, own), own.triangle() + recursion.odds
        direct = np.append(opening[-1], np.full(len(own), -np.inf))
        if len(logs):
            tops, members = continued.strata.modes(continued.since(logs)[:-1].ravel())
            peaks, strata = continued.strides.modes(tops[:, None] + continued.gains)
            best_start[block.rows] = starts[members[strata.ravel()] % len(logs)]
            direct[1:] = peaks.ravel() + recursion.odds
        opening = maxima(triangle, direct)
        inner = np.flatnonzero(opening[1:] > direct[1:])
        winners = (opening[:-1] + triangle.T[inner]).argmax(axis=1)
        best_start[block.rows][inner] = block.rows.start + winners

        # A merged candidate keeps the start of its best member.
        alive = np.flatnonzero(block.successors >= 0)
        logs = continued.at_end(logs, own, opening[:-1])
        logs, kept = Groups(block.successors[alive]).modes(logs[alive])
        starts = np.append(starts, block.starts[-len(own) :])[alive[kept]]
    regimes = [best_start[-1]]
    while regimes[-1]:
        regimes.append(best_start[regimes[-1] - 1])
    return np.array(regimes[::-1])


def _expectations(
    posterior: SeriesPosterior, given: Callable[[Statistics], Array]
) -> tuple[Array, Array]:
    """At each row, the filtered and the smoothed average of what is ``given`` a regime.

    ``given`` puts several values along a new first axis, and so do the results.
    """
    forward = posterior.forward
    series = forward.series
    # A regime ends at the last row, and at any other before a change.
    all_ends = np.append(posterior.probability[1:], 1.0)

    def measure(statistics: Statistics) -> Array:
        return np.concatenate([log_evidence(series.family, statistics)[None], given(statistics)])

    def ending_in(own: Block) -> tuple[Array, Array, Array]:
        """Filtered averages, and sums by row and by earlier start of the regimes that end here."""
        earlier = forward.block_at(own.rows).earlier.statistics
        count, ends = len(earlier.n), all_ends[own.rows]
        probabilities = forward.filtered(replace(own, packed=own.packed[0]))
        continued = taken(earlier, np.s_[:, None]).merge(taken(own.heads, np.newaxis))
        old = _product(probabilities[:count], given(continued))
        new = _product(probabilities[count:], replace(own, packed=own.packed[1:]).triangle(0.0))
        new[:, 0] += old.sum(axis=1)  # the earlier starts cover the same rows as the block's first
        # For each row and later end, the sum over the regimes that have started by that row.
        started = _product(np.triu(np.tile(ends, (len(ends), 1))), new.cumsum(axis=1))
        return new.sum(axis=1), started.sum(axis=-1), _product(ends, old).sum(axis=-1)

    def work(firsts: range) -> list[tuple[Array, Array, Array]]:
        return [ending_in(own) for own in blocks(series.rows, measure, firsts)]

    filtered = []
    smoothed = []
    later = None
    backwards = with_progress(forward.blocks[::-1], "changepoints, backward")
    sums = in_batches(work, series.rows, series.firsts[::-1])
    for block, (now, by_row, by_start) in zip(backwards, sums, strict=True):
        if later is not None:  # add the regimes that outlast the block
            lasting = _product(block.shares, later[:, block.successors])
            by_row += lasting.cumsum(axis=1)[:, by_start.shape[1] :]
            by_start += lasting[:, : by_start.shape[1]]
        filtered.append(now)
        smoothed.append(by_row)
        later = by_start
    return np.concatenate(filtered[::-1], axis=-1), np.concatenate(smoothed[::-1], axis=-1)


def _product(probabilities: Array, values: Array) -> Array:
    """The product, in which an infinite value of probability 0 contributes 0."""
    product = probabilities * values
    return np.where(probabilities > 0, product, 0.0) if np.isnan(product.sum()) else product


def _unknown(family: Family[Any], joint: Distribution, var_name: str | None) -> Distribution:
    named = joint.from_arrays(None, family.names, **joint.arrays).plain
    return marginal(marginals(named, family.unknowns), var_name).plain


def entry_names(family: Family[Any], var_name: str | None, most: int) -> list[str]:
    """The names of the first scalars in an unknown, which is by default the first."""
    unknown = _unknown(family, family.prior, var_name)
    return list(named_entries(var_name or family.unknowns[0], unknown, most))


def scalar_marginal(
    family: Family[Any], statistics: Statistics, var_name: str | None
) -> Univariate:
    """The plain posterior of one number, for a batch of statistics."""
    found = _unknown(family, family.update(statistics), var_name)
    if not isinstance(found, Univariate):
        names = entry_names(family, var_name, 9)
        raise ValueError(f"The unknown is several numbers. Name one: {listing(names)}.")
    return found


@quiet
def moments(series: SeriesPosterior, var_name: str | None) -> tuple[Array, Array]:
    """The filtered and the smoothed moments of an unknown: a row of mean and sd for each row."""
    family = series.forward.series.family
    whole = scalar_marginal(family, merged_along(series.forward.series.rows, 0), var_name)
    centre = whole.raw.anchor()

    def given(statistics: Statistics) -> Array:
        posterior = scalar_marginal(family, statistics, var_name)
        gap = np.broadcast_to(posterior.raw.mean() - centre, statistics.n.shape)
        if whole.is_circular:
            kappa = posterior.arrays["kappa"]
            return i1e(kappa) / i0e(kappa) * np.array([np.cos(gap), np.sin(gap)])
        return np.array([gap, posterior.raw.var() + gap**2])

    def finished(first: Array, second: Array) -> Array:
        if whole.is_circular:  # the circular mean and sd of Mardia and Jupp (2000)
            sd = np.sqrt(-np.log(np.minimum(first**2 + second**2, 1)))
            return np.column_stack([centre + np.arctan2(second, first), sd])
        variance = np.where(second < np.inf, np.maximum(second - first**2, 0), np.inf)
        return np.column_stack([centre + first, np.sqrt(variance)])

    filtered, smoothed = _expectations(series, given)
    return finished(*filtered), finished(*smoothed)
