"""A conjugate fit as a file: its model's name, prior, known values and statistics."""

import os
from typing import Any

import numpy as np
import xarray as xr

from .._data import netcdf
from .._data.groups import Rows
from .._data.labels import Labels, index_of
from .._numerics.special import quiet
from ..distributions.base import Distribution
from .fit import Fit
from .model import ConjugateModel


def _describe(labels: Labels | None) -> Any:
    return labels and [[dim, index.tolist()] for dim, index in labels.coords.items()]


def _labels(described: Any) -> Labels | None:
    if described is None:
        return None
    return Labels(tuple(dim for dim, _ in described), tuple(index_of(i) for _, i in described))


def _dataset(arrays: dict[str, Any]) -> xr.Dataset:
    return xr.Dataset(
        {
            key: ([f"{key}_{i}" for i in range(np.ndim(v))], np.asarray(v))
            for key, v in arrays.items()
        }
    )


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write ``fit``. Statistics are stored under the names that the model gives them."""
    model, prior = fit.model, fit.model.prior
    proper = isinstance(prior, Distribution)
    header = {
        "model": type(model).__name__,
        "prior": {"labels": _describe(prior.labels), "names": prior.names} if proper else prior,
        "known": {
            k: {"labels": _describe(p.labels), "names": p.names} for k, p in model._known.items()
        },
        "groups": _describe(fit.groups),
        "names": fit.names,
        "size": fit.size,
        "outcomes": fit.outcomes,
        "declared": fit.declared,
    }
    groups = {
        "prior": prior.arrays if proper else {},
        "known": {key: part.values for key, part in model._known.items()},
        "statistics": fit.statistics.arrays(),
    }
    tree = xr.DataTree.from_dict({name: _dataset(arrays) for name, arrays in groups.items()})
    netcdf.write(tree, path, "conjugate", header)


@quiet
def restore(tree: xr.DataTree, header: dict[str, Any], kind: type[ConjugateModel]) -> Fit:
    """The fit that `save` wrote, whose model is of class ``kind``."""
    stored = {
        name: {str(k): v.to_numpy() for k, v in node.data_vars.items()}
        for name, node in tree.children.items()
    }
    prior = header["prior"]
    if isinstance(prior, dict):
        prior = kind.family.from_arrays(_labels(prior["labels"]), prior["names"], **stored["prior"])
    known = {}
    for key, described in header["known"].items():
        value, labels, names = (
            stored["known"][key],
            _labels(described["labels"]),
            described["names"],
        )
        if labels is not None or names is not None:
            ndim = kind.known[key].ndim
            event = index_of(names or range(header["size"]))
            value = (labels or Labels()).wrap(
                value, Labels(("feature", "feature_bis")[:ndim], (event,) * ndim)
            )
        known[key] = value
    model, names, size = kind(prior, **known), header["names"], header["size"]
    # The statistics of no rows show how the stored arrays are nested.
    schema = {"x": model.data, **model.extras}
    empty = {key: np.zeros((0, *(size,) * column.ndim)) for key, column in schema.items()}
    first = {key: part.values[(0,) * len(part.batch_shape)] for key, part in model._known.items()}
    blank = model.bound(first, names, size).reduce_rows(Rows(0), empty)
    arrays = (stored["statistics"][path] for path in blank.arrays())
    statistics = blank.map(lambda _: next(arrays)[()])
    groups = _labels(header["groups"])
    return Fit(model, statistics, groups, names, size, header["outcomes"], header["declared"])
