"""Checks and `identify` against ``pm.sample`` with ``az.summary``."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

import bayes_dens as bd
from tests.checking import gibbs

from .harness import Row, cold_and_warm, timed

type Job = Callable[[Any], object]

RNG = np.random.default_rng(1)
_PEER = "`pm.sample` + `az.summary`"


def _coin(x: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Bernoulli("x", pm.Beta("p", 2, 2), observed=x)
    return model


def _normal(x: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 2)
        pm.Normal("x", pm.Normal("mu", 0, tau=tau), tau=tau, observed=x)
    return model


def _regression(x: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Normal("x", RNG.normal(size=(len(x), 5)) @ pm.Normal("coef", shape=5), 1, observed=x)
    return model


def _typical(ours: Job, theirs: Job, data: Callable[[], Any], repeats: int = 7) -> list[float]:
    """The median time of each on new data, taking turns, after one call to compile."""
    rounds = [[timed(partial(job, data())) for job in (ours, theirs)] for _ in range(1 + repeats)]
    return np.median(rounds[1:], axis=0).tolist()


def _draw(model: pm.Model) -> Any:
    return pm.sample(model=model, chains=4, progressbar=False)


def _conditionals() -> Row:
    """Each call gets a new model, so neither side keeps anything that it has built."""
    build = partial(gibbs.model.__wrapped__, "groups")
    times = _typical(
        lambda model: bd.check_conditionals(model, gibbs.groups(None)), _draw, build, 3
    )
    return Row("`check_conditionals` on a new model of five variables", "`pm.sample`", *times, 1)


def run() -> Iterator[Row]:
    yield _conditionals()
    coin, normal = (
        bd.BetaBernoulli(bd.Beta(2, 2)),
        bd.NormalMeanPrecision(bd.NormalGamma(0, 1, 2, 2)),
    )
    for job, model, build, data, target in (
        ("coin, 100 flips", coin, _coin, lambda: RNG.integers(0, 2, 100), 50),
        ("mean and precision, 100 values", normal, _normal, lambda: RNG.normal(size=100), 50),
        ("mean and precision, 1e4 values", normal, _normal, lambda: RNG.normal(size=10_000), 25),
    ):
        times = _typical(
            lambda x, model=model: model.check(x).summary,
            lambda x, build=build: az.summary(_draw(build(x))),
            data,
        )
        yield Row(f"Repeat check on new data: {job}", _PEER, *times, target)

    for job, build in (("normal-gamma", _normal), ("regression", _regression)):
        times = _typical(
            lambda x, build=build: bd.identify(build(x)),
            lambda x, build=build: _draw(build(x)),
            partial(RNG.normal, size=200),
            repeats=5,
        )
        yield Row(f"`identify` a new model: {job}", "`pm.sample`", *times, 3)

    yield from first_check()


def first_check() -> Iterator[Row]:
    flips = "import numpy as np; x = np.random.default_rng().integers(0, 2, 100)\n"
    codes = (
        flips + "import bayes_dens as bd; bd.BetaBernoulli(bd.Beta(2, 2)).check(x)",
        flips + "import arviz as az, pymc as pm\nwith pm.Model():\n"
        "    pm.Bernoulli('x', pm.Beta('p', 2, 2), observed=x)\n"
        "    az.summary(pm.sample(chains=4, progressbar=False))",
    )
    cold, warm = zip(*map(cold_and_warm, codes), strict=True)
    yield Row("The first check in a new process, warm caches", _PEER, *warm, 2.5)
    yield Row("The first check in a new process, cold caches", _PEER, *cold, 1.5)
