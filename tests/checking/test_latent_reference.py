"""Checks of latent Gaussian models, whose draws come from Laplace HMC. The oracle is quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_dens as bd

COUNTS = np.array([0, 1, 3, 7, 20])


@pytest.fixture(scope="module")
def model():
    """Five log rates, too many for the package's quadrature, and not conjugate."""
    with pm.Model() as made:
        pm.Poisson("y", pm.math.exp(pm.Normal("x", 1, 2, shape=5)), observed=COUNTS)
    return made


@pytest.fixture(scope="module")
def right():
    """Draws of each log rate by its own inverse CDF."""
    grid = np.linspace(-12, 5, 20_001)
    density = stats.norm.pdf(grid, 1, 2) * stats.poisson.pmf(COUNTS[:, None], np.exp(grid))
    uniform = np.random.default_rng(1).random((5, 4, 1000))
    cdfs = density.cumsum(axis=1) / density.sum(axis=1, keepdims=True)
    return np.dstack([np.interp(u, cdf, grid) for u, cdf in zip(uniform, cdfs, strict=True)])


@pytest.mark.parametrize(("shift", "verdict"), [(0, "agree"), (0.05, "disagree")])
def test_draws_are_held_to_laplace_hmc(model, right, shift, verdict):
    report = bd.check_draws(model, {"x": right + shift}, random_seed=1)
    assert report.verdict == verdict
    assert "against a run of Laplace HMC" in report.mcmc.reason


def test_the_approximation_that_guides_the_sampler_is_refuted(model, right):
    claim = {"x": bd.Normal(right.mean(axis=(0, 1)), right.std(axis=(0, 1)))}
    report = bd.check(model, claim, methods=["mcmc"], random_seed=1)
    assert report.verdict == "disagree"
    assert "Laplace HMC" in report.mcmc.reason


def test_a_right_marginal_agrees():
    with pm.Model() as made:
        pm.Bernoulli("y", logit_p=pm.Normal("x", shape=4), observed=[0, 1, 1, 1])
        pm.Gamma("apart", 3, 2)
    report = bd.check(made, {"apart": stats.gamma(3, scale=0.5)}, methods=["mcmc"], random_seed=1)
    assert report.verdict == "agree"
    assert "Laplace HMC" in report.mcmc.reason


@pytest.mark.slow
def test_a_twin_is_still_put_to_pymcs_sampler():
    family = bd.LinearRegression(bd.MvNormalInverseGamma(np.zeros(4), np.eye(4), 3, 2))
    rng = np.random.default_rng(1)
    report = family.check(rng.normal(size=20), X=rng.normal(size=(20, 4)), random_seed=1)
    assert report.verdict == "agree"
    assert "Laplace HMC" not in report.mcmc.reason


@pytest.mark.slow
def test_draws_of_two_modes_are_not_refuted_by_chains_in_one():
    y = np.array([-4.1, -4, -3.9, 3.9, 4, 4.1, 0, 1, 2])
    with pm.Model() as made:
        x = pm.Normal("x", 1, 10, shape=4)
        pm.StudentT("y", nu=2, mu=x[[0] * 6 + [1, 2, 3]], sigma=0.3, observed=y)
    grid = np.linspace(-8, 8, 20_001)
    density = stats.norm.pdf(grid, 1, 10) * stats.t.pdf(y[:6, None], 2, grid, 0.3).prod(axis=0)
    draws = np.random.default_rng(1).choice(grid, (4, 1000), p=density / density.sum())
    with made:
        pm.Deterministic("first", x[0])
    assert bd.check_draws(made, {"first": draws}, random_seed=1).verdict != "disagree"
