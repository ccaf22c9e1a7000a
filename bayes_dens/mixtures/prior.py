"""The default prior, and users' priors in standardised coordinates."""

import math
from typing import Any

import numpy as np

from .. import distributions
from ..data.labels import Names, positions
from ..distributions.convert import convert
from ..numerics.mixture import unpack
from ..numerics.mixture_updates import Prior
from .problem import Problem, Units, symmetric
from .search import restarts

_MOST_ROWS = 20_000


def default_prior(
    flat: Problem, total: np.ndarray, floor: np.ndarray
) -> tuple[Prior, list[np.ndarray]]:
    """nu = D + 2, psi = W nu / 2 and kappa = 0.1 / tr(W⁻¹ T), and the EM runs that gave W.

    T is the ``total`` covariance and W that of a typical component. A prior scaled to T would widen
    components that are far apart, or narrower than the rest. Nothing here is random.
    """
    d, shape = flat.d, flat.prior
    nu, within = (3.0 if shape.diagonal else d + 2.0), total / flat.k ** (2 / d)
    rough = Problem(
        _representative(flat.columns),
        flat.k,
        shape._replace(alpha=1.0, kappa=0.01, nu=1.0, psi=within),
    )
    found = restarts(rough, floor, 8, np.random.default_rng(0))
    counts, first, second = unpack(max(map(rough.expect, found), key=lambda pair: pair[0])[1])
    counts = counts[:, None, None] + 1e-300
    scatter = symmetric(second) - first[:, :, None] * first[:, None] / counts
    scatter *= np.eye(d) if shape.diagonal else 1
    # W is the harmonic mean of the components' covariances, each shrunk towards W.
    for _ in range(10):
        each = (scatter + nu * within) / (counts + nu) + np.diag(floor)
        within = np.linalg.inv((counts / rough.n * np.linalg.inv(each)).sum(axis=0))
    kappa = 0.1 / float(np.trace(np.linalg.solve(within, total)))
    return shape._replace(kappa=kappa, nu=nu, psi=nu / 2 * symmetric(np.tril(within))), found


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
