"""The log density of some Gaussian variables, as a quadratic in standardised unknowns."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import All
from scipy import sparse

from .._numerics.special import LOG_2PI
from .._types import Array, Shape
from ..errors import NotConjugateError
from ..ppl.evaluation import Bounded, NodeValues
from ..ppl.graphs import building
from ..ppl.points import Points, split_rows
from ..ppl.rewriting import lowered, scalar_op
from ..ppl.terms import Function, ModelTerms, Point, fold
from .forms import ONE, Affine, added, stacked
from .tracing import NotQuadraticError, Tracer

NORMAL_LAWS = ("normal", "normal_walk", "multivariate_normal", "ZeroSumNormal")


def can_be_gaussian(terms: ModelTerms, name: str) -> bool:
    """Whether the variable is continuous and free of bounds."""
    variable = terms.variables[name]
    zero_sum = variable.transform == "zerosum" and terms.terms[name].law == "ZeroSumNormal"
    return not variable.discrete and (variable.transform is None or zero_sum)


def logarithms(terms: ModelTerms, names: Sequence[str]) -> list[str]:
    """The variables with a flat prior that are exponentiated, as Jeffreys' prior can be written."""
    flat = [name for name in names if terms.terms[name].law == "flat"]
    graphs = ancestors(term.log_density for term in terms.using(flat).values())
    exponentials = [v for v in graphs if isinstance(scalar_op(v), ps.Exp)]
    return [name for name in terms.names_in(exponentials) if name in flat]


type _Graphs = Sequence[TensorVariable]


class Quadratic:
    """The terms that involve the variables ``names`` add up to ``Σ left · right`` over ``pairs``.

    Each variable is an affine function of some of the ``size`` unknowns. The ``atoms`` are graphs
    of the model's other variables, but for those that are ``fixed``. The ``predictors`` are further
    graphs of the variables, to be traced in the same unknowns.

    Raises
    ------
    NotQuadraticError
        With the names of the variables that spoil it.
    """

    @building()
    def __init__(
        self, terms: ModelTerms, names: Sequence[str], fixed: Point, predictors: _Graphs = ()
    ) -> None:
        self._shapes = shapes = {name: terms.variables[name].free_shape for name in names}
        unknowns = {name: terms.inputs[name] for name in names}
        graphs = {name: term.log_density for name, term in terms.using(names).items()}
        whole = pt.add(*(_without_sum_check(terms, name, names) for name in graphs))
        log_jacobian = pt.constant(0.0, dtype=float)
        values: dict[TensorVariable, TensorVariable] = {}
        for name in names:
            if terms.terms[name].law in NORMAL_LAWS:
                unknowns[name] = pt.tensor(dtype="float64", shape=shapes[name])
                value, graphs[name], log_scale = _standardise(terms, name, unknowns[name])
                values[terms.inputs[name]] = graph_replace(value, values, strict=False)
                log_jacobian += log_scale
        outputs = [whole + log_jacobian, log_jacobian, *graphs.values(), *predictors]
        outputs += [terms.inputs[name] for name in names]
        outputs = graph_replace(outputs, values, strict=False) if values else outputs

        others = {k: v for k, v in terms.start.items() if k not in fixed and k not in names}
        example: NodeValues = {terms.inputs[k]: v for k, v in others.items()}
        example |= {unknowns[name]: np.zeros(shapes[name]) for name in names}
        _, flat = lowered([], outputs)
        constants = {terms.inputs[k]: v for k, v in fixed.items()}
        self._log_density, self._log_jacobian, *flat = fold(flat, example, constants)
        flat, self._values = flat[: -len(names)], flat[-len(names) :]
        self._inputs = terms.inputs | unknowns

        self._tracer = tracer = Tracer(unknowns, example)
        self.size, self.symbols, self.atoms = tracer.size, tracer.symbols, tracer.atoms
        tracer.use_levels(flat)
        self.pairs = _pairs(self._sum(terms, dict(zip(graphs, flat, strict=False))), tracer)
        self.predictors = [tracer.trace(graph) for graph in flat[len(graphs) :]]

    def _sum(self, terms: ModelTerms, graphs: dict[str, TensorVariable]) -> Affine:
        """The form of the terms' total, or the reasons of all that have none."""
        forms = []
        reasons: dict[str, str] = {}
        for name, graph in graphs.items():
            try:
                forms.append(self._tracer.trace(graph))
            except NotQuadraticError as error:
                reasons = {k: _explain(terms, k, name, str(error)) for k in error.reasons} | reasons
        if reasons:
            raise NotQuadraticError(reasons)
        return added(forms)

    def scalars(self) -> Affine:
        """The form of the variables' scalars, one variable after another."""
        return stacked([self._tracer.trace(value) for value in self._values])

    def log_density(self, others: Points, rows: Array) -> Bounded:
        """At ``rows`` of the unknowns: by the model's own formulas, with the log Jacobian."""
        return Function(self._inputs, [self._log_density]).bounded(others | self._split(rows))

    def variables(self) -> Callable[[Points, Array], tuple[Points, Array]]:
        """A function like `log_density` that gives the variables, and their log Jacobian."""
        function = Function(self._inputs, [self._log_jacobian, *self._values])

        def at(others: Points, rows: Array) -> tuple[Points, Array]:
            log_jacobian, *values = function(others | self._split(rows))
            return dict(zip(self._shapes, values, strict=True)), log_jacobian

        return at

    def _split(self, rows: Array) -> Points:
        basis = self._tracer.basis
        return split_rows(rows @ basis.T if basis.nnz > self.size else rows, self._shapes)


