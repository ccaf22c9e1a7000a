"""Sufficient statistics: float64, centred, and mergeable without loss of digits.

That of normal vectors is in `scatter`, which loads SciPy's linear algebra.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from .._data.groups import Rows
from .._numerics import special
from .._types import Array, Numbers


class Statistic:
    """A statistic that is more than a sum: a frozen dataclass of arrays, with a `merge`.

    Each field's leading axes are the batch of groups, and all zeros stand for no data.
    """

    def merge(self, other: Self) -> Self:
        """The statistic of both sets of rows."""
        raise NotImplementedError

    def map(self, change: Callable[[Array], Array]) -> Self:
        """Apply ``change`` to every array."""
        return type(self)(**{key: change(np.asarray(value)) for key, value in vars(self).items()})

    def discounted(self, factor: float) -> Self:
        """The statistic if each row counted ``factor`` times, for ``update(discount=)``."""
        raise TypeError(f"{type(self).__name__} does not define how it is discounted.")

    def rearranged(self, places: Array, size: int, batch_ndim: int) -> Self:
        """The statistic with its variable ``i`` at ``places[i]`` among ``size``.

        Only a statistic of vectors defines this, so that fits whose columns are in different orders
        can be merged.
        """
        return self.map(lambda values: _if_scalar(values, batch_ndim))


class Statistics(SimpleNamespace):
    """A model's statistics by name: arrays, which merge by adding, and `Statistic` objects."""

    n: Array
    n_missing: Array

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no statistic {name!r}; they are {list(vars(self))}.")

    def merge(self, other: Self) -> Self:
        """The statistics of both sets of rows."""
        theirs = vars(other)
        merged = {
            key: part.merge(theirs[key]) if isinstance(part, Statistic) else part + theirs[key]
            for key, part in vars(self).items()
        }
        return type(self)(**merged)

    def map(self, change: Callable[[Array], Array]) -> Self:
        """Apply ``change`` to every array, to index or reshape its leading (batch) axes."""
        return self._each(lambda part: part.map(change), change)

    def discounted(self, factor: float) -> Self:
        """The statistics if each row counted ``factor`` times: the likelihood to that power."""
        scaled = self._each(lambda part: part.discounted(factor), lambda part: factor * part)
        scaled.n_missing = self.n_missing
        return scaled

    def rearranged(self, places: Array, size: int) -> Self:
        """The statistics with variable ``i`` at ``places[i]`` among ``size``."""
        if np.array_equal(places, np.arange(size)):
            return self
        ndim = np.ndim(self.n)
        return self._each(
            lambda part: part.rearranged(places, size, ndim), lambda sums: _if_scalar(sums, ndim)
        )

    def arrays(self) -> dict[str, Array]:
        """Every array by its path, in the order in which `map` visits them."""
        found: dict[str, Array] = {}
        for key, part in vars(self).items():
            fields = vars(part) if isinstance(part, Statistic) else {"": part}
            found |= {f"{key}.{field}".rstrip("."): value for field, value in fields.items()}
        return found

    def _each(
        self, of_statistic: Callable[[Statistic], Statistic], of_sum: Callable[[Array], Array]
    ) -> Self:
        parts = {
            key: of_statistic(part) if isinstance(part, Statistic) else of_sum(np.asarray(part))
            for key, part in vars(self).items()
        }
        return type(self)(**parts)


def merged_along(statistics: Statistics, axis: int) -> Statistics:
    """The statistics of all groups along one axis of the batch together, merged in pairs."""
    rest = statistics.map(lambda values: np.moveaxis(values, axis, 0))
    while len(rest.n) != 1:
        rest = rest.map(_padded_to_pairs)
        rest = rest.map(lambda values: values[::2]).merge(rest.map(lambda values: values[1::2]))
    return rest.map(lambda values: values[0])


def _padded_to_pairs(values: Array) -> Array:
    """``values`` with groups without data added, to make one or more whole pairs."""
    count = len(values) % 2 if len(values) else 2
    return np.concatenate([values, np.zeros((count, *values.shape[1:]))])


def _if_scalar(values: Array, batch_ndim: int) -> Array:
    """``values``, which must be one number a group, and so independent of the variables' order."""
    if values.ndim > batch_ndim:
        raise ValueError(
            "This model's statistics cannot be reordered; put the columns in one order."
        )
    return values


def ratio(top: Array, bottom: Array) -> Array:
    """``top / bottom``, where ``top`` is 0 whenever ``bottom`` is; then 0."""
    return top / (bottom + (bottom == 0))


@dataclass(frozen=True, eq=False)
class Counts(Statistic):
    """How often each category occurred."""

    counts: Array

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    def discounted(self, factor: float) -> Self:
        return self.map(lambda values: factor * values)

    def rearranged(self, places: Array, size: int, batch_ndim: int) -> Self:
        """Any other categories have a count of 0. Counts without categories stay as they are."""
        if np.ndim(self.counts) == batch_ndim:
            return self
        wider = np.zeros((*self.counts.shape[:-1], size))
        wider[..., places] = self.counts
        return replace(self, counts=wider)


