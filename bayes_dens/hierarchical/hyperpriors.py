"""A population's hyperparameters, with their ranges and priors; and reading ``hyperprior=``."""

from collections.abc import Collection, Mapping
from math import lgamma
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from .._types import Array, Data, Numbers
from ..display import listing
from ..distributions.convert import convert_hyperprior
from ..distributions.derived.scale_priors import LogNormal, Uniform
from ..distributions.scalar.continuous import Beta, Gamma, InverseGamma, Normal, StudentT
from ..distributions.scalar.univariate import Univariate

#: The priors that the user gave, by hyperparameter: each a distribution, or ``"bda"``.
type Hyperprior = dict[str, Any]
#: In ``hyperprior=``, the prior of Gelman et al., Bayesian Data Analysis, chapter 5.
BDA = "bda"

#: The families that a hyperprior may come from, for each range. On a positive parameter, a Normal
#: or a StudentT that is centred on 0 stands for its positive half.
_FAMILIES: dict[str, tuple[type[Univariate], ...]] = {
    "real": (Normal,),
    "positive": (Gamma, InverseGamma, LogNormal, Uniform, Normal, StudentT),
    "unit": (Beta,),
    "simplex": (),
}


class Hyperparameter(NamedTuple):
    """A parameter's range and its prior: a distribution, or the exponent of a power law."""

    range: Literal["real", "positive", "unit", "simplex"]
    prior: Univariate | float = 0.0
    #: Whether it has an entry for each moderator.
    is_vector: bool = False
    #: For a concentration: whether its prior is the exponential one on the spread of the log odds.
    on_log_odds: bool = False

    @property
    def ends(self) -> tuple[float, float]:
        """Those of the range."""
        lower = -np.inf if self.range == "real" else 0.0
        return lower, 1.0 if self.range in ("unit", "simplex") else np.inf

    @property
    def is_half(self) -> bool:
        """Whether the prior is the positive half of its distribution."""
        return self.range == "positive" and isinstance(self.prior, Normal | StudentT)

    @property
    def is_proper(self) -> bool:
        is_bounded = self.range in ("unit", "simplex")
        return isinstance(self.prior, Univariate) or is_bounded or self.on_log_odds

    def log_prior(self, values: Array) -> Numbers:
        """Normalised, if the prior is proper. A power law on shares takes all categories'."""
        if isinstance(self.prior, Univariate):
            logs = self.prior.raw.logpdf(values) + (np.log(2) if self.is_half else 0.0)
            return logs.sum(axis=-1) if self.is_vector else logs
        if self.range in ("unit", "simplex"):
            size, a = values.shape[-1], self.prior + 1
            return xlogy(self.prior, values).sum(axis=-1) + (lgamma(size * a) - size * lgamma(a))
        return self.prior * np.log(values) if self.prior else 0.0


def read_priors(
    given: Data, parameters: Mapping[str, Hyperparameter], scales: Collection[str]
) -> Hyperprior:
    """A ``hyperprior=`` argument, for a population with these parameters."""
    names = [name for name, each in parameters.items() if _FAMILIES[each.range]]
    if not isinstance(given, Mapping):
        raise TypeError(
            f"hyperprior must be a dict of distributions for some of {listing(names)}, or 'bda', "
            f"not {given!r:.80}."
        )
    from_book = [name for name, prior in given.items() if isinstance(prior, str) and prior == BDA]
    if strays := [k for k in given if k not in (parameters if k in from_book else names)]:
        raise ValueError(f"hyperprior can name {listing(names)}, but not {listing(strays)}.")
    named = [name for name in parameters if name in given]
    priors = {k: BDA if k in from_book else _read_one(given[k], k, parameters[k]) for k in named}
    if bounded := [k for k, v in priors.items() if isinstance(v, Uniform) and k not in scales]:
        raise TypeError(
            f"Only {listing(scales)} can have a uniform hyperprior, not {listing(bounded)}. "
            "A Gamma or a log-normal can cover about the same range."
        )
    return priors


def _read_one(value: Data, name: str, parameter: Hyperparameter) -> Univariate:
    is_positive = parameter.range == "positive"
    prior = convert_hyperprior(value, is_positive)
    if parameter.range == "unit" and prior == Uniform(0, 1):
        return Beta(1, 1)
    families = _FAMILIES[parameter.range]
    if not isinstance(prior, families) or len(prior.batch_shape) > parameter.is_vector:
        positive = "half-normal, half-t, half-Cauchy, log-normal, uniform, Gamma or InverseGamma"
        kinds = positive if is_positive else families[0].__name__
        raise TypeError(
            f"The hyperprior of {name!r} must be one {kinds} distribution with fixed parameters "
            f"(ours, SciPy's, PreliZ's or a PyMC .dist()), not {value!r:.80}."
        )
    is_shifted = parameter._replace(prior=prior).is_half and prior.arrays["mu"] != 0
    if is_shifted or (isinstance(prior, Uniform) and prior.lower < 0):
        raise ValueError(
            f"{name!r} is positive, so its hyperprior cannot be {prior!r}. A Normal or a StudentT "
            "that is centred on 0 stands for its positive half, such as a half-normal."
        )
    return prior


def as_entry(prior: Univariate) -> list[Any]:
    """A prior for a file's header: its family's name, and its parameters."""
    return [type(prior).__name__, {key: values.tolist() for key, values in prior.arrays.items()}]


def from_entry(name: str, parameters: dict[str, Any]) -> Univariate:
    """The inverse of `as_entry`."""
    families: dict[str, Any] = {each.__name__: each for some in _FAMILIES.values() for each in some}
    return families[name](**parameters)
