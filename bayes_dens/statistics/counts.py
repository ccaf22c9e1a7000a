"""Statistics of counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.groups import Rows
from .._numerics import special as exact
from .._numerics.types import Array
from .base import Statistic, ratio


@dataclass(frozen=True, eq=False)
class Counts(Statistic):
    """How often each category occurred."""

    counts: Array

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    def discounted(self, factor: float) -> Self:
        return self.map(lambda values: factor * values)

    def rearranged(self, places: Array, size: int, batch_ndim: int) -> Self:
        return type(self)(_scattered(self.counts, places, size))


@dataclass(frozen=True, eq=False)
class Tally(Statistic):
    """Total ``counts`` over total ``exposure``, with the Poisson likelihood of the rows.

    ``peak`` is that log likelihood at its maximum. Keeping it, and not ``Σ log x!``, keeps the
    evidence accurate for counts in the billions. ``counts`` may have a last axis of categories.
    """

    counts: Array
    exposure: Array
    peak: Array

    @classmethod
    def of(cls, rows: Rows, counts: Array, exposure: Array, whole: bool = True) -> Self:
        """Tally ``counts``, which must be whole numbers unless ``whole`` is false."""
        vector = np.ndim(counts) > (1 if rows.codes is not None else 1 + len(rows.shape))
        total, time = rows.sum(counts), rows.sum(exposure)
        each, whole_time = (exposure[..., None], time[..., None]) if vector else (exposure, time)
        means = rows.spread(ratio(total, whole_time), vector) * each
        if whole and exact.moderate(counts):  # a table, and `means` sums to the total
            peaks = exact.poisson_peaks().take(np.asarray(counts, dtype=np.intp))
            logs = np.log(np.maximum(counts, 1) / np.maximum(means, exact.TINY))
            peak = rows.sum(peaks) - rows.sum_of_products(counts, logs)
        else:
            peak = rows.sum(exact.log_poisson(counts, means))
        return cls(total, time, peak.sum(axis=-1) if vector else peak)

    def _deviance(self, rate: Array) -> Array:
        if np.ndim(self.counts) == np.ndim(self.exposure):
            return exact.deviance(self.counts, rate * self.exposure)
        return exact.deviance(self.counts, rate * self.exposure[..., None]).sum(axis=-1)

    def log_likelihood(self, rate: Array) -> Array:
        """``Σ log Poisson(count | rate × exposure)``."""
        return self.peak - self._deviance(rate)

    def merge(self, other: Self) -> Self:
        counts, exposure = self.counts + other.counts, self.exposure + other.exposure
        vector = np.ndim(counts) > np.ndim(exposure)
        rate = ratio(counts, exposure[..., None] if vector else exposure)
        return type(self)(counts, exposure, self.log_likelihood(rate) + other.log_likelihood(rate))

    def discounted(self, factor: float) -> Self:
        return self.map(lambda values: factor * values)

    def rearranged(self, places: Array, size: int, batch_ndim: int) -> Self:
        if np.ndim(self.counts) == batch_ndim:
            return self
        return replace(self, counts=_scattered(self.counts, places, size))


def _scattered(counts: Array, places: Array, size: int) -> Array:
    wider = np.zeros((*counts.shape[:-1], size))
    wider[..., places] = counts
    return wider
