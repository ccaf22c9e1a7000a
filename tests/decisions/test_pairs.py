"""P(A > B) and expected loss against closed forms that the quadrature does not use."""

import itertools

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_dens as bd
from bayes_dens.distributions import BetaPrime, LogStudentT

SHAPES = [1e-3, 0.5, 1, 5, 1e3, 1e6, 1e9]
shapes = st.floats(-3, 9).map(lambda power: 10**power)


def test_hoff_births():
    """Hoff (2009), A First Course in Bayesian Statistical Methods, section 3.2.2."""
    model = bd.GammaPoisson(bd.Gamma(2, 1))
    a, b = model.fit(217, exposure=111).posterior, model.fit(66, exposure=44).posterior
    assert bd.prob_greater(a, b) == pytest.approx(0.9725600554003753, abs=1e-11)


def test_cprior_beta_ab():
    """The expectations in the test suite of the package cprior."""
    a, b = bd.Beta(40, 60), bd.Beta(70, 90)
    found = bd.prob_greater(a, b), bd.expected_loss(a, b), bd.expected_loss(b, a)
    assert all(type(value) is float for value in found)
    assert_allclose(found, [0.2737282537, 0.0481119843, 0.0106119843], atol=1e-10, rtol=0)


def test_beta_against_a_power_law_is_a_moment():
    """Beta(c, 1) has the CDF x^c, so the chance of beating it is E X^c."""
    a, b, c = np.array(list(itertools.product(SHAPES, repeat=3))).T
    with mp.workdps(40):
        exact = [
            float(mp.rf(i, k) / mp.rf(mp.mpf(i) + j, k)) for i, j, k in zip(a, b, c, strict=True)
        ]
    for found in (
        bd.prob_greater(bd.Beta(a, b), bd.Beta(c, 1)),
        bd.prob_greater(bd.Beta(1, c), bd.Beta(b, a)),
    ):
        assert_allclose(found, exact, atol=1e-10, rtol=0)
        assert_allclose(found, exact, rtol=1e-7, atol=1e-200)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_gammas_against_their_beta_distributed_share(unit):
    a, b = np.array(list(itertools.product(SHAPES, repeat=2))).T
    rate = b / a * np.exp(np.minimum(np.sqrt(1 / a + 1 / b), 1))
    x, y = 1 / (1 + rate), rate / (1 + rate)
    a_, b_ = np.nextafter([a, b], np.inf)  # SciPy is less accurate at whole shapes
    exact = np.where(x < 0.5, special.betaincc(a_, b_, x), special.betainc(b_, a_, y))
    assert_allclose(bd.prob_greater(bd.Gamma(a, unit), bd.Gamma(b, rate * unit)), exact, atol=1e-9)
    inverse = bd.prob_greater(bd.InverseGamma(b, rate * unit), bd.InverseGamma(a, unit))
    assert_allclose(inverse, exact, atol=1e-9)


@pytest.mark.parametrize("n", [0, 10, 1e5, 1e9])
def test_one_more_success_from_counts_of_zero_to_a_billion(n):
    """P(Beta(a + 1, b) > Beta(a, b)) = 1/2 + B(2a, 2b) / (a B(a, b)²) (Cook 2005)."""
    a, b = 1 + 0.3 * n, 1 + 0.7 * n
    with mp.workdps(40):
        exact = float(0.5 + mp.beta(2 * a, 2 * b) / (a * mp.beta(a, b) ** 2))
    assert bd.prob_greater(bd.Beta(a + 1, b), bd.Beta(a, b)) == pytest.approx(exact, abs=1e-10)


@pytest.mark.parametrize("narrow", [1, 1e-3, 1e-6])
def test_heavy_tails_far_from_the_origin(narrow):
    gap = np.array([-1e6, -3, 0.25, 1e3])
    found = bd.prob_greater(bd.StudentT(1, 1e9 + gap, narrow), bd.StudentT(1, 1e9, 1))
    assert_allclose(found, stats.cauchy.cdf(gap, scale=1 + narrow), atol=1e-9)
    logs = bd.prob_greater(LogStudentT(1, 3, narrow), LogStudentT(1, 0, 1))
    assert logs == pytest.approx(stats.cauchy.cdf(3, scale=1 + narrow), abs=1e-9)


@pytest.mark.parametrize(
    ("a", "b", "theirs"),
    [
        (bd.Beta(2, 3), bd.Gamma(2, 4), (stats.beta(2, 3), stats.gamma(2, scale=0.25))),
        (bd.Gamma(0.5, 1), bd.Normal(0, 2), (stats.gamma(0.5), stats.norm(0, 2))),
        (bd.Pareto(3, 1), bd.StudentT(3, 1, 2), (stats.pareto(3), stats.t(3, 1, 2))),
        (bd.Pareto(2.5, 2), bd.Pareto(4, 1), (stats.pareto(2.5, scale=2), stats.pareto(4))),
        (bd.Normal(1, 2), bd.Normal(0, 1), (stats.norm(1, 2), stats.norm())),
        (BetaPrime(2, 3), bd.InverseGamma(3, 2), (stats.betaprime(2, 3), stats.invgamma(3, 0, 2))),
    ],
)
def test_any_two_families_against_quadpack(a, b, theirs):
    A, B = theirs
    cuts = [-np.inf, 0, 1, 2, np.inf]

    def total(function):
        return sum(
            integrate.quad(function, *ends, epsabs=1e-11)[0] for ends in itertools.pairwise(cuts)
        )

    assert bd.prob_greater(a, b) == pytest.approx(total(lambda x: A.sf(x) * B.pdf(x)), abs=1e-9)
    assert bd.expected_loss(a, b) == pytest.approx(total(lambda x: A.cdf(x) * B.sf(x)), abs=1e-9)


