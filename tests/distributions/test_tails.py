"""Beta and Student tails against mpmath, for shapes up to 1e100 and masses down to 1e-300."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens._numerics import beta as numerics

SHAPES = [1e-3, 0.5, 2, 30, 1e5, 3e7, 1e9, 1e13, 1e20, 1e100]
MASSES = np.array([1e-300, 1e-200, 1e-60, 1e-8, 0.01])


def beta_tail(a, b, x, upper):
    """By Lentz's method for DLMF 8.17.22, with 40 digits to spare."""
    if not 0 < x < 1:
        return float((x > 0) != upper)
    with mp.workdps(40 + int(np.log10(max(a, b, 1)))):
        a, b, x = map(mp.mpf, (a, b, x))
        log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
        front = mp.exp(a * mp.log(x) + b * mp.log1p(-x) - log_beta)
        if swapped := x > (a + 1) / (a + b + 2):
            a, b, x = b, a, 1 - x
        c = 1
        fraction = d = 1 / (1 - (a + b) * x / (a + 1))
        for m in range(1, 3000):
            for term in m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1):
                d = 1 / (1 + term * x / (a + 2 * m) * d)
                c = 1 + term * x / (a + 2 * m) / c
                fraction *= c * d
            if abs(c * d - 1) < 1e-13:
                break
        mass = front * fraction / a
        return float(mass if swapped == upper else 1 - mass)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("a", SHAPES)
def test_beta_tails_and_quantiles(a, upper):
    for b in 1.5 * np.array(SHAPES):
        one = bd.Beta(a, b)
        places = (one.isf if upper else one.ppf)(MASSES)
        masses = (one.sf if upper else one.cdf)(places)
        for q, x, found in zip(MASSES, places, masses, strict=True):
            rounding = 1e-15 * x + 1e-307
            least, most = sorted(beta_tail(a, b, x + gap, upper) for gap in (-rounding, rounding))
            for mass in q, found:
                assert least * (1 - 1e-9) - 1e-307 <= mass <= most * (1 + 1e-9) + 1e-307, (b, q)


def test_intervals_at_huge_counts():
    for n, interval in itertools.product([1e14, 1e20, 1e26], ["eti", "hdi"]):
        lower, upper = getattr(bd.Beta(n, 3 * n), interval)(0.9)
        reach = 1.644853627 * np.sqrt(3 / 64 / n)
        assert (0.25 - lower, upper - 0.25) == pytest.approx((reach, reach), rel=1e-6, abs=1e-16)


@pytest.mark.parametrize("nu", [1e-5, 0.002, 0.5, 1, 3, 30, 1e3])
def test_student_tails_and_quantiles(nu):
    def tail(t):
        with mp.workdps(40):
            return float(
                mp.betainc(nu / 2, 0.5, 0, nu / (nu + mp.mpf(t) ** 2), regularized=True) / 2
            )

    one = bd.StudentT(nu, 0, 1)
    for t in 1, 1e9, 1e99, 1e101, 1e160, 1e300:
        assert one.sf(t) == one.cdf(-t) == pytest.approx(tail(t), rel=1e-9, abs=1e-307)
        assert one.cdf(t) == pytest.approx(1 - tail(t), rel=1e-9)
        if tail(t) > 1e-300:
            assert tail(one.isf(tail(t))) == pytest.approx(tail(t), rel=1e-9, abs=0)


def test_a_student_with_endless_freedom_is_normal():
    assert bd.StudentT(1e300, 0, 1).ppf(MASSES) == pytest.approx(bd.Normal(0, 1).ppf(MASSES))


@pytest.mark.parametrize(("a", "b"), [(30, 30), (30.5, 3000), (2000, 31), (1e3, 1e4), (5, 500)])
def test_the_tails_that_quadrature_reads(a, b):
    mean = a / (a + b)
    x = (mean + np.sqrt(mean * (1 - mean) / (a + b)) * np.linspace(-20, 20, 401)).clip(0, 1)
    found = numerics.beta_tail(np.array([a]), np.array([b]), x, 1 - x, x < mean)
    exact = np.where(x < mean, stats.beta.cdf(x, a, b), stats.beta.sf(x, a, b))
    np.testing.assert_allclose(found, exact, rtol=1e-11)
