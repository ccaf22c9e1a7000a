"""A mixture's data: reading it, its rounding steps, and the standardised units of the kernels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.arrays import NON_NEGATIVE, floats
from .._data.axes import Axis
from .._data.containers import open_container
from .._data.points import read_counts, read_points
from .._numerics.posdef import PosDef
from .._numerics.triangular import diagonal, squares
from .._types import Array, Data, Names
from ..display import listing
from .kernels.layout import NONE_WIDE, ScaledRows, covariances, unpack
from .prior import AnyPrior, MixturePrior, for_columns
from .rounding import find_steps, quantile

MAX_COLUMNS = 200
#: A smaller unit has a square too near the smallest float.
_SMALLEST_UNIT = 1e-140
#: How many units a value may lie from the centre: one to fit, and one to evaluate a density at.
_FARTHEST_FITTED, _FARTHEST = 1e60, 1e140
#: A point mass has this share of the rows, and this many times those of the third commonest value.
_MASS_SHARE, _MASS_RATIO = 0.05, 4


class Parameters(NamedTuple):
    """Weights, means and covariances, with any leading axes."""

    weights: Array
    mu: Array
    cov: Array


class Scaling(NamedTuple):
    """The map z = (x - centre) / scale, and the rounding in the units of x.

    ``resolution`` has each column's step, and ``wide`` the exceptions, as `ScaledRows` does.
    """

    centre: Array
    scale: Array
    resolution: Array
    wide: Array = NONE_WIDE

    def rows(self, points: Array) -> ScaledRows:
        """Standardise (N, D) points for the kernels."""
        with np.errstate(over="ignore"):
            z = np.subtract(points.T, self.centre[:, None], order="C")
            z /= self.scale[:, None]
        z.clip(-_FARTHEST, _FARTHEST, out=z)
        wide = self.wide.copy()
        if wide.size:
            wide[:, 0] -= self.centre[:, None]
            wide /= self.scale[:, None, None]
        has_gaps = bool(np.isnan(z.sum()))
        return ScaledRows(z, self.resolution / self.scale, np.empty(0), has_gaps, wide=wide)

    def log_volumes(self, points: Array) -> Array:
        """What each row's log density loses on going from z to x; missing cells lose nothing."""
        return ~np.isnan(points) @ np.log(self.scale)

    def parameters(self, theta: Array) -> Parameters:
        """Packed mixtures in the data's units, with weights that sum to 1."""
        log_weights, mu, _ = unpack(theta)
        weights = np.exp(log_weights)
        weights /= weights.sum(axis=-1, keepdims=True)
        cov = covariances(theta)
        cov *= self.scale * self.scale[:, None]
        return Parameters(weights, self.centre + self.scale * mu, cov)


@dataclass(frozen=True, eq=False)
class MixtureData:
    """The data as it was read.

    Attributes
    ----------
    points
        The rows that are not wholly missing, as (N, D) in the data's units, with NaN for gaps.
    counts
        How often each of them occurs.
    is_vector
        Whether the data came as a vector rather than a table.
    labels, label_names
        Each point's component as a position among the names, or -1; None if no row is labelled.
    outliers
        Whether a point may come from the background.
    """

    points: Array
    counts: Array
    names: Names | None
    is_vector: bool
    n_missing: int
    units: Scaling
    labels: Array | None = None
    label_names: Names = ()
    outliers: bool = False

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def d(self) -> int:
        return self.points.shape[1]

    @property
    def variables(self) -> Names:
        return self.names or tuple(range(self.d))

    @cached_property
    def repeated(self) -> Array:
        """Each point as often as it occurs."""
        return self.points if self.n == len(self.points) else self.points.repeat(self.counts, 0)

    @property
    def log_volume(self) -> float:
        """What the log likelihood loses on going from standardised units to the data's."""
        return float(self.counts @ self.units.log_volumes(self.points))

    @cached_property
    def point_masses(self) -> list[str]:
        """A sentence on each value that is far more frequent than rounding explains."""
        found = []
        for j, (wide, widths) in enumerate(self.units.wide):
            values, places = np.unique(self.points[:, j], return_inverse=True)
            shares = np.bincount(places, self.counts) * ~np.isnan(values) / self.n
            least = max(_MASS_SHARE, _MASS_RATIO * np.sort(shares)[-3:][0])
            is_wide = np.isin(values, wide[widths > 2 * self.units.resolution[j]])
            is_mass = is_wide & (shares >= least)
            found += [
                f"Column {self.variables[j]!r} has a point mass at {value:.15g}, in {share:.0%} "
                f"of the rows, taken as an interval {widths[wide == value][0]:.3g} wide."
                for value, share in zip(values[is_mass], shares[is_mass], strict=True)
            ]
        return found


def distinct(points: Array, units: Scaling) -> tuple[Array, Array]:
    """The rows that differ, and where each row is among them. Only rounded ones are compared."""
    if not units.resolution.all() or not len(points):
        return points, np.arange(len(points))
    order = np.lexsort(points.T)
    is_new = np.append(True, (points[order[1:]] != points[order[:-1]]).any(axis=1))
    places = np.empty(len(points), np.intp)
    places[order] = is_new.cumsum() - 1
    return points[order[is_new]], places


