"""Directions with an unknown mean."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import i0e

from ..data.arrays import POSITIVE, Domain
from ..data.groups import Rows
from ..data.observations import Column
from ..distributions.base import Parameter
from ..distributions.circular import VonMises, VonMisesSum
from ..numerics.special import LOG_2PI
from .model import ConjugateModel
from .rule import Rule
from .statistics import Statistics

_RADIANS = Domain("angles in radians, from -2π to 2π (use np.radians)", -6.2832, 6.2832)


class VonMisesMean(ConjugateModel):
    """``x ~ VonMises(mu, kappa)`` with known ``kappa`` and ``mu ~ VonMises``; angles in radians.

    Prior and observations add as vectors, each as long as its concentration.

    >>> VonMisesMean(VonMises(0, 3), kappa=4).fit([np.pi / 2]).posterior
    VonMises(mu=0.927295, kappa=5)
    """

    family, unknowns, data = VonMises, ("mu",), Column(_RADIANS)
    known: ClassVar = {"kappa": Parameter(POSITIVE)}
    rule = Rule(
        "VonMises(mu, kappa)",
        (
            "a = kappa_0 * cos(mu_0) + kappa * C",
            "b = kappa_0 * sin(mu_0) + kappa * S",
            "kappa_n = sqrt(a**2 + b**2)",
            "mu_n = atan2(b, a)",
        ),
        worth="kappa_0 / kappa",
    )
    kappa: Any

    def __init__(self, prior: Any, kappa: Any) -> None:
        uniform = isinstance(prior, str) and prior == "reference"
        super().__init__(VonMises(0, 0) if uniform else prior, kappa=kappa)

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        return {"cos": rows.sum(np.cos(x)), "sin": rows.sum(np.sin(x))}

    def update(self, s: Statistics) -> VonMises:
        prior = self.prior
        a = prior.kappa * np.cos(prior.mu) + self.kappa * s.cos
        b = prior.kappa * np.sin(prior.mu) + self.kappa * s.sin
        return VonMises.from_arrays(
            mu=np.where(s.n > 0, np.arctan2(b, a), prior.mu),
            kappa=np.where(s.n > 0, np.hypot(a, b), prior.kappa),
        )

    def log_likelihood(self, s: Statistics, mu: Any) -> Any:
        agreement = s.cos * np.cos(mu) + s.sin * np.sin(mu) - s.n
        return self.kappa * agreement - s.n * (LOG_2PI + np.log(i0e(self.kappa)))

    def maximum_likelihood(self, s: Statistics) -> Any:
        return np.arctan2(s.sin, s.cos)

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        return {"C": (s.cos, "the sum of cos x"), "S": (s.sin, "the sum of sin x")}

    def predict(self, posterior: VonMises) -> VonMisesSum:
        return VonMisesSum.from_arrays(**posterior.arrays, noise=self.kappa)

    def simulate(self, rng: np.random.Generator, mu: Any) -> Any:
        return rng.vonmises(mu, self.kappa)

    @staticmethod
    def twin(x: Any, mu: Any, kappa: Any) -> None:
        import pymc as pm

        # PyMC's support is one turn, from -π to π; its `observed` takes only data, so turn `mu`.
        pm.CustomDist(
            "x",
            mu,
            kappa,
            logp=lambda value, mu, kappa: pm.logp(pm.VonMises.dist(mu - value, kappa), 0.0),
            random=lambda mu, kappa, rng, size: rng.vonmises(mu, kappa, size),
            observed=x,
            dims="obs",
        )
