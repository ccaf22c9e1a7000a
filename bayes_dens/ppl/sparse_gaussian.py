"""Integrate and draw from ``exp(-vᵀ G v / 2)``, where ``v`` is some unknowns followed by a 1.

``G`` is sparse, and is a sum of fixed matrices, each times a product of ``atoms``. Its pattern is
analysed once. For each set of atoms it is then factorised as ``L D Lᵀ``, in place: the last pivot
is what remains of the exponent once the unknowns are integrated out (Rue and Held 2005,
"Gaussian Markov Random Fields", chapter 2). `GaussianIntegral` puts that in a PyTensor graph.
"""

import hashlib
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytensor.tensor as pt
from numba.extending import register_jitable
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from scipy import sparse

from .._numerics.jit import jit
from .._numerics.special import EPS, LOG_2PI
from .._numerics.threads import in_threads
from .._types import Array
from ..errors import NotConjugateError
from .c_functions import inner

#: A log integral whose rounding error may be larger than this is given as ``-inf``. A choice:
#: it is the relative error of the density, and is below the Monte Carlo error of any usual run.
MAX_ERROR = 1e-3
#: Where the data fit very badly, this share of the log integral may be lost too. A choice: a search
#: that starts there needs only a few digits to find its way out.
_MAX_RELATIVE_ERROR = 1e-6
TOO_DENSE = (
    "it is Gaussian, but so many of the scalars depend on each other that their precision matrix "
    "is too dense to be worth factorising"
)


class System(NamedTuple):
    """The lower triangle of ``G`` by columns, with room for the factor.

    Column ``j`` has the ``rows[starts[j]:starts[j + 1]]``, in order. Part ``e`` adds
    ``numbers[e]`` times product ``products[e]`` at position ``positions[e]``. A row of ``factors``
    lists a product's atoms from 1, with ``-k`` for the reciprocal of ``k`` and 0 for none.
    Unknown ``j`` stands for ``counts[j]`` like it: see `pooled`.
    """

    starts: Array
    rows: Array
    positions: Array
    products: Array
    numbers: Array
    factors: Array
    counts: Array

    def cost(self) -> float:
        """Roughly the nanoseconds that a factorisation takes."""
        return (np.diff(self.starts) ** 2).sum() + 3.0 * len(self.positions) + 10 * len(self.starts)

    def pooled(self) -> "System":
        """A smaller system with the same integral, if many groups are alike but for their data.

        Unknowns that have the same precision and neighbours can be rotated among themselves. The
        QR decomposition does so until only a few meet any other, as sufficient statistics would.
        """
        starts, rows, positions, products, numbers, factors, _ = self
        heights = np.diff(starts)
        width = len(factors)
        columns = np.searchsorted(starts, positions, side="right") - 1
        table = sparse.csr_array(
            (numbers, (columns, (positions - starts[columns]) * width + products)),
            shape=(len(heights), heights.max() * width),
        )
        alike = defaultdict(list)
        for j in np.flatnonzero(np.bincount(rows)[:-1] == 1).tolist():
            own = slice(table.indptr[j], table.indptr[j + 1])
            diagonal = table.data[own][table.indices[own] < width]
            neighbours = rows[starts[j] + 1 : starts[j + 1]]
            alike[diagonal.tobytes(), neighbours.tobytes(), table.indices[own].tobytes()].append(j)
        counts = np.ones(len(heights))
        for members in alike.values():
            if len(members) > 1:
                codes = table.indices[table.indptr[members[0]] : table.indptr[members[0] + 1]]
                links = table.indptr[members, None] + np.flatnonzero(codes >= width)
                if len(members) > (needed := links.shape[1]):
                    table.data[links[:needed]] = np.linalg.qr(table.data[links], mode="r")
                    table.data[links[needed]] = 0
                    counts[members[needed:]] = 0
                    counts[members[needed]] = len(members) - needed
        kept = counts > 0
        parts = table[kept].tocoo()
        starts = np.concatenate([[0], np.cumsum(heights[kept])])
        rows = (np.cumsum(kept) - 1)[rows[np.repeat(kept, heights)]]
        offsets, products = np.divmod(parts.col.astype(np.int64), width)
        positions = starts[parts.row] + offsets
        return _system(starts, rows, positions, products, parts.data, factors, counts[kept])


