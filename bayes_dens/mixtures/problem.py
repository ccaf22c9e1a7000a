"""A mixture to be fitted: its data, number of components and prior, as the kernels take them."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import display
from .._numerics.triangular import diagonal
from .._types import Array
from .background import OUTLIER_PRIOR, annotated, component_names
from .kernels.conjugate import Conjugate, CovForm
from .kernels.hierarchy import KernelPrior
from .kernels.labels import cheapest_assignment
from .kernels.layout import ScaledRows, normalise_weights, pack
from .kernels.passes import expect, log_densities, log_terms
from .observations import MixtureData, distinct
from .prior import AnyPrior, MixturePrior

#: The background's weight at a start. These constants affect only where a search begins.
_STARTING_OUTLIERS = 0.05
#: Starts avoid this share of the rows: those farthest from their third neighbour among so many.
_ISOLATED, _NEIGHBOURS, _REFERENCE_ROWS = 0.1, 3, 1000


def form_of(covariance: str) -> CovForm:
    return CovForm(diagonal=covariance == "diag", tied=covariance == "tied")


def free_entries(k: int, d: int, form: CovForm) -> Array:
    """A row (k, i, j) for each entry of a packed mixture that is not fixed by the others."""
    mask = pack(np.arange(k), np.ones((k, d)), np.eye(d) if form.diagonal else np.tri(d))
    if form.tied:
        mask[1:, :-1] = 0
    return np.ascontiguousarray(np.argwhere(mask))


@dataclass(frozen=True, eq=False)
class MixtureProblem:
    """A `GaussianMixture` of ``k`` components with its data.

    ``given`` is the prior in the data's units and the order of its columns.
    """

    data: MixtureData
    given: AnyPrior
    k: int
    covariance: str
    concentration: float

    @property
    def d(self) -> int:
        return self.data.d

    @property
    def named(self) -> int:
        """How many components have labelled rows. They come first."""
        return len(self.data.label_names)

    @property
    def components(self) -> tuple[Hashable, ...]:
        return component_names(self.data, self.k)

    @cached_property
    def form(self) -> CovForm:
        return form_of(self.covariance)

    @cached_property
    def prior(self) -> KernelPrior:
        """The prior in standardised units. With ``"diag"``, each variance has its marginal."""
        k, d, form, given = self.k, self.d, self.form, self.given
        alpha = np.full(k, self.concentration)
        outliers = np.array(OUTLIER_PRIOR if self.data.outliers else ())
        blank = np.zeros((k, d)), np.zeros(k), np.zeros(k), np.zeros((k, d, d))
        fixed = Conjugate(alpha, *blank, outliers)
        if isinstance(given, MixturePrior):
            return KernelPrior(fixed, form, learned=True, named=self.named)
        centre, scale, *_ = self.data.units
        widths = np.sqrt(diagonal(given.psi)) / scale
        mu = (given.mu - centre) / scale
        if not (widths.min() > 1e-30 and max(widths.max(), np.abs(mu).max()) < 1e30):
            raise ValueError(
                f"prior has mu {display.array(given.mu)} and psi {display.array(given.psi)}, over "
                f"1e30 times off the spread of X, {display.array(scale)}. "
                "Give it in the units of X."
            )
        fixed.mu[:] = mu
        fixed.kappa[:] = given.kappa
        fixed.nu[:] = given.nu - (d - 1) if form.diagonal else given.nu
        fixed.psi[:] = np.diag(widths**2) if form.diagonal else given.psi / scale / scale[:, None]
        return KernelPrior(fixed, form, learned=False, named=self.named)

    @cached_property
    def rows(self) -> ScaledRows:
        """Each row as often as it occurs, since each has its own component and exact values."""
        return self._rows_at(np.arange(len(self.data.points)).repeat(self.data.counts))

    def _rows_at(self, index: Array) -> ScaledRows:
        data = self.data
        labels = None if data.labels is None else data.labels[index]
        return annotated(data.units.rows(data.points[index]), data.outliers, labels, self.named)

    @cached_property
    def places(self) -> Array:
        """Where each of the data's points is in `counted`."""
        data = self.data
        places = distinct(data.points, data.units)[1]
        if data.labels is None:
            return places
        return np.unique(places * (self.named + 1) + data.labels, return_inverse=True)[1]

    @cached_property
    def counted(self) -> ScaledRows:
        """The distinct rows with their counts, which is all that the likelihood needs."""
        counts = np.bincount(self.places, self.data.counts)
        return self._rows_at(self._representatives)._replace(counts=counts)

    @cached_property
    def _representatives(self) -> Array:
        """One of the data's points for each row of `counted`."""
        return np.unique(self.places, return_index=True)[1]

    @cached_property
    def inliers(self) -> Array:
        """The rows of `counted` on which a start may put a component: not likely outliers."""
        rows = self.counted
        if not self.data.outliers:
            return np.ones(len(rows.counts), bool)
        from scipy.spatial import KDTree

        points = np.nan_to_num(rows.columns.T)
        tree = KDTree(points[:: math.ceil(len(points) / _REFERENCE_ROWS)])
        reach = tree.query(points, [min(_NEIGHBOURS + 1, tree.n)])[0][:, 0]
        return (reach <= np.quantile(reach, 1 - _ISOLATED)) | (rows.counts > _NEIGHBOURS)

    def as_start(self, theta: Array) -> Array:
        """Any K components, with room for the background and in the order that suits the labels."""
        if self.data.outliers:
            theta = theta.copy()
            normalise_weights(theta, math.log1p(-_STARTING_OUTLIERS))
        if not self.named:
            return theta
        rows = self.counted
        owners = log_terms(rows.plain, theta[None], self.form.diagonal)[0].argmax(axis=0)
        known = rows.labels >= 0
        votes = np.zeros((self.k, self.k))
        np.add.at(votes, (rows.labels[known], owners[known]), rows.counts[known])
        return theta[cheapest_assignment(-votes, 0)]

    def log_densities(self, thetas: Array, most: int) -> Array:
        """The log density of at ``most`` evenly spaced rows, under mixtures with leading axes."""
        index = self._representatives
        some = self._rows_at(index[:: math.ceil(len(index) / most)])
        logs = log_densities(some, thetas.reshape(-1, *thetas.shape[-3:]), self.form.diagonal)
        return logs.reshape(*thetas.shape[:-3], -1)

    def expect(self, theta: Array) -> tuple[float, Array]:
        """The log likelihood in standardised units, and the data's expected moments."""
        return expect(self.counted, theta, self.form.diagonal)

    @cached_property
    def free(self) -> Array:
        return free_entries(self.k, self.d, self.form)

    @cached_property
    def cost(self) -> float:
        """Estimated nanoseconds for one Gibbs sweep."""
        return self.pass_cost(self.rows) + self.data.n * (20 * self.rows.steps).clip(0, 12).sum()

    def pass_cost(self, rows: ScaledRows) -> float:
        """Estimated nanoseconds for one pass over ``rows`` and one update of the parameters.

        A formula, not a timing, so that a seed gives the same moves on every machine.
        """
        d, n = rows.columns.shape
        slow_rows = np.count_nonzero(np.isnan(rows.columns).any(axis=0)) if rows.has_gaps else 0
        each = n * (1 + 0.3 * d + 0.1 * d * d) + slow_rows * (40 + 2 * d * d) + 400 * d + d**3
        return 2000 + self.k * each
