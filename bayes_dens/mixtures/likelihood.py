"""Maximum likelihood by EM."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from .._numerics.mixture import unpack
from .._numerics.triangular import diagonal
from .density import MixtureDensity
from .preparation import Setup, total_covariance
from .problem import Problem
from .rounding import rounding_variance
from .search import climb, divided, relocations, restarts

#: How many of the best short runs are carried on to convergence.
_FINALISTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihoodFit(MixtureDensity):
    """The mixture that `GaussianMixture.fit_ml` found.

    Attributes
    ----------
    log_likelihood : float
    converged : bool
        Whether EM stopped because the log likelihood had ceased to rise.
    """

    log_likelihood: float
    converged: bool

    @property
    def n_parameters(self) -> int:
        return len(self.setup.problem.free())

    @property
    def aic(self) -> float:
        """2 p − 2 log L; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """p log N − 2 log L; lower is better."""
        return self.n_parameters * math.log(self.n) - 2 * self.log_likelihood

    def _status(self) -> str:
        state = "" if self.converged else "; NOT converged"
        return f"Maximum likelihood: log likelihood {self.log_likelihood:.3f}{state}"


def maximise(
    setup: Setup, n_init: int, max_iter: int, rng: np.random.Generator
) -> MaximumLikelihoodFit:
    """The best of ``n_init`` EM runs, preferring those in which no component has collapsed."""
    problem = setup.problem
    if problem.k > problem.n:
        raise ValueError(
            f"n_components is {problem.k}, but X has only {problem.n} rows. Use fewer components."
        )
    floor = rounding_variance(problem.columns)
    total_covariance(setup, floor)
    # The likelihood is unbounded, and a component on a single point needs some width.
    floor = np.maximum(floor, 1e-14)

    def merit(theta: np.ndarray) -> float:
        return -np.inf if _collapsed(problem, theta, floor) else problem.expect(theta)[0]

    runs = [*restarts(problem, floor, n_init, rng), divided(problem, floor)]
    runs += relocations(problem, max(runs, key=merit), floor, merit)
    finished: list[tuple[bool, float, np.ndarray, bool]] = []
    for theta in sorted(runs, key=merit, reverse=True):
        theta, converged = climb(problem, theta, floor, max_iter, 1e-10 * problem.n)
        sound = not _collapsed(problem, theta, floor)
        finished.append((sound, problem.expect(theta)[0], theta, converged))
        if sum(run[0] for run in finished) == _FINALISTS:
            break
    sound, log_likelihood, theta, converged = max(finished, key=lambda run: run[:2])
    if not sound:
        warnings.warn(
            "In every EM run a component shrank onto tied or too few points, where the likelihood "
            "has no maximum, so its width was held at a floor. Use fewer components, leave out "
            "columns with few distinct values, or use fit(), which allows for rounding.",
            stacklevel=3,
        )
    elif not converged:
        warnings.warn(
            f"EM was still climbing after max_iter={max_iter:,} steps, as it does when components "
            "overlap. Raise max_iter, or use fewer components.",
            stacklevel=3,
        )
    theta = theta[theta[:, -1, 0].argsort()]
    log_likelihood -= problem.n * setup.units.log_volume
    return MaximumLikelihoodFit(setup, theta[None, None], log_likelihood, converged)


def _collapsed(problem: Problem, theta: np.ndarray, floor: np.ndarray) -> bool:
    log_weights, _, root = unpack(theta)
    needed = 0.5 if problem.prior.tied else 1.5 if problem.prior.diagonal else problem.d + 0.5
    held = diagonal(root) ** 2 * floor > 0.999
    return bool(held.any() or problem.n * np.exp(log_weights.min()) < needed)