def _system(*arrays: Array) -> System:
    """With read-only arrays, as in a compiled graph, so that one compilation serves both."""
    system = System(*map(np.array, arrays))
    for array in system:
        array.flags.writeable = False
    return system


class Parts(NamedTuple):
    """``G`` as parts at rows ``i`` and columns ``j``, with the constant last; see `System`."""

    i: Array
    j: Array
    products: Array
    numbers: Array
    factors: Array


class Pattern(NamedTuple):
    """The ``rank`` of each unknown in the elimination, and the columns of the factor."""

    rank: Array
    starts: Array
    rows: Array

    def system(self, parts: Parts) -> System:
        """The matrix with these parts, which must be within the pattern."""
        i, j, products, numbers, factors = parts
        size = len(self.rank)
        codes = np.repeat(np.arange(size), np.diff(self.starts)) * size + self.rows
        low, high = np.sort([self.rank[i], self.rank[j]], axis=0)
        positions = np.searchsorted(codes, low * size + high)
        return _system(self.starts, self.rows, positions, products, numbers, factors, np.ones(size))


def analyse(i: Array, j: Array, size: int, budget: float) -> Pattern:
    """Order ``size`` unknowns by minimum degree (George and Liu 1989), given the pairs that meet.

    Raises `NotConjugateError` if a factorisation would take over about ``budget`` operations.
    """
    neighbours: list[set[int]] = [set() for _ in range(size)]
    for code in np.unique((i * size + j)[(i != j) & (i < size) & (j < size)]).tolist():
        first, second = divmod(code, size)
        neighbours[first].add(second)
        neighbours[second].add(first)
    waiting = [(len(others), k) for k, others in enumerate(neighbours)]
    heapq.heapify(waiting)
    rank = [size] * (size + 1)
    columns: list[list[int]] = []
    while len(columns) < size:
        degree, k = heapq.heappop(waiting)
        if rank[k] < size or degree != len(neighbours[k]):
            continue
        if (budget := budget - degree**2 / 2) < 0:
            raise NotConjugateError(TOO_DENSE)
        rank[k] = len(columns)
        columns.append([k, *neighbours[k], size])
        for other in neighbours[k]:
            if len(neighbours[other]) < size - rank[k] - 1:  # otherwise it has all that are left
                neighbours[other] |= neighbours[k]
            neighbours[other] -= {k, other}
            heapq.heappush(waiting, (len(neighbours[other]), other))
    columns.append([size])
    rows = itertools.chain.from_iterable(sorted(rank[k] for k in column) for column in columns)
    return Pattern(np.array(rank), np.cumsum([0, *map(len, columns)]), np.fromiter(rows, np.int64))


@register_jitable
def room_for(system: System) -> tuple[Array, Array, Array]:
    """The arrays that `factorise` fills: ``L D``, the products' values, and ``G``'s diagonal."""
    return np.empty(len(system.rows)), np.empty(len(system.factors)), np.empty(len(system.counts))


@inner
@jit(inline=True)
def product_of(atoms: Array, factors: Array, without: int) -> float:
    """The product that a row of ``factors`` lists, but for the one at position ``without``."""
    value = 1.0
    for position in range(len(factors)):
        k = factors[position]
        if k and position != without:
            value = value * atoms[k - 1] if k > 0 else value / atoms[-k - 1]
    return value


