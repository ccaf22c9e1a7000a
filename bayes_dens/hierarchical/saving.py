"""A hierarchical fit as a file: that of its groups' statistics, with the hyperprior."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .._data import netcdf
from ..conjugate import saving

if TYPE_CHECKING:
    from .fit import HierarchicalFit


def save(fit: HierarchicalFit, path: str | os.PathLike[str]) -> None:
    """Write a fit. `bayes_dens.loading` reads it, and integrates again."""
    tree, header = saving.describe(fit.tally.model, fit.tally.digest)
    hyperprior = {
        name: [type(prior).__name__, {key: float(value) for key, value in prior.arrays.items()}]
        for name, prior in fit.model.hyperprior.items()
    }
    header["pooling"] = {
        "is_class": isinstance(fit.model.model, type),
        "hyperprior": hyperprior,
        "known": fit.known,
        "within": fit.within,
        "seed": fit.seed,
    }
    netcdf.write(tree, path, "hierarchical", header)
