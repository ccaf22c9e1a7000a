"""SciPy's, PreliZ's and PyMC's distributions as claims, also in families that we do not have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import distributions as ours
from .._data.containers import is_labelled
from .._numerics.special import quiet
from .._types import Array, Numbers, Shape
from ..display import array
from ..distributions.base import Distribution
from ..distributions.convert import convert
from ..distributions.derived.truncated import TruncatedNormal
from ..distributions.multivariate.dirichlet import Categorical
from ..distributions.scalar.univariate import Univariate
from ..ppl.evaluation import Evaluator
from ..ppl.graphs import building

#: Our family for a PyMC distribution, by the name of its op, from its parameters.
_PYMC: dict[str, Callable[..., Distribution]] = {
    "beta": ours.Beta,
    "categorical": lambda p: _over_positions(Categorical.from_arrays(p=p)),
    "dirichlet": ours.Dirichlet,
    "gamma": lambda a, scale: ours.Gamma(a, 1 / scale),
    "invgamma": ours.InverseGamma,
    "multivariate_normal": ours.MvNormal,
    "multivariate_studentt": ours.MvStudentT,
    "normal": ours.Normal,
    "pareto": ours.Pareto,
    "t": ours.StudentT,
    "truncated_normal": lambda mu, sigma, lower, upper: TruncatedNormal(
        mu, sigma, lower=lower, upper=upper
    ),
    "vonmises": ours.VonMises,
}


@dataclass(frozen=True, eq=False, repr=False)
class Adapted(Univariate):
    """Another library's scalar distribution, ``source``, with its functions for our formulas.

    Without ``rvs``, draws are made by inversion.
    """

    parameters: ClassVar = {}
    source: object
    title: str
    # Without `field`, a dataclass would take what `Univariate` has for a default.
    is_discrete: bool = field()
    _logpdf: Callable[..., Array] = field()
    _cdf: Callable[..., Array] = field()
    _ppf: Callable[..., Array] = field()
    _mean: Callable[[], Array] = lambda: np.array(np.nan)
    _var: Callable[[], Array] = lambda: np.array(np.nan)
    rvs: Callable[..., Array] | None = None

    def __post_init__(self) -> None:
        self._store({}, None, None)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object]]:
        return any_distribution, (self.source,)

    def __repr__(self) -> str:
        return self.title

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self._cdf(0.0))

    def _isf(self, q: Numbers) -> Array:
        return self._ppf(1 - q)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.rvs(size=shape, random_state=rng) if self.rvs else super()._sample(rng, shape)


def any_distribution(value: Any) -> Distribution | None:
    """``value`` as a `Distribution`, or None if it is no distribution at all."""
    if isinstance(value, Categorical):
        return _over_positions(value)
    if (converted := convert(value)) is not None:
        return converted
    library = type(value).__module__.partition(".")[0]
    if library == "scipy" and hasattr(value, "dist"):
        if any(is_labelled(item) for item in (*value.args, *value.kwds.values())):
            raise TypeError(
                f"SciPy's {value.dist.name} ignores the labels of its parameters. Give it plain "
                "arrays, in the order of the model's coordinates."
            )
        arguments = [*map(repr, value.args), *(f"{k}={v!r}" for k, v in value.kwds.items())]
        title = f"{value.dist.name}({', '.join(arguments)})"
        return _with_scipy_methods(value, title, hasattr(value.dist, "pmf"))
    if library == "scipy" and hasattr(value, "xk"):
        title = f"probabilities {array(value.pk)} of {array(value.xk)}"
        return _with_scipy_methods(value, title, discrete=True)
    if library == "scipy" and hasattr(value, "icdf"):  # SciPy's newer classes
        discrete = "DiscreteDistribution" in [kind.__name__ for kind in type(value).__mro__]
        logpdf = value.logpmf if discrete else value.logpdf
        formulas = logpdf, value.cdf, value.icdf, value.mean, value.variance
        return Adapted(value, str(value), discrete, *formulas)
    if library == "preliz" and getattr(value, "is_frozen", False):
        return _with_scipy_methods(value, type(value).__name__, value.kind == "discrete")
    if hasattr(getattr(getattr(value, "owner", None), "op", None), "ndim_supp"):
        return _from_pymc(value)
    return None


def _with_scipy_methods(value: Any, title: str, discrete: bool) -> Adapted:
    """PreliZ's distributions have the methods of SciPy's frozen ones, but for ``logpmf``."""
    logpdf = value.logpmf if hasattr(value, "logpmf") and discrete else value.logpdf
    formulas = logpdf, value.cdf, value.ppf, value.mean, value.var
    return Adapted(value, title, discrete, *formulas, rvs=value.rvs)


def _over_positions(categories: Categorical) -> Adapted:
    """PyMC's values of a categorical variable are positions, from 0."""
    p = categories.plain.arrays["p"]
    places = np.arange(p.shape[-1])
    mean = p @ places
    formulas = (
        quiet(lambda x: np.log(np.sum(p * (places == np.expand_dims(x, -1)), axis=-1))),
        lambda x: np.sum(p * (places <= np.expand_dims(x, -1)), axis=-1),
        lambda q: np.sum(np.cumsum(p, axis=-1)[..., :-1] < np.expand_dims(q, -1), axis=-1),
        lambda: mean,
        lambda: p @ places**2 - mean**2,
    )
    return Adapted(categories, f"probabilities {array(p)} of {array(places)}", True, *formulas)


@building()
def _from_pymc(rv: pt.TensorVariable) -> Distribution:
    op = rv.owner.op
    name = getattr(op, "name", None) or type(op).__name__
    if name in _PYMC:
        return _PYMC[name](*(value[0] for value in Evaluator([], op.dist_params(rv.owner))([])))
    if op.ndim_supp:
        raise TypeError(f"PyMC's {name} cannot be a claim. Pass its log density as a function.")
    shape = tuple(Evaluator([], [rv.shape])([])[0][0]) if None in rv.type.shape else rv.type.shape

    def numeric(symbolic: Callable[..., pt.TensorVariable]) -> Callable[[Numbers], Array]:
        """NaN, where PyMC lacks that function."""
        value = pt.tensor(shape=(None,) * rv.ndim)
        try:
            evaluate = Evaluator([value], [symbolic(rv, value)])
        except NotImplementedError:
            evaluate = Evaluator([value], [value * np.nan])

        def call(x: Numbers) -> Array:
            full = x + np.zeros(shape)
            return evaluate([full.reshape(-1, *shape)])[0].reshape(full.shape)

        return call

    def rvs(size: Shape, random_state: np.random.Generator) -> Array:
        count = math.prod(size) // math.prod(shape)
        return np.reshape(pm.draw(rv, count, random_state, mode="FAST_COMPILE"), size)

    cdf = numeric(lambda rv, value: pt.exp(pm.logcdf(rv, value)))
    formulas = numeric(pm.logp), cdf, numeric(pm.icdf)
    return Adapted(rv, f"PyMC's {name}", "float" not in rv.dtype, *formulas, rvs=rvs)
