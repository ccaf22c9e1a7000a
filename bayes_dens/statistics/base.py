"""What a sufficient statistic must do, and a model's set of them."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from .._numerics.types import Array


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
        return self.map(lambda values: _one_a_group(values, batch_ndim))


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
            lambda part: part.rearranged(places, size, ndim), lambda part: _one_a_group(part, ndim)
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
        empty = len(rest.n) % 2 or 2 * (len(rest.n) == 0)
        rest = rest.map(partial(_padded, count=empty))
        rest = rest.map(lambda values: values[::2]).merge(rest.map(lambda values: values[1::2]))
    return rest.map(lambda values: values[0])


def _padded(values: Array, count: int) -> Array:
    return np.concatenate([values, np.zeros((count, *values.shape[1:]))])


def _one_a_group(values: Array, batch_ndim: int) -> Array:
    if values.ndim > batch_ndim:
        raise ValueError(
            "This model's statistics cannot be reordered; put the columns in one order."
        )
    return values


def ratio(top: Array, bottom: Array) -> Array:
    """``top / bottom``, where ``top`` is 0 whenever ``bottom`` is; then 0."""
    return top / (bottom + (bottom == 0))
