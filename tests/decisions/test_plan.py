"""`plan` against enumeration and against experiments that are simulated row by row."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd

COINS = {"A": 0.1, "B": 0.2}
GAMMA = bd.Gamma(2, 1)


class RowByRow(bd.BetaBernoulli):
    """As a model of one's own is: without a way to draw its statistics."""

    def simulate_statistics(self, rng, n, p):
        return None


@pytest.mark.parametrize("model", [bd.BetaBernoulli(), bd.BetaBinomial(), RowByRow()], ids=repr)
def test_coins_against_every_outcome(model):
    n, k = 30, np.arange(31)
    b_wins = bd.prob_greater(bd.Beta(1 + k, 1 + n - k), bd.Beta(1 + k[:, None], 1 + n - k[:, None]))
    chance = np.outer(stats.binom.pmf(k, n, 0.1), stats.binom.pmf(k, n, 0.2))
    right, wrong = chance[b_wins >= 0.8].sum(), chance[b_wins <= 0.2].sum()
    plan = model.plan(COINS, n, 0.8, simulations=10_000, random_seed=1).sel(n=n)
    assert_allclose(plan.p_decided, right + wrong, atol=0.016)
    assert_allclose(plan.p_wrong, wrong, atol=0.005)


def test_normal_means_against_the_power_of_a_z_test():
    model = bd.NormalMean("reference", sigma={"B": 3, "A": 1})
    n = np.array([10, 1000, 10**9])
    shift = 0.2 / np.sqrt(10 / n)
    plan = model.plan({"A": 5.0, "B": 5.2}, n, best="min", random_seed=1)
    wrong = stats.norm.sf(1.645 + shift)
    assert_allclose(plan.p_decided, stats.norm.sf(1.645 - shift) + wrong, atol=0.025)
    assert_allclose(plan.p_wrong, wrong, atol=0.01)
    equal = model.plan({"A": 5, "B": 5}, 100, random_seed=1)
    assert equal.p_wrong.item() == equal.p_decided.item() == pytest.approx(0.1, abs=0.015)


#: A model, the truth with the better arm last, and SciPy's distribution of a row given it.
CASES = [
    (bd.GammaPoisson(GAMMA), [2, 2.2, 2.6], stats.poisson),
    (bd.BetaGeometric(), [0.4, 0.3], stats.geom),
    (bd.BetaNegativeBinomial(n=3), [0.4, 0.35], lambda p: stats.nbinom(3, p)),
    (bd.GammaExponential(GAMMA), [2, 1.5], lambda rate: stats.expon(scale=1 / rate)),
    (bd.GammaRate(GAMMA, alpha=3), [2, 1.7], lambda rate: stats.gamma(3, scale=1 / rate)),
    (bd.InverseGammaScale(GAMMA, alpha=3), [1.7, 2], lambda s: stats.invgamma(3, scale=s)),
    (bd.ParetoShape(GAMMA, m=2), [2, 1.5], lambda alpha: stats.pareto(alpha, scale=2)),
    (bd.WeibullScale("reference", alpha=2), [3, 4], lambda t: stats.weibull_min(2, scale=t**0.5)),
    (bd.UniformBound("reference"), [3, 3.15], lambda upper: stats.uniform(0, upper)),
    (bd.NormalPrecision(GAMMA, mu=1), [3, 2], lambda tau: stats.norm(1, tau**-0.5)),
]


def by_rows(model, rows, threshold):
    """The shares decided and wrong, for ``rows`` of shape (row, experiment, arm)."""
    fit = model.fit(xr.DataArray(rows, dims=("row", "experiment", "arm")), dim="row")
    wins = fit.compare(over="arm").p_best.to_numpy() >= threshold
    return wins.any(axis=1).mean(), wins[:, :-1].any(axis=1).mean()


@pytest.mark.parametrize(("model", "truth", "row"), CASES, ids=[repr(c[0]) for c in CASES])
def test_each_model_against_rows(model, truth, row):
    rows = row(np.array(truth)).rvs((20, 500, len(truth)), random_state=2)
    plan = model.plan(dict(enumerate(truth)), 20, 0.8, simulations=2000, random_seed=1)
    decided, wrong = by_rows(model, rows, 0.8)
    assert_allclose(plan.p_decided, decided, atol=0.075)
    assert_allclose(plan.p_wrong, wrong, atol=0.035)


