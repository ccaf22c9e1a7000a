"""Junk in one argument of a public call gives a result or our own error, never a silent NaN."""

import datetime
import functools
import traceback
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import bayes_dens as bd

PACKAGE = str(Path(bd.__file__).parent)
JUNK = [
    None, "a", "", b"1", -1, 0, 1.5, True, 1e308, 10**400, 1j, np.inf, np.nan, object(),
    [], [[]], [1, "a"], [None], [[1, 2], [3]], [[[1.0]]], [1, 2, 3, 4, 5, 6, 7], [{}], [[1, 2], [3, 4]],
    {}, {"a": 1}, {1, 2}, (), datetime.date(2020, 1, 1), np.array(1.0), np.array(["a", "b", "c"]),
    np.zeros((0, 2)), np.ones((3, 3)), np.ones((3, 1, 2)), np.array([1, 2, 3], dtype="datetime64[D]"),
    np.zeros(3, dtype=[("a", float)]), pd.NA, pd.Series([], dtype=float), pd.Series([1, 2, 3], index=[0, 0, 1]),
    pd.Series([1, 2], index=["p", "q"]), pd.Series([[1], [2], [3]]), pd.DataFrame(),
    pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}), pd.DataFrame([[1, 2]] * 3, columns=["a", "a"]),
    pd.Series([1, 0, 1], pd.MultiIndex.from_tuples([(0, 0), (0, 1), (1, 0)])),
    pl.Series([[1], [2], [3]]), pl.Series([None] * 3), pl.DataFrame({"a": ["x"] * 3}), pl.LazyFrame({"a": [1]}),
    xr.DataArray(1.0), xr.DataArray([1, 2, 3], dims="draw"), xr.Dataset({"a": 1}), bd.Beta(1, 1), bd.Beta,
]  # fmt: skip

X, POINTS = [1.0, 2.0, 4.0], np.array([[0, 1], [2, 2], [1, 5], [3, 1], [4, 4.5], [2, 7]])
GAMMA, EYE = bd.Gamma(2, 2), np.eye(2)
COIN, POISSON = bd.BetaBernoulli(), bd.GammaPoisson(GAMMA)
NORMAL = bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 2, 2))
REGRESSION = bd.LinearRegression(bd.MvNormalInverseGamma([0, 0], EYE, 2, 2))
ARMS = COIN.fit([1, 0, 1], by={"arm": list("aab")})
POOLING = bd.Hierarchical(bd.NormalMean)
GAUSSIAN = bd.MvNormal([0, 1], EYE, names=["a", "b"])

