"""No component gains by sitting on a repeated value, however a column was rounded."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens.mixtures.rounding import find_widths

from .helpers import clusters, posterior, recall, slow

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EXACT = clusters((5, 1.2, 300))
SHARE = np.random.default_rng(1).random(300)
ROUNDED = {
    "two strays": np.r_[4.99, 5.01, EXACT[2:].round()],
    "many strays": np.where(SHARE < 0.05, EXACT.round(2), EXACT.round()),
    "partly float32": np.where(SHARE < 0.5, EXACT.round(1).astype("f4"), EXACT.round(1)),
    "half coarser": np.where(SHARE < 0.5, EXACT.round(), EXACT.round(1)),
    "a quarter coarser": np.where(SHARE < 0.25, EXACT.round(), EXACT.round(1)),
    "half exact": np.where(SHARE < 0.5, EXACT.round(), EXACT),
    "logged": np.log(np.exp(EXACT - 3).round().clip(1)),
}


def widths(x):
    step, wider = find_widths(x, np.ones(len(x), int))
    return np.array([dict(wider.T).get(value, step) for value in x])


@pytest.mark.parametrize("case", [c if c == "two strays" else slow(c) for c in ROUNDED])
def test_no_component_sits_on_a_repeated_value(case):
    """One component is spare and the chains are short, so R-hat is not the question here."""
    warnings.filterwarnings("ignore", "The chains did not converge")  # the module's mark beats one
    fit = posterior(ROUNDED[case], 2, draws=300)
    assert fit.cov.min() ** 0.5 > 0.3
    assert "point mass" not in repr(fit)


@pytest.mark.parametrize("case", ["two strays", "many strays", "half coarser", "half exact"])
def test_whole_numbers_among_finer_ones_are_one_wide(case):
    x = ROUNDED[case]
    np.testing.assert_allclose(widths(x)[np.isin(x, [4, 5, 6])], 1)


def test_float32_copies_are_the_same_values():
    np.testing.assert_allclose(widths(ROUNDED["partly float32"]), 0.1, rtol=1e-4)


@pytest.mark.parametrize("case", ROUNDED)
def test_widths_do_not_depend_on_sign_units_or_order(case):
    x = ROUNDED[case]
    np.testing.assert_allclose(widths(-1e-6 * x[::-1])[::-1], 1e-6 * widths(x), rtol=1e-4)


@pytest.mark.parametrize(("sd", "apart"), [(0.3, 10), (0.4, 4), (0.7, 4), (1, 6), (30, 200)])
def test_evenly_spaced_clusters_of_whole_numbers_are_no_heaps(sd, apart):
    x = clusters(*[(apart * k, sd, 100) for k in range(3)]).round()
    assert (widths(x) == 1).all()


def test_whole_numbers_beside_a_wide_cluster_keep_their_step():
    x = clusters((10, 1, 100), (16, 1, 100), (1e4, 3000, 200))
    fit = bd.GaussianMixture(3).fit_ml(x.round(), random_seed=1)
    assert fit.resolution == {0: 1}
    before = [part.std() for part in np.split(x, [100, 200])]
    np.testing.assert_allclose(fit.cov.ravel() ** 0.5, before, rtol=0.1)


def test_the_likelihood_is_the_mean_density_over_each_cell():
    x = ROUNDED["half coarser"]
    fit = bd.GaussianMixture(1).fit_ml(x)
    normal, half = stats.norm(fit.mu.item(), fit.cov.item() ** 0.5), widths(x) / 2
    logs = np.log((normal.cdf(x + half) - normal.cdf(x - half)) / (2 * half))
    np.testing.assert_allclose(fit.logpdf(x), logs)
    assert fit.log_likelihood == pytest.approx(logs.sum())


@pytest.mark.slow
def test_draws_with_uneven_widths_match_quadrature():
    x = np.r_[np.repeat([0.0, 1, 2], [20, 30, 10]), clusters((0.8, 0.6, 25))]
    half = widths(x)[:, None, None] / 2
    assert (half[:60] == 0.5).all()
    fit = posterior(x, 1, prior=bd.NormalInverseGamma(0, 0.1, 2, 1))
    mu, var = np.meshgrid(np.linspace(0.3, 1.4, 100), np.linspace(0.1, 1.2, 100))
    normal, x = stats.norm(mu, var**0.5), x[:, None, None]
    density = ((normal.cdf(x + half) - normal.cdf(x - half)) / half).prod(axis=0)
    density *= stats.invgamma(2).pdf(var) * stats.norm(0, (10 * var) ** 0.5).pdf(mu)
    expected = [np.average(value, weights=density) for value in (mu, var)]
    np.testing.assert_allclose([fit.mu.item(), fit.cov.item()], expected, rtol=0.015)


@pytest.mark.parametrize("at", [0, slow(3)])
def test_a_point_mass_is_named_and_does_not_outweigh_clusters(at, tmp_path):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], 150)
    spend = np.where(rng.random(300) < 0.4, at, rng.normal(3, 1, 300))
    X = pd.DataFrame({"size": rng.normal(6 * truth), "spend": spend})
    named = f"Column 'spend' has a point mass at {at},"
    with pytest.warns(UserWarning, match=named):
        fit = posterior(X, 2)
    assert recall(fit, X, truth) > 0.98
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert named in repr(loaded)
    np.testing.assert_array_equal(loaded.logpdf(X[:9]), fit.logpdf(X[:9]))


@pytest.mark.slow
def test_the_pymc_model_has_the_same_widths():
    x = ROUNDED["half coarser"]
    model = bd.GaussianMixture(1).to_pymc(x)
    point = model.initial_point() | {"rounding_interval__": np.full((300, 1), 50.0)}
    outputs = model.replace_rvs_by_values([model["mu"], model["cov"]])
    mu, cov = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore")(point)
    logp = model.compile_logp([model["x"]])(point)
    at_upper_edges = stats.norm(mu.item(), cov.item() ** 0.5).logpdf(x + widths(x) / 2)
    assert logp == pytest.approx(at_upper_edges.sum())
