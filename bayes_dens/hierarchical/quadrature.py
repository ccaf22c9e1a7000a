"""The posterior of a population with two or three hyperparameters, by adaptive quadrature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from .._numerics.cubature import Accuracy, gauss_rule
from .._numerics.posterior import IntegrationError, integrate
from .._numerics.special import LOG_2PI, quiet
from .._types import Array
from ..conjugate.conditional import Nodes, Parameters
from ..distributions.derived.tabulated import SCORES
from ..errors import ImproperError
from .population import Population

# Unless one says otherwise, the constants below trade nodes for accuracy. Together they give the
# errors to which tests/hierarchical/test_accuracy.py holds the fits.
_ACCURACY = Accuracy(tolerance=1e-3, negligible=1e-9)
#: The error allowed to Gauss's rule for the location at one scale, and the most nodes it may take.
_GAUSS_ERROR = 1e-7
_MOST_GAUSS = 6
#: Quasi-random joint nodes, for a population with moderators.
_SOBOL = 1024
#: A mixture is smooth if its components' sd is at least this many steps between nodes: the ripple
#: of evenly spaced normal densities is then 2 exp(-2π² 0.9²), or 2e-7.
_OVERLAP = 0.9
#: Populations narrower than this share of their location's sd are merged.
_POOLED = 0.25
#: Unless that moves their locations by more than this, in sds and weighted by their mass. With rare
#: events, the prior ties the location to the scale. The error is about a tenth of this.
_DRIFT = 2e-3


class Resolution(NamedTuple):
    """How closely nodes are to follow the posterior."""

    #: The error that leaving out every second node may cause.
    error: float
    #: The weight below which a node is dropped.
    least: float
    #: The least step along a location, in its sds. Narrower components are kernel-smoothed.
    step: float


_FINE = Resolution(error=1e-5, least=1e-9, step=0.25)
#: For comparisons, which cost much more a node, and for two locations, which take many more.
_COARSE = Resolution(error=1e-3, least=1e-6, step=0.6)


#: A quadrature over the location at one scale: relative weights, and coordinates.
type LocationRule = tuple[Array, Array]


class GridHyperposterior:
    """The hyperparameters on a grid. A location that is exactly normal is not on the grid."""

    def __init__(self, population: Population) -> None:
        self.population = population

        def log_density(points: Array) -> Array:
            return population.log_posterior(self._whole(points))

        probes = population.probe_points()[:, : population.size - population.exact]
        try:
            self.cubature = integrate(log_density, None, probes, 0.7, _ACCURACY).one_grid
        except IntegrationError:
            raise ImproperError(
                "The posterior of the population could not be integrated: it is improper, or "
                "nearly so. Add groups, or give a tighter hyperprior=."
            ) from None

    @property
    def log_normaliser(self) -> float:
        """The log of the integral of `Population.log_density`."""
        return self.cubature.log_normaliser + self.population.exact * LOG_2PI / 2

    def mode(self) -> Parameters:
        """The hyperparameters at the mode of the coordinates, as one node."""
        return self.population.at(self._whole(self.cubature.modes[0].point[None]))

    def nodes_and_probes(self) -> tuple[Nodes, Array]:
        """All nodes, then the probe points with weight 0; and the log density at each."""
        nodes = self._whole(self.cubature.nodes)
        points = np.vstack([nodes, self.population.probe_points()])
        weights = np.pad(self.cubature.weights, (0, len(points) - len(nodes)))
        log_density = self.population.log_posterior(points)
        kept = np.isfinite(log_density)
        return Nodes(weights[kept], self.population.at(points[kept])), log_density[kept]

    def _whole(self, points: Array) -> Array:
        """Points of the grid as coordinates, with a normal location at its mean."""
        return np.column_stack([points, np.zeros((len(points), self.population.exact))])

    def _nodes(self, weights: Array, coordinates: Array, least: float) -> Nodes:
        """Those that have more than the ``least`` weight."""
        kept = weights > least
        return Nodes(weights[kept] / weights[kept].sum(), self.population.at(coordinates[kept]))

    def _coarse(self, tolerance: float) -> tuple[Array, Array]:
        """The weights and points of the fewest nodes of the grid that give expectations."""
        strides = self.cubature.strides(tolerance)
        masses = self.cubature.masses[tuple(slice(None, None, each) for each in strides)]
        points = self.cubature.grid.points(np.argwhere(masses > 0) * strides)
        return masses[masses > 0] / masses.sum(), points

    def _rows(self, tolerance: float) -> tuple[Array, Array]:
        """The fewest indices along the scale that give expectations, and their masses."""
        masses = self.cubature.masses.reshape(len(self.cubature.masses), -1).sum(axis=1)
        rows = np.arange(0, len(masses), self.cubature.strides(tolerance)[0])
        rows = rows[masses[rows] > _FINE.least]
        return rows, masses[rows] / masses[rows].sum()

    def _widths(self, rows: Array) -> Array:
        """The population's sd in each row of the grid, over that of its location."""
        grid = self.cubature.grid
        points = grid.points(np.pad(rows[:, None], [(0, 0), (0, len(grid.step) - 1)]))
        points = self.population.within_edges(points)[0]
        return self.population.relative_width(points) / np.diag(grid.root)[1:].max()

    def _drifts(self, rows: Array, masses: Array) -> Array:
        """For each row, how far the mean location of the rows before it is from its own."""
        cells = self.cubature.masses[rows]
        indices = np.indices(cells.shape[1:]).reshape(cells.ndim - 1, -1).T
        cells = cells.reshape(len(rows), -1)
        means = np.column_stack([rows, cells @ indices / cells.sum(axis=1, keepdims=True)])
        centres = self.cubature.grid.points(means)[:, 1:]
        return np.tril(np.abs(centres[:, None] - centres).max(axis=-1)) @ masses

    def _gauss_rules(self, rows: Array, count: int) -> list[LocationRule]:
        """Gauss's rule for the one location in each of these rows."""
        grid = self.cubature.grid
        masses = self.cubature.masses[rows.astype(int)]
        line = grid.points(np.indices((1, masses.shape[1])).reshape(2, -1).T)[:, 1]
        locations, weights = gauss_rule(line - line[0], masses, count)
        starts = grid.points(np.column_stack([rows, 0 * rows]))
        points = starts[:, None] + locations[..., None] * [0, 1]
        return list(zip(weights, points, strict=True))

    def _even_indices(self, row: float, step: float) -> Array:
        """Indices that cover a row of the grid, ``step`` sds apart along each location."""
        masses = self.cubature.masses[round(row)]
        cells = np.argwhere(masses >= min(_FINE.least, masses.max()))
        steps = step / self.cubature.grid.step[1:]
        ends = zip(cells.min(axis=0) - 0.5, cells.max(axis=0) + 1, steps, strict=True)
        lines = [np.arange(first, last, each) for first, last, each in ends]
        mesh = np.meshgrid(np.array([row]), *lines, indexing="ij", copy=False)
        return np.stack(mesh, axis=-1).reshape(-1, len(mesh))

    def _even_rules(self, rows: Array, steps: Array) -> list[LocationRule]:
        """The trapezoid rule for the locations in each of these rows, each with its own step."""
        rules = list(map(self._even_indices, rows, steps))
        indices = np.concatenate(rules)
        cuts = np.cumsum(list(map(len, rules)))[:-1]
        masses = np.split(self.cubature.masses_at(indices), cuts)
        points = np.split(self.cubature.grid.points(indices), cuts)
        return list(zip(masses, points, strict=True))

    def _joined(
        self, masses: Array, rules: list[LocationRule], least: float
    ) -> tuple[Nodes, Array]:
        """The nodes of all rules that have more than the ``least`` weight, and the rule of each."""
        shares, points = zip(*rules, strict=True)
        which = np.repeat(np.arange(len(rules)), list(map(len, shares)))
        weights = masses[which] * np.concatenate([each / each.sum() for each in shares])
        return self._nodes(weights, np.concatenate(points), least), which[weights > least]

    def _sobol_nodes(self) -> Nodes:
        """At a small sd, the groups' order jumps with the slopes, which defeats Gauss's rule."""
        from scipy.stats import qmc

        uniform = qmc.Sobol(1 + self.population.exact, seed=0).random(_SOBOL)
        totals = np.cumsum(self.cubature.weights)
        scales = self.cubature.nodes[np.searchsorted(totals, uniform[:, -1] * totals[-1])]
        coordinates = np.column_stack([scales, ndtri(uniform[:, -2::-1])])
        return Nodes(np.full(_SOBOL, 1 / _SOBOL), self.population.at(coordinates))

    def joint_nodes(self) -> Nodes:
        """Few nodes, given each of which the groups are independent."""
        population = self.population
        if population.exact > 1:
            return self._sobol_nodes()
        if population.size == 2 and not population.exact:
            rows, masses = self._rows(_COARSE.error)
            return self._joined(masses, self._gauss_rules(rows, _MOST_GAUSS), _COARSE.least)[0]
        weights, points = self._coarse(_COARSE.error)
        if population.exact:  # a Gauss-Hermite rule for the normal location
            scores, shares = hermegauss(_MOST_GAUSS)
            points = np.c_[points.repeat(_MOST_GAUSS, axis=0), np.tile(scores, len(points))]
            weights = np.outer(weights, shares / shares.sum()).ravel()
        return self._nodes(weights, points, _COARSE.least)

    @quiet
    def smooth_nodes(self) -> Nodes:
        """Nodes for the marginal of one group: for each scale, a quadrature over the location.

        The narrower the population, the more nodes that needs.
        """
        population = self.population
        if population.normal_location:
            weights, points = self._coarse(_FINE.error)
            weights, at = self._nodes(weights, self._whole(points), _FINE.least)
            return Nodes(weights, at | {"mean_kernel": at["mean_error"] ** 2})

        grid = self.cubature.grid
        locations = population.size - 1
        resolution = _FINE if locations == 1 else _COARSE
        rows, masses = self._rows(resolution.error)
        widths = self._widths(rows)
        is_apart = (widths > _POOLED) | (self._drifts(rows, masses) > _DRIFT)
        if (pooled := int(np.argmax(is_apart))) > 1:
            # These scales are all but complete pooling. One with their mean variance stands in.
            variance = np.average(widths[:pooled] ** 2, weights=masses[:pooled])
            between = np.linspace(rows[0], rows[pooled - 1], 64)
            row = np.interp(np.log(variance) / 2, np.log(self._widths(between)), between)
            rows = np.append(row, rows[pooled:])
            masses = np.append(masses[:pooled].sum(), masses[pooled:])
            widths = self._widths(rows)

        # For normal components, each node of Gauss's rule divides the error by 1 + 2 width².
        counts = np.ceil(np.log(masses / _GAUSS_ERROR) / np.log1p(2 * widths**2)).clip(2)
        is_wide = (counts <= _MOST_GAUSS) & (locations == 1)
        rules: dict[int, LocationRule] = {}
        for count in np.unique(counts[is_wide]):
            chosen = np.flatnonzero(counts == count)
            rules |= zip(chosen, self._gauss_rules(rows[chosen], int(count)), strict=True)

        coarse = (grid.step * self.cubature.strides(resolution.error))[1:].min()
        wanted = (coarse**-2 + (_OVERLAP / widths) ** 2) ** -0.5
        steps = np.maximum(wanted, min(resolution.step, coarse))
        if len(chosen := np.flatnonzero(~is_wide)):
            rules |= zip(chosen, self._even_rules(rows[chosen], steps[chosen]), strict=True)
        lacking = np.where(is_wide, 0, (_OVERLAP * steps) ** 2 - widths**2).clip(0)

        nodes, which = self._joined(masses, [rules[i] for i in range(len(rows))], resolution.least)
        return population.kernel_smoothed(nodes, which, lacking / (1 + lacking))

    def draw(self, rng: np.random.Generator, count: int) -> Parameters:
        """Independent draws."""
        coordinates = self.cubature.sample(rng, count)
        scores = rng.standard_normal((count, self.population.exact))
        return self.population.at(np.column_stack([coordinates, scores]))

    def quantiles(self, of: Callable[[Parameters], Array]) -> Array:
        """The table of a `QuantileTable` for a function of the hyperparameters."""
        return self.cubature.quantiles(lambda x: of(self.population.at(self._whole(x))), SCORES)
