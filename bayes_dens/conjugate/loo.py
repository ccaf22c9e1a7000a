"""Exact leave-one-out cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from .._data.arguments import check_size_limit
from .._data.observations import Observations
from .._numerics.special import quiet
from ..errors import ImproperError
from .cells import Table
from .fit import Fit
from .statistics import Statistics


@dataclass(kw_only=True, repr=False)
class ExactLoo(ELPDDataLOO):
    """The result type of ``az.loo``, without draws or Pareto diagnostics."""

    def _header(self) -> str:
        return f"Computed exactly from {self.n_data_points} observations."


@quiet
def leave_one_out(fit: Fit, observations: Observations) -> ExactLoo:
    """``log p(x_i | the other rows)`` for every row, in time linear in the rows."""
    table = Table.of(fit, observations)
    if not len(table.cells):
        raise ValueError("Leave-one-out needs at least one observation, but data has none.")
    width = sum(np.size(v) for v in fit.statistics.arrays().values()) // np.size(fit.statistics.n)
    check_size_limit(
        8 * width * len(table.cells), "The rows' statistics", "Use a sample of the rows."
    )
    model, own = table.each(fit)
    order = np.argsort(table.cells, kind="stable")
    back = np.argsort(order)
    others = _all_but_one(own.map(lambda v: v[order]), table.cells[order]).map(lambda v: v[back])
    without, whole = (
        model.update(others),
        fit.posterior.at_cells(fit.aligned.shape, table.cells),
    )
    if not np.all(proper := without.raw.proper()):
        raise ImproperError(
            f"Without row {table.index[np.argmin(proper)]}, the posterior is improper. "
            "Use a proper prior."
        )

    def log_predictive(before: Any, after: Any) -> np.ndarray:
        point = model.values(after.raw.anchor())
        return model.log_likelihood(own, *point) + (
            before.raw.logpdf(*point) - after.raw.logpdf(*point)
        )

    pointwise = log_predictive(without, whole)
    within = log_predictive(whole, model.update(others.merge(own).merge(own)))
    return ExactLoo(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(len(pointwise)) * pointwise.std()),
        p=float((within - pointwise).sum()),
        n_samples=0,
        n_data_points=len(pointwise),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=xr.DataArray(pointwise, coords={"obs": table.index}, dims="obs"),
    )


def _all_but_one(items: Statistics, groups: np.ndarray) -> Statistics:
    """For each item, the merged statistics of the rest of its group. ``groups`` is sorted.

    Items are merged in pairs, and each then needs its partner and all that is outside the pair.
    Nothing is subtracted, so an outlier or a maximum is left out exactly.
    """
    count, places = len(groups), np.arange(len(groups))
    first = (places - np.searchsorted(groups, groups)) % 2 == 0
    partner = np.where(first, places + 1, places - 1)
    partner[first & (np.append(groups[1:], -1) != groups)] = (
        count  # none: the empty item at the end
    )
    padded = items.map(lambda v: np.concatenate([v, np.zeros_like(v[:1])]))
    partners = padded.map(lambda v: v[partner])
    if first.all():
        return partners
    pairs = items.map(lambda v: v[first]).merge(partners.map(lambda v: v[first]))
    parent = np.cumsum(first) - 1
    return _all_but_one(pairs, groups[first]).map(lambda v: v[parent]).merge(partners)