@inner
@jit
def factorise(system: System, atoms: Array, room: tuple[Array, ...]) -> tuple[float, float, float]:
    """Fill the arrays from `room_for`.

    Returns the log integral, the precision's log determinant, and an estimate of their error.
    """
    starts, rows, positions, products, numbers, factors, counts = system
    size = len(starts) - 2
    lower, values, diagonal = room
    for k in range(len(factors)):
        values[k] = product_of(atoms, factors[k], -1)
        if not math.isfinite(values[k]):  # a parameter is out of its range
            return -np.inf, np.nan, 0.0
    for p in range(len(lower)):
        lower[p] = 0.0
    cancelled = 0.0
    for e in range(len(positions)):
        part = numbers[e] * values[products[e]]
        lower[positions[e]] += part
        if positions[e] == len(lower) - 1:
            cancelled += abs(part)
    for j in range(size):
        diagonal[j] = lower[starts[j]]
    log_det = dimension = 0.0
    for j in range(size):
        pivot = lower[starts[j]]
        if not pivot > 0:
            return -np.inf, np.nan, np.inf
        log_det += counts[j] * math.log(pivot)
        dimension += counts[j]
        mean = lower[starts[j + 1] - 1] / pivot
        cancelled += diagonal[j] * (counts[j] / pivot + mean * mean)
        for p in range(starts[j] + 1, starts[j + 1]):
            ratio = lower[p] / pivot
            q = starts[rows[p]]
            length = starts[j + 1] - p
            if starts[rows[p] + 1] - q == length:  # the two columns have the same rows
                for step in range(np.uint64(length)):
                    lower[np.uint64(q) + step] -= ratio * lower[np.uint64(p) + step]
                continue
            for r in range(p, starts[j + 1]):
                while rows[q] != rows[r]:
                    q += 1
                lower[q] -= ratio * lower[r]
    return (dimension * LOG_2PI - log_det - lower[-1]) / 2, log_det, EPS * cancelled


@jit
def log_integrals(system: System, atoms: Array) -> Array:
    """The log of the integral over the unknowns, for each row of ``atoms``."""
    room = room_for(system)
    result = np.empty(len(atoms))
    for point in range(len(atoms)):
        value, _, error = factorise(system, atoms[point], room)
        result[point] = value if error <= MAX_ERROR + _MAX_RELATIVE_ERROR * abs(value) else -np.inf
    return result


@jit
def gradients(system: System, atoms: Array) -> Array:
    """Of `log_integrals` in the atoms, by running the factorisation backwards."""
    starts, rows, positions, products, numbers, factors, counts = system
    lower, _, _ = room = room_for(system)
    result = np.zeros(atoms.shape)
    for point in range(len(atoms)):
        own = atoms[point]
        if factorise(system, own, room)[0] == -np.inf:
            result[point] = np.nan
            continue
        slopes = np.zeros(len(rows))
        slopes[-1] = -0.5
        for j in range(len(starts) - 3, -1, -1):
            pivot = lower[starts[j]]
            slopes[starts[j]] -= 0.5 * counts[j] / pivot
            for p in range(starts[j] + 1, starts[j + 1]):
                ratio = lower[p] / pivot
                q = starts[rows[p]]
                total = 0.0
                for r in range(p, starts[j + 1]):
                    while rows[q] != rows[r]:
                        q += 1
                    total += slopes[q] * lower[r]
                    slopes[r] -= slopes[q] * ratio
                slopes[p] -= total / pivot
                slopes[starts[j]] += total * ratio / pivot
        by_product = np.zeros(len(factors))
        for e in range(len(positions)):
            by_product[products[e]] += numbers[e] * slopes[positions[e]]
        for m in range(len(factors)):
            for position, k in enumerate(factors[m]):
                if k:
                    chained = 1.0 if k > 0 else -1 / own[-k - 1] ** 2
                    others = product_of(own, factors[m], position)
                    result[point, abs(k) - 1] += by_product[m] * others * chained
    return result


