"""The common form of every model with a gamma or inverse gamma prior."""

from typing import Any, ClassVar

from ..._numerics.special import xlogy
from ...distributions.continuous import Gamma
from ..model import ConjugateModel
from ..statistics import Statistics


class RateModel(ConjugateModel):
    """A likelihood ∝ ``rate^events exp(-rate × exposure)``.

    The unknown is that rate, with a gamma prior, or its reciprocal, with an inverse gamma prior.
    Either way the posterior has ``alpha + events`` and ``beta + exposure``.
    """

    family: ClassVar[Any] = Gamma
    reference: ClassVar = {"alpha": 0.0, "beta": 0.0}

    def totals(self, s: Statistics) -> tuple[Any, Any]:
        """``events`` and ``exposure``."""
        raise NotImplementedError

    def log_constant(self, s: Statistics) -> Any:
        """The part of the log likelihood that is free of the unknown."""
        return 0.0

    def _flip(self, value: Any) -> Any:
        return value if self.family is Gamma else 1 / value

    def update(self, s: Statistics) -> Any:
        events, exposure = self.totals(s)
        prior = self.prior
        return self.family.from_arrays(alpha=prior.alpha + events, beta=prior.beta + exposure)

    def log_likelihood(self, s: Statistics, unknown: Any) -> Any:
        (events, exposure), rate = self.totals(s), self._flip(unknown)
        return self.log_constant(s) + xlogy(events, rate) - rate * exposure

    def maximum_likelihood(self, s: Statistics) -> Any:
        events, exposure = self.totals(s)
        return self._flip(events / exposure)
