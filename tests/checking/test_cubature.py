"""The integrator against SciPy's distributions."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from bayes_dens._numerics.cubature import Accuracy, integrate


class Case(NamedTuple):
    """A normalised log density, and the marginal of each coordinate (None if it has no name)."""

    log_density: object
    marginals: list
    most_nodes: int


def independent(most_nodes, *parts):
    return Case(
        lambda x: sum(p.logpdf(v) for p, v in zip(parts, x.T, strict=True)), parts, most_nodes
    )


def funnel(alpha, location=0.0, unit=1.0):
    """A normal mean and its log precision."""
    spread = stats.loggamma(alpha, loc=-2 * np.log(unit))
    return Case(
        lambda x: (
            stats.norm.logpdf(x[:, 0], location, np.exp(-x[:, 1] / 2)) + spread.logpdf(x[:, 1])
        ),
        [stats.t(2 * alpha, location, unit / alpha**0.5), spread],
        30_000,
    )


def correlated(rho, most_nodes):
    sd = np.array([1e-3, 1.0, 50.0])
    standard = stats.multivariate_t(np.zeros(3), np.full((3, 3), rho) + (1 - rho) * np.eye(3), df=9)
    return Case(
        lambda x: np.atleast_1d(standard.logpdf((x - 7) / sd)) - np.log(sd).sum(),
        [stats.t(9, 7, s) for s in sd],
        most_nodes,
    )


CASES = {
    "normal": independent(30, stats.norm(2, 3)),
    "offset by 1e9": independent(30, stats.norm(1e9, 0.01)),
    "tiny and huge": independent(600, stats.norm(3e-9, 1e-9), stats.norm(0, 1e9)),
    "skewed": independent(200, stats.loggamma(0.5)),
    "very skewed": independent(1000, stats.loggamma(0.05)),
    "heavy tails": independent(300, stats.t(3)),
    "no moments": independent(1000, stats.cauchy(5, 2)),
    "funnel": funnel(2.0),
    "mild funnel": funnel(20.0),
    "funnel far away": funnel(5.0, 1e9, 0.1),
    "three correlated": correlated(0.9, 80_000),
    "nearly singular": correlated(1 - 1e-7, 80_000),
    "three skewed": independent(150_000, stats.loggamma(2), stats.logistic(), stats.gumbel_r()),
}


@pytest.mark.parametrize("name", CASES)
def test_normaliser_moments_marginals_and_draws(name):
    log_density, marginals, most_nodes = CASES[name]
    found = integrate(lambda x: log_density(x) + 100, np.zeros(len(marginals)))
    assert found.error < 1e-4
    assert len(found.nodes) < most_nodes
    assert found.log_normaliser == pytest.approx(100, abs=1e-5)
    draws = found.sample(np.random.default_rng(1), 100_000)
    levels = np.array([0.001, 0.025, 0.3, 0.5, 0.9, 0.999])
    for axis, true in enumerate(marginals):
        if np.isfinite(sd := true.std()):
            assert found.mean()[axis] == pytest.approx(true.mean(), abs=2e-5 * sd)
            assert found.cov()[axis, axis] ** 0.5 == pytest.approx(sd, rel=2e-5)
        marginal = found.marginal(axis)
        points = true.ppf(levels)
        np.testing.assert_allclose(marginal.cdf(points), levels, atol=1e-4)
        np.testing.assert_allclose(true.cdf(marginal.ppf(levels)), levels, atol=1e-4)
        np.testing.assert_allclose(marginal.pdf(points[1:-1]), true.pdf(points[1:-1]), rtol=3e-3)
        assert stats.kstest(draws[:, axis], true.cdf).pvalue > 1e-4


@pytest.mark.parametrize("name", ["skewed", "funnel", "mild funnel", "three skewed"])
def test_a_loose_tolerance_still_gives_the_moments(name):
    log_density, marginals, _ = CASES[name]
    found = integrate(log_density, np.zeros(len(marginals)), accuracy=Accuracy(1e-3))
    sd = np.array([true.std() for true in marginals])
    np.testing.assert_allclose(
        (found.mean() - [true.mean() for true in marginals]) / sd, 0, atol=1e-4
    )
    np.testing.assert_allclose(np.diag(found.cov()) ** 0.5, sd, rtol=1e-4)


@pytest.mark.parametrize(
    "parts",
    [(stats.expon(-0.3),), (stats.laplace(0.2),), (stats.uniform(-1, 3), stats.laplace(0.2))],
)
def test_the_error_covers_walls_and_kinks(parts):
    found = integrate(independent(0, *parts).log_density, np.zeros(len(parts)))
    assert abs(found.log_normaliser) < 3 * found.error < 0.02


def test_a_far_peak_is_taken_in_from_its_own_start():
    def log_density(x):
        return np.logaddexp(stats.norm.logpdf(x[:, 0]), stats.norm.logpdf(x[:, 0], 60, 0.2))

    starts = np.array([[1.0], [59.5]])
    assert integrate(log_density, starts[0]).misses(starts).tolist() == [False, True]
    found = integrate(log_density, starts)
    assert not found.misses(starts).any()
    assert found.log_normaliser == pytest.approx(np.log(2), abs=1e-7)
    assert found.mean() == pytest.approx(30)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: 0 * x[:, 0],
        lambda x: x[:, 0],
        lambda x: -np.logaddexp(0, x[:, 0]),
        lambda x: -0.5 * np.log1p(x[:, 0] ** 2),
    ],
)
@pytest.mark.parametrize("size", [1, 2])
def test_an_improper_density_has_an_infinite_error(log_density, size):
    found = integrate(lambda x: log_density(x) - (x[:, 1:] ** 2).sum(axis=1), np.zeros(size))
    assert found.error == np.inf
