"""The default for shares, hyperpriors from other libraries, and Bayes factors."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_dens as bd

from .oracles import EFFECTS, ERRORS, RATS, SCHOOLS, TUMOURS, beta_grid

pytestmark = pytest.mark.filterwarnings("error::UserWarning:bayes_dens")

TRIALS = np.array([30, 74, 52, 97, 95, 58, 41, 39, 38, 44])
ONE_EVENT = np.r_[1, np.zeros(9, dtype=int)]


def rates(k, n, hyperprior=None):
    return bd.Hierarchical(bd.BetaBinomial, hyperprior).fit(k, trials=n, by=np.arange(len(k)))


def schools(hyperprior, effects=EFFECTS):
    return bd.Hierarchical(bd.NormalMean, hyperprior).fit(effects, sigma=ERRORS, by=SCHOOLS)


def test_one_event_in_ten_groups():
    fit = rates(ONE_EVENT, TRIALS)
    lower, upper = fit.population["mean"].eti(0.95)
    assert lower < 1 / 568 < upper
    prior = bd.BetaBinomial().fit_prior(ONE_EVENT, trials=TRIALS, by=range(10)).prior
    assert prior.mean() == pytest.approx(fit.new_group().mean())


@pytest.mark.parametrize(
    ("k", "n", "logits", "tolerance"),
    [
        (TUMOURS, RATS, np.linspace(-2.7, -0.9, 100), 1e-4),
        (ONE_EVENT, TRIALS, np.arange(-20, 4, 0.1), 1e-3),
        (0 * ONE_EVENT, TRIALS, np.arange(-45, 4, 0.15), 1e-3),
    ],
    ids=["rats", "one event", "no event"],
)
def test_the_default_matches_a_grid_at_both_ends(k, n, logits, tolerance):
    grid = beta_grid(k, n, logits, np.arange(-8, 24 + (k.sum() < 2) * 6, 0.3), book=False)
    fit = rates(k, n)
    for j in 0, 3:
        assert grid.errors(j, fit.posterior.sel(group=j), [0.975]).max() < tolerance
    assert grid.moment_errors("mean", fit.population["mean"]).max() < tolerance
    mirrored = rates(n - k, n)
    for ours, theirs in (
        (fit.posterior, mirrored.posterior),
        (fit.new_group(), mirrored.new_group()),
    ):
        assert_allclose(1 - theirs.ppf(0.025), ours.ppf(0.975), rtol=10 * tolerance)


def test_two_categories_are_a_beta():
    shares = bd.Hierarchical(bd.DirichletMultinomial)
    fit = shares.fit(np.column_stack([ONE_EVENT, TRIALS - ONE_EVENT]), by=np.arange(10))
    beta = rates(ONE_EVENT, TRIALS)
    assert_allclose(fit.posterior[0].eti(), beta.posterior.eti(), rtol=1e-4)
    assert fit.log_evidence == pytest.approx(beta.log_evidence)


def test_categories_that_never_occur_match_importance_sampling():
    rng, totals = np.random.default_rng(0), np.array([[50], [40], [70]])
    fit = bd.Hierarchical(bd.DirichletMultinomial).fit(totals * [1, 0, 0], by=range(3))
    mean = rng.dirichlet([6, 0.5, 0.5], 100_000)
    size = 2 / (rng.exponential(size=len(mean)) ** 2 * (1 - np.sum(mean**2, axis=1)))
    a, b = size * mean[:, 0], size * mean[:, 1:].sum(axis=1)
    weights = stats.betabinom.pmf(totals, totals, a, b).prod(axis=0) / mean[:, 0] ** 5.5
    expected = np.average(b / (size + 50), weights=weights)
    assert 1 - fit.posterior.mean()[0, 0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("mean", [None, (2, 6)])
def test_the_evidence_is_the_average_likelihood_under_the_default(mean):
    """A prior on the mean alone leaves that of the spread, given the mean."""
    k, n = np.array([[3], [0], [5]]), 12
    uniform = stats.qmc.Sobol(2, seed=1).random(2**13).T
    m, spread = stats.beta(*mean or (0.5, 0.5)).ppf(uniform[0]), stats.expon.ppf(uniform[1])
    likelihoods = stats.betabinom.pmf(k, n, 1 / (spread**2 * (1 - m)), 1 / (spread**2 * m))
    fit = rates(k[:, 0], n, mean and {"mean": bd.Beta(*mean)})
    assert fit.log_evidence == pytest.approx(np.log(likelihoods.prod(axis=0).mean()), abs=2e-3)


def test_the_book_needs_two_outcomes_in_a_group():
    with pytest.raises(bd.ImproperError, match=r"hyperprior=\{'concentration'"):
        rates([0, 5, 0], 5, "bda")
    assert schools("bda").posterior == schools(None).posterior
    with pytest.raises(ValueError, match="no hyperprior for a Gamma"):
        bd.Hierarchical(bd.GammaPoisson, "bda")


def test_older_files_keep_the_prior_that_they_were_fitted_under(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "saved" / "version_2.zip") as archive:
        archive.extractall(tmp_path)
    for name, means in json.loads((tmp_path / "means.json").read_text()).items():
        fit = bd.load(tmp_path / f"{name}.nc")
        assert_allclose(fit.posterior.mean(), means, atol=1e-4)
        fit.save(tmp_path / "again.nc")
        assert bd.load(tmp_path / "again.nc").model == fit.model
    assert "hyperprior='bda'" in repr(bd.load(tmp_path / "default.nc"))


def evidence(prior, effects=EFFECTS, mean_sd=20, upper=None):
    """Of the eight schools, with the sd below ``upper``; a ``prior`` of None is an sd of 0."""

    def given(tau):
        return stats.multivariate_normal.pdf(effects, cov=np.diag(ERRORS**2 + tau**2) + mean_sd**2)

    if prior is None:
        return given(0)
    ends = prior.support()[0], upper or min(prior.support()[1], 1000)
    return integrate.quad(lambda t: given(t) * prior.pdf(t), *ends, epsabs=0, epsrel=1e-6)[0]


@pytest.mark.parametrize(
    "forms",
    [
        lambda: (stats.halfnorm(0, 5), pz.HalfNormal(5), pm.HalfNormal.dist(5)),
        lambda: (stats.halfcauchy(0, 5), pz.HalfCauchy(5), pm.HalfCauchy.dist(5)),
        lambda: (stats.halfcauchy(0, 5), pz.HalfStudentT(1, 5), pm.HalfStudentT.dist(1, 5)),
        lambda: (stats.lognorm(0.5, 0, np.e), pz.LogNormal(1, 0.5), pm.LogNormal.dist(1, 0.5)),
        lambda: (stats.expon(0, 4), pz.Exponential(0.25), pm.Exponential.dist(0.25)),
        lambda: (stats.gamma(2, 0, 4), pz.Gamma(2, 0.25), pm.Gamma.dist(2, 0.25)),
        lambda: (stats.uniform(0, 6), pz.Uniform(0, 6), pm.Uniform.dist(0, 6)),
        lambda: (stats.uniform(2, 3), stats.Uniform(a=2, b=5), pm.Uniform.dist(2, 5)),
    ],
)
def test_the_usual_priors_of_an_sd_match_quadrature(forms, tmp_path):
    prior, *others = forms()
    fit = schools({"mean": pm.Normal.dist(0, 20), "sd": prior})
    whole = evidence(prior)
    assert fit.log_evidence == pytest.approx(np.log(whole), abs=1e-4)
    below = evidence(prior, upper=fit.population["sd"].ppf(0.95))
    assert below / whole == pytest.approx(0.95, abs=1e-4)
    ours = fit.model.hyperprior["sd"]
    for other in others:
        theirs = bd.Hierarchical(bd.NormalMean, {"sd": other}).hyperprior["sd"]
        assert_allclose(theirs.logpdf([2.5, 4]), ours.logpdf([2.5, 4]))
    fit.save(tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").model == fit.model
    twin = fit.model.to_pymc(EFFECTS, sigma=ERRORS, by=SCHOOLS)
    assert twin["population_sd"].owner.op.name.removeprefix("half") in repr(ours).lower()


def test_a_uniform_concentration_matches_a_grid():
    k, n = np.array([3, 9, 14, 6, 20, 11]), np.full(6, 100)
    nodes, shares = special.roots_legendre(60)
    size, mean = 20 + 15 * nodes[:, None], np.linspace(0.002, 0.6, 300)
    weights = shares[:, None] * stats.betabinom.pmf(
        k[:, None, None], 100, mean * size, (1 - mean) * size
    ).prod(axis=0)
    fit = rates(k, n, {"mean": pz.Uniform(0, 1), "concentration": stats.uniform(5, 30)})
    first = stats.beta.cdf(0.03, mean * size + 3, (1 - mean) * size + 97)
    assert fit.posterior.cdf(0.03)[0] == pytest.approx(np.average(first, weights=weights), abs=1e-4)
    expected = np.average(size + 0 * mean, weights=weights)
    assert fit.population["concentration"].mean() == pytest.approx(expected, rel=1e-4)
    assert fit.mle.mean() == pytest.approx(rates(k, n).mle.mean())
    with pytest.raises(TypeError, match="Only 'cv' can have a uniform"):
        bd.Hierarchical(bd.GammaPoisson, {"mean": stats.uniform(0, 3)})


@pytest.mark.slow
def test_a_uniform_and_a_log_normal_agree_with_their_twin():
    df = bd.datasets.michelson()
    hyperprior = {"sd": stats.uniform(0, 40), "sigma": pz.LogNormal(4, 1)}
    model = bd.Hierarchical(bd.NormalMean, hyperprior)
    assert model.check(df.speed, by=df.experiment, random_seed=1).verdict == "agree"


@pytest.mark.parametrize("shift", [0, 90])
def test_bayes_factors_are_ratios_of_integrals(shift):
    effects, prior = EFFECTS + shift, stats.halfnorm(0, 5)
    fit = schools({"mean": bd.Normal(0, 20), "sd": prior}, effects)
    whole = evidence(prior, effects)
    for null, other in (
        (0, evidence(prior, effects, mean_sd=0)),
        ({"sd": 0}, evidence(None, effects)),
        ({"mean": 0, "sd": 0}, evidence(None, effects, mean_sd=0)),
    ):
        assert fit.bayes_factor(null, log=True) == pytest.approx(np.log(whole / other), abs=1e-4)


def test_bayes_factors_for_slopes_and_for_shares():
    priors = {"mean": bd.Normal(0, 20), "sd": bd.Normal(0, 5)}
    model = bd.Hierarchical(bd.NormalMean, priors | {"coef": bd.Normal(0, 1)})
    fit = model.fit(EFFECTS, sigma=ERRORS, by=SCHOOLS, X=np.arange(8) ** 2)
    expected = fit.log_evidence - schools(priors).log_evidence
    assert fit.bayes_factor({"coef": 0}, log=True) == pytest.approx(expected, abs=1e-4)
    for k, n in (TUMOURS, RATS), (ONE_EVENT, TRIALS):
        one_rate = bd.BetaBinomial(bd.Beta(0.5, 0.5)).fit(k, trials=n).log_evidence
        fit = rates(k, n)
        assert fit.bayes_factor({"sd": 0}) == pytest.approx(
            np.exp(fit.log_evidence - one_rate), 1e-4
        )


def test_where_there_is_no_bayes_factor():
    with pytest.raises(bd.ImproperError, match="proper hyperprior of 'mean'"):
        schools({"sd": bd.Normal(0, 5)}).bayes_factor(0)
    for null in {"sd": 1}, {"coef": 0}, {}, "no", np.nan:
        with pytest.raises(ValueError, match="null must be"):
            schools(None).bayes_factor(null)


def test_few_studies_get_a_remedy():
    model = bd.Hierarchical(bd.NormalMean)
    for count in 3, 4, 5:
        fit = model.fit(EFFECTS[:count], sigma=ERRORS[:count], by=range(count))
        assert ("hyperprior={'sd': bd.Normal" in repr(fit)) == (count < 5)


def test_i2_of_equal_errors_is_the_share_of_the_variance():
    population = bd.Hierarchical(bd.NormalMean).fit(EFFECTS, sigma=9, by=SCHOOLS).population
    variance = np.square(population["sd"].eti())
    assert_allclose(population["i2"].eti(), variance / (variance + 81), atol=1e-4)


def test_summaries_give_the_fit_of_their_rows():
    df = bd.datasets.michelson()
    table = df.groupby("experiment", as_index=False).speed.agg(["size", "mean", "std"])
    summary = {"n": table["size"], "mean": table["mean"], "by": table.experiment}
    for each in bd.NormalMean, bd.NormalMean("reference", sigma=70):
        model = bd.Hierarchical(each, {"mean": bd.Normal(800, 100), "sd": bd.Normal(0, 50)})
        fit = model.fit_summary(**summary, std=table["std"])
        pd.testing.assert_frame_equal(
            fit.summary(), model.fit(df.speed, by=df.experiment).summary()
        )
    assert fit.log_evidence == pytest.approx(model.fit(df.speed, by=df.experiment).log_evidence)
    with pytest.raises(ValueError, match="came as a summary"):
        _ = model.fit_summary(**summary).log_evidence
    with pytest.raises(TypeError, match="needs std="):
        bd.Hierarchical(bd.NormalMean).fit_summary(**summary)
    with pytest.raises(TypeError, match="takes no known values"):
        bd.Hierarchical(bd.GammaRate).fit_summary(**summary)
    shares = bd.Hierarchical(bd.BetaBernoulli)
    fit = shares.fit_summary(n=TRIALS, mean=ONE_EVENT / TRIALS, by=np.arange(10))
    assert_allclose(fit.posterior.mean(), rates(ONE_EVENT, TRIALS).posterior.mean())
