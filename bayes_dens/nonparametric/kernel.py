"""Gaussian kernel density estimates."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .. import display
from .._data.arguments import choice
from .._data.arrays import NON_NEGATIVE, Domain, floats
from .._data.labels import Labels, Split, arrange, split
from .._data.points import Points
from .._data.types import Data
from .._numerics.posdef import PosDef
from .._numerics.special import quiet
from .._numerics.types import Array, Numbers
from .bandwidth import by_leave_one_out, by_rule, for_outliers
from .estimate import ProperEstimate, as_limits, limits_for, read_sample, require_within
from .kernels import Kernels
from .options import ByName, by_name
from .outliers import distorting_rows

_WIDTH = Domain("positive (from 1e-150 to 1e150)", 1e-150, 1e150)
_RULES = ("auto", "scott", "silverman", "loo")


@dataclass(frozen=True, eq=False)
class KernelDensity:
    """``p(x) = Σ_i w_i Normal(x | x_i, H)``, in any number of dimensions.

    Parameters
    ----------
    bandwidth
        The kernel's standard deviation in the data's units: one number, or one for each column
        (a dict or Series is matched by name).
        Or a way to scale the data's covariance into ``H``: the rules ``"scott"`` and
        ``"silverman"`` as SciPy has them, or ``"loo"``, the highest leave-one-out likelihood.
        ``"auto"`` is Scott's rule. It and ``"loo"`` set far outliers aside, and give them a wider
        kernel of their own.
    bounds
        ``(low, high)``, with None for no bound; or one such pair for each column, also by name.
        Kernels are reflected there.

    Examples
    --------
    >>> KernelDensity(bandwidth=1).fit([-1, 1]).pdf(0)
    0.24197
    >>> KernelDensity(bandwidth=1, bounds=(0, None)).fit([1]).pdf([-0.5, 0])
    array([0.     , 0.48394])
    """

    bandwidth: Data = "auto"
    _: KW_ONLY
    bounds: Data = None

    def __post_init__(self) -> None:
        bandwidth = self.bandwidth
        if isinstance(bandwidth, str | None):
            bandwidth = choice(bandwidth or "auto", "bandwidth", _RULES)
        else:
            named = by_name(bandwidth, "bandwidth")
            widths = named.readings[0].entries if named else bandwidth
            _WIDTH.require(floats(widths, "bandwidth"), "bandwidth")
            bandwidth = named or bandwidth
        object.__setattr__(self, "bandwidth", bandwidth)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", as_limits(self.bounds, "bounds"))

    @quiet
    def fit(self, X: Data, weights: Data = None) -> KernelFit:
        """Put a kernel on each point.

        Parameters
        ----------
        X
            A vector, or a table with a row a point.
        weights
            One for each row. They are relative: scaling them changes nothing.

        Returns
        -------
        KernelFit
        """
        data = read_sample(X)
        bounds = limits_for(self.bounds, data, "bounds")
        if self.bounds:
            require_within(data, bounds, "bounds")
        count = len(data.values)
        shares = np.full(count, 1 / count) if weights is None else _read_weights(weights, data)
        order = data.values[:, 0].argsort()
        order = order if shares.all() else order[shares[order] > 0]
        rows = data.values.take(order, axis=0)
        shares = shares[order]

        rule = self.bandwidth
        if not isinstance(rule, str):
            cov = PosDef(np.diag(_widths(self.bandwidth, data)))
            return KernelFit(data, Kernels(rows, shares, cov, bounds))
        outliers = None
        if rule in ("auto", "loo") and (far := distorting_rows(rows)).any():
            outliers = Kernels(rows[far], shares[far], for_outliers(rows), bounds)
            rows = rows[~far]
            shares = shares[~far]
        bulk = Kernels(rows, shares, by_rule(rows, shares, data, rule), bounds)
        if rule == "loo":
            bulk = replace(bulk, cov=by_leave_one_out(bulk))
        return KernelFit(data, bulk, outliers)


def _read_weights(weights: Data, data: Points) -> Array:
    part = split(weights, "weights")
    if part.values.shape != data.shape:
        raise ValueError(
            f"weights needs one value for each of the {data.shape[0]:,} rows of X, "
            f"but has shape {part.values.shape}."
        )
    if part.labels and data.labels:
        part = Split(part.values, Labels(data.labels.dims, part.labels.indexes))
    values = arrange(part, data.labels, None, "weights")
    values = values if data.kept is None else values[data.kept]
    NON_NEGATIVE.require(values, "weights")
    if not values.any():
        raise ValueError("weights are all zero; at least one row must count.")
    values = values / values.max()
    return values / values.sum()


def _widths(bandwidth: Data, data: Points) -> Array:
    if isinstance(bandwidth, ByName):
        bandwidth = bandwidth.entries(data, "bandwidth")
    widths = floats(bandwidth, "bandwidth")
    size = data.values.shape[1]
    if widths.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"bandwidth must be one number, or one for each of the {size} columns of X, "
            f"but has shape {widths.shape}."
        )
    return np.broadcast_to(widths, size)


@dataclass(frozen=True, eq=False, repr=False)
class KernelFit(ProperEstimate):
    """A fitted `KernelDensity`: the kernels of the ``bulk``, and those of any far ``outliers``."""

    bulk: Kernels
    outliers: Kernels | None = None

    @property
    def bandwidth(self) -> Numbers:
        """The kernel's standard deviation in the data's units; for a table, in each column."""
        widths = self.bulk.widths
        return widths.item() if len(widths) == 1 else widths

    @property
    def cov(self) -> Array:
        """The kernel's covariance matrix ``H``."""
        return self.bulk.cov.matrix()

    @property
    def bounds(self) -> tuple[float, float] | Array:
        """The ends of the support; for a table, a row of them for each column."""
        bounds = self.bulk.bounds
        return tuple(bounds[0].tolist()) if len(bounds) == 1 else bounds

    @property
    def title(self) -> str:
        shown = ", ".join(display.number(width, digits=3) for width in self.bulk.widths[:8])
        return f"KernelDensity(bandwidth={shown})"

    def _logpdf(self, rows: Array) -> Array:
        bulk = self.bulk.logpdf(rows)
        return np.logaddexp(bulk, self.outliers.logpdf(rows)) if self.outliers else bulk

    def _cdf(self, x: Array) -> Array:
        bulk = self.bulk.cdf(x)
        return bulk + self.outliers.cdf(x) if self.outliers else bulk

    def _ppf(self, q: Array) -> Array:
        from scipy.optimize.elementwise import find_root

        # The search counts widths from the data's middle, so that its tolerance has no units.
        [width], [(low, high)] = self.bulk.widths, self.bulk.bounds
        middle = self.bulk.centres[len(self.bulk.centres) // 2, 0]
        reach = 40 * (self.outliers or self.bulk).widths[0] + 40 * width
        ends = np.clip([self.data.values.min() - reach, self.data.values.max() + reach], low, high)
        total = self._cdf(ends[1:])

        def excess(steps: Array, mass: Array) -> Array:
            return np.clip(self._cdf(middle + width * steps) / total, 0, 1) - mass

        bracket = tuple((ends - middle) / width + [-1, 1])
        steps = find_root(excess, bracket, args=(q,), tolerances={"xatol": 1e-13}).x
        return np.select([q == 0, q == 1], [low, high], np.clip(middle + width * steps, low, high))

    def _sample(self, rng: np.random.Generator, count: int) -> Array:
        rows = self.bulk.sample(rng, count)
        if self.outliers:
            far = rng.random(count) < self.outliers.weights.sum()
            rows[far] = self.outliers.sample(rng, int(far.sum()))
        return rows
