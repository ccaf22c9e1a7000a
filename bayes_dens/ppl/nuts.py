"""A PyMC model compiled once for nutpie, then sampled with any data from any starting points.

This file holds our one use of a name that nutpie does not export, `CompiledPyMCModel`. Its public
constructor, ``nutpie.compile_pymc_model``, spends 4 s on each model in every process on wrappers
that Numba cannot cache, where ours load from disk; and ``from_pyfunc`` samples ten times slower.
``test_nutpie_takes_our_compiled_model`` fails if nutpie changes that class.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, ancestors, clone_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

from .._types import Array, Shape
from .._waiting import progress_bar
from .c_functions import c_function
from .draws import Settings, Units
from .evaluation import Evaluator
from .rewriting import as_tensor

#: nutpie's name for each of ArviZ's statistics.
_STATISTICS = {"diverging": "diverging", "lp": "logp", "energy": "energy", "n_steps": "n_steps"}

# nutpie's two C functions. They are text because PyTensor can then cache them with the model.
# `addresses` are those of the arrays from `_arrays`; a positive status makes the step a divergence.
_LOG_DENSITY = """
def wrapper(size, z, gradient, value, addresses):
    lengths = carray(addresses[0], {count}, np.int64)
    scale = carray(addresses[1], lengths[0], np.float64)
    origin = carray(addresses[2], lengths[1], np.float64)
    width = lengths[0] // size  # of a row of the scale: 1 if it is a diagonal
    point = np.empty(len(origin))
    for i in range(len(origin)):
        point[i] = origin[i]
    for i in range(size):
        gradient[i] = 0.0
        for j in range(width):
            point[i] += scale[i * width + j] * z[j if width > 1 else i]
    try:
        (result,) = model(point, {arguments})
    except Exception:
        return 1
    value[0] = total = result[0]
    for i in range(size):
        total += result[1 + i]
        for j in range(width):
            gradient[j if width > 1 else i] += scale[i * width + j] * result[1 + i]
    for i in range(size):
        if gradient[i] == 0:  # nutpie cannot start on a zero, and any force leaves NUTS exact
            gradient[i] = 0.01
    return 0 if isfinite(total) else 4
"""
_RECORD = """
def wrapper(size, _, z, recorded, addresses):
    for i in range(size):
        recorded[i] = z[i]
    return 0
"""
_POINTERS = "CPointer(float64), CPointer(float64), CPointer(voidptr)"
_REWRITES = ["canonicalize", "stabilize"]


class Nuts(NamedTuple):
    """A model's C functions for nutpie, and its `_fixed_parts` with the way to evaluate them."""

    log_density: Callable[..., int]
    record: Callable[..., int]
    fixed: list[Variable]
    evaluate: Evaluator

    def sample(
        self,
        data: dict[str, Array],
        units: Units,
        starts: Array,
        settings: Settings,
        rng: np.random.Generator,
    ) -> tuple[Array, dict[str, Array]]:
        """A chain from each row of ``starts``: unconstrained draws, and statistics."""
        size = len(units.centre)
        values = [value for [value] in self.evaluate([], data)]
        arrays = _arrays(units, dict(zip(self.fixed, values, strict=True)))
        fields = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel)) | {
            "compiled_logp_func": self.log_density,
            "compiled_expand_func": self.record,
            "user_data": np.array([array.ctypes.data for array in arrays], np.uintp),
            "shared_data": arrays,  # so that they live as long as the sampler
            "shape_info": (["z"], [slice(0, size)], [(size,)]),
            "n_expanded": size,
            "_n_dim": size,
        }
        # One sampler a chain, as nutpie cannot give its chains starts of their own.
        models = [
            CompiledPyMCModel(**fields | {"initial_point_func": _jittered(start)})
            for start in units.standardise(starts)
        ]
        traces = _run(models, settings, rng)
        z = np.stack([points["z"].flatten().to_numpy() for points, _ in traces])
        statistics = {
            ours: np.stack([found[theirs].to_numpy(False) for _, found in traces])
            for ours, theirs in _STATISTICS.items()
        }
        return units.restore(z.reshape(len(starts), -1, size)), statistics


def _run(
    models: list[CompiledPyMCModel], settings: Settings, rng: np.random.Generator
) -> list[list[pyarrow.RecordBatch]]:
    """Sample the models side by side. For each, its points and its statistics after warm-up."""
    options = {"chains": 1, "cores": 1, "progress_bar": False, "return_raw_trace": True}
    options |= {key: getattr(settings, key) for key in ("draws", "tune", "target_accept")}
    bar = progress_bar("NUTS", settings.tune + settings.draws, settings.progressbar)

    def follow(chains: list[nutpie.ChainProgress]) -> None:
        bar.update(chains[0].finished_draws - bar.n)

    running = [
        nutpie.sample(
            model,
            seed=int(rng.integers(2**63)),
            blocking=False,
            progress_callback=follow if model is models[-1] else None,
            **options,
        )
        for model in models
    ]
    traces = []
    failure = None
    try:
        while running:  # to the end even after a failure, since cancelling a failed one panics
            try:
                tables = running[0].wait().get_arrow_trace()
                traces.append([pyarrow.record_batch(t)[-settings.draws :] for [t] in tables])
            except BaseException as error:
                if type(error).__name__ not in ("RuntimeError", "PanicException"):
                    raise
                failure = RuntimeError(error)
            running.pop(0)
    finally:
        for sampler in running:
            sampler.cancel()
        bar.close()
    if failure:
        raise failure
    return traces


