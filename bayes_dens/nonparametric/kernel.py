"""Gaussian kernel density estimates, and the choice of their bandwidth."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .. import display
from .._data.arguments import choice
from .._data.arrays import NON_NEGATIVE, Domain, floats
from .._data.containers import open_container
from .._data.points import Points, in_row_order
from .._numerics.posdef import PosDef
from .._numerics.special import quiet
from .._types import Array, Data, Numbers
from ..distributions.multivariate.spread import mean_and_covariance
from .estimate import (
    ProperEstimate,
    by_name,
    for_each_column,
    limits_for,
    read_limits,
    read_sample,
    require_within,
)
from .irregular import distorting_rows, untie
from .kernels import Kernels

_WIDTH = Domain("positive (from 1e-150 to 1e150)", 1e-150, 1e150)
_RULES = ("auto", "scott", "silverman", "loo")
#: Leave-one-out scores at most this many pairs of points, which bounds its time, but never fewer
#: points than this, which bounds its noise.
_MOST_PAIRS = 50_000_000
_FEWEST_POINTS = 1000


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
        Kernels are reflected there (Schuster 1985).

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
            widths = floats(named.readings[0][1] if named else bandwidth, "bandwidth")
            _WIDTH.require(widths, "bandwidth")
            if widths.ndim > 1:
                raise ValueError(f"bandwidth must be a number or a vector, not {widths.ndim}-D.")
            bandwidth = named or (tuple(widths.tolist()) if widths.ndim else bandwidth)
        object.__setattr__(self, "bandwidth", bandwidth)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", read_limits(self.bounds, "bounds"))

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
            widths = np.array(for_each_column(rule, data, "bandwidth"), dtype=float)
            return KernelFit(data, Kernels(rows, shares, PosDef(np.diag(widths)), bounds))
        outliers = None
        if rule in ("auto", "loo") and (far := distorting_rows(rows)).any():
            scott = rows.std(axis=0, ddof=1) * len(rows) ** (-1 / (rows.shape[1] + 4))
            outliers = Kernels(rows[far], shares[far], PosDef(np.diag(scott)), bounds)
            rows = rows[~far]
            shares = shares[~far]
        bulk = Kernels(rows, shares, _rule_of_thumb(rows, shares, data, rule), bounds)
        return KernelFit(data, _cross_validated(bulk) if rule == "loo" else bulk, outliers)


def _read_weights(weights: Data, data: Points) -> Array:
    container = open_container(weights, "weights")
    values = floats(container, "weights")
    if values.shape != data.shape:
        raise ValueError(
            f"weights needs one value for each of the {data.shape[0]:,} rows of X, "
            f"but has shape {values.shape}."
        )
    values = in_row_order(values, container, data, "weights")
    values = values if data.kept is None else values[data.kept]
    NON_NEGATIVE.require(values, "weights")
    if not values.any():
        raise ValueError("weights are all zero; at least one row must count.")
    values = values / values.max()
    return values / values.sum()


def _rule_of_thumb(rows: Array, weights: Array, data: Points, rule: str) -> PosDef:
    """The kernel's covariance by Silverman's (1986) rule, or else by Scott's (1992)."""
    spread = mean_and_covariance(rows, data.names, data.precision)[1]
    shares = weights / weights.sum()
    squares = (shares * shares).sum()
    if weights.min() < weights.max():
        if squares > 1 - 1e-9:
            raise ValueError("weights puts nearly everything on one row, which has no spread.")
        centred = rows - rows[shares.argmax()]
        centred -= shares @ centred
        spread = PosDef.from_roots(centred.T * np.sqrt(shares / (1 - squares)))
    size = rows.shape[1]
    effective_rows = (size + 2) / 4 / squares if rule == "silverman" else 1 / squares
    return PosDef(spread.chol * effective_rows ** (-1 / (size + 4)))


@quiet  # too narrow a kernel gives an infinite loss
def _cross_validated(kernels: Kernels) -> Kernels:
    """The kernels, widened or narrowed to the best leave-one-out likelihood (Duin 1976).

    A repeated point would drive the width to zero. So rounded values are spread over their
    rounding intervals, and any other repeated point counts once.
    """
    from scipy.optimize import minimize_scalar

    order = np.lexsort(kernels.centres.T)
    rows = kernels.centres[order]
    columns = untie(rows)
    spread = [c.values if c.step else x for c, x in zip(columns, rows.T, strict=True)]
    rows = np.column_stack(spread).clip(*kernels.bounds.T)
    weights = kernels.weights[order] * np.min([column.weights for column in columns], axis=0)
    rows, source = np.unique(rows, axis=0, return_inverse=True)
    weights = np.bincount(source, weights) / weights.sum()

    held_out = np.arange(len(rows))
    shares = weights
    scored = max(_MOST_PAIRS // len(rows), _FEWEST_POINTS)
    if len(rows) > scored:  # evenly along the first column
        marks = weights.cumsum().searchsorted((np.arange(scored) + 0.5) / scored)
        held_out, shares = np.unique(marks, return_counts=True)

    def loss(log_factor: float) -> float:
        cov = PosDef(kernels.cov.chol * math.exp(log_factor))
        trial = Kernels(rows, weights, cov, kernels.bounds)
        return -np.average(trial.logpdf(rows[held_out], held_out), weights=shares)

    # The score can be multimodal, so scan log widths first: downwards, until well past the best.
    best = 1.5
    least = np.inf
    for step in np.arange(1.5, -40, -0.5):
        if (value := loss(step)) < least:
            best, least = step, value
        elif step < best - 1.5:
            break
    around = (best - 0.5, best + (0.5 if best < 1.5 else 5))
    factor = math.exp(minimize_scalar(loss, bounds=around, options={"xatol": 1e-3}).x)
    # Kernels narrower than half a rounding step would show the steps.
    narrowest = np.max([column.step / 2 for column in columns] / kernels.widths)
    return replace(kernels, cov=PosDef(kernels.cov.chol * max(factor, narrowest)))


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
