"""A mixture's posterior as a netCDF file."""

import os
from typing import Any

import numpy as np
import xarray as xr

from .._data import netcdf
from .._numerics.mixture_updates import Prior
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
            "prior_psi": (("kind", "feature", "feature_bis"), prior.psi),
        }
    )
    if setup.offsets is not None:
        arrays["offsets"] = ("feature", "row"), setup.offsets
    header = {
        "names": setup.names,
        "is_vector": setup.is_vector,
        "n_missing": setup.n_missing,
        "prior": {key: value for key, value in prior._asdict().items() if np.isscalar(value)}
        | {"kappa": prior.kappa.tolist()},
        "diagnosis": fit.diagnosis._asdict(),
        "sampler": fit.sampler,
    }
    netcdf.write(xr.DataTree(arrays), path, "mixture", header)


def restore(tree: xr.DataTree, header: dict[str, Any]) -> MixtureFit:
    """The fit that `save` wrote, from what ``netcdf.read`` gives."""
    arrays = {name: np.array(values, float, order="C") for name, values in tree.data_vars.items()}
    units, points = Units(arrays["centre"], arrays["scale"]), arrays["points"]
    # The earliest files hold one kind, without an axis for it.
    kappa, psi = np.array(header["prior"]["kappa"], ndmin=1), np.array(arrays["prior_psi"], ndmin=3)
    prior = Prior(mu=arrays["prior_mu"], psi=psi, **header["prior"] | {"kappa": kappa})
    problem = Problem(units.columns(points), tree.sizes["component"], prior)
    setup = Setup(points, header["names"], header["is_vector"], header["n_missing"], units, problem)
    setup = setup.spread(arrays.get("offsets"))
    return MixtureFit(setup, arrays["packed"], Diagnosis(**header["diagnosis"]), header["sampler"])
