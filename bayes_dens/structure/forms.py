"""Sparse affine functions of some unknowns, whose coefficients may depend on other variables.

An element of an `Affine` is a sum of ``number × symbol × unknown``. A symbol is a product of atoms
and their reciprocals, and an atom is a scalar that the model computes from the other variables,
such as a standard deviation. Sums over the data then involve only the numbers, and are made once.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._numerics.special import EPS
from .._types import Array
from ..errors import NotConjugateError
from ..ppl.sparse_gaussian import TOO_DENSE, Parts

#: Unknown 0 and symbol 0 both stand for the number 1.
ONE = 0
#: Choices that keep the algebra within about a gigabyte and a few seconds.
MAX_ENTRIES = 30_000_000
MAX_SYMBOLS = 500_000
_SHIFT = 2**32


def require_size(count: float, limit: float = MAX_ENTRIES) -> None:
    """Give up on algebra that would cost more than it saves."""
    if count > limit:
        raise NotConjugateError(TOO_DENSE)


class Symbols:
    """The products of atoms seen so far. Atoms count from 1; ``-k`` is the reciprocal of ``k``."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, ...], int] = {(): ONE}
        self.factors: list[tuple[int, ...]] = [()]
        self.atoms = 0

    def new_atoms(self, count: int) -> Array:
        require_size(len(self.factors) + count, MAX_SYMBOLS)
        self.atoms += count
        return self._named([(k,) for k in range(self.atoms - count + 1, self.atoms + 1)])

    def reciprocals(self, symbols: Array) -> Array:
        return self._named([tuple(sorted(-k for k in self.factors[s])) for s in symbols.tolist()])

    def products(self, left: Array, right: Array) -> Array:
        if not (left.any() and right.any()):
            return left + right
        pairs, which = np.unique(left * _SHIFT + right, return_inverse=True)
        require_size(len(pairs), MAX_SYMBOLS)
        return self._named([self._product(*divmod(pair, _SHIFT)) for pair in pairs.tolist()])[which]

    def table(self, symbols: Array) -> Array:
        """A row of atoms for each symbol, padded with zeros."""
        lists = [self.factors[symbol] for symbol in symbols.tolist()]
        width = max(1, *map(len, lists))
        return np.array([atoms + (0,) * (width - len(atoms)) for atoms in lists])

    def _product(self, left: int, right: int) -> tuple[int, ...]:
        factors = list(self.factors[left])
        for k in self.factors[right]:
            if -k in factors:
                factors.remove(-k)
            else:
                factors.append(k)
        return tuple(sorted(factors))

    def _named(self, products: list[tuple[int, ...]]) -> Array:
        for factors in products:
            if factors not in self._ids:
                self._ids[factors] = len(self.factors)
                self.factors.append(factors)
        return np.array([self._ids[factors] for factors in products], dtype=np.int64)


