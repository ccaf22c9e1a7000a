"""A population of groups: a member of the prior's family, with unknown hyperparameters.

A conjugate likelihood has the form of its prior. So all that a population needs of a group is its
*likelihood*: the parameters of its posterior under the prior with zero pseudo-counts. The group's
marginal likelihood under any member is then a ratio of normalising constants, whatever the model
(Gelman et al., Bayesian Data Analysis, 3rd ed., chapter 5).
"""

from __future__ import annotations

import itertools
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from .._data.groups import Rows
from .._numerics.special import log_rising, quiet
from .._types import Array, Data, Numbers
from ..conjugate.conditional import Nodes, Parameters
from ..distributions.base import Distribution
from ..distributions.derived.mixture import OverNodes
from ..distributions.derived.scale_priors import Uniform
from ..errors import ImproperError
from .hyperpriors import BDA, Hyperparameter, Hyperprior, read_priors

#: The likelihoods of a batch of groups, by the names of the family's parameters.
type Likelihoods = dict[str, Array]

#: The population that stands for complete pooling has this many times the data's information, and
#: the one that stands for no pooling this many times less than one observation's.
EXTREME = 1e3
#: Terms evaluated at a time, which bounds the memory.
_BLOCK = 2**17
#: The step of the numerical gradient, in standard errors. It trades truncation against rounding.
_STEP = 0.002


