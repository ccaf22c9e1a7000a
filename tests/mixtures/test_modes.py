"""Rival modes get draws in proportion to their mass."""

import numpy as np
import pytest
from scipy import special

import bayes_dens as bd
from bayes_dens.mixtures import sampling as sampling
from bayes_dens.mixtures import tuning

from .helpers import clusters, posterior

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.slow
def test_a_minor_mode_gets_its_exact_share():
    """Two components for three tight clusters: the middle one joins the left or the right."""
    prior = bd.NormalInverseGamma(0, 1e-4, 1, 0.01)
    pattern = np.linspace(-0.1, 0.1, 20)
    left, middle, right = pattern - 10, pattern, pattern + 10.9

    def log_mass(*parts):
        return sum(bd.NormalMeanVariance(prior).fit(part).log_evidence for part in parts)

    exact = special.softmax(
        [log_mass(np.r_[left, middle], right), log_mass(left, np.r_[middle, right])]
    )
    assert 0.02 < exact[1] < 0.05
    x = np.r_[left, middle, right]
    fit = posterior(x, 2, prior=prior, resolution=0)
    assert fit.converged and "jumps" in fit.sampler
    np.testing.assert_allclose(fit.modes["mass"], exact, atol=4 * fit.modes["mcse"].max())
    assert fit.modes["mcse"].max() < 0.005
    np.testing.assert_allclose(fit.modes[["mu[0, 0]", "mu[1, 0]"]], [[-5, 10.9], [-10, 5.45]], 0.05)
    np.testing.assert_allclose(fit.coclustering([-10, 0, 10.9])[1, [0, 2]], exact, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_mode_that_leaves_a_component_empty_gets_its_exact_share(seed):
    """Under so vague a prior, a component of its own hardly repays the second of three clusters."""
    prior = bd.NormalInverseGamma(0, 1e-20, 1, 0.01)
    pattern = np.linspace(-0.1, 0.1, 10)
    left, middle, right = pattern, pattern + 0.8, pattern + 10

    def log_mass(*parts):
        fits = [bd.NormalMeanVariance(prior).fit(part) for part in parts]
        return sum(fit.log_evidence + special.gammaln(fit.n + 1) for fit in fits)

    exact = special.expit(log_mass(np.r_[left, middle], right) - log_mass(left, middle, right))
    assert 0.05 < exact < 0.5
    fit = posterior(np.r_[left, middle, right], 3, prior=prior, resolution=0, random_seed=seed)
    assert fit.converged
    assert fit.coclustering([0, 0.8])[0, 1] == pytest.approx(exact, abs=0.04)


@pytest.fixture(scope="module")
def symmetric():
    half = clusters((10, 1, 100), (0, 1, 50))
    return np.r_[half, -half]


@pytest.mark.slow
def test_mirror_images_share_the_mass(symmetric):
    fit = posterior(symmetric, 2, chains=1)
    np.testing.assert_allclose(fit.modes["mass"], [0.5, 0.5], atol=0.08)
    assert "2 posterior modes" in repr(fit)


@pytest.mark.parametrize("chains", [1, 4])
def test_modes_that_no_move_crosses_are_reported(symmetric, monkeypatch, chains):
    monkeypatch.setattr(tuning, "jump_cost", lambda *_: np.inf)
    monkeypatch.setattr(sampling, "_MAX_THIN", 2)
    with pytest.warns(UserWarning, match="different modes.*cannot be trusted.*select_components"):
        fit = posterior(symmetric, 2, draws=200, chains=chains)
    assert not fit.converged
    assert "NOT converged" in repr(fit)


def test_a_negligible_mode_gets_no_draws(fit):
    lopsided = posterior(clusters((-30, 1, 100), (0, 1, 100), (10, 1, 100)), 2)
    np.testing.assert_allclose(lopsided.mu[:, 0], [-30, 5], atol=0.3)
    assert lopsided.modes["mass"].tolist() == fit.modes["mass"].tolist() == [1]


def test_coclustering_keeps_labels_and_gaps(fit, faithful):
    X = faithful.loc[[0, 2, 1, 9]].astype(float)
    X.loc[9] = np.nan
    together = fit.coclustering(X)
    assert together.dims == ("index", "index_bis")
    np.testing.assert_allclose(together[:3, :3], [[1, 1, 0], [1, 1, 0], [0, 0, 1]], atol=1e-3)
    assert together.sel(index=9).isnull().all() and together.sel(index_bis=9).isnull().all()