class Affine(NamedTuple):
    """Element ``i`` is ``Σ matrix[i, j] × symbols[j] × unknowns[j]``."""

    matrix: sparse.csr_array
    unknowns: Array
    symbols: Array

    @classmethod
    def constant(cls, values: Array) -> Self:
        matrix = sparse.csr_array(np.asarray(values, dtype=float).reshape(-1, 1))
        return cls(matrix, np.array([ONE]), np.array([ONE]))

    @classmethod
    def each(cls, unknowns: Array | int, symbols: Array | int) -> Self:
        """One element for each pair of an unknown and a symbol."""
        columns = np.broadcast_arrays(unknowns, symbols)
        return cls(sparse.eye_array(len(columns[0]), format="csr"), *columns)

    @classmethod
    def merged(cls, matrix: sparse.csr_array, unknowns: Array, symbols: Array) -> Self:
        """With like columns added up, and without unused ones."""
        used = cls(matrix, unknowns, symbols).column_counts() > 0
        codes, which = np.unique((unknowns * _SHIFT + symbols)[used], return_inverse=True)
        columns = np.zeros(len(unknowns), dtype=np.int64)
        columns[used] = which
        parts = (matrix.data, columns[matrix.indices], matrix.indptr)
        matrix = sparse.csr_array(parts, shape=(matrix.shape[0], len(codes)), copy=True)
        matrix.sum_duplicates()
        return cls(matrix, codes // _SHIFT, codes % _SHIFT)

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    def column_counts(self) -> Array:
        """The number of elements in which each column occurs."""
        return np.bincount(self.matrix.indices, minlength=len(self.unknowns))

    def used_unknowns(self) -> Array:
        return self.unknowns[(self.column_counts() > 0) & (self.unknowns != ONE)]

    def take(self, elements: Array) -> "Affine":
        require_size(np.diff(self.matrix.indptr)[elements].sum())
        return self._replace(matrix=self.matrix[elements])

    def mapped(self, matrix: sparse.csr_array) -> "Affine":
        """``matrix @ self``."""
        return self._replace(matrix=matrix @ self.matrix)

    def accumulated(self, length: int) -> "Affine":
        """Cumulative sums within each run of ``length`` elements; sparse where terms cancel."""
        entries = self.matrix.tocsc().tocoo()
        rows, columns = entries.row.astype(np.int64), entries.col.astype(np.int64)
        places = columns * self.size + rows
        terms = pd.DataFrame({"sum": entries.data, "size": np.abs(entries.data)})
        sums, sizes = terms.groupby(places // length).cumsum(skipna=False).to_numpy().T
        # Each sum holds until its column's next entry, or else to the end of the run.
        spans = np.minimum(np.diff(places, append=places[-1:] + length), length - rows % length)
        spans[np.abs(sums) < 4 * EPS * sizes] = 0
        require_size(spans.sum())
        which = np.repeat(np.arange(len(spans)), spans)
        rows = rows[which] + np.arange(len(which)) - (np.cumsum(spans) - spans)[which]
        matrix = sparse.csr_array((sums[which], (rows, columns[which])), shape=entries.shape)
        return self._replace(matrix=matrix)

    def shifted(self, origin: Array) -> "Affine":
        """The form in unknowns that are measured from ``origin``, which has a 0 for `ONE`."""
        offsets = self.matrix @ sparse.diags_array(origin[self.unknowns])
        return added([self, Affine(offsets, np.full_like(self.unknowns, ONE), self.symbols)])

    def negated(self) -> "Affine":
        return self._replace(matrix=-self.matrix)

    def scaled(self, factor: "Affine", symbols: Symbols) -> "Affine":
        """The elementwise product with a form that has no unknowns."""
        first = self.matrix
        second = factor.matrix
        rows = np.repeat(np.arange(self.size), np.diff(first.indptr))
        counts = np.diff(second.indptr)[rows]
        require_size(counts.sum())
        ends = np.concatenate([[0], np.cumsum(counts)])
        left = np.repeat(np.arange(first.nnz), counts)
        right = np.arange(ends[-1]) + (second.indptr[rows] - ends[:-1])[left]
        width = max(second.shape[1], 1)
        pairs = first.indices[left].astype(np.int64) * width + second.indices[right]
        if width == 1 and len(pairs):
            codes = np.arange(first.shape[1])
        else:
            codes, pairs = np.unique(pairs, return_inverse=True)
        parts = (first.data[left] * second.data[right], pairs, ends[first.indptr])
        return Affine.merged(
            sparse.csr_array(parts, shape=(self.size, len(codes))),
            self.unknowns[codes // width],
            symbols.products(self.symbols[codes // width], factor.symbols[codes % width]),
        )


def added(forms: Sequence[Affine]) -> Affine:
    """The elementwise sum."""
    return _joined(sparse.hstack([form.matrix for form in forms], format="csr"), forms)


def stacked(forms: Sequence[Affine]) -> Affine:
    """The elements of all the forms, one after another."""
    if len(forms) == 1:
        return forms[0]
    return _joined(sparse.block_diag([form.matrix for form in forms], format="csr"), forms)


def _joined(matrix: sparse.csr_array, forms: Sequence[Affine]) -> Affine:
    unknowns = np.concatenate([form.unknowns for form in forms])
    return Affine.merged(matrix, unknowns, np.concatenate([form.symbols for form in forms]))


class Entries(NamedTuple):
    """The sum of ``numbers × symbols × first × second``, where those two are unknowns."""

    first: Array
    second: Array
    symbols: Array
    numbers: Array


def entries_of(left: Affine, right: Affine, symbols: Symbols) -> Entries:
    """The inner product of two forms."""
    work = np.diff(left.matrix.indptr) @ np.diff(right.matrix.indptr).astype(float)
    # The product's size bounds the memory; its operations, at 100 to an entry, the time.
    require_size(max(min(work, left.matrix.shape[1] * right.matrix.shape[1]), work / 100))
    product = (left.matrix.T @ right.matrix).tocoo()
    products = symbols.products(left.symbols[product.row], right.symbols[product.col])
    return Entries(left.unknowns[product.row], right.unknowns[product.col], products, product.data)


def parts_of(entries: Sequence[Entries], symbols: Symbols, size: int) -> Parts:
    """The matrix ``G`` for which the entries add up to ``-vᵀ G v / 2``, a part for each."""
    first, second, products, numbers = map(np.concatenate, zip(*entries, strict=True))
    i, j = (first - 1) % (size + 1), (second - 1) % (size + 1)
    used, products = np.unique(products, return_inverse=True)
    return Parts(i, j, products, -numbers * (1 + (i == j)), symbols.table(used))
