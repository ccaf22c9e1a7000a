"""Normal data with an unknown mean, an unknown variance or precision, or both.

See Gelman et al., Bayesian Data Analysis (3rd ed., 2013), sections 2.5, 2.6, 3.2 and 3.3.
"""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from ..._numerics.special import LOG_2PI
from ..._types import Array, Data, Numbers
from ...distributions.base import Distribution, Parameter
from ...distributions.derived.transformed import LogStudentT
from ...distributions.multivariate.joint import NormalGamma, NormalInverseGamma
from ...distributions.scalar.continuous import Gamma, InverseGamma, Normal, StudentT
from ...statistics import Moments, Statistics, ratio
from ...statistics.scatter import Scatter
from .. import MEASUREMENT, POSITIVE, Column, ConjugateModel, Derivation, Rows, Rule, derivations
from ..family import Parts, Quantity, Summary, Symbols, Tensor
from .rates import RateModel


class _NormalData[D: Distribution](ConjugateModel[D]):
    data = Column(MEASUREMENT)
    from_summary: ClassVar[Summary | None] = Summary(MEASUREMENT, "needed")

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return {"x": Moments.of(rows, x)}

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.n * s.x.mean, "x²": s.x.squares_about(0.0)}

    def symbols(self, s: Statistics) -> Symbols:
        return {
            "xbar": (s.x.mean, "the mean"),
            "S": (s.x.squares, "squared deviations from it, summed"),
        }


def _log_likelihood(x: Moments, mu: Array, variance: Array) -> Array:
    return -0.5 * (x.n * (LOG_2PI + np.log(variance)) + x.squares_about(mu) / variance)


def _simulated(rng: Generator, n: Numbers, mu: Array, variance: Array) -> Parts:
    """The mean and the squares of ``n`` normal rows, which are independent."""
    count, mu, variance = np.broadcast_arrays(n, mu, variance)
    offset = rng.normal(0, np.sqrt(variance / np.maximum(count, 1)))
    squares = rng.gamma(np.maximum(count - 1, 0) / 2, 2 * variance)
    return {"x": Moments(count, mu, offset, squares)}


class NormalMean(_NormalData[Normal]):
    """``x ~ Normal(mu, sigma)`` with known ``sigma`` and ``mu ~ Normal``.

    Precisions add, and the posterior mean is the precision-weighted mean of prior and data.

    >>> NormalMean(Normal(10, 2), sigma=0.2).fit([10.5] * 5).posterior
    Normal(mu=10.499, sigma=0.0893534)
    """

    family = Normal
    unknowns = ("mu",)
    known: ClassVar = {"sigma": Parameter(POSITIVE)}
    from_summary = Summary(MEASUREMENT, "for evidence")
    reference: ClassVar = {"mu": 0.0, "sigma": np.inf}
    rule = Rule(
        "Normal(mu, sigma)",
        (
            "sigma_n = 1 / sqrt(1 / sigma_0**2 + n / sigma**2)",
            "mu_n = sigma_n**2 * (mu_0 / sigma_0**2 + n * xbar / sigma**2)",
        ),
        worth="sigma**2 / sigma_0**2",
        derivation=derivations.MEAN,
    )
    sigma: Array

    def __init__(self, prior: Data, sigma: Data) -> None:
        super().__init__(prior, sigma=sigma)

    def update(self, s: Statistics) -> Normal:
        worth = (self.sigma / self.prior.sigma) ** 2
        sigma = np.where(s.n > 0, self.sigma / np.sqrt(worth + s.n), self.prior.sigma)
        return Normal.from_arrays(mu=weighted_mean(self.prior.mu, worth, s.x, s.n), sigma=sigma)

    def log_likelihood(self, s: Statistics, mu: Array) -> Array:
        return _log_likelihood(s.x, mu, self.sigma**2)

    def maximum_likelihood(self, s: Statistics) -> Array:
        return s.x.mean

    def predict(self, posterior: Normal) -> Normal:
        return Normal.from_arrays(mu=posterior.mu, sigma=np.hypot(posterior.sigma, self.sigma))

    def simulate_statistics(self, rng: Generator, n: Array, mu: Array) -> Parts:
        return _simulated(rng, n, mu, self.sigma**2)

    def simulate(self, rng: Generator, mu: Array) -> Numbers:
        return rng.normal(mu, self.sigma)

    @staticmethod
    def twin(x: Tensor, mu: Tensor, sigma: Tensor) -> None:
        import pymc as pm

        pm.Normal("x", mu, sigma, observed=x, dims="obs")


