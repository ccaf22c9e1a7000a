"""Posteriors against the book and against brute-force grids."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import bayes_dens as bd

from .oracles import EFFECTS, ERRORS, RATS, SCHOOLS, TUMOURS, beta_grid, gamma_grid, normal_grid

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def means(y, se, **options):
    return bd.Hierarchical(bd.NormalMean, **options).fit(y, sigma=se, by=np.arange(len(y)))


def rates(k, n):
    return bd.Hierarchical(bd.BetaBinomial, "bda").fit(k, trials=n, by=np.arange(len(k)))


def assert_matches(fit, grid, groups, tolerance=1e-4):
    for j in groups:
        ours = fit.new_group() if j is None else fit.posterior.sel(group=j)
        assert grid.errors(j, ours).max() < tolerance


def test_eight_schools_match_the_book():
    """Table 5.3 of Bayesian Data Analysis has the quartiles of 200 draws, so they are rough."""
    fit = bd.Hierarchical(bd.NormalMean).fit(EFFECTS, sigma=ERRORS, by=SCHOOLS)
    book = [[7, 3, 2, 4, 1, 2, 7, 3], [10, 8, 7, 8, 5, 6, 10, 8], [16, 12, 11, 11, 10, 11, 15, 13]]
    for level, printed in zip((0.25, 0.5, 0.75), book, strict=True):
        assert_allclose(fit.posterior.ppf(level), printed, atol=1.5)
    assert_allclose(fit.posterior.sel(school="A").eti(0.95), [-2, 31], atol=1.5)


def test_eight_schools_match_a_grid():
    fit, grid = means(EFFECTS, ERRORS), normal_grid(EFFECTS, ERRORS, np.linspace(-16, 10, 26_001))
    assert_matches(fit, grid, [*range(8), None])
    sd = fit.population["sd"]
    assert grid.moment_errors("sd", sd).max() < 1e-4
    below = np.cumsum(grid.weights) - grid.weights / 2
    levels = [0.025, 0.5, 0.975]
    assert_allclose(sd.ppf(levels), np.interp(levels, below, grid.sd), atol=1e-4 * sd.std())
    assert fit.population["mean"].mean() == pytest.approx(grid.weights @ grid.mean, abs=1e-4)
    assert sd.hdi(0.9) == (0, pytest.approx(sd.ppf(0.9)))


def test_rat_tumours_match_the_book_and_a_grid():
    fit = rates(TUMOURS, RATS)
    grid = beta_grid(TUMOURS, RATS, np.linspace(-2.7, -0.9, 100), np.arange(0, 22, 0.2))
    assert_matches(fit, grid, [0, 40, 66, 70, None])
    for name in "mean", "sd":
        assert grid.moment_errors(name, fit.population[name]).max() < 1e-4

    drawn = fit.to_arviz(draws=5000, random_seed=1).posterior
    a = drawn["population_mean"] * drawn["population_concentration"]
    b = drawn["population_concentration"] - a
    shown = drawn["population_concentration"] < np.exp(5)  # as far as the grid of section 5.3 goes
    assert_allclose([a.where(shown).mean(), b.where(shown).mean()], [2.4, 14.3], rtol=0.02)
    assert shown.mean() > 0.9997


def test_poisson_rates_match_a_grid():
    deaths = bd.datasets.horse_kicks().groupby("corps").deaths.sum().to_numpy()
    fit = bd.Hierarchical(bd.GammaPoisson).fit(deaths, exposure=20, by=np.arange(14))
    grid = gamma_grid(deaths, [20] * 14, np.linspace(-1.8, 1.5, 700), np.arange(-12, 2, 0.2))
    assert_matches(fit, grid, [0, 5, None])
    assert grid.moment_errors("sd", fit.population["sd"]).max() < 1e-4


def test_groups_that_agree_exactly():
    k, n = np.full(6, 30), np.full(6, 100)
    fit = rates(k, n)
    grid = beta_grid(k, n, np.linspace(-4, 3, 1200), np.arange(-6, 24, 0.4))
    assert_matches(fit, grid, [0], 2e-4)
    density = fit.posterior.sel(group=0).pdf(np.linspace(0.2, 0.4, 400))
    assert np.count_nonzero(np.diff(np.sign(np.diff(density)))) == 1  # one peak, and no comb


def test_all_zero_groups():
    k, n = np.array([0, 0, 0, 0, 3]), np.full(5, 20)
    grid = beta_grid(k, n, np.linspace(-12, 6, 600), np.arange(-20, 22, 0.4))
    assert_matches(rates(k, n), grid, [0, 4], 1e-3)


def test_one_group_a_million_times_larger():
    y, se = np.array([0.1, 0.15, 0.05, 0.2, 0.12]), np.array([0.2, 0.3, 0.25, 0.4, 2e-4])
    assert_matches(means(y, se), normal_grid(y, se, np.linspace(-22, 14, 2000)), [0, 4])

    # The large group's rate is all but known, so its evidence is the population's density there.
    fit = rates([3, 5, 2, 4, 3e6], [10, 12, 9, 11, 1e7])
    alone = bd.Beta(3e6, 7e6)
    assert_allclose(fit.posterior.sel(group=4).eti(), alone.eti(), atol=1e-2 * alone.std())
    size = np.exp(np.arange(-8, 22, 0.25))[:, None]
    width = np.minimum(4 / np.sqrt(size), 1)
    logit = np.log(3 / 7) + width * np.linspace(-6, 6, 241)
    a, b = size / (1 + np.exp(-logit)), size / (1 + np.exp(logit))
    weights = width * a * b * size**-2.5 * stats.beta.pdf(0.3, a, b)
    for k, n in (3, 10), (5, 12), (2, 9), (4, 11):
        weights *= stats.betabinom.pmf(k, n, a, b)
    mean = np.average((a + 3) / (size + 10), weights=weights)
    square = np.average((a + 3) * (a + 4) / (size + 10) / (size + 11), weights=weights)
    first = fit.posterior.sel(group=0)
    assert_allclose([first.mean(), first.std()], [mean, np.sqrt(square - mean**2)], rtol=3e-4)


@pytest.mark.parametrize("n", [1e9, 1e12])
def test_huge_counts_are_as_normal_estimates(n):
    error = np.sqrt(0.21 / n)
    k = np.round(n * (0.3 + error * EFFECTS / 10))
    # A flat prior on concentration ** -1/2 is one on the sd.
    ours, normal = rates(k, n).posterior, means(k / n, error).posterior
    assert_allclose(ours.eti(), normal.eti(), atol=5e-3 * error, rtol=0)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-9), (-3e12, 1e9)])
def test_units_and_origin_do_not_matter(origin, unit):
    df = bd.datasets.michelson()
    model = bd.Hierarchical(bd.NormalMean)
    for sigma in None, 75:
        plain = model.fit(df.speed, sigma=sigma, by=df.experiment)
        moved = model.fit(origin + unit * df.speed, sigma=sigma and sigma * unit, by=df.experiment)
        assert_allclose((np.array(moved.posterior.eti()) - origin) / unit, plain.posterior.eti())
        assert_allclose(
            moved.population["sd"].median() / unit, plain.population["sd"].median(), 1e-4
        )


def test_one_unknown_sigma_matches_a_grid():
    df = bd.datasets.michelson().iloc[7:].iloc[::3]
    fit = bd.Hierarchical(bd.NormalMean).fit(df.speed, by=df.experiment)
    x, same = df.speed.to_numpy(float), np.equal.outer(*[df.experiment.to_numpy()] * 2)

    # Generalised least squares on the rows, with the covariance diagonalised once.
    values, vectors = np.linalg.eigh(same.astype(float))
    ones, data, first = vectors.sum(axis=0), x @ vectors, same[0] @ vectors
    tau, sigma = np.exp(np.mgrid[-10:10:0.1, 3.5:5.5:0.02].reshape(2, -1, 1))
    precision = 1 / (sigma**2 + tau**2 * values.clip(0))
    mu = (precision @ (ones * data) / (precision @ ones**2))[:, None]
    logs = (np.log(precision) - precision * (data - mu * ones) ** 2).sum(axis=1) / 2
    weights = np.exp(logs - logs.max()) / np.sqrt(precision @ ones**2) * tau[:, 0]
    group = mu[:, 0] + tau[:, 0] ** 2 * ((precision * (data - mu * ones)) @ first)
    assert fit.posterior.mean()[0] == pytest.approx(np.average(group, weights=weights), abs=2e-3)
    assert fit.population["sigma"].mean() == pytest.approx(
        np.average(sigma[:, 0], 0, weights), 1e-5
    )


def test_rows_of_a_group_may_have_different_sigmas():
    x, sigma = np.array([1.0, 3, 2, 8, 5, -1, 4]), np.array([1.0, 2, 0.5, 3, 1, 2, 1])
    by = np.array([0, 0, 1, 1, 2, 3, 3])
    precision = np.bincount(by, sigma**-2)
    y, se = np.bincount(by, x * sigma**-2) / precision, precision**-0.5
    fit = bd.Hierarchical(bd.NormalMean).fit(x, sigma=sigma, by=by)
    assert_matches(fit, normal_grid(y, se, np.linspace(-16, 14, 2000)), range(4))
    assert fit.new_group().std() == np.inf  # the sd's posterior falls only as sd ** -3


def test_a_hyperprior_lets_two_groups_pool():
    y, se = np.array([1.0, 3.0]), np.array([1.0, 0.5])
    fit = means(y, se, hyperprior={"mean": stats.norm(0, 2), "sd": bd.StudentT(1, 0, 1)})

    def density(tau):
        cov = np.diag(se**2 + tau**2) + 4
        return stats.multivariate_normal.pdf(y, cov=cov) * stats.halfcauchy.pdf(tau)

    total = integrate.quad(density, 0, np.inf)[0]
    assert fit.population["sd"].cdf(1) == pytest.approx(
        integrate.quad(density, 0, 1)[0] / total, 1e-4
    )


def test_three_categories_match_a_grid():
    counts = np.array([[5, 3, 12], [9, 1, 4], [2, 2, 9], [7, 8, 3], [4, 0, 10], [6, 3, 6]])
    fit = bd.Hierarchical(bd.DirichletMultinomial, "bda").fit(counts, by=np.arange(6))
    u, v, t = np.mgrid[-3.5:2.5:0.2, -5:2:0.2, -3:20:0.5].reshape(3, -1)
    mean = np.exp([u, v, 0 * u]).T / (np.exp(u) + np.exp(v) + 1)[:, None]
    a = mean * np.exp(t)[:, None]
    logs = sum(stats.dirichlet_multinomial.logpmf(row, a, row.sum()) for row in counts)
    weights = np.exp(logs - t / 2) * mean.prod(axis=1)
    first = stats.beta(a[:, 1] + 3, a[:, 0] + a[:, 2] + 17)
    ours = fit.posterior.sel(group=0)[1]
    assert ours.mean() == pytest.approx(np.average(first.mean(), weights=weights), abs=2e-5)
    assert ours.cdf(0.25) == pytest.approx(np.average(first.cdf(0.25), weights=weights), abs=1e-3)
    assert_allclose(fit.population["mean"].mean(), np.average(mean, 0, weights), atol=1e-4)


def test_the_shortest_interval_and_the_mode():
    fit = rates(TUMOURS, RATS)
    for j in 0, 70:
        one = fit.posterior.sel(group=j)
        shortest = optimize.minimize_scalar(
            lambda p, one=one: one.ppf(p + 0.9) - one.ppf(p), bounds=(0, 0.1), method="bounded"
        )
        lower, upper = (end[j] for end in fit.posterior.hdi(0.9))
        assert upper - lower == pytest.approx(shortest.fun, abs=1e-6)
        assert one.cdf(upper) - one.cdf(lower) == pytest.approx(0.9, abs=1e-6)
    x = np.linspace(0.05, 0.4, 3501)
    assert one.mode() == pytest.approx(x[one.pdf(x).argmax()], abs=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 30)), min_size=1, max_size=8))
def test_any_counts_give_intervals_that_invert_the_cdf(pairs):
    failures, k = np.array([*pairs, (2, 1)], dtype=float).T
    model = bd.Hierarchical(bd.BetaBinomial, {"concentration": bd.InverseGamma(0.5, 1)})
    posterior = model.fit(k, trials=k + failures, by=np.arange(len(k))).posterior
    mirrored = model.fit(failures, trials=k + failures, by=np.arange(len(k))).posterior
    assert_allclose(posterior.cdf(posterior.median()), 0.5, atol=1e-5)
    assert np.all(abs(posterior.mean() + mirrored.mean() - 1) < 1e-3 * posterior.std())
