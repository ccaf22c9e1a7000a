"""The posterior of a Gaussian mixture."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.arguments import CI_PROB, check_size_limit
from .._numerics.mixture import log_densities
from ..display import listing
from .density import MixtureDensity
from .diagnostics import MAX_RHAT, MIN_ESS_A_CHAIN, Diagnosis
from .prior import in_data_units

_DIMS = {
    "weights": ("chain", "draw", "component"),
    "mu": ("chain", "draw", "component", "feature"),
    "cov": ("chain", "draw", "component", "feature", "feature_bis"),
}


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(MixtureDensity):
    """Draws from `GaussianMixture.fit`, with labels aligned and ordered by the first column's mean.

    Attributes
    ----------
    diagnosis
        The worst ``rhat`` and bulk ``ess`` of any parameter.
    sampler : str
        The moves that were used.
    """

    diagnosis: Diagnosis
    sampler: str

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.01, and every bulk ESS at least 100 a chain."""
        return self.diagnosis.converged

    @property
    def advice(self) -> str:
        """What went wrong and what to do about it; empty if the chains converged."""
        rhat, ess, converged, stuck = self.diagnosis
        if stuck:
            return (
                f"The chains did not converge: they stayed in different modes (R-hat {rhat:.2f}). "
                f"The data splits into {self.n_components} components in several ways, so the "
                "summary is not one clustering. This mostly means too few components: compare "
                "other numbers with select_components. fit.idata.sel(chain=[0]) holds one mode."
            )
        if converged:
            return ""
        return (
            f"The chains did not converge: R-hat is {rhat:.3f} (at most {MAX_RHAT} is wanted) and "
            f"the effective sample size {ess:.0f} (at least {MIN_ESS_A_CHAIN * len(self.packed)}). "
            "Raise draws. If components overlap or are nearly empty, use fewer of them."
        )

    @property
    def prior(self) -> Any:
        """The NormalInverseWishart prior of each component, in the data's units.

        If the components differ much in width, it is a batch, and each has one of them at random.
        """
        return in_data_units(self.setup.problem.prior, self.names, self.setup.units)

    @cached_property
    def idata(self) -> Any:
        """A DataTree with the observed data and a posterior of ``weights``, ``mu`` and ``cov``."""
        import xarray as xr

        coords, (chains, draws) = self.setup.coords, self.packed.shape[:2]
        observed = xr.DataArray(
            self.setup.points, {"row": coords.pop("row"), "feature": coords["feature"]}
        )
        values = self.setup.units.parameters(self.packed)
        posterior = xr.Dataset(
            {name: (dims, values[name]) for name, dims in _DIMS.items()},
            {"chain": np.arange(chains), "draw": np.arange(draws), **coords},
            {"inference_library": "bayes_dens", "sampler": self.sampler},
        )
        return xr.DataTree.from_dict(
            {"posterior": posterior, "observed_data": observed.to_dataset(name="x")}
        )

    def log_likelihood(self, rows: slice = slice(None)) -> np.ndarray:
        """The log density of the fitted ``rows`` under each draw, as (chain, draw, row)."""
        problem = self.setup.problem
        columns = np.ascontiguousarray(problem.columns[:, rows])
        fix = "Use loo(), which works through the rows in pieces."
        check_size_limit(len(self.thetas) * columns.shape[1], "The pointwise log likelihood", fix)
        values = log_densities(columns, self.thetas, problem.prior.diagonal)
        values -= self.setup.units.log_volume
        return values.reshape(*self.packed.shape[:2], -1)

    def to_arviz(self) -> Any:
        """`idata` with a ``log_likelihood`` group, which takes 8 bytes a draw and row."""
        import xarray as xr

        values, tree = self.log_likelihood(), self.idata.copy()
        coords = {
            dim: np.arange(n) for dim, n in zip(("chain", "draw", "row"), values.shape, strict=True)
        }
        tree["log_likelihood"] = xr.DataArray(values, coords).to_dataset(name="x")
        return tree

    def loo(self) -> Any:
        """ArviZ's PSIS-LOO, pointwise, without holding the whole log likelihood."""
        from .loo import loo

        return loo(self)

    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> Any:
        """``az.summary`` of the weights, means and distinct covariance entries, unrounded."""
        from .summary import summarise

        return summarise(self, ci_prob, ci_kind)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws and the data to a netCDF file that ``bd.load`` reads."""
        from .saving import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "idata"}

    def _status(self) -> str:
        chains, draws = self.packed.shape[:2]
        state = "converged" if self.converged else "NOT converged"
        worst = f"R-hat {self.diagnosis.rhat:.3f}, ESS {self.diagnosis.ess:,.0f}"
        status = f"Posterior means from {chains} chains of {draws:,} draws; {state} ({worst})"
        if self.setup.offsets is None:
            return status
        coarse = [self.setup.variables[j] for j in np.flatnonzero(self.setup.offsets.any(axis=1))]
        return f"{status}; ties in column {listing(coarse)} spread to undo rounding"
