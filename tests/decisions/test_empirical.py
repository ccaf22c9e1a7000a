"""Empirical-Bayes priors against SciPy's marginal distributions and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayes_dens as bd

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def maximise(log_likelihood, size=2):
    options = {"xatol": 1e-7, "fatol": 1e-10}
    found = optimize.minimize(
        lambda z: -log_likelihood(*np.exp(z)).sum(),
        np.ones(size),
        (),
        "Nelder-Mead",
        options=options,
    )
    return np.exp(found.x)


def test_beta_binomial():
    df = bd.datasets.admissions()
    k, n = df.admitted.to_numpy(), df.applicants.to_numpy()
    prior = bd.BetaBinomial().fit_prior(k, trials=n, by=df[["department", "gender"]]).prior
    exact = maximise(lambda a, b: stats.betabinom.logpmf(k, n, a, b))
    assert_allclose([prior.alpha, prior.beta], exact, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_gamma_poisson_in_any_unit(unit):
    df = bd.datasets.horse_kicks()
    model = bd.GammaPoisson("reference").fit_prior(df.deaths, exposure=unit, by=df.corps)
    totals = df.groupby("corps").deaths.sum()
    exact = maximise(lambda a, b: stats.nbinom.logpmf(totals, a, b / (b + 20)))
    assert_allclose([model.prior.alpha, model.prior.beta / unit], exact, rtol=1e-4)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e9, 1), (0, 1e-9)])
def test_normal_means_of_equal_groups_have_a_closed_form(origin, unit):
    df = bd.datasets.michelson()
    model = bd.NormalMean("reference", sigma=75 * unit)
    prior = model.fit_prior(origin + unit * df.speed, by=df.experiment).prior
    means = df.groupby("experiment").speed.mean()
    assert (prior.mu - origin) / unit == pytest.approx(means.mean(), abs=1e-2)
    assert prior.sigma / unit == pytest.approx(np.sqrt(means.var(ddof=0) - 75**2 / 20), rel=1e-3)


def test_dirichlet_keeps_its_categories():
    rng = np.random.default_rng(1)
    counts = rng.multinomial(30, rng.dirichlet([2, 3, 5], 25))
    prior = bd.DirichletMultinomial().fit_prior(counts, by=np.arange(25)).prior
    exact = maximise(lambda *a: stats.dirichlet_multinomial.logpmf(counts, a, 30), 3)
    assert_allclose(prior.a, exact, rtol=1e-3)
    df = bd.datasets.penguins()
    named = bd.DirichletCategorical().fit_prior(df.species, by=df.island)
    assert named.prior.names == ("Adelie", "Chinstrap", "Gentoo")


@pytest.mark.parametrize(
    "model",
    [
        bd.BetaGeometric(),
        bd.BetaNegativeBinomial(n=2),
        bd.GammaExponential("reference"),
        bd.GammaRate("reference", alpha=2),
        bd.InverseGammaScale("reference", alpha=2),
        bd.ParetoShape("reference", m=1),
        bd.WeibullScale("reference", alpha=1.5),
        bd.NormalPrecision("reference", mu=0),
        bd.NormalVariance("reference", mu=0),
        bd.NormalMeanPrecision("reference"),
        bd.NormalMeanVariance("reference"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_no_nearby_prior_has_more_evidence(model):
    rng = np.random.default_rng(2)
    x = rng.geometric(rng.beta(2, 4, 12), (40, 12)).astype(float)
    x[:, 0] = np.nan  # a group with no data

    def evidence(prior):
        return model.with_prior(prior).fit(x, dim=0).log_evidence.sum()

    best = model.fit_prior(x, dim=0).prior
    for key, value in best.arrays.items():
        for factor in 0.99, 1.01:
            assert evidence(type(best)(**best.arrays | {key: value * factor})) < evidence(best)


def test_complete_pooling_warns_and_is_usable():
    """The eight schools (Rubin 1981), whose maximum-likelihood spread is zero."""
    effect, sigma = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    with pytest.warns(UserWarning, match="complete pooling"):
        model = bd.NormalMean("reference", sigma=sigma).fit_prior(effect[None], dim=0)
    pooled = np.average(effect, weights=1 / sigma**2)
    assert_allclose(model.fit(effect[None], dim=0).posterior.mean(), pooled, atol=0.01)


@pytest.mark.parametrize("n", [10, 10**9])
def test_equal_proportions_pool_at_any_count(n):
    data = {"data": [0.3 * n] * 4, "trials": n, "by": list("abcd")}
    with pytest.warns(UserWarning, match="complete pooling"):
        model = bd.BetaBinomial().fit_prior(**data)
    assert model.prior.mean() == pytest.approx(0.3)


def test_all_or_nothing_groups_warn_of_no_pooling():
    with pytest.warns(UserWarning, match="no pooling"):
        model = bd.BetaBinomial().fit_prior([0, 5, 0, 5], trials=5, by=list("abcd"))
    assert model.prior.alpha < 0.01


@pytest.mark.parametrize(
    ("model", "data", "by", "message"),
    [
        (bd.BetaBernoulli(), [0, 1], None, "by="),
        (bd.BetaBernoulli(), [0, 0], [1, 2], "each outcome"),
        (bd.GammaPoisson("reference"), [0, 0], [1, 2], "some events"),
        (bd.NormalMeanVariance("reference"), [1, 2], [1, 2], "spread within a group"),
        (bd.UniformBound("reference"), [1, 2], [1, 2], "is a Pareto"),
    ],
)
def test_what_cannot_be_learnt_is_an_error(model, data, by, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit_prior(data, by=by)
