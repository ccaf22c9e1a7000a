"""`sample` against ``pm.sample`` on hand-written mixture and switchpoint models.

Times are for the whole call on a newly built model in a warm process, per 1,000 effective draws of
the worst parameter. `sample` gets each mixture as it is usually written. PyMC gets its best form:
ordered, and started near the clusters.
"""

import functools
from collections.abc import Iterator

import numpy as np

import bayes_dens as bd
from tests.structure import discrete_models, mixture_models

from .harness import Row
from .sample import PYMC, Build, cost


def cases() -> Iterator[tuple[str, Build, Build, list[str]]]:
    """Each model's name, our form and PyMC's, and the variables that are judged."""
    for name, build in mixture_models.MODELS.items():
        yield name, build, functools.partial(build, True), [v.name for v in build().free_RVs]
    for build in (
        discrete_models.switchpoint,
        discrete_models.two_switchpoints,
        discrete_models.shift_in_mean,
    ):
        yield build.__name__, build, build, [v.name for v in build().free_RVs]


def run() -> Iterator[Row]:
    costs = []
    for name, ours, theirs, names in cases():
        costs.append((cost(bd.sample, ours, names, 3), cost(PYMC, theirs, names)))
        yield Row(f"`sample`: {name.replace('_', ' ')}", "`pm.sample`", *costs[-1], 2)
    ours_mean, theirs_mean = np.exp(np.log(costs).mean(axis=0))
    title = "`sample`: geometric mean of these mixtures and switchpoints"
    yield Row(title, "`pm.sample`", ours_mean, theirs_mean, 10)
