import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_dens as bd
from bayes_dens.nonparametric import kernels

Z = np.random.default_rng(1).normal(size=1200)


@pytest.fixture(params=[np.inf, 0], ids=["numpy", "compiled"])
def _both_ways(request, monkeypatch):
    monkeypatch.setattr(kernels, "_FEW_PAIRS", request.param)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("size", [1, 3])
def test_against_scipy(rule, weighted, size):
    rng = np.random.default_rng(size)
    X = rng.gamma(2, size=(1500, size)) @ rng.normal(size=(size, size))
    weights = rng.lognormal(size=1500) if weighted else None
    places = X[:100] * np.geomspace(0.1, 1e3, 100)[:, None]
    found = bd.KernelDensity(rule).fit(X, weights).logpdf(places)
    expected = stats.gaussian_kde(X.T, rule, weights).logpdf(places.T)
    assert_allclose(found, expected, atol=1e-10, rtol=1e-11)


@pytest.mark.usefixtures("_both_ways")
def test_far_tails_and_faint_points_are_exact():
    weights, places = np.exp(-300 * abs(Z) / abs(Z).max()), np.array([-1e100, -1e4, -3, 0, 2, 50])
    terms = stats.norm.logpdf(places[:, None], Z, 0.01) + np.log(weights / weights.sum())
    found = bd.KernelDensity(0.01).fit(Z, weights).logpdf(places)
    assert_allclose(found, special.logsumexp(terms, axis=1), rtol=1e-11)
    assert bd.KernelDensity(1e-100).fit(Z).logpdf(1e100) == -np.inf


def test_bandwidths_and_weights_are_matched_by_label():
    df = bd.datasets.old_faithful()
    model = bd.KernelDensity(pd.Series({"waiting": 4, "eruptions": 0.2}))
    fit = model.fit(df, weights=(df.eruptions > 3)[::-1])
    assert_allclose(fit.bandwidth, [0.2, 4])
    kernels = stats.norm.pdf([4, 80], df[df.eruptions > 3], [0.2, 4]).prod(axis=1)
    assert fit.pdf([4, 80]) == pytest.approx(kernels.mean())


@pytest.mark.parametrize("bandwidth", ["scott", "loo", 0.7, 2.9, 1e6])
@pytest.mark.parametrize("bounds", [None, (0, None), (None, 1), (0, 1)])
def test_density_and_draws_agree_and_have_mass_one(bandwidth, bounds):
    fit = bd.KernelDensity(bandwidth, bounds=bounds).fit(special.ndtr(Z[:50]) ** 2)
    x = np.linspace(*np.clip([-9 * fit.bandwidth, 1 + 9 * fit.bandwidth], *fit.bounds), 2001)
    cdf = integrate.cumulative_simpson(fit.pdf(x), x=x, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-9)
    assert stats.kstest(fit.sample(2000, 1), lambda q: np.interp(q, x, cdf)).pvalue > 1e-3
    assert not fit.pdf([x[0] - 1e3 * fit.bandwidth]).any()


@pytest.mark.usefixtures("_both_ways")
def test_leave_one_out_against_brute_force():
    x, widths = np.append(Z[:150], 8 + Z[150:300] / 2), np.geomspace(0.1, 1, 200)
    squares = (x[:, None] - x) ** 2 + np.diag(np.full(300, np.inf))
    scores = [np.log(np.exp(-squares / (2 * h * h)).sum(axis=1) / h).sum() for h in widths]
    assert bd.KernelDensity("loo").fit(x).bandwidth == pytest.approx(
        widths[np.argmax(scores)], 0.01
    )


@pytest.mark.parametrize("x", [Z[:600].round(1), Z[:600].round(2), Z[:600].repeat(3)])
def test_ties_do_not_fool_leave_one_out(x):
    model = bd.KernelDensity("loo")
    assert model.fit(x).bandwidth == pytest.approx(model.fit(Z[:600]).bandwidth, rel=0.2)


def test_leave_one_out_on_a_sample_of_many_points():
    fit = bd.KernelDensity("loo").fit(np.random.default_rng(2).normal(size=12_000))
    assert 0.08 < fit.bandwidth < 0.3  # the best for a normal is about 0.16


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"bandwidth": 0}, None, "positive"),
        ({"bandwidth": "wide"}, None, "'scott'"),
        ({"bandwidth": [1, 2]}, None, "one for each of the 1 columns"),
        ({"bounds": (0, 2)}, None, "outside bounds"),
        ({"bounds": 0}, None, r"\(low, high\)"),
        ({}, [1, 2], "each of the 3 rows"),
        ({}, [1, -1, 1], "zero or more"),
        ({}, [1, np.nan, 1], "finite"),
        ({}, [0, 0, 0], "all zero"),
        ({}, [1, 1e-20, 1e-20], "one row"),
    ],
)
def test_bad_options(options, weights, message):
    with pytest.raises(ValueError, match=message):
        bd.KernelDensity(**options).fit([0, 1, 3], weights)
