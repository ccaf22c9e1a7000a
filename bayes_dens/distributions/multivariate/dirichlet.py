"""Distributions over categories: the Dirichlet, and its predictives."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from ..._data.arguments import one_label
from ..._data.arrays import COUNT, POSITIVE, UNIT
from ..._data.axes import index_of
from ..._data.containers import open_container
from ..._data.keys import factorize
from ..._data.labels import Labels, as_output
from ..._numerics import special as exact
from ..._types import Array, Data, Shape, Values
from ...display import listing
from ..base import Distribution, Parameter, parameter
from ..scalar.continuous import Beta
from ..scalar.counts import Polya
from ..scalar.univariate import Univariate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class OverCategories(Distribution):
    """A distribution over one number a category, with concentrations ``a``."""

    event_ndim = 1
    event_dim = "category"
    labelled_events = True
    a: Array

    def __getitem__(self, category: Hashable) -> Univariate:
        """The marginal distribution of one category, by name or else by position."""
        known = self.names or tuple(range(self.size))
        if one_label(category, "The category") not in known:
            raise ValueError(f"There is no category {category!r}; they are {known}.")
        place = known.index(category)
        return _at_category(self._marginals(), place).as_entry(self, (place,))

    def _others(self) -> Array:
        """The sum of all other concentrations, without subtracting."""
        a = self.arrays["a"]
        before, after = np.zeros((2, *a.shape))
        before[..., 1:] = np.cumsum(a[..., :-1], axis=-1)
        after[..., :-1] = np.cumsum(a[..., :0:-1], axis=-1)[..., ::-1]
        return before + after

    def _marginals(self) -> Univariate:
        """All entries' marginals, as a batch whose last axis is the category."""
        raise NotImplementedError

    def entries(self, most: int | None = None) -> dict[tuple[int, ...], Univariate]:
        every = self._marginals()
        return {(k,): _at_category(every, k) for k in range(self.size)[:most]}

    def _mean(self) -> Array:
        return self._marginals().raw.mean()

    def _var(self) -> Array:
        return self._marginals().raw.var()


def _at_category(every: Univariate, place: int) -> Univariate:
    """One entry along the last axis of a batch."""
    return every.map_batch(itemgetter((*[slice(None)] * (len(every.batch_shape) - 1), place)))


class Dirichlet(OverCategories):
    """Dirichlet distribution over probability vectors: density ∝ ``∏ x_k^(a_k - 1)``.

    Categories are named by ``names``, or by giving ``a`` as a dict, Series or DataArray.

    >>> Dirichlet({"red": 1, "blue": 3})["blue"]
    Beta(alpha=3, beta=1)
    """

    parameters: ClassVar = {"a": Parameter(POSITIVE, 1)}

    def __init__(self, a: Data, names: Data = None) -> None:
        if isinstance(a, Mapping):
            names = list(a) if names is None else names
            a = [a.get(name) for name in names]
        self._set(names, a=a)
        if self.size < 2:
            raise ValueError("a of Dirichlet needs at least two categories, but has one.")

    def _marginals(self) -> Univariate:
        return Beta.from_arrays(alpha=self.arrays["a"], beta=self._others())

    def _logpdf(self, x: Array) -> Array:
        a = self.a
        total = self.a.sum(axis=-1, keepdims=True)
        at_zero = exact.xlogy(a - 1, x) + (a - 1) * np.log(total) - special.gammaln(a)
        terms = np.where(x > 0, exact.log_poisson(a, total * x) + np.log(a / total / x), at_zero)
        scale = (self.size - 1) * np.log(total) - exact.poisson_peak(total)
        outside = (x < 0).any(axis=-1) | (np.abs(x.sum(axis=-1) - 1) > 1e-6)
        outside = outside | (terms == -np.inf).any(axis=-1)
        return np.where(outside, -np.inf, terms.sum(axis=-1) + scale[..., 0])

    def _proper(self) -> Array:
        return super()._proper() & (self.size > 1)

    def _anchor(self) -> Array:
        return np.maximum(self._mean(), exact.TINY)

    def _mode(self) -> Array:
        excess = np.maximum(self.a - 1, 0)
        largest = np.arange(self.size) == self.a.argmax(axis=-1)[..., None]
        edge = np.where((self.a == 1).all(axis=-1, keepdims=True), 1.0, largest)
        weights = np.where(excess.any(axis=-1, keepdims=True), excess, edge)
        return weights / weights.sum(axis=-1, keepdims=True)

    def _entropy(self) -> Array:
        total = self.a.sum(axis=-1)
        h = exact.gamma_entropy
        return h(self.a).sum(axis=-1) - h(total) - (self.size - 1) * special.digamma(total)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        if self.a.min() < 0.1:  # all of a row's gamma draws could underflow
            logs = exact.log_gamma_draws(rng, self.a, (*shape, self.size))
            return np.maximum(special.softmax(logs, axis=-1), exact.TINY)
        draws = rng.standard_gamma(self.a, (*shape, self.size))
        draws /= draws.sum(axis=-1, keepdims=True)
        return draws


