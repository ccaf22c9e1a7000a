"""The distributions of a Weibull's shape ``k``, its scale and the next lifetime, over nodes.

Given ``k``, the moment of order ``r`` of the scale, or of the next lifetime, is finite only if
``k > r / (worth + events)``. Every prior leaves the smaller shapes some posterior mass, so neither
has a finite moment of any positive order. The shape's tail is exponential, so it has them all.
"""

from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from .. import display
from .._data.arrays import REAL
from .._numerics.special import log_gamma_draws
from .._types import Array, Data, Shape
from ..conjugate.conditional import Nodes, NumericalJoint
from ..distributions.base import Parameter
from ..distributions.derived.mixture import ExplicitMixture, Mixture, mixture_of
from ..distributions.derived.tabulated import (
    ChebyshevTable,
    HeavyLogTable,
    QuantileTable,
    as_table,
)
from ..distributions.derived.transformed import InverseGammaRoot, LogOfGamma
from ..distributions.scalar.positive import BetaPrime

#: Scales are clipped to this logarithm, short of overflow. Only shapes near 0 reach it.
_MAX_LOG = 600.0


def log_conditional(
    shapes: Array, scales: Array, unit: Array | float, log_totals: Array, alpha: Array | float
) -> Array:
    """The log density of the scale given the shape."""
    log_gammas = log_totals - shapes * np.log(scales / unit)
    return alpha * log_gammas - np.exp(log_gammas) - gammaln(alpha) + np.log(shapes / scales)


def _clipped_exp(logs: Array) -> Array:
    return np.exp(logs.clip(-_MAX_LOG, _MAX_LOG))


class _OverShapes(Mixture):
    """The shapes near 0 make every moment infinite, although the nodes may stop short of them."""

    def _mean(self) -> Array:
        return np.full(self.batch_shape, np.inf)

    _var = _mean

    def __repr__(self) -> str:
        median = display.array(self.plain.median())
        return f"{type(self).__name__}(median={median}){self._over()}"


class LifetimeScale(_OverShapes, ExplicitMixture):
    """The posterior of a Weibull's scale, median or mean, over shapes. No moment is finite."""

    family = InverseGammaRoot


class NextLifetime(_OverShapes, ExplicitMixture):
    """A Weibull's predictive distribution, over shapes. No moment is finite."""

    family = BetaPrime


def _log_roots(nodes: Nodes, name: str) -> Array:
    """At each node, ``(root / variable)^shape ~ Gamma(alpha, 1)`` for the variable of this name."""
    shapes = nodes.at["shapes"]
    log_factors = {"median": np.log(np.log(2)) / shapes, "mean": gammaln(1 + 1 / shapes)}
    return nodes.at["log_roots"] + log_factors.get(name, 0.0)


def lifetime_scale(nodes: Nodes, name: str) -> Mixture:
    """The plain posterior of the ``"scale"``, or of a lifetime's ``"median"`` or ``"mean"``."""
    weights, at = nodes
    given: Data = {"alpha": at["alpha"], "scale": _clipped_exp(_log_roots(nodes, name))}
    return LifetimeScale.from_arrays(weights=weights, power=at["shapes"], **given)


def tabulated_scale(nodes: Nodes, name: str, units: Array) -> HeavyLogTable | Mixture:
    """`lifetime_scale` as a table of its logarithm, whose losses a comparison caps.

    One that is too vague to tabulate stays as it is, and its losses are infinite.
    """
    weights, at = nodes
    log_units = np.log(units)
    totals = np.exp(at["shapes"] * (_log_roots(nodes, name) - log_units[..., None]))
    given = LogOfGamma.from_arrays(alpha=at["alpha"], beta=totals, power=-at["shapes"])
    logs = as_table(mixture_of(weights, given))
    if not isinstance(logs, ChebyshevTable):
        return lifetime_scale(nodes, name)
    moved = {key: logs.arrays[key] + log_units for key in ("centre", "expectation")}
    return HeavyLogTable.from_arrays(None, None, **logs.arrays | moved)


def next_lifetime(nodes: Nodes) -> Mixture:
    """The plain predictive distribution."""
    weights, at = nodes
    given: Data = {"alpha": np.ones_like(weights), "beta": at["alpha"], "power": at["shapes"]}
    return NextLifetime.from_arrays(weights=weights, scale=_clipped_exp(at["log_roots"]), **given)


class ShapeAndScale(NumericalJoint):
    """The posterior of a Weibull's ``"shape"`` and ``"scale"``.

    The shape has a table of ``quantiles``, with `ShapePosterior.log_totals` at each. Given the
    shape, the scale is conjugate. Its marginal is the mixture over `ShapePosterior.nodes`.
    """

    variables: ClassVar = {"shape": 0, "scale": 0}
    parameters: ClassVar = {"unit": Parameter(REAL)} | dict.fromkeys(
        ("quantiles", "log_totals", "weights", "shapes", "log_roots", "alpha"), Parameter(REAL, 1)
    )

    def _marginal(self, variable: str) -> Mixture | QuantileTable:
        if variable == "scale":
            return lifetime_scale(Nodes(self.arrays["weights"], self.arrays), variable)
        return QuantileTable.from_arrays(quantiles=self.arrays["quantiles"], lower=0, upper=np.inf)

    def _log_totals(self, levels: Array) -> Array:
        """At the shape's quantiles of these levels. They fall with it, so their negative is one."""
        table = -self.arrays["log_totals"]
        negative = QuantileTable.from_arrays(
            quantiles=table, lower=table[..., 0], upper=table[..., -1]
        )
        return -negative.raw.ppf(levels)

    def _logpdf(self, shapes: Array, scales: Array) -> Array:  # type: ignore[override]
        own, marginal = self.arrays, self._marginal("shape").raw
        log_totals = self._log_totals(marginal.cdf(shapes))
        given = log_conditional(shapes, scales, own["unit"], log_totals, own["alpha"][..., 0])
        outside = (shapes <= 0) | (scales <= 0) | np.isinf(shapes) | np.isinf(scales)
        return np.where(outside, -np.inf, marginal.logpdf(shapes) + given)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> dict[str, Array]:
        levels = rng.random(shape)
        shapes = self._marginal("shape").raw.ppf(levels)
        log_gammas = log_gamma_draws(rng, self.arrays["alpha"][..., 0], shape)
        log_scales = np.log(self.arrays["unit"]) + (self._log_totals(levels) - log_gammas) / shapes
        return {"shape": shapes, "scale": _clipped_exp(log_scales)}
