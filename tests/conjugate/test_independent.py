"""Every family against a PyMC model that is built by hand from raw values.

The twin shares the closed form's reader and priors, so a reader that flipped successes would still
agree with it. These models use nothing of ours, and PyMC's own compiled log density judges.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens.conjugate.family import as_tuple

from .test_contract import CASES

ANSWERS = ["no", "yes", "yes", None, "yes", "no", "yes"]
COLOURS = ["red", "blue", "red", "green", "red", "blue"]
COUNTS, TRIALS = [3, 0, 5, 2], [9, 4, 6, 7]
TIMES, ONGOING = np.array([2.1, 3.4, 0.7, 5.9]), np.array([False, True, False, False])
TABLE = pd.DataFrame({"v": [1.0, 0.2, -1.1, 0.5], "u": [2.0, 3.5, 1.1, 2.2]})
UV, COV, MU = (
    TABLE[["u", "v"]].to_numpy(),
    np.array([[1.4, 0.6], [0.6, 2.1]]),
    np.array([2.2, -0.7]),
)
NAMED = {"names": ["u", "v"]}
BETA, GAMMA, INVERSE = bd.Beta(3, 2), bd.Gamma(3, 2), bd.InverseGamma(3, 2)


def logp(dist, *values):
    """PyMC's log density, summed."""
    total = sum(pm.logp(dist, np.asarray(value)).sum() for value in values)
    return pytensor.function([], total, mode="FAST_COMPILE")()


def beta(p):
    return logp(pm.Beta.dist(3, 2), p)


def gamma(rate):
    return logp(pm.Gamma.dist(3, 2), rate)


def inverse(value):
    return logp(pm.InverseGamma.dist(3, 2), value)


def normal(mu, variance, x=TIMES):
    return logp(pm.Normal.dist(mu, variance**0.5), x)


def vectors(mu, cov, x=UV):
    return logp(pm.MvNormal.dist(mu, cov), x)


def inverse_wishart(cov):  # PyMC has none
    return stats.invwishart.logpdf(cov, 5, COV)


def survival(dist):
    return logp(pm.Censored.dist(dist, None, np.where(ONGOING, TIMES, np.inf)), TIMES)


