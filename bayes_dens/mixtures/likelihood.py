"""Maximum likelihood by EM."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from .._numerics.triangular import diagonal
from .._types import Array
from .density import MixtureDensity
from .kernels.cells import widest
from .kernels.conjugate import em
from .kernels.labels import order_by
from .kernels.layout import log_total_weight, normalise_weights, unpack
from .kernels.rounded import FEW_VALUES
from .problem import MixtureProblem, form_of, free_entries
from .search import LocalMode, multistart

#: How many of the best short runs are carried on to convergence.
_FINALISTS = 3
#: The EM steps from each start, as in emEM (Biernacki, Celeux and Govaert 2003). More rank the
#: starts better, at a cost for each.
_SHORT_RUN = 60
#: The EM steps between the points from which the path is extrapolated.
_LEG = 6
#: The least standardised variance in an exact column, where the likelihood has no bound.
_LEAST_VARIANCE = 1e-14
#: The least sd in a rounded one, in steps. A narrower component gains under 1e-4 a row.
_LEAST_SD = 1 / 8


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
        """The number of free weights, means and covariance entries."""
        free = free_entries(self.n_components, self.data.d, form_of(self.covariance))
        return len(free) + self.data.outliers

    @property
    def aic(self) -> float:
        """2 p − 2 log L; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """p log N − 2 log L; lower is better."""
        return self.n_parameters * math.log(self.n) - 2 * self.log_likelihood

    def _status(self) -> list[str]:
        state = "" if self.converged else "; NOT converged"
        return [f"Maximum likelihood: log likelihood {self.log_likelihood:.3f}{state}"]


def maximise(
    problem: MixtureProblem, n_init: int, max_iter: int, rng: np.random.Generator
) -> MaximumLikelihoodFit:
    """The best of ``n_init`` EM runs, preferring those in which no component has collapsed."""
    data, rows, form = problem.data, problem.counted, problem.form
    if problem.k > data.n:
        raise ValueError(
            f"n_components is {problem.k}, but X has only {data.n} rows. Use fewer components."
        )
    floor = np.maximum((_LEAST_SD * rows.steps) ** 2, _LEAST_VARIANCE)
    cost = problem.pass_cost(rows)

    def run_em(theta: Array, steps: int, tolerance: float) -> LocalMode[bool]:
        """EM in pieces short enough for Ctrl-C. A collapsed run scores -inf."""
        piece = max(int(3e7 / cost), _LEG)
        for done in range(0, steps, piece):
            theta, converged = em(rows, theta, form, floor, min(piece, steps - done), tolerance)
            if converged:
                break
        score = -np.inf if _collapsed(problem, theta) else problem.expect(theta)[0]
        return LocalMode(theta, score, converged)

    def finish(run: LocalMode[bool], tolerance: float) -> LocalMode[bool]:
        """EM to convergence, extrapolated after every two legs if that does better."""
        path = [run.theta]
        for done in range(0, max_iter, _LEG):
            steps = min(_LEG, max_iter - done)
            if len(path) < 3:
                run = run_em(run.theta, steps, tolerance)
                path.append(run.theta)
            else:
                extrapolated = run_em(_extrapolate(*path), steps, tolerance)
                run = extrapolated if extrapolated.score > run.score else run
                path = [run.theta]
            if run.extra:
                break
        return run

    runs = multistart(
        problem, lambda theta, _: run_em(theta, _SHORT_RUN, 0.01), 20 * cost, n_init, rng
    )
    # In a column of few values the likelihood has a plateau, along which EM would creep for ever.
    tolerance = data.n * (
        1e-7 if max(widest(rows, j) for j in range(problem.d)) > FEW_VALUES else 1e-10
    )
    finished: list[LocalMode[bool]] = []
    for run in runs:
        finished.append(finish(run, tolerance))
        if sum(each.score > -np.inf for each in finished) == _FINALISTS:
            break
    theta, score, converged = max(
        finished, key=lambda run: (run.score, problem.expect(run.theta)[0])
    )
    if score == -np.inf:
        warnings.warn(
            "In every EM run a component shrank onto too few points, where the likelihood has no "
            "maximum, so its width was held at a floor. Use fewer components, or use fit().",
            stacklevel=3,
        )
    elif not converged:
        warnings.warn(
            f"EM was still climbing after max_iter={max_iter:,} steps, as it does when components "
            "overlap. Raise max_iter, or use fewer components.",
            stacklevel=3,
        )
    theta = theta[order_by(theta[:, -1, 0], problem.named)]
    log_likelihood = problem.expect(theta)[0] - data.log_volume
    packed = theta[None, None]
    return MaximumLikelihoodFit(data, problem.covariance, packed, log_likelihood, converged)


def _extrapolate(first: Array, second: Array, third: Array) -> Array:
    """Where a path of EM is heading, by SQUAREM (Varadhan and Roland 2008); else its end."""
    step = second - first
    bend = third - second - step
    length = np.clip(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-100), 1, 100)
    ahead = first + 2 * length * step + length**2 * bend
    normalise_weights(ahead, log_total_weight(third))
    return ahead if (diagonal(unpack(ahead)[2]) > 0).all() else third


def _collapsed(problem: MixtureProblem, theta: Array) -> bool:
    """Whether a component has too few rows for its covariance, or no width in an exact column."""
    log_weights, _, root = unpack(theta)
    needed = 0.5 if problem.form.tied else 1.5 if problem.form.diagonal else problem.d + 0.5
    held = diagonal(root) ** 2 * _LEAST_VARIANCE > 0.999
    return bool(held.any() or problem.data.n * np.exp(log_weights.min()) < needed)
