"""Models compiled earlier in this process. Callers bring their own data."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pymc as pm
from cachetools import LRUCache
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from .graphs import BUILDING, Graphs, require_model
from .target import Target

#: How many compiled models are kept.
CAPACITY = 64

_twins: LRUCache[Hashable, Graphs] = LRUCache(CAPACITY)
_models: LRUCache[Hashable, Graphs] = LRUCache(2)


def cached_target(key: Hashable, build: Callable[[], pm.Model], data: dict[str, Any]) -> Target:
    """The target for ``data``, on the model that ``build`` made the first time ``key`` was seen."""
    with BUILDING:
        if key not in _twins:
            _twins[key] = graphs = Graphs(build())
            for name, value in data.items():  # so that the cache does not keep the first data alive
                if graphs.model[name].type.shape[:1] == (None,):
                    graphs.model[name].set_value(value[:2].copy())
        return Target(_twins[key], data)


def model_target(model: Any) -> Target:
    """The target for a user's model. The last few are kept, to try claim after claim on them."""
    require_model(model)
    with BUILDING:
        key = (id(model), _fingerprint(model))  # the entry keeps the model, and so its id, alive
        if key not in _models:
            _models[key] = Graphs(model)
        return Target(_models[key])


def _fingerprint(model: pm.Model) -> Any:
    """What changes when variables are added or ``pm.set_data`` is called."""
    shared = (
        v for v in ancestors(model.basic_RVs + model.potentials) if isinstance(v, SharedVariable)
    )
    values = (v.get_value(borrow=True) for v in shared)
    arrays = [(v.shape, hash(v.tobytes())) for v in values if isinstance(v, np.ndarray)]
    return tuple(model.named_vars), tuple(arrays)
