"""Empirical Bayes: the prior under which all groups together are most probable.

A prior is made of one or two `_Block`s, each a location with a strength. Infinite strength is
complete pooling. A scan over strengths finds the right hill, and L-BFGS climbs it.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import optimize, special

from .._numerics.special import quiet
from ..distributions.base import Distribution
from ..statistics import Statistics
from .family import at_cells, under_prior

if TYPE_CHECKING:
    from .fit import Fit

#: The prior that stands for complete pooling is worth this many times all the data.
_POOLED = 1e3
#: The weakest prior is worth this share of one observation.
_WEAKEST = 1e-3
#: A smaller gain in log evidence is rounding.
_NO_GAIN = 1e-6
MAX_CATEGORIES = 100


class _Block(NamedTuple):
    """Each group's estimate is ``totals / weights``; the prior's strength is in the same units."""

    what: str
    totals: np.ndarray
    weights: np.ndarray
    weakest: float
    #: From an average of the estimates to free coordinates, and from those to parameters.
    link: Callable[[np.ndarray], np.ndarray]
    parameters: Callable[[np.ndarray, np.ndarray], dict[str, Any]]

    @property
    def bounds(self) -> tuple[float, float]:
        return math.log(self.weakest), math.log(_POOLED * max(self.weights.sum(), self.weakest))

    def guess(self, log_strength: float) -> np.ndarray:
        """Coordinates with this strength, and about the best location for it."""
        share = 1 / (self.weights + math.exp(log_strength))
        return np.append(self.link(share @ self.totals / (share @ self.weights)), log_strength)


def fit_prior(fit: Fit) -> Distribution:
    """The prior that maximises the summed log evidence of the groups of ``fit``.

    Warns if the optimum is at a limit (complete pooling, or none), and returns a prior near it.
    """
    if np.count_nonzero(fit.statistics.n) < 2:
        raise ValueError(
            "fit_prior learns from the differences between groups, so it needs data in at least "
            "two. Give each row's group with by=, or the observations' dimension with dim=."
        )
    groups, blocks = _read(fit)
    ends = np.cumsum([len(block.guess(0)) for block in blocks])

    def parameters(points: np.ndarray) -> dict[str, Any]:
        pieces = zip(blocks, np.split(points, ends[:-1], axis=1), strict=True)
        found = [block.parameters(piece[:, :-1], np.exp(piece[:, -1])) for block, piece in pieces]
        return {key: value for part in found for key, value in part.items()}

    def evidence(points: np.ndarray) -> np.ndarray:
        step = max(50_000 // (len(groups.copies) * fit.size), 1)
        pieces = (points[i : i + step] for i in range(0, len(points), step))
        return np.concatenate([groups.evidence(parameters(piece)) for piece in pieces])

    def varied(point: np.ndarray, k: int, log_strengths: Any) -> np.ndarray:
        points, guesses = (
            np.tile(point, (len(log_strengths), 1)),
            map(blocks[k].guess, log_strengths),
        )
        points[:, ends[k - 1] if k else 0 : ends[k]] = list(guesses)
        return points

    point = np.concatenate([block.guess(np.mean(block.bounds)) for block in blocks])
    limits = np.tile([-np.inf, np.inf], (len(point), 1))
    for k, block in enumerate(blocks):
        low, high = limits[ends[k] - 1] = block.bounds
        scan = varied(point, k, np.linspace(low, high, 3 + int(high - low) // 2))
        point = scan[evidence(scan).argmax()]
    point = _climb(evidence, point, limits)

    for k, block in enumerate(blocks):
        pooled = varied(point, k, block.bounds[1:])[0]
        held = limits.copy()
        held[ends[k] - 1] = block.bounds[1]
        if len(blocks) > 1:  # alone, a block's guess is already its best
            pooled = _climb(evidence, pooled, held)
        if np.subtract(*evidence(np.array([point, pooled]))) < _NO_GAIN:
            point, limits = pooled, held
            message = (
                f"The groups' {block.what} differ no more than chance would make them, so the "
                "evidence is highest at complete pooling. The prior returned is very tight there: "
                "it gives every group the pooled estimate, with intervals that are too narrow."
            )
        elif point[ends[k] - 1] < block.bounds[0] + 1e-6:
            message = (
                f"The groups' {block.what} are so extreme that the evidence is highest with no "
                "pooling at all. The prior returned is very vague."
            )
        else:
            continue
        warnings.warn(message, stacklevel=3)
    best = {key: value[0] for key, value in parameters(point[None]).items()}
    return fit.model.family.from_arrays(None, fit.names if "a" in best else None, **best)


class _Groups(NamedTuple):
    """A bound model and its statistics along one axis, and how often each entry occurs."""

    model: Any
    statistics: Statistics
    copies: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> _Groups:
        aligned = fit.aligned
        cells = np.flatnonzero(np.broadcast_to(aligned.statistics.n > 0, aligned.shape))
        return cls(*aligned.at(cells), np.ones(len(cells)))

    def update(self, prior: dict[str, Any]) -> tuple[Any, Any]:
        """The model bound to a prior with these parameters, and the posterior."""
        model = under_prior(self.model, self.model.family.from_arrays(**prior))
        return model, model.update(self.statistics).plain

    def distinct(self, keys: np.ndarray) -> _Groups:
        """One group for each distinct row of ``keys``."""
        order = np.lexsort(keys.T)
        starts = np.flatnonzero(np.diff(keys[order], axis=0, prepend=np.nan).any(axis=1))
        cells, copies = order[starts], np.diff(starts, append=len(keys))
        model = at_cells(self.model, self.copies.shape, cells)
        return _Groups(model, self.statistics.map(lambda v: v[cells]), copies)

    @quiet
    def evidence(self, priors: dict[str, np.ndarray]) -> np.ndarray:
        """The summed log evidence under each prior along the first axis."""
        model, posterior = self.update({key: value[:, None] for key, value in priors.items()})
        total = (model.evidence(self.statistics, posterior) * self.copies).sum(axis=1)
        return np.where(np.isfinite(total), total, -1e300)


def _climb(
    evidence: Callable[[np.ndarray], np.ndarray], start: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """The maximum near ``start``, sought in units of each coordinate's standard error."""
    size = len(start)
    stencil = np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    around = evidence(start + 0.01 * stencil)
    curvature = (2 * around[0] - around[1 : size + 1] - around[size + 1 :]) / 0.01**2
    unit = 1 / np.sqrt(np.maximum(curvature, 1))

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        values = around[0] - evidence(start + unit * (z + 0.002 * stencil))
        return values[0], (values[1 : size + 1] - values[size + 1 :]) / 0.004

    bounds = (limits - start[:, None]) / unit[:, None]
    options = {"ftol": 1e-13, "gtol": 1e-5, "maxls": 8, "maxfun": 200}
    found = optimize.minimize(loss, stencil[0], jac=True, bounds=bounds, options=options)
    return start + unit * found.x


