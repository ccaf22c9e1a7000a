"""The default prior, and users' priors in standardised coordinates."""

from typing import Any

import numpy as np

from .. import display, distributions
from .._data.labels import Names, positions
from .._numerics.mixture_updates import Prior
from ..distributions.convert import convert
from .preliminary import preliminary
from .problem import Problem, Units, symmetric


def default_prior(
    flat: Problem, total: np.ndarray, floor: np.ndarray
) -> tuple[Prior, list[np.ndarray]]:
    """nu = 2 D + 1, psi = D W and kappa = D / Δ², and the EM run that gave W.

    W is the covariance of a typical component, and so the prior mean of each; Δ is the distance
    under W from the data's mean to its farthest row. A prior scaled to the ``total`` covariance
    would widen components that are far apart, and a vaguer one merges them in many dimensions.
    Components too unlike to share a W get one each, as kinds. Nothing here is random.
    """
    theta, widths = preliminary(flat, total, floor)
    reach = np.array([w.squared_distance(flat.columns.T, flat.prior.mu).max() for w in widths])
    psi = flat.block * symmetric(np.tril([within.matrix() for within in widths]))
    prior = flat.prior._replace(kappa=flat.block / reach, nu=2.0 * flat.block + 1, psi=psi)
    spare = np.repeat(theta[:1], flat.k - len(theta), axis=0)
    spare[:, -1, -1] = -700
    return prior, [np.concatenate([theta, spare])]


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
        kappa=np.array([prior.kappa], float),
        nu=float(prior.nu) - (d - 1) * shape.diagonal,
        psi=np.ascontiguousarray(np.diag(np.diag(psi)) if shape.diagonal else psi)[None],
    )


def in_data_units(prior: Prior, names: Names | None, units: Units) -> Any:
    """The inverse of `standardised`. Several kinds make a batch."""
    kinds = slice(None) if len(prior.kappa) > 1 else 0
    return distributions.NormalInverseWishart(
        units.centre + units.scale * prior.mu,
        prior.kappa[kinds],
        prior.nu + (len(units.scale) - 1) * prior.diagonal,
        prior.psi[kinds] * units.scale * units.scale[:, None],
        names=names,
    )
