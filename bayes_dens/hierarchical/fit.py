"""A fitted hierarchical model."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import CI_PROB, Seed
from .._data.labels import Labels
from .._data.types import Data, Values
from .._numerics.special import quiet
from ..conjugate.comparing import listed, marginal
from ..conjugate.fit import Fit
from ..conjugate.pooling.nodes import Nodes
from ..distributions.base import Distribution
from ..distributions.joint import marginals
from ..distributions.summary import summarize
from . import text
from .pools import Pools, stack
from .readers import Known
from .traits import PopulationPosterior

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison
    from .model import Hierarchical


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalFit:
    """A hierarchical model updated with data. It keeps each group's statistics, never the data.

    Attributes
    ----------
    model : Hierarchical
    within : tuple
        The keys whose labels have populations of their own.
    """

    model: Hierarchical
    #: The fit of the model that read the data. Only its statistics and labels mean anything.
    tally: Fit[Any]
    known: Known
    within: tuple[Hashable, ...]
    #: For a population that PyMC samples. It is kept, so that a loaded fit has the same draws.
    seed: int

    def __post_init__(self) -> None:
        self.pools  # noqa: B018 (an improper posterior is an error at once)

    def __reduce__(self) -> tuple[object, ...]:
        return HierarchicalFit, (self.model, self.tally, self.known, self.within, self.seed)

    @functools.cached_property
    def pools(self) -> Pools:
        """The groups' likelihoods, and the posterior of each population."""
        kind, hyperprior = self.model.population_for(self.known)
        return Pools.of(kind, self.tally.aligned, self.within, hyperprior, self.seed)

    @property
    def groups(self) -> Labels | None:
        """The labels of the groups."""
        return self.tally.aligned.labels

    @property
    def n(self) -> Values:
        """The number of observations used in each group."""
        return self.tally.n

    @property
    def n_missing(self) -> Values:
        """The number of wholly missing observations in each group, which were skipped."""
        return self.tally.n_missing

    # Results

    def _labelled(self, plain: Distribution, labels: Labels | None) -> Distribution:
        return plain.from_arrays(labels, self.pools.layout.names, **plain.arrays)

    @functools.cached_property
    def posterior(self) -> Distribution:
        """Each group's posterior, with the population's uncertainty in it.

        These are marginals. The groups depend on each other, so take joint draws from `to_arviz`.
        """
        return self._labelled(self.pools.of_groups(self.pools.smooth_nodes), self.groups)

    @property
    def marginals(self) -> dict[str, Distribution]:
        """The `posterior` of each unknown, by name."""
        return marginals(self.posterior, self.tally.model.unknowns)

    @functools.cached_property
    def population(self) -> PopulationPosterior:
        """The posteriors of the population's ``"mean"``, its ``"sd"`` and its other parameters."""
        return PopulationPosterior(self.pools)

    def new_group(self) -> Distribution:
        """The distribution of the unknown of a group that has not been seen.

        Returns
        -------
        Distribution
            With ``within=``, one for each population.
        """
        pools = self.pools
        return self._labelled(pools.of_new_group(pools.smooth_nodes), pools.layout.own_labels)

    @functools.cached_property
    @quiet
    def mle(self) -> Distribution:
        """The population that maximises the evidence, as a member of the prior's family.

        At complete pooling, it is one that is worth 1,000 times all the data.
        """
        from ..conjugate.pooling.maximum import most_probable

        pools = self.pools
        best = stack([Nodes(np.ones(1), most_probable(p.population)) for p in pools.posteriors])
        axis = len(pools.layout.own_shape)
        member = pools.of_new_group(best).components().map_batch(lambda v: v.squeeze(axis))
        return self._labelled(member, pools.layout.own_labels)

    def marginal(self, var_name: str | None = None) -> Distribution:
        """The posterior of one unknown, or of one of its entries.

        Parameters
        ----------
        var_name : str, optional
            An unknown, by default the first, or an entry such as ``"p[red]"``.

        Returns
        -------
        Distribution
        """
        return marginal(self.marginals, var_name)

    def summary(
        self,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        *,
        var_names: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The mean, sd and interval of each group. `population` has a summary of its own.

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
            With a column for each key.
        """
        names = self.tally.model.unknowns if var_names is None else listed(var_names)
        shown = {name: self.marginal(name) for name in names}
        return summarize(shown, ci_prob, ci_kind, keys=True)

    # More data

    def update(
        self, data: Data, *, by: Data = None, dim: Hashable = None, **extras: Data
    ) -> HierarchicalFit:
        """A new fit that also has ``data``. Groups that are new are added.

        Parameters
        ----------
        data, by, dim, **extras
            As in `Fit.update`. Known values are given as they were to ``fit``.

        Returns
        -------
        HierarchicalFit
        """
        return replace(self, tally=self.tally.update(data, by=by, dim=dim, **extras))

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
        """A/B/n, allowing for the dependence between the groups of a population.

        Parameters
        ----------
        over, var_name, baseline, ci_prob, best, relative, rope
            As in `Fit.compare`.

        Returns
        -------
        Comparison
            That of `Fit.compare`.
        """
        from .ranking import compare_pooled

        options = {"baseline": baseline, "ci_prob": ci_prob, "best": best, "relative": relative}
        return compare_pooled(self.pools, self.tally.aligned, over, var_name, rope=rope, **options)

    def ranks(
        self,
        over: Hashable = None,
        *,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        best: str = "max",
        draws: int | None = None,
        random_seed: Seed = 0,
    ) -> xr.Dataset:
        """The posterior of each group's rank, from joint draws. Rank 1 is the best.

        Parameters
        ----------
        over : optional
            The dimension to rank along, in each cell of the others. By default all groups are
            ranked together.
        var_name : str, optional
            What is ranked, as in `marginal`.
        ci_prob : float
            The least mass of the rank's equal-tailed interval.
        best : {"max", "min"}
            Whether more or less is better.
        draws : int, optional
            By default 20,000, or fewer with over 1,000 groups.
        random_seed : int or Generator

        Returns
        -------
        Dataset
            The mean ``rank``, ``rank_lower``, ``rank_upper`` and ``p_first``. A group without rows
            is left out, and has NaN.
        """
        from .ranking import ranks

        aligned = self.tally.aligned
        return ranks(self.pools, aligned, over, var_name, ci_prob, best, draws, random_seed)

    # Output

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density of each group and of a new one; with many groups, `plot_forest`.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .plots import plot_fit

        return plot_fit(self, ax)

    def plot_forest(
        self,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each group's raw estimate and pooled interval, the population mean and a new group.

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
        from .plots import plot_forest

        return plot_forest(self, var_name, ci_prob, ci_kind, ax)

    def to_arviz(
        self, *, draws: int = 1000, chains: int = 4, random_seed: Seed = None
    ) -> xr.DataTree:
        """Joint draws of the groups, and of each entry of `population` as ``population_<name>``.

        Parameters
        ----------
        draws, chains : int
        random_seed : int or Generator, optional

        Returns
        -------
        DataTree
        """
        from .export import to_arviz

        unknowns = self.tally.model.unknowns
        return to_arviz(self.pools, self.posterior, unknowns, chains, draws, random_seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF, for `bayes_dens.load`. If that fails, an old file stays.

        Parameters
        ----------
        path : str or path
        """
        from .saving import save

        save(self, path)

    def __repr__(self) -> str:
        return "\n  ".join(text.headlines(self))

    def _repr_html_(self) -> str:
        return text.html(self)
