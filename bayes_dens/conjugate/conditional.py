"""Fits that are conjugate given a few hyperparameters, which are integrated numerically.

The hyperparameters' posterior is a set of weighted nodes. At each node the rest of the model has a
conjugate posterior, so a marginal or a predictive distribution is a finite mixture.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from .._data.arguments import check_size_limit
from .._data.arrays import REAL
from .._data.labels import Labels
from .._types import Array, Data, Shape
from ..display import listing
from ..distributions.base import Distribution, Parameter
from ..distributions.derived.mixture import OverNodes, log_average, mixture_of
from ..distributions.multivariate.dirichlet import Categorical, MultivariatePolya, OverCategories
from ..distributions.multivariate.joint import Joint, marginals
from ..distributions.scalar.counts import Polya
from ..distributions.scalar.univariate import Univariate
from ..results.export import frame_layouts, to_tree
from .binding import Aligned
from .digest import Digest
from .result import Fitted

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

#: Values of hyperparameters by name. The nodes or draws lie along the first axis after a batch's.
type Parameters = dict[str, Array]


class Nodes(NamedTuple):
    """Values of the hyperparameters, with weights that sum to 1."""

    weights: Array
    at: Parameters

    @classmethod
    def stack(cls, batch: Sequence[Nodes], shape: Shape) -> Nodes:
        """A batch of this ``shape``, in C order. Shorter sets are padded with nodes of weight 0."""
        count = max(len(nodes.weights) for nodes in batch)
        weights = np.zeros((len(batch), count))
        at: dict[str, list[Array]] = {name: [] for name in batch[0].at}
        for row, nodes in zip(weights, batch, strict=True):
            row[: len(nodes.weights)] = nodes.weights
            positions = np.where(row > 0, np.arange(count), row.argmax())
            for name, rows in at.items():
                rows.append(nodes.at[name][positions])
        stacked = {name: np.reshape(rows, shape + rows[0].shape) for name, rows in at.items()}
        return cls(weights.reshape(*shape, count), stacked)


class NumericalJoint(Joint):
    """A joint distribution of scalars whose parameters are tables, too long to show."""

    @property
    def size(self) -> int:
        return 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...){self._over()}"

    def _table(self) -> None:
        return None


class EventMixture(OverNodes):
    """A mixture over vectors or pairs."""

    def _logpdf(self, *values: Array) -> Array:
        points = (np.expand_dims(value, -1 - self.event_ndim) for value in values)
        return log_average(self.weights, self.components().raw.logpdf(*points))

    def __repr__(self) -> str:
        names = f"names=[{listing(self.names)}]" if self.names else "..."
        return f"{type(self).__name__}({names}){self._over()}"


class MultivariatePolyaMixture(EventMixture, OverCategories):
    """Counts among ``n`` draws, whose probabilities are a mixture of Dirichlet distributions."""

    by_node: ClassVar = ("a", "n", "weights")
    parameters: ClassVar = {key: Parameter(REAL, 2 if key == "a" else 1) for key in by_node}
    logpmf = OverCategories.logpdf
    pmf = OverCategories.pdf

    def components(self) -> MultivariatePolya:
        return MultivariatePolya.from_arrays(n=self.arrays["n"], a=self.a)

    def _marginals(self) -> Univariate:
        own = self.arrays
        n = own["n"][..., None, :]
        counts = Polya.from_arrays(n=n, alpha=own["a"].mT, beta=self._others().mT)
        return mixture_of(own["weights"][..., None, :], counts)


def predictive_mixture(weights: Array, components: Distribution) -> Distribution:
    """The mixture along the last axis of a plain batch of predictive distributions."""
    if isinstance(components, Categorical):
        return Categorical.from_arrays(p=(weights[..., None] * components.p).sum(axis=-2))
    if isinstance(components, MultivariatePolya):
        arrays = components.broadcast(components.batch_shape).arrays
        return MultivariatePolyaMixture.from_arrays(weights=weights, **arrays)
    assert isinstance(components, Univariate)
    return mixture_of(weights, components)


class ConditionalFit(Fitted):
    """A fit whose `posterior` is a mixture of conjugate ones."""

    if TYPE_CHECKING:  # each subclass states these

        @property
        def posterior(self) -> Distribution: ...

        @property
        def _aligned(self) -> Aligned:
            """The conjugate model that reads the same rows, with its digest of them."""

        def predictive(self) -> Distribution: ...

        def _draw(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
            """Joint draws, along a first axis, of the unknowns and any shared hyperparameters."""

    def __reduce__(self: Any) -> tuple[object, ...]:
        """The fields alone, without what was integrated from them."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def groups(self) -> Labels | None:
        """The labels of the groups."""
        return self._aligned.labels

    @property
    def digest(self) -> Digest:
        return self._aligned.digest

    @property
    def marginals(self) -> dict[str, Distribution]:
        """The `posterior` of each unknown, by name."""
        return marginals(self.posterior, self._names)

    def plot_predictive(
        self, data: Data = None, ax: Axes | None = None, **future: Data
    ) -> Axes | np.ndarray:
        """Draw the predictive distribution, over ``data`` if that is given.

        Parameters
        ----------
        data, ax, **future
            As in `Fit.plot_predictive`.

        Returns
        -------
        Axes or array of Axes
        """
        from .predictive_plots import plot_predictive

        # A known value that comes by row is needed both to predict and to read the data.
        by_row = getattr(self._aligned.model, "known_by_row", ())
        predict = functools.partial(self.predictive, **{key: future.get(key) for key in by_row})
        return plot_predictive(self._aligned, predict, data, ax, future)

    def _unknowns(self) -> dict[str, Distribution]:
        return self.marginals

    def _shared_labels(self, drawn: dict[str, Array], of_groups: Labels) -> dict[str, Labels]:
        """The axes of the draws of any hyperparameters that the groups share."""
        return {}

    def _to_arviz(self, size: tuple[int, int], rng: np.random.Generator) -> xr.DataTree:
        layouts = frame_layouts(self.posterior, self._names)
        scalars = sum(math.prod(layout.shape) for layout in layouts.values())
        advice = "Ask for fewer draws or groups."
        check_size_limit(4 * scalars * math.prod(size), "The draws", advice)
        drawn = self._draw(rng, math.prod(size))

        axes = {name: layout.axes for name, layout in layouts.items()}
        axes = self._shared_labels(drawn, axes[self._names[0]]) | axes
        posterior = {name: v.reshape(size + v.shape[1:]) for name, v in drawn.items()}
        return to_tree({"posterior": posterior}, axes)