#: A function and valid keyword arguments, each of which is replaced in turn.
CALLS = {
    "Beta": (bd.Beta, {"alpha": 1, "beta": [1, 2]}),
    "Dirichlet": (bd.Dirichlet, {"a": [1, 2], "names": ["a", "b"]}),
    "NormalGamma": (bd.NormalGamma, {"mu": 0, "kappa": 1, "alpha": 1, "beta": 1}),
    "MvNormal": (bd.MvNormal, {"mu": [0, 0], "cov": EYE, "names": None}),
    "Wishart": (bd.Wishart, {"nu": 3, "V": EYE}),
    "ppf": (ARMS.posterior.ppf, {"q": 0.5}),
    "hdi": (GAMMA.hdi, {"prob": 0.5}),
    "sample": (ARMS.posterior.sample, {"size": 2, "random_seed": 1}),
    "sel": (ARMS.posterior.sel, {"arm": "a"}),
    "marginal of a joint": (lambda key: NORMAL.prior[key], {"key": "mu"}),
    "marginal of a Dirichlet": (lambda key: bd.Dirichlet({"a": 1, "b": 2})[key], {"key": "a"}),
    "logpdf": (GAMMA.logpdf, {"x": 1}),
    "joint logpdf": (NORMAL.prior.logpdf, {"mu": 0, "sigma2": 1}),
    "Dirichlet logpdf": (bd.Dirichlet({"a": 1, "b": 2}).logpdf, {"x": [0.5, 0.5]}),
    "category pmf": (bd.DirichletCategorical().fit(["a", "b"]).predictive().pmf, {"x": "a"}),
    "NormalMean": (lambda **k: bd.NormalMean(**k).fit(X), {"prior": bd.Normal(0, 1), "sigma": 1}),
    "WeibullScale": (lambda **k: bd.WeibullScale(**k).fit(X), {"prior": "reference", "alpha": 1}),
    "MvNormalMean": (lambda **k: bd.MvNormalMean(**k).fit(POINTS), {"prior": GAUSSIAN, "cov": EYE}),
    "coin fit": (COIN.fit, {"data": [1, 0, 1], "by": None, "dim": None, "success": None}),
    "labels fit": (COIN.fit, {"data": list("yny"), "by": pd.Series(list("aab")), "success": "y"}),
    "Poisson fit": (POISSON.fit, {"data": pd.Series([1, 0, 3]), "exposure": X, "by": None}),
    "batch fit": (
        POISSON.fit,
        {"data": xr.DataArray(np.ones((3, 2))), "exposure": 1, "by": None, "dim": "dim_0"},
    ),
    "binomial fit": (bd.BetaBinomial().fit, {"data": [1, 0, 3], "trials": 3}),
    "categorical fit": (
        bd.DirichletCategorical().fit,
        {"data": list("aab"), "by": None, "dim": None},
    ),
    "multinomial fit": (
        bd.DirichletMultinomial().fit,
        {"data": [[1, 2]] * 3, "by": None, "dim": None},
    ),
    "vector fit": (bd.MvNormalMeanCovariance("reference").fit, {"data": POINTS, "by": None}),
    "regression fit": (REGRESSION.fit, {"data": X, "X": POINTS[:3], "by": None}),
    "update": (ARMS.update, {"data": [1, 0, 1], "by": {"arm": list("abc")}}),
    "weights": (NORMAL.fit, {"data": X, "weights": [1, 2, 0]}),
    "fit_summary": (NORMAL.fit_summary, {"n": [3, 4], "mean": [0, 1], "std": [1, 2], "by": None}),
    "discount": (NORMAL.fit(X).update, {"data": X, "discount": 0.5}),
    "pool": (ARMS.pool, {"over": "arm"}),
    "merge": (ARMS.merge, {"other": ARMS}),
    "fit sel": (ARMS.sel, {"arm": "a"}),
    "predictive": (ARMS.predictive, {"trials": 3}),
    "regression predictive": (REGRESSION.fit(X, X=POINTS[:3]).predictive, {"X": [1, 2]}),
    "summary": (ARMS.summary, {"ci_prob": 0.5, "ci_kind": "hdi"}),
    "compare": (ARMS.compare, {"over": "arm", "var_name": "p", "baseline": "a", "best": "max"}),
    "bayes_factor": (ARMS.bayes_factor, {"null": 0.5}),
    "joint bayes_factor": (NORMAL.fit(X).bayes_factor, {"null": 0.5}),
    "prob_greater": (bd.prob_greater, {"a": GAMMA, "b": GAMMA}),
    "expected_loss": (bd.expected_loss, {"a": GAMMA, "b": GAMMA}),
    "loo": (NORMAL.loo, {"data": X, "by": None}),
    "fit_prior": (COIN.fit_prior, {"data": [1, 0, 1], "by": [0, 0, 1], "hyperprior": None}),
    "Hierarchical": (bd.Hierarchical, {"model": bd.NormalMean, "hyperprior": None}),
    "pooled fit": (
        POOLING.fit,
        {"data": X, "sigma": 1, "by": [0, 1, 2], "within": None, "random_seed": 1},
    ),
    "moderators": (
        lambda X, new: POOLING.fit([1, 2, 4, 3], sigma=1, by=range(4), X=X).new_group(new),
        {"X": [0, 1, 3, 7], "new": [2]},
    ),
    "pooled bayes_factor": (
        bd.Hierarchical(bd.GammaPoisson).fit([1, 5, 2], by=[0, 1, 2]).bayes_factor,
        {"null": {"sd": 0}},
    ),
    "hyperprior": (lambda prior: bd.Hierarchical(bd.NormalMean, {"sd": prior}), {"prior": GAMMA}),
    "ranks": (
        POOLING.fit(X, sigma=1, by=[0, 1, 2]).ranks,
        {"over": None, "var_name": None, "best": "max", "draws": 10},
    ),
    "to_arviz": (POISSON.to_arviz, {"data": [1, 0, 3], "by": None, "draws": 5, "chains": 2}),
    "check": (COIN.check, {"data": [1, 0, 1], "by": None, "claim": None, "methods": ["density"]}),
    "bd.check": (
        bd.check,
        {
            "model": COIN.to_pymc([1]),
            "claim": bd.Beta(2, 1),
            "methods": ["density"],
            "log_evidence": None,
        },
    ),
    "check_conditionals": (
        bd.check_conditionals,
        {"model": COIN.to_pymc([1]), "conditionals": {"p": bd.Beta(2, 1)}},
    ),
    "check_draws": (bd.check_draws, {"model": COIN.to_pymc([1]), "draws": {"p": [0.5, 0.6]}}),
    "check_sampler": (
        functools.partial(bd.check_sampler, draws=200),
        {"model": COIN.to_pymc([1]), "step": lambda state, data, rng: {"p": rng.random()}},
    ),
    "identify": (bd.identify, {"model": COIN.to_pymc([1])}),
    "load": (bd.load, {"path": None}),
    "plot": (ARMS.plot, {"ax": None}),
    "plot_learning": (COIN.plot_learning, {"data": [1, 0, 1], "sizes": None}),
    "plot_predictive": (NORMAL.fit(X).plot_predictive, {"data": X}),
    "MvNormal.fit": (bd.MvNormal.fit, {"X": POINTS}),
    "marginal": (GAUSSIAN.marginal, {"keys": ["a"]}),
    "condition": (GAUSSIAN.condition, {"values": {"a": 1}}),
    "condition values": (lambda value: GAUSSIAN.condition({"a": value}), {"value": 1}),
    "affine": (GAUSSIAN.affine, {"A": EYE, "b": [0, 1]}),
    "product": (GAUSSIAN.product, {"other": GAUSSIAN}),
    "mahalanobis": (GAUSSIAN.mahalanobis, {"x": [0, 1], "y": None}),
    "LinearGaussian": (
        lambda y, **k: bd.LinearGaussian(**k).posterior(y),
        {"prior": GAUSSIAN, "A": EYE, "b": [0, 1], "cov": EYE, "y": [0, 1]},
    ),
    "Histogram": (
        lambda X, x, **k: bd.Histogram(**k).fit(X).logpdf(x),
        {"bins": 2, "X": X, "x": 2},
    ),
    "KernelDensity": (
        lambda X, x, **k: bd.KernelDensity(**k).fit(X).logpdf(x),
        {"bandwidth": 1, "X": X, "x": 2},
    ),
    "NearestNeighbors": (
        lambda X, x, **k: bd.NearestNeighbors(**k).fit(X).logpdf(x),
        {"k": 2, "X": X, "x": 2},
    ),
    "mixture": (
        lambda X, x, **k: bd.GaussianMixture(**k).fit_ml(X, random_seed=1).logpdf(x),
        {"n_components": 1, "covariance": "full", "X": POINTS, "x": [0, 1]},
    ),
    "compare_densities": (
        lambda estimators, X: bd.compare_densities(estimators, X),
        {"estimators": {"one": bd.MvNormal}, "X": np.arange(30.0)},
    ),
}


