"""Reductions of rows to groups, vectorised over the groups."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .._types import Array, Shape
from .arguments import check_size_limit

#: The most cells that a grid of groups may have.
MAX_GROUPS = 20_000_000
#: BLAS keeps a product this short in one thread, so the result is the same on any number of cores.
_BLOCK = 4096
_ONES = np.ones(_BLOCK)


@dataclass(frozen=True, eq=False)
class Rows:
    """How the rows of a chunk of data fall into a batch of groups of shape ``shape``.

    With ``codes``, row ``i`` belongs to the group at flat position ``codes[i]``, and columns have
    shape ``(length, *event)``. Without, each row has a value for every group, and columns have
    shape ``(length, *shape, *event)``. Reductions have shape ``(*shape, *event)``, and are 0 for a
    group without rows. A value without the axis of rows stands for a constant column.

    With ``weights``, which come only with ``codes``, row ``i`` counts ``weights[i] > 0`` times.
    """

    length: int
    shape: Shape = ()
    codes: Array | None = None
    #: For columns that were held in less than float64, their machine epsilon.
    precision: Mapping[str, Array] = field(default_factory=dict)
    weights: Array | None = None

    @functools.cached_property
    def count(self) -> Array:
        """The number of rows in each group."""
        if self.codes is None:
            return np.zeros(self.shape) + self.length
        return self._totals(None).reshape(self.shape)[()]

    def flat_codes(self) -> Array:
        """The group of each row, once columns are flattened to ``(-1, *event)``."""
        if self.codes is not None:
            return self.codes
        if self._is_one_group:
            return np.zeros(self.length, np.intp)
        return np.tile(np.arange(math.prod(self.shape)), self.length)

    @property
    def _is_one_group(self) -> bool:
        """If so, codes need not be read."""
        return math.prod(self.shape) == 1

    def taken(self, kept: Array) -> "Rows":
        """The rows at these places in the flattened columns."""
        codes = self.flat_codes()[kept] if self.shape or self.codes is not None else None
        weights = None if self.weights is None else self.weights[kept]
        return Rows(len(kept), self.shape, codes, self.precision, weights)

    def sum(self, values: Array) -> Array:
        """The sum over each group."""
        if np.ndim(values) <= (len(self.shape) if self.codes is None else 0):  # no axis of rows
            return self.count * values
        if self.codes is None:
            return dot(values) if values.ndim == 1 else np.einsum("i...->...", values)
        return self._by_column(self._totals, values)

    def sum_of_products(self, a: Array, b: Array) -> Array:
        """The sum of ``a * b`` over each group."""
        if self.codes is None and np.ndim(a) and np.ndim(b):
            return dot(a, b) if a.ndim == b.ndim == 1 else np.einsum("i...,i...->...", a, b)
        return self.sum(a) * b if np.ndim(b) == 0 else self.sum(a * b)

    def max(self, values: Array) -> Array:
        """The largest of each group's non-negative values."""
        if self.codes is None:
            return values.max(axis=0, initial=0)
        return self._by_column(self._maxima, values)

    def member(self, values: Array) -> Array:
        """One of each group's values."""
        if self.codes is None:
            return values[0].copy() if self.length else np.zeros(values.shape[1:])[()]
        some = np.zeros((math.prod(self.shape), *values.shape[1:]))
        chosen: Array | slice = slice(None)
        if self.weights is not None and self._is_one_group and self.length:
            chosen = self.weights.argmax(keepdims=True)
        elif self.weights is not None:  # deviations from the heaviest row lose the fewest digits
            chosen = np.flatnonzero(self.weights == self._maxima(self.weights)[self.codes])
        some[self.codes[chosen]] = values[chosen]
        return some.reshape(self.shape + values.shape[1:])[()]

    def tabulate(self, categories: Array, size: int) -> Array:
        """How often each of the codes ``0 ... size - 1`` occurs in each group."""
        cells = categories.ravel().astype(np.intp)
        if self.shape:
            cells += self.flat_codes() * size
        counts = np.bincount(cells, self.weights, minlength=math.prod(self.shape) * size)
        return counts.astype(float).reshape(*self.shape, size)

    def spread(self, values: Array, event_ndim: int = 0) -> Array:
        """A value a group, as a value a row (or something that broadcasts like it)."""
        if np.ndim(values) == event_ndim:
            return values
        event = values.shape[values.ndim - event_ndim :]
        try:
            if values.shape != self.shape + event:
                values = np.broadcast_to(values, self.shape + event)
        except ValueError:
            raise ValueError(
                f"This model's known value must be one number, or one for each group of the data "
                f"(shape {self.shape}), but has shape {values.shape}."
            ) from None
        if self.codes is None:
            return values
        each = values.reshape(-1, *event)
        if self._is_one_group:
            return np.broadcast_to(each, (self.length, *event))
        return each.take(self.codes, axis=0)

    def _totals(self, column: Array | None) -> Array:
        """The weighted sums of a column, or of ones."""
        given = [each for each in (column, self.weights) if each is not None]
        if given and self._is_one_group:
            return np.array([dot(*(np.asarray(each, float) for each in given))])
        weighted = functools.reduce(np.multiply, given) if given else None
        # Unlike ``np.add.at``, this lets other threads run.
        totals = np.bincount(self.flat_codes(), weighted, math.prod(self.shape))
        return totals.astype(float, copy=False)

    def _maxima(self, column: Array) -> Array:
        maxima = np.zeros(math.prod(self.shape))
        np.maximum.at(maxima, self.flat_codes(), column)
        return maxima

    def _by_column(self, reduce: Callable[[Array], Array], values: Array) -> Array:
        if values.ndim == 1:
            return reduce(values).reshape(self.shape)[()]
        result = np.empty((math.prod(values.shape[1:]), math.prod(self.shape)))
        for total, column in zip(result, values.reshape(self.length, len(result)).T, strict=True):
            total[:] = reduce(column)
        return result.T.reshape(self.shape + values.shape[1:])[()]


def check_group_limits(shape: Shape, variables: int = 1) -> None:
    """Refuse a grid of groups that is too large, before any memory is taken."""
    cells = math.prod(shape)
    check_size_limit(cells, "The grid of groups", "Combine the keys into one column.", MAX_GROUPS)
    check_size_limit(cells * variables, "The groups' statistics", "Use fewer groups.")


def dot(a: Array, b: Array | None = None) -> Array:
    """``Σ a b`` for two vectors, or ``Σ a``, several times faster than ``einsum`` or ``sum``.

    >>> dot(np.arange(10_000.0)), dot(np.arange(3.0), np.arange(3.0))
    (np.float64(49995000.0), np.float64(5.0))
    """
    whole = len(a) - len(a) % _BLOCK
    rest = a[whole:] @ (_ONES[: len(a) - whole] if b is None else b[whole:])
    if not whole:
        return rest
    other = _ONES if b is None else b[:whole].reshape(-1, _BLOCK)
    return np.vecdot(a[:whole].reshape(-1, _BLOCK), other).sum() + rest
