"""Fitting the count, mean and sd that a paper or a query gives in place of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import Domain
from .._data.groups import Rows
from .._data.request import WEIGHTS, Column
from .._data.types import Data
from .._numerics.types import Array, Numbers
from ..statistics import Moments, Statistics
from .binding import reduce_rows
from .digest import Digest
from .family import Family
from .fitting import digest_observations, observe, request_of

_STD = Column(Domain("zero or more (at most 1e150)", low=0, high=1e150))


def digest_summary(model: Family[Any], n: Data, mean: Data, std: Data, by: Data) -> Digest:
    """Each summary is ``n`` rows at its mean, plus their squared deviations from it."""
    title, summary = type(model).__name__, model.from_summary
    if summary is None:
        raise TypeError(
            f"A count, mean and sd do not determine the posterior of {title}. Fit the rows, or a "
            "frequency table with weights=."
        )
    if std is None and summary.spread == "needed":
        raise TypeError(f"{title}.fit_summary needs the argument std=.")
    request = request_of(model, mean, by, None, {})
    schema = request.schema | {"x": Column(summary.mean, model.data.ndim), "n": WEIGHTS}
    extras = request.extras | {"n": n}
    has_spread = std is not None and summary.spread != "unused"
    if has_spread:
        schema["std"], extras["std"] = _STD, std
    observations = observe(request._replace(schema=schema, extras=extras))
    if has_spread:  # one row has no sd, and tables mark that as missing
        columns = observations.columns
        known = np.where((columns["n"] <= 1) & np.isnan(columns["std"]), 0, columns["std"])
        observations = replace(observations, columns=columns | {"std": known})
    digest = digest_observations(model, observations, _reduce_summaries)
    complete = summary.has_evidence and (has_spread or summary.spread == "unused")
    return replace(digest, has_evidence=complete)


def _reduce_summaries(
    family: Family[Any], rows: Rows, columns: dict[str, Array], n_missing: Numbers
) -> Statistics:
    std = columns.pop("std", None)
    statistics = reduce_rows(family, rows, columns, n_missing)
    if std is None or rows.weights is None:
        return statistics
    within = rows.sum(std**2 * (rows.weights - 1) / rows.weights)
    parts = {
        key: replace(part, squares=part.squares + within) if isinstance(part, Moments) else part
        for key, part in vars(statistics).items()
    }
    return Statistics(**parts)
