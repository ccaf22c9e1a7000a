"""Meta-regression, against brute-force grids and the twin."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_dens as bd

from .oracles import Grid

pytestmark = pytest.mark.filterwarnings("error::UserWarning:bayes_dens")


def bcg_effects():
    """Each trial's log risk ratio, with its standard error."""
    df = bd.datasets.bcg()
    a, n, b, m = df.vaccinated_cases, df.vaccinated, df.control_cases, df.controls
    se = np.sqrt(1 / a - 1 / n + 1 / b - 1 / m)
    return df.assign(study=np.arange(1, 14), effect=np.log(a / n / (b / m)), se=se)


TRIALS = bcg_effects()
MODEL = bd.Hierarchical(bd.NormalMean)
PROPER = {"mean": bd.Normal(0.5, 2), "coef": bd.Normal(0.01, 0.05), "sd": bd.Normal(0, 0.5)}


def arguments(df=TRIALS, columns=("latitude",)):
    return {"data": df.effect, "sigma": df.se, "by": df.study, "X": df[list(columns)]}


def assert_same(first, second):
    for one, two in (first, second), (first.population, second.population):
        pd.testing.assert_frame_equal(one.summary(), two.summary(), rtol=1e-4)


def test_the_bcg_trials_match_a_grid_over_all_three_hyperparameters():
    y, se, x = TRIALS[["effect", "se", "latitude"]].to_numpy().T
    log_tau, u, v = np.mgrid[-11:3:0.25, -7:7:0.4, -7:7:0.4].reshape(3, -1)
    tau = np.exp(log_tau)
    slope = -0.03 + 0.02 * np.hypot(tau, 0.15) * u
    intercept = -0.7 + 0.3 * np.hypot(tau, 0.15) * v - 30 * slope
    means = intercept[:, None] + slope[:, None] * x
    logs = stats.norm.logpdf(y, means, np.hypot(tau[:, None], se)).sum(axis=1)
    weights = special.softmax(logs + log_tau + 2 * np.log(np.hypot(tau, 0.15)))

    def group(j):
        variance = 1 / (se[j] ** -2 + tau**-2)
        return stats.norm(variance * (y[j] / se[j] ** 2 + means[:, j] / tau**2), variance**0.5)

    fit = MODEL.fit(**arguments())
    population = fit.population
    weighted = np.diag(se**-2)
    design = np.column_stack([np.ones(13), x])
    hat = design @ np.linalg.solve(design.T @ weighted @ design, design.T @ weighted)
    typical = 11 / np.trace(weighted - weighted @ hat)
    for values, ours in (
        (intercept, population["mean"]),
        (slope, population["coef"].sel(moderator="latitude")),
        (tau, population["sd"]),
        (tau**2 / (tau**2 + typical), population["i2"]),
        (intercept + 60 * slope, population.mean_at(60)),
        (means[:, 0], population.mean_at().sel(study=1)),
    ):
        assert Grid(weights, values, tau, group).moment_errors("mean", ours).max() < 1e-3
    grid = Grid(weights, intercept, tau, group)
    for j in 0, 7, 11:
        assert grid.errors(j, fit.posterior.sel(study=j + 1), levels=()).max() < 1e-3
    new = Grid(weights, intercept, tau, lambda _: stats.norm(intercept + 60 * slope, tau))
    assert new.errors(None, fit.new_group(X=60), levels=[0.025, 0.975]).max() < 1e-3


@pytest.mark.slow
def test_the_twin_agrees():
    report = MODEL.check(**arguments(), random_seed=1)
    assert (report.density.verdict, report.mcmc.verdict) == ("agree", "agree")
    assert "population_coef[latitude]" in report.summary.index


def rows_of_two_arms():
    rng = np.random.default_rng(1)
    site = np.repeat(np.arange(16), 4)
    dose = rng.normal(size=16)[site]
    y = rng.normal(rng.normal(size=16)[site] + 2 * dose)
    df = pd.DataFrame({"y": y, "dose": dose, "site": site, "arm": np.where(site < 8, "a", "b")})
    return df, {"data": df.y, "by": df[["arm", "site"]], "X": df.dose, "within": "arm"}


@pytest.mark.slow
def test_the_twin_agrees_with_priors_arms_and_an_unknown_sigma():
    model = bd.Hierarchical(bd.NormalMean, {"mean": bd.Normal(1, 2), "coef": bd.Normal(1, 1)})
    assert model.check(**rows_of_two_arms()[1], random_seed=1).verdict == "agree"


def test_each_arm_has_its_own_slope():
    df, data = rows_of_two_arms()
    fit = MODEL.fit(**data)
    df = df[df.arm == "b"]
    alone = MODEL.fit(df.y, by=df.site, X=df.dose)
    assert_allclose(fit.population["coef"].sel(arm="b").eti(), alone.population["coef"].eti())
    assert_allclose(fit.new_group([0, 1]).sel(arm="b").std(), alone.new_group([0, 1]).std())
    assert_allclose(fit.sel(arm="b", site=9).predictive().std(), alone.predictive().std()[1])
    assert_allclose(fit.mle.sel(arm="b").mean()[8:], alone.mle.mean())
    assert fit.to_arviz(draws=5).posterior["population_coef"].dims[2:] == ("arm", "moderator")


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (-3e12, 1e6), (1e6, 1)])
def test_the_units_and_origin_of_moderators_do_not_matter(origin, unit):
    data = arguments(columns=["latitude", "year"])
    plain = MODEL.fit(**data)
    moved = MODEL.fit(**data | {"X": origin + unit * data["X"][["year", "latitude"]]})
    assert_allclose(moved.posterior.eti(), plain.posterior.eti(), atol=1e-5)
    slopes = [each.population["coef"].sel(moderator="year").eti() for each in (moved, plain)]
    assert_allclose(np.multiply(slopes[0], unit), slopes[1], rtol=1e-4)