@jit
def draw_in_place(system: System, atoms: Array, noise: Array) -> tuple[Array, Array]:
    """Turn standard normal ``noise`` into draws, in place; one for each row of ``atoms``.

    Returns each draw's log density, which is NaN if there is none, and its rounding error. To the
    log integral's, that adds the exponent's: the factors are exact for a matrix that is within a
    rounding of ``|L| D |Lᵀ|`` from ``G`` (Higham 2002, section 10.1).
    """
    starts = system.starts
    size = noise.shape[1]
    lower, _, _ = room = room_for(system)
    log_densities = np.empty(len(atoms))
    errors = np.empty(len(atoms))
    log_det = error = 0.0
    for point in range(len(atoms)):
        if point == 0 or (atoms[point] != atoms[point - 1]).any():
            _, log_det, error = factorise(system, atoms[point], room)
        z = noise[point]
        squares = magnitude = 0.0
        for j in range(size - 1, -1, -1):
            total = lower[starts[j + 1] - 1]
            absolute = abs(total)
            for p in range(starts[j] + 1, starts[j + 1] - 1):
                term = lower[p] * z[system.rows[p]]
                total += term
                absolute += abs(term)
            sd = np.nan if math.isnan(log_det) else 1 / math.sqrt(lower[starts[j]])
            squares += z[j] ** 2
            magnitude += (abs(z[j]) + 2 * absolute * sd) ** 2
            z[j] = (z[j] - total * sd) * sd
        log_densities[point] = (log_det - squares - size * LOG_2PI) / 2
        errors[point] = error + EPS * magnitude / 2
    return log_densities, errors


#: Numba keeps a function on disk only if none of its arrays has more bytes than this.
_CACHEABLE = 10**6


class GaussianIntegral(Op):
    """The log integral of a `System` as a function of its atoms, or else the gradient of that."""

    __props__ = ("digest", "gradient")
    #: Tells `Evaluator` that ``perform`` takes many points at once.
    takes_batches = True

    def __init__(self, system: System, gradient: bool = False) -> None:
        self.system = system
        self.gradient = gradient
        self._cost = system.cost()
        self.gufunc_signature = "(k)->(k)" if gradient else "(k)->()"
        contents = b"".join(str(array.shape).encode() + array.tobytes() for array in system)
        self.digest = hashlib.sha256(contents).hexdigest()

    @property
    def kernel(self) -> Callable[[System, Array], Array]:
        return gradients if self.gradient else log_integrals

    def make_node(self, atoms: TensorVariable) -> Apply:
        return Apply(self, [atoms], [atoms.type() if self.gradient else pt.dscalar()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        [atoms] = inputs
        rows = np.array(atoms.reshape(-1, atoms.shape[-1]), order="C")
        parts = in_threads(lambda i, j: self.kernel(self.system, rows[i:j]), len(rows), self._cost)
        shape = atoms.shape if self.gradient else atoms.shape[:-1]
        outputs[0][0] = np.concatenate(parts).reshape(shape)

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> list[TensorVariable]:
        if self.gradient:
            raise NotImplementedError("A collapsed Gaussian has no second derivatives.")
        return [cotangents[0] * GaussianIntegral(self.system, gradient=True)(*inputs)]

    def __str__(self) -> str:
        return "GaussianIntegralGradient" if self.gradient else "GaussianIntegral"


@register_funcify_and_cache_key(GaussianIntegral)
def _for_numba(op: GaussianIntegral, **_: object) -> tuple[Callable[[Array], Array], str | None]:
    starts, rows, places, products, numbers, factors, counts = op.system
    kernel = op.kernel

    @numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def run(atoms: Array) -> Array:
        system = System(starts, rows, places, products, numbers, factors, counts)
        return np.asarray(kernel(system, atoms.copy().reshape(1, -1))[0])

    source = Path(__file__).read_text(encoding="utf-8")
    key = hashlib.sha256(f"{op}{op.digest}{source}".encode()).hexdigest()
    return run, key if max(array.nbytes for array in op.system) < _CACHEABLE else None
