"""A fit's observations as one flat table, each row with its cell of the batch."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.arguments import check_size_limit
from .._data.groups import Rows
from .._data.observations import Observations
from .._numerics.special import quiet
from .fit import Fit
from .statistics import Statistics


class Table(NamedTuple):
    """The rows that are not missing: their columns, flat cells in the batch, and labels."""

    columns: dict[str, Any]
    cells: np.ndarray
    index: Any

    @classmethod
    def of(cls, fit: Fit, observations: Observations) -> "Table":
        rows, columns, _, kept = observations.flat()
        codes, (_, _, shape, _, source) = rows.flat_codes(), fit.aligned
        assert kept is not None
        if math.prod(shape) == source.size:
            index = observations.index
            usable = index is not None and index.is_unique and index.nlevels == 1
            return cls(columns, codes, np.asarray(index)[kept] if usable else kept)
        # The prior or a known value has cells of its own, each of which sees the same rows.
        order = np.argsort(np.broadcast_to(source, shape), axis=None, kind="stable")
        cells = order.reshape(source.size, -1)
        check_size_limit(
            len(codes) * cells.shape[1], "The observations", "Use fewer priors at a time."
        )
        columns = {key: np.repeat(v, cells.shape[1], axis=0) for key, v in columns.items()}
        return cls(columns, cells[codes].ravel(), np.arange(len(columns["x"])))

    @quiet
    def each(self, fit: Fit, part: Any = slice(None)) -> tuple[Any, Statistics]:
        """The bound model and the statistics of each row of ``part`` on its own."""
        cells = self.cells[part]
        model = fit.aligned.model.at_cells(fit.aligned.shape, cells)
        columns = {key: values[part][None] for key, values in self.columns.items()}
        return model, model.reduce_rows(Rows(1, cells.shape), columns)