def _explain(terms: ModelTerms, name: str, term: str, operation: str) -> str:
    """Why a variable is not Gaussian, when ``operation`` is applied to it in a term."""
    _, law, parameters, value = terms.terms[term]
    if term == name:
        return "its prior is not a normal distribution"
    if value is not None and law not in (*NORMAL_LAWS, "lognormal"):
        return f"{term!r} depends on it, and not as a normal distribution does on its mean"
    if name in terms.names_in(parameters[-1:]):
        return f"the spread of {term!r} depends on it, so it is not Gaussian"
    return f"{term!r} depends on it through {operation}, so it is not Gaussian"


def _without_sum_check(terms: ModelTerms, term: str, names: Sequence[str]) -> TensorVariable:
    """A term's log density, without PyMC's test that a `ZeroSumNormal` in ``names`` adds up to 0.

    Its values do so by construction, and the test's absolute tolerance fails in large units.
    """
    graph, law, _, _ = terms.terms[term]
    if law != "ZeroSumNormal" or term not in names:
        return graph
    tests = [v for v in ancestors([graph]) if isinstance(scalar_op(v), All)]
    passed = {v: pt.as_tensor(np.array(True)) for v in tests if v.ndim == 0}
    return graph_replace(graph, passed, strict=False)


def _standardise(terms: ModelTerms, name: str, z: TensorVariable) -> list[TensorVariable]:
    """Write a normal variable as its mean plus its scale times a standard normal ``z``.

    This is the non-centred parameterisation (Papaspiliopoulos, Roberts and Sköld 2007). The
    algebra then stays well conditioned when a scale is near zero, in the neck of the funnel.

    Returns the variable's value, the log density of ``z``, and the log Jacobian.
    """
    _, law, parameters, _ = terms.terms[name]
    shape = terms.variables[name].shape
    free_shape = terms.variables[name].free_shape
    volume = 0.0
    if law == "normal":
        mean, scale = parameters
        value = mean + scale * z
    elif law == "normal_walk":
        first_mean, first_scale, step_mean, step_scale = parameters
        mean = _over_time(first_mean, step_mean, shape)
        scale = _over_time(first_scale, step_scale, shape)
        value = (mean + scale * z).cumsum(axis=-1)
    elif law == "multivariate_normal":
        mean, cov = parameters
        root = pt.linalg.cholesky(cov)
        scale = pt.diagonal(root, axis1=-2, axis2=-1)
        value = mean + (root * z[..., None, :]).sum(axis=-1)
    elif free_shape != shape:
        # Differences of n - 1 unknowns between two zeros add up to zero, and keep it all sparse.
        for axis in np.flatnonzero(np.not_equal(shape, free_shape)).tolist():
            edge = np.zeros((*shape[:axis], 1, *free_shape[axis + 1 :]))
            z = pt.diff(pt.concatenate([edge, z, edge], axis), axis=axis)
            volume += math.log(shape[axis]) / 2 * math.prod(free_shape) / free_shape[axis]
        scale = parameters[0]
        value = scale * z
    else:
        raise NotQuadraticError({name: "it is a ZeroSumNormal without its default transform"})
    constant = volume - math.prod(free_shape) * LOG_2PI / 2
    own = constant - pt.sqr(z).sum() / 2 + pt.switch(pt.all(scale > 0), np.float64(0), -np.inf)
    log_jacobian = volume + pt.broadcast_to(pt.log(scale), free_shape).sum()
    return [value, own, log_jacobian]


def _over_time(first: TensorVariable, later: TensorVariable, shape: Shape) -> TensorVariable:
    """A parameter of a walk's start and steps, which have time first, in the walk's shape."""
    *batch, length = shape
    parts = [pt.broadcast_to(first, (1, *batch)), pt.broadcast_to(later, (length - 1, *batch))]
    return pt.moveaxis(pt.concatenate(parts), 0, -1)


def _pairs(total: Affine, tracer: Tracer) -> list[tuple[Affine, Affine]]:
    """A form of one element, with the unknowns that stand for products written out."""
    numbers = total.matrix.toarray()[0]
    if not np.isfinite(numbers).all():
        raise NotConjugateError(
            "the data are impossible under the model, or a parameter is invalid"
        )

    def part(which: Array, rows: Array, size: int, unknowns: Array) -> Affine:
        entries = (numbers[which], (rows, np.arange(len(rows))))
        matrix = sparse.csr_array(entries, shape=(size, len(rows)))
        return Affine.merged(matrix, unknowns, total.symbols[which])

    linear = total.unknowns <= tracer.size
    rows = np.zeros(linear.sum(), dtype=int)
    pairs = [(part(linear, rows, 1, total.unknowns[linear]), Affine.constant(np.ones(1)))]
    for first, left, right in tracer.products:
        which = (total.unknowns >= first) & (total.unknowns < first + left.size)
        rows = total.unknowns[which] - first
        weights = part(which, rows, left.size, np.full(len(rows), ONE))
        used = np.unique(rows)  # a row that the sum leaves out may hold NaN
        pairs.append((left.take(used).scaled(weights.take(used), tracer.symbols), right.take(used)))
    return pairs
