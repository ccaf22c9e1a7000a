"""A PyMC model's joint density and transforms, as functions of its free variables."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numba
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import ancestors, clone_replace
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

from .._types import Shape
from .evaluation import Evaluator
from .rewriting import as_tensor

if TYPE_CHECKING:
    from .nuts import Nuts

type _ByVariable = dict[pt.TensorVariable, pt.TensorVariable]
type Named = dict[str, pt.TensorVariable]

_LOCK = threading.RLock()
#: The transforms that act on each scalar by itself, by PyMC's names.
_ELEMENTWISE = (None, "log", "logodds", "interval", "circular", "log_exp_m1")


@contextmanager
def building() -> Iterator[None]:
    """Build graphs in float64, and in one thread at a time, since PyTensor's flags are global.

    No stack trace is kept for each node, which would take much of the time.
    """
    with _LOCK, pytensor.config.change_flags(floatX="float64", traceback__limit=0):
        yield


def _built_once[T](build: Callable[["Graphs"], T]) -> "functools.cached_property[T]":
    return functools.cached_property(building()(build))


def log_densities(values: _ByVariable) -> _ByVariable:
    """The log density of each random variable at its value, keyed by that value.

    PyMC would fold constants in their own precision: a gamma's rate of 3 in float32, as PyTensor
    3.3 stores any such number, would become 2.9999999. So it is given stand-ins for them.
    """
    single = [v for v in ancestors(values) if getattr(v.type, "dtype", "") == "float32"]
    hidden = {v: v.type() for v in single if _is_computed_from_constants(v)}
    if not hidden:
        return conditional_logp(values)
    rvs = clone_replace(list(values), hidden)
    found = conditional_logp(dict(zip(rvs, values.values(), strict=True)))
    restored = clone_replace(list(found.values()), {hidden[v]: v for v in hidden})
    return dict(zip(found, restored, strict=True))


def _is_computed_from_constants(v: pt.TensorVariable) -> bool:
    is_computed = v.owner is not None and isinstance(v.owner.op, Elemwise)
    return is_computed and all(a.owner or isinstance(a, Constant) for a in ancestors([v]))


class Variable(NamedTuple):
    """A free variable: its shape, also in the sampler's space, and the name of its transform."""

    shape: Shape
    free_shape: Shape
    discrete: bool
    transform: str | None

    @property
    def elementwise(self) -> bool:
        """Whether each scalar has a range of its own, unlike the shares of a simplex."""
        return self.transform in _ELEMENTWISE


def require_posterior(model: object) -> None:
    """Refuse anything but a PyMC model with free variables."""
    if type(model).__module__.startswith("bambi."):
        raise TypeError(
            "Only bd.sample takes a Bambi model. Here, call model.build() and pass "
            "model.backend.model, whose intercept is that of the centred predictors."
        )
    if not isinstance(model, pm.model.core.BaseModel):
        raise TypeError(f"model must be a pm.Model, not {type(model).__name__}.")
    if not model.free_RVs:
        raise ValueError("The model has no free variables, so there is no posterior.")


def require_model(model: pm.Model) -> None:
    """Refuse anything but a PyMC model with a posterior that can be evaluated precisely."""
    require_posterior(model)
    for rv in model.free_RVs:
        if rv.dtype in ("float16", "float32"):
            raise ValueError(
                f"{rv.name!r} is {rv.dtype}, so the model's own numbers are rounded to a few "
                "digits. Build the model under pytensor.config.change_flags(floatX='float64')."
            )


