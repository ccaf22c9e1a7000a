"""The posterior of a Gaussian mixture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from .._data.arguments import CI_PROB, Seed, check_size_limit, generator, whole_number
from .._data.axes import index_of
from .._types import Array, Data
from ..distributions.multivariate.mvjoint import NormalInverseWishart
from ..results.base import Contents, Result
from ..results.convergence import MAX_RHAT, MIN_ESS_PER_CHAIN
from .density import MixtureDensity
from .kernels.layout import outlier_weight, unpack
from .observations import MixtureData, Scaling
from .prior import AnyPrior, MixturePrior
from .problem import MixtureProblem

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.axes import Axes

    from ..results.netcdf import Header


#: What a file's header holds of the data and of the fit, and the axes of a saved prior's arrays.
_SAVED_OF_DATA = "names", "is_vector", "n_missing", "label_names", "outliers"
_SAVED_UNITS = "centre", "scale", "resolution"
_SAVED_OPTIONS = "covariance", "concentration", "sampler"
_PRIOR_NDIMS = {"mu": 1, "kappa": 0, "nu": 0, "psi": 2}


class Diagnosis(NamedTuple):
    """The worst R-hat and bulk ESS of any weight, mean or covariance.

    ``stuck`` chains each mix well, but in different modes.
    """

    rhat: float
    ess: float
    converged: bool
    stuck: bool


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(MixtureDensity, Result):
    """Draws from `GaussianMixture.fit`, with labels aligned and ordered by `mu`'s first column.

    Components that ``labels=`` named come first, in the order of their names.

    Attributes
    ----------
    prior : MixturePrior or NormalInverseWishart
        The prior of the components, in the data's units. ``prior=`` takes it back.
    concentration : float
        The parameter of the weights' Dirichlet prior.
    diagnosis
        The worst ``rhat`` and bulk ``ess`` of any parameter.
    sampler : str
        The moves that were used.
    """

    prior: AnyPrior
    concentration: float
    diagnosis: Diagnosis
    sampler: str
    #: By chain and draw, the logs of df − LEAST_DF and of the scales; older files lack them.
    log_hyper: Array | None = None
    #: What a fit from a file of format 1 added to tied rows, which its likelihood was given.
    spread: Array | None = None

    @property
    def mu(self) -> Array:
        """The (K, D) means: their posterior mean or, under a `MixturePrior`, their median.

        That prior is Cauchy, so the posterior has no mean: one draw in which a component is empty
        can move the average of all draws anywhere.
        """
        if not isinstance(self.prior, MixturePrior):
            return super().mu
        units = self.data.units
        return units.centre + units.scale * np.median(unpack(self.thetas)[1], axis=0)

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
                f"The chains did not converge: they stayed in different modes (R-hat {rhat:.2f}), "
                "so the masses in fit.modes cannot be trusted. The data splits into "
                f"{self.n_components} components in several ways, which mostly means too few "
                "components: compare other numbers with select_components."
            )
        if converged:
            return ""
        least = MIN_ESS_PER_CHAIN * len(self.packed)
        return (
            f"The chains did not converge: R-hat is {rhat:.3f} (at most {MAX_RHAT} is wanted) and "
            f"the effective sample size {ess:.0f} (at least {least}). "
            "Raise draws. If components overlap or are nearly empty, use fewer of them."
        )

    @cached_property
    def modes(self) -> pd.DataFrame:
        """The posterior's modes, up to labels: each one's ``mass``, its ``mcse``, and its means."""
        from .summary import modes

        return modes(self)

    @cached_property
    def idata(self) -> xr.DataTree:
        """A DataTree with the observed data and a posterior of ``weights``, ``mu`` and ``cov``."""
        import xarray as xr

        posterior = self._labelled(self.data.units.parameters(self.packed), "chain", "draw")
        if self.data.outliers:
            posterior["outlier_weight"] = ("chain", "draw"), outlier_weight(self.packed)
        posterior.attrs = {"inference_library": "bayes_dens", "sampler": self.sampler}
        features = index_of(self.data.variables)
        observed = xr.DataArray(self.data.repeated, {"row": np.arange(self.n), "feature": features})
        return xr.DataTree.from_dict(
            {"posterior": posterior, "observed_data": observed.to_dataset(name="x")}
        )

    def _problem(self) -> MixtureProblem:
        model = self.prior, self.n_components, self.covariance, self.concentration
        return MixtureProblem(self.data, *model)

    def _scored(self) -> tuple[Array, Array]:
        """The numbers of the points that differ, and where each fitted row is among them."""
        places = self._problem().places
        return np.unique(places, return_index=True)[1], places.repeat(self.data.counts)

    def _log_likelihood(self, chosen: Array) -> Array:
        data = self.data
        points = data.points[chosen] + (0 if self.spread is None else self.spread[chosen])
        labels = None if data.labels is None else data.labels[chosen]
        values = self.mixtures.log_densities(points, labels, len(data.label_names))
        return values.reshape(*self.packed.shape[:2], -1)

    def log_likelihood(self, rows: slice = slice(None)) -> Array:
        """The log density of fitted rows under each draw.

        Parameters
        ----------
        rows
            Which of the rows in ``idata.observed_data``.

        Returns
        -------
        ndarray
            Of shape (chain, draw, row).
        """
        points, places = self._scored()
        used, places = np.unique(places[rows], return_inverse=True)
        fix = "Use loo(), which works through the rows in pieces."
        check_size_limit(len(self.thetas) * len(places), "The pointwise log likelihood", fix)
        values = self._log_likelihood(points[used])
        return values if np.array_equal(places, np.arange(len(used))) else values.take(places, 2)

    def to_arviz(
        self, draws: int | None = None, chains: int | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """`idata` with a ``log_likelihood`` group, which takes 8 bytes a draw and row.

        Parameters
        ----------
        draws, chains
            How many of the fit's own to give; by default, all. Fewer draws are evenly spaced.
        random_seed
            Not used, since no new draws are made.

        Returns
        -------
        DataTree
        """
        import xarray as xr

        held_chains, held_draws = self.packed.shape[:2]
        chains = held_chains if chains is None else whole_number(chains, "chains", 1)
        draws = held_draws if draws is None else whole_number(draws, "draws", 1)
        if chains > held_chains or draws > held_draws:
            raise ValueError(
                f"This fit holds {held_chains} chains of {held_draws:,} MCMC draws, and cannot "
                f"give more. Fit again with chains={chains}, draws={draws}."
            )
        places = np.arange(draws) * held_draws // draws
        some = replace(self, packed=self.packed[:chains].take(places, axis=1))
        values = some.log_likelihood()
        coords = dict(zip(("chain", "draw", "row"), map(np.arange, values.shape), strict=True))
        tree = some.idata
        tree["log_likelihood"] = xr.DataArray(values, coords).to_dataset(name="x")
        return tree

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        from .scores import by_bridge

        if self.log_hyper is None:
            raise ValueError(
                "This fit was saved without the draws of its hyperparameters, which the log "
                "evidence needs. Fit the model again."
            )
        rng = generator(None, repeatable=True)
        return by_bridge(self._problem(), self.packed, self.log_hyper, rng)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, estimated from the draws by bridge sampling."""
        return self._evidence[0]

    @property
    def log_evidence_error(self) -> float:
        """The Monte Carlo standard error of `log_evidence`."""
        return self._evidence[1]

    def predictive(self) -> MixtureDensity:
        """The posterior predictive distribution of a new point, averaged over the draws.

        Returns
        -------
        MixtureDensity
        """
        return MixtureDensity(self.data, self.covariance, self.packed)

    def plot_predictive(
        self,
        data: Data = None,
        ax: Axes | None = None,
        *,
        variables: Data = None,
        ci_prob: float = CI_PROB,
    ) -> Axes:
        """Draw the predictive density over ``data``.

        Parameters
        ----------
        data
            Points with the columns that were fitted; by default, the fitted ones.
        ax, variables, ci_prob
            As in `plot`.

        Returns
        -------
        Axes
        """
        from .plots import plot_mixture

        shown = None if data is None else self._read(data).values
        return plot_mixture(self, shown, ax, variables, "contour", ci_prob)

    def sel(self, **labels: object) -> NoReturn:
        """Refuse to select a group, since a mixture has none.

        Parameters
        ----------
        **labels
            As for other fits.
        """
        raise ValueError(
            "A mixture has no groups to select: its components are latent. For one component's "
            "draws, use fit.idata.posterior.sel(component=0)."
        )

    def loo(self) -> ELPDDataLOO:
        """ArviZ's PSIS-LOO, without holding the whole log likelihood.

        Returns
        -------
        ELPDData
            As from ``az.loo(..., pointwise=True)``.
        """
        from .scores import loo

        parts = self.data.units.parameters(self.packed)
        parameters = np.dstack([part.reshape(*self.packed.shape[:2], -1) for part in parts])
        return loo(self._log_likelihood, *self._scored(), parameters)

    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
        """``az.summary`` of the weights, means and distinct covariance entries, unrounded.

        A last column has the median, which stays put where a component is sometimes empty.

        Parameters
        ----------
        ci_prob
            The mass of the intervals.
        ci_kind
            ``"eti"`` or ``"hdi"``.

        Returns
        -------
        DataFrame
        """
        from .summary import summarise

        return summarise(self, ci_prob, ci_kind)

    def _contents(self) -> Contents:
        """The draws as they are held, standardised, so that no digit is lost."""
        import xarray as xr

        data = self.data
        arrays = xr.Dataset({name: ("feature", getattr(data.units, name)) for name in _SAVED_UNITS})
        if data.units.wide.size:
            arrays["wide"] = ("feature", "value_or_width", "place"), data.units.wide
        arrays["packed"] = ("chain", "draw", "component", "slot", "slot_bis"), self.packed
        arrays["points"] = ("row", "feature"), data.points
        arrays["counts"] = "row", data.counts
        if isinstance(self.prior, NormalInverseWishart):  # a MixturePrior is the centre and scale
            for name, ndim in _PRIOR_NDIMS.items():
                values = np.asarray(getattr(self.prior, name))
                dims = ["kind"] * (values.ndim - ndim) + ["feature", "feature_bis"][:ndim]
                arrays[f"prior_{name}"] = dims, values
        if self.log_hyper is not None:
            arrays["log_hyper"] = ("chain", "draw", "hyperparameter"), self.log_hyper
        if self.spread is not None:
            arrays["spread"] = ("row", "feature"), self.spread
        header = {name: getattr(data, name) for name in _SAVED_OF_DATA}
        if data.labels is not None:
            arrays["labels"] = "row", data.labels
        header |= {name: getattr(self, name) for name in _SAVED_OPTIONS}
        header["diagnosis"] = self.diagnosis._asdict()
        return Contents(xr.DataTree(arrays), "mixture", header)

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> MixtureFit:
        tree, _, header = contents
        arrays = {str(name): np.array(v, float, order="C") for name, v in tree.data_vars.items()}
        if tree.attrs["bayes_dens_format"] == 1:
            arrays, header = _from_format_1(arrays, header)
        units = Scaling(*(arrays[name] for name in Scaling._fields if name in arrays))
        counts = arrays["counts"].astype(np.int64)
        facts = {name: header[name] for name in _SAVED_OF_DATA if name in header}
        if "labels" in arrays:
            facts["labels"] = arrays["labels"].astype(np.int64)
        prior: AnyPrior = MixturePrior(units.centre, units.scale, header["names"])
        if "prior_psi" in arrays:
            mu, kappa, nu, psi = (arrays[f"prior_{name}"] for name in _PRIOR_NDIMS)
            prior = NormalInverseWishart(mu, kappa, nu, psi, header["names"])
        return cls(
            data=MixtureData(arrays["points"], counts, units=units, **facts),
            packed=arrays["packed"],
            prior=prior,
            diagnosis=Diagnosis(**header["diagnosis"]),
            log_hyper=arrays.get("log_hyper"),
            spread=arrays.get("spread"),
            **{name: header[name] for name in _SAVED_OPTIONS},
        )

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "idata"}

    def _status(self) -> list[str]:
        chains, draws = self.packed.shape[:2]
        state = "converged" if self.converged else "NOT converged"
        worst = f"R-hat {self.diagnosis.rhat:.3f}, ESS {self.diagnosis.ess:,.0f}"
        lines = [f"Posterior from {chains} chains of {draws:,} draws; {state} ({worst})"]
        if len(self.modes) > 1:
            masses = ", ".join(f"{mass:.0%}" for mass in self.modes["mass"][:5])
            lines.append(f"They blend {len(self.modes)} posterior modes ({masses}): see .modes")
        return lines


def _from_format_1(arrays: dict[str, Array], header: Header) -> tuple[dict[str, Array], Header]:
    """Format 1 has exact rows without weights, and a standardised prior of one or more kinds."""
    prior = header["prior"]
    scale = arrays["scale"]
    kinds = slice(None) if len(prior["kappa"]) > 1 else 0
    added = {
        "counts": np.ones(len(arrays["points"])),
        "resolution": np.zeros(len(scale)),
        "prior_mu": arrays["centre"] + scale * arrays["prior_mu"],
        "prior_kappa": np.array(prior["kappa"])[kinds],
        "prior_nu": prior["nu"] + (len(scale) - 1 if prior["diagonal"] else 0),
        "prior_psi": arrays["prior_psi"][kinds] * scale * scale[:, None],
    }
    if "offsets" in arrays:
        added["spread"] = arrays["offsets"].T * scale
    covariance = "diag" if prior["diagonal"] else "tied" if prior["tied"] else "full"
    return arrays | added, header | {"covariance": covariance, "concentration": prior["alpha"]}
