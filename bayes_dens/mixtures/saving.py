"""A mixture's posterior as a netCDF file."""

import os
from typing import Any

import numpy as np
import xarray as xr

from ..data import netcdf
from ..numerics.mixture_updates import Prior
from .diagnostics import Diagnosis
from .fit import MixtureFit
from .preparation import Setup
from .problem import Problem, Units


def save(fit: MixtureFit, path: str | os.PathLike[str]) -> None:
    """Write the draws and the prior as they are held, standardised, so that no digit is lost."""
    setup, prior = fit.setup, fit.setup.problem.prior
    arrays = xr.Dataset(
        {
            "packed": (("chain", "draw", "component", "slot", "slot_bis"), fit.packed),
            "points": (("row", "feature"), setup.points),
            "centre": ("feature", setup.units.centre),
            "scale": ("feature", setup.units.scale),
            "prior_mu": ("feature", prior.mu),
            "prior_psi": (("feature", "feature_bis"), prior.psi),
        }
    )
    header = {
        "names": setup.names,
        "is_vector": setup.is_vector,
        "n_missing": setup.n_missing,
        "prior": {key: value for key, value in prior._asdict().items() if np.isscalar(value)},
        "diagnosis": fit.diagnosis._asdict(),
        "sampler": fit.sampler,
    }
    netcdf.write(xr.DataTree(arrays), path, "mixture", header)


def restore(tree: xr.DataTree, header: dict[str, Any]) -> MixtureFit:
    """The fit that `save` wrote, from what ``netcdf.read`` gives."""
    arrays = {name: np.array(values, float, order="C") for name, values in tree.data_vars.items()}
    units, points = Units(arrays["centre"], arrays["scale"]), arrays["points"]
    prior = Prior(mu=arrays["prior_mu"], psi=arrays["prior_psi"], **header["prior"])
    problem = Problem(units.columns(points), tree.sizes["component"], prior)
    setup = Setup(points, header["names"], header["is_vector"], header["n_missing"], units, problem)
    return MixtureFit(setup, arrays["packed"], Diagnosis(**header["diagnosis"]), header["sampler"])