#: A fit to data as users hold it, and the joint log density of that data and the unknowns.
PAIRS = [
    (
        bd.BetaBernoulli(BETA).fit(ANSWERS, success="yes"),
        lambda p: beta(p) + logp(pm.Bernoulli.dist(p), [0, 1, 1, 1, 0, 1]),
    ),
    (
        bd.BetaBinomial(BETA).fit(pd.Series(COUNTS), trials=pd.Series(TRIALS)[::-1]),
        lambda p: beta(p) + logp(pm.Binomial.dist(TRIALS, p), COUNTS),
    ),
    (bd.BetaGeometric(BETA).fit(TRIALS), lambda p: beta(p) + logp(pm.Geometric.dist(p), TRIALS)),
    (
        bd.BetaNegativeBinomial(BETA, n=3).fit(COUNTS),
        lambda p: beta(p) + logp(pm.NegativeBinomial.dist(n=3, p=p), COUNTS),
    ),
    (
        bd.DirichletCategorical(bd.Dirichlet({"red": 2, "green": 3, "blue": 4})).fit(COLOURS),
        lambda p: (
            logp(pm.Dirichlet.dist([2, 3, 4]), p) + logp(pm.Categorical.dist(p), [0, 2, 0, 1, 0, 2])
        ),
    ),
    (
        bd.DirichletMultinomial(bd.Dirichlet({"red": 2, "green": 3, "blue": 4})).fit(
            pd.Series(COLOURS).value_counts()
        ),
        lambda p: (
            logp(pm.Dirichlet.dist([2, 3, 4]), p) + logp(pm.Multinomial.dist(6, p), [3, 1, 2])
        ),
    ),
    (
        bd.GammaPoisson(GAMMA).fit(COUNTS, exposure=TIMES),
        lambda rate: gamma(rate) + logp(pm.Poisson.dist(rate * TIMES), COUNTS),
    ),
    (
        bd.GammaExponential(GAMMA).fit(TIMES, censored=ONGOING),
        lambda rate: gamma(rate) + survival(pm.Exponential.dist(rate)),
    ),
    (
        bd.GammaRate(GAMMA, 2.5).fit(TIMES),
        lambda rate: gamma(rate) + logp(pm.Gamma.dist(2.5, rate), TIMES),
    ),
    (
        bd.InverseGammaScale(GAMMA, 2.5).fit(TIMES),
        lambda scale: gamma(scale) + logp(pm.InverseGamma.dist(2.5, scale), TIMES),
    ),
    (
        bd.ParetoShape(GAMMA, 0.5).fit(TIMES),
        lambda a: gamma(a) + logp(pm.Pareto.dist(a, 0.5), TIMES),
    ),
    (
        bd.WeibullScale(INVERSE, 1.7).fit(TIMES, censored=ONGOING),
        lambda theta: inverse(theta) + survival(pm.Weibull.dist(1.7, theta ** (1 / 1.7))),
    ),
    (
        bd.UniformBound(bd.Pareto(2.5, 3)).fit(TIMES),
        lambda upper: logp(pm.Pareto.dist(2.5, 3), upper) + logp(pm.Uniform.dist(0, upper), TIMES),
    ),
    (
        bd.VonMisesMean(bd.VonMises(0.3, 2), 4).fit(TIMES / 10),
        lambda mu: logp(pm.VonMises.dist(0.3, 2), mu) + logp(pm.VonMises.dist(mu, 4), TIMES / 10),
    ),
    (bd.NormalMean(bd.Normal(1, 2), 3).fit(TIMES), lambda mu: normal(1, 4, mu) + normal(mu, 9)),
    (bd.NormalPrecision(GAMMA, 2).fit(TIMES), lambda tau: gamma(tau) + normal(2, 1 / tau)),
    (bd.NormalVariance(INVERSE, 2).fit(TIMES), lambda v: inverse(v) + normal(2, v)),
    (
        bd.NormalMeanPrecision(bd.NormalGamma(1, 0.5, 3, 2)).fit(TIMES),
        lambda mu, tau: gamma(tau) + normal(1, 2 / tau, mu) + normal(mu, 1 / tau),
    ),
    (
        bd.NormalMeanVariance(bd.NormalInverseGamma(1, 0.5, 3, 2)).fit(TIMES),
        lambda mu, v: inverse(v) + normal(1, 2 * v, mu) + normal(mu, v),
    ),
    (
        bd.LogNormalMeanVariance(bd.NormalInverseGamma(1, 0.5, 3, 2)).fit(TIMES),
        lambda mu, v: (
            inverse(v) + normal(1, 2 * v, mu) + logp(pm.LogNormal.dist(mu, v**0.5), TIMES)
        ),
    ),
    (
        bd.MvNormalMean(bd.MvNormal(MU, 4 * np.eye(2), **NAMED), COV).fit(TABLE),
        lambda mu: vectors(MU, 4 * np.eye(2), mu) + vectors(mu, COV),
    ),
    (
        bd.MvNormalPrecision(bd.Wishart(5, COV, **NAMED), MU).fit(TABLE),
        lambda tau: logp(pm.Wishart.dist(5, COV), tau) + vectors(MU, np.linalg.inv(tau)),
    ),
    (
        bd.MvNormalCovariance(bd.InverseWishart(5, COV, **NAMED), MU).fit(TABLE),
        lambda cov: inverse_wishart(cov) + vectors(MU, cov),
    ),
    (
        bd.MvNormalMeanCovariance(bd.NormalInverseWishart(MU, 0.5, 5, COV, **NAMED)).fit(TABLE),
        lambda mu, cov: inverse_wishart(cov) + vectors(MU, 2 * cov, mu) + vectors(mu, cov),
    ),
    (
        bd.LinearRegression(bd.MvNormalInverseGamma(MU, COV, 3, 2), intercept=True).fit(
            TIMES, X=TABLE["u"]
        ),
        lambda coef, v: (
            inverse(v) + vectors(MU, v * COV, coef) + normal(coef[0] + coef[1] * UV[:, 0], v)
        ),
    ),
]


def test_every_model_has_a_pair():
    assert {type(fit.model) for fit, _ in PAIRS} == {type(case.model) for case in CASES}


@pytest.mark.parametrize(("fit", "joint"), PAIRS, ids=[type(f.model).__name__ for f, _ in PAIRS])
def test_posterior_times_evidence_is_the_joint_density(fit, joint):
    for seed in range(3):
        point = [np.asarray(value) for value in as_tuple(fit.posterior.sample(random_seed=seed))]
        ours = fit.posterior.logpdf(*point) + fit.log_evidence
        assert ours == pytest.approx(joint(*point), rel=1e-6)


def test_the_regression_twin_adds_the_intercept_itself():
    model = bd.LinearRegression("reference", intercept=True)
    assert model.to_pymc(TIMES, X=TABLE)["X_data"].get_value().tolist() == TABLE.to_numpy().tolist()

    class Shifted(bd.LinearRegression):
        def statistics(self, rows, x, X):
            return super().statistics(rows, x - 1, X)

    options = {"X": TABLE, "methods": ["density"], "random_seed": 1}
    assert model.check(TIMES, **options).verdict == "agree"
    assert Shifted("reference", intercept=True).check(TIMES, **options).verdict == "disagree"
