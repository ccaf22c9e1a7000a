"""Rounded values, missing cells and frequency weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_dens as bd

from .helpers import FULL_THEN_SLOW, clusters, posterior, recall, slow

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_rounded_values_keep_their_spread():
    x = clusters((0.3, 0.7, 3000), (8.6, 0.7, 3000)).round()
    for fit in posterior(x, 2), bd.GaussianMixture(2).fit_ml(x, random_seed=1):
        assert fit.resolution == {0: 1}
        np.testing.assert_allclose(fit.cov.ravel() ** 0.5, 0.7, rtol=0.03)
        np.testing.assert_allclose(fit.pdf(np.arange(-6, 16)).sum(), 1)


@pytest.mark.parametrize(
    ("x", "step"),
    [
        ([0, 1, 1, 0], 1),
        ([10, 20, 20, 50, 1e20], 10),
        ([0.3, 0.1 + 0.2, 0.4, 0.7], 0.1),
        (np.r_[np.arange(40), 3, 7.001], 1),
        ([1, 2, 4, 7], 0),
    ],
)
def test_the_step_is_found_from_ties(x, step):
    for sign in 1, -1:
        fit = bd.GaussianMixture(1).fit_ml(sign * np.array(x))
        assert fit.resolution[0] == pytest.approx(step)


def test_resolution_is_matched_by_name(faithful):
    def steps(resolution):
        return list(
            bd.GaussianMixture(1).fit_ml(faithful, resolution=resolution).resolution.values()
        )

    assert steps({"waiting": 5}) == [pytest.approx(1 / 60, rel=0.05), 5]
    assert steps(pd.Series({"waiting": 0, "eruptions": 0.1})) == steps([0.1, 0]) == [0.1, 0]
    for bad, message in [
        ({"wait": 1}, "names 'wait'"),
        (-1, "zero or more"),
        ([1], "one for each"),
    ]:
        with pytest.raises(ValueError, match=message):
            steps(bad)


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
@pytest.mark.parametrize("values", [2, slow(5)])
def test_an_irrelevant_coarse_column_does_not_take_over(rng, covariance, values):
    truth = np.repeat([0, 1], 100)
    X = np.c_[rng.normal(size=(200, 2)) + 8 * truth[:, None], rng.integers(0, values, 200)]
    fit = posterior(X, 2, covariance)
    assert recall(fit, X, truth) == 1
    assert recall(bd.GaussianMixture(2, covariance).fit_ml(X, random_seed=1), X, truth) == 1
    assert "Rounded: 2 to 1" in repr(fit)
    np.testing.assert_array_equal(fit.idata.observed_data["x"], X)


@pytest.mark.slow
def test_penguins_sex_does_not_hide_their_species():
    penguins = bd.datasets.penguins().dropna()
    X = penguins.filter(regex="_mm|_g").assign(male=penguins["sex"].str.lower() == "male")
    assert recall(posterior(X, 3), X, penguins["species"]) > 0.9


@pytest.mark.slow
def test_one_repeated_value_among_continuous_ones_is_a_cluster():
    x = clusters((0, 0, 50), (5, 1, 50))
    with pytest.warns(UserWarning, match="point mass at 0"):
        assert recall(posterior(x, 2), x, x != 0) == 1
    assert 0 < posterior(x, 2, resolution=0.01).cov[0].item() < 1e-4


def test_partly_missing_rows_inform_the_fit_and_have_memberships(faithful, fit):
    X = faithful.astype(float)
    X.iloc[::5, 0] = np.nan
    holed = posterior(X, 2)
    assert (holed.n, holed.n_missing) == (272, 0)
    np.testing.assert_allclose(holed.mu, fit.mu, rtol=0.02)
    np.testing.assert_allclose(holed.predict_proba(X).sum("component"), 1)
    grid = np.linspace(-1, 8, 1801)
    marginal = np.trapezoid(holed.pdf(np.c_[grid, np.full_like(grid, 66)]), grid)
    assert holed.pdf([np.nan, 66]) == pytest.approx(marginal, rel=1e-6)


@pytest.mark.slow
def test_cells_that_are_missing_by_another_s_value_cause_no_bias(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1500)
    X[X[:, 0] > 0.3, 1] = np.nan
    assert np.nanmean(X[:, 1]) < -0.4
    for fit in posterior(X, 1), bd.GaussianMixture(1).fit_ml(X):
        np.testing.assert_allclose(fit.mu[0], 0, atol=0.1)
        np.testing.assert_allclose(fit.cov[0], [[1, 0.8], [0.8, 1]], atol=0.12)


def test_weights_are_repeats(faithful):
    counts = faithful["waiting"].value_counts()
    values = counts.index.to_series()
    binned = posterior(values, 2, weights=counts.sort_index())  # matched by label
    repeated = posterior(values.repeat(counts), 2)
    assert (binned.n, binned.prior) == (272, repeated.prior)
    np.testing.assert_array_equal(binned.packed, repeated.packed)
    assert binned.loo().elpd == repeated.loo().elpd
    assert binned.to_arviz().log_likelihood.sizes["row"] == 272


def test_maximum_likelihood_recovers_a_mixture_from_a_huge_histogram():
    truth = stats.Mixture([stats.Normal(), stats.Normal(mu=4, sigma=0.5)], weights=[0.3, 0.7])
    centres = np.arange(-8, 9, 0.75)
    counts = np.round(1e12 * (truth.cdf(centres + 0.375) - truth.cdf(centres - 0.375)))
    fit = bd.GaussianMixture(2).fit_ml(centres, weights=counts, random_seed=1)
    found = np.r_[fit.weights, fit.mu.ravel(), fit.cov.ravel() ** 0.5]
    np.testing.assert_allclose(found, [0.3, 0.7, 0, 4, 1, 0.5], atol=1e-4)
    with pytest.raises(ValueError, match="Use fit_ml"):
        posterior(centres, 2, weights=counts)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "one count for each of the 3 rows"),
        ([1, 0.5, 2], "whole numbers"),
        ([1, -1, 2], "zero or more"),
        ([1, None, 2], "weights must be"),
        ([0, 0, 0], "no rows"),
        (pd.Series([1, 2, 3], [0, 1, 5]), "labels of weights"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        posterior(pd.Series([1.0, 2, 4]), 2, weights=weights)
