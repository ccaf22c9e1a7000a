"""A fitted conjugate model."""

from __future__ import annotations

import functools
import math
import os
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.arguments import CI_PROB
from .._data.labels import ANONYMOUS, Labels, Names, Split, align, finish, split
from .._data.observations import with_defaults
from .._data.selection import select
from .._numerics.special import quiet
from ..distributions.base import Distribution
from ..distributions.joint import Joint, marginals
from ..errors import ImproperError
from . import comparing, merging, text
from .statistics import Statistics

if TYPE_CHECKING:
    from .model import ConjugateModel


class Aligned(NamedTuple):
    """A bound model and statistics that broadcast to one batch, with its shape and labels."""

    model: ConjugateModel
    statistics: Statistics
    shape: tuple[int, ...]
    labels: Labels | None
    #: Which of the data's groups, by flat position, each cell of the batch has.
    source: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model updated with data. It keeps sufficient statistics, never the data.

    With groups, results are DataArrays with one dimension a key.

    >>> import bayes_dens as bd
    >>> bd.BetaBernoulli(bd.Beta(2, 2)).fit([1, 1, 0, 1]).update([0, None]).posterior
    Beta(alpha=5, beta=4)
    """

    model: ConjugateModel
    statistics: Statistics
    #: The labels of the data's groups.
    groups: Labels | None = None
    names: Names | None = None
    size: int = 1
    outcomes: tuple[Any, Any] = (None, None)
    #: Whether labels came as categoricals, so that "Aa" and "aa" are known to differ.
    declared: bool = False

    def __post_init__(self) -> None:
        self.aligned  # noqa: B018 (labels that do not match are an error at once)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, tuple(getattr(self, field.name) for field in fields(self))

    @functools.cached_property
    def aligned(self) -> Aligned:
        """The model and statistics as the formulas take them."""
        own = np.shape(self.statistics.n)
        places = np.arange(math.prod(own)).reshape(own)
        cells = Split(places, self.groups, self.model.names or self.names)
        parts = {"the data's groups": cells} | self.model.parts()
        arrays, labels, names = align(parts)
        shapes = [a.shape[: a.ndim - parts[key].event_ndim] for key, a in arrays.items()]
        shape = np.broadcast_shapes(*shapes) if any(shapes) else ()
        if labels is not None and len(shape) > len(labels.dims):
            raise ValueError(f"The prior's shape {shape} does not fit the groups {labels}.")
        source, statistics = arrays["the data's groups"], self.statistics
        if source.shape != own:  # the data's own dimensions come first, in their order
            statistics = statistics.map(lambda v: v.reshape(source.shape + v.shape[len(own) :]))
        return Aligned(
            self.model.bound(arrays, names, self.size), statistics, shape, labels, source
        )

    # Results

    @property
    def prior(self) -> Any:
        """The prior, or ``"reference"``."""
        default = self.model.prior is None
        return self.aligned.model.prior.relabel(None) if default else self.model.prior

    @functools.cached_property
    @quiet
    def posterior(self) -> Any:
        """The exact posterior."""
        model, statistics, shape, labels, _ = self.aligned
        posterior = model.update(statistics).plain
        if shape and posterior.batch_shape != shape:
            posterior = posterior.broadcast(shape)
        if not (proper := posterior.raw.proper()).all():
            raise ImproperError(text.improper(self, np.broadcast_to(proper, shape)))
        names = model.names if posterior.event_ndim or posterior.size > 1 else posterior.names
        return posterior.from_arrays(labels, names, **posterior.arrays)

    @property
    def n(self) -> Any:
        """The number of observations used."""
        return finish(np.asarray(self.statistics.n).astype(int), self.groups)

    @property
    def n_missing(self) -> Any:
        """The number of wholly missing observations, which were skipped."""
        return finish(np.asarray(self.statistics.n_missing).astype(int), self.groups)

    @property
    @quiet
    def log_evidence(self) -> Any:
        """The log probability of the data under the prior, constants included."""
        if self.model.improper:
            raise ImproperError("The reference prior is improper, so there is no evidence.")
        model, statistics, _, labels, _ = self.aligned
        evidence = model.evidence(statistics, self.posterior.plain)
        return finish(np.where(statistics.n == 0, 0.0, evidence), labels)

    @property
    @quiet
    def mle(self) -> Any:
        """The maximum-likelihood estimate (a dict, for several unknowns); NaN without data."""
        model, statistics, shape, labels, _ = self.aligned
        estimate = model.maximum_likelihood(statistics)
        frame = model.prior.broadcast(shape)
        frame = frame.from_arrays(labels, model.names, **frame.arrays)

        def wrap(values: Any, ndim: int) -> Any:
            seen = np.reshape(statistics.n > 0, np.shape(statistics.n) + (1,) * ndim)
            return frame._wrap(np.where(seen, values, np.nan), ndim)

        if not isinstance(frame, Joint):
            return wrap(estimate, frame.event_ndim)
        return dict(zip(model.unknowns, map(wrap, estimate, frame.variables.values()), strict=True))

    @property
    def marginals(self) -> dict[str, Distribution]:
        """The posterior of each unknown, by name."""
        return marginals(self.posterior, self.model.unknowns)

    @quiet
    def predictive(self, **future: Any) -> Any:
        """The distribution of the next observation.

        Depending on the model it takes ``trials=``, ``exposure=`` or ``X=``; arrays give a batch.
        """
        model, given = self.model, {k: v for k, v in future.items() if v is not None}
        parts = {}
        caller = f"{type(model).__name__}'s predictive"
        for key, value in with_defaults(caller, model.future, given).items():
            part = _future(value, key, model.future[key], self.size - model.added_columns)
            parts[key] = model.completed(part, self.names)
        owner = "the posterior"
        arrays, labels, names = align(self.posterior.parts(owner) | model._known | parts)
        posterior = self.posterior.from_parts(arrays, names, owner)
        bound = model.bound(arrays, names, self.size)
        result = bound.predict(posterior, **{key: arrays[key][()] for key in parts})
        labels = labels if labels is not None and labels.dims else None
        return result.from_arrays(labels, names if result.event_ndim else None, **result.arrays)

    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> Any:
        """Exact mean, sd and interval (``"eti"`` or ``"hdi"``), in the layout of ``az.summary``."""
        from ..distributions.summary import summarize

        return summarize(self.marginals, ci_prob, ci_kind)

    # More data

    def update(self, data: Any, *, by: Any = None, dim: Any = None, **extras: Any) -> Fit:
        """A new fit that also has ``data``. Groups and categories that are new are added."""
        expected = self.model._expected()._replace(outcomes=self.outcomes)
        if self.size and (self.names or np.any(self.statistics.n)):
            expected = expected._replace(names=self.names, size=self.size)
        return self.merge(self.model._fit(data, by, dim, extras, expected))

    def merge(self, other: Fit) -> Fit:
        """The fit to this fit's data and ``other``'s, which must have the same model and prior."""
        if not isinstance(other, Fit):
            raise TypeError(
                f"other must be a Fit, not {type(other).__name__}; data goes to update."
            )
        return merging.merge(self, other)

    def sel(self, indexers: dict[Any, Any] | None = None, **more: Any) -> Fit:
        """The fit of some groups, selected by label, as in ``fit.sel(sex="female")``."""
        model, statistics, shape, labels, source = self.aligned
        take, chosen = select(labels, (indexers or {}) | more)
        statistics = statistics.map(
            lambda v: take(np.broadcast_to(v, shape + v.shape[source.ndim :]))
        )
        narrowed = self.model
        if narrowed.labels is not None or any(p.batch_shape for p in narrowed.parts().values()):
            narrowed = _relabelled(
                model, shape, take(np.arange(np.prod(shape)).reshape(shape)), chosen
            )
        return replace(self, model=narrowed, statistics=statistics, groups=chosen)

    # Decisions

    def compare(self, over: Any, *, var_name: str | None = None, **options: Any) -> Any:
        """A/B/n: ``p_best``, ``expected_loss`` and the lift along the dimension ``over``.

        Other dimensions are segments. Under a shared prior, an arm without rows in a segment is
        left out there: its ``n`` and ``p_best`` are 0, and the rest NaN. ``var_name`` is as in
        `marginal`. The options are ``baseline=`` (a label), ``ci_prob=``, ``best=`` (``"max"`` or
        ``"min"``) and ``relative=`` (the lift as a ratio minus one, not a difference).
        """
        return comparing.compare_groups(self, over, var_name, options)

    def bayes_factor(self, null: Any, *, log: bool = False) -> Any:
        """BF₁₀: the evidence for this model over that for ``null``, or its logarithm.

        ``null`` is a value of the (first) unknown, a dict of values by unknown, another prior, or
        another fit of the same data. Unknowns that a value leaves free keep their prior, given it.
        """
        from .bayes_factor import bayes_factor

        return bayes_factor(self, null, log)

    def marginal(self, var_name: str | None = None) -> Any:
        """The posterior of an unknown (default: the first), or of an entry like ``"p[red]"``."""
        return comparing.marginal(self, var_name)

    # Output

    def explain(self) -> Any:
        """The update rule in symbols and with this fit's numbers: LaTeX in a notebook, or text."""
        from .explain import explain

        return explain(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw prior, scaled likelihood and posterior; with groups, each group's posterior."""
        from .plots.fits import plot_fit

        return plot_fit(self, ax)

    def plot_forest(
        self,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        ax: Any = None,
    ) -> Any:
        """Draw the median and intervals of each group or entry, one a line."""
        from .plots.forest import plot_forest

        return plot_forest(self, var_name, ci_prob, ci_kind, ax)

    def plot_predictive(self, data: Any = None, ax: Any = None, **future: Any) -> Any:
        """Draw the predictive distribution, over ``data`` if that is given."""
        from .plots.predictive import plot_predictive

        return plot_predictive(self, data, ax, **future)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF, for `bayes_dens.load`. If that fails, an old file stays."""
        from .saving import save

        save(self, path)

    def __repr__(self) -> str:
        return "\n  ".join(text.headlines(self))

    def _repr_html_(self) -> str:
        return text.html(self)


def _future(value: Any, name: str, column: Any, size: int) -> Split:
    """An argument of `Fit.predictive`. The rows of a table are new observations, not groups."""
    if column.ndim and size == 1 and np.ndim(value) < 2:
        value = value.to_frame() if hasattr(value, "to_frame") else np.asarray(value)[..., None]
    part = split(value, name, column.ndim)
    column.domain.require(part.values, name)
    if column.ndim and part.values.shape[-1] != size:
        raise ValueError(f"Each row of {name} needs {size} values, not {part.values.shape[-1]}.")
    if column.ndim and part.labels is not None and part.labels.dims == (ANONYMOUS,):
        return part._replace(labels=Labels(("obs",), part.labels.indexes))
    return part


def _relabelled(bound: Any, shape: tuple[int, ...], cells: Any, labels: Labels | None) -> Any:
    """A bound model's prior and known values at some cells, as a model with labels."""
    some = bound.at_cells(shape, cells)
    known = {key: getattr(some, key) for key in some.known}
    for key, (_, ndim) in some.known.items():
        if labels is not None and np.ndim(known[key]) > ndim:
            known[key] = labels.wrap(known[key], some.prior.event_labels(ndim))
    prior = some.prior.relabel(labels if some.prior.batch_shape else None)
    return type(bound)("reference" if bound.improper else prior, **known)