class Population:
    """The posterior density of one population's hyperparameters, given its groups that have data.

    It is a function of unbounded *coordinates*. The first are the logs of the scale parameters. The
    others are the locations, each in standard errors from about its conditional mode given those
    scales. That straightens the funnel between them.
    """

    #: The class of the members, and that of a group's posterior.
    family: ClassVar[type[Distribution]]
    pooled: ClassVar[type[OverNodes]]
    #: The hyperparameters, with their default priors.
    defaults: ClassVar[dict[str, Hyperparameter]]
    #: The exponents of the book's priors that differ from them; None if it lacks this population.
    book: ClassVar[dict[str, float] | None] = None
    #: The hyperparameter that each scale coordinate sets, as ``exp(power × coordinate)``.
    scales: ClassVar[dict[str, float]]
    #: The prior with zero pseudo-counts, which is also the likelihood of no data.
    zero_counts: ClassVar[dict[str, float]]
    #: The hyperparameter that the location coordinates set.
    location: ClassVar[str] = "mean"
    #: Whether the location's coordinates are exactly standard normal, and need no integration.
    normal_location: ClassVar[bool] = False
    #: The largest sd that a member can have.
    max_sd: ClassVar[float] = np.inf

    #: The number of coordinates.
    size: int
    #: How many of them, the last, are those of a `normal_location`.
    exact: int = 0
    #: What a fit's display should tell its user.
    remark: str = ""
    #: The least and the most of each log scale that the data can tell from its limit.
    limits: Array
    #: About how many terms the marginal likelihood has, and how many `to_parameters` sums.
    terms: int
    transform_terms: int = 100

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        self.groups = groups
        self.hyperprior = hyperprior
        self.parameters = self.with_priors(hyperprior)

    # What each kind of population states

    def to_parameters(self, coordinates: Array) -> tuple[Parameters, Array]:
        """The hyperparameters at each row of ``coordinates``, and the log Jacobian of that map."""
        raise NotImplementedError

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        """The log probability of all groups' data given the hyperparameters, up to a constant."""
        raise NotImplementedError

    @classmethod
    def moments(cls, at: Parameters) -> Parameters:
        """The ``mean`` and the ``sd`` of the population, where they are not hyperparameters."""
        return {}

    @classmethod
    def matching(cls, new_group: OverNodes) -> Distribution:
        """The member of the family that stands for the plain distribution of a new group."""
        raise NotImplementedError

    def relative_width(self, coordinates: Array) -> Array:
        """The population's sd, in units of the location coordinates."""
        raise NotImplementedError

    @classmethod
    def variance_functions(cls, at: Parameters) -> dict[str, Array]:
        """For each location, how the variance of the family's members depends on it."""
        raise NotImplementedError

    def predictive_scores(self, given: Array, units: slice, at: Parameters) -> tuple[Array, Array]:
        """Some groups' log predictive densities at nodes of the grid, without and with their data.

        ``given`` is their log marginal likelihoods. Those are both, if the grid has all parameters.
        """
        return given, given

    # What follows

    @classmethod
    def with_priors(cls, hyperprior: Hyperprior) -> dict[str, Hyperparameter]:
        """The hyperparameters, with the user's priors in place of the defaults."""
        parameters = dict(cls.defaults)
        for name, given in hyperprior.items():
            prior = cls.book[name] if cls.book and isinstance(given, str) else given
            parameters[name] = parameters[name]._replace(prior=prior, on_log_odds=False)
        return parameters

    @classmethod
    def read_hyperprior(cls, given: Data) -> Hyperprior:
        """A ``hyperprior=`` argument. `BDA` stays only where the book's is not the default."""
        if isinstance(given, str) and given == BDA:
            given = dict.fromkeys(cls.defaults, BDA)
        hyperprior = read_priors({} if given is None else given, cls.defaults, cls.scales)
        from_book = [name for name, prior in hyperprior.items() if isinstance(prior, str)]
        if from_book and cls.book is None:
            raise ValueError(f"The book has no hyperprior for a {cls.family.__name__} population.")
        return {k: v for k, v in hyperprior.items() if k not in from_book or k in (cls.book or ())}

    @classmethod
    def summaries(cls) -> dict[str, tuple[float, float]]:
        """The range of the population's mean and sd, then of its other hyperparameters."""
        ends = {name: each.ends for name, each in cls.defaults.items()}
        return {"mean": (0.0, np.inf), "sd": (0.0, cls.max_sd)} | ends

    @classmethod
    def summary(cls, name: str, at: Parameters) -> Array:
        """The values of one of the `summaries`."""
        return at[name] if name in at else cls.moments(at)[name]

    @classmethod
    def has_data(cls, groups: Likelihoods) -> Array:
        """Which groups have any pseudo-counts."""
        return np.any([groups[key] > 0 for key in cls.zero_counts if key != "mu"], axis=0)

    @classmethod
    def mixture(cls, nodes: Nodes, groups: Likelihoods) -> OverNodes:
        """The plain posterior of ``groups`` over these nodes. Without counts, it is a new one's."""
        centre = nodes.at[cls.location]
        arrays = dict.fromkeys(cls.pooled.by_node, np.zeros(centre.shape)) | nodes.at
        arrays |= {"weights": nodes.weights, "centre": centre}
        arrays["kernel"] = arrays.get(f"{cls.location}_kernel", arrays["kernel"])
        by_group = [name for name in cls.pooled.parameters if name not in cls.pooled.by_node]
        for name, (key, nothing) in zip(by_group, cls.zero_counts.items(), strict=True):
            arrays[name] = groups.get(key, np.full(centre.shape[nodes.weights.ndim :], nothing))
        return cls.pooled.from_arrays(None, None, **arrays)

    def log_density(self, at: Parameters) -> Array:
        """The log posterior density of the hyperparameters, up to a constant."""
        log_prior = sum(each.log_prior(at[name]) for name, each in self.parameters.items())
        return self.log_marginal_likelihood(at) + log_prior

    def within_edges(self, coordinates: Array) -> tuple[Array, Numbers]:
        """Coordinates whose scales lie within their uniform priors, and the log Jacobian.

        The logistic map moves the edges to infinity, so that the density stays smooth.
        """
        log_jacobian: Numbers = 0.0
        for axis, (name, power) in enumerate(self.scales.items()):
            if isinstance(prior := self.hyperprior.get(name), Uniform):
                width = prior.upper - prior.lower
                odds = power * coordinates[:, axis] - np.log(width)
                logs = np.log(prior.lower + width * expit(odds))
                log_jacobian += np.log(width) + log_expit(odds) + log_expit(-odds) - logs
                coordinates = coordinates.copy()
                coordinates[:, axis] = logs / power
        return coordinates, log_jacobian

    @quiet
    def log_posterior(self, coordinates: Array, with_prior: bool = True) -> Array:
        """The log density at each row of ``coordinates``; or the marginal likelihood alone."""
        values = []
        density = self.log_density if with_prior else self.log_marginal_likelihood
        coordinates, of_edges = self.within_edges(coordinates) if with_prior else (coordinates, 0.0)
        for rows in _blocks(coordinates, self.terms):
            at, log_jacobian = self.to_parameters(rows)
            values.append(density(at) + log_jacobian if with_prior else density(at))
        return np.concatenate(values) + of_edges

    @quiet
    def at(self, coordinates: Array) -> Parameters:
        """The hyperparameters at each of many rows of ``coordinates``."""
        blocks = _blocks(self.within_edges(coordinates)[0], self.transform_terms)
        parts = [self.to_parameters(rows)[0] for rows in blocks]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def probe_points(self) -> Array:
        """Coordinates that span the `limits` of the scales, each with about its best location."""
        step = 0.5 * len(self.limits)
        lines = [np.linspace(low, high, 2 + int((high - low) / step)) for low, high in self.limits]
        scales = np.array(list(itertools.product(*lines)))
        return np.pad(scales, [(0, 0), (0, self.size - len(self.limits))])

    def maximum_likelihood(self) -> Nodes:
        """The type-II maximum-likelihood estimate, as one node: L-BFGS from the best probe."""
        from scipy.optimize import minimize

        def objective(rows: Array) -> Array:
            values = self.log_posterior(rows, with_prior=False)
            return np.where(np.isfinite(values), values, -1e300)

        size = self.size
        probes = self.probe_points()
        start = probes[objective(probes).argmax()]
        stencil = np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        around = objective(start + 0.01 * stencil)
        curvature = (2 * around[0] - around[1 : size + 1] - around[size + 1 :]) / 0.01**2
        unit = 1 / np.sqrt(np.maximum(curvature, 1))

        def loss(z: Array) -> tuple[float, Array]:
            values = around[0] - objective(start + unit * (z + _STEP * stencil))
            return values[0], (values[1 : size + 1] - values[size + 1 :]) / (2 * _STEP)

        limits = np.tile([-np.inf, np.inf], (size, 1))
        limits[: len(self.limits)] = self.limits
        bounds = (limits - start[:, None]) / unit[:, None]
        options = {"ftol": 1e-13, "gtol": 1e-6, "maxls": 8, "maxfun": 200}
        found = minimize(loss, stencil[0], jac=True, bounds=bounds, options=options)
        return Nodes(np.ones(1), quiet(self.to_parameters)((start + unit * found.x)[None])[0])

    @quiet
    def kernel_smoothed(self, nodes: Nodes, sets: Array, shares: Array) -> Nodes:
        """Nodes that each stand for a kernel over the locations, and not for a point.

        ``sets`` numbers the set of each node. For each set, ``shares`` of the variance of its
        locations moves into their ``<name>_kernel``. The locations shrink so that the set's mean
        and variance stay as they were (Liu and West 2001).
        """
        rows = Rows(len(sets), shares.shape, sets, weights=nodes.weights)
        share = shares[sets]

        def average(values: Array) -> Array:
            return (rows.sum(values.T).T / rows.count)[..., sets]

        at = dict(nodes.at)
        variances = {}
        for name in self.variance_functions(at):
            values = at[name].T  # categories first, so that the nodes broadcast
            mean = average(values)
            variances[name] = share * average((values - mean) ** 2)
            at[name] = np.where(share > 0, mean + np.sqrt(1 - share) * (values - mean), values).T
        for name, shape in self.variance_functions(at).items():
            kernel = variances[name] * (shape.T / average(shape.T))
            at[f"{name}_kernel"] = np.where(share > 0, kernel, 0.0).T
        return Nodes(nodes.weights, at)

    def require(self, holds: bool | np.bool, problem: str, example: str) -> None:
        """Refuse data under which the posterior is improper."""
        if not holds:
            raise ImproperError(
                f"{problem}, so the hyperprior leaves the posterior improper. "
                f"Give a proper one that suits your data, as in hyperprior={{{example}}}."
            )


