"""The posterior of a series' changepoints."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from .._data.arguments import CI_PROB, Seed, check_size_limit, choice, generator, probability
from .._data.labels import Labels, as_output
from .._types import Array, Data, Values
from .._waiting import with_progress
from ..conjugate.digest import taken
from ..conjugate.estimates import named_entries
from ..conjugate.fit import Fit
from ..distributions.base import Distribution
from ..distributions.scalar.univariate import Univariate
from ..results.base import Contents, Result
from ..results.export import frame_layouts, to_tree
from ..results.summary import Table, interval_columns
from .backward import SeriesPosterior, moments, solve
from .draws import draw_paths, draw_with_evidence
from .forward import Forward
from .predictive import next_row
from .series import Series

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes

    from ..checking.report import CheckReport

#: The entries of each unknown that a summary shows.
_ENTRIES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Changepoints(Result):
    """The posterior over all segmentations of a series; see `ConjugateModel.changepoints`.

    >>> import bayes_dens as bd
    >>> found = bd.GammaPoisson(bd.Gamma(1, 0.1)).changepoints([1, 0, 2, 14, 11, 15], hazard=0.1)
    >>> found.probability.round(1)
    array([0. , 0. , 0.1, 1. , 0. , 0. ])
    """

    series: Series
    #: None stands for one over the length of each group's series.
    hazard: float | None
    tolerance: float
    #: For each of the series' `groups`, in their order.
    posteriors: dict[int, SeriesPosterior]

    @classmethod
    def of(cls, series: Series, hazard: float | None, tolerance: float) -> Changepoints:
        """Run the forward and backward recursions on each group's series."""
        for name, value in ("hazard", 0.5 if hazard is None else hazard), ("tolerance", tolerance):
            if not isinstance(value, float | np.floating) or not 0 < value < 1:
                raise ValueError(f"{name} must be a number between 0 and 1, not {value!r:.80}.")
        each = series.statistics(np.arange(len(series)), series.cells)
        posteriors = {}
        for cell, rows in with_progress(series.groups.items(), "changepoints, by group"):
            family = series.fit.aligned.at(cell)[0]
            own = float(hazard or 1 / max(len(rows), 2))
            posteriors[cell] = solve(family, taken(each, rows), own, tolerance)
        found = cls(series, hazard, tolerance, posteriors)
        if not all(each.is_within(max(tolerance, 1e-9)) for each in posteriors.values()):
            warnings.warn(
                "The probabilities of change or the log evidence may be off by "
                f"{found.error:.2g}, which is above the tolerance. Sum the rows over longer "
                "periods, or split the series.",
                stacklevel=3,
            )
        return found

    @property
    def probability(self) -> Values:
        """That a new regime starts at each row; 0 at the first row of a series."""
        times = self.series.times
        return as_output(self._probability, None if times is None else Labels.of([times]))

    @property
    def error(self) -> float:
        """An estimate of the largest error from thinning, in a `probability` or `log_evidence`."""
        return max(self._errors)

    @property
    def log_evidence(self) -> Values:
        """The log marginal likelihood of each group's data, summed over all segmentations."""
        aligned = self.series.fit.aligned
        evidence = np.zeros(math.prod(aligned.shape))
        evidence[list(self.posteriors)] = [each.log_evidence for each in self._passes]
        return as_output(evidence.reshape(aligned.shape), aligned.labels)

    @functools.cached_property
    def segmentation(self) -> Array:
        """The number of each row's regime, in the most probable segmentation."""
        regimes = self.series.segmentation(each.best_starts for each in self.posteriors.values())
        regimes.flags.writeable = False
        return regimes

    @functools.cached_property
    def regimes(self) -> Fit[Any]:
        """The fit with a group for each regime of `segmentation`."""
        return self.series.fit_by(self.segmentation)[0]

    def filtered(self, var_name: str | None = None) -> pd.DataFrame:
        """The mean and sd of an unknown at each row, given the rows up to it.

        Parameters
        ----------
        var_name : str, optional
            An unknown, by default the first, or an entry such as ``"p[red]"``.

        Returns
        -------
        DataFrame
        """
        return self._moments(var_name, smoothed=False)

    def smoothed(self, var_name: str | None = None) -> pd.DataFrame:
        """The mean and sd of an unknown at each row, given all rows.

        Parameters
        ----------
        var_name : str, optional
            As in `filtered`.

        Returns
        -------
        DataFrame
        """
        return self._moments(var_name, smoothed=True)

    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
        """The regimes of the most probable segmentation, with each unknown's posterior given it.

        Parameters
        ----------
        ci_prob : float
            The intervals' mass.
        ci_kind : {"eti", "hdi"}

        Returns
        -------
        DataFrame
            Each regime's group, ``start``, ``end`` and ``n``; the ``probability`` of a change at
            exactly its start; the mean of each unknown; and intervals, as in ``rate_eti89_lb``.
        """
        ends = interval_columns(probability(ci_prob, "ci_prob"), ci_kind)
        is_eti = choice(ci_kind, "ci_kind", ("eti", "hdi")) == "eti"
        intervals: dict[str, Array] = {}
        for name, entry in self._entries().items():
            values = entry.eti(ci_prob) if is_eti else entry.hdi(ci_prob)
            intervals |= {f"{name}_{end}": each for end, each in zip(ends, values, strict=True)}
        return self._regime_table(intervals)

    def predictive(self, **future: Data) -> Distribution:
        """The distribution of the next row of each series, for a model of numbers or categories.

        It is a mixture over the start of the current regime and, with the hazard, a new regime.

        Parameters
        ----------
        **future
            As in `Fit.predictive`.

        Returns
        -------
        Distribution
        """
        passes = {cell: each.forward for cell, each in self.posteriors.items()}
        return next_row(self.series.fit.aligned, passes, future)

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> Changepoints:
        """The changepoints of some groups, as in ``found.sel(shop="a")``. Rows keep their labels.

        Parameters
        ----------
        indexers, **more
            For each dimension a label, a list of labels or a slice of them.

        Returns
        -------
        Changepoints
        """
        series, cells = self.series.sel(dict(indexers or {}, **more))
        posteriors = {cell: self.posteriors[cells[cell]] for cell in series.groups}
        return replace(self, series=series, posteriors=posteriors)

    def plot(
        self,
        ax: Sequence[Axes] | None = None,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        random_seed: Seed = None,
    ) -> np.ndarray:
        """Draw the data and the smoothed unknown above the probability of a change.

        Parameters
        ----------
        ax : array of Axes, optional
        var_name : str, optional
            As in `filtered`. A vector gets a panel for each entry.
        ci_prob : float
            The mass of the band, which is estimated from 1,000 exact draws.
        random_seed : int or Generator, optional
            By default, the same draws each time.

        Returns
        -------
        array of Axes
        """
        from .plots import plot_changepoints

        mass = probability(ci_prob, "ci_prob")
        rng = generator(random_seed, repeatable=True)
        return plot_changepoints(self.series, self.posteriors, ax, var_name, mass, rng)

    def plot_predictive(
        self, data: Data = None, ax: Axes | None = None, **future: Data
    ) -> Axes | np.ndarray:
        """Draw the distribution of the next row, over ``data`` if that is given.

        Parameters
        ----------
        data : optional
            Later rows, or the series itself. Of the series only the last regime of `segmentation`
            is drawn, since the next row does not follow the earlier ones.
        ax, **future
            As in `Fit.plot_predictive`.

        Returns
        -------
        Axes or array of Axes
        """
        from .plots import plot_next_row

        start = int(np.argmax(self.segmentation == self.segmentation[-1]))
        return plot_next_row(self.series, start, self.predictive, data, ax, future)

    def to_pymc(self) -> pm.Model:
        """The twin: a Bernoulli ``change`` at each row but the first, and unknowns for each regime.

        Returns
        -------
        pm.Model
        """
        return self.series.to_pymc(each.series.hazard for each in self._passes)

    def check(
        self, methods: Sequence[str] = ("density", "mcmc"), random_seed: Seed = None
    ) -> CheckReport:
        """Check the posterior against the twin, at a segmentation that is drawn from it.

        Parameters
        ----------
        methods, random_seed
            As in `bayes_dens.check`. The density identity tests the segmentation's probability
            and the marginal likelihood, as well as the unknowns.

        Returns
        -------
        CheckReport
        """
        from ..conjugate.twin import check_twin

        rng = generator(random_seed)
        starts, evidences = zip(*(draw_with_evidence(f, rng) for f in self._passes), strict=True)
        fit, rows = self.series.fit_by(self.series.segmentation(starts))
        title = f"Changepoints of {type(fit.model).__name__}"
        total = sum(evidences)
        return check_twin(
            fit, rows, None, methods, log_evidence=total, title=title, random_seed=rng
        )

    @property
    def _passes(self) -> list[Forward]:
        return [each.forward for each in self.posteriors.values()]

    @property
    def _errors(self) -> list[float]:
        """The largest of any probability, and of any log evidence."""
        pairs = [(each.error, each.evidence_error) for each in self.posteriors.values()]
        return np.max(pairs, axis=0).tolist()

    @property
    def _probability(self) -> Array:
        return self.series.by_row(each.probability for each in self.posteriors.values())

    def _moments(self, var_name: str | None, smoothed: bool) -> pd.DataFrame:
        parts = (moments(each, var_name)[smoothed] for each in self.posteriors.values())
        axis = self.series.axis
        index = axis.index if axis.index.nlevels > 1 else axis.index.rename(axis.dim)
        return Table(self.series.by_row(parts), index=index, columns=["mean", "sd"])

    def _entries(self) -> dict[str, Univariate]:
        """The posterior of each scalar in all `regimes`, by name."""
        named: dict[str, Univariate] = {}
        for name, unknown in self.regimes.marginals.items():
            named |= named_entries(name, unknown, _ENTRIES)
        return named

    def _regime_table(self, intervals: dict[str, Array]) -> pd.DataFrame:
        series = self.series
        starts = np.unique(self.segmentation, return_index=True)[1]
        ends = len(series) - 1 - np.unique(self.segmentation[::-1], return_index=True)[1]
        is_first = np.diff(series.cells[starts], prepend=-1) != 0
        times = series.axis.index.to_flat_index()
        own = {
            "start": times[starts],
            "end": times[ends],
            "n": self.regimes.statistics.n.astype(int),
            "probability": np.where(is_first, np.nan, self._probability[starts]),
        }
        own |= {name: entry.mean() for name, entry in self._entries().items()} | intervals
        keys = {}
        if (groups := series.fit.aligned.labels) is not None and groups.dims:
            places = np.unravel_index(series.cells[starts], groups.shape)
            for axis, place in zip(groups.axes, places, strict=True):
                keys[f"{axis.dim}_" if axis.dim in own else axis.dim] = axis.index[place]
        return Table(keys | own).rename_axis("regime")

    def _to_arviz(self, size: tuple[int, int], rng: np.random.Generator) -> xr.DataTree:
        """Independent draws of ``change`` and of each unknown, at every row."""
        series = self.series
        one = series.fit.posterior.at_cells(series.fit.aligned.shape, 0)
        layouts = frame_layouts(one, series.fit.model.unknowns)
        events = {name: layout.axes for name, layout in layouts.items()}
        count = math.prod(size)
        # Finding each draw's regime at each row takes several arrays of that size.
        per_row = 5 + sum(math.prod(event.shape) for event in events.values())
        check_size_limit(count * len(series) * per_row, "The draws", "Ask for fewer draws.")

        posterior = {name: np.empty((count, len(series), *e.shape)) for name, e in events.items()}
        posterior["change"] = np.empty((count, len(series)), dtype=np.int8)
        for cell, rows in series.groups.items():
            change, paths = draw_paths(self.posteriors[cell], np.arange(len(rows)), count, rng)
            for name, values in (paths | {"change": change}).items():
                posterior[name][:, rows] = values
        axis = series.axis
        is_key = not axis.has_repeats() and axis.index.nlevels == 1
        along = Labels.of([axis]) if is_key else Labels(["row"], [range(len(series))])
        along = along.for_export([*posterior, *(dim for e in events.values() for dim in e.dims)])
        axes = {name: along + events.get(name, Labels()) for name in posterior}
        shaped = {
            name: values.reshape(size + values.shape[1:]) for name, values in posterior.items()
        }
        return to_tree({"posterior": shaped}, axes)

    def _contents(self) -> Contents:
        return self.series.contents(hazard=self.hazard, tolerance=self.tolerance)

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> Changepoints:
        options = contents.header["series"]
        return cls.of(Series.restored(contents, model), options["hazard"], options["tolerance"])

    def _headlines(self) -> list[str]:
        series, fit = self.series, self.series.fit
        missing = len(series) - len(np.unique(series.kept))
        title = f"Changepoints of {type(fit.model).__name__} in {len(series):,} rows"
        title += f" ({missing:,} missing)" if missing else ""
        hazard = "1 / rows" if self.hazard is None else display.number(self.hazard)
        starts = self._regime_table({}).dropna(subset="probability")["start"]
        best = ", ".join(map(str, starts[:6])) + (", ..." if len(starts) > 6 else "")
        is_merged = any(each.is_merged for each in self._passes)
        errors = "within about {:.1g}; log evidence: within about {:.1g}".format(*self._errors)
        return [
            f"{title}, by {fit.groups}" if fit.groups else title,
            f"prior: {fit.prior}; hazard: {hazard}",
            f"expected number of changes: {self._probability.sum():.2f}",
            f"most probable segmentation: {f'changes at {best}' if best else 'no change'}",
            f"probabilities: {errors if is_merged else 'exact'}",
        ]

    def _table(self) -> display.Cells:
        table = self._regime_table({})
        return ["", *table.columns], table.head(display.MAX_ROWS + 1).itertuples()
