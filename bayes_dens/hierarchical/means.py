"""Populations of normal means: with known errors, one unknown sigma, or a sigma for each group.

In a meta-regression the population's mean is linear in the groups' moderators. Given the scales,
the intercept and the slopes have the normal posterior of weighted least squares, so they integrate
out exactly.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from .._data.groups import Rows
from .._numerics.special import TINY, quiet
from .._types import Array
from ..conjugate.conditional import Nodes, Parameters
from ..distributions.derived.mixture import Mixture, OverNodes
from ..distributions.multivariate.joint import NormalGamma, NormalInverseGamma
from ..distributions.scalar.continuous import Normal, StudentT
from ..errors import ImproperError
from ..statistics import Moments
from .hyperpriors import Hyperparameter, Hyperprior
from .pooled import PooledNormal, PooledNormalGamma, PooledNormalInverseGamma
from .population import EXTREME, CountTable, Likelihoods, Population
from .rates import CV, MATCHED, SCALE, GammaPopulation, InverseGammaPopulation

#: Both flat (Gelman et al., Bayesian Data Analysis, section 5.4).
_MEAN = Hyperparameter("real")
_SPREAD = Hyperparameter("positive")
_COEF = Hyperparameter("real", is_vector=True)
#: A column is collinear if less than this share of its length is its own. R's ``lm`` has the same.
_COLLINEAR = 1e-7
#: The sd of the prior with zero pseudo-counts. It is finite, as users' formulas may need.
_VAGUE = 1e120


class _Means(Population):
    """Groups whose estimates are normal about the population's mean."""

    def require_groups(self, scale: str) -> None:
        """Refuse too few groups for a flat prior on this ``scale`` (Gelman 2006).

        Each coefficient of the mean that has a flat prior needs one more.
        """
        if scale in self.hyperprior:
            return
        count = len(self.groups["mu"])
        sizes = {"mean": 1, "coef": max(self.exact - 1, 0)}
        needed = 2 + sum(size for name, size in sizes.items() if name not in self.hyperprior)
        self.require(
            count >= needed,
            f"There is data in {count} {'group' if count == 1 else 'groups'}, not {needed} or more",
            f"{scale!r}: bd.Normal(0, 1)",
        )
        if count < needed + 2:  # the scale's posterior then has no variance
            self.remark = (
                f"With {count} groups, the flat default leaves the {scale} to the prior's tail. "
                "The usual remedy is a half-normal on the scale of plausible differences, as in "
                f"hyperprior={{{scale!r}: bd.Normal(0, 0.5)}}."
            )

    def best_mean(self, means: Moments, variances: Array) -> tuple[Array, Array]:
        """The posterior mean and sd of the population's mean, for each row of ``variances``."""
        origin = means.origin[0]
        weights = means.n / variances
        precision = weights.sum(axis=1)
        total = weights @ means.gap(origin)
        if isinstance(prior := self.hyperprior.get("mean"), Normal):
            precision = precision + prior.sigma**-2
            total = total + (prior.mu - origin) / prior.sigma**2
        return origin + total / precision, precision**-0.5


def _by_size(sizes: Array, estimates: Array) -> tuple[Array, Moments]:
    """The distinct ``sizes``, and the moments of the estimates of the groups that have each."""
    distinct, codes = np.unique(sizes, return_inverse=True)
    return distinct, Moments.of(Rows(len(codes), distinct.shape, codes), estimates)


