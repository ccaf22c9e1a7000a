"""A fitted conjugate model."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .. import display
from .._data.arguments import CI_PROB, one_label
from .._data.arrays import BINARY
from .._data.keys import Outcomes
from .._data.labels import select
from .._types import Array, Data, Names, Values
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..statistics import Statistics
from . import estimates
from .binding import Aligned
from .digest import Digest, merge
from .family import Family
from .fitting import RowTable, digest_observations, digest_request, observe, request_of
from .result import Fitted

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison
    from ..results.base import Contents
    from .explain import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Fit[D: Distribution](Fitted):
    """A model updated with data. It keeps sufficient statistics, never the data.

    With groups, results are DataArrays with one dimension a key.

    >>> import bayes_dens as bd
    >>> bd.BetaBernoulli(bd.Beta(2, 2)).fit([1, 1, 0, 1]).update([0, None]).posterior
    Beta(alpha=5, beta=4)
    """

    model: Family[D]
    digest: Digest

    def __post_init__(self) -> None:
        self.aligned  # noqa: B018 (labels that do not match are an error at once)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @functools.cached_property
    def aligned(self) -> Aligned:
        """The model and the statistics as the formulas take them."""
        return Aligned.of(self.model, self.digest)

    # The data

    @property
    def statistics(self) -> Statistics:
        """The sufficient statistics, under the names that the model gives them."""
        return self.digest.statistics

    @property
    def names(self) -> Names | None:
        """The names of the variables, categories or coefficients."""
        return self.aligned.digest.names

    @property
    def size(self) -> int:
        """The number of variables, categories or coefficients; 1 for a model of scalars."""
        return self.aligned.digest.size

    @property
    def outcomes(self) -> Outcomes:
        """The labels of success and failure, if ``success=`` was given."""
        return self.digest.outcomes

    # Results

    @property
    def prior(self) -> D:
        """The prior, or ``"reference"``."""
        default = self.model.prior is None
        return self.aligned.family.prior.relabel(None) if default else self.model.prior

    @functools.cached_property
    def posterior(self) -> D:
        """The exact posterior."""
        return cast("D", self.aligned.posterior())

    @property
    def marginals(self) -> dict[str, Distribution]:
        """The posterior of each unknown, by name."""
        return marginals(self.posterior, self.model.unknowns)

    @property
    def log_evidence(self) -> Values:
        """The log marginal likelihood: the data's probability under the prior, with constants."""
        return estimates.log_evidence(self.aligned)

    @property
    def mle(self) -> Values:
        """The maximum-likelihood estimate (a dict, for several unknowns); NaN without data."""
        return estimates.maximum_likelihood(self.aligned)

    def predictive(self, **future: Data) -> Distribution:
        """The distribution of the next observation.

        Parameters
        ----------
        **future
            Depending on the model, ``trials=``, ``exposure=`` or ``X=``. Arrays give a batch.

        Returns
        -------
        Distribution
        """
        return estimates.predictive(self.aligned, future)

    # More data

    def update(
        self,
        data: Data,
        *,
        by: Data = None,
        dim: Hashable = None,
        discount: float = 1.0,
        **extras: Data,
    ) -> Self:
        """A new fit that also has ``data``. Groups and categories that are new are added.

        Parameters
        ----------
        data, by, dim, **extras
            As in `ConjugateModel.fit`.
        discount : float
            What each earlier row, in every group, is worth from now on. The prior keeps its worth.

        Returns
        -------
        Fit
        """
        request = request_of(self.model, data, by, dim, extras, self.digest)
        earlier = self.digest.discounted(discount)
        return self._joined(earlier, digest_request(self.model, request))

    def merge(self, other: Fit[D]) -> Self:
        """The fit to this fit's data and another's.

        Parameters
        ----------
        other : Fit
            A fit of the same model and prior.

        Returns
        -------
        Fit
        """
        if not isinstance(other, Fit):
            raise TypeError(
                f"other must be a Fit, not {type(other).__name__}; data goes to update."
            )
        if self.model is not other.model and self.model != other.model:
            raise ValueError(
                f"Only fits of the same model and prior can be merged, not {self.model!r} and "
                f"{other.model!r}."
            )
        return self._joined(self.digest, other.digest)

    def _joined(self, first: Digest, second: Digest) -> Self:
        return replace(self, digest=merge(first, second, open_categories=self.model.prior is None))

    def pool(self, over: Hashable) -> Self:
        """The fit of the same rows without one of its keys.

        Parameters
        ----------
        over
            The key to drop. The prior and the known values must not differ along it.

        Returns
        -------
        Fit
        """
        digest = self.digest.pooled(one_label(over, "over"))
        aligned = self.aligned
        axis = aligned.labels.dims.index(over) - len(aligned.shape) if aligned.labels else 0
        for name, part in aligned.family.setting.parts().items():
            if len(part.batch_shape) >= -axis and part.batch_shape[axis] > 1:
                raise ValueError(f"Cannot pool over {over!r}: {name} has a value for each.")
        return replace(self, digest=digest)

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> Self:
        """The fit of some groups, as in ``fit.sel(sex="female")``.

        Parameters
        ----------
        indexers, **more
            For each dimension a label, a list of labels or a slice of them.

        Returns
        -------
        Fit
        """
        cells, labels = select(self.aligned.labels, dict(indexers or {}, **more))
        digest = replace(self.digest, statistics=self.aligned.at(cells)[1], groups=labels)
        return replace(self, model=estimates.model_at(self.aligned, cells, labels), digest=digest)

    # Decisions

    def bayes_factor(self, null: Data, *, log: bool = False) -> Values:
        """BF₁₀: the evidence for this model over that for ``null``.

        Parameters
        ----------
        null
            A value of the (first) unknown, a dict of values by unknown, another prior, or another
            fit of the same data. Unknowns that a value leaves free keep their prior, given it.
        log : bool
            Whether to give the logarithm.

        Returns
        -------
        float or DataArray
        """
        from .bayes_factor import bayes_factor

        return bayes_factor(self.aligned, null.aligned if isinstance(null, Fit) else null, log)

    # Output

    def explain(self, derivation: bool = False) -> Explanation:
        """The update rule in symbols and with this fit's numbers.

        Parameters
        ----------
        derivation : bool
            Also derive it: multiply likelihood and prior, collect the terms, recognise the kernel.

        Returns
        -------
        Explanation
            LaTeX in a notebook, and text elsewhere.
        """
        from .explain import explain

        return explain(self.aligned, derivation)

    def plot(self, ax: Axes | None = None) -> Axes | np.ndarray:
        """Draw prior, scaled likelihood and posterior; with groups, each group's posterior.

        Parameters
        ----------
        ax : Axes or array of Axes, optional

        Returns
        -------
        Axes or array of Axes
        """
        from .posterior_plots import plot_fit

        return plot_fit(self.aligned, ax)

    def plot_predictive(
        self, data: Data = None, ax: Axes | None = None, **future: Data
    ) -> Axes | np.ndarray:
        """Draw the predictive distribution, over ``data`` if that is given.

        Parameters
        ----------
        data : optional
            Observations of one group.
        ax : Axes, optional
        **future
            The arguments of `predictive`; and ``censored=``, for a model that takes it.

        Returns
        -------
        Axes or array of Axes
        """
        from .predictive_plots import plot_predictive

        return plot_predictive(self.aligned, self.predictive, data, ax, future)

    def plot_sensitivity(
        self,
        var_name: str | None = None,
        *,
        priors: Mapping[str, Data] | None = None,
        ci_prob: float = CI_PROB,
        ax: Axes | None = None,
    ) -> Axes | np.ndarray:
        """Draw the posterior's median and interval under other priors.

        Parameters
        ----------
        var_name : str, optional
            As in `marginal`.
        priors : dict, optional
            Priors by name. By default, this prior's centre with 1/100 to 100 times its weight.
        ci_prob : float
        ax : Axes or array of Axes, optional

        Returns
        -------
        Axes or array of Axes
        """
        from .sensitivity import plot_sensitivity

        return plot_sensitivity(self.aligned, var_name, priors, ci_prob, ax)

    # What `Fitted` asks for

    @property
    def _names(self) -> Sequence[str]:
        return self.model.unknowns

    @property
    def _proper(self) -> Array:
        return np.broadcast_to(self.aligned.proper, self.aligned.shape)

    def _unknowns(self) -> dict[str, Distribution]:
        return self.aligned.marginals(stand_ins=True)

    def _variable(self, var_name: str | None, stand_ins: bool) -> Distribution:
        return estimates.variable(self.aligned, var_name, stand_ins)

    def _compare(self, over: Hashable, var_name: str | None, **options: Any) -> Comparison:
        return estimates.compare_groups(self.aligned, over, var_name, **options)

    def _to_arviz(self, size: tuple[int, int], rng: np.random.Generator) -> xr.DataTree:
        from .export import posterior_tree

        return posterior_tree(self.aligned, size, rng)

    def _contents(self) -> Contents:
        from .saving import describe

        return describe(self.model, self.digest)

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> Self:
        from .saving import model_class, restore

        kind = model_class(contents.header, model)
        if kind.fit_class is not cls:  # subclasses save the same kind of file
            return kind.fit_class._restored(contents, model)  # noqa: SLF001
        return cls(*restore(contents.tree, contents.header, kind))

    def _headlines(self) -> list[str]:
        """A title, then the prior, known values, posterior and evidence."""
        model = self.model
        aligned = self.aligned
        lines = [self._title(type(model).__name__), f"prior: {self.prior}"]
        lines += [
            f"known {key}: {display.array(part.values, digits=12)}"
            for key, part in model.setting.known.items()
            if model.known[key].domain is not BINARY  # an option, not a value
        ]
        if not aligned.shape and (remark := aligned.family.remark(aligned.statistics)):
            lines.append(remark)
        proper = aligned.proper
        if not proper.all():
            where = f" in {np.sum(~proper):,} of {proper.size:,} groups" if proper.any() else ""
            return [*lines, f"posterior: improper so far{where}"]
        lines.append(f"posterior: {self.posterior}")
        if self.digest.has_evidence and not model.improper and not aligned.shape:
            lines.append(f"log evidence: {display.number(self.log_evidence, digits=6)}")
        return lines


def fit_with_rows[D: Distribution](
    model: Family[D], data: Data, by: Data, dim: Hashable, extras: Mapping[str, Data]
) -> tuple[Fit[D], RowTable]:
    """A fit, with its rows for the jobs that need more than statistics."""
    observations = observe(request_of(model, data, by, dim, extras))
    fit = Fit(model, digest_observations(model, observations))
    return fit, RowTable.of(fit.aligned, observations)
