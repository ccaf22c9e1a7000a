"""Outliers and spikes, against the densities that the samples came from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd

Z = np.random.default_rng(0).normal(size=4000)


def mass(fit, low, high):
    cdf = np.append(0, np.cumsum(fit.heights * np.diff(fit.edges)))
    return np.diff(np.interp([low, high], fit.edges, cdf))[0]


def test_a_histogram_of_a_spike_with_shoulders():
    fit = bd.Histogram().fit(np.r_[1e-7 * Z[:3000], 7e-4 * Z[3000:]])
    assert 1 - mass(fit, -1.4e-3, 1.4e-3) == pytest.approx(0.25 * 2 * stats.norm.sf(2), abs=0.01)
    assert mass(fit, -1e-7, 1e-7) == pytest.approx(0.75 * 0.683, abs=0.04)


@pytest.mark.parametrize(("share", "centre"), [(0.05, 0), (0.3, 1.5), (0.97, -1), (0.5, 30)])
def test_a_histogram_finds_a_spike_anywhere(share, centre):
    spiked = int(share * len(Z))
    fit = bd.Histogram().fit(np.r_[centre + 1e-6 * Z[:spiked], Z[spiked:]])
    assert len(fit.counts) < 40
    assert mass(fit, centre - 1e-5, centre + 1e-5) == pytest.approx(share, abs=0.03)
    assert mass(fit, -0.9, -0.1) == pytest.approx((1 - share) * 0.276, abs=0.03)


@pytest.mark.parametrize("truth", [stats.cauchy(), stats.lognorm(3), stats.pareto(1)])
def test_a_histogram_follows_long_tails(truth):
    fit = bd.Histogram().fit(truth.ppf(stats.norm.cdf(Z)))
    deciles = truth.ppf(np.arange(1, 10) / 10)
    assert_allclose([mass(fit, -np.inf, x) for x in deciles], np.arange(1, 10) / 10, atol=0.03)


def test_a_spike_in_one_column_of_two():
    X = np.c_[np.r_[1e-6 * Z[:1500], Z[1500:2000]], Z[2000:]]
    fit = bd.Histogram().fit(X)
    assert fit.pdf([0, 0]) == pytest.approx(0.75e6 / (2 * np.pi), rel=0.5)
    assert fit.pdf([0.5, 0]) == pytest.approx(0.25 * 0.352 * 0.399, rel=0.5)


def test_a_fit_cannot_be_edited():
    fit = bd.Histogram().fit(Z)
    for values in fit.edges, fit.counts, fit.data.values:
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0


@pytest.mark.parametrize("wild", [1e4, -1e12, 1e149])
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "estimator", [bd.KernelDensity(), bd.KernelDensity("loo"), bd.NearestNeighbors()]
)
def test_one_outlier_leaves_the_rest_as_it_was(estimator, size, wild):
    X = Z[: 500 * size].reshape(500, size)
    fit = estimator.fit(np.r_[X, np.full((1, size), wild)])
    assert_allclose(fit.pdf(X[:50]), estimator.fit(X).pdf(X[:50]), rtol=0.01)


def test_the_default_kernel_is_scotts_without_far_outliers():
    assert_allclose(bd.KernelDensity().fit(Z).pdf(Z[:20]), stats.gaussian_kde(Z)(Z[:20]))


def test_thin_shoulders_of_a_spike_get_wider_kernels():
    fit = bd.KernelDensity().fit(np.r_[1e-6 * Z[:3840], Z[3840:]])
    assert fit.pdf(0) == pytest.approx(0.96e6 * 0.399, rel=0.1)
    x = np.linspace(1e-4, 6, 2001)
    assert integrate.simpson(fit.pdf(x) + fit.pdf(-x), x=x) == pytest.approx(0.04, rel=0.01)
    assert fit.logpdf(np.linspace(-2, 2, 200)).min() > np.log(0.04 * 0.054) - 5
    assert np.mean(abs(fit.sample(20_000, 1)) > 1e-4) == pytest.approx(0.04, abs=0.006)


@pytest.mark.parametrize("wild", [[], [1e4], [1e4, 2e4]])
def test_outliers_do_not_decide_a_comparison(wild):
    candidates = {"histogram": bd.Histogram(), "kernel": bd.KernelDensity()}
    table = bd.compare_densities(candidates, np.r_[Z[:500], wild], random_seed=1)
    assert table.elpd_diff["kernel"] >= -table.dse["kernel"]
    assert table.elpd_diff["histogram"] > -40


def test_a_histogram_does_not_know_the_range_of_unseen_rows():
    """With that knowledge, one bin beats the density that the rows came from."""
    x = stats.norm.cdf(Z[:20])
    assert bd.compare_densities({"one bin": bd.Histogram(1)}, x, folds=20).elpd.item() < 0


def test_duplicated_rows_do_not_favour_a_spiky_estimate():
    candidates = {"spiky": bd.KernelDensity(1e-6), "smooth": bd.KernelDensity(0.3)}
    table = bd.compare_densities(candidates, Z[:200].repeat(3), random_seed=1)
    assert table.index[0] == "smooth"
