"""Predictives, evidence, leave-one-group-out and selections, against brute-force grids."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

import bayes_dens as bd

from .oracles import EFFECTS, ERRORS, RATS, TUMOURS, beta_grid, normal_grid
from .test_use import Rayleigh, admissions, schools

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GROUPS = np.repeat(np.arange(4), 3)
VALUES = np.array([1.0, 3, 2, 6, 9, 4, 2, 2, 5, 1, 8, 3])
KNOWN = np.linspace(0.6, 0.95, 12)
PROPER = {"mean": bd.Normal(3, 4), "sd": bd.Normal(0, 2)}


def log_area(logs, *lines):
    return logsumexp(logs) + sum(np.log(line[1] - line[0]) for line in lines)


def normal_evidence(y, se):
    """Under flat priors on the mean, which is integrated out, and on the sd."""
    u = np.linspace(-25, 25, 5001)
    variances = np.exp(2 * u)[:, None] + se**2
    precision = (1 / variances).sum(axis=1)
    mean = (y / variances).sum(axis=1) / precision
    logs = stats.norm.logpdf(y, mean[:, None], variances**0.5).sum(axis=1)
    return log_area(logs + np.log(2 * np.pi / precision) / 2 + u, u)


def test_the_predictive_of_counts():
    k, n = TUMOURS[::6], RATS[::6]
    grid = beta_grid(k, n, np.linspace(-6, 2, 300), np.arange(-4, 22, 0.25))
    fit = bd.Hierarchical(bd.BetaBinomial, "bda").fit(k, trials=n, by=np.arange(12))
    predictive = fit.predictive(trials=30).sel(group=11)
    given = stats.betabinom(30, *grid.group(11).args)
    assert_allclose(predictive.pmf([0, 6, 15]), given.pmf([[0], [6], [15]]) @ grid.weights, 1e-3)
    assert predictive.cdf(predictive.median() - 1) < 0.5 <= predictive.cdf(predictive.median())
    assert_allclose(fit.predictive(trials=dict(enumerate(n))).mean(), n * fit.posterior.mean())


def test_the_predictive_takes_the_known_values():
    grid = normal_grid(EFFECTS, ERRORS, np.linspace(-16, 10, 2601))
    given = stats.norm(grid.group(0).mean(), np.hypot(grid.group(0).std(), 5))
    predictive = schools().predictive(sigma=5).sel(school="A")
    assert_allclose(predictive.cdf([0, 30]), given.cdf([[0], [30]]) @ grid.weights, atol=1e-5)
    with pytest.raises(TypeError, match="needs the argument sigma="):
        schools().predictive()
    assert schools().sel(school="A").plot_predictive([28, 5], sigma=15).has_data()


def test_the_predictive_allows_for_an_unknown_sigma():
    fit = bd.Hierarchical(bd.NormalMean, PROPER).fit(VALUES, by=GROUPS)
    drawn = fit.to_arviz(20_000, random_seed=1).posterior
    expected = stats.norm.cdf(
        7, drawn["mu"], drawn["population_sigma"].expand_dims(group=1, axis=2)
    )
    assert_allclose(fit.predictive().cdf(7), expected.mean(axis=(0, 1)), atol=2e-3)


def test_the_predictive_of_categories():
    counts = np.array([[5, 3, 12], [9, 1, 4], [2, 2, 9], [7, 8, 3]])
    table = pd.DataFrame(counts, columns=list("abc"))
    fit = bd.Hierarchical(bd.DirichletMultinomial).fit(table, by=np.arange(4))
    p = fit.to_arviz(10_000, random_seed=1).posterior["p"].to_numpy()[:, :, 0].reshape(-1, 3)
    predictive = fit.predictive(trials=6).sel(group=0)
    assert predictive.pmf([2, 1, 3]) == pytest.approx(
        stats.multinomial.pmf([2, 1, 3], 6, p).mean(), 0.01
    )
    assert predictive["a"].pmf(2) == pytest.approx(stats.binom.pmf(2, 6, p[:, 0]).mean(), 0.01)
    assert_allclose(predictive.sample(4000, random_seed=1).mean(axis=0), 6 * p.mean(axis=0), 0.06)
    one = bd.Hierarchical(bd.DirichletCategorical).fit(list("aabcabbc"), by=list("xxxxyyyy"))
    assert_allclose(one.predictive().pmf("a"), one.posterior["a"].mean(), atol=1e-3)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_the_evidence_of_normal_means(origin):
    u = np.linspace(-14, 4, 181)
    same = np.equal.outer(GROUPS, GROUPS)

    def given(sigma):
        covariances = (16 + np.exp(2 * each) * same + np.diag(sigma**2) for each in u)
        logs = [stats.multivariate_normal.logpdf(VALUES - 3, cov=cov) for cov in covariances]
        return log_area(logs + stats.halfnorm.logpdf(np.exp(u), scale=2) + u, u)

    hyperprior = PROPER | {"mean": bd.Normal(origin + 3, 4)}
    model = bd.Hierarchical(bd.NormalMean, hyperprior)
    first = model.fit(origin + VALUES[:5], sigma=KNOWN[:5], by=GROUPS[:5])
    fit = first.update(origin + VALUES[5:], sigma=KNOWN[5:], by=GROUPS[5:])
    assert fit.log_evidence == pytest.approx(given(KNOWN), abs=1e-4)

    v = np.linspace(-0.3, 2.3, 21)
    logs = [given(np.full(12, np.exp(each))) for each in v] + stats.gamma.logpdf(np.exp(v), 2) + v
    shared = bd.Hierarchical(bd.NormalMean, hyperprior | {"sigma": bd.Gamma(2, 1)})
    evidence = shared.fit(origin + VALUES, by=GROUPS).log_evidence
    assert evidence == pytest.approx(log_area(logs, v), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "name", "log_likelihood"),
    [
        (bd.GammaRate, "alpha", lambda rate: stats.gamma.logpdf(VALUES, KNOWN, scale=1 / rate)),
        (bd.NormalVariance, "mu", lambda rate: stats.norm.logpdf(VALUES, KNOWN, rate**-0.5)),
        (bd.GammaPoisson, "exposure", lambda rate: stats.poisson.logpmf(VALUES, KNOWN * rate)),
    ],
)
def test_the_evidence_of_rates(model, name, log_likelihood):
    u, v, w = np.linspace(-7, 4, 111), np.linspace(-2.6, 1.2, 39), np.linspace(-25, 5, 1201)
    by_group = np.exp(log_likelihood(np.exp(w)[:, None]).reshape(-1, 4, 3).sum(axis=2))
    mean, cv = np.exp(np.meshgrid(u, v))
    shape = cv[..., None] ** -2
    masses = stats.gamma.pdf(np.exp(w), shape, scale=mean[..., None] / shape) * np.exp(w) * 0.025
    logs = np.log(masses @ by_group + 1e-300).sum(axis=2) + np.log(mean * cv)
    logs += stats.gamma.logpdf(mean, 2) + stats.gamma.logpdf(cv, 12, scale=1 / 20)
    location = "mean_of_inverse" if model is bd.NormalVariance else "mean"
    hierarchy = bd.Hierarchical(model, {location: bd.Gamma(2, 1), "cv": bd.Gamma(12, 20)})
    fit = hierarchy.fit(VALUES, by=GROUPS, **{name: KNOWN})
    assert fit.log_evidence == pytest.approx(log_area(logs, u, v), abs=1e-4)


def test_the_evidence_of_shares():
    t, u = np.linspace(-3, 7, 51), np.linspace(-5, 4, 46)
    size, hyperprior = np.exp(t), {"mean": "bda", "concentration": bd.Gamma(2, 0.1)}
    log_prior = stats.gamma.logpdf(size, 2, scale=10) + t

    mean = expit(u)[:, None]
    logs = stats.betanbinom.logpmf(VALUES[:, None, None], 2, mean * size, (1 - mean) * size).sum(0)
    expected = log_area(logs + log_prior + np.log(mean * (1 - mean)), t, u)
    fit = bd.Hierarchical(bd.BetaNegativeBinomial, hyperprior).fit(VALUES, n=2, by=np.arange(12))
    assert fit.log_evidence == pytest.approx(expected, abs=1e-4)

    counts = VALUES.reshape(4, 3)
    odds = np.exp([*np.meshgrid(u, u), np.zeros((46, 46))]).reshape(3, -1).T
    mean = (odds / odds.sum(axis=1, keepdims=True))[:, None]
    a = mean * size[:, None]
    logs = sum(stats.dirichlet_multinomial.logpmf(row, a, row.sum()) for row in counts)
    expected = log_area(logs + log_prior + np.log(2 * mean.prod(axis=2)), t, u, u)
    fit = bd.Hierarchical(bd.DirichletMultinomial, hyperprior).fit(counts, by=np.arange(4))
    assert fit.log_evidence == pytest.approx(expected, abs=1e-4)


def test_where_there_is_no_evidence():
    with pytest.raises(bd.ImproperError, match="of 'mean', 'sd' is improper"):
        _ = schools().log_evidence
    own = bd.Hierarchical(Rayleigh, {"mean_of_inverse": bd.Gamma(1, 1)})
    with pytest.raises(ValueError, match="states no log_likelihood"):
        _ = own.fit(VALUES, gain=KNOWN, by=GROUPS).log_evidence

    fit = bd.Hierarchical(bd.NormalMean, PROPER).fit(VALUES, sigma=KNOWN, by=GROUPS)
    contents = fit._contents()
    del contents.tree["statistics"]["log_constant"]  # as in a file of format 1 or 2
    older = bd.Hierarchical._restored(contents, None)
    assert older.posterior == fit.posterior
    with pytest.raises(ValueError, match="fit the data again"):
        _ = older.update([1], sigma=1, by=[0]).log_evidence


@pytest.mark.parametrize(
    ("y", "se"),
    [
        (EFFECTS, ERRORS),
        (np.r_[EFFECTS / 1000, 500], np.r_[ERRORS / 1000, 0.01]),
        (np.array([0.02, -0.02, 0.01, -0.01, 0.0, 75, -75]), np.r_[[0.01] * 5, 16, 16]),
        (np.random.default_rng(0).standard_t(3, 120), np.geomspace(0.01, 2, 120)),
    ],
    ids=["schools", "outlier", "two modes", "many"],
)
def test_loo_of_studies_is_a_ratio_of_integrals(y, se):
    loo = bd.Hierarchical(bd.NormalMean).loo(y, sigma=se, by=np.arange(len(y)))
    whole = normal_evidence(y, se)
    some = np.argsort(-abs(y))[np.r_[:5, -2:0]]
    expected = [whole - normal_evidence(np.delete(y, j), np.delete(se, j)) for j in some]
    assert_allclose(loo.elpd_i[some], expected, atol=2e-4)


def test_loo_scores_each_group_as_a_new_one():
    model = bd.Hierarchical(bd.BetaBinomial, "bda")
    loo = model.loo(TUMOURS, trials=RATS, by=np.arange(71))

    def score(j, kept):
        grid = beta_grid(
            TUMOURS[kept], RATS[kept], np.linspace(-2.7, -0.9, 60), np.arange(0, 22, 0.25)
        )
        return np.log(
            grid.weights @ stats.betabinom.pmf(TUMOURS[j], RATS[j], *grid.group(None).args)
        )

    for j in 0, 66, 69:
        assert loo.elpd_i[j] == pytest.approx(score(j, np.arange(71) != j), abs=1e-4)
    assert 1 < loo.p < 3 and "71 groups" in str(loo)


def test_loo_by_population_and_in_a_comparison():
    df = bd.datasets.admissions().iloc[1:]
    model = bd.Hierarchical(bd.BetaBinomial)
    data = {"trials": df.applicants, "by": df[["department", "gender"]]}
    apart, together = (model.loo(df.admitted, **data, within=key) for key in ("gender", None))
    for gender, rows in df.groupby("gender"):
        alone = model.loo(rows.admitted, trials=rows.applicants, by=rows.department).elpd_i
        labels = [f"{department}, {gender}" for department in rows.department]
        assert_allclose(apart.elpd_i.sel(group=labels), alone)
    assert len(az.compare({"apart": apart, "together": together})) == 2
    with pytest.raises(bd.ImproperError, match="Without the group 'a'"):
        bd.Hierarchical(bd.NormalMean).loo([1, 2, 4], sigma=1, by=list("abc"))


def test_a_selection_keeps_its_population(tmp_path):
    fit = admissions(within="gender")
    gender = bd.datasets.admissions().gender.iloc[-1]
    some = fit.sel(department=slice("B", "E")).sel(department=["E", "C"], gender=gender)
    some.save(tmp_path / "fit.nc")
    for each in some, bd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(some)):
        expected = fit.posterior.sel(department=["E", "C"], gender=gender)
        assert_allclose(each.posterior.eti(), expected.eti())
        assert_allclose(each.new_group().eti(), fit.new_group().sel(gender=gender).eti())
    assert some.to_arviz(5).posterior["population_mean"].dims == ("chain", "draw")
    assert some.ranks()["rank"].sum() == pytest.approx(3)
    one = fit.sel(department="A")
    assert_allclose(one.compare("gender").p_best, fit.compare("gender").p_best.sel(department="A"))
    assert one.plot().has_data() and schools().sel(school="A").plot_forest().has_data()
    with pytest.raises(ValueError, match="Update the whole fit"):
        some.update([1], trials=2, by={"department": ["C"]})


def test_each_population_has_its_own_evidence():
    model = bd.Hierarchical(bd.GammaPoisson, {"mean": bd.Gamma(2, 1)})
    fit = model.fit(VALUES, by={"shop": GROUPS // 2, "arm": GROUPS % 2}, within="arm")
    alone = model.fit(VALUES[GROUPS % 2 == 1], by=GROUPS[GROUPS % 2 == 1]).log_evidence
    assert fit.log_evidence.sel(arm=1) == pytest.approx(alone)
    assert fit.sel(arm=1, shop=0).log_evidence == pytest.approx(alone)


def test_an_estimate_and_an_error_of_one_are_data():
    fit = bd.Hierarchical(bd.NormalMean).fit([1, 0, -1, 3], sigma=1, by=list("abcd"))
    assert fit.compare("group").p_best[0] > 0.05 and np.isfinite(fit.ranks()["rank"][0])
