"""CDFs and quantiles of fitted densities, and kernels with bounds on several columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd

X = np.random.default_rng(0).beta(0.7, 2, 200)


def test_kernels_against_scipy():
    weights = np.arange(1.0, 201)
    fit = bd.KernelDensity("scott").fit(X, weights=weights)
    peer = stats.gaussian_kde(X, weights=weights)
    x = np.linspace(-1, 2, 61)
    assert_allclose(fit.cdf(x), [peer.integrate_box_1d(-np.inf, at) for at in x], atol=1e-14)


@pytest.mark.parametrize("bandwidth", ["auto", 0.004, 0.7, 5])
@pytest.mark.parametrize("bounds", [None, (0, None), (None, 1), (0, 1)])
def test_the_cdf_integrates_the_pdf_and_ppf_inverts_it(bandwidth, bounds):
    fit = bd.KernelDensity(bandwidth, bounds=bounds).fit(X)
    x = np.linspace(*np.clip([-9 * fit.bandwidth, 1 + 9 * fit.bandwidth], *fit.bounds), 8001)
    area = integrate.cumulative_simpson(fit.pdf(x), x=x, initial=0)
    assert_allclose(fit.cdf(x[::100]), area[::100], atol=1e-8)
    q = np.array([1e-9, 0.01, 0.5, 0.999])
    assert_allclose(fit.cdf(fit.ppf(q)), q, atol=1e-12)
    assert tuple(fit.ppf([0, 1])) == fit.bounds


def test_a_histogram_against_scipy():
    fit = bd.Histogram(bins=[0, 0.1, 0.5, 0.95, 1]).fit(X)
    peer = stats.rv_histogram((fit.counts + 0.5, fit.edges), density=False)
    assert_allclose(fit.cdf([-1, 0.05, 0.7, 2]), peer.cdf([-1, 0.05, 0.7, 2]))
    assert_allclose(fit.ppf([0, 0.3, 0.999, 1]), peer.ppf([0, 0.3, 0.999, 1]))


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.sampled_from([bd.KernelDensity(), bd.Histogram()]), st.integers(-9, 9), st.booleans())
def test_quantiles_follow_the_units_and_the_origin(estimator, power, outlier):
    x = np.append(X, [1e6] * outlier)
    q = [0.1, 0.9, 0.999]
    moved = estimator.fit((x + 1000) * 10.0**power).ppf(q)
    assert_allclose(moved / 10.0**power - 1000, estimator.fit(x).ppf(q), rtol=1e-6)


@pytest.mark.parametrize("estimator", [bd.KernelDensity(), bd.Histogram()])
def test_labels_missing_values_and_refusals(estimator):
    fit = estimator.fit(X)
    found = fit.ppf(pd.Series({"median": 0.5, "top": 0.9}))
    assert_allclose(fit.cdf(found).sel(index=["top", "median"]), [0.9, 0.5])
    assert np.isnan(fit.cdf([0.5, np.nan])).tolist() == [False, True]
    assert isinstance(fit.ppf(0.5), float)
    with pytest.raises(ValueError, match="q must"):
        fit.ppf(95)
    with pytest.raises(ValueError, match="one column"):
        estimator.fit(bd.datasets.old_faithful()).cdf([2, 60])


def test_bounds_on_a_table():
    table = pd.DataFrame({"share": X, "cost": X + np.random.default_rng(1).exponential(0.3, 200)})
    fit = bd.KernelDensity(bounds={"cost": (0, None), "share": (0, 1)}).fit(table)
    share, cost = np.linspace(0, 1, 61), np.linspace(0, 5, 201)
    density = fit.pdf(np.stack(np.meshgrid(share, cost, indexing="ij"), axis=-1))
    by_share = integrate.simpson(density, x=cost)
    assert_allclose(integrate.simpson(by_share, x=share), 1, atol=1e-4)
    assert fit.pdf([0.5, -0.01]) == fit.pdf([1.01, 1]) == 0
    draws = fit.sample(20_000, random_seed=1)
    assert (draws >= 0).all()
    assert_allclose(
        np.mean(draws[:, 0] < 0.1), integrate.simpson(by_share[:7], x=share[:7]), atol=0.01
    )
    assert bd.KernelDensity("loo", bounds=(0, None)).fit(table).plot().has_data()
    with pytest.raises(ValueError, match="2,000 times"):
        bd.KernelDensity(1e9, bounds=(0, 9)).fit(table).pdf([1, 1])
