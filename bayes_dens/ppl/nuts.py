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
from pytensor.graph import Variable, ancestors, graph_replace, rewrite_graph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

from .._types import Array, Shape
from .._waiting import progress_bar
from .c_functions import c_function
from .draws import Settings, Units
from .rewriting import as_tensor

#: nutpie's name for each of ArviZ's statistics.
_STATISTICS = {"diverging": "diverging", "lp": "logp", "energy": "energy", "n_steps": "n_steps"}

# nutpie's two C functions. They are text because PyTensor can then cache them with the model.
# `packed` is as `_pack` leaves it; a positive status makes the step a divergence.
_LOG_DENSITY = """
def wrapper(size, z, gradient, value, packed):
    packed = carray(packed, int(packed[0]))
    centre = packed[2 : 2 + size]
    scale = packed[2 + size : 2 + size + int(packed[1])]
    width = len(scale) // size  # of a row of the scale: 1 if it is a diagonal
    point = centre.copy()
    for i in range(size):
        gradient[i] = 0.0
        for j in range(width):
            point[i] += scale[i * width + j] * z[j if width > 1 else i]
    try:
        (result,) = model(point, packed[2 + size + len(scale) :])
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
def wrapper(size, _, z, recorded, packed):
    for i in range(size):
        recorded[i] = z[i]
    return 0
"""


class Nuts(NamedTuple):
    """A model's C functions for nutpie, and the shared variables that they read."""

    log_density: Callable[..., int]
    record: Callable[..., int]
    shared: list[SharedVariable]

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
        values = [data[v.name] if v.name in data else v.get_value(borrow=True) for v in self.shared]
        fields = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel)) | {
            "compiled_logp_func": self.log_density,
            "compiled_expand_func": self.record,
            "user_data": _pack(units, values),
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


def _pack(units: Units, arrays: list[Array]) -> Array:
    """One vector: its length, the scale's size, the units, then each array's shape and values."""
    parts = [np.array([units.scale.size]), units.centre, units.scale.ravel()]
    parts += [np.ravel(part) for array in arrays for part in (np.shape(array), array)]
    return np.concatenate([[1 + sum(map(len, parts))], *parts], dtype=float)


def _unpack(packed: pt.TensorVariable, likes: list[SharedVariable]) -> list[Variable]:
    """The arrays at the end of `_pack`'s vector, as variables of the types of ``likes``."""
    start = 0
    found = []
    for like in likes:
        shape = [
            packed[start + axis].astype("int64") if length is None else length
            for axis, length in enumerate(like.type.shape)
        ]
        found.append(_part(packed, start + like.ndim, shape, like))
        start = start + like.ndim + math.prod(shape)
    return found


def _part(vector: pt.TensorVariable, start: int, shape: list[int], like: Variable) -> Variable:
    part = vector[start : start + math.prod(shape)].reshape(shape) if shape else vector[start]
    return like.type.filter_variable(part.astype(like.dtype))


def compile_nuts(model: pm.Model, shapes: list[Shape]) -> Nuts | None:
    """Compile ``model``, whose unconstrained variables have ``shapes``; None without a gradient."""
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    log_density = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    try:
        gradients = pt.grad(log_density, values, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        return None
    result = pt.concatenate([as_tensor(part).ravel() for part in (log_density, *gradients)])
    found = [v for v in ancestors([result]) if isinstance(v, SharedVariable)]
    shared = [v for v in found if isinstance(v.type, pt.TensorType)]

    *starts, size = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    point = pt.vector(shape=(size,))
    packed = pt.vector()
    parts = {v: v.type.make_constant(v.get_value()) for v in found if v not in shared}
    parts |= zip(shared, _unpack(packed, shared), strict=True)
    for value, start, shape in zip(values, starts, shapes, strict=True):
        parts[value] = _part(point, start, list(shape), value)
    result = graph_replace(result, parts, strict=False).astype("float64")
    compiled = pm.compile([point, packed], [result], mode="NUMBA", on_unused_input="ignore")
    function = compiled.vm.jit_fn
    key = CACHED_SRC_FUNCTIONS.get(function.py_func)
    scope = {"model": function, "carray": numba.carray, "isfinite": math.isfinite}
    arrays = ", CPointer(float64)" * 3
    density = c_function(_LOG_DENSITY, f"int64(int64, CPointer(float64){arrays})", scope, key)
    return Nuts(density, c_function(_RECORD, f"int64(int64, int64{arrays})", {}, "any"), shared)
