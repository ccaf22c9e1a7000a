"""Joint distributions of a normal vector and its spread."""

from typing import ClassVar

import numpy as np
from scipy import special

from ..._data.arrays import POSITIVE, REAL
from ..._numerics.posdef import PosDef
from ..._numerics.special import HUGE, LOG_2PI
from ..._numerics.triangular import cholesky
from ..._types import Array, Data, Shape
from ..base import Distribution, parameter
from ..derived.transformed import LogOfGamma, SqrtInverseGamma
from ..scalar.continuous import Gamma
from .factored import MATRIX, VECTOR, Factored, matrix_property
from .joint import Joint, NormalWithSpread
from .mvnormal import MvNormal
from .mvstudent import MvStudentT
from .wishart import InverseWishart, WithWishart, squared, supported


class NormalInverseWishart(Joint, WithWishart):
    """``cov ~ InverseWishart(nu, psi)`` and ``mu | cov ~ MvNormal(mu, cov / kappa)``.

    >>> NormalInverseWishart([0, 0], 1, 5, [[4, 0], [0, 16]])["mu"]
    MvStudentT(nu=4, mu=[0, 0], scale=[[1, 0], [0, 4]])
    """

    mu: Array = parameter(REAL, 1)
    kappa: Array = parameter(POSITIVE)
    nu: Array = parameter(POSITIVE)
    chol: Array = parameter(REAL, 2)
    variables: ClassVar = {"mu": 1, "cov": 2}
    matrix_name = "psi"

    def __init__(self, mu: Data, kappa: Data, nu: Data, psi: Data, names: Data = None) -> None:
        self._set_factored(names, {"psi": psi}, mu=mu, kappa=kappa, nu=nu)

    psi = matrix_property("The scale matrix of the covariance.")

    def spread(self) -> InverseWishart:
        """The marginal of ``cov``, for a plain distribution."""
        return InverseWishart.from_arrays(None, self.names, nu=self.nu, chol=self.chol)

    def student(self, variance: Array) -> MvStudentT:
        """The marginal of a vector that is ``MvNormal(mu, variance * cov)`` given ``cov``."""
        nu = self.nu - (self.size - 1)
        chol = self.posdef.scaled(variance / nu).chol
        return MvStudentT.from_arrays(None, self.names, nu=nu, mu=self.mu, chol=chol)

    def _marginal(self, variable: str) -> Distribution:
        if variable == "mu":
            return self.student(1 / self.kappa)
        nu = np.broadcast_to(self.nu, self.batch_shape)
        return InverseWishart.from_arrays(None, self.names, nu=nu, chol=self.chol)

    def _logpdf(self, mu: Array, cov: Array) -> Array:  # type: ignore[override]
        return supported(cov, self.logpdf_at_factor(mu, cholesky(cov)))

    def logpdf_at_factor(self, mu: Array, chol: Array) -> Array:
        """The log density at ``mu`` and the covariance ``chol @ chol.T``."""
        given = MvNormal.from_arrays(mu=self.mu, chol=PosDef(chol).scaled(1 / self.kappa).chol)
        return given.raw.logpdf(mu) + self.spread().logpdf_at_factor(chol)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> dict[str, Array]:
        chol = self.spread().sample_factor(rng, shape)
        offsets = PosDef(chol).unwhiten(rng.standard_normal((*shape, self.size)))
        mu = self.mu + offsets / np.sqrt(self.kappa)[..., None]
        return {"mu": np.clip(mu, -HUGE, HUGE), "cov": squared(chol)}

    def _mode(self) -> dict[str, Array]:
        cov = self.posdef.matrix() / (self.nu + self.size + 2)[..., None, None]
        return {"mu": self.mu, "cov": cov}

    def _entropy(self) -> Array:
        shapes = self.spread().pivots()[0].alpha
        log_det = self.posdef.log_det() - (special.digamma(shapes) + np.log(2)).sum(axis=-1)
        given = self.size * (1 + LOG_2PI - np.log(self.kappa)) + log_det
        return self.spread().raw.entropy() + given / 2


class _VectorWithSpread(NormalWithSpread, Factored):
    """The location is a vector, whose covariance is the variance times ``cov``."""

    parameters: ClassVar = {"mu": VECTOR, "chol": MATRIX} | Gamma.parameters
    matrix_name = "cov"

    def _student(self) -> MvStudentT:
        chol = self.posdef.scaled(self.beta / self.alpha).chol
        return MvStudentT.from_arrays(None, self.names, nu=2 * self.alpha, mu=self.mu, chol=chol)

    def _log_det(self) -> Array:
        return self.posdef.log_det()

    def _squared_distance(self, location: Array, sd: Array) -> Array:
        return self.posdef.squared_distance(location, self.mu) / sd / sd

    def _offsets(self, rng: np.random.Generator, sd: Array) -> Array:
        return sd[..., None] * self.posdef.unwhiten(rng.standard_normal((*sd.shape, self.size)))


class MvNormalInverseGamma(_VectorWithSpread):
    """``sigma2 ~ InverseGamma(alpha, beta)`` and ``coef | sigma2 ~ MvNormal(mu, sigma2 * cov)``.

    The conjugate prior of a linear regression. Give ``cov`` or its inverse ``tau``.

    >>> MvNormalInverseGamma([0, 0], [[1, 0], [0, 4]], alpha=2, beta=8)["coef"]
    MvStudentT(nu=4, mu=[0, 0], scale=[[4, 0], [0, 16]])
    """

    variables: ClassVar = {"coef": 1, "sigma2": 0}

    def __init__(
        self,
        mu: Data,
        cov: Data = None,
        alpha: Data = None,
        beta: Data = None,
        *,
        tau: Data = None,
        names: Data = None,
    ) -> None:
        self._set_factored(names, {"cov": cov, "tau": tau}, mu=mu, alpha=alpha, beta=beta)

    cov = matrix_property("The coefficients' covariance, over ``sigma2``.")
    tau = matrix_property("The inverse of ``cov``.", inverse=True)


class MvNormalGamma(MvNormalInverseGamma):
    """``tau ~ Gamma(alpha, beta)`` and ``coef | tau ~ MvNormal(mu, cov / tau)``.

    `identify` returns it for regressions written with a precision.
    """

    variables: ClassVar = {"coef": 1, "tau": 0}
    spread_family = Gamma
    power = -1


class MvNormalSqrtInverseGamma(MvNormalInverseGamma):
    """`MvNormalInverseGamma` in terms of ``coef`` and the standard deviation ``sigma``."""

    variables: ClassVar = {"coef": 1, "sigma": 0}
    spread_family = SqrtInverseGamma
    power = 2


class MvNormalLogOfGamma(_VectorWithSpread):
    """`MvNormalInverseGamma` in terms of ``coef`` and a ``log_spread`` that is `LogOfGamma`."""

    parameters: ClassVar = MvNormalInverseGamma.parameters | LogOfGamma.parameters
    variables: ClassVar = {"coef": 1, "log_spread": 0}
    spread_family = LogOfGamma
