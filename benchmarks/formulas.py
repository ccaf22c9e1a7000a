"""`sample` of a Bambi model against the model's own ``fit``.

Times are for the whole call on a new model in a warm process, per 1,000 effective draws of the
worst scalar. Each runs four chains of 1,000 draws, and otherwise has its defaults.
"""

import functools
import time
import warnings
from collections.abc import Callable, Iterator

import arviz_stats
import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr

import bayes_dens as bd

from .harness import Row

type Sampler = Callable[..., xr.DataTree]


def _simulated() -> pd.DataFrame:
    """30 people meet 12 items each. People differ in level and slope, and items in level."""
    rng = np.random.default_rng(1)
    person, item = np.indices((30, 12)).reshape(2, -1)
    x = rng.normal(size=len(person))
    level = rng.normal(0, 1, 30)[person] + rng.normal(0, 0.7, 12)[item]
    eta = level + rng.normal(0.5, 0.4, 30)[person] * x
    y = eta + rng.normal(size=len(x))
    right = (eta + rng.logistic(size=len(x)) > 0).astype(int)
    return pd.DataFrame({"person": person, "item": item, "x": x, "y": y, "right": right})


def _formulas() -> Iterator[tuple[str, str, pd.DataFrame]]:
    yield "gaussian", "body_mass_g ~ flipper_length_mm + (1|species)", bd.datasets.penguins()
    yield "gaussian", "y ~ x + (x|person)", _simulated()
    yield "binomial", "p(cases, cattle) ~ C(period) + (1|herd)", bd.datasets.cbpp()
    yield "bernoulli", "right ~ x + (1|person) + (1|item)", _simulated()
    seizures = "seizures ~ treatment + offset(log(baseline)) + (1|patient)"
    yield "poisson", seizures, bd.datasets.epilepsy()
    yield "negativebinomial", seizures, bd.datasets.epilepsy()


def _cost(sampler: Sampler, build: Callable[[], bmb.Model], repeats: int) -> float:
    """Seconds for 1,000 effective draws."""
    run = functools.partial(sampler, chains=4, quiet=True)
    run(build(), random_seed=0, **({"draws": 10, "tune": 10} if sampler is bmb.Model.fit else {}))
    costs = []
    for seed in range(repeats):
        model = build()
        began = time.perf_counter()
        posterior = run(model, random_seed=seed).posterior.to_dataset()
        seconds = time.perf_counter() - began
        effective = min(float(ess.min()) for ess in arviz_stats.ess(posterior).data_vars.values())
        costs.append(1000 * seconds / effective)
    return float(np.median(costs))


def run() -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="bambi")  # its use of deprecated pandas and xarray
    for family, formula, table in _formulas():
        build = functools.partial(bmb.Model, formula, table, family=family, dropna=True)
        job = f"`sample`: {family}, `{formula}`".replace("|", r"\|")
        yield Row(
            job, "Bambi's `fit`", _cost(bd.sample, build, 3), _cost(bmb.Model.fit, build, 1), 5
        )
