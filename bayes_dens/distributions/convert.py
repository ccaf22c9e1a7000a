"""SciPy's and PreliZ's distributions as ours; and, as hyperpriors, PyMC's."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import distributions as ours
from .._data.containers import is_labelled
from .._types import Data
from .base import Distribution
from .derived.scale_priors import LogNormal, Uniform
from .scalar.univariate import Univariate

#: PreliZ's classes whose attributes are the arguments of ours, and then the others.
_AS_IN_PRELIZ = ("Beta", "Gamma", "InverseGamma", "Normal", "Pareto", "StudentT", "VonMises")
_PRELIZ: dict[str, Callable[..., Distribution]] = {
    "Dirichlet": lambda alpha: ours.Dirichlet(alpha),
    "Exponential": lambda lam: ours.Gamma(1, lam),
    "MvNormal": lambda mu, cov: ours.MvNormal(mu, cov),
}


def _standard(loc: Data, scale: Data = 1) -> bool:
    return bool(np.all(np.equal(loc, 0)) and np.all(np.equal(scale, 1)))


#: Frozen SciPy families by name, from their shapes, ``loc`` and ``scale``; false if none of ours.
_SCIPY: dict[str, Callable[..., Any]] = {
    "beta": lambda a, b, loc, scale: _standard(loc, scale) and ours.Beta(a, b),
    "chi2": lambda df, loc, scale: _standard(loc) and ours.Gamma(df / 2, 0.5 / scale),
    "expon": lambda loc, scale: _standard(loc) and ours.Gamma(1, 1 / scale),
    "gamma": lambda a, loc, scale: _standard(loc) and ours.Gamma(a, 1 / scale),
    "invgamma": lambda a, loc, scale: _standard(loc) and ours.InverseGamma(a, scale),
    "norm": lambda loc, scale: ours.Normal(loc, scale),
    "pareto": lambda b, loc, scale: _standard(loc) and ours.Pareto(b, scale),
    "t": lambda df, loc, scale: ours.StudentT(df, loc, scale),
    "uniform": lambda loc, scale: _standard(loc, scale) and ours.Beta(1, 1),
    "vonmises": lambda kappa, loc, scale: _standard(0, scale) and ours.VonMises(loc, kappa),
}


def _normal_inverse_gamma(frozen: Data) -> Distribution:
    """SciPy does not show this family's parameters, so they are read off its log density."""

    def exponent(x: Data) -> Data:  # beta + kappa (x - mu)² / 2, which dominates at a tiny variance
        return -(2.0**-500) * frozen.logpdf(x, 2.0**-500)

    kappa = 2 * exponent(2.0**200) / 2.0**400
    step = np.sqrt(2 * exponent(0.0) / kappa)
    mu = (exponent(-step) - exponent(step)) / (2 * kappa * step)
    slope = (frozen.logpdf(mu, 2.0**300) - frozen.logpdf(mu, 2.0**1000)) / (700 * np.log(2))
    return ours.NormalInverseGamma(mu, kappa, np.round(slope - 1.5, 13), exponent(mu))


_SCIPY_CLASSES: dict[str, Callable[[Any], Distribution]] = {
    "Normal": lambda d: ours.Normal(d.mu, d.sigma),
    "StandardNormal": lambda d: ours.Normal(0, 1),
    "dirichlet_frozen": lambda d: ours.Dirichlet(d.alpha),
    "invwishart_frozen": lambda d: ours.InverseWishart(d.df, d.scale),
    "multivariate_normal_frozen": lambda d: ours.MvNormal(d.mean, d.cov),
    "multivariate_t_frozen": lambda d: ours.MvStudentT(d.df, d.loc, d.shape),
    "normal_inverse_gamma_frozen": _normal_inverse_gamma,
    "wishart_frozen": lambda d: ours.Wishart(d.df, d.scale),
}


def convert(value: Data) -> Distribution | None:
    """``value`` as one of our distributions, or None if it is in none of our families."""
    if isinstance(value, Distribution):
        return value
    library = type(value).__module__.partition(".")[0]
    kind = type(value).__name__
    if library == "preliz" and getattr(value, "is_frozen", False):
        build = getattr(ours, kind) if kind in _AS_IN_PRELIZ else _PRELIZ.get(kind)
        return _from_preliz(value, build) if build else None
    if library == "scipy" and kind in _SCIPY_CLASSES:
        return _SCIPY_CLASSES[kind](value)
    return _from_frozen(value, _SCIPY) if library == "scipy" else None


