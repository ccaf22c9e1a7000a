"""Results that could be wrong without a word."""

import re
import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens.conjugate import loo

from .test_contract import CASES, keys

NORMAL = bd.NormalMeanVariance("reference")
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: type(case.model).__name__)


def test_one_thin_cell_leaves_the_others():
    fit = NORMAL.fit([1.0, 2, 4, 3, 5, 9, 7], by={"g": list("aaabbbc")})
    table = fit.summary(ci_kind="hdi").drop(columns="g")
    assert table.loc[["mu[c]", "sigma2[c]"]].isna().all(axis=None)
    np.testing.assert_allclose(
        table.loc["mu[b]"], NORMAL.fit([3, 5, 9]).summary(ci_kind="hdi").loc["mu"]
    )
    assert "1 of 3 groups" in repr(fit) and "mu[a]" in fit._repr_html_()
    assert fit.plot().has_data()
    with pytest.raises(bd.ImproperError, match="group 'c'"):
        _ = fit.posterior


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_float32_columns_that_are_collinear_to_their_precision(hold, tmp_path):
    free = np.random.default_rng(0).normal(5, 1, (200, 3)).astype(np.float32)
    summed = np.column_stack([free[:, :2], free[:, 0] + free[:, 1]])
    vectors, line = bd.MvNormalMeanCovariance("reference"), bd.LinearRegression("reference", True)
    vectors.fit(hold(summed[:100])).save(tmp_path / "fit.nc")
    resumed = bd.load(tmp_path / "fit.nc").update(hold(summed[100:]))
    table = dict(zip("abcy", [*summed.T, free[:, 2]], strict=True))
    for fit in (
        resumed,
        line.fit(free[:, 2], X=hold(summed)),
        line.fit_formula("y ~ a + b + c", table),
    ):
        with pytest.raises(bd.ImproperError, match="collinear"):
            _ = fit.posterior
    assert vectors.fit(hold(free)).posterior.mu == pytest.approx(free.mean(axis=0), rel=1e-6)
    assert line.fit(free[:, 2], X=hold(free[:, :2])).posterior.size == 3


@each_case
def test_a_bayes_factor_needs_the_same_data(case):
    rows = np.arange(len(case.data))
    same = case.fit(rows[::-1], by=keys(case))
    expected = float(same.log_evidence.sum() - case.fit().log_evidence)
    assert same.bayes_factor(null=case.fit(), log=True) == pytest.approx(expected)
    if not isinstance(case.model, bd.UniformBound):  # whose maximum cannot show it
        with pytest.raises(ValueError, match="same data"):
            same.bayes_factor(null=case.fit([0 if i in (1, 2) else i for i in rows]))


def test_a_bayes_factor_between_models_needs_the_same_data():
    times, gamma = np.array([2.0, 3, 7]), bd.Gamma(1, 1)
    joint = bd.NormalInverseGamma(0, 1, 1, 1)
    line = bd.LinearRegression(bd.MvNormalInverseGamma([0], [[1]], 1, 1))
    pairs = [
        (bd.GammaExponential(gamma).fit, bd.GammaRate(gamma, 2).fit),
        (bd.GammaPoisson(gamma).fit, bd.BetaGeometric().fit),
        (bd.LogNormalMeanVariance(joint).fit, bd.WeibullScale(bd.InverseGamma(1, 1), 2).fit),
        (bd.NormalMeanVariance(joint).fit, lambda y: line.fit(y, X=[1, 2, 3])),
    ]
    for one, two in pairs:
        assert 0 < one(times).bayes_factor(null=two(times[::-1])) < np.inf
        with pytest.raises(ValueError, match="same data"):
            one(times).bayes_factor(null=two(times * [1, 1, 2]))
    centred = 1e9 * stats.zscore(np.random.default_rng(0).normal(size=1000))
    fit = bd.NormalMeanVariance(joint).fit
    assert fit(centred).bayes_factor(null=fit(np.sort(centred)), log=True) == pytest.approx(
        0, abs=1e-6
    )


