"""Hierarchical models, against the same models written by hand in PyMC."""

import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
import pymc as pm

import bayes_dens as bd

from .harness import Row, best, timed

type Job = Callable[[], object]


def _counts(groups: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    n = rng.integers(10, 200, groups)
    return rng.binomial(n, rng.beta(3, 20, groups)), n


def _rates(groups: int) -> tuple[Job, Job]:
    k, n = _counts(groups)

    def ours() -> object:
        fit = bd.Hierarchical(bd.BetaBinomial).fit(k, trials=n, by=np.arange(groups))
        return fit.posterior.eti(0.95)

    def theirs() -> object:
        with pm.Model():
            mean = pm.Beta("mean", 0.5, 0.5)
            concentration = pm.Exponential("spread", 1) ** -2 / (mean * (1 - mean))
            p = pm.Beta("p", mean * concentration, (1 - mean) * concentration, shape=groups)
            pm.Binomial("k", n, p, observed=k)
            return _intervals("p")

    return ours, theirs


def _studies(groups: int) -> tuple[Job, Job]:
    rng = np.random.default_rng(0)
    se = rng.uniform(0.5, 2, groups)
    y = rng.normal(rng.standard_normal(groups), se)

    def ours() -> object:
        fit = bd.Hierarchical(bd.NormalMean).fit(y, sigma=se, by=np.arange(groups))
        return fit.posterior.eti(0.95)

    def theirs() -> object:
        with pm.Model():
            offsets = pm.HalfFlat("sd") * pm.Normal("z", shape=groups)
            pm.Normal("y", pm.Deterministic("mu", pm.Flat("mean") + offsets), se, observed=y)
            return _intervals("mu")

    return ours, theirs


def _meta_regression() -> tuple[Job, Job]:
    df = bd.datasets.bcg()
    a, n, b, m = df[["vaccinated_cases", "vaccinated", "control_cases", "controls"]].to_numpy().T
    y, se = np.log(a / n / (b / m)), np.sqrt(1 / a - 1 / n + 1 / b - 1 / m)
    latitude = df["latitude"].to_numpy()

    def ours() -> object:
        fit = bd.Hierarchical(bd.NormalMean).fit(y, sigma=se, by=df["trial"], X=latitude)
        return fit.posterior.eti(0.95), fit.population["coef"].eti(0.95)

    def theirs() -> object:
        with pm.Model():
            means = pm.Flat("mean") + pm.Flat("coef") * (latitude - latitude.mean())
            offsets = pm.HalfFlat("sd") * pm.Normal("z", shape=len(y))
            pm.Normal("y", pm.Deterministic("mu", means + offsets), se, observed=y)
            return _intervals("mu")

    return ours, theirs


def _intervals(name: str) -> object:
    idata = pm.sample(progressbar=False, random_seed=1, compute_convergence_checks=False)
    return idata.posterior[name].quantile([0.025, 0.975], ["chain", "draw"])


def _fit_prior(groups: int) -> float:
    k, n = _counts(groups)
    return best(lambda: bd.BetaBinomial().fit_prior(k, trials=n, by=np.arange(groups)))


def run() -> Iterator[Row]:
    for kind, jobs in ("binomial", _rates), ("normal", _studies):
        jobs(10)[1]()  # PyMC's first run compiles what later ones find in its cache
        for groups, target in (10, 50), (100, 50), (3000, 10):
            ours, theirs = jobs(groups)
            peer = timed(theirs) if groups > 100 else best(theirs, repeats=1)
            job = f"`Hierarchical`, every interval of {groups:,} {kind} groups"
            yield Row(job, "`pm.sample`", best(ours), peer, target)
            if jobs is _rates and groups == 100:
                yield Row(
                    "`fit_prior`, 100 binomial groups", "`pm.sample`", _fit_prior(100), peer, 50
                )
    ours, theirs = _meta_regression()
    theirs()
    job = "`Hierarchical`, the BCG trials with a moderator"
    yield Row(job, "`pm.sample`", best(ours), best(theirs, repeats=1), 10)


if __name__ == "__main__":
    for jobs in _rates, _studies:
        job = jobs(100_000)[0]
        tracemalloc.start()
        seconds = timed(job)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{jobs.__name__[1:]}, 100,000 groups: {seconds:.1f} s, {peak:.0f} MB at the peak")
