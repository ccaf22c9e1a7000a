"""Reading SciPy's and PreliZ's distributions: the name of our family, and its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.containers import is_labelled
from .._data.types import Data

#: The name of one of our classes, followed by the arguments of its constructor.
type Recipe = tuple[str, *tuple[Data, ...]]

#: The attributes of PreliZ's classes, which have the same names as ours.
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


def _standard(loc: Data, scale: Data = 1) -> bool:
    return bool(np.all(np.equal(loc, 0)) and np.all(np.equal(scale, 1)))


#: Frozen SciPy families by name, from their shapes, ``loc`` and ``scale``; false if none of ours.
_SCIPY: dict[str, Callable[..., Any]] = {
    "beta": lambda a, b, loc, scale: _standard(loc, scale) and ("Beta", a, b),
    "chi2": lambda df, loc, scale: _standard(loc) and ("Gamma", df / 2, 0.5 / scale),
    "expon": lambda loc, scale: _standard(loc) and ("Gamma", 1, 1 / scale),
    "gamma": lambda a, loc, scale: _standard(loc) and ("Gamma", a, 1 / scale),
    "invgamma": lambda a, loc, scale: _standard(loc) and ("InverseGamma", a, scale),
    "norm": lambda loc, scale: ("Normal", loc, scale),
    "pareto": lambda b, loc, scale: _standard(loc) and ("Pareto", b, scale),
    "t": lambda df, loc, scale: ("StudentT", df, loc, scale),
    "uniform": lambda loc, scale: _standard(loc, scale) and ("Beta", 1, 1),
    "vonmises": lambda kappa, loc, scale: _standard(0, scale) and ("VonMises", loc, kappa),
}


def _normal_inverse_gamma(frozen: Data) -> Recipe:
    """SciPy does not show this family's parameters, so they are read off its log density."""

    def exponent(x: Data) -> Data:  # beta + kappa (x - mu)² / 2, which dominates at a tiny variance
        return -(2.0**-500) * frozen.logpdf(x, 2.0**-500)

    kappa = 2 * exponent(2.0**200) / 2.0**400
    step = np.sqrt(2 * exponent(0.0) / kappa)
    mu = (exponent(-step) - exponent(step)) / (2 * kappa * step)
    slope = (frozen.logpdf(mu, 2.0**300) - frozen.logpdf(mu, 2.0**1000)) / (700 * np.log(2))
    return "NormalInverseGamma", mu, kappa, np.round(slope - 1.5, 13), exponent(mu)


_SCIPY_CLASSES: dict[str, Callable[[Any], Recipe]] = {
    "Normal": lambda d: ("Normal", d.mu, d.sigma),
    "StandardNormal": lambda d: ("Normal", 0, 1),
    "dirichlet_frozen": lambda d: ("Dirichlet", d.alpha),
    "invwishart_frozen": lambda d: ("InverseWishart", d.df, d.scale),
    "multivariate_normal_frozen": lambda d: ("MvNormal", d.mean, d.cov),
    "multivariate_t_frozen": lambda d: ("MvStudentT", d.df, d.loc, d.shape),
    "normal_inverse_gamma_frozen": _normal_inverse_gamma,
    "wishart_frozen": lambda d: ("Wishart", d.df, d.scale),
}


def recipe(value: Data) -> Recipe | None:
    """How to build ``value`` as one of our distributions; None if it is in none of our families."""
    library = type(value).__module__.partition(".")[0]
    kind = type(value).__name__
    if library == "preliz" and getattr(value, "is_frozen", False):
        if kind == "Exponential":
            return "Gamma", 1, value.lam
        if kind in _PRELIZ:
            return kind, *(getattr(value, key) for key in _PRELIZ[kind])
    if library == "scipy" and kind in _SCIPY_CLASSES:
        return _SCIPY_CLASSES[kind](value)
    if library == "scipy" and hasattr(value, "dist") and value.dist.name in _SCIPY:
        keys = [*(value.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(keys, value.args, strict=False)) | value.kwds
        arrays = {k: v if is_labelled(v) else np.asarray(v, dtype=float) for k, v in given.items()}
        return _SCIPY[value.dist.name](**arrays) or None
    return None


def not_a(wanted: str, value: Data, name: str) -> TypeError:
    """The error for an argument that is not the ``wanted`` kind of distribution."""
    found = getattr(getattr(value, "dist", None), "name", None)
    found = f"SciPy's {found} with {value.args}, {value.kwds}" if found else repr(value)[:80]
    return TypeError(
        f"{name} must be {wanted} distribution (ours, or a frozen SciPy or PreliZ one of the "
        f"same family), not {found}."
    )
