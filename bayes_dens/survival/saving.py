"""A Weibull fit as a file: its prior, its groups and its rows."""

import os

import xarray as xr

from .._data import netcdf
from .._data.netcdf import Header
from ..conjugate import saving
from ..conjugate.families.positive import WeibullScale
from ..conjugate.fit import Fit
from ..distributions.continuous import Gamma
from .lifetimes import Lifetimes
from .posterior import Prior


def save(prior: Prior, lifetimes: Lifetimes, path: str | os.PathLike[str]) -> None:
    """Write all that a `WeibullFit` is made from."""
    tree, header = saving.describe(lifetimes.tally.model, lifetimes.tally.digest)
    tree["rows"] = saving.as_dataset(lifetimes.columns())
    shape = prior.shape and {key: float(value) for key, value in prior.shape.arrays.items()}
    header["weibull"] = prior._asdict() | {"shape": shape, "title": lifetimes.title}
    netcdf.write(tree, path, "weibull", header)


def restore(tree: xr.DataTree, header: Header) -> tuple[Prior, Lifetimes]:
    """What `save` wrote."""
    own = header["weibull"]
    prior = Prior(own["shape"] and Gamma(**own["shape"]), own["guess"], own["worth"])
    tally = Fit(*saving.restore(tree, header, WeibullScale))
    columns = {str(key): each.to_numpy() for key, each in tree["rows"].data_vars.items()}
    return prior, Lifetimes(tally, title=own["title"], **columns)
