"""The identities of Gaussian algebra, and its accuracy against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd

seeds, sizes = st.integers(0, 2**32), st.integers(2, 6)


def parameters(rng, size, *batch):
    root = rng.normal(size=(*batch, size, size + 2))
    return rng.normal(size=(*batch, size)), root @ root.mT


def gaussian(rng, size, *batch):
    return bd.MvNormal(*parameters(rng, size, *batch))


def assert_same(first, second, tol=1e-9):
    """Means agree to ``tol`` standard deviations, and covariances to ``tol`` of their scale."""
    sd = np.asarray(second.std())
    assert_allclose((first.mu - second.mu) / sd, 0, atol=tol)
    assert_allclose((first.cov - second.cov) / sd[..., None] / sd[..., None, :], 0, atol=tol)


@given(seeds, sizes)
def test_joint_is_marginal_times_conditional(seed, size):
    rng = np.random.default_rng(seed)
    g, x = gaussian(rng, size), rng.normal(size=(7, size))
    fixed = rng.permutation(size)[: rng.integers(1, size)]
    conditional = g.condition({i: x[:, i] for i in fixed})
    parts = g.marginal(fixed).logpdf(x[:, fixed]) + conditional.logpdf(np.delete(x, fixed, 1))
    assert_allclose(parts, stats.multivariate_normal(g.mu, g.cov).logpdf(x), rtol=1e-9)


@given(seeds, sizes)
def test_all_three_forms_agree(seed, size):
    mu, cov = parameters(np.random.default_rng(seed), size)
    g, tau = bd.MvNormal(mu, cov), np.linalg.inv(cov)
    assert_same(bd.MvNormal(mu, tau=tau), g)
    assert_same(bd.MvNormal(mu, chol=-np.linalg.cholesky(cov)), g)
    assert_allclose(g.tau @ cov, np.eye(size), atol=1e-10)
    assert g.entropy() == pytest.approx(stats.multivariate_normal(mu, cov).entropy())


@given(seeds, sizes)
def test_nothing_depends_on_units(seed, size):
    rng = np.random.default_rng(seed)
    units, x = 10 ** rng.uniform(-9, 9, size), rng.normal(size=(3, size))
    g, h = gaussian(rng, size), gaussian(rng, size)

    def scaled(one, units=units):
        return bd.MvNormal(one.mu * units, one.cov * np.outer(units, units))

    G, H = scaled(g), scaled(h)
    assert_allclose(G.logpdf(x * units) + np.log(units).sum(), g.logpdf(x), rtol=1e-9)
    assert_allclose(G.whiten(x * units), g.whiten(x), atol=1e-9)
    assert G.kl(H) == pytest.approx(g.kl(h), rel=1e-9)
    assert_same(G.product(H)[0], scaled(g.product(h)[0]))
    assert_same(G + H, scaled(g + h))
    assert_same(g.affine(np.diag(units)), G)
    assert_same(G.condition({0: units[0]}), scaled(g.condition({0: 1}), units[1:]))
    sample = g.sample(30, rng)
    assert_same(bd.MvNormal.fit(sample * units), scaled(bd.MvNormal.fit(sample)))


@given(seeds, sizes)
def test_product_of_densities(seed, size):
    rng = np.random.default_rng(seed)
    g, h, x = gaussian(rng, size), gaussian(rng, size), rng.normal(size=(5, size))
    both, log_scale = g.product(h)
    assert_allclose(both.logpdf(x) + log_scale, g.logpdf(x) + h.logpdf(x), rtol=1e-9)
    assert (both.var() <= np.minimum(g.var(), h.var())).all()


@given(seeds, sizes, st.integers(1, 7))
def test_linear_posterior_is_the_conditioned_joint(seed, size, outputs):
    rng = np.random.default_rng(seed)
    prior, (b, cov) = gaussian(rng, size), parameters(rng, outputs)
    A, x, y = (rng.normal(size=shape) for shape in [(outputs, size), size, (4, outputs)])
    model = bd.LinearGaussian(prior, A, b, cov=cov)
    joint, later = model.joint(), range(size, size + outputs)
    likelihood = stats.multivariate_normal(A @ x + b, cov).logpdf(y[0])
    assert joint.logpdf(np.r_[x, y[0]]) == pytest.approx(prior.logpdf(x) + likelihood)
    assert_same(model.posterior(y), joint.condition(dict(zip(later, y.T, strict=True))))
    assert_same(model.marginal(), joint.marginal(later))
    by_precision = bd.LinearGaussian(prior, A, b, tau=np.linalg.inv(cov))
    assert_same(by_precision.posterior(y), model.posterior(y))


def test_linear_posterior_agrees_with_pymc_and_its_misprint_does_not():
    import pymc as pm

    rng = np.random.default_rng(1)
    prior, (b, cov), A = gaussian(rng, 2), parameters(rng, 3), rng.normal(size=(3, 2))
    y = rng.normal(size=3)
    with pm.Model() as twin:
        x = pm.MvNormal("x", prior.mu, prior.cov)
        pm.MvNormal("y", A @ x + b, cov, observed=y)
    model = bd.LinearGaussian(prior, A, b, cov=cov)
    right = model.posterior(y)
    report = bd.check(twin, {"x": right}, methods=["density"], random_seed=1)
    assert report.verdict == "agree"
    assert report.density.log_evidence == pytest.approx(model.marginal().logpdf(y))
    transposed = bd.MvNormal(right.mu, right.tau.T)
    assert bd.check(twin, {"x": transposed}, methods=["density"]).verdict == "disagree"


@pytest.mark.parametrize("count", [3, 100])
def test_a_batch_equals_a_loop(count):
    rng = np.random.default_rng(count)
    (mu, cov), other = parameters(rng, 4, count), gaussian(rng, 4)
    batch, x, A = bd.MvNormal(mu, cov), rng.normal(size=(count, 4)), rng.normal(size=(2, 4))

    def results(g, x):
        return [
            g.logpdf(x),
            g.tau,
            g.kl(other),
            g.whiten(x, "zca"),
            g.tail_probability(x),
            g.principal_axes().directions,
            g.condition({3: x[..., 3], 1: 0.5}).mu,
            g.condition({3: x[..., 3], 1: 0.5}).cov,
            g.marginal([2, 0]).cov,
            g.affine(A, 1).cov,
            g.product(other)[0].mu,
            g.product(other)[1],
            (other - g).cov,
            bd.LinearGaussian(g, A, cov=0.3).posterior(x[..., :2]).mu,
        ]

    for i in (0, count - 1):
        one = results(bd.MvNormal(mu[i], cov[i]), x[i])
        for together, alone in zip(results(batch, x), one, strict=True):
            assert_allclose(together[i], alone, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_against_mpmath_for_variances_from_1e_minus_12_to_1e12(seed):
    rng = np.random.default_rng(seed)
    sd, (mu, cov) = rng.permutation([1e-6, 1e-3, 1, 1e3, 1e6]), parameters(rng, 5)
    mu, cov, x = mu * sd, cov * np.outer(sd, sd), 3 * rng.normal(size=5) * sd
    g = bd.MvNormal(mu, cov)
    with mp.workdps(80):
        C, gap = mp.matrix(cov), mp.matrix(x) - mp.matrix(mu)
        logpdf = -((gap.T * C**-1 * gap)[0] + mp.log(mp.det(2 * mp.pi * C))) / 2
        gain = C[:3, 3:] * C[3:, 3:] ** -1
        mean, spread = mp.matrix(mu[:3]) + gain * gap[3:, 0], C[:3, :3] - gain * C[3:, :3]
        eigenvalues = sorted(map(float, mp.eigsy(C, eigvals_only=True)), reverse=True)
    conditional = g.condition({3: x[3], 4: x[4]})
    assert g.logpdf(x) == pytest.approx(float(logpdf), rel=1e-12)
    assert_allclose(conditional.mu, np.array(mean.tolist(), float)[:, 0], rtol=1e-11)
    assert_allclose(conditional.cov, np.array(spread.tolist(), float), rtol=1e-11)
    assert_allclose(g.principal_axes().variances, eigenvalues, rtol=1e-9)


def test_wildly_different_variances_are_not_singular():
    g = bd.MvNormal([0, 0], np.diag([1e-12, 1e12]))
    assert g.logpdf([3e-6, 0]) == pytest.approx(-6.33788, abs=1e-5)
    assert g.mahalanobis([3e-6, 0]) == pytest.approx(3)
    assert g.mahalanobis([3e-6, 0], [0, 4e6]) == pytest.approx(5)


@pytest.mark.parametrize("ratio", [1e-24, 1e24])
def test_a_vague_factor_does_not_blur_a_sharp_one(ratio):
    cov = np.array([[2, 1], [1, 3.0]])
    both, _ = bd.MvNormal([0, 0], cov * ratio).product(bd.MvNormal([1, 2], cov))
    assert_allclose(both.cov, cov * min(ratio, 1), rtol=1e-12)
    assert_allclose(both.mu, np.array([1, 2]) * min(ratio, 1), atol=1e-12 * both.std().min())


def test_kl_against_sampling_and_when_it_is_tiny():
    rng = np.random.default_rng(0)
    g, h = gaussian(rng, 3), gaussian(rng, 3)
    x = g.sample(100_000, rng)
    terms = g.logpdf(x) - h.logpdf(x)
    assert g.kl(h) == pytest.approx(terms.mean(), abs=4 * stats.sem(terms))
    assert g.kl(g) == 0
    close = bd.MvNormal([0], chol=[[1 + 2.0**-20]]).kl(bd.MvNormal([0], [[1]]))
    assert close == pytest.approx(2.0**-40, rel=1e-5, abs=0)


@pytest.mark.parametrize("size", [2, 40])
def test_many_points_and_draws(size):
    g = gaussian(np.random.default_rng(0), size)
    x = g.sample((3, 50_001 // size), random_seed=1)
    assert_allclose(g.logpdf(x), stats.multivariate_normal(g.mu, g.cov).logpdf(x), rtol=1e-9)
    assert stats.kstest(g.tail_probability(x).ravel(), "uniform").pvalue > 1e-3
    assert len(np.unique(x)) == x.size
    np.testing.assert_array_equal(x, g.sample(x.shape[:2], random_seed=1))


@pytest.mark.parametrize("method", ["cholesky", "pca", "zca"])
def test_whitening(method):
    rng = np.random.default_rng(2)
    g, x = gaussian(rng, 3), rng.normal(size=(5, 3))
    W = g.whiten(g.mu + np.eye(3), method).T
    assert_allclose(W @ g.cov @ W.T, np.eye(3), atol=1e-12)
    assert_allclose(g.unwhiten(g.whiten(x, method), method), x)
    variances, directions = g.principal_axes()
    assert_allclose(g.cov @ directions, directions * variances)
    expected = {"cholesky": np.tril(W), "pca": (directions / np.sqrt(variances)).T, "zca": W.T}
    assert_allclose(W, expected[method], atol=1e-12)


@pytest.mark.parametrize("nu", [None, 2.5])
def test_an_ellipse_holds_its_probability(nu):
    from matplotlib.path import Path

    mu, cov = [1, 2], [[2, -1.2], [-1.2, 1]]
    g = bd.distributions.MvStudentT(nu, mu, cov) if nu else bd.MvNormal(mu, cov)
    curve = g.ellipse(0.8)
    assert_allclose(g.tail_probability(curve), 0.2)
    assert Path(curve).contains_points(g.sample(40_000, 1)).mean() == pytest.approx(0.8, abs=0.01)


def test_sums_and_affine_maps_match_their_draws():
    rng = np.random.default_rng(3)
    g, h, A = gaussian(rng, 3), gaussian(rng, 3), rng.normal(size=(2, 3))
    draws = (np.arange(3) + g.sample(50_000, rng) - h.sample(50_000, rng)) @ A.T + [5, 6]
    assert_same(bd.MvNormal.fit(draws), (np.arange(3) + g - h).affine(A, [5, 6]), tol=0.03)


@pytest.mark.parametrize(("count", "size"), [(5, 3), (20_000, 3), (3000, 20)])
@pytest.mark.parametrize("tightness", [1, 1e-5])
def test_fit_keeps_its_digits(count, size, tightness):
    """Far from the origin, and with columns that are nearly collinear."""
    x = np.random.default_rng(4).normal(size=(count, size))
    x[:, 1] = x[:, 0] + tightness * x[:, 1]
    x = (x + 2**24) - 2**24
    g, triangle = bd.MvNormal.fit(x + 2**24), np.linalg.qr(x - x.mean(axis=0), mode="r")
    assert_allclose(g.mu, x.mean(axis=0) + 2**24, rtol=1e-15)
    assert_allclose(np.diag(g.chol) * count**0.5, np.abs(np.diag(triangle)), rtol=1e-9)
    assert_allclose(bd.MvNormal.fit(x, unbiased=True).cov, np.cov(x.T), atol=1e-12)
