"""What a fit keeps of its data: sufficient statistics with their labels, and how two merge."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arguments import MAX_VALUES, check_size_limit
from .._data.axes import Axis, FoundNames, leading, put_in_order
from .._data.groups import check_group_limits
from .._data.keys import Outcomes, Union, union
from .._data.labels import Labels
from .._numerics.special import quiet
from .._types import Array, Names, Shape
from ..display import listing
from ..statistics import Statistics, merged_along


@dataclass(frozen=True, eq=False)
class Digest:
    """Sufficient statistics with their labels. It does not depend on the prior.

    Attributes
    ----------
    groups : Labels or None
        The labels of the statistics' leading axes.
    variables : Axis or None
        The data's columns or categories; None for a model of scalars.
    added : tuple
        The names of variables that the model puts before those.
    has_evidence : bool
        False if the likelihood is not the probability of the rows: they were discounted, or came
        as a summary that lacks its constants.
    """

    statistics: Statistics
    groups: Labels | None = None
    variables: Axis | None = None
    outcomes: Outcomes = Outcomes()  # noqa: RUF009 (immutable)
    added: Names = ()
    has_evidence: bool = True

    @property
    def shape(self) -> Shape:
        return np.shape(self.statistics.n)

    @property
    def names(self) -> Names | None:
        """The names of the model's variables or categories, the `added` ones included."""
        return all_variables(self.variables, self.added)[0]

    @property
    def size(self) -> int:
        """Their number; 1 for a model of scalars."""
        return all_variables(self.variables, self.added)[1]

    @property
    def has_rows(self) -> bool:
        return bool(np.any(self.statistics.n) or np.any(self.statistics.n_missing))

    def discounted(self, factor: float) -> Digest:
        """The digest if each row counted ``factor`` times."""
        is_number = isinstance(factor, float | int | np.floating) and not isinstance(factor, bool)
        if not (is_number and 0 < factor <= 1):
            raise ValueError(
                f"discount must be above 0 and at most 1, such as 0.9, not {factor!r}."
            )
        if factor == 1 or not self.has_rows:
            return self
        statistics = self.statistics.discounted(float(factor))
        return replace(self, statistics=statistics, has_evidence=False)

    @quiet
    def pooled(self, dim: Hashable) -> Digest:
        """The digest of the same rows without the key ``dim``."""
        if self.groups is None or dim not in self.groups.dims:
            have = f"the keys are {listing(self.groups.dims)}" if self.groups else "there are none"
            raise ValueError(f"Cannot pool over {dim!r}: {have}.")
        axis = self.groups.dims.index(dim)
        rest = [each for each in self.groups.axes if each.dim != dim]
        statistics = merged_along(self.statistics, axis)
        return replace(self, statistics=statistics, groups=Labels.of(rest) if rest else None)

    def with_variables(self, variables: Axis, places: Array) -> Digest:
        """The same data against other variables, among which its own stand at ``places``."""
        first = len(self.added)
        places = np.concatenate([np.arange(first), first + places])
        statistics = self.statistics.rearranged(places, first + len(variables))
        return replace(self, statistics=statistics, variables=variables)


def taken(statistics: Statistics, index: Any) -> Statistics:
    """The statistics at an index of the batch."""
    return statistics.map(lambda values: values[index])


def with_empty(statistics: Statistics) -> Statistics:
    """The batch with one more entry, which has no rows."""
    return statistics.map(lambda v: np.concatenate([v, np.zeros((1, *v.shape[1:]))]))


def width(statistics: Statistics) -> int:
    """The number of values that each entry of the batch holds."""
    batch_ndim = np.ndim(statistics.n)
    return sum(math.prod(np.shape(v)[batch_ndim:]) for v in statistics.arrays().values())


def all_variables(variables: Axis | None, added: Names) -> tuple[Names | None, int]:
    """The names and the number of a model's variables, given those of its data."""
    if variables is None:
        return None, 1
    names = variables.names
    if names and added:
        if clash := [name for name in added if name in names]:
            raise ValueError(f"There is a column {listing(clash)}, which the model adds; drop it.")
        names = (FoundNames if variables.is_ours else tuple)((*added, *names))
    return names, len(added) + len(variables)


@quiet
def merge(first: Digest, second: Digest, open_categories: bool) -> Digest:
    """The digest of both sets of rows. If ``open_categories``, each may bring its own."""
    outcomes = _outcomes(first, second)
    has_evidence = first.has_evidence and second.has_evidence
    merged = _merged(first, second, open_categories)
    return replace(merged, outcomes=outcomes, has_evidence=has_evidence)


