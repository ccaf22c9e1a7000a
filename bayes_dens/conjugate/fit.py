"""A fitted conjugate model."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from .._data.arguments import CI_PROB, one_label
from .._data.axes import Names
from .._data.keys import Outcomes
from .._data.labels import Labels, finish
from .._data.selection import select
from .._data.types import Data, Values
from .._numerics.special import quiet
from ..distributions.base import Distribution
from ..distributions.joint import marginals
from ..errors import ImproperError
from ..statistics import Statistics
from . import comparing, results, text
from .aligned import Aligned
from .digest import Digest, all_variables, merge
from .fitting import digest_observations, digest_request, observe, request_of
from .rows import RowTable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison
    from .explain import Explanation
    from .model import ConjugateModel


@dataclass(frozen=True, eq=False, repr=False)
class Fit[D: Distribution]:
    """A model updated with data. It keeps sufficient statistics, never the data.

    With groups, results are DataArrays with one dimension a key.

    >>> import bayes_dens as bd
    >>> bd.BetaBernoulli(bd.Beta(2, 2)).fit([1, 1, 0, 1]).update([0, None]).posterior
    Beta(alpha=5, beta=4)
    """

    model: ConjugateModel[D]
    digest: Digest

    def __post_init__(self) -> None:
        self.aligned  # noqa: B018 (labels that do not match are an error at once)

    def __reduce__(self) -> tuple[object, ...]:
        return Fit, (self.model, self.digest)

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
    def groups(self) -> Labels | None:
        """The labels of the data's groups."""
        return self.digest.groups

    @property
    def names(self) -> Names | None:
        """The names of the variables or categories."""
        return all_variables(self.digest.variables, self.digest.added)[0]

    @property
    def size(self) -> int:
        """The number of variables or categories; 1 for a model of scalars."""
        return all_variables(self.digest.variables, self.digest.added)[1]

    @property
    def outcomes(self) -> Outcomes:
        """The labels of success and failure, if ``success=`` was given."""
        return self.digest.outcomes

    @property
    def n(self) -> Values:
        """The number of observations used; a fraction once they have been discounted."""
        n = np.asarray(self.statistics.n)
        return finish(n if (n % 1).any() else n.astype(int), self.groups)

    @property
    def n_missing(self) -> Values:
        """The number of wholly missing observations, which were skipped."""
        return finish(np.asarray(self.statistics.n_missing).astype(int), self.groups)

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
    @quiet
    def log_evidence(self) -> Values:
        """The log probability of the data under the prior, constants included."""
        if self.model.improper:
            raise ImproperError("The reference prior is improper, so there is no evidence.")
        if not self.digest.has_evidence:
            raise ValueError(
                "There is no evidence: the rows were discounted, or came as a summary that does "
                "not determine their probability."
            )
        return finish(self.aligned.log_evidence(), self.aligned.labels)

    @property
    def mle(self) -> Values:
        """The maximum-likelihood estimate (a dict, for several unknowns); NaN without data."""
        return results.maximum_likelihood(self.aligned)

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
        return results.predictive(self, future)

    def summary(
        self,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        *,
        var_names: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The exact mean, sd and interval of each scalar, in the layout of ``az.summary``.

        Parameters
        ----------
        ci_prob : float
            The interval's mass.
        ci_kind : {"eti", "hdi"}
        var_names : str or list of str, optional
            What to summarise, named as in `marginal`; by default, the unknowns.

        Returns
        -------
        DataFrame
            With a column for each key, and NaN for a group whose posterior is still improper.
        """
        return comparing.summary(self.aligned, var_names, ci_prob, ci_kind)

    def marginal(self, var_name: str | None = None) -> Distribution:
        """The posterior of one unknown, or of one of its entries.

        Parameters
        ----------
        var_name : str, optional
            An unknown, by default the first, or an entry such as ``"p[red]"``. Also a normal's
            ``"sigma"``, or what `compare` compares, such as a log-normal's ``"mean"``.

        Returns
        -------
        Distribution
        """
        return comparing.variable(self.aligned, var_name)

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
        earlier = self.digest.discounted(_discount(discount))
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
        family, statistics = self.aligned.at(cells)
        varies = any(part.batch_shape for part in self.model.setting.parts().values())
        model = results.with_labels(family, labels) if varies else self.model
        digest = replace(self.digest, statistics=statistics, groups=labels)
        return replace(self, model=cast("ConjugateModel[D]", model), digest=digest)

    # Decisions

    def compare(
        self,
        over: Hashable,
        *,
        var_name: str | None = None,
        baseline: Hashable | None = None,
        ci_prob: float = CI_PROB,
        best: str = "max",
        relative: bool = False,
        rope: float | tuple[float, float] | None = None,
    ) -> Comparison:
        """A/B/n: which arm is the best, what each choice loses, and each arm's lift.

        Parameters
        ----------
        over
            The dimension of the arms. Other dimensions are segments.
        var_name : str, optional
            An unknown or an entry, as in `marginal`. By default, the mean of an observation.
        baseline : optional
            The arm that lifts are measured against; by default the first that takes part.
        ci_prob : float
            The mass of the lift's equal-tailed interval.
        best : {"max", "min"}
            Whether more or less is better.
        relative : bool
            Give the lift as ``arm / baseline - 1``, not as ``arm - baseline``.
        rope : float or (float, float), optional
            The lifts too small to matter: ``±rope``, or ``(low, high)``. It adds ``p_equivalent``.

        Returns
        -------
        Comparison
            A Dataset of ``p_best``, ``expected_loss``, ``p_beats_baseline``, ``lift`` and
            ``estimate`` (each also ``_lower`` and ``_upper``) and ``n``, with ``table()`` and
            ``plot()``. An arm without rows in a segment, or without a proper posterior, is left
            out there.
        """
        options = {"baseline": baseline, "ci_prob": ci_prob, "best": best, "relative": relative}
        return comparing.compare_groups(self.aligned, over, var_name, rope=rope, **options)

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

        return bayes_factor(self, null, log)

    # Output

    def explain(self) -> Explanation:
        """The update rule in symbols and with this fit's numbers.

        Returns
        -------
        Explanation
            LaTeX in a notebook, and text elsewhere.
        """
        from .explain import explain

        return explain(self)

    def plot(self, ax: Axes | None = None) -> Axes | np.ndarray:
        """Draw prior, scaled likelihood and posterior; with groups, each group's posterior.

        Parameters
        ----------
        ax : Axes or array of Axes, optional

        Returns
        -------
        Axes or array of Axes
        """
        from .plots.fits import plot_fit

        return plot_fit(self, ax)

    def plot_forest(
        self,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the median and intervals of each group or entry, one a line.

        Parameters
        ----------
        var_name : str, optional
            As in `marginal`.
        ci_prob, ci_kind
            As in `summary`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .plots.forest import plot_forest

        return plot_forest(self, var_name, ci_prob, ci_kind, ax)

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
        from .plots.predictive import plot_predictive

        return plot_predictive(self, data, ax, **future)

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
        from .plots.sensitivity import plot_sensitivity

        return plot_sensitivity(self, var_name, priors, ci_prob, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF, for `bayes_dens.load`. If that fails, an old file stays.

        Parameters
        ----------
        path : str or path
        """
        from .saving import save

        save(self.model, self.digest, path)

    def _headlines(self) -> list[str]:
        return text.headlines(self)

    def __repr__(self) -> str:
        return "\n  ".join(self._headlines())

    def _repr_html_(self) -> str:
        return text.html(self, self._headlines())


def _discount(value: object) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, float | int | np.floating)
        or not 0 < value <= 1
    ):
        raise ValueError(f"discount must be above 0 and at most 1, such as 0.9, not {value!r}.")
    return float(value)


def fit_with_rows[D: Distribution](
    model: ConjugateModel[D], data: Data, by: Data, dim: Hashable, extras: Mapping[str, Data]
) -> tuple[Fit[D], RowTable]:
    """A fit, with its rows for the jobs that need more than statistics."""
    observations = observe(request_of(model, data, by, dim, extras))
    fit = Fit(model, digest_observations(model, observations))
    return fit, RowTable.of(fit.aligned, observations)
