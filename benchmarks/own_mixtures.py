"""`sample` against ``pm.sample`` on hand-written mixture and switchpoint models.

Times are for the whole call on a newly built model in a warm process, per 1,000 effective draws of
the worst parameter. `sample` gets each mixture as it is usually written. PyMC gets its best form:
ordered, and started near the clusters without jitter.
"""

import functools
from collections.abc import Iterator

import numpy as np

import bayes_dens as bd
from tests.structure import discrete_models, mixture_models

from .harness import Row
from .sample import PYMC, Build, Sampler, cost


def cases() -> Iterator[tuple[str, Build, Build, Sampler]]:
    """Each model's name, our form, and PyMC's form and sampler."""
    steady = functools.partial(PYMC, compile_kwargs=mixture_models.NO_JITTER)
    for name, build in mixture_models.MODELS.items():
        yield name, build, functools.partial(build, True), steady
    for build in (
        discrete_models.switchpoint,
        discrete_models.two_switchpoints,
        discrete_models.shift_in_mean,
    ):
        yield build.__name__, build, build, PYMC


def run() -> Iterator[Row]:
    costs = []
    for name, ours, theirs, peer in cases():
        names = [variable.name for variable in ours().free_RVs]
        costs.append((cost(bd.sample, ours, names, 3), cost(peer, theirs, names)))
        yield Row(f"`sample`: {name.replace('_', ' ')}", "`pm.sample`", *costs[-1], 2)
    ours_mean, theirs_mean = np.exp(np.log(costs).mean(axis=0))
    title = "`sample`: geometric mean of these mixtures and switchpoints"
    yield Row(title, "`pm.sample`", ours_mean, theirs_mean, 10)
