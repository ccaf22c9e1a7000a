"""``fit_prior``, and the maximum of the evidence against SciPy's marginal distributions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayes_dens as bd

from .oracles import EFFECTS, ERRORS, SCHOOLS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def maximise(log_likelihood, size=2):
    def loss(z):
        return -log_likelihood(*np.exp(z)).sum()

    options = {"xatol": 1e-7, "fatol": 1e-10}
    return np.exp(optimize.minimize(loss, np.ones(size), (), "Nelder-Mead", options=options).x)


def test_agreeing_studies_keep_their_uncertainty():
    """Even if all five share one effect, its standard error is 0.099."""
    se = pd.Series([0.2, 0.3, 0.25, 0.4, 0.15], index=pd.Index(range(5), name="study"))
    y, by = [0.1, 0.15, 0.05, 0.2, 0.12], {"study": range(5)}
    model = bd.NormalMean("reference", sigma=se).fit_prior(y, by=by)
    assert model.fit(y, by=by).posterior.std().min() > 0.099


def test_the_prior_matches_a_new_group():
    df = bd.datasets.horse_kicks()
    for model in bd.GammaPoisson("reference"), bd.NormalVariance("reference", mu=0.5):
        new = bd.Hierarchical(model).fit(df.deaths, by=df.corps).new_group()
        assert_allclose(model.fit_prior(df.deaths, by=df.corps).prior.eti(0.95), new.eti(0.95))

    data = {"data": df.deaths > 0, "by": df.corps}
    new = bd.Hierarchical(bd.BetaBernoulli).fit(**data).new_group()
    prior = bd.BetaBernoulli().fit_prior(**data).prior
    assert_allclose([prior.mean(), prior.std()], [new.mean(), new.std()])

    df = bd.datasets.penguins()
    named = bd.DirichletCategorical().fit_prior(df.species, by=df.island)
    assert named.prior.names == ("Adelie", "Chinstrap", "Gentoo")


def test_school_a_keeps_a_wide_interval():
    model = bd.NormalMean("reference", sigma=ERRORS).fit_prior(EFFECTS[None], dim=0)
    lower, upper = model.fit(EFFECTS[None], dim=0).posterior.eti(0.95)
    assert lower[0] < 0 and upper[0] > 28


def test_two_groups_need_a_hyperprior():
    model, data = bd.NormalMean("reference", sigma=1), {"data": [1, 2], "by": ["a", "b"]}
    with pytest.raises(bd.ImproperError, match="hyperprior="):
        model.fit_prior(**data)
    assert model.fit_prior(**data, hyperprior={"sd": bd.Normal(0, 1)}).prior.mu == pytest.approx(
        1.5
    )


def test_mle_of_a_beta():
    df = bd.datasets.admissions()
    k, n = df.admitted.to_numpy(), df.applicants.to_numpy()
    best = bd.Hierarchical(bd.BetaBinomial).fit(k, trials=n, by=df[["department", "gender"]]).mle
    exact = maximise(lambda a, b: stats.betabinom.logpmf(k, n, a, b))
    assert_allclose([best.alpha, best.beta], exact, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_mle_of_a_gamma_in_any_unit(unit):
    df = bd.datasets.horse_kicks()
    best = bd.Hierarchical(bd.GammaPoisson).fit(df.deaths, exposure=unit, by=df.corps).mle
    totals = df.groupby("corps").deaths.sum()
    exact = maximise(lambda a, b: stats.nbinom.logpmf(totals, a, b / (b + 20)))
    assert_allclose([best.alpha, best.beta / unit], exact, rtol=1e-4)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e9, 1), (0, 1e-9)])
def test_mle_of_equal_normal_groups_has_a_closed_form(origin, unit):
    df = bd.datasets.michelson()
    x = origin + unit * df.speed
    best = bd.Hierarchical(bd.NormalMean).fit(x, sigma=75 * unit, by=df.experiment).mle
    means = df.groupby("experiment").speed.mean()
    assert (best.mu - origin) / unit == pytest.approx(means.mean(), abs=1e-2)
    assert best.sigma / unit == pytest.approx(np.sqrt(means.var(ddof=0) - 75**2 / 20), rel=1e-3)


def test_mle_of_a_dirichlet():
    rng = np.random.default_rng(1)
    counts = rng.multinomial(30, rng.dirichlet([2, 3, 5], 25))
    best = bd.Hierarchical(bd.DirichletMultinomial).fit(counts, by=np.arange(25)).mle
    exact = maximise(lambda *a: stats.dirichlet_multinomial.logpmf(counts, a, 30), 3)
    assert_allclose(best.a, exact, rtol=1e-3)


def test_mle_at_complete_pooling():
    best = bd.Hierarchical(bd.NormalMean).fit(EFFECTS, sigma=ERRORS, by=SCHOOLS).mle
    assert best.mu == pytest.approx(np.average(EFFECTS, weights=ERRORS**-2), abs=0.01)
    assert best.sigma < 0.2
