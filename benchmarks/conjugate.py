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

from .harness import Row, best, fresh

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
        yield Row(
            f"Fit and interval, 100 flips, {way}",
            "conjugate-models",
            best(lambda data=data: COIN.fit(data).posterior.eti(0.95)),
            best(lambda d=data, t=total: _coin(len(d), t(d)).dist.ppf([0.025, 0.975])),
        )
    yield Row(
        "Fit alone, 100 flips",
        "conjugate-models",
        best(lambda: COIN.fit(flips).posterior),
        best(lambda: _coin(len(flips), flips.sum())),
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
        *(best(partial(fresh, start + code)) for code in (ours, theirs)),
    )


def _large() -> Iterator[Row]:
    x, counts = RNG.normal(5, 2, 10**7), RNG.poisson(3, 10**7)
    ours = best(lambda: NORMAL.fit(x).posterior)
    yield Row("Normal fit, 1e7 values", "NumPy mean + var", ours, best(lambda: (x.mean(), x.var())))
    for way, data in {
        "pandas": pd.Series(x),
        "Polars": pl.Series(x),
        "xarray": xr.DataArray(x),
    }.items():
        yield Row(
            f"Normal fit, 1e7 values, {way}",
            f"{way} mean + var",
            best(lambda data=data: NORMAL.fit(data).posterior),
            best(lambda data=data: (data.mean(), data.var())),
        )
    listed = x[: 10**6].tolist()
    yield Row(
        "Normal fit, list of 1e6",
        "NumPy mean + var",
        best(lambda: NORMAL.fit(listed).posterior),
        best(lambda: ((array := np.array(listed)).mean(), array.var())),
    )
    cube = xr.DataArray(x.reshape(1000, -1), dims=("site", "trial"))
    yield Row(
        "Normal fits, 1,000 × 1e4 by `dim=`",
        "xarray mean + var",
        best(lambda: NORMAL.fit(cube, dim="trial").posterior),
        best(lambda: (cube.mean("trial"), cube.var("trial"))),
    )
    yield Row(
        "Poisson fit and evidence, 1e7 counts",
        "SciPy's log likelihood",
        best(lambda: POISSON.fit(counts).log_evidence),
        best(lambda: stats.poisson.logpmf(counts, counts.mean()).sum(), repeats=2),
    )
    yield Row(
        "Poisson fit alone, 1e7 counts",
        "conjugate-models",
        best(lambda: POISSON.fit(counts).posterior),
        best(
            lambda: models.poisson_gamma(
                x_total=counts.sum(), n=len(counts), prior=peer.Gamma(1, 1)
            )
        ),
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
            yield Row(
                f"Coins, {size} {kind} groups",
                "pandas + conjugate-models",
                best(lambda t=table: COIN.fit(t["flip"], by=t["key"]).posterior, repeats=2),
                best(partial(coins, table), repeats=2),
            )
        table["key"] = keys
        yield Row(
            f"Normals, {size} integer groups",
            "pandas + conjugate-models",
            best(lambda t=table: NORMAL.fit(t["x"], by=t["key"]).posterior),
            best(partial(normals, table)),
        )
        frame = pl.from_pandas(table)
        yield Row(
            f"Coins, {size} integer groups, Polars",
            "Polars group_by",
            best(lambda f=frame: COIN.fit(f["flip"], by=f["key"]).posterior),
            best(lambda f=frame: f.group_by("key").agg(pl.len(), pl.col("flip").sum()).sort("key")),
        )


def _distributions() -> Iterator[Row]:
    x, ours, theirs = RNG.random(10**6), bd.Beta(16, 38), stats.beta(16, 38)
    for size, at in (("one point", 0.3), ("1e6 points", x)):
        for method in ("logpdf", "cdf"):
            times = (best(partial(getattr(one, method), at)) for one in (ours, theirs))
            yield Row(f"Beta `{method}`, {size}", "frozen SciPy", *times)


def run() -> Iterator[Row]:
    for part in (_small, _large, _groups, _distributions):
        yield from part()
