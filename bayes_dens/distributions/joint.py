"""Joint distributions of two named variables, and those of a normal mean with its spread."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._data.arrays import POSITIVE, REAL
from .._data.containers import is_a
from .._numerics.special import HUGE, LOG_2PI, quiet
from ..display import listing
from .base import Distribution, Parameter
from .continuous import Gamma, InverseGamma, StudentT


class Joint(Distribution):
    """A distribution of several variables. Moments and draws are dicts by variable."""

    #: Each variable, and whether it is a scalar, vector or matrix (0, 1, 2).
    variables: ClassVar[dict[str, int]]

    def __getitem__(self, variable: str) -> Any:
        """The marginal distribution of one variable."""
        if not isinstance(variable, str) or variable not in self.variables:
            raise ValueError(
                f"{type(self).__name__} has the variables {listing(self.variables)}, "
                f"not {variable!r}."
            )
        return quiet(self.plain._marginal)(variable).relabel(self.labels)

    def logpdf(self, *values: Any, **named: Any) -> Any:
        """The joint log density. Give the variables in order, by name, or as one dict."""
        return self._apply("_logpdf", **self._point(values, named))

    def pdf(self, *values: Any, **named: Any) -> Any:
        """The joint density; see `logpdf`."""
        return self._apply("_pdf", **self._point(values, named))

    def _point(self, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, tuple[Any, int]]:
        first = values[0] if len(values) == 1 else None
        if first is not None and (isinstance(first, Mapping) or is_a(first, "xarray", "Dataset")):
            values, named = (), {**first, **named}
        point = dict(zip(self.variables, values, strict=False)) | named
        if set(point) != set(self.variables) or len(values) + len(named) != len(point):
            raise TypeError(
                f"{type(self).__name__} takes one value each of {listing(self.variables)}."
            )
        return {name: (point[name], ndim) for name, ndim in self.variables.items()}

    @quiet
    def _moment(self, formula: str) -> Any:
        if formula == "_mode":
            return self._wrap_draws(self.raw.mode(), None)
        return {name: self[name]._moment(formula) for name in self.variables}

    def width(self) -> float | None:
        return self.plain[next(iter(self.variables))].width()

    def _wrap_draws(self, draws: Any, leading: Any) -> Any:
        return {name: self._wrap(draws[name], n, leading) for name, n in self.variables.items()}

    def _marginal(self, variable: str) -> Distribution:
        raise NotImplementedError

    def _anchor(self) -> Any:
        return {name: self._marginal(name).raw.anchor() for name in self.variables}


def marginals(distribution: Distribution, names: Sequence[str]) -> dict[str, Distribution]:
    """The distribution of each variable, under the given names."""
    joint = distribution if isinstance(distribution, Joint) else None
    parts = [joint[variable] for variable in joint.variables] if joint else [distribution]
    return dict(zip(names, parts, strict=True))


class _NormalWithSpread(Joint):
    """``mu | spread ~ Normal(mu, variance / kappa)``, where the variance is ``spread ** power``."""

    parameters: ClassVar = {
        "mu": Parameter(REAL),
        "kappa": Parameter(POSITIVE),
        "alpha": Parameter(POSITIVE),
        "beta": Parameter(POSITIVE),
    }
    spread_family: ClassVar[type[Gamma] | type[InverseGamma]]
    power: ClassVar[int]
    mu: Any
    kappa: Any
    alpha: Any
    beta: Any

    def __init__(self, mu: Any, kappa: Any, alpha: Any, beta: Any) -> None:
        self._set(mu=mu, kappa=kappa, alpha=alpha, beta=beta)

    def _spread(self) -> Any:
        return self.spread_family.from_arrays(alpha=self.alpha, beta=self.beta)

    def _marginal(self, variable: str) -> Distribution:
        if variable != "mu":
            return self._spread().broadcast(self.batch_shape)
        scale = np.sqrt(self.beta / self.alpha) / np.sqrt(self.kappa)
        return StudentT.from_arrays(nu=2 * self.alpha, mu=self.mu, sigma=scale)

    def _sd(self, spread: Any) -> Any:
        return spread ** (self.power / 2) / np.sqrt(self.kappa)

    def _logpdf(self, mu: Any, spread: Any) -> Any:  # type: ignore[override]
        sd = self._sd(spread)
        given = -0.5 * (((mu - self.mu) / sd) ** 2 + LOG_2PI) - np.log(sd)
        outside = (spread <= 0) | (spread == np.inf)
        return np.where(outside, -np.inf, given + self._spread().raw.logpdf(spread))

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        spread = self._spread().raw.sample(rng, shape)
        mu = np.clip(self.mu + self._sd(spread) * rng.standard_normal(shape), -HUGE, HUGE)
        return dict(zip(self.variables, (mu, spread), strict=True))

    def _mode(self) -> Any:
        spread = self.spread_family.from_arrays(alpha=self.alpha + 0.5, beta=self.beta).raw.mode()
        return dict(zip(self.variables, (self.mu, spread), strict=True))

    def _entropy(self) -> Any:
        log_variance = np.log(self.beta / self.kappa) - special.digamma(self.alpha)
        return self._spread().raw.entropy() + (1 + LOG_2PI + log_variance) / 2


class NormalGamma(_NormalWithSpread):
    """``tau ~ Gamma(alpha, beta)`` and ``mu | tau ~ Normal(mu, variance 1 / (kappa tau))``.

    >>> NormalGamma(0, 2, 3, 4)["tau"]
    Gamma(alpha=3, beta=4)
    """

    variables: ClassVar = {"mu": 0, "tau": 0}
    spread_family, power = Gamma, -1


class NormalInverseGamma(_NormalWithSpread):
    """``sigma2 ~ InverseGamma(alpha, beta)``, ``mu | sigma2 ~ Normal(mu, √(sigma2 / kappa))``.

    >>> NormalInverseGamma(0, 1, 2, 8)["mu"]
    StudentT(nu=4, mu=0, sigma=2)
    """

    variables: ClassVar = {"mu": 0, "sigma2": 0}
    spread_family, power = InverseGamma, 1
