"""Sufficient statistics: float64, centred, and mergeable without loss of digits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.groups import Rows
from .._numerics import special as exact


class Statistic:
    """A statistic that is more than a sum: a frozen dataclass of arrays, with a `merge`.

    Each field's leading axes are the batch of groups, and all zeros stand for no data.
    """

    def merge(self, other: Self) -> Self:
        """The statistic of both sets of rows."""
        raise NotImplementedError

    def map(self, change: Callable[[np.ndarray], Any]) -> Self:
        """Apply ``change`` to every array."""
        return type(self)(**{key: change(np.asarray(value)) for key, value in vars(self).items()})


class Statistics:
    """A model's statistics by name: arrays, which merge by adding, and `Statistic` objects.

    ``n`` and ``n_missing`` are always there.
    """

    def __init__(self, **parts: Any) -> None:
        self.__dict__.update(parts)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no statistic {name!r}; they are {list(vars(self))}.")

    def merge(self, other: Self) -> Self:
        """The statistics of both sets of rows."""
        theirs = vars(other)
        return type(self)(
            **{
                key: part.merge(theirs[key]) if isinstance(part, Statistic) else part + theirs[key]
                for key, part in vars(self).items()
            }
        )

    def map(self, change: Callable[[np.ndarray], Any]) -> Self:
        """Apply ``change`` to every array, to index or reshape its leading (batch) axes."""
        return type(self)(
            **{
                key: part.map(change) if isinstance(part, Statistic) else change(np.asarray(part))
                for key, part in vars(self).items()
            }
        )

    def arrays(self) -> dict[str, Any]:
        """Every array by its path, in the order in which `map` visits them."""
        found: dict[str, Any] = {}
        for key, part in vars(self).items():
            fields = vars(part) if isinstance(part, Statistic) else {"": part}
            found |= {f"{key}.{field}".rstrip("."): value for field, value in fields.items()}
        return found


def ratio(top: Any, bottom: Any) -> Any:
    """``top / bottom``, where ``top`` is 0 whenever ``bottom`` is; then 0."""
    return top / (bottom + (bottom == 0))


@dataclass(frozen=True, eq=False)
class Moments(Statistic):
    """Count, mean and sum of squared deviations.

    The mean is kept as one of the data (``origin``) plus an ``offset``, so that data far from zero
    loses no digits.
    """

    n: Any
    origin: Any
    offset: Any
    squares: Any

    @classmethod
    def of(cls, rows: Rows, x: np.ndarray) -> Self:
        origin = rows.member(x)
        deviations = x - rows.spread(origin)
        offset = ratio(rows.sum(deviations), rows.count)
        squares = rows.sum_of_products(deviations, deviations) - rows.count * offset**2
        return cls(rows.count, origin, offset, np.maximum(squares, 0))

    @property
    def mean(self) -> Any:
        return self.origin + self.offset

    def gap(self, point: Any) -> Any:
        """The mean minus ``point``."""
        return (self.origin - point) + self.offset

    def squares_about(self, point: Any) -> Any:
        """The sum of squared distances from ``point``."""
        return self.squares + self.n * self.gap(point) ** 2

    def merge(self, other: Self) -> Self:
        origin = np.where(self.n > 0, self.origin, other.origin)
        gap, n = other.gap(origin) - self.offset, self.n + other.n
        share = ratio(other.n, n)
        squares = self.squares + other.squares + self.n * share * gap**2
        return type(self)(n, origin, self.offset + share * gap, squares)


@dataclass(frozen=True, eq=False)
class Maximum(Statistic):
    """The largest of non-negative values."""

    value: Any

    def merge(self, other: Self) -> Self:
        return type(self)(np.maximum(self.value, other.value))


@dataclass(frozen=True, eq=False)
class Counts(Statistic):
    """How often each category occurred."""

    counts: Any

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)


@dataclass(frozen=True, eq=False)
class Tally(Statistic):
    """Total ``counts`` over total ``exposure``, with the Poisson likelihood of the rows.

    ``peak`` is that log likelihood at its maximum. Keeping it, and not ``Σ log x!``, keeps the
    evidence accurate for counts in the billions. ``counts`` may have a last axis of categories.
    """

    counts: Any
    exposure: Any
    peak: Any

    @classmethod
    def of(cls, rows: Rows, counts: Any, exposure: Any, whole: bool = True) -> Self:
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

    def _drop(self, rate: Any) -> Any:
        if np.ndim(self.counts) == np.ndim(self.exposure):
            return exact.deviance(self.counts, rate * self.exposure)
        return exact.deviance(self.counts, rate * self.exposure[..., None]).sum(axis=-1)

    def log_likelihood(self, rate: Any) -> Any:
        """``Σ log Poisson(count | rate × exposure)``."""
        return self.peak - self._drop(rate)

    def merge(self, other: Self) -> Self:
        counts, exposure = self.counts + other.counts, self.exposure + other.exposure
        vector = np.ndim(counts) > np.ndim(exposure)
        rate = ratio(counts, exposure[..., None] if vector else exposure)
        return type(self)(counts, exposure, self.log_likelihood(rate) + other.log_likelihood(rate))
