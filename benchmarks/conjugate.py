"""Conjugate fits through every way in, against conjugate-models with pandas, Polars or NumPy.

Each peer computes only the statistics and the update. Ours also validates every value.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr
from conjugate import distributions as peer
from conjugate import models
from scipy import stats

import bayes_dens as bd

from .harness import Row, fresh, in_turn, race

RNG = np.random.default_rng(1)
COIN = bd.BetaBernoulli(bd.Beta(2, 2))
NORMAL = bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 1, 1))
POISSON = bd.GammaPoisson(bd.Gamma(1, 1))


def _coin(n: Any, heads: Any) -> Any:
    return models.binomial_beta(n=n, x=heads, prior=peer.Beta(2, 2))


def _normal(n: Any, total: Any, squares: Any) -> Any:
    prior = peer.NormalInverseGamma(mu=0, alpha=1, beta=1, nu=1)
    return models.normal(x_total=total, x2_total=squares, n=n, prior=prior)


def _small() -> Iterator[Row]:
    flips = RNG.integers(0, 2, 100)
    ways = {"list": flips.tolist(), "NumPy": flips, "pandas": pd.Series(flips)}
    for way, data in (ways | {"Polars": pl.Series(flips), "xarray": xr.DataArray(flips)}).items():
        total = sum if way == "list" else lambda values: int(values.sum())
        yield race(
            f"Fit and interval, 100 flips, {way}",
            "conjugate-models",
            lambda data=data: COIN.fit(data).posterior.eti(0.95),
            lambda d=data, t=total: _coin(len(d), t(d)).dist.ppf([0.025, 0.975]),
            target=5,
        )
    yield race(
        "Fit alone, 100 flips",
        "conjugate-models",
        lambda: COIN.fit(flips).posterior,
        lambda: _coin(len(flips), flips.sum()),
    )
    start = "import numpy as np; x = np.arange(100) % 2; "
    ours = "import bayes_dens as bd; bd.BetaBernoulli().fit(x).posterior.eti()"
    theirs = (
        "from conjugate import distributions as d, models as m; "
        "m.binomial_beta(n=100, x=x.sum(), prior=d.Beta(1, 1)).dist.ppf([0.055, 0.945])"
    )
    yield Row(
        "The first fit in a new process",
        "conjugate-models",
        *in_turn(*(partial(fresh, start + code) for code in (ours, theirs)), repeats=2),
    )


def _large() -> Iterator[Row]:
    x, counts = RNG.normal(5, 2, 10**7), RNG.poisson(3, 10**7)
    for way, data in {
        "NumPy": x,
        "pandas": pd.Series(x),
        "Polars": pl.Series(x),
        "xarray": xr.DataArray(x),
    }.items():
        yield race(
            f"Normal fit, 1e7 values, {way}",
            f"{way} mean + var",
            lambda data=data: NORMAL.fit(data).posterior,
            lambda data=data: (data.mean(), data.var()),
            target=1.5 if way == "Polars" else 2,
        )
    listed = x[: 10**6].tolist()
    yield race(
        "Normal fit, list of 1e6",
        "NumPy mean + var",
        lambda: NORMAL.fit(listed).posterior,
        lambda: ((array := np.array(listed)).mean(), array.var()),
    )
    cube = xr.DataArray(x.reshape(1000, -1), dims=("site", "trial"))
    yield race(
        "Normal fits, 1,000 × 1e4 by `dim=`",
        "xarray mean + var",
        lambda: NORMAL.fit(cube, dim="trial").posterior,
        lambda: (cube.mean("trial"), cube.var("trial")),
    )
    yield race(
        "Poisson fit and evidence, 1e7 counts",
        "SciPy's log likelihood",
        lambda: POISSON.fit(counts).log_evidence,
        lambda: stats.poisson.logpmf(counts, counts.mean()).sum(),
    )
    yield race(
        "Poisson fit alone, 1e7 counts",
        "conjugate-models",
        lambda: POISSON.fit(counts).posterior,
        lambda: models.poisson_gamma(x_total=counts.sum(), n=len(counts), prior=peer.Gamma(1, 1)),
    )


def _groups() -> Iterator[Row]:
    def coins(table: pd.DataFrame) -> Any:
        sums = table.groupby("key")["flip"].agg(["size", "sum"])
        return _coin(sums["size"].to_numpy(), sums["sum"].to_numpy())

    def normals(table: pd.DataFrame) -> Any:
        n, mean, var = table.groupby("key")["x"].agg(["size", "mean", "var"]).to_numpy().T
        return _normal(n, n * mean, (n - 1) * var + n * mean**2)

    for rows, groups in ((10**7, 10**5), (1000, 10)):
        keys, size = (
            RNG.integers(0, groups, rows),
            "1e7 rows in 1e5" if rows > 1000 else "1,000 rows in 10",
        )
        table = pd.DataFrame({"flip": RNG.integers(0, 2, rows), "x": RNG.normal(size=rows)})
        names = pd.Categorical.from_codes(keys, [f"user {i}" for i in range(groups)])
        for kind, key in {
            "integer": keys,
            "categorical": names,
            "string": names.astype("str"),
        }.items():
            table["key"] = key
            yield race(
                f"Coins, {size} {kind} groups",
                "pandas + conjugate-models",
                lambda t=table: COIN.fit(t["flip"], by=t["key"]).posterior,
                partial(coins, table),
                target=4 if rows > 1000 and kind == "integer" else 2,
            )
        table["key"] = keys
        yield race(
            f"Normals, {size} integer groups",
            "pandas + conjugate-models",
            lambda t=table: NORMAL.fit(t["x"], by=t["key"]).posterior,
            partial(normals, table),
            target=4 if rows > 1000 else 2,
        )
        frame = pl.from_pandas(table)
        yield race(
            f"Coins, {size} integer groups, Polars",
            "Polars group_by",
            lambda f=frame: COIN.fit(f["flip"], by=f["key"]).posterior,
            lambda f=frame: f.group_by("key").agg(pl.len(), pl.col("flip").sum()).sort("key"),
        )


def _as_it_arrives() -> Iterator[Row]:
    def weighted(x: np.ndarray, counts: np.ndarray) -> Any:
        mean = np.average(x, weights=counts)
        return mean, np.average((x - mean) ** 2, weights=counts)

    x, counts = RNG.normal(5, 2, 10**6), RNG.integers(1, 50, 10**6)
    yield race(
        "Normal fit, 1e6 weighted values",
        "NumPy weighted mean + var",
        lambda: NORMAL.fit(x, weights=counts).posterior,
        partial(weighted, x, counts),
        target=1,
    )
    n, mean, sd, keys = counts[:1000] + 1, x[:1000], RNG.uniform(1, 2, 1000), np.arange(1000)

    def interval() -> Any:
        p = _normal(n, n * mean, (n - 1) * sd**2 + n * mean**2)
        scale = np.sqrt(p.beta / (p.alpha * p.nu))
        return stats.t.interval(0.89, 2 * p.alpha, p.mu, scale)

    yield race(
        "`fit_summary` with intervals, 1,000 groups",
        "conjugate-models + SciPy",
        lambda: NORMAL.fit_summary(n=n, mean=mean, std=sd, by=keys).posterior["mu"].eti(),
        interval,
        target=1,
    )


def _distributions() -> Iterator[Row]:
    x, ours, theirs = RNG.random(10**6), bd.Beta(16, 38), stats.beta(16, 38)
    for size, at in (("one point", 0.3), ("1e6 points", x)):
        for method in ("logpdf", "cdf"):
            times = in_turn(*(partial(getattr(one, method), at) for one in (ours, theirs)))
            yield Row(f"Beta `{method}`, {size}", "frozen SciPy", *times)


def run() -> Iterator[Row]:
    for part in (_small, _large, _groups, _as_it_arrives, _distributions):
        yield from part()
