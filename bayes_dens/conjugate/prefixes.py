"""Fits to the first rows of the data, to show how a posterior forms."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._data.groups import Rows
from .._data.types import Data
from .._numerics.special import quiet
from .binding import reduce_rows
from .fit import Fit, fit_with_rows

if TYPE_CHECKING:
    from .model import ConjugateModel


class Prefixes:
    """Fits to the first so many rows of one group's data."""

    def __init__(self, model: ConjugateModel[Any], data: Data, extras: dict[str, Data]) -> None:
        if "by" in extras or "dim" in extras:
            raise TypeError("This takes the data of one group, so no by= or dim=.")
        self.whole, self._table = fit_with_rows(model, data, None, None, extras)
        if self.whole.aligned.shape:
            raise ValueError("This takes one prior, not a batch of them.")
        self.total = len(self._table.cells)

    @quiet
    def first(self, count: int) -> Fit[Any]:
        columns = self._table.take(slice(count)).columns
        statistics = reduce_rows(self.whole.aligned.family, Rows(count), columns)
        return replace(self.whole, digest=replace(self.whole.digest, statistics=statistics))