class CountTable(NamedTuple):
    """Distinct positive counts, and how often each occurs."""

    counts: Array
    copies: Array

    @classmethod
    def of(cls, counts: Array) -> CountTable:
        distinct, copies = np.unique(counts[counts > 0], return_counts=True)
        return cls(distinct, copies.astype(float))

    def log_rising(self, a: Array) -> Array:
        """``Σ log Γ(a + count) - log Γ(a)`` for each of ``a``. Each term is good to 5e-10."""
        return log_rising(a[:, None], self.counts, direct_below=1e5) @ self.copies


def relative_limits(count: float) -> Array:
    """The `limits` of a relative spread, such as a cv, for data with this ``count`` in all."""
    return np.log([[1 / (EXTREME * max(count, 1)), EXTREME]]) / 2


def in_bins(sizes: Array, *values: Array) -> list[Array]:
    """The mean size of groups of about the same size, then their totals of each of ``values``."""
    codes = np.unique(np.round(3 * np.log(sizes)), return_inverse=True)[1]
    members = (codes == np.arange(codes.max(initial=-1) + 1)[:, None]).astype(float)
    return [members @ sizes / members.sum(axis=1), *(members @ each for each in values)]


def _blocks(rows: Array, terms: int) -> list[Array]:
    step = max(_BLOCK // terms, 1)
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]
