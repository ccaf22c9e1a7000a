"""Gaussian algebra against SciPy and NumPy; the vector models against their peers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from conjugate import distributions as peer
from conjugate import models as peer_models
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import LinearRegression

import bayes_dens as bd

from .harness import Row, race


def _parameters(rng: np.random.Generator, size: int, *batch: int) -> tuple[Any, Any]:
    root = rng.normal(size=(*batch, size, 2 * size))
    return rng.normal(size=(*batch, size)), root @ root.mT


def _densities(rng: np.random.Generator, count: int, size: int, target: float) -> Iterator[Row]:
    mu, cov = _parameters(rng, size)
    x, where = rng.normal(size=(count, size)), f"{count:,} points, d = {size}"
    yield race(
        f"MvNormal: build and logpdf, {where}",
        "SciPy",
        lambda: bd.MvNormal(mu, cov).logpdf(x),
        lambda: stats.multivariate_normal.logpdf(x, mu, cov),
        target,
    )


def _estimates(rng: np.random.Generator, count: int, size: int) -> Iterator[Row]:
    mu, cov = _parameters(rng, size)
    ours, theirs = bd.MvNormal(mu, cov), stats.multivariate_normal(mu, cov)
    x, where = ours.sample(count, rng), f"{count:,} points, d = {size}"
    yield race(
        f"MvNormal.sample, {where}",
        "SciPy",
        lambda: ours.sample(count, rng),
        lambda: theirs.rvs(count, rng),
    )
    for name, job in {
        "SciPy": lambda: stats.multivariate_normal(*stats.multivariate_normal.fit(x)),
        "scikit-learn": lambda: EmpiricalCovariance(store_precision=False).fit(x),
    }.items():
        yield race(f"MvNormal.fit, {where}", name, lambda: bd.MvNormal.fit(x), job)
    prior = peer.NormalInverseWishart(mu, 1, size + 2, cov)
    model = bd.MvNormalMeanCovariance(bd.NormalInverseWishart(mu, 1, size + 2, cov))
    yield race(
        f"MvNormalMeanCovariance posterior, {where}",
        "conjugate-models",
        lambda: model.fit(x).posterior,
        lambda: peer_models.multivariate_normal(X=x, prior=prior),
    )


def _conditionals(rng: np.random.Generator) -> Iterator[Row]:
    mu, cov = _parameters(rng, 5, 10_000)
    values, batch = rng.normal(size=(10_000, 2)), bd.MvNormal(mu, cov)
    given, rest = [1, 3], [0, 2, 4]
    known, across, free = np.ix_(given, given), np.ix_(rest, given), np.ix_(rest, rest)

    def loop() -> list[Any]:
        results = []
        for m, c, value in zip(mu, cov, values, strict=True):
            cross = c[across]
            gain = cross @ np.linalg.inv(c[known])
            results.append((m[rest] + gain @ (value - m[given]), c[free] - gain @ cross.T))
        return results

    fixed = dict(zip(given, values.T, strict=True))
    job = "10,000 different 5-d Gaussians"
    yield race(f"Condition {job}", "NumPy loop", lambda: batch.condition(fixed), loop, 20)
    yield race(
        f"Build and condition {job}",
        "NumPy loop",
        lambda: bd.MvNormal(mu, cov).condition(fixed),
        loop,
        20,
    )


def _matrices(rng: np.random.Generator) -> Iterator[Row]:
    scale = _parameters(rng, 4)[1]
    for ours, theirs in (
        (bd.Wishart(7.5, scale), stats.wishart(7.5, scale)),
        (bd.InverseWishart(7.5, scale), stats.invwishart(7.5, scale)),
    ):
        yield from _matrix_rows(rng, ours, theirs)


def _matrix_rows(rng: np.random.Generator, ours: Any, theirs: Any) -> Iterator[Row]:
    x, name = ours.sample(10_000, rng), type(ours).__name__
    yield race(
        f"{name}.sample, 10,000 of 4 × 4",
        "SciPy",
        lambda: ours.sample(10_000, rng),
        lambda: theirs.rvs(10_000, rng),
    )
    yield race(
        f"{name}.logpdf, 10,000 of 4 × 4",
        "SciPy",
        lambda: ours.logpdf(x),
        lambda: theirs.logpdf(x.T),
    )


def _regression(rng: np.random.Generator, count: int, size: int) -> Iterator[Row]:
    X = np.c_[np.ones(count), rng.normal(size=(count, size - 1))]
    y = X @ rng.normal(size=size) + rng.normal(size=count)
    model = bd.LinearRegression(bd.MvNormalInverseGamma(np.zeros(size), np.eye(size), 2, 2))
    prior = peer.NormalInverseGamma(np.zeros(size), 2, 2, delta_inverse=np.eye(size))
    for name, job in {
        "conjugate-models (normal equations)": lambda: peer_models.linear_regression(
            X=X, y=y, prior=prior
        ),
        "np.linalg.lstsq": lambda: np.linalg.lstsq(X, y),
        "scikit-learn": lambda: LinearRegression(fit_intercept=False).fit(X, y),
    }.items():
        title = f"LinearRegression posterior, {count:,} rows, {size} columns"
        target = 1.5 if "normal equations" in name else 2
        yield race(title, name, lambda: model.fit(y, X=X).posterior, job, target)


def _groups(rng: np.random.Generator, count: int, groups: int) -> Iterator[Row]:
    table, key = pd.DataFrame(rng.normal(size=(count, 3))), rng.integers(groups, size=count)
    model = bd.MvNormalMeanCovariance(bd.NormalInverseWishart(np.zeros(3), 1, 5, np.eye(3)))
    yield race(
        f"MvNormalMeanCovariance by group, {count:,} rows, {groups:,} groups",
        "pandas groupby mean and cov",
        lambda: model.fit(table, by=key).posterior,
        lambda: ((grouped := table.groupby(key)).mean(), grouped.cov()),
    )


def run() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for count, size, target in ((10, 3, 2), (10**6, 2, 3), (10**6, 10, 3), (10**6, 100, 1)):
        yield from _densities(rng, count, size, target)
    yield from _conditionals(rng)
    for count, size in ((100, 3), (10**6, 3), (200_000, 30)):
        yield from _estimates(rng, count, size)
    yield from _matrices(rng)
    for count, size in ((100, 3), (10**6, 10), (100_000, 100)):
        yield from _regression(rng, count, size)
    for count, groups in ((10**6, 10), (200_000, 2_000)):
        yield from _groups(rng, count, groups)
