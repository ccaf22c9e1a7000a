"""`sample` on latent Gaussian models: ``python -m benchmarks.latent [NAME ...]``.

Times are for the whole call on a newly built model in a warm process, per 1,000 effective draws of
the worst free scalar. Of the centred and non-centred forms, ``pm.sample`` (with nutpie) gets the
one that suits it better, and `sample` the one that suits it worse.
"""

import logging
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import bayes_dens as bd
from tests.structure import latent_models

from .harness import Row, cold_and_warm
from .sample import PYMC, Build, Sampler, cost

_PEER = "`pm.sample`"
_MULTILEVEL = """
import numpy as np, pymc as pm
rng = np.random.default_rng(1)
group, x = rng.integers(30, size=600), rng.normal(size=600)
y = rng.logistic(size=600) < x + rng.normal(size=30)[group]
with pm.Model() as model:
    effects = pm.HalfNormal("sd") * pm.Normal("z", shape=30)
    eta = pm.Normal("intercept", 0, 2) + pm.Normal("slope") * x + effects[group]
    pm.Bernoulli("y", logit_p=eta, observed=y)
"""


def costs(sampler: Sampler, forms: Iterable[Build], repeats: int = 1) -> list[float]:
    """Seconds for 1,000 effective draws of each form."""
    return [cost(sampler, form, [v.name for v in form().free_RVs], repeats) for form in forms]


def forms_of(name: str) -> list[Build]:
    return [partial(latent_models.MODELS[name], centred) for centred in latent_models.forms(name)]


def compare(name: str, forms: Sequence[Build]) -> Row:
    """The row of one model, which may be any: ``forms`` build its parametrisations."""
    ours = max(costs(bd.sample, forms, repeats=3))
    return Row(f"`sample`: {name}", _PEER, ours, min(costs(PYMC, forms)), 5)


def with_summary(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows as they come, then their geometric mean and the one with the least ratio."""
    seen = []
    for row in rows:
        seen.append(row)
        yield row
    ours = statistics.geometric_mean(row.ours for row in seen)
    theirs = statistics.geometric_mean(row.theirs for row in seen)
    yield Row(f"`sample`: geometric mean of {len(seen)} latent models", _PEER, ours, theirs, 20)
    least = min(seen, key=lambda row: row.theirs / row.ours)
    yield least._replace(job=f"{least.job}, the least gain")


def first_call() -> Iterator[Row]:
    """A whole new process, with its imports, that draws 4 × 1,000."""
    call = ".sample(model=model, chains=4, progressbar=False)"
    codes = f"{_MULTILEVEL}import bayes_dens as bd; bd{call}", f"{_MULTILEVEL}pm{call}"
    cold, warm = zip(*map(cold_and_warm, codes), strict=True)
    job = "The first `sample` of a multilevel logistic model in a new process"
    yield Row(f"{job}, warm caches", _PEER, *warm)
    yield Row(f"{job}, cold caches", _PEER, *cold)


def _of_models(names: Iterable[str]) -> Iterator[Row]:
    return with_summary(compare(name, forms_of(name)) for name in names)


def run() -> Iterator[Row]:
    yield from _of_models(latent_models.MODELS)
    yield from first_call()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for row in _of_models(sys.argv[1:]) if sys.argv[1:] else run():
        print(row, flush=True)
