"""Joint distributions of named variables, and those of a normal mean with its spread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from ..._data.arrays import POSITIVE, REAL
from ..._data.containers import is_a
from ..._numerics.special import HUGE, LOG_2PI
from ..._types import Array, Data, Shape, Values
from ...display import listing
from ..base import Distribution, Parameter
from ..derived.transformed import LogOfGamma, SqrtInverseGamma, standard_deviation
from ..scalar.continuous import Gamma, InverseGamma, StudentT
from ..scalar.univariate import Univariate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Joint(Distribution):
    """A distribution of several variables. Moments and draws are dicts by variable."""

    #: Each variable, and whether it is a scalar, vector or matrix (0, 1, 2).
    variables: ClassVar[dict[str, int]]

    def __getitem__(self, variable: str) -> Any:
        """The marginal distribution of one variable, or of a normal's ``"sigma"``."""
        if not isinstance(variable, str) or variable not in self.variables:
            wants_sd = isinstance(variable, str) and variable == "sigma"
            if wants_sd and (sd := standard_deviation({key: self[key] for key in self.variables})):
                return sd
            raise ValueError(
                f"{type(self).__name__} has the variables {listing(self.variables)}, "
                f"not {variable!r}."
            )
        return self.plain.raw.marginal(variable).relabel(self.labels)

    def logpdf(self, *values: Data, **named: Data) -> Values:
        """The joint log density.

        Parameters
        ----------
        *values, **named
            The variables in order, by name, or as one dict.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._apply("logpdf", **self._point(values, named))

    def pdf(self, *values: Data, **named: Data) -> Values:
        """The joint density.

        Parameters
        ----------
        *values, **named
            The variables in order, by name, or as one dict.

        Returns
        -------
        float, ndarray or DataArray
        """
        return self._apply("pdf", **self._point(values, named))

    def plot(self, ax: Axes | None = None, **style: object) -> Axes:
        """Draw the contours of two scalars; otherwise, the marginals of the first variable.

        Parameters
        ----------
        ax
            Where to draw; by default, a new figure.
        **style
            Passed to Matplotlib's ``plot`` for marginals.

        Returns
        -------
        Axes
        """
        from ..plots.curves import overlay, plot_joint

        names = list(self.variables)
        if self.batch_shape or len(names) > 2 or any(self.variables.values()):
            return overlay(names[0], self[names[0]], ax, **style)
        return plot_joint(self, names, ax)

    def _point(
        self, values: tuple[Data, ...], named: dict[str, Data]
    ) -> dict[str, tuple[Data, int]]:
        first = values[0] if len(values) == 1 else None
        if first is not None and (isinstance(first, Mapping) or is_a(first, "xarray", "Dataset")):
            values = ()
            named = {**first, **named}
        point = dict(zip(self.variables, values, strict=False)) | named
        if set(point) != set(self.variables) or len(values) + len(named) != len(point):
            raise TypeError(
                f"{type(self).__name__} takes one value each of {listing(self.variables)}."
            )
        return {name: (point[name], ndim) for name, ndim in self.variables.items()}

    def _moment(self, name: str) -> Values:
        if name == "mode":
            return self._wrap_draws(self.raw.mode(), None)
        return {variable: getattr(self[variable], name)() for variable in self.variables}

    def by_variable(self) -> list[Distribution]:
        return [self[variable] for variable in self.variables]

    def width(self) -> float | None:
        return self.plain[next(iter(self.variables))].width()

    def _wrap_draws(self, draws: dict[str, Array], leading: Sequence[str] | None) -> Values:
        return {name: self._wrap(draws[name], n, leading) for name, n in self.variables.items()}

    def _marginal(self, variable: str) -> Distribution:
        raise NotImplementedError

    def _anchor(self) -> dict[str, Array]:
        return {name: self._marginal(name).raw.anchor() for name in self.variables}


def marginals(distribution: Distribution, names: Sequence[str]) -> dict[str, Distribution]:
    """The distribution of each variable, under the given names."""
    return dict(zip(names, distribution.by_variable(), strict=True))


class NormalWithSpread(Joint):
    """A location that is normal given a variance, which is ``InverseGamma(alpha, beta)``.

    The second variable, the spread, is that variance in one of four forms: itself, a precision, a
    standard deviation or a logarithm. The location is a number or a vector.
    """

    #: The marginal of the spread, and the power of the spread that is the variance.
    spread_family: ClassVar[type[Univariate]] = InverseGamma
    power: ClassVar[int] = 1
    mu: Array
    alpha: Array
    beta: Array

    def _student(self) -> Distribution:
        """The marginal of the location."""
        raise NotImplementedError

    def _log_det(self) -> Array:
        """The log determinant of the location's covariance, at a variance of 1."""
        raise NotImplementedError

    def _squared_distance(self, location: Array, sd: Array) -> Array:
        """The squared Mahalanobis distance of the location from ``mu``, given ``sd``."""
        raise NotImplementedError

    def _offsets(self, rng: np.random.Generator, sd: Array) -> Array:
        """Draws of the location less ``mu``, one for each ``sd``."""
        raise NotImplementedError

    def _sd(self, spread: Array) -> Array:
        if self.spread_family is LogOfGamma:
            return np.exp(-self.arrays["power"] * spread / 2)
        return spread ** (self.power / 2)

    def _spread(self) -> Univariate:
        return self.spread_family.from_arrays(None, None, **self.arrays)

    def _marginal(self, variable: str) -> Distribution:
        if variable == next(iter(self.variables)):
            return self._student()
        return self._spread().broadcast(self.batch_shape)

    def _logpdf(self, location: Array, spread: Array) -> Array:  # type: ignore[override]
        sd = self._sd(spread)
        # Every log evidence comes here, and `raw` has already silenced the warnings once.
        marginal = self._spread()._logpdf(spread)  # noqa: SLF001
        outside = (marginal == -np.inf) | (sd == 0) | (sd == np.inf)
        volume = self._log_det() + self.size * (LOG_2PI + 2 * np.log(sd))
        given = -(self._squared_distance(location, sd) + volume) / 2
        return np.where(outside, -np.inf, marginal + given)

    def _anchor(self) -> dict[str, Array]:
        spread = self._spread()._anchor()  # noqa: SLF001
        return dict(zip(self.variables, (self.mu, spread), strict=True))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> dict[str, Array]:
        spread = self._spread().raw.sample(rng, shape)
        location = np.clip(self.mu + self._offsets(rng, self._sd(spread)), -HUGE, HUGE)
        return dict(zip(self.variables, (location, spread), strict=True))

    def _mode(self) -> dict[str, Array]:
        given_mu = self.arrays | {"alpha": self.alpha + self.size / 2}
        spread = self.spread_family.from_arrays(None, None, **given_mu).raw.mode()
        return dict(zip(self.variables, (self.mu, spread), strict=True))

    def _entropy(self) -> Array:
        log_variance = np.log(self.beta) - special.digamma(self.alpha)
        given = self.size * (1 + LOG_2PI + log_variance) + self._log_det()
        return self._spread().raw.entropy() + given / 2


