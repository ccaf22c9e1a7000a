"""Frequency tables, summaries, pooling and discounting give the fit of the rows behind them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_dens as bd
from bayes_dens.conjugate import POSITIVE, Column

from .test_contract import CASES, assert_same, keys

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: type(case.model).__name__)
COPIES = st.lists(st.integers(0, 4), min_size=10, max_size=10).map(np.array)
NORMAL = bd.NormalMeanVariance("reference")


def assert_same_posterior(first, second):
    for key, value in first.posterior.plain.shown().items():
        np.testing.assert_allclose(value, second.posterior.plain.shown()[key], 1e-10, 1e-13)


@each_case
@settings(max_examples=8)
@given(weights=COPIES, gap=st.integers(0, 9), grouped=st.booleans())
def test_weights_equal_repeated_rows(case, weights, gap, grouped):
    weights[:2] += 1  # so that both groups occur
    data, rows = case.data.astype(float), np.arange(10).repeat(weights)
    data[gap] = np.nan
    by = keys(case) if grouped else None
    weighted = case.model.fit(data, weights=weights, by=by, **case.extras)
    repeated = case.model.fit(data[rows], by=by[rows] if grouped else None, **case.rows(rows)[1])
    assert_same(weighted, repeated, rtol=1e-10)
    np.testing.assert_array_equal(weighted.n_missing, repeated.n_missing)


@each_case
@settings(max_examples=8)
@given(copies=COPIES, parts=st.lists(st.integers(0, 2), min_size=10, max_size=10).map(np.array))
def test_a_summary_equals_its_rows_or_is_refused(case, copies, parts):
    copies[:2] += 1
    rows = np.arange(10).repeat(copies)
    groups = pd.DataFrame(case.data[rows]).groupby([keys(case)[rows], parts[rows]])
    mean, std = groups.mean(), groups.std()[0]
    summary = {"n": groups.size(), "std": std, "by": mean.index.get_level_values(0)}
    summary["mean"] = mean if case.data.ndim > 1 else mean[0]
    if case.model.from_summary is None:
        with pytest.raises(TypeError, match="do not determine"):
            case.model.fit_summary(**summary)
        return
    fit, whole = (
        case.model.fit_summary(**summary),
        case.model.fit(case.data[rows], by=keys(case)[rows]),
    )
    assert_same_posterior(fit, whole)
    point = whole.sel(group="a").posterior.mean()
    np.testing.assert_allclose(
        fit.bayes_factor(point, log=True), whole.bayes_factor(point, log=True), atol=1e-9
    )
    if case.model.from_summary.has_evidence:
        np.testing.assert_allclose(fit.log_evidence, whole.log_evidence, rtol=1e-10)
    else:
        with pytest.raises(ValueError, match="no evidence"):
            _ = fit.merge(whole).log_evidence


def test_newcomb_from_his_summary():
    """Gelman et al., Bayesian Data Analysis, section 3.2."""
    fit = NORMAL.fit_summary(n=66, mean=26.2, std=10.8)
    assert fit.posterior["mu"].eti(0.95) == pytest.approx((23.6, 28.8), abs=0.06)
    with pytest.raises(TypeError, match="std="):
        NORMAL.fit_summary(n=66, mean=26.2)
    with pytest.raises(ValueError, match="std is missing"):
        NORMAL.fit_summary(n=[66, 2], mean=[26.2, 3], std=[10.8, None])


def test_huge_weights_keep_their_digits():
    fit = NORMAL.fit([1e9, 1e9 + 2, 0], weights=[10**15, 10**15, 0]).update([1e9 + 1e6], weights=1)
    assert fit.mle["sigma2"] == pytest.approx(1 + (1e6 - 1) ** 2 / 2e15, rel=1e-12)
    outlier_last = NORMAL.fit([0, 2, 1e6], weights=[10**15, 10**15, 1])
    assert outlier_last.mle["sigma2"] == pytest.approx(fit.mle["sigma2"], rel=1e-12)


def test_weights_reach_dask_the_twin_and_leave_one_out():
    counts = pd.Series(list("abacab")).value_counts()
    model = bd.DirichletCategorical()
    assert model.fit(counts.index, weights=counts).posterior == bd.Dirichlet(
        {"a": 4, "b": 3, "c": 2}
    )
    x, weights = np.array([1.0, 4, 2]), np.array([3, 1, 2])
    lazy = NORMAL.fit(da.from_array(x, 2), weights=da.from_array(weights, 1))
    assert_same_posterior(lazy, NORMAL.fit(x.repeat(weights)))
    assert NORMAL.loo(x, weights=weights).elpd == pytest.approx(NORMAL.loo(x.repeat(weights)).elpd)
    assert NORMAL.check(x, weights=weights, methods=["density"], random_seed=1).verdict == "agree"
    with pytest.raises(ValueError, match="limit is 50,000,000"):
        NORMAL.loo(x, weights=10**9)
    with pytest.raises(ValueError, match="whole numbers"):
        NORMAL.fit(x, weights=[0.5, 1, 1])


def test_a_sum_that_bypasses_the_weights_is_refused():
    class Careless(bd.GammaExponential):
        data = Column(POSITIVE)

        def statistics(self, rows, x, censored):
            return {"events": rows.count, "exposure": x.sum()}

    with pytest.raises(ValueError, match=r"use rows\.sum"):
        Careless("reference").fit([1, 2], weights=[3, 1])


@each_case
def test_pooling_a_key_equals_leaving_it_out(case):
    by = {"third": np.arange(10) % 3, "letter": keys(case)}
    fit = case.fit(by=by)
    assert_same(fit.pool("third"), case.fit(by={"letter": by["letter"]}), rtol=1e-10)
    assert_same(fit.pool("letter").pool("third"), case.fit(), rtol=1e-10)


def test_pooling_refuses_a_key_that_the_model_differs_along():
    by = {"lab": ["a", "b", "a"], "day": [1, 1, 2]}
    fit = bd.NormalMean("reference", {"a": 1, "b": 2}).fit([1, 2, 3], by=by)
    assert fit.pool("day").posterior.mean().to_numpy().tolist() == [2, 2]
    with pytest.raises(ValueError, match="sigma has a value for each"):
        fit.pool("lab")


@each_case
def test_a_discount_of_a_half_undoes_a_doubling(case, tmp_path):
    data, extras = case.rows(slice(6, None))
    doubled = case.fit(np.arange(6).repeat(2), by=keys(case)[:6].repeat(2))
    doubled.update(data, by=keys(case)[6:], discount=0.5, **extras).save(tmp_path / "fit.nc")
    fit = bd.load(tmp_path / "fit.nc")
    assert_same_posterior(fit, case.fit(by=keys(case)))
    with pytest.raises(ValueError, match="discounted"):
        _ = fit.log_evidence


def test_a_discounted_stream_follows_a_change():
    fit = bd.BetaBernoulli().fit([1] * 100)
    for _ in range(40):
        fit = fit.update([0] * 9 + [1], discount=0.75)
    assert fit.n == pytest.approx(40, abs=0.01) and fit.mle == pytest.approx(0.1, abs=1e-3)
    assert "fit to 40 observations" in repr(fit)
