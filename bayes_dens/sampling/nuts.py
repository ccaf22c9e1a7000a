"""A PyMC model compiled once for nutpie, then sampled with any data from any starting points."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_replace

#: Up to this many scalars, the whitening also removes correlations.
DENSE = 64
_CENTRE, _SCALE = "__centre", "__scale"


class Settings(NamedTuple):
    """How long and how carefully to sample each chain."""

    draws: int
    tune: int
    target_accept: float = 0.8


class Nuts(NamedTuple):
    """NUTS on ``z``, where the model's unconstrained variables are ``centre + scale z``.

    This affine change leaves the posterior as it is, and makes the units of the data irrelevant.
    """

    compiled: Any

    def sample(
        self,
        data: dict[str, Any],
        centre: np.ndarray,
        scale: np.ndarray,
        starts: np.ndarray,
        settings: Settings,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A chain from each row of ``starts``: unconstrained draws, and the sampler's statistics."""
        used = {variable.name for variable in self.compiled.shared_var_keys}
        values = {key: value for key, value in data.items() if key in used}
        compiled = self.compiled.with_data(**values, **{_CENTRE: centre, _SCALE: scale})
        dense = scale.ndim == 2
        whitened = (
            np.linalg.solve(scale, (starts - centre).T).T if dense else (starts - centre) / scale
        )
        samplers = []
        try:
            for (
                start
            ) in whitened:  # one sampler a chain, as nutpie cannot give chains their own starts
                samplers.append(
                    nutpie.sample(
                        dataclasses.replace(compiled, initial_point_func=_near(start)),
                        **settings._asdict(),
                        chains=1,
                        cores=1,
                        seed=int(rng.integers(2**63)),
                        blocking=False,
                        progress_bar=False,
                        return_raw_trace=True,
                    )
                )
            traces = [sampler.wait().get_arrow_trace() for sampler in samplers]
        except BaseException:
            for sampler in samplers:
                sampler.__del__()  # stops it if it is still running
            raise

        def column(table: int, name: str) -> np.ndarray:
            chains = [pyarrow.array(trace[table][0].column(name)) for trace in traces]
            chains = [chain.flatten() for chain in chains] if name == "z" else chains
            return np.stack([chain.to_numpy(False) for chain in chains])

        z = column(0, "z").reshape(len(starts), -1, len(centre))[:, -settings.draws :]
        names = ("diverging", "logp", "energy", "n_steps", "step_size")
        statistics = {name: column(1, name)[:, -settings.draws :] for name in names}
        statistics["lp"] = statistics.pop("logp")
        return centre + (z @ scale.T if dense else z * scale), statistics


def _near(start: np.ndarray) -> Any:
    """nutpie asks again if it cannot start at a point, as where a gradient is exactly zero."""
    return lambda seed: start + np.random.default_rng(seed).uniform(-0.1, 0.1, start.shape)


def compile_nuts(model: pm.Model, shapes: list[tuple[int, ...]]) -> Nuts | None:
    """Compile ``model``, whose unconstrained variables have ``shapes``; None without a gradient."""
    ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    size = ends[-1]
    centre = pytensor.shared(np.zeros(size), _CENTRE, shape=(size,))
    identity = np.eye(size) if size <= DENSE else np.ones(size)
    scale = pytensor.shared(identity, _SCALE, shape=identity.shape)
    log_density = model.logp()
    with pm.Model(model=None) as whitened:
        z = pm.Flat("z", shape=(size,))
        point = centre + ((scale * z).sum(axis=1) if size <= DENSE else scale * z)
        values = {
            model.rvs_to_values[rv]: point[start:end].reshape(shape) if shape else point[start]
            for rv, shape, start, end in zip(model.free_RVs, shapes, ends, ends[1:], strict=False)
        }
        typed = {
            old: old.type.filter_variable(pt.cast(new, old.dtype)) for old, new in values.items()
        }
        pm.Potential("density", graph_replace(log_density, typed, strict=False))
    try:
        return Nuts(nutpie.compile_pymc_model(whitened, jitter_rvs=set()))
    except (NullTypeGradError, NotImplementedError):
        return None
