"""Models compiled earlier in this process. Callers bring their own data."""

from collections.abc import Callable, Hashable

import numpy as np
import pymc as pm
from cachetools import LRUCache
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from .._numerics.types import Array
from .graphs import Graphs, building, require_model
from .target import Target

_twins: LRUCache[Hashable, Graphs] = LRUCache(64)
_models: LRUCache[Hashable, Target] = LRUCache(2)


@building()
def cached_target(key: Hashable, build: Callable[[], pm.Model], data: dict[str, Array]) -> Target:
    """The target for ``data``, on the model that ``build`` made the first time ``key`` was seen."""
    if key not in _twins:
        _twins[key] = graphs = Graphs(build())
        for name, value in data.items():  # so that the cache does not keep the first data alive
            if graphs.model[name].type.shape[:1] == (None,):
                graphs.model[name].set_value(value[:2].copy())
    return Target(_twins[key], data)


@building()
def model_target(model: pm.Model) -> Target:
    """The target for a user's model. The last few are kept, to try claim after claim on them."""
    require_model(model)
    key = (id(model), _fingerprint(model))  # the entry keeps the model, and so its id, alive
    if key not in _models:
        _models[key] = Target(Graphs(model))
    return _models[key]


def _fingerprint(model: pm.Model) -> Hashable:
    """What changes when variables are added or ``pm.set_data`` is called."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    graph = ancestors([*model.basic_RVs, *model.potentials, *observed])
    values = (v.get_value(borrow=True) for v in graph if isinstance(v, SharedVariable))
    arrays = [(v.shape, hash(v.tobytes())) for v in values if isinstance(v, np.ndarray)]
    return tuple(model.named_vars), tuple(arrays)
