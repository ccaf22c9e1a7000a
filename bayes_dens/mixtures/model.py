"""The Gaussian mixture model."""

from __future__ import annotations

import numbers
import warnings
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._data.arguments import Seed, check_size_limit, choice, generator, whole_number
from . import preparation
from .exact import require_small
from .fit import MixtureFit
from .likelihood import MaximumLikelihoodFit, maximise
from .prior import read_prior
from .progress import Progress
from .sampler import TUNE

MAX_COMPONENTS = 100
#: The most numbers in the packed draws, of which sampling holds a few copies: 800 MB.
MAX_DRAWN = 100_000_000


@dataclass(frozen=True)
class GaussianMixture:
    """x ~ Σₖ wₖ N(μₖ, Σₖ), with w ~ Dirichlet and each (μₖ, Σₖ) ~ NormalInverseWishart.

    Parameters
    ----------
    n_components
        K, the number of components.
    covariance
        ``"full"``; ``"diag"``, for no correlation within a component; or ``"tied"``, for one
        covariance that all components share.
    prior
        The NormalInverseWishart of every component, in the data's units; in one dimension also a
        NormalInverseGamma or NormalGamma. The default is weak and takes its scale from the data.
    concentration
        The parameter of the symmetric Dirichlet prior on the weights.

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
    prior: Any = None
    concentration: float = 1.0

    def __post_init__(self) -> None:
        choice(self.covariance, "covariance", ("full", "diag", "tied"))
        if not isinstance(self.concentration, numbers.Real):
            raise TypeError(f"concentration must be one number, not {self.concentration!r}.")
        if not 1e-6 <= self.concentration <= 1e12:
            raise ValueError(f"concentration must be from 1e-6 to 1e12, not {self.concentration}.")
        self.__dict__.update(
            n_components=whole_number(self.n_components, "n_components", 1, MAX_COMPONENTS),
            prior=None if self.prior is None else read_prior(self.prior),
            concentration=float(self.concentration),
        )

    def _read(self, X: Any) -> preparation.Setup:
        data = preparation.read(X, self.n_components, self.covariance, self.prior)
        return preparation.without_coarse_ties(data) if self.prior is None else data

    def _fit(
        self,
        data: preparation.Setup,
        draws: int = 1000,
        tune: int = TUNE,
        chains: int = 4,
        random_seed: Seed = None,
        progressbar: bool = True,
        scoring: bool = False,
    ) -> MixtureFit:
        """`fit` without its warning, for callers that report convergence in their own way."""
        draws, tune = whole_number(draws, "draws", 20), whole_number(tune, "tune", 0)
        chains, rng = whole_number(chains, "chains", 1, 1000), generator(random_seed)
        size = chains * max(draws, tune) * self.n_components * (data.problem.d + 1) ** 2
        fix = "Ask for fewer draws, chains or components, or use fewer columns."
        check_size_limit(size, "The posterior draws", fix, MAX_DRAWN)
        with closing(Progress(progressbar, f"K = {self.n_components}")) as progress:
            setup = preparation.with_prior(data, self.prior, self.concentration)
            from .sampling import sample

            return MixtureFit(setup, *sample(setup, draws, tune, chains, rng, progress, scoring))

    def fit(
        self,
        X: Any,
        *,
        draws: int = 1000,
        tune: int = TUNE,
        chains: int = 4,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> MixtureFit:
        """Sample the posterior of `to_pymc`'s model, and warn unless the chains converge.

        The draws come from ``pm.sample`` with `MixtureStep`.

        Parameters
        ----------
        X
            A vector of numbers, or a table with a row a point.
        draws, tune
            Kept and warm-up steps of each chain. Slow chains are thinned to give ``draws``.
        progressbar
            Show a bar once the fit has taken half a second.
        """
        fit = self._fit(self._read(X), draws, tune, chains, random_seed, progressbar)
        if not fit.converged:
            warnings.warn(fit.advice, stacklevel=2)
        return fit

    def fit_ml(
        self, X: Any, *, n_init: int = 20, max_iter: int = 10_000, random_seed: Seed = None
    ) -> MaximumLikelihoodFit:
        """Maximise the likelihood by EM from ``n_init`` starts. The prior plays no part.

        >>> import bayes_dens as bd
        >>> bd.GaussianMixture(2).fit_ml(bd.datasets.old_faithful(), random_seed=1).log_likelihood
        -1130.264
        """
        n_init, max_iter = (
            whole_number(n_init, "n_init", 1, 10_000),
            whole_number(max_iter, "max_iter", 1),
        )
        data = preparation.read(X, self.n_components, self.covariance)
        return maximise(data, n_init, max_iter, generator(random_seed))

    def to_pymc(self, X: Any) -> Any:
        """The posterior as a ``pm.Model``, with ``weights``, ``mu`` and ``cov`` in data units."""
        from .twin import build

        return build(preparation.with_prior(self._read(X), self.prior, self.concentration))

    def check(self, X: Any, *, draws: int = 4000, random_seed: Seed = None) -> Any:
        """Compare `fit` with the exact posterior, and return a `CheckReport`.

        With one component that is the conjugate posterior. With more it is the predictive density
        summed over all Kᴺ assignments, so ``X`` may have 20 rows at K = 2, and 12 at K = 3.
        """
        data, rng = self._read(X), generator(random_seed)
        require_small(data.problem.n, self.n_components, data.problem.d)
        from .checking import against_conjugate, against_enumeration

        fit = self._fit(data, draws, random_seed=rng, progressbar=False)
        title = f"GaussianMixture({self.n_components}, {self.covariance!r})"
        return (
            against_enumeration(fit, title)
            if self.n_components > 1
            else against_conjugate(fit, title, rng)
        )
