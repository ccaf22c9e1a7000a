"""A Gaussian approximation of the latent variables, for every value of the hyperparameters.

Each row's log density is replaced by a quadratic in its linear predictor, its *site*. The model is
then Gaussian, and one sparse factorisation gives its mean, its root and its integral. The sites are
first those of Laplace's approximation, and later those that fit the posterior's own draws.
"""

from functools import partial

import numpy as np

from ..._numerics.modes import Mode, find_modes
from ..._numerics.posterior import without_nan
from ..._numerics.threads import in_threads
from ..._types import Array
from ...errors import NotConjugateError
from . import kernels
from .kernels import Approximation, Sites
from .model import LatentGaussian

#: Newton's method stops at this gain in log density: within about a fifth of an sd of the mode.
_GAIN = 0.02
_MAX_NEWTON_STEPS = 100
_MAX_HALVINGS = 60
#: The most alternations between the latent variables' mode and the hyperparameters'.
_MAX_ALTERNATIONS = 12
#: They end when the latter moves by less than this many sds. Pilot runs do the rest.
_NEAR = 3.0
#: A second mode counts if it has this share of the first one's mass.
_NEGLIGIBLE = 1e-6
#: The relative step over which a row's curvature is taken at the mode.
_STEP = 1e-4


def evaluate(
    model: LatentGaussian, approximation: Approximation, parameters: Array, z: Array
) -> list[Array]:
    """`kernels.evaluate`, in threads."""
    z = np.array(z, order="C")

    def some(first: int, end: int) -> tuple[Array, Array, Array]:
        return kernels.evaluate(approximation, parameters[first:end], z[first:end])

    pieces = in_threads(some, len(z), model.cost() / 4)
    values, gradients, x = map(np.concatenate, zip(*pieces, strict=True))
    return [values, gradients[:, :-1], x]


def _rows_at(model: LatentGaussian, parameters: Array, predictors: Array) -> Array:
    """The predictors, the rows' log densities and their slopes."""
    work = np.tile(predictors, (3, 1))
    kernels.row_densities(model.rows, parameters[model.rows.gather], *work)
    work[1:] *= model.rows.weights
    return work


def _log_density(model: LatentGaussian, parameters: Array, x: Array) -> tuple[float, Array]:
    """Of the terms that involve ``x``; and `_rows_at` there."""
    rows = _rows_at(model, parameters, model.predictors(parameters, x))
    return model.gaussian_terms(parameters, x) + rows[1].sum(), rows


def latent_mode(model: LatentGaussian, parameters: Array, x: Array) -> tuple[Approximation, Array]:
    """Laplace's approximation given the hyperparameters, by Newton's method from ``x``."""
    height, (predictors, _, slopes) = _log_density(model, parameters, x)
    if not np.isfinite(height):
        raise NotConjugateError("the density is zero where the effects are at their prior means")
    zero = np.zeros((1, model.size))
    for _ in range(_MAX_NEWTON_STEPS):
        step = _STEP * (1 + np.abs(predictors))
        below, above = (_rows_at(model, parameters, predictors + h)[2] for h in (-step, step))
        # Where a row is convex, as for an outlier, the curvature's size is its weight in IRLS.
        precision = np.abs(above - below) / (2 * step)
        approximation = model.approximation(Sites(precision, slopes + precision * predictors))
        [value], _, [mean] = evaluate(model, approximation, parameters[None], zero)
        for halvings in range(_MAX_HALVINGS):
            moved = x + (mean - x) / 2**halvings
            new_height, rows = _log_density(model, parameters, moved)
            if new_height > height - _GAIN / 10:
                break
        else:
            break
        if new_height < height + _GAIN and np.isfinite(value):
            return approximation, moved
        x, height, (predictors, _, slopes) = moved, new_height, rows
    raise NotConjugateError("the latent variables have no clear mode")


def laplace(model: LatentGaussian, rng: np.random.Generator) -> tuple[Approximation, Mode]:
    """Laplace's approximation at about the hyperparameters' mode, and that mode.

    The searches start from the model's own start and from either side of it, as chains would. If
    they end in different modes, one approximation would hide that, and it is an error.
    """
    size = len(model.start)
    away = rng.uniform(1, 2, size) * rng.choice([-1, 1], size)
    modes = [Mode(model.start + side * away, 0.0, np.eye(size)) for side in (0, 1, -1)]
    x = origin = np.eye(1, model.size + 1, model.size)[0]
    for _ in range(_MAX_ALTERNATIONS):
        before = modes[0]
        [parameters] = model.parameters(before.point[None])[1]
        approximation, x = latent_mode(model, parameters, x)
        if not size:
            break
        density = without_nan(partial(_profile, model, approximation))
        starts = np.array([mode.point for mode in modes])
        [modes] = find_modes(density, starts, before.sds, [starts[:0]], _NEGLIGIBLE)
        if modes[0].lengths(before.point[None] - modes[0].point) < _NEAR:
            break
        [x] = _at_mode(model, approximation, modes[0].point[None])[1]
    away = np.append(rng.uniform(0.5, 1, model.size) * rng.choice([-1, 1], model.size), 0)
    has_rival = len(model.rows.weights) and any(
        _is_rival(model, parameters, x, origin + side * away) for side in (1, -1)
    )
    if has_rival or (size and len(modes) > 1):
        raise NotConjugateError("the posterior has several modes")
    return approximation, modes[0]


def _is_rival(model: LatentGaussian, parameters: Array, mode: Array, start: Array) -> bool:
    """Whether Newton's method leads from ``start`` to a high point across a valley."""
    try:
        _, other = latent_mode(model, parameters, start)
    except NotConjugateError:
        return False
    way = np.linspace(mode, other, 5)
    own, *between, end = (_log_density(model, parameters, x)[0] for x in way)
    return end > own + np.log(_NEGLIGIBLE) and not min(between) > min(own, end) - 1


def _profile(model: LatentGaussian, approximation: Approximation, theta: Array) -> Array:
    return _at_mode(model, approximation, theta)[0]


def _at_mode(model: LatentGaussian, approximation: Approximation, theta: Array) -> list[Array]:
    """About the hyperparameters' log posterior, and the mode of ``x`` at each.

    The mode is the Gaussian's mean or, if that is higher, one Newton step from it.
    """
    log_prior, parameters = model.parameters(theta)
    zero = np.zeros((len(theta), model.size))
    at_mean, z, mean = evaluate(model, approximation, parameters, zero)
    after, _, moved = evaluate(model, approximation, parameters, z)
    after -= (z**2).sum(axis=1) / 2
    return [log_prior + np.fmax(at_mean, after), np.where((after > at_mean)[:, None], moved, mean)]


def fitted_sites(
    model: LatentGaussian, approximation: Approximation, parameters: Array, z: Array
) -> Approximation:
    """The approximation whose sites have the rows' mean slope and curvature over posterior draws.

    Its mean is the posterior's, which Laplace's misses where the rows are skewed. The curvature is
    the regression of a row's slope on its predictor, between each draw and its mirror image.
    """
    draws, mirrored = (evaluate(model, approximation, parameters, side)[2] for side in (z, -z))
    sums = np.zeros((4, len(model.rows.weights)))
    for own, *pair in zip(parameters, draws, mirrored, strict=True):
        first, second = (_rows_at(model, own, model.predictors(own, x))[::2] for x in pair)
        sums[:2] += first / len(z)
        sums[2:] += (first[0] - second[0]) * (first - second)
    centre, slope, squares, products = sums
    precision = np.maximum(-products / (squares + (squares == 0)), 0)
    return model.approximation(Sites(precision, slope + precision * centre))