class NormalPopulation(_Means):
    """``mu ~ Normal(mean, sd)``, where each group's estimate has a known standard error."""

    family = Normal
    pooled = PooledNormal
    defaults: ClassVar = {"mean": _MEAN, "sd": _SPREAD}
    zero_counts: ClassVar = {"mu": 0.0, "sigma": _VAGUE}
    book: ClassVar = {}
    scales: ClassVar = {"sd": 1.0}
    normal_location = True
    size = 2
    exact = 1

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        super().__init__(groups, hyperprior)
        self.require_groups("sd")
        self.errors, self.means = _by_size(groups["sigma"], groups["mu"])
        if not 1e-100 < self.errors[0] <= self.errors[-1] < 1e100:
            raise ValueError("Standard errors must lie between 1e-100 and 1e100. Rescale the data.")
        self.limits = self._limits_of_sd(1.0)
        self.terms = self.transform_terms = len(self.errors)
        weights = groups["sigma"] ** -2
        self.set_typical_variance(weights / weights.sum())

    def set_typical_variance(self, leverages: Array) -> None:
        """That of a group's estimate, for I² (Higgins and Thompson 2002).

        It is the harmonic mean of the variances, each weighted by its residual degrees of freedom.
        """
        degrees = 1 - leverages if np.sum(1 - leverages) > 0.5 else None
        self.typical_variance = 1 / np.average(self.groups["sigma"] ** -2, weights=degrees)

    def _limits_of_sd(self, sigma: float) -> Array:
        least = sigma * np.sum(self.groups["sigma"] ** -2) ** -0.5
        most = np.ptp(self.groups["mu"]) + sigma * self.errors[-1]
        return np.log([[least / EXTREME**0.5, most * EXTREME**0.5]])

    @classmethod
    def has_data(cls, groups: Likelihoods) -> Array:
        return groups["sigma"] < _VAGUE / 2

    @classmethod
    def summaries(cls) -> dict[str, tuple[float, float]]:
        return super().summaries() | {"i2": (0.0, 1.0)}

    @staticmethod
    def variances_for(at: Parameters, errors: Array) -> Array:
        """Those of estimates with these standard errors about the population's mean, as columns."""
        errors = at["sigma"][:, None] * errors if "sigma" in at else errors
        return at["sd"][:, None] ** 2 + errors**2

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        logs = coordinates[:, : -self.exact]
        at = dict(zip(self.scales, np.exp(logs.T), strict=True))
        locations, log_jacobian = self.locations(at, coordinates[:, -self.exact :])
        return at | locations, logs.sum(axis=1) + log_jacobian

    @quiet
    def at(self, coordinates: Array) -> Parameters:
        at = super().at(coordinates)
        within = self.typical_variance * (at.get("sigma", 1.0) / at["sd"]) ** 2
        return at | {"i2": 1 / (1 + within)}

    def locations(self, at: Parameters, scores: Array) -> tuple[Parameters, Array]:
        """The mean at these normal ``scores`` given the scales, and the log Jacobian."""
        best, error = self.best_mean(self.means, self.variances_for(at, self.errors))
        return {"mean": best + error * scores[:, 0], "mean_error": error}, np.log(error)

    def predictive_scores(self, given: Array, units: slice, at: Parameters) -> tuple[Array, Array]:
        """The mean integrates out, as for the deleted residuals of a weighted regression."""
        groups = {key: values[units] for key, values in self.groups.items()}
        nodes = Nodes(np.ones(len(at["mean"])), at | {"mean_kernel": at["mean_error"] ** 2})
        fitted = self.mixture(nodes, groups).arrays
        variances = self.variances_for(at, groups["sigma"]).T
        squares = (groups["mu"][:, None] - fitted["centre"] - fitted["shift"]) ** 2 / variances
        leverage = fitted["kernel"] / variances
        rest = np.where(leverage < 1 - 1e-8, 1 - leverage, np.nan)  # without digits, it is refitted
        left_out = given + (np.log(rest) - squares * leverage / rest) / 2
        return left_out, given + (squares * leverage / (1 + leverage) - np.log1p(leverage)) / 2

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        variances = self.variances_for(at, self.errors)
        squares = self.means.squares_about(at["mean"][:, None]) / variances
        return -(np.log(variances) @ self.means.n + squares.sum(axis=1)) / 2

    @classmethod
    def mixture(cls, nodes: Nodes, groups: Likelihoods) -> OverNodes:
        at = {"sigma": np.ones(nodes.weights.shape)} | nodes.at
        groups = {"sigma": np.array(_VAGUE)} | groups
        errors = np.where(cls.has_data(groups), groups["sigma"], np.inf)
        return super().mixture(Nodes(nodes.weights, at), groups | {"sigma": errors})

    @classmethod
    def matching(cls, new_group: OverNodes) -> Normal:
        """The member with the same central interval."""
        assert isinstance(new_group, Mixture)
        lower, upper = new_group.raw.eti(MATCHED)
        half = (upper - lower) / 2
        return Normal.from_arrays(mu=lower + half, sigma=half / ndtri((1 + MATCHED) / 2))