@dataclass(frozen=True, eq=False)
class Tally(Counts):
    """Total ``counts`` over total ``exposure``, with the Poisson likelihood of the rows.

    ``peak`` is the maximised log likelihood; at any other rate, half the deviance is subtracted
    (Loader 2000). Keeping it, and not ``Σ log x!``, keeps the marginal likelihood accurate for
    counts in the billions. ``counts`` may have a last axis of categories.
    """

    exposure: Array
    peak: Array

    @classmethod
    def of(cls, rows: Rows, counts: Array, exposure: Array, whole: bool = True) -> Self:
        """Tally ``counts``, which must be whole numbers unless ``whole`` is false."""
        vector = np.ndim(counts) > (1 if rows.codes is not None else 1 + len(rows.shape))
        total, time = rows.sum(counts), rows.sum(exposure)
        each, whole_time = (exposure[..., None], time[..., None]) if vector else (exposure, time)
        means = rows.spread(ratio(total, whole_time), vector) * each
        if whole and special.moderate(counts):
            # log Poisson(k | k) is tabulated, and the terms k - mean of the deviance sum to 0.
            peaks = special.poisson_peaks().take(np.asarray(counts, dtype=np.intp))
            logs = np.log(np.maximum(counts, 1) / np.maximum(means, special.TINY))
            peak = rows.sum(peaks) - rows.sum_of_products(counts, logs)
        else:
            peak = rows.sum(special.log_poisson(counts, means))
        return cls(total, time, peak.sum(axis=-1) if vector else peak)

    def log_likelihood(self, rate: Array) -> Array:
        """``Σ log Poisson(count | rate × exposure)``."""
        if np.ndim(self.counts) == np.ndim(self.exposure):
            return self.peak - special.deviance(self.counts, rate * self.exposure)
        expected = rate * self.exposure[..., None]
        return self.peak - special.deviance(self.counts, expected).sum(axis=-1)

    def merge(self, other: Self) -> Self:
        counts, exposure = self.counts + other.counts, self.exposure + other.exposure
        vector = np.ndim(counts) > np.ndim(exposure)
        rate = ratio(counts, exposure[..., None] if vector else exposure)
        return type(self)(counts, exposure, self.log_likelihood(rate) + other.log_likelihood(rate))


@dataclass(frozen=True, eq=False)
class CentredStatistic(Statistic):
    """A count and a mean, to which a subclass adds the spread.

    The mean is kept as one of the data (``origin``) plus an ``offset``, so that data far from zero
    loses no digits. This shift and the pairwise update in ``merge`` are those of Chan, Golub and
    LeVeque (1983), "Algorithms for computing the sample variance".
    """

    n: Array
    origin: Array
    offset: Array

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    def gap(self, point: Numbers) -> Array:
        """The mean minus ``point``."""
        return (self.origin - point) + self.offset


@dataclass(frozen=True, eq=False)
class Moments(CentredStatistic):
    """Count, mean and sum of squared deviations."""

    squares: Array

    @classmethod
    def of(cls, rows: Rows, x: Array) -> Self:
        origin = rows.member(x)
        deviations = x - rows.spread(origin)
        offset = ratio(rows.sum(deviations), rows.count)
        squares = rows.sum_of_products(deviations, deviations) - rows.count * offset**2
        return cls(rows.count, origin, offset, np.maximum(squares, 0))

    def squares_about(self, point: Numbers) -> Array:
        """The sum of squared distances from ``point``."""
        return self.squares + self.n * self.gap(point) ** 2

    def merge(self, other: Self) -> Self:
        origin = np.where(self.n > 0, self.origin, other.origin)
        gap, n = other.gap(origin) - self.offset, self.n + other.n
        share = ratio(other.n, n)
        squares = self.squares + other.squares + self.n * share * gap**2
        return type(self)(n, origin, self.offset + share * gap, squares)

    def discounted(self, factor: float) -> Self:
        return replace(self, n=factor * self.n, squares=factor * self.squares)


@dataclass(frozen=True, eq=False)
class Maximum(Statistic):
    """The largest of non-negative values."""

    value: Array

    def merge(self, other: Self) -> Self:
        return type(self)(np.maximum(self.value, other.value))

    def discounted(self, factor: float) -> Self:
        """A value that was seen stays possible, however little it counts."""
        return self


@dataclass(frozen=True, eq=False)
class Directions(Statistic):
    """``Σ (1 - cos d)`` and ``Σ sin d`` over the angles ``d`` from one of the data, the origin."""

    n: Array
    origin: Array
    versine: Array
    sine: Array

    @classmethod
    def of(cls, rows: Rows, x: Array) -> Self:
        origin = rows.member(x)
        angles = x - rows.spread(origin)
        versine = 2 * rows.sum(np.sin(angles / 2) ** 2)  # 1 - cos d, without cancellation
        return cls(rows.count, origin, versine, rows.sum(np.sin(angles)))

    def about(self, origin: Numbers) -> tuple[Array, Array]:
        """Both sums for another origin."""
        turn = origin - self.origin
        cos, sin = np.cos(turn), np.sin(turn)
        versine = 2 * self.n * np.sin(turn / 2) ** 2 + self.versine * cos - self.sine * sin
        return versine, self.sine * cos - (self.n - self.versine) * sin

    def merge(self, other: Self) -> Self:
        origin = np.where(self.n > 0, self.origin, other.origin)
        versine, sine = other.about(origin)
        return type(self)(self.n + other.n, origin, self.versine + versine, self.sine + sine)

    def discounted(self, factor: float) -> Self:
        return type(self)(factor * self.n, self.origin, factor * self.versine, factor * self.sine)
