"""What users do with any conjugate model."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .._data.arguments import Seed
from .._types import Data
from ..distributions.base import Distribution
from .family import Family
from .fit import Fit, fit_with_rows
from .fitting import digest_request, digest_summary, request_of

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes

    from ..changepoints.fit import Changepoints
    from ..checking.report import CheckReport
    from ..decisions.tables import ExperimentPlan
    from ..ppl.target import Target
    from ..results.loo import ExactElpd


class ConjugateModel[D: Distribution](Family[D]):
    """A model with a closed-form posterior and a PyMC twin.

    To define one, subclass this and state what `Family` lists.

    Parameters
    ----------
    prior : Distribution or "reference"
        One of the model's family: ours, or a frozen SciPy or a PreliZ distribution.
    **known
        The model's known values. With labels, they are matched to the groups.
    """

    #: What `fit` returns.
    fit_class: ClassVar[type[Fit[Any]]] = Fit

    def fit(self, data: Data, *, by: Data = None, dim: Hashable = None, **extras: Data) -> Fit[D]:
        """Update the prior with data.

        Parameters
        ----------
        data
            A list, array, column or table (pandas, Polars, Arrow), DataArray, or Dask collection.
            Wholly missing observations are skipped and counted.
        by : optional
            Group keys, one a row: a column, a table or dict of columns, or the name of a
            DataArray's coordinate. Each key becomes a dimension of the results.
        dim : optional
            The dimension (or axis number) that holds the observations. The others are groups.
        **extras
            What the model takes for each row, such as ``trials=`` or ``exposure=``;
            ``success=``, the label of a success; or ``weights=``, how often each row occurred.

        Returns
        -------
        Fit
        """
        return self.fit_class(self, digest_request(self, request_of(self, data, by, dim, extras)))

    def fit_summary(self, *, n: Data, mean: Data, std: Data = None, by: Data = None) -> Fit[D]:
        """Update the prior with the count, mean and sd of rows, in place of the rows.

        Parameters
        ----------
        n, mean : number or column
            One entry for each summary. Summaries with the same keys are pooled.
        std : number or column, optional
            With ``n - 1``, as pandas and SQL give it. Only normal models use it.
        by : optional
            As in `fit`, with one key for each summary.

        Returns
        -------
        Fit
        """
        return self.fit_class(self, digest_summary(self, n, mean, std, by))

    def to_pymc(
        self, data: Data, *, by: Data = None, dim: Hashable = None, **extras: Data
    ) -> pm.Model:
        """The twin: the same model in PyMC, over the raw observations.

        Parameters
        ----------
        data, by, dim, **extras
            As in `fit`.

        Returns
        -------
        pm.Model
        """
        from .twin import Twin

        return Twin.of(*fit_with_rows(self, data, by, dim, extras)).build()

    def _twin_and_posterior(self, x: Data, extras: dict[str, Data]) -> tuple[Target, D]:
        """The compiled twin on this data, and the closed form; `check_formula` calls this."""
        from .twin import Twin

        fit, table = fit_with_rows(self, x, None, None, extras)
        return Twin.of(fit, table).target(), fit.posterior

    def check(
        self,
        data: Data,
        *,
        by: Data = None,
        dim: Hashable = None,
        claim: object = None,
        methods: Sequence[str] = ("density", "exact", "mcmc"),
        digits: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_seed: Seed = None,
        **extras: Data,
    ) -> CheckReport:
        """Check the closed-form posterior against the twin, which is compiled once a process.

        Parameters
        ----------
        data, by, dim, **extras
            As in `fit`.
        claim : optional
            A posterior of your own, to check in place of ours.
        methods, digits, draws, tune, chains, random_seed
            As in `bayes_dens.check`.

        Returns
        -------
        CheckReport
        """
        from .twin import check_twin

        fit, table = fit_with_rows(self, data, by, dim, extras)
        sampler = {"draws": draws, "tune": tune, "chains": chains, "random_seed": random_seed}
        return check_twin(fit, table, claim, methods, digits=digits, **sampler)

    def to_arviz(
        self,
        data: Data,
        *,
        by: Data = None,
        dim: Hashable = None,
        draws: int = 1000,
        chains: int = 4,
        pointwise: bool = True,
        random_seed: Seed = None,
        **extras: Data,
    ) -> xr.DataTree:
        """Exact, independent draws for ArviZ, with the prior and the observed data.

        Parameters
        ----------
        data, by, dim, **extras
            As in `fit`.
        draws, chains : int
        pointwise : bool
            Whether to add the posterior predictive and the log likelihood, which hold a value for
            each draw and observation.
        random_seed : int or Generator, optional

        Returns
        -------
        DataTree
        """
        from .export import to_arviz

        fit, table = fit_with_rows(self, data, by, dim, extras)
        return to_arviz(fit.aligned, table, chains, draws, pointwise, random_seed)

    def loo(
        self, data: Data, *, by: Data = None, dim: Hashable = None, **extras: Data
    ) -> ExactElpd:
        """Exact leave-one-out cross-validation.

        Parameters
        ----------
        data, by, dim, **extras
            As in `fit`.

        Returns
        -------
        ExactElpd
            The result type of ``az.loo``, which ``az.compare`` takes.
        """
        from .loo import leave_one_out

        return leave_one_out(*fit_with_rows(self, data, by, dim, extras))

    def changepoints(
        self,
        data: Data,
        hazard: float | None = None,
        *,
        times: Data = None,
        by: Data = None,
        tolerance: float = 0.01,
        **extras: Data,
    ) -> Changepoints:
        """The posterior over all ways to cut a series into regimes, each with its own unknowns.

        Parameters
        ----------
        data, by, **extras
            As in `fit`, in time order. Each group is a series of its own.
        hazard : float, optional
            The prior probability of a change at each row; by default one over the number of rows.
        times : column, optional
            The rows' labels, in place of the index of ``data``.
        tolerance : float
            The error allowed in a probability of change, in a series of over 2,000 rows, and in
            its log evidence for every 5,000 rows.

        Returns
        -------
        Changepoints
        """
        from ..changepoints.fit import Changepoints
        from ..changepoints.series import Series

        return Changepoints.of(Series.read(self, data, by, times, extras), hazard, tolerance)

    def fit_prior(
        self,
        data: Data,
        *,
        by: Data = None,
        dim: Hashable = None,
        hyperprior: Data = None,
        random_seed: Seed = None,
        **extras: Data,
    ) -> Self:
        """This model with the prior that all groups together suggest for one of them.

        That is the member of the family that best matches `HierarchicalFit.new_group`.

        Parameters
        ----------
        data, by, dim, **extras
            As in `fit`.
        hyperprior, random_seed : optional
            As in `Hierarchical` and its ``fit``.

        Returns
        -------
        ConjugateModel
        """
        from ..hierarchical.engine import matched_prior

        fit = self.fit(data, by=by, dim=dim, **extras)
        return self.with_prior(matched_prior(fit.aligned, hyperprior, random_seed))

    def plan(
        self,
        truth: Data,
        n: Data,
        threshold: float = 0.95,
        *,
        best: str = "max",
        simulations: int = 4000,
        random_seed: Seed = None,
    ) -> ExperimentPlan:
        """How often an experiment of each size will be decided, and how often wrongly.

        Parameters
        ----------
        truth : dict
            For each arm, the true value of the unknown, or a dict of those of several.
        n : int, list of int, or dict
            The rows an arm; for unequal arms, a dict of each arm's. Each row has one trial or unit
            of exposure, and none is censored.
        threshold : float
            An experiment is decided if, at its end, an arm's ``p_best`` reaches this.
        best : {"max", "min"}
            Whether more or less is better.
        simulations : int
            The experiments simulated for each size.
        random_seed : int or Generator, optional

        Returns
        -------
        ExperimentPlan
            A Dataset over ``n`` of ``p_decided``, and of ``p_wrong``: the share of all experiments
            that are decided for an arm that is not truly better than all others. With unequal arms,
            ``n`` is their mean size, and the coordinate ``n_<arm>`` has each arm's.
        """
        from .planning import plan

        return plan(self, truth, n, threshold, best, simulations, random_seed)

    def plot_learning(
        self, data: Data, sizes: Data = None, ax: Axes | None = None, **extras: Data
    ) -> Axes:
        """Draw the posterior as the observations arrive.

        Parameters
        ----------
        data, **extras
            As in `fit`, for one group.
        sizes : list of int, optional
            After how many observations to draw it; by default 0, 1, 2, 10, 100 and so on.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .learning import plot_learning

        return plot_learning(self, data, extras, sizes, ax)
