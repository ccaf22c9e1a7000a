"""Categories with unknown probabilities and a Dirichlet prior."""

from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from ..._types import Array, Data, Names, Numbers
from ...distributions.base import Distribution
from ...distributions.multivariate.dirichlet import Categorical, Dirichlet, MultivariatePolya
from ...statistics import Counts, Statistics, Tally
from .. import COUNT, Column, ConjugateModel, Rows, Rule, derivations
from ..family import Parts, Symbols, Tensor

_RULE = Rule("Categorical(p)", ("a_n = a_0 + c",), "sum(a_0)", derivation=derivations.CATEGORIES)


class _DirichletModel(ConjugateModel[Dirichlet]):
    family = Dirichlet
    unknowns = ("p",)

    def __init__(self, prior: Data = None) -> None:
        super().__init__(prior)

    def default_prior(self, size: int, names: Names | None) -> Dirichlet:
        return Dirichlet.from_arrays(None, names, a=np.ones(size))

    def update(self, s: Statistics) -> Dirichlet:
        return Dirichlet.from_arrays(a=self.prior.a + s.categories.counts)

    def maximum_likelihood(self, s: Statistics) -> Array:
        return s.categories.counts / s.categories.counts.sum(axis=-1, keepdims=True)

    def data_sums(self, s: Statistics) -> dict[str, Array]:
        counts = np.moveaxis(s.categories.counts, -1, 0)
        names = self.names or range(len(counts))
        return {f"category {name!r}": count for name, count in zip(names, counts, strict=True)}

    def symbols(self, s: Statistics) -> Symbols:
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
    rule = _RULE

    def statistics(self, rows: Rows, x: Array) -> Parts:
        return {"categories": Counts(rows.tabulate(x, self.size or 0))}

    def log_likelihood(self, s: Statistics, p: Array) -> Array:
        return xlogy(s.categories.counts, p).sum(axis=-1)

    def predict(self, posterior: Dirichlet, trials: Array) -> Distribution:
        if np.any(trials):
            return MultivariatePolya.from_arrays(n=trials, a=posterior.a)
        return Categorical.from_arrays(p=posterior.raw.mean())

    def simulate(self, rng: np.random.Generator, p: Array) -> Numbers:
        return Categorical.from_arrays(p=p).raw.sample(rng, p.shape[:-1])

    @staticmethod
    def twin(x: Tensor, p: Tensor) -> None:
        import pymc as pm

        pm.Categorical("x", p, observed=x, dims="obs")


class DirichletMultinomial(_DirichletModel):
    """Rows of counts ``x ~ Multinomial(Σ x, p)`` with ``p ~ Dirichlet(a)``, by default uniform.

    >>> DirichletMultinomial().fit([727, 583, 137]).posterior
    Dirichlet(a=[728, 584, 138])
    """

    data = Column(COUNT, ndim=1, kind="category")
    future: ClassVar = {"trials": Column(COUNT, default=1)}
    rule = _RULE._replace(likelihood="Multinomial(trials, p)", unit="trials")

    def statistics(self, rows: Rows, x: Array) -> Parts:
        trials = x @ np.ones(x.shape[-1])
        # A multinomial is a vector of Poisson counts given their sum.
        return {
            "categories": Tally.of(rows, x, trials),
            "constant": -Tally.of(rows, trials, trials).peak,
        }

    def log_likelihood(self, s: Statistics, p: Array) -> Array:
        return s.categories.log_likelihood(p) + s.constant

    def predict(self, posterior: Dirichlet, trials: Array) -> MultivariatePolya:
        return MultivariatePolya.from_arrays(n=trials, a=posterior.a)

    def sample_sizes(self, s: Statistics) -> dict[str, Array]:
        return {"trials": s.categories.exposure}

    def simulate(self, rng: np.random.Generator, p: Array, trials: Numbers = 10) -> Numbers:
        return rng.multinomial(np.asarray(trials, dtype=np.int64), p)

    def design(self, x: Array) -> dict[str, Array]:
        return {"trials": x.sum(axis=-1)}

    @staticmethod
    def twin(x: Tensor, p: Tensor) -> None:
        import pymc as pm

        pm.Multinomial("x", x.sum(axis=-1), p, observed=x, dims=("obs", "category"))
