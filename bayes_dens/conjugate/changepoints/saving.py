"""Changepoints as a file: the fit of all rows, with the rows themselves."""

from __future__ import annotations

import os
from typing import Any

import pandas as pd
import xarray as xr

from ..._data import netcdf
from ..._data.axes import Axis, index_of
from ..._data.netcdf import Header
from .. import saving
from ..fit import Fit
from .series import Series


def save(
    series: Series, hazard: float | None, tolerance: float, path: str | os.PathLike[str]
) -> None:
    """Write all that `Changepoints.of` takes."""
    tree, header = saving.describe(series.fit.model, series.fit.digest)
    tree["columns"] = saving.as_dataset(series.columns)
    tree["rows"] = saving.as_dataset({"kept": series.kept, "cells": series.cells})
    times = series.times
    header["series"] = {
        "times": None if times is None else [times.dim, times.tolist(), list(times.index.names)],
        "title": series.title,
        "hazard": hazard,
        "tolerance": tolerance,
    }
    netcdf.write(tree, path, "changepoints", header)


def restore(tree: xr.DataTree, header: Header, fit: Fit[Any]) -> tuple[Series, float | None, float]:
    """The series, the hazard and the tolerance that `save` wrote."""
    own = header["series"]
    times = None
    if own["times"] is not None:
        dim, labels, levels = own["times"]
        several = len(levels) > 1
        times = Axis(
            dim, pd.MultiIndex.from_tuples(labels, names=levels) if several else index_of(labels)
        )
    columns = {key: tree[f"columns/{key}"].to_numpy() for key in ["x", *fit.model.extras]}
    kept = tree["rows/kept"].to_numpy()
    cells = tree["rows/cells"].to_numpy()
    return Series(fit, columns, kept, cells, times, own["title"]), own["hazard"], own["tolerance"]
