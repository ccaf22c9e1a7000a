"""The density of a function of a random variable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.arrays import floats
from .._data.labels import Labelled, Labels, as_labelled, as_output
from .._numerics.special import EPS, quiet
from .._types import Array, Data, Numbers, Values
from .convert import convert


@dataclass(frozen=True)
class ChangedDensity:
    """What `change_of_variables` returns."""

    distribution: Data
    inverse: Callable[[Array], Data]
    jacobian: Callable[[Array], Data] | None
    support: tuple[Numbers, Numbers]

    def logpdf(self, y: Data) -> Values:
        """The log density at ``y``; ``-inf`` where no ``x`` leads there.

        Parameters
        ----------
        y
            Numbers, or vectors along the last axis.

        Returns
        -------
        float, ndarray or DataArray
        """
        log_base, log_factor, labels = self._terms(y)
        return as_output(log_base + np.where(np.isfinite(log_base), log_factor, 0), labels)

    def pdf(self, y: Data) -> Values:
        """The density at ``y``.

        Parameters
        ----------
        y
            Numbers, or vectors along the last axis.

        Returns
        -------
        float, ndarray or DataArray
        """
        return as_output(np.exp(np.asarray(self.logpdf(y))), self._read(y).labels)

    def jacobian_factor(self, y: Data) -> Values:
        """``|det ∂x/∂y|``: the volume of ``x`` that a unit of volume at ``y`` stands for.

        Parameters
        ----------
        y
            Numbers, or vectors along the last axis.

        Returns
        -------
        float, ndarray or DataArray
        """
        _, log_factor, labels = self._terms(y)
        return as_output(np.exp(log_factor), labels)

    def _read(self, y: Data) -> Labelled:
        return as_labelled(y, "y", getattr(self.distribution, "event_ndim", 0))

    @quiet
    def _terms(self, y: Data) -> tuple[Array, Array, Labels | None]:
        """The log density of ``x`` and the log of the factor at each ``y``, with their labels."""
        part = self._read(y)
        size = self.distribution.size if part.event_ndim else 1
        if part.values.shape[len(part.batch_shape) :] not in [(), (size,)]:
            raise ValueError(f"Each y needs {size} values, but its shape is {part.values.shape}.")
        rows = part.values.reshape(-1, size)

        def call(name: str, points: Array, *event: int) -> Array:
            given = points if part.event_ndim else points[:, 0]
            result = floats(getattr(self, name)(given.copy()), f"The result of {name}")
            want = (len(points), *event[: len(event) * part.event_ndim])
            if result.shape != want and (name == "inverse" or result.shape != want[1:]):
                raise ValueError(
                    f"{name} must turn points of shape {given.shape} into an array of shape "
                    f"{want}, not {result.shape}."
                )
            return np.broadcast_to(result, want).reshape(len(points), *event)

        x = call("inverse", rows, size)
        within = (rows >= self.support[0]) & (rows <= self.support[1]) & np.isfinite(x)
        inside = within.all(axis=-1)
        if self.jacobian is None:
            slopes = _numerical_jacobian(lambda at: call("inverse", at, size), rows[inside])
        else:
            slopes = call("jacobian", rows[inside], size, size)
        log_base = np.where(np.isnan(rows).any(axis=-1), np.nan, -np.inf)
        log_factor = log_base.copy()
        log_base[inside] = self.distribution.logpdf(x[inside] if part.event_ndim else x[inside, 0])
        log_factor[inside] = np.linalg.slogdet(slopes).logabsdet
        return log_base.reshape(part.batch_shape), log_factor.reshape(part.batch_shape), part.labels


def change_of_variables(
    distribution: Data,
    inverse: Callable[[Array], Data],
    jacobian: Callable[[Array], Data] | None = None,
    *,
    support: tuple[Numbers, Numbers] = (-np.inf, np.inf),
) -> ChangedDensity:
    """The density of ``y = f(x)`` for a one-to-one ``f``: ``p(x(y)) |det ∂x/∂y|``.

    Parameters
    ----------
    distribution
        The continuous distribution of ``x``, a number or a vector.
    inverse : callable
        Gives ``x`` for an array of ``y`` (vectors are its rows), and NaN where there is none.
    jacobian : callable, optional
        The derivative of ``inverse``; for vectors, a matrix for each row. By default it is found
        numerically, to about ten digits.
    support : tuple, optional
        The lower and upper bounds of ``y``, if ``inverse`` also answers outside them.

    Returns
    -------
    ChangedDensity
        With ``pdf``, ``logpdf`` and ``jacobian_factor``.

    Examples
    --------
    >>> from bayes_dens import Normal
    >>> change_of_variables(Normal(0, 1), inverse=np.log).pdf([-1, 2])  # the log-normal
    array([0.        , 0.15687402])
    """
    distribution = convert(distribution) or distribution
    continuous = hasattr(distribution, "logpdf") and not hasattr(distribution, "logpmf")
    continuous = continuous or hasattr(getattr(distribution, "dist", None), "pdf")
    if not continuous or getattr(distribution, "event_ndim", 0) > 1:
        raise TypeError(
            "distribution must be a continuous distribution of numbers or vectors, "
            f"not {repr(distribution)[:80]}."
        )
    if shape := getattr(distribution, "batch_shape", ()):
        raise ValueError(f"distribution must be one distribution, not a batch of shape {shape}.")
    if not callable(inverse) or not (jacobian is None or callable(jacobian)):
        raise TypeError(f"inverse and jacobian must be functions, not {inverse!r}, {jacobian!r}.")
    bounds = floats(support, "support")
    if bounds.shape[:1] != (2,) or not (bounds[0] < bounds[1]).all():
        raise ValueError(f"support must be a lower and a higher bound, not {support!r}.")
    return ChangedDensity(distribution, inverse, jacobian, (bounds[0], bounds[1]))


def _numerical_jacobian(function: Callable[[Array], Array], points: Array) -> Array:
    """The ``(N, D, D)`` derivatives of a map of ``(N, D)`` points, to about ten digits.

    >>> _numerical_jacobian(np.log, np.array([[1e-9]]))
    array([[[1.e+09]]])
    """
    return np.stack([_slopes(function, points, unit) for unit in np.eye(points.shape[1])], axis=-1)


def _slopes(function: Callable[[Array], Array], points: Array, unit: Array) -> Array:
    """Central differences with Richardson extrapolation.

    The step grows from the spacing of floats until the error does too, so no scale need be known.
    """
    along = points @ unit
    step = np.spacing(np.where(along == 0, 1e-20, np.abs(along)))[:, None] * 64
    best = np.zeros(points.shape)
    least = np.full(len(points), np.inf)
    active = np.arange(len(points))
    plain = best + np.nan
    extrapolated = best + np.nan
    for _ in range(100):
        above, below = (function(points[active] + sign * step * unit) for sign in (1, -1))
        wide = (above - below) / (2 * step)
        slope = plain + (plain - wide) / 15
        error = np.abs(slope - extrapolated) + 4 * EPS * np.abs(above) / step
        error = error.max(axis=-1) / np.abs(slope).max(axis=-1)
        better = error < least[active]
        best[active[better]] = extrapolated[better]
        least[active[better]] = error[better]
        passed = (least[active] < 1e-3) & ~(error < 100 * least[active])
        going = ~passed & (least[active] > 1e-12) & np.isfinite(wide).all(axis=-1)
        if not going.any():
            break
        active = active[going]
        step = 4 * step[going]
        plain = wide[going]
        extrapolated = slope[going]
    return best