class _MeanWithSpread(NormalWithSpread):
    """The location is a number, with the variance divided by ``kappa``."""

    parameters: ClassVar = {"mu": Parameter(REAL), "kappa": Parameter(POSITIVE)} | Gamma.parameters
    kappa: Array

    def __init__(self, mu: Data, kappa: Data, alpha: Data, beta: Data) -> None:
        self._set(mu=mu, kappa=kappa, alpha=alpha, beta=beta)

    def _student(self) -> StudentT:
        scale = np.sqrt(self.beta / self.alpha) / np.sqrt(self.kappa)
        return StudentT.from_arrays(nu=2 * self.alpha, mu=self.mu, sigma=scale)

    def _log_det(self) -> Array:
        return -np.log(self.kappa)

    def _squared_distance(self, location: Array, sd: Array) -> Array:
        return ((location - self.mu) / sd * np.sqrt(self.kappa)) ** 2

    def _offsets(self, rng: np.random.Generator, sd: Array) -> Array:
        return sd / np.sqrt(self.kappa) * rng.standard_normal(sd.shape)


class NormalGamma(_MeanWithSpread):
    """``tau ~ Gamma(alpha, beta)`` and ``mu | tau ~ Normal(mu, variance 1 / (kappa tau))``.

    >>> NormalGamma(0, 2, 3, 4)["tau"]
    Gamma(alpha=3, beta=4)
    """

    variables: ClassVar = {"mu": 0, "tau": 0}
    spread_family = Gamma
    power = -1


class NormalInverseGamma(_MeanWithSpread):
    """``sigma2 ~ InverseGamma(alpha, beta)``, ``mu | sigma2 ~ Normal(mu, √(sigma2 / kappa))``.

    >>> NormalInverseGamma(0, 1, 2, 8)["mu"]
    StudentT(nu=4, mu=0, sigma=2)
    """

    variables: ClassVar = {"mu": 0, "sigma2": 0}


class NormalSqrtInverseGamma(NormalInverseGamma):
    """`NormalInverseGamma` in terms of ``mu`` and the standard deviation ``sigma``."""

    variables: ClassVar = {"mu": 0, "sigma": 0}
    spread_family = SqrtInverseGamma
    power = 2


class NormalLogOfGamma(_MeanWithSpread):
    """`NormalInverseGamma` in terms of ``mu`` and a ``log_spread`` that is `LogOfGamma`."""

    parameters: ClassVar = NormalInverseGamma.parameters | LogOfGamma.parameters
    variables: ClassVar = {"mu": 0, "log_spread": 0}
    spread_family = LogOfGamma

    def __init__(self, mu: Data, kappa: Data, alpha: Data, beta: Data, power: Data) -> None:
        self._set(mu=mu, kappa=kappa, alpha=alpha, beta=beta, power=power)