class Graphs:
    """All that is built from a model once, whatever the values of its data."""

    def __init__(self, model: pm.Model) -> None:
        require_model(model)
        self.model = model
        #: A stand-in for the value of each free variable.
        self.values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        self._free = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._given = self.values | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}

    def on_values(self, graphs: list[pt.TensorVariable]) -> list[pt.TensorVariable]:
        """The graphs with `values` and the data in place of the random variables."""
        return list(replace_rvs_by_values(graphs, rvs_to_values=self._given))

    @_built_once
    def terms(self) -> dict[str, pt.TensorVariable]:
        """The log density of each variable, free or observed, and then each potential."""
        densities = log_densities(self._given)
        terms = {rv.name: densities[value] for rv, value in self._given.items()}
        names = [potential.name for potential in self.model.potentials]
        terms |= zip(names, self.on_values(self.model.potentials), strict=True)
        if any(isinstance(v.type, RandomType) for v in ancestors(terms.values())):
            raise ValueError(
                "The model's density is random, as with pm.Minibatch or pm.Simulator, so it cannot "
                "be evaluated exactly. Build the model on all of the data."
            )
        return {name: as_tensor(term).sum() for name, term in terms.items()}

    @_built_once
    def log_density(self) -> Evaluator:
        """The joint log density of variables and data, with potentials and without Jacobians."""
        return Evaluator(list(self.values.values()), [pt.add(*self.terms.values())])

    @_built_once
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

    @_built_once
    def unconstrain(self) -> Evaluator:
        """The variables' values in the sampler's space."""
        transforms = self.model.rvs_to_transforms
        forward = [
            value if transforms[rv] is None else transforms[rv].forward(value, *rv.owner.inputs)
            for rv, value in self.values.items()
        ]
        return Evaluator(list(self.values.values()), self.on_values(forward))

    @_built_once
    def constrain(self) -> Evaluator:
        """The inverse of `unconstrain`."""
        return Evaluator(self._free, self.model.replace_rvs_by_values(self.model.free_RVs))

    @_built_once
    def log_jacobians(self) -> Evaluator:
        """Of `constrain`, for each variable; for each of its scalars if it is elementwise."""
        transforms = self.model.rvs_to_transforms
        terms = [
            0 * free
            if transforms[rv] is None
            else transforms[rv].log_jac_det(free, *rv.owner.inputs)
            for rv, free in zip(self.model.free_RVs, self._free, strict=True)
        ]
        return Evaluator(self._free, self.model.replace_rvs_by_values(terms))

    def transformed(self, names: list[str]) -> tuple[Named, Named, pt.TensorVariable]:
        """Some variables in the sampler's space, their values as graphs of that, the log Jacobian.

        Their ranges may depend only on each other.
        """
        model = self.model
        rvs = [model[name] for name in names]
        free = {rv.name: model.rvs_to_values[rv] for rv in rvs}
        log_jacobian = pt.constant(0.0, dtype=float)
        for rv in rvs:
            if transform := model.rvs_to_transforms[rv]:
                log_jacobian += transform.log_jac_det(free[rv.name], *rv.owner.inputs).sum()
        log_jacobian, *values = model.replace_rvs_by_values([log_jacobian, *rvs])
        return free, dict(zip(names, values, strict=True)), log_jacobian

    @_built_once
    def self_contained(self) -> set[str]:
        """The variables whose range does not depend on other variables."""
        values = self.model.replace_rvs_by_values(self.model.free_RVs)
        return {
            rv.name
            for rv, value in zip(self.model.free_RVs, values, strict=True)
            if len(set(self._free).intersection(ancestors([value]))) == 1
        }

    @_built_once
    def variables(self) -> dict[str, Variable]:
        """The free variables by name, in the model's order."""
        start = self.initial([])
        transforms = self.model.rvs_to_transforms
        free = self.unconstrain(start) if any(transforms.values()) else start
        return {
            rv.name: Variable(
                shape=value.shape[1:],
                free_shape=free_value.shape[1:],
                discrete="float" not in rv.dtype,
                transform=transforms[rv] and transforms[rv].name,
            )
            for rv, value, free_value in zip(self.model.free_RVs, start, free, strict=True)
        }

    @_built_once
    def nuts(self) -> "Nuts | None":
        """The compiled sampler; None with discrete variables, no gradient or no compiler."""
        if numba.config.DISABLE_JIT or any(v.discrete for v in self.variables.values()):
            return None
        from .nuts import compile_nuts

        return compile_nuts(self.model, [v.free_shape for v in self.variables.values()])

    @property
    def size(self) -> int:
        """The number of free scalars."""
        return sum(math.prod(variable.free_shape) for variable in self.variables.values())
