"""Categories with unknown probabilities and a Dirichlet prior."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import xlogy

from ..._data.arrays import COUNT
from ..._data.groups import Rows
from ..._data.labels import Names
from ..._data.observations import Column, Observations
from ...display import listing
from ...distributions.categories import Categorical, MultivariatePolya
from ...distributions.dirichlet import Dirichlet
from ..model import ConjugateModel
from ..rule import Rule
from ..statistics import Counts, Statistics, Tally


class _DirichletModel(ConjugateModel):
    family, unknowns = Dirichlet, ("p",)

    def __init__(self, prior: Any = None) -> None:
        super().__init__(prior)

    def default_prior(self, size: int, names: Names | None) -> Dirichlet:
        return Dirichlet.from_arrays(None, names, a=np.ones(size))

    def update(self, s: Statistics) -> Dirichlet:
        return Dirichlet.from_arrays(a=self.prior.a + s.categories.counts)

    def maximum_likelihood(self, s: Statistics) -> Any:
        return s.categories.counts / s.categories.counts.sum(axis=-1, keepdims=True)

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        return {"c": (s.categories.counts, "the count of each category")}


class DirichletCategorical(_DirichletModel):
    """``x ~ Categorical(p)`` with ``p ~ Dirichlet(a)``; the posterior is ``Dirichlet(a + counts)``.

    Data is labels or one-hot rows. The default prior is uniform over the categories seen so far
    (or declared by a categorical column); a prior with names fixes them. ``predictive(trials=10)``
    gives the counts among the next ten.

    >>> DirichletCategorical().fit(["red", "blue", "red"]).posterior
    Dirichlet(a=[2, 3], names=['blue', 'red'])
    """

    data = Column(COUNT, kind="category")
    #: The default of 0 stands for one observation, as a label.
    future: ClassVar = {"trials": Column(COUNT, default=0)}
    rule = Rule("Categorical(p)", ("a_n = a_0 + c",), worth="sum(a_0)")

    def _read(self, *args: Any) -> Observations:
        observations = super()._read(*args)
        names, prior = observations.names, self.prior
        text = names and not self.names and any(isinstance(name, str) for name in names)
        if text and prior is not None and np.ptp(prior.plain.a, axis=-1).any():
            raise ValueError(
                f"The prior's categories have no names, so it is unclear which is which of "
                f"{listing(names or ())}. Name them, as in Dirichlet({{'a': 1, 'b': 2}})."
            )
        return observations

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        return {"categories": Counts(rows.tabulate(x, self.size or 0))}

    def log_likelihood(self, s: Statistics, p: Any) -> Any:
        return xlogy(s.categories.counts, p).sum(axis=-1)

    def predict(self, posterior: Dirichlet, trials: Any) -> Any:
        if np.any(trials):
            return MultivariatePolya.from_arrays(n=trials, a=posterior.a)
        return Categorical.from_arrays(p=posterior.raw.mean())

    def simulate(self, rng: np.random.Generator, p: Any) -> Any:
        return Categorical.from_arrays(p=p).raw.sample(rng, p.shape[:-1])

    @staticmethod
    def twin(x: Any, p: Any) -> None:
        import pymc as pm

        pm.Categorical("x", p, observed=x, dims="obs")


class DirichletMultinomial(_DirichletModel):
    """Rows of counts ``x ~ Multinomial(Σ x, p)`` with ``p ~ Dirichlet(a)``, by default uniform.

    >>> DirichletMultinomial().fit([727, 583, 137]).posterior
    Dirichlet(a=[728, 584, 138])
    """

    data = Column(COUNT, ndim=1)
    future: ClassVar = {"trials": Column(COUNT, default=1)}
    rule = Rule("Multinomial(trials, p)", ("a_n = a_0 + c",), worth="sum(a_0)", unit="trials")

    def statistics(self, rows: Rows, x: Any) -> dict[str, Any]:
        trials = x @ np.ones(x.shape[-1])
        # A multinomial is a vector of Poisson counts given their sum.
        return {
            "categories": Tally.of(rows, x, trials),
            "constant": -Tally.of(rows, trials, trials).peak,
        }

    def log_likelihood(self, s: Statistics, p: Any) -> Any:
        return s.categories.log_likelihood(p) + s.constant

    def predict(self, posterior: Dirichlet, trials: Any) -> MultivariatePolya:
        return MultivariatePolya.from_arrays(n=trials, a=posterior.a)

    def simulate(self, rng: np.random.Generator, p: Any, trials: Any = 10) -> Any:
        return rng.multinomial(np.asarray(trials, dtype=np.int64), p)

    def design(self, x: Any) -> dict[str, Any]:
        return {"trials": x.sum(axis=-1)}

    @staticmethod
    def twin(x: Any, p: Any) -> None:
        import pymc as pm

        pm.Multinomial("x", x.sum(axis=-1), p, observed=x, dims=("obs", "category"))
