"""A PyMC model as a latent Gaussian model (Rue, Martino and Chopin 2009).

Its variables are the *latent* ones and a few *hyperparameters*. Given the latter, each term of the
log density is quadratic in the former, or is a sum over rows that each see one linear predictor.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.graph.traversal import toposort
from scipy import sparse

from ..._types import Array
from ...errors import NotConjugateError
from ...ppl import sparse_gaussian
from ...ppl.graphs import Variable, building
from ...ppl.points import Points, split_rows
from ...ppl.row_function import compiled_rows
from ...ppl.target import Target
from ...ppl.terms import Function, ModelTerms, Term, total
from ..forms import ONE, Affine, Entries, entries_of, parts_of, stacked
from ..quadratic import NORMAL_LAWS, Quadratic, can_be_gaussian
from ..tracing import NotQuadraticError
from .kernels import Approximation, DistinctRows, Sites, SparseDesign
from .rows import Degrees, RowReader, RowTerm, degrees_in

#: The most hyperparameters. A choice: a Student-t proposal is seldom accepted in more dimensions.
MAX_HYPERPARAMETERS = 16
#: A factorisation may take this many operations for each entry of the model's sparse forms, and
#: `_FREE_OPERATIONS` more. Choices: past them, NUTS on the whole model might be quicker.
_OPERATIONS_PER_ENTRY = 100
_FREE_OPERATIONS = 2e6
#: A column of the design that has at least this share of the rows is stored in full.
_DENSE = 0.2


def read_latent(target: Target, terms: ModelTerms) -> "LatentGaussian":
    """The model with as many latent variables as fit the form, or else `NotConjugateError`."""
    if any(v.discrete or v.transform == "circular" for v in terms.variables.values()):
        raise NotConjugateError("it has a discrete or circular variable")
    in_bounds = terms.names_in(end for ends in terms.ranges.values() for end in ends)
    names = [k for k in terms.variables if _can_be_latent(terms, k) and k not in in_bounds]
    reason = "it has no unbounded variable"
    while names:
        if (count := terms.size(terms.variables.keys() - names)) > MAX_HYPERPARAMETERS:
            raise NotConjugateError(
                f"it has {count:,} scalars besides the latent Gaussian ones, and the limit is "
                f"{MAX_HYPERPARAMETERS}"
            )
        try:
            return LatentGaussian(target, terms, names)
        except NotQuadraticError as error:  # those that spoil the form become hyperparameters
            names = [name for name in names if name not in error.reasons]
            reason = f"no variable is latent Gaussian ({next(iter(error.reasons))!r}: {error})"
    raise NotConjugateError(reason)


def size_under_links(terms: ModelTerms) -> int:
    """The number of unbounded scalars on which data depends that is not normal."""
    names = [name for name in terms.variables if can_be_gaussian(terms, name)]
    others = (term for name, term in terms.terms.items() if name not in terms.variables)
    graphs = [term.log_density for term in others if term.law not in (*NORMAL_LAWS, "lognormal")]
    degrees = degrees_in(terms, names, graphs)
    used = terms.names_in(graph for graph in graphs if degrees.get(graph, 0) > 2)
    return terms.size(name for name in names if name in used)


def _can_be_latent(terms: ModelTerms, name: str) -> bool:
    """Whether it is unbounded, or is uniform across 0, as a coefficient is and a scale is not."""
    ends = terms.ranges[name]
    if terms.terms[name].law == "uniform" and ends and not terms.names_in(ends):
        lower, upper = terms.values(ends)
        return bool(np.all((lower < 0) & (upper > 0)))
    return can_be_gaussian(terms, name)


class LatentGaussian:
    """A model's density as numbers for the kernels.

    ``theta`` stands for rows of the hyperparameters in the sampler's space, and ``x`` for rows of
    the ``size`` latent scalars, standardised by their priors and in the factorisation's order.
    """

    @building()
    def __init__(self, target: Target, terms: ModelTerms, names: list[str]) -> None:
        self.names = names
        self.hyperparameters = [name for name in terms.variables if name not in names]
        reader, by_row = _read_rows(terms, names)
        flat = Term(pt.constant(0.0, dtype=float), "flat")
        gaussian = replace(terms, terms=terms.terms | dict.fromkeys(by_row, flat))
        predictors = [term.predictor for term in by_row.values()]
        self._quadratic = quadratic = Quadratic(gaussian, names, {}, predictors)
        self.size = quadratic.size

        traced = zip(quadratic.predictors, by_row.values(), strict=True)
        forms = [form.take(term.positions) for form, term in traced]
        every_row = stacked(forms) if forms else Affine.constant(np.empty(0))
        if np.any(every_row.used_unknowns() > self.size):
            raise NotConjugateError("a linear predictor multiplies two unbounded variables")
        atoms = quadratic.symbols.atoms
        self.rows, kept = _distinct_rows(list(by_row.values()), every_row.matrix, atoms)
        design = _fullest_columns_first(every_row.take(kept))
        self.matrix = design.matrix
        self._build_system(design, every_row.matrix.nnz)
        self._build_design(design)
        self._build_functions(target, terms, [*quadratic.atoms, *reader.parameters])

    def _build_system(self, design: Affine, work: int) -> None:
        """The Gaussian terms' parts, then those that `approximation` fills in from the sites."""
        pairs, symbols = self._quadratic.pairs, self._quadratic.symbols
        gaussian = [entries_of(left, right, symbols) for left, right in pairs]
        self._fixed = sum(len(each.numbers) for each in gaussian)
        matrix, unknowns, own = design
        self._pairs = j, k = sparse.triu(abs(matrix).T @ abs(matrix)).coords
        products = symbols.products(own[j], own[k])
        curvature = Entries(unknowns[j], unknowns[k], products, np.where(j == k, -0.5, -1.0))
        shift = Entries(unknowns, np.full_like(unknowns, ONE), own, np.ones(len(own)))
        self._parts = parts = parts_of([*gaussian, curvature, shift], symbols, self.size)
        work += sum(left.matrix.nnz for left, _ in pairs)
        budget = _OPERATIONS_PER_ENTRY * work + _FREE_OPERATIONS
        pattern = sparse_gaussian.analyse(parts.i, parts.j, self.size, budget)
        self._rank = pattern.rank
        self._system = pattern.system(parts)

    def _build_design(self, design: Affine) -> None:
        matrix, unknowns, symbols = design
        full = np.count_nonzero(design.column_counts() >= _DENSE * design.size)
        rest = matrix[:, full:].tocoo()
        factors = self._quadratic.symbols.table(symbols)
        factors.flags.writeable = False  # as a system's are, so that one compilation serves both
        self._design = SparseDesign(
            self._rank[(unknowns - 1) % (self.size + 1)],
            factors,
            np.ascontiguousarray(matrix[:, :full].toarray().T),
            rest.row.astype(np.uint32),
            (rest.col + full).astype(np.uint32),
            rest.data,
        )

    def _build_functions(
        self, target: Target, terms: ModelTerms, parameters: list[pt.TensorVariable]
    ) -> None:
        free, values, log_jacobian = target.graphs.transformed(self.hyperparameters)
        self._shapes = {name: terms.variables[name].free_shape for name in free}
        [start] = target.unconstrain(target.initial())
        #: The model's own start for the hyperparameters.
        self.start = np.concatenate([[], *(start[target.columns[name]] for name in free)])
        #: Which of their coordinates are logarithms, at least towards the lower end.
        self.are_logs = np.concatenate([[], *(_are_logs(terms.variables[k]) for k in free)]) > 0
        used = terms.using(self.names)
        log_prior = total({name: term for name, term in terms.terms.items() if name not in used})
        vector = pt.concatenate([*(v.astype("float64").ravel() for v in parameters), pt.ones(1)])
        given = {terms.inputs[name]: value for name, value in values.items()}
        log_prior, vector = graph_replace([log_prior, vector], given, strict=False)
        self._parameters = Function(free, [log_prior + log_jacobian, vector])
        #: The length of a vector of `parameters`.
        self.width = self.parameters(self.start[None])[1].size
        self._constrain = Function(free, [log_jacobian, *values.values()])
        self._latent = self._quadratic.variables()

    def _named(self, theta: Array) -> Points:
        return split_rows(theta, self._shapes) or {"": theta}

    def parameters(self, theta: Array) -> tuple[Array, Array]:
        """The hyperparameters' log prior, and the vector of all that the kernels need of them."""
        log_prior, vector = self._parameters(self._named(theta))
        return np.where(np.isfinite(log_prior), log_prior, -np.inf), np.array(vector, order="C")

    def points(self, theta: Array, x: Array) -> tuple[Points, Array]:
        """The model's variables, and the log Jacobian of the way to them."""
        of_theta, *values = self._constrain(self._named(theta))
        points = dict(zip(self.hyperparameters, values, strict=True))
        latent, of_x = self._latent(points, x[:, self._rank[:-1]])
        return points | latent, of_theta + of_x

    def predictors(self, parameters: Array, x: Array) -> Array:
        """Each row's linear predictor, at one point."""
        scales = _products(parameters, self._design.factors)
        return self.matrix @ (scales * x[self._design.unknowns])

    def gaussian_terms(self, parameters: Array, x: Array) -> float:
        """The log density of the quadratic terms, at one point."""
        i, j, products, numbers = (part[: self._fixed] for part in self._parts[:4])
        values = numbers * _products(parameters, self._parts.factors)[products]
        return -float(values * np.where(i == j, 0.5, 1.0) @ (x[self._rank[i]] * x[self._rank[j]]))

    def approximation(self, sites: Sites) -> Approximation:
        """The model, with a Gaussian in which these sites stand in for the rows."""
        weighted = self.matrix.copy()
        weighted.data *= np.repeat(sites.precision, np.diff(weighted.indptr))
        curvature = (self.matrix.T @ weighted)[self._pairs] if weighted.nnz else []
        numbers = np.concatenate([np.ones(self._fixed), curvature, self.matrix.T @ sites.shift])
        numbers *= self._system.numbers
        numbers.flags.writeable = False  # as all of a system's arrays are
        system = self._system._replace(numbers=numbers)
        none = np.empty((0, self.size))
        return Approximation(self.rows, self._design, sites, system, none, none)

    def cost(self) -> float:
        """Roughly the nanoseconds of one evaluation."""
        return self._system.cost() + self.matrix.nnz + 20.0 * self.matrix.shape[0]


