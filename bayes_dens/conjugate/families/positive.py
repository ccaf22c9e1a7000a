"""Durations, sizes and other positive data, with an unknown rate, scale or shape."""

from typing import Any, ClassVar

import numpy as np

from ..._data.arrays import BINARY, NON_NEGATIVE, POSITIVE
from ..._data.groups import Rows
from ..._data.observations import Column
from ..._numerics.special import deviance, poisson_peak
from ...distributions.base import Parameter
from ...distributions.continuous import Gamma, InverseGamma
from ...distributions.positive import BetaPrime, LogLomax
from ..rule import Rule
from ..statistics import Statistics, Tally, ratio
from .rates import RateModel

_CENSORED = {"censored": Column(BINARY, default=0)}


class _Positive(RateModel):
    data = Column(POSITIVE)
    #: What the sums ``d`` and ``t`` of the rule are.
    meanings: ClassVar[tuple[str, str]]

    def totals(self, s: Statistics) -> tuple[Any, Any]:
        return s.events, s.exposure

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        events, exposure = self.totals(s)
        return {"d": (events, self.meanings[0]), "t": (exposure, self.meanings[1])}


class _KnownShape(_Positive):
    known: ClassVar = {"alpha": Parameter(POSITIVE)}
    alpha: Any

    def __init__(self, prior: Any, alpha: Any) -> None:
        super().__init__(prior, alpha=alpha)


def _rule(likelihood: str, worth: str = "alpha_0") -> Rule:
    return Rule(likelihood, ("alpha_n = alpha_0 + d", "beta_n = beta_0 + t"), worth)


def _observe_weibull(x: Any, censored: Any, scale: Any, shape: Any = None) -> None:
    """Weibull data, or without a shape exponential data, of which some is right-censored.

    ``pm.Censored`` takes the survival function from the CDF, which fails at 0 and in the tail.
    """
    import pymc as pm

    def logp(value: Any, censored: Any, scale: Any, *shape: Any) -> Any:
        if shape:
            dist = pm.Weibull.dist(*shape, scale, shape=value.shape)
        else:
            dist = pm.Exponential.dist(scale=scale, shape=value.shape)
        hazard = (value / scale) ** shape[0] if shape else value / scale
        return pm.math.switch(censored, -hazard, pm.logp(dist, value))

    def random(censored: Any, scale: Any, shape: Any = 1.0, *, rng: Any, size: Any) -> Any:
        return scale * rng.weibull(shape, size)

    parameters = [censored, scale] + [shape] * (shape is not None)
    pm.CustomDist("x", *parameters, logp=logp, random=random, observed=x, dims="obs")


class GammaExponential(_Positive):
    """``x ~ Exponential(rate)`` with ``rate ~ Gamma(alpha, beta)``.

    The posterior is ``Gamma(alpha + events, beta + Σ x)``. Where ``censored`` is true, the event
    had not happened by time ``x``.

    >>> GammaExponential(Gamma(1, 1)).fit([2, 3, 5], censored=[0, 0, 1]).posterior
    Gamma(alpha=3, beta=11)
    """

    unknowns = ("rate",)
    data, extras = Column(NON_NEGATIVE), _CENSORED
    rule, meanings = _rule("Exponential(rate)"), ("uncensored events", "total time")

    def statistics(self, rows: Rows, x: Any, censored: Any) -> dict[str, Any]:
        return {"events": rows.count - rows.sum(censored), "exposure": rows.sum(x)}

    def predict(self, posterior: Gamma) -> BetaPrime:
        return BetaPrime.from_arrays(alpha=1, beta=posterior.alpha, scale=posterior.beta, power=1)

    def simulate(self, rng: np.random.Generator, rate: Any, censored: Any) -> Any:
        return rng.exponential(1 / rate)

    @staticmethod
    def twin(x: Any, rate: Any, censored: Any) -> None:
        _observe_weibull(x, censored, 1 / rate)


class GammaRate(_KnownShape):
    """``x ~ Gamma(alpha, rate)`` with known shape ``alpha`` and ``rate ~ Gamma``.

    >>> GammaRate(Gamma(1, 1), alpha=2).fit([2, 3]).posterior
    Gamma(alpha=5, beta=6)
    """

    unknowns = ("rate",)
    rule = _rule("Gamma(alpha, rate)", worth="alpha_0 / alpha")
    meanings = ("n times the known shape", "the sum of x")

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        # The tally keeps the deviance for shape 1, which any other shape multiplies.
        total = rows.sum(x)
        scatter = rows.sum(deviance(1.0, x / rows.spread(ratio(total, rows.count))))
        return {"x": Tally(rows.count, total, -scatter), "logs": rows.sum(np.log(x))}

    def totals(self, s: Statistics) -> tuple[Any, Any]:
        return s.n * self.alpha, s.x.exposure

    def log_likelihood(self, s: Statistics, rate: Any) -> Any:
        peak = s.n * (poisson_peak(self.alpha) + np.log(self.alpha)) - s.logs
        return peak + self.alpha * s.x.log_likelihood(rate / self.alpha)

    def predict(self, posterior: Gamma) -> BetaPrime:
        shapes = {"alpha": self.alpha, "beta": posterior.alpha}
        return BetaPrime.from_arrays(**shapes, scale=posterior.beta, power=1)

    def simulate(self, rng: np.random.Generator, rate: Any) -> Any:
        return rng.gamma(self.alpha, 1 / rate)

    @staticmethod
    def twin(x: Any, rate: Any, alpha: Any) -> None:
        import pymc as pm

        pm.Gamma("x", alpha, rate, observed=x, dims="obs")


