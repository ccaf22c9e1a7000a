"""The covariances of a preliminary fit's components, and the few that are typical of them."""

import itertools

import numpy as np

from .._numerics.mixture import mean_log_terms, unpack
from .._numerics.posdef import PosDef
from .._numerics.triangular import cholesky, diagonal, invert
from .problem import Problem, symmetric

#: A component with this many rows has a full say in a mean.
_ENOUGH = 30
#: With fewer degrees of freedom than this, a component has no width of its own.
_FEWEST = 5
#: The most log prior density that two groups of components may lose by sharing a W.
_TOLERATED = 10.0


def covariances(
    rough: Problem, theta: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's covariance, shrunk to the shape of their mean but not its size; its rows."""
    counts, first, second = unpack(rough.expect(theta)[1])
    counts, nu = counts[:, None, None] + 1e-300, 2 * rough.block + 1
    scatter = symmetric(second) - first[:, :, None] * first[:, None] / counts
    scatter *= np.eye(rough.d) if rough.prior.diagonal else 1
    spare = np.maximum(counts - 1, 0)
    if rough.prior.tied:
        scatter, spare, counts = (v.sum(axis=0, keepdims=True) for v in (scatter, spare, counts))
    variances = diagonal(scatter) / np.maximum(spare[:, 0], 1)
    tied = _on_one_value(rough, theta)[: len(variances)] & (not rough.prior.tied)
    # A component on one value of a column borrows the least variance that any other has there.
    lent = np.where(tied | (spare[:, 0] < _FEWEST), np.inf, variances).min(axis=0)
    scatter += (
        spare * np.eye(rough.d) * (np.where(tied & (lent < np.inf), lent, 0) + floor)[:, None]
    )
    within = PosDef(cholesky(rough.prior.psi[0]))
    rows, spare = counts.ravel(), spare[:, 0]
    # Chance seldom leaves a sample's variance in any direction below this share of the true one.
    least = np.maximum(1 - np.sqrt(rough.block / np.maximum(spare, 1)), 1e-9) ** 2 / 4
    for _ in range(4):
        white = within.whitener()
        values, vectors = np.linalg.eigh(white @ scatter @ white.T)
        values = np.maximum(values, 1e-12 * values[:, -1:]) / np.maximum(spare, 1)
        size = np.minimum(values.mean(axis=1, keepdims=True), values / least)
        values = (spare * values + nu * np.where(spare >= _FEWEST, size, 1)) / (spare + nu)
        roots = invert(white) @ vectors * np.sqrt(values)[:, None]
        each = roots @ roots.mT * (np.eye(rough.d) if rough.prior.diagonal else 1)
        each += np.eye(rough.d) * (1e-12 * each + (floor * nu / (spare + nu))[:, None])
        within = harmonic_mean(each, rows)
    return each, rows


def _on_one_value(rough: Problem, theta: np.ndarray) -> np.ndarray:
    """For each component and column, whether the rows that it owns are all the same."""
    owner = mean_log_terms(rough.columns, theta[None], rough.prior.diagonal).argmax(axis=0)
    owned = (rough.columns[:, owner == k] for k in range(len(theta)))
    return np.array([(rows == rows[:, :1]).all(axis=1) for rows in owned])


def harmonic_mean(each: np.ndarray, counts: np.ndarray) -> PosDef:
    """The mean of covariances that widens none of them much."""
    say = np.minimum(counts, _ENOUGH)[:, None, None]
    return PosDef.from_inverse_roots(*np.sqrt(say / say.sum()) * invert(cholesky(each)).mT)


def kinds(each: np.ndarray, counts: np.ndarray, nu: float) -> list[PosDef]:
    """The harmonic mean of each group of like covariances, the widest first.

    Under one W, a narrow cluster makes every wide one so unlikely that wide clusters merge.
    """
    groups = [[int(k)] for k in np.flatnonzero(counts >= _FEWEST + 1)] or [[*range(len(each))]]
    precision = np.linalg.inv(each)

    def log_det(group: list[int]) -> float:
        return len(group) * np.linalg.slogdet(precision[group].mean(axis=0))[1]

    while len(groups) > 1:
        pairs = itertools.combinations(groups, 2)
        loss, a, b = min((log_det(a + b) - log_det(a) - log_det(b), a, b) for a, b in pairs)
        if nu / 2 * loss > _TOLERATED:
            break
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    found = [harmonic_mean(each[group], counts[group]) for group in groups]
    return sorted(found, key=lambda within: -within.log_det())
