"""SciPy's and PreliZ's distributions as ours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import distributions as ours
from .._data.containers import is_labelled
from .base import Distribution

#: Parameters that carry the same name in PreliZ, by class name.
_PRELIZ = {
    "Beta": ("alpha", "beta"),
    "Dirichlet": ("alpha",),
    "Gamma": ("alpha", "beta"),
    "InverseGamma": ("alpha", "beta"),
    "MvNormal": ("mu", "cov"),
    "Normal": ("mu", "sigma"),
    "Pareto": ("alpha", "m"),
    "StudentT": ("nu", "mu", "sigma"),
    "VonMises": ("mu", "kappa"),
}


def _unshifted(loc: Any, scale: Any = 1) -> bool:
    return bool(np.all(np.equal(loc, 0)) and np.all(np.equal(scale, 1)))


#: Frozen SciPy families by name, from their shapes, ``loc`` and ``scale``; false if none of ours.
_SCIPY: dict[str, Callable[..., Any]] = {
    "beta": lambda a, b, loc, scale: _unshifted(loc, scale) and ours.Beta(a, b),
    "chi2": lambda df, loc, scale: _unshifted(loc) and ours.Gamma(df / 2, 0.5 / scale),
    "expon": lambda loc, scale: _unshifted(loc) and ours.Gamma(1, 1 / scale),
    "gamma": lambda a, loc, scale: _unshifted(loc) and ours.Gamma(a, 1 / scale),
    "invgamma": lambda a, loc, scale: _unshifted(loc) and ours.InverseGamma(a, scale),
    "norm": lambda loc, scale: ours.Normal(loc, scale),
    "pareto": lambda b, loc, scale: _unshifted(loc) and ours.Pareto(b, scale),
    "t": lambda df, loc, scale: ours.StudentT(df, loc, scale),
    "uniform": lambda loc, scale: _unshifted(loc, scale) and ours.Beta(1, 1),
    "vonmises": lambda kappa, loc, scale: _unshifted(0, scale) and ours.VonMises(loc, kappa),
}

_SCIPY_CLASSES: dict[str, Callable[[Any], Distribution]] = {
    "Normal": lambda d: ours.Normal(d.mu, d.sigma),
    "StandardNormal": lambda d: ours.Normal(0, 1),
    "dirichlet_frozen": lambda d: ours.Dirichlet(d.alpha),
    "invwishart_frozen": lambda d: ours.InverseWishart(d.df, d.scale),
    "multivariate_normal_frozen": lambda d: ours.MvNormal(d.mean, d.cov),
    "multivariate_t_frozen": lambda d: ours.MvStudentT(d.df, d.loc, d.shape),
    "normal_inverse_gamma_frozen": lambda d: ours.NormalInverseGamma(*d._shapes),
    "wishart_frozen": lambda d: ours.Wishart(d.df, d.scale),
}


def convert(value: Any) -> Distribution | None:
    """``value`` as one of our distributions, or None if it is in none of our families."""
    if isinstance(value, Distribution):
        return value
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "preliz" and getattr(value, "is_frozen", False):
        if kind == "Exponential":
            return ours.Gamma(1, value.lam)
        if kind in _PRELIZ:
            return getattr(ours, kind)(*(getattr(value, key) for key in _PRELIZ[kind]))
    if library == "scipy":
        if kind in _SCIPY_CLASSES:
            return _SCIPY_CLASSES[kind](value)
        if hasattr(value, "dist") and value.dist.name in _SCIPY:
            shapes, loc, scale = value.dist._parse_args(*value.args, **value.kwds)
            given = (*shapes, loc, scale)
            arrays = (
                item if is_labelled(item) else np.asarray(item, dtype=float) for item in given
            )
            return _SCIPY[value.dist.name](*arrays) or None
    return None


def as_distribution[D: Distribution](value: Any, name: str, family: type[D]) -> D:
    """``value`` as a member of ``family``; it may be a frozen SciPy or a PreliZ distribution."""
    converted = convert(value)
    if not isinstance(converted, family):
        found = getattr(getattr(value, "dist", None), "name", None)
        found = f"SciPy's {found} with {value.args}, {value.kwds}" if found else repr(value)[:80]
        wanted = (
            "a" if family.__module__.endswith((".base", ".univariate")) else f"a {family.__name__}"
        )
        raise TypeError(
            f"{name} must be {wanted} distribution (ours, or a frozen SciPy or PreliZ one of the "
            f"same family), not {found}."
        )
    return converted
