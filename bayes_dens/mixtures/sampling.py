"""Drawing a mixture's posterior through ``pm.sample``, for as long as it takes to converge."""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.backends import NDArray

from .._numerics.types import Array
from .._waiting import progress_bar, running_kernels
from .chains import pick
from .diagnostics import Diagnosis, densities_agree, diagnose
from .kernels.chain import Draws
from .labels import align
from .problem import Problem
from .step import MixtureStep
from .tuning import MAX_COST, TUNE, adapt
from .twin import ROUNDING, Point, build, from_point, to_point

#: The most rounds of moves in a kept draw: for a fit, and for its scores alone.
_MAX_THIN, _SCORING_THIN = 64, 8
#: Fewer chains could not show that rival modes are out of each other's reach.
_LEAST_CHAINS = 4


class Sampled(NamedTuple):
    """Draws with aligned labels, how well they have converged, and the moves that made them."""

    draws: Draws
    diagnosis: Diagnosis
    sampler: str


class _Interrupted(Exception):
    """Ctrl-C, in a form that ``pm.sample`` does not swallow."""


class _ThreadedStep(MixtureStep):
    """`MixtureStep` as `fit` uses it, with ``cores=1``: its warm-up chains go on, side by side.

    Its points leave out the rounding errors, of which there is one for each cell of the data.
    """

    _waiting: list[Point]

    def _problem_of(self, model: pm.Model) -> Problem:
        self._waiting = []
        return model["x"].tag.problem

    def _chain(self, length: int) -> Iterator[Point]:
        if not self._waiting:
            draws = self.warm.run(self.transition, length).draws
            self._waiting = [to_point(self.problem, pick(draws, c)) for c in range(len(draws.df))]
        yield from self._one_by_one(self._waiting.pop(0))


class _PlainTrace(NDArray):
    """Records a `_ThreadedStep`'s points as they are, so that no graph is compiled or evaluated."""

    def __init__(self, model: pm.Model, **options: Any) -> None:
        variables = [variable for variable in model.value_vars if variable.name != ROUNDING]
        shapes = {variable.name: variable.type.shape for variable in variables}
        plain = {
            "vars": variables,
            "var_shapes": shapes,
            "var_dtypes": dict.fromkeys(shapes, float),
        }
        super().__init__(model=model, **{"fn": lambda *values: values} | plain | options)

    def __copy__(self) -> "_PlainTrace":
        return _PlainTrace(self.model)  # each chain gets a copy, which must not share its arrays

    def close(self) -> None:
        if isinstance(sys.exception(), KeyboardInterrupt) and len(self) < self.draws:
            raise _Interrupted


def _draw(model: pm.Model, step: _ThreadedStep, draws: int) -> Draws:
    chains = len(step.warm.states)
    try:
        posterior = pm.sample(
            draws,
            tune=0,
            chains=chains,
            cores=1,
            step=step,
            model=model,
            trace=_PlainTrace(model),
            # The step's chains have their own generators and states. Constants compile fastest.
            random_seed=0,
            initvals={rv: np.full(rv.type.shape, 0.25) for rv in model.free_RVs},
            quiet=True,
            blas_cores=None,
            compute_convergence_checks=False,
            idata_kwargs={"include_transformed": True},
        ).posterior
    except _Interrupted:
        raise KeyboardInterrupt from None
    if posterior["mu_standardised"].shape[:2] != (chains, draws):
        raise KeyboardInterrupt
    point: dict[str, Array] = {name: values.to_numpy() for name, values in posterior.items()}
    return from_point(step.problem, point)


def sample(
    problem: Problem,
    draws: int,
    tune: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
    scoring: bool = False,
) -> Sampled:
    """Sample the model of `build` with `MixtureStep`.

    A run that has not converged becomes warm-up for a longer, thinned one, up to a limit of work.
    When only ``scoring`` the fit, it is enough that the density has converged.
    """
    bar = progress_bar(f"K = {problem.k}", tune + draws, progressbar)
    with running_kernels(progressbar), bar:
        model = build(problem)
        running = max(chains, _LEAST_CHAINS if problem.k > 1 else 1)
        step = _ThreadedStep(model=model, rng=rng, chains=running, tune=tune, report=bar.update)
        while True:
            used = step.transition
            bar.total = bar.n + draws
            drawn = _draw(model, step, draws)
            drawn = drawn._replace(theta=align(drawn.theta, drawn.theta[0, -1])[0])
            diagnosis = diagnose(drawn.theta, problem.free)
            if scoring and not diagnosis.converged and densities_agree(drawn.theta, problem):
                diagnosis = diagnosis._replace(converged=True, stuck=False)
            spent = used.cost(problem)
            limit = min(spent / used.thin * (_SCORING_THIN if scoring else _MAX_THIN), MAX_COST)
            too_short = diagnosis.ess > running * draws / 2
            if diagnosis.converged or too_short or 2 * spent > limit:
                break
            bar.total += TUNE // 2 + draws
            better = adapt(step.warm, step.modes, drawn, used, TUNE // 2)
            wanted = spent * np.clip(running * draws / 4 / diagnosis.ess, 2, 8)
            step.transition = better._replace(
                thin=math.ceil(min(wanted, limit) / better.cost(problem))
            )
    kept = pick(drawn, slice(chains))
    if chains < running and diagnosis.converged:
        diagnosis = diagnosis._replace(ess=diagnosis.ess * chains / running)
    return Sampled(kept, diagnosis, str(used))
