"""What `compare` compares, against draws of the parameters and SciPy's moments of the data."""

import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd

RNG = np.random.default_rng(1)
ARM = {"arm": np.repeat(["A", "B", "C"], 150)}
TIMES = 1 + RNG.gamma(2, np.repeat([2.0, 2.2, 2.4], 150))
COUNTS = np.ceil(TIMES)
REF = "reference"

#: Each model, its data, the name of the quantity, and that quantity given the unknowns.
CASES = {
    "exponential": (bd.GammaExponential(REF), TIMES, "mean", lambda r: stats.expon.mean(0, 1 / r)),
    "gamma": (bd.GammaRate(REF, 3), TIMES, "mean", lambda r: stats.gamma.mean(3, 0, 1 / r)),
    "Weibull": (
        bd.WeibullScale(REF, 2),
        TIMES,
        "mean",
        lambda t: stats.weibull_min.mean(2, 0, t**0.5),
    ),
    "inverse gamma": (
        bd.InverseGammaScale(REF, 3),
        TIMES,
        "mean",
        lambda s: stats.invgamma.mean(3, 0, s),
    ),
    "no mean": (
        bd.InverseGammaScale(REF, 1),
        TIMES,
        "median",
        lambda s: stats.invgamma.median(1) * s,
    ),
    "Pareto": (bd.ParetoShape(REF, 0.9), TIMES, "median", lambda a: stats.pareto.median(a, 0, 0.9)),
    "uniform": (bd.UniformBound(REF), TIMES, "mean", lambda upper: stats.uniform.mean(0, upper)),
    "geometric": (bd.BetaGeometric(), COUNTS, "mean", stats.geom.mean),
    "negative binomial": (
        bd.BetaNegativeBinomial(n=4),
        COUNTS,
        "mean",
        lambda p: stats.nbinom.mean(4, p),
    ),
    "Poisson": (bd.GammaPoisson(REF), COUNTS, "rate", stats.poisson.mean),
    "precision": (
        bd.NormalPrecision(REF, 5),
        TIMES,
        "variance",
        lambda t: stats.norm.var(0, t**-0.5),
    ),
    "variance": (bd.NormalVariance(REF, 5), TIMES, "variance", lambda v: stats.norm.var(0, v**0.5)),
    "normal": (bd.NormalMeanVariance(REF), TIMES, "mu", lambda mu, sigma2: mu),
    "log-normal": (
        bd.LogNormalMeanVariance(REF),
        TIMES,
        "mean",
        lambda mu, sigma2: stats.lognorm.mean(sigma2**0.5, 0, np.exp(mu)),
    ),
}


@pytest.mark.parametrize("best", ["max", "min"])
@pytest.mark.parametrize("case", CASES)
def test_every_result_against_draws(case, best):
    model, data, name, quantity = CASES[case]
    fit = model.fit(data, by=ARM)
    draws = fit.posterior.plain.sample(60_000, random_seed=1)
    x = quantity(**draws) if isinstance(draws, dict) else quantity(draws)
    winner = getattr(x, best)(axis=1, keepdims=True)
    found = fit.compare("arm", best=best)
    assert found.attrs["quantity"] == name
    assert_allclose(found.p_best, (x == winner).mean(axis=0), atol=0.01)
    assert_allclose(
        found.expected_loss, abs(x - winner).mean(axis=0), rtol=0.02, atol=0.03 * x[:, 0].std()
    )
    relative = fit.compare("arm", relative=True)
    for result, gaps in (found, x[:, 1:] - x[:, :1]), (relative, x[:, 1:] / x[:, :1] - 1):
        ends = result[["lift_lower", "lift_upper"]].to_dataarray().to_numpy()[:, None, 1:]
        assert_allclose((gaps < ends).mean(axis=1), [[0.055] * 2, [0.945] * 2], atol=0.004)
        assert_allclose(result.lift[1:], gaps.mean(axis=0), atol=0.15 * gaps.std(axis=0).max())


def test_a_weibull_of_shape_one_is_the_exponential_even_without_events():
    rows = {"data": [3, 5, 2, 9], "censored": [1, 1, 0, 1], "by": {"arm": list("AABB")}}
    rate = bd.GammaExponential(bd.Gamma(1e-3, 1e-3)).fit(**rows)
    scale = bd.WeibullScale(bd.InverseGamma(1e-3, 1e-3), 1).fit(**rows)
    xr.testing.assert_allclose(rate.compare("arm"), scale.compare("arm"))
    by_rate = rate.compare("arm", var_name="rate", best="min")
    assert by_rate.attrs["quantity"] == "rate"
    assert_allclose(by_rate.p_best, rate.compare("arm").p_best)
    steep = bd.WeibullScale(bd.InverseGamma(1e-3, 1e-3), 8).fit(**rows)
    assert_allclose(steep.compare("arm").p_best, steep.compare("arm", var_name="theta").p_best)


