"""Drawing a mixture's posterior through ``pm.sample``."""

import math

import numpy as np

from .diagnostics import Diagnosis, densities_agree, diagnose
from .labels import align
from .preparation import Setup
from .progress import Progress
from .sampler import MAX_COST, TUNE, adapt
from .search import rescue
from .twin import MixtureStep, build, draw

_MAX_THIN, _SCORING_THIN = 64, 10


def sample(
    setup: Setup,
    draws: int,
    tune: int,
    chains: int,
    rng: np.random.Generator,
    progress: Progress,
    scoring: bool = False,
) -> tuple[np.ndarray, Diagnosis, str]:
    """Aligned draws, their diagnosis, and how they were made.

    A run that has not converged becomes warm-up for a longer, thinned one, up to a limit of work.
    When only ``scoring`` the fit, it is enough that the density has converged.
    """
    problem, most_thin = setup.problem, _SCORING_THIN if scoring else _MAX_THIN
    model = build(setup)
    step = MixtureStep(model=model, rng=rng, chains=chains, warm_up=tune)
    while True:
        drawn = draw(model, step, draws, rng, progress)
        kept = align(drawn, drawn[0, -1])[0]
        diagnosis = diagnose(kept, problem.free())
        if scoring and not diagnosis.converged and densities_agree(kept, problem):
            diagnosis = diagnosis._replace(converged=True, stuck=False)
        method = f"{step.transition}" + f", thinned by {step.thin}" * (step.thin > 1)
        if diagnosis.converged or diagnosis.ess > chains * draws / 2:
            return kept, diagnosis, method
        spent, before = step.transition.passes * step.thin, drawn[:, -1].copy()
        limit = min(most_thin * step.transition.passes, MAX_COST / problem.cost)
        step.warm.states = rescue(problem, before) if diagnosis.stuck else before
        if spent * 2 > limit or (diagnosis.stuck and step.warm.states is before):
            return kept, diagnosis, method
        step.transition = adapt(step.warm, kept, step.transition, TUNE // 2, step.thin)
        wanted = spent * np.clip(chains * draws / 3 / diagnosis.ess, 2, 8)
        step.thin = math.ceil(min(wanted, limit) / step.transition.passes)
