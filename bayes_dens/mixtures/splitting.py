"""Cutting a component in two, by its own rows alone, so that its width does not matter."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from .._numerics.triangular import cholesky, invert
from .._numerics.types import Array
from .kernels.layout import Rows, pack
from .kernels.passes import log_terms

_MOST_ROWS = 1000
#: A smaller range has a square too near the smallest float.
_SMALLEST_RANGE = 1e-140


class Cut(NamedTuple):
    """A mixture after a cut, and the rough log likelihood gained."""

    theta: Array
    gain: float


def splits(sketch: Rows, theta: Array, diagonal: bool) -> list[Cut]:
    """``theta`` with each component cut in turn. The rows of ``sketch`` are exact and complete."""
    owner = log_terms(sketch, theta[None], diagonal)[0].argmax(axis=0)
    found = []
    for k, part in enumerate(theta):
        members = np.flatnonzero(owner == k)
        rows = sketch.columns[:, members[:: max(math.ceil(len(members) / _MOST_ROWS), 1)]]
        gain = -np.inf
        halves = np.stack([part, part])
        halves[:, -1, -1] -= math.log(2)
        if len(members) > 2 and np.ptp(rows, axis=1).max() > _SMALLEST_RANGE:
            gain, left = _best_cut(rows)
            halves = _halves(rows, left, diagonal)
            halves[:, -1, -1] += part[-1, -1]
        cut = np.concatenate([np.delete(theta, k, axis=0), halves])
        found.append(Cut(cut, gain * max(len(members), 1)))
    return found


def with_outlier(rows: Rows, theta: Array, diagonal: bool) -> Array:
    """``theta`` and one more component, on the row that it explains worst."""
    terms = log_terms(rows, theta[None], diagonal)[0]
    row = terms.max(axis=0).argmin()
    extra = theta[[terms[:, row].argmax()]]
    extra[0, -1] = *np.nan_to_num(rows.columns[:, row]), -math.log(terms.shape[1])
    return np.concatenate([theta, extra])


def _best_cut(rows: Array) -> tuple[float, Array]:
    """The best threshold on any column or on the main axis: its gain a row, and the rows below."""
    n = rows.shape[1]
    z = rows[np.ptp(rows, axis=1) > _SMALLEST_RANGE]
    z -= z.mean(axis=1, keepdims=True)
    z /= z.std(axis=1, keepdims=True)
    if len(z) > 1:
        axis = np.linalg.eigh(z @ z.T)[1][:, -1]
        along = np.sign(axis.sum() + 0.1) * axis @ z
        z = np.vstack([z, along / along.std()])
    share = np.arange(1, n) / n
    between = (np.sort(z).cumsum(axis=1)[:, :-1] / n) ** 2 / (share * (1 - share))
    gains = -np.log(np.maximum(1 - between, 1e-12)) / 2 - entr(share) - entr(1 - share)
    # Cutting off one end costs next to nothing and gains nothing, so count from a Gaussian's gain.
    gains += 0.75 * share * (1 - share)
    j, last = np.unravel_index(gains.argmax(), gains.shape)
    left = np.zeros(n, bool)
    left[z[j].argsort(kind="stable")[: last + 1]] = True
    return float(gains[j, last]), left


def _halves(rows: Array, left: Array, diagonal: bool) -> Array:
    """Two components on the two sets of rows, with their pooled covariance."""
    means = np.stack([rows[:, side].mean(axis=1) for side in (left, ~left)])
    residuals = rows - means.T[:, (~left).astype(int)]
    pooled = residuals @ residuals.T / len(left)
    variances = np.diag(np.diag(pooled) + 1e-12 * rows.var(axis=1) + 1e-30)
    trust = 0 if diagonal else len(left) / (len(left) + len(rows))
    root = invert(cholesky(trust * pooled + (1 - trust) * variances))
    return pack(np.log([left.mean(), 1 - left.mean()]), means, root)
