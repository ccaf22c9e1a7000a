"""Gaussian kernel density estimates."""

from __future__ import annotations

import functools
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from .. import display
from .._data.arguments import choice
from .._data.arrays import NON_NEGATIVE, Domain, floats
from .._data.labels import Labels, Split, arrange, split
from .._data.points import Points
from .._data.samples import Sample
from .._numerics.posdef import PosDef
from .._numerics.special import LOG_2PI, quiet
from .bandwidth import by_rule, leave_one_out_factor
from .estimate import ProperEstimate, read_limits, read_sample, require_within
from .options import ByName, by_name

_WIDTH = Domain("positive (from 1e-150 to 1e150)", 1e-150, 1e150)
#: Up to this many pairs of a place and a point, NumPy finishes before the compiler has loaded.
_FEW_PAIRS = 3_000_000
#: A kernel is flat between two bounds once it is this many times as wide as they are apart.
_FLAT = 3.0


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
        The rules blur separate peaks; ``"loo"`` does not, and ties do not fool it.
    bounds
        ``(low, high)`` in one dimension, with None for no bound. Kernels are reflected there.

    Examples
    --------
    >>> KernelDensity(bandwidth=1).fit([-1, 1]).pdf(0)
    0.24197
    >>> KernelDensity(bandwidth=1, bounds=(0, None)).fit([1]).pdf([-0.5, 0])
    array([0.     , 0.48394])
    """

    bandwidth: Any = "scott"
    _: KW_ONLY
    bounds: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.bandwidth, str | None):
            rule = choice(self.bandwidth or "scott", "bandwidth", ("scott", "silverman", "loo"))
            self.__dict__["bandwidth"] = rule
        else:
            named = by_name(self.bandwidth, "bandwidth")
            widths = named.readings[0][1] if named else self.bandwidth
            _WIDTH.require(floats(widths, "bandwidth"), "bandwidth")
            self.__dict__["bandwidth"] = named or self.bandwidth
        if self.bounds is not None:
            self.__dict__["bounds"] = tuple(read_limits(self.bounds, "bounds").ravel().tolist())

    def fit(self, X: Any, weights: Any = None) -> KernelFit:
        """Put a kernel on each point of ``X``: a vector, or a table with a row a point.

        ``weights``, one a row, are relative: scaling them changes nothing.
        """
        return self._fit(read_sample(X), weights)

    @quiet
    def _fit(self, data: Sample, weights: Any = None) -> KernelFit:
        rows, size = data.values, data.values.shape[1]
        bounds = self.bounds or (-np.inf, np.inf)
        if self.bounds:
            if size > 1 or len(bounds) > 2:
                raise ValueError("bounds is one pair (low, high), for data in one dimension.")
            require_within(data, np.array([bounds]), "bounds")
        shares = np.full(len(rows), 1 / len(rows))
        if weights is not None:
            shares = _read_weights(weights, data)
            rows, shares = rows[shares > 0], shares[shares > 0]
        if isinstance(self.bandwidth, str):
            kernel = by_rule(rows, shares, data, self.bandwidth, weights is not None)
        else:
            kernel = PosDef(np.diag(_widths(self.bandwidth, data)))
        order = rows[:, 0].argsort()
        fit = KernelFit(data, rows[order], shares[order], kernel, bounds)
        if isinstance(self.bandwidth, str) and self.bandwidth == "loo":
            return replace(fit, kernel=PosDef(kernel.chol * leave_one_out_factor(fit)))
        return fit


def _read_weights(weights: Any, data: Points) -> np.ndarray:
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


def _widths(bandwidth: Any, data: Points) -> np.ndarray:
    if isinstance(bandwidth, ByName):
        bandwidth = bandwidth.entries(data, "bandwidth")
    widths, size = floats(bandwidth, "bandwidth"), data.values.shape[1]
    if widths.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"bandwidth must be one number, or one for each of the {size} columns of X, "
            f"but has shape {widths.shape}."
        )
    return np.broadcast_to(widths, size)


@dataclass(frozen=True, eq=False, repr=False)
class KernelFit(ProperEstimate):
    """A fitted `KernelDensity`, with its ``centres`` sorted by the first column."""

    centres: np.ndarray
    weights: np.ndarray
    kernel: PosDef
    bounds: tuple[float, float]

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation in the data's units; for a table, in each column."""
        widths = np.sqrt(self.kernel.diagonal())
        return widths.item() if len(widths) == 1 else widths

    @property
    def cov(self) -> np.ndarray:
        """The kernel's covariance matrix ``H``."""
        return self.kernel.matrix()

    def _whiten(self, rows: np.ndarray) -> np.ndarray:
        return self.kernel.whiten(rows - self.centres[len(self.centres) // 2])

    @functools.cached_property
    def _white(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(self._whiten(self.centres).T), np.log(self.weights)

    def _logpdf(self, rows: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
        """``skip`` names a centre to leave out for each row."""
        (low, high), places = self.bounds, np.ascontiguousarray(self._whiten(rows))
        skip = np.full(len(rows), -1) if skip is None else skip
        constant = -(self.kernel.log_det() + rows.shape[1] * LOG_2PI) / 2
        if np.isinf(self.bounds).all():
            return _log_sums(*self._white, places, skip) + constant
        inside = (rows[:, 0] >= low) & (rows[:, 0] <= high)
        if self.bandwidth > _FLAT * (high - low):
            return np.where(inside, -np.log(high - low), -np.inf)
        walls = self._whiten(np.array(self.bounds)[np.isfinite(self.bounds), None])[:, 0]
        images = [places, *(2 * wall - places for wall in walls)]
        if len(walls) == 2:  # two mirrors repeat the place and its image without end
            period = 2 * (walls[1] - walls[0])
            laps = math.ceil(10 / period)
            images = [x + period * k for x in images[:2] for k in range(-laps, laps + 1)]
        logs = [_log_sums(*self._white, image, skip) for image in images]
        return np.where(inside, np.logaddexp.reduce(logs) + constant, -np.inf)

    def _sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        noise = self.kernel.unwhiten(rng.standard_normal((count, self.centres.shape[1])))
        rows = self.centres[rng.choice(len(self.centres), count, p=self.weights)] + noise
        low, high = self.bounds
        if np.isfinite(self.bounds).all():
            rows = low + (rows - low) % (2 * (high - low))
        return np.clip(2 * rows.clip(low, high) - rows, low, high)

    def _title(self) -> str:
        shown = ", ".join(display.number(width, digits=3) for width in np.ravel(self.bandwidth)[:8])
        return f"KernelDensity(bandwidth={shown})"


def _log_sums(
    columns: np.ndarray, log_weights: np.ndarray, places: np.ndarray, skip: np.ndarray
) -> np.ndarray:
    """`log_kernel_sums`, by NumPy if the job is small."""
    if columns.size * len(places) > _FEW_PAIRS:
        from .._numerics.kernel_sums import log_kernel_sums

        return log_kernel_sums(columns, log_weights, places, skip)
    out, step = np.empty(len(places)), max(30_000 // len(log_weights), 1)
    columns, places = columns * 0.5**0.5, places * 0.5**0.5
    for start in range(0, len(places), step):
        some, terms = slice(start, start + step), log_weights
        for column, place in zip(columns, places[some].T, strict=True):
            gaps = column - place[:, None]
            terms = np.subtract(terms, np.square(gaps, out=gaps), out=gaps)
        skipping = np.flatnonzero(skip[some] >= 0)
        terms[skipping, skip[some][skipping]] = -np.inf
        top = terms.max(axis=1, initial=-1e308)
        terms -= top[:, None]
        # The floor spares NumPy's slow path for underflow, and changes no sum that has a 1 in it.
        sums = np.exp(np.maximum(terms, -700, out=terms), out=terms).sum(axis=1)
        out[some] = np.where(sums < 0.5, -np.inf, top + np.log(sums))
    return out
