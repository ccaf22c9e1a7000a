"""Ranks, and comparisons of groups and of populations, against joint draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_dens as bd

NESTED = pd.DataFrame({"arm": np.repeat(["A", "B"], 6), "account": np.arange(12)})
ROWS = NESTED.loc[np.arange(240) % 12].reset_index(drop=True)
IN_B = (ROWS.arm == "B").to_numpy()
COUNTS = np.array([3, 9, 14, 6, 20, 11, 8, 12, 19, 9, 22, 15])


def nested(model, data, **extras):
    keys = NESTED if len(data) == len(NESTED) else ROWS
    return bd.Hierarchical(model).fit(data, by=keys, within="arm", **extras)


def draws_of(fit, count=25_000):
    return fit.to_arviz(draws=count, random_seed=1).posterior.dataset.stack(s=["chain", "draw"])


def assert_matches(result, draws, relative=False, rope=None):
    """``draws`` has a row an arm. The tolerances are about four standard errors."""
    x = draws.to_numpy()
    lifts = x[1:] / x[0] - 1 if relative else x[1:] - x[0]
    assert_allclose(result.p_best, np.mean(x == x.max(axis=0), axis=1), atol=0.01)
    assert_allclose(result.p_beats_baseline[1:], np.mean(lifts > 0, axis=1), atol=0.01)
    assert_allclose(result.expected_loss, x.max(axis=0).mean() - x.mean(axis=1), rtol=0.1)
    for name, values in ("lift", lifts), ("estimate", x):
        for end, level in ("lower", 0.055), ("upper", 0.945):
            found = result[f"{name}_{end}"].to_numpy()[-len(values) :, None]
            assert_allclose(np.mean(values < found, axis=1), level, atol=0.005)
    if rope:
        assert_allclose(result.p_equivalent[1:], np.mean(abs(lifts) < rope, axis=1), atol=0.01)


def near_certain():
    return bd.Hierarchical(bd.BetaBinomial).fit([20] * 7 + [15], trials=20, by=np.arange(8))


@pytest.mark.parametrize("best", ["max", "min"])
def test_identical_groups_get_the_same_ranks(best):
    ranks = near_certain().ranks(best=best).isel(group=slice(7))
    assert_allclose(ranks.p_first, 1 / 7 if best == "max" else 0, atol=0.01)
    assert np.ptp(ranks["rank"].to_numpy()) < 0.08


@pytest.mark.slow
def test_lifts_of_rates_near_one():
    fit = near_certain()
    result = fit.compare("group")
    p = draws_of(fit)["p"].to_numpy()
    assert_allclose(result.p_best[:7], 1 / 7, atol=1e-3)
    for end, level in (result.lift_lower, 0.055), (result.lift_upper, 0.945):
        assert_allclose(np.mean(p[1:] - p[0] < end.values[1:, None], axis=1), level, atol=0.003)


@pytest.mark.parametrize("var_name", [None, "mean", "rate"])
def test_ranks_are_of_what_is_compared(var_name):
    x = np.random.default_rng(0).exponential(np.repeat([1, 3, 4], 30))
    fit = bd.Hierarchical(bd.GammaExponential).fit(x, by={"g": np.repeat(list("abc"), 30)})
    ranks, result = fit.ranks(over="g", var_name=var_name), fit.compare("g", var_name=var_name)
    assert ranks.attrs["quantity"] == result.attrs["quantity"] == (var_name or "mean")
    assert_allclose(ranks.p_first, result.p_best, atol=0.015)


def test_accounts_nested_in_arms_are_no_winners():
    fit = nested(bd.BetaBinomial, COUNTS, trials=100)
    with pytest.raises(ValueError, match=r"population\.compare\(over='arm'\)"):
        fit.compare(over="arm")
    assert fit.ranks(over="arm", draws=10).to_dataarray().isnull().all()
    assert_allclose(fit.ranks(over="account", draws=10).p_first.sum("account"), 1)
    with pytest.raises(ValueError, match="within='account'"):
        fit.population.compare(over="account")


@pytest.mark.parametrize(
    ("model", "extras", "options"),
    [
        (bd.BetaBinomial, {"trials": 100}, {"rope": 0.02}),
        (bd.GammaPoisson, {}, {"relative": True, "rope": 0.2}),
        pytest.param(bd.NormalMean, {"sigma": 3}, {"rope": 2}, marks=pytest.mark.slow),
    ],
)
def test_population_means(model, extras, options):
    fit = nested(model, 20 + COUNTS, **extras)  # rates that vary much have a mean with no mean
    result = fit.population.compare("arm", **options)
    assert_matches(result, draws_of(fit)["population_mean"], **options)
    assert result.n.values.tolist() == [6, 6]
    assert result.attrs["quantity"] == f"population {model.unknowns[0]}"


def test_populations_of_waiting_times_are_compared_in_time():
    fit = nested(bd.GammaExponential, np.random.default_rng(0).exponential(1 + 0.3 * IN_B))
    result = fit.population.compare("arm")
    assert result.attrs["quantity"] == "mean of an observation"
    assert_matches(result, 1 / draws_of(fit)["population_mean"])
    slowest = fit.population.compare("arm", var_name="rate", best="min")
    assert_allclose(slowest.p_best, result.p_best, atol=1e-3)
    with pytest.raises(ValueError, match="'rate', 'mean', 'sd'"):
        fit.population.compare("arm", var_name="p")


@pytest.mark.slow
def test_populations_of_variances_and_of_precisions_agree():
    x = np.random.default_rng(0).normal(0, 1 + 0.2 * IN_B)
    variance = nested(bd.NormalVariance, x, mu=0).population.compare("arm")
    precision = nested(bd.NormalPrecision(bd.Gamma(1, 1), mu=0), x).population.compare("arm")
    assert variance.p_best[1] > 0.5
    assert_allclose(variance.to_dataarray(), precision.to_dataarray(), rtol=1e-3)


@pytest.mark.slow
def test_populations_of_shares():
    rng = np.random.default_rng(0)
    x = np.array(list("xyz"))[rng.binomial(2, 0.4 + 0.1 * IN_B)]
    fit = nested(bd.DirichletCategorical, x)
    result = fit.population.compare("arm", var_name="p[z]")
    assert_matches(result, draws_of(fit)["population_mean"].isel({"category": 2}))
    assert_allclose(fit.population.compare("arm").p_best.sel(category="z"), result.p_best)


@pytest.mark.slow
def test_log_normal_means_in_sampled_populations():
    """Arm B has the lower median, and the higher mean."""
    spend = np.random.default_rng(0).lognormal(1 - 0.4 * IN_B, 0.3 + IN_B)
    fit = nested(bd.LogNormalMeanVariance, spend)
    assert fit.population.compare("arm").p_best[1] > 0.8
    assert fit.population.compare("arm", var_name="mu").p_best[1] < 0.2

    one = fit.sel(arm="A", account=list(range(6)))
    drawn = draws_of(one)
    means = np.exp(drawn["mu"] + drawn["sigma2"] / 2)
    result = one.compare("account", relative=True, rope=0.05)
    assert_matches(result, means, relative=True, rope=0.05)
    assert_allclose(result.estimate, means.median("s"), rtol=2e-3)
    assert_allclose(one.ranks().p_first, result.p_best, atol=0.015)
    assert_matches(one.compare("account", var_name="mu"), drawn["mu"])
    assert_allclose(fit.compare("account").p_best.sel(arm="A")[:6], result.p_best, atol=0.012)