class Categorical(Distribution):
    """One category, drawn with probabilities ``p``: its name if they have names, or its position.

    `mean` and `var` are those of the one-hot vector, so the mean is ``p``.

    >>> Categorical([0.25, 0.75], names=["red", "blue"]).pmf("blue")
    0.75
    """

    p: Array = parameter(UNIT, 1)
    event_ndim = 1
    event_dim = "category"
    labelled_events = True

    def __init__(self, p: Data, names: Data = None) -> None:
        self._set(names, p=p)
        if np.any(np.abs(self.plain.p.sum(axis=-1) - 1) > 1e-9):
            raise ValueError(f"p must sum to 1, not {self.plain.p.sum(axis=-1)}.")

    def logpmf(self, x: Data) -> Values:
        """The log probability of each category in ``x``.

        Parameters
        ----------
        x
            Names of categories, or positions if they have none.

        Returns
        -------
        float, ndarray or DataArray
        """
        if self.labels == Labels():  # named categories alone do not label the result
            return self.plain.logpmf(x)
        return self._apply("logpdf", x=(self._positions(x), 0))

    def pmf(self, x: Data) -> Values:
        """The probability of each category in ``x``.

        Parameters
        ----------
        x
            Names of categories, or positions if they have none.

        Returns
        -------
        float, ndarray or DataArray
        """
        if self.labels == Labels():
            return self.plain.pmf(x)
        return self._apply("pdf", x=(self._positions(x), 0))

    logpdf = logpmf
    pdf = pmf

    def mode(self) -> Values:
        """The most probable category.

        Returns
        -------
        A name or position; for a batch, an array of them
        """
        return self._wrap_draws(self.plain.p.argmax(axis=-1), ())

    def plot(self, ax: Axes | None = None, **style: object) -> Axes:
        """Draw a bar for each category, side by side for the groups.

        Parameters
        ----------
        ax
            Where to draw; by default, a new figure.

        Returns
        -------
        Axes
        """
        from ..plots.curves import plot_categories

        return plot_categories(self, ax)

    def _positions(self, x: Data) -> Data:
        """``x``, with its labels, as positions among the categories; NaN where it is missing."""
        container = open_container(x, "x")
        known = self.variables_axis
        coded = factorize(container, "x").without_unused()
        places = known.find(coded.labels)
        if (places < 0).any():
            unknown = listing(coded.labels.index[places < 0])
            raise ValueError(f"x has {unknown}; the categories are {listing(known.labels)}.")
        return container._replace(content=np.append(places, np.nan)[coded.codes])

    def _wrap_draws(self, draws: Array, leading: Sequence[str] | None) -> Values:
        draws = np.asarray(index_of(self.names))[draws] if self.names else draws
        return as_output(draws) if self.labels == Labels() else self._wrap(draws, 0, leading)

    def _logpdf(self, x: Array) -> Array:
        shape = np.broadcast_shapes(np.shape(x), self.batch_shape)
        places = np.broadcast_to(np.nan_to_num(x), shape).astype(np.intp)[..., None]
        p = np.take_along_axis(np.broadcast_to(self.p, (*shape, self.size)), places, axis=-1)
        return np.log(p[..., 0]) + 0 * x

    def _mean(self) -> Array:
        return self.p

    def _var(self) -> Array:
        return self.p * (1 - self.p)

    def _entropy(self) -> Array:
        return special.entr(self.p).sum(axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return (rng.random((*shape, 1)) >= np.cumsum(self.p, axis=-1)[..., :-1]).sum(axis=-1)


class MultivariatePolya(OverCategories):
    """The Dirichlet-multinomial: counts among ``n`` draws whose probabilities are ``Dirichlet(a)``.

    >>> MultivariatePolya(2, [1, 1, 1]).pmf([1, 0, 1])
    0.16666666
    """

    parameters: ClassVar = {"n": Parameter(COUNT), "a": Parameter(POSITIVE, 1)}
    n: Array

    def __init__(self, n: Data, a: Data, names: Data = None) -> None:
        self._set(names, n=n, a=a)

    logpmf = OverCategories.logpdf
    pmf = OverCategories.pdf

    def _marginals(self) -> Univariate:
        trials = np.asarray(self.arrays["n"])[..., None]
        return Polya.from_arrays(n=trials, alpha=self.arrays["a"], beta=self._others())

    def _logpdf(self, x: Array) -> Array:
        counts = np.where(COUNT.contains(x), x, 0)
        prior = Dirichlet.from_arrays(a=self.a)
        posterior = Dirichlet.from_arrays(a=self.a + counts)
        p = posterior.raw.anchor()
        likelihood = exact.log_poisson(counts, np.asarray(self.n)[..., None] * p).sum(axis=-1)
        likelihood -= exact.poisson_peak(self.n)
        result = likelihood + prior.raw.logpdf(p) - posterior.raw.logpdf(p)  # Bayes' rule, at p
        possible = (counts == x).all(axis=-1) & (x.sum(axis=-1) == self.n)
        return np.where(possible, result, np.where(np.isnan(x).any(axis=-1), np.nan, -np.inf))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        p = Dirichlet.from_arrays(a=self.a).raw.sample(rng, shape)
        return rng.multinomial(self.n.astype(np.int64), p)
