"""Bringing two fits' groups and categories together, so that their statistics can be merged."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import check_size_limit
from .._data.keys import refuse_variants
from .._data.labels import Labels, Names, index_of, union
from .._data.reading import MAX_GROUPS
from .._numerics.special import quiet
from ..display import listing
from .statistics import Statistics

if TYPE_CHECKING:
    from .fit import Fit


@quiet
def merge(first: Fit, second: Fit) -> Fit:
    """The fit to the data of both."""
    if first.model is not second.model and first.model != second.model:
        raise ValueError(
            f"Only fits of the same model and prior can be merged, not {first.model!r} and "
            f"{second.model!r}."
        )
    for blank, other in ((first, second), (second, first)):
        s = blank.statistics
        if np.ndim(s.n) == 0 and s.n + s.n_missing == 0 and blank.names in (None, (), other.names):
            return other
    labels, (names, size) = _groups(first, second), _events(first, second)
    one, two = (_embedded(fit, labels, names, size) for fit in (first, second))
    outcomes = _outcomes(first.outcomes, second.outcomes)
    if not (declared := first.declared or second.declared):
        _refuse_new_spellings(first, second, labels, names)
    return type(first)(first.model, one.merge(two), labels, names, size, outcomes, declared)


def _refuse_new_spellings(first: Fit, second: Fit, groups: Labels | None, names: Any) -> None:
    """One fit to all the rows would refuse "a" beside "A", so two fits must too."""
    if names != first.names and names != second.names:
        refuse_variants(index_of(names), "data")
    for dim, index in groups.coords.items() if groups else ():
        if all(fit.groups and len(index) > len(fit.groups.coords[dim]) for fit in (first, second)):
            refuse_variants(index, f"by key {dim!r}")


def _groups(first: Fit, second: Fit) -> Labels | None:
    a, b = first.groups, second.groups
    if a is None and b is None and np.shape(first.statistics.n) == np.shape(second.statistics.n):
        return None
    if a is None or b is None or set(a.dims) != set(b.dims):
        one, two = (fit.groups or np.shape(fit.statistics.n) or "none" for fit in (first, second))
        raise ValueError(
            f"The groups differ: {one} against {two}. Give both the same by= or dim=, with the "
            "same names."
        )
    labels = Labels(a.dims, tuple(union(index, b.coords[dim]) for dim, index in a.coords.items()))
    check_size_limit(math.prod(labels.shape), "The grid of groups", "Use fewer groups.", MAX_GROUPS)
    return labels


def _events(first: Fit, second: Fit) -> tuple[Names | None, int]:
    a, b = first.names, second.names
    categories = first.model.family.labelled_events
    if (
        categories
        and a is not None
        and b is not None
        and (first.model.prior is None or {*a} == {*b})
    ):
        names = tuple(union(index_of(a), index_of(b)).tolist())
        return names, len(names)
    if first.size != second.size or (a and b and a != b):
        one, two = (listing(fit.names or range(fit.size)) for fit in (first, second))
        raise ValueError(f"The columns or categories differ: {one} against {two}.")
    return a or b, first.size


def _outcomes(first: tuple[Any, Any], second: tuple[Any, Any]) -> Any:
    pairs = list(zip(first, second, strict=True))
    if any(a is not None and b is not None and a != b for a, b in pairs):
        raise ValueError(
            f"The labels of success and failure differ: {first} against {second}. Correct them."
        )
    return tuple(b if a is None else a for a, b in pairs)


def _embedded(fit: Fit, labels: Labels | None, names: Names | None, size: int) -> Statistics:
    """The fit's statistics, with zeros for the groups and categories that it has not seen."""
    statistics, own = fit.statistics, fit.groups
    if fit.names is not None and names is not None and fit.names != names:
        tally = statistics.categories
        counts = np.zeros((*tally.counts.shape[:-1], size))
        counts[..., index_of(names).get_indexer(index_of(fit.names))] = tally.counts
        widened = dataclasses.replace(tally, counts=counts)
        statistics = Statistics(**vars(statistics) | {"categories": widened})
    if labels is None or own is None or own == labels:
        return statistics
    order = [own.dims.index(dim) for dim in labels.dims]
    places = np.ix_(*(index.get_indexer(own.coords[dim]) for dim, index in labels.coords.items()))

    def embed(values: np.ndarray) -> np.ndarray:
        whole = np.zeros(labels.shape + values.shape[len(order) :])
        whole[places] = values.transpose(*order, *range(len(order), values.ndim))
        return whole

    return statistics.map(embed)