@quiet
def _read(fit: Fit) -> tuple[_Groups, list[_Block]]:
    """Read each group's estimate off its posterior under a prior that is worth nothing."""
    family = fit.model.family.__name__
    if family not in _FAMILIES:
        raise TypeError(
            f"fit_prior is for models whose prior is one of {', '.join(_FAMILIES)}; "
            f"{type(fit.model).__name__}'s is a {family}."
        )
    nothing, read = _FAMILIES[family]
    nothing = {"a": np.zeros(fit.size)} if family == "Dirichlet" else nothing
    groups = _Groups.of(fit)
    alone = groups.update(nothing)[1].map_batch(lambda values: values).arrays
    # Groups with the same posterior differ in evidence only by a constant.
    return groups.distinct(np.column_stack(list(alone.values()))), read(**alone)


def _shares(counts: np.ndarray, kind: str, parameters: Callable[..., Any]) -> list[_Block]:
    if not counts.any(axis=0).all():
        raise ValueError(
            f"fit_prior needs {kind} at least once in some group; otherwise the best prior is "
            "that it never happens. State a prior yourself."
        )

    def link(shares: np.ndarray) -> np.ndarray:
        return np.log(shares[1:] / shares[0])

    def concentrations(logits: np.ndarray, strength: np.ndarray) -> dict[str, Any]:
        return parameters(special.softmax(np.pad(logits, [(0, 0), (1, 0)]), 1) * strength[:, None])

    return [_Block("proportions", counts, counts.sum(axis=1), _WEAKEST, link, concentrations)]


