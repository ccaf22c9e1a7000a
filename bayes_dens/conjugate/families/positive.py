"""Durations, sizes and other positive data, with an unknown rate, scale, shape or bound."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import gamma, gammaincinv

from ..._data.arrays import BINARY, NON_NEGATIVE, POSITIVE
from ..._numerics.special import deviance, poisson_peak
from ..._types import Array, Data, Numbers, Shape
from ...distributions.derived.transformed import InverseGammaRoot, LogInverseGamma, LogLomax
from ...distributions.scalar.continuous import Gamma, InverseGamma
from ...distributions.scalar.positive import BetaPrime, FlatPareto, Pareto
from ...statistics import Maximum, Statistics, Tally, ratio
from .. import Column, ConjugateModel, Derivation, Parameter, Rows, Rule, derivations
from ..family import Parts, Quantity, Summary, Symbols, Tensor
from .rates import RateModel

_CENSORED = {"censored": Column(BINARY, default=0)}


class _Positive(RateModel):
    data = Column(POSITIVE)
    #: What the sums ``d`` and ``t`` of the rule are.
    _meanings: ClassVar[tuple[str, str]]

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.events, s.exposure

    def simulate_statistics(self, rng: Generator, n: Array, unknown: Array) -> Parts:
        return {"events": n, "exposure": rng.gamma(n, 1 / self._as_rate(unknown))}

    def symbols(self, s: Statistics) -> Symbols:
        events, exposure = self._totals(s)
        return {"d": (events, self._meanings[0]), "t": (exposure, self._meanings[1])}


class _KnownShape(_Positive):
    known: ClassVar = {"alpha": Parameter(POSITIVE)}
    alpha: Array

    def __init__(self, prior: Data, alpha: Data) -> None:
        super().__init__(prior, alpha=alpha)


def _rule(likelihood: str, derivation: Derivation) -> Rule:
    steps = ("alpha_n = alpha_0 + d", "beta_n = beta_0 + t")
    return Rule(likelihood, steps, worth="alpha_0", derivation=derivation)


def _shape_rule(likelihood: str, one: str) -> Rule:
    """The rule where each observation counts as ``alpha`` events."""
    return _rule(likelihood, derivations.rate(one))._replace(worth="alpha_0 / alpha")


def observe_weibull(
    x: Tensor, censored: Tensor, scale: Tensor, shape: Tensor | None = None
) -> None:
    """Weibull data, or without a shape exponential data, of which some is right-censored.

    ``pm.Censored`` takes the survival function from the CDF, which fails at 0 and in the tail.
    """
    import pymc as pm

    def logp(value: Tensor, censored: Tensor, scale: Tensor, *shape: Tensor) -> Tensor:
        if shape:
            dist = pm.Weibull.dist(*shape, scale, shape=value.shape)
        else:
            dist = pm.Exponential.dist(scale=scale, shape=value.shape)
        hazard = (value / scale) ** shape[0] if shape else value / scale
        return pm.math.switch(censored, -hazard, pm.logp(dist, value))

    def random(_: Array, scale: Array, shape: Numbers = 1, *, rng: Generator, size: Shape) -> Array:
        return scale * rng.weibull(shape, size)

    parameters = [censored, scale] if shape is None else [censored, scale, shape]
    pm.CustomDist("x", *parameters, logp=logp, random=random, observed=x, dims="obs")


class GammaExponential(_Positive):
    """``x ~ Exponential(rate)`` with ``rate ~ Gamma(alpha, beta)``.

    The posterior is ``Gamma(alpha + events, beta + Σ x)``. Where ``censored`` is true, the event
    had not happened by time ``x``.

    >>> GammaExponential(Gamma(1, 1)).fit([2, 3, 5], censored=[0, 0, 1]).posterior
    Gamma(alpha=3, beta=11)
    """

    unknowns = ("rate",)
    data = Column(NON_NEGATIVE)
    from_summary = Summary(NON_NEGATIVE)
    extras = _CENSORED
    rule = _rule("Exponential(rate)", derivations.rate("rate**(1 - censored) * exp(-rate * x)"))
    _meanings = ("uncensored events", "total time")

    def statistics(self, rows: Rows, x: Array, censored: Array) -> Parts:
        return {"events": rows.count - rows.sum(censored), "exposure": rows.sum(x)}

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.exposure, "events": s.events}

    def predict(self, posterior: Gamma | InverseGamma) -> BetaPrime:
        return BetaPrime.from_arrays(alpha=1, beta=posterior.alpha, scale=posterior.beta, power=1)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        return Quantity(InverseGamma.from_arrays(None, None, **posterior.arrays))

    def quantity_at(self, rate: Array) -> Array:
        return 1 / rate

    def simulate(self, rng: Generator, rate: Array, censored: Array) -> Numbers:
        return rng.exponential(1 / rate)

    @staticmethod
    def twin(x: Tensor, rate: Tensor, censored: Tensor) -> None:
        observe_weibull(x, censored, 1 / rate)


class GammaRate(_KnownShape):
    """``x ~ Gamma(alpha, rate)`` with known shape ``alpha`` and ``rate ~ Gamma``.

    >>> GammaRate(Gamma(1, 1), alpha=2).fit([2, 3]).posterior
    Gamma(alpha=5, beta=6)
    """

    unknowns = ("rate",)
    rule = _shape_rule("Gamma(alpha, rate)", "rate**alpha * exp(-rate * x)")
    _meanings = ("n times the known shape", "the sum of x")
    from_summary: ClassVar[Summary | None] = Summary(POSITIVE, has_evidence=False)

    def statistics(self, rows: Rows, x: Array) -> Parts:
        # The tally keeps the deviance for shape 1, which any other shape multiplies.
        total = rows.sum(x)
        scatter = rows.sum(deviance(1.0, x / rows.spread(ratio(total, rows.count))))
        return {"x": Tally(rows.count, total, -scatter), "logs": rows.sum(np.log(x))}

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.n * self.alpha, s.x.exposure

    def log_likelihood(self, s: Statistics, rate: Array) -> Array:
        peak = s.n * (poisson_peak(self.alpha) + np.log(self.alpha)) - s.logs
        return peak + self.alpha * s.x.log_likelihood(rate / self.alpha)

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.x.exposure, "log x": s.logs}

    def predict(self, posterior: Gamma | InverseGamma) -> BetaPrime:
        shapes = {"alpha": self.alpha, "beta": posterior.alpha}
        return BetaPrime.from_arrays(None, None, **shapes, scale=posterior.beta, power=1)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        scale = self.alpha * posterior.beta
        return Quantity(InverseGamma.from_arrays(alpha=posterior.alpha, beta=scale))

    def quantity_at(self, rate: Array) -> Array:
        return self.alpha / rate

    def simulate_statistics(self, rng: Generator, n: Array, rate: Array) -> Parts:
        return {"x": Tally(n, rng.gamma(n * self.alpha, 1 / rate), np.zeros(()))}

    def simulate(self, rng: Generator, rate: Array) -> Numbers:
        return rng.gamma(self.alpha, 1 / rate)

    @staticmethod
    def twin(x: Tensor, rate: Tensor, alpha: Tensor) -> None:
        import pymc as pm

        pm.Gamma("x", alpha, rate, observed=x, dims="obs")


class InverseGammaScale(GammaRate):
    """``x ~ InverseGamma(alpha, scale)`` with known ``alpha`` and ``scale ~ Gamma``.

    This is `GammaRate` for ``1 / x``.
    """

    unknowns = ("scale",)
    rule = _shape_rule("InverseGamma(alpha, scale)", "scale**alpha * exp(-scale / x)")
    _meanings = ("n times the known shape", "the sum of 1 / x")
    from_summary = None

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return super().statistics(rows, 1 / x)

    def log_likelihood(self, s: Statistics, scale: Array) -> Array:
        return super().log_likelihood(s, scale) + 2 * s.logs

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"1 / x": s.x.exposure, "log x": -s.logs}

    def predict(self, posterior: Gamma | InverseGamma) -> BetaPrime:
        shapes = {"alpha": posterior.alpha, "beta": self.alpha}
        return BetaPrime.from_arrays(None, None, **shapes, scale=1 / posterior.beta, power=1)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        scaled = Gamma.from_arrays(
            alpha=posterior.alpha, beta=posterior.beta / self.quantity_at(1.0)
        )
        return Quantity(scaled, "mean" if np.all(self.alpha > 1) else "median")

    def quantity_at(self, scale: Numbers) -> Array:
        return scale / (self.alpha - 1 if np.all(self.alpha > 1) else gammaincinv(self.alpha, 0.5))

    def simulate(self, rng: Generator, scale: Array) -> Numbers:
        return 1 / super().simulate(rng, scale)

    @staticmethod
    def twin(x: Tensor, scale: Tensor, alpha: Tensor) -> None:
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
    rule = _rule("Pareto(alpha, m)", derivations.rate("alpha * exp(-alpha * log(x / m))"))
    _meanings = ("observations", "the sum of log(x / m)")
    m: Array

    def __init__(self, prior: Data, m: Data) -> None:
        super().__init__(prior, m=m)

    def statistics(self, rows: Rows, x: Array) -> Parts:
        m = rows.spread(self.m)
        excess = (x - m) / m
        if excess.min(initial=0) < 0:
            raise ValueError(f"data has {x[excess < 0][0]:g}, which is below the known minimum m.")
        return {"exposure": rows.sum(np.log1p(excess))}

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.n, s.exposure

    def _log_constant(self, s: Statistics) -> Array:
        return -s.exposure - s.n * np.log(self.m)

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"log x": s.exposure + s.n * np.log(self.m)}

    def predict(self, posterior: Gamma | InverseGamma) -> LogLomax:
        return LogLomax.from_arrays(m=self.m, **posterior.arrays)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        """The median, ``m 2^(1 / alpha)``: the mean is infinite wherever ``alpha`` is below 1."""
        scale = posterior.beta * np.log(2)
        median = LogInverseGamma.from_arrays(alpha=posterior.alpha, beta=scale, m=self.m)
        return Quantity(median, "median")

    def quantity_at(self, alpha: Array) -> Array:
        return self.m * 2 ** (1 / alpha)

    def simulate(self, rng: Generator, alpha: Array) -> Numbers:
        return self.m * np.exp(rng.exponential(1 / alpha))

    @staticmethod
    def twin(x: Tensor, alpha: Tensor, m: Tensor) -> None:
        import pymc as pm

        pm.Pareto("x", alpha, m, observed=x, dims="obs")


class WeibullScale(_KnownShape):
    """``P(X > x) = exp(-x^alpha / theta)`` with known ``alpha`` and ``theta ~ InverseGamma``.

    ``theta`` is the usual scale to the power ``alpha``. The posterior adds the uncensored events to
    the prior's shape and ``Σ x^alpha`` to its scale.

    >>> WeibullScale(InverseGamma(2, 1), alpha=2).fit([1, 3], censored=[False, True]).posterior
    InverseGamma(alpha=3, beta=11)
    """

    family = InverseGamma
    unknowns = ("theta",)
    extras = _CENSORED
    rule = _rule("Weibull(alpha, theta**(1 / alpha))", derivations.WEIBULL)
    _meanings = ("uncensored events", "the sum of x to the power alpha")

    def statistics(self, rows: Rows, x: Array, censored: Array) -> Parts:
        logs = np.log(x)
        return {
            "events": rows.count - rows.sum(censored),
            "exposure": rows.sum(x ** rows.spread(self.alpha)),
            "logs": rows.sum_of_products(logs, 1 - censored),
        }

    def _log_constant(self, s: Statistics) -> Array:
        return s.events * np.log(self.alpha) + (self.alpha - 1) * s.logs

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        logs = "log x" if np.all(s.events == s.n) else "log x over the events"
        return {logs: s.logs, "events": s.events}

    def predict(self, posterior: Gamma | InverseGamma) -> BetaPrime:
        scale = posterior.beta ** (1 / self.alpha)
        return BetaPrime.from_arrays(alpha=1, beta=posterior.alpha, scale=scale, power=self.alpha)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        scale = self.quantity_at(posterior.beta)
        return Quantity(
            InverseGammaRoot.from_arrays(alpha=posterior.alpha, scale=scale, power=self.alpha)
        )

    def quantity_at(self, theta: Array) -> Array:
        return theta ** (1 / self.alpha) * gamma(1 + 1 / self.alpha)

    def simulate(self, rng: Generator, theta: Array, censored: Array) -> Numbers:
        return rng.exponential(theta) ** (1 / self.alpha)

    @staticmethod
    def twin(x: Tensor, theta: Tensor, alpha: Tensor, censored: Tensor) -> None:
        observe_weibull(x, censored, theta ** (1 / alpha), alpha)


class UniformBound(ConjugateModel[Pareto]):
    """``x ~ Uniform(0, upper)`` with ``upper ~ Pareto(alpha, m)``.

    The posterior is ``Pareto(alpha + n, max(m, max x))``.

    >>> UniformBound(Pareto(1, 10)).fit([19, 40, 42, 60]).posterior
    Pareto(alpha=5, m=60)
    """

    family = Pareto
    unknowns = ("upper",)
    data = Column(NON_NEGATIVE)
    reference: ClassVar = {"alpha": 0.0, "m": 0.0}
    rule = Rule(
        "Uniform(0, upper)",
        ("alpha_n = alpha_0 + n", "m_n = max(m_0, x_max)"),
        "alpha_0",
        derivation=derivations.BOUND,
    )

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return {"largest": Maximum(rows.max(x))}

    def update(self, s: Statistics) -> Pareto:
        m = np.maximum(self.prior.m, s.largest.value)
        return Pareto.from_arrays(alpha=self.prior.alpha + s.n, m=m)

    def log_likelihood(self, s: Statistics, upper: Array) -> Array:
        return np.where(upper >= s.largest.value, -s.n * np.log(upper), -np.inf)

    def maximum_likelihood(self, s: Statistics) -> Array:
        return s.largest.value

    def symbols(self, s: Statistics) -> Symbols:
        return {"x_max": (s.largest.value, "the largest observation")}

    def predict(self, posterior: Pareto) -> FlatPareto:
        return FlatPareto.from_arrays(**posterior.arrays)

    def quantity(self, posterior: Pareto) -> Quantity:
        return Quantity(Pareto.from_arrays(alpha=posterior.alpha, m=posterior.m / 2))

    def quantity_at(self, upper: Array) -> Array:
        return upper / 2

    def simulate_statistics(self, rng: Generator, n: Array, upper: Array) -> Parts:
        return {"largest": Maximum(upper * rng.random(upper.shape) ** (1 / n))}

    def simulate(self, rng: Generator, upper: Array) -> Numbers:
        return rng.uniform(0, upper)

    @staticmethod
    def twin(x: Tensor, upper: Tensor) -> None:
        import pymc as pm

        pm.Uniform("x", 0.0, upper, observed=x, dims="obs")

    @staticmethod
    def twin_options(rows: Rows, x: Array) -> dict[str, Array]:
        """Tell the sampler where the likelihood is zero, or it diverges at that wall."""
        return {"floor": rows.max(x)}