FAMILIES = [
    bd.Gamma,
    lambda a, b: bd.Beta(min(a, b), max(a, b)),
    lambda a, b: bd.InverseGamma(a + 1, b),
    lambda a, b: bd.Pareto(a + 1, b),
    lambda a, b: bd.StudentT(a + 1, -b, b),
]


@given(st.sampled_from(FAMILIES), st.sampled_from(FAMILIES), shapes, shapes, shapes, shapes)
def test_the_two_losses_differ_by_the_gap_in_means(first, second, a, b, c, d):
    A, B = first(a, b), second(c, d)
    one, other = bd.expected_loss(A, B), bd.expected_loss(B, A)
    rounding = 1e-14 * (abs(A.mean()) + abs(B.mean()))
    assert one - other == pytest.approx(B.mean() - A.mean(), abs=1e-9 * (one + other) + rounding)
    assert bd.prob_greater(A, B) + bd.prob_greater(B, A) == pytest.approx(1, abs=1e-9)


def test_loss_is_infinite_only_where_the_tail_that_matters_has_no_mean():
    heavy, light = bd.Pareto(0.5, 1), bd.Pareto(3, 1)
    assert bd.expected_loss(light, heavy) == np.inf
    assert bd.expected_loss(heavy, light) == pytest.approx(1 / 2 - 1 / 2.5)
    assert bd.expected_loss(bd.StudentT(1, 0, 1), 0) == np.inf
    assert bd.prob_greater(BetaPrime(1, 0.5), BetaPrime(1, 1.5)) == pytest.approx(0.75)


def test_numbers_on_either_side():
    uniform, levels = bd.Beta(1, 1), np.array([-1, 0, 0.2, 1, 3])
    assert_allclose(bd.prob_greater(uniform, levels), [1, 1, 0.8, 0, 0])
    assert_allclose(bd.prob_greater(levels, uniform), [0, 0, 0.2, 1, 1])
    assert_allclose(bd.expected_loss(uniform, levels), [0, 0, 0.02, 0.5, 2.5], atol=1e-10)
    assert_allclose(bd.expected_loss(levels, uniform), [1.5, 0.5, 0.32, 0, 0], atol=1e-10)
    assert bd.expected_loss(stats.norm(1e9), 1e9) == pytest.approx(stats.norm.pdf(0))


def test_scipy_and_preliz_input():
    import preliz as pz

    assert bd.prob_greater(stats.beta(40, 60), pz.Beta(70, 90)) == pytest.approx(0.2737282538)


def test_batches_are_aligned_by_label():
    a = bd.Beta(pd.Series({"x": 2, "y": 9}).rename_axis("site"), 1)
    b = bd.Beta(xr.DataArray([[1, 3], [2, 6]], {"site": ["y", "x"], "day": [1, 2]}), 1)
    found = bd.prob_greater(a, b)
    assert_allclose(found.sel(site=["x", "y"], day=[1, 2]), [[2 / 4, 2 / 8], [9 / 10, 9 / 12]])
    assert_allclose(bd.prob_greater(a, pd.Series({"y": 0.5, "x": 0.1})), [0.99, 1 - 0.5**9])
    with pytest.raises(ValueError, match="do not match"):
        bd.expected_loss(a, bd.Beta(pd.Series({"x": 2, "z": 9}).rename_axis("site"), 1))
    assert bd.expected_loss(bd.Beta([], 1), bd.Beta(1, 1)).shape == (0,)


@pytest.mark.parametrize("function", [bd.prob_greater, bd.expected_loss])
@pytest.mark.parametrize(
    ("a", "message"),
    [
        (bd.NormalGamma(0, 1, 1, 1), r"marginal, as in a\['mu'\]"),
        (bd.Dirichlet({"red": 1, "blue": 2}), r"marginal of one, as in a\['red'\]"),
        (bd.VonMises(0, 1), "angle"),
        (bd.BetaBernoulli().fit([1]), r"\.posterior"),
        (bd.BetaBernoulli().fit([1]).predictive(), "discrete"),
        (stats.lognorm(1), "lognorm"),
        (np.nan, "finite"),
        ("high", "numbers"),
        (None, "must be a number"),
        (bd.Beta([1, 2, 3], 1), "do not broadcast"),
    ],
)
def test_bad_input(function, a, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(a, bd.Beta([1, 2], 1))


def test_two_numbers_are_refused():
    with pytest.raises(TypeError, match="both are numbers"):
        bd.prob_greater(1, 2)


def test_two_marginals_of_one_posterior_are_refused():
    poll = bd.DirichletCategorical().fit(list("aaabbc"))
    line = bd.LinearRegression("reference", True).fit([1, 3, 4, 8], X=[0, 1, 2, 3]).posterior
    schools = (
        bd.Hierarchical(bd.NormalMean).fit([28, 8, -3, 7], sigma=10, by=list("ABCD")).posterior
    )
    pairs = [
        (poll.posterior["a"], poll.posterior["b"]),
        (poll.marginal("p[a]"), poll.posterior["c"]),
        (line["coef"][0], line["coef"][1]),
        (schools.sel(group="A"), schools.sel(group="B")),
    ]
    for a, b in pairs:
        with pytest.raises(ValueError, match="not independent"):
            bd.prob_greater(a, b)
    other = bd.DirichletCategorical().fit(list("aabbbc"))
    assert bd.prob_greater(poll.posterior["a"], other.posterior["b"]) == pytest.approx(0.5)
