"""A PyMC model compiled once for nutpie, then sampled with any data from any starting points."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors, graph_replace, rewrite_graph

from . import callbacks

_STATISTICS = {"diverging": "diverging", "lp": "logp", "energy": "energy", "n_steps": "n_steps"}


class Nuts(NamedTuple):
    """NUTS on ``z``, where the model's unconstrained variables are ``centre + scale z``.

    This affine change leaves the posterior as it is, and makes the units of the data irrelevant.
    """

    function: Any
    shared: list[Any]

    def sample(
        self,
        data: dict[str, Any],
        centre: np.ndarray,
        scale: np.ndarray,
        starts: np.ndarray,
        settings: Any,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A chain from each row of ``starts``: unconstrained draws, and statistics."""
        model, offsets = self._with(data, centre, scale), starts - centre
        samplers = []
        try:
            # One sampler a chain, as nutpie cannot give its chains starts of their own.
            for start in (
                np.linalg.solve(scale, offsets.T).T if scale.ndim == 2 else offsets / scale
            ):
                samplers.append(
                    nutpie.sample(
                        dataclasses.replace(model, initial_point_func=_near(start)),
                        **settings._asdict(),
                        chains=1,
                        cores=1,
                        seed=int(rng.integers(2**63)),
                        blocking=False,
                        progress_bar=False,
                        return_raw_trace=True,
                    )
                )
            traces = _finish(samplers)
        except KeyboardInterrupt:
            for sampler in samplers:
                sampler.__del__()  # stops it if it is still running
            raise

        def column(table: int, name: str) -> np.ndarray:
            chains = (
                pyarrow.array(trace[table][0].column(name))[-settings.draws :] for trace in traces
            )
            return np.stack([(c if table else c.flatten()).to_numpy(False) for c in chains])

        points = column(0, "point").reshape(len(starts), -1, len(centre))
        return points, {ours: column(1, theirs) for ours, theirs in _STATISTICS.items()}

    def _with(self, data: dict[str, Any], centre: np.ndarray, scale: np.ndarray) -> Any:
        """The model for nutpie, on its own copy of the data in the layout of `_unpacked`."""
        values = [data[v.name] if v.name in data else v.get_value(borrow=True) for v in self.shared]
        reals: list[Any] = [np.empty(0)]
        integers: list[Any] = [np.empty(0, int), *map(np.shape, values)]
        for variable, value in zip(self.shared, values, strict=True):
            (reals if "float" in variable.dtype else integers).append(np.ravel(value))
        arrays = [
            np.concatenate(reals, dtype=float),
            np.concatenate(integers, dtype=np.int64, casting="unsafe"),
            *(np.array(array, dtype=float, order="C") for array in (centre, scale)),
        ]
        size = len(centre)
        fields = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel))
        return CompiledPyMCModel(
            **fields
            | {
                "compiled_logp_func": callbacks.LOG_DENSITY,
                "compiled_expand_func": callbacks.EXPAND,
                "user_data": callbacks.address_table(self.function, *arrays),
                "logp_func": (self.function, arrays),  # only to keep them alive
                "shape_info": (["point"], [slice(0, size)], [(size,)]),
                "n_expanded": size,
                "_n_dim": size,
            }
        )


def _finish(samplers: list[Any]) -> list[Any]:
    """Wait for every sampler, even after one has failed: cancelling a failed one panics."""
    traces, failure = [], None
    for sampler in samplers:
        try:
            traces.append(sampler.wait().get_arrow_trace())
        except BaseException as error:
            if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
                raise
            failure = RuntimeError(error)
    if failure:
        raise failure
    return traces


def _near(start: np.ndarray) -> Any:
    """nutpie asks again if it cannot start at a point."""
    return lambda seed: start + np.random.default_rng(seed).uniform(-0.1, 0.1, start.shape)


def _unpacked(shared: list[Any], reals: Any, integers: Any) -> dict[Any, Any]:
    """Each shared variable as a part of two flat vectors; the shapes lead ``integers``."""
    place, parts = 0, {}
    starts = {reals: 0, integers: sum(variable.ndim for variable in shared)}
    for variable in shared:
        shape = [integers[place + i] if n is None else n for i, n in enumerate(variable.type.shape)]
        source, place = reals if "float" in variable.dtype else integers, place + variable.ndim
        parts[variable] = _part(source, starts[source], shape, variable)
        starts[source] = starts[source] + math.prod(shape)
    return parts


def _part(vector: Any, start: Any, shape: Any, like: Any) -> Any:
    part = vector[start : start + math.prod(shape)].reshape(shape) if shape else vector[start]
    return like.type.filter_variable(part.astype(like.dtype))


def compile_nuts(model: pm.Model, shapes: list[tuple[int, ...]]) -> Nuts | None:
    """Compile ``model``, whose unconstrained variables have ``shapes``; None without a gradient."""
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    log_density = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    try:
        gradients = pt.grad(log_density, values, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        return None
    result = pt.concatenate([part.ravel() for part in (log_density, *gradients)]).astype("float64")
    starts = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    inputs = [pt.vector(shape=(starts[-1],), dtype="float64"), pt.dvector(), pt.lvector()]
    found = [v for v in ancestors([result]) if isinstance(v, SharedVariable)]
    shared = [v for v in found if isinstance(v.type, pt.TensorType)]
    parts = {
        v: _part(inputs[0], at, shape, v)
        for v, at, shape in zip(values, starts, shapes, strict=False)
    }
    parts |= {v: v.type.make_constant(v.get_value()) for v in found if v not in shared}
    result = graph_replace(result, parts | _unpacked(shared, *inputs[1:]), strict=False)
    function = pm.compile(inputs, [result], mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    function.get_call_template(callbacks.SIGNATURE, {})  # compiles it, or loads it from disk
    return Nuts(function, shared)
