"""The predictive distribution of a hurdle model: a point mass at 0, mixed with an amount."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._data.arrays import UNIT
from .._data.labels import as_output
from .._numerics.special import quiet
from .._types import Array, Data, Numbers, Shape, Values
from ..distributions.base import Parameter
from ..distributions.scalar.univariate import Univariate, both_tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ZeroInflated(Univariate):
    """0 with probability ``1 - p_nonzero``, and otherwise a draw of `amount`, which is never 0.

    As in PyMC's hurdle distributions, ``pdf`` is a probability at 0 and a density elsewhere.
    `zero_inflated` makes the subclass for each family of amounts.
    """

    amount_family: ClassVar[type[Univariate]]
    p_nonzero: Array

    @property
    def amount(self) -> Univariate:
        """The distribution given that the value is not 0."""
        own = {key: self.arrays[key] for key in self.amount_family.parameters}
        amount = self.amount_family.from_arrays(**own).broadcast(self.batch_shape)
        return amount.relabel(self.labels)

    @quiet
    def pmf(self, x: Data) -> Values:
        """``P(X == x)``, which for a continuous amount is 0 everywhere but at 0.

        Parameters
        ----------
        x
            Values, as for `cdf`.

        Returns
        -------
        float, ndarray or DataArray
        """
        plain, [at], labels = self._against(x=(x, 0))
        return as_output(np.where(self.is_discrete | (at == 0), plain.raw.pdf(at), 0), labels)

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the density of the amount, with the probability of 0 in the legend.

        Parameters
        ----------
        ax, **style
            As for any distribution.

        Returns
        -------
        Axes
        """
        from ..distributions.plots.curves import add_legend

        ax = self.amount.plot(ax, **style)
        zeros = np.ravel(self.pmf(0))
        for line, zero in zip(ax.lines[-len(zeros) :], zeros, strict=True):
            name = str(line.get_label())  # Matplotlib's own names start with "_"
            prefix = "" if name.startswith("_") else f"{name}: "
            line.set_label(f"{prefix}P(0) = {zero:.3g}")
        ax.set_xlabel("value, if not 0")
        add_legend(ax)
        return ax

    def _support(self) -> tuple[Numbers, Numbers]:
        lower, upper = self.amount.raw.support()
        return np.minimum(lower, 0), upper

    def _logpdf(self, x: Array) -> Array:
        p = self.p_nonzero
        return np.where(x == 0, np.log1p(-p), np.log(p) + self.amount.raw.logpdf(x))

    def _tail(self, x: Numbers, upper: bool) -> Array:
        amount = self.amount.raw
        of_amount, of_zero = (amount.sf(x), x < 0) if upper else (amount.cdf(x), x >= 0)
        return self.p_nonzero * of_amount + (1 - self.p_nonzero) * of_zero

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        """The amount's quantile if either tail ends short of 0, and otherwise 0."""
        amount = self.amount.raw
        below, above = (np.minimum(tail / self.p_nonzero, 1) for tail in both_tails(q, upper))
        positive = np.where(above < amount.sf(0.0), amount.isf(above), 0)
        return np.where(below < amount.cdf(0.0), amount.ppf(below), positive)

    def _hdi(self, prob: float) -> tuple[Array, Array]:
        raise TypeError("A point mass at 0 has no density to rank. Use eti(), or amount.hdi().")

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.where(rng.random(shape) < self.p_nonzero, self.amount.raw.sample(rng, shape), 0)

    def _mean(self) -> Array:
        return self.p_nonzero * self.amount.raw.mean()

    def _var(self) -> Array:
        p, amount = self.p_nonzero, self.amount.raw
        return p * (amount.var() + (1 - p) * amount.mean() ** 2)


def zero_inflated(p_nonzero: Array, amount: Univariate) -> ZeroInflated:
    """The `ZeroInflated` distribution of a plain ``amount``."""
    family: type = type(amount)
    return _subclass(family).from_arrays(p_nonzero=p_nonzero, **amount.arrays)


@functools.cache
def _subclass(family: Any) -> type[ZeroInflated]:
    parameters = {"p_nonzero": Parameter(UNIT)} | family.parameters
    members = {"amount_family": family, "parameters": parameters, "is_discrete": family.is_discrete}
    recipe = {"recipe": functools.partial(_subclass, family)}  # for pickling
    return type(f"ZeroInflated{family.__name__}", (ZeroInflated,), members | recipe)