def _fullest_columns_first(form: Affine) -> Affine:
    order = np.argsort(-form.column_counts(), kind="stable")
    return Affine(form.matrix[:, order], form.unknowns[order], form.symbols[order])


def _are_logs(variable: Variable) -> Array:
    positions = np.arange(math.prod(variable.free_shape))
    if variable.transform == "cholesky-cov-packed":  # the factor's diagonal
        return np.isin(positions, np.cumsum(positions + 1) - 1)
    return np.full(len(positions), variable.transform in ("log", "logodds", "interval"))


def _products(atoms: Array, factors: Array) -> Array:
    """The products that the rows of ``factors`` list, as in a `System`."""
    return np.concatenate([[1], atoms, 1 / atoms[::-1]])[factors].prod(axis=1)


def _read_rows(terms: ModelTerms, names: list[str]) -> tuple[RowReader, dict[str, RowTerm]]:
    """The terms that are not quadratic in the latent variables ``names``."""
    graphs = {
        name: term.log_density
        for name, term in terms.using(names).items()
        if not (name in names and term.law in NORMAL_LAWS)
    }
    degrees = degrees_in(terms, names, graphs.values())
    graphs = {name: graph for name, graph in graphs.items() if degrees.get(graph, 0) > 2}
    reader = RowReader(degrees, terms.nodes(list(graphs.values())))
    by_row = {}
    for name, graph in graphs.items():
        try:
            by_row[name] = reader.read(graph)
        except NotConjugateError as error:
            least = _in_smallest_predictor(terms, names, graph, degrees)
            raise NotQuadraticError(dict.fromkeys(least, str(error))) from None
    return reader, by_row