def _from_preliz(value: Data, build: Callable[..., Distribution]) -> Distribution:
    return build(*(getattr(value, key) for key in inspect.signature(build).parameters))


def _from_frozen(value: Data, families: dict[str, Callable[..., Any]]) -> Distribution | None:
    if not hasattr(value, "dist") or value.dist.name not in families:
        return None
    keys = [*(value.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(keys, value.args, strict=False)) | value.kwds
    arrays = {k: v if is_labelled(v) else np.asarray(v, dtype=float) for k, v in given.items()}
    return families[value.dist.name](**arrays) or None


#: What only a hyperprior may be, as in `_SCIPY`. A half stands as the whole distribution.
_SCIPY_HYPERPRIORS: dict[str, Callable[..., Any]] = {
    "cauchy": lambda loc, scale: ours.StudentT(1, loc, scale),
    "halfcauchy": lambda loc, scale: _standard(loc) and ours.StudentT(1, 0, scale),
    "halfnorm": lambda loc, scale: _standard(loc) and ours.Normal(0, scale),
    "lognorm": lambda s, loc, scale: _standard(loc) and LogNormal(np.log(scale), s),
    "uniform": lambda loc, scale: Uniform(loc, loc + scale),
}
#: The same by PyMC's names, which are PreliZ's in lower case. The arguments are PreliZ's attributes
#: and the last parameters of PyMC's random variable.
_HYPERPRIORS: dict[str, Callable[..., Distribution]] = {
    "cauchy": lambda alpha, beta: ours.StudentT(1, alpha, beta),
    "halfcauchy": lambda beta: ours.StudentT(1, 0, beta),
    "halfnormal": lambda sigma: ours.Normal(0, sigma),
    "halfstudentt": lambda nu, sigma: ours.StudentT(nu, 0, sigma),
    "lognormal": LogNormal,
    "uniform": Uniform,
}
_PYMC: dict[str, Callable[..., Distribution]] = _HYPERPRIORS | {
    "beta": lambda alpha, beta: ours.Beta(alpha, beta),
    "exponential": lambda scale: ours.Gamma(1, 1 / scale),
    "gamma": lambda alpha, scale: ours.Gamma(alpha, 1 / scale),
    "invgamma": lambda alpha, beta: ours.InverseGamma(alpha, beta),
    "normal": lambda mu, sigma: ours.Normal(mu, sigma),
    "t": lambda nu, mu, sigma: ours.StudentT(nu, mu, sigma),
}


def convert_hyperprior(value: Data, positive: bool) -> Distribution | None:
    """`convert`, with the usual priors of a scale and PyMC's ``.dist()``.

    For a ``positive`` parameter, a half-normal or a half-t becomes the whole one, centred on 0.
    """
    library = type(value).__module__.partition(".")[0]
    family = getattr(value, "dist", None) or getattr(getattr(value, "owner", None), "op", None)
    name = getattr(family, "name", None) or type(value).__name__.lower()
    if name.startswith("half") and not positive:
        return None
    if library == "scipy":
        is_uniform = type(value).__name__ == "Uniform"
        found = Uniform(value.a, value.b) if is_uniform else _from_frozen(value, _SCIPY_HYPERPRIORS)
        return found or convert(value)
    if library == "preliz" and name in _HYPERPRIORS and value.is_frozen:
        return _from_preliz(value, _HYPERPRIORS[name])
    if library == "pytensor" and name in _PYMC:
        return _from_pymc(value.owner, _PYMC[name])
    return convert(value)


def _from_pymc(node: Data, build: Callable[..., Distribution]) -> Distribution | None:
    """None if a parameter is itself random."""
    from pymc.exceptions import NotConstantValueError
    from pymc.pytensorf import constant_fold

    count = len(inspect.signature(build).parameters)
    try:
        values = constant_fold(node.op.dist_params(node)[-count:])
    except NotConstantValueError:
        return None
    return build(*(np.asarray(each, dtype=float) for each in values))


def as_distribution[D: Distribution](value: Data, name: str, family: type[D]) -> D:
    """``value`` as a member of ``family``; it may be a frozen SciPy or a PreliZ distribution."""
    converted = convert(value)
    if isinstance(converted, family):
        return converted
    wanted = "a" if family in (Distribution, Univariate) else f"a {family.__name__}"
    found = getattr(getattr(value, "dist", None), "name", None)
    found = f"SciPy's {found} with {value.args}, {value.kwds}" if found else repr(value)[:80]
    raise TypeError(
        f"{name} must be {wanted} distribution (ours, or a frozen SciPy or PreliZ one of the "
        f"same family), not {found}."
    )