def test_a_hurdle_against_plain_simulation():
    rng = np.random.default_rng(3)
    p, mu, sigma = np.array([0.1, 0.09]), np.array([3, 3.4]), np.array([0.8, 0.9])
    leads = []
    for _ in range(600):
        means = []
        for arm in 0, 1:
            logs = rng.normal(mu[arm], sigma[arm], rng.binomial(400, p[arm]))
            k = len(logs)
            variance = logs.var() * k / rng.chisquare(k - 1, 2000)
            centre = rng.normal(logs.mean(), np.sqrt(variance / k))
            means.append(rng.beta(1 + k, 401 - k, 2000) * np.exp(centre + variance / 2))
        leads.append(np.mean(means[1] > means[0]))
    model = bd.Hurdle(bd.BetaBernoulli(), bd.LogNormalMeanVariance("reference"))
    truth = pd.DataFrame({"p": p, "mu": mu, "sigma": sigma}, ["A", "B"])
    plan = model.plan(truth, [1, 400], 0.9, simulations=1000, random_seed=1)
    wrong = np.mean(np.less(leads, 0.1))
    assert_allclose(plan.p_decided, [0, np.mean(np.greater(leads, 0.9)) + wrong], atol=0.075)
    assert_allclose(plan.p_wrong, [0, wrong], atol=0.015)


def test_display_plot_and_seed():
    plan = bd.BetaBernoulli().plan(pd.Series(COINS), [1e2, 1e4], simulations=200, random_seed=1)
    assert plan.identical(
        bd.BetaBernoulli().plan(COINS, [100, 10_000], simulations=200, random_seed=1)
    )
    assert plan.table().loc[10_000].tolist() == ["100.0%", "0.0%"]
    assert "100.0%" in plan._repr_html_()
    assert_allclose(plan.plot().lines[0].get_ydata(), plan.p_decided)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (bd.BetaBernoulli(), {"truth": {"A": 10, "B": 11}}, "p = 10, outside"),
        (bd.BetaBernoulli(), {"truth": {"A": np.nan, "B": 0.1}}, "truth"),
        (bd.BetaBernoulli(), {"truth": [0.1, 0.2]}, "dict of 2 to 100 arms"),
        (bd.BetaBernoulli(), {"n": 10.5}, "whole numbers"),
        (bd.BetaBernoulli(), {"threshold": 95}, "0.95 for 95%"),
        (bd.BetaBernoulli(), {"threshold": 0.3}, "above 0.5"),
        (bd.BetaBernoulli(), {"simulations": 10**9}, "limit"),
        (RowByRow(), {"n": [10, 10**9]}, "limit"),
        (bd.NormalMeanVariance("reference"), {}, "'mu', 'sigma2'"),
        (bd.NormalMean("reference", sigma={"A": 1, "C": 2}), {}, "'C'"),
        (bd.DirichletCategorical(), {}, "one number"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.plan(**{"truth": COINS, "n": 100} | arguments)


@pytest.mark.parametrize("model", [bd.BetaBernoulli(), RowByRow()], ids=repr)
def test_unequal_arms_against_every_outcome(model):
    a, b = np.arange(61)[:, None], np.arange(11)
    b_wins = bd.prob_greater(bd.Beta(1 + b, 11 - b), bd.Beta(1 + a, 61 - a))
    chance = stats.binom.pmf(a, 60, 0.1) * stats.binom.pmf(b, 10, 0.2)
    plan = model.plan(COINS, {"B": 10, "A": 60}, 0.8, random_seed=1).sel(n=35)
    assert_allclose(plan.p_decided, chance[abs(b_wins - 0.5) >= 0.3].sum(), atol=0.025)
    assert plan.table().iloc[0, :2].to_dict() == {"n_A": "60", "n_B": "10"}


def test_sizes_by_arm():
    model = bd.BetaBernoulli()
    plan = model.plan(COINS, pd.Series({"A": 10, "B": [10, 30]}), simulations=10)
    assert (plan.n.values.tolist(), plan.n_B.values.tolist()) == ([10, 20], [10, 30])
    with pytest.raises(ValueError, match="must name the arms 'A', 'B'"):
        model.plan(COINS, {"A": 10, "C": 10})
    with pytest.raises(ValueError, match="equally long"):
        model.plan(COINS, {"A": [1, 2], "B": [1, 2, 3]})
