"""Distributions against mpmath, for parameters from 1e-3 to 1e12."""

import itertools

import mpmath as mp
import numpy as np
import pytest

from bayes_dens import distributions as d

SHAPES = [1e-3, 0.7, 5, 4000.5, 1e6, 1e12]
PAIRS = list(itertools.product(SHAPES, SHAPES))
lg, log = mp.loggamma, mp.log


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(60):
        yield


def log_beta(a, b):
    return lg(a) + lg(b) - lg(a + b)


def log_choose(n, k):
    return lg(n + 1) - lg(k + 1) - lg(n - k + 1)


LOG_DENSITIES = {
    d.Beta: lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta(a, b),
    d.Gamma: lambda x, a, b: a * log(b) - lg(a) + (a - 1) * log(x) - b * x,
    d.InverseGamma: lambda x, a, b: a * log(b) - lg(a) - (a + 1) * log(x) - b / x,
    d.Pareto: lambda x, a, m: log(a / x) + a * log(m / x),
    d.StudentT: lambda x, nu, mu, s: (
        -log_beta(nu / 2, mp.mpf(0.5))
        - log(nu * s * s) / 2
        - (nu + 1) / 2 * log(1 + ((x - mu) / s) ** 2 / nu)
    ),
    d.VonMises: lambda x, mu, k: k * mp.cos(x - mu) - log(2 * mp.pi * mp.besseli(0, k)),
    d.BetaPrime: lambda x, a, b, s, _: (
        (a - 1) * log(x / s) - (a + b) * log(1 + x / s) - log_beta(a, b) - log(s)
    ),
    d.NegativeBinomial: lambda k, mu, a: (
        log_choose(k + a - 1, k) + a * log(a / (a + mu)) + k * log(mu / (a + mu))
    ),
    d.Polya: lambda k, n, a, b: log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b),
    d.Waring: lambda k, n, a, b, _: (
        log_choose(k + n - 1, k) + log_beta(a + n, b + k) - log_beta(a, b)
    ),
}
MAKERS = {
    "Beta": d.Beta,
    "Gamma": d.Gamma,
    "InverseGamma": d.InverseGamma,
    "Pareto": d.Pareto,
    "StudentT": lambda a, b: d.StudentT(a, 1e9, b),
    "VonMises": lambda a, b: d.VonMises(1, a),
    "BetaPrime": lambda a, b: d.BetaPrime(a, b, 1e-9),
    "NegativeBinomial": d.NegativeBinomial,
    "Polya": lambda a, b: d.Polya(10, a, b),
    "Polya of a billion": lambda a, b: d.Polya(1e9, a, b),
    "Waring": lambda a, b: d.Waring(2.5, a, b),
}


@pytest.mark.parametrize("name", MAKERS)
def test_log_densities(name):
    for a, b in PAIRS:
        one = MAKERS[name](a, b)
        parameters = [mp.mpf(float(value)) for value in one.arrays.values()]
        for x in one.sample(4, random_seed=1).tolist():
            if not (1e-200 < x < 1e15 or (hasattr(one, "pmf") and x < 1e15)):
                continue
            exact = LOG_DENSITIES[type(one)](mp.mpf(x), *parameters)
            # One rounding of a standardised x moves a log density of shape 1e12 by about 1e-10.
            assert one.logpdf(x) == pytest.approx(float(exact), rel=1e-9, abs=2e-9), (one, x)


def tail(one, x, upper):
    """The mass beyond ``x`` by integrating the exact density, in steps of its decay length."""
    density = LOG_DENSITIES[type(one)]
    parameters = [mp.mpf(float(value)) for value in one.arrays.values()]
    ends = (one.isf if upper else one.ppf)(
        float((one.sf if upper else one.cdf)(x)) * np.logspace(-1, -15, 8)
    )
    return abs(
        mp.quad(
            lambda t: mp.exp(density(t, *parameters)),
            [x, *ends],
            method="gauss-legendre",
            maxdegree=4,
        )
    )


@pytest.mark.parametrize(
    "one",
    [
        d.Gamma(2e5, 1),
        d.Gamma(1e7, 1e-9),
        d.Gamma(1e12, 1e9),
        d.InverseGamma(1e9, 1e9),
        d.Beta(5, 1e9),
        d.Beta(1000, 263699126),
        d.Beta(1e6, 1e12),
        d.Beta(1e12, 1e12),
        d.StudentT(1e12, 0, 1e-9),
        d.VonMises(0, 1e12),
    ],
    ids=repr,
)
def test_tails_and_quantiles_of_narrow_distributions(one):
    for q, upper in itertools.product([1e-12, 1e-6, 0.055, 0.5], [False, True]):
        x = one.isf(q) if upper else one.ppf(q)
        exact = float(tail(one, x, upper))
        rounding = 4 * abs(np.spacing(x)) * one.pdf(x)
        assert (one.sf if upper else one.cdf)(x) == pytest.approx(exact, rel=1e-9, abs=rounding), (
            q,
            upper,
        )
        assert q == pytest.approx(
            exact, rel=1e-9, abs=max(rounding, 1e-9 * abs(x) * one.pdf(x) * 1e-3)
        ), (q, upper)


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_entropies(a, b):
    x, y, psi = mp.mpf(a), mp.mpf(b), mp.digamma
    beta = log_beta(x, y) - (x - 1) * psi(x) - (y - 1) * psi(y) + (x + y - 2) * psi(x + y)
    assert d.Beta(a, b).entropy() == pytest.approx(float(beta), rel=1e-9)
    assert d.Dirichlet([a, b]).entropy() == pytest.approx(float(beta), rel=1e-9)
    assert d.Gamma(a, b).entropy() == pytest.approx(
        float(x - log(y) + lg(x) + (1 - x) * psi(x)), rel=1e-9
    )
    student = (
        (x + 1) / 2 * (psi((x + 1) / 2) - psi(x / 2)) + log(x) / 2 + log_beta(x / 2, mp.mpf(0.5))
    )
    assert d.StudentT(a, 0, 1).entropy() == pytest.approx(float(student), rel=1e-9)


def test_the_cauchy_cdf_near_its_centre():
    assert d.StudentT(1, 0, 1).cdf(7e-9) - 0.5 == pytest.approx(7e-9 / np.pi, rel=1e-6)
