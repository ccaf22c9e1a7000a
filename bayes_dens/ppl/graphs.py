"""A PyMC model's joint density and transforms, as functions of its free variables."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CircularTransform, _default_transform
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values

from .._numerics.special import within_half_turn
from .evaluation import Evaluator

#: PyTensor's settings are global, so graphs are built by one thread at a time.
BUILDING = threading.RLock()


class Variable(NamedTuple):
    """A free variable. ``free_shape`` is its shape in the sampler's unconstrained space."""

    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    discrete: bool
    transform: Any


def _once[T](build: Callable[[Any], T]) -> Any:
    """A cached property that is built by one thread."""

    def get(self: Any) -> T:
        if build.__name__ not in self._built:
            with BUILDING:
                if build.__name__ not in self._built:
                    self._built[build.__name__] = build(self)
        return self._built[build.__name__]

    return property(functools.wraps(build)(get))


def require_model(model: Any) -> None:
    """Refuse anything but a PyMC model."""
    if not isinstance(model, pm.model.core.BaseModel):
        raise TypeError(f"model must be a pm.Model, not {type(model).__name__}.")


class Graphs:
    """All that is built from a model once, whatever the values of its data."""

    def __init__(self, model: pm.Model) -> None:
        require_model(model)
        if not model.free_RVs:
            raise ValueError("The model has no free variables, so there is no posterior.")
        self.model = model
        self._built: dict[str, Any] = {}
        self._values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        self._given = self._values | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}

    def _on_values(self, graphs: list[Any]) -> list[Any]:
        return list(replace_rvs_by_values(graphs, rvs_to_values=self._given))

    @_once
    def initial(self) -> Evaluator:
        """The model's own starting point."""
        model = self.model
        point = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={
                rv: None if isinstance(start, str) else start
                for rv, start in model.rvs_to_initial_values.items()
            },
        )
        return Evaluator([], point)

    @_once
    def unconstrain(self) -> Evaluator:
        """The variables' values in the sampler's space."""
        transforms = self.model.rvs_to_transforms
        forward = [
            value if transforms[rv] is None else transforms[rv].forward(value, *rv.owner.inputs)
            for rv, value in self._values.items()
        ]
        return Evaluator(list(self._values.values()), self._on_values(forward))

    @_once
    def constrain(self) -> Evaluator:
        """The inverse of `unconstrain`."""
        free = [self.model.rvs_to_values[rv] for rv in self.model.free_RVs]
        return Evaluator(free, self.model.replace_rvs_by_values(self.model.free_RVs))

    @_once
    def log_density(self) -> Evaluator:
        """The joint log density of variables and data, with potentials and without Jacobians."""
        terms = [*conditional_logp(self._given).values(), *self._on_values(self.model.potentials)]
        total = pt.add(*(pt.as_tensor(term, allow_xtensor_conversion=True).sum() for term in terms))
        return Evaluator(list(self._values.values()), [total])

    @_once
    def variables(self) -> dict[str, Variable]:
        """The free variables by name, in the model's order."""
        start = self.initial([])
        transforms = self.model.rvs_to_transforms
        changed = any(transform is not None for transform in transforms.values())
        free = self.unconstrain(start) if changed else start
        return {
            rv.name: Variable(a.shape[1:], b.shape[1:], "float" not in rv.dtype, transforms[rv])
            for rv, a, b in zip(self.model.free_RVs, start, free, strict=True)
        }

    @_once
    def nuts(self) -> Any:
        """The compiled sampler, or None if the model has discrete variables or no gradient."""
        from .nuts import compile_nuts

        if any(variable.discrete for variable in self.variables.values()):
            return None
        return compile_nuts(self.model, [v.free_shape for v in self.variables.values()])

    @_once
    def constrained(self) -> list[str]:
        """The variables whose transform is not their distribution's own, matrices apart."""
        return [
            rv.name
            for rv, transform in self.model.rvs_to_transforms.items()
            if rv in self._values
            and transform is not None
            and getattr(rv.owner.op, "ndim_supp", 0) < 2
            and (
                transform.name == "interval"
                or type(transform) is not type(_default_transform(rv.owner.op, rv))
            )
        ]

    @property
    def size(self) -> int:
        """The number of free scalars."""
        return sum(math.prod(variable.free_shape) for variable in self.variables.values())

    def in_range(self, name: str, values: np.ndarray) -> np.ndarray:
        """Angles within the one turn that PyMC accepts; other values as they are."""
        if isinstance(self.variables[name].transform, CircularTransform):
            return within_half_turn(values)
        return values
