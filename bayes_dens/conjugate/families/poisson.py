"""Counts with an unknown rate."""

from typing import Any, ClassVar

import numpy as np

from ..._data.arrays import COUNT, NON_NEGATIVE, POSITIVE
from ..._data.groups import Rows
from ..._data.observations import Column
from ...distributions.continuous import Gamma
from ...distributions.counts import NegativeBinomial, draw_poisson
from ..rule import Rule
from ..statistics import Statistics, Tally
from .rates import RateModel


class GammaPoisson(RateModel):
    """``x ~ Poisson(rate × exposure)`` with ``rate ~ Gamma(alpha, beta)``.

    The posterior is ``Gamma(alpha + Σ x, beta + Σ exposure)``. The exposure is 1 by default.

    >>> GammaPoisson(Gamma(3, 5)).fit(3, exposure=2).posterior
    Gamma(alpha=6, beta=7)
    """

    unknowns = ("rate",)
    data = Column(COUNT)
    extras: ClassVar = {"exposure": Column(NON_NEGATIVE, default=1)}
    future: ClassVar = {"exposure": Column(POSITIVE, default=1)}
    reference: ClassVar = {"alpha": 0.5, "beta": 0.0}
    rule = Rule(
        "Poisson(rate * exposure)",
        ("alpha_n = alpha_0 + s", "beta_n = beta_0 + t"),
        worth="beta_0",
        unit="units of exposure",
    )

    def statistics(self, rows: Rows, x: Any, exposure: Any) -> dict[str, Any]:
        if not np.all(exposure) and np.any(impossible := x * (exposure == 0)):
            raise ValueError(f"data has a count of {impossible.max():.0f} where exposure is 0.")
        return {"events": Tally.of(rows, x, exposure)}

    def totals(self, s: Statistics) -> tuple[Any, Any]:
        return s.events.counts, s.events.exposure

    def log_likelihood(self, s: Statistics, rate: Any) -> Any:
        return s.events.log_likelihood(rate)

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        return {"s": (s.events.counts, "events"), "t": (s.events.exposure, "total exposure")}

    def predict(self, posterior: Gamma, exposure: Any) -> NegativeBinomial:
        return NegativeBinomial.from_arrays(
            mu=posterior.raw.mean() * exposure, alpha=posterior.alpha
        )

    def simulate(self, rng: np.random.Generator, rate: Any, exposure: Any) -> Any:
        return draw_poisson(rng, rate * exposure)

    @staticmethod
    def twin(x: Any, rate: Any, exposure: Any) -> None:
        import pymc as pm

        pm.Poisson("x", rate * exposure, observed=x, dims="obs")
