"""The twin, the check, and the populations that PyMC samples."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_dens as bd

from .oracles import EFFECTS, ERRORS, SCHOOLS

pytestmark = pytest.mark.filterwarnings("error::UserWarning:bayes_dens")


def test_the_eight_schools_agree_with_their_twin():
    report = bd.Hierarchical(bd.NormalMean).check(EFFECTS, sigma=ERRORS, by=SCHOOLS, random_seed=1)
    assert (report.density.verdict, report.mcmc.verdict) == ("agree", "agree")
    assert {"population_sd", "mu[A]"} <= set(report.summary.index)


@pytest.mark.slow
def test_populations_within_arms_agree_with_their_twin():
    df = bd.datasets.admissions()
    data = {"trials": df.applicants, "by": df[["department", "gender"]], "within": "gender"}
    model = bd.Hierarchical(bd.BetaBinomial)
    assert model.check(df.admitted, **data, random_seed=1).verdict == "agree"
    twin = model.to_pymc(df.admitted, **data)
    assert isinstance(twin, pm.Model)
    assert twin.named_vars_to_dims["population_mean"] == ("gender",)


@pytest.mark.slow
def test_categories_agree_with_their_twin():
    model = bd.Hierarchical(bd.DirichletMultinomial)
    counts = np.array([[5, 3, 12], [9, 1, 4], [2, 2, 9], [7, 8, 3], [4, 0, 10], [6, 3, 6]])
    report = model.check(counts, by=np.arange(6), random_seed=1)
    assert (report.density.verdict, report.mcmc.verdict) == ("agree", "agree")


def test_a_wrong_formula_is_caught():
    class Doubled(bd.GammaPoisson):
        def update(self, s):
            right = super().update(s)
            return bd.Gamma.from_arrays(alpha=right.alpha, beta=right.beta + 0.01 * s.n)

    df = bd.datasets.horse_kicks()
    for model, verdict in (bd.GammaPoisson, "agree"), (Doubled, "disagree"):
        report = bd.Hierarchical(model).check(df.deaths, by=df.corps, methods=["density"])
        assert report.verdict == verdict


def test_four_categories_are_sampled():
    rng = np.random.default_rng(1)
    counts = rng.multinomial(25, rng.dirichlet([4, 3, 5, 8], 10))
    fit = bd.Hierarchical(bd.DirichletMultinomial).fit(counts, by=np.arange(10))

    # Importance sampling over the mean and the log of the concentration.
    mean = rng.dirichlet(counts.sum(axis=0) / 6, 40_000)
    log_size = stats.t(4, 3.5, 1.2).rvs(40_000, rng).clip(-5, 25)
    a = mean * np.exp(log_size)[:, None]
    logs = sum(stats.dirichlet_multinomial.logpmf(row, a, 25) for row in counts)
    spread = (np.exp(log_size) * (1 - np.sum(mean**2, axis=1)) / 2) ** -0.5
    logs += np.log(spread) - spread + stats.dirichlet.logpdf(mean.T, np.full(4, 0.5))
    logs -= stats.dirichlet.logpdf(mean.T, counts.sum(axis=0) / 6)
    weights = special.softmax(logs - stats.t(4, 3.5, 1.2).logpdf(log_size))
    exact = weights @ ((a + counts[0]) / (a.sum(axis=1, keepdims=True) + 25))
    first = fit.posterior.sel(group=0)
    assert np.all(abs(first.mean() - exact) < 0.08 * first.std())
    assert_allclose(fit.population["mean"].mean(), weights @ mean, atol=0.005)


@pytest.mark.slow
def test_a_mean_and_a_variance_for_each_group(tmp_path):
    df = bd.datasets.michelson()
    model = bd.Hierarchical(bd.NormalMeanVariance)
    data = {"data": 1e9 + df.speed, "by": df.experiment}
    fit = model.fit(**data)
    raw = df.groupby("experiment").speed.agg(["mean", "var"])
    assert raw["mean"].mean() < fit.posterior["mu"].mean()[0] - 1e9 < raw["mean"].iloc[0]
    assert raw["var"].median() < fit.posterior["sigma2"].median()[0] < raw["var"].iloc[0]
    assert model.check(**data, methods=["density"], random_seed=1).verdict == "agree"
    assert fit.compare(over="experiment").p_best[0] > 0.7
    spread = (fit.posterior["mu"].var() + fit.posterior["sigma2"].mean()) ** 0.5
    assert_allclose(fit.predictive().std(), spread, rtol=0.02)
    with pytest.raises(ValueError, match="at most three hyperparameters"):
        model.loo(**data)
    assert fit.plot_forest("sigma2").get_xlabel() == "sigma2"

    fit.save(tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").posterior == fit.posterior
    plain = bd.NormalMeanVariance("reference")
    prior = plain.fit_prior(**data).prior
    assert prior["mu"].eti(0.95) == pytest.approx(fit.new_group()["mu"].eti(0.95), abs=30, rel=0)

    def evidence(prior):
        return plain.with_prior(prior).fit(**data).log_evidence.sum()

    for key in "kappa", "alpha", "beta":
        for factor in 0.98, 1.02:
            other = bd.NormalInverseGamma(**fit.mle.arrays | {key: fit.mle.arrays[key] * factor})
            assert evidence(other) < evidence(fit.mle)


def test_the_sampled_means_follow_the_checked_density():
    """The check holds the NumPy density to the twin, and this holds the sampled one to that."""
    df = bd.datasets.michelson()
    fit = bd.Hierarchical(bd.NormalMeanVariance).fit(df.speed, by=df.experiment)
    population = fit.whole.posteriors[0].population
    proposal = stats.multivariate_t([-0.7, -0.7, 0, 0], 1.5, df=4)
    coordinates = proposal.rvs(40_000, np.random.default_rng(1)).clip(-12, 12)
    with np.errstate(all="ignore"):
        logs = population.log_posterior(coordinates) - proposal.logpdf(coordinates)
        at = population.at(coordinates)
    weights = special.softmax(np.nan_to_num(logs, nan=-np.inf))
    for name in "mean", "ratio", "precision", "cv":
        assert weights @ (at[name] < fit.population[name].median()) == pytest.approx(0.5, abs=0.05)
    for each in *fit.marginals.values(), fit.predictive():
        with pytest.raises(ValueError, match="not independent"):
            bd.prob_greater(each.sel(experiment=1), each.sel(experiment=2))
