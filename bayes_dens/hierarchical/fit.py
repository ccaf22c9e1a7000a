"""A fitted hierarchical model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import CI_PROB, Seed
from .._data.labels import Labels, as_output, select
from .._numerics.special import quiet
from .._types import Array, Data, Values
from ..conjugate.binding import Aligned
from ..conjugate.conditional import ConditionalFit, Nodes
from ..conjugate.result import cells_of
from ..display import MAX_ROWS, Cells, listing
from ..distributions.base import Distribution
from .evidence import log_bayes_factors, log_evidence
from .hierarchy import Hierarchy
from .hyperpriors import as_entry
from .summaries import PopulationPosterior, describe_population

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison
    from ..results.base import Contents
    from .model import Hierarchical


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalFit(ConditionalFit):
    """A hierarchical model updated with data. It keeps each group's statistics, never the data.

    `summary` is of the groups; `population` has one of its own. `compare` allows for the dependence
    between the groups of a population. `plot_forest` also draws each group's own interval, the
    population mean and a new group. `to_arviz` has each entry of `population` too, as
    ``population_<name>``.

    Attributes
    ----------
    model : Hierarchical
    """

    model: Hierarchical
    whole: Hierarchy
    #: The label, or the list of labels, that `sel` chose along each dimension.
    selection: dict[Hashable, Data]
    #: For a table with one row a group, each key's labels in the order of the rows.
    row_order: dict[Hashable, list[Hashable]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.whole.posteriors  # noqa: B018 (an improper posterior is an error at once)

    @functools.cached_property
    def _hierarchy(self) -> Hierarchy:
        return self.whole.sel(self.selection) if self.selection else self.whole

    @property
    def within(self) -> tuple[Hashable, ...]:
        """The keys whose labels have populations of their own."""
        return self.whole.within

    @property
    def _aligned(self) -> Aligned:
        return self._hierarchy.aligned

    # Results

    @functools.cached_property
    def posterior(self) -> Distribution:
        """Each group's posterior, with the population's uncertainty in it.

        These are marginals. The groups depend on each other, so take joint draws from `to_arviz`.
        """
        hierarchy = self._hierarchy
        return hierarchy.labelled(hierarchy.of_groups(hierarchy.smooth_nodes), self.groups)

    @functools.cached_property
    def population(self) -> PopulationPosterior:
        """The posteriors of the population's ``"mean"``, ``"sd"`` and other hyperparameters."""
        return PopulationPosterior(self._hierarchy)

    def new_group(self, X: Data = None) -> Distribution:
        """The distribution of the unknown of a group that has not been seen.

        Parameters
        ----------
        X : table, optional
            For a fit with moderators, theirs: a row for each new group.

        Returns
        -------
        Distribution
            With ``within=``, one for each population.
        """
        hierarchy = self._hierarchy
        if X is None and hierarchy.moderators:
            columns = listing(hierarchy.moderators.indexes[0])
            raise TypeError(f"A new group depends on its moderators. Give X=, with {columns}.")
        return hierarchy.new_group(hierarchy.smooth_nodes, X)

    @functools.cached_property
    def mle(self) -> Distribution:
        """The population that maximises the marginal likelihood, as a member of the prior's family.

        At complete pooling, it is one with 1,000 times the information of all the data. With
        moderators, it is the population at those of each group.
        """
        hierarchy = self._hierarchy
        best = [each.population.maximum_likelihood() for each in hierarchy.posteriors]
        nodes = Nodes.stack(best, hierarchy.shape)
        if hierarchy.moderators:
            at_best, labels = hierarchy.of_groups(nodes, with_data=False), self.groups
        else:
            at_best, labels = hierarchy.kind.mixture(nodes, {}), hierarchy.labels
        axis = len(at_best.batch_shape)
        member = at_best.components().map_batch(lambda values: values.squeeze(axis))
        return hierarchy.labelled(member, labels)

    @property
    def log_evidence(self) -> Values:
        """The log probability of each population's data, constants included.

        It needs proper hyperpriors. After `sel`, it is still that of all the population's groups.
        """
        populations = self.whole.select_populations(self.selection)
        return as_output(log_evidence(self.whole)[populations], self._hierarchy.labels)

    def predictive(self, **future: Data) -> Distribution:
        """The distribution of the next observation of each group.

        Parameters
        ----------
        **future
            As in `Fit.predictive`; and the known values that ``fit`` took, such as ``sigma=``.

        Returns
        -------
        Distribution
        """
        return self._hierarchy.predictive(future)

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> HierarchicalFit:
        """Some of the groups. They keep the population that was learnt from all of them.

        Parameters
        ----------
        indexers, **more
            For each dimension a label, a list of labels or a slice of them.

        Returns
        -------
        HierarchicalFit
        """
        cells, kept = select(self.groups, dict(indexers or {}, **more))
        if not cells.size:
            raise ValueError("The selection has no groups.")
        assert self.groups is not None
        axes, first = self.groups.axes, np.unravel_index(cells.flat[0], self.groups.shape)
        chosen: Data = {axis.dim: axis.tolist()[first[i]] for i, axis in enumerate(axes)}
        chosen |= {axis.dim: axis.tolist() for axis in (kept.axes if kept else ())}
        return replace(self, selection=self.selection | chosen)

    # More data

    def update(self, data: Data, **options: Data) -> HierarchicalFit:
        """A new fit that also has ``data``. Groups that are new are added.

        Parameters
        ----------
        data, **options
            As in `Fit.update`, such as ``by``, ``dim`` and ``discount``. Known values and ``X`` are
            given as they were to ``fit``.

        Returns
        -------
        HierarchicalFit
        """
        if self.selection:
            raise ValueError("The population rests on all groups. Update the whole fit, then sel.")
        grouped = self.whole.grouped.update(data, **options)
        return replace(self, whole=replace(self.whole, grouped=grouped))

    # Decisions

    def bayes_factor(self, null: Data, *, log: bool = False) -> Values:
        """BF₁₀: the evidence for this model over that for ``null``, in each population.

        Parameters
        ----------
        null : dict or float
            ``{"sd": 0}`` for no heterogeneity. In a normal population also a value of ``"mean"``,
            which may stand alone, or one for all of ``"coef"``. Each needs a proper hyperprior.
        log : bool
            Whether to give the logarithm.

        Returns
        -------
        float or DataArray
        """
        logs: Any = log_bayes_factors(self._hierarchy, null)
        return as_output(logs if log else quiet(np.exp)(logs), self._hierarchy.labels)

    def ranks(
        self,
        over: Hashable = None,
        *,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        best: str = "max",
        draws: int | None = None,
        random_seed: Seed = None,
    ) -> xr.Dataset:
        """The posterior of each group's rank, from joint draws. Rank 1 is the best.

        Parameters
        ----------
        over : optional
            The dimension to rank along, in each cell of the others. By default all groups are
            ranked together.
        var_name : str, optional
            What is ranked, as in `compare`: by default, the mean of an observation.
        ci_prob : float
            The least mass of the rank's equal-tailed interval.
        best : {"max", "min"}
            Whether more or less is better.
        draws : int, optional
            By default 20,000, or fewer with over 1,000 groups.
        random_seed : int or Generator, optional
            The ranks are repeatable without it.

        Returns
        -------
        Dataset
            The mean ``rank``, ``rank_lower``, ``rank_upper`` and ``p_first``. A group without rows,
            or without a rival, has NaN.
        """
        from .ranking import Compared

        return Compared(self._hierarchy, var_name).ranks(over, ci_prob, best, draws, random_seed)

    # Output

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density of each group and of a new one.

        With many groups, nested keys or moderators, it is `plot_forest`.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .plots import plot

        return plot(self, ax)

    def plot_forest(
        self,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        ax: Axes | None = None,
        *,
        transform: Callable[[Array], Array] | None = None,
        no_effect: float | None = None,
    ) -> Axes:
        """Draw each group's own and pooled intervals, the population's mean and a new group.

        Parameters
        ----------
        var_name, ci_prob, ci_kind, ax
            As in `Fit.plot_forest`.
        transform : callable, optional
            A monotone function to the scale that is shown, such as ``np.exp`` for log ratios.
        no_effect : float, optional
            Where to draw the line of no effect, before ``transform``. By default it is at 0 for
            estimates with standard errors, and there is none otherwise.

        Returns
        -------
        Axes
        """
        from .plots import Forest

        return Forest(self, var_name, ci_prob, ci_kind).draw(ax, transform, no_effect)

    def plot_funnel(
        self,
        ci_prob: float = CI_PROB,
        ax: Axes | None = None,
        *,
        transform: Callable[[Array], Array] | None = None,
    ) -> Axes:
        """Draw each study's estimate against its standard error, within the predictive interval.

        With moderators, the estimates are residuals from the fitted means.

        Parameters
        ----------
        ci_prob, ax, transform
            As in `plot_forest`.

        Returns
        -------
        Axes
        """
        from .plots import plot_funnel

        return plot_funnel(self, ci_prob, ax, transform)

    # What `ConditionalFit` asks for

    @property
    def _names(self) -> Sequence[str]:
        return self._aligned.family.unknowns

    @property
    def _proper(self) -> Array:
        return np.ones(self._aligned.shape, dtype=bool)

    def _shared_labels(self, drawn: dict[str, Array], of_groups: Labels) -> dict[str, Labels]:
        """A vector's entries are the moderators, or else the categories."""
        shared = [of_groups.axes[axis] for axis in self._hierarchy.axes]
        axes = [*shared, *(self._hierarchy.moderators or of_groups).axes[-1:]]
        return {name: Labels.of(axes[: values.ndim - 1]) for name, values in drawn.items()}

    @property
    def _listed(self) -> Array | None:
        """The cells with rows, if nested keys leave some out. A selection of none lists itself."""
        statistics = self._aligned.statistics
        exists = np.broadcast_to(statistics.n + statistics.n_missing > 0, self._aligned.shape)
        return exists if exists.any() and not exists.all() else None

    def _summary(
        self, shown: dict[str, Distribution], ci_prob: float, ci_kind: str
    ) -> pd.DataFrame:
        from ..results.summary import summarize

        return summarize(shown, ci_prob, ci_kind, keys=True, exists=self._listed)

    def _table(self) -> Cells | None:
        whole = super()._table()
        if whole is None or self._listed is None:
            return whole
        return cells_of(self.summary().iloc[: MAX_ROWS + 1, :4])

    def _draw(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        return self._hierarchy.draw(rng, count)

    def _compare(self, over: Hashable, var_name: str | None, **options: Any) -> Comparison:
        from .ranking import Compared

        return Compared(self._hierarchy, var_name).between_groups(over, **options)

    def _contents(self) -> Contents:
        """All groups' statistics and the hyperprior, from which `bd.load` integrates again."""
        from ..conjugate.saving import describe

        grouped, hyperprior = self.whole.grouped, self.whole.hyperprior
        from_book = [name for name, prior in hyperprior.items() if isinstance(prior, str)]
        pooling = {
            "is_class": isinstance(self.model.model, type),
            "hyperprior": {k: as_entry(v) for k, v in hyperprior.items() if k not in from_book},
            "from_book": from_book,
            "known": self.whole.reading.known,
            "has_moderators": self.whole.reading.has_moderators,
            "within": self.within,
            "seed": self.whole.seed,
            "selection": list(self.selection.items()),
            "row_order": list(self.row_order.items()),
        }
        return describe(grouped.model, grouped.digest, "hierarchical", pooling=pooling)

    def _headlines(self) -> list[str]:
        within = f", within {listing(self.within)}" if self._hierarchy.axes else ""
        title = self._title(repr(self.model), *(["a selection"] if self.selection else []))
        if self._listed is not None:
            title += f", of which {np.count_nonzero(self._listed):,} occur"
        return [title + within, *describe_population(self.population)]
