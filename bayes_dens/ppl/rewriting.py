"""Rewrite a PyTensor graph into plain operations that stay accurate far into the tails.

PyMC's densities rely on PyTensor's rewrites: ``log(1 - sigmoid(x))`` is ``-inf`` past 37 until it
becomes ``-softplus(x)``. All of PyTensor's rewrites together take as long as a whole posterior, and
they reorder sums and products. So only the stabilising ones run here, with the few that expose
their patterns. Polynomials stay as the model's author wrote them.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor import sparse
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.conditional.op import IfElse
from pytensor.graph import FunctionGraph, ancestors, graph_replace, node_rewriter, rewrite_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import (
    EquilibriumGraphRewriter,
    NodeRewriter,
    PatternNodeRewriter,
)
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Max
from pytensor.tensor.rewriting import math, special
from pytensor.tensor.rewriting.linalg import summary
from pytensor.tensor.rewriting.linalg.solvers import batched_vector_b_solve_to_matrix_b_solve
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.symbolic import FusibleSymbolicOp

type _Graphs = Sequence[Variable]

#: The functions that round to their limit, or overflow, long before their argument does.
_SATURATING = (ps.Exp, ps.Expm1, ps.Sigmoid, ps.Softplus, ps.Erf, ps.Erfc, Softmax)
_COPYING = (AdvancedSubtensor, Alloc, DimShuffle, SpecifyShape, Subtensor)
_ARITHMETIC = (ps.Add, ps.Sub, ps.Neg, ps.Mul, ps.TrueDiv, ps.Reciprocal)


def is_real(variable: Variable) -> bool:
    """Whether it holds floats."""
    return getattr(variable.type, "dtype", "").startswith("float")


def scalar_op(variable: Variable) -> object:
    """The operation that makes the variable; for an elementwise one, what it does to a scalar."""
    op = variable.owner and variable.owner.op
    return getattr(op, "scalar_op", op) if not isinstance(op, CAReduce) else op


def core_op(variable: Variable) -> Any:
    """`scalar_op`; for an operation on a batch of arrays, what it does to one of them."""
    op = scalar_op(variable)
    return getattr(op, "core_op", op)


def as_tensor(variable: Variable) -> pt.TensorVariable:
    """The variable without the named dimensions that ``pymc.dims`` gives it."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def lowered(inputs: _Graphs, outputs: _Graphs) -> tuple[_Graphs, _Graphs]:
    """The same graph in plain, stable operations; ``-inf`` where a parameter check would raise."""
    inputs, outputs = _without_dims(inputs, outputs)
    graph = FunctionGraph(outputs=_merged(outputs), clone=False)
    written = set(graph.apply_nodes)
    _SIMPLIFY.apply(graph)
    _STABILISE.apply(graph)
    if any(map(_may_expand, graph.apply_nodes)):
        _EXPAND.apply(graph)
    return inputs, graph.outputs if graph.apply_nodes == written else _merged(graph.outputs)


def _may_expand(node: Apply) -> bool:
    """Whether it has an inner graph, or may undo a logarithm."""
    if isinstance(scalar_op(node.outputs[0]), ps.Exp | ps.Expm1 | ps.Softplus | ps.Log1mexp):
        return isinstance(scalar_op(node.inputs[0]), ps.Log | ps.Log1p | ps.Log1mexp)
    return isinstance(node.op, OpFromGraph)


def _merged(outputs: _Graphs) -> list[Variable]:
    """A copy in which each subexpression occurs once, and broadcast numbers are constants.

    PyTensor's ``MergeOptimizer`` takes longer than all the rewrites, and compares whole data sets.
    """
    copies: dict[Variable, Variable] = {}
    numbers: dict[Hashable, Variable] = {}
    nodes: dict[Hashable, list[Variable]] = {}

    def copy(v: Variable) -> Variable:
        if v not in copies:
            copies[v] = numbers.setdefault((v.type, v.data.tobytes()), v) if _is_number(v) else v
        return copies[v]

    for node in toposort(outputs):
        arguments = [copy(v) for v in node.inputs]
        if (key := (node.op, *arguments)) not in nodes:
            new = Apply(node.op, arguments, [v.clone() for v in node.outputs])
            number = isinstance(node.op, DimShuffle) and _broadcast_number.transform(None, new)
            nodes[key] = [copy(number[0])] if number else new.outputs
        copies |= zip(node.outputs, nodes[key], strict=True)
    return [copy(v) for v in outputs]


