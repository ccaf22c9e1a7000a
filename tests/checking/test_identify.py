import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_dens as bd

from .misprints import BY_NAME

OUTSIDE = ("VonMisesMean", "MvNormalPrecision", "MvNormalMeanCovariance")
RNG = np.random.default_rng(0)
Y = RNG.normal(1, 2, 30)


def assert_recovers(model, data, **extras):
    found, fit = bd.identify(model.to_pymc(data, **extras)), model.fit(data, **extras)
    assert type(found.posterior) is type(fit.posterior)
    for key, value in fit.posterior.shown().items():
        np.testing.assert_allclose(found.posterior.shown()[key], value, rtol=1e-8)
    if not model.improper:
        assert found.log_evidence == pytest.approx(float(np.sum(fit.log_evidence)), rel=1e-8)


@pytest.mark.parametrize("name", [name for name in BY_NAME if name not in OUTSIDE])
def test_every_twin_in_the_known_families(name):
    case = BY_NAME[name]
    assert_recovers(case.model, case.data, **case.extras)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (bd.NormalMean(bd.Normal(0, 1e-8), 1e-9), Y * 1e-9),
        (bd.NormalMean(bd.Normal(0, 1e10), 1), Y + 1e9),
        (bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 1, 1)), Y * 1e9),
        (bd.NormalMeanPrecision("reference"), Y * 1e-9),
        (bd.NormalPrecision(bd.Gamma(1e-3, 1e-3), 0), RNG.normal(size=100_000)),
        (bd.BetaBernoulli(bd.Beta(0.5, 0.5)), np.zeros(1000)),
        (bd.GammaPoisson(bd.Gamma(1, 1e-9)), [3e9, 5e9]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_any_scale(model, data):
    assert_recovers(model, data)


def test_groups():
    assert_recovers(
        bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 1, 1)), Y, by=np.arange(30) % 3
    )
    assert_recovers(bd.DirichletCategorical(), np.arange(30) % 4, by=np.arange(30) // 11)


def test_longley():
    table = bd.datasets.longley()
    assert_recovers(
        bd.LinearRegression("reference", intercept=True), table["employed"], X=table.iloc[:, :-1]
    )


def test_eight_schools_with_known_variances():
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", pm.Normal("mu", 0, 5), 3, shape=8), sd, observed=y)
    found = bd.identify(model)
    marginal = stats.multivariate_normal(np.zeros(8), 25 + np.diag(9 + sd**2))
    assert found.log_evidence == pytest.approx(marginal.logpdf(y), rel=1e-10)
    assert found.marginals["mu"].mu == pytest.approx(
        25 * np.linalg.solve(marginal.cov, y).sum(), rel=1e-9
    )
    assert found.posterior.names[:2] == ("mu", "theta[0]")
    assert bd.check(model, found.posterior, methods=["density"]).verdict == "agree"


def test_a_regression_with_a_precision_and_an_unrelated_coin():
    x = np.linspace(0, 1, 30)
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 3)
        line = pm.Normal("a", 0, tau=tau / 4) + pm.Normal("b", 1, tau=tau) * x
        pm.Normal("y", line, tau=tau, observed=Y)
        pm.Bernoulli("coin", pm.Uniform("p", 0, 1), observed=[1, 1, 0])
    prior = bd.MvNormalInverseGamma([0, 1], np.diag([4, 1]), 2, 3)
    exact, found = (
        bd.LinearRegression(prior, intercept=True).fit(Y, X=x).posterior,
        bd.identify(model),
    )
    assert found.posterior["p"] == bd.Beta(3, 2)
    for key, value in exact.shown().items():
        np.testing.assert_allclose(found.posterior["a", "b", "tau"].shown()[key], value, rtol=1e-9)


def logistic():
    x = RNG.normal(size=100_000)
    pm.Bernoulli(
        "y", logit_p=pm.Normal("a") + pm.Normal("b") * x, observed=RNG.random(len(x)) < 0.5
    )


NOT_CONJUGATE = {
    "logistic regression": logistic,
    "log link": lambda: pm.Poisson("y", pm.math.exp(pm.Normal("a")), observed=[3, 4]),
    "nearly Gaussian prior": lambda: pm.Normal("y", pm.StudentT("a", nu=1e7), 1, observed=Y),
    "slightly quartic": lambda: pm.Potential("y", -1e-9 * pm.Normal("a") ** 4),
    "Laplace prior": lambda: pm.Normal("y", pm.Laplace("a", 0, 1), 1, observed=Y + 100),
    "wall far out": lambda: pm.Potential("y", pm.math.switch(pm.Normal("a") > 12, -np.inf, 0)),
    "truncated gamma": lambda: pm.Potential(
        "y", pm.math.switch(pm.Gamma("a", 2, 1) > 40, -np.inf, 0)
    ),
    "half-normal sd": lambda: pm.Normal("y", 0, pm.HalfNormal("s", 5), observed=Y),
    "semi-conjugate": lambda: pm.Normal(
        "y", pm.Normal("a", 0, 100), tau=pm.Gamma("t", 1, 1), observed=Y
    ),
    "unknown shape": lambda: pm.Gamma("y", pm.Gamma("a", 2, 1), 1, observed=[1.0, 2.0]),
    "product": lambda: pm.Normal("y", pm.Normal("a") * pm.Normal("b"), 1, observed=Y),
    "mixture": lambda: pm.NormalMixture("y", pm.Dirichlet("w", [1, 1]), [0, 3], 1, observed=Y),
    "noisy test": lambda: pm.Bernoulli("y", 1e-6 + 0.99 * pm.Beta("p", 2, 2), observed=[1, 0]),
    "hierarchy": lambda: pm.Poisson("y", pm.Gamma("r", 2, pm.Gamma("b", 2, 1)), observed=[3]),
    "discrete": lambda: pm.Binomial("y", pm.Poisson("n", 10), 0.3, observed=4),
    "improper": lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=Y),
    "flat": lambda: pm.Flat("a"),
}


@pytest.mark.parametrize("name", NOT_CONJUGATE)
def test_refuses(name):
    with pm.Model() as model:
        NOT_CONJUGATE[name]()
    with pytest.raises(bd.NotConjugateError):
        bd.identify(model)
