"""The mixture kernels against SciPy and ArviZ."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayes_dens as bd
from bayes_dens.mixtures.kernels import conjugate, passes
from bayes_dens.mixtures.kernels.free import drift
from bayes_dens.mixtures.kernels.hamiltonian import log_posterior
from bayes_dens.mixtures.kernels.hierarchy import Hyper
from bayes_dens.mixtures.kernels.labels import align, cheapest_assignment
from bayes_dens.mixtures.kernels.layout import ScaledRows, pack, unpack

from .helpers import COVARIANCES, problem_of


def rows_of(x, steps=0.0):
    return ScaledRows(x.T.copy(), steps * np.ones(x.shape[1]), np.empty(0), bool(np.isnan(x).any()))


def random_mixture(rng, k, d, diagonal=False):
    root = np.tril(rng.normal(0, 0.3, (k, d, d)), -1) * (not diagonal)
    root += rng.uniform(0.5, 2, (k, d, 1)) * np.eye(d)
    return pack(np.log(rng.dirichlet(np.ones(k))), rng.normal(size=(k, d)), root)


def log_terms(theta, x):
    parts = zip(*unpack(theta), strict=True)
    normal = stats.multivariate_normal.logpdf
    return np.array([w + np.ravel(normal(x, mu, np.linalg.inv(r.T @ r))) for w, mu, r in parts])


@given(st.integers(1, 600), st.integers(1, 5), st.integers(1, 10), st.booleans())
def test_passes_match_scipy(n, k, d, diagonal):
    rng = np.random.default_rng([n, k, d])
    x = rng.normal(0, 5, (n, d))
    rows, thetas = rows_of(x), np.stack([random_mixture(rng, k, d, diagonal) for _ in range(3)])
    terms = np.array([log_terms(theta, x) for theta in thetas])
    densities = special.logsumexp(terms, axis=1)
    np.testing.assert_allclose(passes.log_densities(rows, thetas, diagonal), densities, 1e-10)
    mean = special.logsumexp(terms, axis=0) - np.log(3)
    np.testing.assert_allclose(passes.mean_log_terms(rows, thetas, diagonal), mean, 1e-10)

    total, moments = passes.expect(rows, thetas[0], diagonal)
    shares, offsets = special.softmax(terms[0], axis=0), x - thetas[0][:, None, -1, :-1]
    scatter = np.einsum("kn,kni,knj->kij", shares, offsets, offsets)
    mask = np.eye(d) if diagonal else np.tri(d)
    expected = pack(shares.sum(1), np.einsum("kn,kni->ki", shares, offsets), scatter * mask)
    assert total == pytest.approx(densities[0].sum(), rel=1e-10)
    np.testing.assert_allclose(moments, expected, rtol=1e-8, atol=1e-7)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_missing_cells_are_integrated_out(seed, d):
    rng = np.random.default_rng(seed)
    theta, x = random_mixture(rng, 2, d), rng.normal(size=d)
    seen = rng.permutation(d) <= rng.integers(d - 1)
    terms = [
        w
        + stats.multivariate_normal.logpdf(x[seen], mu[seen], np.linalg.inv(r.T @ r)[seen][:, seen])
        for w, mu, r in zip(*unpack(theta), strict=True)
    ]
    ours = passes.log_terms(rows_of(np.where(seen, x, np.nan)[None]), theta[None], False)
    np.testing.assert_allclose(ours.ravel(), terms, rtol=1e-9)


@pytest.mark.parametrize(
    ("steps", "tolerance"),
    [([0, 3], 1e-9), ([0.2, 0.3], 1e-4), ([0.2, 3], 1e-4), ([1, 1], 5e-3), ([3, 3], 0.05)],
)
@pytest.mark.parametrize("x", [[0.4, 0.9], [-1.5, 0.1]])
def test_rounded_rows_have_the_likelihood_and_moments_of_their_box(steps, tolerance, x):
    normal = stats.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]])
    nodes, weights = np.polynomial.legendre.leggauss(40)
    grid = x + np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) * steps / 2
    density = normal.pdf(grid) * np.outer(weights, weights).ravel() / 4
    theta = pack(np.zeros(1), np.zeros((1, 2)), np.linalg.inv(np.linalg.cholesky(normal.cov)))
    logp, moments = passes.expect(rows_of(np.array([x]), np.array(steps)), theta, False)
    assert logp == pytest.approx(np.log(density.sum()), abs=tolerance)
    share = density / density.sum()
    expected = pack(1, share @ grid, np.tril(share * grid.T @ grid))
    np.testing.assert_allclose(moments[0], expected, atol=3 * tolerance)


@pytest.mark.parametrize("x", [-45, -20, 29, 31, 1e4])
def test_an_interval_far_in_the_tail(x):
    theta = pack(np.zeros(1), np.zeros((1, 1)), np.eye(1))
    near, far = stats.norm.logsf([abs(x) - 0.5, abs(x) + 0.5])
    ours = passes.expect(rows_of(np.array([[x]], float), 1.0), theta, False)[0]
    assert ours == pytest.approx(near + np.log1p(-np.exp(far - near)), abs=1e-5)


def test_the_update_is_the_conjugate_family_s(faithful):
    prior = bd.NormalInverseWishart([3, 70], 0.3, 4.5, [[1, 2], [2, 90]])
    problem = problem_of(faithful, 1, resolution=0, prior=prior)
    theta = random_mixture(np.random.default_rng(0), 1, 2)
    ours = conjugate.update(problem.prior.fixed, theta, problem.expect(theta)[1], problem.form)
    theirs, units = (
        bd.MvNormalMeanCovariance(prior).fit(faithful).posterior.plain,
        problem.data.units,
    )
    np.testing.assert_allclose([*ours.kappa, *ours.nu], [theirs.kappa, theirs.nu])
    np.testing.assert_allclose(units.centre + units.scale * ours.mu[0], theirs.mu)
    np.testing.assert_allclose(
        np.tril(ours.psi[0] * np.outer(*[units.scale] * 2)), np.tril(theirs.psi)
    )


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("prior", [None, bd.NormalInverseWishart(np.ones(3), 0.3, 5, np.eye(3))])
def test_the_gradient_is_the_density_s(covariance, prior):
    rng = np.random.default_rng(0)
    X = np.where(np.eye(20, 3), np.nan, rng.normal(size=(20, 3)))
    problem = problem_of(X, 2, covariance, prior=prior, concentration=2)
    theta = random_mixture(rng, 2, 3, covariance == "diag")
    if covariance == "tied":
        theta[1, :-1] = theta[0, :-1]
    hyper = Hyper(np.array([1.5, 4.2]), np.array([0.3, 1, 2]))

    def at(direction, step):
        moved = theta.copy()
        drift(moved, direction, step, problem.free, problem.form.tied)
        return log_posterior(problem.rows, moved, hyper, problem.prior, problem.free)

    directions = np.eye(len(problem.free))
    numeric = [(at(each, 1e-5)[0] - at(each, -1e-5)[0]) / 2e-5 for each in directions]
    np.testing.assert_allclose(at(directions[0], 0.0)[1], numeric, atol=1e-6)


def test_memberships_are_drawn_independently_with_the_right_odds():
    theta, n = random_mixture(np.random.default_rng(0), 3, 1), 1000
    odds = special.softmax(log_terms(theta, np.zeros((1, 1)))[:, 0])
    rng, rows, unused = np.random.default_rng(1), rows_of(np.zeros((n, 1))), np.empty(0, int)
    counts = np.array([passes.assign(rows, theta, False, unused, rng) for _ in range(4000)])
    z = (counts[..., -1, -1] - n * odds) / np.sqrt(n * odds * (1 - odds))
    assert (counts[..., -1, -1].sum(axis=1) == n).all()
    np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0) - 1], 0, atol=0.06)


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0, 8]))
def test_assignment_is_optimal(k, seed, decimals):
    cost = np.random.default_rng(seed).normal(size=(k, k)).round(decimals)
    order = cheapest_assignment(cost)
    assert sorted(order) == list(range(k))
    best = cost[optimize.linear_sum_assignment(cost)].sum()
    assert cost[range(k), order].sum() == pytest.approx(best)


def test_labels_are_aligned_when_only_the_widths_differ():
    rng = np.random.default_rng(0)
    widths = np.array([1.0, 3.0, 9.0]) * rng.uniform(0.9, 1.1, (2, 50, 3))
    means = rng.normal(0, 0.1, (2, 50, 3, 1))
    draws = pack(np.log(1 / 3), means, 1 / rng.permuted(widths, axis=2)[..., None, None])
    aligned = 1 / align(draws, draws[0, 0])[0][..., 0, 0]
    np.testing.assert_allclose(aligned[..., aligned[0, 0].argsort()], widths)
