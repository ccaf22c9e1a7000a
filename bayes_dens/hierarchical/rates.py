"""Populations of positive quantities: Gamma and InverseGamma."""

from typing import ClassVar

import numpy as np

from .._numerics.roots import increasing_root
from .._types import Array
from ..conjugate.conditional import Parameters
from ..distributions.derived.mixture import Mixture, OverNodes
from ..distributions.scalar.continuous import Gamma, InverseGamma
from .hyperpriors import Hyperparameter, Hyperprior
from .pooled import PooledGamma, PooledInverseGamma
from .population import CountTable, Likelihoods, Population, in_bins, relative_limits

#: Where moments may be infinite, a member matches a new group in the central interval of this mass.
MATCHED = 0.95
#: Uniform on the log.
SCALE = Hyperparameter("positive", -1.0)
#: Exponential with mean 1: flat near complete pooling, and proper.
CV = Hyperparameter("positive", Gamma(1, 1))


class GammaPopulation(Population):
    """``rate ~ Gamma`` with a ``mean`` and a coefficient of variation, ``cv = shape ** -1/2``."""

    family: ClassVar[type[Gamma | InverseGamma]] = Gamma
    pooled: ClassVar[type[OverNodes]] = PooledGamma
    defaults: ClassVar = {"mean": SCALE, "cv": CV}
    scales: ClassVar = {"cv": 1.0}
    zero_counts: ClassVar = {"alpha": 0.0, "beta": 0.0}
    size = 2

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        super().__init__(groups, hyperprior)
        events = groups["alpha"]
        exposure = groups["beta"]
        self.require(
            self.location in hyperprior or (events.any() and exposure.any()),
            "The data has no events, or no spread within any group",
            f"{self.location!r}: bd.Gamma(1, 1)",
        )
        self.events = CountTable.of(events)
        self.exposures, codes, self.copies = np.unique(
            exposure, return_inverse=True, return_counts=True
        )
        self.events_at = np.bincount(codes, events)
        self.limits = relative_limits(events.sum())
        self.terms = max(len(self.exposures), len(self.events.counts), 64)

        timed = exposure > 0
        self.bin_sizes, self.bin_events, self.bin_exposure = in_bins(
            exposure[timed], events[timed], exposure[timed]
        )
        # The guess at the mean counts a proper prior as 1 event, at the rate of its upper quartile.
        prior = hyperprior.get(self.location)
        self.prior_events = 0.0 if prior is None else 1.0
        self.prior_exposure = 0.0 if prior is None else 1 / float(prior.raw.ppf(0.75))
        self.prior_events += events[~timed].sum()

    def best_mean(self, cv: Array) -> tuple[Array, Array]:
        """About the best mean for each ``cv``, and the standard error of its log.

        The groups' rates are averaged with weights that depend on the mean, so this iterates.
        """
        weights = np.ones((len(cv), len(self.bin_sizes)))
        for _ in range(5):
            events = self.prior_events + weights @ self.bin_events
            mean = events / (self.prior_exposure + weights @ self.bin_exposure)
            weights = 1 / (1 + (mean * cv**2)[:, None] * self.bin_sizes)
        return mean, events**-0.5

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        cv = np.exp(coordinates[:, 0])
        best, error = self.best_mean(cv)
        mean = best * np.exp(error * coordinates[:, 1])
        return {self.location: mean, "cv": cv}, np.log(cv * error) + np.log(mean)

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        shape = at["cv"] ** -2
        rate = shape / at[self.location]
        log_growth = np.log1p(self.exposures / rate[:, None])
        misfit = shape * (log_growth @ self.copies) + log_growth @ self.events_at
        return self.events.log_rising(shape) - self.events_at.sum() * np.log(rate) - misfit

    def relative_width(self, coordinates: Array) -> Array:
        cv = np.exp(coordinates[:, 0])
        return cv / self.best_mean(cv)[1]

    @classmethod
    def variance_functions(cls, at: Parameters) -> dict[str, Array]:
        return {cls.location: at[cls.location]}

    @classmethod
    def moments(cls, at: Parameters) -> Parameters:
        return {"sd": at["mean"] * at["cv"]}

    @classmethod
    def matching(cls, new_group: OverNodes) -> Gamma | InverseGamma:
        """The member with the same central interval."""
        assert isinstance(new_group, Mixture)
        lower, upper = np.log(np.clip(new_group.raw.eti(MATCHED), 1e-300, 1e300))
        guess = -2 * np.log((upper - lower) / 4)  # the log of the shape, if that is large

        def ends(log_shape: Array) -> Array:
            return np.log(cls.family.from_arrays(alpha=np.exp(log_shape), beta=1).raw.eti(MATCHED))

        def excess(step: Array, _: Array) -> Array:
            return 2 * np.log((upper - lower) / np.ptp(ends(guess + step), axis=0))

        [log_shape] = guess + increasing_root(excess, 1, bound=12.0)
        scale = np.exp((lower + upper) / 2 - ends(log_shape).mean())
        beta = 1 / scale if cls.family is Gamma else scale
        return cls.family.from_arrays(alpha=np.exp(log_shape), beta=beta)


class InverseGammaPopulation(GammaPopulation):
    """The reciprocals of a Gamma population, whose mean is ``mean_of_inverse``."""

    family = InverseGamma
    pooled = PooledInverseGamma
    location = "mean_of_inverse"
    defaults: ClassVar = {location: SCALE, "cv": CV}

    @classmethod
    def moments(cls, at: Parameters) -> Parameters:
        shape = at["cv"] ** -2
        member = InverseGamma.from_arrays(alpha=shape, beta=shape / at[cls.location])
        return {"mean": member.raw.mean(), "sd": member.raw.std()}
