"""A PyMC model compiled once for nutpie, then sampled with any data from any starting points.

This file holds our one use of a name that nutpie does not export, `CompiledPyMCModel`. Its public
constructor, ``nutpie.compile_pymc_model``, spends 4 s on each model in every process on wrappers
that Numba cannot cache, where ours take 0.2 s; and ``from_pyfunc`` samples ten times slower.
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

from .._numerics.types import Array, Shape
from .evaluation import as_tensor
from .settings import MAX_DENSE, Settings, Units

#: nutpie's name for each of ArviZ's statistics.
_STATISTICS = {"diverging": "diverging", "lp": "logp", "energy": "energy", "n_steps": "n_steps"}
_SIZE = numba.types.int64
_POINTER = numba.types.CPointer(numba.types.float64)


class Nuts(NamedTuple):
    """A model's log density as a C function, and the shared variables that it reads."""

    log_density: Callable[..., int]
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
            "compiled_expand_func": _copy_point,
            "user_data": _pack([*units, *values]),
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
    options |= settings._asdict()
    running = [
        nutpie.sample(model, seed=int(rng.integers(2**63)), blocking=False, **options)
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
    if failure:
        raise failure
    return traces


def _jittered(start: Array) -> Callable[[int], Array]:
    """nutpie asks again, with another seed, if it cannot start at a point."""
    return lambda seed: start + np.random.default_rng(seed).uniform(-0.1, 0.1, start.shape)


def _pack(arrays: list[Array]) -> Array:
    """One vector of its own length, then each array's shape and values."""
    parts = [part for array in arrays for part in (np.shape(array), np.ravel(array))]
    return np.concatenate([[1 + sum(map(len, parts))], *parts], dtype=float)


def _unpack(packed: pt.TensorVariable, likes: list[pt.TensorVariable]) -> list[pt.TensorVariable]:
    """The inverse of `_pack`, as variables of the types of ``likes``."""
    start = 1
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
    gradient = pt.concatenate([as_tensor(part).ravel() for part in gradients])
    found = [v for v in ancestors([log_density, gradient]) if isinstance(v, SharedVariable)]
    shared = [v for v in found if isinstance(v.type, pt.TensorType)]

    *starts, size = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    z = pt.vector(shape=(size,))
    packed = pt.vector()
    dense = size <= MAX_DENSE
    centre, scale, *data = _unpack(packed, [z, pt.tensor(shape=(size,) * (1 + dense)), *shared])
    point = centre + ((scale * z).sum(axis=1) if dense else scale * z)
    parts = {v: v.type.make_constant(v.get_value()) for v in found if v not in shared}
    parts |= zip(shared, data, strict=True)
    for value, start, shape in zip(values, starts, shapes, strict=True):
        parts[value] = _part(point, start, list(shape), value)
    log_density, gradient = graph_replace([log_density, gradient], parts, strict=False)
    gradient = (scale.T * gradient).sum(axis=1) if dense else scale * gradient
    function = pm.compile([z, packed], [log_density, gradient], mode="NUMBA")
    return Nuts(_as_c_function(function.vm.jit_fn), shared)


def _as_c_function(function: Callable[[Array, Array], tuple[Array, Array]]) -> Callable[..., int]:
    """In nutpie's calling convention. A positive status makes the step a divergence."""

    @numba.cfunc(_SIZE(_SIZE, _POINTER, _POINTER, _POINTER, _POINTER))
    def log_density(size: int, z: Array, gradient: Array, value: Array, packed: Array) -> int:
        try:
            height, slope = function(numba.carray(z, size), numba.carray(packed, int(packed[0])))
        except Exception:
            return 1
        value[0] = total = height[()]
        for i in range(size):
            # nutpie cannot start on a zero in the gradient, and any force leaves NUTS exact.
            gradient[i] = slope[i] if slope[i] != 0 else 0.01
            total += slope[i]
        return 0 if math.isfinite(total) else 4

    return log_density


@numba.cfunc(_SIZE(_SIZE, _SIZE, _POINTER, _POINTER, _POINTER))
def _copy_point(size: int, _: int, z: Array, recorded: Array, packed: Array) -> int:
    for i in range(size):
        recorded[i] = z[i]
    return 0