def test_the_standard_error_of_loo_is_arvizs():
    result = NORMAL.loo([1.0, 2, 4, 3, 5, 9, 7])
    theirs = result.elpd_i.azstats.loo_summary(result.elpd_i)
    assert (result.elpd, result.se) == pytest.approx(theirs[:2])


@each_case
def test_loo_does_not_depend_on_its_blocks(case, monkeypatch):
    whole = case.model.loo(case.data, by=keys(case), **case.extras)
    monkeypatch.setattr(loo, "CHUNK", 1)
    blocks = case.model.loo(case.data, by=keys(case), **case.extras)
    np.testing.assert_allclose(blocks.elpd_i, whole.elpd_i, rtol=1e-10)


def test_loo_of_a_wide_table_takes_little_memory():
    table = np.random.default_rng(0).normal(size=(3000, 30))
    tracemalloc.start()
    bd.MvNormalMeanCovariance("reference").loo(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_censored_rows_are_not_drawn_as_events():
    arm = bd.datasets.leukaemia().query("treatment == '6-MP'")
    fit = bd.GammaExponential("reference").fit(arm["weeks"], censored=arm["censored"])
    steps = fit.plot_predictive(arm["weeks"], censored=arm["censored"]).lines[0]
    times = stats.CensoredData.right_censored(arm["weeks"], arm["censored"])
    np.testing.assert_allclose(steps.get_ydata()[1:], stats.ecdf(times).sf.probabilities)
    with pytest.raises(TypeError, match="censored="):
        fit.plot_predictive(arm["weeks"])


def test_a_forest_leaves_room_for_a_title():
    ax = bd.BetaBernoulli().fit([1, 0, 1], by=list("abc")).plot_forest()
    title = ax.set_title("Rates")
    plt.gcf().canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert not any(
        legend.overlaps(each.get_window_extent()) for each in (title, ax.xaxis.label, ax)
    )


def test_a_model_shows_only_what_users_and_authors_need():
    manual = (Path(__file__).parents[2] / "docs").glob("*.md")
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in manual)))
    for case in CASES:
        shown = {name for name in dir(case.model) if not name.startswith("_")}
        assert (
            {"fit", "check", "prior", *case.model.known} <= shown <= words | set(case.model.known)
        )
        assert len(shown) <= 20
        assert not shown & {"update", "statistics", "predict", "simulate", "log_likelihood", "twin"}


@pytest.mark.parametrize(
    ("hook", "advice"),
    [
        ("update", r"fit\.update\(more\)"),
        ("predict", r"fit\(data\)\.predictive\(\)"),
        ("simulate", r"\.sample\(size\)"),
        ("statistics", r"fit\(data\)\.statistics"),
        ("log_likelihood", r"model\.loo\(data\)"),
        ("maximum_likelihood", r"\.mle"),
    ],
)
def test_a_hook_that_is_taken_for_a_verb_names_the_right_call(hook, advice):
    for case in CASES:
        for call in lambda f: f([1, 0]), lambda f: f(data=[1, 0]), lambda f: f():
            with pytest.raises(TypeError, match=advice):
                call(getattr(case.model, hook))


def test_a_fit_draws_what_its_model_draws():
    for case in CASES:
        data, extras = case.rows(slice(None))
        whole = case.model.to_arviz(data, draws=5, pointwise=False, random_seed=1, **extras)
        own = case.model.fit(data, **extras).to_arviz(draws=5, random_seed=1)
        assert list(own.children) == ["posterior"] and own.posterior.equals(whole.posterior)


def test_a_long_legend_covers_no_curve():
    keys = np.arange(130) % 13
    ax = bd.GammaPoisson(bd.Gamma(1, 1)).fit(keys % 5, by=keys).plot_predictive()
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert not legend.overlaps(ax.get_window_extent())
    assert all(ax.figure.bbox.contains(*corner) for corner in legend.corners())
    plt.close(ax.figure)


def test_a_log_normal_predictive_is_not_dwarfed_by_its_pole():
    fit = bd.LogNormalMeanVariance("reference").fit(np.exp(np.linspace(-1, 1, 12)))
    ax = fit.plot_predictive()
    assert ax.get_ylim()[1] < 2 * fit.predictive().pdf(np.linspace(0.1, 3)).max()
    plt.close(ax.figure)