class SharedSigmaPopulation(NormalPopulation):
    """Normal means, where all rows share one unknown ``sigma``.

    The likelihoods are those for a sigma of 1, and have ``squares``: each group's sum of squared
    deviations from its own mean.
    """

    defaults: ClassVar = NormalPopulation.defaults | {"sigma": SCALE}
    scales: ClassVar = {"sd": 1.0, "sigma": 1.0}
    size = 3

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        super().__init__(groups, hyperprior)
        self.squares = groups["squares"].sum()
        self.degrees = np.sum(groups["sigma"] ** -2 - 1)
        self.require(
            self.squares > 0 or "sigma" in hyperprior,
            "No group has two different values and no sigma= was given with the standard errors",
            "'sigma': bd.InverseGamma(2, 1)",
        )
        if self.squares > 0:  # discounted rows may leave no degrees of freedom
            sigma = float(np.sqrt(self.squares / max(self.degrees, 1)))
        else:
            sigma = float(hyperprior["sigma"].raw.ppf(0.75))
        self.limits = np.vstack([self._limits_of_sd(sigma), np.log(sigma) + np.array([-4, 4])])

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        within = self.degrees * np.log(at["sigma"]) + self.squares / (2 * at["sigma"] ** 2)
        return super().log_marginal_likelihood(at) - within


def _with_intercept(X: Array) -> Array:
    return np.insert(X, 0, 1.0, axis=-1)


class ModeratedPopulation(NormalPopulation):
    """``mu ~ Normal(mean + X @ coef, sd)``. The likelihoods have ``X``, each group's moderators."""

    defaults: ClassVar = NormalPopulation.defaults | {"coef": _COEF}

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        X = groups["X"]
        self.exact = 1 + X.shape[1]
        super().__init__(groups, hyperprior)
        self.size = len(self.scales) + self.exact
        self.terms = self.transform_terms = len(X) * self.exact
        self.table = np.column_stack([_with_intercept(X), groups["mu"]])

        # A normal prior is one more observation of its coefficient. A flat one has weight 0.
        self.prior_rows = np.zeros((self.exact, self.exact + 1))
        for name, places in ("mean", [0]), ("coef", range(1, self.exact)):
            if name in hyperprior:
                prior = hyperprior[name].arrays
                self.prior_rows[places, places] = 1 / prior["sigma"]
                self.prior_rows[places, -1] = prior["mu"] / prior["sigma"]

        centred = _with_intercept(X - X[0])
        centred /= np.maximum(np.linalg.norm(centred, axis=0), TINY)
        own = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
        independent = np.pad(own, (0, self.exact - len(own))) > _COLLINEAR
        if "coef" not in hyperprior and not independent.all():
            raise ImproperError(
                f"Over the {len(X):,} groups with data, column {independent.argmin()} of X "
                "(counting from 1) is constant, or collinear with those before it and the "
                "intercept, which is always added. Drop it, or give a proper prior, as in "
                "hyperprior={'coef': bd.Normal(0, 1)}."
            )
        basis = np.linalg.qr(centred[:, independent] / groups["sigma"][:, None]).Q
        self.set_typical_variance(np.sum(basis**2, axis=1))

    def locations(self, at: Parameters, scores: Array) -> tuple[Parameters, Array]:
        """The coefficients are ``best + root @ scores``, from a QR decomposition at each scale."""
        errors = np.sqrt(self.variances_for(at, self.groups["sigma"]).clip(1e-300, 1e300))
        priors = np.broadcast_to(self.prior_rows, (len(scores), *self.prior_rows.shape))
        rows = np.concatenate([priors, self.table / errors[..., None]], axis=1)
        triangle = np.linalg.qr(rows, mode="r")[:, : self.exact]
        root = np.linalg.inv(triangle[..., :-1] + TINY * np.eye(self.exact))
        values = np.vecdot(root, (triangle[..., -1] + scores)[:, None])
        found = {"mean": values[:, 0], "coef": values[:, 1:], "root": root}
        found["mean_error"] = np.linalg.norm(root[:, 0], axis=1)
        return found, np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        variances = self.variances_for(at, self.groups["sigma"])
        residuals = self.groups["mu"] - at["mean"][:, None] - at["coef"] @ self.groups["X"].T
        return -np.sum(np.log(variances) + residuals**2 / variances, axis=1) / 2

    @classmethod
    def mixture(cls, nodes: Nodes, groups: Likelihoods) -> OverNodes:
        X = groups.get("X", np.zeros(nodes.at["coef"].shape[-1]))[..., None, :]
        at = nodes.at | {"shift": np.vecdot(nodes.at["coef"], X)}
        if "mean_kernel" in at:  # the coefficients are integrated out
            loadings = np.vecdot(at["root"].mT, _with_intercept(X)[..., None, :])
            at["mean_kernel"] = np.sum(loadings**2, axis=-1)
        return super().mixture(Nodes(nodes.weights, at), groups)


class ModeratedSharedSigmaPopulation(SharedSigmaPopulation, ModeratedPopulation):
    """The same, where all rows share one unknown ``sigma``."""

    defaults: ClassVar = SharedSigmaPopulation.defaults | {"coef": _COEF}


