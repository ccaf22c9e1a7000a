"""Weighted Gaussian kernels of one shape, reflected at any bounds."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from .._numerics.posdef import PosDef
from .._numerics.special import LOG_2PI
from .._numerics.types import Array

#: Up to this many pairs of a place and a point, NumPy finishes before the compiler has loaded.
_FEW_PAIRS = 3_000_000
#: A kernel is flat between two bounds once it is this many times as wide as they are apart.
_FLAT = 3.0


@dataclass(frozen=True, eq=False)
class Kernels:
    """``Σ_i weights_i Normal(centres_i, cov)``, with the centres sorted by their first column."""

    centres: Array
    weights: Array
    cov: PosDef
    bounds: tuple[float, float]

    @property
    def widths(self) -> Array:
        """The kernel's standard deviation in each column."""
        return np.sqrt(self.cov.diagonal())

    def logpdf(self, rows: Array, skip: Array | None = None) -> Array:
        """The log of the sum at each row, without the centre that ``skip`` names for that row."""
        low, high = self.bounds
        places = np.ascontiguousarray(self._whiten(rows))
        skip = np.full(len(rows), -1) if skip is None else skip
        constant = -(self.cov.log_det() + rows.shape[1] * LOG_2PI) / 2
        if np.isinf(self.bounds).all():
            return _log_sums(*self._columns_and_log_weights, places, skip) + constant
        inside = (rows[:, 0] >= low) & (rows[:, 0] <= high)
        if self.widths[0] > _FLAT * (high - low):
            return np.where(inside, np.log(self.weights.sum() / (high - low)), -np.inf)
        walls = self._whiten(np.array(self.bounds)[np.isfinite(self.bounds), None])[:, 0]
        images = [places, *(2 * wall - places for wall in walls)]
        if len(walls) == 2:  # two mirrors repeat the place and its image without end
            period = 2 * (walls[1] - walls[0])
            laps = math.ceil(10 / period)
            images = [x + period * k for x in images[:2] for k in range(-laps, laps + 1)]
        logs = [_log_sums(*self._columns_and_log_weights, image, skip) for image in images]
        return np.where(inside, np.logaddexp.reduce(logs) + constant, -np.inf)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """``count`` draws, one a row."""
        noise = self.cov.unwhiten(rng.standard_normal((count, self.cov.size)))
        chosen = rng.choice(len(self.centres), count, p=self.weights / self.weights.sum())
        rows = self.centres[chosen] + noise
        low, high = self.bounds
        if np.isfinite(self.bounds).all():
            rows = low + (rows - low) % (2 * (high - low))
        return np.clip(2 * rows.clip(low, high) - rows, low, high)

    def _whiten(self, rows: Array) -> Array:
        return self.cov.whiten(rows - self.centres[len(self.centres) // 2])

    @functools.cached_property
    def _columns_and_log_weights(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(self._whiten(self.centres).T), np.log(self.weights)


def _log_sums(columns: Array, log_weights: Array, places: Array, skip: Array) -> Array:
    """`log_kernel_sums`, by NumPy if the job is small."""
    if columns.size * len(places) > _FEW_PAIRS:
        from .._numerics.kernel_sums import log_kernel_sums

        return log_kernel_sums(columns, log_weights, places, skip)
    out = np.empty(len(places))
    step = max(30_000 // len(log_weights), 1)
    columns = columns * 0.5**0.5
    places = places * 0.5**0.5
    for start in range(0, len(places), step):
        some = slice(start, start + step)
        terms = log_weights
        for column, place in zip(columns, places[some].T, strict=True):
            gaps = column - place[:, None]
            terms = np.subtract(terms, np.square(gaps, out=gaps), out=gaps)
        skipping = np.flatnonzero(skip[some] >= 0)
        terms[skipping, skip[some][skipping]] = -np.inf
        top = terms.max(axis=1, initial=-1e308)
        terms -= top[:, None]
        # The floor avoids NumPy's slow path for underflow, and changes no sum that has a 1 in it.
        sums = np.exp(np.maximum(terms, -700, out=terms), out=terms).sum(axis=1)
        out[some] = np.where(sums < 0.5, -np.inf, top + np.log(sums))
    return out
