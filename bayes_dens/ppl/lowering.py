"""Rewrite a graph into the plain operations that `Evaluator` runs."""

from collections.abc import Sequence

from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import FunctionGraph
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.rewriting.basic import local_remove_all_assert
from pytensor.tensor.rewriting.linalg.solvers import batched_vector_b_solve_to_matrix_b_solve

from .evaluation import _both_branches, _inline, _sparse_product, _without_dims


def lowered(
    inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> tuple[Sequence[Variable], Sequence[Variable]]:
    """The same graph in plain operations, with ``-inf`` where a parameter's check would raise."""
    inputs, outputs = _without_dims(inputs, outputs)
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(_inline).rewrite(graph)
    in2out(
        local_check_parameter_to_ninf_switch,
        batched_vector_b_solve_to_matrix_b_solve,
        _both_branches,
        _sparse_product,
    ).rewrite(graph)
    in2out(local_remove_all_assert).rewrite(graph)
    return inputs, graph.outputs
