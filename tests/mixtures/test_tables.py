"""A fit on real tables: gaps, masks, names and outliers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import integrate, stats

import bayes_dens as bd

from .helpers import clusters, posterior

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HOLED = pd.DataFrame({"waiting": [66, 80, 55], "eruptions": [np.nan, 4.4, np.nan]}, list("aab"))


def test_impute_gives_the_conditional_mean(faithful):
    best = bd.GaussianMixture(2).fit_ml(faithful, random_seed=1)
    grid = np.linspace(-1, 8, 901)
    mean = np.average(grid, weights=best.pdf(np.c_[grid, np.full_like(grid, 66)]))
    filled = best.impute([[np.nan, 66], [np.nan, np.nan]])
    np.testing.assert_allclose(filled, [[mean, 66], best.mean()], rtol=1e-6)


def test_impute_keeps_the_container_and_its_labels(fit):
    values = fit.impute(HOLED.to_numpy()[:, ::-1])[:, 0]
    expected = HOLED.assign(eruptions=values)
    pd.testing.assert_frame_equal(fit.impute(HOLED), expected)
    assert HOLED["eruptions"].isna().sum() == 2
    assert fit.impute(pl.from_pandas(HOLED)).equals(pl.from_pandas(expected))
    assert fit.impute(pa.table(HOLED.to_dict("list"))).equals(pa.table(expected.to_dict("list")))
    xr.testing.assert_identical(fit.impute(xr.DataArray(HOLED)), xr.DataArray(expected))
    np.testing.assert_array_equal(fit.impute(HOLED.to_dict("list"))["eruptions"], values)
    pd.testing.assert_series_equal(fit.impute(HOLED.iloc[0]), expected.iloc[0])
    pd.testing.assert_frame_equal(fit.impute(expected), expected)


def test_impute_fills_a_vector():
    best = bd.GaussianMixture(1).fit_ml([1.0, 2, 6])
    assert best.impute(pl.Series("x", [1, None])).to_list() == pytest.approx([1, 3])
    assert best.impute(pd.Series([None, 1.0], [7, 4])).to_dict() == pytest.approx({7: 3, 4: 1})


def test_predict_is_a_mask_on_its_table(fit):
    assert HOLED[fit.predict(HOLED) == 1]["waiting"].tolist() == [80]
    assert HOLED.groupby(fit.predict(HOLED)).size().to_dict() == {0: 2, 1: 1}
    table = pl.from_pandas(HOLED)
    assert table.filter(fit.predict(table) == 1)["waiting"].to_list() == [80]


def test_estimates_are_labelled(fit):
    assert fit.estimates["mu"].sel(component=1, feature="waiting") == fit.mu[1, 1]
    assert fit.estimates["cov"].sel(component=0).to_pandas().loc["waiting", "eruptions"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("seen", [0, 3])
def test_a_cluster_that_lacks_a_column_mixes_at_once(seen):
    X = np.random.default_rng(0).normal(size=(400, 2)) + np.repeat([0, 12], 200)[:, None]
    X[200 + seen :, 1] = np.nan
    fit = posterior(X, 2)
    assert fit.converged
    if not seen:  # the mean keeps its Cauchy prior
        draws = fit.idata.posterior["mu"].sel(component=1, feature=1)
        prior = stats.cauchy(fit.prior.location[1], 2.5 * fit.prior.unit[1])
        assert stats.kstest(draws.to_numpy().ravel(), prior.cdf).statistic < 0.04


@pytest.mark.slow
def test_a_mostly_missing_column_has_the_posterior_of_its_regression():
    """Under a conjugate prior, the residual variance is inverse gamma given the seen rows."""
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 200)
    X[5:, 1] = np.nan
    prior = bd.NormalInverseWishart([0, 0], 1, 5, np.eye(2))
    cov = posterior(X, 1, prior=prior).idata.posterior["cov"].to_numpy().reshape(-1, 2, 2)
    total = X[:5].sum(axis=0)
    psi = np.eye(2) + X[:5].T @ X[:5] - np.outer(total, total) / 6
    exact = stats.invgamma(5, scale=0.5 / np.linalg.inv(psi)[1, 1])
    assert stats.kstest(1 / np.linalg.inv(cov)[:, 1, 1], exact.cdf).statistic < 0.04


def test_the_display_names_a_component_of_one_row(fit):
    best = bd.GaussianMixture(2, "tied").fit_ml(np.r_[clusters((0, 1, 99)), 80], random_seed=1)
    assert "Component 1 holds only a row or two" in repr(best)
    assert "outliers=True" in repr(best)
    assert "a row or two" not in repr(fit)
    with pytest.raises(ValueError, match="outliers=True"):
        fit.outlier_probability([2, 60])


@pytest.fixture(scope="module")
def named():
    x = pd.Series(np.r_[clusters((0, 1, 60), (8, 1, 40)), 300, -90], name="x")
    labels = ["$low"] * 3 + [None] * 57 + ["high"] * 3 + [None] * 39
    model = bd.GaussianMixture(2, outliers=True)
    return x, model.fit(x, labels=labels, draws=300, random_seed=1, progressbar=False)


def test_outliers_and_names_reach_every_result(named):
    x, fit = named
    assert x[fit.outlier_probability(x) > 0.5].tolist() == [300, -90]
    assert fit.predict([0, 8]).tolist() == ["$low", "high"]
    assert pd.isna(fit.predict([1e9, None])).tolist() == [False, True]
    assert (fit.predict(x)[60:100] == "high").all()
    np.testing.assert_allclose(fit.predict_proba(x).sum("component"), 1)
    assert fit.weights.sum() == pytest.approx(1)
    assert {"mu[high, x]", "outlier_weight"} <= set(fit.summary().index)
    assert "weights[high]" in fit.modes
    assert fit.idata.posterior["mu"].sel(component="high").mean() == pytest.approx(8, abs=0.5)
    assert fit.coclustering([300, 301])[0, 1] < 0.01
    legend = fit.plot(Figure().subplots()).get_legend().get_texts()
    assert any(entry.get_text().startswith("high") for entry in legend)


def test_the_density_with_a_background_is_one_distribution(named):
    _, fit = named
    angle = np.linspace(-np.pi / 2, np.pi / 2, 2001)[1:-1]
    x = 10 * np.tan(angle)
    mass = integrate.cumulative_simpson(fit.pdf(x) * 10 / np.cos(angle) ** 2, x=angle, initial=0)
    assert mass[-1] == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(fit.cdf(x[::100]), mass[::100], atol=1e-4)
    shares = np.array([0.005, 0.5, 0.995])
    below = (fit.sample(100_000, 1)[:, None] < fit.ppf(shares)).mean(axis=0)
    assert (abs(below - shares) < 4 * np.sqrt(shares * (1 - shares) / 1e5)).all()


def test_outliers_and_names_are_saved(named, tmp_path):
    x, fit = named
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.to_arviz(), fit.to_arviz())
    assert repr(loaded) == repr(fit)
    pd.testing.assert_series_equal(loaded.outlier_probability(x), fit.outlier_probability(x))
