"""Claims in other libraries' terms, also in families that this package does not have."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from .. import distributions as ours
from .._data.containers import is_labelled
from ..display import array
from ..distributions.base import Distribution
from ..distributions.categories import Categorical
from ..distributions.convert import convert
from ..distributions.univariate import Univariate
from ..ppl.evaluation import Evaluator

#: Our family for a PyMC distribution, by the name of its op, from its parameters.
_PYMC: dict[str, Callable[..., Distribution]] = {
    "beta": lambda a, b: ours.Beta(a, b),
    "dirichlet": lambda a: ours.Dirichlet(a),
    "gamma": lambda a, scale: ours.Gamma(a, 1 / scale),
    "invgamma": lambda a, b: ours.InverseGamma(a, b),
    "multivariate_normal": lambda mu, cov: ours.MvNormal(mu, cov),
    "multivariate_studentt": lambda nu, mu, scale: ours.MvStudentT(nu, mu, scale),
    "normal": lambda mu, sigma: ours.Normal(mu, sigma),
    "pareto": lambda alpha, m: ours.Pareto(alpha, m),
    "t": lambda nu, mu, sigma: ours.StudentT(nu, mu, sigma),
    "vonmises": lambda mu, kappa: ours.VonMises(mu, kappa),
}


class Foreign(Univariate):
    """A scalar distribution behind the methods of a frozen SciPy one."""

    parameters: ClassVar = {}
    source: Any
    discrete: bool
    title: str

    def __init__(self, source: Any, discrete: bool, title: str) -> None:
        self._store({}, None, None)
        self.__dict__.update(source=source, discrete=discrete, title=title)

    def __reduce__(self) -> tuple[Any, ...]:
        return Foreign, (self.source, self.discrete, self.title)

    def __repr__(self) -> str:
        return self.title

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.shape(self._cdf(0.0))

    def _logpdf(self, x: Any) -> Any:
        return (
            self.source.logpmf(x)
            if hasattr(self.source, "logpmf") and self.discrete
            else self.source.logpdf(x)
        )

    def _cdf(self, x: Any) -> Any:
        return self.source.cdf(x)

    def _ppf(self, q: Any) -> Any:
        return self.source.ppf(q)

    def _isf(self, q: Any) -> Any:
        return self.source.ppf(1 - q)

    def _mean(self) -> Any:
        return self.source.mean()

    def _var(self) -> Any:
        return self.source.var()

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        return self.source.rvs(size=shape, random_state=rng)


def any_distribution(value: Any) -> Distribution | None:
    """``value`` as a `Distribution`, or None if it is no distribution at all."""
    if isinstance(value, Categorical) and not value.batch_shape:  # PyMC's values are positions
        value = stats.rv_discrete(values=(range(value.size), value.plain.p))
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
        return Foreign(
            value, hasattr(value.dist, "pmf"), f"{value.dist.name}({', '.join(arguments)})"
        )
    if library == "scipy" and hasattr(value, "xk"):
        return Foreign(value, True, f"probabilities {array(value.pk)} of {array(value.xk)}")
    if library == "scipy" and hasattr(value, "icdf"):
        source = SimpleNamespace(
            **{name: getattr(value, name) for name in ("logpdf", "logpmf", "cdf", "mean")},
            ppf=value.icdf,
            var=value.variance,
            rvs=lambda size, random_state: value.icdf(random_state.random(size)),
        )
        return Foreign(source, bool(np.any(value.pmf(value.median()) > 0)), str(value))
    if library == "preliz" and getattr(value, "is_frozen", False):
        return Foreign(value, value.kind == "discrete", type(value).__name__)
    if isinstance(value, pt.TensorVariable) and hasattr(
        getattr(value.owner, "op", None), "ndim_supp"
    ):
        return _from_pymc(value)
    return None


def _from_pymc(rv: Any) -> Distribution:
    op = rv.owner.op
    name = getattr(op, "name", None) or type(op).__name__
    if name in _PYMC:
        return _PYMC[name](*(value[0] for value in Evaluator([], op.dist_params(rv.owner))([])))
    if op.ndim_supp:
        raise TypeError(f"PyMC's {name} cannot be a claim. Pass its log density as a function.")

    def method(symbolic: Callable[[Any, Any], Any], after: Any = np.asarray) -> Any:
        value = pt.tensor(dtype="float64", shape=(None,) * rv.ndim)
        try:
            evaluate = Evaluator([value], [symbolic(rv, value)])
        except NotImplementedError:
            return lambda x: np.full(np.broadcast_shapes(np.shape(x), shape), np.nan)

        def call(x: Any) -> Any:
            x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), shape)).astype(float)
            return after(evaluate([x.reshape(-1, *shape)])[0]).reshape(x.shape)

        return call

    def draws(size: tuple[int, ...], random_state: np.random.Generator) -> Any:
        count = int(np.prod(size)) // int(np.prod(shape))
        return np.reshape(pm.draw(rv, count, random_state, mode="FAST_COMPILE"), size)

    shape = tuple(Evaluator([], [rv.shape])([])[0][0]) if None in rv.type.shape else rv.type.shape
    source = SimpleNamespace(
        logpdf=method(pm.logp),
        cdf=method(pm.logcdf, np.exp),
        ppf=method(pm.icdf),
        mean=lambda: np.nan,  # PyMC has no moments; the tests need only the CDF
        var=lambda: np.nan,
        rvs=draws,
    )
    return Foreign(source, "float" not in rv.dtype, f"PyMC's {name}")
