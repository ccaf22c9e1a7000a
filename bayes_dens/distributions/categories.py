"""Predictive distributions of categories."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import entr

from .._data.arrays import COUNT, POSITIVE, UNIT
from .._data.containers import open_container
from .._data.keys import factorize
from .._data.labels import index_of
from .._numerics import special as exact
from ..display import listing
from .base import Distribution, Parameter
from .counts import Polya
from .dirichlet import Dirichlet, OverCategories
from .univariate import Univariate


class Categorical(Distribution):
    """One category, drawn with probabilities ``p``: its name if they have names, or its position.

    `mean` and `var` are those of the one-hot vector, so the mean is ``p``.

    >>> Categorical([0.25, 0.75], names=["red", "blue"]).pmf("blue")
    0.75
    """

    parameters: ClassVar = {"p": Parameter(UNIT, 1)}
    event_ndim, event_dim, labelled_events = 1, "category", True
    p: Any

    def __init__(self, p: Any, names: Any = None) -> None:
        self._set(names, p=p)
        if np.any(np.abs(self.plain.p.sum(axis=-1) - 1) > 1e-9):
            raise ValueError(f"p must sum to 1, not {self.plain.p.sum(axis=-1)}.")

    def logpmf(self, x: Any) -> Any:
        """The log probability of the categories ``x``."""
        return self._at("_logpdf", x)

    def pmf(self, x: Any) -> Any:
        """The probability of the categories ``x``."""
        return self._at("_pdf", x)

    logpdf, pdf = logpmf, pmf

    def mode(self) -> Any:
        """The most probable category."""
        return self._wrap_draws(self.plain.p.argmax(axis=-1), ())

    def _at(self, formula: str, x: Any) -> Any:
        container, known = open_container(x, "x"), self.variables_axis
        coded = factorize(container, "x").without_unused()
        places = known.find(coded.labels)
        if (places < 0).any():
            unknown = listing(coded.labels.index[places < 0])
            raise ValueError(f"x has {unknown}; the categories are {listing(known.labels)}.")
        points = container._replace(content=np.append(places, np.nan)[coded.codes])
        grouped = self if self.labels and self.labels.dims else self.plain
        return grouped._apply(formula, x=(points, 0))

    def _wrap_draws(self, draws: Any, leading: Any) -> Any:
        draws = np.asarray(index_of(self.names))[draws] if self.names else draws
        grouped = self if self.labels and self.labels.dims else self.plain
        return grouped._wrap(draws, 0, leading)

    def _logpdf(self, x: Any) -> Any:
        shape = np.broadcast_shapes(np.shape(x), self.batch_shape)
        places = np.broadcast_to(np.nan_to_num(x), shape).astype(np.intp)[..., None]
        p = np.take_along_axis(np.broadcast_to(self.p, (*shape, self.size)), places, axis=-1)
        return np.log(p[..., 0]) + 0 * x

    def _mean(self) -> Any:
        return self.p

    def _var(self) -> Any:
        return self.p * (1 - self.p)

    def _entropy(self) -> Any:
        return entr(self.p).sum(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        return (rng.random((*shape, 1)) >= np.cumsum(self.p, axis=-1)[..., :-1]).sum(axis=-1)


class MultivariatePolya(OverCategories):
    """The Dirichlet-multinomial: counts among ``n`` draws whose probabilities are ``Dirichlet(a)``.

    >>> MultivariatePolya(2, [1, 1, 1]).pmf([1, 0, 1])
    0.16666666
    """

    parameters: ClassVar = {"n": Parameter(COUNT), "a": Parameter(POSITIVE, 1)}
    n: Any

    def __init__(self, n: Any, a: Any, names: Any = None) -> None:
        self._set(names, n=n, a=a)

    def logpmf(self, x: Any) -> Any:
        """The log probability of the counts ``x``."""
        return self.logpdf(x)

    def pmf(self, x: Any) -> Any:
        """The probability of the counts ``x``."""
        return self.pdf(x)

    def _marginals(self) -> Univariate:
        return Polya.from_arrays(n=np.asarray(self.n)[..., None], alpha=self.a, beta=self._others())

    def _logpdf(self, x: Any) -> Any:
        counts = np.where(COUNT.contains(x), x, 0)
        prior, posterior = Dirichlet.from_arrays(a=self.a), Dirichlet.from_arrays(a=self.a + counts)
        p = posterior.raw.anchor()
        likelihood = exact.log_poisson(counts, np.asarray(self.n)[..., None] * p).sum(axis=-1)
        result = (
            likelihood - exact.poisson_peak(self.n) + prior.raw.logpdf(p) - posterior.raw.logpdf(p)
        )
        possible = (counts == x).all(axis=-1) & (x.sum(axis=-1) == self.n)
        return np.where(possible, result, np.where(np.isnan(x).any(axis=-1), np.nan, -np.inf))

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        p = Dirichlet.from_arrays(a=self.a).raw.sample(rng, shape)
        return rng.multinomial(self.n.astype(np.int64), p)
