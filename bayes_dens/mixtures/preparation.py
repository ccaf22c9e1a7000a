"""From users' data to a standardised problem."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._data.labels import Names, index_of
from .._data.points import read_points
from .._numerics.mixture_updates import Prior
from .._numerics.posdef import PosDef
from ..display import listing
from .preliminary import preliminary
from .prior import arranged, default_prior, standardised
from .problem import Problem, Units
from .rounding import dither, rounding_variance

MAX_COLUMNS = 200
#: A smaller spread has a square too near the smallest float.
_SMALLEST_SPREAD = 1e-140


@dataclass(frozen=True, eq=False)
class Setup:
    """The data as it was read, and the problem that it poses.

    Attributes
    ----------
    points
        The (N, D) rows that are not missing, in the data's units.
    is_vector
        Whether the data came as a vector rather than a table.
    known
        Mixtures that EM has already found.
    offsets
        What was added to the standardised (D, N) columns to spread their ties, if anything.
    """

    points: np.ndarray
    names: Names | None
    is_vector: bool
    n_missing: int
    units: Units
    problem: Problem
    known: list[np.ndarray] = field(default_factory=list)
    offsets: np.ndarray | None = None

    @property
    def modelled(self) -> np.ndarray:
        """The points that the likelihood sees, in the data's units."""
        return self.points + (0 if self.offsets is None else self.offsets.T * self.units.scale)

    def spread(self, offsets: np.ndarray | None) -> "Setup":
        """The same setup, with ``offsets`` added to its columns."""
        if offsets is None:
            return self
        columns = np.ascontiguousarray(self.problem.columns + offsets)
        return replace(self, problem=replace(self.problem, columns=columns), offsets=offsets)

    @property
    def variables(self) -> Names:
        return self.names or tuple(range(self.problem.d))

    @property
    def coords(self) -> dict[str, Any]:
        variables = index_of(self.variables)
        components, rows = np.arange(self.problem.k), np.arange(self.problem.n)
        return {
            "component": components,
            "feature": variables,
            "feature_bis": variables,
            "row": rows,
        }


def flat_prior(d: int, covariance: str, alpha: float = 0.0) -> Prior:
    """The prior under which EM is maximum likelihood."""
    kappa, psi = np.zeros(1), np.zeros((1, d, d))
    return Prior(alpha, np.zeros(d), kappa, 0.0, psi, covariance == "diag", covariance == "tied")


def read(X: Any, k: int, covariance: str, prior: Any = None) -> Setup:
    """Read and standardise ``X``, under a flat prior. ``prior`` lends constant columns a scale."""
    data = read_points(X)
    points, (n, d) = np.array(data.values, order="F"), data.values.shape
    points.flags.writeable = False
    if n == 0:
        raise ValueError("X has no rows that are not missing; a mixture needs at least one.")
    if d > MAX_COLUMNS:
        raise ValueError(
            f"X has {d:,} columns, and the limit is {MAX_COLUMNS}. Each row must be a point: "
            "transpose X, or reduce its dimension first."
        )
    centre, width = np.median(points, axis=0), np.ptp(points, axis=0)
    constant = width < _SMALLEST_SPREAD
    if constant.any() and prior is None:
        columns = [(data.names or range(d))[j] for j in np.flatnonzero(constant)]
        fault = f"Column {listing(columns)} of X is constant" if n > 1 else "X has only one row"
        raise ValueError(
            f"{fault}, so it gives the components no width. Use columns that vary, or fit with a "
            "prior= of your own."
        )
    width[constant] = 1
    scale = width * ((points - centre) / width).std(axis=0)
    if constant.any():
        scale[constant] = np.sqrt(np.diag(arranged(prior, d, data.names)[1]))[constant]
    units = Units(centre, scale)
    problem = Problem(units.columns(points), k, flat_prior(d, covariance))
    is_vector = d == 1 and len(getattr(X, "shape", None) or np.shape(X)) < 2
    return Setup(points, data.names, is_vector, data.n_missing, units, problem)


def without_coarse_ties(setup: Setup) -> Setup:
    """Spread the ties on which a component would collapse.

    A column of two values may divide the rows only if the other columns show no clusters. It is
    then spread half as far, which leaves a gap between the values.
    """
    columns, k = setup.problem.columns, setup.problem.k
    even, blended = dither(columns, k, blend=False), dither(columns, k, blend=True)
    if even is None or blended is None or np.array_equal(even, blended):
        return setup.spread(even)
    two_valued = (even != blended).any(axis=1)
    others = (columns + even)[~two_valued]
    if not len(others):
        return setup.spread(even)
    prior = flat_prior(len(others), "diag" if setup.problem.prior.diagonal else "full")
    floor = rounding_variance(others)
    theta = preliminary(Problem(others, k, prior), np.diag(others.var(axis=1)), floor)[0]
    return setup.spread(blended if len(theta) > 1 else even * np.where(two_valued, 0.5, 1)[:, None])


def with_prior(setup: Setup, prior: Any, alpha: float) -> Setup:
    """Put the user's prior, or else the default, in place of the flat one."""
    problem = setup.problem
    shape = problem.prior._replace(alpha=alpha)
    if prior is not None:
        chosen, known = standardised(prior, setup.names, setup.units, shape), setup.known
    else:
        floor = rounding_variance(problem.columns)
        shaped = replace(problem, prior=shape._replace(mu=problem.columns.mean(axis=1)))
        chosen, known = default_prior(shaped, total_covariance(setup, floor), floor)
    return replace(setup, problem=replace(problem, prior=chosen), known=known)


def total_covariance(setup: Setup, floor: np.ndarray) -> np.ndarray:
    """The covariance of the standardised data plus ``floor``, which must not be singular."""
    problem = setup.problem
    total = np.atleast_2d(np.cov(problem.columns, bias=True)) + np.diag(floor)
    if problem.prior.diagonal:
        return np.diag(np.diag(total))
    try:
        PosDef.checked(total, "The covariance of X", setup.names)
    except ValueError as error:
        few = f"X has only {problem.n} rows for {problem.d} columns. Use more rows."
        fault = few if problem.n <= problem.d else error
        raise ValueError(f"{fault} Or use covariance='diag', or fit with a prior=.") from None
    return total