def _in_smallest_predictor(
    terms: ModelTerms, names: list[str], graph: pt.TensorVariable, degrees: Degrees
) -> list[str]:
    """Of the affine functions that a term has, the variables of the one with the fewest scalars."""
    nonlinear = (node for node in toposort([graph]) if degrees.get(node.outputs[0], 0) > 1)
    affine = [v for node in nonlinear for v in node.inputs if degrees.get(v) == 1]
    return min(([k for k in terms.names_in([v]) if k in names] for v in affine), key=terms.size)


def _distinct_rows(
    terms: list[RowTerm], matrix: sparse.csr_array, atoms: int
) -> tuple[DistinctRows, Array]:
    """The rows of all terms, with equal ones counted together, and the positions of those kept.

    The rows' parameters come after this many ``atoms`` in the vector of parameters.
    """
    edges = np.cumsum([0, *(len(term.positions) for term in terms)])
    data = np.zeros((max((len(t.source.data) for t in terms), default=0), edges[-1]))
    gather = np.zeros((max((len(t.source.parameters) for t in terms), default=0), edges[-1]), int)
    for term, first, end in zip(terms, edges, edges[1:], strict=False):
        for table, columns in (data, term.source.data), (gather, term.source.parameters):
            for row, column in zip(table, columns, strict=False):
                row[first:end] = column

    # Rows are told apart by 64-bit hashes. The model's own density would expose a collision.
    hashes = pd.util.hash_array(pd.util.hash_array(matrix.data) + matrix.indices.astype(np.uint64))
    keys = np.diff(np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])[matrix.indptr])
    for column in np.repeat(np.arange(len(terms)), np.diff(edges)), *data, *gather:
        keys = pd.util.hash_array(keys * np.uint64(3) + pd.util.hash_array(column))
    codes, _ = pd.factorize(keys)
    _, kept, weights = np.unique(codes, return_index=True, return_counts=True)
    address = compiled_rows(tuple(term.source.body for term in terms)).address
    places = (atoms + gather[:, kept]).ravel().astype(np.uint32)
    edges = np.searchsorted(kept, edges)
    return DistinctRows(address, edges, weights.astype(float), data[:, kept].ravel(), places), kept
