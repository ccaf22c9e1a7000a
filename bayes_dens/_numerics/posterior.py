"""The posterior of one to three numbers: its modes, evidence, marginals, nodes and draws.

Whatever is "conjugate given a few numbers" comes here for those numbers: a hierarchy's
hyperparameters, the Weibull shape, what `collapse` leaves of a PyMC model, and the exact check.
So they share one search for modes, and one rule for when to give up.
"""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from .._types import Array, Numbers
from .cubature import Accuracy, Cubature, GridMarginal, Marginal, cubature
from .modes import LogDensity, Mode, find_modes, valley_depths
from .special import quiet

#: The most coordinates that are integrated. Each one multiplies the nodes by 20 or more.
MAX_COORDINATES = 3
#: The most error in any probability that is accepted. It is less than the standard error of a
#: probability of 1/2 from 4,000 independent draws, 0.008, so no sampler would do better.
MAX_ERROR = 5e-3
#: The most modes that are integrated. The cost grows as their square, and a search that has found
#: more has probably missed some.
_MAX_MODES = 64


class IntegrationError(ArithmeticError):
    """The density is zero wherever it was tried, is improper, or is too rough for the grid."""


@dataclass(frozen=True)
class GridPosterior:
    """A density over unbounded coordinates, known to within ``error`` in any probability.

    Build one with `integrate`. Modes that overlap share a grid, and far ones have one each.

    Attributes
    ----------
    modes : list of Mode
        Those with any mass, the most massive first.
    """

    log_density: LogDensity
    modes: list[Mode]
    grids: list[Cubature]

    @property
    def error(self) -> float:
        """At most `MAX_ERROR`. For a smooth density, the evidence and moments are much better."""
        return max(grid.error for grid in self.grids)

    @property
    def log_evidence(self) -> float:
        """The log of the density's integral."""
        return float(np.logaddexp.reduce([grid.log_normaliser for grid in self.grids]))

    @cached_property
    def _shares(self) -> Array:
        return softmax([grid.log_normaliser for grid in self.grids])

    @cached_property
    def nodes(self) -> Array:
        """Points, one a row: ``weights @ f(nodes)`` is the expectation of a smooth ``f``."""
        return np.concatenate([grid.nodes for grid in self.grids])

    @cached_property
    def weights(self) -> Array:
        """Of the nodes; they sum to 1."""
        pairs = zip(self._shares, self.grids, strict=True)
        return np.concatenate([share * grid.weights for share, grid in pairs])

    @cached_property
    def one_grid(self) -> Cubature:
        """All modes on one grid, for a caller that works along its rows."""
        if len(self.grids) == 1:
            return self.grids[0]
        return _shared_grid(self.log_density, self.modes, self.grids[0].accuracy)

    def marginal(self, axis: int) -> Marginal:
        """The distribution of a coordinate. A strongly correlated one costs another integration."""
        return Marginal(self._shares, [_accepted(grid.marginal(axis)) for grid in self.grids])

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Independent draws, one a row. The density is not evaluated again."""
        which = rng.choice(len(self.grids), count, p=self._shares)
        rows = np.empty((count, len(self.modes[0].point)))
        for number, grid in enumerate(self.grids):
            rows[which == number] = grid.sample(rng, int(np.sum(which == number)))
        return rows

    @quiet  # the density is zero off the grids
    def log_proposal(self, rows: Array) -> Array:
        """The log density of `sample`'s draws, which is close to the posterior's."""
        return np.log(self._shares @ [grid.proposal(rows) for grid in self.grids])

    @property
    def has_walls(self) -> bool:
        """Whether the density is zero at some node, so that a draw may fall where it is zero."""
        return any(grid.has_walls for grid in self.grids)

    def refined(self, accuracy: Accuracy) -> "GridPosterior":
        """The same density and modes, integrated again."""
        return integrate_about(self.log_density, self.modes, accuracy)

    @quiet
    def covering(self, points: Array) -> "GridPosterior":
        """This, or a new integration if some of the points lie on a mode that it has missed."""
        missed = points[np.any([grid.misses(points) for grid in self.grids], axis=0)]
        return self.including(missed) if len(missed) else self

    @quiet
    def including(self, points: Array) -> "GridPosterior":
        """A new integration, with the modes above these points too."""
        accuracy = self.grids[0].accuracy
        starts = np.array([mode.point for mode in self.modes])
        highest = points[np.argsort(-self.log_density(points))[:_MAX_MODES]]
        # Short first steps keep a climb from leaving a spike for the mode that it stands on.
        scale = self.modes[0].sds / 1000
        return integrate(self.log_density, np.concatenate([starts, highest]), None, scale, accuracy)


@quiet
def integrate(
    log_density: LogDensity,
    starts: Array | None = None,
    probes: Array | None = None,
    scale: Numbers = 1.0,
    accuracy: Accuracy | None = None,
) -> GridPosterior:
    """Integrate ``exp(log_density)`` over the whole line, plane or space.

    Parameters
    ----------
    log_density
        Of each row of an array of shape ``(n, d)``, up to a constant. NaN counts as ``-inf``. It
        may get thousands of rows at once, so work in blocks if each takes much memory.
    starts : array, optional
        Points as rows. The mode above each is taken in.
    probes : array, optional
        Points that span the region in which to look for modes; see `find_modes`. Any other mode is
        taken in only if mass leads to it.
    scale
        A guess at each coordinate's sd.

    Raises
    ------
    IntegrationError
        If the error in a probability would be over `MAX_ERROR`.

    Examples
    --------
    >>> found = integrate(lambda x: 3 * x[:, 0] - np.exp(x[:, 0]), np.zeros((1, 1)))  # Γ(3) = 2
    >>> float(np.exp(found.log_evidence).round(6)), found.error < 1e-4
    (2.0, True)
    """
    density = without_nan(log_density)
    accuracy = accuracy or Accuracy()
    none = next(rows for rows in (starts, probes) if rows is not None)[:0]
    starts, probes = (none if rows is None else rows for rows in (starts, probes))
    [modes] = find_modes(density, starts, scale, [probes], accuracy.negligible)
    return integrate_about(density, modes, accuracy)


def without_nan(log_density: LogDensity) -> LogDensity:
    """The same density, with zero wherever it is undefined or infinite."""

    def density(rows: Array) -> Array:
        values = log_density(rows)
        return np.where(np.isfinite(values), values, -np.inf)

    return density


@quiet
def integrate_about(
    log_density: LogDensity, modes: list[Mode], accuracy: Accuracy
) -> GridPosterior:
    """`integrate` for known modes, and a density that is never NaN.

    Each mode gets a grid of its own if deep valleys part them. Otherwise all share one.
    """
    if not modes:
        raise IntegrationError("the density is zero at every point that was tried")
    if len(modes) > _MAX_MODES:
        raise IntegrationError(f"the density has more than {_MAX_MODES} modes")
    others = np.array([mode.point for mode in modes[1:]])
    deep = -np.log(accuracy.tolerance)
    if len(others) and valley_depths(log_density, others, modes[0]).min() > deep:
        with contextlib.suppress(IntegrationError):
            grids = [_own_grid(log_density, mode, modes, accuracy) for mode in modes]
            return GridPosterior(log_density, modes, grids)
    return GridPosterior(log_density, modes, [_shared_grid(log_density, modes, accuracy)])


def _own_grid(
    log_density: LogDensity, own: Mode, modes: list[Mode], accuracy: Accuracy
) -> Cubature:
    """Over the region where ``own`` is the nearest of the modes, each in its own units."""

    def within(rows: Array) -> Array:
        least = np.min([mode.lengths(rows - mode.point) for mode in modes], axis=0)
        return np.where(own.lengths(rows - own.point) <= least, log_density(rows), -np.inf)

    return _accepted(cubature(within, [own], accuracy))


def _shared_grid(log_density: LogDensity, modes: list[Mode], accuracy: Accuracy) -> Cubature:
    """Centred on the narrowest mode, since cells grow with their distance from the centre."""
    by_width = sorted(modes, key=lambda mode: mode.log_mass - mode.height)
    return _accepted(cubature(log_density, by_width, accuracy))


def _accepted[T: (Cubature, GridMarginal)](integral: T) -> T:
    """The one rule for when to give up."""
    if not integral.error <= MAX_ERROR:
        raise IntegrationError("the density is improper, or too rough to integrate")
    return integral
