"""Exact summaries in the layout of ``az.summary``, and the DataFrame that displays them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import display
from .._data.arguments import choice, probability
from .._numerics.special import quiet
from .._types import Array, Shape
from ..distributions.base import Distribution
from ..distributions.batch import row_names

if TYPE_CHECKING:
    from ..distributions.scalar.univariate import Univariate


def interval_columns(ci_prob: float, ci_kind: str) -> tuple[str, str]:
    """ArviZ's names for the ends of an interval."""
    prefix = f"{ci_kind}{100 * ci_prob:.10g}"
    return f"{prefix}_lb", f"{prefix}_ub"


def exact_columns(entry: Univariate, ci_prob: float, ci_kind: str) -> tuple[Array, ...]:
    """Mean, sd and the ends of the interval of a plain scalar distribution."""
    raw = entry.raw
    lower, upper = raw.eti(ci_prob) if ci_kind == "eti" else raw.hdi(ci_prob)
    return raw.mean(), raw.std(), lower, upper


@quiet
def summarize(
    variables: Mapping[str, Distribution],
    ci_prob: float,
    ci_kind: str,
    shown: Array | bool = True,
    most: int | None = None,
    keys: bool = False,
    exists: Array | None = None,
) -> pd.DataFrame:
    """A DataFrame with a row for each scalar of each variable; NaN in cells not ``shown``.

    Each variable gives at most its first ``most`` entries. With ``keys``, each dimension of the
    batch, which all variables must share, becomes a column after the numbers. With
    ``exists``, only those cells of that batch have rows.
    """

    ci_prob = probability(ci_prob, "ci_prob")
    ci_kind = choice(ci_kind, "ci_kind", ("eti", "hdi"))
    index: list[str] = []
    blocks = []
    cells = []
    for name, distribution in variables.items():
        entries = distribution.entries(most)
        shape = distribution.batch_shape
        block = np.empty((len(entries), *shape, 4))
        for places, stack in _by_family(list(entries.values()), shape):
            for j, column in enumerate(exact_columns(stack, ci_prob, ci_kind)):
                block[places, ..., j] = np.where(shown, column, np.nan)
        cells.append(np.arange(math.prod(shape)).repeat(len(entries)))
        index += row_names(name, distribution, entries)
        blocks.append(np.moveaxis(block, 0, -2).reshape(-1, 4))
    columns = ["mean", "sd", *interval_columns(ci_prob, ci_kind)]
    table = Table(np.concatenate(blocks), index=index, columns=columns, copy=False)
    if keys and distribution.labels and distribution.labels.dims:
        positions = np.unravel_index(np.concatenate(cells), shape)
        for axis, place in zip(distribution.labels.axes, positions, strict=True):
            table[f"{axis.dim}_" if axis.dim in columns else axis.dim] = axis.index[place]
    return table if exists is None else table[exists.ravel()[np.concatenate(cells)]]


def _by_family(
    entries: list[Univariate], shape: Shape
) -> Iterator[tuple[list[int] | int, Univariate]]:
    """The positions of the entries of each family, and those entries as one batch."""
    if len(entries) == 1:
        yield 0, entries[0]
        return
    for family in dict.fromkeys(map(type, entries)):
        places = [i for i, entry in enumerate(entries) if type(entry) is family]
        arrays = [entries[i].broadcast(shape).arrays for i in places]
        stacked = {key: np.stack([each[key] for each in arrays]) for key in arrays[0]}
        yield places, entries[places[0]].from_arrays(None, None, **stacked)


class Table(pd.DataFrame):
    """A DataFrame whose display tells an interval's ends apart, and keeps labels as text.

    An interval is a pair of columns named as in ``az.summary``, ``..._lb`` and ``..._ub``.

    >>> Table({"eti89_lb": [1234567883.7], "eti89_ub": [1234567906.3]})
          eti89_lb     eti89_ub
    0 1234567883.7 1234567906.3
    """

    @property
    def _constructor(self) -> type[Table]:  # pandas' documented hook for subclasses
        return Table

    def __repr__(self) -> str:
        with self._enough_digits():
            return super().__repr__()

    def _repr_html_(self) -> str | None:
        with self._enough_digits():
            markup = super()._repr_html_()
        return markup and display.without_mathjax(markup)

    def _enough_digits(self) -> AbstractContextManager[object]:
        """A float format for the display, if pandas' six decimals would blur an interval."""
        numbers = self.select_dtypes(float)
        names = [str(column) for column in numbers.columns]
        ends = [i for i, name in enumerate(names) if name.endswith(("_lb", "_ub"))]
        if len(ends) != 2 or pd.get_option("display.float_format"):
            return nullcontext()
        values = numbers.to_numpy(float)
        lower, upper = values[:, ends].T
        with np.errstate(invalid="ignore"):
            widths = np.abs(upper - lower)
        if not (widths < 1e-4 * np.maximum(np.abs(lower), 1)).any():
            return nullcontext()

        def show(value: float) -> str:
            width = np.fmin.reduce(widths[(values == value).any(axis=1)], initial=np.inf)
            return display.number(value, width, digits=6)

        return pd.option_context("display.float_format", show)