def _merged(first: Digest, second: Digest, open_categories: bool) -> Digest:
    for blank, other in (first, second), (second, first):
        if _says_nothing(blank, other):
            return other
    groups = _groups(first, second)
    shape = tuple(len(each.labels) for each in groups) or first.shape
    if first.variables is not None and second.variables is not None:
        name = "the list of columns or categories"
        variables = _united(first.variables, second.variables, name, open_categories)
        check_group_limits(shape, len(variables.labels))
        first = first.with_variables(variables.labels, variables.first)
        second = second.with_variables(variables.labels, variables.second)
    if first.groups is None or second.groups is None:
        return replace(first, statistics=first.statistics.merge(second.statistics))

    check_group_limits(shape)
    order = [second.groups.dims.index(dim) for dim in first.groups.dims]
    theirs = second.statistics.map(lambda v: v.transpose(*order, *range(len(order), v.ndim)))
    ours = first.statistics.map(lambda values: _embedded(values, groups, shape))
    # Merging in place leaves the groups without new rows unread.
    cells = np.ix_(*(each.second for each in groups))
    merged = taken(ours, cells).merge(theirs).arrays()
    for path, values in ours.arrays().items():
        values[cells] = merged[path]
    labels = Labels(first.groups.dims, (each.labels for each in groups))
    return replace(first, statistics=ours, groups=labels)


def _says_nothing(blank: Digest, other: Digest) -> bool:
    """Whether ``blank`` has no rows, no groups, and no variables that ``other`` lacks."""
    if blank.has_rows or (blank.shape and (0 not in blank.shape or not other.shape)):
        return False
    own, theirs = blank.variables, other.variables
    return own is None or theirs is None or not (own.is_labelled and len(own)) or own.equals(theirs)


def _groups(first: Digest, second: Digest) -> list[Union]:
    """The labels of both along each of the first's dimensions."""
    ours, theirs = first.groups, second.groups
    if ours is None and theirs is None and first.shape == second.shape:
        return []
    if ours is None or theirs is None or set(ours.dims) != set(theirs.dims):
        one, two = (each.groups or each.shape or "none" for each in (first, second))
        raise ValueError(
            f"The groups differ: {one} against {two}. Give both the same by= or dim=, with the "
            "same names."
        )
    others = {axis.dim: axis for axis in theirs.axes}
    return [_united(axis, others[axis.dim], f"by key {axis.dim!r}") for axis in ours.axes]


def _united(first: Axis, second: Axis, name: str, may_grow: bool = True) -> Union:
    """The entries of both axes, which must be the same unless they have labels and ``may_grow``."""
    if may_grow and first.is_labelled and second.is_labelled:
        return union(first, second, name)
    if len(first) != len(second):
        raise ValueError(
            f"The fits differ in {name}: {listing(first.labels)} against {listing(second.labels)}."
        )
    labels, places, title = leading(first, second), np.arange(len(first)), f"In one fit, {name}"
    orders = (put_in_order(places, 0, axis, labels, title) for axis in (first, second))
    return Union(labels, *map(np.argsort, orders))


def _outcomes(first: Digest, second: Digest) -> Outcomes:
    if first.outcomes == second.outcomes:
        return first.outcomes
    pairs = [  # without success=, the data was 1 and 0
        Outcomes(1, None)
        if each.outcomes.success is None and np.any(each.statistics.n)
        else each.outcomes
        for each in (first, second)
    ]
    labels = list(zip(*pairs, strict=True))
    if any(a is not None and b is not None and a != b for a, b in labels):
        raise ValueError(
            f"The labels of success and failure differ: {tuple(pairs[0])} against "
            f"{tuple(pairs[1])}. Every batch must count the same label as a success."
        )
    return Outcomes(*(b if a is None else a for a, b in labels))


def _embedded(values: Array, groups: list[Union], shape: Shape) -> Array:
    """The first digest's ``values`` among the groups of both, with zeros for the others."""
    whole = shape + values.shape[len(shape) :]
    if len(whole) == len(shape) + 2:
        count = math.prod(whole)
        check_size_limit(count, "The groups' matrices", "Use fewer groups.", MAX_VALUES // 4)
    embedded = np.zeros(whole)
    embedded[np.ix_(*(each.first for each in groups))] = values
    return embedded