def _beta(alpha: np.ndarray, beta: np.ndarray) -> list[_Block]:
    counts = np.column_stack([alpha, beta])
    return _shares(counts, "each outcome", lambda a: {"alpha": a[:, 0], "beta": a[:, 1]})


def _dirichlet(a: np.ndarray) -> list[_Block]:
    if not 2 <= a.shape[1] <= MAX_CATEGORIES:
        raise ValueError(f"fit_prior takes 2 to {MAX_CATEGORIES} categories, not {a.shape[1]:,}.")
    return _shares(a, "each category", lambda a: {"a": a})


def _gamma(alpha: np.ndarray, beta: np.ndarray, what: str = "parameters") -> list[_Block]:
    if not (alpha.any() and beta.any()):
        raise ValueError(
            "fit_prior needs some events, or some spread within a group; without any, the best "
            "prior is a point at zero or infinity. State a prior yourself."
        )

    def parameters(log_rate: np.ndarray, strength: np.ndarray) -> dict[str, Any]:
        return {"alpha": np.exp(log_rate[:, 0]) * strength, "beta": strength}

    weakest = _WEAKEST * (beta / (alpha + 1))[beta > 0].min()
    return [_Block(what, alpha[:, None], beta, weakest, np.log, parameters)]


def _means(mu: np.ndarray, weights: np.ndarray, variance: float, strength_as: Any) -> _Block:
    """Means whose sampling variances are about ``variance / weights``."""
    origin = mu[weights.argmax()]
    unit = np.sqrt(np.ptp(mu) ** 2 + variance / weights.min())

    def parameters(offset: np.ndarray, strength: np.ndarray) -> dict[str, Any]:
        return {"mu": origin + unit * offset[:, 0], **strength_as(strength)}

    totals = (weights * ((mu - origin) / unit))[:, None]
    return _Block("means", totals, weights, _WEAKEST * variance / unit**2, np.asarray, parameters)


def _normal(mu: np.ndarray, sigma: np.ndarray) -> list[_Block]:
    least = sigma.min()
    return [_means(mu, (least / sigma) ** 2, least**2, lambda s: {"sigma": least / np.sqrt(s)})]


def _both(mu: np.ndarray, kappa: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> list[_Block]:
    spreads = _gamma(alpha, beta, "variances")
    variance = (beta / alpha)[beta > 0].min()
    return [*spreads, _means(mu, kappa, variance, lambda strength: {"kappa": strength})]


_SHAPES = {"alpha": 0.0, "beta": 0.0}
_JOINT = {"mu": 0.0, "kappa": 0.0, "alpha": -0.5, "beta": 0.0}
#: By family: the prior that is worth nothing, and the blocks given the posteriors under it.
_FAMILIES: dict[str, tuple[dict[str, Any], Callable[..., list[_Block]]]] = {
    "Beta": (_SHAPES, _beta),
    "Dirichlet": ({}, _dirichlet),
    "Gamma": (_SHAPES, _gamma),
    "InverseGamma": (_SHAPES, _gamma),
    "Normal": ({"mu": 0.0, "sigma": np.inf}, _normal),
    "NormalGamma": (_JOINT, _both),
    "NormalInverseGamma": (_JOINT, _both),
}
