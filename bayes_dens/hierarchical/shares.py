"""Populations of probabilities: Beta and Dirichlet.

By default the mean ``m`` has Jeffreys' prior. Given it, ``1 / √(concentration × m (1 - m))`` is
exponential with mean 1. That is about the sd of the groups' log odds, so the prior means the same
for rare events as for common ones. With more categories, ``m (1 - m)`` becomes the sum of the
products of all pairs of shares, which a category that never occurs does not change.
"""

from typing import ClassVar

import numpy as np

from .._numerics.special import EPS
from .._types import Array
from ..conjugate.conditional import Parameters
from ..distributions.derived.mixture import OverNodes
from ..distributions.multivariate.dirichlet import Dirichlet
from ..distributions.scalar.continuous import Beta
from .hyperpriors import Hyperparameter, Hyperprior
from .pooled import PooledBeta, PooledDirichlet
from .population import CountTable, Likelihoods, Population, in_bins, relative_limits

MAX_CATEGORIES = 100
#: Jeffreys' prior, as the exponent of each share.
_MEAN = Hyperparameter("simplex", -0.5)
_CONCENTRATION = Hyperparameter("positive", on_log_odds=True)


class DirichletPopulation(Population):
    """``p ~ Dirichlet(concentration × mean)``."""

    family = Dirichlet
    pooled: ClassVar[type[OverNodes]] = PooledDirichlet
    defaults: ClassVar = {"mean": _MEAN, "concentration": _CONCENTRATION}
    #: Uniform on the mean and on ``concentration ** -1/2`` (Bayesian Data Analysis, section 5.3).
    book: ClassVar = {"mean": 0.0, "concentration": -1.5}
    scales: ClassVar = {"concentration": -2.0}
    zero_counts: ClassVar = {"a": 0.0}
    max_sd = 0.5

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        super().__init__(groups, hyperprior)
        counts = self.counts(groups)
        totals = counts.sum(axis=1)
        self.size = counts.shape[1]
        if not 2 <= self.size <= MAX_CATEGORIES:
            raise ValueError(f"Pooling takes 2 to {MAX_CATEGORIES} categories, not {self.size:,}.")
        self.require(
            self.parameters["concentration"].is_proper
            or np.any(np.count_nonzero(counts, axis=1) > 1),
            "No group has two different outcomes",
            "'concentration': bd.Gamma(1, 0.01)",
        )
        self.categories = [CountTable.of(column) for column in counts.T]
        self.totals = CountTable.of(totals)
        self.bin_sizes, self.bin_counts = in_bins(totals, counts)
        self.limits = relative_limits(totals.sum())
        self.terms = max(len(self.totals.counts), len(self.bin_sizes), self.size)

    @staticmethod
    def counts(groups: Likelihoods) -> Array:
        """Each group's count of each category."""
        return groups["a"]

    @staticmethod
    def shares(at: Parameters) -> Array:
        """The population's mean, with a last axis of categories."""
        return at["mean"]

    @classmethod
    def has_data(cls, groups: Likelihoods) -> Array:
        return cls.counts(groups).any(axis=-1)

    def _effective_counts(self, concentration: Array) -> Array:
        """The parameters of about the Dirichlet posterior of the mean, given the concentration."""
        kappa = concentration[:, None]
        return 1 + (kappa + 1) / (kappa + self.bin_sizes) @ self.bin_counts

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        concentration = np.exp(-2 * coordinates[:, 0])
        counts = self._effective_counts(concentration)
        roots = np.sqrt(counts)
        norm = np.sqrt(counts.sum(axis=1, keepdims=True))
        # A Householder reflection turns the coordinates into the plane that is normal to `roots`.
        mirror = roots / norm
        mirror[:, -1] += 1
        along = np.vecdot(mirror[:, :-1], coordinates[:, 1:]) / mirror[:, -1]
        steps = -mirror * along[:, None]
        steps[:, :-1] += coordinates[:, 1:]
        mean = counts * np.exp(steps / roots)
        mean /= mean.sum(axis=1, keepdims=True)
        log_jacobian = np.log(mean / roots).sum(axis=1) + np.log(2 * norm[:, 0] * concentration)
        return {"mean": mean, "concentration": concentration}, log_jacobian

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        a = self.shares(at).T * at["concentration"]
        rising = sum(counts.log_rising(row) for counts, row in zip(self.categories, a, strict=True))
        return rising - self.totals.log_rising(at["concentration"])

    def log_density(self, at: Parameters) -> Array:
        mean, concentration = self.parameters.values()
        shares = self.shares(at)
        log_prior = mean.log_prior(at["mean"] if isinstance(mean.prior, Beta) else shares)
        kappa = at["concentration"]
        if concentration.on_log_odds:
            pairs = np.sum(shares[:, 1:] * shares[:, :-1].cumsum(axis=1), axis=1)
            spread = (kappa * pairs) ** -0.5
            log_prior = log_prior - spread + np.log(spread / kappa / 2)
        else:
            log_prior = log_prior + concentration.log_prior(kappa)
        return self.log_marginal_likelihood(at) + log_prior

    def relative_width(self, coordinates: Array) -> Array:
        concentration = np.exp(-2 * coordinates[:, 0])
        return np.sqrt(self._effective_counts(concentration).sum(axis=1) / (concentration + 1))

    @classmethod
    def variance_functions(cls, at: Parameters) -> dict[str, Array]:
        return {"mean": at["mean"] * (1 - at["mean"])}

    @classmethod
    def moments(cls, at: Parameters) -> Parameters:
        return {"sd": np.sqrt((at["mean"] * (1 - at["mean"])).T / (at["concentration"].T + 1)).T}

    @classmethod
    def matching(cls, new_group: OverNodes) -> Beta | Dirichlet:
        """The member with the same mean and the same total variance."""
        mean = new_group.raw.mean()
        concentration = np.sum(mean * (1 - mean)) / np.sum(new_group.raw.var()) - 1
        if cls.family is Beta:
            return Beta.from_arrays(alpha=concentration * mean, beta=concentration * (1 - mean))
        return Dirichlet.from_arrays(a=concentration * mean)


class BetaPopulation(DirichletPopulation):
    """``p ~ Beta(concentration × mean, concentration × (1 - mean))``: two categories."""

    family = Beta  # type: ignore[assignment]
    pooled = PooledBeta
    defaults: ClassVar = DirichletPopulation.defaults | {"mean": _MEAN._replace(range="unit")}
    zero_counts: ClassVar = {"alpha": 0.0, "beta": 0.0}

    @staticmethod
    def counts(groups: Likelihoods) -> Array:
        return np.stack([groups["alpha"], groups["beta"]], axis=-1)

    @staticmethod
    def shares(at: Parameters) -> Array:
        return at["shares"] if "shares" in at else np.array([at["mean"], 1 - at["mean"]]).T

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        at, log_jacobian = super().to_parameters(coordinates)
        shares = at["mean"]  # both keep their digits, where a mean near 1 does not
        return at | {"mean": np.minimum(shares[:, 0], 1 - EPS), "shares": shares}, log_jacobian