@pytest.mark.parametrize("n", [3, 12, 5000])
def test_log_normal_means_against_quadrature(n):
    """Given both variances, the difference of the logs is normal."""
    x = np.random.default_rng(n).lognormal([[0], [0.1]], [[1], [0.9]], (2, n))
    fit = bd.LogNormalMeanVariance(REF).fit(x.ravel(), by={"arm": np.repeat(["A", "B"], n)})
    p = fit.posterior.plain
    z = np.linspace(-7, 7, 701)
    a, b = stats.invgamma.isf(stats.norm.sf(z), p.alpha[:, None], scale=p.beta[:, None])
    gap = stats.norm(p.mu[1] - p.mu[0] + (b - a[:, None]) / 2, np.sqrt((b + a[:, None]) / n))

    def average(values):
        return integrate.trapezoid(values * stats.norm.pdf(z), z) @ stats.norm.pdf(z) * 0.02

    found = fit.compare("arm", relative=True).sel(arm="B")
    assert found.p_best == pytest.approx(average(gap.sf(0)), abs=1e-7 if n > 3 else 1e-4)
    assert average(gap.cdf(np.log1p(found.lift_upper.item()))) == pytest.approx(
        0.945, abs=1e-6 if n > 3 else 1e-4
    )


def test_an_unrun_arm_under_a_vague_prior_is_not_tabulated():
    model = bd.LogNormalMeanVariance(bd.NormalInverseGamma(0, 1e-3, 1e-3, 1e-3))
    found = model.fit(TIMES[:30], by={"arm": list("ABA") * 10, "s": list("xxy") * 10}).compare(
        "arm"
    )
    assert found.estimate.sel(s="y").notnull().values.tolist() == [True, False]


def test_the_relative_lift_of_a_mean_far_from_zero():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(100, 5, 500), rng.normal(102, 5, 500)]
    fit = bd.NormalMeanVariance(REF).fit(x, by={"arm": np.repeat(["A", "B"], 500)})
    assert fit.compare("arm", relative=True).lift[1] == pytest.approx(0.0179, abs=2e-4)


@pytest.mark.parametrize("means", [(3.2, 4), (50, 20), (1e9, 1e9 + 1)])
def test_the_ratio_of_two_normals_against_quadrature(means):
    fit = bd.NormalMean(REF, sigma=1).fit(means, by={"arm": ["A", "B"]})
    found = fit.compare("arm", relative=True).sel(arm="B")

    def below(z, lift):  # P(B / A - 1 < lift), given A
        a = means[0] + z
        return stats.norm.pdf(z) * stats.norm.cdf(np.sign(a) * (a - means[1] + lift * a))

    for end, mass in (found.lift_lower, 0.055), (found.lift_upper, 0.945):
        total = integrate.quad(below, -9, 9, args=(end.item(),), points=[-3.2])[0]
        assert total == pytest.approx(mass, abs=2e-6)


def test_a_mean_near_zero_has_no_relative_lift():
    fit = bd.NormalMean(REF, sigma=1).fit([10, 12, 1], by={"arm": list("ABC")})
    found = fit.compare("arm", relative=True)
    assert_allclose(found.lift, [np.nan, 0.2, np.nan])
    assert found.p_beats_baseline[1:].notnull().all()


@pytest.mark.parametrize("model", [bd.NormalMeanVariance(REF), bd.LogNormalMeanVariance(REF)])
def test_a_thin_cell_is_nan_and_leaves_the_rest(model):
    x = [7, 1.0, 2, 4, 3, 5, 9]
    found = model.fit(x, by={"g": list("abbbccc")}).compare("g")
    assert_allclose(found.sel(g="a").to_dataarray(), [*[np.nan] * 9, 1])
    rest = model.fit(x[1:], by={"g": list("bbbccc")}).compare("g")
    xr.testing.assert_allclose(found.sel(g=["b", "c"]), rest)


@pytest.mark.parametrize(
    "model",
    [
        bd.BetaGeometric(bd.Beta(2, 50)),
        bd.GammaPoisson(bd.Gamma(1, 0.01)),
        bd.NormalMeanVariance(bd.NormalInverseGamma(40, 0.1, 2, 30)),
    ],
)
def test_last_years_posterior_does_not_let_an_unrun_arm_win(model, tmp_path):
    first = model.fit([30, 50, 40], by={"arm": list("ABA"), "segment": list("xxy")})
    later = {"data": [35, 41], "by": {"arm": list("AA"), "segment": list("xy")}}
    results = ["p_best", "expected_loss", "lift"]
    expected = first.update(**later).update(**later).compare("arm")[results]
    second = type(model)(first.posterior).fit(**later)
    third = type(model)(second.posterior).fit(**later)
    third.save(tmp_path / "fit.nc")
    for fit in third, pickle.loads(pickle.dumps(third)), bd.load(tmp_path / "fit.nc"):
        found = fit.compare("arm")
        assert found.p_best.sel(segment="y").isnull().all()
        assert found.p_best.sel(arm="B", segment="x") > 0
        xr.testing.assert_allclose(found[results], expected)
    assert third.sel(segment="y").compare("arm").estimate.isnull().values.tolist() == [False, True]
