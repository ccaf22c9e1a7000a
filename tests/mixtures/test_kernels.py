"""The mixture kernels against SciPy and ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from bayes_dens._numerics import mixture
from bayes_dens._numerics.mixture_labels import cheapest_assignment
from bayes_dens.mixtures.diagnostics import rhat_and_ess
from bayes_dens.mixtures.labels import align

NO_SCALE = np.empty(0)


def random_mixture(rng, k, d, diagonal=False):
    root = np.tril(rng.normal(0, 0.3, (k, d, d)), -1) * (not diagonal)
    root += rng.uniform(0.5, 2, (k, d, 1)) * np.eye(d)
    return mixture.pack(np.log(rng.dirichlet(np.ones(k))), rng.normal(size=(k, d)), root)


def log_terms(theta, x):
    parts = zip(*mixture.unpack(theta), strict=True)
    normal = stats.multivariate_normal.logpdf
    return np.array([w + np.ravel(normal(x, mu, np.linalg.inv(r.T @ r))) for w, mu, r in parts])


@given(st.integers(1, 600), st.integers(1, 5), st.integers(1, 10), st.booleans())
def test_passes_match_scipy(n, k, d, diagonal):
    rng = np.random.default_rng([n, k, d])
    x = rng.normal(0, 5, (n, d))
    columns, thetas = x.T.copy(), np.stack([random_mixture(rng, k, d, diagonal) for _ in range(3)])
    terms = np.array([log_terms(theta, x) for theta in thetas])
    densities = special.logsumexp(terms, axis=1)
    np.testing.assert_allclose(mixture.log_densities(columns, thetas, diagonal), densities, 1e-10)
    mean = special.logsumexp(terms, axis=0) - np.log(3)
    np.testing.assert_allclose(mixture.mean_log_terms(columns, thetas, diagonal), mean, 1e-10)

    total, moments = mixture.sweep(columns, thetas[0], diagonal, 0, NO_SCALE)
    shares, offsets = special.softmax(terms[0], axis=0), x - thetas[0][:, None, -1, :-1]
    scatter = np.einsum("kn,kni,knj->kij", shares, offsets, offsets)
    mask = np.eye(d) if diagonal else np.tri(d)
    expected = mixture.pack(shares.sum(1), np.einsum("kn,kni->ki", shares, offsets), scatter * mask)
    assert total == pytest.approx(densities[0].sum(), rel=1e-10)
    np.testing.assert_allclose(moments, expected, rtol=1e-8, atol=1e-7)


def test_memberships_are_drawn_independently_with_the_right_odds():
    theta, n = random_mixture(np.random.default_rng(0), 3, 1), 1000
    odds = special.softmax(log_terms(theta, np.zeros((1, 1)))[:, 0])
    seeds = np.random.default_rng(1).integers(1, 2**62, 4000).tolist()
    counts = np.array(
        [mixture.sweep(np.zeros((1, n)), theta, False, s, NO_SCALE)[1] for s in seeds]
    )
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
    draws = mixture.pack(np.log(1 / 3), means, 1 / rng.permuted(widths, axis=2)[..., None, None])
    aligned = 1 / align(draws, draws[0, 0])[0][..., 0, 0]
    np.testing.assert_allclose(aligned[..., aligned[0, 0].argsort()], widths)


def test_diagnostics_match_arviz():
    draws = np.random.default_rng(0).standard_t(3, (4, 4, 1001))
    for i in range(1, 1001):
        draws[1, :, i] += 0.9 * draws[1, :, i - 1]
    draws[2, 0] += 0.2
    draws[3, 0] *= 2
    rhat, ess = rhat_and_ess(draws)
    np.testing.assert_allclose(rhat, array_stats.rhat(draws), atol=2e-4)
    np.testing.assert_allclose(ess, array_stats.ess(draws, method="bulk"), rtol=0.05)