class InverseGammaScale(GammaRate):
    """``x ~ InverseGamma(alpha, scale)`` with known ``alpha`` and ``scale ~ Gamma``.

    This is `GammaRate` for ``1 / x``.
    """

    unknowns = ("scale",)
    rule = _rule("InverseGamma(alpha, scale)", worth="alpha_0 / alpha")
    meanings = ("n times the known shape", "the sum of 1 / x")

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        return super().statistics(rows, 1 / x)

    def log_likelihood(self, s: Statistics, scale: Any) -> Any:
        return super().log_likelihood(s, scale) + 2 * s.logs

    def predict(self, posterior: Gamma) -> BetaPrime:
        shapes = {"alpha": posterior.alpha, "beta": self.alpha}
        return BetaPrime.from_arrays(**shapes, scale=1 / posterior.beta, power=1)

    def simulate(self, rng: np.random.Generator, scale: Any) -> Any:
        return 1 / super().simulate(rng, scale)

    @staticmethod
    def twin(x: Any, scale: Any, alpha: Any) -> None:
        import pymc as pm

        pm.InverseGamma("x", alpha, scale, observed=x, dims="obs")


class ParetoShape(_Positive):
    """``x ~ Pareto(alpha, m)`` with known minimum ``m`` and a Gamma prior on ``alpha``.

    The posterior adds ``n`` to the prior's shape and ``Σ log(x / m)`` to its rate.

    >>> ParetoShape(Gamma(1, 1), m=2).fit([2, 2 * np.e]).posterior
    Gamma(alpha=3, beta=2)
    """

    unknowns = ("alpha",)
    known: ClassVar = {"m": Parameter(POSITIVE)}
    rule, meanings = _rule("Pareto(alpha, m)"), ("observations", "the sum of log(x / m)")
    m: Any

    def __init__(self, prior: Any, m: Any) -> None:
        super().__init__(prior, m=m)

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        m = rows.spread(self.m)
        excess = (x - m) / m
        if excess.min(initial=0) < 0:
            raise ValueError(f"data has {x[excess < 0][0]:g}, which is below the known minimum m.")
        return {"exposure": rows.sum(np.log1p(excess))}

    def totals(self, s: Statistics) -> tuple[Any, Any]:
        return s.n, s.exposure

    def log_constant(self, s: Statistics) -> Any:
        return -s.exposure - s.n * np.log(self.m)

    def predict(self, posterior: Gamma) -> LogLomax:
        return LogLomax.from_arrays(m=self.m, **posterior.arrays)

    def simulate(self, rng: np.random.Generator, alpha: Any) -> Any:
        return self.m * np.exp(rng.exponential(1 / alpha))

    @staticmethod
    def twin(x: Any, alpha: Any, m: Any) -> None:
        import pymc as pm

        pm.Pareto("x", alpha, m, observed=x, dims="obs")


class WeibullScale(_KnownShape):
    """``P(X > x) = exp(-x^alpha / theta)`` with known ``alpha`` and ``theta ~ InverseGamma``.

    ``theta`` is the usual scale to the power ``alpha``. The posterior adds the uncensored events to
    the prior's shape and ``Σ x^alpha`` to its scale.

    >>> WeibullScale(InverseGamma(2, 1), alpha=2).fit([1, 3], censored=[False, True]).posterior
    InverseGamma(alpha=3, beta=11)
    """

    family, unknowns, extras = InverseGamma, ("theta",), _CENSORED
    rule = _rule("Weibull(alpha, theta**(1 / alpha))")
    meanings = ("uncensored events", "the sum of x to the power alpha")

    def statistics(self, rows: Rows, x: Any, censored: Any) -> dict[str, Any]:
        logs = np.log(x)
        return {
            "events": rows.count - rows.sum(censored),
            "exposure": rows.sum(x ** rows.spread(self.alpha)),
            "logs": rows.sum_of_products(logs, 1 - censored),
        }

    def log_constant(self, s: Statistics) -> Any:
        return s.events * np.log(self.alpha) + (self.alpha - 1) * s.logs

    def predict(self, posterior: InverseGamma) -> BetaPrime:
        scale = posterior.beta ** (1 / self.alpha)
        return BetaPrime.from_arrays(alpha=1, beta=posterior.alpha, scale=scale, power=self.alpha)

    def simulate(self, rng: np.random.Generator, theta: Any, censored: Any) -> Any:
        return rng.exponential(theta) ** (1 / self.alpha)

    @staticmethod
    def twin(x: Any, theta: Any, alpha: Any, censored: Any) -> None:
        _observe_weibull(x, censored, theta ** (1 / alpha), alpha)
