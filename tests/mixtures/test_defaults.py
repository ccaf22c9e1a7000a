"""The default prior and starts, on clusters that are plain to see but easy to miss."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize

import bayes_dens as bd

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def posterior(X, k, covariance="full"):
    return bd.GaussianMixture(k, covariance).fit(X, random_seed=1, progressbar=False)


def recall(fit, X, truth):
    """The share of its rows that the worst cluster has in a component of its own."""
    table = pd.crosstab(np.asarray(truth), np.asarray(fit.predict(X)), normalize="index").to_numpy()
    assert table.shape[1] >= len(table)
    return table[optimize.linear_sum_assignment(-table)].min()


@pytest.mark.parametrize(("sd", "gap"), [(1e-2, 1), (1e-3, 1), (1e-6, 1e-5)])
def test_narrow_clusters_beside_a_wide_one_keep_their_width(rng, sd, gap):
    x = np.r_[rng.normal(0, sd, 200), rng.normal(gap, sd, 200), rng.normal(10, 1, 200)]
    np.testing.assert_allclose(posterior(x, 3).cov.ravel() ** 0.5, [sd, sd, 1], rtol=0.1)


@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("narrow", [10, 5])
def test_a_narrow_cluster_does_not_merge_wide_ones(rng, covariance, narrow):
    truth, sd = np.repeat(range(3), 100), np.ones((3, 10))
    sd[0, :narrow] = 1e-3
    X = rng.normal(size=(300, 10)) * sd[truth]
    X[:, 0] += 8 * truth
    fit = posterior(X, 3, covariance)
    assert recall(fit, X, truth) == 1
    assert fit.prior.batch_shape == (2,)
    np.testing.assert_allclose(np.diagonal(fit.cov, 0, 1, 2) ** 0.5, sd, rtol=0.25)


@pytest.mark.parametrize(("k", "rows", "gap"), [(2, 50, 8 * np.eye(20)[0]), (3, 30, 4)])
def test_few_rows_in_many_dimensions(rng, k, rows, gap):
    truth = np.repeat(range(k), rows)
    X = rng.normal(size=(k * rows, 20)) + truth[:, None] * gap
    assert recall(posterior(X, k), X, truth) == 1


def test_one_outlier_among_many_rows_gets_the_spare_component(rng):
    x = np.r_[rng.normal(0, 1, 1000), rng.normal(9, 1, 1000), 18]
    assert recall(posterior(x, 3), x, np.repeat(range(3), [1000, 1000, 1])) > 0.99


@pytest.mark.parametrize("covariance", ["full", "diag", "tied"])
@pytest.mark.parametrize("values", [2, 3, 5])
def test_an_irrelevant_coarse_column_does_not_take_over(rng, covariance, values):
    truth = np.repeat([0, 1], 200)
    X = np.c_[rng.normal(size=(400, 2)) + 8 * truth[:, None], rng.integers(0, values, 400)]
    fit = posterior(X, 2, covariance)
    assert recall(fit, X, truth) == 1
    assert "ties in column 2 " in repr(fit)
    np.testing.assert_array_equal(fit.idata.observed_data["x"], X)


def test_an_indicator_divides_the_rows_if_nothing_else_does(rng):
    truth = np.repeat([0, 1], 200)
    X = np.c_[rng.normal(size=400), truth]
    assert recall(posterior(X, 2), X, truth) == 1


def test_penguins_sex_does_not_hide_their_species():
    penguins = bd.datasets.penguins().dropna()
    X = penguins.filter(regex="_mm|_g").assign(male=penguins["sex"].str.lower() == "male")
    assert recall(posterior(X, 3), X, penguins["species"]) > 0.9


def test_spare_components_do_not_settle_on_rounded_values(rng):
    fit = posterior(rng.normal(0, 1, 500).round(), 3)
    assert fit.cov.min() > 1 / 12


@pytest.fixture
def awkward(rng):
    """Clusters of two kinds, and an indicator."""
    x = np.r_[rng.normal(0, 1e-3, 60), rng.normal(10, 1, 60)]
    return np.c_[x, rng.integers(0, 2, 120)]


def test_kinds_and_spread_ties_ignore_units_origin_and_row_order(awkward):
    scale = np.array([1e-6, 1e4])
    fit, moved = posterior(awkward, 2), posterior(awkward[::-1] * scale + [1, -7], 2)
    assert fit.prior.batch_shape == (2,)
    np.testing.assert_allclose(moved.prior.psi / np.outer(scale, scale), fit.prior.psi, rtol=1e-4)
    np.testing.assert_allclose(moved.prior.kappa, fit.prior.kappa, rtol=1e-4)


def test_kinds_and_spread_ties_are_saved(awkward, tmp_path):
    fit = posterior(awkward, 2)
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert (repr(loaded), repr(loaded.prior)) == (repr(fit), repr(fit.prior))
    xr.testing.assert_identical(loaded.to_arviz(), fit.to_arviz())


def test_every_k_is_scored_on_the_same_spread_rows(rng):
    x = rng.normal(0, 0.6, 500).round()
    table = bd.select_components(x, [1, 2], random_seed=1, progressbar=False)
    assert table["elpd_diff"].abs().max() < 10


def test_a_stray_row_of_a_wide_cluster_does_not_outbid_a_narrow_cluster(rng):
    truth = np.repeat(range(3), 30)
    centres = np.outer([0, 0.012, 12], np.ones(10) / np.sqrt(10))
    X = centres[truth] + rng.normal(size=(90, 10)) * np.array([[1e-3], [1e-3], [1]])[truth]
    assert recall(posterior(X, 3), X, truth) == 1
