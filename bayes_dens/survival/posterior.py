"""One group's posterior of a Weibull's shape ``k``, with the scale integrated out.

Given ``k``, the model is `WeibullScale`: ``scale^k`` is inverse gamma, with the prior's worth plus
the events as its shape, and ``worth × guess^k + Σ x^k`` as its scale (Soland 1969). That leaves one
integral. No statistic is sufficient for it, so the rows are kept.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import gammaln, ndtr, softmax

from .._numerics.cubature import Accuracy
from .._numerics.posterior import GridPosterior, IntegrationError, integrate
from .._numerics.special import quiet
from .._types import Array
from ..conjugate.conditional import Nodes
from ..distributions.derived.tabulated import (
    SCORES,
)
from ..distributions.scalar.continuous import Gamma
from ..errors import ImproperError
from .distributions import log_conditional

#: The shapes at which the conjugate posterior is kept. The tests hold this many to a plain grid.
_NODES = 128
#: The grid goes far out, since the scale's upper tail depends on shapes near 0.
_ACCURACY = Accuracy(tolerance=1e-4, negligible=1e-11)
_BLOCK = 2**16


class WeibullPrior(NamedTuple):
    """``k ~ shape`` and ``(guess / scale)^k ~ Gamma(worth, worth)``. None is the reference."""

    shape: Gamma | None
    guess: float | None
    worth: float

    @property
    def is_proper(self) -> bool:
        return self.shape is not None and self.guess is not None

    def __str__(self) -> str:
        scale = f"{self.guess:.12g}, worth={self.worth:.12g}" if self.guess else "'reference'"
        return f"shape={self.shape or 'reference'!r}, scale={scale}"


@dataclass(frozen=True, eq=False)
class ShapePosterior:
    """The prior, and the data in a unit that no time exceeds.

    Attributes
    ----------
    logs, counts : ndarray
        The logarithms of the distinct times, and how often each occurred.
    events, event_logs : float
        The number of uncensored times, and the sum of their logarithms.
    """

    prior: WeibullPrior
    unit: float
    logs: Array
    counts: Array
    events: float
    event_logs: float

    @classmethod
    def of(cls, prior: WeibullPrior, times: Array, events: Array, counts: Array) -> ShapePosterior:
        """From rows of a time, with how many events and how many subjects ended then."""
        unit = times.max(initial=prior.guess or 0.0) or 1.0
        distinct, which = np.unique(times, return_inverse=True)
        logs = np.log(distinct / unit)
        totals = np.bincount(which, counts)
        return cls(prior, unit, logs, totals, events.sum(), events @ logs[which])

    @property
    def alpha(self) -> float:
        return self.events + (self.prior.worth if self.prior.guess else 0.0)

    @functools.cached_property
    def is_proper(self) -> bool:
        """Whether the density of the shape is integrable both near 0 and far out."""
        if self.prior.shape is not None:
            return self.alpha > 0
        # Near 0 it goes as k^(events - 1), or k^(events - 2) under the reference for the scale.
        enough = self.events >= (1 if self.prior.guess else 2)
        guess_is_short = (self.prior.guess or self.unit) < self.unit
        return enough and (self.event_logs < 0 or guess_is_short)

    def log_totals(self, shapes: Array) -> Array:
        """``log(worth × guess^k + Σ x^k)`` for each shape ``k``."""
        totals = np.zeros(len(shapes))
        step = max(_BLOCK // max(len(shapes), 1), 256)
        for start in range(0, len(self.logs), step):
            block = slice(start, start + step)
            totals += np.exp(np.multiply.outer(shapes, self.logs[block])) @ self.counts[block]
        if self.prior.guess:
            totals += self.prior.worth * (self.prior.guess / self.unit) ** shapes
        return np.log(totals)

    def log_joint(self, shapes: Array, log_totals: Array) -> Array:
        """The log density of the data and the shape, with the scale integrated out."""
        shape, guess, worth = self.prior
        total = -np.log(shapes) if shape is None else shape.raw.logpdf(shapes)
        total += self.events * np.log(shapes / self.unit) + (shapes - 1) * self.event_logs
        total += gammaln(self.alpha) - self.alpha * log_totals
        if not guess:
            return total - np.log(shapes)
        return total + worth * (np.log(worth) + shapes * np.log(guess / self.unit)) - gammaln(worth)

    @functools.cached_property
    def grid(self) -> GridPosterior:
        """Over ``log k``."""

        def log_density(rows: Array) -> Array:
            shapes = np.exp(rows[:, 0])
            return self.log_joint(shapes, self.log_totals(shapes)) + rows[:, 0]

        try:
            return integrate(
                log_density, np.zeros((1, 1)), None, (1 + self.events) ** -0.5, _ACCURACY
            )
        except IntegrationError:
            raise ValueError(
                "The shape's posterior is too vague to integrate. Give shape a firmer prior, such "
                "as Gamma(2, 1)."
            ) from None

    @functools.cached_property
    @quiet
    def nodes(self) -> Nodes:
        """A finer grid than the integral needs: the scale may move fast with the shape.

        At each node, ``(root / scale)^shape ~ Gamma(alpha, 1)``.
        """
        grid = self.grid.one_grid.grid
        first, last = grid.indices(self.grid.nodes[[0, -1]])
        indices = np.linspace(first, last, _NODES)
        shapes = np.exp(grid.points(indices)[:, 0])
        log_totals = self.log_totals(shapes)
        widths = shapes * grid.stretches(indices)[:, 0]
        weights = softmax(self.log_joint(shapes, log_totals) + np.log(widths))
        log_roots = np.log(self.unit) + log_totals / shapes
        at = {"shapes": shapes, "log_roots": log_roots, "alpha": np.full(_NODES, self.alpha)}
        return Nodes(weights, at)

    @functools.cached_property
    def quantiles(self) -> Array:
        """The table of the shape's `QuantileTable`."""
        return np.exp(self.grid.marginal(0).ppf(ndtr(SCORES)))

    def arrays(self) -> dict[str, Array]:
        """The parameters of this group's `ShapeAndScale`."""
        weights, at = self.nodes
        log_totals = (at["log_roots"] - np.log(self.unit)) * at["shapes"]
        between = CubicSpline(np.log(at["shapes"]), log_totals)(np.log(self.quantiles))
        tables = {"quantiles": self.quantiles, "log_totals": between, "unit": np.array(self.unit)}
        return at | {"weights": weights} | tables

    @quiet
    def logpdf(self, shapes: Array, scales: Array) -> Array:
        """The joint log density, from the rows and not from a table."""
        log_totals = self.log_totals(shapes)
        given = log_conditional(shapes, scales, self.unit, log_totals, self.alpha)
        return self.log_joint(shapes, log_totals) - self.grid.log_evidence + given

    def leave_one_out(self, times: Array, events: Array, labels: Array) -> Array:
        """`scores_on_grid` for this group's rows, which are one subject each."""
        from ..results.loo import scores_on_grid

        log_shapes = self.grid.nodes[:, 0]
        shapes = np.exp(log_shapes)
        log_totals = self.log_totals(shapes)
        rows, first, which = np.unique(np.c_[times, events], True, True, axis=0)

        def conditional(some: slice) -> tuple[Array, Array]:
            """Given the shape, ``x^k`` has a Lomax predictive distribution."""
            time, event = rows[some].T[..., None]
            log_shares = shapes * np.log(time / self.unit) - log_totals
            hazard = log_shapes - np.log(time) + log_shares
            alpha = self.alpha - event
            without = event * (hazard + np.log(alpha)) + alpha * np.log1p(-np.exp(log_shares))
            again = (self.alpha + event) * np.log1p(np.exp(log_shares))
            return without, event * (hazard + np.log(self.alpha)) - again

        def refit(unit: int) -> float:
            kept = np.arange(len(times)) != first[unit]
            without = ShapePosterior.of(self.prior, times[kept], events[kept], np.ones(kept.sum()))
            if not without.is_proper:
                raise ImproperError(
                    f"Without row {labels[first[unit]]}, the posterior is improper. "
                    "Give shape a Gamma and scale a guess."
                )
            return self.grid.log_evidence - without.grid.log_evidence

        log_density = self.log_joint(shapes, log_totals) + log_shapes
        scores = scores_on_grid(self.grid.weights, log_density, len(rows), conditional, refit)
        return scores[:, which]
