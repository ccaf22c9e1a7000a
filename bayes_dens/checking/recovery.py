"""Solving for an exponential family's parameters from values of a log density."""

from collections.abc import Callable

import numpy as np

from .._numerics.posdef import PosDef
from .._numerics.special import EPS
from .._numerics.types import Array
from ..errors import NotConjugateError
from ..ppl.evaluation import Bounded

#: A log density of the rows of an array; with ``bound=False``, its error is left at zero.
type Density = Callable[..., Bounded]


def natural_parameters(values: Array, errors: Array, features: Array) -> Array | None:
    """``θ`` with ``values = θ · features + constant`` to rounding, or None if there is none.

    Each point is weighted by its own precision, so one wide grid serves every scale.
    """
    design = np.column_stack([features, np.ones(len(values))])
    noise = errors + EPS * (1 + np.abs(values))
    usable = np.isfinite(values) & np.isfinite(noise) & np.isfinite(design).all(axis=1)
    if usable.sum() < design.shape[1] + 2:
        return None
    weighted = design[usable] / noise[usable, None]
    wanted = values[usable] / noise[usable]
    units = np.abs(weighted).max(axis=0)
    solution = np.linalg.lstsq(weighted / units, wanted)[0]
    solution += np.linalg.lstsq(weighted / units, wanted - weighted / units @ solution)[0]
    misfit = np.abs(weighted / units @ solution - wanted)
    return (solution / units)[:-1] if misfit.max() < 1e3 else None


def gaussian(density: Density, start: Array, name: str) -> tuple[Array, Array]:
    """The mean and Cholesky factor of the covariance, if ``density`` is quadratic.

    Central differences of a quadratic are exact at any step, so steps are long enough to swamp
    rounding. Repeating in the coordinates just found removes the effects of bad conditioning.
    """
    centre = start
    axes = np.diag(_long_steps(density, start, name))
    for _ in range(3):
        slope, curvature = _differences(density, centre, axes, name)
        try:
            precision = PosDef(np.linalg.cholesky(curvature))
        except np.linalg.LinAlgError:
            raise NotConjugateError(
                f"The log density of {name} is not concave in every direction: the posterior is "
                "improper, or not Gaussian."
            ) from None
        root = axes @ precision.whitener().T
        centre = centre + root @ precision.whiten(slope)
        error = density(centre[None]).error[0]
        resolution = np.max(np.abs(centre) / np.sqrt((root**2).sum(axis=1)))
        axes = root * max(np.sqrt(error / EPS), 1e-4 * resolution, 3.0)
    return centre, PosDef.from_roots(root).chol


def _long_steps(density: Density, start: Array, name: str) -> Array:
    """For each coordinate, a step over which the log density falls far beyond its rounding."""
    steps = np.maximum(np.abs(start), 1.0)
    (middle,), (error,) = density(start[None])
    for _ in range(25):
        moves = np.diag(steps)
        offsets = np.concatenate([moves, -moves, 2 * moves, -2 * moves])
        out = _finite(density(start + offsets, bound=False).value, name).reshape(4, -1)
        near = 2 * middle - out[0] - out[1]
        far = 2 * middle - out[2] - out[3]
        noise = error + EPS * np.abs(out).sum(axis=0)
        if np.any(np.abs(far - 4 * near) > 1e-6 * np.abs(far) + 1e3 * noise):
            raise NotConjugateError(
                f"The log density of {name} is not quadratic, so it is not Gaussian."
            )
        if (short := near < 1e13 * noise).any():
            steps = np.where(
                short, steps * np.clip(np.sqrt(1e14 * noise / np.abs(near)), 4, 1e4), steps
            )
        else:
            return steps * np.sqrt(near.max() / near)
    raise NotConjugateError(
        f"The log density of {name} does not fall off: the posterior is improper."
    )


def _finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        raise NotConjugateError(
            f"The density of {name} vanishes or underflows: it is truncated, or not Gaussian."
        )
    return values


def _differences(density: Density, centre: Array, axes: Array, name: str) -> tuple[Array, Array]:
    """The gradient and the negative Hessian along the columns of ``axes``."""
    size = len(centre)
    moves = axes.T
    first, second = np.triu_indices(size, 1)
    offsets = np.concatenate([np.zeros((1, size)), moves, -moves, moves[first] + moves[second]])
    values = _finite(density(centre + offsets, bound=False).value, name)
    up, down, both = np.split(values[1:] - values[0], [size, 2 * size])
    curvature = np.diag(-(up + down))
    curvature[first, second] = curvature[second, first] = up[first] + up[second] - both
    return (up - down) / 2, curvature
