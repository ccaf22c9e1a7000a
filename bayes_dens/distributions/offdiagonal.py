"""The marginal of an entry off the diagonal of a Wishart or an inverse Wishart matrix.

Given one gamma variable, the entry is normal or Student. That variable is integrated out
numerically, to about ten digits, in the tails too.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._data.arrays import POSITIVE, REAL
from .._numerics.adaptive import integrate, interpolated
from .._numerics.roots import increasing_root
from .._numerics.special import TINY, poisson_peak, quiet
from .base import Parameter
from .continuous import Normal, StudentT
from .univariate import Univariate

#: Where the first panels end, in standard deviations of the gamma variable and of the noise.
_GAMMA_EDGES = np.array([-39, -9, -4, 0, 4, 9, 39])
_NOISE_EDGES = np.array([-39, -8, -3, 0, 3, 8, 39])


class _OffDiagonal(Univariate):
    """``scale`` times a function of ``g ~ Gamma(a, rate a)`` and independent noise.

    ``rho`` is the correlation in the scale matrix, and ``slack`` is ``√(1 - rho²)``.
    """

    parameters: ClassVar = {
        "a": Parameter(POSITIVE),
        "scale": Parameter(POSITIVE),
        "rho": Parameter(REAL),
        "slack": Parameter(POSITIVE),
    }
    a: Any
    scale: Any
    rho: Any
    slack: Any

    def _given(self, g: Any) -> Univariate:
        """The distribution of the entry over ``scale``, given ``g``."""
        raise NotImplementedError

    def _crossings(self, x: Any, z: Any) -> Any:
        """The ``g`` that put ``x`` at ``z`` scales from the centre of `_given`; NaN if none."""
        raise NotImplementedError

    def _bulk(self) -> tuple[Any, Any]:
        """A rough centre and width, in units of ``scale``."""
        raise NotImplementedError

    def _cells(self, x: Any) -> tuple[Any, np.ndarray, tuple[int, ...]]:
        """This batch and ``x``, broadcast and flattened, and the shape that they had."""
        x, *arrays = np.broadcast_arrays(x, *self.arrays.values())
        flat = {key: values.ravel() for key, values in zip(self.arrays, arrays, strict=True)}
        return self.from_arrays(None, None, **flat), x.ravel(), x.shape

    def _at(self, which: Any) -> Any:
        return self.from_arrays(**{key: values[which] for key, values in self.arrays.items()})

    @quiet
    def _average(self, kernel: Callable[[Any, Any], Any], x: Any) -> Any:
        """The mean over ``g`` of ``kernel(given, x)``."""

        def directly(x: Any) -> Any:
            flat, x, shape = self._cells(x)
            result = np.empty(len(x))
            for start in range(0, len(x), 512):
                some = slice(start, start + 512)
                result[some] = flat._at(some)._integral(kernel, x[some])
            return result.reshape(shape)

        if self.batch_shape or np.size(x) < 1024:
            return directly(x)
        return interpolated(directly, np.ravel(x)).reshape(np.shape(x))

    def _integral(self, kernel: Callable[[Any, Any], Any], x: np.ndarray) -> np.ndarray:
        column, x = self._at(np.s_[:, None]), (x / self.scale)[:, None]
        r = _GAMMA_EDGES / np.sqrt(column.a)
        bulk = np.where(r > 0, np.log1p(r + r * r / 2), r - r * r / 2)
        steps = np.log(column._crossings(x, _NOISE_EDGES))
        steps = np.clip(np.where(np.isfinite(steps), steps, 0), bulk[:, :1], bulk[:, -1:])
        # Left of these edges, terms in g = exp(u) fade; a long panel would not notice them.
        fading = np.maximum(
            np.hstack([bulk[:, 4:5], steps.min(1, keepdims=True)]) - 25, bulk[:, :1]
        )
        edges = np.sort(np.hstack([bulk, steps, fading]))
        peak = poisson_peak(column.a) + np.log(column.a)

        def integrand(u: np.ndarray, which: np.ndarray) -> np.ndarray:
            some = column._at(which)
            weight = np.exp(peak[which] - some.a * (np.expm1(u) - u))
            return weight * kernel(some._given(np.maximum(np.exp(u), TINY)), x[which])

        return integrate(integrand, edges)

    def _cdf(self, x: Any) -> Any:
        return self._mass(lambda given, x: given.raw.cdf(x), x, np.inf)

    def _sf(self, x: Any) -> Any:
        return self._mass(lambda given, x: given.raw.sf(x), x, -np.inf)

    def _mass(self, kernel: Callable[[Any, Any], Any], x: Any, end: float) -> Any:
        mass = np.minimum(self._average(kernel, x), 1.0)
        return np.where(np.isinf(x), x == end, mass)

    def _logpdf(self, x: Any) -> Any:
        density = self._average(lambda given, x: given.raw.pdf(x), x)
        return np.where(np.isinf(x), -np.inf, np.log(density) - np.log(self.scale))

    def _place(self, s: Any) -> Any:
        centre, width = self._bulk()
        return self.scale * (centre + width * np.sinh(s))

    @quiet
    def _ppf(self, q: Any) -> Any:
        flat, q, shape = self._cells(q)
        # The upper tail is the lower tail of the mirror image.
        sign, score = np.where(q > 0.5, -1.0, 1.0), special.ndtri(np.minimum(q, 1 - q))
        flat = flat.from_arrays(**flat.arrays | {"rho": sign * flat.rho})
        start = np.arcsinh(np.where(np.isfinite(score), score, 0))

        def excess(s: np.ndarray, which: np.ndarray) -> np.ndarray:
            some = flat._at(which)
            reached = special.ndtri(some.raw.cdf(some._place(s + start[which])))
            return np.arcsinh(reached) - start[which]

        s = increasing_root(excess, len(q), bound=690.0)
        x = flat._place(np.where(np.abs(s) < 689, s + start, s * np.inf))
        return (sign * np.where(np.isfinite(score), x, score)).reshape(shape)

    def _isf(self, q: Any) -> Any:
        return -self.from_arrays(**self.arrays | {"rho": -self.rho}).raw.ppf(q)

    @quiet
    def _mode(self) -> Any:
        flat, x, shape = self._cells(0.0)

        def fall(s: np.ndarray, which: np.ndarray) -> np.ndarray:
            some = flat._at(which)
            left, right = some.raw.logpdf(some._place(s + np.array([[-1e-4], [1e-4]])))
            return np.where(np.isfinite(left + right), (left - right) / 2e-4, s)

        return flat._place(increasing_root(fall, len(x), 5.0, 1e-7)).reshape(shape)

    def _anchor(self) -> Any:
        return self._place(0.0)


class WishartEntry(_OffDiagonal):
    """``scale (rho g + slack √(g / 2a) Z)`` with standard normal ``Z``: a variance-gamma law."""

    def _given(self, g: Any) -> Univariate:
        return Normal.from_arrays(mu=self.rho * g, sigma=self.slack * np.sqrt(g / (2 * self.a)))

    def _crossings(self, x: Any, z: Any) -> Any:
        linear = z * self.slack / np.sqrt(2 * self.a)
        root = 2 * x / (linear + np.sign(x) * np.sqrt(linear**2 + 4 * self.rho * x))
        return np.where(root > 0, root**2, np.nan)

    def _bulk(self) -> tuple[Any, Any]:
        return self.rho, np.sqrt((1 + self.rho**2) / (2 * self.a))

    def _mean(self) -> Any:
        return self.scale * self.rho

    def _var(self) -> Any:
        return (self.scale * self._bulk()[1]) ** 2


class InverseWishartEntry(_OffDiagonal):
    """``scale (rho + slack T / √(2a + 1)) / g``, where ``T`` is Student's t on ``2a + 1``."""

    def _given(self, g: Any) -> Univariate:
        nu = 2 * self.a + 1
        return StudentT.from_arrays(nu=nu, mu=self.rho / g, sigma=self.slack / np.sqrt(nu) / g)

    def _crossings(self, x: Any, z: Any) -> Any:
        return (self.rho + z * self.slack / np.sqrt(2 * self.a + 1)) / x

    def _bulk(self) -> tuple[Any, Any]:
        shrink = self.a / (self.a + 1)
        return shrink * self.rho, shrink * np.sqrt((1 + self.rho**2) / (2 * self.a + 1))

    def _mean(self) -> Any:
        return np.where(self.a > 1, self.scale * self.rho * self.a / (self.a - 1), np.inf)

    def _var(self) -> Any:
        a = self.a
        spread = (a * self.rho**2 + a - 1) / ((2 * a - 1) * (a - 2))
        return np.where(a > 2, (self.scale * a / (a - 1)) ** 2 * spread, np.inf)