def _jittered(start: Array) -> Callable[[int], Array]:
    """nutpie asks again, with another seed, if it cannot start at a point."""
    return lambda seed: start + np.random.default_rng(seed).uniform(-0.1, 0.1, start.shape)


def _arrays(units: Units, fixed: dict[Variable, Array]) -> list[Array]:
    """All lengths, the scale, the centre followed by the fixed numbers, and the fixed arrays."""
    numbers = [value.item() for v, value in fixed.items() if _is_number(v)]
    origin = np.concatenate([units.centre, numbers])
    arrays = [np.asarray(value, v.dtype, "C") for v, value in fixed.items() if not _is_number(v)]
    lengths = [units.scale.size, len(origin), *(n for array in arrays for n in array.shape)]
    return [np.array(lengths, np.int64), units.scale.astype(float, "C"), origin, *arrays]


def _source(arrays: list[Variable]) -> str:
    """`_LOG_DENSITY` for a model that takes these after the point."""
    count = 2
    arguments = []
    for place, array in enumerate(arrays, 3):
        shape = "".join(f"lengths[{count + axis}], " for axis in range(array.ndim))
        kind = np.dtype(array.dtype).type.__name__
        arguments.append(f"carray(addresses[{place}], ({shape}), np.{kind})")
        count += array.ndim
    return _LOG_DENSITY.format(count=count, arguments=", ".join(arguments))


def _is_number(variable: Variable) -> bool:
    return all(variable.type.broadcastable)


def _fixed_parts(results: list[Variable], values: list[Variable]) -> list[Variable]:
    """The last tensors on the way to the ``results`` that depend on data and not on the ``values``.

    They are computed once for a run, in NumPy, so that there is less to compile and to repeat.
    """
    of_data = {v for v in ancestors(results) if isinstance(v, SharedVariable)}
    compiled = set(values)
    read = list(results)
    for node in toposort(results):
        are_tensors = all(isinstance(v.type, pt.TensorType) for v in node.outputs)
        if compiled.intersection(node.inputs) or (
            of_data.intersection(node.inputs) and not are_tensors
        ):
            compiled.update(node.outputs)
            read += node.inputs
        elif of_data.intersection(node.inputs):
            of_data.update(node.outputs)
    return [v for v in dict.fromkeys(read) if v in of_data]


def _on_one_vector(
    variables: list[Variable], shapes: list[Shape]
) -> tuple[Variable, dict[Variable, Variable]]:
    """A vector, and the part of it that stands for each of the variables."""
    *starts, size = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    vector = pt.vector(shape=(size,))
    parts = {}
    for v, start, shape in zip(variables, starts, shapes, strict=True):
        part = vector[start] if math.prod(shape) == 1 else vector[start : start + math.prod(shape)]
        parts[v] = v.type.filter_variable(part.astype(v.dtype).reshape(shape))
    return vector, parts


def compile_nuts(model: pm.Model, shapes: list[Shape]) -> Nuts | None:
    """Compile ``model``, whose unconstrained variables have ``shapes``; None without a gradient."""
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    log_density = rewrite_graph(model.logp(), include=_REWRITES)
    try:
        gradients = pt.grad(log_density, values, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        return None
    results = [as_tensor(part).astype("float64") for part in (log_density, *gradients)]
    shared = [v for v in ancestors(results) if isinstance(v, SharedVariable)]
    frozen = {
        v: v.type.make_constant(v.get_value())
        for v in shared
        if not isinstance(v.type, pt.TensorType)
    }
    results = rewrite_graph(clone_replace(results, frozen), include=_REWRITES)

    fixed = _fixed_parts(results, values)
    numbers = list(filter(_is_number, fixed))
    point, parts = _on_one_vector(values + numbers, shapes + [v.type.shape for v in numbers])
    arrays = {v: v.type() for v in fixed if not _is_number(v)}
    results = clone_replace(results, parts | arrays)
    # A scalar that is ravelled would make arrays of all the scalars before it.
    result = pt.concatenate([v.ravel() if v.ndim else pt.stack([v]) for v in results])
    compiled = pm.compile(
        [point, *arrays.values()], [result], mode="NUMBA", on_unused_input="ignore"
    )
    python = compiled.vm.jit_fn.py_func
    function = numba.njit(python, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    scope = {"model": function, "carray": numba.carray, "np": np, "isfinite": math.isfinite}
    signature = f"int64(int64, CPointer(float64), {_POINTERS})"
    density = c_function(_source(list(arrays)), signature, scope, CACHED_SRC_FUNCTIONS.get(python))
    record = c_function(_RECORD, f"int64(int64, int64, {_POINTERS})", {}, "any")
    return Nuts(density, record, fixed, Evaluator([], fixed))
