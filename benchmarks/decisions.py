"""Decisions, intervals and empirical Bayes, against what analysts write by hand."""

from collections.abc import Callable, Iterator

import numpy as np
import preliz as pz
import pymc as pm
import xarray as xr
from scipy import integrate, optimize, stats

import bayes_dens as bd

from .harness import Row, best, race, timed

DRAWS = 100_000


def _report(x: np.ndarray) -> tuple[np.ndarray, ...]:
    """What `compare` reports, from a row of draws for each arm."""
    top = x.max(axis=0)
    interval = np.quantile(x[1:] - x[0], [0.055, 0.945], axis=1)
    return (x == top).mean(axis=1), top.mean() - x.mean(axis=1), interval


def _simulate(alpha: np.ndarray, beta: np.ndarray) -> None:
    rng = np.random.default_rng(1)
    for a, b in zip(alpha, beta, strict=True):
        _report(rng.beta(a[:, None], b[:, None], (len(a), DRAWS)))


def _compare(segments: int, users: int, target: float) -> Row:
    rng = np.random.default_rng(0)
    n = rng.integers(users // 10, users, (segments, 3))
    k = rng.binomial(n, rng.uniform(0.02, 0.2, (segments, 1)) * [1, 1.02, 1.05])
    sales, visits = (xr.DataArray(v[None], dims=("row", "segment", "variant")) for v in (k, n))
    fit = bd.BetaBinomial().fit(sales, trials=visits, dim="row")
    return Row(
        f"`compare`, {segments:,} × 3 variants of up to {users:,} users",
        "Monte Carlo, 1e5 draws each",
        best(lambda: fit.compare(over="variant"), repeats=2),
        timed(lambda: _simulate(k + 1.0, n - k + 1.0)),
        target,
    )


def _log_normal(segments: int) -> Row:
    spend = np.random.default_rng(0).lognormal(3, 1, (1000, segments, 3))
    data = xr.DataArray(spend, dims=("row", "segment", "variant"))
    fit = bd.LogNormalMeanVariance("reference").fit(data, dim="row")
    p = fit.posterior.plain

    def simulate() -> None:
        rng = np.random.default_rng(1)
        for mu, kappa, alpha, beta in zip(p.mu, p.kappa, p.alpha, p.beta, strict=True):
            sigma2 = beta[:, None] / rng.standard_gamma(alpha[:, None], (3, DRAWS))
            _report(np.exp(rng.normal(mu[:, None], np.sqrt(sigma2 / kappa[:, None])) + sigma2 / 2))

    return Row(
        f"`compare` of log-normal means, {segments:,} × 3 variants",
        "Monte Carlo, 1e5 draws each",
        best(lambda: fit.compare(over="variant"), repeats=2),
        timed(simulate),
    )


def _hurdle() -> Iterator[Row]:
    visits = bd.datasets.checkout()
    model = bd.Hurdle(bd.BetaBernoulli(), bd.LogNormalMeanVariance("reference"))

    def by_hand() -> tuple[np.ndarray, ...]:
        logs = np.log(visits["spend"].where(visits["spend"] > 0)).groupby(visits["design"])
        return tuple(logs.agg(["size", "count", "mean", "var"]).to_numpy().T[..., None])

    def simulate() -> None:
        n, k, mean, variance = by_hand()
        rng = np.random.default_rng(1)
        sigma2 = variance * (k - 1) / rng.chisquare(k - 1, (3, DRAWS))
        amount = np.exp(rng.normal(mean, np.sqrt(sigma2 / k)) + sigma2 / 2)
        _report(rng.beta(1 + k, 1 + n - k, (3, DRAWS)) * amount)

    def fit() -> bd.Fit:
        return model.fit(visits["spend"], by=visits["design"])

    def nuts() -> None:
        twin = model.to_pymc(visits["spend"][:5000], by=visits["design"][:5000])
        pm.sample(model=twin, progressbar=False, random_seed=1, compute_convergence_checks=False)

    def decide_small() -> None:
        model.fit(visits["spend"][:5000], by=visits["design"][:5000]).compare("design")

    yield race("`Hurdle` fit, 90,000 visitors", "pandas groupby", fit, by_hand)
    yield race(
        "`Hurdle` fit and `compare`, 90,000 visitors",
        "pandas + Monte Carlo, 1e5 draws each",
        lambda: fit().compare("design"),
        simulate,
    )
    job = "`Hurdle` fit and `compare`, 5,000 visitors"
    yield Row(job, "`pm.sample`", best(decide_small), timed(nuts), 100)


def _pooled(
    job: str, fit: bd.HierarchicalFit, quantity: Callable[[xr.Dataset], xr.DataArray]
) -> Row:
    def simulate() -> None:
        drawn = fit.to_arviz(DRAWS, chains=1, random_seed=1).posterior.dataset
        _report(quantity(drawn).to_numpy()[0].T)

    ours = best(lambda: fit.compare("group"), repeats=2)
    return Row(f"Pooled `compare`, {job}", "1e5 draws from `to_arviz`", ours, best(simulate, 2), 1)


def _hierarchies() -> Iterator[Row]:
    spend = np.random.default_rng(0).lognormal(3, 1, 900)
    fit = bd.Hierarchical(bd.LogNormalMeanVariance).fit(spend, by=np.arange(900) % 18)
    yield _pooled("18 log-normal means", fit, lambda d: np.exp(d["mu"] + d["sigma2"] / 2))
    fit = bd.Hierarchical(bd.BetaBinomial).fit([20] * 7 + [15], trials=20, by=np.arange(8))
    yield _pooled("8 rates near 100%", fit, lambda d: d["p"])


def _rope() -> Row:
    fit = bd.BetaBinomial().fit([400, 460, 410], trials=4000, by={"arm": list("ABC")})
    p = fit.posterior.plain

    def simulate() -> None:
        x = np.random.default_rng(1).beta(p.alpha[:, None], p.beta[:, None], (3, DRAWS))
        _report(x)
        np.mean(np.abs(x[1:] - x[0]) < 0.01, axis=1)

    ours = best(lambda: fit.compare("arm", rope=0.01))
    return Row(
        "`compare` with `rope`, 3 variants", "Monte Carlo, 1e5 draws each", ours, best(simulate)
    )


def _plan(n: int) -> Row:
    def simulate() -> None:
        rng = np.random.default_rng(1)
        for k in rng.binomial(n, [0.1, 0.11], (4000, 2)):
            np.mean(rng.beta(1 + k[1], 1 + n - k[1], 4000) > rng.beta(1 + k[0], 1 + n - k[0], 4000))

    return Row(
        f"`plan`, 4,000 experiments of {n:,} rows an arm",
        "Monte Carlo, 4,000 draws each",
        best(lambda: bd.BetaBernoulli().plan({"A": 0.1, "B": 0.11}, n, random_seed=1), repeats=2),
        timed(simulate),
    )


def _hdi(family: str, most: float) -> Row:
    alpha, beta = np.round(most ** np.random.default_rng(0).uniform(0.25, 1, (2, 100_000)))
    ours, theirs, some = getattr(bd, family), getattr(pz, family), 200

    def loop() -> None:
        for a, b in zip(alpha[:some], beta[:some], strict=True):
            theirs(a, b).hdi(0.89, fmt="none")

    return Row(
        f"HDIs of 1e5 {family} posteriors, counts to {most:,.0f}",
        f"PreliZ loop (from {some})",
        best(lambda: ours(alpha, beta).hdi(), repeats=2),
        best(loop, repeats=1) * len(alpha) / some,
        50,
    )


def _pair() -> Row:
    a, b = stats.beta(8503, 36199), stats.beta(8280, 37211)
    ends = a.ppf([1e-12, 1 - 1e-12])
    return race(
        "`prob_greater`, one pair",
        "SciPy `quad`",
        lambda: bd.prob_greater(bd.Beta(8503, 36199), bd.Beta(8280, 37211)),
        lambda: integrate.quad(lambda x: a.pdf(x) * b.cdf(x), *ends, epsabs=1e-10),
    )


def _empirical(groups: int) -> Row:
    rng, labels = np.random.default_rng(0), np.arange(groups)
    n = rng.integers(10, 200, groups)
    k = rng.binomial(n, rng.beta(3, 20, groups))

    def loss(z: np.ndarray) -> float:
        return -stats.betabinom.logpmf(k, n, *np.exp(z)).sum()

    return race(
        f"`fit_prior`, {groups:,} binomial groups",
        "SciPy `minimize`",
        lambda: bd.BetaBinomial().fit_prior(k, trials=n, by=labels),
        lambda: optimize.minimize(loss, [0, 0], method="L-BFGS-B"),
    )


def run() -> Iterator[Row]:
    yield _compare(1000, 20_000, target=20)
    yield _compare(100, 100, target=20)
    yield _compare(100, 1_000_000, target=20)
    yield _compare(1, 20_000, target=2)
    yield _log_normal(100)
    yield _rope()
    yield from _hurdle()
    yield from _hierarchies()
    yield _plan(1000)
    yield _plan(10_000)
    yield _pair()
    yield _hdi("Beta", 1e3)
    yield _hdi("Beta", 1e6)
    yield _hdi("Gamma", 1e3)
    yield _empirical(70)
    yield _empirical(100_000)
