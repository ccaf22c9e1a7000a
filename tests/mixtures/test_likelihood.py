"""Maximum likelihood against published fits."""

import numpy as np
import pytest
from scipy import stats

import bayes_dens as bd

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_old_faithful_matches_mclust(faithful):
    fit = bd.GaussianMixture(2).fit_ml(faithful, random_seed=1)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(-1130.2639601859, abs=1e-6)
    assert fit.logpdf(faithful).sum() == pytest.approx(fit.log_likelihood)
    assert fit.bic == pytest.approx(2322.192, abs=1e-3)


def test_tied_waiting_times_match_mixtools(faithful):
    fit = bd.GaussianMixture(2, "tied").fit_ml(faithful["waiting"], random_seed=1)
    assert fit.log_likelihood == pytest.approx(-1034.002, abs=1e-3)
    np.testing.assert_allclose(fit.weights, [0.3608498, 0.6391502], atol=1e-5)
    np.testing.assert_allclose(fit.mu[:, 0], [54.61364, 80.09031], atol=1e-3)
    np.testing.assert_allclose(np.sqrt(fit.cov), 5.869089, atol=1e-4)


def test_galaxies_match_sbic():
    velocity = bd.datasets.galaxies()["velocity"].replace(26960, 26690)  # as R's MASS has it
    fit = bd.GaussianMixture(3).fit_ml(velocity / 1000, random_seed=1)
    assert fit.log_likelihood == pytest.approx(-203.1792, abs=1e-4)


def test_one_diagonal_component_is_each_column_s_normal(faithful):
    fit = bd.GaussianMixture(1, "diag").fit_ml(faithful)
    expected = sum(stats.norm.logpdf(x, *stats.norm.fit(x)).sum() for _, x in faithful.items())
    assert fit.log_likelihood == pytest.approx(expected)
    assert fit.n_parameters == 4


def test_ties_are_held_at_a_floor_with_a_warning():
    with pytest.warns(UserWarning, match="no maximum"):
        fit = bd.GaussianMixture(4).fit_ml(np.repeat([0, 1, 2], 50), random_seed=1)
    assert np.isfinite(fit.log_likelihood)
    assert fit.cov.min() > 0.05


def test_an_outlier_does_not_get_a_spike_of_its_own():
    x = np.r_[np.random.default_rng(0).normal([0, 5], 1, (100, 2)).ravel(), 12]
    assert bd.GaussianMixture(2).fit_ml(x, random_seed=1).cov.min() > 0.5


def test_stopping_early_is_reported():
    x = np.random.default_rng(0).normal([0, 1.5], 1, (2000, 2)).ravel()
    with pytest.warns(UserWarning, match="max_iter"):
        assert not bd.GaussianMixture(2).fit_ml(x, max_iter=2, random_seed=1).converged