def _without_dims(inputs: _Graphs, outputs: _Graphs) -> tuple[_Graphs, _Graphs]:
    """The same graph in plain tensors."""
    if not any(hasattr(v.type, "dims") for v in ancestors(outputs)):
        return inputs, outputs
    plain = [as_tensor(v).type() for v in inputs]
    named = {v: v.type.filter_variable(p) for v, p in zip(inputs, plain, strict=True)}
    outputs = graph_replace([as_tensor(v) for v in outputs], named, strict=False)
    return plain, rewrite_graph(outputs, include=["lower_xtensor"], clone=False)


@node_rewriter([OpFromGraph])
def _inline(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    return inline_ofg_node(node)


@node_rewriter([CheckAndRaise])
def _unchecked(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    parameter = isinstance(node.op, CheckParameterValue)
    switch = parameter and local_check_parameter_to_ninf_switch.transform(fgraph, node)
    return switch or node.inputs[:1]


@node_rewriter([ViewOp, pt.identity])
def _uncopied(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A ``Deterministic`` is a copy. The subclasses of ``ViewOp`` change gradients, and stay."""
    return node.inputs if type(node.op) in (ViewOp, Elemwise) else None


@node_rewriter([DimShuffle])
def _broadcast_number(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """The patterns know the 1 of ``1 - p`` only as a constant."""
    [number], [output] = node.inputs, node.outputs
    if not _is_number(number):
        return None
    return [output.type.make_constant(number.data.reshape(output.type.shape))]


@node_rewriter([IfElse])
def _both_branches(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A switch lets points take different branches, but is the same only for one shape."""
    condition, *branches = node.inputs
    pairs = list(zip(branches, branches[len(node.outputs) :], strict=False))
    if any(None in yes.type.shape or yes.type.shape != no.type.shape for yes, no in pairs):
        return None
    if any(map(_may_be_out_of_range, toposort(branches))):  # which the condition may guard
        return None
    return [pt.switch(condition, yes, no) for yes, no in pairs]


def _may_be_out_of_range(node: Apply) -> bool:
    if not isinstance(node.op, Subtensor | AdvancedSubtensor):
        return False
    array, *indices = node.inputs
    return None in array.type.shape or not all(isinstance(i, Constant) for i in indices)


@node_rewriter([sparse.math.Dot])
def _sparse_product(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    """PyTensor can vectorise ``structured_dot``, with the sparse matrix first, but not ``dot``."""
    matrix, other = node.inputs
    flipped = not isinstance(matrix.type, sparse.SparseTensorType)
    if flipped:
        matrix, other = other.T, matrix.T
    product = sparse.structured_dot(matrix, other if other.ndim == 2 else other[:, None])
    product = product if other.ndim == 2 else product[:, 0]
    return [product.T if flipped else product]


def _saturates(variable: Variable, depth: int = 5) -> bool:
    """Whether it is a saturating function, or a few steps of arithmetic on one."""
    op = scalar_op(variable)
    if depth and isinstance(op, _ARITHMETIC + _COPYING):
        return any(_saturates(v, depth - 1) for v in variable.owner.inputs)
    return isinstance(op, _SATURATING)


@node_rewriter([pt.log, pt.log1p, pt.neg, pt.add, pt.sub])
def _before_copying(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """``log(1 - p[i])`` is ``log(1 - p)[i]``, where the patterns can see what ``p`` is."""
    arrays = [v for v in node.inputs if not _is_number(v)]
    if len(arrays) != 1 or not isinstance(scalar_op(arrays[0]), _COPYING):
        return None
    copy = arrays[0].owner
    source, *places = copy.inputs
    if not _saturates(source):
        return None
    arguments = [source if v is arrays[0] else pt.constant(v.data.flat[0]) for v in node.inputs]
    return [copy.op(node.op(*arguments), *places)]


def _is_number(variable: Variable) -> bool:
    return isinstance(variable, pt.TensorConstant) and variable.data.size == 1


def _offsets_saturating(node: Apply) -> bool:
    """As ``1 - (1 - exp(x))`` or ``1 * sigmoid(x)`` do."""
    return any(map(_is_number, node.inputs)) and _saturates(node.outputs[0])


def _is_unshifted(node: Apply) -> bool:
    """False for a log-sum-exp whose maximum has been taken out already."""
    terms = node.inputs
    while isinstance(scalar_op(terms[0]), DimShuffle | CAReduce | ps.Add):
        terms = terms[0].owner.inputs
    if not isinstance(scalar_op(terms[0]), ps.Exp):
        return True
    [exponent] = terms[0].owner.inputs
    if not isinstance(scalar_op(exponent), ps.Sub):
        return True
    x, shift = exponent.owner.inputs
    while isinstance(scalar_op(shift), DimShuffle | ps.Switch):
        shift = shift.owner.inputs[-1]
    while isinstance(scalar_op(shift), Max | ps.Maximum):
        if (shift := shift.owner.inputs[0]) is x:
            return False
    return True


def _where(condition: Callable[[Apply], bool], rewrite: NodeRewriter) -> NodeRewriter:
    """The rewrite, for only the nodes that meet the condition."""

    @node_rewriter(rewrite.tracks())
    def restricted(fgraph: FunctionGraph, node: Apply) -> object:
        return condition(node) and rewrite.transform(fgraph, node)

    return restricted


def _to_equilibrium(*rewrites: NodeRewriter) -> EquilibriumGraphRewriter:
    """As in PyTensor's compiler, a rewrite that fails leaves its node as it is."""
    ignore = EquilibriumGraphRewriter.warn_ignore
    return EquilibriumGraphRewriter(rewrites, ignore, ignore_newtrees=False, max_use_ratio=10)


_ERF_COMPLEMENTS = (
    *(math.local_one_plus_erf, math.local_one_minus_erf, math.local_erf_minus_one),
    *(math.local_one_minus_erfc, math.local_erf_neg_minus_one),
)
#: These come first, or ``log(1 + erf(x))`` would become ``log1p(erf(x))``.
_SIMPLIFY = _to_equilibrium(
    *_ERF_COMPLEMENTS,
    _where(lambda node: not isinstance(node.op, FusibleSymbolicOp), _inline),
    _where(_offsets_saturating, math.local_add_canonizer),
    # ``pm.CAR`` sums a scalar along an axis, which NumPy refuses.
    _where(lambda node: bool(node.op.axis) and not node.inputs[0].ndim, math.local_useless_reduce),
    batched_vector_b_solve_to_matrix_b_solve,
    *(_unchecked, _uncopied, _broadcast_number, _both_branches, _sparse_product),
)
_ELEMENTWISE = (
    *(_broadcast_number, _before_copying),
    _where(_offsets_saturating, math.local_mul_specialize),
    _where(_offsets_saturating, math.local_add_neg_to_sub),
    _where(lambda node: _saturates(node.inputs[0]), math.local_pow_specialize),
    # Logarithms and exponentials.
    *(math.local_exp_log, math.local_expm1, math.local_log1p),
    *(math.local_log1p_plusminus_exp, math.logmexpm1_to_log1mexp, math.logdiffexp_to_log1mexpdiff),
    *(math.local_log_div, math.local_log_sqrt_sqr, summary.local_log_prod_to_sum_log),
    # The logistic function.
    *(math.logsigm_to_softplus, math.log1msigm_to_softplus, math.log1p_neg_sigmoid),
    *(math.local_exp_over_1_plus_exp, math.local_reciprocal_1_plus_exp, math.local_1msigmoid),
    *(math.local_odds_sigmoid, math.local_inv_odds_sigmoid, math.local_sigmoid_logit),
    _where(lambda node: _saturates(node.outputs[0]), math.local_sigm_times_exp),
    # The error function.
    *_ERF_COMPLEMENTS,
    *(math.local_log_erfc, math.local_grad_log_erfc_neg),
    # Bessel functions. PyTensor's pattern for K expects ``-1 * x`` for ``-x``.
    math.local_log_iv,
    PatternNodeRewriter(
        (pt.log, (pt.mul, (pt.kve, "v", "x"), (pt.exp, (pt.neg, "x")))),
        (pt.sub, (pt.log, (pt.kve, "v", "x")), "x"),
        allow_multiple_clients=True,
    ),
    # A branch that is zero stays zero when it is multiplied by infinity.
    *(math.local_mul_switch_sink, math.local_div_switch_sink),
)
_STABILISE = _to_equilibrium(
    *_ELEMENTWISE,
    *(summary.slogdet_specialization, special.local_logsoftmax, special.local_exp_log_softmax),
    special.local_softmax_stabilize,
    _where(_is_unshifted, special.local_log_sum_exp),
    _where(_is_unshifted, special.local_log_add_exp),
)
#: These come last, as in PyTensor, since they would hide patterns from the others.
_EXPAND = _to_equilibrium(_inline, math.local_exp_log_nan_switch, *_ELEMENTWISE)