def log_evidence(df):
    y, se, x = df[["effect", "se", "latitude"]].to_numpy().T

    def density(tau):
        cov = np.diag(se**2 + tau**2) + 4 + 0.05**2 * np.outer(x, x)
        return stats.multivariate_normal.pdf(y, 0.5 + 0.01 * x, cov) * stats.halfnorm.pdf(
            tau, 0, 0.5
        )

    return np.log(integrate.quad(density, 0, 4, epsabs=0, epsrel=1e-6)[0])


def test_evidence_and_leave_one_out_are_integrals():
    model = bd.Hierarchical(bd.NormalMean, PROPER)
    whole = log_evidence(TRIALS)
    assert model.fit(**arguments()).log_evidence == pytest.approx(whole, abs=1e-4)
    scores = model.loo(**arguments()).elpd_i
    for j in 3, 7:
        assert scores[j] == pytest.approx(whole - log_evidence(TRIALS.drop(index=j)), abs=1e-4)


def test_each_slope_may_have_its_own_prior():
    sigma = pd.Series({"year": 1e-9, "latitude": 1e3})
    model = bd.Hierarchical(bd.NormalMean, {"coef": bd.Normal(0, sigma)})
    fit = model.fit(**arguments(columns=["latitude", "year"]))
    assert_allclose(fit.posterior.eti(), MODEL.fit(**arguments()).posterior.eti(), atol=1e-4)


def test_the_mle_maximises_the_likelihood():
    best = MODEL.fit(**arguments()).mle
    mean, sd = best.mean().to_numpy(), float(best.std()[0])

    def likelihood(mean, sd):
        return stats.norm.logpdf(TRIALS.effect, mean, np.hypot(sd, TRIALS.se)).sum()

    for step in -1e-3, 1e-3:
        for other in (mean + step, sd), (mean + step * TRIALS.latitude, sd), (mean, sd + step):
            assert likelihood(*other) < likelihood(mean, sd)


@pytest.mark.slow
def test_comparisons_allow_for_the_shared_slopes():
    fit = MODEL.fit(**arguments(columns=["latitude", "year"]))
    mu = fit.to_arviz(draws=50_000, random_seed=1).posterior["mu"]
    best = (mu == mu.min("study")).mean(["chain", "draw"])
    result = fit.compare(over="study", best="min")
    assert_allclose(result.p_best, best, atol=0.01)
    assert_allclose(fit.ranks(best="min").p_first, best, atol=0.012)


def test_groups_and_slopes_are_not_independent():
    fit = MODEL.fit(**arguments(columns=["latitude", "year"]))
    for each in fit.posterior, fit.predictive(sigma=1):
        with pytest.raises(ValueError, match="not independent"):
            bd.prob_greater(each.sel(study=1), each.sel(study=2))
    slopes = fit.population["coef"]
    with pytest.raises(ValueError, match="not independent"):
        bd.prob_greater(slopes.sel(moderator="year"), slopes.sel(moderator="latitude"))


def test_updates_partitions_and_files_keep_the_moderators(tmp_path):
    fit = MODEL.fit(**arguments(columns=["latitude", "year"]))
    first = MODEL.fit(**arguments(TRIALS[6:], ["latitude", "year"]))
    first.save(tmp_path / "fit.nc")
    for copy in bd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(first)):
        assert copy.posterior == first.posterior
    assert_same(copy.update(**arguments(TRIALS[:6], ["year", "latitude"])), fit)
    lazy = arguments(dd.from_pandas(TRIALS, npartitions=2), ["latitude", "year"])
    assert MODEL.fit(**lazy).posterior == fit.posterior
    assert "coef[year]" in repr(fit)

    known = bd.Hierarchical(bd.NormalMean("reference", sigma=0.3), PROPER)
    known.fit(TRIALS.effect, by=TRIALS.study, X=TRIALS.latitude.to_numpy()).save(tmp_path / "a.nc")
    assert bd.load(tmp_path / "a.nc").model == known


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"by": TRIALS.study // 2}, "'latitude' varies within the group 1"),
        (
            {"X": TRIALS[["latitude"]].assign(twice=2 * TRIALS.latitude + 1)},
            "column 2 .* collinear",
        ),
        ({"X": np.full(13, 0.1)}, "column 1 .* constant"),
        ({"X": TRIALS.latitude.where(TRIALS.study != 3)}, "X is missing at row 2"),
        ({"X": TRIALS[["latitude"]].assign(kind="a")}, "get_dummies"),
        ({"X": [1, 2]}, "one entry for each of the 13 rows"),
        (arguments(TRIALS[:3]), "3 groups, not 4 or more"),
    ],
)
def test_bad_moderators_are_explained(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MODEL.fit(**arguments() | change)


def test_calls_that_cannot_work_say_why():
    with pytest.raises(TypeError, match="needs a normal population"):
        bd.Hierarchical(bd.GammaPoisson).fit([1, 2, 3], by=[1, 2, 3], X=[1, 2, 3])
    fit = MODEL.fit(**arguments())
    with pytest.raises(TypeError, match="Give X=, with 'latitude'"):
        fit.new_group()
    with pytest.raises(ValueError, match="varies within the group 1"):
        fit.update([0.1], sigma=1, by={"study": [1]}, X=[10])
    with pytest.raises(ValueError, match=r"Without the group 5: .* constant"):
        MODEL.loo(**arguments() | {"X": TRIALS.study == 5})