def has_gap(value):
    try:
        return bool(np.any(pd.isna(np.asarray(value, dtype=object))))
    except ValueError:
        return False


def fault(function, arguments, junk):
    """What is wrong with the outcome of the call, if anything."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            result = function(**arguments)
            result = result.posterior if isinstance(result, bd.Fit) else result
            repr(result)
            plt.close("all")
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        ours = last.filename.startswith(PACKAGE) and last.line.startswith("raise")
        fine = isinstance(error, OSError) or (ours and isinstance(error, ValueError | TypeError))
        return (
            None
            if fine
            else f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}: {error}"[
                :160
            ]
        )
    values = list(result.arrays.values()) if hasattr(result, "arrays") else [result]
    numbers = [v for v in values if isinstance(v, float | np.ndarray | xr.DataArray | pd.DataFrame)]
    return "NaN" if any(map(has_gap, numbers)) and not has_gap(junk) else None


@pytest.mark.parametrize("name", CALLS)
def test_junk_in_each_argument(name):
    function, valid = CALLS[name]
    faults = [
        f"{key}={' '.join(repr(junk).split())[:40]}: {found}"
        for key in valid
        for junk in JUNK
        if (found := fault(function, valid | {key: junk}, junk))
    ]
    assert not faults, "\n".join(faults)


@settings(max_examples=600)
@given(
    st.sampled_from(
        [(name, key) for name, (_, valid) in CALLS.items() for key in valid if "plot" not in name]
    ),
    hnp.arrays(
        st.sampled_from(["float64", "float32", "int8", "uint64", "bool"]),
        hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
    ),
)
def test_any_array_in_any_argument(place, junk):
    function, valid = CALLS[place[0]]
    assert fault(function, valid | {place[1]: junk}, junk) is None
