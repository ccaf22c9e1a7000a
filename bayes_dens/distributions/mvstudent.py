"""The multivariate Student distribution."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._data.arrays import POSITIVE
from .._numerics.special import HUGE, TINY, digamma_gap, log_rising
from .base import Parameter
from .continuous import StudentT
from .elliptical import Elliptical
from .factored import MATRIX, VECTOR, Factored


class MvStudentT(Elliptical):
    """Multivariate t: density ∝ ``(1 + (x - mu)ᵀ scale⁻¹ (x - mu) / nu)^(-(nu + d) / 2)``.

    Distances and axes are those of ``scale``; the covariance is ``nu / (nu - 2)`` times it.

    >>> MvStudentT(4, [0, 1], [[4, 1], [1, 9]])[1]
    StudentT(nu=4, mu=1, sigma=3)
    """

    parameters: ClassVar = {"nu": Parameter(POSITIVE), "mu": VECTOR, "chol": MATRIX}
    matrix_name = "scale"
    nu: Any

    def __init__(self, nu: Any, mu: Any, scale: Any, names: Any = None) -> None:
        self._set_factored(names, {"scale": scale}, nu=nu, mu=mu)

    scale = property(Factored._matrix, doc="The scale matrix.")

    def _entry(self, i: int) -> StudentT:
        return StudentT.from_arrays(nu=self.nu, mu=self.mu[..., i], sigma=self._scales()[..., i])

    def _log_peak(self) -> Any:
        volume = self.size * np.log(np.pi * self.nu) + self.posdef.log_det()
        return log_rising(self.nu / 2, self.size / 2) - volume / 2

    def _logpdf(self, x: Any) -> Any:
        decay = np.log1p(self._squared_distance(x) / self.nu)
        return self._log_peak() - (self.nu + self.size) / 2 * decay

    def _tail(self, x: Any) -> Any:
        return special.fdtrc(self.size, self.nu, self._squared_distance(x) / self.size)

    def _radius(self, prob: float) -> Any:
        return np.sqrt(self.nu * np.expm1(-2 * np.log1p(-prob) / self.nu))

    def _mean(self) -> Any:
        return np.where(self.nu[..., None] > 1, self.mu, np.inf)

    def _var(self) -> Any:
        return self.posdef.diagonal() * (self.nu / np.maximum(self.nu - 2, 0))[..., None]

    def _entropy(self) -> Any:
        half, both = self.nu / 2, (self.nu + self.size) / 2
        step = np.log1p(self.size / self.nu) + digamma_gap(half) - digamma_gap(both)
        return both * step - self._log_peak()

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        stretch = np.sqrt(self.nu) / np.sqrt(np.maximum(rng.chisquare(self.nu, shape), TINY))
        offsets = self.posdef.unwhiten(rng.standard_normal((*shape, self.size)))
        return np.clip(self.mu + stretch[..., None] * offsets, -HUGE, HUGE)
