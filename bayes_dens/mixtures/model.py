"""The Gaussian mixture model."""

from __future__ import annotations

import numbers
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._data.arguments import Seed, choice, generator, whole_number
from .._data.points import read_points
from .._types import Data
from .._waiting import running_kernels
from ..display import listing
from . import observations
from .background import read_labels
from .fit import MixtureFit
from .likelihood import MaximumLikelihoodFit, maximise
from .prior import MixturePrior, for_columns, read_prior
from .problem import MixtureProblem
from .tuning import TUNE

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDDataLOO

    from ..checking.report import CheckReport

MAX_COMPONENTS = 100


@dataclass(frozen=True)
class GaussianMixture:
    """x ~ Σₖ wₖ N(μₖ, Σₖ), with Dirichlet weights and one prior for all components.

    Parameters
    ----------
    n_components
        K, the number of components.
    covariance
        ``"full"``; ``"diag"``, for no correlation within a component; or ``"tied"``, for one
        covariance that all components share.
    prior
        The NormalInverseWishart of every component, in the data's units; in one dimension also a
        NormalInverseGamma or NormalGamma. The default is a `MixturePrior` with the data's median
        and spread, which learns how wide and how alike the components are.
    concentration
        The parameter of the symmetric Dirichlet prior on the weights.
    outliers
        Add a broad background for gross errors: x ~ (1 − ε) Σₖ wₖ N(μₖ, Σₖ) + ε g, with
        ε ~ Beta(1, 9). Under g each column is Cauchy(location, 2.5 unit), with the location and
        unit of the `MixturePrior`; under another prior, those of the default one.

    Examples
    --------
    >>> import bayes_dens as bd
    >>> fit = bd.GaussianMixture(2).fit(bd.datasets.old_faithful(), random_seed=1)
    >>> fit.converged, fit.weights.round(2)
    (True, array([0.36, 0.64]))
    >>> fit.predict([[2.0, 55.0], [4.5, 80.0]])
    array([0, 1])
    """

    n_components: int
    covariance: str = "full"
    _: KW_ONLY
    prior: Data = None
    concentration: float = 1.0
    outliers: bool = False

    def __post_init__(self) -> None:
        choice(self.covariance, "covariance", ("full", "diag", "tied"))
        if not isinstance(self.concentration, numbers.Real):
            raise TypeError(f"concentration must be one number, not {self.concentration!r}.")
        if not 1e-6 <= self.concentration <= 1e12:
            raise ValueError(f"concentration must be from 1e-6 to 1e12, not {self.concentration}.")
        if not isinstance(self.outliers, bool | np.bool_):
            raise TypeError(f"outliers must be True or False, not {self.outliers!r}.")
        count = whole_number(self.n_components, "n_components", 1, MAX_COMPONENTS)
        object.__setattr__(self, "n_components", count)
        object.__setattr__(self, "prior", None if self.prior is None else read_prior(self.prior))
        object.__setattr__(self, "concentration", float(self.concentration))
        object.__setattr__(self, "outliers", bool(self.outliers))

    def fit(
        self,
        X: Data,
        *,
        labels: Data = None,
        weights: Data = None,
        resolution: Data = None,
        draws: int = 1000,
        tune: int = TUNE,
        chains: int = 4,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> MixtureFit:
        """Sample `to_pymc`'s model with ``pm.sample``, and warn unless the chains converge.

        Parameters
        ----------
        X
            A vector of numbers, or a table with a row a point. Missing cells are integrated out.
        labels
            The component of each row, with None or NaN where it is unknown. The labels name the
            first components, in sorted order or that of a categorical column.
        weights
            How often each row occurs, such as the counts of a histogram's bins.
        resolution
            The step to which values were rounded, or 0 for exact ones: one number, one for each
            column, or a dict for some. By default it is found for each column that has ties.
        draws, tune
            Kept and warm-up steps of each chain. Slow chains are thinned to give ``draws``.
        chains
            The number of chains to keep.
        random_seed
            An integer or a NumPy Generator.
        progressbar
            Show a bar once the fit has taken two seconds.

        Returns
        -------
        MixtureFit
        """
        from .sampling import sample

        problem = read_problem(self, X, weights, resolution, labels)
        fit = sample(problem, draws, tune, chains, generator(random_seed), progressbar)
        if not fit.converged:
            warnings.warn(fit.advice, stacklevel=2)
        return fit

    def fit_ml(
        self,
        X: Data,
        *,
        labels: Data = None,
        weights: Data = None,
        resolution: Data = None,
        n_init: int = 20,
        max_iter: int = 10_000,
        random_seed: Seed = None,
    ) -> MaximumLikelihoodFit:
        """Maximise the likelihood of `fit` by EM. The prior plays no part.

        Parameters
        ----------
        X, labels, weights, resolution, random_seed
            As in `fit`.
        n_init, max_iter
            The number of starts, and the most EM steps from one.

        Returns
        -------
        MaximumLikelihoodFit

        Examples
        --------
        >>> import bayes_dens as bd
        >>> bd.GaussianMixture(2).fit_ml(bd.datasets.old_faithful(), random_seed=1).log_likelihood
        -1130.264
        """
        n_init = whole_number(n_init, "n_init", 1, 10_000)
        max_iter = whole_number(max_iter, "max_iter", 1)
        problem = read_problem(replace(self, prior=None), X, weights, resolution, labels)
        with running_kernels():
            return maximise(problem, n_init, max_iter, generator(random_seed))

    def to_pymc(
        self, X: Data, *, labels: Data = None, weights: Data = None, resolution: Data = None
    ) -> pm.Model:
        """The model that `fit` samples.

        Parameters
        ----------
        X, labels, weights, resolution
            As in `fit`.

        Returns
        -------
        pymc.Model
            With ``weights``, ``mu`` and ``cov`` in the data's units, any ``outlier_weight``, and
            the data as ``x``.
        """
        from .twin import build

        return build(read_problem(self, X, weights, resolution, labels))

    def loo(self, X: Data, *, random_seed: Seed = None, **options: Data) -> ELPDDataLOO:
        """PSIS-LOO of the fit to ``X``. If you have that fit, call its ``loo()``.

        Parameters
        ----------
        X, random_seed, **options
            As in `fit`.

        Returns
        -------
        ELPDData
            For ``az.compare``.
        """
        return self.fit(X, random_seed=generator(random_seed, repeatable=True), **options).loo()

    def check(
        self, X: Data, *, labels: Data = None, draws: int = 4000, random_seed: Seed = None
    ) -> CheckReport:
        """Compare `fit` with the exact posterior under a conjugate prior, taking ``X`` as exact.

        With one component that is the conjugate posterior. With more it is the predictive density
        summed over all Kᴺ assignments, so ``X`` may have 20 rows at K = 2, and 12 at K = 3. A
        background counts as a component, and a labelled row has fewer assignments. A `MixturePrior`
        has no closed form, and gives way to a NormalInverseWishart of its units.

        Parameters
        ----------
        X, labels, draws, random_seed
            As in `fit`, but no row may be partly missing.

        Returns
        -------
        CheckReport
        """
        from .checking import check

        read_points(X)  # refuses rows that are partly missing
        return check(read_problem(self, X, None, 0, labels), draws, generator(random_seed))


def read_problem(
    model: GaussianMixture, X: Data, weights: Data, resolution: Data, labels: Data = None
) -> MixtureProblem:
    """``model`` with the arguments of its `fit`."""
    data = observations.read(X, weights, resolution, model.prior, model.covariance == "diag")
    codes, names = read_labels(labels, X, weights)
    if len(names) > model.n_components:
        raise ValueError(
            f"labels names {len(names):,} components ({listing(names)}), but n_components is "
            f"{model.n_components}. Raise n_components, or merge labels."
        )
    data = replace(data, labels=codes, label_names=names, outliers=model.outliers)
    prior = model.prior or MixturePrior(data.units.centre, data.units.scale)
    given = for_columns(prior, data.d, data.names)
    return MixtureProblem(data, given, model.n_components, model.covariance, model.concentration)
