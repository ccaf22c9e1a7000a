"""What a fit hands to an A/B/n comparison: one number for each group, and the arms that ran."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._numerics.special import quiet
from .._numerics.types import Array
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.joint import marginals
from ..distributions.univariate import Univariate
from .aligned import Aligned
from .family import at_cells

if TYPE_CHECKING:
    import xarray as xr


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
    known = [key for item in unknowns.items() for key in _entries(*item, most=9)]
    more = f", or one entry: {listing(known)}" if known else ""
    raise (ValueError if isinstance(var_name, str) else TypeError)(
        f"var_name must be one of {listing(unknowns)}{more}; not {var_name!r:.80}."
    )


def _entries(
    name: str, distribution: Distribution, most: int | None = None
) -> dict[str, Univariate]:
    """The plain entries of a vector or symmetric matrix, by their names in a summary."""
    names = distribution.names or range(distribution.size)
    return {
        f"{name}[{', '.join(str(names[i]) for i in order)}]": entry
        for place, entry in distribution.entries(most).items()
        for order in (place, place[::-1])
        if place
    }


@quiet
def compare_groups(
    aligned: Aligned, over: Hashable, var_name: str | None, **options: Any
) -> xr.Dataset:
    """See `Fit.compare`."""
    from ..decisions.arms import compare, dimension

    n = np.broadcast_to(aligned.statistics.n, aligned.shape).astype(int)
    present = _taking_part(aligned, dimension(aligned.labels, over)[1])
    name, arms = _quantity(aligned, var_name, present & aligned.proper)
    return compare(
        arms, over, n=n, present=present, proper=aligned.proper, quantity=name, **options
    )


def _taking_part(aligned: Aligned, axis: int) -> Array:
    """The cells that have data, or a prior of their own; all, if no cell has either."""
    shape = aligned.shape
    present = aligned.has_data
    if present.all() or aligned.family.improper:
        return present | (not present.any())
    prior = aligned.family.prior
    if prior.blank is not None:  # an earlier posterior, which knows the arms that ran
        present = present | ~prior.has_parameters(prior.blank)
    elif present.any():
        for values in prior.broadcast(shape).arrays.values():
            differs = (values != values.take([0], axis)).reshape(*shape, -1)
            present = present | differs.any(axis=(axis, -1), keepdims=True)[..., 0]
    return present | (not present.any())


def _quantity(aligned: Aligned, var_name: str | None, used: Array) -> tuple[str, Distribution]:
    """The name and the labelled posterior of the one number that is compared."""
    posterior = aligned.posterior(stand_ins=True)
    family = aligned.family
    if var_name is None:
        plain = posterior.plain
        if not used.all():  # a cell that is left out must not decide, or cost, anything
            cells = np.where(used, np.arange(used.size).reshape(used.shape), used.argmax())
            plain = plain.at_cells(aligned.shape, cells)
            family = at_cells(family, aligned.shape, cells)
        if found := family.quantity(plain):
            return found.name, found.posterior.broadcast(aligned.shape).relabel(aligned.labels)
    unknowns = marginals(posterior, family.unknowns)
    arms = marginal(unknowns, var_name)
    name = var_name or family.unknowns[0]
    if not arms.event_ndim:
        return name, arms
    entries = list(_entries(name, arms, most=9))
    if len(entries) > 1:
        raise ValueError(
            f"{name!r} is several numbers, and a comparison needs one. Name it, as in "
            f"var_name={entries[0]!r}; the entries are {listing(entries)}."
        )
    return entries[0], marginal(unknowns, entries[0])
