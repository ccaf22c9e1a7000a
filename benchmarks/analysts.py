"""Formulas, changepoints, lifetimes and other priors, against the usual tools."""

from collections.abc import Iterator

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import ruptures
import statsmodels.formula.api as smf
from scipy import stats

import bayes_dens as bd

from .harness import Row, best, race, timed


def _formulas(rng: np.random.Generator, count: int) -> Iterator[Row]:
    table = pd.DataFrame(rng.normal(size=(count, 3)), columns=["y", "x", "z"])
    table["g"] = rng.choice(list("abcde"), count)
    formula = "y ~ x * g + z"
    model = bd.LinearRegression("reference")
    yield race(
        f"fit_formula with intervals, {count:,} rows, 11 columns",
        "statsmodels",
        lambda: model.fit_formula(formula, table).summary(),
        lambda: smf.ols(formula, table).fit().conf_int(),
    )
    ours = model.fit_formula(formula, table)
    theirs = smf.ols(formula, table).fit()
    new = table[: count // 10]
    yield race(
        f"Both intervals at {len(new):,} new rows",
        "statsmodels",
        lambda: (ours.mean_response(new).eti(), ours.predictive(new).eti()),
        lambda: theirs.get_prediction(new).summary_frame(),
        target=1,
    )


def _growth(rng: np.random.Generator) -> Iterator[Row]:
    table = pd.DataFrame(rng.normal(size=(10**7, 3)), columns=["y", "x", "z"])
    table["g"] = pd.array(list("abcde"), "str").take(rng.integers(0, 5, len(table)))
    table["h"] = rng.integers(0, 4, len(table))
    model, tenth = bd.LinearRegression("reference"), table[: 10**6]
    for formula in "y ~ x * g + z", "y ~ center(x) + g * C(h)":
        yield Row(
            f"fit_formula, 1e7 rows, `{formula}`",
            "ten fits of 1e6 rows",
            best(lambda f=formula: model.fit_formula(f, table), repeats=2),
            10 * best(lambda f=formula: model.fit_formula(f, tenth), repeats=2),
            1,
        )


def _changepoints(rng: np.random.Generator) -> Iterator[Row]:
    model = bd.NormalMean(bd.Normal(0, 2), sigma=1)
    for count, regimes in (1000, 5), (100_000, 5), (100_000, 500):
        x = rng.normal(size=count) + np.repeat(2 * rng.normal(size=regimes), count // regimes)
        peer = ruptures.KernelCPD("linear", min_size=1)
        measure = best if count < 10_000 else timed
        yield Row(
            f"changepoints, {count:,} rows, {regimes} regimes",
            "ruptures' PELT in C (one segmentation, no probabilities)",
            measure(lambda x=x: model.changepoints(x)),
            measure(lambda x=x, peer=peer: peer.fit_predict(x, pen=2 * np.log(len(x)))),
        )
    flow = bd.datasets.nile()["volume"]
    nile = bd.NormalMeanVariance(bd.NormalInverseGamma(900, 0.1, 2, 150**2))
    with pm.Model() as switch:
        after = np.arange(100) >= pm.DiscreteUniform("start", 1, 99)
        sigma = pm.math.sqrt(pm.InverseGamma("sigma2", 2, 150**2, shape=2))
        mu = pm.Normal("mu", 900, sigma / 0.1**0.5)
        pm.Normal("x", mu[1 * after], sigma[1 * after], observed=flow)
    yield Row(
        "changepoints of the Nile, with 4,000 draws",
        "pm.sample of one switchpoint",
        best(lambda: nile.changepoints(flow, 0.01).to_arviz(random_seed=1)),
        timed(lambda: pm.sample(chains=4, model=switch, random_seed=1, progressbar=False)),
        10,
    )


def _lifetimes(rng: np.random.Generator) -> Iterator[Row]:
    model = bd.WeibullShapeScale(bd.Gamma(2, 1))
    for count in 100, 100_000:
        times = np.minimum(10 * rng.weibull(1.5, count), ends := rng.uniform(0, 30, count))
        yield from _lifetime_rows(model, times, times == ends)


def _lifetime_rows(
    model: bd.WeibullShapeScale, times: np.ndarray, censored: np.ndarray
) -> Iterator[Row]:
    job = f"WeibullShapeScale with its summary, {len(times):,} censored times"
    ours = best(lambda: model.fit(times, censored=censored).summary())
    data = stats.CensoredData.right_censored(times, censored)
    peer = "SciPy's maximum likelihood (no intervals)"
    yield Row(job, peer, ours, best(lambda: stats.weibull_min.fit(data, floc=0), repeats=1))
    if len(times) <= 1000:
        twin = model.to_pymc(times, censored=censored)
        sampled = best(lambda: pm.sample(chains=4, model=twin, progressbar=False), repeats=1)
        yield Row(job, "pm.sample", ours, sampled, 10)


def _sensitivity(rng: np.random.Generator) -> Iterator[Row]:
    x = rng.normal(size=100)
    model = bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 2, 2))

    def theirs() -> object:
        twin = model.to_pymc(x)
        tree = pm.sample(chains=4, model=twin, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(tree, model=twin, progressbar=False)
        pm.stats.compute_log_prior(tree, model=twin, progressbar=False)
        return az.psense_summary(tree)

    yield Row(
        "Power-scaling of a normal fit, 100 rows",
        "pm.sample and ArviZ",
        best(lambda: az.psense_summary(model.to_arviz(x, random_seed=1))),
        best(theirs, repeats=1),
        10,
    )


def run() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for count in 300, 1_000_000:
        yield from _formulas(rng, count)
    yield from _changepoints(rng)
    yield from _lifetimes(rng)
    yield from _sensitivity(rng)
    yield from _growth(rng)
