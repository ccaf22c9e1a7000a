"""Maximum likelihood against published fits."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_dens as bd

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_old_faithful_matches_mclust(faithful):
    fit = bd.GaussianMixture(2).fit_ml(faithful, resolution=0, random_seed=1)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(-1130.2639601859, abs=1e-6)
    assert fit.logpdf(faithful).sum() == pytest.approx(fit.log_likelihood)
    assert fit.bic == pytest.approx(2322.192, abs=1e-3)


@pytest.mark.parametrize("method", ["fit", "fit_ml"])
@pytest.mark.parametrize("step", [0, 5])
def test_cdf_and_ppf_are_those_of_the_density(faithful, method, step):
    x = (faithful["waiting"] / 5).round() * 5 if step else faithful["waiting"]
    fit = getattr(bd.GaussianMixture(2), method)(x, resolution=step, random_seed=1)
    grid = np.linspace(0, 75, 301)
    assert fit.cdf(75) == pytest.approx(integrate.simpson(fit.pdf(grid), x=grid), abs=1e-4)
    masses = np.array([[1e-9, 0.3], [0.5, 0.999]])
    np.testing.assert_allclose(fit.cdf(fit.ppf(masses)), masses, rtol=1e-5)
    assert fit.ppf([0, 1]).tolist() == [-np.inf, np.inf]
    assert np.isnan(fit.cdf([np.nan, 60])).tolist() == [True, False]
    with pytest.raises(ValueError, match="cdf is for one column, but this fit has 2"):
        bd.GaussianMixture(2).fit_ml(faithful, random_seed=1).cdf(3)


def test_tied_waiting_times_match_mixtools(faithful):
    fit = bd.GaussianMixture(2, "tied").fit_ml(faithful["waiting"], resolution=0, random_seed=1)
    assert fit.log_likelihood == pytest.approx(-1034.002, abs=1e-3)
    np.testing.assert_allclose(fit.weights, [0.3608498, 0.6391502], atol=1e-5)
    np.testing.assert_allclose(fit.mu[:, 0], [54.61364, 80.09031], atol=1e-3)
    np.testing.assert_allclose(np.sqrt(fit.cov), 5.869089, atol=1e-4)


def test_galaxies_match_sbic():
    velocity = bd.datasets.galaxies()["velocity"].replace(26960, 26690)  # as R's MASS has it
    fit = bd.GaussianMixture(3).fit_ml(velocity / 1000, random_seed=1)
    assert fit.log_likelihood == pytest.approx(-203.1792, abs=1e-4)


def test_one_diagonal_component_is_each_column_s_normal(faithful):
    fit = bd.GaussianMixture(1, "diag").fit_ml(faithful, resolution=0)
    expected = sum(stats.norm.logpdf(x, *stats.norm.fit(x)).sum() for _, x in faithful.items())
    assert fit.log_likelihood == pytest.approx(expected)
    assert fit.n_parameters == 4


def test_rounded_values_have_the_likelihood_of_their_intervals():
    x = np.random.default_rng(0).normal(3, 0.6, 300).round()
    mu, sd = stats.norm.fit(stats.CensoredData.interval_censored(x - 0.5, x + 0.5))
    fit = bd.GaussianMixture(1).fit_ml(x)
    np.testing.assert_allclose([fit.mu.item(), fit.cov.item() ** 0.5], [mu, sd], atol=1e-4)
    chances = stats.norm.cdf(x + 0.5, mu, sd) - stats.norm.cdf(x - 0.5, mu, sd)
    assert fit.log_likelihood == pytest.approx(np.log(chances).sum(), abs=1e-4)
    assert fit.logpdf(x).sum() == pytest.approx(fit.log_likelihood)


def test_ties_cannot_raise_the_likelihood_above_their_frequencies():
    x = np.repeat([0, 1, 2], 50)
    fit = bd.GaussianMixture(4).fit_ml(x, random_seed=1)
    assert fit.log_likelihood == pytest.approx(150 * np.log(1 / 3), abs=0.05)
    with pytest.warns(UserWarning, match="no maximum"):
        assert np.isfinite(bd.GaussianMixture(4).fit_ml(x, resolution=0, random_seed=1).bic)


def test_an_outlier_does_not_get_a_spike_of_its_own():
    x = np.r_[np.random.default_rng(0).normal([0, 5], 1, (100, 2)).ravel(), 12]
    assert bd.GaussianMixture(2).fit_ml(x, random_seed=1).cov.min() > 0.5


def test_stopping_early_is_reported():
    x = np.random.default_rng(0).normal([0, 1.5], 1, (2000, 2)).ravel()
    with pytest.warns(UserWarning, match="max_iter"):
        assert not bd.GaussianMixture(2).fit_ml(x, max_iter=2, random_seed=1).converged
