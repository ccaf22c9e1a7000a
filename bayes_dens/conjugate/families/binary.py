"""Successes and failures with an unknown probability and a Beta prior."""

from typing import ClassVar

import numpy as np
from scipy.special import xlog1py, xlogy

from ..._data.arrays import BINARY, COUNT, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, UNIT, Domain
from ..._numerics.special import poisson_peak
from ..._types import Array, Data, Numbers
from ...distributions.derived.transformed import InverseBeta
from ...distributions.scalar.continuous import Beta
from ...distributions.scalar.counts import Polya, Waring, draw_failures
from ...distributions.scalar.positive import BetaPrime
from ...statistics import Counts, Statistics, Tally
from .. import Column, ConjugateModel, Derivation, Parameter, Rows, Rule
from ..family import Parts, Quantity, Summary, Symbols, Tensor

_UNIFORM = Beta(1, 1)


def _rule(likelihood: str, one: str) -> Rule:
    steps = ("alpha_n = alpha_0 + s", "beta_n = beta_0 + f")
    derivation = Derivation(one, "p**s * (1 - p)**f")
    return Rule(likelihood, steps, "alpha_0 + beta_0", unit="trials", derivation=derivation)


class _BetaModel(ConjugateModel[Beta]):
    """A likelihood ∝ ``p^successes (1 - p)^failures``."""

    family = Beta
    unknowns = ("p",)

    def __init__(self, prior: Data = None, **known: Data) -> None:
        super().__init__(_UNIFORM if prior is None else prior, **known)

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        """The numbers of successes and of failures."""
        return s.successes.counts, s.failures.counts

    def update(self, s: Statistics) -> Beta:
        successes, failures = self._totals(s)
        return Beta.from_arrays(alpha=self.prior.alpha + successes, beta=self.prior.beta + failures)

    def log_likelihood(self, s: Statistics, p: Array) -> Array:
        successes, failures = self._totals(s)
        return xlogy(successes, p) + xlog1py(failures, -p)

    def maximum_likelihood(self, s: Statistics) -> Array:
        successes, failures = self._totals(s)
        return successes / (successes + failures)

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": self._totals(s)[0]}

    def symbols(self, s: Statistics) -> Symbols:
        successes, failures = self._totals(s)
        return {"s": (successes, "successes"), "f": (failures, "failures")}


class BetaBernoulli(_BetaModel):
    """``x ~ Bernoulli(p)`` with ``p ~ Beta(alpha, beta)``, by default uniform.

    The posterior is ``Beta(alpha + successes, beta + failures)``. Data is 0 and 1, booleans, or two
    labels with ``success=``. ``predictive(trials=10)`` gives the successes in the next ten.

    >>> BetaBernoulli(Beta(2, 2)).fit(["yes", "yes", "no"], success="yes").posterior
    Beta(alpha=4, beta=3)
    """

    data = Column(BINARY, kind="outcome")
    from_summary = Summary(UNIT)
    future: ClassVar = {"trials": Column(COUNT, default=1)}
    rule = _rule("Bernoulli(p)", "p**x * (1 - p)**(1 - x)")

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return {"successes": rows.sum(x)}

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.successes, s.n - s.successes

    def predict(self, posterior: Beta, trials: Array) -> Polya:
        return Polya.from_arrays(n=trials, **posterior.arrays)

    def simulate_statistics(self, rng: np.random.Generator, n: Array, p: Array) -> Parts:
        return {"successes": rng.binomial(n, p)}

    def simulate(self, rng: np.random.Generator, p: Array) -> Numbers:
        return rng.binomial(1, p)

    @staticmethod
    def twin(x: Tensor, p: Tensor) -> None:
        import pymc as pm

        pm.Bernoulli("x", p, observed=x, dims="obs")


