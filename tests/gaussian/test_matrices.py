"""The Wishart, multivariate Student and joint families, against SciPy, mpmath and their draws."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd
from bayes_dens.distributions import MvStudentT

MU, SCALE = np.array([1.0, -2, 0.5]), np.array([[2, 0.9, -0.3], [0.9, 1, 0.2], [-0.3, 0.2, 3]])
NIW, NIG = bd.NormalInverseWishart(MU, 0.7, 7.5, SCALE), bd.MvNormalInverseGamma(MU, SCALE, 3.5, 2)
FAMILIES = [bd.Wishart, bd.InverseWishart]


@pytest.mark.parametrize(
    ("family", "oracle"), [(bd.Wishart, stats.wishart), (bd.InverseWishart, stats.invwishart)]
)
def test_wisharts_against_scipy(family, oracle):
    nus = [6.5, 9, 40.2]
    batch = family(nus, SCALE)
    x = batch.sample(4, random_seed=1)
    for k, nu in enumerate(nus):
        theirs = oracle(nu, SCALE)
        assert_allclose(batch.logpdf(x)[:, k], theirs.logpdf(x[:, k].T), rtol=1e-11)
        for moment in ("mean", "mode", "var"):
            assert_allclose(getattr(batch, moment)()[k], getattr(theirs, moment)(), rtol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("nu", [2.002, 1e6, 1e12])
def test_wishart_density_against_mpmath(family, nu):
    scale = SCALE * np.outer([1e-6, 1, 1e6], [1e-6, 1, 1e6])
    x = scale * (1 + 1 / nu**0.5) * (nu if family is bd.Wishart else 1 / nu)
    with mp.workdps(80):
        X, S, n = mp.matrix(x), mp.matrix(scale), mp.mpf(nu)
        ratio = S**-1 * X if family is bd.Wishart else X**-1 * S
        log_gamma = 1.5 * mp.log(mp.pi) + sum(mp.loggamma((n - i) / 2) for i in range(3))
        trace = sum(ratio[i, i] for i in range(3))
        exact = n / 2 * mp.log(mp.det(ratio) / 8) - 2 * mp.log(mp.det(X)) - trace / 2 - log_gamma
    assert family(nu, scale).logpdf(x) == pytest.approx(float(exact), rel=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_matrices_outside_the_support(family):
    x = [-SCALE, np.ones((3, 3)), np.triu(SCALE), SCALE * np.inf, SCALE * np.nan]
    assert_allclose(family(4, SCALE).logpdf(x), [-np.inf] * 4 + [np.nan])


def test_student_against_scipy():
    ours, theirs = MvStudentT(3.5, MU, SCALE), stats.multivariate_t(MU, SCALE, 3.5)
    x = ours.sample(5, random_seed=1)
    assert_allclose(ours.logpdf(x), theirs.logpdf(x))
    assert_allclose(MvStudentT(1e12, MU, SCALE).logpdf(x), bd.MvNormal(MU, SCALE).logpdf(x), 1e-10)


def test_joints_against_scipy():
    mu, cov = NIW.sample(random_seed=1).values()
    normal = stats.multivariate_normal.logpdf
    expected = normal(mu, MU, cov / 0.7) + stats.invwishart.logpdf(cov, 7.5, SCALE)
    assert NIW.logpdf(mu, cov) == pytest.approx(expected)
    expected = normal(mu, MU, 1.3 * SCALE) + stats.invgamma.logpdf(1.3, 3.5, scale=2)
    assert NIG.logpdf(coef=mu, sigma2=1.3) == pytest.approx(expected)


@pytest.mark.parametrize("joint", [NIW, NIG], ids=["NIW", "NIG"])
def test_the_mode_of_a_joint_is_its_peak(joint):
    centre, spread = joint.mode().values()
    best = joint.logpdf(centre, spread)
    assert all(joint.logpdf(centre, spread * step) < best for step in (0.999, 1.001))


@pytest.mark.parametrize(
    "distribution",
    [bd.Wishart(2.5, SCALE), bd.InverseWishart(4.5, SCALE), MvStudentT(3, MU, SCALE), NIW, NIG],
    ids=lambda distribution: type(distribution).__name__,
)
def test_draws_match_the_marginals_and_the_entropy(distribution):
    draws = distribution.sample(8000, random_seed=1)
    surprise = -distribution.logpdf(draws)
    assert distribution.entropy() == pytest.approx(surprise.mean(), abs=4 * stats.sem(surprise))
    joint = isinstance(draws, dict)
    for name, values in (draws if joint else {None: draws}).items():
        for place, entry in (distribution[name] if joint else distribution).entries().items():
            assert stats.kstest(values[:, *place], entry.cdf).pvalue > 1e-4


@pytest.mark.parametrize(("nu", "rho"), [(1.2, 0.3), (4.5, -0.999), (60, 0.8)])
def test_wishart_entry_is_variance_gamma(nu, rho):
    entry = bd.Wishart(nu, [[1, rho], [rho, 1]])[0, 1]

    def density(x):
        slack, order = 1 - mp.mpf(rho) ** 2, mp.mpf(nu - 1) / 2
        top = abs(x) ** order * mp.besselk(order, abs(x) / slack) * mp.exp(rho * x / slack)
        return float(top / mp.gamma(nu / 2) / mp.sqrt(2 ** (nu - 1) * mp.pi * slack))

    x = entry.ppf([1e-30, 1e-6, 0.2, 0.6, 1 - 1e-9]).tolist()
    assert_allclose(entry.pdf(x), [density(each) for each in x], rtol=1e-9)


@pytest.mark.parametrize(("nu", "rho"), [(1.5, 0.3), (6, -0.99), (60, 0.8)])
def test_inverse_wishart_entry_by_the_other_order_of_integration(nu, rho):
    entry = bd.InverseWishart(nu, [[1, rho], [rho, 1]])[0, 1]
    slope = stats.t(nu, abs(rho), ((1 - rho**2) / nu) ** 0.5)
    variance = stats.invgamma((nu - 1) / 2, scale=0.5)
    for q in (1e-4, 0.3):
        x = entry.isf(q) if rho > 0 else -entry.ppf(q)
        ends = [0, abs(rho), np.inf]
        parts = integrate.tanhsinh(
            lambda b, x=x: slope.pdf(b) * variance.sf(x / b), ends[:2], ends[1:]
        )
        assert parts.integral.sum() == pytest.approx(q, rel=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_entry_is_a_whole_distribution(family):
    matrix = family([8.5, 1e9], SCALE)
    entry = matrix[1, 0]
    assert_allclose(entry.mean(), matrix.mean()[:, 1, 0])
    assert_allclose(entry.var(), matrix.var()[:, 1, 0])
    lower, upper = entry.hdi(0.9)
    assert_allclose(entry.cdf(upper) - entry.cdf(lower), 0.9)
    assert_allclose(entry.pdf(upper), entry.pdf(lower), rtol=1e-6)
    peak = entry.pdf(entry.mode() + np.array([[-1e-3], [0], [1e-3]]) * entry.std())
    assert (peak.argmax(axis=0) == 1).all()
    one = family(8.5, SCALE)[1, 0]
    x = np.r_[-np.inf, np.inf, np.nan, family(8.5, SCALE).sample(2000, 1)[:, 1, 0]]
    assert_allclose(one.cdf(x)[:500], one.cdf(x[:500]), rtol=1e-9)
    assert_allclose(one.cdf(x)[:3], [0, 1, np.nan])


@pytest.mark.parametrize(
    "vague",
    [
        bd.Wishart(2.002, SCALE),
        bd.InverseWishart(2.002, 1e3 * SCALE),
        MvStudentT(1e-3, MU, SCALE),
        bd.NormalInverseWishart(MU, 1e-3, 2.002, SCALE),
        bd.MvNormalInverseGamma(MU, 1e6 * SCALE, 1e-3, 1e-3),
    ],
    ids=lambda distribution: type(distribution).__name__,
)
def test_vague_priors_give_no_nan(vague):
    for result in (vague.sample(2000, 1), vague.mean(), vague.std(), vague.mode(), vague.entropy()):
        values = result.values() if isinstance(result, dict) else [result]
        assert not any(np.isnan(each).any() for each in values)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_pymc_form_takes_a_fractional_nu(family):
    import pymc as pm

    ours = family([9.5, 12.25], SCALE * np.outer([1e-6, 1, 1e6], [1e-6, 1, 1e6]))
    with pm.Model() as model:
        variable = ours.to_pymc("m")
    report = bd.check(model, {"m": ours}, methods=["density"], random_seed=1)
    assert report.verdict == "agree"
    assert report.density.log_evidence == pytest.approx(0, abs=1e-9)
    draws = pm.draw(variable, 400, random_seed=1, mode="FAST_COMPILE")
    assert (np.abs(draws.mean(axis=0) - ours.mean()) < 4 * ours.std() / 20).all()


def test_a_regression_precision_in_pymc_has_its_own_density():
    import pymc as pm

    prior = bd.distributions.MvNormalGamma([0, 1], [[2, 1], [1, 3]], alpha=2, beta=5)
    with pm.Model():
        coef, tau = prior.to_pymc().values()
    found = pm.logp(tau, 0.7).eval() + pm.logp(coef, [1.0, 2.0]).eval({tau: 0.7})
    assert found == pytest.approx(prior.logpdf([1, 2], 0.7))
