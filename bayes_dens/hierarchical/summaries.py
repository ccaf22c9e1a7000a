"""The posteriors of a population's mean, sd and other hyperparameters."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .._data.arguments import CI_PROB
from .._data.labels import Labels
from .._numerics.special import quiet
from .._types import Array, Data
from ..conjugate.conditional import Nodes
from ..conjugate.result import cells_of
from ..display import Cells, Displayed, listing, number
from ..distributions.batch import row_names
from ..distributions.derived.mixture import Mixture
from ..distributions.derived.tabulated import QuantileTable
from ..distributions.scalar.univariate import Univariate
from ..results.summary import summarize
from .engine import Hyperposterior
from .hierarchy import Hierarchy
from .means import NormalPopulation
from .pooled import of_population

if TYPE_CHECKING:
    import pandas as pd

    from ..decisions.tables import Comparison

#: The most lines about populations in a fit's display.
_LINES = 12
#: With more distinct groups than this, the population's marginals take too long for a display.
_TERMS = 10_000


class PopulationPosterior(Displayed, Mapping[str, Univariate]):
    """The posterior of the population's ``"mean"``, its ``"sd"`` and its other hyperparameters.

    Each is worked out when it is first asked for. With ``within=``, each is a labelled batch.
    A normal population also has ``"i2"`` and, with moderators, their slopes as ``"coef"``.
    """

    _table_in_text = True

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self._summaries = hierarchy.kind.summaries()
        self._found: dict[str, Univariate] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)

    def __contains__(self, name: object) -> bool:
        return name in self._summaries

    def __getitem__(self, name: str) -> Univariate:
        if name not in self._summaries:
            raise KeyError(f"The population has {listing(self._summaries)}, not {name!r}.")
        if name not in self._found:
            self._found[name] = self._marginal(name)
        return self._found[name]

    def _marginal(self, name: str) -> Univariate:
        hierarchy = self.hierarchy
        labels = hierarchy.labels
        if name == "mean" and hierarchy.kind.normal_location:
            return cast("Univariate", hierarchy.new_group(self._without_spread()))
        if name == "coef":
            return self._slopes()
        lower, upper = self._summaries[name]
        tables = np.array([_tables(each, name) for each in hierarchy.posteriors])
        if tables.ndim == 3:
            categories = hierarchy.aligned.family.names or range(tables.shape[1])
            labels = (labels or Labels()) + Labels(["category"], [categories])
        tables = tables.reshape(hierarchy.shape + tables.shape[1:])
        return QuantileTable.from_arrays(labels, quantiles=tables, lower=lower, upper=upper)

    def _without_spread(self) -> Nodes:
        """A normal population's mean is a new group of a population of no width."""
        weights, at = self.hierarchy.smooth_nodes
        return Nodes(weights, at | {"sd": 0 * weights})

    def _slopes(self) -> Univariate:
        hierarchy = self.hierarchy
        assert hierarchy.moderators is not None
        weights, at = hierarchy.smooth_nodes
        weights = weights[..., None, :]
        variances = np.sum(at["root"][..., 1:, :] ** 2, axis=-1)
        nodes = Nodes(weights, {"mean": at["coef"].mT, "mean_kernel": variances.mT})
        slopes = NormalPopulation.mixture(nodes, {})
        assert isinstance(slopes, Mixture)
        labels = (hierarchy.labels or Labels()) + hierarchy.moderators
        return of_population(slopes, at["mean"][..., None, :]).relabel(labels)

    def mean_at(self, X: Data = None) -> Univariate:
        """The posterior of the population's mean at some values of its moderators.

        Parameters
        ----------
        X : table, optional
            A row for each set of values. By default, each group's own.

        Returns
        -------
        Distribution
        """
        hierarchy = self.hierarchy
        if not hierarchy.moderators:
            raise TypeError("This fit has no moderators. Its mean is population['mean'].")
        nodes = self._without_spread()
        if X is None:
            found = hierarchy.of_groups(nodes, with_data=False).relabel(hierarchy.aligned.labels)
            return cast("Univariate", found)
        return cast("Univariate", hierarchy.new_group(nodes, X))

    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
        """The mean, sd and interval of each, in the layout of ``az.summary``.

        Parameters
        ----------
        ci_prob : float
            The interval's mass.
        ci_kind : {"eti", "hdi"}

        Returns
        -------
        DataFrame
        """
        return summarize(self, ci_prob, ci_kind)

    def compare(self, over: Hashable, **options: Any) -> Comparison:
        """Compare the populations' means, as for a cluster-randomised test.

        Parameters
        ----------
        over
            The dimension of the arms: one of the keys in ``within=``.
        **options
            As in `Fit.compare`. ``var_name`` may also be a name in the population, such as
            ``"sd"``. The result's ``n`` counts the groups.

        Returns
        -------
        Comparison
        """
        from .ranking import Compared

        compared = Compared(self.hierarchy, options.pop("var_name", None))
        return compared.between_populations(self, over, **options)

    def _headlines(self) -> list[str]:
        return ["Posterior of the population"]

    def _table(self) -> Cells:
        return cells_of(self.summary())


def describe_population(population: PopulationPosterior) -> list[str]:
    """The median and interval of the mean and sd, as lines of a display."""
    hierarchy = population.hierarchy
    names = [name for name in ("mean", "coef", "sd", "sigma") if name in population]
    populations = [each.population for each in hierarchy.posteriors]
    remarks = [each.remark for each in populations if each.remark][:1]
    count = len(names) * hierarchy.aligned.digest.size + max(populations[0].exact - 2, 0)
    if sum(each.terms for each in populations) > _TERMS or len(populations) * count > _LINES:
        return ["population: see .population.summary()", *remarks]
    titles = {"sigma": "sigma", "coef": "coef"}
    if hierarchy.moderators:
        titles["mean"] = "population mean at X = 0"
    lines = []
    for name in names:
        posterior = population[name]
        rows = row_names(titles.get(name, f"population {name}"), posterior, [()])
        columns = map(np.ravel, (posterior.raw.ppf(0.5), *posterior.raw.eti(CI_PROB)))
        for row, *values in zip(rows, *columns, strict=True):
            median, lower, upper = (number(v, np.ptp(values), 3) for v in values)
            lines.append(f"{row}: median {median} ({CI_PROB:.0%} interval {lower} to {upper})")
    return lines + remarks


def _tables(posterior: Hyperposterior, name: str) -> Array:
    """The quantiles of a number, or of each entry of a vector."""
    population = posterior.population
    of = functools.partial(population.summary, name)
    example = quiet(of)(population.at(population.probe_points()[:1]))
    if example.ndim == 1:
        return posterior.quantiles(of)
    entries = range(example.shape[1])
    return np.array([posterior.quantiles(lambda at, k=k: of(at)[:, k]) for k in entries])  # type: ignore[misc]