def weighted_mean(mu: Array, worth: Array, x: Moments | Scatter, n: Array) -> Array:
    """The mean of ``worth`` observations at ``mu`` and the data, stepping from the heavier."""
    gap = x.gap(mu)
    total = worth + n
    from_data = x.origin + (x.offset - gap * ratio(worth, total))
    return np.where(n > worth, from_data, mu + gap * ratio(n, total))


class _KnownMean(_NormalData[Gamma | InverseGamma], RateModel):
    known: ClassVar = {"mu": Parameter(MEASUREMENT)}
    mu: Array

    def __init__(self, prior: Data, mu: Data) -> None:
        super().__init__(prior, mu=mu)

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.n / 2, s.x.squares_about(self.mu) / 2

    def _log_constant(self, s: Statistics) -> Array:
        return -s.n / 2 * LOG_2PI

    def symbols(self, s: Statistics) -> Symbols:
        return {"S": (s.x.squares_about(self.mu), "squared deviations from the known mean, summed")}

    def predict(self, posterior: Gamma | InverseGamma) -> StudentT:
        scale = np.sqrt(posterior.beta / posterior.alpha)
        return StudentT.from_arrays(nu=2 * posterior.alpha, mu=self.mu, sigma=scale)

    def quantity(self, posterior: Gamma | InverseGamma) -> Quantity:
        return Quantity(InverseGamma.from_arrays(None, None, **posterior.arrays), "variance")

    def quantity_at(self, spread: Array) -> Array:
        return 1 / self._as_rate(spread)

    def simulate_statistics(self, rng: Generator, n: Array, spread: Array) -> Parts:
        return _simulated(rng, n, self.mu, 1 / self._as_rate(spread))

    def simulate(self, rng: Generator, spread: Array) -> Numbers:
        return rng.normal(self.mu, self._as_rate(spread) ** -0.5)


def _spread_rule(likelihood: str, derivation: Derivation) -> Rule:
    steps = ("alpha_n = alpha_0 + n / 2", "beta_n = beta_0 + S / 2")
    return Rule(likelihood, steps, worth="2 * alpha_0", derivation=derivation)


class NormalPrecision(_KnownMean):
    """``x ~ Normal(mu, variance 1 / tau)`` with known ``mu`` and ``tau ~ Gamma(alpha, beta)``.

    The posterior is ``Gamma(alpha + n / 2, beta + Σ (x - mu)² / 2)``.

    >>> from bayes_dens import Gamma
    >>> NormalPrecision(Gamma(2, 1), mu=0).fit([1, -3]).posterior
    Gamma(alpha=3, beta=6)
    """

    unknowns = ("tau",)
    rule = _spread_rule("Normal(mu, 1 / sqrt(tau))", derivations.PRECISION)

    @staticmethod
    def twin(x: Tensor, tau: Tensor, mu: Tensor) -> None:
        import pymc as pm

        pm.Normal("x", mu, tau=tau, observed=x, dims="obs")


class NormalVariance(_KnownMean):
    """`NormalPrecision` in terms of the variance: ``sigma2 ~ InverseGamma(alpha, beta)``."""

    family = InverseGamma
    unknowns = ("sigma2",)
    rule = _spread_rule("Normal(mu, sqrt(sigma2))", derivations.VARIANCE)

    @staticmethod
    def twin(x: Tensor, sigma2: Tensor, mu: Tensor) -> None:
        import pymc as pm

        pm.Normal("x", mu, pm.math.sqrt(sigma2), observed=x, dims="obs")


def _joint_rule(likelihood: str, derivation: Derivation) -> Rule:
    steps = (
        "kappa_n = kappa_0 + n",
        "mu_n = (kappa_0 * mu_0 + n * xbar) / kappa_n",
        "alpha_n = alpha_0 + n / 2",
        "beta_n = beta_0 + S / 2 + kappa_0 * n * (xbar - mu_0)**2 / (2 * kappa_n)",
    )
    return Rule(likelihood, steps, worth="kappa_0", derivation=derivation)