class _Precisions(GammaPopulation):
    location = "precision"
    defaults: ClassVar = {location: SCALE, "cv": CV}


class NormalGammaPopulation(_Means):
    """``tau ~ Gamma`` with mean ``precision`` and ``cv``; ``mu ~ Normal(mean, ratio / √tau)``."""

    family: ClassVar[type[NormalGamma | NormalInverseGamma]] = NormalGamma
    pooled: ClassVar[type[OverNodes]] = PooledNormalGamma
    #: The population of the second unknown.
    second: ClassVar[type[GammaPopulation]] = GammaPopulation
    defaults: ClassVar = {"mean": _MEAN, "ratio": _SPREAD} | _Precisions.defaults
    scales: ClassVar = {"ratio": 1.0, "cv": 1.0}
    zero_counts: ClassVar = {"mu": 0.0, "kappa": 0.0, "alpha": 0.0, "beta": 0.0}
    size = 4

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        super().__init__(groups, hyperprior)
        self.require_groups("ratio")
        within = {"alpha": np.maximum(groups["alpha"] - 0.5, 0), "beta": groups["beta"]}
        self.precisions = _Precisions(within, hyperprior)
        self.sizes, self.means = _by_size(groups["kappa"], groups["mu"])
        [precision], _ = self.precisions.best_mean(np.ones(1))
        most = np.ptp(groups["mu"]) ** 2 * precision + 1
        ratios = np.log([[1 / (EXTREME * groups["kappa"].sum()), EXTREME * most]]) / 2
        self.limits = np.vstack([ratios, self.precisions.limits])
        self.terms = max(len(groups["mu"]), self.precisions.terms)
        self.transform_terms = max(len(self.sizes), self.transform_terms)
        self.events = CountTable.of(groups["alpha"])

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        ratio = np.exp(coordinates[:, 0])
        at, log_jacobian = self.precisions.to_parameters(coordinates[:, 1:3])
        variances = (ratio[:, None] ** 2 + 1 / self.sizes) / at["precision"][:, None]
        best, error = self.best_mean(self.means, variances)
        at |= {"mean": best + error * coordinates[:, 3], "ratio": ratio}
        return at, log_jacobian + np.log(ratio * error)

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        columns = {name: values[:, None] for name, values in at.items()}
        misfit = self.misfit(columns, self.groups, np).sum(axis=1)
        return self.events.log_rising(at["cv"] ** -2) - misfit

    @staticmethod
    def misfit(at: Mapping[str, Any], groups: Mapping[str, Any], xp: ModuleType) -> Any:
        """Each group's negative log marginal likelihood, but for its gamma functions.

        With ``xp=pytensor.tensor``, the arguments and the result are graphs.
        """
        shape = at["cv"] ** -2
        rate = shape / at["precision"]
        inflation = 1 + groups["kappa"] * at["ratio"] ** 2
        conflict = groups["kappa"] / inflation * (groups["mu"] - at["mean"]) ** 2
        of_rate = (shape + groups["alpha"]) * xp.log1p((groups["beta"] + conflict / 2) / rate)
        return groups["alpha"] * xp.log(rate) + of_rate + xp.log(inflation) / 2

    @classmethod
    def variance_functions(cls, at: Parameters) -> dict[str, Array]:
        return {"mean": np.ones(at["mean"].shape), "precision": at["precision"]}

    @classmethod
    def moments(cls, at: Parameters) -> Parameters:
        return {"sd": at["ratio"] / np.sqrt(at["precision"])}

    @classmethod
    def matching(cls, new_group: OverNodes) -> NormalGamma | NormalInverseGamma:
        """The member whose two marginals have the same central intervals."""
        assert isinstance(new_group, PooledNormalGamma)
        means, scales = (new_group[name] for name in new_group.variables)
        member = cls.second.matching(scales)
        lower, upper = means.raw.eti(MATCHED)
        half = (upper - lower) / 2
        scale = np.sqrt(member.beta / member.alpha)
        at_unit_kappa = StudentT.from_arrays(nu=2 * member.alpha, mu=0, sigma=scale)
        kappa = (at_unit_kappa.raw.eti(MATCHED)[1] / half) ** 2
        return cls.family.from_arrays(mu=lower + half, kappa=kappa, **member.arrays)


class NormalInverseGammaPopulation(NormalGammaPopulation):
    """`NormalGammaPopulation` in terms of the variance."""

    family = NormalInverseGamma
    pooled = PooledNormalInverseGamma
    second = InverseGammaPopulation