class BetaBinomial(_BetaModel):
    """``x ~ Binomial(trials, p)`` with ``p ~ Beta(alpha, beta)``, by default uniform.

    >>> BetaBinomial().fit(437, trials=980).posterior
    Beta(alpha=438, beta=544)
    """

    data = Column(COUNT)
    extras: ClassVar = {"trials": Column(COUNT)}
    future = BetaBernoulli.future
    rule = _rule("Binomial(trials, p)", "p**x * (1 - p)**(trials - x)")
    predict = BetaBernoulli.predict

    def statistics(self, rows: Rows, x: Array, trials: Array) -> Parts:
        failures = trials - x
        if failures.min(initial=0) < 0:
            wrong = np.unravel_index(failures.argmin(), failures.shape)
            raise ValueError(
                f"data has {x[wrong]:.0f} successes in {(x + failures)[wrong]:.0f} trials. "
                "Successes come first, and cannot exceed trials=."
            )
        # A binomial is two Poisson counts given their sum.
        return {
            "successes": Tally.of(rows, x, trials),
            "failures": Tally.of(rows, failures, trials),
            "constant": -Tally.of(rows, trials, trials).peak,
        }

    def log_likelihood(self, s: Statistics, p: Array) -> Array:
        return s.successes.log_likelihood(p) + s.failures.log_likelihood(1 - p) + s.constant

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.successes.counts, "trials": s.successes.exposure}

    def sample_sizes(self, s: Statistics) -> dict[str, Array]:
        return {"trials": s.successes.exposure}

    def simulate_statistics(self, rng: np.random.Generator, n: Array, p: Array) -> Parts:
        successes = rng.binomial(n, p)
        return {"successes": Counts(successes), "failures": Counts(n - successes)}

    def simulate(self, rng: np.random.Generator, p: Array, trials: Array) -> Numbers:
        return rng.binomial(np.asarray(trials, dtype=np.int64), p)

    @staticmethod
    def twin(x: Tensor, p: Tensor, trials: Tensor) -> None:
        import pymc as pm

        pm.Binomial("x", trials, p, observed=x, dims="obs")


class BetaGeometric(_BetaModel):
    """``x``, the trials up to and including the first success, with ``p ~ Beta(alpha, beta)``.

    >>> BetaGeometric().fit([1, 4, 2]).posterior
    Beta(alpha=4, beta=5)
    """

    data = Column(POSITIVE_COUNT)
    from_summary = Summary(Domain("1 or more, and finite", low=1))
    rule = _rule("Geometric(p)", "p * (1 - p)**(x - 1)")

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return {"trials": rows.sum(x)}

    def _totals(self, s: Statistics) -> tuple[Array, Array]:
        return s.n, s.trials - s.n

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.trials}

    def predict(self, posterior: Beta) -> Waring:
        return Waring.from_arrays(n=1, shift=1, **posterior.arrays)

    def quantity(self, posterior: Beta) -> Quantity:
        return Quantity(InverseBeta.from_arrays(None, None, **posterior.arrays))

    def quantity_at(self, p: Array) -> Array:
        return 1 / p

    def simulate_statistics(self, rng: np.random.Generator, n: Array, p: Array) -> Parts:
        return {"trials": n + draw_failures(rng, n, (1 - p) / p)}

    def simulate(self, rng: np.random.Generator, p: Array) -> Numbers:
        return 1 + draw_failures(rng, 1, (1 - p) / p)

    @staticmethod
    def twin(x: Tensor, p: Tensor) -> None:
        import pymc as pm

        pm.Geometric("x", p, observed=x, dims="obs")


class BetaNegativeBinomial(_BetaModel):
    """``x``, the failures before the ``n``-th success, with ``p ~ Beta(alpha, beta)``.

    >>> BetaNegativeBinomial(n=3).fit([2, 5]).posterior
    Beta(alpha=7, beta=8)
    """

    known: ClassVar = {"n": Parameter(POSITIVE)}
    data = Column(COUNT)
    from_summary = Summary(NON_NEGATIVE, has_evidence=False)
    rule = _rule("NegativeBinomial(n, p)", "p**n * (1 - p)**x")
    log_likelihood = BetaBinomial.log_likelihood
    n: Array

    def __init__(self, prior: Data = None, n: Data = None) -> None:
        super().__init__(prior, n=n)

    def statistics(self, rows: Rows, x: Array) -> Parts:
        n = np.broadcast_to(rows.spread(self.n), x.shape)
        trials = n + x
        return {
            "successes": Tally.of(rows, n, trials, whole=False),
            "failures": Tally.of(rows, x, trials),
            "constant": rows.sum(np.log(n / trials) - poisson_peak(trials)),
        }

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        return {"x": s.failures.counts}

    def predict(self, posterior: Beta) -> Waring:
        return Waring.from_arrays(n=self.n, shift=0, **posterior.arrays)

    def quantity(self, posterior: Beta) -> Quantity:
        a, b = posterior.alpha, posterior.beta
        return Quantity(BetaPrime.from_arrays(alpha=b, beta=a, scale=self.n, power=1))

    def quantity_at(self, p: Array) -> Array:
        return self.n * (1 - p) / p

    def simulate_statistics(self, rng: np.random.Generator, n: Array, p: Array) -> Parts:
        failures = draw_failures(rng, n * self.n, (1 - p) / p)
        return {"successes": Counts(n * self.n), "failures": Counts(failures)}

    def simulate(self, rng: np.random.Generator, p: Array) -> Numbers:
        return draw_failures(rng, self.n, (1 - p) / p)

    @staticmethod
    def twin(x: Tensor, p: Tensor, n: Tensor) -> None:
        import pymc as pm

        pm.NegativeBinomial("x", n=n, p=p, observed=x, dims="obs")