class _MeanAndSpread(_NormalData[NormalGamma | NormalInverseGamma]):
    family: ClassVar[type[NormalGamma | NormalInverseGamma]]
    #: The limit in which the prior density is ``1 / variance``.
    reference: ClassVar = {"mu": 0.0, "kappa": 0.0, "alpha": -0.5, "beta": 0.0}

    def update(self, s: Statistics) -> NormalGamma | NormalInverseGamma:
        prior = self.prior
        kappa = prior.kappa + s.n
        conflict = prior.kappa * ratio(s.n, kappa) * s.x.gap(prior.mu) ** 2
        return self.family.from_arrays(
            mu=weighted_mean(prior.mu, prior.kappa, s.x, s.n),
            kappa=kappa,
            alpha=prior.alpha + s.n / 2,
            beta=prior.beta + (s.x.squares + conflict) / 2,
        )

    def log_likelihood(self, s: Statistics, mu: Array, spread: Array) -> Array:
        return _log_likelihood(s.x, mu, spread**self.family.power)

    def evidence(self, s: Statistics, posterior: NormalGamma | NormalInverseGamma) -> Array:
        """`Family.evidence`, without the joint densities, which take most of a small fit's time."""
        prior, variance = self.prior, posterior.beta / posterior.alpha
        spread = variance**self.family.power
        distance = prior.kappa * (posterior.mu - prior.mu) ** 2 / variance
        of_mean = (np.log(prior.kappa) - np.log(posterior.kappa) - distance) / 2
        before, after = (
            self.family.spread_family.from_arrays(alpha=each.alpha, beta=each.beta).raw
            for each in (prior, posterior)
        )
        of_spread = before.logpdf(spread) - after.logpdf(spread)
        return self.log_likelihood(s, posterior.mu, spread) + of_mean + of_spread

    def maximum_likelihood(self, s: Statistics) -> tuple[Array, Array]:
        return s.x.mean, (s.x.squares / s.n) ** self.family.power

    def predict(self, posterior: NormalGamma | NormalInverseGamma) -> Distribution:
        scale = np.sqrt(posterior.beta / posterior.alpha * (1 + 1 / posterior.kappa))
        return StudentT.from_arrays(nu=2 * posterior.alpha, mu=posterior.mu, sigma=scale)

    def simulate_statistics(self, rng: Generator, n: Array, mu: Array, spread: Array) -> Parts:
        return _simulated(rng, n, mu, spread**self.family.power)

    def simulate(self, rng: Generator, mu: Array, spread: Array) -> Numbers:
        return rng.normal(mu, spread ** (self.family.power / 2))


class NormalMeanPrecision(_MeanAndSpread):
    """``x ~ Normal(mu, variance 1 / tau)`` with ``(mu, tau) ~ NormalGamma``.

    >>> NormalMeanPrecision(NormalGamma(0, 1, 1, 1)).fit([2, 4, 6]).posterior
    NormalGamma(mu=3, kappa=4, alpha=2.5, beta=11)
    """

    family = NormalGamma
    unknowns = ("mu", "tau")
    rule = _joint_rule("Normal(mu, 1 / sqrt(tau))", derivations.MEAN_AND_PRECISION)
    twin = staticmethod(NormalPrecision.twin)


class NormalMeanVariance(_MeanAndSpread):
    """``x ~ Normal(mu, variance sigma2)`` with ``(mu, sigma2) ~ NormalInverseGamma``.

    >>> NormalMeanVariance("reference").fit([2, 4, 6]).posterior["mu"]
    StudentT(nu=2, mu=4, sigma=1.1547)
    """

    family = NormalInverseGamma
    unknowns = ("mu", "sigma2")
    rule = _joint_rule("Normal(mu, sqrt(sigma2))", derivations.MEAN_AND_VARIANCE)
    twin = staticmethod(NormalVariance.twin)


class LogNormalMeanVariance(NormalMeanVariance):
    """`NormalMeanVariance` for ``log x``. The evidence and the predictive are those of ``x``."""

    data = Column(POSITIVE)
    from_summary = None
    rule = _joint_rule("LogNormal(mu, sqrt(sigma2))", derivations.LOG_NORMAL)

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return super().statistics(rows, np.log(x))

    def symbols(self, s: Statistics) -> Symbols:
        return super().symbols(s) | {"xbar": (s.x.mean, "the mean of the logarithms")}

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {f"log {key}": total for key, total in super().data_sums(s).items()}

    def log_likelihood(self, s: Statistics, mu: Array, spread: Array) -> Array:
        return super().log_likelihood(s, mu, spread) - s.n * s.x.mean

    def predict(self, posterior: NormalGamma | NormalInverseGamma) -> LogStudentT:
        return LogStudentT.from_arrays(**super().predict(posterior).arrays)

    def quantity(self, posterior: NormalGamma | NormalInverseGamma) -> Quantity:
        from ...distributions.derived.tabulated import log_normal_mean

        return Quantity(log_normal_mean(posterior))

    def quantity_at(self, mu: Array, spread: Array) -> Array:
        return np.exp(mu + spread / 2)

    def simulate(self, rng: Generator, mu: Array, spread: Array) -> Numbers:
        return np.exp(super().simulate(rng, mu, spread))

    @staticmethod
    def twin(x: Tensor, sigma2: Tensor, mu: Tensor) -> None:
        import pymc as pm

        pm.LogNormal("x", mu, pm.math.sqrt(sigma2), observed=x, dims="obs")