def read(
    X: Data, weights: Data, resolution: Data, prior: AnyPrior | None, is_diagonal: bool
) -> MixtureData:
    """Read ``X`` and choose its units, which are those of a `MixturePrior` if there is one."""
    found = read_points(X, gaps=True)
    counts = np.ones(found.shape) if weights is None else read_counts(weights, found)
    kept = np.ones(found.shape, bool) if found.kept is None else found.kept
    n_missing = int(counts[~kept].sum())
    points = found.values[counts[kept] > 0]
    points.flags.writeable = False
    counts = counts[kept & (counts > 0)].astype(np.int64)
    d = points.shape[1]
    if not len(points):
        raise ValueError("X has no rows that are not missing; a mixture needs at least one.")
    if d > MAX_COLUMNS:
        raise ValueError(
            f"X has {d:,} columns, and the limit is {MAX_COLUMNS}. Each row must be a point: "
            "transpose X, or reduce its dimension first."
        )
    labels = np.fromiter(found.names or range(d), object)
    if (empty := np.isnan(points).all(axis=0)).any():
        raise ValueError(f"Column {listing(labels[empty])} of X has no values. Leave it out.")

    steps, wide = find_steps(points, counts, read_resolution(resolution, d, found.names))
    centre, scale = np.transpose([_location_and_unit(column, counts) for column in points.T])
    constant = scale < _SMALLEST_UNIT
    prior = prior and for_columns(prior, d, found.names)
    if isinstance(prior, MixturePrior):
        centre, scale = np.array(prior.location), np.array(prior.unit)
    elif prior is not None:
        scale[constant] = np.sqrt(diagonal(prior.psi))[constant]
    elif constant.any():
        fault = f"Column {listing(labels[constant])} of X is constant"
        raise ValueError(
            f"{fault if len(points) > 1 else 'X has only one row'}, so it gives the components no "
            "width. Use columns that vary, or fit with a prior= of your own."
        )
    reach = np.fmax(np.nanmax(np.abs(points - centre), axis=0), steps)
    if (far := reach / _FARTHEST_FITTED > scale).any():
        raise ValueError(
            f"Column {listing(labels[far])} of X has a value or a resolution over "
            f"{_FARTHEST_FITTED:g} times its usual spread. Set such values to NaN."
        )
    is_vector = d == 1 and len(getattr(X, "shape", None) or np.shape(X)) < 2
    units = Scaling(centre, scale, steps, wide)
    if prior is None and not is_diagonal:
        _refuse_collinear(units.rows(points), found.names)
    data = MixtureData(points, counts, found.names, is_vector, n_missing, units)
    if data.point_masses:
        warnings.warn(
            f"{' '.join(data.point_masses)} No normal distribution has a point mass. If the value "
            "stands for a missing one, set it to NaN; to let a component sit on it, give the "
            "column's step with resolution=.",
            stacklevel=4,
        )
    return data


def _location_and_unit(column: Array, counts: Array) -> tuple[float, float]:
    """The median, and the upper quartile of the distances from it that are not zero."""
    present = ~np.isnan(column)
    median = quantile(column[present], counts[present], 0.5)
    distances = np.abs(column - median)
    apart = distances > 0
    return median, quantile(distances[apart], counts[apart], 0.75) if apart.any() else 0.0


def _refuse_collinear(rows: ScaledRows, names: Names | None) -> None:
    """Refuse exact columns that lie on a plane, where the likelihood has no bound."""
    d, n = rows.columns.shape
    fix = "Or use covariance='diag', or fit with a prior=."
    if n <= d:
        raise ValueError(f"X has only {n} rows for {d} columns. Use more rows. {fix}")
    z = rows.columns[:, ~np.isnan(rows.columns).any(axis=0)]
    if 1 < d < z.shape[1]:
        # Weighting rows leaves a plane a plane, and keeps a far outlier from looking like one.
        cov = np.cov(z, aweights=1 / (1 + squares(z.T)), bias=True) + np.diag(rows.steps**2 / 12)
        try:
            PosDef.checked(cov, "The covariance of X", names)
        except ValueError as error:
            raise ValueError(f"{error} {fix}") from None


def read_resolution(resolution: Data, d: int, names: Names | None) -> Array:
    """A ``resolution=`` argument as a step for each column, with NaN where it says nothing."""
    steps = np.full(d, np.nan)
    if resolution is None:
        return steps
    container = open_container(resolution, "resolution")
    given = floats(container, "resolution")
    NON_NEGATIVE.require(given, "resolution")
    if given.ndim == 1 and container.axes and container.axes[0].is_labelled:
        columns = Axis.of_names(names, d)
        places = columns.find(container.axes[0])
        if (places < 0).any():
            raise ValueError(
                f"resolution names {listing(container.axes[0].index[places < 0])}, but the "
                f"columns of X are {listing(columns.labels)}."
            )
        steps[places] = given
    elif given.shape in [(), (d,)]:
        steps[:] = given
    else:
        raise ValueError(
            f"resolution must be one step, one for each of the {d} columns of X, or a dict by "
            f"column, but has shape {given.shape}."
        )
    return steps
