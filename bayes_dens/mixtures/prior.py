"""The default prior, and users' priors in standardised coordinates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .. import display, distributions
from ..data.labels import Names, positions
from ..distributions.convert import convert
from ..numerics.mixture import unpack
from ..numerics.mixture_updates import Prior
from ..numerics.posdef import PosDef
from ..numerics.triangular import cholesky, invert
from .problem import Problem, Units, symmetric
from .search import log_mass, restarts, settle, without_weakest

_MOST_ROWS = 20_000


def default_prior(
    flat: Problem, total: np.ndarray, floor: np.ndarray
) -> tuple[Prior, list[np.ndarray]]:
    """nu = 2 D + 1, psi = D W and kappa = 1 / Δ², and the EM runs that gave W.

    W is the covariance of a typical component, and so the prior mean of each; Δ is the distance
    under W from the data's mean to its farthest row. A prior scaled to the ``total`` covariance
    would widen components that are far apart, and a vaguer one merges them in many dimensions.
    Nothing here is random.
    """
    broad = flat.prior._replace(alpha=1.0, kappa=0.01, nu=1.0, psi=total / flat.k ** (2 / flat.d))
    rough = Problem(_representative(flat.columns), flat.k, broad)
    found = restarts(rough, floor, 8, np.random.default_rng(0))

    theta = _supported(rough, max(found, key=lambda theta: rough.expect(theta)[0]), floor)
    spare = np.repeat(theta[:1], flat.k - len(theta), axis=0)
    spare[:, -1, -1] = -700
    found.append(np.concatenate([theta, spare]))
    return _matched(flat.prior, _typical(rough, theta, floor), flat.columns), found


def _supported(rough: Problem, theta: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Drop components that only split a cluster: they would shrink W, which favours the split.

    A component stays if the evidence is for it with the model's covariances or with a tied one,
    which has the power to see clusters in many dimensions.
    """
    tied = replace(rough, prior=rough.prior._replace(tied=True))

    def evidence(problem: Problem, theta: np.ndarray) -> float:
        theta = settle(problem, theta, floor)
        prior = _matched(problem.prior, _typical(problem, theta, floor), problem.columns)
        return log_mass(replace(problem, prior=prior), theta)

    while len(theta) > 1:
        fewer = settle(rough, without_weakest(rough, theta), floor)
        if any(evidence(p, theta) > evidence(p, fewer) for p in (tied, rough)):
            break
        theta = fewer
    return theta


def _block(prior: Prior) -> int:
    """The D of the formulas: a diagonal covariance is made of one-dimensional ones."""
    return 1 if prior.diagonal else len(prior.mu)


def _typical(rough: Problem, theta: np.ndarray, floor: np.ndarray) -> PosDef:
    """The harmonic mean of the components' covariances, each shrunk towards that mean."""
    counts, first, second = unpack(rough.expect(theta)[1])
    counts, nu = counts[:, None, None] + 1e-300, 2 * _block(rough.prior) + 1
    scatter = symmetric(second) - first[:, :, None] * first[:, None] / counts
    scatter *= np.eye(rough.d) if rough.prior.diagonal else 1
    within = PosDef(cholesky(rough.prior.psi))
    for _ in range(10):
        each = (scatter + nu * within.matrix()) / (np.maximum(counts - 1, 0) + nu) + np.diag(floor)
        roots = np.sqrt(counts / rough.n) * invert(cholesky(each)).mT
        within = PosDef.from_inverse_roots(*roots)
    return within


def _matched(shape: Prior, within: PosDef, columns: np.ndarray) -> Prior:
    kappa = 1 / float(within.squared_distance(columns.T, shape.mu).max())
    psi = _block(shape) * symmetric(np.tril(within.matrix()))
    return shape._replace(kappa=kappa, nu=2.0 * _block(shape) + 1, psi=psi)


def _representative(columns: np.ndarray) -> np.ndarray:
    """Evenly spaced sorted rows, with at most √N copies of any, so that ties cannot shrink W."""
    order = np.lexsort(columns)[:: math.ceil(columns.shape[1] / _MOST_ROWS)]
    rows, most = columns[:, order], math.isqrt(len(order))
    spare = (rows[:, most:] == rows[:, :-most]).all(axis=0)
    return np.ascontiguousarray(np.delete(rows, np.flatnonzero(spare), axis=1))


def read_prior(prior: Any) -> Any:
    """A component's prior as a NormalInverseWishart."""
    found: Any = convert(prior)
    scalar = isinstance(found, distributions.NormalGamma | distributions.NormalInverseGamma)
    if not (scalar or isinstance(found, distributions.NormalInverseWishart)) or found.batch_shape:
        raise TypeError(
            "prior must be one NormalInverseWishart for all components or, in one dimension, a "
            f"NormalInverseGamma or NormalGamma, not {repr(prior)[:80]}."
        )
    if scalar:
        return distributions.NormalInverseWishart(
            [found.mu], found.kappa, 2 * found.alpha, [[2 * found.beta]]
        )
    return found.plain


def arranged(prior: Any, d: int, names: Names | None) -> tuple[np.ndarray, np.ndarray]:
    """The ``mu`` and ``psi`` of a user's prior, in the order of the data's columns."""
    if prior.size != d:
        raise ValueError(f"prior is for {prior.size} variables, but X has {d} columns.")
    order = np.arange(d)
    if prior.names and names:
        order = np.asarray(positions(prior.names, names, "the variables of prior"))
    return prior.mu[order], prior.psi[np.ix_(order, order)]


def standardised(prior: Any, names: Names | None, units: Units, shape: Prior) -> Prior:
    """A user's prior for the kernels. A diagonal covariance takes its variances' marginals."""
    d = len(units.scale)
    mu, psi = arranged(prior, d, names)
    widths = np.sqrt(np.diag(psi)) / units.scale
    gaps = np.abs(mu - units.centre) / units.scale
    if not (widths.min() > 1e-30 and max(widths.max(), gaps.max()) < 1e30):
        raise ValueError(
            f"prior has mu {display.array(mu)} and psi {display.array(psi)}, over 1e30 times off "
            f"the spread of X, {display.array(units.scale)}. Give it in the units of X."
        )
    psi = psi / units.scale / units.scale[:, None]
    return shape._replace(
        mu=(mu - units.centre) / units.scale,
        kappa=float(prior.kappa),
        nu=float(prior.nu) - (d - 1) * shape.diagonal,
        psi=np.ascontiguousarray(np.diag(np.diag(psi)) if shape.diagonal else psi),
    )


def in_data_units(prior: Prior, names: Names | None, units: Units) -> Any:
    """The inverse of `standardised`."""
    return distributions.NormalInverseWishart(
        units.centre + units.scale * prior.mu,
        prior.kappa,
        prior.nu + (len(units.scale) - 1) * prior.diagonal,
        prior.psi * units.scale * units.scale[:, None],
        names=names,
    )
