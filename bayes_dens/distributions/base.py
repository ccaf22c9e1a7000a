"""The public methods that all distributions share.

A family writes its formulas (``_logpdf``, ``_mean``, ...) for plain broadcasting arrays. The
public methods align labelled input, call the formula on `Distribution.plain`, and label the result.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import Seed, check_size_limit, generator, sample_shape
from .._data.labels import finish
from .._numerics.special import quiet
from .._numerics.threads import in_threads
from .batch import Batch, Parameter
from .formulas import Formulas

if TYPE_CHECKING:
    from .univariate import Univariate


__all__ = ["Distribution", "Parameter"]

_BLOCK = 2**16


class Distribution(Batch):
    """An immutable distribution, or a batch of them; `Batch` lists the attributes."""

    @property
    def raw(self) -> Formulas:
        """The formulas on plain arrays, for code that has aligned and checked its input."""
        return Formulas(*self._formulas())

    def _formulas(self) -> tuple[Any, ...]:
        plain = self.plain
        densities = plain._logpdf, plain._pdf, plain._sample
        moments = plain._mean, plain._var, plain._std, plain._mode, plain._entropy
        return *densities, *moments, plain._anchor, plain._proper

    @quiet
    def _apply(self, formula: str, **inputs: tuple[Any, int]) -> Any:
        """Evaluate a formula that gives one number a point."""
        plain, values, labels = self._against(**inputs)
        evaluate = getattr(plain, formula)
        if values[0].size < _BLOCK or plain.size > 1 or len(values) > 1 or plain.batch_shape:
            return finish(evaluate(*values), labels)
        points = values[0].reshape(-1, *plain.event_shape)
        result = np.empty(len(points))

        def work(first: int, last: int) -> None:  # in blocks that stay in the cache
            for start in range(first, last, _BLOCK):
                block = slice(start, min(start + _BLOCK, last))
                result[block] = evaluate(points[block])

        in_threads(quiet(work), len(points), cost=3)
        return finish(result.reshape(values[0].shape[: values[0].ndim - plain.event_ndim]), labels)

    @quiet
    def _moment(self, formula: str) -> Any:
        return self._wrap(getattr(self.plain, formula)(), self.event_ndim)

    # Public methods

    def mean(self) -> Any:
        """The mean; ``inf`` if it does not exist."""
        return self._moment("_mean")

    def var(self) -> Any:
        """The variance of each entry; ``inf`` if it does not exist."""
        return self._moment("_var")

    def std(self) -> Any:
        """The standard deviation of each entry; ``inf`` if it does not exist."""
        return self._moment("_std")

    def mode(self) -> Any:
        """The point of highest density."""
        return self._moment("_mode")

    @quiet
    def entropy(self) -> Any:
        """The entropy in nats."""
        return self._wrap(self.raw.entropy())

    def logpdf(self, x: Any) -> Any:
        """The log density at ``x``; ``-inf`` outside the support, NaN where ``x`` is missing."""
        return self._apply("_logpdf", x=(x, self.event_ndim))

    def pdf(self, x: Any) -> Any:
        """The density at ``x``."""
        return self._apply("_pdf", x=(x, self.event_ndim))

    @quiet
    def sample(self, size: int | tuple[int, ...] | None = None, random_seed: Seed = None) -> Any:
        """Independent draws, of shape ``size + batch_shape + event_shape``."""
        shape = sample_shape(size)
        count = math.prod(shape + self.batch_shape) * self.size ** max(self.event_ndim, 1)
        check_size_limit(count, "The sample", "Ask for fewer draws.")
        draws = self.raw.sample(generator(random_seed), shape + self.batch_shape)
        names = {0: (), 1: ("draw",), 2: ("chain", "draw")}
        leading = names.get(len(shape)) or tuple(f"draw_{i}" for i in range(len(shape)))
        return self._wrap_draws(draws, leading)

    def _wrap_draws(self, draws: Any, leading: tuple[str, ...]) -> Any:
        return self._wrap(draws, self.event_ndim, leading)

    def entries(self) -> dict[tuple[int, ...], Univariate]:
        """The plain marginal of each distinct entry, by its position in the vector or matrix."""
        raise NotImplementedError

    @quiet
    def width(self) -> float | None:
        """The narrowest interquartile range of an entry, in the first cells of the batch."""
        if not math.prod(self.batch_shape):
            return None
        few = self.map_batch(lambda values: values[(slice(4),) * len(self.batch_shape)])
        ends = (entry.raw.eti(0.5) for entry in few.entries().values())
        return min(float(np.min(upper - lower)) for lower, upper in ends)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the density, and return the axes."""
        from .plots.densities import plot_distribution

        return plot_distribution(self, ax, **style)

    def to_pymc(self, name: str | None = None) -> Any:
        """Add this distribution, as a prior called ``name``, to the PyMC model in context."""
        from ..ppl.priors import add_prior

        return add_prior(self, name)

    # Formulas, on plain arrays

    def _logpdf(self, x: Any) -> Any:
        raise NotImplementedError

    def _pdf(self, *values: Any) -> Any:
        return np.exp(self._logpdf(*values))

    def _sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        """Draws for ``shape``, which ends in the batch shape."""
        raise NotImplementedError

    def _mean(self) -> Any:
        raise NotImplementedError

    def _var(self) -> Any:
        raise NotImplementedError

    def _std(self) -> Any:
        return np.sqrt(self._var())

    def _mode(self) -> Any:
        raise TypeError(f"{type(self).__name__} has no mode in closed form.")

    def _entropy(self) -> Any:
        raise TypeError(f"{type(self).__name__} has no entropy in closed form.")

    def _anchor(self) -> Any:
        """A point in the bulk at which the log density is finite."""
        return self._mean()

    def _proper(self) -> Any:
        """For each cell of the batch, whether the parameters are valid."""
        valid = np.array(True)
        for key, (domain, ndim) in self.parameters.items():
            if not domain.holds(values := self.arrays[key]):
                valid = valid & domain.contains(values).all(axis=tuple(range(-ndim, 0)))
        return valid
