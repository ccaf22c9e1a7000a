"""A fitted Weibull model."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .. import display
from .._data.arguments import CI_PROB, check_size_limit, choice, probability
from .._data.containers import open_container
from .._data.labels import as_output, select
from .._data.observations import Chunk
from .._numerics.special import quiet
from .._types import Array, Data, Values
from .._waiting import with_progress
from ..conjugate.binding import Aligned
from ..conjugate.conditional import ConditionalFit, Nodes
from ..conjugate.families.positive import WeibullScale
from ..conjugate.fit import Fit
from ..conjugate.fitting import digest_observations, observe, request_of
from ..distributions.base import Distribution
from ..distributions.derived.tabulated import QuantileTable
from ..distributions.scalar.continuous import Gamma
from ..distributions.scalar.univariate import Univariate
from ..errors import ImproperError
from .distributions import ShapeAndScale, lifetime_scale, next_lifetime, tabulated_scale
from .posterior import ShapePosterior, WeibullPrior

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison
    from ..results.base import Contents

UNKNOWNS = ("shape", "scale")
_VARIABLES = (*UNKNOWNS, "median", "mean")
#: The draws behind the band of a survival curve. Its ends are then good to about 0.05 sds.
_BAND_DRAWS = 2000
_INTEGRATING = "integrating the shapes"
MAX_GROUPS = 20_000
#: Of a row: its time, the events and the subjects that ended then, and its group's flat position.
_COLUMNS = ("times", "events", "counts", "cells")


@dataclass(frozen=True, eq=False, repr=False)
class WeibullFit(ConditionalFit):
    """`WeibullShapeScale` updated with data. It keeps the times, as no statistic is sufficient.

    A ``var_name`` is ``"shape"``, ``"scale"``, or a lifetime's ``"median"`` or ``"mean"``. By
    default, `compare` compares the median. Only the shape has a finite posterior mean and sd, so
    `summary` has a column of posterior medians too.
    """

    prior: WeibullPrior
    #: A conjugate fit of the same rows, for the groups' labels and counts.
    grouped: Fit[Any]
    #: For each cell of the batch, the first three `_COLUMNS`.
    by_group: list[Array]
    #: The name of the times, for plots.
    title: str

    @property
    def _aligned(self) -> Aligned:
        return self.grouped.aligned

    @functools.cached_property
    def parts(self) -> list[ShapePosterior]:
        """The posterior of each cell of the batch."""
        return [ShapePosterior.of(self.prior, *rows) for rows in self.by_group]

    @functools.cached_property
    def posterior(self) -> ShapeAndScale:
        """The joint posterior of the shape and the scale."""
        each = [part.arrays() for part in with_progress(self.require_proper(), _INTEGRATING)]
        arrays = {key: self._stacked([own[key] for own in each]) for key in each[0]}
        return ShapeAndScale.from_arrays(self.groups, None, **arrays)

    @property
    def log_evidence(self) -> Values:
        """The log probability of the data under the prior, constants included."""
        if not self.prior.is_proper:
            raise ImproperError("A reference prior is improper, so there is no evidence.")
        return as_output(self._stacked([p.grid.log_evidence for p in self.parts]), self.groups)

    def predictive(self) -> Univariate:
        """The distribution of the next lifetime. Its ``sf`` is the survival curve.

        Returns
        -------
        Distribution
        """
        return next_lifetime(self._nodes(self.require_proper())).relabel(self.groups)

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> WeibullFit:
        """The fit of some groups, as in ``fit.sel(treatment="placebo")``.

        Parameters
        ----------
        indexers, **more
            For each dimension a label, a list of labels or a slice of them.

        Returns
        -------
        WeibullFit
        """
        indexers = dict(indexers or {}, **more)
        chosen = [self.by_group[cell] for cell in select(self.grouped.groups, indexers)[0].flat]
        if not chosen:
            raise ValueError("The selection has no groups.")
        return replace(self, grouped=self.grouped.sel(indexers), by_group=chosen)

    def update(self, data: Data, **options: Data) -> WeibullFit:
        """A new fit that also has ``data``. Groups that are new are added.

        Parameters
        ----------
        data, **options
            As in `WeibullShapeScale.fit`: ``censored``, ``by``, ``dim`` and ``weights``.

        Returns
        -------
        WeibullFit
        """
        more = fit_lifetimes(self.prior, data, **options)
        grouped = self.grouped.merge(more.grouped)
        columns = np.hstack([self._columns(grouped), more._columns(grouped)])  # noqa: SLF001
        return replace(self, grouped=grouped, by_group=_by_group(grouped, columns))

    def plot(self, ax: Axes | None = None, ci_prob: float = CI_PROB) -> Axes:
        """Draw each group's survival curve over its Kaplan-Meier estimate.

        Parameters
        ----------
        ax : Axes, optional
        ci_prob : float
            The mass of the band, which is estimated from 2,000 draws.

        Returns
        -------
        Axes
        """
        from .._plotting import COLORS, GREY, one_axes, text
        from ..conjugate.predictive_plots import draw_kaplan_meier
        from ..distributions.plots.curves import add_legend

        tails = 0.5 + np.array([-0.5, 0.5]) * probability(ci_prob, "ci_prob")
        if len(self.parts) > len(COLORS):
            raise ValueError(f"The plot holds {len(COLORS)} groups; choose fewer with sel().")
        ax = one_axes(ax)
        by_group = self.by_group
        grid = np.linspace(0, 1.1 * np.hstack(by_group)[0].max(initial=self.prior.guess or 0), 200)
        cells = self.groups.cells() if self.groups else np.ndindex(self.digest.shape)
        for color, cell, rows, part in zip(COLORS, cells, by_group, self.parts, strict=False):
            label = text(", ".join(map(str, cell)) or "predictive")
            times, events, counts = rows
            steps = draw_kaplan_meier(ax, times, events, counts, color)
            if not part.is_proper:  # such a group shows only its data
                steps[0].set_label(label)
                continue
            drawn = ShapeAndScale.from_arrays(None, None, **part.arrays()).sample(_BAND_DRAWS, 0)
            curves = np.exp(-quiet(np.power)(grid[:, None] / drawn["scale"], drawn["shape"]))
            band = np.quantile(curves, tails, axis=1)
            ax.fill_between(grid, *band, color=color, alpha=0.15, linewidth=0)
            surviving = next_lifetime(part.nodes).sf(grid)
            ax.plot(grid, surviving, color=color, linewidth=1.8, label=label)
        ax.plot([], [], color=GREY, linewidth=1, label="data (Kaplan-Meier)")
        ax.fill_between([], [], color=GREY, alpha=0.15, label=f"{100 * ci_prob:g}% interval")
        ax.set(xlabel=text(self.title), ylabel="share surviving", ylim=(0, 1.03))
        add_legend(ax)
        return ax

    def require_proper(self, stand_ins: bool = False) -> list[ShapePosterior]:
        """`parts`. With ``stand_ins``, an improper one is replaced, and the caller must mask it."""
        proper = [part for part in self.parts if part.is_proper]
        if proper and (stand_ins or len(proper) == len(self.parts)):
            return [part if part.is_proper else proper[0] for part in self.parts]
        cells = zip(self.groups.cells() if self.groups else [()], self.parts, strict=False)
        cell = next((cell for cell, part in cells if not part.is_proper), ())
        where = f" in group {display.listing(cell)}" if cell else ""
        raise ImproperError(
            f"The posterior{where} is still improper: there are too few distinct events for a "
            "reference prior. Add data, or give shape a Gamma and scale a guess."
        )

    def _columns(self, grouped: Fit[Any]) -> Array:
        """All `_COLUMNS`, with the positions in a fit that has these groups, and perhaps more."""
        cells = np.arange(len(self.by_group)).repeat([rows.shape[1] for rows in self.by_group])
        own = self.grouped.groups
        if own is not None and grouped.groups is not None and len(cells):
            positions = dict(zip(own.dims, np.unravel_index(cells, own.shape), strict=True))
            axes = dict(zip(own.dims, own.axes, strict=True))
            moved = [axis.find(axes[axis.dim])[positions[axis.dim]] for axis in grouped.groups.axes]
            cells = np.ravel_multi_index(moved, grouped.groups.shape)
        return np.vstack([np.hstack(self.by_group), cells])

    def _log_density(self, points: Mapping[str, Array]) -> Array:
        """The joint posterior of all groups at some draws, from the rows and not from a table."""
        shapes, scales = (points[name].reshape(-1, len(self.parts)).T for name in UNKNOWNS)
        return np.sum(list(map(ShapePosterior.logpdf, self.parts, shapes, scales)), axis=0)

    def _stacked(self, values: list[Any]) -> Array:
        """An array for each cell, as one with the batch's axes first."""
        array = np.array(values)
        return array.reshape(self.digest.shape + array.shape[1:])

    def _nodes(self, parts: list[ShapePosterior]) -> Nodes:
        nodes = [part.nodes for part in with_progress(parts, _INTEGRATING)]
        return Nodes.stack(nodes, self.digest.shape)

    # What `ConditionalFit` asks for

    _names = UNKNOWNS
    _table_in_text = True

    def _draw(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        return self.posterior.raw.sample(rng, (count, *self.digest.shape))

    @property
    def _proper(self) -> Array:
        return self._stacked([part.is_proper for part in self.parts])

    def _unknowns(self) -> dict[str, Distribution]:
        return {name: self._variable(name, stand_ins=True) for name in UNKNOWNS}

    def _variable(self, var_name: str | None, stand_ins: bool) -> Univariate:
        parts = self.require_proper(stand_ins)
        var_name = "shape" if var_name is None else var_name
        if choice(var_name, "var_name", _VARIABLES) != "shape":
            return lifetime_scale(self._nodes(parts), var_name).relabel(self.groups)
        table = self._stacked([part.quantiles for part in with_progress(parts, _INTEGRATING)])
        return QuantileTable.from_arrays(self.groups, quantiles=table, lower=0, upper=np.inf)

    def _summary(
        self, shown: dict[str, Distribution], ci_prob: float, ci_kind: str
    ) -> pd.DataFrame:
        table = super()._summary(shown, ci_prob, ci_kind)
        medians = [cast("Univariate", each).plain.median() for each in shown.values()]
        table.insert(4, "median", np.where(self._proper, medians, np.nan).ravel())
        return table

    def _compare(self, over: Hashable, var_name: str | None, **options: Any) -> Comparison:
        from ..decisions.arms import compare

        name = choice("median" if var_name is None else var_name, "var_name", _VARIABLES)
        if name == "shape":
            arms = self._variable(name, stand_ins=True)
        else:
            parts = self.require_proper(stand_ins=True)
            units = self._stacked([part.unit for part in parts])
            arms = tabulated_scale(self._nodes(parts), name, units).relabel(self.groups)
        counts = self.digest.statistics
        return compare(
            arms,
            over,
            n=counts.n.astype(int),
            sizes={"events": counts.events},
            present=counts.n > 0,
            proper=self._proper,
            quantity=name,
            **options,
        )

    def _contents(self) -> Contents:
        from ..conjugate.saving import as_dataset, describe

        prior = self.prior
        shape = prior.shape and {key: float(value) for key, value in prior.shape.arrays.items()}
        own = prior._asdict() | {"shape": shape, "title": self.title}
        contents = describe(self.grouped.model, self.digest, "weibull", weibull=own)
        columns = dict(zip(_COLUMNS, self._columns(self.grouped), strict=True))
        contents.tree["rows"] = as_dataset(columns | {"cells": columns["cells"].astype(int)})
        return contents

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> WeibullFit:
        from ..conjugate.saving import restore

        tree, _, header = contents
        own = header["weibull"]
        prior = WeibullPrior(own["shape"] and Gamma(**own["shape"]), own["guess"], own["worth"])
        grouped: Fit = Fit(*restore(tree, header, WeibullScale))
        columns = np.array([tree["rows"][key] for key in _COLUMNS])
        return cls(prior, grouped, _by_group(grouped, columns), own["title"])

    def _headlines(self) -> list[str]:
        events = f"{np.sum(self.digest.statistics.events):,.0f} uncensored"
        remark = "the scale has no finite mean or sd" if self._proper.any() else "improper so far"
        return [
            self._title("WeibullShapeScale", events),
            f"prior: {self.prior}",
            f"posterior: {remark}",
        ]

    def _table(self) -> display.Cells | None:
        if not self._proper.any() or 2 * len(self.parts) > display.MAX_ROWS:
            return None
        table = self.summary().iloc[:, :5]
        # The scale has no sd to set the digits. A third of the interval is one sd of a normal.
        spreads = (table.iloc[:, 3] - table.iloc[:, 2]) / 3
        rows = (
            [name, *(display.number(value, spread) for value in row)]
            for (name, row), spread in zip(table.iterrows(), spreads, strict=True)
        )
        return ["", *table.columns], rows


def fit_lifetimes(
    prior: WeibullPrior, data: Data, *, by: Data = None, dim: Hashable = None, **extras: Data
) -> WeibullFit:
    """See `WeibullShapeScale.fit`."""
    model = WeibullScale("reference", alpha=1)  # it takes the same data
    observations = observe(request_of(model, data, by, dim, extras))
    grouped = Fit(model, digest_observations(model, observations))
    by_group = _by_group(grouped, observations.reduce(_columns_of, lambda a, b: np.hstack([a, b])))
    return WeibullFit(prior, grouped, by_group, str(open_container(data, "data").title or "time"))


def _columns_of(chunk: Chunk) -> Array:
    times = chunk.columns["x"]
    weights = np.ones(times.size) if chunk.rows.weights is None else chunk.rows.weights
    observed = np.broadcast_to(1 - chunk.columns["censored"], times.shape).ravel()
    return np.array([times.ravel(), weights * observed, weights, chunk.rows.flat_codes()])


def _by_group(grouped: Fit[Any], columns: Array) -> list[Array]:
    """All `_COLUMNS`, split by the last."""
    count = np.size(grouped.statistics.n)
    check_size_limit(count, "The grid of groups", "Fit fewer at a time.", MAX_GROUPS)
    cells = columns[3].astype(int)
    ends = np.bincount(cells, minlength=count).cumsum()
    return np.hsplit(columns[:3, cells.argsort(kind="stable")], ends[:-1])
