"""What a fit hands to an A/B/n comparison: one number for each group, and the arms that ran."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..display import listing
from ..distributions.base import Distribution
from ..distributions.joint import marginals

if TYPE_CHECKING:
    from .fit import Fit


def marginal(unknowns: dict[str, Distribution], var_name: str | None) -> Distribution:
    """See `Fit.marginal`."""
    if var_name is None:
        return next(iter(unknowns.values()))
    if isinstance(var_name, str):
        if var_name in unknowns:
            return unknowns[var_name]
        name = var_name.partition("[")[0]
        if name in unknowns and var_name in (entries := _entries(name, unknowns[name])):
            labels = unknowns[name].labels
            return entries[var_name].relabel(labels if labels and labels.dims else None)
    entries = {key: None for item in unknowns.items() for key in _entries(*item)}
    more = f", or one entry: {listing(entries)}" if entries else ""
    raise (ValueError if isinstance(var_name, str) else TypeError)(
        f"var_name must be one of {listing(unknowns)}{more}; not {var_name!r:.80}."
    )


def _entries(name: str, distribution: Any) -> dict[str, Any]:
    """The plain entries of a vector or symmetric matrix, by their names in a summary."""
    names = distribution.names or range(distribution.size)
    return {
        f"{name}[{', '.join(str(names[i]) for i in order)}]": entry
        for place, entry in distribution.entries().items()
        for order in (place, place[::-1])
        if place
    }


def compare_groups(fit: Fit[Any], over: Any, var_name: Any, options: dict[str, Any]) -> Any:
    """See `Fit.compare`."""
    from ..decisions.arms import compare, dimension

    aligned, shape = fit.aligned, fit.aligned.shape
    axis = dimension(aligned.labels, over)[1]
    n = np.broadcast_to(aligned.statistics.n, shape).astype(int)
    present = (n > 0) | (not n.any())
    if not present.all() and not fit.model.improper:
        # Arms that were given priors of their own are known without data.
        for values in aligned.family.prior.broadcast(shape).arrays.values():
            differs = (values != values.take([0], axis)).reshape(*shape, -1)
            present |= differs.any(axis=(axis, -1), keepdims=True)[..., 0]
    unknowns = marginals(aligned.posterior(stand_ins=True), fit.model.unknowns)
    arms = marginal(unknowns, var_name)
    if arms.event_ndim:
        name = var_name or fit.model.unknowns[0]
        entries = list(_entries(name, arms))
        if len(entries) > 1:
            raise ValueError(
                f"{name!r} is several numbers, and a comparison needs one. Name it, as in "
                f"var_name={entries[0]!r}; the entries are {listing(entries)}."
            )
        arms = marginal(unknowns, entries[0])
    return compare(arms, over, n, present & aligned.proper, **options)
